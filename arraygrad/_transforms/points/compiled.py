"""Ties in compiled calls. The graph counts them, and a call that meets new ones may run eagerly."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from arraygrad._autograd.thresholds import totals_in
from arraygrad._core.value import Value, stop_gradient
from arraygrad._graph.graph import Node
from arraygrad._transforms.points.nearby import directions, epsilon_of
from arraygrad._transforms.points.sides import steps_for
from arraygrad._transforms.points.verdicts import Survey, Ties, Verdict, Verdicts, ties_of


class NewTies:
    """The ties that a compiled call met, to be looked at while it runs eagerly."""

    def __init__(self, ties: Ties, verdicts: Verdicts) -> None:
        self._ties, self._verdicts = ties, verdicts

    @contextlib.contextmanager
    def surveyed(self) -> Iterator[None]:
        with Survey() as survey:
            yield
        self._verdicts.learn(self._ties, survey.verdict, survey.size)


class TieCheck:
    """For a graph with these `inputs`, in which the nodes `differentiated` are differentiated."""

    def __init__(self, inputs: Sequence[Node], differentiated: set[Node]) -> None:
        self._verdicts = Verdicts()
        positions = [k for k, node in enumerate(inputs) if node in differentiated]
        #: The inputs to move, if that moves all that is differentiated.
        self._moved = positions if len(positions) == len(differentiated) else []

    def new_ties(
        self, summary: Value, inputs: Sequence[Value], count_at: Callable[[list[Value]], Value]
    ) -> NewTies | None:
        """What `summary` counted, unless that is harmless. `count_at` runs the graph again."""
        count, sites, searches = totals = totals_in(summary)
        if not (count or searches):
            return None
        ties = ties_of((sites, searches), count, inputs)
        if self._verdicts.are_harmless(ties):
            return None
        if self._moved and not searches and self._totals_nearby(inputs, count_at) == totals:
            self._verdicts.learn(ties, Verdict.STRUCTURAL, 0)
            return None
        return NewTies(ties, self._verdicts)

    def _totals_nearby(
        self, inputs: Sequence[Value], count_at: Callable[[list[Value]], Value]
    ) -> list[int] | None:
        nearby = list(map(stop_gradient, inputs))
        moved = [nearby[k] for k in self._moved]
        step = steps_for(epsilon_of(moved))[0]
        with contextlib.suppress(Exception), np.errstate(all="ignore"):  # It may leave its domain.
            for k, direction in zip(self._moved, directions(moved, 0)):
                nearby[k] = nearby[k] + direction * step
            return totals_in(count_at(nearby))
        return None
