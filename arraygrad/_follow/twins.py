"""The twins of functions, and the time during which they run."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType

from arraygrad._array import export, shadows
from arraygrad._array.writes import end_imperative_shadows
from arraygrad._core import pins

#: Bytecode differs between versions, and a guess could crash the interpreter.
IS_SUPPORTED = sys.implementation.name == "cpython" and (3, 11) <= sys.version_info[:2] <= (3, 14)
#: After this many calls, the tests that skip hooks repay the time that it takes to write them.
HOT = 500
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Versions:
    """The twins of one code object."""

    __slots__ = ("calls", "plain", "reference", "watching")

    def __init__(self, code: CodeType) -> None:
        self.reference = weakref.ref(code, functools.partial(_versions.pop, id(code)))
        self.calls = 0
        self.plain: CodeType | None = None
        self.watching: CodeType | None = None


#: By identity, because equal code objects may come from different files.
_versions: dict[int, _Versions] = {}


def _rewritten(code: CodeType, watching: bool, is_hot: bool) -> CodeType:
    from arraygrad._follow.rewriting import rewritten  # It takes a while to import.

    return rewritten(code, watching=watching, is_hot=is_hot)


def can_follow(code: CodeType) -> bool:
    return not code.co_flags & _ASYNCHRONOUS


def twin_code(code: CodeType, watching: bool) -> CodeType:
    versions = _versions.get(id(code)) or _versions.setdefault(id(code), _Versions(code))
    if watching:
        versions.watching = versions.watching or _rewritten(code, True, False)
        return versions.watching
    versions.calls += 1
    if versions.plain is None or versions.calls == HOT:
        versions.plain = _rewritten(code, False, versions.calls >= HOT)
    return versions.plain


def twin_of(function: FunctionType, watching: bool) -> FunctionType:
    twin = FunctionType(
        twin_code(function.__code__, watching),
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    if function.__kwdefaults__ is not None:
        twin.__kwdefaults__ = function.__kwdefaults__
    return twin


#: What is to be called when a followed call ends, so that hooks hold on to nothing.
releases: list[Callable[[], None]] = []


#: The followed calls that are running, in all threads.
_running: list[object] = []


def is_following() -> bool:
    return bool(_running)


class Following(pins.Trust):
    """Inside its ``with`` block twins run, so each use of a raw array is seen."""

    __slots__ = ("_tokens",)

    def __enter__(self) -> None:
        super().__enter__()
        self._tokens = shadows.followed.set(True), export.enter_followed_code()
        _running.append(self)

    def __exit__(self, *error: object) -> None:
        _running.remove(self)
        for token in self._tokens:
            token.var.reset(token)
        super().__exit__()
        while releases:
            with contextlib.suppress(IndexError):  # Another thread may have taken the last.
                releases.pop()()
        if shadows.shadows and not shadows.followed.get():
            end_imperative_shadows()
