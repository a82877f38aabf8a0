"""Histograms. Counts are piecewise constant in the data, and linear in the weights."""

import operator
from typing import Any

import numpy as np

from arraygrad._api._arguments import as_array
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import read
from arraygrad._numpy._common import UnsupportedOptionError, complain_if, filled, flat, together
from arraygrad._ops import indexing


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


def histogram(
    a: ArrayLike,
    bins: int | ArrayLike = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """The number of values in each bin, or the sum of their weights, and the edges of the bins.

    >>> xp.histogram(xp.asarray([0.1, 0.2, 0.9]), 2, (0, 1), weights=xp.asarray([1.0, 2.0, 4.0]))[0]
    Array([3., 4.], dtype=float64)
    """
    if isinstance(bins, str):
        raise UnsupportedOptionError(f"bins={bins!r}")
    if weights is None:
        a = as_array(a)
        weights = filled(a.shape, 1, a, int)
    a, weights = together(a, weights)
    if weights.shape != a.shape:
        raise ValueError(f"weights of shape {weights.shape} do not fit data of shape {a.shape}")
    a = flat(a)
    if np.ndim(bins):
        a, edges = together(a, bins)
        is_unordered = edges.ndim != 1 or edges[:-1] > edges[1:]
        complain_if(as_array(is_unordered), ValueError("bins must be one increasing sequence"))
    else:
        edges = _even_edges(a, operator.index(bins), range)
    # The first and the last slot collect what lies outside. The last bin includes its right edge.
    slots = xp.where(a == edges[-1], len(edges) - 1, xp.searchsorted(edges, a, side="right"))
    empty = filled((len(edges) + 1,), 0, weights)
    totals = wrap(indexing.scatter_add(read(empty), read(flat(weights)), read(slots), axis=0))[1:-1]
    return (
        totals / xp.astype(xp.diff(edges), float) / xp.sum(totals) if density else totals
    ), edges


class HistogramFunctions:
    histogram = staticmethod(histogram)
