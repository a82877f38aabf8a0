"""Joining, splitting, padding, and adding or removing elements."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._api._arguments import DTypeLike, as_array, one_axis
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy._common import (
    along,
    constant,
    flat,
    on_host,
    picked,
    resized,
    together,
    weak_type,
    weakly_together,
)
from arraygrad._numpy.padding import padded
from arraygrad._numpy.shapes import atleast_1d, atleast_2d, atleast_3d, copy


def _pieces(arrays: Sequence[ArrayLike], dtype: DTypeLike, casting: Any) -> list[Array]:
    pieces = together(*arrays)
    if not pieces or (dtype is None and casting == "same_kind"):
        return pieces
    dtype = np.result_type(*(x.dtype for x in pieces)) if dtype is None else dtype
    return [x.astype(dtype, casting=casting, copy=False) for x in pieces]


def concatenate(
    arrays: Sequence[ArrayLike],
    /,
    axis: int | None = 0,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Array:
    """Join arrays along an existing axis, or flattened if `axis` is None.

    >>> xp.concatenate([xp.zeros(1), [1.0]])
    Array([0., 1.], dtype=float64)
    """
    if axis is None and dtype is None and any(map(weak_type, arrays)):
        arrays = weakly_together(*arrays)
    return xp.concat(_pieces(arrays, dtype, casting), axis=axis)


def stack(
    arrays: Sequence[ArrayLike],
    axis: int = 0,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Array:
    is_plain = dtype is None and casting == "same_kind" and not any(map(weak_type, arrays))
    return xp.stack(arrays if is_plain else _pieces(arrays, dtype, casting), axis=axis)


def hstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike = None, casting: str = "same_kind"
) -> Array:
    """Join arrays side by side, and vectors end to end.

    >>> xp.hstack([0.0, xp.ones(2)])
    Array([0., 1., 1.], dtype=float64)
    """
    pieces = list(map(atleast_1d, _pieces(tup, dtype, casting)))
    return xp.concat(pieces, axis=int(bool(pieces) and pieces[0].ndim > 1))


def vstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike = None, casting: str = "same_kind"
) -> Array:
    """Join arrays as rows.

    >>> xp.vstack([xp.ones(3), xp.ones(3)]).shape
    (2, 3)
    """
    return xp.concat(list(map(atleast_2d, _pieces(tup, dtype, casting))))


def dstack(tup: Sequence[ArrayLike]) -> Array:
    """Join arrays along the third axis.

    >>> xp.dstack([xp.ones(3), xp.ones(3)]).shape
    (1, 3, 2)
    """
    return xp.concat(list(map(atleast_3d, together(*tup))), axis=2)


def column_stack(tup: Sequence[ArrayLike]) -> Array:
    """Join vectors as columns, and matrices side by side.

    >>> xp.column_stack([xp.ones(3), xp.ones(3)]).shape
    (3, 2)
    """
    return xp.concat([x if x.ndim > 1 else atleast_2d(x).T for x in together(*tup)], axis=1)


def block(arrays: Any) -> Array:
    """Assemble an array from nested lists of blocks; the innermost lists join along the last axis.

    >>> xp.block([[xp.ones((2, 2)), xp.zeros((2, 1))], [0.0, 0.0, 1.0]]).shape
    (3, 3)
    """
    levels = [[arrays]]
    while any(isinstance(item, list | tuple) for item in levels[-1]):
        if not all(type(item) is list and item for item in levels[-1]):
            raise ValueError("block needs lists that are not empty and are nested equally deep")
        levels.append(list(itertools.chain.from_iterable(levels[-1])))
    pieces = together(*levels.pop())
    ndim = max(len(levels), *(x.ndim for x in pieces))
    pieces = [x[(*(None,) * (ndim - x.ndim), ...)] for x in pieces]
    for depth, lists in enumerate(reversed(levels), 1):
        remaining = iter(pieces)
        pieces = [xp.concat([next(remaining) for _ in row], axis=-depth) for row in lists]
    return pieces[0] if levels else copy(pieces[0])


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """A copy with `values` at the end; flattened if `axis` is None.

    >>> xp.append(xp.zeros(1), 1.0)
    Array([0., 1.], dtype=float64)
    """
    return concatenate(together(arr, values), axis)


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views of the parts between some indices, or of a number of nearly equal parts.

    >>> [len(part) for part in xp.array_split(xp.ones(5), 2)]
    [3, 2]
    """
    ary = as_array(ary)
    axis = one_axis(axis, ary.ndim)
    cuts = on_host(indices_or_sections, "the places to split at")
    if not np.ndim(cuts):
        sizes = map(len, np.array_split(np.empty(ary.shape[axis], bool), cuts))
        cuts = list(itertools.accumulate(sizes))[:-1]
    return [along(ary, axis, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views of the parts between some indices, or of a number of equal parts.

    >>> [len(part) for part in xp.split(xp.ones(5), [1, 3])]
    [1, 2, 2]
    """
    parts = array_split(ary, indices_or_sections, axis)
    if parts[0].shape != parts[-1].shape and not np.ndim(on_host(indices_or_sections, "split")):
        raise ValueError(
            "array split does not result in an equal division; array_split allows unequal parts"
        )
    return parts


def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """As `split`, into columns.

    >>> xp.hsplit(xp.ones((2, 4)), 2)[0].shape
    (2, 2)
    """
    return split(ary, indices_or_sections, int(as_array(ary).ndim > 1))


def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """As `split`, into rows.

    >>> xp.vsplit(xp.ones((2, 4)), 2)[0].shape
    (1, 4)
    """
    if as_array(ary).ndim < 2:
        raise ValueError("vsplit needs at least two axes; use split for a vector")
    return split(ary, indices_or_sections, 0)


def dsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """As `split`, along the third axis.

    >>> xp.dsplit(xp.ones((1, 1, 4)), 2)[0].shape
    (1, 1, 2)
    """
    return split(ary, indices_or_sections, 2)


def _line_and_axis(x: Array, axis: int | None) -> tuple[Array, int]:
    return (flat(x), 0) if axis is None else (x, one_axis(axis, x.ndim))


def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Array:
    """A copy without the elements at an index, a slice, several indices or a mask.

    >>> xp.delete(xp.asarray([1, 2, 3]), 1)
    Array([1, 3], dtype=int64)
    """
    arr, axis = _line_and_axis(as_array(arr), axis)
    kept = np.delete(np.arange(arr.shape[axis]), on_host(obj, "the positions to delete"))
    runs = np.split(kept, np.flatnonzero(np.diff(kept) != 1) + 1)
    return xp.concat(
        [picked(arr, run, axis) for run in (runs if len(runs) < 4 else [kept])], axis=axis
    )


def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    """A copy with `values` in front of the given positions.

    >>> xp.insert(xp.ones(2), 1, 5.0)
    Array([1., 5., 1.], dtype=float64)
    """
    arr, values = together(arr, values)
    arr, axis = _line_and_axis(arr, axis)
    values, places = xp.astype(values, arr.dtype), on_host(obj, "the positions to insert at")
    if type(places) is int and not values.ndim and abs(places) <= arr.shape[axis]:
        before, after = split(arr, [places], axis)
        return xp.concat([before, xp.broadcast_to(values, resized(arr, axis, 1)), after], axis=axis)
    # NumPy inserts the elements' positions, which settles all its rules of broadcasting.
    old, new = np.split(np.arange(arr.size + values.size), [arr.size])
    positions = np.insert(old.reshape(arr.shape), places, new.reshape(values.shape), axis)
    return xp.take(xp.concat([arr, values], axis=None), constant(positions, arr))


def pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    """A copy with ``(before, after)`` more elements along each axis.

    The modes, with their options, are constant (`constant_values`), linear_ramp (`end_values`),
    reflect and symmetric (`reflect_type`), maximum, minimum, mean and median (`stat_length`), edge,
    wrap and empty. A function as `mode` gets each padded line to write into.

    >>> xp.pad(xp.asarray([1, 2, 3]), (1, 2), mode="reflect")
    Array([2, 1, 2, 3, 2, 1], dtype=int64)
    """
    return padded(array, pad_width, mode, options)


class JoiningFunctions:
    append = staticmethod(append)
    array_split = staticmethod(array_split)
    block = staticmethod(block)
    column_stack = staticmethod(column_stack)
    concatenate = staticmethod(concatenate)
    delete = staticmethod(delete)
    dsplit = staticmethod(dsplit)
    dstack = staticmethod(dstack)
    hsplit = staticmethod(hsplit)
    hstack = staticmethod(hstack)
    insert = staticmethod(insert)
    pad = staticmethod(pad)
    split = staticmethod(split)
    stack = staticmethod(stack)
    vsplit = staticmethod(vsplit)
    vstack = staticmethod(vstack)
