"""Tracing again, until the function bears all that the trace takes for granted."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from arraygrad._transforms.jit.liberties import Retrace, is_own_fault
from arraygrad._transforms.jit.specialization import Specialization
from arraygrad._transforms.jit.trace import CounterUsed, Trace


def _with_liberties(make: Callable[..., Trace], arguments: Any) -> tuple[Trace, Specialization]:
    """A trace that takes as many liberties as the function can bear."""
    trace = make()
    while True:
        try:
            return trace, trace.run(*arguments)
        except Retrace as retrace:
            if retrace.trace is not trace:
                raise
            trace.literal_sites.add(retrace.site, retrace.reason)
        except Exception as error:
            if not trace.liberties or type(error) is CounterUsed or not is_own_fault(error):
                raise
            trace.literal_sites.add(trace.liberties[-1], f"tracing raised {error!r}")
        trace = make(literal_sites=trace.literal_sites)


def traced(make: Callable[..., Trace], *arguments: Any) -> tuple[Trace, Specialization]:
    """``make().run(*arguments)``, and again if it advances numbers that may be mere counters."""
    trace, found = _with_liberties(make, arguments)
    if not found.counters:
        return trace, found
    trace.reads.stores.undo()
    with contextlib.suppress(CounterUsed):
        return _with_liberties(functools.partial(make, list(found.counters)), arguments)
    return trace, found
