"""Choosing the *roots*: the nodes that get a buffer. The others are recomputed where they are used.

The choice can be generous, because a root whose users all land in its own stage stays in registers.
"""

import math
from collections.abc import Collection

from arraygrad._compiler.fusion.codelets import CODELET_OF
from arraygrad._compiler.fusion.expressions import COMPLEX_DTYPES, DTYPES, can_express, cost_of_node
from arraygrad._compiler.fusion.ir import SHORT_AXIS
from arraygrad._core.traits import Form
from arraygrad._core.value import real_dtype
from arraygrad._devices import keys
from arraygrad._graph.graph import BARRIER, INPUT, LITERAL, PROJECT, Graph, Node
from arraygrad._graph.inplace import plan_writes

#: The forms that kernels compute by index arithmetic and loops alone.
_STRUCTURAL = (Form.REINDEX, Form.UPDATE, Form.JOIN, Form.FILL, Form.CAST, Form.REDUCTION)

#: Storing a value and loading it again is worth about this many additions.
_MEMORY_COST = 20
#: This bounds the depth of recursion and the work that a statement can repeat.
_MAX_COST = 120
#: Views of views cost next to nothing, but recursion needs a bound there too.
_MAX_VIEWS = 32
_SMALL = 64
#: Costlier code is not repeated for each element that one iteration takes.
_COPIED_COST = 8


#: The operation that each running primitive repeats.
RUNNING = {"cumulative_sum": "add", "cumulative_prod": "multiply", "recurrence": "recurrence"}
SCATTERS = {"scatter": None, "scatter_add": "add"}


def _touches_pairs(node: Node) -> bool:
    """Whether it takes a complex array apart, or puts one together."""
    if node.name == "as_complex":
        return node.dtype in COMPLEX_DTYPES and all(
            type(x) is Node and x.dtype == real_dtype(node.dtype) for x in node.operands
        )
    return node.name in ("real", "imag") and node.operands[0].dtype in COMPLEX_DTYPES


def is_fusable(node: Node, emits: Collection[str] = ()) -> bool:
    """For a target that `emits` some of ``gather``, ``scatter``, ``running`` and ``complex``."""
    if node.dtype not in DTYPES or any(source.dtype not in DTYPES for source in node.sources):
        return "complex" in emits and _touches_pairs(node)
    if node.name == "gather" or node.name in SCATTERS:
        needed = "gather" if node.name == "gather" else "scatter"
        is_empty = not all(source.size for source in node.sources)
        return needed in emits and bool(node.params.get("checked")) and not is_empty
    if node.name in RUNNING:
        return "running" in emits
    return node.name in CODELET_OF or node.form in _STRUCTURAL or can_express(node)


def only_adds_or_drops_ones(node: Node) -> bool:
    """Whether a reshape keeps every axis that is longer than 1."""
    return [n for n in node.shape if n != 1] == [n for n in node.operands[0].shape if n != 1]


def is_unrolled_reduction(node: Node) -> bool:
    lengths = [node.operands[0].shape[axis] for axis in node.params["axes"]]
    return max(lengths, default=1) <= SHORT_AXIS and math.prod(lengths) <= 9


def is_selection(node: Node) -> bool:
    """Whether an update or a join is computed for each element, rather than piece by piece."""
    if node.form is Form.JOIN:
        short = node.name == "stack" and len(node.operands) <= SHORT_AXIS
        return short or (node.name == "concat" and len(node.operands) <= 3 and node.size > _SMALL)
    key = node.params["key"]
    if any(type(part) is slice and part.step != 1 for part in key):
        return False
    return node.size <= SHORT_AXIS or 4 * math.prod(keys.result_shape(key)) > node.size


def is_serial(node: Node) -> bool:
    """Whether no loop around a running sum or a scatter can be shared among threads."""
    if node.name not in RUNNING and node.name != "scatter":
        return False
    return all(size <= SHORT_AXIS for size in node.shape[: node.params["axis"]])


def _is_repeated(operand: Node, shape: tuple[int, ...]) -> bool:
    """Whether broadcasting `operand` to `shape` uses each element in many iterations."""
    padded = (1,) * (len(shape) - operand.ndim) + operand.shape
    return any(have == 1 and want > SHORT_AXIS for have, want in zip(padded, shape))


def _broadcast_shape(node: Node, position: int) -> tuple[int, ...] | None:
    if node.form is Form.UPDATE:
        return keys.result_shape(node.params["key"]) if position else None
    return node.shape if node.name == "broadcast_to" or node.form is Form.ELEMENTWISE else None


