"""Primitives that read and write by index.

A write takes ``inplace``: the caller's promise that nothing else refers to the target, so that
its memory may be reused. The value written has the target's dtype and broadcasts to the region.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core import keys
from arraygrad._core.cotangents import Handover, Patch
from arraygrad._core.keys import Key
from arraygrad._core.large import LARGE, add_cotangent
from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Function, Rule, like_first
from arraygrad._core.traits import ARRAY_FUNCTION, MOVE, REINDEXING, Form, LinearIn, Memory
from arraygrad._core.value import Params, Shape, Spec, Value, device_of
from arraygrad._devices.base import Backend, index_error
from arraygrad._ops.batch_axes import align_batch, batch_all, batch_size
from arraygrad._ops.elementwise import remainder, where
from arraygrad._ops.fitting import cast, expand, widened
from arraygrad._ops.guarded import compact
from arraygrad._ops.kinds import General, Linear
from arraygrad._ops.shapes import constant, copy, iota, move_axis, reshaped

_WRITE = ARRAY_FUNCTION.but(linear=LinearIn({0, 1}), memory=Memory.WRITES)


def _writable(x: Any, inplace: bool) -> Any:
    return x if inplace and type(x) is np.ndarray else copy.numpy(x)


def _zero(like: Value) -> Value:
    return np.zeros((), like.dtype)


def _with_batch_axis(target: Value, batched: bool, size: int, inplace: bool) -> tuple[Value, bool]:
    return (target, inplace) if batched else (expand(target, (size, *target.shape)), False)


# Basic indices

index: Linear = Linear(
    "index",
    lambda x, *, key: x[key],
    portable=lambda backend, x, *, key: backend.read_slice(x, key),
    infer=lambda x, *, key: Spec(keys.result_shape(key), x.dtype),
    transposes=[lambda g, *, key: Patch(lambda sum: _add_to_slice(sum, g, key))],
    batch=lambda args, batched, *, key: index(*args, key=(*keys.whole(args[0].shape[:1]), *key)),
    traits=REINDEXING,
)


def _add_to_slice(sum: Value, g: Value, key: Key) -> Value:
    if type(sum) is np.ndarray is type(g) and g.size >= LARGE:
        add_cotangent(sum[key], g)
        return sum
    return accumulate(sum, g, key=key, inplace=True)


def take_slice(x: Value, axis: int, part: int | slice) -> Value:
    """``x[..., part, ...]`` along a non-negative axis."""
    return index(x, key=keys.along(x.shape, axis, part))


def flipped(x: Value, axis: int) -> Value:
    return take_slice(x, axis, slice(None, None, -1))


def _copy_of_slice(g: Value, *, key: Key) -> Value:
    part = index(g, key=key)
    is_scalar = isinstance(part, np.generic)
    return part if is_scalar else copy(part)


def _numpy_assign(x: Any, value: Any, *, key: Key, inplace: bool = False) -> Any:
    x = _writable(x, inplace)
    x[key] = value
    return x


def _numpy_accumulate(x: Any, value: Any, *, key: Key, inplace: bool = False) -> Any:
    x = _writable(x, inplace)
    x[key] += value
    return x


def _slice_write(name: str, numpy: Function, method: str, target_rule: Function) -> Linear:
    def portable(backend: Backend, x: Any, value: Any, *, key: Key, inplace: bool = False) -> Any:
        value = backend.xp.broadcast_to(value, keys.result_shape(key))
        return getattr(backend, method)(x if inplace else backend.copy(x), key, value)

    def batch(
        args: Sequence[Value], batched: Sequence[bool], *, key: Key, inplace: bool = False
    ) -> Value:
        size = batch_size(args, batched)
        x, inplace = _with_batch_axis(args[0], batched[0], size, inplace)
        value = align_batch(args[1], len(keys.result_shape(key))) if batched[1] else args[1]
        return primitive(x, value, key=(*keys.whole((size,)), *key), inplace=inplace)

    rules = [target_rule, _copy_of_slice]
    primitive = Linear(
        name,
        numpy,
        portable=portable,
        infer=like_first,
        transposes=rules,
        batch=batch,
        traits=_WRITE.but(form=Form.UPDATE, moves_data=name == "assign"),
    )
    return primitive


assign: Linear = _slice_write(
    "assign",
    _numpy_assign,
    "write_slice",
    lambda g, *, key: Handover(lambda own: assign(own, _zero(own), key=key, inplace=True)),
)
accumulate: Linear = _slice_write(
    "accumulate", _numpy_accumulate, "add_to_slice", lambda g: Handover()
)

# Integer arrays. They have one shape and index consecutive axes, starting at `axis`. With
# ``checked`` they are known to be in range, so that the host need not wait for a look at them.


class _Indexed(Linear):
    """A primitive with index arrays, whose `transposes` are made from the value of ``checked``."""

    def __init__(self, name: str, numpy: Function, *, transposes: Function, **rest: Any) -> None:
        super().__init__(name, numpy, transposes=transposes(False), **rest)
        rules = transposes(True)
        self._checked_transposes = [Rule(rule, len(rules)) for rule in rules]

    def pullback(self, position: int, args: Sequence[Value], params: Params) -> Rule | None:
        # The forward pass has looked at the indices, unless jit drops it for being unused.
        if params.get("checked") or current_trace() is None:
            return self._checked_transposes[position]
        return super().pullback(position, args, params)


def gathered_shape(shape: Shape, indices: Sequence[Value], axis: int) -> Shape:
    return (*shape[:axis], *indices[0].shape, *shape[axis + len(indices) :])


def _numpy_key(indices: Sequence[Any], axis: int) -> tuple[Any, ...]:
    return (*(slice(None),) * axis, *map(np.asarray, indices))


def _numpy_gather(x: Any, *indices: Any, axis: int, checked: bool = False) -> Any:
    if len(indices) == 1 and x.flags.c_contiguous and x.size:
        return x.take(indices[0], axis)
    result = x[_numpy_key(indices, axis)]
    return result if indices[0].ndim else result.copy()


def _portable_gather(
    backend: Backend, x: Any, *indices: Any, axis: int, checked: bool = False
) -> Any:
    if not checked:
        backend.check_indices(indices, x.shape, axis)
    return backend.gather(x, indices, axis)


def _batch_indices(indices: Sequence[Value], batched: Sequence[bool]) -> list[Value]:
    """Batched indices, behind one more that picks each example's own part of the array."""
    indices = batch_all(indices, batched)
    shape = indices[0].shape
    rows = constant(np.arange(shape[0]), like=indices[0])
    return [expand(align_batch(rows, len(shape) - 1), shape), *indices]


