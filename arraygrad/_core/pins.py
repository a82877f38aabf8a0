"""Keeping saved values safe from later writes to memory that users can reach.

A small buffer is copied when it is saved. A large one is pinned: a write through arraygrad first
gives the pin its own copy, and a spot check catches writes behind our back.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from arraygrad._core.value import Buffer, Tracer, Value, box, device_of, unbox

COPY_LIMIT = 64 * 1024
_SPOTS = 64

#: How many writes to raw memory have gone through arraygrad.
writes = 0


def writable_buffers(value: Value) -> Iterator[Value]:
    """The arrays inside `value` that can be written to."""
    if isinstance(value, Tracer):
        for part in value.parts():
            yield from writable_buffers(part)
    elif type(value) is np.ndarray or (type(value) is Buffer and value.device._backend.mutable):
        yield value


def map_buffers(function: Callable[[Value], Value], value: Value) -> Value:
    """`value` with its writable arrays replaced. No level records this."""
    if isinstance(value, Tracer):
        parts = value.parts()
        return value.with_parts(*(map_buffers(function, p) for p in parts)) if parts else value
    return function(value) if any(True for _ in writable_buffers(value)) else value


def copy_buffer(buffer: Value) -> Value:
    device = device_of(buffer)
    return box(device._backend.copy(unbox(buffer)), device)


def is_small(buffer: Value) -> bool:
    return buffer.size * buffer.dtype.itemsize <= COPY_LIMIT


@functools.lru_cache(maxsize=64)
def _spots(size: int) -> np.ndarray[Any, Any]:
    # Golden-ratio steps never fall in line with the rows of a matrix.
    inner = (np.arange(_SPOTS - 1) * 0.6180339887498949 % 1 * size).astype(np.intp)
    return np.append(inner, size - 1)


def spot_check(buffer: Value) -> bytes:
    """A sample of the contents, where the host can read them for free."""
    host = device_of(buffer)._backend.host_view(unbox(buffer))
    return b"" if host is None or not host.size else host.flat[_spots(host.size)].tobytes()


def _memory_key(buffer: Value) -> Hashable:
    return device_of(buffer)._backend.memory_key(unbox(buffer))


class _PinGroup(weakref.WeakValueDictionary[int, "Pin"]):
    """The pins on one block of memory, by the identity of the pinned value."""


_groups: weakref.WeakValueDictionary[Hashable, _PinGroup] = weakref.WeakValueDictionary()
_lock = threading.Lock()


class Pin:
    """A saved value whose memory others can still write to."""

    __slots__ = ("__weakref__", "_groups", "_sample", "value")

    def __init__(self, value: Value, sample: list[bytes]) -> None:
        self.value = value
        self._sample = sample
        with _lock:
            keys = map(_memory_key, writable_buffers(value))
            self._groups = [_groups.setdefault(key, _PinGroup()) for key in keys]
            for group in self._groups:
                group[id(value)] = self

    def get(self) -> Value:
        if _sample(self.value) != self._sample:
            raise RuntimeError(
                f"an array of shape {self.value.shape} was changed in place after an operation "
                "saved it for the backward pass. Pass a copy to that operation, or write "
                "through xp.asarray(array), which keeps the saved contents safe."
            )
        return self.value


def _sample(value: Value) -> list[bytes]:
    return [spot_check(buffer) for buffer in writable_buffers(value)]


def protect(value: Value) -> Value | Pin:
    """What to save in place of a value whose memory is not the engine's alone."""
    if type(value) is np.ndarray and value.nbytes <= COPY_LIMIT:
        return value.copy()
    buffers = list(writable_buffers(value))
    if not buffers:
        # Dask's own writes rebind the object, so another object for the same tasks is safe.
        is_lazy = type(value) is Buffer and value.device._backend.lazy
        return copy_buffer(value) if is_lazy else value
    if all(map(is_small, buffers)):
        return map_buffers(copy_buffer, value)
    sample = _sample(value)
    group = _groups.get(_memory_key(buffers[0]))
    pin = None if group is None else group.get(id(value))
    if pin is not None and pin.value is value and pin._sample == sample:
        return pin
    return Pin(value, sample)


def release(buffer: Value) -> None:
    """Give every pin on the memory of `buffer` its own copy, ahead of a write."""
    global writes
    writes += 1
    if not _groups:
        return
    with _lock:
        group = _groups.pop(_memory_key(buffer), None)
        for pin in [] if group is None else list(group.values()):
            pin.value = map_buffers(copy_buffer, pin.value)
