"""Elementary functions on LLVM vectors, as text for the emitter to put in its modules.

The code is target-independent and uses no tables and no fast-math. Results are within 2 ulp with
or without fused multiply-add, except `sech2` (3.5 ulp) and `erfc` (4 ulp). NaN, infinity, signed
zeros and subnormal numbers behave as in C. No lane's result depends on another lane or the width.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from arraygrad._compiler.targets.llvm.vector_math import exponential, logarithmic, trigonometric
from arraygrad._compiler.targets.llvm.vector_math.vectors import Routine, Vector

_UNARY: dict[str, Callable[..., Vector]] = {
    "exp": exponential.exp,
    "expm1": exponential.expm1,
    "logistic": exponential.logistic,
    "tanh": exponential.tanh,
    "sech2": exponential.sech2,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "erf": exponential.erf,
    "erfc": exponential.erfc,
    "log": logarithmic.log,
    "log1p": logarithmic.log1p,
    "log2": logarithmic.log2,
    "log10": logarithmic.log10,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "atan": trigonometric.atan,
}
_BINARY: dict[str, Callable[..., Vector]] = {"atan2": trigonometric.atan2, "pow": logarithmic.power}

VECTOR_FUNCTIONS = frozenset(_UNARY | _BINARY)


def vector_function(name: str, element: str, width: int) -> tuple[str, list[str]]:
    """Return the symbol of `name` on `<width x element>`, and the top-level items that define it.

    Items that several functions need have the same text, so the caller can drop repeats.
    """
    symbol, items = _write(name, element, width)
    return symbol, list(items)


@cache
def _write(name: str, element: str, width: int) -> tuple[str, list[str]]:
    function = Routine(width)
    formula, parameters = (_BINARY[name], "ab") if name in _BINARY else (_UNARY[name], "a")
    arguments = [Vector(function, element, f"%{parameter}") for parameter in parameters]
    symbol = f"ag_{name}_{arguments[0].suffix}"
    return symbol, function.define(symbol, arguments, formula(*arguments), "alwaysinline nounwind")
