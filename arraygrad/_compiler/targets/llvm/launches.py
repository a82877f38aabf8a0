"""How a kernel runs on the CPU: its chunks for threads, its tiles for the cache, its partial sums.

All of it follows from shapes alone, so results have the same bits for any number of threads.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from arraygrad._compiler.fusion.expressions import constant_bytes, cost_of
from arraygrad._compiler.fusion.ir import Allocation, Instruction, Kernel
from arraygrad._compiler.fusion.layout import (
    ALIGNMENT,
    LoopNest,
    Reference,
    aligned,
    bind,
    coalesced,
    strides_of,
)
from arraygrad._compiler.targets.llvm.emitter import Routine, accumulates_in_memory
from arraygrad._compiler.targets.llvm.workspace import STOP_FLAG
from arraygrad._ops.reductions import identity_of

#: A chunk has at least this much work, in additions of one number: some microseconds.
_CHUNK_WORK = 150_000
_MAX_CHUNKS = 128
#: More than 32 copies of a partial sum must fit in this, so that memory is linear in the data.
_PARTIAL_BYTES = 1 << 20
#: Copies that take this much are prepared and added up by all threads.
_SHARED_PARTIAL_BYTES = 1 << 18
#: One loop can read so many copies side by side.
_MAX_JOINED = 32
#: What the stages of one tile touch together should stay in the second-level cache.
_TILE_BYTES = 128 * 1024
#: Ctrl-C is noticed between tiles, so one has no more work than this unless it is a single row.
_TILE_WORK = 100_000_000
_HOT_ITERATIONS = 2048
_STREAMED_BYTES = 24 << 20


class Pointer(NamedTuple):
    """An address in bytes, from the start of a buffer, or of a thread's scratch if that is None."""

    buffer: Allocation | None
    offset: int
    #: Added for each row before the tile, so that scratch for one tile serves all of them.
    per_row: int = 0
    per_chunk: int = 0


class Invocation(NamedTuple):
    routine: Routine
    #: The iterations of the routine's first loop in one row.
    scale: int
    pointers: list[Pointer]


@dataclass
class CpuLaunch:
    invocations: list[Invocation] = field(default_factory=list)
    rows: int = 1
    chunk_rows: int = 1
    tile_rows: int = 1
    scratch_bytes: int = 0

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows)


