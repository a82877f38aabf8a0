"""Printing a nest. Its innermost loop runs on vectors, of which the last may be a narrower one."""

import math
from collections.abc import Sequence

from arraygrad._compiler.fusion.expressions import BOOL, Expr, in_evaluation_order
from arraygrad._compiler.loops.ir import Effect, Nest, expressions_of
from arraygrad._compiler.loops.placement import arrange
from arraygrad._compiler.targets.llvm import memory
from arraygrad._compiler.targets.llvm.loops.printing import Count, Function
from arraygrad._compiler.targets.llvm.operations import Register, constant
from arraygrad._ops.reductions import identity_of

#: A loop is written out if that takes no more vectors and operations than this.
_MAX_UNROLLED = 8
_MAX_UNROLLED_SIZE = 96


class NestPrinter:
    def __init__(self, function: Function, nest: Nest) -> None:
        self.f, self.out, self.effects = function, function.out, nest.effects
        self.order = expressions_of(nest.effects)
        sizes = [expr.dtype.itemsize for expr in self.order if expr.dtype.kind == "f"]
        self.width = min(function.vector_bytes // max(sizes, default=8), 16)
        self.loops = arrange(nest, self.width)
        self.inner = len(self.loops.space) - 1
        #: For each expression, the innermost loop that changes it.
        self.depths: dict[Expr, int] = {}
        places = [effect.place for effect in nest.effects if effect.place]
        for expr in in_evaluation_order([*self.order, *places]):
            strides = self.loops.strides(expr.detail) if expr.op == "load" else ()
            own = (loop for loop, stride in enumerate(strides) if stride)
            self.depths[expr] = max([-1, *own, *(self.depths[arg] for arg in expr.args)])
        # An address or a check of its own for each lane leaves vectors nothing to gain.
        single = (e.args for e in self.depths if e.op in ("load", "require"))
        if any(self.depths[arg] == self.inner for args in single for arg in args):
            self.width = 1
        self.values: dict[Expr, Register] = {}
        self.counters: list[Count] = []

    def print(self) -> None:
        self._evaluate(-1, 1, self.values)
        if self.loops.space:
            self._loop(0)
        else:
            for effect in self.effects:
                self._store(effect, self.values[effect.value], self.values)

    def _is_unrolled(self, loop: int) -> bool:
        space = self.loops.space
        vectors = math.prod(space[loop:-1]) * math.ceil(space[-1] / self.width)
        return vectors <= _MAX_UNROLLED and vectors * len(self.order) <= _MAX_UNROLLED_SIZE

    def _loop(self, loop: int) -> None:
        if loop == self.inner:
            self._vector_loop()
            return
        for counter in self.f.counting(self.loops.space[loop], unrolled=self._is_unrolled(loop)):
            self.counters[loop:] = [counter]
            self._evaluate(loop, 1, self.values)
            self._loop(loop + 1)

    def _vector_loop(self) -> None:
        out, length = self.out, self.loops.space[-1]
        width = min(self.width, length)
        totals = {}
        for k, (place, value, combine) in enumerate(self.effects):
            if place and combine and self.depths[place] < self.inner:
                start = constant(identity_of(combine, value.dtype), value.dtype, width)
                totals[k] = start, self.out.variable(start.type)
                out.do(f"store {start}, ptr {totals[k][1]}")
        unrolled = self._is_unrolled(self.inner)
        for counter in self.f.counting(length // width, width, unrolled=unrolled):
            self._vector(counter, width, totals)
        if rest := length % width:
            self._vector(length - rest, rest, totals)
        self.counters[self.inner :] = [0]
        for k, (start, slot) in totals.items():
            total = start._replace(text=out.value(f"load {start.type}, ptr {slot}"))
            self._store(self.effects[k], self._folded(total, self.effects[k].combine), self.values)

    def _vector(self, counter: Count, width: int, totals: dict[int, tuple[Register, str]]) -> None:
        out, values = self.out, dict(self.values)
        self.counters[self.inner :] = [counter]
        self._evaluate(self.inner, width, values)
        for k, effect in enumerate(self.effects):
            x = out.splat(values[effect.value], width)
            if k not in totals:
                self._store(effect, x, values)
                continue
            start, slot = totals[k]
            so_far = start._replace(text=out.value(f"load {start.type}, ptr {slot}"))
            total = out.operation(str(effect.combine), x.dtype, [self._padded(x, start), so_far])
            out.do(f"store {total}, ptr {slot}")

    def _padded(self, x: Register, like: Register) -> Register:
        """`x` with further lanes of the constant `like`."""
        if x.width == like.width:
            return x
        return self.out.shuffle(x, [min(lane, x.width) for lane in range(like.width)], like.text)

    def _folded(self, x: Register, combine: str | None) -> Register:
        assert combine is not None
        width = 1 << (x.width - 1).bit_length()
        x = self._padded(x, constant(identity_of(combine, x.dtype), x.dtype, width))
        while half := x.width // 2:
            halves = [self.out.shuffle(x, range(start, start + half)) for start in (0, half)]
            x = self.out.operation(combine, x.dtype, halves)
        return x

    def _address(self, place: Expr, values: dict[Expr, Register]) -> tuple[str, int]:
        """The pointer to the first lane, and the stride between lanes."""
        strides = self.loops.strides(place.detail)
        shifts = [(self.f.plain(values[arg]), 1) for arg in place.args]
        terms = (*shifts, *zip(self.counters, strides), (place.detail.offset, 1))
        pointer = self.f.moved(self.f.pointers[place.detail.cells], place.dtype, *terms)
        return pointer, strides[-1] if strides else 1

    def _load(self, pointer: str, like: Register, stride: int) -> Register:
        out, dtype, width = self.out, like.dtype, like.width
        if width == 1 or stride == 1:
            return memory.load(out, pointer, dtype, width)
        if width > 4 or stride == -1:
            return memory.load(out, pointer, dtype, width, stride)
        x = like._replace(text="poison")  # Lane by lane, a small array can stay in registers.
        for lane in range(width):
            item = memory.load(out, memory.advance(out, pointer, dtype, lane * stride), dtype, 1)
            x = out.shuffle(
                x, [width * (k == lane) or k for k in range(width)], out.splat(item, width).text
            )
        return x

    def _store(self, effect: Effect, x: Register, values: dict[Expr, Register]) -> None:
        if effect.place is None:
            return
        out, (pointer, stride) = self.out, self._address(effect.place, values)
        if effect.combine:
            x = out.operation(effect.combine, x.dtype, [x, self._load(pointer, x, stride)])
        if x.width == 1 or stride == 1:
            memory.store(out, pointer, x)
        elif stride and (x.width > 4 or stride == -1):
            memory.store(out, pointer, x, stride)
        else:
            for lane in range(x.width):
                at = memory.advance(out, pointer, x.dtype, lane * stride)
                memory.store(out, at, out.shuffle(x, [lane]))

    def _evaluate(self, depth: int, width: int, values: dict[Expr, Register]) -> None:
        out = self.out
        for expr in self.order:
            if self.depths[expr] != depth:
                continue
            if expr.op == "constant":
                values[expr] = constant(expr.value, expr.dtype, 1)
            elif expr.op == "load":
                pointer, stride = self._address(expr, values)
                values[expr] = self._load(pointer, Register("", expr.dtype, width), stride)
            else:
                args = [out.splat(values[arg], width) for arg in expr.args]
                values[expr] = self._operation(expr, args)

    def _discarded(self, x: Register, *factors: Register) -> Register:
        f, out = self.f, self.out
        if x.width > 1:
            return f.unless_zero(factors, x, constant(0, x.dtype, x.width))
        # A branch that is never taken keeps the test out of a chain of dependent steps.
        slot = f.out.variable(x.type)
        out.do(f"store {x}, ptr {slot}")
        with f.rarely(f.has_nan([x])):
            out.do(f"store {f.unless_zero(factors, x, constant(0, x.dtype, 1))}, ptr {slot}")
        return x._replace(text=out.value(f"load {x.type}, ptr {slot}"))

    def _operation(self, expr: Expr, args: Sequence[Register]) -> Register:
        f, out = self.f, self.out
        if expr.op == "discard":
            return self._discarded(*args)
        if expr.op != "require":
            return out.operation(expr.op, expr.dtype, args)
        status = f.errors.setdefault(expr.detail, len(f.errors) + 1)
        f.leave_if(f.plain(out.operation("not", BOOL, args[:1])), status, f.plain(args[1]))
        return args[1]