def _add_at(sum: Value, g: Value, indices: Sequence[Value], axis: int, checked: bool) -> Value:
    total = scatter_add(
        widened(sum), widened(g), *indices, axis=axis, inplace=True, checked=checked
    )
    return cast(total, sum.dtype)


def _batch_gather(
    args: Sequence[Value], batched: Sequence[bool], *, axis: int, checked: bool = False
) -> Value:
    x, *indices = args
    if not any(batched[1:]):
        return gather(x, *indices, axis=axis + 1, checked=checked)
    if batched[0]:
        x, indices = move_axis(x, 0, axis), _batch_indices(indices, batched[1:])
    else:
        indices = batch_all(indices, batched[1:])
    return move_axis(gather(x, *indices, axis=axis, checked=checked), axis, 0)


gather: Linear = _Indexed(
    "gather",
    _numpy_gather,
    portable=_portable_gather,
    infer=lambda x, *indices, axis, checked=False: Spec(
        gathered_shape(x.shape, indices, axis), x.dtype
    ),
    transposes=lambda checked: [
        lambda g, *rest, axis: Patch(lambda sum: _add_at(sum, g, rest, axis, checked))
    ],
    batch=_batch_gather,
    traits=MOVE.but(checks_indices_from=1),
)


def along_axis(shape: Shape, indices: Value, axis: int) -> list[Value]:
    """An index array for each axis of `shape`: `indices` on `axis`, every position elsewhere."""
    grid = np.broadcast_shapes((*shape[:axis], 1, *shape[axis + 1 :]), indices.shape)
    device = device_of(indices)
    return [
        expand(indices if k == axis else iota(size, device, len(shape) - k - 1), grid)
        for k, size in enumerate(shape)
    ]


