"""Functions that give indices, written so that jit and vmap can follow them."""

import math
from collections.abc import Sequence
from typing import Any

from arraygrad._api._arguments import as_array, as_shape
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy._common import complain_if, lenient_axis, memory_order, together


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    """The number of the bin that each value lies in; with `right`, bins hold their upper edge.

    >>> xp.digitize(xp.asarray([0.5, 2.0]), [0.0, 1.0])
    Array([1, 2], dtype=int64)
    """
    x, bins = together(x, bins)
    if x.dtype.kind == "c":
        raise TypeError("digitize needs real numbers")
    is_unordered = xp.any(bins[1:] > bins[:-1]) & xp.any(bins[1:] < bins[:-1])
    complain_if(is_unordered, ValueError("bins must be monotonically increasing or decreasing"))
    passed = xp.searchsorted(xp.sort(bins), x, side="left" if right else "right")
    return xp.where(xp.any(bins[1:] < bins[:-1]), len(bins) - passed, passed)


def searchsorted(
    a: ArrayLike, v: ArrayLike, side: Any = "left", sorter: ArrayLike | None = None
) -> Array:
    return xp.searchsorted(*together(a, v), side=side, sorter=sorter)


def _without_nan(a: ArrayLike, loser: float, axis: int | None) -> ArrayLike:
    if as_array(a).dtype.kind not in "fc":
        return a
    complain_if(
        xp.all(xp.isnan(a), axis=lenient_axis(a, axis)), ValueError("All-NaN slice encountered")
    )
    return xp.where(xp.isnan(a), loser, a)


def nanargmax(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the largest element that is not NaN.

    >>> xp.nanargmax(xp.asarray([xp.nan, 1.0]))
    Array(1, dtype=int64)
    """
    return xp.argmax(_without_nan(a, -math.inf, axis), axis=axis, keepdims=keepdims)


def nanargmin(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the smallest element that is not NaN.

    >>> xp.nanargmin(xp.asarray([xp.nan, 1.0]))
    Array(1, dtype=int64)
    """
    return xp.argmin(_without_nan(a, math.inf, axis), axis=axis, keepdims=keepdims)


def unravel_index(
    indices: ArrayLike, shape: int | Sequence[int], order: str = "C"
) -> tuple[Array, ...]:
    """Positions in the flattened array as one index for each axis of `shape`.

    >>> xp.unravel_index(xp.asarray(5), (2, 3))
    (Array(1, dtype=int64), Array(2, dtype=int64))
    """
    if memory_order(order, "CF") == "F":
        return unravel_index(indices, as_shape(shape)[::-1])[::-1]
    rest, sizes = xp.astype(indices, int), as_shape(shape)
    if as_array(indices).dtype.kind not in "iub":
        raise TypeError(f"unravel_index needs integers, not {as_array(indices).dtype}")
    is_outside = (rest < 0) | (rest >= math.prod(sizes))
    complain_if(is_outside, ValueError(f"an index is out of bounds for the shape {sizes}"))
    found = []
    for size in reversed(sizes):
        rest, index = divmod(rest, size)
        found.append(index)
    return tuple(reversed(found))


class PositionFunctions:
    digitize = staticmethod(digitize)
    nanargmax = staticmethod(nanargmax)
    nanargmin = staticmethod(nanargmin)
    searchsorted = staticmethod(searchsorted)
    unravel_index = staticmethod(unravel_index)
