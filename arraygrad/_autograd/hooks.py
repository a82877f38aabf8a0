"""Functions that see, and may replace, the cotangent of one value."""

from collections.abc import Callable, Sequence

from arraygrad._autograd.segments.log import Logged, hooks_of
from arraygrad._autograd.sweep import sweep
from arraygrad._autograd.tape import TapeNode
from arraygrad._core.value import Value
from arraygrad._ops.shapes import copy


class Hook:
    """A registered hook."""

    def __init__(self, node: TapeNode | None, function: Callable[[Value], Value]) -> None:
        self._hooks = {} if node is None else hooks_of(node)
        self._key = object()
        self._hooks[self._key] = function

    def remove(self) -> None:
        """Take the hook off. A second call does nothing."""
        self._hooks.pop(self._key, None)


def cotangents_at(
    nodes: Sequence[TapeNode], output: TapeNode, seed: Value
) -> dict[TapeNode, Value]:
    """The cotangents of leaves and intermediates, from a sweep that keeps the graph."""
    found = {}

    def catch(node: TapeNode) -> Hook:
        def note(g: Value) -> Value:
            found[node] = copy(g)
            return g

        return Hook(node, note)

    # The whole cotangent of what a segment made arises only when the segment is replayed.
    logged = {node for node in nodes if type(node) is Logged and node.log() is not None}
    hooks = list(map(catch, logged))
    try:
        targets = set(nodes).difference(logged).union(map(_end_of_segment, logged))
        only = _leading_to(targets, output)
        return sweep([(output, seed)], targets, retain=True, only=only) | found
    finally:
        for hook in hooks:
            hook.remove()


def _leading_to(targets: set[TapeNode], output: TapeNode) -> set[TapeNode]:
    """The nodes between `output` and `targets`. One that has been freed may be among them."""
    oldest = max((node.key for node in targets), default=0)
    seen, stack = {output}, [output]
    while stack:
        parents = {edge[0] for edge in stack.pop().edges or () if edge[0].key <= oldest} - seen
        seen |= parents
        stack += parents
    leading = set(targets)
    for node in sorted(seen, key=lambda node: -node.key):
        if node.edges is None or any(edge[0] in leading for edge in node.edges):
            leading.add(node)
    return leading


def _end_of_segment(node: TapeNode) -> TapeNode:
    """A node that the sweep reaches once it has replayed the segment of `node`."""
    assert node.edges is not None
    return node.edges[0][0].edges[0][0].edges[0][0]  # type: ignore[index]
