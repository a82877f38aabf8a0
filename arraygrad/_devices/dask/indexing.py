"""Reading and writing Dask arrays by index. Tasks check the indices, so nothing is computed here.

Each function takes its primitive as a `BlockCall`, then the operands. Where the indexed axes have
several chunks, every chunk of the array meets every chunk of the indices, and a sum merges them.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from arraygrad._devices.dask.blocks import (
    BlockCall,
    Labels,
    broadcasting,
    is_known,
    on_blocks,
    rechunked,
    summed,
    trailing,
)
from arraygrad._devices.dask.passes import as_total
from arraygrad._devices.index_arrays import index_error
from arraygrad._devices.keys import as_range
from arraygrad._devices.lengths import UnknownLength, needs_lengths

# Basic indices


def _is_whole(part: Any, length: Any) -> bool:
    if type(part) is not slice:
        return False
    return type(part.stop) is UnknownLength or (part.start, part.stop, part.step) == (0, length, 1)


def _within_blocks(x: Any, key: Sequence[Any]) -> tuple[tuple[Any, ...], list[Any]] | None:
    """The key for each block and the labels of what it picks, if it cuts no chunked axis."""
    local, labels, axes = [], [], iter(range(x.ndim))
    for position, part in enumerate(key):
        axis = None if part is None else next(axes)
        whole = axis is not None and _is_whole(part, x.shape[axis])
        if axis is not None and not whole and x.numblocks[axis] > 1:
            return None
        local.append(slice(None) if whole else part)
        if not isinstance(part, int):
            labels.append(axis if whole else f"part {position}")
    return tuple(local), labels


def index(call: BlockCall, x: Any) -> Any:
    key = call.params["key"]
    if (within := _within_blocks(x, key)) is None:
        unknown = [type(p) is slice and type(p.stop) is UnknownLength for p in key]
        return x[tuple(slice(None) if flag else part for part, flag in zip(key, unknown))]
    local, labels = within
    parts = [part for part in key if not isinstance(part, int)]
    own: dict[Any, Any] = {
        label: 1 if part is None else len(as_range(part))
        for label, part in zip(labels, parts)
        if type(label) is str
    }
    function = BlockCall(call.primitive, {"key": local})
    return on_blocks(function, [(x, range(x.ndim))], labels, x.dtype, own)


def write_slice(call: BlockCall, x: Any, value: Any) -> Any:
    key = call.params["key"]
    if (within := _within_blocks(x, key)) is not None:
        local, labels = within
        cut = [k - len(labels) for k, label in enumerate(labels) if type(label) is str]
        value = rechunked(
            value, [(sum(c),) if k in cut else c for k, c in enumerate(value.chunks, -value.ndim)]
        )
        operands = [(x, range(x.ndim)), (value, labels[len(labels) - value.ndim :])]
        return on_blocks(
            BlockCall(call.primitive, {"key": local}), operands, range(x.ndim), x.dtype
        )
    if not all(map(is_known, x.chunks)):
        raise needs_lengths("writing to a slice")
    # Dask's own write takes forward slices, and a value with exactly their axes.
    value = value[(None,) * (sum(not isinstance(part, int) for part in key) - value.ndim)]
    forward, turn = [], []
    for part in key:
        span = (
            None
            if part is None
            else as_range(slice(part, part + 1, 1) if type(part) is int else part)
        )
        if span is not None and not span:
            return x
        if span is not None:
            forward.append(
                slice(min(span[0], span[-1]), max(span[0], span[-1]) + 1, abs(span.step))
            )
        step = -1 if span is not None and span.step < 0 else 1
        turn.append(0 if part is None else None if type(part) is int else slice(None, None, step))
    value = value[tuple(turn)]
    x = rechunked(x, [tuple(filter(None, chunks)) for chunks in x.chunks]).copy()
    if call.primitive.name == "accumulate":
        operands = [trailing(x[tuple(forward)]), trailing(value)]
        value = on_blocks(np.add, operands, range(-x.ndim, 0), x.dtype)
    x[tuple(forward)] = value
    return x


# Integer arrays


def _checked(index: Any, axis: int, length: int) -> Any:
    for extreme in (index.min(), index.max()) if index.size else ():
        if not -length <= extreme < length:
            raise index_error(extreme, axis, length)
    return np.where(index < 0, index + length, index)


class _Meeting:
    """How the blocks of an array meet those of the indices into some of its axes.

    The tasks get the indices, and then the positions that their block covers on each such axis.
    """

    def __init__(self, x: Any, indices: Sequence[Any], axis: int) -> None:
        self.axis, self.count = axis, len(indices)
        self.indexed = range(axis, axis + self.count)
        if not all(is_known(x.chunks[k]) for k in self.indexed):
            raise needs_lengths("indexing with an array")
        self.lengths = x.shape[axis : axis + self.count]
        self.own = [f"index {k}" for k in range(indices[0].ndim)]
        self.gathered: Labels = [*range(axis), *self.own, *range(self.indexed.stop, x.ndim)]

    def operands(self, x: Any, indices: Sequence[Any]) -> list[tuple[Any, Labels]]:
        covered = [(da.arange(x.shape[k], chunks=(x.chunks[k],)), [k]) for k in self.indexed]
        return [*((index, self.own) for index in indices), *covered]

    def located(self, block: Any, rest: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
        """Which indices point into `block`, and the key in it for those."""
        local, inside = [], np.ones(rest[0].shape, bool)
        for k, index, covered, length in zip(self.indexed, rest, rest[self.count :], self.lengths):
            local.append(_checked(index, k, length) - (covered[0] if covered.size else 0))
            inside &= (local[-1] >= 0) & (local[-1] < block.shape[k])
        before = (slice(None),) * self.axis
        return (*before, inside), (*before, *(np.asarray(index)[inside] for index in local))


def _nothing(shape: Sequence[int], dtype: Any) -> Any:
    """What adding leaves every number as it is, negative zero too."""
    return np.full(shape, complex(-0.0, -0.0) if dtype.kind == "c" else -0.0).astype(dtype)


def _gather_part(meeting: _Meeting, block: Any, *rest: Any) -> Any:
    found, key = meeting.located(block, rest)
    shape = (*block.shape[: meeting.axis], *rest[0].shape, *block.shape[meeting.indexed.stop :])
    part = _nothing(shape, block.dtype)
    part[found] = block[key]
    return part[(None,) * meeting.count]


def _merged(parts: Any, count: int) -> Any:
    """The sum over leading axes. NumPy's starts from +0, which would lose the sign of a zero."""
    axes = tuple(range(count))
    if parts.dtype.kind not in "fc" or math.prod(parts.numblocks[:count]) == 1:
        return summed(parts, axes)
    meta = np.empty((0,) * (parts.ndim - count), parts.dtype)
    merged = da.reduction(parts, _add_parts, _add_parts, axes, dtype=parts.dtype, meta=meta)
    return as_total(merged, parts.npartitions)


