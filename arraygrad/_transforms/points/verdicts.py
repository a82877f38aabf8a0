"""Remembering the ties that did no harm, so that the calls of a fit do not each pay for a look."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable
from typing import Any, Self, TypeAlias

import numpy as np

from arraygrad._concurrency import PerThread

#: Below this many values at thresholds, a look is quick enough to take at every tie that moves.
_HEAVY = 1000
#: After this many harmless looks in a row, ties at the same lines pass in any number.
_PATIENCE = 4
_MAX_KEPT = 256
_SMALL = 4096
_HOST = frozenset({np.ndarray, np.float64, np.float32})


class Verdict(enum.IntEnum):
    """What a look found, from the mildest up."""

    #: The ties stay when the inputs move, as the diagonal of a distance matrix stays zero.
    STRUCTURAL = 0
    #: They move, and the chain rule's result stands.
    UNCHANGED = 1
    #: The result had to be mended.
    HARMFUL = 2


#: What tells the ties of one call from those of another: their place in the code, and their number.
Ties: TypeAlias = tuple[Hashable, Hashable]


def ties_of(sites: Hashable, count: Hashable, inputs: Iterable[Any]) -> Ties:
    """A product that was zero through its data may next be so through an input, so those count."""
    zeros = [x.size - np.count_nonzero(x) for x in inputs if type(x) in _HOST and x.size <= _SMALL]
    return (sites, *map(bool, zeros)), (count, *zeros)


class Verdicts:
    def __init__(self) -> None:
        self._harmless: set[Ties] = set()
        self._streaks: dict[Hashable, int] = {}

    def are_harmless(self, ties: Ties) -> bool:
        return ties in self._harmless or self._streaks.get(ties[0], 0) >= _PATIENCE

    def learn(self, ties: Ties, verdict: Verdict, size: int) -> None:
        """`size` is how many values the call had to compare with thresholds."""
        if len(self._streaks) > _MAX_KEPT or len(self._harmless) > _MAX_KEPT:
            self._streaks, self._harmless = {}, set()
        is_harmless = verdict <= (Verdict.UNCHANGED if size >= _HEAVY else Verdict.STRUCTURAL)
        if is_harmless:
            self._harmless.add(ties)
        self._streaks[ties[0]] = self._streaks.get(ties[0], 0) + 1 if is_harmless else 0


_survey: PerThread[Survey | None] = PerThread("survey", None)
current_survey = _survey.get


class Survey:
    """Inside its ``with`` block no earlier verdict counts. jit learns the worst new one."""

    def __init__(self) -> None:
        self.verdict = Verdict.STRUCTURAL
        self.size = 0
        self.verdicts = Verdicts()

    def add(self, verdict: Verdict, size: int) -> None:
        self.verdict, self.size = max(self.verdict, verdict), max(self.size, size)

    def __enter__(self) -> Self:
        self._token = _survey.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _survey.reset(self._token)
