"""NumPy's indexing, for reading and writing."""

import functools
import operator
from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from arraygrad._array.conditions import require
from arraygrad._array.handle import (
    Handle,
    Storage,
    dtype_of,
    locate,
    make_view,
    peek,
    read,
    read_path,
    resolve,
    shape_of_handle,
    suspend,
)
from arraygrad._array.operands import array_operand, as_dtype, common_device, is_array, operand
from arraygrad._array.run_time_keys import (
    has_run_time_bounds,
    may_pad,
    run_time_steps,
    true_positions,
    varies,
)
from arraygrad._array.steps import Gather, Indexed, Path, Slice, Step, Window, extend
from arraygrad._array.writes import broadcastable, write
from arraygrad._core import keys
from arraygrad._core.mode import current_mode
from arraygrad._core.value import DType, Shape, Tracer, Value, device_of, is_pending, to_host
from arraygrad._devices.base import Device
from arraygrad._devices.lengths import broadcast_lengths, has_unknown, needs_lengths
from arraygrad._devices.numpy_backend import CPU, NUMPY
from arraygrad._graph.arithmetic import is_same
from arraygrad._graph.selections import selections_in
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import cast, expand
from arraygrad._ops.masks import compress, decompress, merged_axes
from arraygrad._ops.shapes import copy, index_dtype, reshaped, to_device

_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays are "
    "valid indices"
)
_BASIC = frozenset({int, slice, NoneType, EllipsisType})


def _parse_part(part: Any, device: Device) -> Any:
    """An int, slice, None, Ellipsis or array value. Scalars that NumPy takes as ints become so."""
    if type(part) in _BASIC:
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
    if _is_scalar_index(part, value) and not (isinstance(value, Tracer) or is_pending(value)):
        return int(to_host(value, "an index"))
    return value


def _is_scalar_index(part: Any, value: Value) -> bool:
    return isinstance(part, Handle) and not value.ndim and value.dtype.kind != "b"


def _parse(handle: Handle, key: Any) -> list[Any]:
    parts = key if type(key) is tuple else (key,)
    kinds = list(map(type, parts))
    if kinds.count(EllipsisType) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if _BASIC.issuperset(kinds):
        return list(parts)
    device = device_of(peek(handle))
    return [_parse_part(part, device) for part in parts]


