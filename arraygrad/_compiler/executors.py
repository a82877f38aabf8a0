"""Choosing how a graph runs, by the devices that it touches. Targets load on first use."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from arraygrad._compiler.fusion.ir import Kernel, Plan
from arraygrad._core.value import Value
from arraygrad._devices.numpy_backend import CPU
from arraygrad._devices.targets import target_module
from arraygrad._graph.graph import Graph
from arraygrad._graph.passes import simplify
from arraygrad._graph.replay import Replay


class Description(NamedTuple):
    """What a target makes of a graph: each kernel of the plan with its source."""

    graph: Graph
    plan: Plan | None
    sources: dict[Kernel, str]


def target_of(graph: Graph) -> str | None:
    """The target that the graph's back end asks for. With None, the graph is replayed."""
    devices = {node.device for node in graph} - {CPU} or {CPU}
    backend, *others = {device._backend for device in devices}
    if others or (len(devices) > 1 and not backend.compiles_across_devices):
        return None
    return backend.target


def executor_for(graph: Graph) -> Callable[..., Sequence[Value]]:
    """A function of the graph's inputs whose results share no memory with anything else."""
    if (target := target_of(graph)) is None:
        return Replay(simplify(graph))
    return target_module(target).compile_graph(graph)


def describe(graph: Graph, target: str | None) -> Description:
    """`target` may also be "cpu", for that of the host."""
    if (name := CPU._backend.target if target == "cpu" else target) is None:
        return Description(simplify(graph), None, {})
    return Description(*target_module(name).describe(graph))
