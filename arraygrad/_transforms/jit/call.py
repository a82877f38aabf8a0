"""The compiled function: its cache, its calls and its fall back to eager mode."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from arraygrad._api._arguments import as_array
from arraygrad._array.array import Array, borrow, unwrap
from arraygrad._array.handle import peek
from arraygrad._array.operands import is_array
from arraygrad._array.writes import write
from arraygrad._compiler.program import Program
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Tracer, Value, unbox
from arraygrad._errors import JitFallbackError, JitFallbackWarning, user_line
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import Function, Transformed
from arraygrad._transforms.imperative import no_grad
from arraygrad._transforms.jit import aliasing
from arraygrad._transforms.jit.arguments import Arguments, spec_of
from arraygrad._transforms.jit.guards import Survey
from arraygrad._transforms.jit.trace import Result, Specialization, Trace, source_value

#: How many argument signatures one compiled function remembers.
CACHE_SIZE = 64
#: After this many calls in a row that each found the surroundings changed, tracing stops paying.
MAX_RETRACES = 32


def _plain(leaf: Any) -> Any:
    """A result for a caller who passed raw arrays."""
    return unwrap(leaf) if type(leaf) is Array and not isinstance(peek(leaf), Tracer) else leaf


class _Entry:
    """A trace, ready to be called."""

    def __init__(self, found: Specialization) -> None:
        self.found = found
        self.program = Program(found.graph)
        self.written = [position for position, _, _ in found.writes]
        self.retraces = 0
        captured = found.guards.captured() or ()
        self._specs = [spec_of(source_value(source)) for source in captured]
        results = [leaf for leaf in found.leaves if type(leaf) is Result]
        self._is_simple = not found.writes and [
            (r.from_input, r.position, r.path, r.is_float) for r in results
        ] == [(False, position, (), False) for position in range(len(found.leaves))]

    def bind(self, sources: list[Any], values: list[Value]) -> tuple[list[Any], list[Value]] | None:
        """All sources and their values, or None if the trace is out of date."""
        captured = self.found.guards.captured()
        if captured is None:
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
            with no_grad() if untracked else contextlib.nullcontext():
                write(as_array(sources[position]), outputs[output])
        handles = list(map(Array._of, outputs))
        leaves = []
        for leaf in found.leaves:
            if type(leaf) is Result:
                root = (
                    as_array(sources[leaf.position]) if leaf.from_input else handles[leaf.position]
                )
                array = aliasing.follow(root, leaf.path)
                leaf = array.item() if leaf.is_float else _plain(array) if raw else array
            leaves.append(leaf)
        return found.structure.unflatten(leaves)


class Compiled(Transformed):
    def __init__(self, function: Function, strict: bool) -> None:
        super().__init__(jit, function, strict)
        self._strict = strict
        #: An entry, or None for a signature that runs eagerly.
        self._cache: dict[Hashable, _Entry | None] = {}
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._function, self._strict)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if current_trace() is not None:  # The enclosing jit compiles this as part of its own graph.
            return self._function(*args, **kwargs)
        arguments = Arguments(args, kwargs)
        bound = self._bind(arguments, arguments.key, arguments.sources, arguments.values, None)
        if bound is not None and bound[0].written:
            bound = self._bind_aliased(arguments, *bound)
        if bound is not None:
            return bound[0].run(bound[1], bound[2], arguments.raw)
        leaves, structure = trees.flatten((args, kwargs))
        if any(map(_is_foreign_array, leaves)):  # Traced, they could be written to.
            args, kwargs = structure.unflatten(
                [borrow(x) if _is_foreign_array(x) else x for x in leaves]
            )
        result = self._function(*args, **kwargs)
        return trees.map_leaves(_plain, result) if arguments.raw else result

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
                stale.retraces = 0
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

        entry = self._trace(key, call, arguments.statics, sources, values)
        if entry is None:
            return None
        entry.retraces = 0 if stale is None else stale.retraces + 1
        if entry.found.reusable:
            self._remember(key, entry)
        inputs = entry.bind(sources, values)
        if inputs is None:  # Another thread changed the surroundings meanwhile.
            return self._bind(arguments, key, sources, values, aliases)
        return entry, *inputs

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
    ) -> _Entry | None:
        survey = Survey([self._function, *statics])
        try:
            return _Entry(Trace(survey).run(call, sources, values))
        except JitFallbackError as error:
            reason = str(error)
        except (AttributeError, NotImplementedError, TypeError) as error:
            # The function may need what only a raw array or a float offers. If the fault is its
            # own, running it eagerly raises the same error.
            if self._strict or not _blames_stand_in(error):
                raise
            reason = f"tracing it raised {error!r}"
        survey.undo()
        self._fall_back(key, reason)
        return None

    def _remember(self, key: Hashable, entry: _Entry | None) -> None:
        self._cache[key] = entry
        for oldest in list(self._cache)[:-CACHE_SIZE]:
            self._cache.pop(oldest, None)

    def _fall_back(self, key: Hashable, reason: str) -> None:
        name = getattr(self, "__name__", "the function")
        place = re.search(r", at (.*):(\d+)$", reason)
        filename, line = (place[1], int(place[2])) if place else user_line()
        problem = (
            f"jit cannot compile {name}: {reason if place else f'{reason}, at {filename}:{line}'}."
        )
        advice = (
            "Use xp.where in place of branches and masks, or compile only the parts around them."
        )
        if self._strict:
            raise JitFallbackError(f"{problem} {advice}") from None
        if reason not in self._warned:
            message = f"{problem} It runs eagerly. {advice}"
            warnings.warn_explicit(message, JitFallbackWarning, filename, line)
            self._warned.add(reason)
        if key is not None:
            self._remember(key, None)


def _is_foreign_array(leaf: Any) -> bool:
    return is_array(leaf) and not isinstance(leaf, Array | np.ndarray | np.generic)


def _blames_stand_in(error: Exception) -> bool:
    return "Array" in str(error)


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
