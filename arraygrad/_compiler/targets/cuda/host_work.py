"""Separating what a graph does on its GPU from what the host does before and after that."""

from typing import Any, NamedTuple

import numpy as np

from arraygrad._compiler.fusion.roots import is_fusable
from arraygrad._core.value import PRIMITIVES
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import INPUT, LITERAL, PROJECT, Graph, Node, ancestry
from arraygrad._graph.passes import Builder, constant_of
from arraygrad._graph.replay import Replay
from arraygrad._ops.kinds import Elementwise


class Parts(NamedTuple):
    """`before` gives the inputs of `inside`, then the inputs of `after` that `inside` does not."""

    before: Graph
    inside: Graph
    after: Graph
    #: The inputs of `inside` that arrive as NumPy scalars.
    scalars: set[Node]


def _is_upload(node: Node) -> bool:
    source = node.operands[0] if node.name == "transfer" else None
    return source is not None and source.device is CPU and source.dtype == node.dtype


def _folded_constants(build: Builder, node: Node) -> Node | None:
    """CuPy has NumPy's dtypes, so NumPy may work out what the GPU would."""
    if node.device is CPU or not isinstance(node.primitive, Elementwise):
        return None
    if any(constant_of(operand) is None for operand in node.operands):
        return None
    numbers = (
        build.full((), constant_of(o), o.dtype, CPU) if type(o) is Node else o
        for o in node.operands
    )
    result = constant_of(build.make(node.name, *numbers, **node.params))
    return None if result is None else build.full(node.shape, result, node.dtype, node.device)


def _casts_before_uploads(build: Builder, node: Node) -> Node | None:
    if node.name != "astype" or node.shape or not _is_upload(upload := node.operands[0]):
        return None
    number = build.make("astype", upload.operands[0], dtype=node.dtype)
    return build.make("transfer", number, **upload.params)


#: These move work on single numbers to the host, where it costs no launch.
REWRITES = (_folded_constants, _casts_before_uploads)


def _has_effects(node: Node) -> bool:
    return node.is_impure or (node.primitive is not None and node.primitive.foreign)


def _phases(graph: Graph) -> dict[Node, int] | None:
    """0 for before, 1 for on the GPU and 2 for after; None if the work goes back and forth."""
    phases = dict.fromkeys(graph.inputs, 0)
    latest_effect = 0
    for node in graph.nodes:
        phase = max((phases[source] for source in node.sources), default=0)
        if node.is_impure:
            phase = max(phase, latest_effect)
        if node.name == PROJECT:
            if phase == 1 and node.device is not node.operands[0].device:
                return None
        elif node.device is CPU:
            phase = phase and 2
        elif phase == 2 or (phase == 1 and node.name == "transfer"):
            return None
        elif node.name != "transfer" and not node.is_impure:
            phase = 1
        phases[node] = phase
        latest_effect = phase if node.is_impure else latest_effect
    return phases


class _Entrances:
    """Stand-ins on the GPU's side for the nodes that come before it."""

    def __init__(self, graph: Graph, device: Device) -> None:
        self._device = device
        self._known: dict[tuple[Node, Device], Node] = {}
        self._constant: set[Node] = set()
        for node in graph.nodes:
            if node.device is CPU and not _has_effects(node):
                if self._constant.issuperset(node.sources):
                    self._constant.add(node)
        self.constants: list[Node] = []
        #: Each input of the GPU's graph, and the node whose value it gets.
        self.inputs: dict[Node, Node] = {}

    def stand_in(self, node: Node, *, fused: bool) -> Node:
        """Calls may expect an operand to be on the host. Kernels take it from anywhere."""
        device = self._device if fused else node.device
        if _is_upload(node) and (not node.shape or node.operands[0] in self._constant):
            node = node.operands[0]
        if (node, device) not in self._known:
            self._known[node, device] = self._new(node, device)
        return self._known[node, device]

    def _new(self, node: Node, device: Device) -> Node:
        like = node.shape, node.dtype, device
        if node not in self._constant or device is CPU:
            self.inputs[new := Node(INPUT, (), {}, *like)] = node
            return new
        params: dict[str, Any]
        if node.name == "full":
            new = Node(node.primitive, (), {**node.params, "device": device}, *like)
        else:
            value = np.asarray(Replay(Graph([], ancestry([node]), [node]))()[0])
            if value.size == 1:
                params = {"shape": node.shape, "fill": value.item(), "dtype": node.dtype}
                new = Node(PRIMITIVES["full"], (), {**params, "device": device}, *like)
            else:
                new = Node(LITERAL, (), {"value": value}, *like)
        self.constants.append(new)
        return new


def split(graph: Graph, device: Device) -> Parts | None:
    """The parts of a simplified graph, or None if it has to be replayed."""
    phases = _phases(graph)
    if phases is None:
        return None
    early, middle, late = ([n for n in graph.nodes if phases[n] == phase] for phase in range(3))
    entrances = _Entrances(graph, device)
    new: dict[Node, Node] = {}
    for node in middle:
        fused = is_fusable(node)
        operands = (
            (new.get(o) or entrances.stand_in(o, fused=fused)) if type(o) is Node else o
            for o in node.operands
        )
        new[node] = node.with_operands(tuple(operands))
    used = dict.fromkeys([*(source for node in late for source in node.sources), *graph.outputs])
    results, bypassing = ([n for n in used if phases[n] == phase] for phase in (1, 0))
    inputs = entrances.inputs
    outputs, fresh = [], set(results)
    for node in graph.outputs:
        if node not in fresh:
            late.append(Node(PRIMITIVES["copy"], (node,), {}, node.shape, node.dtype, node.device))
        outputs.append(node if node in fresh else late[-1])
        fresh.discard(node)
    return Parts(
        Graph(graph.inputs, early, [*inputs.values(), *bypassing]).pruned(),
        Graph(list(inputs), [*entrances.constants, *new.values()], [new[n] for n in results]),
        Graph([*results, *bypassing], late, outputs),
        {new for new, old in inputs.items() if old.device is CPU and not old.shape},
    )
