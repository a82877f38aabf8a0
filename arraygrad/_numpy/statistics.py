"""Averages, quantiles, covariances and counts, with and without NaNs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arraygrad._api._arguments import (
    AxisLike,
    DTypeLike,
    as_array,
    axes_of,
    index_operand,
)
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.conditions import decide
from arraygrad._array.handle import peek
from arraygrad._numpy._common import (
    complain_if,
    converted,
    filled,
    inexact,
    lenient_axis,
    scattered_sums,
    together,
    weak_type,
    with_axes_last,
)
from arraygrad._numpy.shapes import atleast_2d, copy
from arraygrad._ops.reductions import reduced_shape


def ptp(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> Array:
    """The distance from the smallest element to the largest.

    >>> xp.ptp(xp.asarray([1.0, 4.0]))
    Array(3., dtype=float64)
    """
    axis = lenient_axis(a, axis)
    return xp.max(a, axis=axis, keepdims=keepdims) - xp.min(a, axis=axis, keepdims=keepdims)


def _fitted_weights(a: Array, weights: ArrayLike, axis: AxisLike) -> Array:
    """Weights for all of `a`, or for the axes of a reduction, in a shape that broadcasts."""
    weights = together(a, weights)[1]
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("an axis is needed when the weights have another shape than the data")
    axes = normalize_axis_tuple(axis, a.ndim)
    if weights.shape != tuple(a.shape[k] for k in axes):
        raise ValueError(f"weights of shape {weights.shape} do not fit axis {axis} of {a.shape}")
    shape = [size if k in axes else 1 for k, size in enumerate(a.shape)]
    return xp.reshape(xp.permute_dims(weights, np.argsort(axes).tolist()), shape)


def average(
    a: ArrayLike,
    axis: AxisLike = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean; with `returned`, also the sum of the weights.

    >>> xp.average(xp.asarray([1.0, 5.0]), weights=xp.asarray([3.0, 1.0]))
    Array(2., dtype=float64)
    """
    if weights is None:
        mean = xp.mean(a, axis=axis, keepdims=keepdims)
        return (
            (mean, filled(mean.shape, as_array(a).size / mean.size, mean)[()]) if returned else mean
        )
    a = inexact(a)
    weights = _fitted_weights(a, weights, axis)
    products = a * weights
    total = xp.sum(weights, axis=axis, dtype=products.dtype, keepdims=keepdims)
    complain_if(total == 0, ZeroDivisionError("the weights sum to zero and cannot be normalized"))
    mean = xp.sum(products, axis=axis, keepdims=keepdims) / total
    return (mean, copy(xp.broadcast_to(total, mean.shape))[()]) if returned else mean


def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike = None,
) -> Array:
    """The covariance matrix of variables that are rows, or columns if not `rowvar`.

    >>> xp.cov(xp.asarray([1.0, 2.0, 3.0]))
    Array(1., dtype=float64)
    """
    parts = together(*(x for x in (m, y) if x is not None))
    if any(x.ndim > 2 for x in parts):
        raise ValueError("cov needs vectors or matrices, not arrays with more than two axes")
    dtype = np.result_type(*(x.dtype for x in parts), np.float64) if dtype is None else dtype
    is_row = [parts[0].ndim == 1, *(x.ndim < 2 or len(x) == 1 for x in parts[1:])]
    rows = [atleast_2d(x) if rowvar or row else atleast_2d(x).T for x, row in zip(parts, is_row)]
    data = xp.astype(xp.concat(rows), dtype, copy=False)
    given = [together(data, w)[1] for w in (fweights, aweights) if w is not None]
    for w in given:
        if w.shape != data.shape[1:]:
            raise ValueError(f"weights of shape {w.shape} do not fit {data.shape[1]} observations")
        complain_if(w < 0, ValueError("the weights of cov cannot be negative"))
    lost = int(not bias) if ddof is None else ddof
    weights: Any = math.prod(given) if given else None
    data = data - average(data, 1, weights, keepdims=True)
    if weights is None:
        scaled, freedom = data, max(data.shape[1] - lost, 0)
    else:
        total = xp.sum(weights)
        spent = lost if aweights is None else lost * xp.sum(weights * given[-1]) / total
        scaled, freedom = data * weights, xp.maximum(total - spent, 0)
    result = xp.matmul(data, (xp.conj(scaled) if data.dtype.kind == "c" else scaled).T) / freedom
    return xp.squeeze(result)


