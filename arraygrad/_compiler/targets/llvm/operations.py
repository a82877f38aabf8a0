"""LLVM text for the operations of a loop body. Every value is a vector, perhaps of one lane."""

import contextlib
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from arraygrad._compiler.fusion.expressions import BOOL, COMPARISONS, FUNCTIONS
from arraygrad._compiler.targets.llvm.vector_math import VECTOR_FUNCTIONS, vector_function
from arraygrad._core.value import DType

_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}
_INTRINSICS = {
    "abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "trunc": "trunc",
    "round": "rint", "copysign": "copysign",
}  # fmt: skip
_PREDICATES = {
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt",
    "greater_equal": "ge",
}  # fmt: skip


def element_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "double" if dtype.itemsize == 8 else "float"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def type_suffix(dtype: DType, width: int) -> str:
    return f"v{width}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


class Register(NamedTuple):
    text: str
    dtype: DType
    width: int

    @property
    def type(self) -> str:
        return f"<{self.width} x {element_type(self.dtype)}>"

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def constant(value: Any, dtype: DType, width: int) -> Register:
    if dtype.kind == "f":
        literal = "0x" + struct.pack(">d", float(dtype.type(value))).hex()
    else:
        literal = str(int(value))
    return Register(f"splat ({element_type(dtype)} {literal})", dtype, width)