def _add_parts(block: Any, axis: Any, keepdims: bool, computing_meta: bool = False) -> Any:
    if computing_meta:
        return block
    with np.errstate(all="ignore"):
        return block.sum(axis, keepdims=keepdims, initial=_nothing((), block.dtype)[()])


def _gathered(x: Any, indices: Sequence[Any], axis: int) -> Any:
    meeting = _Meeting(x, indices, axis)
    parts = on_blocks(
        functools.partial(_gather_part, meeting),
        [(x, range(x.ndim)), *meeting.operands(x, indices)],
        [*meeting.indexed, *meeting.gathered],
        x.dtype,
        dict.fromkeys(meeting.indexed, 1),
    )
    return _merged(parts, meeting.count)


def gather(call: BlockCall, x: Any, *indices: Any) -> Any:
    return _gathered(x, indices, call.params["axis"])


def _scatter_part(meeting: _Meeting, ufunc: Any, block: Any, value: Any, *rest: Any) -> Any:
    found, key = meeting.located(block, rest)
    shape = (*block.shape[: meeting.axis], *rest[0].shape, *block.shape[meeting.indexed.stop :])
    part = _nothing(block.shape, value.dtype)
    ufunc.at(part, key, np.broadcast_to(value, shape)[found])
    return part[(None,) * len(meeting.own)]


