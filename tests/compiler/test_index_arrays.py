"""Gathers, scatters and running sums inside kernels."""

import numpy as np
import pytest

import arraygrad as ag
from tests.compiler.expression_graphs import assert_same, make_function, make_inputs, make_loss
from tests.compiler.tools import for_each_thread_count, library_calls

xp = ag.namespace(np)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("seed", range(16))
def test_random_graphs(seed):
    inputs = make_inputs(seed, large=seed % 4 == 0, special=seed % 2 == 0)
    f = make_function(xp, seed, irregular=True)
    if seed % 2:
        f = ag.grad(make_loss(xp, seed, irregular=True), argnums=(0, 1, 2))
    assert_same(ag.jit(f, strict=True)(*inputs), f(*map(xp.asarray, inputs)), 1e-7)


def test_sums_into_bins_have_the_same_bits_for_any_number_of_threads():
    def f(values, bins):
        few, many, last = xp.zeros(7), xp.ones((20_000, 2)), xp.zeros(20_000)
        np.add.at(few, bins & 3, xp.exp(values))
        np.add.at(many, bins, xp.sin(values)[:, None])
        last[bins] = values
        return few, many, last

    rng = np.random.default_rng(0)
    values, bins = rng.normal(size=300_001), rng.integers(20_000, size=300_001)
    assert library_calls(f, values, bins) == ["require"]
    compiled = ag.jit(f, strict=True)
    assert len(for_each_thread_count(lambda: compiled(values, bins))) == 1
    assert_same(compiled(values, bins), f(values, bins))


@pytest.mark.parametrize("index", [5, -6, 2**62, -(2**63)])
def test_an_index_out_of_range_raises_and_writes_nothing(index):
    def f(table, picked):
        table[:, picked] += 1
        return xp.sum(table[:, picked])

    compiled, table, picked = ag.jit(f, strict=True), np.zeros((9, 5)), np.zeros(1000, int)
    assert compiled(table, picked) == 9000
    picked[-1] = index
    with pytest.raises(IndexError, match=f"index {index} is out of bounds for axis 1 with size 5"):
        compiled(table, picked)
    assert table.sum() == 9


def test_a_bad_index_is_found_under_a_derivative():
    compiled = ag.jit(lambda table, picked: xp.sum(table[picked] ** 2), strict=True)
    with pytest.raises(IndexError, match="index -4 is out of bounds"):
        ag.grad(compiled)(np.ones(3), np.array([0, -4, 1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_running_sums_have_numpys_bits(dtype):
    def f(x):
        return [np.cumsum(x * x, axis, dtype) for axis in (0, 1, 2, None)]

    x = (np.random.default_rng(0).normal(size=(301, 3, 35)) * 9).astype(dtype)
    assert library_calls(f, x) == []
    for found, expected in zip(ag.jit(f, strict=True)(x), f(x)):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_bincount_follows_its_bins_from_call_to_call():
    def f(bins, weights):
        return np.bincount(bins, weights, minlength=4)

    compiled, weights = ag.jit(f, strict=True), np.arange(100.0)
    assert library_calls(f, np.zeros(100, int), weights) == ["require"]
    for count in 2, 3, 7, 2:
        bins = np.arange(100) % count
        np.testing.assert_array_equal(compiled(bins, weights), f(bins, weights), strict=True)
    with pytest.raises(ValueError, match="negative"):
        compiled(-bins, weights)


@pytest.mark.parametrize("length", [1, 2, 13])
def test_searches_with_ties_and_nan(length):
    def f(table, x):
        found = [np.searchsorted(table, x, side) for side in ("left", "right")]
        return *found, np.argmax(x, 0), np.argmin(x, 1)

    rng = np.random.default_rng(length)
    values = [-np.inf, -1, 0, 0.5, 2, 3, np.inf, np.nan]
    table, x = np.sort(rng.choice(values, length)), rng.choice(values, (400, 7))
    assert library_calls(f, table, x) == []
    for found, expected in zip(ag.jit(f, strict=True)(table, x), f(table, x)):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint32])
def test_integer_quotients_at_the_ends_of_the_range(dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.max, *np.arange(-7, 8).astype(dtype)], dtype)
    assert library_calls(divmod, x[:, None], x) == []
    np.testing.assert_array_equal(ag.jit(divmod, strict=True)(x[:, None], x), divmod(x[:, None], x))


def test_a_long_sum_of_float32_into_one_bin_does_not_drift():
    def f(values, bins):
        total = xp.zeros(2, dtype=np.float32)
        np.add.at(total, bins, values)
        return total

    total = ag.jit(f, strict=True)(np.full(10**6, 0.1, np.float32), np.zeros(10**6, np.int8))
    np.testing.assert_allclose(total, [1e5, 0], rtol=1e-6)
