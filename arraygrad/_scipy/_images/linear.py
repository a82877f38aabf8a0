"""The linear filters. Each differentiates in the image, the weights, `cval` and `sigma`."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, wrap
from arraygrad._array.handle import read
from arraygrad._array.operands import operand
from arraygrad._numpy._common import constant
from arraygrad._ops.correlation import correlate
from arraygrad._ops.euclidean import euclidean_norm
from arraygrad._ops.shapes import to_device
from arraygrad._scipy._calls import arrays, fixed, is_varying
from arraygrad._scipy._images.arguments import (
    chosen_axes,
    for_each,
    on_all_axes,
    reach_back,
    with_output,
)
from arraygrad._scipy._images.borders import extended, padding_of
from arraygrad._scipy._images.kernel import image_filter


def filtered(x: Array, w: Any, origins: Any, output: Any, mode: str, cval: Any = 0.0) -> Array:
    """The correlation with weights that have as many axes as `x`, without conjugating them."""
    if not w.size or w.ndim != x.ndim:
        raise RuntimeError(f"weights of shape {w.shape} do not suit an input of shape {x.shape}")
    before = reach_back(w.shape, origins)
    dtype = np.promote_types(x.dtype, np.complex64) if w.dtype.kind == "c" else x.dtype
    output = np.dtype(dtype if output is None else output)
    wide = np.result_type(dtype, output if output.kind in "fc" else float, np.float32)
    x = xp.astype(x, wide, copy=False)
    weights: Any = operand(w.astype(complex if w.dtype.kind == "c" else float))
    weights = to_device(weights, x.device)
    if not x.size or (padding_of(mode) == "constant" and (is_varying(cval) or fixed(cval))):
        whole = extended(x, w.shape, before, "constant", cval)
        result = correlate(read(whole), weights, (0,) * x.ndim, x.shape)
    else:
        result = image_filter(read(x), weights, before=before, mode=mode)
    return xp.astype(wrap(result), output, copy=False)


def along_axis(x: Array, w: Any, axis: Any, origin: Any = 0, **border: Any) -> Array:
    if w.ndim != 1:
        raise RuntimeError(f"the weights must be a vector, not of shape {w.shape}")
    axes = (normalize_axis_index(fixed(axis), x.ndim),)
    w = w.reshape(on_all_axes([w.size], axes, x.ndim, 1))
    return filtered(x, w, on_all_axes([origin], axes, x.ndim, 0), **border)


def _conjugated(w: Array) -> Array:
    return xp.conj(w) if w.dtype.kind == "c" else w


def _flipped_origin(origin: Any, size: int) -> int:
    return -fixed(origin) - (size + 1) % 2


def correlate1d(input: Array, weights: Any, **options: Any) -> Array:
    return along_axis(input, _conjugated(*arrays(weights)), **options)


def convolve1d(input: Array, weights: Any, origin: Any, **options: Any) -> Array:
    (w,) = arrays(weights)
    return along_axis(input, xp.flip(w), origin=_flipped_origin(origin, w.size), **options)


def _on_axes(x: Array, w: Array, origins: list[Any], axes: tuple[int, ...], **border: Any) -> Array:
    if len(axes) < x.ndim:  # As in SciPy, the axes of the weights keep their order.
        w = xp.expand_dims(w, tuple(k for k in range(x.ndim) if k not in axes))
        origins = on_all_axes(origins, axes, x.ndim, 0)
    if border.pop("flips"):
        w, origins = xp.flip(w), list(map(_flipped_origin, origins, w.shape))
    return filtered(x, w, origins, **border)


def _of_any_rank(
    input: Array, weights: Any, origin: Any, axes: Any = None, *, flips: bool, **border: Any
) -> Array:
    (w,), axes = arrays(weights), chosen_axes(axes, input)
    w = w if flips else _conjugated(w)
    return _on_axes(input, w, for_each(origin, len(axes)), axes, flips=flips, **border)


def _gaussian_weights(sigma: Any, order: int, radius: int) -> Any:
    """A sampled Gaussian of unit sum, times the Hermite polynomial that makes its derivative."""
    offsets: Any = np.arange(-radius, radius + 1)
    offsets = constant(offsets, sigma) if is_varying(sigma) else offsets
    precision = 1 / (sigma * sigma)
    bell = np.exp(-0.5 / (sigma * sigma) * offsets**2)
    factor, lower = 1.0, 0.0
    for k in range(order):
        factor, lower = precision * (offsets * factor - k * lower), factor
    return factor * (bell / bell.sum())


def gaussian_filter1d(
    input: Array, sigma: Any, order: Any, truncate: Any, radius: Any, **options: Any
) -> Array:
    sigma, order = (sigma if is_varying(sigma) else fixed(sigma)), operator.index(order)
    radius = int(truncate * sigma + 0.5) if radius is None else fixed(radius)
    if not isinstance(radius, int | np.integer) or radius < 0 or order < 0:
        raise ValueError(f"the radius {radius} and the order {order} must be integers from 0 up")
    return along_axis(input, _gaussian_weights(sigma, order, int(radius)), **options)


def gaussian_filter(
    input: Array,
    sigma: Any,
    output: Any,
    mode: Any,
    cval: Any,
    order: Any = 0,
    truncate: Any = 4.0,
    radius: Any = None,
    axes: Any = None,
) -> Array:
    axes, x = chosen_axes(axes, input), input
    for axis, s, k, r, m in zip(
        axes, *(for_each(o, len(axes)) for o in (sigma, order, radius, mode))
    ):
        if s > 1e-15:
            x = gaussian_filter1d(x, s, k, truncate, r, axis=axis, output=output, mode=m, cval=cval)
    return xp.astype(x, output or x.dtype, copy=False)


def uniform_filter1d(input: Array, size: Any, **options: Any) -> Array:
    size = operator.index(size)
    if size < 1:
        raise RuntimeError(f"the size of a filter must be at least 1, not {size}")
    return along_axis(input, np.full(size, 1 / size), **options)


def uniform_filter(
    input: Array, size: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any = None
) -> Array:
    axes, x = chosen_axes(axes, input), input
    for axis, n, o, m in zip(axes, *(for_each(o, len(axes)) for o in (size, origin, mode))):
        if n > 1:
            x = uniform_filter1d(x, int(n), axis=axis, origin=o, output=output, mode=m, cval=cval)
    return xp.astype(x, output or x.dtype, copy=False)


def _edges(smoothing: list[int], input: Array, axis: Any, mode: Any, **border: Any) -> Array:
    axis, modes = normalize_axis_index(fixed(axis), input.ndim), for_each(mode, input.ndim)
    x = along_axis(input, np.array([-1, 0, 1]), axis, mode=modes[axis], **border)
    for other in range(x.ndim):
        if other != axis:
            x = along_axis(x, np.array(smoothing), other, mode=modes[other], **border)
    return x


def _sum(terms: list[Array], x: Array, output: Any) -> Array:
    return sum(terms[1:], terms[0]) if terms else xp.astype(x, output or x.dtype)


def laplace(input: Array, output: Any, mode: Any, cval: Any, axes: Any = None) -> Array:
    axes, weights = chosen_axes(axes, input), np.array([1, -2, 1])
    terms = [
        along_axis(input, weights, axis, output=output, mode=m, cval=cval)
        for axis, m in zip(axes, for_each(mode, len(axes)))
    ]
    return _sum(terms, input, output)


def _gaussian_slopes(
    x: Array, sigma: Any, order: int, axes: tuple[int, ...], mode: Any, **options: Any
) -> list[Array]:
    return [
        gaussian_filter(x, sigma, mode=m, order=on_all_axes([order], (k,), x.ndim, 0), **options)
        for k, m in zip(axes, for_each(mode, len(axes)))
    ]


def gaussian_laplace(input: Array, sigma: Any, axes: Any = None, **options: Any) -> Array:
    axes = chosen_axes(axes, input)
    if len(axes) < input.ndim:
        sigma = on_all_axes(for_each(sigma, len(axes)), axes, input.ndim, 0)
    return _sum(_gaussian_slopes(input, sigma, 2, axes, **options), input, options["output"])


def gaussian_gradient_magnitude(
    input: Array, sigma: Any, axes: Any = None, **options: Any
) -> Array:
    slopes = _gaussian_slopes(input, sigma, 1, chosen_axes(axes, input), **options)
    if not slopes:
        return _sum([], input, options["output"])
    stacked = xp.stack(slopes)
    if stacked.dtype.kind != "f":
        return xp.astype(xp.sqrt(xp.sum(stacked * stacked, axis=0)), stacked.dtype)
    return wrap(euclidean_norm(read(stacked), axes=(0,), keepdims=False))


RULES = {
    "convolve": with_output(functools.partial(_of_any_rank, flips=True)),
    "correlate": with_output(functools.partial(_of_any_rank, flips=False)),
    "prewitt": with_output(functools.partial(_edges, [1, 1, 1])),
    "sobel": with_output(functools.partial(_edges, [1, 2, 1])),
    **{
        model.__name__: with_output(model)
        for model in (
            convolve1d, correlate1d, gaussian_filter, gaussian_filter1d, gaussian_laplace,
            gaussian_gradient_magnitude, laplace, uniform_filter, uniform_filter1d,
        )
    },
}  # fmt: skip
