"""Convolutions and sliding windows, whose derivatives must not store a copy of each window."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import arraygrad as ag
from tests.support import assert_close

rng = np.random.default_rng(0)


def matrix_of(linear, x):
    units = np.eye(x.size).reshape(-1, *x.shape)
    columns = np.stack([linear(unit) for unit in units], axis=-1)
    return columns.reshape(*columns.shape[:-1], *x.shape)


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("lengths", [(7, 4), (3, 6), (80, 70)])
def test_sliding_products_are_linear_in_each_operand(function, mode, lengths):
    a, v = (rng.normal(size=n) for n in lengths)
    for f, x in (lambda a: function(a, v, mode), a), (lambda v: function(a, v, mode), v):
        value, pullback = ag.vjp(f, x)
        assert_close(value, f(x))
        assert_close(pullback(value)[0], value @ matrix_of(f, x))
        assert_close(ag.jacobian(f)(x), matrix_of(f, x))


def test_a_discarded_nan_does_not_reach_the_weights():
    signal = np.array([1.0, 2.0, 3.0, np.nan])
    slope = ag.grad(lambda w: np.correlate(signal, w)[:2].sum())(np.ones(2))
    assert_close(slope, [3.0, 5.0])


@pytest.mark.parametrize(
    ("window", "axis", "key"),
    [
        ((3, 2), None, np.s_[::2, 1::3]),
        ((3, 2), None, np.s_[::-2, None, 2, 1:]),
        (4, 1, np.s_[1:, 3:0:-2]),
        ((2, 3), (1, 1), np.s_[:, ::2]),
        (4, 0, np.s_[2:2]),
    ],
)
def test_slices_of_windows(window, axis, key, maybe_jit):
    def f(x):
        return sliding_window_view(x, window, axis)[key] * 2

    x = rng.normal(size=(6, 7))
    value, pullback = ag.vjp(maybe_jit(f), x)
    assert_close(value, f(x))
    assert_close(pullback(f(x))[0], np.tensordot(f(x), matrix_of(f, x), value.ndim))


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: np.sum(np.convolve(x, np.ones(1000)) ** 2),
        lambda x: np.sum(np.correlate(x, x[:1000]) ** 2),
        lambda x: np.sum(np.abs(np.fft.rfft(sliding_window_view(x, 512)[::256])) ** 2),
        lambda x: np.sum(sliding_window_view(x, 1000).mean(axis=-1) ** 2),
        lambda x: np.sum(sliding_window_view(x.reshape(100, -1), (30, 30))[::20, ::20] ** 2),
    ],
)
def test_memory_is_that_of_the_signal(loss):
    x = rng.normal(size=10_000)
    ag.grad(loss)(x)
    tracemalloc.start()
    ag.grad(loss)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * x.nbytes
