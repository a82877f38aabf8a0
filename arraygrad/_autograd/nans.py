"""Finding the operation that makes the first NaN."""

from __future__ import annotations

import functools
import linecache
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import numpy as np

from arraygrad._core.mode import Observer, changed_mode, current_mode
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import Boxed, Buffer, Level, Params, Tracer, Value
from arraygrad._errors import user_line
from arraygrad._ops.fitting import fit

Line: TypeAlias = tuple[str, int]

_VALUE_TYPES: tuple[type, ...] = (Boxed, np.ndarray, np.generic)


def _has_nan(value: Any, *, tangents: bool = True) -> bool:
    if isinstance(value, list | tuple):
        return any(_has_nan(part, tangents=tangents) for part in value)
    if isinstance(value, Tracer):
        return _has_nan(value.parts()[: None if tangents else 1], tangents=tangents)
    if type(value) is Buffer:
        value = value.device._backend.to_host(value.raw)
    return isinstance(value, np.ndarray | np.generic | float) and bool(np.isnan(value).any())


def _raise(problem: str, line: Line) -> NoReturn:
    source = linecache.getline(*line).strip()
    raise FloatingPointError(f"{problem}, at {line[0]}:{line[1]}" + (source and f"\n    {source}"))


class NanDetector(Observer):
    """It checks what the user's calls return. Rules make NaNs on the way that they then discard."""

    def __init__(self) -> None:
        self._depth = 0
        #: The line to name in place of the running one, during a backward pass.
        self.blamed: Line | None = None

    def line(self) -> Line:
        return self.blamed or user_line()

    def _quietly(self, function: Callable[..., Any], *args: Any) -> Any:
        self._depth += 1
        try:
            with np.errstate(invalid="ignore"):
                return function(*args)
        finally:
            self._depth -= 1

    def process_whole(self, function: Callable[..., Any], *args: Value) -> Value:
        """Run a composite that may make NaNs in branches that it discards."""
        result = self._quietly(function, *args)
        return function(*args) if _has_nan(result) else result  # Made again, to find its cause.

    def process(
        self, primitive: Primitive, args: tuple[Value, ...], params: Params, top: Level | None
    ) -> Any:
        if self._depth:
            return self.proceed(primitive, args, params, top)
        out = self._quietly(self.proceed, primitive, args, params, top)
        if not (primitive.is_view or primitive.traits.moves_data) and _has_nan(out):
            name = primitive.describe(params)
            if not _has_nan(out, tangents=False):
                _raise(f"the forward-mode derivative of {name} produced NaN", self.line())
            if _has_nan(args, tangents=False):
                _raise(f"{name} was given an operand that already held NaN", self.line())
            _raise(f"{name} produced NaN in the forward pass", self.line())
        return out

    def guarded(self, name: str, rule: Callable[..., Any] | None, parent: Any) -> Any:
        """`rule`, which leads to the node `parent`, checked when the backward pass runs it."""
        like = None if parent is None or parent.shape is None else (parent.shape, parent.dtype)
        return functools.partial(self._run_rule, name, self.line(), rule, like)

    def _run_rule(self, name: str, line: Line, rule: Any, like: Any, g: Value, *saved: Any) -> Any:
        before, self.blamed = self.blamed, line
        try:
            result: Any = g if rule is None else rule(g, *saved)
            if like is not None and issubclass(type(result), _VALUE_TYPES):
                result = fit(result, *like)  # Undoing a broadcast may sum opposite infinities.
        finally:
            self.blamed = before
        if self._is_running() and _has_nan(result):
            cause = "was given a cotangent that held" if _has_nan(g) else "produced"
            _raise(f"the derivative of {name} {cause} NaN in the backward pass", line)
        return result

    def watch(self, sweep: Callable[..., Any], *args: Any) -> Any:
        """Run a backward pass, in which only the results of rules count."""
        gradients = self._quietly(sweep, *args)
        if not self._depth and _has_nan(list(gradients.values())):
            _raise(
                "the backward pass produced NaN where it summed infinite cotangents, or in an "
                "operation that was recorded outside ag.detect_nans",
                self.line(),
            )
        return gradients

    def _is_running(self) -> bool:
        mode = current_mode()
        return mode is not None and mode.nan_detector is not None

    def __enter__(self) -> Any:
        self._mode = changed_mode(nan_detector=self)
        self._mode.__enter__()
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        self._mode.__exit__(None, None, None)