class Roots:
    """`recomputed` are nodes that must not become roots merely to save work."""

    def __init__(
        self, graph: Graph, recomputed: Collection[Node] = (), emits: Collection[str] = ()
    ) -> None:
        self.users = graph.users()
        writes = plan_writes(graph, self.users, lazy=True)
        #: The nodes that the back end runs.
        self.calls = {
            node
            for node in graph.nodes
            if node.name not in (LITERAL, PROJECT)
            and node.form is not Form.REINDEX
            and not is_fusable(node, emits)
        }
        self.nodes = {node for node in graph if node.name in (INPUT, LITERAL, PROJECT)}
        self.nodes |= self.calls | set(graph.outputs)
        #: The writes that reuse the buffer of their target.
        self.in_place: set[Node] = set()
        #: The roots that were chosen to save work, with the size of the largest array behind each.
        self.optional: dict[Node, int] = {}
        for node in graph.nodes:
            self._require(node, writes.in_place)
        for node in self.in_place:
            self.nodes.add(target := node.operands[0])
            self.nodes.update(writes.copied_slices.intersection(self.users[target]))
            self.nodes.update(user for user in self.users[target] if user.name == "gather")
        self.calls |= {
            node for node in self.nodes if node.form is Form.REINDEX and not is_fusable(node)
        }
        for node in self.calls:
            self.nodes.update(self.behind_views(source)[0] for source in node.sources)
        self._choose(graph, recomputed)

    def _require(self, node: Node, in_place: set[Node]) -> None:
        name = node.name
        if name == BARRIER:
            self.nodes.update(node.sources)
        if node not in self.calls:
            if name == "reshape" and not only_adds_or_drops_ones(node) and is_fusable(node):
                self.nodes.add(node.operands[0])
            if name == "gather":
                base = self.behind_views(node.operands[0])[0]
                if base.name != "full" and not _touches_pairs(base):
                    self.nodes.add(base)
            if name != "as_complex" and _touches_pairs(node):
                self.nodes.add(node.operands[0])
            if node.form is Form.REDUCTION:
                required = not is_unrolled_reduction(node)
            elif name in SCATTERS or name in RUNNING or name in (*CODELET_OF, "as_complex"):
                required = True
            else:
                required = (
                    node.form is Form.UPDATE or node.form is Form.JOIN
                ) and not is_selection(node)
            if not required:
                return
            self.nodes.add(node)
        if node in in_place:
            self.in_place.add(node)

    def behind_views(self, node: Node) -> tuple[Node, tuple[Node, ...]]:
        """What `node` is a view of, and the views that lead from there to it."""
        views: list[Node] = []
        while node.form is Form.REINDEX and node not in self.nodes:
            views.append(node)
            node = node.operands[0]
        return node, tuple(reversed(views))

    def _count_uses(self, graph: Graph) -> tuple[dict[Node, int], set[Node]]:
        uses = dict.fromkeys(graph, 0)
        repeated = set()
        for node in reversed(graph.nodes):
            transparent = node.form is Form.REINDEX and node not in self.nodes
            for source in set(node.sources):
                uses[source] += uses[node] if transparent else 1
            for position, operand in enumerate(node.operands):
                if type(operand) is Node and node not in self.calls:
                    shape = _broadcast_shape(node, position)
                    if (transparent and node in repeated) or (
                        shape and shape != operand.shape and _is_repeated(operand, shape)
                    ):
                        repeated.add(operand)
        return uses, repeated

    def _choose(self, graph: Graph, recomputed: Collection[Node]) -> None:
        uses, repeated = self._count_uses(graph)
        cost: dict[Node, float] = {}
        behind: dict[Node, int] = {}
        views: dict[Node, int] = {}
        codelets = (node for node in graph.nodes if node.name in CODELET_OF)
        copied = {self.behind_views(x)[0] for node in codelets for x in node.operands}
        for node in graph:
            if node in self.nodes or _touches_pairs(node):
                cost[node], behind[node] = 1, node.size
                continue
            sources = set(node.sources)
            work = sum(cost[source] for source in sources)
            behind[node] = max((behind[source] for source in sources), default=1)
            if node.form is Form.REINDEX or node.name == "full":
                cost[node] = work + 0.25 if sources else 0
                views[node] = 1 + sum(views.get(source, 0) for source in sources)
                if views[node] % _MAX_VIEWS == 0 and is_fusable(node):
                    self.nodes.add(node)
                    cost[node] = 1
                continue
            if node.form is Form.REDUCTION:
                cost[node] = (work + 1) * (node.operands[0].size // node.size)
            else:
                cost[node] = work + cost_of_node(node)
            if node in recomputed:
                cost[node] = min(cost[node], 1 + max(cost[source] for source in sources))
            worth_keeping = cost[node] * (uses[node] - 1) > _MEMORY_COST and node not in recomputed
            if cost[node] > _MEMORY_COST and any(map(is_serial, self.users[node])):
                repeated.add(node)  # It would run on one thread with its user.
            if cost[node] > _COPIED_COST and node in copied:
                repeated.add(node)
            if worth_keeping or cost[node] > _MAX_COST or (node in repeated and cost[node] > 1):
                self.nodes.add(node)
                cost[node] = 1
                if worth_keeping and node not in repeated:
                    self.optional[node] = behind[node]
                else:
                    behind[node] = node.size
