"""Elementwise arithmetic. Operands broadcast, and Python scalars take the dtype of arrays."""

import numpy as np

from arraygrad._api._arguments import as_array, is_scalar
from arraygrad._array.arithmetic import power
from arraygrad._array.array import Array, ArrayLike, binary, unary, wrap
from arraygrad._array.handle import make_view
from arraygrad._array.operands import array_operand, is_array
from arraygrad._array.steps import Part
from arraygrad._ops import elementwise as ops
from arraygrad._ops.fitting import cast, zeros_like
from arraygrad._ops.shapes import copy

_abs = unary(ops.abs)
_add = binary(ops.add)
_ceil = unary(ops.ceil)
_conj = unary(ops.conj)
_copysign = binary(ops.copysign)
_divide = binary(ops.divide)
_floor = unary(ops.floor)
_floor_divide = binary(ops.floor_divide)
_hypot = binary(ops.hypot)
_imag = unary(ops.imag)
_maximum = binary(ops.maximum)
_minimum = binary(ops.minimum)
_multiply = binary(ops.multiply)
_negative = unary(ops.negative)
_nextafter = binary(ops.nextafter)
_positive = unary(ops.positive)
_real = unary(ops.real)
_reciprocal = unary(ops.reciprocal)
_remainder = binary(ops.remainder)
_round = unary(ops.round)
_sign = unary(ops.sign)
_sqrt = unary(ops.sqrt)
_square = unary(ops.square)
_subtract = binary(ops.subtract)
_trunc = unary(ops.trunc)


def _is_integral(x: ArrayLike) -> bool:
    return as_array(x).dtype.kind in "biu"


def _part(z: Array, imaginary: bool) -> Array:
    if is_scalar(z):
        return _imag(z) if imaginary else _real(z)
    return make_view(z, Part(imaginary, z.shape))


def abs(x: ArrayLike, /) -> Array:
    """The absolute value. Its slope at 0 is 0.

    >>> xp.abs(xp.asarray([-2.0, 3.0]))
    Array([2., 3.], dtype=float64)
    """
    return _abs(x)


def add(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 + x2``.

    >>> xp.add(xp.asarray([1.0]), 2.0)
    Array([3.], dtype=float64)
    """
    return _add(x1, x2)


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


def divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 / x2``.

    >>> xp.divide(xp.asarray([1.0]), 4.0)
    Array([0.25], dtype=float64)
    """
    return _divide(x1, x2)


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


def hypot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``sqrt(x1**2 + x2**2)`` without overflow. Its slope at the origin is 0.

    >>> xp.hypot(xp.asarray([3.0]), 4.0)
    Array([5.], dtype=float64)
    """
    return _hypot(x1, x2)


def imag(x: ArrayLike, /) -> Array:
    """The imaginary part, as a view.

    >>> xp.imag(xp.asarray([(1+2j)]))
    Array([2.], dtype=float64)
    """
    x = as_array(x)
    return _part(x, True) if x.dtype.kind == "c" else wrap(zeros_like(array_operand(x)))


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
    """The real part, as a view.

    >>> xp.real(xp.asarray([(1+2j)]))
    Array([1.], dtype=float64)
    """
    x = as_array(x)
    return _part(x, False) if x.dtype.kind == "c" else x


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


def trunc(x: ArrayLike, /) -> Array:
    """The nearest integer towards 0.

    >>> xp.trunc(xp.asarray([-1.8]))
    Array([-1.], dtype=float64)
    """
    return wrap(copy(array_operand(x))) if _is_integral(x) else _trunc(x)


class ArithmeticFunctions:
    abs = absolute = staticmethod(abs)
    add = staticmethod(add)
    ceil = staticmethod(ceil)
    clip = staticmethod(clip)
    conj = conjugate = staticmethod(conj)
    copysign = staticmethod(copysign)
    divide = true_divide = staticmethod(divide)
    floor = staticmethod(floor)
    floor_divide = staticmethod(floor_divide)
    hypot = staticmethod(hypot)
    imag = staticmethod(imag)
    maximum = staticmethod(maximum)
    minimum = staticmethod(minimum)
    multiply = staticmethod(multiply)
    negative = staticmethod(negative)
    nextafter = staticmethod(nextafter)
    positive = staticmethod(positive)
    pow = power = staticmethod(pow)
    real = staticmethod(real)
    reciprocal = staticmethod(reciprocal)
    remainder = mod = staticmethod(remainder)
    round = staticmethod(round)
    sign = staticmethod(sign)
    sqrt = staticmethod(sqrt)
    square = staticmethod(square)
    subtract = staticmethod(subtract)
    trunc = fix = staticmethod(trunc)
