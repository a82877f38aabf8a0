"""Elementwise comparisons, tests, logic and bit operations."""

from arraygrad._array.array import Array, ArrayLike, binary, unary
from arraygrad._ops import logic

_bitwise_and = binary(logic.bitwise_and)
_bitwise_invert = unary(logic.bitwise_invert)
_bitwise_left_shift = binary(logic.bitwise_left_shift)
_bitwise_or = binary(logic.bitwise_or)
_bitwise_right_shift = binary(logic.bitwise_right_shift)
_bitwise_xor = binary(logic.bitwise_xor)
_equal = binary(logic.equal)
_greater = binary(logic.greater)
_greater_equal = binary(logic.greater_equal)
_isfinite = unary(logic.isfinite)
_isinf = unary(logic.isinf)
_isnan = unary(logic.isnan)
_less = binary(logic.less)
_less_equal = binary(logic.less_equal)
_logical_and = binary(logic.logical_and)
_logical_not = unary(logic.logical_not)
_logical_or = binary(logic.logical_or)
_logical_xor = binary(logic.logical_xor)
_not_equal = binary(logic.not_equal)
_signbit = unary(logic.signbit)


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


def equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 == x2``.

    >>> xp.equal(xp.asarray([1, 2]), 2)
    Array([False,  True], dtype=bool)
    """
    return _equal(x1, x2)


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


def not_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 != x2``.

    >>> xp.not_equal(xp.asarray([1, 2]), 2)
    Array([ True, False], dtype=bool)
    """
    return _not_equal(x1, x2)


def signbit(x: ArrayLike, /) -> Array:
    """Whether the sign bit is set.

    >>> xp.signbit(xp.asarray([-0.0, 0.0]))
    Array([ True, False], dtype=bool)
    """
    return _signbit(x)


class LogicFunctions:
    bitwise_and = staticmethod(bitwise_and)
    bitwise_invert = bitwise_not = invert = staticmethod(bitwise_invert)
    bitwise_left_shift = left_shift = staticmethod(bitwise_left_shift)
    bitwise_or = staticmethod(bitwise_or)
    bitwise_right_shift = right_shift = staticmethod(bitwise_right_shift)
    bitwise_xor = staticmethod(bitwise_xor)
    equal = staticmethod(equal)
    greater = staticmethod(greater)
    greater_equal = staticmethod(greater_equal)
    isfinite = staticmethod(isfinite)
    isinf = staticmethod(isinf)
    isnan = staticmethod(isnan)
    less = staticmethod(less)
    less_equal = staticmethod(less_equal)
    logical_and = staticmethod(logical_and)
    logical_not = staticmethod(logical_not)
    logical_or = staticmethod(logical_or)
    logical_xor = staticmethod(logical_xor)
    not_equal = staticmethod(not_equal)
    signbit = staticmethod(signbit)
