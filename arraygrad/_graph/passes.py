"""Simplifying a graph, without changing what NaN, infinity and signed zeros do."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from arraygrad._core.traits import Form
from arraygrad._core.value import PRIMITIVES, DType, Shape
from arraygrad._devices import keys
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import LITERAL, PROJECT, STOP, Graph, Node


def _frozen(thing: Any) -> Any:
    """A hashable key. Numbers go by type and bits, so that 1 is not 1.0 and 0.0 is not -0.0."""
    kind = type(thing)
    if kind is Node or kind is str:
        return thing
    if kind is tuple or kind is list:
        return tuple(map(_frozen, thing))
    if kind is slice:
        return slice, thing.start, thing.stop, thing.step
    if isinstance(thing, float | complex | np.generic):
        return kind, np.asarray(thing).tobytes()
    if kind is np.ndarray and thing.nbytes <= 4096:
        return thing.shape, thing.dtype, thing.tobytes()
    return (kind, thing) if isinstance(thing, Hashable) else (id, id(thing))


def constant_of(operand: Any) -> Any:
    """The one number that every element of an operand is, if that is known; else None."""
    if type(operand) is not Node:
        return operand
    return operand.params["fill"] if operand.name == "full" else None


class Builder:
    """Makes a graph node by node, simplifying each and reusing equal ones."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Any, Node] = {}

    def make(self, name: str, *operands: Any, **params: Any) -> Node:
        primitive = PRIMITIVES[name]
        spec = primitive.infer(*operands, **params)
        devices = [operand.device for operand in operands if type(operand) is Node]
        device = primitive.result_device(next((d for d in devices if d is not CPU), CPU), params)
        like = spec[0] if primitive.multiple else spec
        return self.add(Node(primitive, operands, params, like.shape, like.dtype, device))

    def make_all(self, name: str, *operands: Any, **params: Any) -> list[Node]:
        """The results of a primitive that has several."""
        call = self.make(name, *operands, **params)
        return [
            self.add(Node(PROJECT, (call,), {"position": k}, spec.shape, spec.dtype, call.device))
            for k, spec in enumerate(call.primitive.infer(*operands, **params))
        ]

    def full(self, shape: Shape, fill: Any, dtype: DType, device: Device) -> Node:
        fill = np.asarray(fill, dtype).item()
        return self.make("full", shape=shape, fill=fill, dtype=dtype, device=device)

    def literal(self, value: Any) -> Node:
        """For a NumPy array that nothing will change."""
        return self.add(Node(LITERAL, (), {"value": value}, value.shape, value.dtype, CPU))

    def add(self, node: Node) -> Node:
        if node.is_impure or (node.primitive is not None and node.primitive.foreign):
            self.nodes.append(node)
            return node
        key = node.name, _frozen(node.operands), _frozen(tuple(node.params.items()))
        try:
            known = self._known.get(key)
        except TypeError:  # A hashable container of things that are not.
            key, known = node, None  # type: ignore[assignment]
        if known is None:
            known = self._simplified(node)
            if known is None:
                self.nodes.append(known := node)
            self._known[key] = known
        return known

    def _simplified(self, node: Node) -> Node | None:
        rule = _RULES.get(node.form) or _RULES.get(node.name)
        if rule is None:
            return None
        if not node.size and node.name != PROJECT and node.dtype.char not in "gG":
            return self.full(node.shape, 0, node.dtype, node.device)
        return rule(self, node, *node.operands)

    def fitted(self, node: Node, like: Node) -> Node:
        return self.make(
            "broadcast_to", self.make("astype", node, dtype=like.dtype), shape=like.shape
        )

    def unexpanded(self, operand: Any) -> Any:
        """The smallest thing that broadcasts to `operand`."""
        if type(operand) is Node and operand.name == "broadcast_to":
            return operand.operands[0]
        if type(operand) is Node and operand.name == "full" and operand.shape:
            return self.make("full", **{**operand.params, "shape": ()})
        return operand


def _literal(build: Builder, node: Node) -> Node | None:
    value = node.params["value"]
    if node.device is not CPU or node.dtype.char in "gG" or node.size != 1:
        return None
    return build.full(node.shape, value.item(), node.dtype, CPU)


def _project(build: Builder, node: Node, x: Node) -> Node | None:
    # A custom rule has no part to play once all derivatives are taken.
    return x.operands[node.params["position"]] if x.name == "with_rule" else None


def _refilled(build: Builder, node: Node, x: Node) -> Node | None:
    """A rearrangement of a constant or of one number is that, broadcast."""
    if x.name == "full":
        return build.make("full", **{**x.params, "shape": node.shape})
    if x.name == "broadcast_to" and not x.operands[0].shape:
        return build.make("broadcast_to", x.operands[0], shape=node.shape)
    return None


def _reshape_or_broadcast(build: Builder, node: Node, x: Node) -> Node | None:
    if x.shape == node.shape:
        return x
    if x.name == node.name:
        return build.make(node.name, x.operands[0], shape=node.shape)
    return _refilled(build, node, x)


def _permute(build: Builder, node: Node, x: Node) -> Node | None:
    axes = node.params["axes"]
    if list(axes) == sorted(axes):
        return x
    if x.name == "permute":
        return build.make("permute", x.operands[0], axes=tuple(x.params["axes"][a] for a in axes))
    return _refilled(build, node, x)


def _index(build: Builder, node: Node, x: Node) -> Node | None:
    key = node.params["key"]
    if node.shape == x.shape and key == keys.whole(x.shape):
        return x
    if x.name == "index" and (merged := keys.compose(x.params["key"], key)) is not None:
        return build.make("index", x.operands[0], key=merged)
    if x.name == "stack" and None not in key and type(key[axis := x.params["axis"]]) is int:
        return build.make("index", x.operands[key[axis]], key=key[:axis] + key[axis + 1 :])
    if x.name == "assign" and x.params["key"] == key and x.operands[1].shape == node.shape:
        return x.operands[1]
    return _refilled(build, node, x)


