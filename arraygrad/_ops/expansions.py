"""The longer scalar expansions of the standard's elementwise functions."""

import math

from arraygrad._core.traits import ScalarBuilder, ScalarExpression

_MAX_UNROLLED_POWER = 16


def power(e: ScalarBuilder, x: ScalarExpression, y: ScalarExpression) -> ScalarExpression:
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


def sign(e: ScalarBuilder, x: ScalarExpression) -> ScalarExpression:
    otherwise = e("where", e("equal", x, 0), 0, x)
    if x.dtype.kind != "u":
        otherwise = e("where", e("less", x, 0), -1, otherwise)
    return e("where", e("greater", x, 0), 1, otherwise)


def logaddexp(e: ScalarBuilder, x: ScalarExpression, y: ScalarExpression) -> ScalarExpression:
    gap = e("where", e("equal", x, y), 0, e("subtract", x, y))
    return e("add", e("maximum", x, y), e("log1p", e("exp", e("negative", e("abs", gap)))))


def _integer_divmod(
    e: ScalarBuilder, x: ScalarExpression, y: ScalarExpression
) -> tuple[ScalarExpression, ScalarExpression]:
    """Both are 0 for a divisor of 0. The processor would trap on that, and may on -1."""
    trivial = e("equal", e("abs", y), 1)
    divisor = e("where", e("or", trivial, e("equal", y, 0)), 1, y)
    quotient = e("divide", x, divisor)
    rest = e("subtract", x, e("multiply", quotient, divisor))
    opposed = e("and", e("not_equal", rest, 0), e("xor", e("less", rest, 0), e("less", y, 0)))
    quotient = e("where", opposed, e("subtract", quotient, 1), quotient)
    quotient = e("where", e("equal", divisor, 1), e("multiply", x, y), quotient)
    return quotient, e("where", opposed, e("add", rest, y), rest)


def remainder(e: ScalarBuilder, x: ScalarExpression, y: ScalarExpression) -> ScalarExpression:
    if x.dtype.kind != "f":
        return _integer_divmod(e, x, y)[1]
    rest = e("fmod", x, y)
    opposed = e("xor", e("less", rest, 0), e("less", y, 0))
    signed = e("where", opposed, e("add", rest, y), rest)
    return e("where", e("equal", rest, 0), e("copysign", 0, y), signed)


def floor_divide(e: ScalarBuilder, x: ScalarExpression, y: ScalarExpression) -> ScalarExpression:
    """NumPy's steps, which keep it consistent with the remainder; the standard's for infinity."""
    if x.dtype.kind != "f":
        return _integer_divmod(e, x, y)[0]
    rest, quotient = e("fmod", x, y), e("divide", x, y)
    exact = e("divide", e("subtract", x, rest), y)
    opposed = e("and", e("not_equal", rest, 0), e("xor", e("less", rest, 0), e("less", y, 0)))
    exact = e("where", opposed, e("subtract", exact, 1), exact)
    whole = e("floor", exact)
    whole = e("where", e("greater", e("subtract", exact, whole), 0.5), e("add", whole, 1), whole)
    whole = e("where", e("equal", exact, 0), e("copysign", 0, quotient), whole)
    infinite = e("equal", e("maximum", e("abs", x), e("abs", y)), math.inf)
    return e("where", e("or", infinite, e("equal", y, 0)), quotient, whole)


def direction(e: ScalarBuilder, x: ScalarExpression, y: ScalarExpression) -> ScalarExpression:
    radius = e("hypot", x, y)
    return e("divide", x, e("where", e("equal", radius, 0), 1, radius))
