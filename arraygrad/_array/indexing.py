"""NumPy's indexing, for reading and writing."""

import functools
import operator
from collections.abc import Sequence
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
from arraygrad._array.key_parsing import (
    BASIC,
    advanced_steps,
    is_scalar_index,
    lazy_mask,
    lone_mask,
    parse_key,
)
from arraygrad._array.operands import as_dtype, common_device, operand
from arraygrad._array.run_time_keys import (
    has_run_time_bounds,
    run_time_steps,
)
from arraygrad._array.steps import Indexed, Path, Slice, Step, Window, extend
from arraygrad._array.writes import broadcastable, write
from arraygrad._core.mode import current_mode
from arraygrad._core.value import DType, Shape, Tracer, Value, device_of
from arraygrad._devices import keys
from arraygrad._devices.lengths import has_unknown, needs_lengths
from arraygrad._graph.arithmetic import is_same
from arraygrad._graph.selections import selections_in
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import expand
from arraygrad._ops.masks import compress, decompress, merged_axes
from arraygrad._ops.shapes import copy, reshaped, to_device


def _read_part(handle: Handle, steps: Sequence[Step]) -> Value:
    root, path = resolve(handle)
    for step in steps:
        path = extend(path, step)
    return suspend(read_path(root, path, detach=True), current_mode())


def _is_concrete_numpy(value: Value, parts: Sequence[Any]) -> bool:
    return type(value) is np.ndarray and all(
        type(part) in BASIC or isinstance(part, np.ndarray | np.generic) for part in parts
    )


def get_item(handle: Handle, key: Any) -> Any:
    """``handle[key]``: a view where NumPy gives one, as a handle, and otherwise a new value."""
    shape = shape_of_handle(handle)
    parts = parse_key(handle, key)
    if _is_steered(key, parts, shape):
        return _steered_item(handle, parts)
    if BASIC.issuperset(map(type, parts)):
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
    if (lone := lazy_mask(parts, shape)) is not None:
        return compress(*merged_axes(read(handle), *lone), axis=lone[1])
    return _read_part(handle, advanced_steps(parts, shape, device_of(peek(handle))))


def _is_steered(key: Any, parts: Sequence[Any], shape: Shape) -> bool:
    """Whether a key is basic, but only a run can tell which elements it means."""
    if BASIC.issuperset(map(type, parts)):
        return any(map(has_run_time_bounds, parts)) or bool(
            has_unknown(shape) and selections_in(shape)
        )
    given = key if type(key) is tuple else (key,)
    return all(type(p) in BASIC or is_scalar_index(g, p) for g, p in zip(given, parts))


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
    parts = parse_key(handle, key)
    device = device_of(target)
    steps: list[Step] = []
    if _is_steered(key, parts, shape):
        steps = run_time_steps(parts, shape, device)
        if _is_view_at(source, handle, steps):
            return
    elif BASIC.issuperset(map(type, parts)):
        steps = [Slice.of(keys.normalize(parts, shape))]
        root, path = locate(handle)
        if _same_place(source, root, extend(path, steps[0])):
            return  # The second half of ``x[key] += y``.
    value = written_value(handle, source)
    if steps:
        pass
    elif _write_by_selecting(handle, parts, value):
        return
    elif (lone := lazy_mask(parts, shape)) is not None:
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
        steps = advanced_steps(parts, shape, device)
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


def _write_by_selecting(handle: Handle, parts: Sequence[Any], value: Value) -> bool:
    """Write through a lone mask with `where`, if the value does not depend on how many it picks."""
    shape = shape_of_handle(handle)
    if (lone := lone_mask(parts, shape)) is None:
        return False
    mask, axis = lone
    trailing = len(shape) - axis - mask.ndim
    if any(size != 1 for size in value.shape[: max(value.ndim - trailing, 0)]):
        return False
    value = broadcastable(value, shape[len(shape) - trailing :])
    mask = reshaped(to_device(mask, device_of(value)), mask.shape + (1,) * trailing)
    write(handle, where(mask, value, read(handle)))
    return True
