"""Choosing elements by conditions and indices, and writing them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._api._arguments import as_array, one_axis, viewable
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._array.operands import is_array
from arraygrad._numpy._common import (
    complain_if,
    constant,
    filled,
    flat,
    on_host,
    together,
    weakly_together,
)
from arraygrad._numpy.shapes import atleast_1d, resize


def where(condition: ArrayLike, *choices: ArrayLike) -> Any:
    if len(choices) not in (0, 2):
        raise ValueError("where needs both x and y, or neither")
    return xp.where(condition, *choices) if choices else xp.nonzero(condition)


def _bounded(indices: Any, length: int, mode: str) -> Any:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode == "raise":
        return indices
    return xp.remainder(indices, length) if mode == "wrap" else xp.clip(indices, 0, length - 1)


def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, *, mode: str = "raise"
) -> Array:
    a = atleast_1d(a)
    length = a.size if axis is None else a.shape[one_axis(axis, a.ndim)]
    return xp.take(a, _bounded(indices, length, mode), axis=axis)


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
    *choicelist, result = weakly_together(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        result = xp.where(condition, choice, result)
    return viewable(result)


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
    index, *options = xp.broadcast_arrays(*together(a, *weakly_together(*choices)))
    index = _bounded(
        xp.astype(index, int) if index.dtype.kind == "b" else index, len(options), mode
    )
    complain_if(
        (index < 0) | (index >= len(options)), ValueError("there is no choice of that number")
    )
    index = xp.where(index < 0, len(options), index)  # Under jit too, these are out of range.
    return xp.take_along_axis(xp.stack(options), index[None], axis=0)[0]


def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> Array:
    """The slices along an axis for which the vector `condition` holds.

    >>> xp.compress([True, False], xp.asarray([1, 2]))
    Array([1], dtype=int64)
    """
    if np.ndim(condition) != 1:
        raise ValueError(f"the condition must be a vector, not of shape {np.shape(condition)}")
    return xp.take(a, xp.nonzero(condition)[0], axis=axis)


def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    """The elements for which `condition` holds, as a vector.

    >>> xp.extract([[False, True]], xp.asarray([[1, 2]]))
    Array([2], dtype=int64)
    """
    return compress(flat(condition), arr)


def _sorted(
    function: Callable[..., Array], a: ArrayLike, axis: int | None, descending: Any, **options: Any
) -> Array:
    np.sort([0], **options)  # Checks them. A stable sort will do for any kind.
    a = as_array(a)
    if not descending:
        return function(a, axis=axis)
    if a.dtype.kind not in "fc":
        return function(a, axis=axis, descending=True)
    # Negating keeps NaN last.
    return -xp.sort(-a, axis=axis) if function is xp.sort else xp.argsort(-a, axis=axis)


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = None,
) -> Array:
    return _sorted(xp.sort, a, axis, descending, kind=kind, order=order, stable=stable)


def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = None,
) -> Array:
    return _sorted(
        xp.argsort, atleast_1d(a), axis, descending, kind=kind, order=order, stable=stable
    )


def sort_complex(a: ArrayLike) -> Array:
    """A complex copy, sorted by the real parts and then by the imaginary ones.

    >>> xp.sort_complex(xp.asarray([2.0, 1.0]))
    Array([1.+0.j, 2.+0.j], dtype=complex128)
    """
    ordered = xp.sort(a)
    return xp.astype(ordered, np.sort_complex(np.empty(0, ordered.dtype)).dtype, copy=False)


def partition(
    a: ArrayLike,
    kth: Any,
    axis: int | None = -1,
    kind: Any = "introselect",
    order: Any = None,
    descending: Any = None,
) -> Array:
    """A copy with the `kth` smallest element in its sorted place. All the others are sorted too.

    >>> xp.partition(xp.asarray([3, 1, 2]), 1)[1]
    Array(2, dtype=int64)
    """
    ordered = _sorted(xp.sort, a, axis, descending)
    blank = np.empty(ordered.shape[axis or 0], bool)
    np.partition(blank, on_host(kth, "kth"), kind=kind, order=order)  # Checks them.
    return ordered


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
    casting = "safe" if is_array(values) and np.ndim(values) else "unsafe"
    a, mask, values = together(a, mask, values)
    if values.size:
        copyto(a, resize(values, a.shape), casting, xp.reshape(mask, a.shape))


def place(arr: ArrayLike, mask: ArrayLike, vals: ArrayLike) -> None:
    """Write `vals` one after the other, repeated as needed, where `mask` holds.

    >>> x = xp.zeros(2)
    >>> xp.place(x, [False, True], [5.0, 6.0])
    >>> x
    Array([0., 5.], dtype=float64)
    """
    casting = "safe" if is_array(vals) and np.ndim(vals) else "unsafe"
    arr, mask, vals = together(arr, mask, vals)
    if not vals.size:
        return complain_if(mask != 0, ValueError("place has no values to write"))
    mask = xp.reshape(xp.astype(mask, bool), arr.shape)
    turn = (xp.cumulative_sum(flat(mask)) - 1) % vals.size
    copyto(arr, xp.take(vals, xp.reshape(turn, arr.shape)), casting, mask)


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
    sort_complex = staticmethod(sort_complex)
    take = staticmethod(take)
    where = staticmethod(where)
