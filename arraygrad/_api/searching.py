"""Searching functions."""

from typing import Literal

from arraygrad._api._arguments import (
    AxisLike,
    flattened,
    index_operand,
    one_axis,
    widened_if_needed,
)
from arraygrad._api.statistical import reduce
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import apply_elementwise, array_operand, promoted
from arraygrad._array.run_time_keys import true_positions, varies
from arraygrad._core.value import device_of
from arraygrad._ops import elementwise, ordering, reductions
from arraygrad._ops.fitting import cast
from arraygrad._ops.gathering import gather
from arraygrad._ops.kinds import General
from arraygrad._ops.shapes import index_dtype, reshaped


def _position(primitive: General, x: ArrayLike, axis: int | None, keepdims: bool) -> Array:
    source = array_operand(x)
    value = flattened(source) if axis is None or not source.ndim else source
    k = one_axis(axis or 0, value.ndim)
    if not value.shape[k]:
        raise ValueError(f"cannot take the {primitive.name} over an axis of length 0")
    found = primitive(value, axis=k)
    axes = tuple(range(source.ndim)) if axis is None else (k,)
    return wrap(reshaped(found, reductions.reduced_shape(source.shape, axes, keepdims)))


def argmax(x: ArrayLike, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The index of the first largest entry along an axis; by default, in the flattened array.

    >>> xp.argmax(xp.asarray([1.0, 3.0, 2.0]))
    Array(1, dtype=int64)
    """
    return _position(ordering.argmax, x, axis, keepdims)


def argmin(x: ArrayLike, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The index of the first smallest entry along an axis; by default, in the flattened array.

    >>> xp.argmin(xp.asarray([1.0, 3.0, 2.0]))
    Array(0, dtype=int64)
    """
    return _position(ordering.argmin, x, axis, keepdims)


def count_nonzero(x: ArrayLike, /, *, axis: AxisLike = None, keepdims: bool = False) -> Array:
    """How many entries are not zero, over some axes.

    >>> xp.count_nonzero(xp.asarray([0.0, 3.0, 2.0]))
    Array(2, dtype=int64)
    """
    value = array_operand(x)
    ones = cast(ordering.truth(value), index_dtype(device_of(value)))
    return wrap(reduce(reductions.sum, ones, axis, keepdims))


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """The indices of the entries that are not zero, with one array for each axis.

    >>> xp.nonzero(xp.asarray([0.0, 3.0, 2.0]))
    (Array([1, 2], dtype=int64),)
    """
    value = array_operand(x)
    if not value.ndim:
        raise ValueError("nonzero needs at least one axis; reshape the array to (1,)")
    find = true_positions if varies(value) else ordering.nonzero
    return tuple(map(wrap, find(ordering.truth(value), "the length of nonzero's result")))


def searchsorted(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> Array:
    """Where the entries of `x2` belong in the vector `x1`, which is sorted, or is by `sorter`.

    >>> xp.searchsorted(xp.asarray([1.0, 2.0, 3.0]), xp.asarray([2.5]))
    Array([2], dtype=int64)
    """
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    table, queries = promoted(x1, widened_if_needed(x2, x1))
    if table.ndim != 1:
        raise ValueError(f"searchsorted needs a vector to search in, not shape {table.shape}")
    if sorter is not None:
        order = index_operand(sorter, table, "sorter")
        if order.shape != table.shape:
            raise ValueError(f"sorter has shape {order.shape}, but x1 has shape {table.shape}")
        table = gather(table, order, axis=0)
    return wrap(ordering.searchsorted(table, queries, side=side))


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where `condition` holds, else `x2`. What is not selected gets no gradient, even NaN.

    >>> xp.where(xp.asarray([True, False]), xp.ones(2), 0.0)
    Array([1., 0.], dtype=float64)
    """
    return wrap(apply_elementwise(elementwise.where, condition, x1, x2))


class SearchingFunctions:
    argmax = staticmethod(argmax)
    argmin = staticmethod(argmin)
    count_nonzero = staticmethod(count_nonzero)
    nonzero = staticmethod(nonzero)
    searchsorted = staticmethod(searchsorted)
    where = staticmethod(where)
