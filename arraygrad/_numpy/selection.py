"""Choosing elements by conditions and indices, and writing them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._api._arguments import as_array, one_axis
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy._common import constant, filled, flat, on_host, require, together
from arraygrad._numpy.shapes import resize


def where(condition: ArrayLike, *choices: ArrayLike) -> Any:
    if len(choices) not in (0, 2):
        raise ValueError("where needs both x and y, or neither")
    return xp.where(condition, *choices) if choices else xp.nonzero(condition)


def _bounded(indices: Any, length: int, mode: str) -> Any:
    require("mode", mode, "raise", "wrap", "clip")
    if mode == "raise":
        return indices
    return xp.remainder(indices, length) if mode == "wrap" else xp.clip(indices, 0, length - 1)


def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, *, mode: str = "raise"
) -> Array:
    a = as_array(a)
    return xp.take(a, _bounded(indices, a.size if axis is None else a.shape[axis], mode), axis=axis)


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Array:
    """For each element, the choice that goes with the first condition that holds.

    >>> x = xp.asarray([-1.0, 0.5, 2.0])
    >>> xp.select([x < 0, x < 1], [-x, x], default=9.0)
    Array([1. , 0.5, 9. ], dtype=float64)
    """
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs as many choices as conditions, and at least one")
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        result = xp.where(condition, choice, result)
    return result


def piecewise(x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    """Each function, or number, on the elements where its condition holds; a spare one on the rest.

    >>> x = xp.asarray([-2.0, 3.0])
    >>> xp.piecewise(x, [x < 0], [0.0, xp.square])
    Array([0., 9.], dtype=float64)
    """
    x, masks = together(x, condlist)
    masks = xp.astype(xp.reshape(masks, (-1, *x.shape)), bool)
    conditions = [*masks, ~xp.any(masks, axis=0)]
    if len(funclist) not in (len(masks), len(conditions)):
        raise ValueError(
            f"{len(masks)} conditions need {len(masks)} or {len(conditions)} functions"
        )
    result = filled(x.shape, 0, x)
    for mask, piece in zip(conditions, funclist):
        if not callable(piece):
            result[mask] = piece
        elif (chosen := x[mask]).size:
            result[mask] = piece(chosen, *args, **kw)
    return result


def choose(a: ArrayLike, choices: Sequence[ArrayLike], *, mode: str = "raise") -> Array:
    """For each element, the choice that `a` numbers.

    >>> xp.choose(xp.asarray([1, 0]), [[1, 2], [3, 4]])
    Array([3, 2], dtype=int64)
    """
    index, *options = xp.broadcast_arrays(*together(a, *choices))
    index = _bounded(
        xp.astype(index, int) if index.dtype.kind == "b" else index, len(options), mode
    )
    index = xp.where(index < 0, len(options), index)  # Negative ones are out of range here.
    return xp.take_along_axis(xp.stack(options), index[None], axis=0)[0]


def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> Array:
    """The slices along an axis for which the vector `condition` holds.

    >>> xp.compress([True, False], xp.asarray([1, 2]))
    Array([1], dtype=int64)
    """
    return xp.take(a, xp.nonzero(condition)[0], axis=axis)


def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    """The elements for which `condition` holds, as a vector.

    >>> xp.extract([[False, True]], xp.asarray([[1, 2]]))
    Array([2], dtype=int64)
    """
    return compress(flat(condition), arr)


def sort(a: ArrayLike, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    np.sort([0], kind=kind, stable=stable)  # Checks them. A stable sort will do for any kind.
    return xp.sort(a, axis=axis)


def argsort(a: ArrayLike, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    np.sort([0], kind=kind, stable=stable)
    return xp.argsort(a, axis=axis)


def partition(a: ArrayLike, kth: Any, axis: int | None = -1) -> Array:
    """A copy with the `kth` smallest element in its sorted place. All the others are sorted too.

    >>> xp.partition(xp.asarray([3, 1, 2]), 1)[1]
    Array(2, dtype=int64)
    """
    ordered = xp.sort(a, axis=axis)
    np.partition(np.empty(ordered.shape[axis or 0], bool), on_host(kth, "kth"))  # Checks the range.
    return ordered


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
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
    return unique(xp.concat(together(ar1, ar2), axis=None))


def apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any
) -> Array:
    """The results of a function on each line along an axis.

    >>> xp.apply_along_axis(xp.sum, 1, xp.ones((2, 3)))
    Array([3., 3.], dtype=float64)
    """
    lines = xp.moveaxis(arr, axis, -1)
    axis, outer = one_axis(axis, lines.ndim), lines.shape[:-1]
    results = xp.stack([func1d(lines[index], *args, **kwargs) for index in np.ndindex(outer)])
    results = xp.reshape(results, (*outer, *results.shape[1:]))
    added = range(results.ndim - len(outer))
    return xp.moveaxis(results, [len(outer) + k for k in added], [axis + k for k in added])


def copyto(
    dst: ArrayLike, src: ArrayLike, casting: Any = "same_kind", where: ArrayLike = True
) -> None:
    """Write `src` into `dst`, at the places that `where` selects.

    >>> x = xp.zeros(2)
    >>> xp.copyto(x, 1.0, where=[True, False])
    >>> x
    Array([1., 0.], dtype=float64)
    """
    dst, value = together(dst, src)
    dtype = np.result_type(dst.dtype, src) if type(src) in (int, float, complex) else value.dtype
    if not np.can_cast(dtype, dst.dtype, casting):
        raise TypeError(f"cannot cast {dtype} to {dst.dtype} by the rule {casting!r}")
    dst[...] = value if where is True else xp.where(where, xp.astype(value, dst.dtype), dst)


def put(a: ArrayLike, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Write `v`, repeated as needed, at positions of the flattened `a`.

    >>> x = xp.zeros(2)
    >>> xp.put(x, [1], 5.0)
    >>> x
    Array([0., 5.], dtype=float64)
    """
    a, values = together(a, v)
    places = _bounded(flat(as_array(ind).to_device(a.device)), a.size, mode)
    if places.size and values.size:
        line = flat(a)
        line[places] = resize(values, places.shape)
        if a.ndim != 1:  # Then the line may have been a copy.
            a[...] = xp.reshape(line, a.shape)


