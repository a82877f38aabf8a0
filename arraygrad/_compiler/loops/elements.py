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


def _guarded(op: str, e: Expressions, x: Number, y: Number) -> Number:
    factors = (*x, *y) if op == "multiply" else x
    return [e.make("discard", x[0].dtype, (e(op, *x, *y), *factors))]


_GUARDED = {"scale": "multiply", "unscale": "divide"}


def formula_for(node: Node) -> Formula | None:
    """From the builder and operands of `loop_dtypes` to the result; None if there is none."""
    if node.name in _GUARDED and node.dtype.kind == "f":
        return functools.partial(_guarded, _GUARDED[node.name])
    if can_express(node):
        return lambda e, *args: [e.elementwise(node, [arg[0] for arg in args])]
    is_complex = any(dtype.kind == "c" for dtype in (*loop_dtypes(node), node.dtype))
    formula = _COMPLEX.get(node.name) if is_complex else None
    return formula and functools.partial(_complex, formula)
