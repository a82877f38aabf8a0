"""The functional graph that tracing makes and every later stage reads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import Form, Memory
from arraygrad._core.value import PRIMITIVES, DType, Params, Shape, Spec, is_inexact
from arraygrad._devices import keys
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
    def may_raise(self) -> bool:
        """Whether it, or a graph that it runs, refuses indices out of range."""
        if self.checks_indices_from is not None:
            return not self.params.get("checked")
        bodies = (body for body in self.subgraphs if body.extends is None)
        return any(node.may_raise for body in bodies for node in body.graph.nodes)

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
    #: The number of steps, or the most that there can be. Without one, nothing is sliced.
    length: int | None
    backwards: bool = False
    #: Whether the first constant is the number of steps.
    counted: bool = False
    #: Whether the first carry is a Boolean that must hold for a step to be taken.
    conditional: bool = False

    @property
    def is_fixed(self) -> bool:
        """Whether it takes `length` steps. If not, the rows of the other steps are unspecified."""
        return not (self.counted or self.conditional)

    def split(self, operands: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """The constants, the carries and what is sliced."""
        first, second = self.constants, self.constants + self.carries
        return list(operands[:first]), list(operands[first:second]), list(operands[second:])


class Subgraph(NamedTuple):
    """A graph that a node runs on its operands, for its results. It reads nothing else.

    A node with two is a branch: it runs the first if its first operand is true, else the second.
    """

    graph: Graph
    #: None if it runs once.
    repetition: Repetition | None = None
    #: The graph of an earlier node that this one repeats, in order to have further outputs.
    extends: Graph | None = None

    @property
    def feedback(self) -> list[tuple[int, int]]:
        """The position of each output that the next step gets, and of the input that it becomes."""
        loop = self.repetition
        return [] if loop is None else [(k, loop.constants + k) for k in range(loop.carries)]


def operand_specs(bodies: Sequence[Subgraph]) -> list[Spec]:
    """What a node with `bodies` takes."""
    graph, loop, _ = bodies[0]
    return _specs(graph.inputs, loop, loop.constants + loop.carries if loop else 0)


def result_specs(bodies: Sequence[Subgraph]) -> list[Spec]:
    graph, loop, _ = bodies[0]
    return _specs(graph.outputs, loop, loop.carries if loop else 0)


def _specs(nodes: Sequence[Node], loop: Repetition | None, first_stacked: int) -> list[Spec]:
    return [
        Spec(
            (loop.length or 0, *node.shape) if loop and k >= first_stacked else node.shape,
            node.dtype,
        )
        for k, node in enumerate(nodes)
    ]


def passes_derivatives(node: Node) -> bool:
    return node.name != STOP and (is_inexact(node) or node.has_several_results)


class _Check(NamedTuple):
    """A read of an array of `shape` that raises where another access would."""

    shape: Shape
    indices: tuple[Node, ...]
    #: Those of a window; None for index arrays.
    moves: Any


def _index_check(node: Node) -> _Check | None:
    if (first := node.checks_indices_from) is None or node.params.get("checked"):
        return None
    indices, params = node.operands[first:], node.params
    if "moves" not in params:
        return _Check(node.operands[0].shape[params["axis"] :][: len(indices)], indices, None)
    moves = params["moves"]
    shape = tuple(len(keys.as_range(params["key"][move.axis])) for move in moves)
    return _Check(shape, indices, tuple(move._replace(axis=k) for k, move in enumerate(moves)))


def _checking_nodes(check: _Check, device: Device) -> list[Node]:
    dtype = np.dtype(bool)
    params = {"shape": check.shape, "fill": False, "dtype": dtype, "device": device}
    blank = Node(PRIMITIVES["full"], (), params, check.shape, dtype, device)
    if check.moves is None:
        read, params = PRIMITIVES["gather"], {"axis": 0}
    else:
        read = PRIMITIVES["take_window"]
        params = {"key": keys.whole(check.shape), "moves": check.moves}
    operands = (blank, *check.indices)
    return [
        blank,
        Node(read, operands, params, read.infer(*operands, **params).shape, dtype, device),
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
            if node in needed or node.is_impure or (node.form is Form.BODY and node.may_raise):
                kept.append(node)
                needed.update(node.sources)
            elif check is not None and check not in checked:
                kept += _checking_nodes(check, node.device)[::-1]
                needed.update(check.indices)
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
