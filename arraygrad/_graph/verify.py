"""Checking that a graph is well formed. The tests do so for each graph that any pass makes."""

from arraygrad._core.value import Shaped, is_python_scalar
from arraygrad._graph.graph import (
    INPUT,
    LITERAL,
    PROJECT,
    STOP,
    Graph,
    Node,
    Subgraph,
    operand_specs,
)


class MalformedGraphError(Exception):
    """A bug in the pass that made the graph."""

    def __init__(self, node: Node, problem: str) -> None:
        super().__init__(f"{node.name} {problem}")
        self.node = node
        self.problem = problem


def verify(graph: Graph, *, types: bool = True) -> None:
    """Raise unless each node is defined once, before its uses, and fits its sub-graphs.

    With `types`, which costs as much as tracing does, each shape and dtype is inferred again.
    """
    defined: set[Node] = set()
    for node in graph.inputs:
        _define(node, defined)
    for node in graph.nodes:
        if node.name == INPUT:
            raise MalformedGraphError(node, "is among the operations")
        for operand in node.operands:
            if is_python_scalar(operand):
                continue
            if operand not in defined:
                raise MalformedGraphError(node, "reads a node that is not defined before it")
            if operand.has_several_results != (node.name == PROJECT):
                raise MalformedGraphError(node, "confuses one result with several")
        for subgraph in node.subgraphs:
            _check_interface(node, subgraph)
        if types and (expected := _inferred(node)) is not None and not _fits(node, expected):
            raise MalformedGraphError(node, f"should be {expected.dtype}{list(expected.shape)}")
        _define(node, defined)
    for node in graph.outputs:
        if node not in defined:
            raise MalformedGraphError(node, "is an output, but not in the graph")


def _define(node: Node, defined: set[Node]) -> None:
    if node in defined:
        raise MalformedGraphError(node, "is defined twice")
    defined.add(node)


def _inferred(node: Node) -> Shaped | None:
    if node.name == LITERAL:
        return node.params["value"]
    if node.name == STOP:
        return node.operands[0]
    if node.name == PROJECT:
        call = node.operands[0]
        return call.primitive.infer(*call.operands, **call.params)[node.params["position"]]
    return None if node.has_several_results else node.primitive.infer(*node.operands, **node.params)


def _fits(node: Node, expected: Shaped) -> bool:
    narrowed = node.device._backend.narrow(expected.dtype, node.device)
    return node.shape == expected.shape and node.dtype in (expected.dtype, narrowed)


def _check_interface(node: Node, subgraph: Subgraph) -> None:
    inputs, outputs = subgraph.graph.inputs, subgraph.graph.outputs
    for output, position in subgraph.feedback:
        new, old = outputs[output], inputs[position]
        if (new.shape, new.dtype) != (old.shape, old.dtype):
            raise MalformedGraphError(node, "has a carry that changes its shape or dtype")
    if [spec.shape for spec in operand_specs([subgraph])] != [x.shape for x in node.sources]:
        raise MalformedGraphError(node, "has operands that do not fit its sub-graph")
