"""Choosing which values of a step to store for its reverse, and which to compute again.

It is a minimum cut: storing a value costs its size, and computing it again costs its work.
"""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from arraygrad._compiler.fusion.expressions import cost_of_node
from arraygrad._core.traits import Form, Memory
from arraygrad._graph.graph import LITERAL, PROJECT, Node

#: Writing a byte and reading it back later, in additions of one element of a vector.
_BYTE = 2.5
#: An operation on fewer elements than this takes no less time.
_LANES = 4
_SINK = None


def storing_cost(node: Node) -> float:
    return math.inf if node.has_several_results else _BYTE * node.size * node.dtype.itemsize + 1


def _computing_cost(node: Node) -> float:
    if node.is_view or node.name in (PROJECT, LITERAL, "full", "copy", "take_window"):
        return 0
    if node.primitive.foreign or node.subgraphs or node.memory is Memory.PASSES_THROUGH:
        return 1e15
    if node.name == "matmul":
        return node.size * node.operands[0].shape[-1] * (1 + 3 * (node.dtype.kind == "c"))
    size = max(_LANES, node.size, *(x.size for x in node.sources if node.name != "gather"))
    if node.memory is Memory.WRITES:  # It can be done in place only once.
        return 2 * storing_cost(node) if node.size > 64 else size
    if node.form is Form.ELEMENTWISE and node.primitive.traits.expansion:
        return size * cost_of_node(node)
    is_plain = node.form in (Form.REDUCTION, Form.JOIN, Form.CAST) or node.name == "gather"
    return size * (2 if is_plain else 200)


class _Flow:
    def __init__(self) -> None:
        self._room: dict[Any, dict[Any, float]] = defaultdict(dict)
        #: What the source reaches in the end.
        self.reached: set[Any] = set()

    def connect(self, start: Any, end: Any, capacity: float) -> None:
        self._room[start][end] = capacity
        self._room[end].setdefault(start, 0)

    def pour(self, start: Any, amount: float) -> None:
        while amount > 0 and start not in self.reached:
            came_from, queue = {start: start}, deque([start])
            while queue and _SINK not in came_from:
                for end, room in self._room[here := queue.popleft()].items():
                    if room > 0 and end not in came_from and end not in self.reached:
                        came_from[end] = here
                        queue.append(end)
            if _SINK not in came_from:  # No later flow can open a way out of these.
                self.reached.update(came_from)
                return
            path, end = [], _SINK
            while end is not start:
                path.append((came_from[end], end))
                end = came_from[end]
            moved = min(amount, *(self._room[a][b] for a, b in path))
            for a, b in path:
                self._room[a][b] -= moved
                self._room[b][a] += moved
            amount -= moved


def choose_stored(
    prices: Mapping[Node, float],
    known: Sequence[Node],
    wanted: Collection[Node],
    repeated: Collection[Node],
) -> set[Node]:
    """The inputs and `known` nodes to store, so that the reverse can have those `wanted`.

    `prices` says what it costs to keep each input. Only the `repeated` nodes are extra work for the
    reverse: the others have to be computed once anyway.
    """
    flow = _Flow()
    made = {node: object() for node in (*prices, *known)}
    for node, vertex in made.items():
        flow.connect(vertex, node, prices[node] if node in prices else storing_cost(node))
        for source in node.sources:
            flow.connect(source, vertex, math.inf)
    for node in wanted:
        flow.connect(node, _SINK, math.inf)
    for node in reversed(made):
        if node in prices or node in repeated:
            flow.pour(made[node], math.inf if node in prices else _computing_cost(node))
    return {n for n, vertex in made.items() if vertex in flow.reached and n not in flow.reached}