def putmask(a: ArrayLike, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Write `values`, repeated to the size of `a`, where `mask` holds.

    >>> x = xp.zeros(2)
    >>> xp.putmask(x, [False, True], [5.0, 6.0])
    >>> x
    Array([0., 6.], dtype=float64)
    """
    a, mask, values = together(a, mask, values)
    copyto(a, resize(values, a.shape), "unsafe", xp.reshape(mask, a.shape))


def place(arr: ArrayLike, mask: ArrayLike, vals: ArrayLike) -> None:
    """Write `vals` one after the other, repeated as needed, where `mask` holds.

    >>> x = xp.zeros(2)
    >>> xp.place(x, [False, True], [5.0, 6.0])
    >>> x
    Array([0., 5.], dtype=float64)
    """
    arr, mask, vals = together(arr, mask, vals)
    mask = xp.reshape(xp.astype(mask, bool), arr.shape)
    turn = (xp.cumulative_sum(flat(mask)) - 1) % vals.size
    copyto(arr, xp.take(vals, xp.reshape(turn, arr.shape)), "unsafe", mask)


def put_along_axis(arr: ArrayLike, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Write `values` where `take_along_axis` would read.

    >>> x = xp.zeros((1, 2))
    >>> xp.put_along_axis(x, xp.asarray([[1]]), 5.0, axis=1)
    >>> x
    Array([[0., 5.]], dtype=float64)
    """
    arr, indices = as_array(arr), as_array(indices)
    if indices.ndim != (1 if axis is None else arr.ndim):
        raise ValueError(f"indices of shape {indices.shape} do not fit axis {axis} of {arr.shape}")
    if axis is None:
        put(arr, indices, xp.broadcast_to(values, indices.shape))
        return
    key = [constant(grid, arr) for grid in np.indices(arr.shape, sparse=True)]
    key[one_axis(axis, arr.ndim)] = indices
    arr[tuple(key)] = values


class SelectionFunctions:
    apply_along_axis = staticmethod(apply_along_axis)
    argsort = staticmethod(argsort)
    choose = staticmethod(choose)
    compress = staticmethod(compress)
    copyto = staticmethod(copyto)
    extract = staticmethod(extract)
    partition = staticmethod(partition)
    piecewise = staticmethod(piecewise)
    place = staticmethod(place)
    put = staticmethod(put)
    put_along_axis = staticmethod(put_along_axis)
    putmask = staticmethod(putmask)
    select = staticmethod(select)
    sort = staticmethod(sort)
    take = staticmethod(take)
    union1d = staticmethod(union1d)
    unique = staticmethod(unique)
    where = staticmethod(where)