def _scattered(ufunc: Any, x: Any, value: Any, indices: Sequence[Any], axis: int) -> Any:
    """Zeros like `x` combined with `value`, behind an axis for each of the indices' axes."""
    meeting = _Meeting(x, indices, axis)
    labels = meeting.gathered[len(meeting.gathered) - value.ndim :]
    return on_blocks(
        functools.partial(_scatter_part, meeting, ufunc),
        [(x, range(x.ndim)), (value, labels), *meeting.operands(x, indices)],
        [*meeting.own, *range(x.ndim)],
        value.dtype,
        dict.fromkeys(meeting.own, 1),
    )


def scatter_add(call: BlockCall, x: Any, value: Any, *indices: Any) -> Any:
    parts = _scattered(np.add, x, value, indices, call.params["axis"])
    return broadcasting(np.add, x.dtype, x, _merged(parts, indices[0].ndim))


def _if_last(value: Any, turn: Any, last: Any) -> Any:
    return np.where(turn == last, value, _nothing((), value.dtype))


def _if_written(last: Any, written: Any, block: Any) -> Any:
    return np.where(last > 0, written, block)


def scatter(call: BlockCall, x: Any, value: Any, *indices: Any) -> Any:
    """Numbers the writes, finds the last for each place, and adds only those to nothing."""
    axis, first = call.params["axis"], indices[0]
    if not all(map(is_known, first.chunks)):
        raise needs_lengths("writing through an index array")
    turn = da.ones((), dtype=np.int64)
    for k, chunks in enumerate(first.chunks):
        steps = da.arange(first.shape[k], chunks=(chunks,)) * math.prod(first.shape[k + 1 :])
        turn = turn[..., None] + steps
    turn = turn[(..., *(None,) * (x.ndim - axis - len(indices)))]
    last = _scattered(np.maximum, x, turn, indices, axis).max(axis=tuple(range(first.ndim)))
    winners = broadcasting(_if_last, x.dtype, value, turn, _gathered(last, indices, axis))
    written = _merged(_scattered(np.add, x, winners, indices, axis), first.ndim)
    return broadcasting(_if_written, x.dtype, last, written, x)


# Masks, which are vectors along one axis. What they select has the mask's chunks, shortened.


def _like_mask(x: Any, mask: Any, axis: int) -> Any:
    return rechunked(x, (*x.chunks[:axis], mask.chunks[0], *x.chunks[axis + 1 :]))


def compress(call: BlockCall, x: Any, mask: Any) -> Any:
    axis = call.params["axis"]
    operands = [(_like_mask(x, mask, axis), range(x.ndim)), (mask, [axis])]
    return on_blocks(call, operands, range(x.ndim), x.dtype, {axis: (math.nan,) * mask.npartitions})


def _decompress(call: BlockCall, block: Any, mask: Any) -> Any:
    selected = np.count_nonzero(mask)
    if block.shape[call.params["axis"]] != selected:
        raise needs_lengths(f"writing a chunk of shape {block.shape} to {selected} places")
    return call(block, mask)


def decompress(call: BlockCall, x: Any, mask: Any) -> Any:
    axis = call.params["axis"]
    if is_known(x.chunks[axis]) or x.numblocks[axis] != mask.npartitions:
        raise needs_lengths("writing an array through a mask")
    # Their chunks pair up but differ in length, so both are given the same nominal ones.
    steps = (2,) * mask.npartitions
    chunks = (*x.chunks[:axis], steps, *x.chunks[axis + 1 :])
    operands = [
        (da.Array(x.dask, x.name, chunks, meta=x._meta), range(x.ndim)),
        (da.Array(mask.dask, mask.name, (steps,), meta=mask._meta), [axis]),
    ]
    function = functools.partial(_decompress, call)
    return on_blocks(function, operands, range(x.ndim), x.dtype, {axis: mask.chunks[0]})
