"""Arguments that drift from call to call: a step number, or the length of a neighbour list.

Each value would need a version of its own. So such an integer becomes an input, and such an array
is padded to a capacity, with its length as an input.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

#: How many kinds of call are remembered.
_MAX_FAMILIES = 16


def _is_paddable(leaf: Any) -> bool:
    return type(leaf) is np.ndarray and leaf.dtype.kind in "biufc" and leaf.dtype.isnative


def _family_of(leaves: Sequence[Any]) -> tuple[Any, ...]:
    return tuple((leaf.ndim, leaf.dtype) if _is_paddable(leaf) else type(leaf) for leaf in leaves)


def _numbers_in(leaves: Sequence[Any]) -> dict[tuple[int, int | None], int]:
    """Each integer by the position of its leaf, and each length by that and its axis."""
    found: dict[tuple[int, int | None], int] = {}
    for position, leaf in enumerate(leaves):
        if type(leaf) is int and abs(leaf) < 2**62:
            found[position, None] = leaf
        elif _is_paddable(leaf):
            found |= {(position, axis): size for axis, size in enumerate(leaf.shape)}
    return found


def _are_close(a: int, b: int) -> bool:
    return min(a, b) >= 8 and max(a, b) <= 1.5 * min(a, b)


class Drift:
    """What one compiled function has learnt from the calls for which it had no version."""

    def __init__(self) -> None:
        #: The integers and lengths that are inputs, named as by `_numbers_in`.
        self.open: set[tuple[int, int | None]] = set()
        self._seen: dict[Hashable, list[dict[tuple[int, int | None], int]]] = {}
        self._capacities: list[int] = []
        #: Whether the function has needed the number itself, for integers and for lengths.
        self._is_refused = {True: False, False: False}

    def learn(self, leaves: Sequence[Any], *, was_last_reused: bool) -> bool:
        """Note a call with a new signature. Says whether it opens anything."""
        if len(self._seen) > _MAX_FAMILIES:
            self._seen.clear()
        now, earlier = _numbers_in(leaves), self._seen.setdefault(_family_of(leaves), [])
        changed = set()
        for key, number in now.items():
            others = {call[key] for call in earlier if key in call} - {number}
            if key[1] is None:
                is_drifting = len(others) >= 2
            else:  # A size that is used for a while, or is of another order, gets its own version.
                is_drifting = sum(_are_close(number, n) for n in others) >= 1 + was_last_reused
            if is_drifting and not self._is_refused[key[1] is None]:
                changed.add(key)
        earlier[:] = [*earlier[-3:], now]
        changed -= self.open
        self.open = self.open | changed
        return bool(changed)

    def refuse(self) -> None:
        """Close the lengths, or if none is open the integers, for good."""
        is_integer = all(axis is None for _, axis in self.open)
        self._is_refused[is_integer] = True
        self.open = {key for key in self.open if (key[1] is None) != is_integer}

    def _capacity(self, length: int) -> int:
        fitting = (size for size in self._capacities if length <= size <= 2 * length + 16)
        if (size := next(fitting, None)) is None:
            size = 8 * math.ceil(1.15 * length / 8)
            self._capacities = [*self._capacities[-31:], size]
        return size

    def axes_of(self, position: int, leaf: Any) -> list[int]:
        """The open axes of an argument. One of length 1 broadcasts, so it cannot be padded."""
        axes = enumerate(leaf.shape) if _is_paddable(leaf) else ()
        return [axis for axis, size in axes if size > 1 and (position, axis) in self.open]

    def padded(self, array: Any, axes: Sequence[int]) -> Any:
        sizes = [self._capacity(n) if k in axes else n for k, n in enumerate(array.shape)]
        result = np.zeros(sizes, array.dtype)
        result[tuple(map(slice, array.shape))] = array
        return result