def _consumed_axes(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return part.ndim if type(part) not in _BASIC and part.dtype.kind == "b" else 1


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


def _advanced_steps(parts: Sequence[Any], shape: Shape, device: Device) -> list[Step]:
    """The steps for a key that holds arrays: a gather, perhaps after new axes for scalar masks."""
    count = sum(map(_consumed_axes, parts))
    if count > len(shape):
        raise keys.too_many_indices(len(shape), count)
    places = [k for k, part in enumerate(parts) if type(part) is int or type(part) not in _BASIC]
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


def _read_part(handle: Handle, steps: Sequence[Step]) -> Value:
    root, path = resolve(handle)
    for step in steps:
        path = extend(path, step)
    return suspend(read_path(root, path, detach=True), current_mode())


def _is_concrete_numpy(value: Value, parts: Sequence[Any]) -> bool:
    return type(value) is np.ndarray and all(
        type(part) in _BASIC or isinstance(part, np.ndarray | np.generic) for part in parts
    )


def get_item(handle: Handle, key: Any) -> Any:
    """``handle[key]``: a view where NumPy gives one, as a handle, and otherwise a new value."""
    shape = shape_of_handle(handle)
    parts = _parse(handle, key)
    if _is_steered(key, parts, shape):
        return _steered_item(handle, parts)
    if _BASIC.issuperset(map(type, parts)):
        step = Slice.of(keys.normalize(parts, shape))
        if step.shape or ... in parts:
            if handle._link is None and not shape:  # NumPy's scalars have no views.
                handle = handle._of(copy(read(handle)), Storage())
            return make_view(handle, step)
        return _read_part(handle, [step])  # One element is a scalar in NumPy, and so a copy.
    if current_mode() is None and _is_concrete_numpy(peek(handle), parts):
        value = read(handle)
        if type(value) is np.ndarray:
            result = value[tuple(parts)]
            return result.copy() if np.may_share_memory(result, value) else result
    if (lone := _lazy_mask(parts, shape)) is not None:
        return compress(*merged_axes(read(handle), *lone), axis=lone[1])
    return _read_part(handle, _advanced_steps(parts, shape, device_of(peek(handle))))


def _is_steered(key: Any, parts: Sequence[Any], shape: Shape) -> bool:
    """Whether a key is basic, but only a run can tell which elements it means."""
    if _BASIC.issuperset(map(type, parts)):
        return any(map(has_run_time_bounds, parts)) or bool(
            has_unknown(shape) and selections_in(shape)
        )
    given = key if type(key) is tuple else (key,)
    return all(type(p) in _BASIC or _is_scalar_index(g, p) for g, p in zip(given, parts))


def _steered_item(handle: Handle, parts: Sequence[Any]) -> Any:
    steps = run_time_steps(parts, shape_of_handle(handle), device_of(peek(handle)))
    if not steps[-1].shape and not any(part is ... for part in parts):
        return _read_part(handle, steps)
    for step in steps:
        handle = make_view(handle, step)
    read(handle)  # An index out of range raises here, not at some later read.
    return handle


def _same_place(value: Any, root: Handle, path: Path) -> bool:
    return isinstance(value, Handle) and (at := locate(value))[0] is root and at[1] == path


def _is_view_at(value: Any, handle: Handle, steps: Sequence[Step]) -> bool:
    """As `_same_place`, for steps that a run steers."""
    root, path = locate(handle)
    if not isinstance(value, Handle) or (at := locate(value))[0] is not root:
        return False
    path = functools.reduce(extend, steps, path)
    return len(path) == len(at[1]) and all(map(_is_same_step, path, at[1]))


def _is_same_step(a: Any, b: Any) -> bool:
    if not issubclass(type(a), Indexed) or type(a) is not type(b):
        return bool(a == b)
    if type(a) is Window:
        fixed = (
            [getattr(p, "step", p if type(p) is int else None) for p in s.parts] for s in (a, b)
        )
        slices = ([p for p in s.parts if type(p) is slice] for s in (a, b))
        is_alike = a.shape == b.shape and operator.eq(*fixed) and operator.eq(*slices)
    else:
        is_alike = a.axis == b.axis and a.shape == b.shape
    return is_alike and all(map(is_same, a.indices, b.indices))


def set_item(handle: Handle, key: Any, source: Any) -> None:
    """``handle[key] = source``."""
    shape, target = shape_of_handle(handle), peek(handle)
    parts = _parse(handle, key)
    device = device_of(target)
    steps: list[Step] = []
    if _is_steered(key, parts, shape):
        steps = run_time_steps(parts, shape, device)
        if _is_view_at(source, handle, steps):
            return
    elif _BASIC.issuperset(map(type, parts)):
        steps = [Slice.of(keys.normalize(parts, shape))]
        root, path = locate(handle)
        if _same_place(source, root, extend(path, steps[0])):
            return  # The second half of ``x[key] += y``.
    value = written_value(handle, source)
    if steps:
        pass
    elif _write_by_selecting(handle, parts, value):
        return
    elif (lone := _lazy_mask(parts, shape)) is not None:
        old, mask = merged_axes(read(handle), *lone)
        axis = lone[1]
        at = axis - old.ndim
        if value.ndim < -at or not has_unknown([value.shape[at]]):
            raise needs_lengths("writing an array through a mask")
        value = expand(value, (*old.shape[:axis], value.shape[at], *old.shape[axis + 1 :]))
        chosen = reshaped(mask, mask.shape + (1,) * (old.ndim - axis - 1))
        write(handle, reshaped(where(chosen, decompress(value, mask, axis=axis), old), shape))
        return
    else:
        steps = _advanced_steps(parts, shape, device)
    for step in steps[:-1]:
        handle = make_view(handle, step)
    write(handle, value, steps[-1])


def written_value(handle: Handle, source: Any) -> Value:
    """`source` with the dtype and device of the array that it is written into."""
    target = peek(handle)
    values = [operand(source), target]
    device = device_of(target)
    if device_of(values[0]) is not device:
        common_device([source, None], values)
        if device_of(values[0]) is not device and hasattr(values[0], "shape"):
            raise ValueError(
                f"cannot write an array on {device_of(values[0])} into one on {device}"
            )
    value, dtype = values[0], dtype_of(handle)
    if isinstance(value, Tracer) and dtype.kind in "iu" and value.dtype.kind == "f":
        if type(source) is not np.ndarray and getattr(source, "_link", None) is None:
            _require_integral(value, dtype)
    return as_dtype(value, dtype, device)


def _require_integral(value: Value, dtype: DType) -> None:
    """NumPy refuses a scalar that the integers cannot hold, although it converts such an array."""
    if not value.ndim:
        require(value == value, lambda: ValueError("cannot convert float NaN to integer"))
        fits = (value > np.iinfo(dtype).min - 1.0) & (value < np.iinfo(dtype).max + 1.0)
        require(fits, lambda: OverflowError(f"this number is out of bounds for {dtype}"))


def _lone_mask(parts: Sequence[Any], shape: Shape) -> tuple[Value, int] | None:
    """The mask and its first axis, if the key is one mask that fits and takes the rest whole."""
    masks = [k for k, part in enumerate(parts) if type(part) not in _BASIC]
    mask = parts[masks[0]]
    others = [part for part in parts if type(part) in _BASIC]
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


def _lazy_mask(parts: Sequence[Any], shape: Shape) -> tuple[Value, int] | None:
    """As `_lone_mask`, for one whose count is not to be looked at."""
    if (lone := _lone_mask(parts, shape)) is None or not (mask := lone[0]).ndim:
        return None
    return lone if is_pending(mask) or (varies(mask) and mask.size and may_pad(mask)) else None


def _write_by_selecting(handle: Handle, parts: Sequence[Any], value: Value) -> bool:
    """Write through a lone mask with `where`, if the value does not depend on how many it picks."""
    shape = shape_of_handle(handle)
    if (lone := _lone_mask(parts, shape)) is None:
        return False
    mask, axis = lone
    trailing = len(shape) - axis - mask.ndim
    if any(size != 1 for size in value.shape[: max(value.ndim - trailing, 0)]):
        return False
    value = broadcastable(value, shape[len(shape) - trailing :])
    mask = reshaped(to_device(mask, device_of(value)), mask.shape + (1,) * trailing)
    write(handle, where(mask, value, read(handle)))
    return True
