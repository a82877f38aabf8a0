"""What the printers of statements share: addresses, counted loops and ways out of the routine."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from arraygrad._compiler.fusion.expressions import BOOL
from arraygrad._compiler.loops.ir import Cells, View
from arraygrad._compiler.targets.llvm import memory
from arraygrad._compiler.targets.llvm.operations import Register, Writer, constant

#: A number that is known, or the name of an ``i64``.
Count = int | str
UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 1000000}'


class Function:
    def __init__(self, vector_bytes: int) -> None:
        self.out = Writer()
        self.vector_bytes = vector_bytes
        self.pointers: dict[Cells, str] = {}
        #: The makers of exceptions, by the status that the routine returns for each.
        self.errors: dict[Callable[[int], Exception], int] = {}
        self._labels = itertools.count()

    def label(self) -> str:
        return f"b{next(self._labels)}"

    def start(self, label: str) -> None:
        self.out.lines.append(f"{label}:")

    def plain(self, x: Register) -> str:
        """The one lane of `x`."""
        return self.out.value(f"extractelement {x}, i32 0")

    def read(self, cells: Cells) -> str:
        return self.plain(memory.load(self.out, self.pointers[cells], cells.dtype, 1))

    def moved(self, pointer: str, dtype: Any, *terms: tuple[Count, int]) -> str:
        """`pointer` after a sum of counts times strides."""
        known = 0
        for count, stride in terms:
            if isinstance(count, int):
                known += count * stride
            elif stride:
                elements = count if stride == 1 else self.out.value(f"mul i64 {count}, {stride}")
                pointer = memory.advance(self.out, pointer, dtype, elements)
        return memory.advance(self.out, pointer, dtype, known)

    def start_of(self, view: View) -> str:
        shift = self.read(view.shift) if view.shift else 0
        return self.moved(self.pointers[view.cells], view.dtype, (shift, 1), (view.offset, 1))

    def has_nan(self, vectors: Sequence[Register]) -> str:
        out, found = self.out, "false"
        for width in {x.width for x in vectors}:
            flags = [out.operation("not_equal", BOOL, [x, x]) for x in vectors if x.width == width]
            flag = functools.reduce(lambda a, b: out.operation("or", BOOL, [a, b]), flags)
            bits = out.value(f"bitcast {flag} to i{width}")
            found = out.value(f"or i1 {found}, {out.value(f'icmp ne i{width} {bits}, 0')}")
        return found

    def unless_zero(self, factors: Sequence[Register], x: Register, other: Register) -> Register:
        """`x`, but `other` where one of `factors` is 0."""
        out, zero = self.out, constant(0, x.dtype, x.width)
        flags = [out.operation("not_equal", BOOL, [factor, zero]) for factor in factors]
        counts = functools.reduce(lambda a, b: out.operation("and", BOOL, [a, b]), flags)
        return out.operation("where", x.dtype, [counts, x, other])

    def counting(self, count: int, step: int = 1, *, unrolled: bool = False) -> Iterator[Count]:
        """Whatever the caller prints for each of these runs for all of ``step * range(count)``."""
        if unrolled or count < 2:
            yield from range(0, count * step, step)
            return
        out, slot, top, done = self.out, self.out.variable("i64"), self.label(), self.label()
        out.do(f"store i64 0, ptr {slot}")
        out.do(f"br label %{top}")
        self.start(top)
        counter = out.value(f"load i64, ptr {slot}")
        yield counter
        following = out.value(f"add nuw nsw i64 {counter}, {step}")
        out.do(f"store i64 {following}, ptr {slot}")
        goes_on = out.value(f"icmp ne i64 {following}, {count * step}")
        out.do(f"br i1 {goes_on}, label %{top}, label %{done}")
        self.start(done)

    @contextlib.contextmanager
    def rarely(self, condition: str) -> Iterator[None]:
        then, done = self.label(), self.label()
        self.out.do(f"br i1 {condition}, label %{then}, label %{done}, {UNLIKELY}")
        self.start(then)
        yield
        self.out.do(f"br label %{done}")
        self.start(done)

    def leave_if(self, condition: str, status: int, detail: Count = 0) -> None:
        with self.rarely(condition):
            self.out.do(f"store i64 {status}, ptr %status")
            self.out.do(f"store i64 {detail}, ptr %detail")
            self.out.do("br label %leave")
            self.start(self.label())
