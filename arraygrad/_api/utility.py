"""Utility functions."""

import operator

from arraygrad._api._arguments import AxisLike, one_axis
from arraygrad._api.manipulation import concat
from arraygrad._api.statistical import reduce
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import array_operand, promoted
from arraygrad._ops import reductions
from arraygrad._ops.elementwise import subtract
from arraygrad._ops.fitting import expand
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.logic import not_equal
from arraygrad._ops.ordering import truth
from arraygrad._ops.shapes import copy


def all(x: ArrayLike, /, *, axis: AxisLike = None, keepdims: bool = False) -> Array:
    """Whether no entry is zero, over some axes.

    >>> xp.all(xp.asarray([True, False]))
    Array(False, dtype=bool)
    """
    return wrap(reduce(reductions.all, truth(array_operand(x)), axis, keepdims))


def any(x: ArrayLike, /, *, axis: AxisLike = None, keepdims: bool = False) -> Array:
    """Whether some entry is not zero, over some axes.

    >>> xp.any(xp.asarray([True, False]))
    Array(True, dtype=bool)
    """
    return wrap(reduce(reductions.any, truth(array_operand(x)), axis, keepdims))


def diff(
    x: ArrayLike,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """The differences of neighbours along an axis, taken `n` times, after extending the ends.

    >>> xp.diff(xp.asarray([1.0, 4.0, 9.0]))
    Array([3., 5.], dtype=float64)
    """
    if operator.index(n) < 0:
        raise ValueError(f"diff needs an order n of at least 0, not {n}")
    value = array_operand(x)
    k = one_axis(axis, value.ndim)
    if prepend is not None or append is not None:
        edge = (*value.shape[:k], 1, *value.shape[k + 1 :])
        pieces = promoted(*(piece for piece in (prepend, x, append) if piece is not None))
        value = array_operand(concat([p if p.ndim else expand(p, edge) for p in pieces], axis=k))
    difference = not_equal if value.dtype.kind == "b" else subtract
    for _ in range(n):
        value = difference(take_slice(value, k, slice(1, None)), take_slice(value, k, slice(-1)))
    return wrap(value if n else copy(value))


class UtilityFunctions:
    all = staticmethod(all)
    any = staticmethod(any)
    diff = staticmethod(diff)
