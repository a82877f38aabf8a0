"""One element of an elementwise node, from the real and imaginary parts of its operands."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._compiler.fusion.complex_formulas import FORMULAS, Pair
from arraygrad._compiler.fusion.expressions import BOOL, Expr, Expressions, can_express, loop_dtypes
from arraygrad._compiler.fusion.terms import Term, apply, where
from arraygrad._core.value import DType, real_dtype
from arraygrad._graph.graph import Node

#: One expression for a real number, two for a complex one.
Number: TypeAlias = Sequence[Expr]
Formula: TypeAlias = Callable[..., Number]


def converted(e: Expressions, x: Number, dtype: DType) -> Number:
    if dtype == BOOL and len(x) == 2:
        return [e("or", *(e.cast(part, BOOL) for part in x))]
    real = real_dtype(dtype)
    parts = [e.cast(part, real) for part in x]
    return [*parts, e.constant(0, real)][: 1 + (dtype.kind == "c")]


def number(e: Expressions, value: Any, dtype: DType) -> Number:
    if dtype.kind != "c":
        return [e.constant(value, dtype)]
    return [e.constant(part, real_dtype(dtype)) for part in (np.real(value), np.imag(value))]


def _hypot(e: Expressions, x: Expr, y: Expr) -> Expr:
    """Without the C library, which takes one number at a time. Scaling keeps squares in range."""
    limit = np.finfo(x.dtype).maxexp
    edge, power = 2.0 ** (limit // 4), 2.0 ** (5 * limit // 8)
    a, b, one = abs(Term(e, x)), abs(Term(e, y)), Term(e, e.constant(1, x.dtype))
    small, large = (a < 1 / edge) & (b < 1 / edge), (a > edge) | (b > edge)
    down = where(large, 1 / power, where(small, power, one))
    up = where(large, power, where(small, 1 / power, one))
    root = apply("sqrt", (a * down) * (a * down) + (b * down) * (b * down)) * up
    return where(a.equals(np.inf) | b.equals(np.inf), np.inf, root).value


def _complex(formula: Callable[..., Any], e: Expressions, *args: Number) -> Number:
    def make(op: str, *operands: Any) -> Expr:
        return _hypot(e, *operands) if op == "hypot" else e(op, *operands)

    terms = [[Term(make, part) for part in arg] for arg in args]
    result = formula(*(Pair(*parts) if len(parts) == 2 else parts[0] for parts in terms))
    return [term.value for term in (result if isinstance(result, Pair) else [result])]


def _divide(z: Pair, w: Pair) -> Pair:
    if w.imag.value.value == 0 and w.real.value.value:
        return Pair(z.real / w.real, z.imag / w.real)
    quotient = FORMULAS["divide"](z, w)
    assert isinstance(quotient, Pair)
    return quotient


_COMPLEX: dict[str, Callable[..., Any]] = {
    **FORMULAS,
    "as_complex": Pair,
    "divide": _divide,
    "positive": lambda z: z,
    "with_slope_of": lambda z, _: z,
}


def _floored(position: int, e: Expressions, dividend: Number, divisor: Number) -> Number:
    """The quotient or the remainder of signed integers. Both are 0 for a divisor of 0."""
    (x,), (y,) = dividend, divisor
    zero, flips = e("equal", y, 0), e("equal", y, -1)
    safe = e("where", e("or", zero, flips), 1, y)
    quotient = e.make("quotient", x.dtype, (x, safe))
    rest = e("subtract", x, e("multiply", quotient, safe))
    opposed = e("and", e("not_equal", rest, 0), e("less", e("xor", rest, y), 0))
    if position:
        return [e("where", opposed, e("add", rest, y), rest)]
    quotient = e("where", opposed, e("subtract", quotient, 1), quotient)
    return [e("where", zero, 0, e("where", flips, e("negative", x), quotient))]


_INTEGER: dict[str, Formula] = {
    "floor_divide": functools.partial(_floored, 0),
    "remainder": functools.partial(_floored, 1),
}


def _guarded(op: str, e: Expressions, x: Number, y: Number) -> Number:
    factors = (*x, *y) if op == "multiply" else x
    return [e.make("discard", x[0].dtype, (e(op, *x, *y), *factors))]


_GUARDED = {"scale": "multiply", "mutual": "multiply", "unscale": "divide"}


def formula_for(node: Node) -> Formula | None:
    """From the builder and operands of `loop_dtypes` to the result; None if there is none."""
    if node.name in _GUARDED and node.dtype.kind == "f":
        return functools.partial(_guarded, _GUARDED[node.name])
    if can_express(node):
        return lambda e, *args: [e.elementwise(node, [arg[0] for arg in args])]
    dtypes = (*loop_dtypes(node), node.dtype)
    if any(dtype.kind == "c" for dtype in dtypes):
        formula = _COMPLEX.get(node.name)
        return formula and functools.partial(_complex, formula)
    return _INTEGER.get(node.name) if node.dtype.kind == "i" else None
