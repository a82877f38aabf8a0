"""Counting the values on a threshold inside graphs, for the transform that differentiates them."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from arraygrad._autograd.thresholds import COUNT, ORDERINGS, Watch
from arraygrad._core.value import Level, Params, Tracer, Value
from arraygrad._core.watches import current_watch
from arraygrad._graph.graph import INPUT, PROJECT, Graph, Node, Subgraph, ancestry
from arraygrad._graph.loop_passes import Control
from arraygrad._graph.replay import evaluate
from arraygrad._graph.tracing import trace_values
from arraygrad._ops.fitting import full
from arraygrad._ops.shapes import to_device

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


def has_thresholds(graph: Graph) -> bool:
    return any(node.primitive and node.primitive.on_threshold for node in graph.nested_nodes())


def run_counting(body: Subgraph, values: Sequence[Value], tracked: Sequence[int]) -> list[Value]:
    """The outputs of `body`, while the running watch sees what the `tracked` inputs reach."""
    graph, watch = body.graph, current_watch()
    moving = graph.reach(tracked, feedback=body.feedback)
    found: dict[Node, Any] = dict(zip(graph.inputs, values))
    for node in graph.nodes:
        args = [found[o] if type(o) is Node else o for o in node.operands]
        active = [k for k, o in enumerate(node.operands) if type(o) is Node and o in moving]
        results = None
        if active and isinstance(node.primitive, Control):
            results = _counted(node.primitive, args, node.params, active, watch)
        elif active and node.primitive and node.primitive.on_threshold:
            marked = [None if k in active else arg for k, arg in enumerate(args)]
            watch.look_at(node.primitive, marked, args, node.params)
        found[node] = evaluate(node, args) if results is None else results
    return [found[node] for node in graph.outputs]


def counted_under(
    level: Level, primitive: Control, args: Sequence[Value], params: Params
) -> Sequence[Value] | None:
    """The results of a loop or a branch under `level`, with its ties counted; or else None."""
    watch = level.watch
    if watch is None or not watch.is_listening(args[0]):
        return None
    active = [k for k, arg in enumerate(args) if isinstance(arg, Tracer) and arg.level is level]
    level.watch = None  # The version that counts comes to the same level.
    try:
        return _counted(primitive, args, params, active, watch)
    finally:
        level.watch = watch


def _counted(
    primitive: Control, args: Sequence[Value], params: Params, active: Sequence[int], watch: Watch
) -> tuple[Value, ...] | None:
    """The count is one more operand and result: a loop's last carry, or a branch's last of all."""
    bodies = primitive.subgraphs(params)
    if not any(has_thresholds(body.graph) for body in bodies):
        return None
    first, form = bodies[0].graph, bodies[0].repetition
    given = len(args) if form is None else form.constants + form.carries
    returned = len(first.outputs) if form is None else form.carries
    device = next((node.device for node in first.outputs), first.inputs[0].device)
    inner: list[Watch] = []

    def with_count(body: Subgraph) -> Subgraph:
        def run(*values: Value) -> list[Value]:
            with Watch(is_alone=True) as counter:
                outputs = run_counting(body, [*values[:given], *values[given + 1 :]], active)
            inner.append(counter)
            count = sum((to_device(c, device) for c in counter.traced_counts()), values[given])
            return [*outputs[:returned], count, *outputs[returned:]]

        inputs = body.graph.inputs
        like = [*inputs[:given], Node(INPUT, (), {}, (), COUNT, device), *inputs[given:]]
        return Subgraph(trace_values(run, like), form and form._replace(carries=form.carries + 1))

    counting = primitive.with_bodies(params, list(map(with_count, bodies)))
    if not any(counter.traced_counts() for counter in inner):
        return None
    results = list(primitive(*args[:given], full((), 0, COUNT, device), *args[given:], **counting))
    steps = 1 if form is None else form.length or _SEARCH_STEPS
    watch.add_count(results.pop(returned), steps * max(counter.size for counter in inner))
    watch.add_searches(sum(counter.searches for counter in inner) + may_search(bodies[0], active))
    return tuple(results)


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
