"""Deciding which writes of a functional graph may reuse the memory of their target."""

from dataclasses import dataclass

from arraygrad._core.traits import Memory
from arraygrad._graph.graph import BARRIER, INPUT, LITERAL, PROJECT, Graph, Node


@dataclass
class WritePlan:
    #: The writes whose target nothing needs afterwards,
    in_place: set[Node]
    #: provided that these small slices of their targets are copied out when they are made.
    copied_slices: set[Node]


def plan_writes(graph: Graph, users: dict[Node, list[Node]], *, lazy: bool) -> WritePlan:
    """With `lazy`, a reader may be evaluated later than its place in the graph, as fusion does."""
    plan = WritePlan(set(), set())
    outputs = set(graph.outputs)
    for node in graph.nodes:
        if node.memory is not Memory.WRITES:
            continue
        target = node.operands[0]
        *earlier, last = users[target]
        if (
            last is not node
            or target in node.operands[1:]
            or target in outputs
            or target.is_view
            or target.name in (INPUT, LITERAL, PROJECT)
            or target.primitive.foreign
        ):
            continue
        slices = [u for u in earlier if u.name == "index" and 4 * u.size <= max(target.size, 16)]
        others = set(earlier).difference(slices)
        if not any(
            user.is_view or user.name == BARRIER or (lazy and user.name != "gather")
            for user in others
        ):
            plan.in_place.add(node)
            plan.copied_slices.update(slices)
    return plan
