"""Kernels for the whole chip: one stage, or several that each block runs on its own tiles of rows.

Blocks never wait for one another. Where several share a reduction, each writes a partial result,
and a further task joins those in a fixed order.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from arraygrad._compiler.fusion.ir import Allocation, Instruction, Kernel
from arraygrad._compiler.fusion.layout import (
    LoopNest,
    Reference,
    aligned,
    dense_strides,
    strides_of,
)
from arraygrad._compiler.targets.cuda.launch import (
    SHARED_BYTES,
    Launch,
    Parameters,
    Task,
    workspace,
)
from arraygrad._compiler.targets.cuda.mapping import (
    FULL_GRID,
    MAX_LANES,
    THREADS,
    Mapping,
    ceil_divide,
    in_block,
    most_copies,
    most_partials,
    on_grid,
    power_of_two,
)
from arraygrad._compiler.targets.cuda.nests import Nest, Setting, index_type
from arraygrad._compiler.targets.cuda.operations import c_type
from arraygrad._compiler.targets.cuda.source import Lines, kernel_source

#: The iterations of a tile's largest stage: enough to keep each thread busy between barriers.
_TILE_SIZE = 4096
_MANY_TILES = 512
_MOST_THREADS = 1024


def _moved(step: Instruction, place: Reference) -> Instruction:
    return step._replace(detail=(place, step.detail[1]) if step.op == "reduce" else place)


def _rebased(task: Task) -> Task:
    """With pointers that are as aligned as their buffers, so that offsets tell about vectors."""
    rests = [offset % MAX_LANES for _, offset in task.places]
    body = tuple(
        step
        if (place := step.place) is None
        else _moved(step, place._replace(offset=place.offset + rests[place.pointer]))
        for step in task.loop.body
    )
    places = [(buffer, offset - rest) for (buffer, offset), rest in zip(task.places, rests)]
    return Task(LoopNest(task.loop.space, body), places)


class _Builder:
    def __init__(self, tasks: Sequence[Task], scalars: Collection[Allocation]) -> None:
        self._tasks = tasks
        self._written = {task.places[k][0] for task in tasks for k in task.written()}
        self._scalars = scalars
        self._stages: list[tuple[Task, Mapping, dict[int, int]]] = []
        self._joins: dict[tuple[int, ...], tuple[list[Instruction], list[Any]]] = {}
        self._largest_partial = 0

    def add(self, task: Task, mapping: Mapping, parts: Callable[[Reference], int]) -> None:
        """Add a stage, in which `parts` blocks have a share in each result of a reduction."""
        space, body, places = task.loop.space, list(task.loop.body), list(task.places)
        pitches = {}
        for k, step in enumerate(body):
            if step.op != "reduce" or parts(step.place) == 1:
                continue
            kept = [loop for loop in reversed(mapping.by_speed) if step.place.strides[loop]]
            shape = (parts(step.place), *(space[loop] for loop in kept))
            target = places[step.place.pointer]
            partial = Allocation(shape, step.dtype, "temporary", True, target[0].node)
            pitches[k], *inner = dense_strides(shape)
            strides = tuple(dict(zip(kept, inner)).get(loop, 0) for loop in range(len(space)))
            body[k] = _moved(step, Reference(len(places), 0, strides, ()))
            places.append((partial, 0))
            self._written.add(partial)
            self._largest_partial = max(self._largest_partial, partial.size)
            self._join_later(step, partial, target, kept)
        self._stages.append((Task(LoopNest(space, tuple(body)), places), mapping, pitches))

    def _join_later(
        self,
        step: Instruction,
        partial: Allocation,
        target: tuple[Allocation, int],
        kept: list[int],
    ) -> None:
        body, places = self._joins.setdefault(partial.shape, ([], []))
        source = Reference(len(places), 0, dense_strides(partial.shape), ())
        strides = (0, *(step.place.strides[loop] for loop in kept))
        result = Reference(len(places) + 1, step.place.offset, strides, ())
        body += [
            Instruction("load", step.dtype, (), source),
            _moved(step, result)._replace(args=(len(body),)),
        ]
        places += [(partial, 0), target]

    def joins(self) -> list[Task]:
        return [Task(LoopNest(s, tuple(body)), places) for s, (body, places) in self._joins.items()]

    def launch(self, blocks: int, threads: int, tiling: "_Tiling | None" = None) -> Launch:
        out, packed, nests = Lines(), set(), []
        scratch = tiling.scratch(blocks) if tiling else []
        parameters = Parameters([*self._written, *scratch], self._scalars)
        # A counter overshoots by up to one step of the grid, and is tested before it is used.
        overshoot = blocks * max(threads * MAX_LANES, tiling.rows if tiling else 0)
        loops = [task.loop for task, _, _ in self._stages]
        out.append(index_type(loops, 2 * overshoot + self._largest_partial))
        local = tiling.declare(out, list(map(parameters.address, scratch))) if tiling else {}
        for number, (task, mapping, pitches) in enumerate(self._stages):
            steps = [step for step in task.loop.body if step.place is not None]
            names = [f"p{number}_{k}" for k in range(len(task.places))]
            for k in dict.fromkeys(step.place.pointer for step in steps):
                buffer, offset = task.places[k]
                address = local.get(buffer) or parameters.address(buffer)
                if offset:  # As an argument, it lets the steps of an unrolled loop share a kernel.
                    address += f" + {offset if buffer in local else parameters.integer(offset)}"
                out.append(f"auto* const {names[k]} = {address};")
            packed |= {task.places[s.place.pointer][0] for s in steps if mapping.is_packed(s.place)}
            in_tile = [k for k, buffer in enumerate(task.buffers()) if buffer in local]
            setting = Setting(names, tiling.rows if tiling else 0, in_tile, pitches, f"{number}_")
            nests.append(Nest(task.loop, mapping, setting))
        if tiling:
            tiling.loop(out, nests, blocks)
        else:
            out += nests[0].inside
        source = kernel_source(parameters.declarations, out, threads)
        return Launch(
            source, blocks, parameters.arguments, self._tasks, parameters.by_value, packed
        )


def stage_launch(task: Task, scalars: Collection[Allocation]) -> tuple[Launch, list[Task]]:
    """The launch for one stage, and the tasks that finish its reductions."""
    task = _rebased(task)
    mapping = on_grid(task.loop)
    builder = _Builder([task], scalars)
    builder.add(
        task,
        mapping,
        lambda place: math.prod(mapping.blocks[k] for k in mapping.split_loops(place)),
    )
    return builder.launch(mapping.grid, THREADS), builder.joins()


def row_size(kernel: Kernel) -> int:
    return max(math.prod(stage.space[1:]) for stage in kernel.stages)


class _Tiling:
    """How many rows a block takes at once, and where it keeps what lives only within them."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        size = row_size(kernel)
        row_bytes = sum(b.nbytes // b.shape[axis] for b, axis in kernel.local.items())
        rows = power_of_two(min(_TILE_SIZE // size, kernel.rows))
        while rows > 1 and (
            rows * row_bytes > SHARED_BYTES
            or (kernel.rows < rows * _MANY_TILES and rows * size > 2 * THREADS)
        ):
            rows //= 2
        self.rows = rows
        self.threads = _MOST_THREADS if kernel.rows < _MANY_TILES and size >= 8192 else THREADS
        shapes = {
            b: (*b.shape[:axis], rows, *b.shape[axis + 1 :]) for b, axis in kernel.local.items()
        }
        self._strides = {buffer: strides_of(buffer, shape) for buffer, shape in shapes.items()}
        sizes = {b: aligned(math.prod(shape) * b.dtype.itemsize) for b, shape in shapes.items()}
        self._shared_bytes = self.scratch_bytes = 0
        self._homes: dict[Allocation, tuple[str, int]] = {}
        for buffer in sorted(sizes, key=sizes.__getitem__):
            if self._shared_bytes + sizes[buffer] <= SHARED_BYTES:
                self._homes[buffer] = "shared", self._shared_bytes
                self._shared_bytes += sizes[buffer]
            else:
                self._homes[buffer] = "scratch", self.scratch_bytes
                self.scratch_bytes += sizes[buffer]

    def strides(self, buffer: Allocation) -> Sequence[int]:
        return self._strides.get(buffer) or strides_of(buffer)

    def scratch(self, blocks: int) -> list[Allocation]:
        """The global memory, if any, for what does not fit in shared memory."""
        if not self.scratch_bytes:
            return []
        return [workspace(blocks * self.scratch_bytes, next(iter(self._homes)))]

    def declare(self, out: Lines, scratch: Sequence[str]) -> dict[Allocation, str]:
        """The address of each local buffer, given that of `scratch`."""
        if self._shared_bytes:
            out.append(f"__shared__ __align__(16) unsigned char shared[{self._shared_bytes}];")
        for address in scratch:
            out.append(f"auto* const scratch = {address} + blockIdx.x * {self.scratch_bytes}ll;")
        return {
            buffer: f"({c_type(buffer.dtype)}*)({home} + {offset})"
            for buffer, (home, offset) in self._homes.items()
        }

    def loop(self, out: Lines, nests: Sequence[Nest], blocks: int) -> None:
        rows, total = self.rows, self._kernel.rows
        for nest in nests:
            out += nest.before
        first = f"(Index)blockIdx.x * {rows}"
        with out.block(f"for (Index tile = {first}; tile < {total}; tile += {blocks * rows})"):
            out.append(f"const Index end = tile + {rows} < {total} ? tile + {rows} : {total};")
            for nest in nests:
                out += [*nest.inside, "__syncthreads();"]
        for nest in nests:
            out += nest.after


def tiled_launch(kernel: Kernel, scalars: Collection[Allocation]) -> tuple[Launch, list[Task]]:
    """The launch for a kernel of several stages, and the tasks that finish its reductions."""
    tiling = _Tiling(kernel)
    tasks = [_rebased(Task.of(stage, tiling.strides, keep_first=True)) for stage in kernel.stages]
    blocks = min(
        ceil_divide(kernel.rows, tiling.rows),
        FULL_GRID,
        most_copies(tiling.scratch_bytes // 8),
        *(most_partials(task.loop, 0) for task in tasks),
    )
    builder = _Builder(tasks, scalars)
    for task in tasks:
        extents = [tiling.rows, *task.loop.space[1:]]
        mapping = in_block(task.loop, extents, tiling.threads, vectors=True, alone=True)
        builder.add(task, mapping, lambda place: 1 if place.strides[0] else blocks)
    return builder.launch(blocks, tiling.threads, tiling), builder.joins()
