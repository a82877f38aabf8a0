"""From a traced graph to a function that builds Dask's tasks."""

from collections.abc import Callable, Sequence

from arraygrad._compiler.fusion.ir import Kernel
from arraygrad._compiler.targets.dask.executor import dask_executor
from arraygrad._core.value import Value
from arraygrad._graph.graph import Graph
from arraygrad._graph.passes import simplify


def compile_graph(graph: Graph) -> Callable[..., Sequence[Value]]:
    return dask_executor(simplify(graph))


def describe(graph: Graph) -> tuple[Graph, None, dict[Kernel, str]]:
    """Kernels are compiled where the tasks run, so there are none to show."""
    return simplify(graph), None, {}
