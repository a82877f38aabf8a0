"""Running a graph one primitive at a time, on any back end or under any level."""

from collections.abc import Sequence
from typing import Any

from arraygrad._core.traits import Memory
from arraygrad._core.value import Value, is_tracked, stop_gradient
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import INPUT, LITERAL, PROJECT, STOP, Graph, Node
from arraygrad._graph.inplace import plan_writes
from arraygrad._ops.fitting import full
from arraygrad._ops.shapes import copy


def evaluate(node: Node, args: Sequence[Any], **extra: Any) -> Any:
    """The result of one node, given the values of its operands."""
    if node.name == LITERAL:
        return node.params["value"]
    if node.name == PROJECT:
        return args[0][node.params["position"]]
    if node.name == STOP:
        return stop_gradient(args[0])
    if node.name == "full":
        return full(**node.params)
    if not args and node.device is not CPU:
        return node.primitive.run_on(node.device, (), node.params)
    return node.primitive(*args, **node.params, **extra)


def _may_be_shared(node: Node) -> bool:
    if node.name == PROJECT:
        return node.operands[0].memory is Memory.PASSES_THROUGH
    return node.is_view or node.name in (INPUT, LITERAL)


class Replay:
    """A graph as a function of values. Its results are copied where they would share memory."""

    def __init__(self, graph: Graph, *, copy_outputs: bool = True) -> None:
        users = graph.users()
        self._graph = graph
        self._writes = plan_writes(graph, users, lazy=False)
        self._dead_after: dict[Node, list[Node]] = {}
        outputs = set(graph.outputs)
        for node, readers in users.items():
            if readers and node not in outputs:
                self._dead_after.setdefault(readers[-1], []).append(node)
        first = {node: position for position, node in reversed(list(enumerate(graph.outputs)))}
        self._copied = [
            copy_outputs and (first[node] != position or _may_be_shared(node))
            for position, node in enumerate(graph.outputs)
        ]

    def __call__(self, *inputs: Value) -> list[Value]:
        values = dict(zip(self._graph.inputs, inputs))
        for node in self._graph.nodes:
            args = [values[o] if type(o) is Node else o for o in node.operands]
            # Under a derivative, something may have saved a target that the graph is done with.
            reuse = node in self._writes.in_place and not is_tracked(args[0])
            value = evaluate(node, args, inplace=True) if reuse else evaluate(node, args)
            values[node] = copy(value) if node in self._writes.copied_slices else value
            for dead in self._dead_after.get(node, ()):
                del values[dead]
        outputs = [values[node] for node in self._graph.outputs]
        return [copy(value) if copied else value for value, copied in zip(outputs, self._copied)]
