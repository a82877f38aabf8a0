"""State that survives threads, forks and Ctrl-C."""

from __future__ import annotations

import contextvars
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

_T = TypeVar("_T")
_P = ParamSpec("_P")


class RenewedLock:
    """The child of a fork gets a new `lock`, since the thread that held the old one is gone."""

    def __init__(self) -> None:
        self._renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self.lock = threading.RLock()


#: Held while an Array's tracked contents, or its ``.grad``, are replaced by a function of the old.
updating = RenewedLock()

_variables: list[PerThread[Any]] = []


class PerThread(Generic[_T]):
    """A context variable that a new thread does not inherit, as on free-threaded Python it would.

    `abandon` undoes what a ``with`` block did besides setting it, if Ctrl-C cut that block short.
    """

    def __init__(self, name: str, default: _T, abandon: Callable[[_T], None] | None = None) -> None:
        self._variable: contextvars.ContextVar[Any] = contextvars.ContextVar(name, default=None)
        self._abandon = abandon
        self.reset = self._variable.reset
        stored, thread = self._variable.get, threading.get_ident

        def get() -> _T:  # A closure, for it runs in every operation.
            found = stored()
            return default if found is None or found[0] != thread() else found[1]

        self.get = get
        _variables.append(self)

    def set(self, value: _T) -> contextvars.Token[Any]:
        return self._variable.set((threading.get_ident(), value, self._variable.get()))

    def restorer(self) -> Callable[[], object]:
        """A function that brings back the present value. Unlike a token, it exists before `set`."""
        return functools.partial(self._variable.set, self._variable.get())

    def _restore(self, before: contextvars.Context) -> None:
        wanted = before.get(self._variable)
        while (found := self._variable.get()) is not wanted and found is not None:
            self._variable.set(found[2])
            if self._abandon is not None:
                self._abandon(found[1])


def recover(before: contextvars.Context) -> None:
    """Put the modes back as they were `before` a call that Ctrl-C has ended.

    It may strike between a ``with`` statement's two halves, so that the second never runs.
    """
    for variable in reversed(_variables):
        variable._restore(before)
    for other in contextvars.copy_context():
        if other.name == "numpy.ufunc.extobj":  # What np.errstate sets.
            other.set(before.get(other) or contextvars.Context().run(other.get))


def recovering(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """`function`, after which no mode stays on by mistake, however it ends."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        before = contextvars.copy_context()
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            if not isinstance(error, Exception):
                recover(before)
            raise

    return call
