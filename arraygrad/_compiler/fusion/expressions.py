"""Scalar expressions, and each elementwise primitive in terms of the few that emitters print."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._core.value import DType
from arraygrad._graph.graph import Node
from arraygrad._ops.kinds import Elementwise, kind_of

BOOL = np.dtype(bool)
DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))

COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})
#: With NumPy's meaning for any dtype they get. ``and``, ``or``, ``xor`` and ``not`` are bitwise.
BASIC = COMPARISONS | {
    "add", "subtract", "multiply", "negative", "abs", "maximum", "minimum", "where",
    "and", "or", "xor", "not",
    "divide", "sqrt", "floor", "ceil", "trunc", "round", "copysign", "signbit",
}  # fmt: skip
#: Functions of floats, under C's names where C has them.
FUNCTIONS = frozenset({
    "exp", "expm1", "log", "log1p", "log2", "log10", "pow", "hypot", "fmod", "nextafter",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2",
    "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    "sech2", "logistic", "erf", "erfc", "lgamma",
})  # fmt: skip

_MAX_UNROLLED_POWER = 16


def cost_of(op: str) -> int:
    """Roughly how many additions an operation is worth."""
    if op in FUNCTIONS or op in ("logaddexp", "remainder", "floor_divide", "gammaln"):
        return 16
    return 4 if op in ("divide", "unscale", "reciprocal", "sqrt") else 1


def identity_of(combine: str, dtype: DType) -> Any:
    if combine in ("maximum", "minimum"):
        low, high = (-math.inf, math.inf) if dtype.kind == "f" else _range_of(dtype)
        return low if combine == "maximum" else high
    return int(combine in ("multiply", "and"))


def _range_of(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def constant_bytes(value: Any, dtype: DType) -> bytes:
    with np.errstate(all="ignore"):
        return np.asarray(value).astype(dtype).tobytes()


class Expr:
    """See `Instruction`. Equal expressions are one object."""

    __slots__ = ("args", "detail", "dtype", "op")

    def __init__(self, op: str, dtype: DType, args: tuple[Expr, ...], detail: Any) -> None:
        self.op = op
        self.dtype = dtype
        self.args = args
        self.detail = detail

    @property
    def value(self) -> Any:
        """The number, for a constant."""
        return np.frombuffer(self.detail, self.dtype)[0].item() if self.op == "constant" else None


class Expressions:
    def __init__(self) -> None:
        self._known: dict[tuple[Any, ...], Expr] = {}
        self._constants: dict[tuple[Any, ...], Expr] = {}

    def make(self, op: str, dtype: DType, args: tuple[Expr, ...] = (), detail: Any = None) -> Expr:
        key = op, dtype, args, detail
        return self._known.get(key) or self._known.setdefault(key, Expr(*key))

    def constant(self, value: Any, dtype: DType) -> Expr:
        key = repr(value), dtype
        if key not in self._constants:
            self._constants[key] = self.make("constant", dtype, (), constant_bytes(value, dtype))
        return self._constants[key]

    def cast(self, x: Expr, dtype: DType) -> Expr:
        return x if x.dtype == dtype else self.make("cast", dtype, (x,))

    def __call__(self, op: str, *args: Any) -> Expr:
        """A basic operation or function. Numbers among `args` take the dtype of the others."""
        dtype = next(a.dtype for a in args[op == "where" :] if type(a) is Expr)
        exprs = tuple(a if type(a) is Expr else self.constant(a, dtype) for a in args)
        if dtype == BOOL:
            op = _ON_BOOLEANS.get(op, op)
        if op in ("add", "multiply") and id(exprs[0]) != id(exprs[1]):
            swapped = self._known.get((op, dtype, exprs[::-1], None))
            if swapped is not None:
                return swapped
        return self.make(op, BOOL if op in COMPARISONS or op == "signbit" else dtype, exprs)

    def elementwise(self, name: str, args: Sequence[Expr]) -> Expr:
        """The primitive `name`, on arguments that have the dtypes of its signature."""
        return _EXPANSIONS[name](self, *args) if name in _EXPANSIONS else self(name, *args)


_ON_BOOLEANS = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}


def _power(e: Expressions, x: Expr, y: Expr) -> Expr:
    exponent = y.value
    if exponent == 0.5:
        return e("sqrt", x)  # As NumPy does.
    if exponent is None or not abs(exponent) <= _MAX_UNROLLED_POWER or exponent % 1:
        return e("pow", x, y)
    # The reciprocal comes first, so that a result within range never overflows on the way.
    result, factor = None, e("divide", 1, x) if exponent < 0 else x
    for bit in reversed(f"{int(abs(exponent)):b}"):
        if bit == "1":
            result = factor if result is None else e("multiply", result, factor)
        factor = e("multiply", factor, factor)
    return e.constant(1, x.dtype) if result is None else result


def _sign(e: Expressions, x: Expr) -> Expr:
    otherwise = e("where", e("equal", x, 0), 0, x)
    if x.dtype.kind != "u":
        otherwise = e("where", e("less", x, 0), -1, otherwise)
    return e("where", e("greater", x, 0), 1, otherwise)


def _logaddexp(e: Expressions, x: Expr, y: Expr) -> Expr:
    gap = e("where", e("equal", x, y), 0, e("subtract", x, y))
    return e("add", e("maximum", x, y), e("log1p", e("exp", e("negative", e("abs", gap)))))


def _remainder(e: Expressions, x: Expr, y: Expr) -> Expr:
    rest = e("fmod", x, y)
    opposed = e("xor", e("less", rest, 0), e("less", y, 0))
    signed = e("where", opposed, e("add", rest, y), rest)
    return e("where", e("equal", rest, 0), e("copysign", 0, y), signed)


def _floor_divide(e: Expressions, x: Expr, y: Expr) -> Expr:
    """NumPy's steps, which keep it consistent with the remainder; the standard's for infinity."""
    rest, quotient = e("fmod", x, y), e("divide", x, y)
    exact = e("divide", e("subtract", x, rest), y)
    opposed = e("and", e("not_equal", rest, 0), e("xor", e("less", rest, 0), e("less", y, 0)))
    exact = e("where", opposed, e("subtract", exact, 1), exact)
    whole = e("floor", exact)
    whole = e("where", e("greater", e("subtract", exact, whole), 0.5), e("add", whole, 1), whole)
    whole = e("where", e("equal", exact, 0), e("copysign", 0, quotient), whole)
    infinite = e("equal", e("maximum", e("abs", x), e("abs", y)), math.inf)
    return e("where", e("or", infinite, e("equal", y, 0)), quotient, whole)


def _named(op: str) -> Callable[..., Expr]:
    return lambda e, *args: e(op, *args)


_EXPANSIONS: dict[str, Callable[..., Expr]] = {
    "scale": lambda e, t, s: e("where", e("equal", t, 0), 0, e("multiply", t, s)),
    "unscale": lambda e, t, d: e("where", e("equal", t, 0), 0, e("divide", t, d)),
    "mutual": lambda e, a, b: e(
        "where", e("or", e("equal", a, 0), e("equal", b, 0)), 0, e("multiply", a, b)
    ),
    "square": lambda e, x: e("multiply", x, x),
    "reciprocal": lambda e, x: e("divide", 1, x),
    "positive": lambda e, x: x,
    "real": lambda e, x: x,
    "conj": lambda e, x: x,
    "imag": lambda e, x: e.constant(0, x.dtype),
    "isnan": lambda e, x: e("not_equal", x, x),
    "isinf": lambda e, x: e("equal", e("abs", x), math.inf),
    "isfinite": lambda e, x: e("less", e("abs", x), math.inf),
    "pow": _power,
    "sign": _sign,
    "logaddexp": _logaddexp,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "direction": lambda e, x, y: e(
        "divide", x, e("where", e("equal", (r := e("hypot", x, y)), 0), 1, r)
    ),
    "with_slope_of": lambda e, x, y: x,
    "gammaln": lambda e, x: e("where", e("equal", x, -math.inf), x, e("lgamma", x)),  # As SciPy.
    "bitwise_invert": _named("not"),
    **{f"bitwise_{op}": _named(op) for op in ("and", "or", "xor")},
    **{f"logical_{op}": _named(op) for op in ("and", "or", "xor", "not")},
}
_ANY_DTYPE = COMPARISONS | {
    "add", "subtract", "multiply", "negative", "abs", "maximum", "minimum", "where",
    "square", "positive", "real", "conj", "imag", "sign",
    *(name for name in _EXPANSIONS if name.startswith(("bitwise", "logical"))),
}  # fmt: skip


def loop_dtypes(node: Node) -> Sequence[DType]:
    """The dtypes in which an elementwise node takes its operands."""
    return node.primitive.signature_on(node.device, tuple(map(kind_of, node.operands)))[:-1]


def can_express(node: Node) -> bool:
    """Whether `Expressions.elementwise` covers a node."""
    name = node.name
    if not isinstance(node.primitive, Elementwise) or node.params:
        return False
    if name not in _EXPANSIONS and name not in BASIC and name not in FUNCTIONS:
        return False
    dtypes = loop_dtypes(node)
    dtype = dtypes[-1]
    if dtype not in DTYPES or any(other != dtype for other in dtypes[name == "where" :]):
        return False
    if dtype.kind == "f":
        return all(type(o) is not int or abs(o) < 2**63 for o in node.operands)
    low, high = _range_of(dtype)
    return name in _ANY_DTYPE and all(type(o) is Node or low <= o <= high for o in node.operands)