def take_along_axis(x: Value, indices: Value, axis: int, *, checked: bool = False) -> Value:
    return gather(x, *along_axis(x.shape, indices, axis), axis=0, checked=checked)


def _last_occurrence(xp: Any, positions: Any) -> Any:
    order = xp.argsort(positions, stable=True)
    return xp.take(order, xp.searchsorted(xp.take(positions, order), positions, side="right") - 1)


def _batch_last_occurrence(args: Sequence[Value], batched: Sequence[bool], *, size: int) -> Value:
    rows, count = args[0].shape
    row = constant(np.arange(rows)[:, None], like=args[0])
    flat = last_occurrence(reshaped(args[0] + row * size, (rows * count,)), size=rows * size)
    return reshaped(flat, (rows, count)) - row * count


#: For each entry of a vector of positions below `size`, where that position last occurs.
last_occurrence: General = General(
    "last_occurrence",
    lambda positions, *, size: _last_occurrence(np, positions),
    portable=lambda backend, positions, *, size: backend.xp.astype(
        _last_occurrence(backend.xp, positions), positions.dtype
    ),
    infer=like_first,
    batch=_batch_last_occurrence,
    traits=ARRAY_FUNCTION.but(form=Form.LINES),
)


def _surviving_cotangent(g: Value, rest: Sequence[Value], axis: int, checked: bool) -> Value:
    """The cotangent of a scattered value: of writes to one place, only the last has any effect."""
    picked = gather(g, *rest, axis=axis, checked=checked)
    count = rest[0].size
    if count < 2:
        return picked
    size = g.shape[axis]
    positions = remainder(rest[0], size)
    for indices, length in zip(rest[1:], g.shape[axis + 1 :]):
        positions, size = remainder(indices, length) + positions * length, size * length
    last = last_occurrence(reshaped(positions, (count,)), size=size)
    survives = last == constant(np.arange(count), like=g)
    trailing = (1,) * (g.ndim - axis - len(rest))
    return where(reshaped(survives, (*rest[0].shape, *trailing)), picked, 0.0)


def _numpy_scatter(
    x: Any, value: Any, *indices: Any, axis: int, inplace: bool = False, checked: bool = False
) -> Any:
    x = _writable(x, inplace)
    # NumPy writes in the memory order of the indices, and the last write has to win.
    x[_numpy_key([np.array(i, order="C", copy=None) for i in indices], axis)] = value
    return x


def _numpy_scatter_add(
    x: Any, value: Any, *indices: Any, axis: int, inplace: bool = False, checked: bool = False
) -> Any:
    x = _writable(x, inplace)
    value = np.broadcast_to(value, gathered_shape(x.shape, indices, axis))
    if x.dtype.char in "fF" and value.size > 256 * x.size:  # Long sums drift in single precision.
        wide = np.promote_types(x.dtype, float)
        x[...] = _numpy_scatter_add(x.astype(wide), value.astype(wide), *indices, axis=axis)
    elif x.ndim > 1 and value.size > 256 and x.flags.c_contiguous:
        # Only on vectors does `at` have a fast loop.
        np.add.at(x.reshape(-1), _flat_targets(x.shape, indices, axis), value.reshape(-1))
    else:
        np.add.at(x, _numpy_key(indices, axis), value)
    return x


def _row_elements(rows: Any, length: int) -> Any:
    """The flat position of each element of the rows that a column of numbers names."""
    starts = rows * length
    if length > 4:
        return starts + np.arange(length)
    # NumPy would start its inner loop anew for each short row.
    positions = np.empty((len(rows), length), np.intp)
    for k in range(length):
        np.add(starts[:, 0], k, out=positions[:, k])
    return positions


