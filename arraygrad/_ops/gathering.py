"""Primitives that read and write through integer arrays. Writes take ``inplace`` as in `indexing`.

The arrays have one shape and index consecutive axes, starting at `axis`. With ``checked`` they are
known to be in range, so that the host need not wait for a look at them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core.cotangents import Handover, Patch
from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Function, Rule, like_first
from arraygrad._core.traits import ARRAY_FUNCTION, MOVE, Form
from arraygrad._core.value import Params, Shape, Spec, Value, device_of
from arraygrad._devices.base import Backend
from arraygrad._devices.index_arrays import flat_positions, index_error
from arraygrad._ops.batch_axes import align_batch, batch_all, batch_size
from arraygrad._ops.elementwise import remainder, where
from arraygrad._ops.fitting import cast, expand, widened
from arraygrad._ops.guarded import compact
from arraygrad._ops.indexing import WRITE, with_batch_axis, writable, zero_of
from arraygrad._ops.kinds import General, Linear
from arraygrad._ops.shapes import constant, iota, move_axis, reshaped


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
    x = writable(x, inplace)
    # NumPy writes in the memory order of the indices, and the last write has to win.
    x[_numpy_key([np.array(i, order="C", copy=None) for i in indices], axis)] = value
    return x


def _numpy_scatter_add(
    x: Any, value: Any, *indices: Any, axis: int, inplace: bool = False, checked: bool = False
) -> Any:
    x = writable(x, inplace)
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
    positions = flat_positions(xp, x.shape, indices, axis)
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
        x, inplace = with_batch_axis(args[0], batched[0], size, inplace)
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
        traits=WRITE.but(checks_indices_from=2, moves_data=name == "scatter"),
    )
    return primitive


scatter: Linear = _array_write(
    "scatter",
    _numpy_scatter,
    lambda checked: [
        lambda g, *rest, axis: Handover(
            lambda own: scatter(own, zero_of(own), *rest, axis=axis, inplace=True, checked=checked)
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


def taken(x: Value, positions: Any) -> Value:
    """The rows of `x` at `positions`, a NumPy array that is known to be in range."""
    return gather(x, constant(positions, like=x), axis=0, checked=True)
