"""Eager mode on CuPy runs each elementwise backward rule as one kernel."""

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._compiler.targets.cuda import rules
from tests.compiler.cuda import properties
from tests.compiler.cuda.tools import compile_all_with_nvrtc
from tests.compiler.expression_graphs import assert_same
from tests.cupy_on_cpu import counting

UNARY = """
    abs acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2 negative
    reciprocal sin sinh sqrt square tan tanh
"""
BINARY = "atan2 copysign divide hypot logaddexp maximum minimum multiply pow remainder"
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def launched(cupy, monkeypatch):
    """The source of each generated kernel that is launched."""
    sources, launch = [], cupy.RawKernel.__call__
    monkeypatch.setattr(
        cupy.RawKernel, "__call__", lambda k, *args: (sources.append(k.code), launch(k, *args))
    )
    return sources


def pulled_back(function, g, *operands):
    """The cotangents, and the launches beyond those that passing `g` through takes."""
    with ag.device_checks(False):  # Nothing is to be spent on the special points among them.
        pullback, plain = ag.vjp(function, *operands)[1], ag.vjp(lambda x: x + 1, g)[1]
    with ag.device_checks(False), counting() as counts:
        results = pullback(g)
    with counting() as overhead:
        plain(g)
    assert counts.waits == counts.uploads == 0
    return results, counts.launches - len(operands) * overhead.launches


@pytest.mark.parametrize("name", [*UNARY.split(), *BINARY.split()])
def test_each_rule_is_one_launch(cupy, name):
    g, *operands = np.random.default_rng(0).uniform(-2, 2, (2 + (name in BINARY.split()), 70))
    g[:3], operands[0][:4] = 0, [0, np.inf, np.nan, 0]
    function = getattr(ag.namespace(cupy), name)
    found, launches = pulled_back(function, *map(cupy.asarray, (g, *operands)))
    expected = ag.vjp(getattr(properties.on_host, name), *operands)[1](g)
    assert_same(properties.download(found), expected)
    # These two have an operand with the slope 0 or 1, which needs no rule.
    assert launches == len(operands) - (name in ("copysign", "remainder"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_views_and_broadcasts(cupy, launched, dtype):
    properties.check_eager_rules(cupy, dtype)
    compile_all_with_nvrtc(launched[::3])


def test_indices_of_64_bits_and_several_trips(cupy, launched, monkeypatch):
    monkeypatch.setattr(rules, "INT_LIMIT", 0)
    monkeypatch.setattr(rules, "MAX_GRID", 2)
    properties.check_eager_rules(cupy, np.float32)
    assert all("const long long size" in source for source in launched)
    compile_all_with_nvrtc(launched[::7])


def test_new_sizes_and_constants_need_no_new_kernel(cupy, launched):
    xp = ag.namespace(cupy)

    def sources(shape, factor):
        x = np.random.default_rng(0).random(shape)
        launched.clear()
        gradient = ag.grad(lambda x: xp.sum(xp.sin(x * factor)))(cupy.asarray(x))
        assert_same([gradient.get()], [factor * np.cos(x * factor)])
        return list(launched)

    first = sources(100, 0.3)
    assert len(first) == 2
    for size in 2, 3, 255, 513, 1025, (3, 7):
        assert sources(size, 0.11 * np.prod(size).item()) == first


def test_what_does_not_fuse_runs_step_by_step(cupy, launched):
    xp, z = ag.namespace(cupy), np.array([1 + 2j, -0.5j])
    gradient = ag.grad(lambda z: xp.sum(xp.abs(xp.exp(z))))(cupy.asarray(z))
    assert_same([gradient.get()], [np.exp(z.real) + 0j])
    assert not launched


def test_rules_can_still_be_differentiated_and_batched(cupy):
    xp, x = ag.namespace(cupy), np.linspace(-1, 1, 5)
    hessian = ag.hessian(lambda x: xp.sum(xp.sin(x)))(cupy.asarray(x))
    assert_same([hessian.get()], [np.diag(-np.sin(x))])
    assert_same([ag.vmap(ag.grad(xp.sin))(cupy.asarray(x)).get()], [np.cos(x)])
