"""Scalar expressions, in terms of the few operations that emitters print."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from arraygrad._core.traits import Form
from arraygrad._core.value import DType
from arraygrad._graph.graph import Node
from arraygrad._ops.kinds import kind_of
from arraygrad._ops.reductions import range_of

BOOL = np.dtype(bool)
DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))
COMPLEX_DTYPES = frozenset(map(np.dtype, "FD"))

COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})
#: With NumPy's meaning for any dtype they get. ``and``, ``or``, ``xor`` and ``not`` are bitwise.
#: ``divide`` of integers is C's, and must get no divisor of 0 or -1.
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

#: Work that goes lane by lane counts for much, since an addition covers a whole vector.
_COSTS = {"divide": 4, "sqrt": 4, "gather": 12, "scatter": 24, "running": 24}


def cost_of(op: str) -> int:
    """Roughly how many additions a scalar operation is worth."""
    if op in FUNCTIONS:
        return 16
    return _COSTS.get(op, 1)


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
        op = on_dtype(op, dtype)
        if op in ("add", "multiply") and id(exprs[0]) != id(exprs[1]):
            swapped = self._known.get((op, dtype, exprs[::-1], None))
            if swapped is not None:
                return swapped
        return self.make(op, BOOL if op in COMPARISONS or op == "signbit" else dtype, exprs)

    def elementwise(self, node: Node, args: Sequence[Expr]) -> Expr:
        """The primitive of `node`, on arguments that have the dtypes of its signature."""
        scalar = node.primitive.traits.expansion.scalar
        return self(scalar, *args) if isinstance(scalar, str) else scalar(self, *args)


_ON_BOOLEANS = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}


def on_dtype(op: str, dtype: DType) -> str:
    """`op`, or the logic that NumPy makes of it for booleans."""
    return _ON_BOOLEANS.get(op, op) if dtype == BOOL else op


def loop_dtypes(node: Node) -> Sequence[DType]:
    """The dtypes in which an elementwise node takes its operands."""
    return node.primitive.signature_on(node.device, tuple(map(kind_of, node.operands)))[:-1]


def cost_of_node(node: Node) -> int:
    """Roughly how many additions an element of `node` is worth, beyond its operands."""
    expansion = node.primitive and node.primitive.traits.expansion
    return expansion.cost if expansion else 2 * _COSTS["gather"] if node.name == "gather" else 1


def combiner(node: Node) -> str:
    """The scalar operation that combines the elements of a reduction."""
    return node.primitive.traits.expansion.scalar


def can_express(node: Node) -> bool:
    """Whether `Expressions.elementwise` covers a node."""
    if node.form is not Form.ELEMENTWISE or node.params:
        return False
    if (expansion := node.primitive.traits.expansion) is None:
        return False
    dtypes = loop_dtypes(node)
    dtype = dtypes[-1]
    if dtype not in DTYPES or any(
        other != dtype for other in dtypes[expansion.scalar == "where" :]
    ):
        return False
    if dtype.kind == "f":
        return all(type(o) is not int or abs(o) < 2**63 for o in node.operands)
    low, high = range_of(dtype)
    return expansion.integers and all(type(o) is Node or low <= o <= high for o in node.operands)


def in_evaluation_order(roots: Iterable[Expr]) -> list[Expr]:
    order: dict[Expr, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        expr, expanded = stack.pop()
        if expanded:
            order[expr] = None
        elif expr not in order:
            stack.append((expr, True))
            stack += [(arg, False) for arg in reversed(expr.args)]
    return list(order)
