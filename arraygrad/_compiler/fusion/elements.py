"""The scalar expression for one element of a node, down to loads of the roots behind it."""

import functools
import itertools
from typing import Any

import numpy as np

from arraygrad._compiler.fusion.expressions import BOOL, Expr, Expressions, combiner, loop_dtypes
from arraygrad._compiler.fusion.ir import (
    INDIRECT,
    Access,
    Allocation,
    Index,
    Position,
    interval_within,
)
from arraygrad._compiler.fusion.layout import strides_of, strides_under
from arraygrad._compiler.fusion.roots import only_adds_or_drops_ones
from arraygrad._core.traits import Form
from arraygrad._core.value import Shape
from arraygrad._devices import keys
from arraygrad._graph.graph import Node
from arraygrad._ops.joining import piece_key

ZERO: Position = (-1, 0, 0)
_OFFSET, _UNSIGNED = np.dtype(np.int64), np.dtype(np.uint64)


def _broadcast(index: Index, shape: Shape) -> Index:
    """The index into an operand of `shape`, given that into what it is broadcast to."""
    index = index[len(index) - len(shape) :]
    return (
        tuple(ZERO if size == 1 else at for at, size in zip(index, shape)) if 1 in shape else index
    )


def through_key(index: Index, key: keys.Key) -> Index:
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


class Elements:
    def __init__(self, expressions: Expressions) -> None:
        self._e = expressions
        #: For each root so far, its buffer and the statement that completes it.
        self.stored: dict[Node, tuple[Allocation, Any]] = {}
        #: The loops of the statement being made.
        self.space: Shape = ()
        self._values: dict[tuple[Node, Index, Shape], Expr] = {}
        #: Elements of index arrays. Positions name them as the loops from `INDIRECT` downwards.
        self._indices: list[Expr] = []

    def value(self, node: Node, index: Index) -> Expr:
        """The element of `node` at `index`, in the loops of the statement being made."""
        if node.name == "full":
            return self._e.constant(node.params["fill"], node.dtype)
        if node in self.stored:
            return self._load(node, node.shape, index)
        key = node, index, self.space
        if key not in self._values:
            self._values[key] = self.compute(node, index)
        return self._values[key]

    def _load(self, root: Node, shape: Shape, index: Index) -> Expr:
        buffer, writer = self.stored[root]
        for position, size in zip(index, shape):
            if interval_within(position, 0, size, self.space) is False:
                return self._e.constant(0, buffer.element)  # Only a branch that is never selected.
        buffer.row_major |= shape != buffer.shape
        access, offset = self.locate(buffer, shape, index)
        op, args = ("load", ()) if offset is None else ("gather", (offset,))
        return self._e.make(op, buffer.element, args, (access, writer))

    def locate(self, buffer: Allocation, shape: Shape, index: Index) -> tuple[Access, Expr | None]:
        """The element at `index`, and how much further on index arrays put it, if there are any."""
        if all(loop > INDIRECT for loop, _, _ in index):
            return Access(buffer, shape, index), None
        e, buffer.row_major = self._e, True
        terms = []
        for (loop, step, _), stride in zip(index, strides_under(shape, buffer, strides_of(buffer))):
            if loop <= INDIRECT:
                given = self._indices[INDIRECT - loop]
                terms.append(given if step * stride == 1 else e("multiply", given, step * stride))
        at = tuple((INDIRECT, 0, at[2]) if at[0] <= INDIRECT else at for at in index)
        return Access(buffer, shape, at), functools.reduce(functools.partial(e, "add"), terms)

    def through_arrays(self, node: Node, index: Index) -> Index:
        """The index into the first operand of a gather or scatter, given that into what it picks.

        An index out of range, which another node reports, is replaced by one within it.
        """
        e, axis, arrays = self._e, node.params["axis"], node.operands[node.checks_indices_from :]
        end = axis + arrays[0].ndim
        picked = []
        for array, length in zip(arrays, node.operands[0].shape[axis:]):
            given = e.cast(self.value(array, index[axis:end]), _OFFSET)
            wrapped = e("where", e("less", given, 0), e("add", given, length), given)
            picked.append((INDIRECT - len(self._indices), 1, 0))
            self._indices.append(
                e.cast(e("minimum", e.cast(wrapped, _UNSIGNED), length - 1), _OFFSET)
            )
        return (*index[:axis], *picked, *index[end:])

    def broadcast_value(self, node: Node, index: Index) -> Expr:
        return self.value(node, _broadcast(index, node.shape))

    def compute(self, node: Node, index: Index) -> Expr:
        name, e = node.name, self._e
        x = node.operands[0] if node.operands else node
        if name == "full":
            return self.value(node, index)
        if name == "index":
            return self.value(x, through_key(index, node.params["key"]))
        if name == "permute":
            axes = node.params["axes"]
            return self.value(x, tuple(index[axes.index(axis)] for axis in range(len(axes))))
        if name == "broadcast_to":
            return self.broadcast_value(x, index)
        if name == "reshape":
            if not only_adds_or_drops_ones(node):
                return self._load(x, node.shape, index)
            long = iter([at for at, size in zip(index, node.shape) if size != 1])
            return self.value(x, tuple(ZERO if size == 1 else next(long) for size in x.shape))
        if name == "gather":
            return self.value(x, self.through_arrays(node, index))
        if name in ("real", "imag") and x.dtype.kind == "c":
            return self._load(x, (*x.shape, 2), (*index, (-1, 0, int(name == "imag"))))
        if name == "astype":
            return e.cast(self.value(x, index), node.dtype)
        if node.form is Form.REDUCTION:
            return self._unrolled_reduction(node, index)
        if node.form is Form.UPDATE:
            return self._selected_update(node, index)
        if node.form is Form.JOIN:
            return self._selected_piece(node, index)
        args = [
            e.cast(self.broadcast_value(o, index), dtype)
            if type(o) is Node
            else e.constant(o, dtype)
            for o, dtype in zip(node.operands, loop_dtypes(node))
        ]
        return e.elementwise(node, args)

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
        return functools.reduce(functools.partial(self._e, combiner(node)), terms)

    def _within(self, index: Index, key: keys.Key) -> tuple[Expr | bool, Index]:
        """Whether `index` lies in ``x[key]``, whose steps are 1, and where."""
        condition: Expr | bool = True
        inner = []
        remaining = iter(index)
        for part in key:
            if part is None:
                inner.append(ZERO)
                continue
            loop, step, start = position = next(remaining)
            low, high = (part, part + 1) if isinstance(part, int) else (part.start, part.stop)
            interval = interval_within(position, low, high, self.space)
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
        new = self.broadcast_value(value, inner)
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
