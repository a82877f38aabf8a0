"""Indexing functions."""

from arraygrad._api._arguments import flattened, index_operand, one_axis
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import array_operand
from arraygrad._ops import gathering


def take(x: ArrayLike, indices: ArrayLike, /, *, axis: int | None = None) -> Array:
    """The entries at `indices` along an axis; by default, of the flattened array.

    >>> xp.take(xp.asarray([1.0, 2.0, 3.0]), xp.asarray([2, 0]))
    Array([3., 1.], dtype=float64)
    """
    value = array_operand(x)
    value = flattened(value) if axis is None else value
    k = one_axis(axis or 0, value.ndim)
    return wrap(gathering.gather(value, index_operand(indices, value), axis=k))


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, *, axis: int | None = -1) -> Array:
    """For each line along an axis, the entries at its own `indices`. The other axes broadcast.

    >>> xp.take_along_axis(xp.asarray([[1.0, 2.0, 3.0]]), xp.asarray([[2, 0]]))
    Array([[3., 1.]], dtype=float64)
    """
    value = array_operand(x)
    value = flattened(value) if axis is None else value
    positions = index_operand(indices, value)
    if positions.ndim != value.ndim:
        raise ValueError(
            f"take_along_axis needs indices with as many axes as the array, but the shapes are "
            f"{positions.shape} and {value.shape}"
        )
    k = one_axis(axis or 0, value.ndim)
    sizes = enumerate(zip(value.shape, positions.shape))
    if any(other != k and m != n and 1 not in (m, n) for other, (m, n) in sizes):
        raise IndexError(
            f"indices of shape {positions.shape} do not broadcast against an array of shape "
            f"{value.shape} outside axis {k}"
        )
    return wrap(gathering.take_along_axis(value, positions, k))


class IndexingFunctions:
    take = staticmethod(take)
    take_along_axis = staticmethod(take_along_axis)
