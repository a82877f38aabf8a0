"""Where the buffers of a plan live during a call: in slots of a list, or in one shared arena."""

from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._compiler.fusion.ir import Allocation, Operand
from arraygrad._compiler.fusion.layout import ALIGNMENT
from arraygrad._core import spares
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import INPUT, Node

#: The slot of the arena, which holds the temporaries and then each thread's scratch.
ARENA = 0
#: The slot of the byte that tells the driver to stop.
STOP = 1
_RESERVED_SLOTS = 2
#: Arenas up to this size are kept for later calls, since fresh pages are slow.
_MAX_KEPT_BYTES = 256 << 20
_MAX_KEPT_ARENAS = 8
_LARGE_BYTES = 1 << 16

Slots = list[Any]

#: Stands for the byte in that slot, where a routine has a pointer to it.
STOP_FLAG = Allocation(
    (1,), np.dtype(np.uint8), "input", True, Node(INPUT, (), {}, (1,), np.dtype(np.uint8), CPU)
)

_spare_arenas: list[Any] = []


def _aligned_bytes(nbytes: int, empty: Callable[..., Any] = np.empty) -> Any:
    block = empty((nbytes + ALIGNMENT,), np.dtype(np.uint8))
    start = -block.__array_interface__["data"][0] % ALIGNMENT
    return block[start : start + nbytes]


def take_arena(nbytes: int) -> Any:
    try:
        arena = _spare_arenas.pop()
    except IndexError:
        return _aligned_bytes(nbytes)
    return arena if len(arena) >= nbytes else _aligned_bytes(nbytes)


def return_arena(arena: Any) -> None:
    if len(arena) <= _MAX_KEPT_BYTES and len(_spare_arenas) < _MAX_KEPT_ARENAS:
        _spare_arenas.append(arena)


def free_arenas() -> None:
    _spare_arenas.clear()


def allocator(buffer: Allocation, align: bool) -> Callable[[], Any]:
    """With `align`, a large array starts on a cache line, which makes it a view."""
    shape, dtype, nbytes = buffer.shape, buffer.dtype, buffer.nbytes
    if nbytes < _LARGE_BYTES:
        return lambda: np.empty(shape, dtype)
    if not align:  # It is the result of an eager operation, of which many come and go.
        return lambda: spares.empty(shape, dtype)
    return lambda: _aligned_bytes(nbytes, spares.empty).view(dtype).reshape(shape)


def checked(value: Any, buffer: Allocation, dense: bool) -> Any:
    """`value` as an array that kernels can trust; if `dense`, row-major and aligned."""
    if type(value) is not np.ndarray:
        value = np.asarray(value)
    if value.shape != buffer.shape or value.dtype != buffer.dtype:
        raise TypeError(
            f"{buffer.node.name} was traced with shape {buffer.shape} and dtype {buffer.dtype}, "
            f"but now has shape {value.shape} and dtype {value.dtype}"
        )
    flags = value.flags
    return value if not dense or (flags.c_contiguous and flags.aligned) else value.copy()


class Workspace:
    def __init__(self) -> None:
        self.slots: dict[Allocation, int] = {}
        #: Where each temporary starts in the arena.
        self.offsets: dict[Allocation, int] = {}
        #: The buffers that must be row-major, because kernels read them.
        self.dense: set[Allocation] = set()

    def slot(self, buffer: Allocation) -> int:
        if buffer is STOP_FLAG:
            return STOP
        return self.slots.setdefault(buffer, len(self.slots) + _RESERVED_SLOTS)

    def empty_slots(self) -> Slots:
        return [None] * (len(self.slots) + _RESERVED_SLOTS)

    def reader(self, operand: Any) -> Callable[[Slots], Any]:
        """The function that finds an operand of a call."""
        if type(operand) is not Operand:
            return lambda slots: operand
        buffer, views = operand
        offset = self.offsets.get(buffer)
        slot = ARENA if offset is not None else self.slot(buffer)

        def read(slots: Slots) -> Any:
            value = slots[slot]
            if offset is not None:
                value = np.ndarray(buffer.shape, buffer.dtype, value, offset)
            for view in views:
                value = view.primitive.numpy(value, **view.params)
            return value

        return read
