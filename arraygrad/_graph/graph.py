"""The functional graph that tracing makes and every later stage reads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import Form, Memory
from arraygrad._core.value import PRIMITIVES, DType, Params, Shape, is_inexact
from arraygrad._devices.base import Device

# The nodes that are not calls of a primitive.
INPUT = "input"
LITERAL = "literal"  # params: value
PROJECT = "project"  # params: position, among the results of its operand
STOP = "stop_gradient"
#: The primitive that passes operands through, and that no computation may be merged across.
BARRIER = "barrier"


class Node:
    """One operation. Its operands are nodes or Python scalars.

    The node of a primitive with several results has the shape and dtype of the first, and is read
    only through `PROJECT` nodes.
    """

    __slots__ = ("device", "dtype", "form", "name", "operands", "params", "primitive", "shape")

    def __init__(
        self,
        operation: Primitive | str,
        operands: tuple[Any, ...],
        params: Params,
        shape: Shape,
        dtype: DType,
        device: Device,
    ) -> None:
        self.primitive: Any = None if isinstance(operation, str) else operation
        self.name: str = operation if isinstance(operation, str) else operation.name
        self.form = Form.OTHER if isinstance(operation, str) else operation.traits.form
        self.operands = operands
        self.params = params
        self.shape = shape
        self.dtype = dtype
        self.device = device

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sources(self) -> list[Node]:
        return [operand for operand in self.operands if type(operand) is Node]

    @property
    def is_view(self) -> bool:
        return self.name == STOP or (self.primitive is not None and self.primitive.is_view)

    @property
    def is_impure(self) -> bool:
        return self.primitive is not None and self.primitive.impure

    @property
    def has_several_results(self) -> bool:
        return self.primitive is not None and self.primitive.multiple

    @property
    def memory(self) -> Memory | None:
        return self.primitive and self.primitive.traits.memory

    @property
    def checks_indices_from(self) -> int | None:
        return self.primitive and self.primitive.traits.checks_indices_from

    @property
    def subgraphs(self) -> Sequence[Subgraph]:
        return () if self.primitive is None else self.primitive.subgraphs(self.params)

    def with_operands(self, operands: tuple[Any, ...]) -> Node:
        operation = self.primitive or self.name
        return Node(operation, operands, self.params, self.shape, self.dtype, self.device)


class Repetition(NamedTuple):
    """A loop's body maps constants, carries and slices to the next carries and more slices."""

    constants: int
    carries: int
    length: int
    backwards: bool


class Subgraph(NamedTuple):
    """A graph that a node runs. It reads nothing but its inputs."""

    graph: Graph
    #: None if it runs once.
    repetition: Repetition | None = None
    #: Whether the node's operands and results are its inputs and outputs, in order.
    takes_operands: bool = True

    @property
    def feedback(self) -> list[tuple[int, int]]:
        """The position of each output that the next step gets, and of the input that it becomes."""
        loop = self.repetition
        return [] if loop is None else [(k, loop.constants + k) for k in range(loop.carries)]


def passes_derivatives(node: Node) -> bool:
    return node.name != STOP and (is_inexact(node) or node.has_several_results)


def _index_check(node: Node) -> tuple[Shape, tuple[Node, ...]] | None:
    """The lengths and the index arrays that a node would refuse to go beyond."""
    if (first := node.checks_indices_from) is None or node.params.get("checked"):
        return None
    indices, axis = node.operands[first:], node.params["axis"]
    return node.operands[0].shape[axis : axis + len(indices)], indices


def _checking_nodes(shape: Shape, indices: tuple[Node, ...], device: Device) -> list[Node]:
    dtype = np.dtype(bool)
    params = {"shape": shape, "fill": False, "dtype": dtype, "device": device}
    blank = Node(PRIMITIVES["full"], (), params, shape, dtype, device)
    operands = (blank, *indices)
    return [
        blank,
        Node(PRIMITIVES["gather"], operands, {"axis": 0}, indices[0].shape, dtype, device),
    ]


@dataclass
class Graph:
    """`nodes` are in program order and do not include the inputs."""

    inputs: Sequence[Node]
    nodes: Sequence[Node]
    outputs: Sequence[Node]

    def pruned(self) -> Graph:
        """Without the nodes that neither an output nor an effect needs.

        An index out of range is an effect, so of an unused access its check remains.
        """
        needed = set(self.outputs)
        kept = []
        checked = set()
        for node in reversed(self.nodes):
            check = _index_check(node)
            if node in needed or node.is_impure:
                kept.append(node)
                needed.update(node.sources)
            elif check is not None and check not in checked:
                kept += _checking_nodes(*check, node.device)[::-1]
                needed.update(check[1])
            checked.add(check)
        return Graph(self.inputs, kept[::-1], self.outputs)

    def reach(
        self,
        inputs: Iterable[int],
        *,
        through: Callable[[Node], bool] = passes_derivatives,
        feedback: Sequence[tuple[int, int]] = (),
    ) -> set[Node]:
        """The nodes that depend on the `inputs` at these positions, by way of nodes `through`.

        By default, those that carry a derivative. `feedback` is that of `Subgraph`. All results of
        an operation count as depending on all its operands.
        """
        reached = {self.inputs[position] for position in inputs}
        while True:
            for node in self.nodes:
                if not reached.isdisjoint(node.sources) and through(node):
                    reached.add(node)
            fed = {self.inputs[to] for output, to in feedback if self.outputs[output] in reached}
            if fed <= reached:
                return reached
            reached |= fed

    def differentiable_outputs(self, tracked: Iterable[bool]) -> list[bool]:
        """For each output, whether it carries a derivative from the inputs that are `tracked`."""
        reached = self.reach(position for position, flag in enumerate(tracked) if flag)
        return [node in reached for node in self.outputs]

    def nested_nodes(self) -> Iterator[Node]:
        """The operations of this graph and of its sub-graphs, at any depth."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs:
                yield from subgraph.graph.nested_nodes()

    def users(self) -> dict[Node, list[Node]]:
        """For each node, the distinct nodes that read it, in program order."""
        users: dict[Node, list[Node]] = {node: [] for node in self}
        for node in self.nodes:
            for source in dict.fromkeys(node.sources):
                users[source].append(node)
        return users

    def __iter__(self) -> Iterator[Node]:
        yield from self.inputs
        yield from self.nodes


def ancestry(roots: Iterable[Node], known: Any = ()) -> list[Node]:
    """`roots` and what they need, operands first, without going past the nodes in `known`."""
    order: list[Node] = []
    seen = set()
    stack = [(root, False) for root in roots]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen and node not in known:
            seen.add(node)
            stack.append((node, True))
            stack += [(source, False) for source in node.sources]
    return order
