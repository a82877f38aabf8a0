"""Where the temporaries of a routine live, and in which order a nest runs its loops."""

from collections.abc import Iterable
from typing import NamedTuple

from arraygrad._compiler.fusion.layout import Arena
from arraygrad._compiler.loops.ir import (
    Address,
    Cells,
    HostCall,
    Nest,
    Repeat,
    Statement,
    bodies_of,
    expressions_of,
    touched,
    walk,
)
from arraygrad._core.value import Shape


class Placement(NamedTuple):
    #: The small temporaries, which a compiler may keep in registers.
    local: list[Cells]
    #: Where each other one starts in the arena.
    offsets: dict[Cells, int]
    arena_bytes: int


def _lifetimes(body: list[Statement]) -> dict[Cells, tuple[int, int]]:
    """The first and last position at which each stretch of memory holds something."""
    spans: dict[Cells, tuple[int, int]] = {}
    position = 0

    def visit(statements: Iterable[Statement]) -> set[Cells]:
        nonlocal position
        used: set[Cells] = set()
        for statement in statements:
            start = position = position + 1
            reads, writes = touched(statement)
            for cells in (*reads, *writes):
                spans[cells] = spans.get(cells, (start,))[0], start
            inside = {*reads, *writes}.union(*map(visit, bodies_of(statement)))
            if isinstance(statement, Repeat):  # The next step needs what came from outside.
                spans.update({c: (spans[c][0], position) for c in inside if spans[c][0] <= start})
                loops.append((start, position))
            used |= inside
        return used

    loops: list[tuple[int, int]] = []
    visit(body)
    for cells, (first, last) in spans.items():  # What a loop fills is needed in all of it.
        starts = [start for start, end in loops if start < first <= end < last]
        spans[cells] = min(starts, default=first), last
    return spans


def place(body: list[Statement], local_size: int) -> Placement:
    """Temporaries of up to `local_size` elements are local, unless the host needs them."""
    calls = [touched(s) for s in walk(body) if isinstance(s, HostCall)]
    shared = {cells for reads, writes in calls for cells in (*reads, *writes)}
    local, events = [], []
    for number, (cells, (first, last)) in enumerate(_lifetimes(body).items()):
        if cells.slot is not None:
            continue
        if cells.size <= local_size and cells not in shared:
            local.append(cells)
        else:
            events += [(first, False, number, cells), (last, True, number, cells)]
    arena = Arena()
    offsets: dict[Cells, int] = {}
    for _, is_over, _, cells in sorted(events):
        if is_over:
            arena.give_back(offsets[cells])
        else:
            offsets[cells] = arena.take(max(cells.nbytes, 1))
    return Placement(local, offsets, arena.size)


class Arrangement(NamedTuple):
    """The loops that are run for a nest, the outermost first."""

    space: Shape
    #: For each of them, the axis of the nest whose strides it has.
    axes: tuple[int, ...]

    def strides(self, address: Address) -> tuple[int, ...]:
        return tuple(address.strides[axis] for axis in self.axes)


def arrange(nest: Nest, width: int) -> Arrangement:
    """The innermost loop suits vectors of `width`. Loops that memory lets be one are joined."""
    places = [effect.place for effect in nest.effects if effect.place]
    loads = [expr for expr in expressions_of(nest.effects) if expr.op == "load"]
    accesses = [expr.detail.strides for expr in (*places, *loads)]
    axes = list(range(len(nest.space)))
    if not nest.in_order:
        axes.sort(key=lambda axis: -sum(abs(strides[axis]) for strides in accesses))
    loops: list[tuple[int, int]] = []
    for axis in axes:
        size = nest.space[axis]
        if loops and all(strides[loops[-1][1]] == strides[axis] * size for strides in accesses):
            size *= loops.pop()[0]
        loops.append((size, axis))

    def cost(loop: tuple[int, int]) -> float:
        size, axis = loop
        lanes = min(size, width)
        sums = sum(not place.detail.strides[axis] for place in places) * 4 / size
        return sums + sum(1 / lanes if abs(s[axis]) <= 1 else 1 for s in accesses)

    if loops and not nest.in_order:
        loops.remove(inner := min(reversed(loops), key=cost))
        loops.append(inner)
    return Arrangement(tuple(size for size, _ in loops), tuple(axis for _, axis in loops))
