"""Making each read or write at a run-time place one window of the array that it is part of.

The reverse of a window then costs the window. That of a window of a view would cost the view.
"""

from collections.abc import Callable
from typing import Any

from arraygrad._core.primitive import Primitive
from arraygrad._devices import keys
from arraygrad._graph.graph import Graph, Node
from arraygrad._graph.loop_passes import rewritten
from arraygrad._ops.shapes import permute
from arraygrad._ops.windows import Move, add_to_window, put_window, take_window

_WINDOWS = {"gather": take_window, "scatter": put_window, "scatter_add": add_to_window}
_Add = Callable[[Node], Node]


def _node(primitive: Primitive, like: Node, *operands: Node, **params: Any) -> Node:
    shape = primitive.infer(*operands, **params).shape
    return Node(primitive, operands, params, shape, like.dtype, like.device)


def _in_base(window: Node, view: Node) -> dict[str, Any] | None:
    """The parameters for a window of the slice `view`, as one of what that is a slice of."""
    outer = view.params["key"] if view.name == "index" else (None,)
    if None in outer or (key := keys.compose(outer, window.params["key"])) is None:
        return None
    axes = [axis for axis, part in enumerate(outer) if type(part) is slice]
    return {
        "key": key,
        "moves": tuple(m._replace(axis=axes[m.axis]) for m in window.params["moves"]),
    }


def _read(node: Node, add: _Add) -> Node:
    x, *starts = node.operands
    if (params := _in_base(node, x)) is not None:
        return _read(_node(take_window, node, x.operands[0], *starts, **params), add)
    if x.name != "permute":
        return add(node)
    axes, key, moves = x.params["axes"], node.params["key"], node.params["moves"]
    pairs = sorted(zip(moves, starts), key=lambda pair: axes[pair[0].axis])
    params = {
        "key": tuple(key[axes.index(axis)] for axis in range(x.ndim)),
        "moves": tuple(move._replace(axis=axes[move.axis]) for move, _ in pairs),
    }
    window = _node(take_window, node, x.operands[0], *(start for _, start in pairs), **params)
    dropped = {move.axis for move in moves if move.length is None}
    kept = [axes[k] for k, part in enumerate(key) if type(part) is slice and k not in dropped]
    order = tuple(sorted(kept).index(axis) for axis in kept)
    return add(_node(permute, node, _read(window, add), axes=order))


def _visit(node: Node, original: Node, add: _Add) -> Node:
    if node.name in _WINDOWS and not node.operands[-1].shape:
        first, count = node.params["axis"], len(node.operands) - (node.checks_indices_from or 0)
        key, moves = keys.whole(node.operands[0].shape), map(Move, range(first, first + count))
        node = _node(_WINDOWS[node.name], node, *node.operands, key=key, moves=tuple(moves))
    if node.primitive is take_window:
        return _read(node, add)
    if node.name == "assign" and node.operands[1].primitive in (put_window, add_to_window):
        x, written = node.operands
        view = written.operands[0]
        params = _in_base(written, view)
        if params and view.operands[0] is x and view.params["key"] == node.params["key"]:
            return add(_node(written.primitive, node, x, *written.operands[1:], **params))
    return add(node)


def with_windows(graph: Graph) -> Graph:
    return rewritten(graph, _visit).pruned()
