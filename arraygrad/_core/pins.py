"""Keeping saved values safe from later writes to memory that users can reach.

A small buffer is copied when it is saved. A large one is pinned: a write through arraygrad or in
followed Python first gives the pin its own copy. Before any other code runs, the pin takes a hash
of all its contents, which is compared before they are used.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from arraygrad._concurrency import PerThread
from arraygrad._core.forking import no_fork
from arraygrad._core.mode import current_mode
from arraygrad._core.value import Buffer, Tracer, Value, box, device_of, unbox

COPY_LIMIT = 64 * 1024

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


def _host_view(buffer: Value) -> Any:
    return device_of(buffer)._backend.host_view(unbox(buffer))


def fingerprint(buffer: Value) -> int | None:
    """A hash of all the contents, where the host can read them for free."""
    if (host := _host_view(buffer)) is None:
        return None
    import xxhash

    digest = xxhash.xxh3_128()
    if host.size:
        host = host[(*(slice(None) if stride else slice(1) for stride in host.strides), ...)]
        flags: Any = ["external_loop", "buffered", "growinner"]
        access: Any = [["readonly", "contig"]]
        run: Any
        for run in np.nditer(host, flags, access, buffersize=COPY_LIMIT):
            digest.update(run)
    return digest.intdigest()


def memory_key(buffer: Value) -> Hashable:
    return device_of(buffer)._backend.memory_key(unbox(buffer))


class _PinGroup(weakref.WeakValueDictionary[int, "Pin"]):
    """The pins on one block of memory, by the identity of the pinned value."""


_groups: weakref.WeakValueDictionary[Hashable, _PinGroup] = weakref.WeakValueDictionary()


#: The pins whose memory only followed code could have written to.
_trusted: weakref.WeakSet[Pin] = weakref.WeakSet()
_is_trusting: PerThread[bool] = PerThread("trusting", False, lambda _: distrust())


class Trust:
    """Inside its ``with`` block each write to raw memory is announced, unless given False."""

    __slots__ = ("_is_on", "_token")

    def __init__(self, is_on: bool = True) -> None:
        self._is_on = is_on

    def __enter__(self) -> None:
        self._token = _is_trusting.set(self._is_on)
        if not self._is_on:
            distrust()

    def __exit__(self, *error: object) -> None:
        _is_trusting.reset(self._token)
        if not _is_trusting.get():
            distrust()


def distrust() -> None:
    """Code is about to run that may write to any memory unannounced."""
    while _trusted:
        with contextlib.suppress(KeyError):  # Another thread may have taken the last.
            _trusted.pop().take_fingerprint()


class Pin:
    """A saved value whose memory others can still write to."""

    __slots__ = ("__weakref__", "_fingerprint", "_groups", "value")

    def __init__(self, value: Value) -> None:
        self.value = value
        self._fingerprint: list[int | None] | None = None
        if _is_trusting.get():
            _trusted.add(self)
        else:
            self.take_fingerprint()
        with no_fork:
            keys = map(memory_key, writable_buffers(value))
            self._groups = [_groups.setdefault(key, _PinGroup()) for key in keys]
            for group in self._groups:
                group[id(value)] = self

    def take_fingerprint(self) -> None:
        found = list(map(fingerprint, writable_buffers(self.value)))
        if None in found:
            self.take_copy()
        else:
            self._fingerprint = found

    def is_intact(self) -> bool:
        found = self._fingerprint
        return found is None or found == list(map(fingerprint, writable_buffers(self.value)))

    def get(self) -> Value:
        if not self.is_intact():
            raise RuntimeError(
                f"an array of shape {self.value.shape} was changed in place after an operation "
                "saved it for the backward pass. Pass a copy to that operation, or write "
                "through xp.asarray(array), which keeps the saved contents safe."
            )
        return self.value

    def take_copy(self) -> None:
        """Leave the memory, which is about to be written to."""
        is_intact = self.is_intact()
        self.value = map_buffers(copy_buffer, self.value)
        _trusted.discard(self)
        self._fingerprint = None if is_intact else []


def _can_be_watched(buffer: Value) -> bool:
    """The host cannot hash a GPU's memory, but followed code announces its writes there too."""
    is_followed = _is_trusting.get() and device_of(buffer)._backend.array_class is not None
    return is_followed or _host_view(buffer) is not None


def protect(value: Value) -> Value | Pin:
    """What to save in place of a value whose memory is not the engine's alone."""
    if type(value) is np.ndarray and value.nbytes <= COPY_LIMIT:
        return value.copy()
    buffers = list(writable_buffers(value))
    if not buffers:
        # Dask's own writes rebind the object, so another object for the same tasks is safe.
        is_lazy = type(value) is Buffer and value.device._backend.lazy
        return copy_buffer(value) if is_lazy else value
    if all(map(is_small, buffers)) or not all(map(_can_be_watched, buffers)):
        return map_buffers(copy_buffer, value)
    group = _groups.get(memory_key(buffers[0]))
    pin = None if group is None else group.get(id(value))
    return pin if pin is not None and pin.value is value and pin.is_intact() else Pin(value)


def release(buffer: Value) -> None:
    """Give every pin on the memory of `buffer` its own copy, ahead of a write."""
    global writes
    writes += 1
    if (mode := current_mode()) is not None and mode.rehearsal is not None:
        mode.rehearsal.note_write(buffer)
    if not _groups:
        return
    with no_fork:
        group = _groups.pop(memory_key(buffer), None)
        for pin in [] if group is None else list(group.values()):
            pin.take_copy()
