"""Searching functions."""

from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import apply_elementwise
from arraygrad._ops import elementwise


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where `condition` holds, else `x2`. What is not selected gets no gradient, even NaN.

    >>> xp.where(xp.asarray([True, False]), xp.ones(2), 0.0)
    Array([1., 0.], dtype=float64)
    """
    return wrap(apply_elementwise(elementwise.where, condition, x1, x2))
