"""A derivative at one point, kept as a graph, while the function itself runs once and as usual."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from arraygrad._autograd.reverse import linearize
from arraygrad._core.mode import changed_mode
from arraygrad._core.pins import Pin, protect
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import Params, Shaped, Slopes, Value, device_of
from arraygrad._devices.base import Device
from arraygrad._graph.graph import Graph, Node
from arraygrad._graph.replay import Replay
from arraygrad._graph.tracing import GraphLevel, Traced
from arraygrad._transforms.custom.foreign import example_of
from arraygrad._transforms.custom.opaque import foreign
from arraygrad._transforms.flat import likes, picked, present, replaced, zeros

#: A linear map between lists of values in which None is zero.
Map: TypeAlias = Callable[[Slopes], Slopes]


class LinearMap:
    """The inputs of `graph` are the tangents, and then the constants."""

    def __init__(
        self, graph: Graph, constants: Sequence[Value | Pin], spots: Sequence[int], count: int
    ) -> None:
        self.graph = graph
        self._constants = constants
        #: Where the graph's outputs are among all `count` results. The others are zero.
        self.spots, self.count = spots, count
        self.sources = graph.inputs[: len(graph.inputs) - len(constants)]
        self.replay = Replay(graph, copy_outputs=False)

    def constants(self) -> list[Value]:
        return [value.get() if isinstance(value, Pin) else value for value in self._constants]

    def __call__(self, tangents: Slopes) -> Slopes:
        """Its results may be views."""
        given = [zeros(node) if t is None else t for t, node in zip(tangents, self.sources)]
        return replaced([None] * self.count, self.spots, self.replay(*given, *self.constants()))

    def transposed(self) -> Map:
        def run(*tangents: Value) -> list[Value]:
            return picked(self(tangents), self.spots)

        pullback = linearize(run, list(map(zeros, self.sources)))[1]
        return lambda cotangents: pullback(picked(cotangents, self.spots))


class Deferring(GraphLevel):
    """Records what happens to tangents or cotangents. All that meets them is kept as a constant."""

    def __init__(self, name: str, in_one: Callable[[Value], Value] = lambda value: value) -> None:
        """`in_one` gives a constant as it is in one direction, if it differs between them."""
        super().__init__(name)
        self._in_one = in_one
        self._sources: list[Node] = []
        self._constants: dict[Node, Value | Pin] = {}
        self._by_identity: dict[int, tuple[Value | Pin, Traced]] = {}

    def source(self, like: Shaped, device: Device) -> Traced:
        """A tangent, to be given later."""
        tracer = self.new_input(like, device)
        self.examples[tracer.node] = tracer.node
        self._sources.append(tracer.node)
        return tracer

    def keep(self, value: Value) -> Value | Pin:
        return protect(value)

    def close_over(self, value: Value) -> Traced:
        kept = self.keep(value)
        if id(kept) not in self._by_identity:
            tracer = self.new_input(value, device_of(value))
            self.examples[tracer.node] = kept.value if isinstance(kept, Pin) else kept
            self._constants[tracer.node] = kept
            self._by_identity[id(kept)] = kept, tracer
        return self._by_identity[id(kept)][1]

    literal = close_over

    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        if primitive is foreign and params["call"].like is None:  # One run shows its shapes.
            with changed_mode(trace=None, observer=None):
                results = params["call"].run(*map(example_of, args))
            params = {"call": dataclasses.replace(params["call"], like=likes(results))}
        return super().process(primitive, args, params)

    def owns(self, value: Value | None) -> bool:
        return type(value) is Traced and value.level is self

    def linear_map(self, results: Slopes) -> LinearMap:
        """From the sources to `results`."""
        spots = present(results)
        graph = self.graph(picked(results, spots))
        used = {*graph.outputs, *(source for node in graph.nodes for source in node.sources)}
        constants = [node for node in self._constants if node in used]
        graph = Graph([*self._sources, *constants], graph.nodes, graph.outputs)
        return LinearMap(graph, [self._constants[node] for node in constants], spots, len(results))

    def settled(self, values: Sequence[Value]) -> list[Value]:
        """Results of the function, which a rule may have computed along with their tangents."""
        spots = [k for k, value in enumerate(values) if self.owns(value)]
        if not spots:
            return list(values)
        linear = self.linear_map(picked(values, spots))
        found = linear.replay(*map(zeros, linear.sources), *map(self._in_one, linear.constants()))
        return replaced(values, spots, found)
