"""Handing a graph to ``jax.jit``."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from arraygrad._compiler.targets.jax.control import run_bodies
from arraygrad._core.value import Buffer, Value, box, unbox
from arraygrad._devices.base import Device
from arraygrad._devices.checks import checks_enabled
from arraygrad._devices.index_arrays import index_error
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
    inner = (inner for body in node.subgraphs for inner in body.graph.nested_nodes())
    return all(_is_pure(n) and _fits(n, node.device) for n in (node, *inner))


def _fits(node: Node, device: Device) -> bool:
    """Whether the host's work can be done on `device` instead, without a loss of digits."""
    if node.device is not CPU:
        return node.device is device or node.name != "transfer"
    is_narrowed = (
        node.dtype.kind in "fc" and device._backend.narrow(node.dtype, device) != node.dtype
    )
    return not (is_narrowed and node.operands)


def _is_pure(node: Node) -> bool:
    return node.primitive is None or not (node.is_impure or node.primitive.foreign)


def _hidden(value: Buffer) -> Buffer:
    return Buffer(jax.lax.optimization_barrier(value.raw), value.device)


def _device_of(*graphs: Graph) -> Device:
    return next((node.device for g in graphs for node in g if node.device is not CPU), CPU)


def _run_graph(device: Device, graph: Graph, *raws: Any) -> list[Any]:
    """The graph on JAX's tracers."""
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
        elif node.subgraphs:
            run = functools.partial(_run_graph, device)
            results = run_bodies(node.subgraphs, run, list(map(unbox, args)))
            values[node] = [Buffer(raw, device) for raw in results]
        elif node.name == "transfer" and type(args[0]) is Buffer:  # Of the counters of a loop.
            values[node] = args[0]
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


def _jitted(function: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    """`function` under ``jax.jit``, with its indices checked once it has run."""

    @jax.jit
    def compiled(*raws: Any) -> tuple[list[Any], list[Any]]:
        checks: list[Any] = []
        token = deferred_index_checks.set(checks)
        try:
            return function(*raws), checks
        finally:
            deferred_index_checks.reset(token)

    def run(*values: Value) -> list[Any]:
        outputs, checks = with_automatic_axes(compiled, list(map(unbox, values)))
        if checks and checks_enabled():
            for *extremes, axis, size in jax.device_get(checks):
                for index in map(int, extremes):
                    if not -size <= index < size:
                        raise index_error(index, int(axis), int(size))
        return outputs

    return run


def compile_graph(graph: Graph) -> Callable[..., Sequence[Value]]:
    graph = simplify(graph)
    parts = _split(graph)
    if parts is None:
        return Replay(graph)
    first, rest = Replay(parts[0], copy_outputs=False), parts[1]
    run = _jitted(functools.partial(_run_graph, _device_of(rest), rest))
    return lambda *values: [
        Buffer(raw, node.device) for raw, node in zip(run(*first(*values)), graph.outputs)
    ]


def compile_control(bodies: Sequence[Subgraph]) -> Callable[..., Sequence[Value]] | None:
    """For a loop or a branch on its own, as when the host needs one of its results."""
    graphs = [body.graph for body in bodies]
    device = _device_of(*graphs)
    nodes = [node for graph in graphs for node in graph.nested_nodes()]
    if not all(_is_pure(node) and _fits(node, device) for node in nodes):
        return None
    run = _jitted(lambda *raws: run_bodies(bodies, functools.partial(_run_graph, device), raws))
    return lambda *values: [
        np.array(raw, node.dtype) if node.device is CPU else box(raw, node.device)
        for raw, node in zip(run(*values), graphs[0].outputs)
    ]


def describe(graph: Graph) -> tuple[Graph, None, dict[Any, str]]:
    """XLA makes the kernels, so there are none to show."""
    return simplify(graph), None, {}
