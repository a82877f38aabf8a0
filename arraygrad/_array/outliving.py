"""Raw arrays that outlive the Array through which the imperative tape wrote to them.

A transform hands such contents back when it returns. The imperative tape never returns, so the raw
array gets the numbers at each write. When its Array goes, the next one on it gets their derivatives
too, until a backward pass ends their history.
"""

import functools
import types
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from arraygrad._array.handle import Handle, Storage, displaced, orphans
from arraygrad._autograd.imperative import is_imperative
from arraygrad._autograd.tape import Recorded
from arraygrad._core.mode import changed_mode
from arraygrad._core.value import Tracer, Value, unbox
from arraygrad._devices.numpy_backend import memory_owner
from arraygrad._errors import GradientLostError
from arraygrad._ops.elementwise import where

_backward_passes = 0


def note_write(storage: Storage, value: Value) -> None:
    """The root of `storage`, which has a home, now holds `value`."""
    is_outermost = is_imperative(value) and not isinstance(value.primal, Tracer)
    storage.last_write = (value, _backward_passes) if is_outermost else None


def note_backward_pass() -> None:
    global _backward_passes
    _backward_passes += 1
    for key in list(orphans):
        _drop(key)


def forget(key: Hashable, identity: int | None = None) -> None:
    """Take a root, and those that are gone, off the list of the displaced ones."""
    roots = displaced.get(key)
    if roots is not None:
        roots.pop(identity or 0, None)
        if not list(roots.values()) and key not in orphans:
            displaced.pop(key, None)


def _drop(key: Hashable, _: object = None) -> None:
    orphans.pop(key, None)
    forget(key)


def _place(buffer: Value) -> Any:
    return buffer.__array_interface__ if type(buffer) is np.ndarray else id(unbox(buffer))


def root_is_gone(key: Hashable, storage: Storage, hold: Callable[[Handle, Value], None]) -> None:
    """``hold(root, value)`` makes a root on the raw array hold a tracked value."""
    home = storage.home
    if home is not None and storage.last_write is not None:
        value, passes = storage.last_write
        if passes == _backward_passes:
            owner = memory_owner(home) if type(home) is np.ndarray else unbox(home)
            orphans.setdefault(key, _Orphans(key, owner, hold)).values.append((_place(home), value))
            displaced.setdefault(key, weakref.WeakValueDictionary())
    forget(key)


class _Orphans:
    """The tracked contents of parts of one block of memory, for as long as its `owner` lives."""

    def __init__(self, key: Hashable, owner: Any, hold: Callable[[Handle, Value], None]) -> None:
        self.values: list[tuple[Any, Recorded]] = []
        self._key, self._hold = key, hold
        self._owner = weakref.ref(owner, functools.partial(_drop, key))

    def adopt(self, buffer: Value, heir: Handle | None) -> Handle | None:
        """A root with the tracked contents of `buffer`, if it has any."""
        for position, (place, value) in enumerate(self.values):
            if place == _place(buffer):
                del self.values[position]
                if not self.values:
                    del orphans[self._key]
                heir = Handle._of(buffer, Storage(borrowed=True)) if heir is None else heir
                with changed_mode(trace=None, observer=None, suspended_rank=0):
                    # What has since been written to the raw array directly is a constant.
                    self._hold(heir, where(value.primal == buffer, value, buffer))
                return heir
            if type(buffer) is not np.ndarray or np.shares_memory(
                np.asarray(types.SimpleNamespace(__array_interface__=place)), buffer
            ):
                raise GradientLostError(
                    "a tracked value was written into another view of this raw array, through an "
                    "Array that is gone. Wrap the memory with xp.asarray once, keep that Array, "
                    "and take all views from it."
                )
        return None
