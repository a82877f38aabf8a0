"""One trace of a compiled function: binding it to a call's inputs, and running it."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

from arraygrad._api._arguments import as_array
from arraygrad._array.array import Array
from arraygrad._array.handle import peek
from arraygrad._array.writes import write
from arraygrad._autograd.imperative import is_imperative
from arraygrad._compiler.program import Program
from arraygrad._core.value import Tracer, Value, is_inexact, is_tracked, stop_gradient, unbox
from arraygrad._graph.graph import STOP
from arraygrad._transforms.imperative import no_grad
from arraygrad._transforms.jit import aliasing
from arraygrad._transforms.jit.arguments import spec_of
from arraygrad._transforms.jit.eager import plain
from arraygrad._transforms.jit.trace import Fresh, Result, Specialization, source_value


class Entry:
    """A trace, ready to be called."""

    def __init__(self, found: Specialization) -> None:
        self.found = found
        self.program = Program(found.graph)
        self.written = [position for position, _, _ in found.writes]
        self.retraces = 0
        #: Whether it has been called since the cache last looked for something to drop.
        self.in_use = False
        self._specs = [spec_of(source_value(source)) for source in found.guards.traced_with]
        self._dependence: dict[tuple[bool, ...], list[bool]] = {}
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
            for position, contents in self.found.frozen.items():
                if not contents.match(values[position]):
                    return None
        return sources, values

    def _depending_on(self, tracked: tuple[bool, ...]) -> list[bool]:
        """Which outputs a derivative can reach. The others are constants, as in eager mode."""
        if tracked not in self._dependence:
            graph = self.found.graph
            reached = set(itertools.compress(graph.inputs, tracked))
            for node in graph.nodes:
                passes = node.name != STOP and (
                    is_inexact(node) or getattr(node.primitive, "multiple", False)
                )
                if passes and not reached.isdisjoint(node.sources):
                    reached.add(node)
            self._dependence[tracked] = [node in reached for node in graph.outputs]
        return self._dependence[tracked]

    def run(self, sources: Sequence[Any], values: Sequence[Value], raw: bool) -> Any:
        found = self.found
        outputs = self.program(*values)
        if outputs and isinstance(outputs[0], Tracer):
            pairs = zip(outputs, self._depending_on(tuple(map(is_tracked, values))))
            outputs = [value if depends else stop_gradient(value) for value, depends in pairs]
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
            leaves.append(leaf.make() if type(leaf) is Fresh else leaf)
        return found.structure.unflatten(leaves)