def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike = None
) -> Array:
    """The matrix of Pearson's correlation coefficients.

    >>> xp.corrcoef(xp.asarray([1.0, 2.0, 3.0]), xp.asarray([3.0, 2.0, 1.0]))[0, 1]
    Array(-1., dtype=float64)
    """
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    spread = xp.sqrt(xp.real(covariance.diagonal()))
    ratio = covariance / spread[:, None] / spread
    # Rounding can pass 1. The slope is 0 there, so selecting the bound loses nothing.
    return ratio if ratio.dtype.kind == "c" else xp.where(xp.abs(ratio) > 1, xp.sign(ratio), ratio)


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    """How often each non-negative integer occurs, or the sum of its weights.

    >>> xp.bincount(xp.asarray([0, 2, 2]), weights=xp.asarray([1.0, 2.0, 3.0]))
    Array([1., 0., 5.], dtype=float64)
    """
    bins = as_array(x)
    values = filled(bins.shape, 1, bins, int) if weights is None else as_array(weights)
    if bins.ndim != 1 or values.shape != bins.shape:
        raise ValueError(
            f"bincount needs vectors of one length, not {bins.shape} and {values.shape}"
        )
    if weights is not None:
        values = xp.astype(together(bins, weights)[1], float, copy=False)
    positions, length = wrap(index_operand(x, peek(values))), minlength
    if positions.size and minlength >= 0:
        needed = xp.maximum(xp.astype(xp.max(positions), int) + 1, minlength)
        needed = xp.where(xp.min(positions) < 0, -1, needed)
        length = decide(peek(needed), "the length of bincount's result")
    if length < 0:
        raise ValueError("bincount needs integers and a minlength that are not negative")
    return scattered_sums(length, positions, values)


#: Where the quantile `q` lies among `n` sorted values, counting from 0.
_POSITIONS: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda n, q: (n - 1) * q,
    "lower": lambda n, q: xp.floor((n - 1) * q),
    "higher": lambda n, q: xp.ceil((n - 1) * q),
    "nearest": lambda n, q: xp.round((n - 1) * q),
    "midpoint": lambda n, q: (xp.floor((n - 1) * q) + xp.ceil((n - 1) * q)) / 2,
    "inverted_cdf": lambda n, q: xp.ceil(n * q) - 1,
    "averaged_inverted_cdf": lambda n, q: (xp.ceil(n * q) - 1 + xp.floor(n * q)) / 2,
    "closest_observation": lambda n, q: xp.round(n * q) - 1,
    "interpolated_inverted_cdf": lambda n, q: n * q - 1,
    "hazen": lambda n, q: n * q - 0.5,
    "weibull": lambda n, q: (n + 1) * q - 1,
    "median_unbiased": lambda n, q: (n + 1 / 3) * q - 2 / 3,
    "normal_unbiased": lambda n, q: (n + 0.25) * q - 0.625,
}
_SELECTING = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")


def _weighted_ranks(lines: Array, weights: Array, levels: Array, skips_nan: bool) -> Array:
    """The first rank in each line at which the share of the weight reaches each level."""
    complain_if(weights < 0, ValueError("the weights of a quantile cannot be negative"))
    weights = xp.where(xp.isnan(lines), 0, weights) if skips_nan else weights
    sums = xp.cumulative_sum(xp.take_along_axis(weights, xp.argsort(lines)), axis=-1, dtype=float)
    total = sums[..., -1:]
    is_usable = (total > 0) & xp.isfinite(total)
    is_void = xp.all(xp.isnan(lines), axis=-1, keepdims=True)
    complain_if(~(is_usable | is_void), ValueError("the weights must be finite and not all 0"))
    shares = converted(sums / xp.where(is_usable, total, 1.0), levels.dtype)[..., None, :]
    ranks = xp.count_nonzero((shares < levels[..., None]) | (shares == 0), axis=-1)
    return xp.minimum(ranks, lines.shape[-1] - 1)


