"""LLVM text for running sums and their kin. They go element by element, as NumPy's do."""

from collections.abc import Sequence

from arraygrad._compiler.fusion.expressions import BOOL, on_dtype
from arraygrad._compiler.targets.llvm.operations import Register, Writer, constant, element_type
from arraygrad._core.value import DType


def start(combine: str, dtype: DType, width: int) -> Register:
    """What comes before the first element, and leaves it as it is."""
    return constant(1 if combine == "multiply" else -0.0, dtype, width)


def advance(out: Writer, combine: str, previous: Register, args: Sequence[Register]) -> Register:
    dtype = previous.dtype
    if combine != "recurrence":
        return out.operation(on_dtype(combine, dtype), dtype, [previous, *args])
    factor, addend = args
    zero = constant(0, dtype, previous.width)
    zeros = [out.operation("equal", BOOL, [x, zero]) for x in (factor, previous)]
    product = out.operation("multiply", dtype, [factor, previous])
    product = out.operation("where", dtype, [out.operation("or", BOOL, zeros), zero, product])
    return out.operation("add", dtype, [product, addend])


def along_lanes(out: Writer, combine: str, carry: str, args: Sequence[Register]) -> Register:
    """`carry` is the variable that holds the last element from one vector to the next."""
    result = args[0]._replace(text="poison")
    last = result._replace(width=1)
    last = last._replace(text=out.value(f"load {last.type}, ptr {carry}"))
    for lane in range(result.width):
        last = advance(out, combine, last, [out.shuffle(x, [lane]) for x in args])
        element = f"{element_type(last.dtype)} {out.value(f'extractelement {last}, i32 0')}"
        result = result._replace(text=out.value(f"insertelement {result}, {element}, i32 {lane}"))
    out.do(f"store {last}, ptr {carry}")
    return result
