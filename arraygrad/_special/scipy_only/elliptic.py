"""Incomplete elliptic integrals, Carlson's symmetric ones, and Jacobi's elliptic functions."""

import math

from arraygrad._core.value import Value
from arraygrad._ops import elementwise as ew
from arraygrad._ops import trigonometric
from arraygrad._ops.elementwise import sqrt, where
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.special.series import polynomial
from arraygrad._special.scipy_only.declaration import like, offer_several, with_slopes

#: Ten duplications bring any doubles close, and each further one gains a factor of 16.
_DUPLICATIONS = 24
_ARCTANGENT = tuple((-1) ** k / (2 * k + 1) for k in range(17))


def _first_kind(x: Value, y: Value, z: Value) -> Value:
    for _ in range(_DUPLICATIONS):
        a, b, c = sqrt(x), sqrt(y), sqrt(z)
        shift = a * b + c * (a + b)
        x, y, z = (0.25 * (v + shift) for v in (x, y, z))
    return 1 / sqrt((x + y + z) / 3)


def _arctangent_ratio(e: Value) -> Value:
    """``atan(sqrt(e)) / sqrt(e)``, which is analytic at zero."""
    root = sqrt(ew.abs(e))
    far = where(e > 0, trigonometric.atan(root), trigonometric.atanh(root)) / root
    return where(ew.abs(e) < 0.1, polynomial(e, _ARCTANGENT), far)


def _third_kind(x: Value, y: Value, z: Value, p: Value | None = None) -> Value:
    """Without `p`, the integral of the second kind, in which it is `z`."""
    total, last = 0.0 * x, z if p is None else p
    for k in range(_DUPLICATIONS):
        a, b, c = sqrt(x), sqrt(y), sqrt(z)
        shift, root = a * b + c * (a + b), c if p is None else sqrt(last)
        term = 6 * 0.25**k / ((root + a) * (root + b) * (root + c))
        if p is not None:
            ratio = (root - a) / (root + a) * (root - b) / (root + b) * (root - c) / (root + c)
            term = term * _arctangent_ratio(ratio)
        total = total + term
        x, y, z, last = (0.25 * (v + shift) for v in (x, y, z, last))
    return total + 0.25**_DUPLICATIONS * ew.pow((x + y + z + 2 * last) / 5, -1.5)


def _completely_symmetric(x: Value, y: Value, z: Value) -> Value:
    x, y, z = where(x > z, z, x), y, where(x > z, x, z)
    y, z = where(y > z, z, y), where(y > z, y, z)
    return 0.5 * (z * _rf(x, y, z) - (x - z) * (y - z) * _rd(x, y, z) / 3 + sqrt(x / z) * sqrt(y))


_rf = like("elliprf", _first_kind)
_rd = like("elliprd", lambda x, y, z: _third_kind(x, y, z))
like("elliprj", lambda x, y, z, p: _third_kind(x, y, z, p))
like("elliprg", _completely_symmetric)
like("elliprc", lambda x, y: where(y < 0, sqrt(x / (x - y)) * _rf(x - y, -y, -y), _rf(x, y, y)))
like("agm", lambda a, b: ew.sign(a) * math.pi / (2 * _rf(0.0 * a, a * a, b * b)))


def _delta(phi: Value, m: Value) -> Value:
    return sqrt(1 - m * ew.square(trigonometric.sin(phi)))


def _in_parameter(phi: Value, m: Value, *, first_kind: bool) -> Value:
    """Half the integral of ``sin**2 / delta**3``, or for the second kind of ``sin**2 / delta``."""

    def part(cosine_squared: Value, delta_squared: Value) -> Value:
        one = 0.0 * m + 1
        return (
            _rd(cosine_squared, *((one, delta_squared) if first_kind else (delta_squared, one))) / 6
        )

    turns = ew.round(phi / math.pi)
    sine, cosine = trigonometric.sin(phi - math.pi * turns), trigonometric.cos(phi)
    whole = where(turns == 0, 0.0, 2 * turns * part(ew.floor(0.0 * m), 1 - m))
    return whole + sine * sine * sine * part(cosine * cosine, 1 - m * sine * sine)


with_slopes(
    "ellipkinc",
    lambda out, phi, m: 1 / _delta(phi, m),
    lambda out, phi, m: _in_parameter(phi, m, first_kind=True),
)
with_slopes(
    "ellipeinc",
    lambda out, phi, m: _delta(phi, m),
    lambda out, phi, m: -_in_parameter(phi, m, first_kind=False),
)


def _turning(u: Value, m: Value) -> Value:
    """The slope of the amplitude in the parameter."""
    return -_dn(u, m) * _in_parameter(_amplitude(u, m), m, first_kind=True)


_sn: Elementwise = with_slopes(
    "ellipj",
    lambda out, u, m: _cn(u, m) * _dn(u, m),
    lambda out, u, m: _cn(u, m) * _turning(u, m),
    part=0,
)
_cn: Elementwise = with_slopes(
    "ellipj",
    lambda out, u, m: -_sn(u, m) * _dn(u, m),
    lambda out, u, m: -_sn(u, m) * _turning(u, m),
    part=1,
)
_dn: Elementwise = with_slopes(
    "ellipj",
    lambda out, u, m: -m * _sn(u, m) * _cn(u, m),
    lambda out, u, m: -_sn(u, m) * (0.5 * _sn(u, m) + m * _cn(u, m) * _turning(u, m)) / out,
    part=2,
)
_amplitude: Elementwise = with_slopes(
    "ellipj", lambda out, u, m: _dn(u, m), lambda out, u, m: _turning(u, m), part=3
)
offer_several("ellipj", _sn, _cn, _dn, _amplitude)
