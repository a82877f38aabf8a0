"""Printing a matrix product, tile by tile. A tile of the result stays in registers."""

from collections.abc import Iterator, Sequence

from arraygrad._compiler.fusion.expressions import BOOL
from arraygrad._compiler.loops.ir import Product
from arraygrad._compiler.targets.llvm import memory
from arraygrad._compiler.targets.llvm.loops.printing import Count, Function
from arraygrad._compiler.targets.llvm.operations import Register, constant, type_suffix

#: The sum is written out if that takes no more multiplications than this.
_MAX_UNROLLED = 32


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
        f, out, dtype, product = self.f, self.out, self.dtype, self.product
        sums = {}
        for row in range(rows):
            for k, width in enumerate(widths):
                at = f.moved(result, dtype, (row, product.out.strides[-2]), (k, self.width))
                start = memory.load(out, at, dtype, width) if product.sign else None
                start = start or constant(0, dtype, width)
                sums[row, k] = at, f.variable(start.type)
                out.do(f"store {start}, ptr {sums[row, k][1]}")
        count = product.a.shape[-1]
        for term in f.counting(count, unrolled=count * len(sums) <= _MAX_UNROLLED):
            line = f.moved(b, dtype, (term, product.b.strides[-2]))
            rights = [
                memory.load(out, f.moved(line, dtype, (k, self.width)), dtype, width)
                for k, width in enumerate(widths)
            ]
            for row in range(rows):
                at = f.moved(a, dtype, (term, product.a.strides[-1]), (row, product.a.strides[-2]))
                left = memory.load(out, at, dtype, 1)
                for k, right in enumerate(rights):
                    self._add_term(sums[row, k][1], out.splat(left, right.width), right)
        for (_, k), (at, slot) in sums.items():
            total = constant(0, dtype, widths[k])
            memory.store(out, at, total._replace(text=out.value(f"load {total.type}, ptr {slot}")))

    def _add_term(self, slot: str, left: Register, right: Register) -> None:
        out, dtype = self.out, self.dtype
        so_far = right._replace(text=out.value(f"load {right.type}, ptr {slot}"))
        signed = out.operation("negative", dtype, [left]) if self.product.sign < 0 else left
        name = f"llvm.fmuladd.{type_suffix(dtype, right.width)}"
        total = right._replace(text=out.call(right.type, name, [signed, right, so_far]))
        for factor, guarded in zip((left, right), self.product.guards):
            if guarded:
                counts = out.operation("not_equal", BOOL, [factor, constant(0, dtype, right.width)])
                total = out.operation("where", dtype, [counts, total, so_far])
        out.do(f"store {total}, ptr {slot}")
