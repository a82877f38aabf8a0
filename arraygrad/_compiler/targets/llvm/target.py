"""From a traced graph to machine code, or to the text of it."""

from arraygrad._compiler.fusion import rewrites
from arraygrad._compiler.fusion.ir import Kernel, Plan
from arraygrad._compiler.fusion.planning import fuse
from arraygrad._compiler.targets.llvm import machine
from arraygrad._compiler.targets.llvm.executor import NativeProgram
from arraygrad._compiler.targets.llvm.launches import launches_of
from arraygrad._graph.graph import Graph
from arraygrad._graph.passes import simplify


def _plan(graph: Graph) -> tuple[Graph, Plan]:
    graph = simplify(graph, rewrites.ALL)
    return graph, fuse(graph, take_out={"matmul"})


def compile_graph(graph: Graph, *, align_outputs: bool = True) -> NativeProgram:
    return NativeProgram(_plan(graph)[1], machine.host(), align_outputs)


def _source(kernel: Kernel) -> str:
    launches = launches_of(kernel)[0]
    routines = {call.routine: None for launch in launches for call in launch.invocations}
    return machine.module_text(routines, machine.host())


def describe(graph: Graph) -> tuple[Graph, Plan, dict[Kernel, str]]:
    graph, plan = _plan(graph)
    return graph, plan, {step: _source(step) for step in plan.steps if isinstance(step, Kernel)}
