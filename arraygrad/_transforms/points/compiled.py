"""Ties in compiled calls. The graph counts them, and a call that meets new ones runs eagerly."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from arraygrad._autograd.thresholds import totals_in
from arraygrad._core.value import Value
from arraygrad._transforms.points.verdicts import Survey, Ties, Verdicts, ties_of


class NewTies:
    """The ties that a compiled call met, to be looked at while it runs eagerly."""

    def __init__(self, ties: Ties, verdicts: Verdicts) -> None:
        self._ties, self._verdicts = ties, verdicts

    @contextlib.contextmanager
    def surveyed(self) -> Iterator[None]:
        with Survey() as survey:
            yield
        self._verdicts.learn(self._ties, survey.verdict, survey.size)


def new_ties(summary: Value, inputs: Sequence[Value], verdicts: Verdicts) -> NewTies | None:
    """What `summary` counted, unless that is nothing or known to be harmless."""
    count, sites = totals_in(summary)
    if not count or verdicts.are_harmless(ties := ties_of(sites, count, inputs)):
        return None
    return NewTies(ties, verdicts)
