"""The compiled function: its cache, its calls and its fall back to eager mode."""

from __future__ import annotations

import re
import sys
import traceback
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from arraygrad._array.array import Array
from arraygrad._array.handle import displaced
from arraygrad._core.mode import current_mode
from arraygrad._core.value import Value
from arraygrad._errors import JitFallbackError, JitFallbackWarning, is_library_file, user_line
from arraygrad._transforms.boundary import Function, Transformed
from arraygrad._transforms.jit import aliasing
from arraygrad._transforms.jit.arguments import (
    NUMPY_INTEGERS,
    Arguments,
    plain_key,
    source_order,
    spec_of,
)
from arraygrad._transforms.jit.eager import call_eagerly
from arraygrad._transforms.jit.entry import Entry
from arraygrad._transforms.jit.guards import Survey
from arraygrad._transforms.jit.trace import Trace, source_value

#: How many argument signatures one compiled function remembers.
CACHE_SIZE = 64
#: After this many calls in a row that each found the surroundings changed, tracing stops paying.
MAX_RETRACES = 32


class _Untraceable(Exception):
    """Tracing raised an error, which may be the function's own or be due to the stand-ins."""


class _NeedsIntegers(Exception):
    """Tracing failed, but may succeed with the NumPy integers among the arguments as constants."""


