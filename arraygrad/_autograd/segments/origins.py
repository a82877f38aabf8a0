"""Where the values that a segment meets came from.

A constant that the segment computed, such as a source term or an array of zeros, is computed again
rather than kept. Its recipe waits here, and enters the log only if a tracked operation reads it.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from arraygrad._autograd.segments.log import SegmentInput
from arraygrad._core import pins
from arraygrad._core.value import Params, Value


class Recipe:
    """How a value was made. Once it is in the log, `slot` says where, and the rest is dropped."""

    __slots__ = ("epoch", "operands", "operation", "params", "slot")

    def __init__(self, operation: Any, operands: list[Any], params: Params, epoch: int) -> None:
        self.operation = operation
        self.operands = operands
        self.params = params
        self.slot: Any = None
        #: The step in which its oldest waiting ingredient was made.
        self.epoch: int = min([epoch, *(o.epoch for o in operands if is_waiting(o))])

    @classmethod
    def logged(cls, slot: int) -> Recipe:
        recipe = cls.__new__(cls)
        recipe.slot = slot
        return recipe


def is_waiting(origin: Any) -> bool:
    if type(origin) is SegmentInput:
        return not origin.used
    return type(origin) is Recipe and origin.slot is None


def is_writable(value: Value) -> bool:
    """Whether this very object may come to hold other contents. Tracers never do."""
    return next(pins.writable_buffers(value), None) is value


def _fingerprint(value: Value, origin: Any) -> Any:
    """Something that a write to `value` changes. A pin keeps watch by itself."""
    is_pinned = type(origin) is SegmentInput and type(origin.stored) is pins.Pin
    if is_pinned or not is_writable(value):
        return None
    found = pins.fingerprint(value)
    return pins.writes if found is None else found


class Origins:
    """The `SegmentInput` or `Recipe` of each value, by identity, for as long as the value lives."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], Any, Any]] = {}
        self._waiting: set[int] = set()

    def add(self, value: Value, origin: Any) -> None:
        if isinstance(value, np.generic):  # It is no larger than its recipe.
            return
        key = id(value)
        reference = weakref.ref(value, functools.partial(self._entries.pop, key))
        self._entries[key] = reference, origin, _fingerprint(value, origin)
        if is_waiting(origin):
            self._waiting.add(key)

    def get(self, value: Value) -> Any:
        entry = self._entries.get(id(value))
        if entry is None or entry[2] != _fingerprint(value, entry[1]):
            return None
        origin = entry[1]
        if type(origin) is SegmentInput and type(pin := origin.stored) is pins.Pin:
            if is_writable(value) and (pin.value is not value or not pin.is_intact()):
                return None
        return origin

    def drop_waiting(self, before: int) -> None:
        """Forget what has waited since before the step `before`, and all that it holds."""
        waiting, self._waiting = self._waiting, set()
        for key in waiting:
            entry = self._entries.get(key)
            if entry is not None and is_waiting(entry[1]):
                self._entries.pop(key, None) if entry[1].epoch < before else self._waiting.add(key)

    def __iter__(self) -> Iterator[tuple[Value, Any]]:
        """The living values with their origins."""
        for reference, origin, _ in list(self._entries.values()):
            if (value := reference()) is not None:
                yield value, origin

    def clear(self) -> None:
        self._entries.clear()
