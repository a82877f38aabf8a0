"""Spreading the loops of a stage over blocks, threads and vector lanes.

All of it follows from shapes alone, so a sum has the same bits on every run and every GPU.
"""

import math
from collections import Counter
from dataclasses import dataclass

from arraygrad._compiler.fusion.layout import LoopNest, Reference

WARP = 32
THREADS = 256
#: The most elements in one load or store.
MAX_LANES = 4
#: Several times what the largest chips hold at once, so that the last wave matters little.
FULL_GRID = 4096
#: With fewer blocks, some multiprocessors stand idle.
FEW_BLOCKS = 128
MAX_GRID = 1 << 16
#: Indices that may reach this need 64 bits, which are slower.
INT_LIMIT = 1 << 31
#: A thread joins this many terms alone before it is worth talking to its neighbours,
_MIN_TERMS = 4
#: and over this many before more blocks are worth a second launch.
_MAX_TERMS = 16
#: Partial results may take this many elements however small the operands are.
_PARTIAL_ELEMENTS = 1 << 21


def ceil_divide(count: int, size: int) -> int:
    return -(-count // size)


def power_of_two(count: int) -> int:
    """The least one that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()


@dataclass
class Mapping:
    """Counter k starts at ``(block * threads[k] + thread) * width(k)``, and goes up by `step`."""

    #: The iterations of each loop that the grid covers together; in a tile, only its rows.
    extents: list[int]
    #: The loops, from the one along which neighbouring threads lie.
    by_speed: list[int]
    #: The elements that a thread takes at once from the fastest loop.
    lanes: int
    threads: list[int]
    blocks: list[int]

    def width(self, loop: int) -> int:
        return self.lanes if loop == self.by_speed[0] else 1

    def span(self, loop: int) -> int:
        """The iterations that a block takes at once."""
        return self.threads[loop] * self.width(loop)

    def step(self, loop: int) -> int:
        return self.blocks[loop] * self.span(loop)

    def trips(self, loop: int) -> int:
        return ceil_divide(self.extents[loop], self.step(loop))

    def faster(self, loop: int) -> list[int]:
        return self.by_speed[: self.by_speed.index(loop)]

    def thread_stride(self, loop: int) -> int:
        return math.prod(self.threads[other] for other in self.faster(loop))

    def block_stride(self, loop: int) -> int:
        return math.prod(self.blocks[other] for other in self.faster(loop))

    @property
    def grid(self) -> int:
        return math.prod(self.blocks)

    def is_packed(self, place: Reference) -> bool:
        """Whether the lanes of an access form one aligned vector."""
        return self.lanes > 1 and _is_packed(place, self.by_speed[0], self.lanes)

    def split_loops(self, place: Reference) -> list[int]:
        """The loops that a reduction runs along and that several blocks share."""
        return [k for k, stride in enumerate(place.strides) if not stride and self.blocks[k] > 1]


def _is_packed(place: Reference, fast: int, lanes: int) -> bool:
    others = [stride for loop, stride in enumerate(place.strides) if loop != fast]
    return place.strides[fast] == 1 and not any(n % lanes for n in (place.offset, *others))


def _reductions(loop: LoopNest) -> list[Reference]:
    return [step.place for step in loop.body if step.op == "reduce"]


def _by_speed(loop: LoopNest) -> list[int]:
    """The loops from the innermost out, unless most of the traffic runs along another."""
    votes: Counter[int] = Counter()
    for step in loop.body:
        if step.op in ("load", "store"):
            moving = [k for k, stride in enumerate(step.place.strides) if stride]
            if moving:
                fastest = min(moving, key=lambda k: abs(step.place.strides[k]))
                votes[fastest] += math.prod(loop.space[k] for k in moving)
    return sorted(range(len(loop.space)), key=lambda k: (votes[k], k), reverse=True)


def _lanes(loop: LoopNest, fast: int, extent: int) -> int:
    """Vectors of 16 bytes, if enough accesses gain from them: the others become strided."""
    moving = [s for s in loop.body if s.op in ("load", "store") and s.place.strides[fast]]
    lanes = min(16 // max((step.dtype.itemsize for step in moving), default=16), MAX_LANES)
    packed = sum(_is_packed(step.place, fast, lanes) for step in moving)
    return lanes if extent >= 8 * lanes and 3 * packed >= len(moving) else 1


def _fast_threads(loop: LoopNest, mapping: Mapping, threads: int, *, alone: bool) -> int:
    """The most threads that the fastest loop should get."""
    fast, *others = mapping.by_speed
    vectors = ceil_divide(mapping.extents[fast], mapping.lanes)
    reductions = _reductions(loop)
    rest = math.prod(mapping.extents[k] for k in others)
    columns = [place for place in reductions if place.strides[fast] and 0 in place.strides]
    if columns:
        if alone or len(columns) < len(reductions):
            return threads
        return WARP if vectors >= WARP * FEW_BLOCKS else 8
    if any(any(place.strides) and not place.strides[fast] for place in reductions):
        # Short rows take a part of a warp each, so that a block has many under way.
        return max(power_of_two(vectors // _MIN_TERMS), 4, threads // power_of_two(rest))
    return threads


def in_block(
    loop: LoopNest, extents: list[int], threads: int, *, vectors: bool, alone: bool
) -> Mapping:
    """A mapping onto one block. If it is `alone`, no other block will take a share of a column."""
    count = len(extents)
    mapping = Mapping(extents, _by_speed(loop), 1, [1] * count, [1] * count)
    if not count:
        return mapping
    fast = mapping.by_speed[0]
    if vectors:
        mapping.lanes = _lanes(loop, fast, extents[fast])
    left = threads
    for k in mapping.by_speed:
        most = _fast_threads(loop, mapping, threads, alone=alone) if k == fast else left
        mapping.threads[k] = min(power_of_two(mapping.trips(k)), most, left)
        left //= mapping.threads[k]
    for k in mapping.by_speed:
        more = min(power_of_two(mapping.trips(k)), left)
        mapping.threads[k] *= more
        left //= more
    mapping.threads[mapping.by_speed[-1]] *= left  # These find themselves out of range.
    return mapping


def most_copies(size: int) -> int:
    """How many blocks may each have `size` elements to themselves, for memory to stay linear."""
    return max(_PARTIAL_ELEMENTS // max(size, 1), 2 * FEW_BLOCKS)


def most_partials(loop: LoopNest, along: int) -> int:
    """Among how many blocks a loop may be split."""
    kept = sum(
        math.prod(size for size, stride in zip(loop.space, place.strides) if stride)
        for place in _reductions(loop)
        if not place.strides[along]
    )
    return most_copies(kept)


def on_grid(loop: LoopNest) -> Mapping:
    """A mapping for a stage that has the whole chip to itself."""
    mapping = in_block(loop, list(loop.space), THREADS, vectors=True, alone=False)
    reductions = _reductions(loop)
    loops = mapping.by_speed
    reduced = [k for k in reversed(loops) if any(not place.strides[k] for place in reductions)]
    for k in loops:
        if k not in reduced:
            mapping.blocks[k] = min(mapping.trips(k), MAX_GRID // mapping.grid)
    terms = math.prod(map(mapping.trips, reduced))
    if terms <= _MAX_TERMS or mapping.grid >= FULL_GRID // 8:
        return mapping
    wanted = min(FULL_GRID // mapping.grid, terms // (2 * _MIN_TERMS))
    for k in reduced:
        mapping.blocks[k] = min(mapping.trips(k), wanted, most_partials(loop, k))
        wanted //= mapping.blocks[k]
        # The same number of trips with fewer blocks leaves none of them half idle.
        mapping.blocks[k] = ceil_divide(mapping.extents[k], mapping.trips(k) * mapping.span(k))
    return mapping
