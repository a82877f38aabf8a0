"""Handing a graph to ``jax.jit``."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from arraygrad._core.traits import Form
from arraygrad._core.value import Buffer, Value, unbox
from arraygrad._devices.base import index_error
from arraygrad._devices.checks import checks_enabled
from arraygrad._devices.jax_backend import deferred_index_checks
from arraygrad._devices.jax_sharding import with_automatic_axes
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import BARRIER, LITERAL, PROJECT, Graph, Node, Subgraph
from arraygrad._graph.passes import simplify
from arraygrad._graph.replay import Replay, evaluate


def _can_trace(node: Node) -> bool:
    """Whether JAX can take a node that is on one of its devices, or reads from one."""
    if node.device is CPU or node.is_impure or node.name == "transfer":
        return False
    # A loop that JAX cannot take is declared foreign.
    nested = [body.graph for body in node.subgraphs if body.repetition is None]
    if not all(
        _can_trace(inner) for graph in nested for inner in graph.nodes if inner.name != LITERAL
    ):
        return False
    return node.primitive is None or not node.primitive.foreign


def _hidden(value: Buffer) -> Buffer:
    return Buffer(jax.lax.optimization_barrier(value.raw), value.device)


def _run_body(body: Subgraph, raws: list[Any]) -> list[Any]:
    if (loop := body.repetition) is None:
        return _run_graph(body.graph, *raws)
    constants, sliced = raws[: loop.constants], loop.constants + loop.carries

    def step(carry: list[Any], x: list[Any]) -> tuple[list[Any], list[Any]]:
        outputs = _run_graph(body.graph, *constants, *carry, *x)
        return outputs[: loop.carries], outputs[loop.carries :]

    first, xs = raws[loop.constants : sliced], raws[sliced:]
    last, ys = jax.lax.scan(step, first, xs, length=loop.length, reverse=loop.backwards)
    return [*last, *ys]


def _run_graph(graph: Graph, *raws: Any) -> list[Any]:
    """The graph on JAX's tracers."""
    device = next((node.device for node in graph if node.device is not CPU), CPU)
    values: dict[Node, Any] = {  # Constants from the host arrive as tracers too.
        node: Buffer(raw, device if node.device is CPU else node.device)
        for node, raw in zip(graph.inputs, raws)
    }
    for node in graph.nodes:
        args = [values[o] if type(o) is Node else o for o in node.operands]
        if node.name == "divide":  # XLA turns (a / b) / c into a / (b * c), which can overflow.
            args = [
                _hidden(a) if type(o) is Node and o.name == "divide" else a
                for a, o in zip(args, node.operands)
            ]
        if node.name == BARRIER:
            kept = jax.lax.optimization_barrier(list(map(unbox, args)))
            values[node] = [Buffer(raw, node.device) for raw in kept]
        elif node.form is Form.BODY:
            results = _run_body(node.subgraphs[0], list(map(unbox, args)))
            values[node] = [Buffer(raw, node.device) for raw in results]
        else:
            values[node] = evaluate(node, args)
    return [unbox(values[node]) for node in graph.outputs]


def _split(graph: Graph) -> tuple[Graph, Graph] | None:
    """What must run first, outside JAX (host scalars, random draws), and the rest."""
    early = set(graph.inputs)
    before, inside = [], []
    for node in graph.nodes:
        projects_early = node.name == PROJECT and node.operands[0] in early
        if _can_trace(node) and not projects_early and node.name != LITERAL:
            inside.append(node)
        elif early.issuperset(node.sources):
            before.append(node)
            early.add(node)
        else:
            return None
    used = [source for node in inside for source in node.sources] + list(graph.outputs)
    passed = [node for node in dict.fromkeys(used) if node in early]
    if any(node.device is CPU for node in graph.outputs):
        return None
    return Graph(graph.inputs, before, passed), Graph(passed, inside, graph.outputs)


def compile_graph(graph: Graph) -> Callable[..., Sequence[Value]]:
    graph = simplify(graph)
    parts = _split(graph)
    if parts is None:
        return Replay(graph)
    first, rest = Replay(parts[0], copy_outputs=False), parts[1]
    axes: list[tuple[int, int]] = []

    @jax.jit
    def compiled(*raws: Any) -> tuple[list[Any], list[Any]]:
        checks: list[Any] = []
        token = deferred_index_checks.set(checks)
        try:
            outputs = _run_graph(rest, *raws)
        finally:
            deferred_index_checks.reset(token)
        axes[:] = [check[2:] for check in checks]
        return outputs, [check[:2] for check in checks]

    def run(*values: Value) -> list[Value]:
        outputs, extremes = with_automatic_axes(compiled, list(map(unbox, first(*values))))
        if extremes and checks_enabled():
            for pair, (axis, size) in zip(jax.device_get(extremes), axes):
                for index in map(int, pair):
                    if not -size <= index < size:
                        raise index_error(index, axis, size)
        return [Buffer(raw, node.device) for raw, node in zip(outputs, graph.outputs)]

    return run


def describe(graph: Graph) -> tuple[Graph, None, dict[Any, str]]:
    """XLA makes the kernels, so there are none to show."""
    return simplify(graph), None, {}
