"""The benchmark's programs give the right value and gradient, and its checks work."""

import functools

import numpy as np
import pytest

import arraygrad as ag
from benchmarks import report
from benchmarks.__main__ import main
from benchmarks.kinds import PROGRAMS
from benchmarks.measure import Measurement
from benchmarks.workloads import Workload


@pytest.mark.parametrize("name", [k for k, v in PROGRAMS.items() if type(v) is Workload])
def test_value_and_gradient(name, maybe_jit):
    loss, make_inputs = PROGRAMS[name]
    inputs = make_inputs(np.random.default_rng(0))
    value, gradient = maybe_jit(ag.value_and_grad(functools.partial(loss, ag.namespace(np))))(
        *inputs
    )

    x, *constants = (a.astype(float) if a.dtype.kind == "f" else a for a in inputs)
    single = inputs[0].dtype == np.float32
    assert (gradient.shape, gradient.dtype) == (x.shape, inputs[0].dtype)
    assert value == pytest.approx(loss(np, x, *constants), rel=1e-5 if single else 1e-11)
    # Leaning towards the gradient keeps the slope large, and the random part checks the rest.
    direction = np.sign(gradient) + np.random.default_rng(1).normal(size=x.shape)
    ahead, behind = (loss(np, x + step * direction, *constants) for step in (1e-6, -1e-6))
    assert np.sum(gradient * direction) == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


def test_runner_prints_its_tables(capsys):
    assert main(["--workloads", "chain", "--libraries", "eager", "jit", "--seconds", "0"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("| chain |") == 3
    assert "| Many operations on tiny arrays | 1 |" in printed


def test_disagreement_is_reported():
    right = Measurement(1, 1, 1, np.array(1.0), np.ones(3))
    results = {"chain": {"eager": right, "jit": right._replace(gradient=np.array([1, 1, 1.001]))}}
    assert list(report.disagreements(results)) == ["jit disagrees with eager on chain"]
