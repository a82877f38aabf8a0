"""Measuring the memory that tapes and checkpoints hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from arraygrad._core.mode import current_mode
from arraygrad._core.pins import Pin
from arraygrad._core.value import Buffer, Tracer, Value
from arraygrad._devices.numpy_backend import memory_owner


class MemoryProfile:
    """What ``ag.memory_profile`` has measured so far.

    Attributes
    ----------
    peak_saved_bytes : the most memory held for backward passes at one time.
    saved_bytes : the memory held now.
    checkpoints : the most checkpoints held at one time: the inputs of a checkpointed call, or a
        carry of a scan.
    recomputed_ops : the operations that were run again, each time counted.
    """

    def __init__(self) -> None:
        self.peak_saved_bytes = self.saved_bytes = self.checkpoints = self.recomputed_ops = 0
        self._live_checkpoints = 0
        self._holders: dict[Hashable, int] = {}

    def __repr__(self) -> str:
        return (
            f"MemoryProfile(peak_saved_bytes={self.peak_saved_bytes}, "
            f"checkpoints={self.checkpoints}, recomputed_ops={self.recomputed_ops})"
        )

    def _count(self, blocks: dict[Hashable, int], checkpoints: int, change: int) -> None:
        for key, size in blocks.items():
            before = self._holders.pop(key, 0)
            if before + change:
                self._holders[key] = before + change
            if not before or not before + change:
                self.saved_bytes += change * size
        self._live_checkpoints += change * checkpoints
        self.peak_saved_bytes = max(self.peak_saved_bytes, self.saved_bytes)
        self.checkpoints = max(self.checkpoints, self._live_checkpoints)


def _blocks(value: Any) -> Iterator[tuple[Hashable, int]]:
    """The blocks of memory that a saved value keeps alive, with their sizes."""
    if type(value) is Pin:
        yield from _blocks(value.value)
    elif isinstance(value, Tracer | tuple):
        for part in value if isinstance(value, tuple) else value.parts():
            yield from _blocks(part)
    elif isinstance(value, np.ndarray | np.generic):
        owner = memory_owner(value)
        yield id(owner), owner.nbytes
    elif type(value) is Buffer:
        yield id(value.raw), value.size * value.dtype.itemsize


class Holding:
    """Counts `values` in the running profiles for as long as it lives itself."""

    __slots__ = ("_blocks", "_checkpoints", "_profiles", "function")
    function: Callable[..., Any]

    def __init__(self, profiles: Any, values: Iterable[Value], checkpoints: int = 0) -> None:
        self._profiles = profiles
        self._checkpoints = checkpoints
        self._blocks = dict(_blocks(tuple(values)))
        for profile in profiles:
            profile._count(self._blocks, checkpoints, 1)

    def __del__(self) -> None:
        for profile in self._profiles:
            profile._count(self._blocks, self._checkpoints, -1)

    def __call__(self, *args: Any) -> Any:
        """It takes the place of an edge's function, so that the two are freed together."""
        return self.function(*args)


def hold(values: Iterable[Value], checkpoints: int = 0) -> Holding | None:
    mode = current_mode()
    return Holding(mode.profiles, values, checkpoints) if mode and mode.profiles else None


def count_recomputed(operations: int) -> None:
    mode = current_mode()
    for profile in mode.profiles if mode else ():
        profile.recomputed_ops += operations
