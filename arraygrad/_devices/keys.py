"""Arithmetic on basic indices.

A normal key has a non-negative int or an explicit slice for every axis, and None for new axes.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from arraygrad._devices.index_arrays import index_error
from arraygrad._devices.lengths import UnknownLength, needs_lengths

if TYPE_CHECKING:
    from arraygrad._core.value import Shape

Key: TypeAlias = tuple[int | slice | None, ...]


def as_range(part: slice) -> range:
    return range(part.start, -1 if part.stop is None else part.stop, part.step)


def as_slice(steps: range) -> slice:
    if len(steps) < 2:
        return slice(steps[0], steps[0] + 1, 1) if steps else slice(0, 0, 1)
    stop = steps[-1] + (1 if steps.step > 0 else -1)
    return slice(steps.start, None if stop < 0 else stop, steps.step)


def whole(shape: Sequence[int]) -> Key:
    return tuple(slice(0, size, 1) for size in shape)


def along(shape: Shape, axis: int, part: int | slice) -> Key:
    """The normal key that applies `part` to one axis."""
    return normalize((*whole(shape[:axis]), part), shape)


def _length(part: slice) -> Any:
    return part.stop if type(part.stop) is UnknownLength else len(as_range(part))


def _whole_of_unknown(part: Any, size: Any) -> slice:
    """An axis of unknown length can only be taken whole."""
    if type(part) is not slice or part not in (slice(None), slice(0, None), slice(0, size, 1)):
        raise needs_lengths("slicing")
    return slice(0, size, 1)


def result_shape(key: Key) -> Shape:
    return tuple(1 if part is None else _length(part) for part in key if not isinstance(part, int))


def too_many_indices(ndim: int, count: int) -> IndexError:
    return IndexError(
        f"too many indices for array: array is {ndim}-dimensional, but {count} were indexed"
    )


def normalize(parts: Sequence[Any], shape: Shape) -> Key:
    """The normal form of ints, slices, None and Ellipsis. Raises IndexError as NumPy does."""
    count = sum(part is not None and part is not ... for part in parts)
    if count > len(shape):
        raise too_many_indices(len(shape), count)
    key: list[int | slice | None] = []
    axis = 0
    expanded = False
    for part in parts:
        if part is None:
            key.append(None)
        elif part is ...:
            if expanded:
                raise IndexError("an index can only have a single ellipsis ('...')")
            expanded = True
            key += whole(shape[axis : axis + len(shape) - count])
            axis += len(shape) - count
        else:
            size = shape[axis]
            if type(size) is UnknownLength:
                key.append(_whole_of_unknown(part, size))
            elif type(part) is slice:
                key.append(as_slice(range(size)[part]))
            elif -size <= (position := operator.index(part)) < size:
                key.append(position % size)
            else:
                raise index_error(position, axis, size)
            axis += 1
    return (*key, *whole(shape[axis:]))


def compose(outer: Key, inner: Key) -> Key | None:
    """The key for ``x[outer][inner]``, or None where one key cannot say it."""
    key: list[int | slice | None] = []
    remaining = list(reversed(inner))
    for part in outer:
        if isinstance(part, int):
            key.append(part)
            continue
        while (picked := remaining.pop()) is None:
            key.append(None)
        if part is not None and type(part.stop) is UnknownLength:
            key.append(part)
        elif part is not None:
            steps = as_range(part)
            key.append(steps[picked] if isinstance(picked, int) else as_slice(steps[picked]))
        elif isinstance(picked, slice):
            if not as_range(picked):
                return None
            key.append(None)
    return (*key, *remaining)
