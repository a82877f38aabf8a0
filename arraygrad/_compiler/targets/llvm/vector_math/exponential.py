"""The exponential and the functions that are built on it.

All of them write x = k log(2) + r with an integer k and |r| <= log(2) / 2.
"""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from arraygrad._compiler.targets.llvm.vector_math import fits
from arraygrad._compiler.targets.llvm.vector_math.vectors import (
    FORMATS,
    Vector,
    at_most,
    clamp,
    copysign,
    leading,
    muladd,
    ordered_sum,
    polynomial,
    select,
)

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
# The first part is short enough that its product with any exponent is exact.
LN2_PARTS = {"float": FORMATS["float"].split(LN2, 16), "double": FORMATS["double"].split(LN2, 42)}
# Far past overflow and underflow, while 2**(k / 2) is still a normal number.
EXP_LIMIT = {"float": 170.0, "double": 1400.0}


class _Reduced(NamedTuple):
    """An argument as k log(2) + exact - k LN2_PARTS[1]."""

    k: Vector
    exact: Vector
    # A float whose lowest bits hold k plus the offset that was asked for.
    shifted: Vector

    def remainder(self) -> Vector:
        return self.less_low_part(self.exact)

    def less_low_part(self, value: Vector) -> Vector:
        return muladd(self.k, -LN2_PARTS[value.element][1], value)

    def power(self) -> Vector:
        """Return the float whose exponent field is k plus the offset."""
        return (self.shifted.bits() << self.k.format.fraction_bits).floats()

    def scale(self, value: Vector) -> Vector:
        """Multiply by two powers whose exponent fields add up to k plus the offset.

        Only the second product can round, so subnormal results and overflow come out right.
        """
        bits, shift = self.shifted.bits(), value.format.fraction_bits
        first = (bits >> 1) << shift
        return value * first.floats() * ((bits << shift) - first).floats()


def _shifter(x: Vector, offset: int) -> float:
    """Return a number so large that adding it rounds to an integer."""
    return 1.5 * 2.0**x.format.fraction_bits + offset


def _reduce(x: Vector, offset: int, exact_part: Vector | None = None) -> _Reduced:
    shifter = _shifter(x, offset)
    shifted = muladd(x, float(1 / LN2), shifter)
    k = shifted - shifter
    return _Reduced(k, muladd(k, -LN2_PARTS[x.element][0], exact_part or x), shifted)


def exp_in_range(x: Vector, accuracy: str | None = None) -> Vector:
    """Return exp(x) for |x| <= EXP_LIMIT, as accurate as the type `accuracy` needs."""
    reduced = _reduce(x, 2 * x.format.bias)
    r = reduced.remainder()
    if accuracy is not None:
        return reduced.scale(muladd(r * r, polynomial(r, fits.EXPM1, accuracy), r) + 1.0)
    return reduced.scale(muladd(r * r, polynomial(r, fits.EXP), r) + 1.0)


def exp(x: Vector) -> Vector:
    return exp_in_range(clamp(x, EXP_LIMIT[x.element]))


def _exp_of_sum(high: Vector, low: Vector) -> tuple[_Reduced, Vector]:
    """Return the reduction of high + low, and exp(r) with little more than one rounding."""
    reduced = _reduce(high + low, 2 * high.format.bias, high)
    low = reduced.less_low_part(low)
    r = reduced.exact + low
    head, error = ordered_sum(1.0, reduced.exact)
    return reduced, head + muladd(r * r, polynomial(r, fits.EXPM1), low + error)


def exp_of_sum(high: Vector, low: Vector) -> Vector:
    """Return exp(high + low) without rounding the sum, for |high| <= EXP_LIMIT."""
    reduced, value = _exp_of_sum(high, low)
    return reduced.scale(value)


def expm1(x: Vector) -> Vector:
    layout = x.format
    floor = -(layout.fraction_bits + 4) * float(LN2)
    inside = at_most(select(x < floor, floor, x), (layout.bias + 1.4) * float(LN2))
    reduced = _reduce(inside, layout.bias - 1)
    r = reduced.remainder()
    tail = reduced.less_low_part(r * r * polynomial(r, fits.EXPM1))
    # Half the result is computed, because 2**k may overflow where the result does not.
    half = reduced.power()
    result = muladd(half, tail, muladd(half, reduced.exact, half - 0.5)) * 2.0
    return select(abs(x) < 2.0 ** -(layout.fraction_bits + 2), x, result)


