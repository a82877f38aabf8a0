"""Creating, broadcasting and reshaping Dask arrays, with the chunks that the shape asks for."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks

from arraygrad._devices.dask.blocks import (
    Chunks,
    elementwise,
    is_known,
    on_blocks,
    rechunked,
    shape_of,
    trailing,
)
from arraygrad._devices.dask.passes import copy, derive
from arraygrad._devices.lengths import (
    ChunkedShape,
    UnknownLength,
    broadcast_lengths,
    has_unknown,
    needs_lengths,
)


def _chunks_for(shape: Sequence[Any], dtype: Any, given: dict[int, Chunks]) -> Sequence[Chunks]:
    """Chunks for the known axes: those of the shape, else `given`, else Dask's choice."""
    if type(shape) is ChunkedShape:
        return shape.chunks
    lengths = tuple(1 if type(n) is UnknownLength else n for n in shape)
    automatic = -1 if 0 in lengths else "auto"
    wishes = tuple(given.get(axis, automatic) for axis in range(len(shape)))
    return normalize_chunks(wishes, lengths, dtype=dtype)


def _blank_along(axis: int, block: Any) -> Any:
    return np.broadcast_to(False, block.shape[axis])


def _ruler(length: UnknownLength) -> Any:
    """A vector with the chunks of an unknown axis, which takes no memory."""
    if length.source is None:
        raise needs_lengths("reshaping")
    axis = length.axis

    def build(source: Any) -> Any:
        column = source.blocks[tuple(slice(None) if k == axis else 0 for k in range(source.ndim))]
        function = functools.partial(_blank_along, axis)
        return on_blocks(function, [(column, range(column.ndim))], [axis], bool)

    return derive(build, length.source)


def _broadcast(block: Any, *rulers: Any) -> Any:
    return np.broadcast_to(block, tuple(map(len, rulers)))


def broadcast_to(x: Any, *, shape: Sequence[Any]) -> Any:
    pairs = enumerate(x.chunks, len(shape) - x.ndim)
    given = {axis: chunks for axis, chunks in pairs if is_known(chunks) and sum(chunks) != 1}
    rulers = [
        _ruler(n) if type(n) is UnknownLength else da.zeros(n, dtype=bool, chunks=(chunks,))
        for n, chunks in zip(shape, _chunks_for(shape, x.dtype, given))
    ]
    labels = range(-len(shape), 0)

    def build(x: Any, *rulers: Any) -> Any:
        operands = [trailing(x), *((ruler, [label]) for ruler, label in zip(rulers, labels))]
        return on_blocks(_broadcast, operands, labels, x.dtype)

    result = derive(build, x, *rulers)
    result._arraygrad_repeats = result.name, copy(_unbroadcast(x))
    return result


def _unbroadcast(array: Any) -> Any:
    name, small = getattr(array, "_arraygrad_repeats", (None, None))
    return small if name == array.name else array


def compactly(function: Callable[..., Any], arrays: Sequence[Any], dtype: Any) -> Any:
    """An elementwise `function`, applied before any broadcast among `arrays` instead of after."""
    small = list(map(_unbroadcast, arrays))
    result = elementwise(function, small, dtype)
    if all(map(operator.is_, small, arrays)):
        return result
    shapes = [shape_of(array) for array in (result, *arrays)]
    lengths = broadcast_lengths(*shapes)
    if lengths == shapes[0]:
        return result
    chunks = [
        next(s.chunks[axis] for s in shapes if len(s) >= -axis and s[axis] == length)
        for axis, length in enumerate(lengths, -len(lengths))
    ]
    return broadcast_to(result, shape=ChunkedShape.of(lengths, chunks))


def full(*, shape: Sequence[Any], fill: complex, dtype: Any, device: Any) -> Any:
    return broadcast_to(da.from_array(np.full((), fill, dtype)), shape=shape)


def _with_unit_axes(sources: Sequence[Any], block: Any) -> Any:
    return block.reshape([block.shape[k] if type(k) is int else 1 for k in sources])


def _reshaped(x: Any, shape: Sequence[Any]) -> Any:
    old = [axis for axis, n in enumerate(x.shape) if n != 1]
    new = [axis for axis, n in enumerate(shape) if n != 1]
    lengths = [n if n == n else UnknownLength(x, axis) for axis, n in enumerate(x.shape)]
    if [lengths[axis] for axis in old] == [shape[axis] for axis in new]:
        labels = [dict(zip(new, old)).get(axis, f"new {axis}") for axis in range(len(shape))]
        units: dict[Any, Any] = {label: 1 for label in labels if type(label) is str}
        function = functools.partial(_with_unit_axes, labels)
        return on_blocks(function, [(x, range(x.ndim))], labels, x.dtype, units)
    if has_unknown(lengths) or has_unknown(shape):
        raise needs_lengths("reshaping")
    if not x.size:
        return da.zeros(tuple(shape), dtype=x.dtype, chunks=-1)
    x = rechunked(x, [tuple(filter(None, chunks)) for chunks in x.chunks])
    try:
        return x.reshape(tuple(shape))
    except NotImplementedError:  # Dask only merges or splits axes, but cannot do both at once.
        return x.reshape(-1).reshape(tuple(shape))


def reshape(x: Any, *, shape: Sequence[Any]) -> Any:
    def build(x: Any) -> Any:
        result = _reshaped(x, shape)
        return rechunked(result, shape.chunks) if type(shape) is ChunkedShape else result

    return derive(build, x)
