"""A result that a search finds by comparisons is refused. Other repeated comparisons are not."""

import bisect

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::arraygrad.JitFallbackWarning")


def by_branches(p, low=0.0, high=3.0, tolerance=1e-12):
    while high - low > tolerance:
        middle = (low + high) / 2
        low, high = (low, middle) if middle**3 + middle > p else (middle, high)
    return middle


def by_selection(p):
    low, high = np.zeros(3), np.full(3, 3.0)
    for _ in range(30):
        middle = (low + high) / 2
        is_above = middle**3 + middle - p * np.arange(1, 4) > 0
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    return np.sum(middle)


def golden_section(p, low=0.0, high=5.0):
    for _ in range(30):
        a, b = high - 0.618 * (high - low), low + 0.618 * (high - low)
        low, high = (low, b) if (a - p) ** 2 < (b - p) ** 2 else (a, high)
    return low


def by_scan(p):
    def step(bracket, _):
        middle = (bracket[0] + bracket[1]) / 2
        is_above = middle**3 + middle > p
        return (
            np.where(is_above, bracket[0], middle),
            np.where(is_above, middle, bracket[1]),
        ), None

    return ag.scan(step, (np.float64(0), np.float64(3)), np.arange(40))[0][0]


SEARCHES = {
    "branches": by_branches,
    "coarse": lambda p: by_branches(p, tolerance=1e-3),
    "hits the root": lambda p: by_branches(p, high=8.0),
    "wide": lambda p: by_branches(p, -1e6, 2e6, 1e-9),
    "tracked bracket": lambda p: by_branches(p, high=p + 1),
    "small share": lambda p: 50 * p + by_branches(p),
    "selection": by_selection,
    "minimum": golden_section,
    "scan": by_scan,
}


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_is_refused(name, maybe_jit):
    with pytest.raises(ag.NotDifferentiableError, match=r"ag\.implicit"):
        maybe_jit(ag.grad(SEARCHES[name]))(2.0)


def test_forward_mode_and_vmap_refuse_too():
    for run in (
        lambda: ag.jvp(by_branches, (2.0,), (1.0,)),
        lambda: ag.vmap(ag.grad(by_selection))(np.array([2.0, 3.0])),
        lambda: ag.grad(ag.jit(by_selection))(2.0),
    ):
        with pytest.raises(ag.NotDifferentiableError, match=r"ag\.implicit"):
            run()


def test_the_advice_works():
    root = ag.implicit(lambda x, p: x**3 + x - p, by_branches)
    assert_close(ag.grad(root)(2.0), 0.25, 1e-9)
    assert_close(ag.grad(lambda p: p * by_branches(ag.stop_gradient(p)))(2.0), 1, 1e-9)


def test_a_newton_step_after_the_search_has_the_slope():
    def polished(p):
        x = by_branches(p)
        return x - (x**3 + x - p) / (3 * x**2 + 1)

    assert_close(ag.grad(polished)(2.0), 0.25, 1e-9)


@pytest.mark.parametrize("is_rough", [False, True])
def test_a_search_in_a_table_is_not_refused(is_rough):
    rng, knots = np.random.default_rng(0), np.linspace(0, 1, 50_000).tolist()
    table = rng.random(len(knots)) if is_rough else np.sin(knots)

    def interpolated(x):
        k = bisect.bisect(knots, x)
        return table[k - 1] + (x - knots[k - 1]) * (table[k] - table[k - 1]) / knots[1]

    for x in rng.uniform(0.1, 0.9, 10):
        k = bisect.bisect(knots, x)
        assert_close(ag.grad(interpolated)(x), (table[k] - table[k - 1]) / knots[1])