def logistic(x: Vector) -> Vector:
    decay = exp_in_range(-at_most(abs(x), EXP_LIMIT[x.element]))
    numerator = select(x < 0.0, decay, x.like(1.0))
    estimate = numerator / (decay + 1.0)
    # One Newton step takes back the rounding of 1 + decay; a rough reciprocal is enough.
    residual = muladd(-estimate, decay, numerator - estimate)
    return muladd(residual, muladd(decay, -0.5, 1.0), estimate)


def _tanh_of_magnitude(x: Vector) -> tuple[Vector, Vector]:
    """Return tanh(|x|), and exp(-2 |x|) * 2**size, which is never subnormal.

    tanh and sech2 both start with exactly these instructions, so a kernel computes them once.
    """
    layout = x.format
    limit = (layout.bias + layout.size - 2) * float(LN2) / 2
    reduced = _reduce(at_most(abs(x), limit) * -2.0, layout.bias + layout.size)
    r = reduced.remainder()
    growth = muladd(r * r, polynomial(r, fits.EXPM1), r)
    lifted = reduced.power()
    power = lifted * 2.0**-layout.size
    # With exp(-2 |x|) = power + rest, tanh is (1 - power - rest) / (1 + power + rest).
    rest = power * growth
    complement = 1.0 - power
    reciprocal = 1.0 / ((power + 1.0) + rest)
    estimate = (complement - rest) * reciprocal
    # One Newton step, whose residual cancels almost without rounding.
    residual = muladd(estimate, complement, muladd(estimate, -2.0, complement))
    residual = muladd(-estimate, rest, residual - rest)
    return muladd(residual, reciprocal, estimate), muladd(lifted, growth, lifted)


def tanh(x: Vector) -> Vector:
    return copysign(_tanh_of_magnitude(x)[0], x)


def sech2(x: Vector) -> Vector:
    # exp(-2 |x|) (1 + tanh |x|)**2 does not cancel in the tails, as 1 - tanh(x)**2 would.
    t, decay = _tanh_of_magnitude(x)
    return muladd(decay, muladd(t, t, t + t), decay) * 2.0**-x.format.size


def _hyperbolic(x: Vector, odd: bool) -> Vector:
    """Return sinh(|x|) or cosh(x) by the addition theorem for k log(2) + r."""
    layout = x.format
    offset = 2 * layout.bias - 1
    reduced = _reduce(at_most(abs(x), EXP_LIMIT[x.element]), offset)
    r = reduced.remainder()
    square = r * r
    cosh_tail = square * polynomial(square, fits.COSH)
    sinh_tail = reduced.less_low_part(r * square * polynomial(square, fits.SINH))
    # sinh and cosh of k log(2) are 2**(k - 1) (1 -+ 4**-k).
    capped = at_most(reduced.shifted, _shifter(x, offset) + layout.size // 2).bits()
    one = (layout.bias + 2 * offset) << layout.fraction_bits
    small = (one - (capped << (layout.fraction_bits + 1))).floats()
    own, other = (1.0 - small, small + 1.0) if odd else (small + 1.0, 1.0 - small)
    tail = muladd(own, cosh_tail, other * sinh_tail)
    if odd:
        return reduced.scale(own + muladd(other, reduced.exact, tail))
    return reduced.scale(muladd(other, reduced.exact, tail + small) + 1.0)


def sinh(x: Vector) -> Vector:
    return copysign(_hyperbolic(x, odd=True), x)


def cosh(x: Vector) -> Vector:
    return _hyperbolic(x, odd=False)


def erf(x: Vector) -> Vector:
    size = at_most(abs(x), fits.ERF_END[x.element])
    near = muladd(size, polynomial(size * size, fits.ERF_NEAR), size)
    reduced = _reduce(polynomial(size - 1.0, fits.ERF_FAR), x.format.bias)
    r = reduced.remainder()
    power = reduced.power()
    far = 1.0 - muladd(power, muladd(r * r, polynomial(r, fits.EXP), r), power)
    return copysign(select(size > 1.0, far, near), x)


def erfc(x: Vector) -> Vector:
    size = at_most(abs(x), fits.ERFC_END[x.element])
    head = leading(size)
    reduced, gaussian = _exp_of_sum(-head * head, (head - size) * (head + size))
    v = size / (size + 4.0)
    excess = v * polynomial(v - 0.5, fits.ERFC)
    tail = reduced.scale(muladd(gaussian, excess, gaussian) / muladd(size, 2.0, 1.0))
    return select(x < 0.0, 2.0 - tail, tail)
