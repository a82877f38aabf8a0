"""What all piecewise functions share: finding the piece, periods, integrals and roots."""

from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, wrap
from arraygrad._array.handle import read
from arraygrad._core.value import to_host
from arraygrad._numpy._common import detached
from arraygrad._ops.elementwise import with_slope_of
from arraygrad._scipy._calls import floats


def piece_of(breaks: Array, at: Array) -> Array:
    """The interval of increasing `breaks` for each point. The outer ones go on for ever."""
    return xp.searchsorted(detached(breaks[1:-1]), detached(at), side="right")


def with_axes(x: Array, count: int) -> Array:
    """`x` with `count` more axes at its end."""
    return x[(..., *[None] * count)] if count else x


def evaluated(
    function: Callable[[Array], Array], at: Array, ends: Any, extrapolate: Any, axis: int = 0
) -> Array:
    """A function on the interval between `ends`. The axes of `at` go to `axis` of the result."""
    start, stop = ends
    if extrapolate == "periodic":
        at = start + (at - start) % (stop - start)
    result = function(at)
    if not extrapolate:
        is_inside = (at >= xp.minimum(start, stop)) & (at <= xp.maximum(start, stop))
        result = xp.where(with_axes(is_inside, result.ndim - at.ndim), result, np.nan)
    result = xp.moveaxis(result, range(at.ndim), range(axis, axis + at.ndim)) if axis else result
    return result if result.ndim else result[...]


def integral(
    antiderivative: Callable[[Array], Array], a: Any, b: Any, ends: Any, extrapolate: Any
) -> Array:
    start, stop, a, b = floats(*ends, a, b)
    limits = xp.stack([a, b])
    if extrapolate != "periodic":
        low, high = evaluated(antiderivative, limits, ends, extrapolate)
        return (high - low)[...]
    turns = xp.floor((limits - start) / (stop - start))
    low, high, first, last = antiderivative(
        xp.concat([limits - turns * (stop - start), xp.stack(ends)])
    )
    return (high - low + (turns[1] - turns[0]) * (last - first))[...]


def numbers(x: Any, purpose: str) -> Any:
    """The contents of `x`, for a step whose result has a shape that depends on them."""
    return to_host(read(detached(*floats(x))), purpose)


def moving_roots(roots: Any, residual: Callable[[Array, int], Array]) -> Array:
    """`roots` with the derivatives that keep ``residual(at, 0)`` zero; ``(at, 1)`` is its slope.

    Each of Newton's steps doubles the number of orders that are right.
    """
    (found,) = floats(roots)
    at = found
    for _ in range(3):
        at = wrap(with_slope_of(read(found), read(at - residual(at, 0) / residual(at, 1))))
    return at
