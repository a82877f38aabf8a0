"""The compiled function: its cache, its calls and its fall back to eager mode."""

from __future__ import annotations

import contextlib
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from arraygrad._api._arguments import as_array
from arraygrad._array.array import Array
from arraygrad._array.handle import peek
from arraygrad._array.writes import write
from arraygrad._autograd.imperative import is_imperative
from arraygrad._compiler.program import Program
from arraygrad._core.mode import current_mode
from arraygrad._core.value import Tracer, Value, stop_gradient, unbox
from arraygrad._errors import JitFallbackError, JitFallbackWarning, is_library_file, user_line
from arraygrad._transforms.boundary import Function, Transformed
from arraygrad._transforms.imperative import no_grad
from arraygrad._transforms.jit import aliasing
from arraygrad._transforms.jit.arguments import NUMPY_INTEGERS, Arguments, spec_of
from arraygrad._transforms.jit.eager import call_eagerly, plain
from arraygrad._transforms.jit.guards import Survey
from arraygrad._transforms.jit.trace import Result, Specialization, Trace, source_value

#: How many argument signatures one compiled function remembers.
CACHE_SIZE = 64
#: After this many calls in a row that each found the surroundings changed, tracing stops paying.
MAX_RETRACES = 32


class _Untraceable(Exception):
    """Tracing raised an error, which may be the function's own or be due to the stand-ins."""


class _NeedsIntegers(Exception):
    """Tracing failed, but may succeed with the NumPy integers among the arguments as constants."""


class _Entry:
    """A trace, ready to be called."""

    def __init__(self, found: Specialization) -> None:
        self.found = found
        self.program = Program(found.graph)
        self.written = [position for position, _, _ in found.writes]
        self.retraces = 0
        #: Whether it has been called since the cache last looked for something to drop.
        self.in_use = False
        self._specs = [spec_of(source_value(source)) for source in found.guards.traced_with]
        results = [leaf for leaf in found.leaves if type(leaf) is Result]
        self._is_simple = not found.writes and [
            (r.from_input, r.position, r.path, r.is_float) for r in results
        ] == [(False, position, (), False) for position in range(len(found.leaves))]

    def bind(self, sources: list[Any], values: list[Value]) -> tuple[list[Any], list[Value]] | None:
        """All sources and their values, or None if the trace is out of date."""
        captured = self.found.guards.captured()
        if captured is None or self.found.advanced_state:
            return None
        if captured:
            more = list(map(source_value, captured))
            if list(map(spec_of, more)) != self._specs:
                return None
            sources, values = sources + captured, values + more
            if not all(was.match(values[k]) for k, was in self.found.frozen.items()):
                return None
        return sources, values

    def run(self, sources: Sequence[Any], values: Sequence[Value], raw: bool) -> Any:
        found = self.found
        outputs = self.program(*values)
        if self._is_simple:
            return found.structure.unflatten(
                [unbox(v) if raw and not isinstance(v, Tracer) else Array._of(v) for v in outputs]
            )
        for position, output, untracked in found.writes:
            target, value = as_array(sources[position]), outputs[output]
            if untracked and is_imperative(peek(target)):
                value = stop_gradient(value)
            with no_grad() if untracked else contextlib.nullcontext():
                write(target, value)
        handles = list(map(Array._of, outputs))
        leaves = []
        for leaf in found.leaves:
            if type(leaf) is Result:
                root = (
                    as_array(sources[leaf.position]) if leaf.from_input else handles[leaf.position]
                )
                array = aliasing.follow(root, leaf.path)
                leaf = array.item() if leaf.is_float else plain(array) if raw else array
            leaves.append(leaf)
        return found.structure.unflatten(leaves)


class Compiled(Transformed):
    def __init__(self, function: Function, strict: bool) -> None:
        super().__init__(jit, function, strict)
        self._strict = strict
        #: An entry, or None for a signature that runs eagerly.
        self._cache: dict[Hashable, _Entry | None] = {}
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
    ) -> tuple[_Entry, list[Any], list[Value]] | None:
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

        entry = self._trace(key, call, arguments.statics, sources, values, stale)
        if entry is None:
            return None
        entry.retraces = 0 if stale is None else stale.retraces + 1
        if entry.found.reusable:
            self._remember(key, entry)
        captured = entry.found.guards.traced_with
        return entry, sources + captured, values + list(map(source_value, captured))

    def _bind_aliased(
        self, arguments: Arguments, entry: _Entry, sources: list[Any], values: list[Value]
    ) -> tuple[_Entry, list[Any], list[Value]] | None:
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
        stale: _Entry | None,
    ) -> _Entry | None:
        survey = Survey([self._function, *statics])
        try:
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
                return _Entry(found)
            survey.undo()
            reason = (
                f"each call changes {found.advanced_state!r} and reads it (keep it in an Array)"
            )
        self._fall_back(key, reason)
        return None

    def _remember(self, key: Hashable, entry: _Entry | None) -> None:
        while len(self._cache) >= CACHE_SIZE and key not in self._cache:
            for oldest in list(self._cache)[:1]:
                old = self._cache.pop(oldest, None)
                if old is not None and old.in_use:  # It gets a second chance.
                    old.in_use = False
                    self._cache[oldest] = old
        self._cache[key] = entry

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
