"""Integers and lengths that change from call to call stop causing new traces."""

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

rng = np.random.default_rng(0)
POSITIONS = rng.normal(size=(12, 3))


def compiled_and_traces(f):
    traces = []
    return ag.jit(lambda *args: traces.append(None) or f(*args), strict=True), traces


def energy(positions, pairs, strengths):
    gaps = positions[pairs[:, 0]] - positions[pairs[:, 1]]
    return np.sum(strengths / np.sqrt(np.sum(gaps**2, axis=1))) / len(pairs)


def test_a_neighbour_list():
    gradient = ag.value_and_grad(energy, argnums=(0, 2))
    compiled, traces = compiled_and_traces(gradient)
    for count in 100, 104, 97, 101, 110, 90:
        first = rng.integers(12, size=count)
        pairs = np.stack([first, (first + rng.integers(1, 12, count)) % 12], axis=1)
        args = POSITIONS, pairs, rng.random(count)
        (value, slopes), (expected, expected_slopes) = compiled(*args), gradient(*args)
        assert_close(value, expected)
        for found, wanted in zip(slopes, expected_slopes):
            assert_close(found, wanted)
    assert len(traces) == 2


def test_a_step_number():
    def f(x, step):
        return np.sum(x[step : step + 4] ** 2) * 0.9**step + (step % 5 == 0)

    compiled, traces = compiled_and_traces(f)
    for step in range(9):
        assert_close(compiled(POSITIONS, step), f(POSITIONS, step))
    assert len(traces) == 3


def doubles(x, n):
    x *= 2
    return x[n]


NEED_NUMBERS = [
    lambda x, n: np.sort(x) * n,
    lambda x, n: np.fft.rfft(x)[:n].real,
    lambda x, n: x * float(n**25 * 7**n % 11),
    lambda x, n: x * (n * 2**60 // 2**59),
    lambda x, n: x * {k: 0.5 * k for k in range(99)}[n] + np.ones(len(x)),
    doubles,
]


@pytest.mark.parametrize("f", NEED_NUMBERS)
def test_what_needs_the_numbers_gets_them(f):
    compiled = ag.jit(f, strict=True)
    for n in range(2, 7):
        x, twin = np.cos(np.arange(20.0 + n)), np.cos(np.arange(20.0 + n))
        assert_close(compiled(x, n), f(twin, n))
        assert_close(x, twin)
