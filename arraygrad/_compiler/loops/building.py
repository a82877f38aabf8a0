"""Making memory and statements, in the nested blocks of a routine."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from arraygrad._compiler.fusion.expressions import (
    Expr,
    Expressions,
    on_dtype,
)
from arraygrad._compiler.fusion.layout import dense_strides
from arraygrad._compiler.loops.blocks import Block
from arraygrad._compiler.loops.ir import INDEX, Address, Cells, Effect, Parts, Statement, View
from arraygrad._core.value import DType, Shape, Shaped, real_dtype
from arraygrad._ops.reductions import identity_of


def whole(cells: Cells, shape: Shape) -> View:
    return View(cells, cells.dtype, (), ()).laid_out(shape, dense_strides(shape))


def interleaved(like: Shaped, depth: int, slot: int | None = None) -> Parts:
    """New memory for an array, as NumPy lays it out."""
    count = 1 + (like.dtype.kind == "c")
    cells = Cells(count * math.prod(like.shape), real_dtype(like.dtype), depth, slot)
    view = View(cells, cells.dtype, (), ())
    strides = [count * stride for stride in dense_strides(like.shape)]
    return tuple(view.laid_out(like.shape, strides, part) for part in range(count))


def filled(shape: Shape, value: Any, dtype: DType) -> Parts:
    values = (np.real(value), np.imag(value)) if dtype.kind == "c" else (value,)
    return tuple(View(None, real_dtype(dtype), shape, (0,) * len(shape), fill=v) for v in values)


class Builder:
    def __init__(self, slots: int) -> None:
        self.e = Expressions()
        self._blocks = [Block(self.e)]
        #: For each open block, the depth of the outermost one that its work may move out to.
        self._floors = [0]
        #: The depth of the block that takes new statements.
        self.depth = 0
        self.literals: list[Any] = []
        self._slots = slots

    def statements(self) -> list[Statement]:
        return self._blocks[0].statements()

    def append(self, statement: Statement) -> None:
        self._blocks[self.depth].append(statement)

    def new_block(self) -> Block:
        return Block(self.e)

    @contextlib.contextmanager
    def inside(self, block: Block, *, repeats: bool) -> Iterator[None]:
        self.depth += 1
        self._blocks.append(block)
        self._floors.append(self._floors[-1] if repeats else self.depth)
        yield
        del self._blocks[-1], self._floors[-1]
        self.depth -= 1

    def depth_for(self, views: Sequence[View]) -> int:
        return max([self._floors[self.depth], *(view.depth for view in views)])

    @contextlib.contextmanager
    def hoisted(self, views: Sequence[View]) -> Iterator[None]:
        """For pure work on `views`, which goes before the loops that leave them unchanged."""
        before, self.depth = self.depth, self.depth_for(views)
        yield
        self.depth = before

    # Memory

    def view(self, shape: Shape, dtype: DType) -> View:
        return whole(Cells(math.prod(shape), dtype, self.depth), shape)

    def array(self, like: Shaped) -> Parts:
        count = 1 + (like.dtype.kind == "c")
        return tuple(self.view(like.shape, real_dtype(like.dtype)) for _ in range(count))

    def literal(self, value: Any) -> Parts:
        views = []
        for part in (value.real, value.imag) if value.dtype.kind == "c" else (value,):
            cells = Cells(part.size, part.dtype, -1, self._slots + len(self.literals))
            self.literals.append(np.array(part, order="C"))
            views.append(whole(cells, part.shape))
        return tuple(views)

    def integer(self, value: Expr) -> Cells:
        view = self.view((), INDEX)
        self.store(view, value)
        return view.cells

    def shifted(self, view: View, elements: Expr) -> View:
        return view._replace(shift=self.integer(self._plus_shift(view, elements, 0)))

    # Statements

    def scalar(self, cells: Cells, loops: int = 0) -> Expr:
        return self.e.make("load", cells.dtype, (), Address(cells, 0, (0,) * loops))

    def _plus_shift(self, view: View, elements: Any, loops: int) -> Any:
        if view.shift is None:
            return elements
        shift = self.scalar(view.shift, loops)
        return shift if elements is None else self.e("add", shift, elements)

    def load(self, view: View, space: Shape | None = None, moved: Expr | None = None) -> Expr:
        """The element of `view`, `moved` by some elements, in a nest over `space`."""
        if view.cells is None:
            return self.e.constant(view.fill, view.dtype)
        view = view if space is None else view.expanded(space)
        strides = tuple(stride for size, stride in zip(view.shape, view.strides) if size != 1)
        shift = self._plus_shift(view, moved, len(strides))
        address = Address(view.cells, view.offset, strides)
        return self.e.make("load", view.dtype, () if shift is None else (shift,), address)

    def nest(self, space: Shape, effects: Sequence[Effect], in_order: bool = False) -> None:
        if 0 not in space:
            loops = tuple(size for size in space if size != 1)
            self._blocks[self.depth].add_nest(loops, effects, in_order)

    def store(self, view: View, value: Expr) -> None:
        self.nest(view.shape, [Effect(self.load(view), value)])

    def computed(self, shape: Shape, values: Sequence[Expr]) -> Parts:
        views = tuple(self.view(shape, value.dtype) for value in values)
        self.nest(shape, [Effect(self.load(view), value) for view, value in zip(views, values)])
        return views

    def copy(self, target: View, source: View) -> None:
        if target != source:
            self.store(target, self.load(source, target.shape))

    def copied(self, view: View) -> View:
        """In row-major memory of its own."""
        return self.computed(view.shape, [self.load(view)])[0]

    def compactly_copied(self, view: View) -> View:
        """As `copied`, but what was broadcast stays so."""
        shape = tuple(
            size if stride else min(size, 1) for size, stride in zip(view.shape, view.strides)
        )
        return self.copied(view._replace(shape=shape)).expanded(view.shape)

    def move(self, targets: Sequence[View], sources: Sequence[View]) -> None:
        """Copy as if all at once."""
        pairs = [pair for pair in zip(targets, sources) if pair[0] != pair[1]]
        written = {target.cells for target, _ in pairs}
        held = [self.compactly_copied(s) if s.cells in written else s for _, s in pairs]
        for (target, _), source in zip(pairs, held):
            self.copy(target, source)

    def required(self, holds: Expr, value: Expr, error: Callable[[int], Exception]) -> Expr:
        return self.e.make("require", INDEX, (holds, value), error)


def reduce_into(build: Builder, out: View, space: Shape, value: Expr, combine: str) -> None:
    """`out` has all the axes of `space`, with length 1 for those that go."""
    combine = on_dtype(combine, out.dtype)
    build.store(out, build.e.constant(identity_of(combine, out.dtype), out.dtype))
    build.nest(space, [Effect(build.load(out, space), value, combine)])


def write_into(build: Builder, regions: Sequence[View], value: Parts, adds: bool) -> None:
    for region, view in zip(regions, value):
        new = build.load(view, region.shape)
        build.store(region, build.e("add", build.load(region), new) if adds else new)
