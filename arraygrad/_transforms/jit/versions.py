"""The compiled versions of one function, and the record of why each was needed."""

from __future__ import annotations

import collections
from collections.abc import Hashable

from arraygrad._devices.base import Device
from arraygrad._transforms.jit.entry import Entry
from arraygrad._transforms.jit.liberties import LiteralSites

#: How many argument signatures one compiled function remembers.
MAX_SIGNATURES = 64
#: How many states of what it captures, and how many paths in all, it remembers for each.
MAX_STATES = 8
MAX_PATHS = 32


class Versions:
    """The entries for one signature, the last one used first."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        #: Whether a call that no entry serves runs eagerly, instead of being traced.
        self.is_closed = False
        #: How many calls in a row found that something captured had changed.
        self.retraces = 0
        #: Whether the last trace advanced a number that it used.
        self.has_advanced = False
        #: Whether it has been called since the cache last looked for something to drop.
        self.in_use = False
        self.literal_sites = LiteralSites()

    def promote(self, entry: Entry) -> None:
        # A new list, because other threads may be going through the old one.
        self.entries = [entry, *(other for other in self.entries if other is not entry)]

    def forget(self, entry: Entry) -> None:
        self.entries = [other for other in self.entries if other is not entry]

    def add(self, entry: Entry, stale: list[Entry]) -> None:
        """`stale` are those whose guards failed in this call. The least recently used may go."""
        room = MAX_PATHS if any(other.path for other in stale) else MAX_STATES
        dropped = stale[room - 1 :]
        self.entries = [entry, *(other for other in self.entries if other not in dropped)]


class Cache:
    def __init__(self) -> None:
        self._versions: dict[Hashable, Versions] = {}
        #: The versions for calls on NumPy arrays and floats alone, under quicker keys, each with
        #: the order in which it takes them.
        self.plain: dict[Hashable, tuple[Versions, list[int], list[Device]]] = {}
        #: Why the function was traced again or ran eagerly, the latest times.
        self.history: collections.deque[str] = collections.deque(maxlen=32)

    def __len__(self) -> int:
        return len(self._versions)

    def get(self, key: Hashable) -> Versions:
        if (found := self._versions.get(key)) is not None:
            return found
        while len(self._versions) >= MAX_SIGNATURES:
            for oldest in list(self._versions)[:1]:
                old = self._versions.pop(oldest, None)
                if old is not None and old.in_use:  # It gets a second chance.
                    old.in_use = False
                    self._versions[oldest] = old
            self.plain.clear()
        return self._versions.setdefault(key, Versions())

    def __contains__(self, key: Hashable) -> bool:
        return key in self._versions
