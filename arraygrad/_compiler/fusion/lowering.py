"""Turning each root into statements: stores of scalar expressions, inside loops."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from arraygrad._compiler.fusion.expressions import BOOL, Expr, Expressions, loop_dtypes
from arraygrad._compiler.fusion.ir import (
    SHORT_AXIS,
    Access,
    Buffer,
    Call,
    Index,
    Operand,
    Position,
    interval_within,
)
from arraygrad._compiler.fusion.roots import (
    JOINS,
    REDUCTIONS,
    UPDATES,
    Roots,
    is_selection,
    is_unrolled_reduction,
    only_adds_or_drops_ones,
)
from arraygrad._compiler.graph import BARRIER, LITERAL, PROJECT, Graph, Node
from arraygrad._core import keys
from arraygrad._core.value import PRIMITIVES, Shape
from arraygrad._ops.joining import piece_key

_ZERO: Position = (-1, 0, 0)
_MAX_UNROLLED = 16


class Store(NamedTuple):
    access: Access
    value: Expr
    combine: str | None = None


class Statement:
    """Stores inside one loop nest, or a call. The `detail` of a load is ``(access, writer)``."""

    __slots__ = ("after", "call", "exprs", "loads", "needs", "node", "readers", "space", "stores")

    def __init__(
        self, node: Node, space: Shape, stores: Sequence[Store], call: Call | None = None
    ) -> None:
        self.node = node
        self.space = space
        self.stores = stores
        self.call = call
        self.exprs = _in_order(store.value for store in stores)
        self.loads: list[tuple[Access, Statement | None]] = [
            expr.detail for expr in self.exprs if expr.op == "load"
        ]
        #: The statements that must be complete first, for another reason than a load.
        self.after: set[Statement] = set()
        #: All the statements that it depends on.
        self.needs = {writer for _, writer in self.loads if writer is not None}
        self.readers: list[Statement] = []

    def follow(self, others: Iterable[Statement | None]) -> None:
        self.after.update(other for other in others if other is not None and other is not self)
        self.needs |= self.after


def _in_order(roots: Iterable[Expr]) -> list[Expr]:
    order: dict[Expr, None] = {}
    for root in roots:
        stack = [root]
        while stack:
            waiting = [arg for arg in stack[-1].args if arg not in order]
            if waiting:
                stack += reversed(waiting)
            else:
                order[stack.pop()] = None
    return list(order)


def _iterations(shape: Shape) -> tuple[Shape, Iterator[Index]]:
    """The loops over `shape`, and the index for each combination of its unrolled axes."""
    unrolled, copies = set(), 1
    for axis in reversed(range(len(shape))):
        if shape[axis] <= SHORT_AXIS and copies * shape[axis] <= _MAX_UNROLLED:
            unrolled.add(axis)
            copies *= shape[axis]
    loops = [axis for axis in range(len(shape)) if axis not in unrolled]
    choices = [
        [(-1, 0, k) for k in range(size)] if axis in unrolled else [(loops.index(axis), 1, 0)]
        for axis, size in enumerate(shape)
    ]
    return tuple(shape[axis] for axis in loops), itertools.product(*choices)


def _broadcast(index: Index, shape: Shape) -> Index:
    """The index into an operand of `shape`, given that into what it is broadcast to."""
    index = index[len(index) - len(shape) :]
    return (
        tuple(_ZERO if size == 1 else at for at, size in zip(index, shape)) if 1 in shape else index
    )


def _through_key(index: Index, key: keys.Key) -> Index:
    """The index into ``x``, given that into ``x[key]``."""
    remaining = iter(index)
    result = []
    for part in key:
        if type(part) is int:
            result.append((-1, 0, part))
            continue
        loop, step, start = next(remaining)
        if type(part) is slice:
            result.append((loop, step * part.step, start * part.step + part.start))
    return tuple(result)


class Lowering:
    def __init__(self, graph: Graph, roots: Roots, take_out: Collection[str]) -> None:
        self._take_out = take_out
        self.statements: list[Statement] = []
        self._roots = roots
        self._e = Expressions()
        #: For each root, its buffer and the statement that completes it.
        self._stored: dict[Node, tuple[Buffer, Statement | None]] = {}
        self._values: dict[tuple[Node, Index, Shape], Expr] = {}
        self._space: Shape = ()
        self._last_call: Statement | None = None
        self.inputs = [self._new_buffer(node, "input") for node in graph.inputs]
        for node in graph.nodes:
            if node.name == LITERAL:
                self._new_buffer(node, "literal")
            elif node.name == BARRIER:
                self._lower_barrier(node)
            elif node in roots.calls:
                self._lower_call(node)
            elif node in roots.nodes and node.name != PROJECT:
                self._lower_root(node)
        self.outputs: list[Buffer] = []
        taken: set[Buffer] = set()
        for node in graph.outputs:
            self.outputs.append(self._output(node, taken))

    def _new_buffer(self, node: Node, kind: Any) -> Buffer:
        buffer = Buffer(node.shape, node.dtype, kind, kind != "temporary", node)
        self._stored[node] = buffer, None
        return buffer

    def _output(self, node: Node, taken: set[Buffer]) -> Buffer:
        """A buffer with the contents of `node` that the caller may keep."""
        buffer, writer = self._stored[node]
        if buffer in taken or buffer.kind in ("input", "literal"):
            source, buffer = buffer, Buffer(node.shape, node.dtype, "result", True, node)
            copy = Node(PRIMITIVES["copy"], (node,), {}, node.shape, node.dtype, node.device)
            self._add_call(Call(copy, [Operand(source, ())], [buffer]), [writer])
        elif buffer.kind == "temporary":
            buffer.kind, buffer.row_major = "output", True
        taken.add(buffer)
        return buffer

    def _append(self, statement: Statement) -> Statement:
        for writer in statement.needs:
            writer.readers.append(statement)
        self.statements.append(statement)
        return statement

    def _add_call(self, call: Call, after: Iterable[Statement | None]) -> Statement:
        statement = Statement(call.node, (), (), call)
        statement.follow([*after, self._last_call])
        self._last_call = self._append(statement)
        return statement

    def _lower_barrier(self, node: Node) -> None:
        """Its results are its operands' buffers, which seem to be written only now."""
        stored = [self._stored[source] for source in node.operands]
        statement = self._add_call(Call(node, [], []), [writer for _, writer in stored])
        for result in self._roots.users[node]:
            self._stored[result] = stored[result.params["position"]][0], statement

    def _lower_call(self, node: Node) -> None:
        operands: list[Any] = []
        after: list[Statement | None] = []
        for operand in node.operands:
            if type(operand) is Node:
                base, views = self._roots.behind_views(operand)
                buffer, writer = self._stored[base]
                buffer.row_major = True
                after.append(writer)
                operand = Operand(buffer, views)
            operands.append(operand)
        in_place = node in self._roots.in_place
        results: list[Buffer | None]
        made = [node]
        if in_place:
            results = [operands[0].buffer]
            self._stored[node] = operands[0].buffer, None
            after += after[0].readers if after[0] else []
        elif node.primitive.multiple:
            made = self._roots.users[node]
            found = {n.params["position"]: self._new_buffer(n, "result") for n in made}
            results = [found.get(position) for position in range(max(found, default=-1) + 1)]
        else:
            result = self._new_buffer(
                node, "temporary" if node.name in self._take_out else "result"
            )
            result.row_major = True
            results = [result]
        statement = self._add_call(Call(node, operands, results, in_place), after)
        for new in made:
            self._stored[new] = self._stored[new][0], statement

    def _statement(
        self, shape: Shape, stores: Callable[[Index], Iterable[Store]], previous: Statement | None
    ) -> Statement | None:
        """Add a statement over `shape`, which overwrites what `previous` wrote."""
        if not math.prod(shape):
            return previous
        self._space, indices = _iterations(shape)
        merged: dict[Access, Store] = {}
        for store in itertools.chain.from_iterable(map(stores, indices)):
            if store.combine and (earlier := merged.get(store.access)):
                store = store._replace(value=self._e(store.combine, earlier.value, store.value))
            merged[store.access] = store
        statement = Statement(self._root, self._space, list(merged.values()))
        if previous is not None:
            statement.follow([previous, *previous.readers])
        return self._append(statement)

    def _lower_root(self, node: Node) -> None:
        self._root = node
        name = node.name
        if node in self._roots.in_place:
            buffer, writer = self._stored[node.operands[0]]
        else:
            buffer, writer = Buffer(node.shape, node.dtype, "temporary", False, node), None

        def at(index: Index) -> Access:
            return Access(buffer, node.shape, index)

        if name in REDUCTIONS and not is_unrolled_reduction(node):
            writer = self._statement(node.operands[0].shape, self._reducing(node, at), None)
        elif name in UPDATES and not is_selection(node):
            if node not in self._roots.in_place:
                target = node.operands[0]
                writer = self._statement(
                    node.shape, lambda i: [Store(at(i), self.value(target, i))], None
                )
            region = keys.result_shape(node.params["key"])
            writer = self._statement(region, self._updating(node, at, writer), writer)
        elif name in JOINS and not is_selection(node):
            for shape, pieces in _batches(node):
                writer = self._statement(shape, self._joining(node, pieces, at), writer)
        else:
            writer = self._statement(
                node.shape, lambda i: [Store(at(i), self._compute(node, i))], None
            )
        self._stored[node] = buffer, writer

    def _reducing(
        self, node: Node, at: Callable[[Index], Access]
    ) -> Callable[[Index], list[Store]]:
        axes, keep = node.params["axes"], node.params["keepdims"]

        def stores(index: Index) -> list[Store]:
            kept = tuple(
                _ZERO if k in axes else p for k, p in enumerate(index) if keep or k not in axes
            )
            return [Store(at(kept), self.value(node.operands[0], index), REDUCTIONS[node.name])]

        return stores

    def _updating(
        self, node: Node, at: Callable[[Index], Access], writer: Statement | None
    ) -> Callable[[Index], list[Store]]:
        def stores(index: Index) -> list[Store]:
            access = at(_through_key(index, node.params["key"]))
            value = self._broadcast_value(node.operands[1], index)
            if node.name == "accumulate":
                value = self._e(
                    "add", self._e.make("load", node.dtype, (), (access, writer)), value
                )
            return [Store(access, value)]

        return stores

    def _joining(
        self, node: Node, pieces: Sequence[int], at: Callable[[Index], Access]
    ) -> Callable[[Index], list[Store]]:
        parts = [
            (node.operands[k], piece_key(k, node.operands[k].shape, node.params)) for k in pieces
        ]
        return lambda index: [
            Store(at(_through_key(index, key)), self.value(x, index)) for x, key in parts
        ]

    # Expressions

    def value(self, node: Node, index: Index) -> Expr:
        """The element of `node` at `index`, in the loops of the statement being made."""
        if node.name == "full":
            return self._e.constant(node.params["fill"], node.dtype)
        if node in self._stored:
            return self._load(node, node.shape, index)
        key = node, index, self._space
        if key not in self._values:
            self._values[key] = self._compute(node, index)
        return self._values[key]

    def _load(self, root: Node, shape: Shape, index: Index) -> Expr:
        buffer, writer = self._stored[root]
        for position, size in zip(index, shape):
            if interval_within(position, 0, size, self._space) is False:
                return self._e.constant(0, root.dtype)  # Only a branch that is never selected.
        buffer.row_major |= shape != buffer.shape
        return self._e.make("load", root.dtype, (), (Access(buffer, shape, index), writer))

    def _broadcast_value(self, node: Node, index: Index) -> Expr:
        return self.value(node, _broadcast(index, node.shape))

    def _compute(self, node: Node, index: Index) -> Expr:
        name, e = node.name, self._e
        x = node.operands[0] if node.operands else node
        if name == "full":
            return self.value(node, index)
        if name == "index":
            return self.value(x, _through_key(index, node.params["key"]))
        if name == "permute":
            axes = node.params["axes"]
            return self.value(x, tuple(index[axes.index(axis)] for axis in range(len(axes))))
        if name == "broadcast_to":
            return self._broadcast_value(x, index)
        if name == "reshape":
            if not only_adds_or_drops_ones(node):
                return self._load(x, node.shape, index)
            long = iter([at for at, size in zip(index, node.shape) if size != 1])
            return self.value(x, tuple(_ZERO if size == 1 else next(long) for size in x.shape))
        if name == "astype":
            return e.cast(self.value(x, index), node.dtype)
        if name in REDUCTIONS:
            return self._unrolled_reduction(node, index)
        if name in UPDATES:
            return self._selected_update(node, index)
        if name in JOINS:
            return self._selected_piece(node, index)
        args = [
            e.cast(self._broadcast_value(o, index), dtype)
            if type(o) is Node
            else e.constant(o, dtype)
            for o, dtype in zip(node.operands, loop_dtypes(node))
        ]
        return e.elementwise(name, args)

    def _unrolled_reduction(self, node: Node, index: Index) -> Expr:
        x, axes = node.operands[0], node.params["axes"]
        kept = iter([p for k, p in enumerate(index) if not (node.params["keepdims"] and k in axes)])
        choices = [
            [(-1, 0, k) for k in range(size)] if axis in axes else [next(kept)]
            for axis, size in enumerate(x.shape)
        ]
        terms = [self.value(x, position) for position in itertools.product(*choices)]
        if node.name == "sum" and node.dtype.kind == "f":
            terms.insert(0, self._e.constant(0, node.dtype))  # NumPy's sums never give -0.
        return functools.reduce(functools.partial(self._e, REDUCTIONS[node.name]), terms)

    def _within(self, index: Index, key: keys.Key) -> tuple[Expr | bool, Index]:
        """Whether `index` lies in ``x[key]``, whose steps are 1, and where."""
        condition: Expr | bool = True
        inner = []
        remaining = iter(index)
        for part in key:
            if part is None:
                inner.append(_ZERO)
                continue
            loop, step, start = position = next(remaining)
            low, high = (part, part + 1) if isinstance(part, int) else (part.start, part.stop)
            interval = interval_within(position, low, high, self._space)
            if interval is False:
                return False, ()
            if interval is not True:
                test = self._e.make("inside", BOOL, (), interval)
                condition = test if condition is True else self._e("and", condition, test)
            if type(part) is slice:
                inner.append((loop, step, start - low))
        return condition, tuple(inner)

    def _selected_update(self, node: Node, index: Index) -> Expr:
        target, value = node.operands
        condition, inner = self._within(index, node.params["key"])
        if condition is False:
            return self.value(target, index)
        new = self._broadcast_value(value, inner)
        if node.name == "accumulate":
            new = self._e("add", self.value(target, index), new)
        return (
            new
            if condition is True
            else self._e("where", condition, new, self.value(target, index))
        )

    def _selected_piece(self, node: Node, index: Index) -> Expr:
        result = None
        for position, piece in enumerate(node.operands):
            condition, inner = self._within(index, piece_key(position, piece.shape, node.params))
            if condition is not False:
                value = self.value(piece, inner)
                first = result is None or condition is True
                result = value if first else self._e("where", condition, value, result)
        return result or self._e.constant(0, node.dtype)


def _batches(node: Node) -> Iterator[tuple[Shape, Sequence[int]]]:
    """The operands of a join, in short runs of one shape that can share their loops."""
    positions = range(len(node.operands))
    for shape, run in itertools.groupby(positions, lambda k: node.operands[k].shape):
        while batch := list(itertools.islice(run, 8)):
            yield shape, batch
