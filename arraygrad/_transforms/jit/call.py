"""The compiled function: choosing a version for each call, tracing, and running eagerly."""

from __future__ import annotations

import contextlib
import functools
import sys
import traceback
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, overload

from arraygrad._array.array import Array
from arraygrad._array.handle import displaced
from arraygrad._array.shadows import shadows
from arraygrad._compiler.no_machine_code import NoMachineCodeError
from arraygrad._concurrency import recovering
from arraygrad._core.mode import current_mode
from arraygrad._core.value import Value, box, device_of, unbox
from arraygrad._devices.numpy_backend import CPU, memory_owner
from arraygrad._errors import (
    CannotCompileError,
    JitFallbackError,
    JitFallbackWarning,
    Obstacle,
    is_library_file,
    user_line,
)
from arraygrad._follow import twins
from arraygrad._follow.guards import Reason
from arraygrad._follow.running import call_followed
from arraygrad._transforms.boundary import Function, Transformed
from arraygrad._transforms.bridges.gate import bridge_for
from arraygrad._transforms.jit import aliasing
from arraygrad._transforms.jit.arguments import (
    NUMPY_INTEGERS,
    Arguments,
    plain_key,
    source_order,
    spec_of,
)
from arraygrad._transforms.jit.attempts import traced
from arraygrad._transforms.jit.drift import Drift
from arraygrad._transforms.jit.eager import call_eagerly
from arraygrad._transforms.jit.entry import Binding, Detour, Entry
from arraygrad._transforms.jit.error_state import error_state
from arraygrad._transforms.jit.liberties import is_own_fault
from arraygrad._transforms.jit.paths import Path
from arraygrad._transforms.jit.specialization import Specialization
from arraygrad._transforms.jit.trace import ExampleFailed, Trace, source_value
from arraygrad._transforms.jit.versions import MAX_PATHS, MAX_SIGNATURES, Cache, Versions

#: After this many calls in a row that each found the surroundings changed, tracing stops paying.
MAX_RETRACES = 32


class _RunEagerly(Exception):
    """With an `obstacle`, tracing raised an error: the function's own, or one due to stand-ins."""

    def __init__(
        self,
        versions: Versions | None = None,
        obstacle: Obstacle | None = None,
        detour: Detour | None = None,
        suspect: Entry | None = None,
    ) -> None:
        self.versions = versions
        self.obstacle = obstacle
        self.detour = detour
        #: An entry that failed on the very call that it was traced for.
        self.suspect = suspect


class _NeedsNumbers(Exception):
    """Tracing failed, but may succeed with the arguments' integers and lengths as constants."""


