"""Searches as gathers, scatters and reductions, which fuse. For graphs on the host."""

import numpy as np

from arraygrad._compiler.fusion.expressions import DTYPES
from arraygrad._graph.graph import Node
from arraygrad._graph.passes import Builder

#: The positions along an axis are kept as a constant.
_MAX_LENGTH = 1 << 20
#: For fewer queries, compiling a bisection takes longer than it will ever save.
_MANY_QUERIES = 2048


def bisections(build: Builder, node: Node) -> Node | None:
    """All queries in step, each step with half the stride of the last."""
    if node.name != "searchsorted" or node.size < _MANY_QUERIES:
        return None
    table, queries = node.operands
    if not table.size or table.dtype not in DTYPES or queries.dtype != table.dtype:
        return None
    make = build.make

    def comes_first(position: Node) -> Node:
        """NaN is sorted last."""
        entry = make("gather", table, position, axis=0, checked=True)
        low, high = (entry, queries) if node.params["side"] == "left" else (queries, entry)
        less = make(
            "logical_and",
            make("equal", low, low),
            make("logical_not", make("greater_equal", low, high)),
        )
        return less if node.params["side"] == "left" else make("logical_not", less)

    first, length = build.full(node.shape, 0, node.dtype, node.device), table.size
    while length > 1:
        middle = make("add", first, length // 2)
        first, length = make("where", comes_first(middle), middle, first), length - length // 2
    return make("add", first, make("astype", comes_first(first), dtype=node.dtype))


def positions_of_extrema(build: Builder, node: Node) -> Node | None:
    if node.name not in ("argmax", "argmin") or not node.operands[0].size:
        return None
    x, axis, make = node.operands[0], node.params["axis"], build.make
    if x.dtype not in DTYPES or (length := x.shape[axis]) > _MAX_LENGTH:
        return None
    extremum = make(node.name.removeprefix("arg"), x, axes=(axis,), keepdims=True)
    attains = make("logical_or", make("equal", x, extremum), make("not_equal", x, x))
    positions = np.arange(length, dtype=node.dtype).reshape(-1, *(1,) * (x.ndim - axis - 1))
    candidates = make("where", attains, build.literal(positions), length)
    return make("min", candidates, axes=(axis,), keepdims=False)


def last_occurrences(build: Builder, node: Node) -> Node | None:
    """The last write to a place wins, so nothing need be sorted."""
    if node.name != "last_occurrence" or not 0 < node.params["size"] <= 64 * node.size:
        return None
    (positions,) = node.operands
    blank = build.full((node.params["size"],), 0, node.dtype, node.device)
    order = build.literal(np.arange(node.size, dtype=node.dtype))
    table = build.make("scatter", blank, order, positions, axis=0, checked=True)
    return build.make("gather", table, positions, axis=0, checked=True)


ALL = (bisections, positions_of_extrema, last_occurrences)
