"""What fusion makes of a graph: kernels of loop nests over buffers, and calls between them.

A `Stage` is one loop nest whose body is straight-line scalar code. A `Kernel` is a list of stages
that share their first loop, the *rows*, and in which a row needs only the same row of earlier
stages. So a target may run all stages for a few rows at a time, and keep what passes between them
in cache or shared memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from arraygrad._core.value import DType, Shape, real_dtype
from arraygrad._graph.graph import Node

#: Axes up to this length are unrolled, and have no loop.
SHORT_AXIS = 4

#: A position along one axis: ``step * counter[loop] + start``, with loop -1 for a constant.
Position: TypeAlias = tuple[int, int, int]
#: In place of the loop, for a position to which an index array adds.
INDIRECT = -2
Index: TypeAlias = tuple[Position, ...]
#: ``low <= counter[loop] < high``
Interval: TypeAlias = tuple[int, int, int]


@dataclass(eq=False, slots=True)
class Allocation:
    """An array in memory. In-place writes give one buffer several successive contents."""

    shape: Shape
    dtype: DType
    kind: Literal["input", "literal", "result", "temporary", "output"]
    #: Whether something expects it in row-major order. Otherwise the target picks the strides.
    row_major: bool
    node: Node
    #: In elements, for an input that is read where it lies.
    strides: tuple[int, ...] | None = None

    @property
    def element(self) -> DType:
        """What kernels see in it: a complex array is a real one with one more axis, of length 2."""
        return real_dtype(self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Access(NamedTuple):
    """An element of a buffer, which a reshape may see under another `shape`."""

    buffer: Allocation
    shape: Shape
    at: Index


_COMBINING = frozenset({"reduce", "scatter", "running"})


class Instruction(NamedTuple):
    """One step of a loop body; `args` are the positions of earlier ones.

    ============  =====================================================================
    ``constant``  `detail` holds its bytes.
    ``inside``    Whether a loop's counter is in the `Interval` `detail`.
    ``load``      From the `Access` `detail`; any value where that is out of bounds.
    ``store``     To the `Access` `detail`.
    ``reduce``    `detail` is an `Access` and an operation that combines, from its
                  `identity_of`, the values of all iterations that share that element.
    ``gather``    As ``load``, but as many elements further on as its argument says.
    ``scatter``   Its first argument goes to the element that the second one picks, as
                  for ``gather``. `detail` is the `Access`, and ``"add"`` or None to
                  replace. Iterations must then replace in order.
    ``running``   `detail` is an `Access`, an operation and a loop. It combines its
                  value of that loop's previous iteration with its argument, and stores
                  that. ``"recurrence"`` has two arguments, a factor and an addend.
    ``cast``      To `dtype`.
    anything else An operation among `expressions.BASIC` and `expressions.FUNCTIONS`.
    ============  =====================================================================

    In a `LoopNest`, each `Access` has become a `Reference`.
    """

    op: str
    dtype: DType
    args: tuple[int, ...]
    detail: Any = None

    @property
    def place(self) -> Any:
        """The memory that it touches, if any."""
        if self.op in _COMBINING:
            return self.detail[0]
        return self.detail if self.op in ("load", "store", "gather") else None

    @property
    def writes(self) -> bool:
        return self.op == "store" or self.op in _COMBINING

    def with_place(self, place: Any) -> Instruction:
        detail = (place, *self.detail[1:]) if self.op in _COMBINING else place
        return Instruction(self.op, self.dtype, self.args, detail)


@dataclass(eq=False, slots=True)
class Stage:
    #: The length of each loop, outermost first. Without loops, the body must run in order.
    space: Shape
    body: list[Instruction]

    def accesses(self) -> Iterator[tuple[Instruction, Access]]:
        return ((step, step.place) for step in self.body if step.place is not None)


@dataclass(eq=False, slots=True)
class Kernel:
    #: The length of the shared first loop; 0 for small stages that simply run one after another.
    rows: int
    stages: list[Stage]
    #: The roots of the graph that it computes.
    nodes: list[Node]
    #: The buffers that live only within a row, each with the axis that the rows run along.
    local: dict[Allocation, int] = field(default_factory=dict)

    def buffers(self) -> list[Allocation]:
        return list(dict.fromkeys(a.buffer for stage in self.stages for _, a in stage.accesses()))


class Operand(NamedTuple):
    """An operand of a call: a buffer seen through the view nodes `views`."""

    buffer: Allocation
    views: tuple[Node, ...]


@dataclass(eq=False, slots=True)
class LibraryCall:
    """A node that the back end runs. With `in_place`, its result is its first operand's buffer."""

    node: Node
    #: An `Operand` or a Python scalar each.
    operands: list[Any]
    #: None for a result that nothing uses.
    results: list[Allocation | None]
    in_place: bool = False

    def buffers(self) -> list[Allocation]:
        read = [operand.buffer for operand in self.operands if type(operand) is Operand]
        return list(dict.fromkeys([*read, *filter(None, self.results)]))


@dataclass
class Plan:
    """The outputs are distinct buffers of kind ``output`` or ``result``."""

    inputs: Sequence[Allocation]
    steps: Sequence[Kernel | LibraryCall]
    outputs: Sequence[Allocation]


def interval_within(position: Position, low: int, high: int, space: Shape) -> Interval | bool:
    """The iterations in which ``low <= position < high``; True for all and False for none."""
    loop, step, start = position
    if loop < 0:
        return low <= start < high
    if step > 0:
        first, end = -((start - low) // step), -((start - high) // step)
    else:
        first, end = (start - high) // -step + 1, (start - low) // -step + 1
    first, end = max(first, 0), min(end, space[loop])
    if first >= end:
        return False
    return end - first == space[loop] or (loop, first, end)
