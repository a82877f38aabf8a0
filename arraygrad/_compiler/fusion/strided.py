"""Reading arguments that are strided, transposed or broadcast where they lie."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraygrad._compiler.fusion.ir import SHORT_AXIS
from arraygrad._compiler.fusion.layout import dense_strides
from arraygrad._core.traits import Form
from arraygrad._graph.graph import INPUT, Graph, Node
from arraygrad._graph.passes import Builder, rebuilt
from arraygrad._ops.shapes import inverse_permutation

#: In elements, for the inputs that are not row-major.
Strides: TypeAlias = Mapping[Node, tuple[int, ...]]


class Layout(NamedTuple):
    #: The axes, from the one with the longest stride on. Those of stride 0 stay where they are.
    order: tuple[int, ...]
    #: In elements, and in that order.
    strides: tuple[int, ...]


def layout_of(array: Any) -> Layout | None:
    """None if it is row-major, or has to be copied because its elements are not aligned."""
    if type(array) is not np.ndarray or array.flags.c_contiguous or not array.flags.aligned:
        return None
    if any(stride % array.itemsize for stride in array.strides):
        return None
    strides = [s // array.itemsize * (n > 1) for n, s in zip(array.shape, array.strides)]
    moving = iter(sorted((k for k, s in enumerate(strides) if s), key=lambda k: -abs(strides[k])))
    order = tuple(next(moving) if stride else axis for axis, stride in enumerate(strides))
    return Layout(order, tuple(strides[axis] for axis in order))


def _order_of_operands(node: Node) -> tuple[int, ...] | None:
    """The permutation that all operands with the long axes of `node` have come through."""
    long = [size > SHORT_AXIS for size in node.shape]
    orders = {
        x.params["axes"] if x.name == "permute" else None
        for x in node.sources
        if x.name not in ("full", "broadcast_to")
        and [size > SHORT_AXIS for size in x.shape] == long
    }
    return orders.pop() if len(orders) == 1 else None


def _before_permuting(build: Builder, node: Node) -> Node | None:
    """`node` computed in the order in which its operands lie, so that its loops follow memory."""
    if node.form in (Form.ELEMENTWISE, Form.CAST) and (axes := _order_of_operands(node)):
        operands = list(node.operands)
        for position, x in enumerate(operands):
            if type(x) is Node and x.shape:
                x = build.make("reshape", x, shape=(1,) * (node.ndim - x.ndim) + x.shape)
                operands[position] = build.make("permute", x, axes=inverse_permutation(axes))
        return build.make("permute", build.make(node.name, *operands, **node.params), axes=axes)
    if node.form is Form.REDUCTION and (x := node.operands[0]).name == "permute":
        axes = x.params["axes"]
        reduced = tuple(sorted(axes[axis] for axis in node.params["axes"]))
        result = build.make(node.name, x.operands[0], axes=reduced, keepdims=True)
        return build.make("reshape", build.make("permute", result, axes=axes), shape=node.shape)
    return None


def with_layouts(graph: Graph, layouts: Mapping[int, Layout]) -> tuple[Graph, Strides]:
    """The graph for inputs that come transposed into the order of their `layouts`, by position."""
    build = Builder()
    inputs, strides, views = list(graph.inputs), {}, {}
    for position, layout in layouts.items():
        old = inputs[position]
        shape = tuple(old.shape[axis] for axis in layout.order)
        inputs[position] = new = Node(INPUT, (), {}, shape, old.dtype, old.device)
        views[old] = build.make("permute", new, axes=inverse_permutation(layout.order))
        if any(n > 1 and a != b for n, a, b in zip(shape, layout.strides, dense_strides(shape))):
            strides[new] = layout.strides
    outputs = rebuilt(
        graph, lambda node, _: _before_permuting(build, node) or build.add(node), views
    )
    return Graph(inputs, build.nodes, outputs), strides
