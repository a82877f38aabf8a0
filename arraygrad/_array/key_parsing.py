"""From the key that a user wrote to the steps that it means, with NumPy's errors."""

import operator
from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from arraygrad._array.handle import (
    Handle,
    peek,
)
from arraygrad._array.operands import array_operand, common_device, is_array
from arraygrad._array.run_time_keys import (
    may_pad,
    true_positions,
    varies,
)
from arraygrad._array.steps import Gather, Slice, Step
from arraygrad._core.value import Shape, Tracer, Value, device_of, is_pending, to_host
from arraygrad._devices import keys
from arraygrad._devices.base import Device
from arraygrad._devices.lengths import broadcast_lengths
from arraygrad._devices.numpy_backend import CPU, NUMPY
from arraygrad._ops.fitting import cast, expand
from arraygrad._ops.shapes import index_dtype, reshaped, to_device

_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays are "
    "valid indices"
)
BASIC = frozenset({int, slice, NoneType, EllipsisType})


def _parse_part(part: Any, device: Device) -> Any:
    """An int, slice, None, Ellipsis or array value. Scalars that NumPy takes as ints become so."""
    if type(part) in BASIC:
        return part
    if isinstance(part, np.integer):
        return int(part)
    if not (is_array(part) or isinstance(part, bool | list | tuple | range)):
        if hasattr(part, "__index__"):
            return operator.index(part)
        if not hasattr(type(part), "__array__"):
            raise IndexError(_INVALID)
        part = np.asarray(part)
    value = array_operand(part)
    if not value.size and isinstance(part, list | tuple):
        value = cast(value, np.dtype(np.intp))
    if value.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    if device_of(value) not in (CPU, device):
        common_device([None, None], [value, to_device(np.zeros(1), device)])
    if is_scalar_index(part, value) and not (isinstance(value, Tracer) or is_pending(value)):
        return int(to_host(value, "an index"))
    return value


def is_scalar_index(part: Any, value: Value) -> bool:
    return isinstance(part, Handle) and not value.ndim and value.dtype.kind != "b"


def parse_key(handle: Handle, key: Any) -> list[Any]:
    parts = key if type(key) is tuple else (key,)
    kinds = list(map(type, parts))
    if kinds.count(EllipsisType) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if BASIC.issuperset(kinds):
        return list(parts)
    device = device_of(peek(handle))
    return [_parse_part(part, device) for part in parts]


def _consumed_axes(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return part.ndim if type(part) not in BASIC and part.dtype.kind == "b" else 1


def _check_mask(mask: Value, shape: Shape, axis: int) -> None:
    for k, size in enumerate(mask.shape, axis):
        if size != shape[k] and size:
            raise IndexError(
                f"boolean index did not match indexed array along axis {k}; size of axis is "
                f"{shape[k]} but size of corresponding boolean axis is {size}"
            )


def _check_range(index: Value, axis: int, shape: Shape) -> None:
    if not (isinstance(index, Tracer) or is_pending(index)):
        NUMPY.check_indices([to_host(index, "an index")], shape, axis)


def advanced_steps(parts: Sequence[Any], shape: Shape, device: Device) -> list[Step]:
    """The steps for a key that holds arrays: a gather, perhaps after new axes for scalar masks."""
    count = sum(map(_consumed_axes, parts))
    if count > len(shape):
        raise keys.too_many_indices(len(shape), count)
    places = [k for k, part in enumerate(parts) if type(part) is int or type(part) not in BASIC]
    adjacent = places[-1] - places[0] + 1 == len(places)
    if not any(part is ... for part in parts):
        parts = [*parts, ...]
    entries: list[Any] = []  # None, a range or an index array, for each axis of the lifted array
    lift: list[Any] = []
    axis = 0
    for part in parts:
        span = len(shape) - count if part is ... else _consumed_axes(part)
        if part is None:
            entries.append(None)
        elif part is ...:
            entries += map(range, shape[axis : axis + span])
        elif type(part) is slice:
            entries.append(range(shape[axis])[part])
        elif type(part) is int:
            entries.append(np.asarray(keys.along(shape, axis, part)[axis]))
        elif part.dtype.kind == "b":
            _check_mask(part, shape, axis)
            entries += true_positions(reshaped(part, part.shape or (1,)), "indexing with a mask")
            lift += [] if span else [None]
        else:
            entries.append(part)
        lift += keys.whole(shape[axis : axis + span])
        axis += span
    steps: list[Step] = [Slice.of(tuple(lift))] if None in lift else []
    return [*steps, _gather(entries, steps[0].shape if steps else shape, adjacent, device)]


def _gather(entries: Sequence[Any], shape: Shape, adjacent: bool, device: Device) -> Gather:
    arrays = [k for k, e in enumerate(entries) if e is not None and type(e) is not range]
    try:
        joint = broadcast_lengths(*(entries[k].shape for k in arrays))
    except ValueError:
        shapes = " ".join(str(entries[k].shape) for k in arrays)
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None
    # The axes of the result, in order; the first array stands for all of them.
    order = [k for k in range(len(entries)) if k not in arrays[1:]]
    if not adjacent:
        order.insert(0, order.pop(order.index(arrays[0])))

    def sizes(k: int) -> Shape:
        return joint if k in arrays else (1,) if entries[k] is None else (len(entries[k]),)

    # Whole axes at either end need no index array.
    real = [k for k, entry in enumerate(entries) if entry is not None]
    whole = [k not in arrays and entries[k] == range(size) for k, size in zip(real, shape)]
    first = whole.index(False) if adjacent else 0
    indexed = real[first : len(real) - whole[::-1].index(False)]
    slots = [k for k in order if k in indexed]
    grid = sum(map(sizes, slots), ())
    if 0 in grid and 0 not in joint:  # No index is left for the read to find fault with.
        for k in arrays:
            _check_range(entries[k], real.index(k), shape)
    dtype = index_dtype(device)
    indices = []
    for k in indexed:
        entry = entries[k]
        index = entry if k in arrays else np.arange(entry.start, entry.stop, entry.step)
        later = slots[slots.index(arrays[0] if k in arrays else k) + 1 :]
        index = reshaped(index, index.shape + (1,) * len(sum(map(sizes, later), ())))
        indices.append(expand(cast(to_device(index, device), dtype), grid))
    return Gather(indices, first, sum(map(sizes, order), ()))


def lone_mask(parts: Sequence[Any], shape: Shape) -> tuple[Value, int] | None:
    """The mask and its first axis, if the key is one mask that fits and takes the rest whole."""
    masks = [k for k, part in enumerate(parts) if type(part) not in BASIC]
    mask = parts[masks[0]]
    others = [part for part in parts if type(part) in BASIC]
    if len(masks) > 1 or mask.dtype.kind != "b" or any(p not in (slice(None), ...) for p in others):
        return None
    before = parts[: masks[0]]
    axis = len(shape) - mask.ndim - len(parts[masks[0] + 1 :]) if ... in before else len(before)
    if (
        len(others) - others.count(...) + mask.ndim > len(shape)
        or mask.shape != shape[axis : axis + mask.ndim]
    ):
        return None
    return mask, axis


def lazy_mask(parts: Sequence[Any], shape: Shape) -> tuple[Value, int] | None:
    """As `lone_mask`, for one whose count is not to be looked at."""
    if (lone := lone_mask(parts, shape)) is None or not (mask := lone[0]).ndim:
        return None
    return lone if is_pending(mask) or (varies(mask) and mask.size and may_pad(mask)) else None