def _flat_targets(shape: Shape, indices: Sequence[Any], axis: int) -> Any:
    """Where each element that `gather` reads lies in row-major memory."""
    end = axis + len(indices)
    positions: Any = 0
    for k, given in enumerate(indices, axis):
        index = np.asarray(compact(given), np.intp)
        low, high = index.min(), index.max()
        if low < -shape[k] or high >= shape[k]:
            raise index_error(low if low < -shape[k] else high, k, shape[k])
        positions = positions * shape[k] + (index % shape[k] if low < 0 else index)
    positions = np.broadcast_to(positions, indices[0].shape).reshape(-1, 1)
    outer, indexed, inner = map(math.prod, (shape[:axis], shape[axis:end], shape[end:]))
    targets = positions if inner == 1 else _row_elements(positions, inner)
    if outer > 1:
        targets = np.arange(outer).reshape(-1, 1, 1) * (indexed * inner) + targets
    return targets.reshape(-1)


def _winning_values(backend: Backend, x: Any, value: Any, indices: Sequence[Any], axis: int) -> Any:
    """`value` with every write to one place bringing the last of them."""
    xp = backend.xp
    positions = backend.flat_positions(x.shape, indices, axis)
    if positions.shape[0] < 2:
        return value
    flat = xp.reshape(value, (*x.shape[:axis], positions.shape[0], *x.shape[axis + len(indices) :]))
    return xp.reshape(xp.take(flat, _last_occurrence(xp, positions), axis=axis), value.shape)


def _array_write(name: str, numpy: Function, transposes: Function) -> Linear:
    def portable(
        backend: Backend,
        x: Any,
        value: Any,
        *indices: Any,
        axis: int,
        inplace: bool = False,
        checked: bool = False,
    ) -> Any:
        if not checked:
            backend.check_indices(indices, x.shape, axis)
        value = backend.xp.broadcast_to(value, gathered_shape(x.shape, indices, axis))
        if name == "scatter":
            value = _winning_values(backend, x, value, indices, axis)
        return getattr(backend, name)(x if inplace else backend.copy(x), indices, axis, value)

    def batch(
        args: Sequence[Value],
        batched: Sequence[bool],
        *,
        axis: int,
        inplace: bool = False,
        checked: bool = False,
    ) -> Value:
        size = batch_size(args, batched)
        x, inplace = _with_batch_axis(args[0], batched[0], size, inplace)
        value, *indices = args[1:]
        ndim = x.ndim - 1 - len(indices) + indices[0].ndim - batched[2]
        if batched[1]:
            value = align_batch(value, ndim)
        if not any(batched[2:]):
            return primitive(x, value, *indices, axis=axis + 1, inplace=inplace, checked=checked)
        x, indices = move_axis(x, 0, axis), _batch_indices(indices, batched[2:])
        value = move_axis(reshaped(value, (1,) * (ndim + 1 - value.ndim) + value.shape), 0, axis)
        written = primitive(x, value, *indices, axis=axis, inplace=inplace, checked=checked)
        return move_axis(written, axis, 0)

    primitive = _Indexed(
        name,
        numpy,
        portable=portable,
        infer=like_first,
        transposes=transposes,
        batch=batch,
        traits=_WRITE.but(checks_indices_from=2, moves_data=name == "scatter"),
    )
    return primitive


scatter: Linear = _array_write(
    "scatter",
    _numpy_scatter,
    lambda checked: [
        lambda g, *rest, axis: Handover(
            lambda own: scatter(own, _zero(own), *rest, axis=axis, inplace=True, checked=checked)
        ),
        lambda g, *rest, axis: _surviving_cotangent(g, rest, axis, checked),
    ],
)
scatter_add: Linear = _array_write(
    "scatter_add",
    _numpy_scatter_add,
    lambda checked: [
        lambda g: Handover(),
        lambda g, *rest, axis: gather(g, *rest, axis=axis, checked=checked),
    ],
)
