"""Windows along one axis, `hop` apart. The places within a window make a new last axis."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arraygrad._core.mode import current_trace
from arraygrad._core.traits import LINEAR_MAP, MOVE, Memory
from arraygrad._core.value import Shape, Spec, Value, device_of
from arraygrad._devices import keys
from arraygrad._ops.correlation import FUSED_SLICES, on_buffers
from arraygrad._ops.fitting import full
from arraygrad._ops.gathering import gather, scatter_add
from arraygrad._ops.indexing import accumulate, take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.kinds import Linear
from arraygrad._ops.shapes import iota, move_axis


def _positions(count: int, size: int, hop: int, like: Value) -> Value:
    return iota(count, device_of(like), 1) * hop + iota(size, device_of(like))


def _windows_shape(shape: Shape, axis: int, size: int, hop: int) -> Shape:
    return (*shape[:axis], (shape[axis] - size) // hop + 1, *shape[axis + 1 :], size)


def _copied_windows(x: Value, *, axis: int, size: int, hop: int) -> Value:
    count = _windows_shape(x.shape, axis, size, hop)[axis]
    if 0 < size <= FUSED_SLICES:
        runs = (slice(k, k + (count - 1) * hop + 1, hop) for k in range(size))
        return stack(*(take_slice(x, axis, run) for run in runs), axis=x.ndim)
    picked = gather(x, _positions(count, size, hop, x), axis=axis, checked=True)
    return move_axis(picked, axis + 1, x.ndim)


def _numpy_windows(x: Any, *, axis: int, size: int, hop: int) -> Any:
    return sliding_window_view(x, size, axis)[(*(slice(None),) * axis, slice(None, None, hop))]


def _overlap_add(g: Value, *, axis: int, hop: int, length: int) -> Value:
    """The sum of the windows, each at its place. It takes a step for each hop or each window."""
    count, size = g.shape[axis], g.shape[-1]
    shape = (*g.shape[:axis], length, *g.shape[axis + 1 : -1])
    result = full(shape, 0, g.dtype, device_of(g))
    g = move_axis(g, g.ndim - 1, axis + 1)
    if type(g) is not np.ndarray and min(count, size) > FUSED_SLICES:
        positions = _positions(count, size, hop, g)
        return scatter_add(result, g, positions, axis=axis, inplace=True, checked=True)
    for k in range(min(count, size)):
        if count < size:
            run, term = slice(k * hop, k * hop + size), take_slice(g, axis, k)
        else:
            run, term = slice(k, k + (count - 1) * hop + 1, hop), take_slice(g, axis + 1, k)
        result = accumulate(result, term, key=keys.along(shape, axis, run), inplace=True)
    return result


_windows: Linear = Linear(
    "windows",
    _numpy_windows,
    portable=on_buffers(_copied_windows),
    infer=lambda x, *, axis, size, hop: Spec(_windows_shape(x.shape, axis, size, hop), x.dtype),
    transposes=[
        lambda g, *, axis, hop, x_shape: _overlapped(g, axis=axis, hop=hop, length=x_shape[axis])
    ],
    batch=lambda args, batched, *, axis, size, hop: windows(args[0], axis + 1, size, hop),
    traits=MOVE.but(memory=Memory.VIEW),
)
_overlapped: Linear = Linear(
    "overlap_add",
    _overlap_add,
    portable=on_buffers(_overlap_add),
    infer=lambda g, *, axis, hop, length: Spec(
        (*g.shape[:axis], length, *g.shape[axis + 1 : -1]), g.dtype
    ),
    transposes=[lambda g, *, axis, hop, x_shape: windows(g, axis, x_shape[-1], hop)],
    batch=lambda args, batched, *, axis, **params: _overlapped(*args, axis=axis + 1, **params),
    traits=LINEAR_MAP,
)


def windows(x: Value, axis: int, size: int, hop: int) -> Value:
    """On NumPy a view. Under jit, slices or indices that fuse with what uses them."""
    is_view = type(x) is np.ndarray or (size and current_trace() is None)
    return (_windows if is_view else _copied_windows)(x, axis=axis, size=size, hop=hop)
