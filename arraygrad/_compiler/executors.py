"""Choosing how a graph runs, by the devices that it touches."""

from collections.abc import Callable, Sequence

from arraygrad._compiler.graph import Graph
from arraygrad._compiler.replay import Replay
from arraygrad._core.value import Value


def executor_for(graph: Graph) -> Callable[..., Sequence[Value]]:
    """A function of the graph's inputs whose results share no memory with anything else."""
    return Replay(graph)
