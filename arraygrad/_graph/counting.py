"""Counting the values on a threshold inside graphs, for the transform that differentiates them."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from arraygrad._autograd.thresholds import ORDERINGS, Watch
from arraygrad._core.value import Value
from arraygrad._graph.graph import PROJECT, Graph, Node, Subgraph, ancestry
from arraygrad._graph.tracing import trace_values

#: A search with fewer steps finds too little to pass for a root.
_SEARCH_STEPS = 10


def trace_counting(
    function: Callable[..., Sequence[Value]], like: Sequence[Any]
) -> tuple[Graph, int]:
    """As `trace_values`, and how many values the derivatives in `function` compare with thresholds.

    If any, the graph has one more output, for `report_summary` after each run.
    """
    size = 0

    def counting(*inputs: Value) -> list[Value]:
        nonlocal size
        with Watch(is_alone=True) as watch:
            results = list(function(*inputs))
        if (summary := watch.summary()) is None:
            return results
        size = max(watch.size, 1)
        return [*results, summary]

    return trace_values(counting, like), size


def may_search(body: Subgraph, tracked: Sequence[int]) -> bool:
    """Whether a loop steers a bracket by comparing it with `tracked` inputs, as in bisection."""
    graph, form = body.graph, body.repetition
    if form is None or (form.length is not None and form.length < _SEARCH_STEPS):
        return False
    moving = graph.reach(tracked, feedback=body.feedback)
    tests = [
        n for n in graph.nodes if n.primitive in ORDERINGS and not moving.isdisjoint(n.sources)
    ]
    chosen = 0
    for output, position in body.feedback if tests else ():
        carry, result = graph.inputs[position], graph.outputs[output]
        if carry.dtype.kind == "f" and _is_steered(graph, position, result, tests):
            if carry not in moving:
                return True
            chosen += not carry.shape and result.name in ("where", PROJECT)
    return chosen > 1


def _is_steered(graph: Graph, position: int, result: Node, tests: Collection[Node]) -> bool:
    """Whether one of `tests` looks at a carry, and has a say in its next value."""
    before = set(ancestry([result]))
    if not (deciding := [test for test in tests if test in before]):
        return False
    after = graph.reach([position])
    return any(not after.isdisjoint(test.sources) for test in deciding)
