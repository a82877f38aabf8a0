"""A launch, and the parts that the three kinds of them are made from."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from arraygrad._compiler.fusion.ir import Allocation, Stage
from arraygrad._compiler.fusion.layout import LoopNest, bind, coalesced, strides_of
from arraygrad._compiler.targets.cuda.operations import c_type
from arraygrad._compiler.targets.cuda.source import Source
from arraygrad._graph.graph import Node

#: Every GPU takes 4 KiB of parameters.
MAX_PARAMETERS = 480
#: Of the 48 KiB that a block may declare; reductions and tables of pointers need the rest.
SHARED_BYTES = 32 * 1024


class Task(NamedTuple):
    """A loop, and for each of its pointers the buffer and the offset in elements."""

    loop: LoopNest
    places: list[tuple[Allocation, int]]

    @classmethod
    def of(
        cls,
        stage: Stage,
        strides: Callable[[Allocation], Sequence[int]] = strides_of,
        *,
        keep_first: bool = False,
    ) -> "Task":
        loop, places = bind(stage, strides)
        return cls(coalesced(loop, keep_first=keep_first), places)

    @property
    def size(self) -> int:
        return math.prod(self.loop.space)

    def buffers(self) -> list[Allocation]:
        return [buffer for buffer, _ in self.places]

    def written(self) -> set[int]:
        """The pointers that it writes through."""
        return {step.place.pointer for step in self.loop.body if step.op in ("store", "reduce")}


@dataclass(eq=False)
class Launch:
    source: Source
    blocks: int
    #: An `Allocation` or a NumPy scalar for each parameter.
    arguments: list[Any]
    tasks: Sequence[Task]
    #: The 0-d buffers that the host has, and passes as numbers.
    by_value: Collection[Allocation] = ()
    #: The buffers that it reads or writes as vectors, which must be aligned for them.
    packed: Collection[Allocation] = ()
    #: The roots of the graph that it computes.
    nodes: list[Node] = field(default_factory=list)

    def buffers(self) -> list[Allocation]:
        return [argument for argument in self.arguments if type(argument) is Allocation]


def workspace(nbytes: int, like: Allocation) -> Allocation:
    return Allocation((nbytes,), np.dtype(np.uint8), "temporary", True, like.node)


class Parameters:
    """The parameters of a kernel, which appear as its text asks for them."""

    def __init__(self, written: Iterable[Allocation], scalars: Collection[Allocation]) -> None:
        self._written, self._scalars = set(written), scalars
        self._addresses: dict[Allocation, str] = {}
        self.declarations: list[str] = []
        self.arguments: list[Any] = []
        self.by_value: set[Allocation] = set()

    def _add(self, kind: str, argument: Any) -> str:
        name = f"x{len(self.arguments)}"
        self.declarations.append(f"{kind} {name}")
        self.arguments.append(argument)
        return name

    def address(self, buffer: Allocation) -> str:
        if buffer not in self._addresses:
            kind = c_type(buffer.dtype)
            if buffer in self._written:
                self._addresses[buffer] = self._add(f"{kind}*", buffer)
            elif buffer in self._scalars:
                self.by_value.add(buffer)
                self._addresses[buffer] = "&" + self._add(f"const {kind}", buffer)
            else:
                self._addresses[buffer] = self._add(f"const {kind}* __restrict__", buffer)
        return self._addresses[buffer]

    def integer(self, value: int) -> str:
        return self._add("const long long", np.int64(value))
