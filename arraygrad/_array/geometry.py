"""Recovering the steps of a view from where its elements lie in memory."""

from typing import Any

from numpy.lib.array_utils import byte_bounds

from arraygrad._array.steps import (
    Broadcast,
    Part,
    Path,
    Permute,
    Reshape,
    Slice,
    Strided,
    ghost_at,
    is_indexed,
    row_major_strides,
)
from arraygrad._core.value import Shape, real_dtype
from arraygrad._devices import keys
from arraygrad._devices.addresses import outline
from arraygrad._devices.lengths import has_unknown


def _address(array: Any) -> int:
    return array.__array_interface__["data"][0]


def _by_stride(array: Any) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -array.strides[axis])


def _is_dense(array: Any) -> bool:
    return bool(array.transpose(_by_stride(array)).flags.c_contiguous)


def _as_slices(home: Any, raw: Any, offset: int) -> Path | None:
    """The path to `raw`, if each of its axes runs along one of `home`."""
    axes = [axis for axis in _by_stride(home) if home.shape[axis] > 1]
    key: list[Any] = [0] * home.ndim
    for axis in axes:
        key[axis], offset = divmod(offset, home.strides[axis])
    if offset or not all(0 <= start < size for start, size in zip(key, home.shape)):
        return None
    taken = []
    for size, stride in ((n, s) for n, s in zip(raw.shape, raw.strides) if n > 1):
        fitting = (axis for axis in axes if stride and not stride % home.strides[axis])
        if (axis := next(fitting, -1)) < 0:
            return None
        step = stride // home.strides[axis]
        steps = range(key[axis], key[axis] + step * size, step)
        if not 0 <= steps[-1] < home.shape[axis]:
            return None
        key[axis] = keys.as_slice(steps)
        axes.remove(axis)
        taken.append(axis)
    path: Path = (Slice.of(tuple(key)),)
    if taken != sorted(taken):
        order = tuple(map(sorted(taken).index, taken))
        path += (Permute(order, tuple(path[0].shape[axis] for axis in order)),)
    return path if path[-1].shape == raw.shape else (*path, Reshape(raw.shape))


def _through_memory_order(home: Any, raw: Any, offset: int) -> Path | None:
    size = home.itemsize
    if not _is_dense(home) or any(distance % size for distance in (offset, *raw.strides)):
        return None
    order = _by_stride(home)
    path: Path = ()
    if order != sorted(order):
        path = (Permute(tuple(order), tuple(home.shape[axis] for axis in order)),)
    if raw.flags.c_contiguous and raw.itemsize == size:
        run = keys.as_slice(range(offset // size, offset // size + raw.size))
        return (*path, Reshape((home.size,)), Slice.of((run,)), Reshape(raw.shape))
    return (*path, Strided(offset // size, tuple(s // size for s in raw.strides), raw.shape))


def path_between(home: Any, raw: Any) -> Path | None:
    """The steps from an array to another on its memory; None if there are none."""
    home, raw = outline(home), outline(raw)
    (low, high), (start, stop) = byte_bounds(home), byte_bounds(raw)
    is_part = home.dtype.kind == "c" and raw.dtype == real_dtype(home.dtype)
    if start < low or stop > high or not (is_part or raw.dtype == home.dtype):
        return None
    offset = _address(raw) - _address(home)
    within = offset % home.itemsize if is_part else 0
    offset -= within
    path: Path | None = ()
    if offset or (raw.shape, raw.strides) != (home.shape, home.strides):
        path = _as_slices(home, raw, offset) or _through_memory_order(home, raw, offset)
    if path is not None and is_part:
        path = (*path, Part(bool(within), raw.shape))
    return path


def shortened(root: Shape, path: Path) -> Path:
    """A path of few steps to the same elements, where there is one."""
    if (
        has_unknown(root)
        or 0 in path[-1].shape
        or not {Broadcast, Part}.isdisjoint(map(type, path))
        or is_indexed(path)
    ):
        return path
    whole, view = (ghost_at(root, row_major_strides(root), steps) for steps in ((), path))
    found = None if view is None else path_between(whole, view)
    return path if found is None else found or (Reshape(root),)