class _Request:
    """One call: its key and inputs, which are other ones where written arguments overlap."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.key: Hashable = arguments.key
        self.sources, self.values = arguments.sources, arguments.values
        self.aliases: aliasing.Aliases | None = None


class Compiled(Transformed):
    def __init__(self, function: Function, strict: bool) -> None:
        super().__init__(jit, function, strict)
        self._strict = strict
        self._cache = Cache()
        self._warned: set[str] = set()
        self._integers_are_keys = False
        self._drift = Drift()
        self._latest: Versions | None = None
        #: The owners of memory that the function writes to and captures by several names.
        self._merged: set[int] = set()

    def _arguments(self) -> tuple[Any, ...]:
        return self._function, self._strict

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        mode = current_mode()
        key: list[Any] = []
        plain: list[Any] = []
        shortcut = detour = None
        if mode is None and not (kwargs or shadows or displaced) and plain_key(args, key, plain):
            # One array passed twice makes another signature.
            is_distinct = len(plain) < 2 or len(set(map(id, plain))) == len(plain)
            shortcut = (*key, is_distinct, error_state())
            if (known := self._cache.plain.get(shortcut)) is not None and known[0].entries:
                versions, order, devices = known
                entry, sources = versions.entries[0], [plain[k] for k in order]
                values = list(map(box, sources, devices)) if devices else sources
                binding = entry.bind(sources, values, ())
                if type(binding) is Binding and not entry.written:
                    versions.retraces, versions.in_use = 0, True
                    try:
                        return entry.finish(entry.attempt(binding.values), binding, True)
                    except Detour as found:
                        detour = found
        # It becomes part of the enclosing graph, or its effects have to be seen.
        if mode is not None and (mode.trace is not None or mode.rehearsal is not None):
            return call_followed(self._function, *args, **kwargs)
        if (bridge := bridge_for(args, kwargs)) is not None:
            return bridge(self, args, kwargs)
        arguments = self._arguments_of(args, kwargs)
        failure = None
        # The detector has to see each operation.
        if (mode is None or mode.nan_detector is None) and (
            detour is None or detour.path is not None
        ):
            request = _Request(arguments)
            try:
                entry, binding, outputs = self._choose(
                    request, () if detour is None else detour.path or ()
                )
            except _NeedsNumbers:
                if arguments.opened:
                    self._drift.refuse()
                else:
                    self._integers_are_keys = True
                return self(*args, **kwargs)
            except _RunEagerly as found:
                failure, detour = found.with_traceback(None), found.detour
            else:
                if shortcut is not None and request.aliases is None and not arguments.opened:
                    self._add_shortcut(shortcut, args, arguments)
                return entry.finish(outputs, binding, arguments.raw)
        with detour.ties.surveyed() if detour and detour.ties else contextlib.nullcontext():
            result = call_eagerly(self._function, args, kwargs, arguments.raw)
        # Had the fault been the function's own, it would have recurred.
        if failure is not None and failure.obstacle is not None:
            self._fall_back(failure.versions, failure.obstacle)
        elif failure is not None and failure.versions and (suspect := failure.suspect):
            failure.versions.literal_sites.add(suspect.found.liberties[-1], "a run of it failed")
            failure.versions.forget(suspect)
        return result

    def _arguments_of(self, args: Any, kwargs: dict[str, Any]) -> Arguments:
        arguments = Arguments(args, kwargs, self._integers_are_keys, self._drift)
        if arguments.key not in self._cache:
            was_reused = self._latest is not None and self._latest.in_use
            if self._drift.learn(arguments.leaves, was_last_reused=was_reused):
                arguments = Arguments(args, kwargs, self._integers_are_keys, self._drift)
            self._latest = self._cache.get(arguments.key)
        return arguments

    def _add_shortcut(self, shortcut: Hashable, args: Any, arguments: Arguments) -> None:
        plain, versions = self._cache.plain, self._cache.get(arguments.key)
        if shortcut not in plain and versions.entries and len(plain) < MAX_SIGNATURES:
            if (order := source_order(args, arguments.sources)) is not None:
                devices = list(map(device_of, arguments.values))
                plain[shortcut] = versions, order, devices if set(devices) - {CPU} else []

    @recovering
    def _choose(self, request: _Request, path: Path) -> tuple[Entry, Binding, Sequence[Value]]:
        """The entry whose guards and conditions hold in this call, with its inputs and outputs.

        `path` has the answers that the function's first branches are known to get.
        """
        versions = self._cache.get(request.key)
        stale: list[Entry] = []
        is_new = not versions.entries and len(self._cache) > 1
        why = Reason("a new signature", user_line()) if is_new else None
        others = 0
        for entry in versions.entries:
            binding = entry.bind(request.sources, request.values, request.arguments.statics)
            if type(binding) is not Binding:
                stale.append(entry)
                why = why or Reason(f"a change of {binding.subject}", binding.line)  # type: ignore[union-attr]
                continue
            others += 1
            if entry.path[: len(path)] != path:
                continue
            if entry.written and self._merges_aliases(request, entry, binding):
                return self._choose(request, ())
            try:
                outputs = entry.attempt(binding.values)
            except Detour as detour:
                if detour.path is None:
                    raise _RunEagerly(detour=detour) from None
                path, why = (
                    detour.path,
                    Reason("a new path at a branch", detour.line or user_line()),
                )
                continue
            versions.retraces, versions.in_use, versions.has_advanced = 0, True, False
            if versions.entries[0] is not entry:
                versions.promote(entry)
            return entry, binding, outputs
        if others and why is None:
            why = self._reason_for_path(versions, path)
        if others >= MAX_PATHS and request.arguments.opened:
            raise _NeedsNumbers
        self._check_worth_tracing(versions, others, why)
        entry = self._trace(request, versions)
        if why is not None:
            self._cache.history.append(
                f"traced again for {why.subject}, at {why.line[0]}:{why.line[1]}"
            )
        versions.retraces += bool(stale) and not others
        if entry.found.reusable:
            versions.add(entry, stale)
        binding = entry.first_binding(request.sources, request.values)
        if entry.written and self._merges_aliases(request, entry, binding):
            return self._choose(request, ())
        try:
            return entry, binding, entry.attempt(binding.values)
        except NoMachineCodeError as error:
            versions.forget(entry)
            reason = f"it cannot make machine code here: {error.reason}"
            self._fall_back(versions, Obstacle(reason, user_line(), "Eager mode needs none."))
            raise _RunEagerly from None
        except Detour as detour:  # A check fails, or rounding has put a value on the other side.
            is_suspect = detour.path is None and not detour.ties and entry.found.liberties
            raise _RunEagerly(versions, None, detour, entry if is_suspect else None) from None

    def _reason_for_path(self, versions: Versions, path: Path) -> Reason:
        nearest = (e for e in versions.entries if e.path[: len(path) - 1] == path[:-1])
        lines = [c.line for e in nearest for c in e.found.conditions if not c.is_check][
            len(path) - 1 :
        ]
        return Reason("a new path at a branch", lines[0] if lines else user_line())

    def _check_worth_tracing(self, versions: Versions, paths: int, why: Reason | None) -> None:
        line = user_line() if why is None else why.line
        if versions.is_closed:
            raise _RunEagerly
        if not twins.IS_SUPPORTED:
            reason = f"it cannot follow the bytecode of Python {sys.version.split()[0]}"
            self._fall_back(versions, Obstacle(reason, line, "Upgrade arraygrad."))
        elif paths >= MAX_PATHS:
            reason = f"its branches on values take over {MAX_PATHS} paths"
            self._fall_back(versions, Obstacle(reason, line, "Use xp.where in place of a branch."))
        elif versions.retraces >= MAX_RETRACES and not paths and not self._strict:
            reason = f"each call meets {why and why.subject} (pass it as an argument)"
            self._fall_back(versions, Obstacle(reason, line))
        else:
            return
        raise _RunEagerly

    def _merges_aliases(self, request: _Request, entry: Entry, binding: Binding) -> bool:
        """Whether `request` has become one on common roots, because a written source overlaps."""
        aliased = aliasing.written_aliases(entry.written, binding.sources, binding.values)
        if not aliased:
            return False
        count = len(request.sources)
        shared = None
        if request.aliases is None and max(aliased) < count:
            shared = aliasing.common_roots(aliased, request.sources, request.values)
        owners = {id(memory_owner(unbox(binding.values[k]))) for k in aliased}
        if min(aliased) >= count and not owners <= self._merged:
            self._merged |= owners
            self._cache.get(request.key).forget(entry)
            return True
        if not shared:
            reason = "it writes to memory that it also reaches by another name"
            self._fall_back(None, Obstacle(reason, user_line()))
            raise _RunEagerly
        request.sources, request.aliases = shared
        request.values = list(map(source_value, request.sources))
        request.key = request.key, repr(request.aliases), tuple(map(spec_of, request.values))
        return True

    def _trace(self, request: _Request, versions: Versions) -> Entry:
        arguments, aliases = request.arguments, request.aliases

        def call(stand_ins: list[Array]) -> Any:
            if aliases is not None:
                stand_ins = [aliasing.follow(stand_ins[k], path) for k, path in aliases]
            return arguments.call(self._function, stand_ins)

        try:
            trace, found = traced(
                functools.partial(Trace, merged=self._merged, literal_sites=versions.literal_sites),
                call,
                request.sources,
                request.values,
                [self._function],
                arguments.statics,
            )
        except CannotCompileError as error:
            if arguments.opened or any(isinstance(x, NUMPY_INTEGERS) for x in request.sources):
                raise _NeedsNumbers from None
            self._fall_back(versions, error.obstacle)
            raise _RunEagerly from None
        except ExampleFailed:
            raise _RunEagerly from None
        except Exception as error:
            if arguments.opened and is_own_fault(error):
                raise _NeedsNumbers from None
            if self._strict:
                raise
            obstacle = Obstacle(f"tracing it raised {error!r}", _line_of(error))
            raise _RunEagerly(versions, obstacle) from None
        if arguments.opened and _needs_numbers(found, arguments.opened):
            trace.reads.stores.undo()
            raise _NeedsNumbers
        # State that changes once, such as a table made on first use, only costs a new trace.
        if found.counters and versions.has_advanced:
            trace.reads.stores.undo()
            name = next(iter(found.counters.values()))
            reason = f"each call changes {name!r} and reads it (keep it in an Array)"
            self._fall_back(versions, Obstacle(reason, user_line()))
            raise _RunEagerly
        versions.has_advanced = bool(found.counters)
        return Entry(found)

    def _fall_back(self, versions: Versions | None, obstacle: Obstacle) -> None:
        problem = f"jit cannot compile {getattr(self, '__name__', 'the function')}: {obstacle}."
        if self._strict:
            raise JitFallbackError(f"{problem} {obstacle.advice}") from None
        if obstacle.reason not in self._warned:
            self._cache.history.append(f"runs eagerly because {obstacle}")
            message = f"{problem} It runs eagerly. {obstacle.advice}"
            warnings.warn_explicit(message, JitFallbackWarning, *obstacle.line)
            self._warned.add(obstacle.reason)
        if versions is not None:
            versions.is_closed = True


def _needs_numbers(found: Specialization, opened: Sequence[int]) -> bool:
    """Whether a trace holds for one value of what was opened, or writes to a padded copy."""
    reached = found.graph.reach(opened, through=lambda node: True)
    is_fixed = (c.value.dtype.kind != "b" and c.value in reached for c in found.conditions)
    return any(is_fixed) or any(part.source in opened for part in found.writes)


def _line_of(error: Exception) -> tuple[str, int]:
    """The innermost line of the user's code that `error` passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [(f.filename, f.lineno or 0) for f in frames if not is_library_file(f.filename)]
    return lines[-1] if lines else user_line()


@overload
def jit(f: Function, strict: bool = False) -> Function: ...
@overload
def jit(*, strict: bool = False) -> Function: ...
def jit(f: Any = None, strict: bool = False) -> Function:
    """`f`, compiled: the same results up to rounding, with no annotations.

    Arrays and Python floats are run-time inputs, and so are captured arrays. Whatever else `f` read
    is checked at each call, and so are its branches on values. Writes to arguments reach the
    caller. A function that cannot be compiled runs eagerly with a `JitFallbackWarning`; with
    `strict` it raises `JitFallbackError` instead. ``@ag.jit(strict=True)`` is a decorator.

    >>> fast = ag.jit(ag.grad(lambda x: xp.sum(x**2)))
    >>> fast(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    return functools.partial(jit, strict=strict) if f is None else Compiled(f, strict)
