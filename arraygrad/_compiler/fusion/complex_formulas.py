"""Complex functions in terms of real and imaginary parts, with NumPy's special values."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from arraygrad._compiler.fusion.terms import Term, apply, where


class Pair(NamedTuple):
    real: Term
    imag: Term


def _is_finite(x: Term) -> Term:
    return abs(x) < math.inf


def _is_infinite(x: Term) -> Term:
    return abs(x).equals(math.inf)


def _is_zero(z: Pair) -> Term:
    return z.real.equals(0) & z.imag.equals(0)


def _zero_where(condition: Term, z: Pair) -> Pair:
    return Pair(where(condition, 0, z.real), where(condition, 0, z.imag))


def _limits(z: Pair) -> Any:
    return np.finfo(z.real.value.dtype)


def multiply(a: Pair, b: Pair) -> Pair:
    return Pair(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _guarded_product(a: Pair, b: Pair) -> Pair:
    return _zero_where(_is_zero(a) | _is_zero(b), multiply(a, b))


def divide(a: Pair, b: Pair) -> Pair:
    """Smith's method, which squares nothing."""
    flat = abs(b.real) >= abs(b.imag)
    large, small = where(flat, b.real, b.imag), where(flat, b.imag, b.real)
    first, second = where(flat, a.real, a.imag), where(flat, a.imag, a.real)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    imag = where(flat, second - first * ratio, first * ratio - second)
    by_zero = _is_zero(b)
    return Pair(
        where(by_zero, a.real * math.inf, (first + second * ratio) * scale),
        where(by_zero, a.imag * math.inf, imag * scale),
    )


def reciprocal(z: Pair) -> Pair:
    flat = abs(z.imag) <= abs(z.real)
    large, small = where(flat, z.real, z.imag), where(flat, z.imag, z.real)
    ratio = small / large
    size = large + small * ratio
    return Pair(where(flat, 1, ratio) / size, -where(flat, ratio, 1) / size)


def magnitude(z: Pair) -> Term:
    return apply("hypot", *z)


def sign(z: Pair) -> Pair:
    size = magnitude(z)
    real, imag = _is_infinite(z.real), _is_infinite(z.imag)

    def part(x: Term, own: Term, other: Term) -> Term:
        at_infinity = where(own, where(other, math.nan, apply("copysign", 1, x)), 0)
        return where(own | other, at_infinity, where(size.equals(0), 0, x / size))

    return Pair(part(z.real, real, imag), part(z.imag, imag, real))


def turn(growth: Term, angle: Term) -> Pair:
    """The exponential, given the real one of its real part, which is 1 or NaN."""
    sine = where(angle.equals(0), angle, growth * apply("sin", angle))
    return Pair(growth * apply("cos", angle), sine)


def _in_two_factors(x: Term, limit: float) -> tuple[Term, Term]:
    """``exp(x)`` as an exponent and a factor: a product with it may be in range if it is not."""
    large = x > limit
    shift = math.floor(limit)
    return where(large, x - shift, x), where(large, math.exp(shift), apply("copysign", 1, abs(x)))


def exp(z: Pair) -> Pair:
    x, y = z
    exponent, factor = _in_two_factors(x, math.log(_limits(z).max) - 1)
    growth = apply("exp", exponent)
    real, imag = factor * apply("cos", y) * growth, factor * apply("sin", y) * growth
    undirected = _is_infinite(x) & ~_is_finite(y)
    imag = where(undirected & (x < 0), 0, imag)
    return Pair(where(undirected, growth, real), where(y.equals(0), y, imag))


def _hyperbolic(z: Pair, *, odd: bool) -> Pair:
    x, y = z
    size, factor = _in_two_factors(abs(x), math.log(_limits(z).max) - 1)
    # Far out both are half the exponential, which the shifted argument has to keep to.
    large = factor > 1
    half = apply("exp", size) * 0.5
    sinh = apply("copysign", where(large, half, apply("sinh", size)), x)
    cosh = where(large, half, apply("cosh", size))
    first, second = (sinh, cosh) if odd else (cosh, sinh)
    real, imag = factor * apply("cos", y) * first, factor * apply("sin", y) * second
    real = where(_is_infinite(x) & ~_is_finite(y), first, real)
    imag = where(y.equals(0), y * apply("copysign", 1, second), imag)
    if odd:
        return Pair(where(x.equals(0) & ~_is_finite(y), x, real), imag)
    return Pair(real, where(x.equals(0) & ~_is_finite(y), x, imag))


