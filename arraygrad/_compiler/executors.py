"""Choosing how a graph runs, by the devices that it touches. Targets load on first use."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from arraygrad._autograd.tape import RULE_RUNNERS
from arraygrad._compiler.fusion.ir import Kernel, Plan
from arraygrad._core.value import Value
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import Graph
from arraygrad._graph.passes import simplify
from arraygrad._graph.replay import Replay


class Description(NamedTuple):
    """What a target makes of a graph: each kernel of the plan with its source."""

    graph: Graph
    plan: Plan | None
    sources: dict[Kernel, str]


def target_of(graph: Graph) -> str:
    devices = {node.device for node in graph} - {CPU}
    backends = {device._backend.name for device in devices}
    if not backends:
        return "cpu"
    if backends == {"cupy"} and len(devices) == 1:
        return "cuda"
    return backends.pop() if backends in ({"jax"}, {"dask"}) else "replay"


def executor_for(graph: Graph) -> Callable[..., Sequence[Value]]:
    """A function of the graph's inputs whose results share no memory with anything else."""
    target = target_of(graph)
    if target == "cpu":
        from arraygrad._compiler.targets.llvm import target as llvm

        return llvm.compile_graph(graph)
    if target == "cuda":
        from arraygrad._compiler.targets.cuda import target as cuda

        return cuda.compile_graph(graph)
    if target == "jax":
        from arraygrad._compiler.targets.jax.executor import jax_executor

        return jax_executor(simplify(graph))
    if target == "dask":
        from arraygrad._compiler.targets.dask.executor import dask_executor

        return dask_executor(simplify(graph))
    return Replay(simplify(graph))


def describe(graph: Graph, target: str) -> Description:
    if target == "cpu":
        from arraygrad._compiler.targets.llvm import target as llvm

        return Description(*llvm.describe(graph))
    if target == "cuda":
        from arraygrad._compiler.targets.cuda import target as cuda

        return Description(*cuda.describe(graph))
    return Description(simplify(graph), None, {})


def _run_rule_on_cupy(rule: Callable[..., Value], g: Value, *saved: Value) -> Value:
    from arraygrad._compiler.targets.cuda.rules import run_rule

    return run_rule(rule, g, *saved)


RULE_RUNNERS["cupy"] = _run_rule_on_cupy
