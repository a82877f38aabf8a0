"""Where the standard differs from NumPy, and what bad arguments raise."""

import numpy as np
import pytest

import arraygrad as ag
from tests.ops.checks import host

inf, nan = np.inf, np.nan


def assert_identical(found, expected):
    """Equal in each part, with the signs of zeros."""
    found, expected = host(found), np.asarray(expected)
    for part in np.real, np.imag:
        np.testing.assert_array_equal(part(found), part(expected))
        known = ~np.isnan(part(expected))
        np.testing.assert_array_equal(*(np.signbit(part(x))[known] for x in (found, expected)))


def test_floor_division_against_infinity_is_the_quotient(xp, maybe_jit):
    def in_place(x, y):
        x = x * 1
        x //= y
        return x

    x, y = xp.asarray([inf, -inf, 3.0, -3.0, -7.0]), xp.asarray([2.0, 2.0, -inf, inf, 2.0])
    for function in xp.floor_divide, in_place:
        assert_identical(maybe_jit(function)(x, y), [inf, -inf, -0.0, -0.0, -4.0])


def test_the_sign_of_either_zero_is_plus_zero(xp, maybe_jit):
    assert_identical(maybe_jit(xp.sign)(xp.asarray([-0.0, 0.0, -2.0, nan])), [0.0, 0.0, -1.0, nan])


def test_complex_functions_at_infinity():
    xp = ag.namespace(np)
    z = xp.asarray([complex(inf, 0), complex(-inf, inf), complex(nan, 0), complex(1e-20, 0)])
    assert_identical(xp.expm1(z), [complex(inf, 0), complex(-1, 0), complex(nan, 0), 1e-20])
    assert_identical(xp.expm1(xp.asarray(complex(-0.0, 0))), 0j)
    z = xp.asarray([complex(inf, 2), complex(-inf, -2)])
    assert_identical(xp.tanh(z), [complex(1, 0), complex(-1, -0.0)])


def test_clip_keeps_the_dtype(xp):
    assert xp.clip(xp.ones(2, dtype=xp.float32), xp.zeros(2), 0.5).dtype == xp.float32
    small = xp.asarray([0, 200], dtype=xp.uint8)
    assert host(xp.clip(small, -1, 300)).tolist() == [0, 200]
    assert host(xp.clip(small, 0.5, 1.5)).tolist() == [0.5, 1.5]


def test_integers_beyond_the_dtype_can_be_looked_for(xp):
    small = xp.asarray([0, 200], dtype=xp.uint8)
    assert [int(xp.searchsorted(small, n)) for n in (-1, 100, 300)] == [0, 1, 2]
    assert not xp.any(xp.isin(small, 456))


def test_sorting_is_stable_for_signed_zeros():
    xp, x = ag.namespace(np), np.resize([0.0, -0.0, -0.0], 100)
    assert_identical(xp.sort(x), x)
    assert_identical(xp.sort(x, descending=True), x)


def test_each_nan_is_unique(xp):
    found = xp.unique_counts(xp.asarray([nan, 1.0, nan, 1.0]))
    assert_identical(found.values, [1, nan, nan])
    assert host(found.counts).tolist() == [2, 1, 1]


def test_limits_are_python_numbers(xp):
    limits = xp.finfo(xp.ones(1, dtype=xp.complex64))
    assert (type(limits.eps), limits.eps, limits.dtype) == (float, 2.0**-23, xp.float32)
    assert xp.iinfo(xp.ones(1, dtype=xp.int8)).min == -128


def test_a_numpy_matrix_has_to_be_converted():
    xp, matrix = ag.namespace(np), np.ones((2, 2)).view(np.matrix)
    with pytest.raises(TypeError, match=r"np\.matrix"):
        xp.ones((2, 2)) * matrix
    assert xp.sum(xp.asarray(matrix)).item() == 4


def test_an_unknown_size_stays_unknown():
    assert ag.namespace(np).broadcast_shapes((None, 3), (2, 1, 1)) == (2, None, 3)


def test_the_mean_of_half_precision_is_summed_in_single():
    mean = ag.namespace(np).mean(np.full(100, 1000, np.float16))
    assert (mean.item(), mean.dtype) == (1000, np.float16)


def test_from_dlpack_shares_memory_and_keeps_derivatives():
    xp, raw = ag.namespace(np), np.zeros(2)
    xp.from_dlpack(raw)[0] = 1
    xp.from_dlpack(raw, copy=True)[1] = 1
    assert raw.tolist() == [1, 0]
    assert ag.grad(lambda x: xp.sum(xp.from_dlpack(x) * 3))(raw).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda xp, x: xp.arange(0, 1, 0), ValueError, "step"),
        (lambda xp, x: xp.linspace(0, 1, -1), ValueError, "negative"),
        (lambda xp, x: xp.meshgrid(x, indexing="ji"), ValueError, "'xy' or 'ij'"),
        (lambda xp, x: xp.cumulative_sum(x), ValueError, "needs an axis"),
        (lambda xp, x: xp.sum(x, axis=2), np.exceptions.AxisError, "out of bounds"),
        (lambda xp, x: xp.prod(x, axis=(0, -2)), ValueError, "repeated"),
        (lambda xp, x: xp.max(x[:0, :]), ValueError, "zero-size|length 0"),
        (lambda xp, x: xp.argmax(x[:0, :], axis=0), ValueError, "length 0"),
        (lambda xp, x: xp.take(x, xp.asarray([3]), axis=1), IndexError, "out of bounds"),
        (lambda xp, x: xp.take(x, x, axis=1), TypeError, "must be integers"),
        (lambda xp, x: xp.take_along_axis(x, xp.asarray([0])), ValueError, "as many axes"),
        (lambda xp, x: xp.take_along_axis(x, xp.asarray([[0]] * 3)), IndexError, "broadcast"),
        (lambda xp, x: xp.repeat(x, xp.asarray([1, 2]), axis=1), ValueError, "length 3"),
        (lambda xp, x: xp.repeat(x, xp.asarray([1, -2]), axis=0), ValueError, "negative"),
        (lambda xp, x: xp.roll(x, (1, 2, 3), axis=(0, 1)), ValueError, "differ in length"),
        (lambda xp, x: xp.tensordot(x, x, axes=1), ValueError, "lengths differ"),
        (lambda xp, x: xp.vecdot(x, x[:, :1]), ValueError, "one length"),
        (lambda xp, x: xp.searchsorted(x, 1.0), ValueError, "needs a vector"),
        (lambda xp, x: xp.nonzero(x[0, 0]), ValueError, "at least one axis"),
        (lambda xp, x: xp.diff(x, n=-1), ValueError, "at least 0"),
        (lambda xp, x: xp.isdtype(x.dtype, "float"), ValueError, "real floating"),
    ],
)
def test_bad_arguments_are_explained(xp, call, error, message):
    with pytest.raises(error, match=message):
        call(xp, xp.ones((2, 3)))
