"""What the user's ``with`` blocks and jit's tracing change about operations, per thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from arraygrad._concurrency import PerThread


class Mode(NamedTuple):
    #: The running jit trace: a graph level that also stands in for captured arrays.
    trace: Any = None
    #: Levels up to this rank see constants (``no_grad``).
    suspended_rank: int = 0
    #: The innermost `Observer`, which gets each call of a primitive before any level does.
    observer: Any = None
    #: The running memory profiles.
    profiles: tuple[Any, ...] = ()
    #: Inside ``detect_nans``, its detector. Compiled functions then run eagerly.
    nan_detector: Any = None
    #: While a function is run again near a special point, the log that takes its effects back.
    rehearsal: Any = None


def _forget_observer(mode: Mode | None) -> None:
    if mode is not None and mode.observer in observers and mode.observer is not current_observer():
        observers.remove(mode.observer)


# None in the common case, so that fast paths need one test.
_mode: PerThread[Mode | None] = PerThread("mode", None, _forget_observer)
current_mode = _mode.get
_USUAL = Mode()

#: The observers of all threads. While there is none, a primitive need not look at the mode.
observers: list[Any] = []


def current_trace() -> Any:
    mode = current_mode()
    return None if mode is None else mode.trace


def current_observer() -> Any:
    mode = current_mode()
    return None if mode is None else mode.observer


@contextmanager
def changed_mode(**changes: Any) -> Iterator[None]:
    mode = (current_mode() or _USUAL)._replace(**changes)
    restore = _mode.restorer()
    try:
        _mode.set(None if mode == _USUAL else mode)
        yield
    finally:
        restore()


class Observer:
    """Inside its ``with`` block, it stands between each primitive and the level that runs it."""

    outer: Observer | None = None

    def process(self, primitive: Any, args: tuple[Any, ...], params: Any, top: Any) -> Any:
        """The result of a call whose highest level is `top`."""
        raise NotImplementedError

    def proceed(self, primitive: Any, args: tuple[Any, ...], params: Any, top: Any) -> Any:
        """What the call gives without this observer, which still sees the calls that it makes."""
        if self.outer is not None:
            return self.outer.process(primitive, args, params, top)
        if top is None:
            return primitive.eager(*args, **params)
        return top.process(primitive, args, params)

    def unobserved(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `function` out of this observer's sight."""
        mode: Any = current_mode()
        token = _mode.set(mode._replace(observer=self.outer))
        try:
            return function(*args, **kwargs)
        finally:
            _mode.reset(token)

    def note_reproducible(self, value: Any, remake: Callable[[], Any]) -> None:
        if self.outer is not None:
            self.outer.note_reproducible(value, remake)

    def __enter__(self) -> Any:
        mode = current_mode() or _USUAL
        self.outer = mode.observer
        self._token = _mode.set(mode._replace(observer=self))
        observers.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        observers.remove(self)
        _mode.reset(self._token)


def reproducible(value: Any, remake: Callable[[], Any]) -> Any:
    """`value`, a new array made without operands. A checkpoint keeps `remake` in its place."""
    if observers and (observer := current_observer()) is not None:
        observer.note_reproducible(value, remake)
    return value
