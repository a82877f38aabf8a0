"""Running a function of NumPy arrays on each block of Dask arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.array.core import common_blockdim
from dask.base import tokenize
from dask.blockwise import blockwise
from dask.highlevelgraph import HighLevelGraph

from arraygrad._devices.dask.passes import as_total, copy, derive
from arraygrad._devices.lengths import ChunkedShape, UnknownLength, needs_lengths

#: A name for each axis. Axes of one name meet block by block, or broadcast if their length is 1.
Labels: TypeAlias = Sequence[Hashable]
Chunks: TypeAlias = tuple[Any, ...]

_UNIT = da.from_array(np.zeros(1, bool))


def shape_of(array: Any) -> ChunkedShape:
    lengths = [n if n == n else UnknownLength(copy(array), k) for k, n in enumerate(array.shape)]
    return ChunkedShape.of(lengths, array.chunks)


def is_known(chunks: Chunks) -> bool:
    return not math.isnan(sum(chunks))


class BlockCall:
    """A primitive's NumPy function with its parameters, and with the operands that are constant."""

    def __init__(
        self, primitive: Any, params: dict[str, Any], constants: dict[int, Any] | None = None
    ) -> None:
        self.primitive = primitive
        self.params = {name: value for name, value in params.items() if name != "inplace"}
        self.constants = constants or {}
        self.__name__ = primitive.name

    def __call__(self, *blocks: Any) -> Any:
        operands = list(blocks)
        for position, constant in self.constants.items():
            operands.insert(position, constant)
        return self.primitive.numpy(*operands, **self.params)


class _OnBlocks:
    """What a task runs. `unknown` lists, for each unknown length, the operands' axes of it."""

    def __init__(
        self, function: Callable[..., Any], count: int, unknown: Sequence[Sequence[tuple[int, int]]]
    ) -> None:
        self.function = function
        self.count = count
        self.unknown = unknown

    def __call__(self, *blocks: Any) -> Any:
        blocks = blocks[: self.count]
        for axes in self.unknown:
            if len(lengths := {blocks[k].shape[axis] for k, axis in axes}) > 1:
                raise needs_lengths(f"lining up chunks of the lengths {sorted(lengths)}")
        with np.errstate(all="ignore"):
            # Persisted chunks may be scalars, and 0-d results become them.
            return self.function(*(b if type(b) is tuple else np.asarray(b) for b in blocks))


def _common(candidates: Sequence[Chunks]) -> Chunks:
    wide = [chunks for chunks in candidates if sum(chunks) != 1] or [(1,)]
    if all(map(is_known, wide)):
        if len({sum(chunks) for chunks in wide}) > 1:
            lengths = " and ".join(str(sum(chunks)) for chunks in wide)
            raise ValueError(f"axes of the lengths {lengths} cannot be broadcast together")
        if len(set(wide)) == 1:
            return wide[0]
        return common_blockdim({tuple(filter(None, chunks)) or (0,) for chunks in wide})
    if any(map(is_known, wide)) or len(set(map(len, wide))) > 1:
        raise needs_lengths("lining up arrays with different chunks")
    return wide[0]


def rechunked(array: Any, chunks: Sequence[Chunks]) -> Any:
    """`array` with these chunks on the axes whose lengths are known."""
    pairs = enumerate(zip(array.chunks, chunks))
    changes = {axis: new for axis, (old, new) in pairs if is_known(old) and old != new}
    return array.rechunk(changes) if changes else array


def on_blocks(
    function: Callable[..., Any],
    operands: Sequence[tuple[Any, Labels]],
    labels: Labels,
    dtype: Any,
    own_chunks: dict[Hashable, Chunks | int] | None = None,
) -> Any:
    """One task of `function` for each block of the result, whose axes are `labels`.

    `own_chunks` has the result's chunks, or the length of each, where they are not the operands'.
    An axis that the result lacks must be a single chunk. `function` must pickle.
    """
    places: dict[Hashable, list[tuple[int, int]]] = {}
    for k, (_, names) in enumerate(operands):
        for axis, label in enumerate(names):
            places.setdefault(label, []).append((k, axis))
    found = {label: [operands[k][0].chunks[a] for k, a in at] for label, at in places.items()}
    common = {label: _common(candidates) for label, candidates in found.items()}
    unknown = [
        [place for place, chunks in zip(at, found[label]) if not is_known(chunks)]
        for label, at in places.items()
    ]
    task = _OnBlocks(function, len(operands), [axes for axes in unknown if len(axes) > 1])
    numbers = {label: k for k, label in enumerate(dict.fromkeys([*labels, *places]))}
    arrays, arguments = [], []
    for array, names in operands:
        wanted = [(1,) if n == 1 else common[label] for n, label in zip(array.shape, names)]
        arrays.append(rechunked(array, wanted))
        arguments += [arrays[-1].name, tuple(numbers[label] for label in names)]
    chunks = []
    for label in labels:
        if label not in places:  # Dask's `new_axes` go wrong when it fuses them with a broadcast.
            arrays.append(_UNIT)
            arguments += [_UNIT.name, (numbers[label],)]
        own = (own_chunks or {}).get(label, common.get(label))
        chunks.append(own if isinstance(own, tuple) else (own,) * len(common.get(label, (1,))))
    title = getattr(getattr(function, "func", function), "__name__", "block").strip("_")
    name = f"{title}-{tokenize(task, arguments, len(labels), str(dtype))}"
    layer = blockwise(
        task,
        name,
        tuple(range(len(labels))),
        *arguments,
        numblocks={array.name: array.numblocks for array in arrays},
        concatenate=True if len(numbers) > len(labels) else None,
    )
    graph = HighLevelGraph.from_collections(name, layer, dependencies=arrays)
    return da.Array(graph, name, tuple(chunks), meta=np.empty((0,) * len(labels), dtype))


def trailing(array: Any) -> tuple[Any, Labels]:
    """`array` with its axes named as broadcasting lines them up."""
    return array, range(-array.ndim, 0)


def broadcasting(function: Callable[..., Any], dtype: Any, *arrays: Any) -> Any:
    ndim = max(array.ndim for array in arrays)
    return on_blocks(function, list(map(trailing, arrays)), range(-ndim, 0), dtype)


def elementwise(function: Callable[..., Any], arrays: Sequence[Any], dtype: Any) -> Any:
    """As `broadcasting`, in the pass over the data that `arrays` belong to."""
    return derive(functools.partial(broadcasting, function, dtype), *arrays)


def with_leading_axis(function: Callable[..., Any], *blocks: Any) -> Any:
    return np.asarray(function(*blocks))[None]


def summed(parts: Any, axes: Sequence[int]) -> Any:
    """The sum of the blocks of `parts` along axes on which each has length 1."""
    if all(parts.numblocks[axis] == 1 for axis in axes):
        return without_axes(parts, axes)
    return as_total(parts.sum(axis=tuple(axes), dtype=parts.dtype), parts.npartitions)


def _squeeze(axes: tuple[int, ...], block: Any) -> Any:
    return block.squeeze(axes)


def without_axes(array: Any, axes: Sequence[int]) -> Any:
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    function = functools.partial(_squeeze, tuple(axes))
    return on_blocks(function, [(array, range(array.ndim))], kept, array.dtype)
