"""Slices whose place is known only at run time, as in ``a[1:-1, j]`` inside a compiled loop.

The window is cut from ``x[key]``, where `key` adds no axes. Each of `moves` narrows one axis of
that to a place which the next of the operands `starts` gives.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraygrad._core.cotangents import Handover, Patch
from arraygrad._core.primitive import Function, like_first
from arraygrad._core.traits import ARRAY_FUNCTION, MOVE, LinearIn, Memory
from arraygrad._core.value import Buffer, Params, Shape, Spec, Value, device_of
from arraygrad._devices import keys
from arraygrad._devices.base import Device
from arraygrad._devices.index_arrays import index_error
from arraygrad._devices.keys import Key
from arraygrad._ops.batch_axes import align_batch, batch_size
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import cast, expand
from arraygrad._ops.gathering import gather, scatter, scatter_add
from arraygrad._ops.indexing import accumulate, assign, index
from arraygrad._ops.kinds import Linear
from arraygrad._ops.shapes import copy, index_dtype, iota, reshaped, to_device


class Run(NamedTuple):
    """`length` positions from `start` on. They neither wrap around nor get clipped."""

    start: Value
    length: int
    step: int = 1


class Move(NamedTuple):
    #: An axis of ``x``, for which the key has a slice.
    axis: int
    #: None for one index, which drops the axis and counts from the end if it is negative.
    length: int | None = None
    step: int = 1


Moves: TypeAlias = tuple[Move, ...]


def extent(key: Key, move: Move) -> range:
    """The positions among which `move` chooses."""
    part = key[move.axis]
    assert isinstance(part, slice)
    return keys.as_range(part)


def placed(key: Key, moves: Moves, starts: Sequence[Any]) -> Key:
    """The basic index for these integers."""
    parts = list(key)
    for move, given in zip(moves, starts):
        start, within = int(given), extent(key, move)
        if move.length is None:
            if not -len(within) <= start < len(within):
                raise index_error(start, move.axis, len(within))
            parts[move.axis] = within[start]
            continue
        last = start + move.step * (move.length - 1)
        for end in start, last:
            if not 0 <= end < len(within):
                raise index_error(end, move.axis, len(within))
        step = within.step * move.step
        parts[move.axis] = keys.as_slice(range(within[start], within[last] + step, step))
    return tuple(parts)


def window_shape(key: Key, moves: Moves) -> Shape:
    lengths = {move.axis: move.length for move in moves}
    found = (
        lengths.get(axis, len(keys.as_range(part)))
        for axis, part in enumerate(key)
        if isinstance(part, slice)
    )
    return tuple(length for length in found if length is not None)


def _positions(size: int, within: range, move: Move, start: Value) -> Value:
    """What `move` picks along an axis of `size`, beyond its end where that is an error."""
    if move.length is None:
        if within == range(size):
            return start
        picked = where(start < 0, start + len(within), start)
    else:
        picked = (
            reshaped(start, (*start.shape, 1)) + iota(move.length, device_of(start)) * move.step
        )
    inside = (picked >= 0) & (picked < len(within))
    return where(inside, picked * within.step + within.start, size)


def _index_arrays(x: Value, starts: Sequence[Value], key: Key, moves: Moves) -> list[Value]:
    """The window as index arrays for the leading axes. All `starts` may have a batch axis."""
    device, batch, shape = device_of(x), starts[0].shape, x.shape[x.ndim - len(key) :]
    moving = {move.axis: (move, start) for move, start in zip(moves, starts)}
    whole = keys.whole(shape)
    count = 1 + max(k for k, part in enumerate(key) if k in moving or part != whole[k])
    grid = window_shape(key[:count], moves)
    arrays, remaining = [], len(grid)
    for axis, part in enumerate(key[:count]):
        if axis in moving:
            move, start = moving[axis]
            start = cast(to_device(start, device), index_dtype(device))
            found, lead = _positions(shape[axis], extent(key, move), move, start), batch
        elif isinstance(part, slice):
            found, lead = iota(len(keys.as_range(part)), device) * part.step + part.start, ()
        else:
            found, lead = reshaped(iota(1, device) + part, ()), ()
        own = found.shape[len(lead) :]
        remaining -= len(own)
        before = (1,) * (len(grid) - remaining - len(own))
        found = reshaped(found, (*lead, *before, *own, *(1,) * remaining))
        arrays.append(expand(found, (*batch, *grid)))
    return arrays


class _Window(Linear):
    """`fixed` does the same at a basic index, and `general` at index arrays."""

    def __init__(self, name: str, fixed: Linear, general: Linear, **rest: Any) -> None:
        super().__init__(name, self._numpy, batch=self._batched, **rest)
        self._fixed, self._general = fixed, general
        #: How many operands come before the starts.
        self.arrays = 1 if fixed is index else 2

    def _numpy(self, *args: Any, key: Key, moves: Moves, **inplace: bool) -> Any:
        key = placed(key, moves, args[self.arrays :])
        result = self._fixed.numpy(*args[: self.arrays], key=key, **inplace)
        return result.copy() if self._fixed is index else result

    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        rest = dict(params)
        key, moves, starts = rest.pop("key"), rest.pop("moves"), args[self.arrays :]
        arrays = [to_device(array, device) for array in args[: self.arrays]]
        if Buffer in map(type, starts):
            indices = _index_arrays(arrays[0], starts, key, moves)
            return self._general(*arrays, *indices, axis=0, **rest)
        result = self._fixed(*arrays, key=placed(key, moves, starts), **rest)
        return copy(result) if self._fixed is index else result

    def _batched(
        self, args: Sequence[Value], batched: Sequence[bool], *, key: Key, moves: Moves, **_: bool
    ) -> Value:
        size, count = batch_size(args, batched), self.arrays
        arrays, starts = list(args[:count]), args[count:]
        if count == 2:
            if not batched[0]:
                arrays[0] = expand(arrays[0], (size, *arrays[0].shape))
            if batched[1]:
                arrays[1] = align_batch(arrays[1], len(window_shape(key, moves)))
        if not any(batched[count:]):
            moved = tuple(move._replace(axis=move.axis + 1) for move in moves)
            return self(*arrays, *starts, key=(*keys.whole((size,)), *key), moves=moved)
        indices = _index_arrays(arrays[0], [expand(s, (size,)) for s in starts], key, moves)
        if arrays[0].ndim > len(key):
            rows = iota(size, device_of(arrays[0]), indices[0].ndim - 1)
            indices.insert(0, expand(rows, indices[0].shape))
        return self._general(*arrays, *indices, axis=0)


take_window: _Window = _Window(
    "take_window",
    index,
    gather,
    infer=lambda x, *starts, key, moves: Spec(window_shape(key, moves), x.dtype),
    transposes=[
        lambda g, *rest, key, moves: Patch(
            lambda sum: add_to_window(sum, g, *rest, key=key, moves=moves)
        )
    ],
    traits=MOVE.but(checks_indices_from=1),
)


def _write(name: str, fixed: Linear, general: Linear, target_rule: Function) -> _Window:
    return _Window(
        name,
        fixed,
        general,
        infer=like_first,
        transposes=[
            target_rule,
            lambda g, *rest, key, moves: take_window(g, *rest, key=key, moves=moves),
        ],
        traits=ARRAY_FUNCTION.but(
            linear=LinearIn({0, 1}),
            memory=Memory.WRITES,
            checks_indices_from=2,
            moves_data=fixed is assign,
        ),
    )


put_window: _Window = _write(
    "put_window",
    assign,
    scatter,
    lambda g, *rest, key, moves: Handover(
        lambda own: put_window(own, np.zeros((), own.dtype), *rest, key=key, moves=moves)
    ),
)
add_to_window: _Window = _write("add_to_window", accumulate, scatter_add, lambda g: Handover())

Part: TypeAlias = int | slice | Run | Value


def _located(shape: Shape, parts: Sequence[Part]) -> tuple[Key, Moves, list[Value]]:
    fixed: list[Any] = list(parts)
    moves, starts = [], []
    for axis, part in enumerate(parts):
        if isinstance(part, int | slice):
            continue
        fixed[axis] = slice(None)
        if not isinstance(part, Run):
            moves.append(Move(axis))
            starts.append(part)
        elif part.length > 0:
            moves.append(Move(axis, part.length, part.step))
            starts.append(part.start)
        else:
            fixed[axis] = slice(0)
    return keys.normalize(fixed, shape), tuple(moves), starts


def read_window(x: Value, parts: Sequence[Part]) -> Value:
    """``x[parts]``, where an index may be an integer value of no axes, and a slice a `Run`."""
    key, moves, starts = _located(x.shape, parts)
    return take_window(x, *starts, key=key, moves=moves) if moves else index(x, key=key)


def write_window(x: Value, parts: Sequence[Part], value: Value) -> Value:
    """`x` after ``x[parts] = value``, for a `value` of its dtype."""
    key, moves, starts = _located(x.shape, parts)
    return (
        put_window(x, value, *starts, key=key, moves=moves) if moves else assign(x, value, key=key)
    )