def _astype(build: Builder, node: Node, x: Node) -> Node | None:
    if x.dtype == node.dtype:
        return x
    if x.name == "full" and node.dtype.char not in "gG":
        with np.errstate(all="ignore"):
            fill = np.asarray(x.params["fill"], x.dtype).astype(node.dtype)
        return build.full(node.shape, fill, node.dtype, node.device)
    if x.name == "broadcast_to":
        return build.fitted(x.operands[0], node)
    return None


def _write(build: Builder, node: Node, x: Node, value: Node) -> Node | None:
    key = node.params["key"]
    if not math.prod(keys.result_shape(key)):
        return x
    if key == keys.whole(x.shape):
        return build.fitted(value if node.name == "assign" else build.make("add", x, value), node)
    small = build.unexpanded(value)
    return None if small is value else build.make(node.name, x, small, key=key)


def _reduction(build: Builder, node: Node, x: Node) -> Node | None:
    if not x.size:
        starts_from_one = node.primitive.traits.expansion.scalar in ("multiply", "and")
        return build.full(node.shape, starts_from_one, node.dtype, node.device)
    # A sum starts from +0, so even that of one element changes -0.
    unchanged = x.size == node.size and (node.name != "sum" or node.dtype.kind not in "fc")
    return build.make("reshape", x, shape=node.shape) if unchanged else None


def _elementwise(build: Builder, node: Node, *operands: Any) -> Node | None:
    small = tuple(map(build.unexpanded, operands))
    if any(a is not b for a, b in zip(small, operands)):
        return build.fitted(build.make(node.name, *small, **node.params), node)
    constants = list(map(constant_of, operands))
    if None not in constants and node.device is CPU and node.dtype.char not in "gG":
        args = [
            np.asarray(c, o.dtype) if type(o) is Node else c for c, o in zip(constants, operands)
        ]
        with np.errstate(all="ignore"):
            return build.full((), node.primitive.numpy(*args, **node.params), node.dtype, CPU)
    result = _algebra(build, node, operands, constants)
    return None if result is None else build.fitted(result, node)


def _is_ordinary(constant: Any, dtype: DType) -> bool:
    """Whether a constant is neither zero nor infinite nor NaN, in `dtype`."""
    return constant is not None and 1e-30 < abs(constant) < 1e30 and dtype.itemsize >= 4


def _algebra(
    build: Builder, node: Node, operands: Sequence[Any], constants: Sequence[Any]
) -> Node | None:
    name, x = node.name, operands[0]
    ordinary = [_is_ordinary(constant, node.dtype) for constant in constants]
    if name in ("scale", "unscale") and any(ordinary):
        # With such a factor a zero meets nothing infinite, or there is no zero.
        return build.make("divide" if name == "unscale" else "multiply", *operands)
    if name == "multiply" and node.dtype.kind == "f":
        for constant, other in zip(constants, operands[::-1]):
            if constant == 1 and type(other) is Node:
                return other
    if name == "divide" and node.dtype.kind == "f" and ordinary[1] and type(x) is Node:
        if abs(math.frexp(constants[1])[0]) == 0.5:  # The reciprocal of a power of two is exact.
            return build.make(
                "multiply", build.make("astype", x, dtype=node.dtype), 1 / constants[1]
            )
    if name == "negative" and type(x) is Node and x.name == "negative":
        return x.operands[0]
    if name == "where" and constants[0] is not None:
        chosen = operands[1 if constants[0] else 2]
        return chosen if type(chosen) is Node else build.full((), chosen, node.dtype, node.device)
    return x if name in ("positive", "with_slope_of") and type(x) is Node else None


#: By the form of a node, or by its name where a rule is about one operation.
_RULES: dict[Form | str, Callable[..., Node | None]] = {
    LITERAL: _literal,
    PROJECT: _project,
    STOP: lambda build, node, x: x,
    "copy": lambda build, node, x: x,
    "reshape": _reshape_or_broadcast,
    "broadcast_to": _reshape_or_broadcast,
    "permute": _permute,
    "index": _index,
    "astype": _astype,
    Form.UPDATE: _write,
    Form.REDUCTION: _reduction,
    Form.ELEMENTWISE: _elementwise,
}

#: Gives what is to replace a node whose operands are already rewritten, or None to keep it.
Rewrite = Callable[[Builder, Node], Node | None]


def rebuilt(
    graph: Graph, visit: Callable[[Node, Node], Node], inputs: Mapping[Node, Node] | None = None
) -> list[Node]:
    """The outputs, where ``visit(node on the new operands, node as it was)`` replaces each node.

    `inputs` has the replacements of those that change.
    """
    new = {node: node for node in graph.inputs} | dict(inputs or {})
    for node in graph.nodes:
        operands = tuple(new[o] if type(o) is Node else o for o in node.operands)
        new[node] = visit(node.with_operands(operands), node)
    return [new[node] for node in graph.outputs]


def simplify(graph: Graph, rewrites: Sequence[Rewrite] = ()) -> Graph:
    """The graph without dead code, repeated work and operations that change nothing.

    The result is for running only: it no longer says where gradients stop.
    """
    build = Builder()

    def visit(node: Node, original: Node) -> Node:
        replacements = (rewrite(build, node) for rewrite in rewrites)
        return next(filter(None, replacements), None) or build.add(node)

    outputs = rebuilt(graph, visit)
    return Graph(graph.inputs, build.nodes, outputs).pruned()
