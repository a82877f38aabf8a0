"""One graph for all the paths through a loop's body."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from arraygrad._core.mode import current_trace
from arraygrad._core.value import Value
from arraygrad._graph.graph import Graph, Node
from arraygrad._graph.replay import evaluate
from arraygrad._graph.tracing import trace_values
from arraygrad._transforms.loops.control import run_branch
from arraygrad._transforms.rolling.passes import Pass
from arraygrad._transforms.rolling.state import CannotRoll

#: Values by the key of an input, or by the position of a node among those that paths share.
Known = dict[Hashable, Any]
#: ``(path, value of a node, known values) -> outputs``
Finish = Callable[[Pass, Callable[[Node], Value], Known], Sequence[Value]]


class _Merger:
    def __init__(self, paths: Sequence[Pass], finish: Finish) -> None:
        self._finish = finish
        self._keys: dict[Node, Hashable] = {}
        for path in paths:
            self._keys |= path.keys
            self._keys |= {node: ("node", k) for k, node in enumerate(path.nodes)}

    def _run(self, paths: Sequence[Pass], start: int, end: int, known: Known) -> None:
        nodes = paths[0].nodes[start:end]
        if any([n.name for n in p.nodes[start:end]] != [n.name for n in nodes] for p in paths[1:]):
            raise CannotRoll("its body does not do the same each time that it is traced")
        for node in nodes:
            args = [known[self._keys[o]] if type(o) is Node else o for o in node.operands]
            known[self._keys[node]] = current_trace().lifted(evaluate(node, args))

    def outputs(
        self, paths: Sequence[Pass], depth: int, start: int, known: Known
    ) -> Sequence[Value]:
        """For `paths` that agree on `depth` branches, of which `start` nodes have run."""
        first = paths[0]
        if depth == len(first.decisions):
            self._run(paths, start, len(first.nodes), known)
            return self._finish(first, lambda node: known[self._keys[node]], known)
        end, node, _ = first.decisions[depth]
        self._run(paths, start, end, known)
        condition = known[self._keys[node]]
        sides = [[p for p in paths if p.decisions[depth].answer is side] for side in (True, False)]
        going_on = [any(path.exit is not None for path in side) for side in sides]
        if not all(going_on):
            current_trace().require(condition if going_on[0] else ~condition)
            return self.outputs(sides[going_on.index(True)], depth + 1, end, known)
        keys = [key for key, value in known.items() if type(value) is not tuple]
        graphs = [
            trace_values(
                lambda *given, side=side: self.outputs(
                    side, depth + 1, end, dict(zip(keys, given))
                ),
                [known[key] for key in keys],
            )
            for side in sides
        ]
        read = {o for g in graphs for o in (*g.outputs, *(s for n in g.nodes for s in n.sources))}
        used = [k for k in range(len(keys)) if any(graph.inputs[k] in read for graph in graphs)]
        yes, no = (Graph([g.inputs[k] for k in used], g.nodes, g.outputs) for g in graphs)
        return run_branch(condition, yes, no, [known[keys[k]] for k in used])


def merged_graph(paths: Sequence[Pass], inputs: Known, finish: Finish) -> Graph:
    """Its inputs are like `inputs`, and each path ends in the outputs that `finish` makes."""
    merger = _Merger(paths, finish)
    return trace_values(
        lambda *given: merger.outputs(paths, 0, 0, dict(zip(inputs, given))), list(inputs.values())
    )
