"""``make gpu-check`` rehearsed without a GPU, and how it reports what goes wrong."""

import contextlib
import os
import re
import time

import numpy as np
import pytest

from benchmarks.gpu_check import __main__ as program
from benchmarks.gpu_check import report, timing
from benchmarks.gpu_check.suites import suites
from benchmarks.gpu_check.workers import Failure, run_jobs
from benchmarks.libraries import installed
from benchmarks.measure import Measurement
from benchmarks.workloads import WORKLOADS


def test_rehearsal(cupy, capsys):
    assert program.main(["--stand-in", "--every", "100", "--workloads", "rosenbrock"]) == 0
    table = capsys.readouterr().out
    assert "no GPU" in table
    assert len(re.findall(r"[1-9]\d* passed, 0 failed, 0 not run", table)) == len(suites())
    name, *times, _, share, verdict = table.splitlines()[-1].split()
    assert (name, share[-1], verdict) == ("rosenbrock", "%", "missed")
    for library, cell in zip(timing.PEERS, times[1:], strict=True):
        assert float(cell) > 0 if library in installed() else cell == "-"


def test_it_says_what_is_missing(capsys, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert program.main([]) == 2
    assert re.search("pip install|nvidia-smi", capsys.readouterr().err)


def test_wrong_results_fail_the_run(monkeypatch, capsys):
    def wrong(jobs, **options):
        if jobs[0][0].__name__ == "describe_gpu":
            return [("a GPU", 8)]
        if jobs[-1][0].__name__ == "run_case":
            return [True] * (len(jobs) - 2) + [Failure("not equal"), None]
        ours = jobs[-1][1] == "arraygrad"
        return [1e9] * ours + [(Measurement(1, 1, 1, np.array(1.0), np.array([1.0 + ours])), 9e8)]

    monkeypatch.setattr(program, "run_jobs", wrong)
    monkeypatch.setattr(program, "installed", lambda: timing.PEERS)
    assert program.main(["--workloads", "rosenbrock"]) == 1
    table = capsys.readouterr().out
    for text in "not equal", "1 failed", "1 not run", "jax.jit disagrees", "90%", "1,000 GB/s":
        assert text in table


def test_a_crash_or_a_hang_costs_one_job():
    jobs = [(abs, -1), (os._exit, 1), (int, "x"), (abs, -2)]
    results = run_jobs(jobs, contextlib.nullcontext, workers=2, seconds=120, limit=120)
    assert results[::3] == [1, 2] and "died" in results[1].reason
    assert "ValueError" in results[2].reason
    asleep = [(time.sleep, 600)]
    assert (
        "no result"
        in run_jobs(asleep, contextlib.nullcontext, workers=1, seconds=120, limit=0.2)[0][0]
    )
    assert run_jobs(asleep, contextlib.nullcontext, workers=1, seconds=0.2, limit=120) == [None]


@pytest.mark.parametrize(
    ("ours", "peer", "verdict"),
    [(1.2, 1.3, "met"), (1.2, 1.1, "missed"), (1.3, 2, "missed"), (1.2, None, "unknown")],
)
def test_the_target(ours, peer, verdict):
    row = {
        "arraygrad": Measurement(ours, 0, 0, 0, 0),
        "PyTorch": peer and Measurement(peer, 0, 0, 0, 0),
    }
    table = report.table("", {}, {"rosenbrock": row}, {"rosenbrock": 1e9}, 1e9)
    assert table.split()[-1] == verdict


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_inputs_for_a_gpu_fit_their_workloads(monkeypatch, name):
    """With each long axis cut down, which keeps equal lengths equal."""
    shapes = {
        workload: [tuple(n % 97 + 5 if n > 100 else n for n in shape) for shape in each]
        for workload, each in timing._SHAPES.items()
    }
    monkeypatch.setattr(timing, "_SHAPES", shapes)
    inputs = timing.inputs_of(name, rehearsal=False)
    assert np.isfinite(WORKLOADS[name].loss(np, *inputs))
    assert inputs[0].dtype == WORKLOADS[name].inputs(np.random.default_rng(0))[0].dtype
