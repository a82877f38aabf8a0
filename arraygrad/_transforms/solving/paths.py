"""A function that may branch on values, as one graph for each path that it has taken."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from arraygrad._array import conditions
from arraygrad._array.array import Array
from arraygrad._core.mode import changed_mode
from arraygrad._core.value import Value
from arraygrad._graph.graph import Graph, Node, ancestry
from arraygrad._graph.replay import Replay, evaluate
from arraygrad._graph.tracing import Traced, trace_values
from arraygrad._transforms.flat import Flat, picked
from arraygrad._transforms.jit.specialization import Specialization
from arraygrad._transforms.jit.trace import Trace
from arraygrad._transforms.solving.stepping import Condition, Detour, Stepper
from arraygrad._transforms.staging import as_arrays

Numeric = Callable[..., list[Any]]


class PathTrace(Trace):
    """A trace whose conditions are among the outputs of its graph, after all others."""

    #: Whether the function formats its values, presumably to show them.
    shows_values = False

    def _is_fixed(self, value: Traced) -> bool:
        return not value.dynamic

    def shown(self, value: Traced) -> Value:
        self.shows_values = True
        return self._value_of(value.node) if self.takes_branches else value

    def finish_conditions(self, outputs: list[Value]) -> list[Any]:
        outputs += [condition.value for condition in self.conditions]
        return [condition._replace(value=condition.value.node) for condition in self.conditions]


class Path:
    """The inputs of `graph` are the `count` arguments, and then the parameters at `positions`."""

    def __init__(
        self, graph: Graph, count: int, positions: Sequence[int], met: Sequence[Condition] = ()
    ) -> None:
        self.count, self.positions, self.conditions = count, positions, met
        self.graph = graph
        self.with_conditions = Graph(
            graph.inputs, graph.nodes, [*graph.outputs, *(c.node for c in met)]
        ).pruned()
        self.branches = [condition for condition in met if not condition.is_check]

    @classmethod
    def found(cls, found: Specialization, count: int, positions: Sequence[int]) -> Path:
        whole = found.graph
        outputs = [
            whole.outputs[leaf.position] for leaf in found.result.leaves if not leaf.from_input
        ]
        results = iter(outputs)
        outputs = [
            whole.inputs[leaf.position] if leaf.from_input else next(results)
            for leaf in found.result.leaves
        ]
        met = [Condition(c.value, c.answer, c.is_check) for c in found.conditions]
        return cls(Graph(whole.inputs, whole.nodes, outputs), count, positions, met)

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.graph.pruned(), copy_outputs=False)

    @cached_property
    def stepper(self) -> Stepper:
        needed = self.with_conditions
        graph = Graph(needed.inputs, needed.nodes, self.graph.outputs)
        return Stepper(graph, self.count, self.conditions)

    def inputs(self, values: Sequence[Value]) -> list[Value]:
        return [*values[: self.count], *picked(values[self.count :], self.positions)]

    def answers(self, stop: int | None = None) -> tuple[int, ...]:
        return tuple(c.answer for c in self.conditions[:stop] if not c.is_check)


class Piecewise:
    """A pure function of `count` arguments and some parameters, all of them values."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.paths: list[Path] = []
        #: For each start of the answers that were met, a path that begins so.
        self._by_answers: dict[tuple[int, ...], Path] = {}

    def _traced(self, values: Sequence[Value]) -> Path:
        """A new path, the one that these values take."""
        raise NotImplementedError

    def _failed_check(self, values: Sequence[Value]) -> None:
        raise ValueError("a solver's function was called outside its domain")

    @property
    def branches(self) -> bool:
        return any(path.branches for path in self.paths)

    def _path(self, answers: tuple[int, ...], values: Sequence[Value]) -> Path:
        if answers not in self._by_answers:
            path = self._traced(values)
            self.paths.append(path)
            met = path.answers()
            for length in range(len(met) + 1):
                self._by_answers.setdefault(met[:length], path)
        return self._by_answers[answers]

    def path_at(self, *values: Value) -> Path:
        """The path that values of any level take. A trace around this one notes the branches."""
        path, start = self._path((), values), 0
        while start < len(path.branches):
            known: dict[Node, Any] = dict(zip(path.graph.inputs, path.inputs(values)))
            for position, (tested, expected, _) in list(enumerate(path.branches))[start:]:
                for node in ancestry([tested], known):
                    args = [known[o] if type(o) is Node else o for o in node.operands]
                    known[node] = evaluate(node, args)
                start, answer = position + 1, int(conditions.decide(known[tested], "a branch"))
                if answer != expected:
                    path = self._path((*path.answers()[:position], answer), values)
                    break
        return path

    def __call__(self, *values: Value) -> list[Value]:
        path = self.path_at(*values)
        return path.replay(*path.inputs(values))

    def numeric(self, params: Sequence[Value]) -> Numeric:
        """The function of NumPy's arrays for these parameters, to which more may be appended."""
        bound: dict[Path, Numeric] = {}
        path: Any = None
        run: Any = None

        def switch(answers: tuple[int, ...], args: Sequence[Any]) -> None:
            nonlocal path, run
            path = self._path(answers, [*args, *params])
            if path not in bound:
                bound[path] = path.stepper.bind(*picked(params, path.positions))
            run = bound[path]

        def call(*args: Any) -> list[Any]:
            if run is None:
                switch((), args)
            while True:
                try:
                    return run(*args)
                except Detour as detour:
                    position, answer = detour.position, detour.answer
                if path.conditions[position].is_check:
                    self._failed_check([*args, *params])
                switch((*path.answers(position), answer), args)

        return call


class Derived(Piecewise):
    """A function of values that calls other `Piecewise` ones, and branches only if they do."""

    def __init__(self, function: Flat, count: int, *, branches: bool) -> None:
        super().__init__(count)
        self._function, self._branches = function, branches

    @property
    def branches(self) -> bool:
        return self._branches

    def __call__(self, *values: Value) -> list[Value]:
        return list(self._function(*values))

    def _traced(self, values: Sequence[Value]) -> Path:
        positions = range(len(values) - self.count)
        with changed_mode(trace=None, observer=None):
            if not self.branches:
                return Path(trace_values(self._function, values), self.count, positions)
            call = as_arrays(lambda *arrays: self._function(*(a._value for a in arrays)))
            found = PathTrace().run(call, list(map(Array._of, values)), values, ())
        return Path.found(found, self.count, positions)
