"""The digamma function as scalar operations, which fuse."""

import math

from arraygrad._core.traits import ScalarBuilder, ScalarExpression

#: The coefficients of psi's asymptotic series in ``1 / z**2``, the highest first.
_ASYMPTOTIC = 1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12
#: The positive zero of psi is their sum. The first is exact in single precision.
_ZERO_PARTS = 1.4616321325302124, 1.4616321449683622 - 1.4616321325302124, 9.549995429965697e-17


def _psi_from_zero(e: ScalarBuilder, z: ScalarExpression) -> ScalarExpression:
    """Ten steps of the recurrence and then the series, each less what it gives at psi's zero.

    Every difference has the distance from that zero as a factor, so nothing cancels.
    """
    zero, far_zero = sum(_ZERO_PARTS), sum(_ZERO_PARTS) + 10

    def distance(z: ScalarExpression) -> ScalarExpression:
        for part in _ZERO_PARTS:
            z = e("subtract", z, part)
        return z

    logarithm = e("log1p", e("multiply", distance(z), 1 / far_zero))
    z = e("where", e("less", z, 1e18), z, e.constant(1e18, z.dtype))  # Its square stays finite.
    inverse = e("divide", 1, e("add", z, 10))
    series, quotient = e.constant(0, z.dtype), 0.0
    for coefficient in _ASYMPTOTIC:
        quotient = quotient / far_zero**2 + coefficient
        series = e("add", e("multiply", series, e("multiply", inverse, inverse)), quotient)
    series = e("multiply", series, e("add", inverse, 1 / far_zero))
    slope = e("multiply", e("add", series, 0.5), e("multiply", inverse, 1 / far_zero))
    for k in range(4, -1, -1):  # Each takes two steps with one division.
        low, high = e("add", z, k), e("add", z, 9 - k)
        both = e("add", e("multiply", high, 1 / (zero + k)), e("multiply", low, 1 / (zero + 9 - k)))
        slope = e("add", slope, e("divide", both, e("multiply", low, high)))
    return e("add", logarithm, e("multiply", distance(z), slope))


def psi_in_kernels(e: ScalarBuilder, x: ScalarExpression) -> ScalarExpression:
    is_left = e("less", x, 0)
    right = _psi_from_zero(e, e("where", is_left, e("subtract", 1, x), x))
    part = e("subtract", x, e("floor", e("add", x, 0.5)))
    # Near a half, the cotangent is the tangent of what is missing, which is exact.
    missing = e(
        "subtract",
        e("where", e("less", part, 0), e.constant(-0.5, x.dtype), e.constant(0.5, x.dtype)),
        part,
    )
    is_small = e("less", e("abs", part), 0.25)
    tangent = e("tan", e("multiply", e("where", is_small, part, missing), math.pi))
    cotangent = e("where", is_small, e("divide", 1, tangent), tangent)
    left = e("subtract", right, e("multiply", cotangent, math.pi))
    left = e("where", e("equal", part, 0), math.nan, left)
    at_pole = e("divide", -1, x)
    right = e("where", e("equal", x, math.inf), x, e("where", e("less", x, 1e-18), at_pole, right))
    return e("where", is_left, left, right)
