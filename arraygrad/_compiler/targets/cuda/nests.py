"""Printing the loops of one stage, as one thread sees them.

All threads of a block make the same trips, and those out of range skip the body. So they can meet
at a barrier anywhere outside it. A loop of one trip is only a counter.

A reduction stays in a register within the innermost loop that changes its destination. After that
the threads join their registers, and one of them writes. If the destination comes round again, it
does so to the same thread, which adds to what it wrote.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from arraygrad._compiler.fusion.ir import Instruction, Interval
from arraygrad._compiler.fusion.layout import LoopNest, Reference
from arraygrad._compiler.targets.cuda.mapping import INT_LIMIT, Mapping
from arraygrad._compiler.targets.cuda.operations import c_type, computation, identity, operation
from arraygrad._compiler.targets.cuda.source import Lines

#: Among the loops, the one over tiles, which defines ``tile`` and ``end`` for its rows.
_TILES = -1


@dataclass
class Setting:
    """What the kernel around a stage provides, besides the type ``Index``."""

    #: The variable for each pointer of the loop.
    pointers: Sequence[str]
    #: The rows of a tile, if the stage is inside a loop over tiles.
    tile_rows: int = 0
    #: The pointers to buffers that hold only the rows of this tile.
    local: Collection[int] = ()
    #: For the reductions that write one result for each block, the distance between those.
    pitches: dict[int, int] = field(default_factory=dict)
    #: Sets this stage's accumulators apart from those of the others.
    tag: str = ""


def _digit(index: str, stride: int, size: int) -> str:
    return f"(Index)({index}{f' / {stride}' if stride > 1 else ''} % {size})"


def _sum(terms: Sequence[tuple[str, int]], constant: int = 0) -> str:
    parts = [name if factor == 1 else f"{name} * {factor}" for name, factor in terms if factor]
    return " + ".join([*parts, str(constant)] if constant or not parts else parts)


class Nest:
    """The text of a stage: `before` and `after` the loop over tiles, and `inside` it."""

    def __init__(self, loop: LoopNest, mapping: Mapping, setting: Setting) -> None:
        self._space, self._body = loop
        self._mapping, self._setting = mapping, setting
        self._lanes = mapping.lanes
        self._vector_loop = mapping.by_speed[0] if mapping.lanes > 1 else None
        reductions = {k: step.place for k, step in enumerate(loop.body) if step.op == "reduce"}
        loops = [k for k in reversed(mapping.by_speed) if mapping.trips(k) > 1]
        loops.sort(key=lambda k: any(not place.strides[k] for place in reductions.values()))
        self._loops = [_TILES, *loops] if setting.tile_rows else loops
        #: For each reduction, how many loops are outside the life of its accumulator.
        self._depths = {
            k: max(
                (n + 1 for n, m in enumerate(self._loops) if place.strides[max(m, 0)]), default=0
            )
            for k, place in reductions.items()
        }
        self.before, self.inside, self.after = Lines(), Lines(), Lines()
        if not self._space:
            with self.inside.when(["threadIdx.x == 0"]):
                self._instructions(self.inside)
            return
        tiled = bool(setting.tile_rows)
        with self.inside.block():
            self._fixed_counters(self.inside, range(len(self._space)))
            self._nest(self.inside, int(tiled))
        if tiled and 0 in self._depths.values():
            self._start_reductions(self.before, 0)
            with self.after.block():
                self._fixed_counters(self.after, range(1, len(self._space)))
                self._finish_reductions(self.after, 0)

    # Counters

    def _is_tiled(self, loop: int) -> bool:
        return loop == 0 and bool(self._setting.tile_rows)

    def _block_digit(self, loop: int) -> str:
        return _digit("blockIdx.x", self._mapping.block_stride(loop), self._mapping.blocks[loop])

    def _first_trip(self, loop: int) -> str:
        mapping = self._mapping
        return _sum([(self._block_digit(loop), mapping.span(loop) * (mapping.blocks[loop] > 1))])

    def _counter(self, out: Lines, loop: int, trip: str) -> None:
        mapping = self._mapping
        thread = _digit("threadIdx.x", mapping.thread_stride(loop), mapping.threads[loop])
        terms = [
            ("tile", int(self._is_tiled(loop))),
            (trip, int(trip != "0")),
            (thread, mapping.width(loop) * (mapping.threads[loop] > 1)),
        ]
        out.append(f"const Index i{loop} = {_sum(terms)};")

    def _fixed_counters(self, out: Lines, loops: range) -> None:
        for loop in loops:
            if loop not in self._loops:
                self._counter(out, loop, self._first_trip(loop))

    def _in_range(self, loops: Collection[int]) -> list[str]:
        return [
            f"i{k} < {'end' if self._is_tiled(k) else self._space[k]}"
            for k in loops
            if self._is_tiled(k) or self._space[k] % self._mapping.span(k) or self._overshoots(k)
        ]

    def _overshoots(self, loop: int) -> bool:
        return self._mapping.trips(loop) * self._mapping.step(loop) > self._space[loop]

    def _lane_in_range(self, lane: int | str = "e") -> list[str]:
        loop = self._vector_loop
        if loop is None or not self._space[loop] % self._lanes:
            return []
        return [f"i{loop} + {lane} < {self._space[loop]}"]

    def _position(self, loop: int, lane: int | str) -> str:
        return f"(i{loop} + {lane})" if loop == self._vector_loop and lane else f"i{loop}"

    def _within(
        self, intervals: Sequence[Interval], first: int | str, last: int | str
    ) -> list[str]:
        """The tests that the lanes from `first` to `last` are in all intervals."""
        tests = []
        for loop, low, high in intervals:
            tests += [f"{self._position(loop, first)} >= {low}"] * (low > 0)
            tests += [f"{self._position(loop, last)} < {high}"] * (high < self._space[loop])
        return tests

    def _element(self, place: Reference, lane: int | str = "e", part: str = "") -> str:
        counters = [self._position(loop, lane) for loop in range(len(self._space))]
        if place.pointer in self._setting.local:
            counters[0] = f"({counters[0]} - tile)"
        index = _sum([(part, int(bool(part))), *zip(counters, place.strides)], place.offset)
        return f"{self._setting.pointers[place.pointer]}[{index}]"

    # Loops

    def _nest(self, out: Lines, depth: int) -> None:
        self._start_reductions(out, depth)
        if depth == len(self._loops):
            with out.when(self._in_range(range(len(self._space)))):
                if self._vector_loop is None:
                    self._instructions(out)
                else:
                    self._vectors(out)
        else:
            loop, mapping = self._loops[depth], self._mapping
            trip, extent, step = f"t{loop}", mapping.extents[loop], mapping.step(loop)
            first = self._first_trip(loop)
            with out.block(f"for (Index {trip} = {first}; {trip} < {extent}; {trip} += {step})"):
                self._counter(out, loop, trip)
                self._nest(out, depth + 1)
        self._finish_reductions(out, depth)

    def _is_packed(self, step: Instruction) -> bool:
        return step.op in ("load", "store") and self._mapping.is_packed(step.place)

    def _vectors(self, out: Lines) -> None:
        packed = [(k, step) for k, step in enumerate(self._body) if self._is_packed(step)]
        for k, step in packed:
            out.append(f"Pack<{c_type(step.dtype)}, {self._lanes}> w{k};")
            if step.op == "load":
                self._move_vector(out, k, step)
        with out.each_lane(self._lanes), out.when(self._lane_in_range()):
            self._instructions(out)
        for k, step in packed:
            if step.op == "store":
                self._move_vector(out, k, step)

    def _move_vector(self, out: Lines, k: int, step: Instruction) -> None:
        """One load or store where all lanes are in bounds, and one for each lane at the edges."""
        place, last = step.place, self._lanes - 1
        kind = f"Pack<{c_type(step.dtype)}, {self._lanes}>"
        whole = [*self._lane_in_range(last), *self._within(place.guards, 0, last)]
        valid = " && ".join([*self._lane_in_range(), *self._within(place.guards, "e", "e")])
        if step.op == "load":
            at_once = f"w{k} = *(const {kind}*)&{self._element(place, 0)};"
            by_lane = f"w{k}.at[e] = {valid} ? {self._element(place)} : 0;"
        else:
            at_once = f"*({kind}*)&{self._element(place, 0)} = w{k};"
            by_lane = f"if ({valid}) {self._element(place)} = w{k}.at[e];"
        if not whole:
            out.append(at_once)
            return
        out.append(f"if ({' && '.join(whole)}) {at_once}")
        with out.block("else"), out.each_lane(self._lanes):
            out.append(by_lane)

    def _instructions(self, out: Lines) -> None:
        for k, step in enumerate(self._body):
            if step.op == "store":
                target = f"w{k}.at[e]" if self._is_packed(step) else self._element(step.place)
                out.append(f"{target} = v{step.args[0]};")
            elif step.op == "reduce":
                total = self._accumulator(k) if self._space else self._element(step.place)
                terms = [total if self._space else identity(step), f"v{step.args[0]}"]
                out.append(f"{total} = {operation(step.detail[1], step.dtype, terms)};")
            else:
                out.append(f"const {c_type(step.dtype)} v{k} = {self._value(k, step)};")

    def _value(self, k: int, step: Instruction) -> str:
        if step.op == "inside":
            return " && ".join(self._within([step.detail], "e", "e")) or "true"
        if step.op != "load":
            return computation(self._body, k)
        if self._is_packed(step):
            return f"w{k}.at[e]"
        element = self._element(step.place)
        valid = " && ".join(self._within(step.place.guards, "e", "e"))
        return f"{valid} ? {element} : 0" if valid else element

    # Reductions

    def _accumulator_lanes(self, k: int) -> int:
        loop = self._vector_loop
        return self._lanes if loop is not None and self._body[k].place.strides[loop] else 1

    def _accumulator(self, k: int) -> str:
        return f"a{self._setting.tag}{k}[{'e' if self._accumulator_lanes(k) > 1 else 0}]"

    def _reductions_at(self, depth: int) -> list[tuple[int, Instruction]]:
        return [(k, self._body[k]) for k, own in self._depths.items() if own == depth]

    def _start_reductions(self, out: Lines, depth: int) -> None:
        for k, step in self._reductions_at(depth):
            starts = ", ".join([identity(step)] * self._accumulator_lanes(k))
            out.append(f"{c_type(step.dtype)} a{self._setting.tag}{k}[] = {{{starts}}};")

    def _finish_reductions(self, out: Lines, depth: int) -> None:
        for k, step in self._reductions_at(depth):
            lanes = self._accumulator_lanes(k)
            with out.each_lane(lanes) if lanes > 1 else out.block():
                self._finish(out, k, step, depth)

    def _finish(self, out: Lines, k: int, step: Instruction, depth: int) -> None:
        (place, combine), mapping, kind = step.detail, self._mapping, c_type(step.dtype)
        kept = [loop for loop, stride in enumerate(place.strides) if stride]
        mask = sum(
            (mapping.threads[loop] - 1) * mapping.thread_stride(loop)
            for loop in mapping.by_speed
            if loop not in kept
        )
        total, writes = self._accumulator(k), self._in_range(kept)
        if self._vector_loop in kept:
            writes += self._lane_in_range()
        if mask:
            join = f"[]({kind} x, {kind} y) -> {kind} {{ return {operation(combine, step.dtype, 'xy')}; }}"  # noqa: E501
            out.append(f"{total} = across_threads<{mask}>({total}, {join});")
            writes.append(f"!(threadIdx.x & {mask})")
        target = self._element(place, "e", self._part(k, place))
        again = [
            f"tile != (Index)blockIdx.x * {self._setting.tile_rows}"
            if loop == _TILES
            else f"t{loop} != {self._first_trip(loop)}"
            for loop in self._loops[:depth]
            if max(loop, 0) not in kept
        ]
        with out.when(writes):
            if again:
                with out.block(f"if ({' || '.join(again)})"):
                    out.append(f"const {kind} earlier = {target};")
                    out.append(f"{total} = {operation(combine, step.dtype, ['earlier', total])};")
            out.append(f"{target} = {total};")

    def _part(self, k: int, place: Reference) -> str:
        """Where this block's partial results start."""
        pitch = self._setting.pitches.get(k)
        if pitch is None:
            return ""
        if self._setting.tile_rows:
            return f"(Index)blockIdx.x * {pitch}"
        terms = []
        for loop in self._mapping.split_loops(place):
            terms.append((self._block_digit(loop), pitch))
            pitch *= self._mapping.blocks[loop]
        return _sum(terms)


def index_type(loops: Sequence[LoopNest], margin: int) -> str:
    """The definition of ``Index``, for counters and indices that may overshoot by `margin`."""
    reach = max(size for loop in loops for size in (1, *loop.space))
    for loop in loops:
        for place in (step.place for step in loop.body if step.place is not None):
            distance = sum(abs(stride) * size for stride, size in zip(place.strides, loop.space))
            reach = max(reach, abs(place.offset) + distance)
    return f"typedef {'int' if reach + margin < INT_LIMIT else 'long long'} Index;"
