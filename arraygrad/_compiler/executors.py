"""Choosing how a graph runs, by the devices that it touches. Targets load on first use."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from arraygrad._compiler.fusion.ir import Kernel, Plan
from arraygrad._compiler.loops.stepping import from_python
from arraygrad._core.value import Value
from arraygrad._devices.numpy_backend import CPU
from arraygrad._devices.targets import target_module
from arraygrad._graph.graph import Graph, Subgraph
from arraygrad._graph.loop_passes import for_running
from arraygrad._graph.passes import simplify
from arraygrad._graph.replay import Replay

#: The module with ``compile_control``, for the targets that have one.
_CONTROL = {"llvm": "loops.target", "jax": "target"}


class Description(NamedTuple):
    """What a target makes of a graph: each kernel of the plan with its source."""

    graph: Graph
    plan: Plan | None
    sources: dict[Kernel, str]


def target_of(*graphs: Graph) -> str | None:
    """The target that the graphs' back end asks for. With None, they are replayed."""
    devices = {node.device for graph in graphs for node in graph} - {CPU} or {CPU}
    backend, *others = {device._backend for device in devices}
    if others or (len(devices) > 1 and not backend.compiles_across_devices):
        return None
    return backend.target


def executor_for(graph: Graph) -> Callable[..., Sequence[Value]]:
    """A function of the graph's inputs whose results share no memory with anything else."""
    graph = for_running(graph)
    if (target := target_of(graph)) is None:
        return Replay(simplify(graph))
    return target_module(target).compile_graph(graph)


def control_executor(bodies: Sequence[Subgraph]) -> Callable[..., Sequence[Value]]:
    """As `executor_for`, for a loop or a branch. Where no target takes it whole, Python runs it."""
    target = target_of(*(body.graph for body in bodies))
    if target in _CONTROL and (
        run := target_module(target, _CONTROL[target]).compile_control(bodies)
    ):
        return run
    return from_python(bodies, executor_for)


def describe(graph: Graph, target: str | None) -> Description:
    """`target` may also be "cpu", for that of the host."""
    graph = for_running(graph)
    if (name := CPU._backend.target if target == "cpu" else target) is None:
        return Description(simplify(graph), None, {})
    return Description(*target_module(name).describe(graph))
