"""Graphs of derivatives that also count the values on a threshold, for the transform outside."""

from collections.abc import Callable, Sequence
from typing import Any

from arraygrad._autograd.thresholds import ORDERINGS, Watch
from arraygrad._core.value import Value
from arraygrad._graph.graph import Graph, Subgraph, ancestry
from arraygrad._graph.tracing import trace_values

#: A search with fewer steps finds too little to pass for a root.
_SEARCH_STEPS = 10


def trace_counting(
    function: Callable[..., Sequence[Value]], like: Sequence[Any], *, is_search: bool = False
) -> tuple[Graph, int]:
    """As `trace_values`, and how many values the derivatives in `function` compare with thresholds.

    If any, the graph has one more output. Give that to `report_summary` after each run, or all
    those of a loop's steps stacked. `is_search` is what `may_search` says of such a loop.
    """
    size = 0

    def counting(*inputs: Value) -> list[Value]:
        nonlocal size
        with Watch(is_alone=True) as watch:
            results = list(function(*inputs))
        watch.add_searches(int(is_search))
        if (summary := watch.summary()) is None:
            return results
        size = max(watch.size, 1)
        return [*results, summary]

    return trace_values(counting, like), size


def may_search(body: Subgraph, tracked: Sequence[int]) -> bool:
    """Whether a loop steers a float by comparing it with `tracked` inputs, as a bisection does."""
    graph, feedback = body.graph, body.feedback
    if body.repetition is None or body.repetition.length < _SEARCH_STEPS:
        return False
    moving = graph.reach(tracked, feedback=feedback)
    for output, position in feedback:
        if graph.inputs[position].dtype.kind == "f" and graph.inputs[position] not in moving:
            steered = graph.reach([position])
            for node in ancestry([graph.outputs[output]]):
                if node.primitive in ORDERINGS and not moving.isdisjoint(node.sources):
                    if not steered.isdisjoint(node.sources):
                        return True
    return False
