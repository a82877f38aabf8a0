"""Liberties: places where a trace is more general than its call, so that one graph serves many.

A length that is left open is one, and so is a rolled loop. If the rest of the function cannot work
with the result, the trace starts again and takes that place *literally*.
"""

import traceback
from collections.abc import Hashable
from typing import Any

from arraygrad._errors import CannotCompileError, is_own_file

#: After this many new starts, a function gets no liberties at all.
_MAX_SITES = 12


class Retrace(BaseException):
    """It is no error of the user's function, so nothing there may catch it."""

    def __init__(self, trace: Any, site: Hashable, reason: str) -> None:
        self.reason = reason
        self.trace = trace
        self.site = site


class LiteralSites:
    def __init__(self) -> None:
        self._sites: list[Hashable] = []
        #: What `explain` says of each loop that is unrolled and each length that is fixed.
        self.notes: dict[Any, str] = {}

    def add(self, site: Hashable, reason: str) -> None:
        self._sites.append(site)
        self.explain(site, f"its steps or its length are fixed because {reason}")

    def explain(self, site: Hashable, note: str) -> None:
        self.notes.setdefault(site, note)

    def __contains__(self, site: Hashable) -> bool:
        return site in self._sites or len(self._sites) >= _MAX_SITES


def is_own_fault(error: BaseException) -> bool:
    """Whether arraygrad raised `error`, so that stand-ins may be its cause."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_raised_here = not frames or is_own_file(frames[-1].f_code.co_filename)
    return is_raised_here and not isinstance(error, CannotCompileError)
