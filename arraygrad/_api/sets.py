"""Set functions. Unique values come sorted, and each NaN counts as a value of its own."""

from typing import Any, NamedTuple

import numpy as np

from arraygrad._api._arguments import flattened, widened_if_needed
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import array_operand, promoted
from arraygrad._core.value import (
    Boxed,
    Tracer,
    Value,
    concrete,
    device_of,
    is_inexact,
    is_pending,
    stop_gradient,
    to_host,
)
from arraygrad._ops import ordering, reductions
from arraygrad._ops.cumulative import cumulative_sum, prepended
from arraygrad._ops.elementwise import minimum, with_slope_of
from arraygrad._ops.fitting import cast, full, zeros_like
from arraygrad._ops.gathering import gather, scatter, scatter_add
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import concat
from arraygrad._ops.masks import distinct
from arraygrad._ops.shapes import constant, reshaped

_PURPOSE = "the number of unique values"
_FEW = 16


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def _groups(vector: Value) -> tuple[Value, ...]:
    """The first position of each distinct value, the group of each entry, and the groups' sizes."""
    if type(vector) is np.ndarray:
        return np.unique_all(vector)[1:]
    if device_of(vector)._backend.lazy:
        return tuple(constant(part, like=vector) for part in _groups(to_host(vector, _PURPOSE)))
    order = ordering.argsort(vector, axis=0)
    if not vector.size:
        return order, zeros_like(order), zeros_like(order)
    ordered = gather(vector, order, axis=0, checked=True)
    changes = take_slice(ordered, 0, slice(1, None)) != take_slice(ordered, 0, slice(-1))
    is_first = prepended(changes, 1, 0)
    (starts,) = ordering.nonzero(is_first, _PURPOSE)
    end = full((1,), vector.size, starts.dtype, device_of(vector))
    counts = concat(take_slice(starts, 0, slice(1, None)), end, axis=0) - starts
    group = cumulative_sum(cast(is_first, order.dtype), axis=0) - 1
    return (
        gather(order, starts, axis=0, checked=True),
        scatter(zeros_like(order), group, order, axis=0, checked=True),
        counts,
    )


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """The distinct values, where each first occurs, which one each entry is, and their counts.

    Equal entries share the gradient of their value equally.

    >>> xp.unique_all(xp.asarray([2, 1, 2])).indices
    Array([1, 0], dtype=int64)
    """
    source = array_operand(x)
    vector = flattened(source)
    first, inverse, counts = _groups(concrete(vector, _PURPOSE))
    values = gather(stop_gradient(vector), first, axis=0, checked=True)
    if isinstance(vector, Tracer) and is_inexact(vector):
        sums = scatter_add(zeros_like(values), vector, inverse, axis=0, checked=True)
        values = with_slope_of(values, sums / cast(counts, sums.dtype))
    return UniqueAllResult(*map(wrap, (values, first, reshaped(inverse, source.shape), counts)))


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """The distinct values, and how often each occurs.

    >>> xp.unique_counts(xp.asarray([2, 1, 2])).counts
    Array([1, 2], dtype=int64)
    """
    found = unique_all(x)
    return UniqueCountsResult(found.values, found.counts)


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """The distinct values, and the indices into them that rebuild `x`.

    >>> xp.unique_inverse(xp.asarray([2, 1, 2])).inverse_indices
    Array([1, 0, 1], dtype=int64)
    """
    found = unique_all(x)
    return UniqueInverseResult(found.values, found.inverse_indices)


def unique_values(x: ArrayLike, /) -> Array:
    """The distinct values. Equal entries share the gradient of their value equally.

    >>> xp.unique_values(xp.asarray([2, 1, 2]))
    Array([1, 2], dtype=int64)
    """
    value = array_operand(x)
    if is_pending(value):
        return wrap(distinct(flattened(value)))
    if isinstance(value, Boxed):
        return unique_all(x).values
    return wrap(np.unique(np.asarray(value), equal_nan=False))


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Array:
    """Whether each entry of `x1` occurs anywhere in `x2`; with `invert`, whether it does not.

    >>> xp.isin(xp.asarray([1, 2, 3]), xp.asarray([3, 1]))
    Array([ True, False,  True], dtype=bool)
    """
    pair = promoted(widened_if_needed(x1, x2), widened_if_needed(x2, x1))
    entries, known = stop_gradient(pair[0]), flattened(stop_gradient(pair[1]))
    if not isinstance(entries, Boxed) and not isinstance(known, Boxed):
        found: Any = np.isin(np.asarray(entries), np.asarray(known), invert=invert)
        return wrap(found)
    if known.size <= _FEW or known.dtype.kind == "c":
        matches = reshaped(entries, (*entries.shape, 1)) == known
        found = reductions.any(matches, axes=(entries.ndim,), keepdims=False)
    else:
        table = ordering.sort(known, axis=0)
        nearest = minimum(ordering.searchsorted(table, entries, side="left"), table.size - 1)
        found = gather(table, nearest, axis=0, checked=True) == entries
    return wrap(~found if invert else found)


class SetFunctions:
    isin = staticmethod(isin)
    unique_all = staticmethod(unique_all)
    unique_counts = staticmethod(unique_counts)
    unique_inverse = staticmethod(unique_inverse)
    unique_values = staticmethod(unique_values)
