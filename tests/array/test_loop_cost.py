"""A loop of small reads and writes costs its length, not its length times the array's size."""

import sys
import tracemalloc

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

nx = ag.namespace(np)
ROWS, COLUMNS = 2000, 50


def large_allocations(call):
    """How many of the stretches between Python's function calls allocate half an array or more."""
    count = held = 0

    def sample(*_):
        nonlocal count, held
        now, peak = tracemalloc.get_traced_memory()
        count += peak - held >= 4 * ROWS * COLUMNS
        held = now
        tracemalloc.reset_peak()

    previous = sys.getprofile()
    tracemalloc.start()
    sys.setprofile(sample)
    try:
        call()
    finally:
        sys.setprofile(previous)
        tracemalloc.stop()
    return count


def recurrence(view, key):
    def f(x, steps, xp=nx):
        y = x * 1.0
        v = view(y, xp)
        for i in range(1, steps):
            v[key(i)] += xp.sin(v[key(i - 1)]) * view(x, xp)[key(i)]
        return xp.sum(y * y)

    return f


def filling(x, steps, xp=nx):
    y = xp.zeros(x.shape)
    for i in range(1, steps):
        y[i][0] = y[i - 1][0] * x[i, 1] + x[i, 0]
    return xp.sum(y * y)


LOOPS = {
    "elements": recurrence(lambda y, xp: y, lambda i: (i, 3)),
    "rows": recurrence(lambda y, xp: y, lambda i: i),
    "transposed": recurrence(lambda y, xp: y.T, lambda i: (slice(None), i)),
    "flattened": recurrence(lambda y, xp: xp.reshape(y, (-1,)), lambda i: 7 * i),
    "reshaped rows": recurrence(lambda y, xp: xp.reshape(y, (-1, 4)), lambda i: i),
    "reshaped slice": recurrence(lambda y, xp: xp.reshape(y[1:], (-1, 5)).T, lambda i: (2, i)),
    "reversed": recurrence(lambda y, xp: y[::-1, 1:], lambda i: i),
    "index arrays": recurrence(lambda y, xp: y, lambda i: np.array([i, i + 100])),
    "filling": filling,
}
X, V = np.random.default_rng(0).uniform(0.1, 1.0, (2, ROWS, COLUMNS))
DERIVATIVES = {
    "reverse": lambda f: np.vdot(ag.grad(f)(X), V),
    "forward": lambda f: ag.jvp(f, (X,), (V,))[1],
    "forward over reverse": lambda f: np.vdot(ag.hvp(f, X, V), V),
    "reverse over reverse": lambda f: np.vdot(ag.grad(lambda x: nx.sum(ag.grad(f)(x) * V))(X), V),
}


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("mode", DERIVATIVES)
def test_more_steps_copy_no_more_arrays(loop, mode):
    f, derivative = LOOPS[loop], DERIVATIVES[mode]
    few, many = (large_allocations(lambda n=n: derivative(lambda x: f(x, n))) for n in (4, 12))
    assert 0 < many <= few + 1
    step = 1e-3
    ahead, here, behind = (f(X + h * V, 12, np) for h in (step, 0, -step))
    expected = (
        (ahead - 2 * here + behind) / step**2 if "over" in mode else (ahead - behind) / step / 2
    )
    assert_close(derivative(lambda x: f(x, 12)), expected, rtol=1e-5)
