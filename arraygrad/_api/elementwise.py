"""Elementwise functions. Operands broadcast, and Python scalars take the dtype of arrays."""

import numpy as np

from arraygrad._api._arguments import as_array
from arraygrad._array.arithmetic import power
from arraygrad._array.array import Array, ArrayLike, binary, unary, wrap
from arraygrad._array.operands import array_operand, is_array
from arraygrad._core.value import is_complex
from arraygrad._ops import elementwise as ops
from arraygrad._ops.kinds import cast, zeros_like
from arraygrad._ops.shapes import copy

_abs = unary(ops.abs)
_acos = unary(ops.acos)
_acosh = unary(ops.acosh)
_add = binary(ops.add)
_asin = unary(ops.asin)
_asinh = unary(ops.asinh)
_atan = unary(ops.atan)
_atan2 = binary(ops.atan2)
_atanh = unary(ops.atanh)
_bitwise_and = binary(ops.bitwise_and)
_bitwise_invert = unary(ops.bitwise_invert)
_bitwise_left_shift = binary(ops.bitwise_left_shift)
_bitwise_or = binary(ops.bitwise_or)
_bitwise_right_shift = binary(ops.bitwise_right_shift)
_bitwise_xor = binary(ops.bitwise_xor)
_ceil = unary(ops.ceil)
_conj = unary(ops.conj)
_copysign = binary(ops.copysign)
_cos = unary(ops.cos)
_cosh = unary(ops.cosh)
_divide = binary(ops.divide)
_equal = binary(ops.equal)
_exp = unary(ops.exp)
_expm1 = unary(ops.expm1)
_floor = unary(ops.floor)
_floor_divide = binary(ops.floor_divide)
_greater = binary(ops.greater)
_greater_equal = binary(ops.greater_equal)
_hypot = binary(ops.hypot)
_imag = unary(ops.imag)
_isfinite = unary(ops.isfinite)
_isinf = unary(ops.isinf)
_isnan = unary(ops.isnan)
_less = binary(ops.less)
_less_equal = binary(ops.less_equal)
_log = unary(ops.log)
_log10 = unary(ops.log10)
_log1p = unary(ops.log1p)
_log2 = unary(ops.log2)
_logaddexp = binary(ops.logaddexp)
_logical_and = binary(ops.logical_and)
_logical_not = unary(ops.logical_not)
_logical_or = binary(ops.logical_or)
_logical_xor = binary(ops.logical_xor)
_maximum = binary(ops.maximum)
_minimum = binary(ops.minimum)
_multiply = binary(ops.multiply)
_negative = unary(ops.negative)
_nextafter = binary(ops.nextafter)
_not_equal = binary(ops.not_equal)
_positive = unary(ops.positive)
_real = unary(ops.real)
_reciprocal = unary(ops.reciprocal)
_remainder = binary(ops.remainder)
_round = unary(ops.round)
_sign = unary(ops.sign)
_signbit = unary(ops.signbit)
_sin = unary(ops.sin)
_sinh = unary(ops.sinh)
_sqrt = unary(ops.sqrt)
_square = unary(ops.square)
_subtract = binary(ops.subtract)
_tan = unary(ops.tan)
_tanh = unary(ops.tanh)
_trunc = unary(ops.trunc)


def _is_integral(x: ArrayLike) -> bool:
    return as_array(x).dtype.kind in "biu"


def abs(x: ArrayLike, /) -> Array:
    """The absolute value. Its slope at 0 is 0.

    >>> xp.abs(xp.asarray([-2.0, 3.0]))
    Array([2., 3.], dtype=float64)
    """
    return _abs(x)


def acos(x: ArrayLike, /) -> Array:
    """The inverse cosine.

    >>> xp.acos(xp.asarray([1.0]))
    Array([0.], dtype=float64)
    """
    return _acos(x)


def acosh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic cosine.

    >>> xp.acosh(xp.asarray([1.0]))
    Array([0.], dtype=float64)
    """
    return _acosh(x)


def add(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 + x2``.

    >>> xp.add(xp.asarray([1.0]), 2.0)
    Array([3.], dtype=float64)
    """
    return _add(x1, x2)


