"""Spline interpolation of images, which differentiates in the image and in the coordinates."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._devices.numpy_backend import CPU
from arraygrad._numpy._common import constant, detached, filled, flat
from arraygrad._numpy.joining import pad
from arraygrad._scipy._calls import arrays, calls_back, fixed, floats, followed
from arraygrad._scipy._images.arguments import for_each, rounded, with_output
from arraygrad._scipy._images.borders import inside, padding_of
from arraygrad._scipy._images.linear import along_axis

#: SciPy pads by this much where its prefilter has no exact boundary condition.
_MARGIN = 12
#: Below this length the way in which SciPy starts its recursion shows in the result.
_SHORT = 24


def _spline_weights(offset: Any, order: int) -> list[Any]:
    """The values of the ``order + 1`` B-splines that are not zero at `offset` in [0, 1]."""
    weights: list[Any] = [1.0]
    for k in range(1, order + 1):
        rising = [0.0, *((offset + (k - 1 - j)) * w for j, w in enumerate(weights))]
        falling = [*((j + 1 - offset) * w for j, w in enumerate(weights)), 0.0]
        weights = [(a + b) / k for a, b in zip(rising, falling)]
    return weights


@functools.cache
def _prefilter_weights(order: int) -> Any:
    """The inverse of the sampled B-spline, as far out as it counts in double precision."""
    samples = np.trim_zeros(np.array(_spline_weights(0.5 * (1 - order % 2), order)))
    poles = [z for z in np.roots(samples).real if abs(z) < 1]
    radius = math.ceil(math.log(1e-17) / math.log(max(map(abs, poles))))
    distances = np.abs(np.arange(-radius, radius + 1))
    factors = [(1 - z) / (1 + z) * z**distances for z in poles]
    return functools.reduce(lambda a, b: np.convolve(a, b, "same"), factors)


def _spline_mode(mode: str) -> str:
    """How the coefficients of the spline go on beyond the edge."""
    if mode == "grid-wrap":
        return mode
    return "reflect" if padding_of(mode) in ("edge", "symmetric") else "mirror"


def _checked(order: Any) -> int:
    if not 0 <= (order := operator.index(order)) <= 5:
        raise RuntimeError(f"the order of the spline must be from 0 to 5, not {order}")
    return order


def _stored(result: Array, like: Array, output: Any) -> Array:
    return rounded(result, output or like.dtype)


def spline_filter1d(input: Array, order: Any, axis: Any, output: Any, mode: str) -> Array:
    (x,), order, axis = (
        floats(input),
        _checked(order),
        normalize_axis_index(fixed(axis), input.ndim),
    )
    if order > 1 and x.shape[axis] < _SHORT and x.device is CPU:
        from scipy import ndimage

        matrix = ndimage.spline_filter1d(np.eye(x.shape[axis]), order, mode=mode)
        x = xp.moveaxis(xp.moveaxis(x, axis, -1) @ matrix, -1, axis)
    elif order > 1:
        x = along_axis(x, _prefilter_weights(order), axis, output=None, mode=_spline_mode(mode))
    return _stored(x, input, output)


def spline_filter(input: Array, order: Any, output: Any, mode: str) -> Array:
    (x,) = floats(input)
    for axis in range(x.ndim):
        x = spline_filter1d(x, order, axis, None, mode)
    return _stored(x, input, output)


def _moved_inside(at: Array, length: int, mode: str) -> Array:
    """The coordinates that stand for `at`, within about half a pixel of the image."""
    last = length - 1
    if padding_of(mode) in ("constant", "edge"):
        return xp.clip(at, -length - 8.0, 2 * length + 8.0)
    if not last:
        return 0 * at
    is_inside = (at >= 0) & (at <= last)
    if mode == "wrap":
        turns = xp.where(at < 0, -xp.floor(-at / last) - 1, xp.floor(at / last))
        return xp.where(is_inside, at, at - last * turns)
    if mode == "grid-wrap":
        return at
    gap = float(mode != "mirror")
    period = 2 * (last + gap)
    folded = xp.where(at < 0, -at - gap, at) if gap else xp.where(at < 0, -at, at)
    folded = folded - period * xp.trunc(folded / period)
    return xp.where(is_inside, at, xp.where(folded >= length, period - gap - folded, folded))


def _taps(at: Array, length: int, order: int, mode: str) -> tuple[Array, Array]:
    """The coefficients that count along one axis, and their weights, on a new first axis."""
    at = _moved_inside(at, length, mode)
    shifted = at if order % 2 else at + 0.5
    cell = xp.floor(xp.where(xp.isfinite(shifted), detached(shifted), 0.0))
    if order == 1 and length > 1:  # At the last pixel, the slope is that inside the image.
        cell = xp.where(at == length - 1, length - 2.0, cell)
    weights = _spline_weights(shifted - cell, order) if order else [filled(at.shape, 1, at)]
    steps = constant(np.arange(order + 1).reshape(-1, *[1] * at.ndim) - order // 2, at)
    positions, stacked = xp.astype(cell, steps.dtype) + steps, xp.stack(weights)
    if mode == "grid-constant":
        stacked = xp.where((positions >= 0) & (positions < length), stacked, 0.0)
    padding = "edge" if mode == "nearest" else padding_of(_spline_mode(mode))
    return inside(positions, length, padding), stacked


def _interpolated(
    input: Array, coordinates: Sequence[Array], *, is_grid: bool, output: Any, order: Any,
    mode: str, cval: Any, prefilter: bool,
) -> Array:  # fmt: skip
    """The spline at points, or with `is_grid` at all combinations of coordinates for each axis."""
    (x,), order = floats(input), _checked(order)
    if prefilter and order > 1:
        if mode in ("nearest", "grid-constant"):
            border = {} if mode == "nearest" else {"constant_values": cval}
            x = pad(x, _MARGIN, padding_of(mode), **border)
            coordinates = [at + _MARGIN for at in coordinates]
        x = spline_filter(x, order, None, mode)
    taps = [_taps(at, length, order, mode) for at, length in zip(coordinates, x.shape)]

    def spread(part: Array, axis: int) -> Array:
        return part[(..., *[None] * (x.ndim - 1 - axis))] if is_grid else part

    if is_grid:
        result = x
        for axis, (positions, weights) in enumerate(taps):
            picked = result[(*[slice(None)] * axis, positions)]
            result = xp.sum(picked * spread(weights, axis), axis=axis)
    else:
        places = taps[0][0]
        for (positions, _), length in zip(taps[1:], x.shape[1:]):
            places = (
                places * length
                + positions[(slice(None), *[None] * (places.ndim - positions.ndim + 1))]
            )
        result = flat(x)[places]
        for axis, (_, weights) in reversed(list(enumerate(taps))):
            result = xp.sum(result * weights[(slice(None), *[None] * axis)], axis=0)
    if mode == "constant":
        pairs = enumerate(zip(coordinates, x.shape))
        within = (spread((at >= 0) & (at <= n - 1), axis) for axis, (at, n) in pairs)
        result = xp.where(functools.reduce(operator.and_, within), result, cval)
    elif mode == "grid-constant":
        shares = (spread(xp.sum(weights, axis=0), axis) for axis, (_, weights) in enumerate(taps))
        rest = 1 - math.prod(shares)
        result = result + xp.where(detached(rest) > 1e-14, cval, 0.0) * rest
    return _stored(result, input, output)


def _pixels(length: int, like: Array) -> Array:
    return constant(np.arange(float(length)), like)


def map_coordinates(input: Array, coordinates: Any, **options: Any) -> Array:
    _, points = floats(input, coordinates)
    if points.ndim < 2 or len(points) != input.ndim:
        raise RuntimeError(f"coordinates of shape {points.shape} do not suit shape {input.shape}")
    return _interpolated(input, list(points), is_grid=False, **options)


def affine_transform(
    input: Array, matrix: Any, offset: Any, output_shape: Any, **options: Any
) -> Array:
    ndim, shape = input.ndim, input.shape if output_shape is None else fixed(output_shape)
    _, matrix, offset = floats(input, matrix, for_each(offset, ndim))
    if matrix.ndim == 1:
        axes = [(_pixels(n, input) + o / m) * m for n, m, o in zip(shape, matrix, offset)]
        return _interpolated(input, axes, is_grid=True, **options)
    if matrix.shape[1] == ndim + 1 and len(matrix) in (ndim, ndim + 1):
        matrix, offset = matrix[:ndim, :ndim], matrix[:ndim, ndim]
    grids = xp.meshgrid(*(_pixels(n, input) for n in shape), indexing="ij")
    points = [sum((m * g for m, g in zip(row, grids)), o) for row, o in zip(matrix, offset)]
    return _interpolated(input, points, is_grid=False, **options)


def shift(input: Array, shift: Any, **options: Any) -> Array:
    _, shifts = floats(input, for_each(shift, input.ndim))
    axes = [_pixels(n, input) - s for n, s in zip(input.shape, shifts)]
    return _interpolated(input, axes, is_grid=True, **options)


def zoom(input: Array, zoom: Any, grid_mode: bool, **options: Any) -> Array:
    """The factors count only through the shape of the result, so their derivative is zero."""
    factors = for_each(zoom, input.ndim)
    if options["prefilter"] and all(factor == 1 for factor in factors):
        return _stored(input, input, options["output"])
    axes, spare, middle = [], int(not grid_mode), 0.5 * bool(grid_mode)
    for length, factor in zip(input.shape, factors):
        count = int(np.round(length * factor))
        step = (length - spare) / (count - spare) if count != spare else 1.0
        axes.append((_pixels(count, input) + middle) * step - middle)
    return _interpolated(input, axes, is_grid=True, **options)


def geometric_transform(
    input: Array, mapping: Any, output_shape: Any, extra_arguments: Any, extra_keywords: Any,
    **options: Any,
) -> Array:  # fmt: skip
    shape = input.shape if output_shape is None else tuple(fixed(output_shape))
    extras = extra_keywords or {}
    (points,) = arrays(
        [followed(mapping, at, *extra_arguments, **extras) for at in np.ndindex(shape)]
    )
    return map_coordinates(input, xp.reshape(points.T, (input.ndim, *shape)), **options)


RULES = {
    "geometric_transform": lambda original: calls_back(with_output(geometric_transform)(original)),
    **{
        model.__name__: with_output(model, takes_values=True)
        for model in (
            affine_transform,
            map_coordinates,
            shift,
            spline_filter,
            spline_filter1d,
            zoom,
        )
    },
}
