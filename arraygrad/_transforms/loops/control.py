"""Running traced graphs as a loop or a branch, on values of any level."""

from collections.abc import Sequence

import numpy as np

from arraygrad._core.traits import Effect, Form
from arraygrad._core.value import Value, device_of
from arraygrad._graph.graph import Graph, Node, Repetition, Subgraph, ancestry
from arraygrad._graph.replay import Replay
from arraygrad._graph.tracing import trace_values
from arraygrad._ops.fitting import full
from arraygrad._ops.shapes import index_dtype
from arraygrad._transforms.flat import picked, replaced
from arraygrad._transforms.loops.branching import Branch
from arraygrad._transforms.loops.looping import Loop, stand_in
from arraygrad._transforms.loops.reversal import cut_out
from arraygrad._transforms.loops.windowing import with_windows


def _can_run_early(node: Node, surely_runs: bool) -> bool:
    if node.primitive is None:
        return True
    if node.primitive.foreign or node.primitive.traits.effect is not Effect.NONE:
        return False
    return surely_runs or not (node.may_raise or node.subgraphs or node.form is Form.MATRICES)


def _hoisted(
    graph: Graph, constants: Sequence[Value], surely_runs: bool
) -> tuple[Graph, list[Value]]:
    """The body without the work that each step would repeat, and its new constants."""
    given, steady = graph.inputs[: len(constants)], set(graph.inputs[: len(constants)])
    for node in graph.nodes:
        if steady.issuperset(node.sources) and _can_run_early(node, surely_runs):
            steady.add(node)

    def stays(node: Node) -> bool:  # These cost nothing inside, but would be large outside.
        return node not in steady or node.name in ("full", "literal", "broadcast_to")

    inside: set[Node] = set()
    needed = set(graph.outputs)
    for node in reversed(graph.nodes):
        is_check = node.may_raise and node not in steady
        if stays(node) and (node in needed or node.is_impure or is_check):
            inside.add(node)
            needed.update(node.sources)
    passed = [node for node in (*given, *graph.nodes) if node in needed and node not in inside]
    early = set(ancestry([*passed, *(n for n in steady if n.may_raise)]))
    before = Graph(given, [node for node in graph.nodes if node in early], passed)
    nodes = [node for node in graph.nodes if node in inside]
    body = cut_out([*passed, *graph.inputs[len(constants) :]], nodes, graph.outputs)
    return body, Replay(before, copy_outputs=False)(*constants)


def _counting(body: Graph, constants: int) -> Graph:
    """With a second carry, for the number of steps."""
    flag, replay = body.inputs[constants], Replay(body, copy_outputs=False)
    like = list(body.inputs)
    like.insert(constants + 1, Node("input", (), {}, (), index_dtype(flag.device), flag.device))

    def step(*values: Value) -> list[Value]:
        outputs = replay(*values[: constants + 1], *values[constants + 2 :])
        return [outputs[0], values[constants + 1] + 1, *outputs[1:]]

    return trace_values(step, like)


def run_loop(
    body: Graph,
    constants: Sequence[Value],
    carries: Sequence[Value],
    xs: Sequence[Value] = (),
    *,
    length: int | None,
    count: Value | None = None,
    conditional: bool = False,
    backwards: bool = False,
    checkpoints: int | None = None,
) -> list[Value]:
    """The last carries and the stacked results. `body` is as that of a `Loop`.

    Parameters
    ----------
    length : the number of steps. With `count` or `conditional` it is the most that there can be, or
        None. The rows of steps that are not taken are unspecified, and the body must be pure.
    conditional : a step is taken only while the first carry is true.
    """
    assert not (conditional and backwards)
    first, total = len(constants), len(body.outputs)
    fixed = [
        k for k in range(conditional, len(carries)) if body.outputs[k] is body.inputs[first + k]
    ]
    moving = [k for k in range(total) if k not in fixed]
    order = [*range(first), *(first + k for k in fixed)]
    order += sorted(set(range(len(body.inputs))).difference(order))
    body = with_windows(Graph(picked(body.inputs, order), body.nodes, picked(body.outputs, moving)))
    surely_runs = bool(length) and count is None and not conditional
    body, operands = _hoisted(body, [*constants, *picked(carries, fixed)], surely_runs)
    changing = [value for k, value in enumerate(carries) if k not in fixed]
    if conditional:
        body, device = _counting(body, len(operands)), device_of(changing[0])
        changing.insert(1, full((), 0, index_dtype(device), device))
    if count is not None:
        body = Graph([stand_in(count), *body.inputs], body.nodes, body.outputs)
        operands.insert(0, count)
    form = Repetition(
        len(operands), len(changing), length, backwards, count is not None, conditional
    )
    results = list(Loop(body, form, checkpoints)(*operands, *changing, *xs))
    if conditional:
        del results[1]
    return replaced([*carries, *results[len(carries) - len(fixed) :]], moving, results)


def run_branch(
    predicate: Value, if_true: Graph, if_false: Graph, operands: Sequence[Value]
) -> list[Value]:
    """The results of one of two pure graphs of `operands`, which agree in shapes and dtypes."""
    assert predicate.dtype == np.dtype(bool)
    bodies = [
        Subgraph(with_windows(Graph([stand_in(predicate), *g.inputs], g.nodes, g.outputs)))
        for g in (if_true, if_false)
    ]
    return list(Branch(bodies)(predicate, *operands))