def asin(x: ArrayLike, /) -> Array:
    """The inverse sine.

    >>> xp.asin(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _asin(x)


def asinh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic sine.

    >>> xp.asinh(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _asinh(x)


def atan(x: ArrayLike, /) -> Array:
    """The inverse tangent.

    >>> xp.atan(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _atan(x)


def atan2(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The angle of the point ``(x2, x1)``.

    >>> xp.atan2(xp.asarray([0.0]), 1.0)
    Array([0.], dtype=float64)
    """
    return _atan2(x1, x2)


def atanh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic tangent.

    >>> xp.atanh(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _atanh(x)


def bitwise_and(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 & x2``.

    >>> xp.bitwise_and(xp.asarray([6]), 3)
    Array([2], dtype=int64)
    """
    return _bitwise_and(x1, x2)


def bitwise_invert(x: ArrayLike, /) -> Array:
    """Each bit flipped.

    >>> xp.bitwise_invert(xp.asarray([0, 5]))
    Array([-1, -6], dtype=int64)
    """
    return _bitwise_invert(x)


def bitwise_left_shift(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 << x2``.

    >>> xp.bitwise_left_shift(xp.asarray([1]), 3)
    Array([8], dtype=int64)
    """
    return _bitwise_left_shift(x1, x2)


def bitwise_or(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 | x2``.

    >>> xp.bitwise_or(xp.asarray([6]), 3)
    Array([7], dtype=int64)
    """
    return _bitwise_or(x1, x2)


def bitwise_right_shift(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 >> x2``.

    >>> xp.bitwise_right_shift(xp.asarray([8]), 3)
    Array([1], dtype=int64)
    """
    return _bitwise_right_shift(x1, x2)


def bitwise_xor(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 ^ x2``.

    >>> xp.bitwise_xor(xp.asarray([6]), 3)
    Array([5], dtype=int64)
    """
    return _bitwise_xor(x1, x2)


def ceil(x: ArrayLike, /) -> Array:
    """The nearest integer at or above.

    >>> xp.ceil(xp.asarray([1.2]))
    Array([2.], dtype=float64)
    """
    return wrap(copy(array_operand(x))) if _is_integral(x) else _ceil(x)


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """`x` limited to a range. A value on a bound shares the gradient with it equally.

    >>> xp.clip(xp.asarray([-1.0, 0.5, 2.0]), 0.0, 1.0)
    Array([0. , 0.5, 1. ], dtype=float64)
    """
    dtype = as_array(x).dtype
    if dtype.kind in "iu":  # A bound beyond the range of the dtype has no effect.
        min = None if type(min) is int and min <= np.iinfo(dtype).min else min
        max = None if type(max) is int and max >= np.iinfo(dtype).max else max
    if min is None and max is None:
        return wrap(copy(array_operand(x)))
    floored = x if min is None else _maximum(x, min)
    result = floored if max is None else _minimum(floored, max)
    # Wider bounds do not widen the result, but those of another kind promote it, as in NumPy.
    if result.dtype != dtype and result.dtype.kind == dtype.kind and is_array(x):
        return wrap(cast(array_operand(result), dtype))
    return result


def conj(x: ArrayLike, /) -> Array:
    """The complex conjugate.

    >>> xp.conj(xp.asarray([(1+2j)]))
    Array([1.-2.j], dtype=complex128)
    """
    return _conj(x)


def copysign(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The magnitude of `x1` with the sign of `x2`.

    >>> xp.copysign(xp.asarray([2.0]), -1.0)
    Array([-2.], dtype=float64)
    """
    return _copysign(x1, x2)


def cos(x: ArrayLike, /) -> Array:
    """The cosine.

    >>> xp.cos(xp.asarray([0.0]))
    Array([1.], dtype=float64)
    """
    return _cos(x)


def cosh(x: ArrayLike, /) -> Array:
    """The hyperbolic cosine.

    >>> xp.cosh(xp.asarray([0.0]))
    Array([1.], dtype=float64)
    """
    return _cosh(x)


def divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 / x2``.

    >>> xp.divide(xp.asarray([1.0]), 4.0)
    Array([0.25], dtype=float64)
    """
    return _divide(x1, x2)


def equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 == x2``.

    >>> xp.equal(xp.asarray([1, 2]), 2)
    Array([False,  True], dtype=bool)
    """
    return _equal(x1, x2)


def exp(x: ArrayLike, /) -> Array:
    """The exponential.

    >>> xp.exp(xp.asarray([0.0]))
    Array([1.], dtype=float64)
    """
    return _exp(x)


def expm1(x: ArrayLike, /) -> Array:
    """``exp(x) - 1``, accurate near 0.

    >>> xp.expm1(xp.asarray([1e-20]))
    Array([1.e-20], dtype=float64)
    """
    return _expm1(x)


def floor(x: ArrayLike, /) -> Array:
    """The nearest integer at or below.

    >>> xp.floor(xp.asarray([1.8]))
    Array([1.], dtype=float64)
    """
    return wrap(copy(array_operand(x))) if _is_integral(x) else _floor(x)


def floor_divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 // x2``.

    >>> xp.floor_divide(xp.asarray([7.0]), 2.0)
    Array([3.], dtype=float64)
    """
    return _floor_divide(x1, x2)


def greater(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 > x2``.

    >>> xp.greater(xp.asarray([1, 3]), 2)
    Array([False,  True], dtype=bool)
    """
    return _greater(x1, x2)


def greater_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 >= x2``.

    >>> xp.greater_equal(xp.asarray([1, 2]), 2)
    Array([False,  True], dtype=bool)
    """
    return _greater_equal(x1, x2)


def hypot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``sqrt(x1**2 + x2**2)`` without overflow. Its slope at the origin is 0.

    >>> xp.hypot(xp.asarray([3.0]), 4.0)
    Array([5.], dtype=float64)
    """
    return _hypot(x1, x2)


def imag(x: ArrayLike, /) -> Array:
    """The imaginary part.

    >>> xp.imag(xp.asarray([(1+2j)]))
    Array([2.], dtype=float64)
    """
    value = array_operand(x)
    return _imag(x) if is_complex(value) else wrap(zeros_like(value))


def isfinite(x: ArrayLike, /) -> Array:
    """Whether each element is neither infinite nor NaN.

    >>> xp.isfinite(xp.asarray([1.0]))
    Array([ True], dtype=bool)
    """
    return _isfinite(x)


def isinf(x: ArrayLike, /) -> Array:
    """Whether each element is infinite.

    >>> xp.isinf(xp.asarray([1.0]))
    Array([False], dtype=bool)
    """
    return _isinf(x)


def isnan(x: ArrayLike, /) -> Array:
    """Whether each element is NaN.

    >>> xp.isnan(xp.asarray([1.0]))
    Array([False], dtype=bool)
    """
    return _isnan(x)


def less(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 < x2``.

    >>> xp.less(xp.asarray([1, 2]), 2)
    Array([ True, False], dtype=bool)
    """
    return _less(x1, x2)


def less_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 <= x2``.

    >>> xp.less_equal(xp.asarray([2, 3]), 2)
    Array([ True, False], dtype=bool)
    """
    return _less_equal(x1, x2)


def log(x: ArrayLike, /) -> Array:
    """The natural logarithm.

    >>> xp.log(xp.asarray([1.0]))
    Array([0.], dtype=float64)
    """
    return _log(x)


def log10(x: ArrayLike, /) -> Array:
    """The logarithm to base 10.

    >>> xp.log10(xp.asarray([100.0]))
    Array([2.], dtype=float64)
    """
    return _log10(x)


def log1p(x: ArrayLike, /) -> Array:
    """``log(1 + x)``, accurate near 0.

    >>> xp.log1p(xp.asarray([1e-20]))
    Array([1.e-20], dtype=float64)
    """
    return _log1p(x)


def log2(x: ArrayLike, /) -> Array:
    """The logarithm to base 2.

    >>> xp.log2(xp.asarray([8.0]))
    Array([3.], dtype=float64)
    """
    return _log2(x)


def logaddexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``log(exp(x1) + exp(x2))`` without overflow.

    >>> xp.logaddexp(xp.asarray([1000.0]), 0.0)
    Array([1000.], dtype=float64)
    """
    return _logaddexp(x1, x2)


def logical_and(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether both hold.

    >>> xp.logical_and(xp.asarray([True, False]), True)
    Array([ True, False], dtype=bool)
    """
    return _logical_and(x1, x2)


def logical_not(x: ArrayLike, /) -> Array:
    """The logical negation.

    >>> xp.logical_not(xp.asarray([True, False]))
    Array([False,  True], dtype=bool)
    """
    return _logical_not(x)


def logical_or(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether either holds.

    >>> xp.logical_or(xp.asarray([True, False]), False)
    Array([ True, False], dtype=bool)
    """
    return _logical_or(x1, x2)


def logical_xor(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether exactly one holds.

    >>> xp.logical_xor(xp.asarray([True, False]), True)
    Array([False,  True], dtype=bool)
    """
    return _logical_xor(x1, x2)


def maximum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The larger of the two. Ties share the gradient equally.

    >>> xp.maximum(xp.asarray([1.0, 3.0]), 2.0)
    Array([2., 3.], dtype=float64)
    """
    return _maximum(x1, x2)


def minimum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The smaller of the two. Ties share the gradient equally.

    >>> xp.minimum(xp.asarray([1.0, 3.0]), 2.0)
    Array([1., 2.], dtype=float64)
    """
    return _minimum(x1, x2)


def multiply(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 * x2``.

    >>> xp.multiply(xp.asarray([3.0]), 2.0)
    Array([6.], dtype=float64)
    """
    return _multiply(x1, x2)


def negative(x: ArrayLike, /) -> Array:
    """``-x``.

    >>> xp.negative(xp.asarray([1.0]))
    Array([-1.], dtype=float64)
    """
    return _negative(x)


def nextafter(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The floating-point number next to `x1`, towards `x2`.

    >>> xp.nextafter(xp.asarray([0.0]), 1.0)
    Array([5.e-324], dtype=float64)
    """
    return _nextafter(x1, x2)


def not_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 != x2``.

    >>> xp.not_equal(xp.asarray([1, 2]), 2)
    Array([ True, False], dtype=bool)
    """
    return _not_equal(x1, x2)


def positive(x: ArrayLike, /) -> Array:
    """``+x``, a copy.

    >>> xp.positive(xp.asarray([1.0]))
    Array([1.], dtype=float64)
    """
    return _positive(x)


def pow(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 ** x2``.

    >>> xp.pow(xp.asarray([2.0]), 3.0)
    Array([8.], dtype=float64)
    """
    return wrap(power(x1, x2))


def real(x: ArrayLike, /) -> Array:
    """The real part.

    >>> xp.real(xp.asarray([(1+2j)]))
    Array([1.], dtype=float64)
    """
    return _real(x)


def reciprocal(x: ArrayLike, /) -> Array:
    """``1 / x``.

    >>> xp.reciprocal(xp.asarray([4.0]))
    Array([0.25], dtype=float64)
    """
    return _reciprocal(x)


def remainder(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 % x2``, with the sign of `x2`.

    >>> xp.remainder(xp.asarray([-1.0]), 3.0)
    Array([2.], dtype=float64)
    """
    return _remainder(x1, x2)


def round(x: ArrayLike, /) -> Array:
    """The nearest integer; halves go to the even one.

    >>> xp.round(xp.asarray([0.5, 1.5]))
    Array([0., 2.], dtype=float64)
    """
    return wrap(copy(array_operand(x))) if _is_integral(x) else _round(x)


def sign(x: ArrayLike, /) -> Array:
    """-1, 0 or 1; ``x / abs(x)`` for complex numbers.

    >>> xp.sign(xp.asarray([-3.0, 0.0]))
    Array([-1.,  0.], dtype=float64)
    """
    return _sign(x)


def signbit(x: ArrayLike, /) -> Array:
    """Whether the sign bit is set.

    >>> xp.signbit(xp.asarray([-0.0, 0.0]))
    Array([ True, False], dtype=bool)
    """
    return _signbit(x)


def sin(x: ArrayLike, /) -> Array:
    """The sine.

    >>> xp.sin(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _sin(x)


def sinh(x: ArrayLike, /) -> Array:
    """The hyperbolic sine.

    >>> xp.sinh(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _sinh(x)


def sqrt(x: ArrayLike, /) -> Array:
    """The square root.

    >>> xp.sqrt(xp.asarray([4.0]))
    Array([2.], dtype=float64)
    """
    return _sqrt(x)


def square(x: ArrayLike, /) -> Array:
    """``x * x``.

    >>> xp.square(xp.asarray([3.0]))
    Array([9.], dtype=float64)
    """
    return _square(x)


def subtract(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 - x2``.

    >>> xp.subtract(xp.asarray([3.0]), 2.0)
    Array([1.], dtype=float64)
    """
    return _subtract(x1, x2)


def tan(x: ArrayLike, /) -> Array:
    """The tangent.

    >>> xp.tan(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _tan(x)


def tanh(x: ArrayLike, /) -> Array:
    """The hyperbolic tangent.

    >>> xp.tanh(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _tanh(x)


def trunc(x: ArrayLike, /) -> Array:
    """The nearest integer towards 0.

    >>> xp.trunc(xp.asarray([-1.8]))
    Array([-1.], dtype=float64)
    """
    return wrap(copy(array_operand(x))) if _is_integral(x) else _trunc(x)
