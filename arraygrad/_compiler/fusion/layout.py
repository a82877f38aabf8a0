"""Placing buffers in memory, and the loops that emitters print."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from arraygrad._compiler.fusion.ir import (
    SHORT_AXIS,
    Access,
    Allocation,
    Instruction,
    Interval,
    Kernel,
    LibraryCall,
    Stage,
    interval_within,
)
from arraygrad._core.value import Shape

ALIGNMENT = 64


class Reference(NamedTuple):
    """The element ``pointers[pointer][offset + sum(strides * counters)]``.

    It is within its buffer exactly where all `guards` hold, and must not be touched elsewhere.
    """

    pointer: int
    offset: int
    strides: tuple[int, ...]
    guards: tuple[Interval, ...]


class LoopNest(NamedTuple):
    """A stage apart from its buffers. Stages that do the same work have equal loops."""

    space: Shape
    body: tuple[Instruction, ...]


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> tuple[int, ...]:
    """Strides in elements, with the axes in `order` from the outermost in."""
    strides = [0] * len(shape)
    stride = 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def strides_of(buffer: Allocation, shape: Shape | None = None) -> tuple[int, ...]:
    """The strides of a buffer, of which only `shape` may be in memory at a time.

    Unrolled axes go first where nothing demands otherwise, so that loops read contiguously.
    """
    if buffer.strides is not None:
        return buffer.strides
    axes = range(len(buffer.shape))
    order = None if buffer.row_major else sorted(axes, key=lambda a: buffer.shape[a] > SHORT_AXIS)
    return dense_strides(shape or buffer.shape, order)


def strides_under(shape: Shape, buffer: Allocation, own: Sequence[int]) -> Sequence[int]:
    """The strides with which an access sees a buffer, which has its `own`, under `shape`."""
    if buffer.dtype.kind == "c":
        return [*(2 * stride for stride in own), 1]
    return own if shape == buffer.shape else dense_strides(shape)


def bind(
    stage: Stage, strides: Callable[[Allocation], Sequence[int]] = strides_of
) -> tuple[LoopNest, list[tuple[Allocation, int]]]:
    """The loop of a stage, and for each of its pointers the buffer and the offset in elements."""
    pointers: list[tuple[Allocation, int]] = []
    known: dict[object, int] = {}

    def reference(access: Access, op: str) -> Reference:
        buffer, shape, index = access
        offset, steps, guards = 0, [0] * len(stage.space), []
        layout = strides_under(shape, buffer, strides(buffer))
        for position, size, stride in zip(index, shape, layout):
            offset += position[2] * stride
            if position[0] >= 0:
                steps[position[0]] += position[1] * stride
            interval = interval_within(position, 0, size, stage.space)
            if interval is not True:
                if interval is False or op not in ("load", "gather"):
                    raise AssertionError(f"fusion made a {op} outside its buffer")
                guards.append(interval)
        # Offsets stay out of the code, so that the steps of an unrolled loop share it.
        key = buffer if stage.space else (buffer, offset)
        if known.setdefault(key, len(pointers)) == len(pointers):
            pointers.append((buffer, offset))
        return Reference(known[key], offset - pointers[known[key]][1], tuple(steps), tuple(guards))

    body = [
        step if (access := step.place) is None else step.with_place(reference(access, step.op))
        for step in stage.body
    ]
    return LoopNest(stage.space, tuple(body)), pointers


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def last_uses(steps: Sequence[Kernel | LibraryCall]) -> dict[Allocation, int]:
    return {buffer: position for position, step in enumerate(steps) for buffer in step.buffers()}


class Arena:
    """Offsets into one block of memory, handed out again once they are free."""

    def __init__(self) -> None:
        self.size = 0
        self._free: dict[int, list[int]] = {}
        self._sizes: dict[int, int] = {}

    def take(self, nbytes: int) -> int:
        nbytes = aligned(max(nbytes, 1))
        fitting = [size for size in self._free if nbytes <= size <= 4 * nbytes]
        if not fitting:
            # One more line keeps arrays of 2**k bytes out of each other's cache sets.
            offset, self.size = self.size, self.size + nbytes + ALIGNMENT * (nbytes >= 4096)
            self._sizes[offset] = nbytes
            return offset
        offsets = self._free[min(fitting)]
        if len(offsets) == 1:
            del self._free[min(fitting)]
        return offsets.pop()

    def give_back(self, offset: int) -> None:
        self._free.setdefault(self._sizes[offset], []).append(offset)


def coalesced(loop: LoopNest, *, keep_first: bool) -> LoopNest:
    """`loop` with neighbouring loops merged wherever memory runs on from one into the next."""
    space, body = list(loop.space), loop.body
    for outer in reversed(range(keep_first, len(space) - 1)):
        places = [step.place for step in body if step.place is not None]
        tested = {guard[0] for place in places for guard in place.guards}
        tested.update(step.detail[0] for step in body if step.op == "inside")
        tested.update(step.detail[2] for step in body if step.op == "running")
        if tested.isdisjoint((outer, outer + 1)) and all(
            place.strides[outer] == place.strides[outer + 1] * space[outer + 1] for place in places
        ):
            space[outer : outer + 2] = [space[outer] * space[outer + 1]]
            body = tuple(_without_loop(step, outer) for step in body)
    return LoopNest(tuple(space), body)


def _without_loop(step: Instruction, gone: int) -> Instruction:
    def renumbered(interval: Interval) -> Interval:
        return interval[0] - (interval[0] > gone), *interval[1:]

    if step.op == "inside":
        return step._replace(detail=renumbered(step.detail))
    if (place := step.place) is None:
        return step
    strides = place.strides[:gone] + place.strides[gone + 1 :]
    place = place._replace(strides=strides, guards=tuple(map(renumbered, place.guards)))
    if step.op == "running":
        _, combine, loop = step.detail
        return step._replace(detail=(place, combine, loop - (loop > gone)))
    return step.with_place(place)
