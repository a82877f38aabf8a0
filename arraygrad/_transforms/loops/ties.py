"""Counting the values on a threshold inside a loop or a branch, for the transform outside."""

from collections.abc import Sequence

import numpy as np

from arraygrad._autograd.reverse import linearize
from arraygrad._autograd.thresholds import Watch
from arraygrad._core.value import Value, device_of
from arraygrad._core.watches import running_watches
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import INPUT, Graph, Node
from arraygrad._graph.replay import Replay
from arraygrad._ops.shapes import to_device
from arraygrad._transforms.flat import picked, replaced


def summary_like(*graphs: Graph) -> Node:
    """A stand-in for a `Watch.summary`."""
    device = next((n.device for graph in graphs for n in graph if n.device is not CPU), CPU)
    return Node(INPUT, (), {}, (3,), np.dtype(np.int32), device)


def is_watched(graphs: Sequence[Graph], tracked: Value) -> bool:
    nodes = (node for graph in graphs for node in graph.nested_nodes())
    return any(watch.is_listening(tracked) for watch in running_watches()) and any(
        node.primitive and node.primitive.on_threshold for node in nodes
    )


def added(total: Value, watch: Watch, sizes: list[int]) -> Value:
    """`total` with what `watch` has counted. If that is anything, `sizes` gets its size."""
    if (summary := watch.summary()) is None:
        return total
    sizes.append(max(watch.size, 1))
    return total + to_device(summary, device_of(total))


def watched(
    graph: Graph, inputs: Sequence[Value], active: Sequence[int], is_search: bool = False
) -> tuple[list[Value], Watch]:
    """The outputs of `graph`, and what a derivative in the `active` inputs meets on the way."""
    replay = Replay(graph, copy_outputs=False)
    with Watch(is_alone=True) as watch:
        outputs, _ = linearize(
            lambda *tracked: replay(*replaced(inputs, active, tracked)), picked(inputs, active)
        )
    watch.add_searches(int(is_search))
    return outputs, watch
