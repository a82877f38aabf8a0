"""Printing a loop nest as a function ``(pointers, first_row, end_row)``.

The innermost loop runs on vectors. Its body is printed twice: plainly for the stretch in which
every vector is whole and no bound changes, and with masks for the edges.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arraygrad._compiler.fusion.expressions import BOOL, identity_of
from arraygrad._compiler.fusion.ir import Instruction
from arraygrad._compiler.fusion.layout import Loop, Reference
from arraygrad._compiler.llvm import memory
from arraygrad._compiler.llvm.operations import Vector, Writer, constant

#: Stands for the function's name in the text.
NAME = "@STAGE"
_LANE = np.dtype(np.int32)


class Routine(NamedTuple):
    """A loop and the way it is called. Equal routines share their machine code."""

    loop: Loop
    #: Whether one call covers all rows.
    whole: bool
    #: Whether it runs long enough to repay inlining functions.
    hot: bool


def _first_reduced_loop(place: Reference) -> int:
    """From this loop inwards a reduction keeps its accumulator in a register."""
    return max((loop + 1 for loop, stride in enumerate(place.strides) if stride), default=0)


def accumulates_in_memory(place: Reference, *, whole: bool) -> bool:
    """Whether a reduction adds to its destination, which then has to start as the identity."""
    first = _first_reduced_loop(place)
    return 0 in place.strides[:first] or (first == 0 and not whole and bool(place.strides))


def _width(loop: Loop, vector_bytes: int) -> int:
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
        self.values: dict[int, Vector] = {}
        self.addresses: dict[int, str] = {}
        self.accumulators: dict[int, str] = {}
        self.labels = itertools.count()
        #: For each instruction, the innermost loop whose counter it depends on.
        self.depths: list[int] = []
        for step in self.body:
            self.depths.append(self._depth(step))

    def _depth(self, step: Instruction) -> int:
        if step.op in ("store", "reduce"):
            return self.inner
        if step.op == "load":
            return _first_reduced_loop(step.detail) - 1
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
                if step.op == "reduce" and _first_reduced_loop(place) <= self.inner:
                    self.accumulators[k] = out.value(f"alloca {self._identity(k, self.width).type}")
        self.counters = [out.value("alloca i64") for _ in self.space]
        self._once_at(-1, "")
        if self.space:
            self._nest(0)
        header = f"define void {NAME}(ptr %pointers, i64 %first, i64 %end) nounwind {{"
        return "\n".join([header, *out.lines, "  ret void", "}"])

    def _identity(self, k: int, width: int) -> Vector:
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
        starting = [k for k in self.accumulators if _first_reduced_loop(self.body[k].place) == loop]
        for k in starting:
            out.do(f"store {self._identity(k, self.width)}, ptr {self.accumulators[k]}")
        out.do(f"store i64 {first}, ptr {self.counters[loop]}")
        before = dict(self.addresses)

        def iteration(counter: str) -> None:
            self._move_addresses(loop, counter)
            self._once_at(loop, counter)
            self._nest(loop + 1)
            self._count(loop, counter, 1)

        if loop < self.inner:
            self._while(loop, self._below(end), iteration)
        else:
            self._vector_loop(end)
        self.addresses = before
        for k in starting:
            self._finish_reduction(k)

    def _clamped(self, x: str, low: int, high: int) -> str:
        x = self.out.call("i64", "llvm.smax.i64", [f"i64 {x}", f"i64 {low}"])
        return self.out.call("i64", "llvm.smin.i64", [f"i64 {x}", f"i64 {high}"])

    def _move_addresses(self, loop: int, counter: str) -> None:
        for k, address in self.addresses.items():
            step = self.body[k]
            if stride := step.place.strides[loop]:
                position = counter
                for guarded, low, high in step.place.guards:
                    if guarded == loop:  # The value is not used, so any valid row will do.
                        position = self._clamped(position, low, high - 1)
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
        low, high = self._plain_stretch()
        length = self.space[-1]

        def body(counter: str, masked: bool) -> None:
            out.inline = self.routine.hot and (not masked or length < 16 * width)
            _Body(self, dict(spread), counter, end if masked else None, low).print(varying)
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
        elif high - low < 2 * width:
            self._while(loop, self._below(end), lambda counter: body(counter, True))
        else:
            self._while(loop, self._below(end), plain_then_edge)

    def _finish_reduction(self, k: int) -> None:
        out, step = self.out, self.body[k]
        place, combine = step.detail
        total = self._identity(k, self.width)
        total = total._replace(text=out.value(f"load {total.type}, ptr {self.accumulators[k]}"))
        while (half := total.width // 2) > 0:
            halves = [out.shuffle(total, range(start, start + half)) for start in (0, half)]
            total = out.operation(combine, step.dtype, halves)
        if accumulates_in_memory(place, whole=self.routine.whole):
            so_far = memory.load(out, self.addresses[k], step.dtype, 1)
            total = out.operation(combine, step.dtype, [so_far, total])
        memory.store(out, self.addresses[k], total)


class _Body:
    """One vector of the innermost loop: masked up to `end`, or plain and as at iteration `like`."""

    def __init__(
        self,
        emitter: _Emitter,
        values: dict[int, Vector],
        counter: str,
        end: int | str | None,
        like: int,
    ) -> None:
        self.emitter, self.out, self.width = emitter, emitter.out, emitter.width
        self.values, self.counter, self.like = values, counter, like
        self._masks: dict[int | str, Vector] = {}
        self.mask = None if end is None else self._before(end)

    def _before(self, bound: int | str) -> Vector:
        """The lanes whose iteration comes before `bound`."""
        if bound not in self._masks:
            out, width = self.out, self.width
            count = self.emitter._clamped(out.value(f"sub i64 {bound}, {self.counter}"), 0, width)
            count = out.value(f"trunc i64 {count} to i32")
            lanes = Vector(f"<{', '.join(f'i32 {lane}' for lane in range(width))}>", _LANE, width)
            limit = out.splat(out.from_scalar(count, _LANE), width)
            self._masks[bound] = out.operation("less", BOOL, [lanes, limit])
        return self._masks[bound]

    def _between(self, low: int, high: int) -> Vector:
        if self.mask is None:
            return constant(low <= self.like < high, BOOL, self.width)
        return self.out.operation("xor", BOOL, [self._before(low), self._before(high)])

    def _address(self, k: int) -> tuple[str, int]:
        step = self.emitter.body[k]
        stride = step.place.strides[-1]
        count = self.counter if stride == 1 else self.out.value(f"mul i64 {self.counter}, {stride}")
        return memory.advance(self.out, self.emitter.addresses[k], step.dtype, count), stride

    def _load(self, k: int, step: Instruction) -> Vector:
        mask = self.mask
        for loop, low, high in step.place.guards:
            if loop == self.emitter.inner:
                if mask is not None:
                    mask = self.out.operation("and", BOOL, [mask, self._between(low, high)])
                elif not low <= self.like < high:
                    return constant(0, step.dtype, self.width)
        address, stride = self._address(k)
        return memory.load(self.out, address, step.dtype, self.width, stride, mask)

    def _reduce(self, k: int, step: Instruction, x: Vector) -> None:
        out, combine = self.out, step.detail[1]
        if (slot := self.emitter.accumulators.get(k)) is not None:
            if self.mask is not None:
                x = out.operation(
                    "where", step.dtype, [self.mask, x, self.emitter._identity(k, x.width)]
                )
            so_far = x._replace(text=out.value(f"load {x.type}, ptr {slot}"))
            out.do(f"store {out.operation(combine, step.dtype, [x, so_far])}, ptr {slot}")
            return
        in_memory = accumulates_in_memory(step.place, whole=self.emitter.routine.whole)
        so_far = self._load(k, step) if in_memory else self.emitter._identity(k, x.width)
        self._store(k, out.operation(combine, step.dtype, [x, so_far]))

    def _store(self, k: int, x: Vector) -> None:
        address, stride = self._address(k)
        memory.store(self.out, address, x, stride, self.mask)

    def print(self, positions: list[int]) -> None:
        for k in positions:
            step = self.emitter.body[k]
            args = [self.values[arg] for arg in step.args]
            if step.op == "load":
                self.values[k] = self._load(k, step)
            elif step.op == "inside":
                self.values[k] = self._between(*step.detail[1:])
            elif step.op == "store":
                self._store(k, args[0])
            elif step.op == "reduce":
                self._reduce(k, step, args[0])
            else:
                self.values[k] = self.out.operation(step.op, step.dtype, args)


def emit(routine: Routine, vector_bytes: int) -> tuple[str, list[str]]:
    """The function, called `NAME`, and the definitions and declarations that it needs."""
    emitter = _Emitter(routine, vector_bytes)
    return emitter.function(), list(emitter.out.needs)
