"""Ties in compiled calls. The graph counts them, and a call that meets new ones may run eagerly."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from arraygrad._autograd.thresholds import totals_in
from arraygrad._core.value import Value, is_inexact, stop_gradient
from arraygrad._graph.graph import Node
from arraygrad._transforms.points.nearby import directions, epsilon_of
from arraygrad._transforms.points.sides import STEADY, are_same, steps_for
from arraygrad._transforms.points.verdicts import Survey, Ties, Verdict, Verdicts, ties_of

#: Runs the graph again on other inputs.
_Run = Callable[[list[Value]], Sequence[Value]]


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
        self, outputs: Sequence[Value], inputs: Sequence[Value], run: _Run
    ) -> NewTies | None:
        """What the last of `outputs` counted, unless that is harmless."""
        count, sites, searches = totals_in(outputs[-1])
        if not (count or searches):
            return None
        ties = ties_of((sites, searches), count, inputs)
        if self._verdicts.are_harmless(ties):
            return None
        if self._moved and not searches and self._is_same_nearby(outputs, inputs, run):
            self._verdicts.learn(ties, Verdict.STRUCTURAL, 0)
            return None
        return NewTies(ties, self._verdicts)

    def _is_same_nearby(self, outputs: Sequence[Value], inputs: Sequence[Value], run: _Run) -> bool:
        nearby = list(map(stop_gradient, inputs))
        moved = [nearby[k] for k in self._moved]
        step = steps_for(epsilon_of(moved))[0]
        with contextlib.suppress(Exception), np.errstate(all="ignore"):  # It may leave its domain.
            for k, direction in zip(self._moved, directions(moved, 0)):
                nearby[k] = nearby[k] + direction * step
            found = run(nearby)
            here, there = (list(filter(is_inexact, values)) for values in (outputs, found))
            return totals_in(found[-1]) == totals_in(outputs[-1]) and are_same(here, there, STEADY)
        return False
