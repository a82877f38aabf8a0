"""The steps that lead from an array to a view of it. Each can be read and written through."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from arraygrad._core.value import Shape, Tracer, Value
from arraygrad._devices import keys
from arraygrad._devices.lengths import ChunkedShape, has_unknown
from arraygrad._ops import gathering, indexing, masks, shapes, windows
from arraygrad._ops.elementwise import as_complex, imag, real, where
from arraygrad._ops.fitting import expand


class Step:
    #: The shape of the view.
    shape: Shape

    def read(self, x: Value) -> Value:
        raise NotImplementedError

    def write(self, x: Value, value: Value, inplace: bool) -> Value:
        """`x` with `value`, which broadcasts to the view, written into it."""
        raise NotImplementedError

    def sliced(self, key: keys.Key) -> Step | None:
        """This step and a basic index after it as one step, if there is one."""
        return None


Path: TypeAlias = tuple[Step, ...]


def _overwrite(x: Value, value: Value, inplace: bool) -> Value:
    return indexing.assign(x, value, key=keys.whole(x.shape), inplace=inplace)


@dataclass(slots=True)
class Slice(Step):
    key: keys.Key
    shape: Shape

    @staticmethod
    def of(key: keys.Key) -> Slice:
        return Slice(key, keys.result_shape(key))

    def sliced(self, key: keys.Key) -> Step | None:
        both = keys.compose(self.key, key)
        return None if both is None else Slice.of(both)

    def read(self, x: Value) -> Value:
        return indexing.index(x, key=self.key)

    def write(self, x: Value, value: Value, inplace: bool) -> Value:
        return indexing.assign(x, value, key=self.key, inplace=inplace)


@dataclass(slots=True)
class Permute(Step):
    axes: tuple[int, ...]
    shape: Shape

    def read(self, x: Value) -> Value:
        return shapes.permute(x, axes=self.axes)

    def write(self, x: Value, value: Value, inplace: bool) -> Value:
        axes = shapes.inverse_permutation(self.axes)
        return _overwrite(x, shapes.permute(expand(value, self.shape), axes=axes), inplace)


@dataclass(slots=True)
class Reshape(Step):
    shape: Shape

    def read(self, x: Value) -> Value:
        return shapes.reshape(x, shape=self.shape)

    def write(self, x: Value, value: Value, inplace: bool) -> Value:
        return _overwrite(x, shapes.reshaped(expand(value, self.shape), x.shape), inplace)


@dataclass(slots=True)
class Broadcast(Step):
    """Read-only, as in NumPy."""

    shape: Shape

    def read(self, x: Value) -> Value:
        return shapes.broadcast_to(x, shape=self.shape)


@dataclass(slots=True, eq=False)
class Indexed(Step):
    """A step that values steer. What it reads is a copy."""

    indices: Sequence[Value]


@dataclass(slots=True, eq=False)
class Window(Indexed):
    """A basic key in which some positions are known only at run time."""

    parts: Sequence[windows.Part]
    shape: Shape

    @staticmethod
    def of(parts: Sequence[windows.Part], shape: Shape) -> Step:
        moving = [part for part in parts if not isinstance(part, int | slice)]
        if not moving:
            return Slice.of(keys.normalize(parts, shape))
        sizes = (
            part.length if isinstance(part, windows.Run) else len(range(size)[part])
            for part, size in zip(parts, shape)
            if isinstance(part, slice | windows.Run)
        )
        return Window([getattr(part, "start", part) for part in moving], parts, tuple(sizes))

    def read(self, x: Value) -> Value:
        return windows.read_window(x, self.parts)

    def write(self, x: Value, value: Value, inplace: bool) -> Value:
        return windows.write_window(x, self.parts, value)


@dataclass(slots=True, eq=False)
class Masked(Indexed):
    """What one mask selects along `axis`, however much that is."""

    axis: int
    shape: Shape

    def read(self, x: Value) -> Value:
        return masks.compress(x, *self.indices, axis=self.axis)

    def write(self, x: Value, value: Value, inplace: bool) -> Value:
        (mask,), spread = self.indices, expand(value, self.shape)
        chosen = shapes.reshaped(mask, (*mask.shape, *(1,) * (x.ndim - self.axis - 1)))
        return where(chosen, masks.decompress(spread, mask, axis=self.axis), x)


@dataclass(slots=True, eq=False)
class Gather(Indexed):
    """Integer arrays of one shape, on consecutive axes. `shape` may add axes of length 1."""

    axis: int
    shape: Shape

    def read(self, x: Value) -> Value:
        return shapes.reshaped(gathering.gather(x, *self.indices, axis=self.axis), self.shape)

    def write(self, x: Value, value: Value, inplace: bool) -> Value:
        gathered = gathering.gathered_shape(x.shape, self.indices, self.axis)
        if gathered != self.shape and value.ndim:
            value = shapes.reshaped(expand(value, self.shape), gathered)
        return gathering.scatter(x, value, *self.indices, axis=self.axis, inplace=inplace)


@dataclass(slots=True)
class Strided(Step):
    """Any regular pattern over the elements in row-major order. The maker checks the bounds."""

    offset: int
    strides: tuple[int, ...]
    shape: Shape

    def as_gather(self, source: Shape) -> Gather:
        positions = np.full(self.shape, self.offset)
        for axis, (size, stride) in enumerate(zip(self.shape, self.strides)):
            positions += stride * np.arange(size).reshape(
                size, *(1,) * (len(self.shape) - axis - 1)
            )
        indices = []
        for size in reversed(source):
            positions, index = np.divmod(positions, max(size, 1))
            indices.append(index)
        return Gather(indices[::-1], 0, self.shape)

    def read(self, x: Value) -> Value:
        if type(x) is np.ndarray and x.flags.c_contiguous:
            strides = [stride * x.itemsize for stride in self.strides]
            return as_strided(x.reshape(-1)[self.offset :], self.shape, strides)
        return self.as_gather(x.shape).read(x)

    def write(self, x: Value, value: Value, inplace: bool) -> Value:
        return self.as_gather(x.shape).write(x, value, inplace)


@dataclass(slots=True)
class Part(Step):
    """The real or the imaginary parts of complex numbers."""

    imaginary: bool
    shape: Shape

    def read(self, x: Value) -> Value:
        if type(x) is np.ndarray:
            return x.imag if self.imaginary else x.real
        return imag(x) if self.imaginary else real(x)

    def write(self, x: Value, value: Value, inplace: bool) -> Value:
        if inplace and type(x) is np.ndarray and not isinstance(value, Tracer):
            (x.imag if self.imaginary else x.real)[...] = value
            return x
        parts = (real(x), value) if self.imaginary else (value, imag(x))
        return _overwrite(x, as_complex(*parts), inplace)


def has_part(path: Path) -> bool:
    return Part in map(type, path)


def is_indexed(path: Path) -> bool:
    return any(isinstance(step, Indexed) for step in path)


def extend(path: Path, step: Step) -> Path:
    """`path`, then `step`, merged with the last step where both are of one kind."""
    last = path[-1] if path else None
    if type(step) is Slice and last is not None and (both := last.sliced(step.key)) is not None:
        both.shape = step.shape
        return (*path[:-1], both)
    if type(step) is Permute and type(last) is Permute:
        return (*path[:-1], Permute(tuple(last.axes[axis] for axis in step.axes), step.shape))
    if type(step) is Reshape and type(last) is Reshape:
        return (*path[:-1], step)
    return (*path, step)


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


_BYTE = np.empty(1, np.uint8)


def ghost_at(shape: Shape, strides: Sequence[int], path: Path) -> Any:
    """Walk a path with an array of bytes that owns no memory. None if NumPy would copy."""
    ghost = as_strided(_BYTE, shape, strides)
    for step in path:
        if type(step) is Reshape:
            try:
                ghost = np.reshape(ghost, step.shape, copy=False)
            except ValueError:
                return None
        elif type(step) is Slice:
            ghost = ghost[(*step.key, ...)]
        elif isinstance(step, Indexed):
            ghost = as_strided(_BYTE, step.shape, row_major_strides(step.shape))
        elif type(step) is Strided and not ghost.flags.c_contiguous:
            return None
        elif type(step) is not Part:
            ghost = np.asarray(step.read(ghost))
    return ghost


def layout_of(value: Value) -> tuple[int, ...] | None:
    """The strides, in elements, of the NumPy memory behind `value`, unless it is row-major."""
    ndim = value.ndim
    while isinstance(value, Tracer) and value.parts():
        value = value.parts()[0]
    if type(value) is not np.ndarray:
        return getattr(value, "layout", None) if value.ndim == ndim else None
    if value.flags.c_contiguous or value.ndim != ndim:
        return None
    return tuple(stride // value.itemsize for stride in value.strides)


def is_view_in_numpy(shape: Shape, layout: Sequence[int] | None, path: Path) -> bool:
    """Whether NumPy follows `path` without a copy. Only reshapes can make it copy."""
    if (layout is None and len(path) == 1) or has_unknown([*shape, *path[-1].shape]):
        return True
    return ghost_at(shape, layout or row_major_strides(shape), path) is not None


def shortest(root: Shape, path: Path) -> Path:
    """A path to the same elements that does not pass through much larger views.

    Differentiating a step costs the size of its source, so a loop over small parts of a
    transposed or reshaped array would otherwise be quadratic.
    """
    if len(path) < 2 or type(root) is ChunkedShape or has_unknown(root):
        return path
    size = math.prod(root)
    if size < 1024 or is_indexed(path) or has_part(path):
        return path
    shape = path[-1].shape
    largest = max(math.prod(step.shape) for step in path[:-1])
    if not 0 < 64 * math.prod(shape) <= min(largest, size):
        return path
    ghost = ghost_at(root, row_major_strides(root), path)
    if ghost is None:
        return path
    offset = ghost.__array_interface__["data"][0] - _BYTE.__array_interface__["data"][0]
    return (Strided(offset, ghost.strides, shape).as_gather(root),)
