"""The values of one graph while it is lowered, and when their memory may be written in place."""

from collections.abc import Mapping, Sequence
from typing import Any

from arraygrad._compiler.loops.building import Builder
from arraygrad._compiler.loops.ir import Parts, View
from arraygrad._graph.graph import PROJECT, Graph, Node


class Frame:
    def __init__(
        self, build: Builder, graph: Graph, inputs: Sequence[Parts], homes: Mapping[Node, Parts]
    ) -> None:
        self.build = build
        #: Where some of the outputs will end up, so that they may as well be made there.
        self.homes = homes
        self._users = graph.users()
        self._uses = {node: len(users) for node, users in self._users.items()}
        for node in graph.outputs:
            self._uses[node] += 1
        #: Only those that are still needed.
        self.values: dict[Node, Parts] = {}
        for node, parts in zip(graph.inputs, inputs, strict=True):
            self.bind(node, parts)

    def bind(self, node: Node | None, parts: Parts) -> None:
        if node is not None and self._uses[node]:
            self.values[node] = parts

    def projections(self, node: Node) -> dict[int, Node]:
        users = self._users[node]
        return {user.params["position"]: user for user in users if user.name == PROJECT}

    def take_operands(self, node: Node) -> list[Any]:
        operands = [self.values[o] if type(o) is Node else o for o in node.operands]
        for source in set(node.sources):
            self._uses[source] -= 1
            if not self._uses[source]:
                del self.values[source]
        return operands

    def claim(self, view: View, others: Sequence[View]) -> bool:
        """Whether `view` may be written to, while the views `others` are being read.

        Values that are needed later are copied out of its memory, if that is the cheaper way.
        """
        cells = view.cells
        if cells is None or cells.depth != self.build.depth or cells.is_locked or view.repeats:
            return False
        if any(other.cells is cells for other in others):
            return False
        held = {v: None for parts in self.values.values() for v in parts if v.cells is cells}
        if 2 * sum(other.size for other in held) > view.size:
            return False
        copies = {other: self.build.compactly_copied(other) for other in held}
        for node, parts in self.values.items() if copies else ():
            self.values[node] = tuple(copies.get(part, part) for part in parts)
        return True

    def writable(self, parts: Parts, others: Sequence[View]) -> Parts:
        """`parts`, or a copy of them, for writing."""
        return tuple(
            view
            if self.claim(view, [*others, *parts[:k], *parts[k + 1 :]])
            else self.build.copied(view)
            for k, view in enumerate(parts)
        )

    def apart(self, operands: Sequence[Parts], target: Parts) -> list[Parts]:
        """`operands`, of which those that are a small part of `target` are copied out."""
        memory = {view.cells for view in target} - {None}
        return [
            tuple(
                self.build.compactly_copied(view)
                if view.cells in memory and view.size < target[0].size
                else view
                for view in parts
            )
            for parts in operands
        ]


def flat(arrays: Sequence[Any]) -> list[View]:
    """The views of those that are arrays."""
    return [view for parts in arrays if type(parts) is tuple for view in parts]
