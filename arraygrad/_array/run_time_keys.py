"""Keys whose integers, bounds or masks are known only when a compiled or mapped function runs."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._array.conditions import decide, is_at_hand
from arraygrad._array.handle import Handle, read
from arraygrad._array.steps import Gather, Masked, Slice, Step, Window
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Shape, Tracer, Value, device_of, layers, stop_gradient, to_host
from arraygrad._devices import keys
from arraygrad._devices.base import Device
from arraygrad._devices.lengths import has_unknown
from arraygrad._errors import calling_line
from arraygrad._graph.arithmetic import constant_difference
from arraygrad._graph.selections import Selection, labelled, selection_of
from arraygrad._graph.tracing import Traced
from arraygrad._ops import reductions
from arraygrad._ops.elementwise import floor_divide, maximum, minimum, remainder, where
from arraygrad._ops.fitting import cast
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.logic import bitwise_invert
from arraygrad._ops.masks import compress
from arraygrad._ops.ordering import argsort
from arraygrad._ops.shapes import index_dtype, iota, reshaped, to_device
from arraygrad._ops.windows import Run

_LENGTH = "the length of a selection"


def varies(value: Any) -> bool:
    """Whether a value may differ between calls or examples."""
    return any(
        layer.dynamic if type(layer) is Traced else not layer.level.differentiates
        for layer in layers(value)
    )


def may_pad(value: Value) -> bool:
    """Whether the length that `value` decides can be left open. Otherwise it is one more branch."""
    trace = current_trace()
    return type(value) is Traced and trace is not None and trace.may_take(calling_line())


def true_positions(mask: Value, purpose: str) -> Sequence[Any]:
    """``np.nonzero``."""
    mask = stop_gradient(mask)
    if not varies(mask):
        return np.nonzero(to_host(mask, purpose))
    flat, device = reshaped(mask, (mask.size,)), device_of(mask)
    if not has_unknown(mask.shape) and mask.size and may_pad(mask):
        positions = compress(iota(mask.size, device), flat, axis=0)
    else:
        count = reductions.sum(cast(flat, index_dtype(device)), axes=(0,), keepdims=False)
        positions = take_slice(
            argsort(bitwise_invert(flat), axis=0), 0, slice(decide(count, _LENGTH))
        )
    found = []
    for size in mask.shape[:0:-1]:
        found.append(remainder(positions, size))
        positions = floor_divide(positions, size)
    return [positions, *found[::-1]]


def _bound(given: Any, device: Device) -> Any:
    if not isinstance(given, Handle) or not varies(value := read(given)):
        return given if given is None else operator.index(given)
    if value.ndim or value.dtype.kind not in "iub":
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    return cast(to_device(stop_gradient(value), device), index_dtype(device))


def has_run_time_bounds(part: Any) -> bool:
    return type(part) is slice and any(
        isinstance(end, Handle) and not is_at_hand(value := read(end)) and varies(value)
        for end in (part.start, part.stop)
    )


def _clipped(end: Any, size: Any, step: int, default: Any) -> Any:
    """One end of a slice, as ``slice.indices`` gives it."""
    if end is None:
        return default
    lowest, highest = (0, size) if step > 0 else (-1, size - 1)
    if type(end) is int:
        if type(size) is int:
            return max(end + size, lowest) if end < 0 else min(end, highest)
        return maximum(size + end, lowest) if end < 0 else minimum(highest, end)
    return where(end < 0, maximum(end + size, lowest), minimum(end, highest))


def _as_run(start: Any, stop: Any, step: int, size: int) -> Run | None:
    """The slice, if its bounds move together and this run does not clip them."""
    is_moving = isinstance(start, Tracer) and isinstance(stop, Tracer)
    if step < 0 or not is_moving or (width := constant_difference(stop, start)) is None:
        return None
    trace = current_trace()
    if trace is not None and not trace.decides_freely:
        # If it is clipped after all, the run fails, and the next trace goes without this.
        is_inside = trace.may_take(calling_line())
    else:
        is_inside = decide((start >= 0) & (stop <= size), "a slice")
    return Run(start, len(range(0, width, step)), step) if is_inside and 0 < width <= size else None


def _sliced(part: slice, length: Any, device: Device) -> Any:
    """A `Run`, a `Selection` of the axis' own lanes, or an index array."""
    start, stop = _bound(part.start, device), _bound(part.stop, device)
    step = 1 if part.step is None else operator.index(part.step)
    range(0, 1, step)  # It refuses a step of 0.
    within = selection_of(length)
    if within is None and (run := _as_run(start, stop, step, length)) is not None:
        return run
    size, lanes = (length, length) if within is None else (within.count, within.lanes)
    start = _clipped(start, size, step, 0 if step > 0 else size - 1)
    stop = _clipped(stop, size, step, size if step > 0 else -1)
    distance = stop - start if step > 0 else start - stop
    count = maximum(distance if abs(step) == 1 else floor_divide(distance - 1, abs(step)) + 1, 0)
    if not lanes or not may_pad(count):
        return iota(decide(count, _LENGTH), device) * step + start
    if step == 1 and within is None:
        return Selection.interval(start, count, lanes, calling_line())
    first = Selection.interval(0, count, -(-lanes // abs(step)), calling_line())
    return labelled(first.ranks * step + start, (first.length,))


def run_time_steps(parts: Sequence[Any], shape: Shape, device: Device) -> list[Step]:
    """The steps for a basic key. Its integers may be values, and its bounds Arrays."""
    count = sum(part is not None and part is not ... for part in parts)
    if count > len(shape):
        raise keys.too_many_indices(len(shape), count)
    at = next((k for k, part in enumerate(parts) if part is ...), len(parts))
    parts = [*parts[:at], *[slice(None)] * (len(shape) - count), *parts[at + 1 :]]
    window: list[Any] = []
    later: list[tuple[int, Any]] = []  # By their axis in the window.
    for part, length in zip((part for part in parts if part is not None), shape):
        is_open = selection_of(length) is not None
        if type(part) is slice and (has_run_time_bounds(part) or is_open):
            is_whole = part.start is None and part.stop is None and part.step in (None, 1)
            part = slice(None) if is_whole else _sliced(part, length, device)
        elif type(part) is int and is_open:
            part = to_device(np.asarray(part, index_dtype(device)), device)
        elif type(part) not in (int, slice):
            part = cast(to_device(part, device), index_dtype(device))
        if type(part) is Run and has_unknown(shape):
            part = iota(part.length, device) * part.step + part.start
        is_index = not isinstance(part, int | slice | Run | Selection)
        if type(part) is Selection or (is_index and (part.ndim or has_unknown(shape))):
            later.append((sum(isinstance(p, slice | Run) for p in window), part))
            part = slice(None)
        window.append(part)
    steps: list[Step] = [Window.of(window, shape)]
    for axis, part in reversed(later):
        before = steps[-1].shape
        if type(part) is Selection:
            steps.append(
                Masked([part.mask], axis, (*before[:axis], part.length, *before[axis + 1 :]))
            )
        else:
            steps.append(Gather([part], axis, (*before[:axis], *part.shape, *before[axis + 1 :])))
    if any(part is None for part in parts):
        kept = [None if p is None else slice(None) for p in parts if p is None or type(p) is slice]
        steps.append(Slice.of(keys.normalize(kept, steps[-1].shape)))
    is_idle = type(steps[0]) is Slice and steps[0].key == keys.whole(shape)
    return steps[1:] if is_idle and len(steps) > 1 else steps
