"""What the user's ``with`` blocks and jit's tracing change about operations, per thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Mode(NamedTuple):
    #: The running jit trace: a graph level that also stands in for captured arrays.
    trace: Any = None
    #: Levels up to this rank see constants (``no_grad``).
    suspended_rank: int = 0
    #: Called as ``observer(primitive, args, result)`` after each primitive that a user's call runs.
    observer: Callable[..., None] | None = None


# None in the common case, so that fast paths need one test.
_mode: ContextVar[Mode | None] = ContextVar("mode", default=None)
current_mode = _mode.get


def current_trace() -> Any:
    mode = current_mode()
    return None if mode is None else mode.trace


@contextmanager
def changed_mode(**changes: Any) -> Iterator[None]:
    mode = (current_mode() or Mode())._replace(**changes)
    token = _mode.set(None if mode == Mode() else mode)
    try:
        yield
    finally:
        _mode.reset(token)
