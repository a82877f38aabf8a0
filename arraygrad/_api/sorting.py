"""Sorting functions. Every sort is stable, and NaN counts as the largest number."""

from arraygrad._api._arguments import flattened, one_axis
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import array_operand
from arraygrad._core.value import Value
from arraygrad._ops import ordering
from arraygrad._ops.indexing import flipped
from arraygrad._ops.shapes import copy


def _lines(x: ArrayLike, axis: int | None) -> tuple[Value, int]:
    value = array_operand(x)
    value = flattened(value) if axis is None else value
    return value, one_axis(axis or 0, value.ndim)


def argsort(
    x: ArrayLike, /, *, axis: int | None = -1, descending: bool = False, stable: bool = True
) -> Array:
    """The indices that sort `x` along an axis.

    >>> xp.argsort(xp.asarray([3.0, 1.0, 2.0]))
    Array([1, 2, 0], dtype=int64)
    """
    value, k = _lines(x, axis)
    if not descending:
        return wrap(ordering.argsort(value, axis=k))
    return wrap(value.shape[k] - 1 - flipped(ordering.argsort(flipped(value, k), axis=k), k))


def sort(
    x: ArrayLike, /, *, axis: int | None = -1, descending: bool = False, stable: bool = True
) -> Array:
    """`x` sorted along an axis. Each entry takes its derivative along, and ties keep their order.

    >>> xp.sort(xp.asarray([3.0, 1.0, 2.0]))
    Array([1., 2., 3.], dtype=float64)
    """
    value, k = _lines(x, axis)
    if not descending:
        return wrap(ordering.sort(value, axis=k))
    return wrap(copy(flipped(ordering.sort(flipped(value, k), axis=k), k)))


class SortingFunctions:
    argsort = staticmethod(argsort)
    sort = staticmethod(sort)
