"""Logarithms and powers.

All of them write x = 2**k (1 + f) with 1 + f between sqrt(1 / 2) and sqrt(2), and use
log(1 + f) = 2 atanh(s) for s = f / (2 + f).
"""

from __future__ import annotations

from fractions import Fraction
from math import inf, nan, sqrt

from arraygrad._compiler.targets.llvm.vector_math import fits
from arraygrad._compiler.targets.llvm.vector_math.exponential import (
    EXP_LIMIT,
    LN2,
    LN2_PARTS,
    exp_in_range,
    exp_of_sum,
)
from arraygrad._compiler.targets.llvm.vector_math.vectors import (
    Vector,
    clamp,
    copysign,
    leading,
    muladd,
    ordered_sum,
    polynomial,
    select,
)

_LN10 = Fraction("2.302585092994045684017991454684364207601101488628772976033328")


def _decompose(x: Vector, subnormals: bool = True) -> tuple[Vector, Vector]:
    """Return k and f for a positive, finite `x`."""
    layout = x.format
    shift = layout.fraction_bits
    # Writing the exponent into the low bits of 2**shift converts it on any processor.
    origin = x.like(2.0**shift + layout.bias)
    if subnormals:
        tiny = x < 2.0 ** (1 - layout.bias)
        x = select(tiny, x * 2.0**shift, x)
        origin = select(tiny, 2.0**shift + layout.bias + shift, origin)
    lowest = layout.bits(sqrt(0.5))
    moved = x.bits() + (layout.bits(1.0) - lowest)
    k = ((moved >> shift) | layout.bits(2.0**shift)).floats() - origin
    return k, ((moved & ((1 << shift) - 1)) + lowest).floats() - 1.0


def _shortfall(f: Vector) -> tuple[Vector, Vector]:
    """Return two factors whose product is log(1 + f) - f."""
    s = f / (f + 2.0)
    square = s * s
    return s, muladd(square, polynomial(square, fits.LOG), -f)


def _with_edges(x: Vector, result: Vector) -> Vector:
    """Give the logarithm its values at zero, infinity, NaN and negative numbers."""
    not_positive = select(x.equals(0.0), -inf, x.like(nan))
    return select(x > 0.0, select(x.equals(inf), inf, result), not_positive)


def log(x: Vector) -> Vector:
    k, f = _decompose(x)
    high, low = LN2_PARTS[x.element]
    return _with_edges(x, muladd(k, high, f) + muladd(*_shortfall(f), k * low))


def log1p(x: Vector) -> Vector:
    rounded = x + 1.0
    k, f = _decompose(rounded, subnormals=False)
    unscaled = k.equals(0.0)
    lost = select(unscaled, 0.0, (x - (rounded - 1.0)) / rounded)
    f = select(unscaled, x, f)
    high, low = LN2_PARTS[x.element]
    result = muladd(k, high, f) + muladd(*_shortfall(f), muladd(k, low, lost))
    return _with_edges(rounded, copysign(result, x))


def _log_to_base(x: Vector, log_of_base: Fraction) -> Vector:
    """Carry enough extra bits that whole powers of the base give whole numbers."""
    layout = x.format
    k, f = _decompose(x)
    factor = 1 / log_of_base
    factor_high, factor_low = layout.split(factor, layout.fraction_bits // 2)
    step_high, step_low = layout.split(LN2 * factor, layout.fraction_bits - 11)
    head = leading(f)
    rest = muladd(*_shortfall(f), f - head)
    total, error = ordered_sum(k * step_high, head * factor_high)
    error = muladd(head, factor_low, muladd(k, step_low, error) if step_low else error)
    return _with_edges(x, total + muladd(rest, float(factor), error))


def log2(x: Vector) -> Vector:
    return _log_to_base(x, LN2)


def log10(x: Vector) -> Vector:
    return _log_to_base(x, _LN10)


def _extended_log(x: Vector) -> tuple[Vector, Vector]:
    """Return the logarithm of positive doubles as a sum with about 64 correct bits."""
    k, f = _decompose(x)
    # s has so few bits that its cube is exact. atanh(rest) is what atanh(s) leaves over.
    s = leading(f / (f + 2.0), 17)
    f_head = leading(f)
    residual = muladd(-s, f - f_head, muladd(-s, f_head, muladd(s, -2.0, f)))
    rest = residual / muladd(-s, f, f + 2.0)
    square = s * s
    cube = square * s
    cube_head = leading(cube)
    third_high, third_low = x.format.split(Fraction(2, 3), 26)
    high, low = LN2_PARTS["double"]
    total, first_error = ordered_sum(k * high, s + s)
    total, second_error = ordered_sum(total, cube_head * third_high)
    small = muladd(cube - cube_head, third_high, muladd(cube, third_low, k * low))
    small = muladd(rest, muladd(rest * rest, 2 / 3, 2.0), small + (first_error + second_error))
    total, error = ordered_sum(total, cube * square * polynomial(square, fits.POW_LOG))
    return ordered_sum(total, small + error)


def _positive_double_power(x: Vector, y: Vector) -> Vector:
    high, low = _extended_log(x)
    head, y_head = leading(high), leading(y)
    product = head * y_head
    rest = muladd(y, (high - head) + low, (y - y_head) * head)
    limit = EXP_LIMIT["double"]
    return exp_of_sum(clamp(product, limit), select(abs(product) > limit, 0.0, rest))


def _positive_float_power(x: Vector, y: Vector) -> Vector:
    """Work in double precision, with polynomials that are only as long as floats need."""
    k, f = _decompose(x)
    k, f = k.to("double"), f.to("double")
    s = f / (f + 2.0)
    square = s * s
    series = muladd(polynomial(square, fits.POW_LOG, "float"), square, 2 / 3)
    logarithm = muladd(k, float(LN2), s * muladd(series, square, 2.0))
    product = clamp(logarithm * y.to("double"), EXP_LIMIT["float"])
    return exp_in_range(product, accuracy="float").to("float")


def _is_whole(size: Vector) -> Vector:
    large = 2.0**size.format.fraction_bits
    return ((size + large) - large).equals(size) | (size > large)


def power(x: Vector, y: Vector) -> Vector:
    size = abs(x)
    # Any exponent this large is even, and overflows or underflows unless |x| is one.
    bounded = clamp(y, 2.0**70)
    compute = _positive_double_power if x.element == "double" else _positive_float_power
    result = compute(size, bounded)
    whole = _is_whole(abs(bounded))
    result = select((x < 0.0) & ~whole, nan, result)
    zero = size.equals(0.0)
    result = select(zero | size.equals(inf), select(zero ^ (y < 0.0), 0.0, x.like(inf)), result)
    result = select(whole & ~_is_whole(abs(bounded) * 0.5), copysign(result, x), result)
    result = select(x.either_is_nan(y), nan, result)
    return select(x.equals(1.0) | y.equals(0.0), 1.0, result)
