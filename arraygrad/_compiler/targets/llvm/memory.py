"""LLVM text for loading and storing vectors with any stride. Masked lanes touch no memory."""

import numpy as np

from arraygrad._compiler.fusion.expressions import BOOL
from arraygrad._compiler.targets.llvm.operations import (
    Register,
    Writer,
    constant,
    element_type,
    type_suffix,
)
from arraygrad._core.value import DType

_BYTE = np.dtype(np.uint8)
#: Up to this stride, a wide access and a shuffle beat a gather.
SHORT_STRIDE = 4


def stored_dtype(dtype: DType) -> DType:
    return _BYTE if dtype == BOOL else dtype


def advance(out: Writer, pointer: str, dtype: DType, count: int | str) -> str:
    if not count:
        return pointer
    return out.value(
        f"getelementptr {element_type(stored_dtype(dtype))}, ptr {pointer}, i64 {count}"
    )


class _Lanes:
    """How the lanes of a vector lie in memory: within one wider block, or each at an address."""

    def __init__(
        self,
        out: Writer,
        pointer: str,
        dtype: DType,
        width: int,
        stride: int,
        mask: Register | None,
    ) -> None:
        self.dtype = dtype = stored_dtype(dtype)
        self.alignment = f"i32 {dtype.itemsize}"
        self.scattered = abs(stride) > SHORT_STRIDE
        self.mask = mask
        self.block = width
        #: Where in the block each lane is.
        self.places = list(range(width))
        if self.scattered:
            steps = ", ".join(f"i64 {lane * stride}" for lane in range(width))
            offsets = f"<{width} x i64> <{steps}>"
            self.pointer = out.value(
                f"getelementptr {element_type(dtype)}, ptr {pointer}, {offsets}"
            )
            self.mask = mask or constant(1, BOOL, width)
            return
        first = min(stride, 0) * (width - 1)
        self.pointer = advance(out, pointer, dtype, first)
        if stride != 1:
            self.block = width * abs(stride)
            self.places = [lane * stride - first for lane in range(width)]
            if mask is not None or abs(stride) > 1:
                self.mask = self.spread(out, mask or constant(1, BOOL, width))

    def spread(self, out: Writer, x: Register) -> Register:
        """`x` with its lanes in their places, and zeros between them."""
        lanes = [x.width] * self.block
        for lane, place in enumerate(self.places):
            lanes[place] = lane
        return x if lanes == list(range(x.width)) else out.shuffle(x, lanes, "zeroinitializer")


def load(
    out: Writer,
    pointer: str,
    dtype: DType,
    width: int,
    stride: int = 1,
    mask: Register | None = None,
) -> Register:
    at = _Lanes(out, pointer, dtype, width, stride, mask)
    block = Register("zeroinitializer", at.dtype, at.block)
    if at.mask is None:
        text = out.value(f"load {block.type}, ptr {at.pointer}, align {at.dtype.itemsize}")
    else:
        name, address = _masked("gather" if at.scattered else "load", at)
        text = out.call(block.type, name, [address, at.alignment, at.mask, block])
    block = block._replace(text=text)
    return out.cast(
        block if at.places == list(range(at.block)) else out.shuffle(block, at.places), dtype
    )


def store(
    out: Writer, pointer: str, x: Register, stride: int = 1, mask: Register | None = None
) -> None:
    at = _Lanes(out, pointer, x.dtype, x.width, stride, mask)
    block = at.spread(out, out.cast(x, at.dtype))
    if at.mask is None:
        out.do(f"store {block}, ptr {at.pointer}, align {at.dtype.itemsize}")
    else:
        name, address = _masked("scatter" if at.scattered else "store", at)
        out.call("void", name, [block, address, at.alignment, at.mask])


def _masked(kind: str, at: _Lanes) -> tuple[str, str]:
    """The name of a masked intrinsic, and its address argument."""
    name = f"llvm.masked.{kind}.{type_suffix(at.dtype, at.block)}"
    if at.scattered:
        return f"{name}.v{at.block}p0", f"<{at.block} x ptr> {at.pointer}"
    return f"{name}.p0", f"ptr {at.pointer}"