def _invocation(loop: LoopNest, pointers: list[Pointer], *, whole: bool) -> Invocation:
    merged = coalesced(loop, keep_first=False) if len(loop.space) > 1 else loop
    row_work = math.prod(merged.space[not whole :]) * sum(cost_of(step.op) for step in loop.body)
    stops = len(merged.space) > 2 - whole and row_work > _TILE_WORK
    routine = Routine(merged, whole, math.prod(loop.space) >= _HOT_ITERATIONS, stops)
    pointers = [*pointers, Pointer(STOP_FLAG, 0)] if stops else pointers
    return Invocation(routine, merged.space[0] // loop.space[0] if loop.space else 1, pointers)


def _fill(step: Instruction, space: tuple[int, ...], place: Reference) -> LoopNest:
    """A loop that sets what a reduction accumulates into to its identity."""
    start = constant_bytes(identity_of(step.detail[1], step.dtype), step.dtype)
    kept = [loop for loop, stride in enumerate(place.strides) if stride]
    target = Reference(0, place.offset, tuple(place.strides[loop] for loop in kept), ())
    body = (
        Instruction("constant", step.dtype, (), start),
        Instruction("store", step.dtype, (0,), target),
    )
    return LoopNest(tuple(space[loop] for loop in kept), body)


def _rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def work_of(kernel: Kernel) -> int:
    """In additions of one number."""
    return sum(math.prod(s.space) * sum(cost_of(i.op) for i in s.body) for s in kernel.stages)


def _partition(kernel: Kernel) -> tuple[int, int]:
    """The rows of a chunk and of a tile."""
    rows, work = kernel.rows, work_of(kernel)
    chunks = min(work // _CHUNK_WORK, _MAX_CHUNKS)
    along_rows, across_rows = set(), set()
    for stage in kernel.stages:
        for step, access in stage.accesses():
            is_along = any(position[0] == 0 for position in access.at)
            if step.op == "running" and step.detail[2] == 0:
                return rows, rows
            if is_along:
                along_rows.add(access.buffer)
            elif step.op in ("reduce", "scatter"):
                across_rows.add(access.buffer)
                if step.op == "scatter":
                    chunks = min(chunks, _MAX_JOINED if step.detail[1] else 1)
    if across_rows:  # Each chunk has its own copy of these, and they are added up afterwards.
        per_copy = work // sum(buffer.size for buffer in across_rows)
        affordable = _PARTIAL_BYTES // sum(buffer.nbytes for buffer in across_rows)
        limits = (
            min(per_copy // 50, 2),
            min(per_copy // 200, 16),
            min(per_copy // 1000, 32),
            min(per_copy // 4000, affordable),
        )
        chunks = min(chunks, max(limits))
    # Where the rows are the vector loop, a piece should hold whole vectors.
    multiple = 16 if rows >= 256 and any(len(stage.space) == 1 for stage in kernel.stages) else 1
    chunk_rows = _rounded_up(-(-rows // max(chunks - chunks % 2, 1)), multiple)
    tile_rows = max(_TILE_WORK * rows // max(work, 1), 1)
    if len(kernel.stages) > 1:
        row_bytes = sum(buffer.nbytes for buffer in along_rows) / rows
        tile_rows = min(tile_rows, max(int(_TILE_BYTES / max(row_bytes, 1)), 1))
    elif tile_rows >= chunk_rows:
        return chunk_rows, chunk_rows
    if tile_rows >= 16:
        tile_rows -= tile_rows % 16
    return chunk_rows, min(tile_rows, chunk_rows)


def _in_pieces(loop: LoopNest, pointers: list[Pointer], pieces: int, multiple: int) -> CpuLaunch:
    """A launch of one loop whose iterations are independent."""
    rows = _rounded_up(-(-loop.space[0] // pieces), multiple)
    return CpuLaunch([_invocation(loop, pointers, whole=False)], loop.space[0], rows, rows)


class _Planner:
    def __init__(self, kernel: Kernel, aligned_outputs: bool) -> None:
        accesses = [pair for stage in kernel.stages for pair in stage.accesses()]
        #: The buffers that will have left the caches before anything reads them.
        self.streamed = {
            buffer
            for buffer in kernel.buffers()
            if buffer.nbytes >= _STREAMED_BYTES
            and buffer.dtype.kind == "f"
            and buffer not in kernel.local
            and (buffer.kind == "temporary" or (buffer.kind == "output" and aligned_outputs))
        } - {access.buffer for step, access in accesses if step.op != "store"}
        #: The first of each is for small work, on one thread.
        self.before, self.after = [CpuLaunch()], [CpuLaunch()]
        self.partials: dict[Allocation, Allocation] = {}
        self.main = main = CpuLaunch()
        if kernel.rows:
            main.rows = kernel.rows
            main.chunk_rows, main.tile_rows = _partition(kernel)
        self.whole = main.tile_rows >= main.rows
        self.strides: dict[Allocation, tuple[int, ...]] = {}
        self.scratch: dict[Allocation, Pointer] = {}
        for buffer, axis in kernel.local.items():
            shape = (*buffer.shape[:axis], main.tile_rows, *buffer.shape[axis + 1 :])
            self.strides[buffer] = strides = strides_of(buffer, shape)
            size = buffer.dtype.itemsize
            self.scratch[buffer] = Pointer(None, main.scratch_bytes, -strides[axis] * size)
            main.scratch_bytes += aligned(math.prod(shape) * size) + 64
        for stage in kernel.stages:
            self._add(*bind(stage, lambda buffer: self.strides.get(buffer) or strides_of(buffer)))

    def _pointer(self, buffer: Allocation, offset: int) -> Pointer:
        offset *= buffer.element.itemsize
        if buffer in self.scratch:
            return self.scratch[buffer]._replace(offset=self.scratch[buffer].offset + offset)
        return Pointer(buffer, offset)

    def _add(self, loop: LoopNest, places: list[tuple[Allocation, int]]) -> None:
        pointers = [self._pointer(*place) for place in places]
        for step in loop.body:
            if step.op not in ("reduce", "scatter"):
                continue
            place = step.place
            buffer, pointer = places[place.pointer][0], pointers[place.pointer]
            if self.main.chunks > 1 and not place.strides[0]:
                partial = self._partial(buffer, step)
                per_chunk = partial.shape[1] * buffer.dtype.itemsize
                pointers[place.pointer] = Pointer(partial, pointer.offset, 0, per_chunk)
            elif step.op == "reduce" and accumulates_in_memory(place, whole=self.whole):
                fill = _fill(step, loop.space, place)
                if place.strides[0] or self.whole:
                    self.main.invocations.append(_invocation(fill, [pointer], whole=self.whole))
                else:
                    self.before[0].invocations.append(_invocation(fill, [pointer], whole=True))
        self.main.invocations.append(self._streaming(_invocation(loop, pointers, whole=self.whole)))

    def _streaming(self, invocation: Invocation) -> Invocation:
        """A store that goes past the caches need not read the memory that it overwrites."""
        (routine, scale, pointers), main = invocation, self.main
        streams = []
        for position, step in enumerate(routine.loop.body if self.streamed else ()):
            if (
                step.op == "store"
                and (pointer := pointers[step.place.pointer]).buffer in self.streamed
            ):
                *outer, inner = step.place.strides or (0,)
                starts = outer or [scale * math.gcd(main.chunk_rows, main.tile_rows)]
                nbytes = math.gcd(step.place.offset, *starts) * step.dtype.itemsize
                alignment = math.gcd(nbytes, pointer.offset, ALIGNMENT)
                if inner == 1 and alignment >= 16 and routine.loop.space[-1] >= 256:
                    streams.append((position, alignment))
        return invocation._replace(routine=routine._replace(streams=tuple(streams)))

    def _partial(self, buffer: Allocation, step: Instruction) -> Allocation:
        """A copy of `buffer` for each chunk, with the loops that prepare and combine them.

        A scatter adds to what the buffer holds, and a reduction does not.
        """
        if buffer in self.partials:
            return self.partials[buffer]
        dtype, size, chunks = buffer.dtype, buffer.size, self.main.chunks
        pitch = aligned(buffer.nbytes) // dtype.itemsize  # Threads must not share cache lines.
        partial = Allocation((chunks, pitch), dtype, "temporary", True, buffer.node)
        self.partials[buffer] = partial
        pointers = [Pointer(partial, 0), Pointer(buffer, 0)]
        everything, combine = Reference(0, 0, (1,), ()), step.detail[1]
        fill = _fill(step, (partial.size,), everything)
        if partial.nbytes >= _SHARED_PARTIAL_BYTES and chunks <= _MAX_JOINED:
            self.before.append(_in_pieces(fill, pointers[:1], chunks, pitch))
            pieces = min(partial.nbytes // _SHARED_PARTIAL_BYTES * 2, _MAX_CHUNKS)
            self.after.append(_in_pieces(_joining(step, size, pitch, chunks), pointers, pieces, 16))
            return partial
        self.before[0].invocations.append(_invocation(fill, pointers[:1], whole=True))
        if step.op == "scatter":
            loop = _joining(step, size, pitch, chunks)
        else:
            fill = _fill(step, (size,), everything)
            self.after[0].invocations.append(_invocation(fill, pointers[1:], whole=True))
            body = (
                Instruction("load", dtype, (), Reference(0, 0, (pitch, 1), ())),
                Instruction("reduce", dtype, (0,), (Reference(1, 0, (0, 1), ()), combine)),
            )
            loop = LoopNest((chunks, size), body)
        self.after[0].invocations.append(_invocation(loop, pointers, whole=True))
        return partial


def _joining(step: Instruction, size: int, pitch: int, chunks: int) -> LoopNest:
    """A loop that combines the copies at its first pointer into the buffer at its second."""
    result = Reference(1, 0, (1,), ())
    places = [Reference(0, chunk * pitch, (1,), ()) for chunk in range(chunks)]
    first, *others = [result, *places] if step.op == "scatter" else places
    body = [Instruction("load", step.dtype, (), first)]
    for place in others:
        body.append(Instruction("load", step.dtype, (), place))
        body.append(Instruction(step.detail[1], step.dtype, (len(body) - 2, len(body) - 1)))
    return LoopNest((size,), (*body, Instruction("store", step.dtype, (len(body) - 1,), result)))


def launches_of(
    kernel: Kernel, *, aligned_outputs: bool = False
) -> tuple[list[CpuLaunch], list[Allocation]]:
    """The launches that run a kernel, and the buffers that they need besides the kernel's own.

    With `aligned_outputs`, large outputs start on a cache line, as temporaries do.
    """
    planner = _Planner(kernel, aligned_outputs)
    launches = [*planner.before, planner.main, *planner.after]
    return [launch for launch in launches if launch.invocations], list(planner.partials.values())
