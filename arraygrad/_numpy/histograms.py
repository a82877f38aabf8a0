"""Histograms. Counts are piecewise constant in the data, and linear in the weights."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy._common import (
    complain_if,
    converted,
    filled,
    flat,
    on_host,
    scattered_sums,
    together,
)
from arraygrad._numpy.shapes import atleast_2d


def _even_edges(a: Array, count: int, limits: Any) -> Array:
    if count < 1:
        raise ValueError(f"a histogram needs at least one bin, not {count}")
    if limits is None:
        limits = (xp.min(a), xp.max(a)) if a.size else (0, 1)
    dtype = np.result_type(a.dtype, *(getattr(end, "dtype", end) for end in limits), 0.0)
    low, high = (xp.astype(end, dtype) for end in together(a, *limits)[1:])
    is_valid = xp.isfinite(low) & xp.isfinite(high) & (low <= high)
    complain_if(~is_valid, ValueError("the range of a histogram must be finite and increasing"))
    margin = xp.astype(low == high, low.dtype) / 2
    return a.__array_namespace__().linspace(low - margin, high + margin, count + 1)


def _edges(a: Array, bins: Any, limits: Any) -> Array:
    """For a vector of data. A rule such as "auto" decides only the number of bins."""
    if isinstance(bins, str):
        data, ends = on_host([a, limits], f"the number of bins by the rule {bins!r}")
        bins = len(np.histogram_bin_edges(data, bins, ends)) - 1
    if not np.ndim(bins):
        return _even_edges(a, operator.index(bins), limits)
    edges = together(a, bins)[1]
    if edges.ndim != 1:
        raise ValueError(f"the edges of bins must be a vector, not of shape {edges.shape}")
    complain_if(edges[:-1] > edges[1:], ValueError("the edges of bins must increase"))
    return edges


def _weights(a: Array, weights: ArrayLike | None, bins: Any = None) -> Array:
    if weights is None:
        return filled((a.size,), 1, a, int)
    weights = together(a, weights)[1]
    if weights.shape != a.shape:
        raise ValueError(f"weights of shape {weights.shape} do not fit data of shape {a.shape}")
    if isinstance(bins, str):
        raise TypeError(f"the rule {bins!r} for the number of bins takes no weights")
    return flat(weights)


def _totals(
    columns: Sequence[Array], edges: Sequence[Array], weights: Array, density: Any
) -> Array:
    # The first and the last slot collect what lies outside. The last bin includes its right edge.
    slots: Any = 0
    for a, ends in zip(columns, edges):
        slot = xp.where(a == ends[-1], len(ends) - 1, xp.searchsorted(ends, a, side="right"))
        slots = slots * (len(ends) + 1) + slot
    shape = [len(ends) + 1 for ends in edges]
    sums = xp.reshape(scattered_sums(math.prod(shape), slots, weights), shape)
    totals = result = sums[(slice(1, -1),) * len(shape)]
    if not density:
        return totals
    for axis, ends in enumerate(edges):
        widths = xp.astype(xp.diff(ends), float)
        result = result / xp.reshape(widths, (-1, *(1,) * (len(shape) - axis - 1)))
    return result / xp.sum(totals)


def histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike | None = None
) -> Array:
    """The edges of the bins that `histogram` uses.

    >>> xp.histogram_bin_edges(xp.asarray([1.0, 3.0]), 2)
    Array([1., 2., 3.], dtype=float64)
    """
    (a,) = together(a)
    _weights(a, weights, bins)
    return _edges(flat(a), bins, range)


def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """The number of values in each bin, or the sum of their weights, and the edges of the bins.

    >>> xp.histogram(xp.asarray([0.1, 0.2, 0.9]), 2, (0, 1), weights=xp.asarray([1.0, 2.0, 4.0]))[0]
    Array([3., 4.], dtype=float64)
    """
    a = together(a, *([] if weights is None else [weights]))[0]
    terms, edges = _weights(a, weights, bins), _edges(flat(a), bins, range)
    return _totals([flat(a)], [edges], terms, density), edges


def histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, list[Array]]:
    """As `histogram`, for points that are the rows of an array, or a list of their coordinates.

    >>> xp.histogramdd(xp.asarray([[0.0, 0.0], [1.0, 1.0]]), (1, 2))[0]
    Array([[1., 1.]], dtype=float64)
    """
    points, *_ = together(sample, *([] if weights is None else [weights]))
    if points.ndim > 2:
        raise ValueError(f"histogramdd needs a matrix of points, not shape {points.shape}")
    is_by_point = points.ndim == 2 and not isinstance(sample, list | tuple)
    columns = xp.unstack(points.T if is_by_point else atleast_2d(points))
    is_one_count = not isinstance(bins, list | tuple) and not np.ndim(bins)
    bins = [bins] * len(columns) if is_one_count else bins
    limits = [None] * len(columns) if range is None else range
    if not len(bins) == len(limits) == len(columns):
        raise ValueError(f"bins and range need one entry for each of the {len(columns)} axes")
    if any(isinstance(entry, str) for entry in bins):
        raise TypeError("histogramdd needs the numbers or the edges of the bins, not a rule")
    wide = [a if ends is None else converted(a, float) for a, ends in zip(columns, limits)]
    edges = list(map(_edges, wide, bins, limits))
    return _totals(columns, edges, converted(_weights(columns[0], weights), float), density), edges


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array, Array]:
    """As `histogram`, for points in a plane. It gives the totals, and the edges in `x` and in `y`.

    >>> xp.histogram2d(xp.asarray([0.0, 1.0]), xp.asarray([0.0, 1.0]), (1, 2))[0]
    Array([[1., 1.]], dtype=float64)
    """
    if (isinstance(bins, list | tuple) or np.ndim(bins)) and len(bins) > 2:
        bins = [bins, bins]
    totals, (in_x, in_y) = histogramdd([x, y], bins, range, density, weights)
    return totals, in_x, in_y


class HistogramFunctions:
    histogram = staticmethod(histogram)
    histogram2d = staticmethod(histogram2d)
    histogram_bin_edges = staticmethod(histogram_bin_edges)
    histogramdd = staticmethod(histogramdd)