class Writer:
    """The text of one function, and the definitions that it needs beside it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.needs: dict[str, None] = {}
        #: Whether functions are worth their size in compile time here.
        self.inline = False
        #: The lines that have to come first.
        self.variables: list[str] = []

    def value(self, text: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"  {name} = {text}")
        return name

    def do(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def variable(self, kind: str) -> str:
        """The address of memory on the stack."""
        name = f"%m{len(self.variables)}"
        self.variables.append(f"  {name} = alloca {kind}")
        return name

    @contextlib.contextmanager
    def repeat(self, count: int | str) -> Iterator[str]:
        """A loop that runs at least once. It yields its counter."""
        label, variable = f"repeat{len(self.lines)}", self.variable("i64")
        self.lines += [f"  store i64 0, ptr {variable}", f"  br label %{label}", f"{label}:"]
        yield (counter := self.value(f"load i64, ptr {variable}"))
        following = self.value(f"add nsw i64 {counter}, 1")
        self.do(f"store i64 {following}, ptr {variable}")
        more = self.value(f"icmp slt i64 {following}, {count}")
        self.lines += [f"  br i1 {more}, label %{label}, label %{label}.done", f"{label}.done:"]

    def vector(self, text: str, dtype: DType, width: int) -> Register:
        return Register(self.value(text), dtype, width)

    def call(self, result: str, name: str, args: Sequence[Any]) -> str:
        """Call an external function or intrinsic; each argument is its type and its value."""
        types = [arg.type if type(arg) is Register else arg.rsplit(" ", 1)[0] for arg in args]
        self.needs[f"declare {result} @{name}({', '.join(types)})"] = None
        text = f"call {result} @{name}({', '.join(map(str, args))})"
        if result != "void":
            return self.value(text)
        self.do(text)
        return ""

    def clamped(self, x: str, low: int, high: int) -> str:
        x = self.call("i64", "llvm.smax.i64", [f"i64 {x}", f"i64 {low}"])
        return self.call("i64", "llvm.smin.i64", [f"i64 {x}", f"i64 {high}"])

    def shuffle(self, x: Register, lanes: Sequence[int], other: str = "poison") -> Register:
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.vector(f"shufflevector {x}, {x.type} {other}, {mask}", x.dtype, len(lanes))

    def splat(self, x: Register, width: int) -> Register:
        if x.width == width or x.text.startswith("splat"):
            return x._replace(width=width)
        return self.shuffle(x, [0] * width)

    def from_scalar(self, text: str, dtype: DType) -> Register:
        element = element_type(dtype)
        return self.vector(
            f"insertelement <1 x {element}> poison, {element} {text}, i32 0", dtype, 1
        )

    def operation(self, op: str, dtype: DType, args: Sequence[Register]) -> Register:
        """The result, of `dtype`, of an operation on vectors of one width."""
        x = args[0]
        if op == "cast":
            return self.cast(x, dtype)
        if op in COMPARISONS:
            return self._compare(op, x, args[1])
        if op in FUNCTIONS:
            return self._function(op, args)
        if op in ("maximum", "minimum"):
            wins = self._compare("greater" if op == "maximum" else "less", x, args[1])
            if dtype.kind == "f":
                wins = self.operation("or", BOOL, [wins, self._compare("not_equal", x, x)])
            return self.operation("where", dtype, [wins, *args])
        if op == "signbit":
            integer = x._replace(dtype=np.dtype(f"i{x.dtype.itemsize}"))
            bits = integer._replace(text=self.value(f"bitcast {x} to {integer.type}"))
            return self._compare("less", bits, constant(0, bits.dtype, x.width))
        if dtype.kind == "f" and op in _INTRINSICS:
            name = f"llvm.{_INTRINSICS[op]}.{type_suffix(dtype, x.width)}"
            return x._replace(text=self.call(x.type, name, args))
        if op == "abs":
            if dtype.kind != "i":
                return x
            return self.operation("maximum", dtype, [x, self.operation("negative", dtype, args)])
        return self.vector(self._plain(op, dtype, args), dtype, x.width)

    @staticmethod
    def _plain(op: str, dtype: DType, args: Sequence[Register]) -> str:
        x = args[0]
        if op == "where":
            return f"select {x}, {args[1]}, {args[2]}"
        if op == "negative":
            return f"fneg {x}" if dtype.kind == "f" else f"sub {x.type} zeroinitializer, {x.text}"
        if op == "not":
            return f"xor {x}, {constant(-1, dtype, x.width).text}"
        prefix = (
            {"f": "f", "i": "s", "u": "u"}[dtype.kind]
            if op == "divide"
            else "f" * (dtype.kind == "f")
        )
        name = prefix + _ARITHMETIC.get(op, op)
        return f"{name} {x}, {args[1].text}"

    def _compare(self, op: str, x: Register, y: Register) -> Register:
        predicate = _PREDICATES[op]
        if x.dtype.kind == "f":
            test = f"fcmp {'u' if predicate == 'ne' else 'o'}{predicate}"
        else:
            sign = "" if predicate in ("eq", "ne") else "s" if x.dtype.kind == "i" else "u"
            test = f"icmp {sign}{predicate}"
        return self.vector(f"{test} {x}, {y.text}", BOOL, x.width)

    def cast(self, x: Register, dtype: DType) -> Register:
        result = x._replace(dtype=dtype)
        if dtype == BOOL:
            return self._compare("not_equal", x, constant(0, x.dtype, x.width))
        if result.type == x.type:
            return result
        grows = dtype.itemsize >= x.dtype.itemsize
        if x.dtype.kind == "f" and dtype.kind != "f":
            # As in NumPy, a number that does not fit gives some integer; it must not be poison.
            wide = x._replace(dtype=np.dtype("u8" if dtype == "u8" else "i8"))
            text = self.value(f"fpto{'u' if dtype == 'u8' else 's'}i {x} to {wide.type}")
            return self.cast(wide._replace(text=self.value(f"freeze {wide.type} {text}")), dtype)
        if x.dtype.kind == "f":
            name = "fpext" if grows else "fptrunc"
        elif dtype.kind == "f":
            name = "sitofp" if x.dtype.kind == "i" else "uitofp"
        else:
            name = "trunc" if not grows else "sext" if x.dtype.kind == "i" else "zext"
        return result._replace(text=self.value(f"{name} {x} to {result.type}"))

    def _function(self, op: str, args: Sequence[Register]) -> Register:
        x = args[0]
        element = element_type(x.dtype)
        if op in VECTOR_FUNCTIONS:
            symbol, items = vector_function(op, element, x.width)
            self.needs.update(dict.fromkeys(items))
            call = f"call {x.type} @{symbol}({', '.join(map(str, args))})"
            return x._replace(text=self.value(call if self.inline else f"{call} noinline"))
        name = op + ("f" if element == "float" else "")
        result = x._replace(text="poison")
        for lane in range(x.width):
            lanes = [f"{element} {self.value(f'extractelement {arg}, i32 {lane}')}" for arg in args]
            item = self.call(element, name, lanes)
            result = x._replace(
                text=self.value(f"insertelement {result}, {element} {item}, i32 {lane}")
            )
        return result
