"""Where primitives jump or have an infinite slope. Each function gives a mask, or None for nowhere.

The kinks of `abs` and `maximum` are not among them. Their rules give the mean of both sides, which
is right for a first derivative, and compare values, which a second derivative then notices.
"""

import math
from typing import Any

from arraygrad._core.value import (
    PRIMITIVES,
    DType,
    Value,
    ValueLike,
    is_complex,
    is_python_scalar,
)


def of_comparison(x: Any, y: ValueLike) -> Value | None:
    return None if type(y) is float and math.isinf(y) else x == y


def at_zero(x: Value) -> Value:
    return x == 0


def at_unit(x: Value) -> Value:
    return (x == 1) | (x == -1)


def at_whole_numbers(x: Value) -> Value:
    return PRIMITIVES["floor"](x) == x


def at_halves(x: Value) -> Value | None:
    return None if is_complex(x) else x - PRIMITIVES["floor"](x) == 0.5


def of_truncation(x: Value) -> Value:
    return at_whole_numbers(x) & (x != 0)


def of_cast(x: Value, *, dtype: DType) -> Value | None:
    if dtype.kind in "fc":
        return None
    return at_zero(x) if dtype.kind == "b" else of_truncation(x)


def of_power(x: Any, y: ValueLike) -> Value | None:
    if is_complex(y):
        return None
    if is_python_scalar(y):
        return at_zero(x) if y < 1 and y else None  # type: ignore[operator]
    return at_zero(x) & (y < 1) & (y != 0)
