"""LLVM text for gathers and scatters whose lanes each have an offset of their own."""

from collections.abc import Sequence
from typing import NamedTuple

from arraygrad._compiler.fusion.expressions import BOOL
from arraygrad._compiler.targets.llvm import memory
from arraygrad._compiler.targets.llvm.operations import (
    Register,
    Writer,
    constant,
    element_type,
    type_suffix,
)
from arraygrad._core.value import DType


def moved(out: Writer, pointer: str, dtype: DType, offset: Register) -> str:
    """`pointer`, advanced by an `offset` of one lane."""
    return memory.advance(out, pointer, dtype, out.value(f"extractelement {offset}, i32 0"))


def with_stride(out: Writer, offsets: Register, stride: int) -> Register:
    """`offsets` for lanes that are also `stride` apart."""
    if not stride:
        return offsets
    steps = ", ".join(f"i64 {lane * stride}" for lane in range(offsets.width))
    return out.operation("add", offsets.dtype, [offsets, offsets._replace(text=f"<{steps}>")])


def gather(
    out: Writer, pointer: str, dtype: DType, offsets: Register, mask: Register | None
) -> Register:
    width, stored = offsets.width, memory.stored_dtype(dtype)
    pointers = out.value(f"getelementptr {element_type(stored)}, ptr {pointer}, {offsets}")
    zeros = Register("zeroinitializer", stored, width)
    args = [
        f"<{width} x ptr> {pointers}",
        f"i32 {stored.itemsize}",
        mask or constant(1, BOOL, width),
    ]
    name = f"llvm.masked.gather.{type_suffix(stored, width)}.v{width}p0"
    return out.cast(zeros._replace(text=out.call(zeros.type, name, [*args, zeros])), dtype)


class Scatter(NamedTuple):
    pointer: str
    value: Register
    offsets: Register
    #: ``"add"``, or None to replace.
    combine: str | None


def scatter_one(out: Writer, scatter: Scatter) -> None:
    """For registers of one lane."""
    pointer, value, offset, combine = scatter
    address = moved(out, pointer, value.dtype, offset)
    if combine is not None:
        so_far = memory.load(out, address, value.dtype, 1)
        value = out.operation(combine, value.dtype, [so_far, value])
    memory.store(out, address, value)


def scatter_lanes(out: Writer, scatters: Sequence[Scatter], count: int | str) -> None:
    """The first `count` lanes one after another, since they may meet in one element."""
    registers = dict.fromkeys(x for scatter in scatters for x in (scatter.value, scatter.offsets))
    spills = {
        x: out.variable(x._replace(dtype=memory.stored_dtype(x.dtype)).type) for x in registers
    }
    for x, spill in spills.items():
        memory.store(out, spill, x)
    with out.repeat(count) as lane:
        lanes = {
            x: memory.load(out, memory.advance(out, spill, x.dtype, lane), x.dtype, 1)
            for x, spill in spills.items()
        }
        for pointer, value, offsets, combine in scatters:
            scatter_one(out, Scatter(pointer, lanes[value], lanes[offsets], combine))
