"""Trigonometric functions and their inverses.

sin, cos and tan write |x| = k pi / 2 + r with |r| <= pi / 4. They start with the same
instructions, so a kernel that needs several computes the reduction and the polynomials once.
"""

from __future__ import annotations

from fractions import Fraction
from math import inf

from arraygrad._compiler.targets.llvm.vector_math import fits
from arraygrad._compiler.targets.llvm.vector_math.vectors import (
    FORMATS,
    Vector,
    copysign,
    leading,
    muladd,
    ordered_sum,
    polynomial,
    select,
    with_library_lanes,
)

_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")
# Up to here k has at most 22 bits, so its products with the leading parts of pi / 2 are exact.
_REDUCTION_LIMIT = 6.5e6
_SHIFTER = 1.5 * 2.0**52


def _reduce(x: Vector) -> tuple[Vector, Vector, Vector | None]:
    """Return integers whose low bits are k, r as doubles, and r's error if `x` is double."""
    size = abs(x).to("double")
    shifted = muladd(size, float(1 / _HALF_PI), _SHIFTER)
    k = shifted - _SHIFTER
    if x.element == "float":
        first, second = FORMATS["double"].split(_HALF_PI, 30)
        return shifted.bits(), muladd(k, -second, muladd(k, -first, size)), None
    first, second, third, fourth = x.format.split(_HALF_PI, 30, 53, 84)
    exact = muladd(k, -second, muladd(k, -first, size))
    r = muladd(k, -third, exact)
    return shifted.bits(), r, muladd(k, -fourth, muladd(k, -third, exact - r))


def _tails(r: Vector, error: Vector | None, accuracy: str) -> tuple[Vector, Vector, Vector]:
    """Return sin(r + error) - r, and cos(r + error) as a head and a tail."""
    square = r * r
    sine = polynomial(square, fits.SIN, accuracy)
    cosine = polynomial(square, fits.COS, accuracy)
    head, lost = ordered_sum(1.0, square * -0.5)
    if error is None:
        return r * square * sine, head, muladd(square * square, cosine, lost)
    sine_tail = muladd(r * square, sine, error * head)
    return sine_tail, head, muladd(square * square, cosine, muladd(-r, error, lost))


def _sign_of(x: Vector) -> Vector:
    return x.bits() & (1 << (x.format.size - 1))


def _quarter_turns(x: Vector, extra: int) -> Vector:
    """Return the bits of sin(|x| + extra pi / 2)."""
    k, r, error = _reduce(x)
    if x.element == "float":
        k, r = k.low_half(), r.to("float")
    square = r * r
    sine = polynomial(square, fits.SIN)
    cosine = muladd(polynomial(square, fits.COS), square, -0.5)
    if error is None:
        sine, cosine = muladd(r * square, sine, r), muladd(square, cosine, 1.0)
    else:
        sine = r + muladd(r * square, sine, error)
        cosine = muladd(square, cosine, -r * error) + 1.0
    top = x.format.size - 1
    odd = (k << top) < 0
    value = select(odd, sine, cosine) if extra else select(odd, cosine, sine)
    return value.bits() ^ (((k + extra if extra else k) << (top - 1)) & (1 << top))


def _with_huge_lanes(name: str, x: Vector, bits: Vector) -> Vector:
    return with_library_lanes(name, x, abs(x) > _REDUCTION_LIMIT, bits.floats())


def sin(x: Vector) -> Vector:
    return _with_huge_lanes("sin", x, _quarter_turns(x, 0) ^ _sign_of(x))


def cos(x: Vector) -> Vector:
    return _with_huge_lanes("cos", x, _quarter_turns(x, 1))


def tan(x: Vector) -> Vector:
    k, r, error = _reduce(x)
    sine_tail, cosine_head, cosine_tail = _tails(r, error, x.element)
    sine, sine_error = ordered_sum(r, sine_tail)
    cosine, cosine_error = ordered_sum(cosine_head, cosine_tail)
    odd = (k << 63) < 0
    top, bottom = select(odd, -cosine, sine), select(odd, sine, cosine)
    if error is None:
        value = (top / bottom).to("float")
    else:
        # Long division: a short first quotient leaves a remainder that is computed exactly.
        reciprocal = 1.0 / bottom
        quotient, head = leading(top * reciprocal), leading(bottom)
        bottom_rest = (bottom - head) + select(odd, sine_error, cosine_error)
        remainder = muladd(-quotient, head, top) + select(odd, -cosine_error, sine_error)
        value = muladd(muladd(-quotient, bottom_rest, remainder), reciprocal, quotient)
    return _with_huge_lanes("tan", x, value.bits() ^ _sign_of(x))


def _angle(rise: Vector, run: Vector, backwards: Vector | None) -> Vector:
    """Return the angle of (run, rise), or of (-run, rise) where `backwards`.

    Neither is negative, they are not both zero or both infinite, and if they are within a factor
    of two their sum is finite. The angle is a multiple of pi / 4 plus atan(z) with |z| <= 1 / 2.
    """
    steep = rise > run
    small, large = select(steep, run, rise), select(steep, rise, run)
    diagonal = small + small > large
    z = select(diagonal, small - large, small) / select(diagonal, small + large, large)
    eighths = select(diagonal, 1.0, select(steep, 2.0, z.like(0.0)))
    mirrored = steep
    if backwards is not None:
        eighths = select(backwards, 4.0 - eighths, eighths)
        mirrored = steep ^ backwards
    z = select(mirrored, -z, z)
    square = z * z
    high, low = z.format.split(_HALF_PI / 2, z.format.fraction_bits - 2)
    tail = muladd(z * square, polynomial(square, fits.ATAN), eighths * low)
    return muladd(eighths, high, z) + tail


def atan(x: Vector) -> Vector:
    return copysign(_angle(abs(x), x.like(1.0), None), x)


def atan2(y: Vector, x: Vector) -> Vector:
    rise, run = abs(y), abs(x)
    both_infinite = rise.equals(inf) & run.equals(inf)
    run = select(rise.equals(0.0) & run.equals(0.0), 1.0, run)
    shrink = select((rise > 1.0) & (run > 1.0), 0.25, x.like(1.0))
    rise, run = (select(both_infinite, 1.0, side * shrink) for side in (rise, run))
    return copysign(_angle(rise, run, x.bits() < 0), y)
