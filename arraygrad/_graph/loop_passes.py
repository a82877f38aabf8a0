"""Passes over the loops and branches of a graph."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from arraygrad._core.primitive import Primitive
from arraygrad._core.value import Params
from arraygrad._graph.graph import INPUT, PROJECT, Graph, Node, Subgraph, ancestry, result_specs
from arraygrad._graph.passes import rebuilt, simplify


class Control(Primitive):
    """A loop or a branch."""

    #: How many bytes the steps of loops may keep for a backward pass.
    memory_budget = 256 << 20

    def with_bodies(self, params: Params, bodies: Sequence[Subgraph]) -> Params:
        raise NotImplementedError


def rewritten(graph: Graph, visit: Callable[[Node, Node, Callable[[Node], Node]], Node]) -> Graph:
    """As `rebuilt`, without simplifying. `visit` also gets the function that adds a node."""
    nodes: list[Node] = []

    def add(node: Node) -> Node:
        nodes.append(node)
        return node

    outputs = rebuilt(graph, lambda node, original: visit(node, original, add))
    return Graph(graph.inputs, nodes, outputs)


def _with_bodies(node: Node, operands: Sequence[Any], bodies: Sequence[Subgraph]) -> Node:
    params = node.primitive.with_bodies(node.params, bodies)
    return Node(node.primitive, tuple(operands), params, node.shape, node.dtype, node.device)


def _added_bytes(bodies: Sequence[Subgraph], before: Graph) -> int:
    added = result_specs(bodies)[len(before.outputs) :]
    return sum(math.prod(spec.shape) * spec.dtype.itemsize for spec in added)


def without_repeats(graph: Graph, budget: float) -> Graph:
    """A loop that is run again for what its reverse needs yields that the first time.

    This holds memory for longer, so only as far as `budget` bytes go.
    """
    first: dict[Any, Node] = {}
    longer: dict[Node, Node] = {}
    for node in graph.nodes:
        if isinstance(node.primitive, Control):
            body = node.subgraphs[0]
            if body.extends is None:
                first[id(body.graph), node.operands] = node
            elif earlier := first.pop((id(body.extends), node.operands), None):
                longer[earlier] = node
    for earlier, node in list(longer.items()):
        if (size := _added_bytes(node.subgraphs, earlier.subgraphs[0].graph)) > budget:
            del longer[earlier]
        else:
            budget -= size
    made: dict[Node, Node] = {}

    def visit(node: Node, original: Node, add: Callable[[Node], Node]) -> Node:
        if (later := longer.get(original)) is None:
            return made.get(original) or add(node)
        bodies = [body._replace(extends=None) for body in later.subgraphs]
        return made.setdefault(later, add(_with_bodies(later, node.operands, bodies)))

    return rewritten(graph, visit) if longer else graph


def _needed_outputs(body: Subgraph, used: Collection[int]) -> set[int]:
    """Those that are `used`, and the carries that they or any effect depend on."""
    graph, loop = body.graph, body.repetition
    needed = {*used, *[0] * bool(loop and loop.conditional)}
    roots = [node for node in graph.nodes if node.is_impure or (node.subgraphs and node.may_raise)]
    for node in graph.nodes:
        if (first := node.checks_indices_from) is not None:
            roots += node.operands[first:]
    while True:
        reached = set(ancestry([*roots, *(graph.outputs[k] for k in needed)]))
        fed = {output for output, position in body.feedback if graph.inputs[position] in reached}
        if fed <= needed:
            return needed
        needed |= fed


def _trimmed(node: Node, used: Collection[int]) -> tuple[Node, list[int]]:
    """`node` without the results that nothing needs, and the positions of the others."""
    bodies = node.subgraphs
    kept = sorted(_needed_outputs(bodies[0], used))
    if len(kept) == len(bodies[0].graph.outputs):
        return node, kept
    gone = {position for output, position in bodies[0].feedback if output not in kept}
    inputs = [k for k in range(len(node.operands)) if k not in gone]
    shorter = []
    for graph, loop, _ in bodies:
        live = Graph(graph.inputs, graph.nodes, [graph.outputs[k] for k in kept]).pruned()
        live = Graph([graph.inputs[k] for k in inputs], live.nodes, live.outputs)
        shorter.append(Subgraph(live, loop and loop._replace(carries=loop.carries - len(gone))))
    return _with_bodies(node, [node.operands[k] for k in inputs], shorter), kept


def _with_steady_slices(node: Node) -> Node:
    """A loop for which operands that are one number, or one row many times, are no arrays."""
    graph, loop, _ = node.subgraphs[0]
    if loop is None:
        return node
    constants, carries, xs = loop.split(list(zip(graph.inputs, node.operands)))
    known: dict[Node, tuple[Any, Any, Any]] = {}
    rest = []
    for inner, outer in xs:
        if outer.name == "full":
            known[inner] = outer.primitive, (), {**outer.params, "shape": inner.shape}
        elif outer.name == "broadcast_to" and (x := outer.operands[0]).ndim <= inner.ndim:
            constants.append((given := Node(INPUT, (), {}, x.shape, x.dtype, x.device), x))
            known[inner] = outer.primitive, (given,), {"shape": inner.shape}
        else:
            rest.append((inner, outer))
    if not known:
        return node
    new = {n: Node(*parts, n.shape, n.dtype, n.device) for n, parts in known.items()}
    made = list(new.values())
    for old in graph.nodes:
        operands = tuple(new.get(o, o) if type(o) is Node else o for o in old.operands)
        made.append(new.setdefault(old, old.with_operands(operands)))
    pairs = [*constants, *carries, *rest]
    inputs, operands = [inner for inner, _ in pairs], tuple(outer for _, outer in pairs)
    graph = Graph(inputs, made, [new.get(output, output) for output in graph.outputs])
    return _with_bodies(node, operands, [Subgraph(graph, loop._replace(constants=len(constants)))])


def for_running(graph: Graph) -> Graph:
    """`graph` with no loop that runs twice or computes more than is needed."""
    if not any(isinstance(node.primitive, Control) for node in graph.nodes):
        return graph
    graph = simplify(without_repeats(graph.pruned(), Control.memory_budget))
    users, positions = graph.users(), {}

    def visit(node: Node, original: Node, add: Callable[[Node], Node]) -> Node:
        if isinstance(node.primitive, Control):
            used = [user.params["position"] for user in users[original]]
            node, kept = _trimmed(_with_steady_slices(node), used)
            positions[node] = kept
        elif node.name == PROJECT and (kept := positions.get(node.operands[0], [])):
            node.params = {"position": kept.index(node.params["position"])}
        return add(node)

    return rewritten(graph, visit).pruned()
