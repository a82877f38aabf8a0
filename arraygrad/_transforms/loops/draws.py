"""Taking random draws out of a loop's body, so that the body can be run again."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import ARRAY_FUNCTION, Effect
from arraygrad._core.value import Params, Spec, Value, ValueLike
from arraygrad._devices.base import Device
from arraygrad._graph.graph import INPUT, Graph, Node
from arraygrad._graph.replay import evaluate
from arraygrad._ops.joining import stack
from arraygrad._ops.random import draw, mapping_levels
from arraygrad._ops.shapes import move_axis


def effects_of(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.is_impure]


def can_draw_ahead(graph: Graph) -> bool:
    """Whether the effects of a body depend on nothing that it computes."""
    return not any(node.operands or node.primitive.multiple for node in effects_of(graph))


def _levels(node: Node) -> list[Any]:
    return mapping_levels(node.params["stream"]) if node.primitive is draw else []


def is_drawn_per_example(graph: Graph) -> bool:
    return any(map(_levels, effects_of(graph)))


def _run(*, effects: Sequence[Node], length: int) -> tuple[Value, ...]:
    rows = [[evaluate(node, ()) for node in effects] for _ in range(length)]
    return tuple(stack(*column, axis=0) for column in zip(*rows))


class _DrawAhead(Primitive):
    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        return self.numpy(**params)

    def result_devices(self, device: Device, count: int, params: Params) -> Sequence[Device]:
        return [node.device for node in params["effects"]]

    def __call__(self, *args: ValueLike, **params: Any) -> Any:
        if (trace := current_trace()) is None:
            return _run(**params)
        effects = params["effects"]
        params = {**params, "effects": tuple(map(_for_all_examples, effects))}
        return tuple(map(_per_example, effects, trace.process(self, (), params)))


def _for_all_examples(node: Node) -> Node:
    if not (levels := _levels(node)):
        return node
    shape = (*(level.examples for level in levels), *node.shape)
    params = {**node.params, "law": dataclasses.replace(node.params["law"], shape=shape)}
    return Node(draw, (), params, shape, node.dtype, node.device)


def _per_example(node: Node, stacked: Value) -> Value:
    levels = _levels(node)
    stacked = move_axis(stacked, 0, len(levels))
    for level in levels:
        stacked = level.per_example(stacked)
    return stacked


_draw_ahead = _DrawAhead(
    "draw_ahead",
    _run,
    infer=lambda *, effects, length: tuple(Spec((length, *n.shape), n.dtype) for n in effects),
    multiple=True,
    traits=ARRAY_FUNCTION.but(effect=Effect.IMPURE),
)


def drawn_ahead(graph: Graph, length: int) -> tuple[Graph, Sequence[Value]]:
    """A body that takes its draws as further inputs, and those draws for `length` steps."""
    effects = effects_of(graph)
    new = {node: Node(INPUT, (), {}, node.shape, node.dtype, node.device) for node in effects}
    inputs, nodes = [*graph.inputs, *new.values()], []
    for node in graph.nodes:
        if node not in new:
            operands = tuple(new.get(o, o) if type(o) is Node else o for o in node.operands)
            nodes.append(new.setdefault(node, node.with_operands(operands)))
    pure = Graph(inputs, nodes, [new.get(node, node) for node in graph.outputs])
    return pure, _draw_ahead(effects=tuple(effects), length=length)
