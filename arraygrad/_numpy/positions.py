"""Functions that give indices, written so that jit and vmap can follow them."""

import math
from collections.abc import Callable, Sequence

from arraygrad._api._arguments import as_array, as_shape
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy._common import complain_if, together


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    x, bins = together(x, bins)
    is_unordered = xp.any(bins[1:] > bins[:-1]) & xp.any(bins[1:] < bins[:-1])
    complain_if(is_unordered, ValueError("bins must be monotonically increasing or decreasing"))
    passed = xp.searchsorted(xp.sort(bins), x, side="left" if right else "right")
    return xp.where(xp.any(bins[1:] < bins[:-1]), len(bins) - passed, passed)


def _skipping_nan(position: Callable[..., Array], loser: float) -> Callable[..., Array]:
    def find(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Array:
        if as_array(a).dtype.kind in "fc":
            complain_if(xp.all(xp.isnan(a), axis=axis), ValueError("All-NaN slice encountered"))
            a = xp.where(xp.isnan(a), loser, a)
        return position(a, axis=axis, keepdims=keepdims)

    return find


nanargmax = _skipping_nan(xp.argmax, -math.inf)
nanargmin = _skipping_nan(xp.argmin, math.inf)


def unravel_index(indices: ArrayLike, shape: int | Sequence[int]) -> tuple[Array, ...]:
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
