"""Vectors whose Python operators write LLVM IR, so that the math library reads as formulas."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple


class Format(NamedTuple):
    """The layout of a floating-point type."""

    integer: str
    size: int
    fraction_bits: int
    bias: int
    struct_code: str

    def round(self, value: float | Fraction) -> float:
        """Return the nearest number of this type."""
        return struct.unpack(self.struct_code, struct.pack(self.struct_code, float(value)))[0]

    def bits(self, value: float) -> int:
        """Return the encoding of `value` as an unsigned integer."""
        return int.from_bytes(struct.pack(self.struct_code, value), "little")

    def split(self, value: Fraction, *places: int) -> list[float]:
        """Return multiples of 2**-place, one for each place, and the rest of `value`."""
        parts = []
        for place in places:
            parts.append(Fraction(round(value * 2**place), 2**place))
            value -= parts[-1]
        return [*map(float, parts), self.round(value)]


FORMATS = {"float": Format("i32", 32, 23, 127, "<f"), "double": Format("i64", 64, 52, 1023, "<d")}
_FLOAT_OF_INTEGER = {layout.integer: element for element, layout in FORMATS.items()}


class Routine:
    """The body of a function being written, and the top-level items that it needs."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.lines = ["entry:"]
        self.items: dict[str, None] = {}

    def emit(self, element: str, instruction: str) -> Vector:
        """Append an instruction and return its result."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"  {name} = {instruction}")
        return Vector(self, element, name)

    def define(
        self, symbol: str, arguments: Sequence[Vector], result: Vector, attributes: str
    ) -> list[str]:
        """Return the top-level items of the finished function, its definition last."""
        header = f"define internal {result.type} @{symbol}({_listed(arguments)}) {attributes} {{"
        return [*self.items, "\n".join([header, *self.lines, f"  ret {result.typed}", "}"])]


class Vector:
    """A vector of floats, integers or booleans. Python numbers mix with it as constants."""

    __slots__ = ("element", "function", "name")

    def __init__(self, function: Routine, element: str, name: str) -> None:
        self.function = function
        self.element = element
        self.name = name

    @property
    def type(self) -> str:
        return f"<{self.function.width} x {self.element}>"

    @property
    def typed(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def format(self) -> Format:
        return FORMATS[self.element]

    @property
    def suffix(self) -> str:
        """The type as LLVM spells it in the names of intrinsics."""
        return f"v{self.function.width}f{self.format.size}"

    def like(self, value: Operand) -> Vector:
        """Return `value` as a vector of this type."""
        if isinstance(value, Vector):
            return value
        if self.element in FORMATS:
            text = f"0x{FORMATS['double'].bits(self.format.round(value)):016X}"
        else:
            half = 1 << (int(self.element[1:]) - 1)
            text = str((int(value) + half) % (2 * half) - half)
        return Vector(self.function, self.element, f"splat ({self.element} {text})")

    def _binary(self, opcode: str, other: Operand, element: str | None = None) -> Vector:
        instruction = f"{opcode} {self.typed}, {self.like(other).name}"
        return self.function.emit(element or self.element, instruction)

    def __add__(self, other: Operand) -> Vector:
        return self._binary("fadd" if self.element in FORMATS else "add", other)

    def __sub__(self, other: Operand) -> Vector:
        return self._binary("fsub" if self.element in FORMATS else "sub", other)

    def __rsub__(self, other: float) -> Vector:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Vector:
        return self._binary("fmul", other)

    def __truediv__(self, other: Operand) -> Vector:
        return self._binary("fdiv", other)

    def __rtruediv__(self, other: float) -> Vector:
        return self.like(other) / self

    def __neg__(self) -> Vector:
        return self.function.emit(self.element, f"fneg {self.typed}")

    def __abs__(self) -> Vector:
        return intrinsic("fabs", self)

    def __and__(self, other: Operand) -> Vector:
        return self._binary("and", other)

    def __or__(self, other: Operand) -> Vector:
        return self._binary("or", other)

    def __xor__(self, other: Operand) -> Vector:
        return self._binary("xor", other)

    def __invert__(self) -> Vector:
        return self ^ -1

    def __lshift__(self, count: int) -> Vector:
        return self._binary("shl", count)

    def __rshift__(self, count: int) -> Vector:
        return self._binary("lshr", count)

    def __lt__(self, other: Operand) -> Vector:
        return self._binary("fcmp olt" if self.element in FORMATS else "icmp slt", other, "i1")

    def __gt__(self, other: Operand) -> Vector:
        return self.like(other) < self

    def equals(self, other: Operand) -> Vector:
        return self._binary("fcmp oeq" if self.element in FORMATS else "icmp eq", other, "i1")

    def either_is_nan(self, other: Operand) -> Vector:
        return self._binary("fcmp uno", other, "i1")

    def _convert(self, opcode: str, element: str) -> Vector:
        target = f"<{self.function.width} x {element}>"
        return self.function.emit(element, f"{opcode} {self.typed} to {target}")

    def to(self, element: str) -> Vector:
        """Return these floats in the precision `element`."""
        if element == self.element:
            return self
        return self._convert("fpext" if element == "double" else "fptrunc", element)

    def low_half(self) -> Vector:
        """Truncate 64-bit integers to 32 bits."""
        return self._convert("trunc", "i32")

    def bits(self) -> Vector:
        """Reinterpret floats as integers."""
        return self._convert("bitcast", self.format.integer)

    def floats(self) -> Vector:
        """Reinterpret integers as floats."""
        return self._convert("bitcast", _FLOAT_OF_INTEGER[self.element])


Operand = Vector | float


def _listed(vectors: Sequence[Vector]) -> str:
    return ", ".join(vector.typed for vector in vectors)


def intrinsic(name: str, first: Vector, *others: Operand) -> Vector:
    """Call `llvm.<name>`, whose operands and result have one type."""
    operands = [first, *map(first.like, others)]
    callee = f"{first.type} @llvm.{name}.{first.suffix}"
    first.function.items[f"declare {callee}({', '.join([first.type] * len(operands))})"] = None
    return first.function.emit(first.element, f"call {callee}({_listed(operands)})")


def muladd(a: Vector, b: Operand, c: Operand) -> Vector:
    """Return a * b + c, fused only where the processor can, so nothing may rely on fusion."""
    return intrinsic("fmuladd", a, b, c)


def copysign(magnitude: Vector, sign: Vector) -> Vector:
    return intrinsic("copysign", magnitude, sign)


def select(condition: Vector, chosen: Operand, otherwise: Vector) -> Vector:
    operands = _listed([condition, otherwise.like(chosen), otherwise])
    return condition.function.emit(otherwise.element, f"select {operands}")


def at_most(x: Vector, limit: float) -> Vector:
    """Return min(x, limit), keeping NaN."""
    return select(x > limit, limit, x)


def clamp(x: Vector, limit: float) -> Vector:
    """Return `x` limited to [-limit, limit], keeping NaN."""
    return at_most(select(x < -limit, -limit, x), limit)


def leading(x: Vector, bits: int | None = None) -> Vector:
    """Keep the first `bits` significant bits: by default half, so that products are exact."""
    precision = x.format.fraction_bits + 1
    return (x.bits() & -(1 << (precision - (bits or precision // 2)))).floats()


def ordered_sum(large: Operand, small: Vector) -> tuple[Vector, Vector]:
    """Return the sum and its rounding error, for |large| >= |small| or large == 0."""
    large = small.like(large)
    total = large + small
    return total, (large - total) + small


def _horner(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = muladd(total, x, coefficient)
    return total


def polynomial(x: Vector, fits: dict[str, tuple[float, ...]], element: str | None = None) -> Vector:
    """Evaluate the fit for `element`, which defaults to the precision of `x`."""
    coefficients = fits[element or x.element]
    if len(coefficients) < 8:
        return _horner(x, coefficients)
    # Two chains halve the latency. The leading terms stay in one, which rounds less.
    square = x * x
    rest = muladd(_horner(square, coefficients[3::2]), x, _horner(square, coefficients[2::2]))
    return muladd(muladd(rest, x, coefficients[1]), x, coefficients[0])


def with_library_lanes(name: str, x: Vector, rare: Vector, usual: Vector) -> Vector:
    """Return `usual`, with the lanes that are `rare` recomputed by the C library's `name(x)`."""
    function, width = x.function, x.function.width
    slow = Routine(width)
    arguments = [Vector(slow, v.element, f"%a{i}") for i, v in enumerate((x, usual))]
    mask = Vector(slow, x.element, "%mask")
    result = select(mask.equals(1.0), intrinsic(name, arguments[0]), arguments[1])
    symbol = f"ag_{name}_rare_{x.suffix}"
    items = slow.define(symbol, [*arguments, mask], result, "noinline cold nounwind memory(none)")
    function.items.update(dict.fromkeys(items))
    function.lines += [
        f"  %lanes = bitcast {rare.typed} to i{width}",
        f"  %any = icmp ne i{width} %lanes, 0",
        "  br i1 %any, label %rare, label %done",
        "rare:",
    ]
    operands = _listed([x, usual, select(rare, 1.0, x.like(0.0))])
    patched = function.emit(x.element, f"call {x.type} @{symbol}({operands})")
    function.lines += ["  br label %done", "done:"]
    return function.emit(x.element, f"phi {x.type} [{usual.name}, %entry], [{patched.name}, %rare]")
