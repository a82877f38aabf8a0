"""Finite differences, integrals, interpolation and spaced samples."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arraygrad._api._arguments import AxisLike, DTypeLike, as_array, one_axis
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy._common import along, complain_if, converted, flat, inexact, together


def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    if not n:
        return as_array(a)
    before, after = (None if end is None else together(a, end)[1] for end in (prepend, append))
    return xp.diff(a, n=n, axis=axis, prepend=before, append=after)


def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    """The differences of consecutive elements of the flattened array, between optional ends.

    >>> xp.ediff1d(xp.asarray([1, 4, 9]), to_begin=0)
    Array([0, 3, 5], dtype=int64)
    """
    steps = xp.diff(flat(ary))
    pieces = together(*(piece for piece in (to_begin, steps, to_end) if piece is not None))
    return xp.concat([x.astype(steps.dtype, casting="same_kind") for x in pieces], axis=None)


def _edge_slope(f: Array, near: Any, far: Any, order: int) -> Array:
    """The slope at ``f[0]``, where the first two gaps are `near` and `far`."""
    first = (f[1:2] - f[:1]) / near
    if order == 1:
        return first
    return first - ((f[2:3] - f[1:2]) / far - first) * (near / (near + far))


def _slopes(f: Array, spacing: ArrayLike, order: int) -> Array:
    """The gradient along the first axis."""
    if len(f) <= order:
        raise ValueError(f"a gradient with edge_order={order} needs {order + 1} samples per axis")
    if not np.ndim(spacing):
        inside, ends = (f[2:] - f[:-2]) / (2.0 * spacing), [spacing] * 4
    else:
        places = inexact(together(f, spacing)[1])
        if places.shape != f.shape[:1]:
            raise ValueError(f"expected {len(f)} coordinates, not an array of shape {places.shape}")
        gaps = xp.reshape(xp.diff(places), (-1, *(1,) * (f.ndim - 1)))
        secants = xp.diff(f, axis=0) / gaps
        inside = (secants[:-1] * gaps[1:] + secants[1:] * gaps[:-1]) / (gaps[:-1] + gaps[1:])
        ends = [gaps[:1], gaps[1:2], gaps[-1:], gaps[-2:-1]]
    start, end = (
        _edge_slope(f, ends[0], ends[1], order),
        -_edge_slope(f[::-1], ends[2], ends[3], order),
    )
    return converted(xp.concat([start, inside, end]), f.dtype)


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: AxisLike = None, edge_order: int = 1) -> Any:
    """Central differences along each axis, given a spacing or the coordinates for each.

    >>> xp.gradient(xp.asarray([1.0, 2.0, 4.0]))
    Array([1. , 1.5, 2. ], dtype=float64)
    """
    f = inexact(f)
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient needs one spacing, or one for each of the {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order}")
    slopes = [
        xp.moveaxis(_slopes(xp.moveaxis(f, k, 0), spacing, edge_order), 0, k)
        for k, spacing in zip(axes, spacings)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    """The integral by the trapezoidal rule, over the points `x` or with the spacing `dx`.

    >>> xp.trapezoid(xp.asarray([0.0, 1.0, 2.0]))
    Array(2., dtype=float64)
    """
    y = as_array(y)
    k = one_axis(axis, y.ndim)
    if x is not None:
        y, x = together(y, x)
        is_vector = x.ndim == 1
        dx = xp.diff(x, axis=0 if is_vector else axis)
        dx = xp.reshape(dx, (-1, *(1,) * (y.ndim - k - 1))) if is_vector else dx
    return xp.sum((along(y, k, slice(1, None)) + along(y, k, slice(-1))) * dx / 2.0, axis=axis)


def _interpolated(x: Array, knots: Array, values: Array, left: Any, right: Any) -> Array:
    # Outside the knots an infinite x must not meet a slope of 0.
    below, above = x < knots[0], x > knots[-1]
    inside = xp.where(below | above, knots[0], x)
    start = xp.clip(xp.searchsorted(knots, inside, side="right") - 1, 0, max(len(knots) - 2, 0))
    end = xp.minimum(start + 1, len(knots) - 1)
    x0, x1, y0, y1 = (xp.take(table, k) for table in (knots, values) for k in (start, end))
    is_last = inside == x1  # Counting from the right end keeps the last knot exact.
    slope = (y1 - y0) / xp.where(x1 == x0, 1.0, x1 - x0)
    line = xp.where(is_last, y1, y0) + slope * (inside - xp.where(is_last, x1, x0))
    line = xp.where(
        xp.isnan(line) & (inside == x0), y0, xp.where(xp.isnan(line) & is_last, y1, line)
    )
    line = xp.where(below, values[0] if left is None else left, line)
    return xp.where(above, values[-1] if right is None else right, line)


def _periodic(knots: Array, values: Array, period: ArrayLike) -> tuple[Array, Array]:
    order = xp.argsort(knots % period)
    knots, values = xp.take(knots % period, order), xp.take(values, order)
    return (
        xp.concat([knots[-1:] - period, knots, knots[:1] + period]),
        xp.concat([values[-1:], values, values[:1]]),
    )


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: ArrayLike | None = None,
) -> Array:
    """Linear interpolation through the points ``(xp, fp)``, differentiable in all three.

    >>> xp.interp(xp.asarray([0.5, 9.0]), [0.0, 1.0], [0.0, 4.0])
    Array([2., 4.], dtype=float64)
    """
    x, knots, values = (
        a.astype(np.result_type(a.dtype, float), copy=False) for a in together(x, xp, fp)
    )
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            f"interp needs xp and fp as vectors of one length, not {knots.shape} and {values.shape}"
        )
    if period is None:
        return _interpolated(x, knots, values, left, right)
    if type(period) in (int, float) and not period:
        raise ValueError("period cannot be 0")
    return _interpolated(x % abs(period), *_periodic(knots, values, abs(period)), None, None)


def unwrap(
    p: ArrayLike,
    discont: ArrayLike | None = None,
    axis: int = -1,
    *,
    period: ArrayLike = 2 * math.pi,
) -> Array:
    """Angles shifted by multiples of `period`, so that neighbours differ by at most half of one.

    >>> xp.unwrap(xp.asarray([0.0, 9.0]), period=10.0)
    Array([ 0., -1.], dtype=float64)
    """
    steps = xp.diff(p, axis=axis)
    turns = xp.sign(steps) * xp.ceil(xp.abs(steps) / period - 0.5)
    turns = turns if discont is None else xp.where(xp.abs(steps) < discont, 0, turns)
    result = p - xp.cumulative_sum(turns, axis=axis, include_initial=True) * period
    return converted(result, steps.dtype) if type(period) is int else result


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    like = next((end for end in (start, stop) if isinstance(end, Array)), None)
    like = as_array(start) if like is None else like
    namespace = like.__array_namespace__()
    samples = namespace.linspace(start, stop, num, dtype=dtype, device=device, endpoint=endpoint)
    samples = xp.moveaxis(samples, 0, axis) if axis else samples
    if not retstep:
        return samples
    intervals = num - bool(endpoint)
    return samples, xp.subtract(stop, start) / intervals if intervals > 0 else math.nan


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Array:
    if np.ndim(base):
        start, stop, base = xp.broadcast_arrays(*together(start, stop, base))
    powers = xp.pow(base, linspace(start, stop, num, endpoint))
    return converted(xp.moveaxis(powers, 0, axis), dtype)


def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Array:
    ends = together(start, stop)
    wide = np.result_type(*(end.dtype for end in ends), np.dtype(dtype), 1.0)
    start, stop = (converted(end, wide) for end in ends)
    complain_if((start == 0) | (stop == 0), ValueError("a geometric sequence cannot include 0"))
    sign = xp.sign(start)
    samples = sign * logspace(xp.log10(start / sign), xp.log10(stop / sign), num, endpoint)
    samples[:1] = start  # The ends are exact.
    if endpoint and num > 1:
        samples[-1] = stop
    return converted(xp.moveaxis(samples, 0, axis), dtype)


class CalculusFunctions:
    diff = staticmethod(diff)
    ediff1d = staticmethod(ediff1d)
    geomspace = staticmethod(geomspace)
    gradient = staticmethod(gradient)
    interp = staticmethod(interp)
    linspace = staticmethod(linspace)
    logspace = staticmethod(logspace)
    trapezoid = staticmethod(trapezoid)
    unwrap = staticmethod(unwrap)
