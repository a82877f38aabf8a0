"""Printing a loop nest as a function ``(pointers, first_row, end_row)``.

The innermost loop runs on vectors. Its body is printed twice: plainly for the stretch in which
every vector is whole and no bound changes, and with masks for the edges. A short one is unrolled.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arraygrad._compiler.fusion.expressions import BOOL
from arraygrad._compiler.fusion.ir import Instruction
from arraygrad._compiler.fusion.layout import LoopNest, Reference
from arraygrad._compiler.targets.llvm import indexed, memory, running
from arraygrad._compiler.targets.llvm.lanes import Lanes, interleaved
from arraygrad._compiler.targets.llvm.operations import Register, Writer, constant
from arraygrad._ops.reductions import identity_of

#: Stands for the function's name in the text.
NAME = "@STAGE"
_MAX_UNROLLED = 4
#: A loop with fewer iterations, those inside it included, is over too soon to look for a stop.
_STOP_ITERATIONS = 1 << 14
_MAX_UNROLLED_SIZE = 200
#: Beside so many instructions masks cost little, and a second copy costs much time to compile.
_MAX_TWICE_PRINTED = 400


class Routine(NamedTuple):
    """A loop and the way it is called. Equal routines share their machine code."""

    loop: LoopNest
    #: Whether one call covers all rows.
    whole: bool
    #: Whether it runs long enough to repay inlining functions.
    hot: bool
    #: Whether its outer loops end early once a byte is set. The address follows the loop's own.
    stops: bool = False
    #: The stores that go past the caches: the position of each, and its alignment in bytes.
    streams: tuple[tuple[int, int], ...] = ()


def _first_steady_loop(strides: tuple[int, ...]) -> int:
    """From this loop inwards an address does not change."""
    return max((loop + 1 for loop, stride in enumerate(strides) if stride), default=0)


def accumulates_in_memory(place: Reference, *, whole: bool) -> bool:
    """Whether a reduction adds to its destination, which then has to start as the identity."""
    first = _first_steady_loop(place.strides)
    return 0 in place.strides[:first] or (first == 0 and not whole and bool(place.strides))


def _width(loop: LoopNest, vector_bytes: int) -> int:
    sizes = Counter(step.dtype.itemsize for step in loop.body if step.dtype != BOOL)
    width = min(vector_bytes // max(sizes, key=sizes.__getitem__, default=4), 16)
    while width >= 2 * loop.space[-1]:
        width //= 2
    return width


class _Emitter:
    def __init__(self, routine: Routine, vector_bytes: int) -> None:
        self.out = Writer()
        self.routine = routine
        self.space, self.body = routine.loop
        self.inner = len(self.space) - 1
        self.width = _width(routine.loop, vector_bytes) if self.space else 1
        self.values: dict[int, Register] = {}
        self.addresses: dict[int, str] = {}
        self.accumulators: dict[int, list[str]] = {}
        #: The variables in which running sums along the innermost loop keep their last element.
        self.carries: dict[int, str] = {}
        self.positions: dict[int, str] = {}
        self.sets = interleaved(self.body, self.width)
        self.labels = itertools.count()
        #: For each instruction, the innermost loop whose counter it depends on.
        self.depths: list[int] = []
        for step in self.body:
            self.depths.append(self._depth(step))
        #: Where each vector starts, if the innermost loop is short enough to be written out.
        self.unrolled = range(0)
        if len(self.space) > 1:
            starts = range(0, self.space[-1], self.width)
            if len(starts) <= _MAX_UNROLLED and len(starts) * len(self.body) <= _MAX_UNROLLED_SIZE:
                self.unrolled = starts

    def _register_loop(self, place: Reference) -> int:
        """From this loop inwards a reduction keeps its accumulators in registers."""
        if self.unrolled and place.strides[-1] and not place.strides[-2]:
            return _first_steady_loop(place.strides[:-1])
        return _first_steady_loop(place.strides)

    def _depth(self, step: Instruction) -> int:
        if step.writes:
            return self.inner
        if step.op in ("load", "gather"):
            moving = _first_steady_loop(step.detail.strides) - 1
            return max([moving, *(self.depths[arg] for arg in step.args)])
        if step.op == "inside":
            return step.detail[0]
        return max((self.depths[arg] for arg in step.args), default=-1)

    def function(self) -> str:
        out = self.out
        pointers: dict[int, str] = {}
        for k, step in enumerate(self.body):
            if (place := step.place) is not None:
                if place.pointer not in pointers:
                    slot = out.value(f"getelementptr ptr, ptr %pointers, i64 {place.pointer}")
                    pointers[place.pointer] = out.value(f"load ptr, ptr {slot}")
                self.addresses[k] = memory.advance(
                    out, pointers[place.pointer], step.dtype, place.offset
                )
                if step.op == "reduce" and self._register_loop(place) <= self.inner:
                    count = len(self.unrolled) if place.strides[-1] else 1
                    kind = self._identity(k, self.width).type
                    self.accumulators[k] = [out.value(f"alloca {kind}") for _ in range(count)]
                if step.op == "running" and step.detail[2] == self.inner:
                    self.carries[k] = out.variable(constant(0, step.dtype, 1).type)
        if self.routine.stops:
            slot = out.value(f"getelementptr ptr, ptr %pointers, i64 {max(pointers) + 1}")
            self.stop = out.value(f"load ptr, ptr {slot}")
        self.counters = [out.value("alloca i64") for _ in self.space]
        self._once_at(-1, "")
        if self.space:
            self._nest(0)
        if self.routine.streams:
            # Nothing else orders those stores before the next thread's loads.
            out.do("fence seq_cst")
        header = f"define void {NAME}(ptr %pointers, i64 %first, i64 %end) nounwind {{"
        return "\n".join([header, *out.variables, *out.lines, "  ret void", "}"])

    def _identity(self, k: int, width: int) -> Register:
        step = self.body[k]
        return constant(identity_of(step.detail[1], step.dtype), step.dtype, width)

    # Loops

    def _while(self, loop: int, test: Callable[[str], str], body: Callable[[str], None]) -> None:
        out, label = self.out, f"loop{next(self.labels)}"
        out.do(f"br label %{label}")
        out.lines.append(f"{label}:")
        counter = out.value(f"load i64, ptr {self.counters[loop]}")
        out.do(f"br i1 {test(counter)}, label %{label}.body, label %{label}.done")
        out.lines.append(f"{label}.body:")
        body(counter)
        out.do(f"br label %{label}")
        out.lines.append(f"{label}.done:")

    def _count(self, loop: int, counter: str, step: int) -> None:
        following = self.out.value(f"add nsw i64 {counter}, {step}")
        self.out.do(f"store i64 {following}, ptr {self.counters[loop]}")

    def _below(self, end: int | str) -> Callable[[str], str]:
        return lambda counter: self.out.value(f"icmp slt i64 {counter}, {end}")

    def _nest(self, loop: int) -> None:
        out = self.out
        dynamic = loop == 0 and not self.routine.whole
        first, end = ("%first", "%end") if dynamic else (0, self.space[loop])
        starting = [k for k in self.accumulators if self._register_loop(self.body[k].place) == loop]
        for k in starting:
            for slot in self.accumulators[k]:
                out.do(f"store {self._identity(k, self.width)}, ptr {slot}")
        out.do(f"store i64 {first}, ptr {self.counters[loop]}")
        before = dict(self.addresses)

        def iteration(counter: str) -> None:
            self.positions[loop] = counter
            self._move_addresses(loop, counter)
            self._once_at(loop, counter)
            self._nest(loop + 1)
            self._count(loop, counter, 1)

        def goes_on(counter: str) -> str:
            more = self._below(end)(counter)
            if not self.routine.stops or math.prod(self.space[loop:]) < _STOP_ITERATIONS:
                return more
            flag = out.value(f"load atomic i8, ptr {self.stop} monotonic, align 1")
            return out.value(f"and i1 {more}, {out.value(f'icmp eq i8 {flag}, 0')}")

        if loop < self.inner:
            self._while(loop, goes_on, iteration)
        else:
            for k, carry in self.carries.items():
                step = self.body[k]
                out.do(f"store {running.start(step.detail[1], step.dtype, 1)}, ptr {carry}")
            self._vector_loop(end)
        self.addresses = before
        for k in starting:
            self._finish_reduction(k)

    def _move_addresses(self, loop: int, counter: str) -> None:
        for k, address in self.addresses.items():
            step = self.body[k]
            if stride := step.place.strides[loop]:
                position = counter
                for guarded, low, high in step.place.guards:
                    if guarded == loop:  # The value is not used, so any valid row will do.
                        position = self.out.clamped(position, low, high - 1)
                count = self.out.value(f"mul nsw i64 {position}, {stride}")
                self.addresses[k] = memory.advance(self.out, address, step.dtype, count)

    def _once_at(self, loop: int, counter: str) -> None:
        """Print the instructions that no deeper loop changes."""
        out = self.out
        out.inline = False
        for k, step in enumerate(self.body):
            if self.depths[k] != loop:
                continue
            args = [self.values[arg] for arg in step.args]
            if step.op == "constant":
                self.values[k] = constant(np.frombuffer(step.detail, step.dtype)[0], step.dtype, 1)
            elif step.op == "load":
                self.values[k] = memory.load(out, self.addresses[k], step.dtype, 1)
            elif step.op == "gather":
                address = indexed.moved(out, self.addresses[k], step.dtype, args[0])
                self.values[k] = memory.load(out, address, step.dtype, 1)
            elif step.op == "scatter":
                scatter = indexed.Scatter(self.addresses[k], args[0], args[1], step.detail[1])
                indexed.scatter_one(out, scatter)
            elif step.op == "inside":
                _, low, high = step.detail
                moved = out.value(f"sub i64 {counter}, {low}")
                self.values[k] = out.from_scalar(
                    out.value(f"icmp ult i64 {moved}, {high - low}"), BOOL
                )
            elif step.op == "store":
                memory.store(out, self.addresses[k], args[0])
            elif step.op == "reduce":
                total = out.operation(step.detail[1], step.dtype, [self._identity(k, 1), *args])
                memory.store(out, self.addresses[k], total)
            else:
                self.values[k] = out.operation(step.op, step.dtype, args)

    def _plain_stretch(self) -> tuple[int, int]:
        """The longest stretch of the innermost loop in which no guard or test changes."""
        edges = {0, self.space[-1]}
        for step in self.body:
            tests = (
                [step.detail] if step.op == "inside" else step.place.guards if step.place else ()
            )
            edges.update(edge for loop, *bounds in tests if loop == self.inner for edge in bounds)
        return max(itertools.pairwise(sorted(edges)), key=lambda pair: pair[1] - pair[0])

    def _vector_loop(self, end: int | str) -> None:
        out, width, loop = self.out, self.width, self.inner
        varying = [k for k, depth in enumerate(self.depths) if depth == loop]
        uniform = {arg for k in varying for arg in self.body[k].args}.difference(varying)
        spread = {k: out.splat(self.values[k], width) for k in sorted(uniform)}
        for copy, start in enumerate(self.unrolled):
            out.inline = self.routine.hot
            self._print_vector(self._vector(start, end), dict(spread), copy)
        if self.unrolled:
            return
        low, high = self._plain_stretch()
        length, is_long = self.space[-1], len(self.body) > _MAX_TWICE_PRINTED

        def body(counter: str, masked: bool) -> None:
            out.inline = self.routine.hot and (not masked or length < 16 * width or is_long)
            self._print_vector(self._vector(counter, end if masked else None, low), dict(spread))
            self._count(loop, counter, width)

        def is_plain(counter: str) -> str:
            limit = (
                high
                if end == length
                else out.call("i64", "llvm.smin.i64", [f"i64 {high}", f"i64 {end}"])
            )
            fits = out.value(f"icmp sle i64 {counter}, {out.value(f'sub i64 {limit}, {width}')}")
            return out.value(f"and i1 {fits}, {out.value(f'icmp sge i64 {counter}, {low}')}")

        def plain_then_edge(counter: str) -> None:
            self._while(loop, is_plain, lambda counter: body(counter, False))
            label = f"edge{next(self.labels)}"
            counter = out.value(f"load i64, ptr {self.counters[loop]}")
            out.do(f"br i1 {self._below(end)(counter)}, label %{label}, label %{label}.done")
            out.lines.append(f"{label}:")
            body(counter, True)
            out.do(f"br label %{label}.done")
            out.lines.append(f"{label}.done:")

        if end == length and (low, high) == (0, length) and length % width == 0:
            self._while(loop, self._below(end), lambda counter: body(counter, False))
        elif high - low < 2 * width or is_long:
            self._while(loop, self._below(end), lambda counter: body(counter, True))
        else:
            self._while(loop, self._below(end), plain_then_edge)

    def _finish_reduction(self, k: int) -> None:
        out, step = self.out, self.body[k]
        place, combine = step.detail
        vector = self._identity(k, self.width)
        totals = [
            vector._replace(text=out.value(f"load {vector.type}, ptr {slot}"))
            for slot in self.accumulators[k]
        ]
        in_memory = accumulates_in_memory(place, whole=self.routine.whole)
        if place.strides[-1]:
            for start, total in zip(self.unrolled, totals):
                self._vector(start, self.space[-1]).merge(k, total, in_memory=in_memory)
            return
        (total,) = totals
        while (half := total.width // 2) > 0:
            halves = [out.shuffle(total, range(start, start + half)) for start in (0, half)]
            total = out.operation(combine, step.dtype, halves)
        if in_memory:
            so_far = memory.load(out, self.addresses[k], step.dtype, 1)
            total = out.operation(combine, step.dtype, [so_far, total])
        memory.store(out, self.addresses[k], total)

    def _vector(self, counter: int | str, end: int | str | None, like: int = 0) -> Lanes:
        return Lanes(self.out, self.body, self.addresses, self.sets, self.width, counter, end, like)

    def _print_vector(self, lanes: Lanes, values: dict[int, Register], copy: int = 0) -> None:
        """Print the instructions of the innermost loop; `copy` counts the unrolled vectors."""
        out = self.out
        for k, step in enumerate(self.body):
            if self.depths[k] != self.inner:
                continue
            args = [values[arg] for arg in step.args]
            if step.op == "load":
                values[k] = lanes.load(k)
            elif step.op == "gather":
                values[k] = lanes.load(k, self.values.get(step.args[0], args[0]))
            elif step.op == "scatter":
                lanes.scatter(k, args[0], self.values.get(step.args[1], args[1]))
            elif step.op == "running":
                values[k] = self._running(lanes, k, args)
                lanes.store(k, values[k])
            elif step.op == "inside":
                values[k] = lanes.between(*step.detail[1:])
            elif step.op == "store":
                lanes.store(k, args[0], dict(self.routine.streams).get(k))
            elif step.op != "reduce":
                values[k] = out.operation(step.op, step.dtype, args)
            elif k not in self.accumulators:
                in_memory = accumulates_in_memory(step.place, whole=self.routine.whole)
                lanes.merge(k, args[0], in_memory=in_memory)
            else:
                x, by_lane = args[0], bool(step.place.strides[-1])
                if lanes.mask is not None and not by_lane:
                    x = out.operation("where", x.dtype, [lanes.mask, x, self._identity(k, x.width)])
                slot = self.accumulators[k][copy if by_lane else 0]
                so_far = x._replace(text=out.value(f"load {x.type}, ptr {slot}"))
                out.do(f"store {out.operation(step.detail[1], x.dtype, [x, so_far])}, ptr {slot}")
        lanes.finish()

    def _running(self, lanes: Lanes, k: int, args: list[Register]) -> Register:
        out, dtype = self.out, self.body[k].dtype
        place, combine, loop = self.body[k].detail
        if k in self.carries:
            return running.along_lanes(out, combine, self.carries[k], args)
        later = out.value(f"icmp sgt i64 {self.positions[loop]}, 0")
        back = out.value(f"select i1 {later}, i64 {-place.strides[loop]}, i64 0")
        previous = lanes.load(k, out.from_scalar(back, np.dtype(np.int64)))
        first = running.start(combine, dtype, self.width)
        previous = out.vector(f"select i1 {later}, {previous}, {first}", dtype, self.width)
        return running.advance(out, combine, previous, args)


def emit(routine: Routine, vector_bytes: int) -> tuple[str, list[str]]:
    """The function, called `NAME`, and the definitions and declarations that it needs."""
    emitter = _Emitter(routine, vector_bytes)
    return emitter.function(), list(emitter.out.needs)
