"""The statements of a routine, and the memory that they work on.

All numbers are real: a complex array is a pair of views. Expressions are those of fusion, with:

============  ==========================================================================
``load``      From the `Address` `detail`, moved by as many elements as its argument says.
``require``   Its second argument, an integer. The routine fails unless the first holds;
              `detail` then makes the exception from that integer.
``discard``   Its first argument, but 0 in place of NaN if any other argument is 0.
============  ==========================================================================
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraygrad._compiler.fusion.expressions import Expr, in_evaluation_order
from arraygrad._core.value import DType, Shape
from arraygrad._devices import keys
from arraygrad._graph.graph import Node

INDEX = np.dtype(np.int64)


@dataclass(eq=False)
class Cells:
    """A stretch of memory."""

    size: int
    dtype: DType
    #: During lowering, how deep the block is that may change it.
    depth: int
    #: Its position among the arrays that the routine is called with, if it is one of them.
    slot: int | None = None
    #: During lowering, whether an enclosing graph at the same depth still needs it.
    is_locked: bool = False

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class View(NamedTuple):
    """An array in `cells`, or without any, one whose elements are all `fill`."""

    cells: Any
    dtype: DType
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0
    #: One integer that is added to the offset.
    shift: Cells | None = None
    fill: Any = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def depth(self) -> int:
        return max((cells.depth for cells in self.memory()), default=0)

    @property
    def repeats(self) -> bool:
        """Whether some of its elements are one in memory."""
        return any(size > 1 and not stride for size, stride in zip(self.shape, self.strides))

    def memory(self) -> list[Cells]:
        return [cells for cells in (self.cells, self.shift) if cells is not None]

    def laid_out(self, shape: Iterable[int], strides: Iterable[int], offset: int = 0) -> View:
        shape = tuple(shape)
        strides = tuple(stride if size > 1 else 0 for size, stride in zip(shape, strides))
        return self._replace(shape=shape, strides=strides, offset=self.offset + offset)

    def indexed(self, key: keys.Key) -> View:
        remaining, strides, offset = iter(self.strides), [], 0
        for part in key:
            stride = 0 if part is None else next(remaining)
            if isinstance(part, int):
                offset += part * stride
            else:
                strides.append(stride * (part.step if part else 0))
                offset += stride * (part.start if part else 0)
        return self.laid_out(keys.result_shape(key), strides, offset)

    def permuted(self, axes: Sequence[int]) -> View:
        return self.laid_out((self.shape[a] for a in axes), (self.strides[a] for a in axes))

    def transposed(self) -> View:
        last = len(self.shape) - 1
        return self.permuted((*range(last - 1), last, last - 1))

    def expanded(self, shape: Shape) -> View:
        """Broadcast to `shape`, which may also lack leading axes of length 1."""
        padded = (0,) * len(shape) + self.strides
        return self.laid_out(shape, padded[len(padded) - len(shape) :])

    def with_axis(self, axis: int) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape.insert(axis, 1)
        strides.insert(axis, 0)
        return self.laid_out(shape, strides)

    def reshaped(self, shape: Shape) -> View | None:
        """None if that takes a copy."""
        old = [(size, stride) for size, stride in zip(self.shape, self.strides) if size > 1]
        strides, left, stride = [], 1, 0
        for size in reversed(shape if self.size else ()):
            while left % size:
                length, step = old.pop()
                if left > 1 and step != stride * left:
                    return None
                left, stride = left * length, stride if left > 1 else step
            strides.append(stride)
            left, stride = left // size, stride * size
        return self.laid_out(shape, strides[::-1] or [0] * len(shape))


#: A real array as one view, or a complex one as two.
Parts: TypeAlias = tuple[View, ...]


class Address(NamedTuple):
    """The element ``cells[offset + sum(strides * counters)]`` in a nest."""

    cells: Cells
    offset: int
    strides: tuple[int, ...]


class Effect(NamedTuple):
    """`value` goes to where the load `place` reads. Without a place it is only evaluated."""

    place: Expr | None
    value: Expr
    #: The operation that combines it with what is there, one iteration after another.
    combine: str | None = None

    def roots(self) -> tuple[Expr, ...]:
        return (self.value, *self.place.args) if self.place else (self.value,)


@dataclass(eq=False)
class Nest:
    """Loops over `space`. Each iteration evaluates all its expressions, and then stores."""

    space: Shape
    effects: list[Effect]
    #: Whether iterations may store to one place, so that the last in row-major order must win.
    in_order: bool = False


@dataclass(eq=False)
class Product:
    """``out = a @ b`` for stacks of one shape. The rows of `out` and `b` are contiguous."""

    out: View
    a: View
    b: View
    #: Whether zeros discard infinity and NaN.
    is_guarded: bool
    #: If not 0, the product is added to `out` with this sign.
    sign: int = 0


@dataclass(eq=False)
class HostCall:
    """A node that NumPy runs. Arrays are views without a shift, or pairs as NumPy stores them."""

    node: Node
    operands: list[Any]
    results: list[Parts]


@dataclass(eq=False)
class Repeat:
    """`body` for as long as `counter`, from 0, is below `count` and `condition` holds."""

    counter: Cells
    count: Cells | int | None
    condition: Cells | None
    body: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Choice:
    condition: Cells
    bodies: tuple[list[Statement], list[Statement]]
    #: Whether the condition is one of an exceptional case.
    is_rare: bool = False


Statement: TypeAlias = Nest | Product | HostCall | Repeat | Choice


@dataclass
class Routine:
    """It is called with its operands, then memory for its results, then `literals`."""

    body: list[Statement]
    literals: list[Any]


def expressions_of(effects: Iterable[Effect]) -> list[Expr]:
    return in_evaluation_order(root for effect in effects for root in effect.roots())


def bodies_of(statement: Statement) -> Sequence[list[Statement]]:
    if isinstance(statement, Repeat):
        return [statement.body]
    return statement.bodies if isinstance(statement, Choice) else ()


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for inner in bodies_of(statement):
            yield from walk(inner)


def touched(statement: Statement) -> tuple[list[Cells], list[Cells]]:
    """What a statement reads and what it writes, apart from the statements inside it."""
    if isinstance(statement, Nest):
        loads = [expr for expr in expressions_of(statement.effects) if expr.op == "load"]
        places = [effect.place for effect in statement.effects if effect.place]
        return [load.detail.cells for load in loads], [place.detail.cells for place in places]
    if isinstance(statement, Product):
        views = statement.out, statement.a, statement.b
        return [cells for view in views for cells in view.memory()], [statement.out.cells]
    if isinstance(statement, HostCall):
        arrays = [operand for operand in statement.operands if type(operand) is tuple]
        return [parts[0].cells for parts in arrays], [r[0].cells for r in statement.results]
    if isinstance(statement, Choice):
        return [statement.condition], []
    read = statement.counter, statement.count, statement.condition
    return [cells for cells in read if isinstance(cells, Cells)], [statement.counter]


def work_of(body: Iterable[Statement]) -> float:
    """Roughly how many numbers it computes; infinite if that is known only at run time."""
    total: float = 0
    for statement in body:
        if isinstance(statement, Nest):
            total += math.prod(statement.space) * len(expressions_of(statement.effects))
        elif isinstance(statement, Product):
            total += statement.out.size * statement.a.shape[-1]
        elif isinstance(statement, Repeat):
            count = statement.count
            total += count * (1 + work_of(statement.body)) if type(count) is int else math.inf
        elif isinstance(statement, Choice):
            total += max(map(work_of, statement.bodies))
    return total
