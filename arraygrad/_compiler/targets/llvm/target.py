"""From a traced graph to machine code, or to the text of it."""

import functools
from typing import Any

from arraygrad._compiler.fusion import rewrites
from arraygrad._compiler.fusion.ir import Kernel, Plan
from arraygrad._compiler.fusion.planning import fuse
from arraygrad._compiler.targets.llvm import machine
from arraygrad._compiler.targets.llvm.executor import NativeProgram
from arraygrad._compiler.targets.llvm.launches import launches_of
from arraygrad._core.value import Value
from arraygrad._graph.graph import Graph

#: The instructions that not every target has.
EMITS = ("gather", "scatter", "running", "complex")


def plan_for(graph: Graph, *, small_matrices: bool = True) -> tuple[Graph, Plan]:
    graph = rewrites.prepared(graph, EMITS, small_matrices=small_matrices)
    return graph, fuse(graph, take_out={"matmul"}, emits=EMITS)


class CompiledGraph:
    """A graph as a function. Where its kernels doubt a matrix, it starts anew with LAPACK."""

    def __init__(self, graph: Graph, align_outputs: bool, small_matrices: bool = True) -> None:
        self._graph, self._align_outputs = graph, align_outputs
        prepared, plan = plan_for(graph, small_matrices=small_matrices)
        self._program = NativeProgram(plan, machine.host(), align_outputs)
        self._may_doubt = any(node.name == "unrolled" for node in prepared.nodes)

    @functools.cached_property
    def _with_lapack(self) -> "CompiledGraph":
        return CompiledGraph(self._graph, self._align_outputs, small_matrices=False)

    def __call__(self, *inputs: Value, out: Any = None) -> list[Value]:
        """`out` is the row-major memory for the result of a graph that has only one."""
        try:
            return self._program(*inputs, out=out)
        except Exception:  # A library call may get a doubtful result before that is known.
            if not self._may_doubt:
                raise
        return self._with_lapack(*inputs, out=out)


def compile_graph(graph: Graph, *, align_outputs: bool = True) -> CompiledGraph:
    return CompiledGraph(graph, align_outputs)


def _source(kernel: Kernel) -> str:
    launches = launches_of(kernel)[0]
    routines = {call.routine: None for launch in launches for call in launch.invocations}
    return machine.module_text(routines, machine.host())


def describe(graph: Graph) -> tuple[Graph, Plan, dict[Kernel, str]]:
    graph, plan = plan_for(graph)
    return graph, plan, {step: _source(step) for step in plan.steps if isinstance(step, Kernel)}
