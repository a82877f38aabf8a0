"""Printing a matrix product, tile by tile. A tile of the result stays in registers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from arraygrad._compiler.loops.ir import Product
from arraygrad._compiler.targets.llvm import memory
from arraygrad._compiler.targets.llvm.loops.printing import Count, Function
from arraygrad._compiler.targets.llvm.operations import Register, constant, type_suffix

#: The sum is written out if that takes no more multiplications than this.
_MAX_UNROLLED = 32


class _Sum(NamedTuple):
    #: Its place in the result, and the variable that holds it until then.
    home: str
    slot: str
    zero: Register


class ProductPrinter:
    def __init__(self, function: Function, product: Product) -> None:
        self.f, self.out, self.product = function, function.out, product
        self.views = product.out, product.a, product.b
        self.dtype = product.out.dtype
        self.width = function.vector_bytes // self.dtype.itemsize
        #: How many vectors of sums leave registers for the factors.
        self.capacity = 16 if function.vector_bytes == 64 else 8

    def print(self) -> None:
        self._stack([self.f.start_of(view) for view in self.views], 0)

    def _stack(self, pointers: Sequence[str], axis: int) -> None:
        shape = self.product.out.shape
        if axis == len(shape) - 2:
            self._matrix(*pointers)
            return
        for counter in self.f.counting(shape[axis]):
            moved = [
                self.f.moved(pointer, self.dtype, (counter, view.strides[axis]))
                for pointer, view in zip(pointers, self.views)
            ]
            self._stack(moved, axis + 1)

    def _tiles(self, length: int, size: int) -> Iterator[tuple[Count, int]]:
        for start in self.f.counting(length // size, size):
            yield start, size
        if rest := length % size:
            yield length - rest, rest

    def _matrix(self, out: str, a: str, b: str) -> None:
        m, n = self.product.out.shape[-2:]
        out_row, a_row = self.product.out.strides[-2], self.product.a.strides[-2]
        vectors = min(-(-n // self.width), self.capacity // min(m, 4), 8)
        for column, columns in self._tiles(n, vectors * self.width):
            widths = [min(self.width, columns - start) for start in range(0, columns, self.width)]
            for row, rows in self._tiles(m, min(self.capacity // len(widths), 8)):
                self._tile(
                    self.f.moved(out, self.dtype, (row, out_row), (column, 1)),
                    self.f.moved(a, self.dtype, (row, a_row)),
                    self.f.moved(b, self.dtype, (column, 1)),
                    rows,
                    widths,
                )

    def _tile(self, result: str, a: str, b: str, rows: int, widths: Sequence[int]) -> None:
        f, dtype = self.f, self.dtype
        sums = {
            (row, k): _Sum(
                f.moved(result, dtype, (row, self.product.out.strides[-2]), (k, self.width)),
                f.out.variable(constant(0, dtype, width).type),
                constant(0, dtype, width),
            )
            for row in range(rows)
            for k, width in enumerate(widths)
        }
        self._add_up(sums, a, b, discards=False)
        if self.product.is_guarded:
            with f.rarely(f.has_nan(list(map(self._so_far, sums.values())))):
                self._add_up(sums, a, b, discards=True)
        for total in sums.values():
            memory.store(self.out, total.home, self._so_far(total))

    def _so_far(self, total: _Sum) -> Register:
        return total.zero._replace(text=self.out.value(f"load {total.zero.type}, ptr {total.slot}"))

    def _add_up(self, sums: dict[tuple[int, int], _Sum], a: str, b: str, *, discards: bool) -> None:
        f, out, dtype, product = self.f, self.out, self.dtype, self.product
        for home, slot, zero in sums.values():
            start = memory.load(out, home, dtype, zero.width) if product.sign else zero
            out.do(f"store {start}, ptr {slot}")
        count, (down, across) = product.a.shape[-1], product.a.strides[-2:]
        is_short = count * len(sums) <= _MAX_UNROLLED and not discards
        for term in f.counting(count, unrolled=is_short):
            line = f.moved(b, dtype, (term, product.b.strides[-2]))
            column = f.moved(a, dtype, (term, across))
            lefts, rights = {}, {}
            for (row, k), total in sums.items():
                if not k:
                    lefts[row] = memory.load(out, f.moved(column, dtype, (row, down)), dtype, 1)
                if not row:
                    at = f.moved(line, dtype, (k, self.width))
                    rights[k] = memory.load(out, at, dtype, total.zero.width)
                self._add_term(total, out.splat(lefts[row], total.zero.width), rights[k], discards)

    def _add_term(self, total: _Sum, left: Register, right: Register, discards: bool) -> None:
        out, dtype, so_far = self.out, self.dtype, self._so_far(total)
        signed = out.operation("negative", dtype, [left]) if self.product.sign < 0 else left
        name = f"llvm.fmuladd.{type_suffix(dtype, right.width)}"
        new = right._replace(text=out.call(right.type, name, [signed, right, so_far]))
        if discards:
            new = self.f.unless_zero([left, right], new, so_far)
        out.do(f"store {new}, ptr {total.slot}")