def _quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: AxisLike,
    method: str,
    keepdims: bool,
    skips_nan: bool,
    weights: ArrayLike | None = None,
) -> Array:
    if method not in _POSITIONS:
        raise ValueError(f"method must be one of {', '.join(_POSITIONS)}, not {method!r}")
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"weights need method='inverted_cdf', not {method!r}")
    is_weak = weak_type(q) is not None
    a, q = together(a, q)
    if a.dtype.kind == "c" and method not in ("lower", "higher"):
        raise TypeError("quantiles need real numbers")
    method = "lower" if method == "linear" and q.dtype.kind in "iu" else method
    valid = (q >= 0) & (q <= 1)
    complain_if(~valid, ValueError("quantiles must lie in [0, 1], and percentiles in [0, 100]"))
    shape = (*q.shape, *reduced_shape(a.shape, axes_of(axis, a.ndim), keepdims))
    a = a if method in _SELECTING else inexact(a)
    if not a.size:
        return filled(shape, math.nan, inexact(a))[()]
    lines = xp.sort(with_axes_last(a, axis))
    count = (
        xp.count_nonzero(~xp.isnan(lines), axis=-1, keepdims=True) if skips_nan else lines.shape[-1]
    )
    last = xp.maximum(count - 1, 0) if isinstance(count, Array) else count - 1
    levels = xp.reshape(xp.where(valid, inexact(q), 0.0), (*(1,) * (lines.ndim - 1), q.size))
    if weights is None:
        position = _POSITIONS[method](count, levels)
    else:
        spread = xp.broadcast_to(_fitted_weights(a, weights, axis), a.shape)
        unsorted, spread = (with_axes_last(x, axis) for x in (a, spread))
        position = _weighted_ranks(unsorted, spread, levels, skips_nan)
    position = xp.where(position < 0, 0, xp.where(position > last, last, position))
    below = xp.astype(xp.floor(position), int)
    if method in _SELECTING:
        result = xp.take_along_axis(lines, below)
    else:
        below = xp.maximum(xp.minimum(below, last - 1), 0)  # So that q = 1 has its slope too.
        low, high = (xp.take_along_axis(lines, k) for k in (below, xp.minimum(below + 1, last)))
        share = xp.astype(position - below, lines.dtype if is_weak else levels.dtype)
        result = xp.where(
            share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share)
        )
    if result.dtype.kind == "f":
        is_defined = xp.reshape(valid, levels.shape) & (skips_nan | ~xp.isnan(lines[..., -1:]))
        result = xp.where(is_defined, result, math.nan)
    return xp.reshape(xp.moveaxis(result, -1, 0), shape)[()]


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: AxisLike = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    weights: ArrayLike | None = None,
) -> Array:
    """The quantiles `q` of the data, by any of NumPy's methods. Differentiable in `q` too.

    >>> xp.quantile(xp.asarray([1.0, 2.0, 4.0]), 0.75)
    Array(3., dtype=float64)
    """
    return _quantile(a, q, axis, method, keepdims, False, weights)


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: AxisLike = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    weights: ArrayLike | None = None,
) -> Array:
    """As `quantile`, leaving out NaNs.

    >>> xp.nanquantile(xp.asarray([1.0, xp.nan, 3.0]), 0.5)
    Array(2., dtype=float64)
    """
    return _quantile(a, q, axis, method, keepdims, True, weights)


def _fraction(percent: ArrayLike) -> ArrayLike:
    if isinstance(percent, list | tuple):  # A list suits any device, and an array does not.
        return list(map(_fraction, percent))
    return percent / 100


def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: AxisLike = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    weights: ArrayLike | None = None,
) -> Array:
    """As `quantile`, with `q` in percent.

    >>> xp.percentile(xp.asarray([1.0, 2.0, 4.0]), 75)
    Array(3., dtype=float64)
    """
    return _quantile(a, _fraction(q), axis, method, keepdims, False, weights)


def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: AxisLike = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    weights: ArrayLike | None = None,
) -> Array:
    """As `percentile`, leaving out NaNs.

    >>> xp.nanpercentile(xp.asarray([1.0, xp.nan, 3.0]), 50)
    Array(2., dtype=float64)
    """
    return _quantile(a, _fraction(q), axis, method, keepdims, True, weights)


def median(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> Array:
    """The middle value, or the mean of the two in the middle.

    >>> xp.median(xp.asarray([1.0, 2.0, 4.0, 9.0]))
    Array(3., dtype=float64)
    """
    a = inexact(a)
    lines = xp.sort(with_axes_last(a, axis))
    count = lines.shape[-1]
    middle = xp.mean(lines[..., max(count - 1, 0) // 2 : count // 2 + 1], axis=-1)
    result = xp.where(xp.isnan(lines[..., -1]), math.nan, middle) if count else middle
    return xp.reshape(result, reduced_shape(a.shape, axes_of(axis, a.ndim), keepdims))[()]


def nanmedian(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> Array:
    """As `median`, leaving out NaNs.

    >>> xp.nanmedian(xp.asarray([1.0, xp.nan, 3.0]))
    Array(2., dtype=float64)
    """
    low, high = (_quantile(inexact(a), 0.5, axis, m, keepdims, True) for m in ("lower", "higher"))
    return (low + high) / 2


class AverageFunctions:
    average = staticmethod(average)
    bincount = staticmethod(bincount)
    corrcoef = staticmethod(corrcoef)
    cov = staticmethod(cov)
    median = staticmethod(median)
    nanmedian = staticmethod(nanmedian)
    nanpercentile = staticmethod(nanpercentile)
    nanquantile = staticmethod(nanquantile)
    percentile = staticmethod(percentile)
    ptp = staticmethod(ptp)
    quantile = staticmethod(quantile)
