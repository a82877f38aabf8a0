"""The functional graph that tracing makes and every later stage reads."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arraygrad._core.primitive import Primitive
from arraygrad._core.value import PRIMITIVES, DType, Params, Shape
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

    __slots__ = ("device", "dtype", "name", "operands", "params", "primitive", "shape")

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

    def with_operands(self, operands: tuple[Any, ...]) -> Node:
        operation = self.primitive or self.name
        return Node(operation, operands, self.params, self.shape, self.dtype, self.device)


def _index_check(node: Node) -> tuple[Shape, tuple[Node, ...]] | None:
    """The lengths and the index arrays that a node would refuse to go beyond."""
    if node.name not in ("gather", "scatter", "scatter_add") or node.params.get("checked"):
        return None
    indices, axis = node.operands[1 if node.name == "gather" else 2 :], node.params["axis"]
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