def sin(z: Pair) -> Pair:
    real, imag = _hyperbolic(Pair(-z.imag, z.real), odd=True)
    return Pair(imag, -real)


def sqrt(z: Pair) -> Pair:
    x, y = z
    limits = _limits(z)
    size = apply("maximum", abs(x), abs(y))
    shrink = 2.0**-limits.nmant
    one = apply("copysign", 1, size)
    back = where(size > float(limits.max) / 4, 2, where(size < shrink**4, shrink, one))
    scale = 1 / (back * back)
    large = apply("sqrt", (abs(x) * scale + magnitude(Pair(x * scale, y * scale))) * 0.5) * back
    large = where(_is_infinite(y), math.inf, large)
    small = where(_is_infinite(y) | y.equals(0) & x.equals(0), abs(y), abs(y) / large * 0.5)
    left = x < 0
    return Pair(where(left, small, large), apply("copysign", where(left, large, small), y))


def _product_error(x: Term, square: Term, splitter: float) -> Term:
    """What rounding took from the `square` of `x`, by Dekker's method."""
    spread = x * splitter
    high = spread - (spread - x)
    low = x - high
    return high * high - square + 2 * high * low + low * low


def log(z: Pair) -> Pair:
    limits = _limits(z)
    large, small = (apply(op, abs(z.real), abs(z.imag)) for op in ("maximum", "minimum"))
    step = 2.0**limits.nmant
    one = apply("copysign", 1, large)
    scale = where(large > step, 1 / step, where(large < 1 / step, step, one))
    shift = where(scale > 1, -math.log(step), where(scale < 1, math.log(step), one - one))
    size = magnitude(Pair(z.real * scale, z.imag * scale))
    # Near the unit circle the logarithm of the rounded magnitude has no correct digit.
    splitter = 2.0 ** (limits.nmant // 2 + 1) + 1
    first, second = large * large, small * small
    total = first + second
    errors = _product_error(large, first, splitter) + _product_error(small, second, splitter)
    near = apply("log1p", total - 1 + (first - total + second + errors)) * 0.5
    real = where((total > 0.5) & (total < 2), near, apply("log", size) + shift)
    return Pair(real, apply("atan2", z.imag, z.real))


def integer_power(z: Pair, exponent: int) -> Pair:
    """For an exponent from 2 on."""
    result, factor = None, z
    for bit in reversed(f"{exponent:b}"):
        if bit == "1":
            result = factor if result is None else multiply(result, factor)
        factor = multiply(factor, factor)
    return _zero_where(_is_zero(z), result or z)


#: By the name of the primitive.
FORMULAS: dict[str, Callable[..., Pair | Term]] = {
    "abs": magnitude,
    "add": lambda a, b: Pair(a.real + b.real, a.imag + b.imag),
    "conj": lambda z: Pair(z.real, -z.imag),
    "cos": lambda z: _hyperbolic(Pair(-z.imag, z.real), odd=False),
    "cosh": lambda z: _hyperbolic(z, odd=False),
    "divide": divide,
    "equal": lambda a, b: a.real.equals(b.real) & a.imag.equals(b.imag),
    "exp": exp,
    "imag": lambda z: z.imag,
    "isfinite": lambda z: _is_finite(z.real) & _is_finite(z.imag),
    "isinf": lambda z: _is_infinite(z.real) | _is_infinite(z.imag),
    "isnan": lambda z: z.real.differs(z.real) | z.imag.differs(z.imag),
    "log": log,
    "multiply": multiply,
    "negative": lambda z: Pair(-z.real, -z.imag),
    "not_equal": lambda a, b: a.real.differs(b.real) | a.imag.differs(b.imag),
    "real": lambda z: z.real,
    "reciprocal": reciprocal,
    "scale": _guarded_product,
    "sign": sign,
    "sin": sin,
    "sinh": lambda z: _hyperbolic(z, odd=True),
    "sqrt": sqrt,
    "square": lambda z: multiply(z, z),
    "subtract": lambda a, b: Pair(a.real - b.real, a.imag - b.imag),
    "unscale": lambda t, divisor: _zero_where(_is_zero(t), divide(t, divisor)),
    "where": lambda flag, a, b: Pair(where(flag, a.real, b.real), where(flag, a.imag, b.imag)),
}
