"""Distinct elements, and arrays as sets. The lengths of most results depend on values."""

from typing import Any

import numpy as np

from arraygrad._api._arguments import as_array, viewable
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy._common import constant, flat, on_host, together, weakly_together


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,  # Without it any order will do, so the sorted one does.
) -> Any:
    """The sorted distinct elements, or slices along an axis; if asked, indices and counts too.

    >>> xp.unique(xp.asarray([2, 1, 2]))
    Array([1, 2], dtype=int64)
    """
    ar = as_array(ar)
    host = on_host(ar, "the number of unique values")
    first, *others = np.unique(host, True, True, True, axis, equal_nan=equal_nan)[1:]
    values = xp.unique_values(ar)[: len(first)] if axis is None else xp.take(ar, first, axis=axis)
    wanted = zip((first, *others), (return_index, return_inverse, return_counts))
    extras = [constant(found, ar) for found, is_wanted in wanted if is_wanted]
    return (values, *extras) if extras else values


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """The sorted elements that are in either array.

    >>> xp.union1d(xp.asarray([3, 1]), [1, 2])
    Array([1, 2, 3], dtype=int64)
    """
    return unique(xp.concat(weakly_together(ar1, ar2), axis=None))


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Array:
    element, known = together(element, test_elements)
    np.isin(np.zeros(1, element.dtype), np.zeros(1, known.dtype), kind=kind)  # Checks it.
    return viewable(xp.isin(element, known, invert=invert))


def _members(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool) -> list[Array]:
    return [flat(x) if assume_unique else unique(x) for x in together(ar1, ar2)]


def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The sorted elements that are in both arrays; if asked, where each array first has them.

    >>> xp.intersect1d(xp.asarray([3, 1, 2]), [2, 3, 4])
    Array([2, 3], dtype=int64)
    """
    first, second = together(ar1, ar2)
    hosts = on_host([first, second], "the length of an intersection")
    places = np.intersect1d(hosts[0], hosts[1], assume_unique, return_indices=True)[1:]
    here, there = (constant(found, first) for found in places)
    common = xp.astype(xp.take(first, here), np.result_type(first.dtype, second.dtype))
    return (common, here, there) if return_indices else common


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """The distinct elements of `ar1` that are not in `ar2`; sorted, unless `assume_unique`.

    >>> xp.setdiff1d(xp.asarray([3, 1, 2]), [2])
    Array([1, 3], dtype=int64)
    """
    first, second = _members(ar1, ar2, assume_unique)
    return first[xp.isin(first, second, invert=True)]


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """The sorted elements that are in just one of the arrays.

    >>> xp.setxor1d(xp.asarray([3, 1, 2]), [2, 4])
    Array([1, 3, 4], dtype=int64)
    """
    first, second = _members(ar1, ar2, assume_unique)
    return xp.sort(xp.concat([setdiff1d(first, second, True), setdiff1d(second, first, True)]))


class NumpySetFunctions:
    intersect1d = staticmethod(intersect1d)
    isin = staticmethod(isin)
    setdiff1d = staticmethod(setdiff1d)
    setxor1d = staticmethod(setxor1d)
    union1d = staticmethod(union1d)
    unique = staticmethod(unique)
