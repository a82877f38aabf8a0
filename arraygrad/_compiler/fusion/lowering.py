"""Turning each root into statements: stores of scalar expressions, inside loops."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from arraygrad._compiler.fusion.codelets import CODELET_OF
from arraygrad._compiler.fusion.elements import ZERO, Elements, through_key
from arraygrad._compiler.fusion.expressions import Expr, Expressions, combiner, in_evaluation_order
from arraygrad._compiler.fusion.ir import (
    SHORT_AXIS,
    Access,
    Allocation,
    Index,
    LibraryCall,
    Operand,
)
from arraygrad._compiler.fusion.roots import (
    RUNNING,
    SCATTERS,
    Roots,
    is_selection,
    is_unrolled_reduction,
)
from arraygrad._compiler.fusion.terms import Term
from arraygrad._core.traits import Form
from arraygrad._core.value import PRIMITIVES, Shape
from arraygrad._devices import keys
from arraygrad._graph.graph import BARRIER, LITERAL, PROJECT, Graph, Node
from arraygrad._ops.gathering import gathered_shape
from arraygrad._ops.joining import piece_key

_MAX_UNROLLED = 16


class Store(NamedTuple):
    access: Access
    value: Expr
    combine: str | None = None
    #: What makes it a scatter.
    offset: Expr | None = None

    @property
    def is_plain(self) -> bool:
        """Whether the element that it names has its value from then on."""
        return self.combine is None and self.offset is None


class Statement:
    """Stores inside one loop nest, or a call. The `detail` of a load is ``(access, writer)``."""

    __slots__ = ("after", "call", "exprs", "loads", "needs", "node", "readers", "space", "stores")

    def __init__(
        self, node: Node, space: Shape, stores: Sequence[Store], call: LibraryCall | None = None
    ) -> None:
        self.node = node
        self.space = space
        self.stores = stores
        self.call = call
        self.exprs = in_evaluation_order(
            x for store in stores for x in (store.value, store.offset) if x
        )
        self.loads: list[tuple[Access, Statement | None]] = [
            expr.detail for expr in self.exprs if expr.op in ("load", "gather")
        ]
        #: The statements that must be complete first, for another reason than a load.
        self.after: set[Statement] = set()
        #: All the statements that it depends on.
        self.needs = {writer for _, writer in self.loads if writer is not None}
        self.readers: list[Statement] = []

    def follow(self, others: Iterable[Statement | None]) -> None:
        self.after.update(other for other in others if other is not None and other is not self)
        self.needs |= self.after


def _iterations(shape: Shape, looped: Collection[int]) -> tuple[Shape, Iterator[Index]]:
    """The loops over `shape`, and the index for each combination of its unrolled axes."""
    unrolled, copies = set(), 1
    for axis in reversed(range(len(shape))):
        if (
            shape[axis] <= (1 if axis in looped else SHORT_AXIS)
            and copies * shape[axis] <= _MAX_UNROLLED
        ):
            unrolled.add(axis)
            copies *= shape[axis]
    loops = [axis for axis in range(len(shape)) if axis not in unrolled]
    choices = [
        [(-1, 0, k) for k in range(size)] if axis in unrolled else [(loops.index(axis), 1, 0)]
        for axis, size in enumerate(shape)
    ]
    return tuple(shape[axis] for axis in loops), itertools.product(*choices)


class Lowering:
    def __init__(
        self,
        graph: Graph,
        roots: Roots,
        take_out: Collection[str],
        strides: Mapping[Node, tuple[int, ...]],
    ) -> None:
        self._take_out = take_out
        self.statements: list[Statement] = []
        self._roots = roots
        self._e = Expressions()
        self._elements = Elements(self._e)
        self._stored: dict[Node, tuple[Allocation, Statement | None]] = self._elements.stored
        self._last_call: Statement | None = None
        #: For each scatter, the statements that it and the additions just before it come after.
        self._before_scatter: dict[Node, list[Statement]] = {}
        self.inputs = [self._new_buffer(node, "input") for node in graph.inputs]
        for buffer in self.inputs:
            buffer.strides = strides.get(buffer.node)
        for node in graph.nodes:
            if node.name == LITERAL:
                self._new_buffer(node, "literal")
            elif node.name == BARRIER:
                self._lower_barrier(node)
            elif node in roots.calls:
                self._lower_call(node)
            elif node.name in CODELET_OF:
                self._lower_codelet(node)
            elif node in roots.nodes and node.name != PROJECT:
                self._lower_root(node)
        self.outputs: list[Allocation] = []
        taken: set[Allocation] = set()
        for node in graph.outputs:
            self.outputs.append(self._output(node, taken))

    def _new_buffer(self, node: Node, kind: Any) -> Allocation:
        buffer = Allocation(node.shape, node.dtype, kind, kind != "temporary", node)
        self._stored[node] = buffer, None
        return buffer

    def _output(self, node: Node, taken: set[Allocation]) -> Allocation:
        """A buffer with the contents of `node` that the caller may keep."""
        buffer, writer = self._stored[node]
        if buffer in taken or buffer.kind in ("input", "literal"):
            source, buffer = buffer, Allocation(node.shape, node.dtype, "result", True, node)
            copy = Node(PRIMITIVES["copy"], (node,), {}, node.shape, node.dtype, node.device)
            self._add_call(LibraryCall(copy, [Operand(source, ())], [buffer]), [writer])
        elif buffer.kind == "temporary":
            buffer.kind, buffer.row_major = "output", True
        taken.add(buffer)
        return buffer

    def _append(self, statement: Statement) -> Statement:
        for writer in statement.needs:
            writer.readers.append(statement)
        self.statements.append(statement)
        return statement

    def _add_call(self, call: LibraryCall, after: Iterable[Statement | None]) -> Statement:
        statement = Statement(call.node, (), (), call)
        statement.follow([*after, self._last_call])
        self._last_call = self._append(statement)
        return statement

    def _lower_barrier(self, node: Node) -> None:
        """Its results are its operands' buffers, which seem to be written only now."""
        stored = [self._stored[source] for source in node.operands]
        statement = self._add_call(LibraryCall(node, [], []), [writer for _, writer in stored])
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
        results: list[Allocation | None]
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
        statement = self._add_call(LibraryCall(node, operands, results, in_place), after)
        for new in made:
            self._stored[new] = self._stored[new][0], statement

    def _statement(
        self,
        shape: Shape,
        stores: Callable[[Index], Iterable[Store]],
        previous: Statement | None,
        looped: Collection[int] = (),
        after: Iterable[Statement] = (),
    ) -> Statement | None:
        """Add a statement over `shape`, which overwrites what `previous` wrote.

        The axes `looped` are not unrolled.
        """
        if not math.prod(shape):
            return previous
        space, indices = _iterations(shape, looped)
        self._elements.space = space
        merged: dict[tuple[Access, Expr | None], Store] = {}
        for store in itertools.chain.from_iterable(map(stores, indices)):
            key = store.access, store.offset
            if store.combine and (earlier := merged.get(key)):
                store = store._replace(value=self._e(store.combine, earlier.value, store.value))
            merged[key] = store
        statement = Statement(self._root, space, list(merged.values()))
        statement.follow(after if previous is None else [previous, *previous.readers])
        return self._append(statement)

    def _lower_root(self, node: Node) -> None:
        self._root = node
        if node in self._roots.in_place:
            buffer, writer = self._stored[node.operands[0]]
        else:
            buffer, writer = Allocation(node.shape, node.dtype, "temporary", False, node), None

        def at(index: Index) -> Access:
            return Access(buffer, node.shape, index)

        if node.form is Form.REDUCTION and not is_unrolled_reduction(node):
            writer = self._statement(node.operands[0].shape, self._reducing(node, at), None)
        elif node.name in SCATTERS or (node.form is Form.UPDATE and not is_selection(node)):
            if node not in self._roots.in_place:
                target = node.operands[0]
                writer = self._statement(
                    node.shape, lambda i: [Store(at(i), self._elements.value(target, i))], None
                )
            if node.name in SCATTERS:
                writer = self._scatter(node, buffer, writer)
            else:
                region = keys.result_shape(node.params["key"])
                writer = self._statement(region, self._updating(node, at, writer), writer)
        elif node.name in RUNNING:
            writer = self._statement(
                node.shape, self._running(node, at), None, [node.params["axis"]]
            )
        elif node.name == "as_complex":
            buffer.row_major = True
            writer = self._statement(node.shape, self._pairing(node, buffer), None)
        elif node.form is Form.JOIN and not is_selection(node):
            for shape, pieces in _batches(node):
                writer = self._statement(shape, self._joining(node, pieces, at), writer)
        else:
            writer = self._statement(
                node.shape, lambda i: [Store(at(i), self._elements.compute(node, i))], None
            )
        self._stored[node] = buffer, writer

    def _lower_codelet(self, node: Node) -> None:
        self._root = node
        results = {
            result.params["position"]: Allocation(
                result.shape, result.dtype, "temporary", False, result
            )
            for result in self._roots.users[node]
        }
        shape, elements = CODELET_OF[node.name](node)

        def read(x: Node, index: Index) -> Term:
            return Term(self._e, self._elements.value(x, index))

        def stores(index: Index) -> Iterator[Store]:
            for position, at, term in elements(read, index):
                if (buffer := results.get(position)) is not None:
                    yield Store(Access(buffer, buffer.shape, at), term.value)

        writer = self._statement(shape, stores, None, range(len(shape)))
        self._stored.update({buffer.node: (buffer, writer) for buffer in results.values()})

    def _scatter(self, node: Node, buffer: Allocation, previous: Statement | None) -> Statement:
        """The result has no stores. It stands for all additions so far, which may share a loop."""
        target, value, *arrays = node.operands
        axis, combine = node.params["axis"], SCATTERS[node.name]
        after = [previous, *previous.readers] if previous else []
        if node in self._roots.in_place and self._roots.users[target] == [node]:
            if target in self._before_scatter and _adds_alike(target, node):
                after = self._before_scatter[target]
        self._before_scatter[node] = after

        def stores(index: Index) -> list[Store]:
            picked = self._elements.through_arrays(node, index)
            access, offset = self._elements.locate(buffer, buffer.shape, picked)
            return [Store(access, self._elements.broadcast_value(value, index), combine, offset)]

        in_order = () if combine else range(axis, axis + arrays[0].ndim)
        shape = gathered_shape(node.shape, arrays, axis)
        complete = Statement(node, (), ())
        complete.follow([self._statement(shape, stores, None, in_order, after), previous])
        return self._append(complete)

    def _running(self, node: Node, at: Callable[[Index], Access]) -> Callable[[Index], list[Store]]:
        def stores(index: Index) -> list[Store]:
            args = tuple(self._elements.value(x, index) for x in node.operands)
            if (loop := index[node.params["axis"]][0]) < 0:
                return [Store(at(index), args[-1])]
            detail = at(index), RUNNING[node.name], loop
            return [Store(at(index), self._e.make("running", node.dtype, args, detail))]

        return stores

    def _pairing(self, node: Node, buffer: Allocation) -> Callable[[Index], list[Store]]:
        return lambda index: [
            Store(
                Access(buffer, (*node.shape, 2), (*index, (-1, 0, part))),
                self._elements.broadcast_value(x, index),
            )
            for part, x in enumerate(node.operands)
        ]

    def _reducing(
        self, node: Node, at: Callable[[Index], Access]
    ) -> Callable[[Index], list[Store]]:
        axes, keep = node.params["axes"], node.params["keepdims"]

        def stores(index: Index) -> list[Store]:
            kept = tuple(
                ZERO if k in axes else p for k, p in enumerate(index) if keep or k not in axes
            )
            return [Store(at(kept), self._elements.value(node.operands[0], index), combiner(node))]

        return stores

    def _updating(
        self, node: Node, at: Callable[[Index], Access], writer: Statement | None
    ) -> Callable[[Index], list[Store]]:
        def stores(index: Index) -> list[Store]:
            access = at(through_key(index, node.params["key"]))
            value = self._elements.broadcast_value(node.operands[1], index)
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
            Store(at(through_key(index, key)), self._elements.value(x, index)) for x, key in parts
        ]


def _adds_alike(*nodes: Node) -> bool:
    """Whether scatters only add, and divide their target among threads in the same way."""
    adding = all(node.name == "scatter_add" and not node.params["axis"] for node in nodes)
    return adding and len({len(node.operands) for node in nodes}) == 1


def _batches(node: Node) -> Iterator[tuple[Shape, Sequence[int]]]:
    """The operands of a join, in short runs of one shape that can share their loops."""
    positions = range(len(node.operands))
    for shape, run in itertools.groupby(positions, lambda k: node.operands[k].shape):
        while batch := list(itertools.islice(run, 8)):
            yield shape, batch
