"""One trace of a compiled function: binding it to a call's inputs, and running it."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._compiler.no_machine_code import NoMachineCodeError
from arraygrad._compiler.program import Program
from arraygrad._core.value import Tracer, Value, is_tracked, stop_gradient, unbox
from arraygrad._devices.checks import checks_enabled
from arraygrad._devices.numpy_backend import CPU
from arraygrad._errors import user_line
from arraygrad._follow.guards import Reason
from arraygrad._graph.graph import Graph
from arraygrad._graph.replay import Replay
from arraygrad._transforms.jit import paths
from arraygrad._transforms.jit.arguments import spec_of
from arraygrad._transforms.jit.paths import Path, Rewinder
from arraygrad._transforms.jit.results import Result
from arraygrad._transforms.jit.specialization import Specialization
from arraygrad._transforms.jit.trace import source_value
from arraygrad._transforms.points.compiled import NewTies


class Detour(Exception):
    """A run met a condition otherwise than its trace did. Without `path`, it has to run eagerly."""

    def __init__(
        self, path: Path | None, line: tuple[str, int] | None = None, ties: NewTies | None = None
    ) -> None:
        self.path = path
        self.line = line
        self.ties = ties


class Binding:
    """All the sources of one call with their values, and the objects that it stores to."""

    __slots__ = ("owners", "sources", "values")

    def __init__(self, sources: list[Any], values: list[Value], owners: Sequence[Any]) -> None:
        self.sources = sources
        self.values = values
        self.owners = owners


class Entry:
    """A trace, ready to be called."""

    def __init__(self, found: Specialization) -> None:
        self.found = found
        self.program = Program(found.graph)
        self._device = found.graph.outputs[-1].device if found.graph.outputs else CPU
        self.written = sorted({part.source for part in found.writes})
        self._check = found.guards.check
        self._captured = len(found.found) - len(found.stores)
        captured = found.found[: self._captured]
        #: The guards say all about a NumPy array, but not about the others.
        self._specs = [
            (position, spec_of(source_value(source)))
            for position, source in enumerate(captured)
            if type(source) is not np.ndarray
        ]
        #: The answers to its branches.
        self.path: Path = tuple(c.answer for c in found.conditions if not c.is_check)
        self._answers = [condition.answer for condition in found.conditions]
        self._streams = paths.streams_in(found.graph) if self.program.impure else []
        self._dependence: dict[tuple[bool, ...], list[bool]] = {}
        leaves = found.result.leaves
        self._is_simple = not (found.writes or found.stores) and leaves == [
            Result(False, position) for position in range(len(leaves))
        ]

    def first_binding(self, sources: list[Any], values: list[Value]) -> Binding:
        """That of the call that was traced. Afterwards the entry holds on to none of its arrays."""
        found, self.found.found = self.found.found, []
        captured = found[: self._captured]
        more = list(map(source_value, captured))
        return Binding(sources + captured, values + more, found[self._captured :])

    def bind(
        self, sources: list[Any], values: list[Value], roots: Sequence[Any]
    ) -> Binding | Reason:
        """The inputs of a call, or why the trace does not hold for it."""
        found = self._check(*roots)
        if type(found) is int:
            return self.found.guards.reasons[found]
        if not found:
            return Binding(sources, values, found)
        captured = found[: self._captured]
        more = list(map(source_value, captured))
        for position, spec in self._specs:
            if spec_of(more[position]) != spec:
                return Reason("the layout of a captured array", user_line())
        values = values + more
        for position, contents in self.found.frozen.items():
            if not contents.match(values[position]):
                return Reason("the contents of a captured array that Python reads", user_line())
        return Binding(sources + captured, values, found[self._captured :])

    def _detour(self, answers: Any) -> Detour | None:
        """Where `answers`, which are computed as far as they are needed, leave this path."""
        taken: list[int] = []
        for condition, answer in zip(self.found.conditions, answers):
            if answer != condition.answer:
                return Detour(None if condition.is_check else (*taken, answer), condition.line)
            taken += [] if condition.is_check else [answer]
        return None

    def _answers_one_by_one(self, values: Sequence[Value], rewinder: Rewinder) -> Any:
        """For a run that raised: an operation may have been meant for another path only."""
        graph = self.found.graph
        for condition in self.found.conditions:
            nodes = (
                graph.nodes[: graph.nodes.index(condition.value) + 1]
                if condition.value in graph.nodes
                else []
            )
            replay = Replay(Graph(graph.inputs, nodes, [condition.value]).pruned())
            try:
                with np.errstate(all="ignore"):
                    yield next(paths.answers_in(replay(*map(stop_gradient, values))[0]))
            finally:
                rewinder.rewind()

    def attempt(self, values: Sequence[Value]) -> Sequence[Value]:
        """The graph's outputs. If they are not the function's: `Detour`, with no draw made."""
        rewinder = Rewinder().keep(*self._streams) if self._streams else None
        try:
            outputs = self.program(*values) if self._device is CPU else self._run_and_fetch(values)
        except (MemoryError, NoMachineCodeError):
            raise
        except Exception as error:
            rewinder = rewinder or Rewinder()
            rewinder.rewind()
            detour = None
            with contextlib.suppress(Exception):
                detour = (
                    self._detour(self._answers_one_by_one(values, rewinder)) if self.path else None
                )
            raise detour or Detour(None) from error
        try:
            if self._answers:
                self._check_status(outputs[-1])
                outputs = outputs[:-1]
            if (check := self.found.ties) is not None:

                def run_at(nearby: list[Value]) -> Sequence[Value]:
                    if rewinder is not None:
                        rewinder.rewind()
                    return self.program(*nearby)[: len(outputs)]

                if (ties := check.new_ties(outputs, values, run_at)) is not None:
                    raise Detour(None, ties=ties)
                outputs = outputs[:-1]
        except BaseException:
            if rewinder is not None:
                rewinder.rewind()
            raise
        return outputs

    def _run_and_fetch(self, values: Sequence[Value]) -> Sequence[Value]:
        """On a GPU, the answers, the count of ties and all other checks take one wait together."""
        count = bool(self._answers) + (self.found.ties is not None)
        if not (count and (self.path or checks_enabled())):
            return self.program(*values)
        return self._device._backend.run_and_fetch(
            self._device, lambda: self.program(*values), count
        )

    def _check_status(self, status: Value) -> None:
        if type(status) is np.ndarray and status.tolist() == self._answers:
            return
        if self.path or checks_enabled() or type(status) is np.ndarray:
            if (detour := self._detour(paths.answers_in(status))) is not None:
                raise detour

    def _depending_on(self, tracked: tuple[bool, ...]) -> list[bool]:
        """Which outputs have derivatives. The others are constants, as in eager mode."""
        if tracked not in self._dependence:
            self._dependence[tracked] = self.found.graph.differentiable_outputs(tracked)
        return self._dependence[tracked]

    def finish(self, outputs: Sequence[Value], binding: Binding, raw: bool) -> Any:
        """Make the writes and the stores, and the result."""
        found, sources = self.found, binding.sources
        if outputs and isinstance(outputs[0], Tracer):
            pairs = zip(outputs, self._depending_on(tuple(map(is_tracked, binding.values))))
            outputs = [value if depends else stop_gradient(value) for value, depends in pairs]
        if self._is_simple:
            return found.result.structure.unflatten(
                [unbox(v) if raw and not isinstance(v, Tracer) else Array._of(v) for v in outputs]
            )
        for part in found.writes:
            part.apply(sources, outputs)
        handles = list(map(Array._of, outputs))
        for owner, store in zip(binding.owners, found.stores):
            as_raw = raw if store.raw is None else store.raw
            store.apply(owner, [value.make(handles, sources, as_raw) for value in store.values])
        return found.result.make(handles, sources, raw)
