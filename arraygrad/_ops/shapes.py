"""Primitives that create, rearrange, copy, convert and move arrays."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from arraygrad._core import large
from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Primitive, like_first
from arraygrad._core.traits import ARRAY_FUNCTION, LINEAR_MAP, MOVE, REINDEXING, Form, Memory
from arraygrad._core.value import (
    DType,
    Params,
    Shape,
    Spec,
    Value,
    ValueLike,
    box,
    device_of,
    unbox,
)
from arraygrad._devices.base import Backend, Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._devices.transfer import moved
from arraygrad._ops import thresholds
from arraygrad._ops.batch_axes import align_batch
from arraygrad._ops.kinds import Linear, identity


def _numpy_full(*, shape: Shape, fill: complex, dtype: DType, device: Device) -> Any:
    return large.filled(shape, fill, dtype)


def _portable_full(
    backend: Backend, *, shape: Shape, fill: complex, dtype: DType, device: Device
) -> Any:
    return backend.xp.full(
        shape,
        np.asarray(fill, dtype).item(),
        dtype=backend.native_dtype(dtype),
        device=backend.placement(device),
    )


class _Full(Primitive):
    def result_device(self, device: Device, params: Params) -> Device:
        return params["device"]


_Full(
    "full",
    _numpy_full,
    infer=lambda *, shape, fill, dtype, device: Spec(shape, dtype),
    portable=_portable_full,
    traits=ARRAY_FUNCTION.but(form=Form.FILL),
)

copy: Linear = Linear(
    "copy",
    large.copied,
    portable=lambda backend, x: backend.copy(x),
    infer=like_first,
    transposes=[identity],
    batch=lambda args, batched: copy(*args),
    traits=MOVE,
)

astype: Linear = Linear(
    "astype",
    lambda x, *, dtype: x.astype(dtype),
    portable=lambda backend, x, *, dtype: backend.xp.astype(x, backend.native_dtype(dtype)),
    infer=lambda x, *, dtype: Spec(x.shape, dtype),
    transposes=[identity],
    batch=lambda args, batched, *, dtype: astype(*args, dtype=dtype),
    traits=LINEAR_MAP.but(form=Form.CAST),
)
astype.on_threshold = thresholds.of_cast

reshape: Linear = Linear(
    "reshape",
    lambda x, *, shape: x.reshape(shape),
    portable=lambda backend, x, *, shape: backend.xp.reshape(x, shape),
    infer=lambda x, *, shape: Spec(shape, x.dtype),
    transposes=[lambda g, *, x_shape: reshape(g, shape=x_shape)],
    batch=lambda args, batched, *, shape: reshape(*args, shape=(args[0].shape[0], *shape)),
    traits=REINDEXING,
)


def inverse_permutation(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


permute: Linear = Linear(
    "permute",
    lambda x, *, axes: x.transpose(axes),
    portable=lambda backend, x, *, axes: backend.xp.permute_dims(x, axes),
    infer=lambda x, *, axes: Spec(tuple(x.shape[axis] for axis in axes), x.dtype),
    transposes=[lambda g, *, axes: permute(g, axes=inverse_permutation(axes))],
    batch=lambda args, batched, *, axes: permute(*args, axes=(0, *(a + 1 for a in axes))),
    traits=REINDEXING,
)


def _numpy_broadcast(x: Any, *, shape: Shape) -> Any:
    if x.ndim:
        return np.broadcast_to(x, shape)
    # The cotangent of every full sum comes this way, at a tenth of broadcast_to's cost.
    view = np.ndarray(shape, x.dtype, np.asarray(x), 0, (0,) * len(shape))
    view.setflags(write=False)
    return view


broadcast_to: Linear = Linear(
    "broadcast_to",
    _numpy_broadcast,
    portable=lambda backend, x, *, shape: backend.xp.broadcast_to(x, shape),
    infer=lambda x, *, shape: Spec(shape, x.dtype),
    transposes=[identity],
    batch=lambda args, batched, *, shape: broadcast_to(
        align_batch(args[0], len(shape)), shape=(args[0].shape[0], *shape)
    ),
    traits=REINDEXING,
)


def reshaped(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else reshape(x, shape=shape)


def permuted(x: Value, axes: tuple[int, ...]) -> Value:
    return x if axes == tuple(range(x.ndim)) else permute(x, axes=axes)


def move_axis(x: Value, source: int, destination: int) -> Value:
    """`x` with one axis moved. Both positions are non-negative."""
    if source == destination:
        return x
    axes = [axis for axis in range(x.ndim) if axis != source]
    axes.insert(destination, source)
    return permute(x, axes=tuple(axes))


def transposed(x: Value) -> Value:
    """`x` with its last two axes swapped."""
    return move_axis(x, x.ndim - 1, x.ndim - 2)


def _transfer(x: Value, *, source: Device, target: Device) -> Value:
    return box(moved(unbox(x), source, target), target)


class _Transfer(Linear):
    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        return _transfer(*args, **params)

    def result_device(self, device: Device, params: Params) -> Device:
        return params["target"]


transfer: Linear = _Transfer(
    "transfer",
    _transfer,
    infer=lambda x, *, source, target: Spec(x.shape, target._backend.narrow(x.dtype, target)),
    transposes=[lambda g, *, source, target: transfer(g, source=target, target=source)],
    batch=lambda args, batched, **params: transfer(*args, **params),
    traits=MOVE.but(memory=Memory.VIEW),
)


_Moved = TypeVar("_Moved", bound=ValueLike)


def to_device(x: _Moved, device: Device) -> _Moved | Value:
    source = device_of(x)
    return x if source is device else transfer(x, source=source, target=device)


def constant(array: Any, like: Value) -> Value:
    """A NumPy array, such as indices that a rule worked out, on the device of `like`."""
    device = device_of(like)
    return array if device is CPU else transfer(array, source=CPU, target=device)


def index_dtype(device: Device | str) -> DType:
    """The dtype of the indices that functions return. NumPy's arrays call their device "cpu"."""
    dtype = np.dtype(np.intp)
    return device._backend.narrow(dtype, device) if isinstance(device, Device) else dtype


def iota(size: int, device: Device, trailing: int = 0) -> Value:
    """The indices below `size`, made on `device`, followed by `trailing` axes of length 1."""
    backend = device._backend
    dtype = backend.native_dtype(index_dtype(device))
    indices = box(backend.xp.arange(size, dtype=dtype, device=backend.placement(device)), device)
    if (trace := current_trace()) is not None:
        indices = trace.literal(indices)  # What is built from it is then fused, not stored.
    return reshaped(indices, (size, *(1,) * trailing))