class Compiled(Transformed):
    def __init__(self, function: Function, strict: bool) -> None:
        super().__init__(jit, function, strict)
        self._strict = strict
        #: An entry, or None for a signature that runs eagerly.
        self._cache: dict[Hashable, Entry | None] = {}
        #: The entries for calls on NumPy arrays and floats alone, under quicker keys, each with
        #: the order in which it takes them.
        self._plain: dict[Hashable, tuple[Entry, list[int]]] = {}
        self._warned: set[str] = set()
        self._integers_are_keys = False

    def __reduce__(self) -> Any:
        named: Any = sys.modules.get(self.__module__)
        name = getattr(self, "__qualname__", "")
        for part in name.split("."):
            named = getattr(named, part, None)
        # As a decorator it has taken the name under which pickle would look for the function.
        return name if named is self else (Compiled, (self._function, self._strict))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        mode = current_mode()
        key: list[Any] = []
        plain: list[Any] = []
        shortcut = None
        if mode is None and not kwargs and not displaced and plain_key(args, key, plain):
            # One array passed twice makes another signature.
            shortcut = (*key, len(plain) < 2 or len(set(map(id, plain))) == len(plain))
            if (known := self._plain.get(shortcut)) is not None:
                entry, order = known
                values = [plain[k] for k in order]
                if (inputs := entry.bind(values, values)) is not None:
                    entry.retraces, entry.in_use = 0, True
                    return entry.run(inputs[0], inputs[1], True)
        if mode is not None and mode.trace is not None:  # It becomes part of the enclosing graph.
            return self._function(*args, **kwargs)
        arguments = Arguments(args, kwargs, self._integers_are_keys)
        if mode is not None and mode.nan_detector is not None:  # It has to see each operation.
            return call_eagerly(self._function, args, kwargs, arguments.raw)
        failure = None
        try:
            bound = self._bind(arguments, arguments.key, arguments.sources, arguments.values, None)
            if bound is not None and bound[0].written:
                bound = self._bind_aliased(arguments, *bound)
            elif bound is not None and shortcut is not None and bound[0].found.reusable:
                found = source_order(args, arguments.sources)
                if len(self._plain) < CACHE_SIZE and found is not None:
                    self._plain[shortcut] = bound[0], found
        except _NeedsIntegers:
            self._integers_are_keys = True
            return self(*args, **kwargs)
        except _Untraceable as error:
            bound, failure = None, str(error)
        if bound is not None:
            return bound[0].run(bound[1], bound[2], arguments.raw)
        result = call_eagerly(self._function, args, kwargs, arguments.raw)
        if failure is not None:  # Had the fault been the function's own, it would have recurred.
            self._fall_back(arguments.key, failure)
        return result

    def _bind(
        self,
        arguments: Arguments,
        key: Hashable,
        sources: list[Any],
        values: list[Value],
        aliases: aliasing.Aliases | None,
    ) -> tuple[Entry, list[Any], list[Value]] | None:
        """The entry for this call with its inputs, traced now if need be; None to run eagerly."""
        stale = self._cache.get(key)
        if stale is not None:
            if (inputs := stale.bind(sources, values)) is not None:
                stale.retraces, stale.in_use = 0, True
                return stale, *inputs
            if stale.retraces >= MAX_RETRACES and not self._strict:
                self._fall_back(
                    key, "what it captures changes at every call (pass it as an argument)"
                )
                return None
        elif key in self._cache:
            return None

        def call(stand_ins: list[Array]) -> Any:
            if aliases is not None:
                stand_ins = [aliasing.follow(stand_ins[k], path) for k, path in aliases]
            return arguments.call(self._function, stand_ins)

        entry = self._trace(key, call, arguments.roots(), sources, values, stale)
        if entry is None:
            return None
        entry.retraces = 0 if stale is None else stale.retraces + 1
        if entry.found.reusable:
            self._remember(key, entry)
        captured = entry.found.guards.traced_with
        return entry, sources + captured, values + list(map(source_value, captured))

    def _bind_aliased(
        self, arguments: Arguments, entry: Entry, sources: list[Any], values: list[Value]
    ) -> tuple[Entry, list[Any], list[Value]] | None:
        guards = entry.found.guards
        if any(guards.compares(values[position]) for position in entry.written):
            self._fall_back(None, "it writes to memory that NumPy may also read as a raw array")
            return None
        aliased = aliasing.written_aliases(entry.written, sources, values)
        if not aliased:
            return entry, sources, values
        count = len(arguments.sources)
        shared = max(aliased) < count and aliasing.common_roots(
            aliased, sources[:count], values[:count]
        )
        if not shared:
            self._fall_back(None, "it writes to memory that it also reaches by another name")
            return None
        roots, aliases = shared
        root_values = list(map(source_value, roots))
        key = arguments.key, repr(aliases), tuple(map(spec_of, root_values))
        return self._bind(arguments, key, roots, root_values, aliases)

    def _trace(
        self,
        key: Hashable,
        call: Callable[[list[Array]], Any],
        statics: Sequence[Any],
        sources: list[Any],
        values: list[Value],
        stale: Entry | None,
    ) -> Entry | None:
        survey = Survey([self._function, *statics])
        try:
            with survey.clearing_memos():
                found = Trace(survey).run(call, sources, values)
        except JitFallbackError as error:
            survey.undo()
            if any(isinstance(source, NUMPY_INTEGERS) for source in sources):
                raise _NeedsIntegers from None
            reason = str(error)
        except Exception as error:
            if self._strict:
                raise
            survey.undo()
            raise _Untraceable(f"tracing it raised {error!r}{_place_of(error)}") from None
        else:
            # State that changes once, such as a table made on first use, only costs a new trace.
            if not (found.advanced_state and stale is not None and stale.found.advanced_state):
                return Entry(found)
            survey.undo()
            reason = (
                f"each call changes {found.advanced_state!r} and reads it (keep it in an Array)"
            )
        self._fall_back(key, reason)
        return None

    def _remember(self, key: Hashable, entry: Entry | None) -> None:
        while len(self._cache) >= CACHE_SIZE and key not in self._cache:
            for oldest in list(self._cache)[:1]:
                old = self._cache.pop(oldest, None)
                if old is not None and old.in_use:  # It gets a second chance.
                    old.in_use = False
                    self._cache[oldest] = old
        self._cache[key] = entry
        self._plain.clear()

    def _fall_back(self, key: Hashable, reason: str) -> None:
        name = getattr(self, "__name__", "the function")
        place = re.search(r", at (.*):(\d+)$", reason)
        filename, line = (place[1], int(place[2])) if place else user_line()
        problem = (
            f"jit cannot compile {name}: {reason if place else f'{reason}, at {filename}:{line}'}."
        )
        advice = "Compile only the parts around that."
        if "depends on" in reason:
            advice = (
                "Use xp.where in place of branches and masks, or compile the parts around them."
            )
        if self._strict:
            raise JitFallbackError(f"{problem} {advice}") from None
        if reason not in self._warned:
            message = f"{problem} It runs eagerly. {advice}"
            warnings.warn_explicit(message, JitFallbackWarning, filename, line)
            self._warned.add(reason)
        if key is not None:
            self._remember(key, None)


def _place_of(error: Exception) -> str:
    """The innermost line of the user's code that `error` passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f", at {f.filename}:{f.lineno}" for f in frames if not is_library_file(f.filename)]
    return places[-1] if places else ""


def jit(f: Function, strict: bool = False) -> Function:
    """`f`, compiled: the same results up to rounding, with no annotations.

    Arrays and Python floats are run-time inputs. Other arguments are part of the cache key, with
    shapes, dtypes, devices and aliasing. Captured arrays are read at each call, and writes to
    arguments reach the caller. A function whose control flow or shapes depend on values runs
    eagerly with a `JitFallbackWarning`; with `strict` it raises `JitFallbackError` instead.

    >>> fast = ag.jit(ag.grad(lambda x: xp.sum(x**2)))
    >>> fast(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    return Compiled(f, strict)
