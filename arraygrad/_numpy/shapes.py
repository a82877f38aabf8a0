"""Changing shape, order and memory layout."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._api._arguments import AxisLike, as_array, as_shape, is_scalar, one_axis, viewable
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike, new_array, wrap
from arraygrad._array.handle import read
from arraygrad._array.steps import layout_of
from arraygrad._numpy._common import (
    UnsupportedOptionError,
    complex_of,
    filled,
    flat,
    is_column_major,
    layout,
    lenient_axis,
    memory_order,
    read_only,
    together,
)
from arraygrad._ops import shapes


def _settled(order: str | None, a: ArrayLike, default: str = "C") -> str:
    letter = memory_order(order, default=default)
    return letter if letter != "A" else "CF"[is_column_major(as_array(a))]


def copy(a: ArrayLike, order: str = "K") -> Array:
    """A copy, which keeps the gradient. `order` decides which later reshapes are views.

    >>> xp.copy(xp.ones(2))
    Array([1., 1.], dtype=float64)
    """
    a, order = as_array(a), _settled(order, a, "K")
    if order == "F":
        return copy(a.T, "C").T
    value = read(a)
    if order == "C" and value.ndim > 1 and layout_of(value) is not None:
        line = shapes.reshaped(value, (value.size,))
        return wrap(shapes.reshaped(shapes.copy(line), value.shape))
    return (wrap if is_scalar(a) else new_array)(shapes.copy(value))


def contiguous(a: Array, order: str = "C") -> Array:
    flags = layout(a).flags
    return a if (flags.c_contiguous if order == "C" else flags.f_contiguous) else copy(a, order)


def _axes_in_memory(a: Array) -> list[int]:
    """From the slowest axis to the fastest. Broadcast axes have no place, so NumPy is asked."""
    corner = layout(a)[(slice(2),) * a.ndim]
    if not corner.size:
        return list(range(a.ndim))
    walk = np.nditer(corner, ["multi_index"], order="K")
    visited = np.array([walk.multi_index for _ in walk])
    first_moves = np.argmax(visited != visited[0], axis=0)
    return np.argsort(-first_moves, kind="stable").tolist()


def ravel(a: ArrayLike, order: str = "C") -> Array:
    """The elements along one axis: a view if they are contiguous, and otherwise a copy.

    >>> xp.ravel(xp.asarray([[1, 2], [3, 4]]), order="F")
    Array([1, 3, 2, 4], dtype=int64)
    """
    a, order = viewable(a), _settled(order, a)
    if order == "K" and a.ndim > 1:
        a = xp.permute_dims(a, _axes_in_memory(a))
    elif order == "F":
        a = a.T
    return xp.reshape(a, (a.size,), copy=None if layout(a).flags.c_contiguous else True)


def reshape(
    a: ArrayLike, /, shape: int | Sequence[int], order: str = "C", *, copy: bool | None = None
) -> Array:
    if order == "C" or _settled(memory_order(order, "CFA"), a) == "C":
        return xp.reshape(a, shape, copy=copy)
    sizes = shape[::-1] if isinstance(shape, Sequence) else shape
    return xp.reshape(as_array(a).T, sizes, copy=copy).T


def squeeze(a: ArrayLike, axis: AxisLike = None) -> Array:
    return xp.squeeze(a, axis=lenient_axis(a, axis))


def resize(a: ArrayLike, new_shape: int | Sequence[int]) -> Array:
    """An array of `new_shape`, filled with the elements of `a` over and over.

    >>> xp.resize(xp.asarray([1, 2]), 3)
    Array([1, 2, 1], dtype=int64)
    """
    line, shape = flat(a), as_shape(new_shape)
    size = int(np.prod(shape))
    if not line.size:
        return filled(shape, 0, line)
    return xp.reshape(xp.tile(line, -(-size // line.size))[:size], shape)


def transpose(a: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """A view with the axes in another order; by default reversed.

    >>> xp.transpose(xp.ones((2, 3))).shape
    (3, 2)
    """
    a = as_array(a)
    result = a.T if axes is None else xp.permute_dims(a, axes)
    return result[()] if is_scalar(a) else result


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    """A view with two axes exchanged.

    >>> xp.swapaxes(xp.ones((2, 3, 4)), 0, 2).shape
    (4, 3, 2)
    """
    a = as_array(a)
    axes = list(range(a.ndim))
    first, second = one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    axes[first], axes[second] = second, first
    return xp.permute_dims(a, axes)


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    """A view with one axis moved in front of the axis `start`.

    >>> xp.rollaxis(xp.ones((2, 3, 4)), 2).shape
    (4, 2, 3)
    """
    a = as_array(a)
    axis = one_axis(axis, a.ndim)
    start = start if start == a.ndim else one_axis(start, a.ndim)
    return xp.moveaxis(a, axis, start - (axis < start))


def _at_least(arrays: Sequence[ArrayLike], keys: Sequence[Any]) -> Any:
    results = [x[keys[x.ndim]] if x.ndim < len(keys) else x for x in map(viewable, arrays)]
    return results[0] if len(results) == 1 else tuple(results)


def atleast_1d(*arys: ArrayLike) -> Any:
    """Views with at least one axis.

    >>> xp.atleast_1d(2.0).shape
    (1,)
    """
    return _at_least(arys, [None])


def atleast_2d(*arys: ArrayLike) -> Any:
    """Views with at least two axes.

    >>> xp.atleast_2d(xp.ones(3)).shape
    (1, 3)
    """
    return _at_least(arys, [(None, None), None])


def atleast_3d(*arys: ArrayLike) -> Any:
    """Views with at least three axes.

    >>> xp.atleast_3d(xp.ones(3)).shape
    (1, 3, 1)
    """
    return _at_least(arys, [(None, None, None), (None, ..., None), (..., None)])


def flipud(m: ArrayLike) -> Array:
    """A view with the rows in reverse order.

    >>> xp.flipud(xp.asarray([1, 2]))
    Array([2, 1], dtype=int64)
    """
    return xp.flip(m, axis=0)


def fliplr(m: ArrayLike) -> Array:
    """A view with the columns in reverse order.

    >>> xp.fliplr(xp.asarray([[1, 2]]))
    Array([[2, 1]], dtype=int64)
    """
    return xp.flip(m, axis=1)


def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """A view turned `k` times by a right angle, from the first of `axes` towards the second.

    >>> xp.rot90(xp.asarray([[1, 2]])).shape
    (2, 1)
    """
    m = as_array(m)
    first, second = (one_axis(axis, m.ndim) for axis in axes)
    if first == second:
        raise ValueError(f"rot90 needs two different axes, not {tuple(axes)}")
    turns = operator.index(k) % 4
    flipped = xp.flip(m, axis=[(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def view(a: Array, dtype: Any = None) -> Array:
    """``a.view(dtype)``, between a complex dtype and that of its parts."""
    if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
        raise UnsupportedOptionError(f"the type {dtype.__name__}")
    if dtype is None or np.dtype(dtype) == a.dtype:
        return a[...]
    wanted = np.dtype(dtype)
    is_plain = type(read(a)) is np.ndarray  # Then NumPy gives a real view, which can be written to.
    if is_plain or not a.ndim or {a.dtype.kind, wanted.kind} != {"f", "c"}:
        raise UnsupportedOptionError(f"dtype={wanted}")
    if np.finfo(wanted).dtype != np.finfo(a.dtype).dtype:
        raise UnsupportedOptionError(f"dtype={wanted}")
    *leading, length = a.shape
    if wanted.kind == "f":
        parts = xp.stack([xp.real(a), xp.imag(a)], axis=-1)
        return read_only(xp.reshape(parts, (*leading, 2 * length)))
    if length % 2:
        raise ValueError(f"a view as {wanted} needs a last axis of even length, not {length}")
    return read_only(complex_of(a[..., 0::2], a[..., 1::2]))


def strides(a: Array) -> tuple[int, ...]:
    return tuple(stride * a.itemsize for stride in layout(a).strides)


def meshgrid(*xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    if copy and not sparse:
        return xp.meshgrid(*xi, indexing=indexing)
    blanks = np.meshgrid(*(np.empty(np.size(x), bool) for x in xi), sparse=True, indexing=indexing)
    lines = [
        xp.reshape(x, blank.shape, copy=copy or None) for x, blank in zip(together(*xi), blanks)
    ]
    return tuple(lines) if sparse else xp.broadcast_arrays(*lines)


class ShapeFunctions:
    atleast_1d = staticmethod(atleast_1d)
    atleast_2d = staticmethod(atleast_2d)
    atleast_3d = staticmethod(atleast_3d)
    copy = staticmethod(copy)
    fliplr = staticmethod(fliplr)
    flipud = staticmethod(flipud)
    meshgrid = staticmethod(meshgrid)
    ravel = staticmethod(ravel)
    reshape = staticmethod(reshape)
    resize = staticmethod(resize)
    rollaxis = staticmethod(rollaxis)
    rot90 = staticmethod(rot90)
    squeeze = staticmethod(squeeze)
    swapaxes = staticmethod(swapaxes)
    transpose = staticmethod(transpose)
