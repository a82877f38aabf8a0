"""Exponential, trigonometric and elliptic integrals, and the dilogarithm."""

import math

from arraygrad._core.value import Value
from arraygrad._ops import elementwise as ew
from arraygrad._ops import logic, trigonometric
from arraygrad._ops.elementwise import exp, where
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import NO_DERIVATIVE, Elementwise
from arraygrad._ops.special.declaration import from_composite, from_library
from arraygrad._ops.special.elementary import sinc
from arraygrad._ops.special.series import BERNOULLI, polynomial

#: The series in m of the complete elliptic integral of the first kind.
_ELLIPK = tuple(math.pi / 2 * (math.comb(2 * k, k) / 4**k) ** 2 for k in range(34))
_ELLIPK_SLOPE = tuple(k * c for k, c in enumerate(_ELLIPK))[1:]
_ELLIPE_SLOPE = tuple(k * c / (1 - 2 * k) for k, c in enumerate(_ELLIPK))[1:]
_SPENCE = (1.0, *(b / math.factorial(2 * k + 1) for k, b in enumerate(BERNOULLI, 1)))
_SPENCE_SLOPE = tuple(-1 / (k + 1) for k in range(32))


def _on_domain(slope: Value, out: Value) -> Value:
    """A formula for the slope may go on where the function does not."""
    return where(logic.isnan(out), out, slope)


exp1 = from_library(
    "exp1", lambda t, x, out: scale(t, _on_domain(-exp(-x) / x, out)), takes_complex=True
)
expi = from_library("expi", lambda t, x: scale(t, exp(x) / x), takes_complex=True)


sici = (
    from_library("sici", lambda t, x: scale(t, sinc(x / math.pi)), part=0),
    from_library("sici", lambda t, x: scale(t, trigonometric.cos(x) / x), part=1),
)


def _expn_slope(n: Value, x: Value) -> Value:
    return -where(n < 1, exp(-x) * (1 + 1 / x) / x, expn(n - 1, x))


expn: Elementwise = from_library(
    "expn", NO_DERIVATIVE, lambda t, x, y, out: scale(t, _on_domain(_expn_slope(x, y), out))
)


def _by_means(complement: Value) -> tuple[Value, Value]:
    """Both complete elliptic integrals for ``1 - m``, by the arithmetic-geometric mean."""
    a, b, deficit = 1.0, ew.sqrt(complement), (1 - complement) / 2
    for k in range(13):  # Enough for the smallest positive double.
        deficit = deficit + 2.0**k * ew.square((a - b) / 2)
        a, b = (a + b) / 2, ew.sqrt(a * b)
    first = math.pi / (2 * a)
    at_pole = complement == 0
    return where(at_pole, math.inf, first), where(at_pole, 1.0, first * (1 - deficit))


def _ellipk_slope(m: Value, complement: Value, out: Value) -> Value:
    far = (_ellipem1(complement) / complement - out) / (2 * m)
    return where(ew.abs(m) < 0.25, polynomial(m, _ELLIPK_SLOPE), where(complement == 0, out, far))


def _ellipe_slope(m: Value, complement: Value, out: Value) -> Value:
    far = (out - ellipkm1(complement)) / (2 * m)
    return where(ew.abs(m) < 0.25, polynomial(m, _ELLIPE_SLOPE), far)


ellipk: Elementwise = from_library(
    "ellipk",
    lambda t, x, out: scale(t, _ellipk_slope(x, 1 - x, out)),
    composite=lambda m: _by_means(1 - m)[0],
)
ellipkm1: Elementwise = from_library(
    "ellipkm1",
    lambda t, x, out: scale(t, -_ellipk_slope(1 - x, x, out)),
    composite=lambda complement: _by_means(complement)[0],
)
ellipe: Elementwise = from_library(
    "ellipe",
    lambda t, x, out: scale(t, _ellipe_slope(x, 1 - x, out)),
    composite=lambda m: _by_means(1 - m)[1],
)
#: ``ellipe(1 - x)``, whose slope needs all the digits of a small `x`.
_ellipem1: Elementwise = from_composite(
    "ellipem1", lambda x: ellipe(1 - x), lambda t, x, out: scale(t, -_ellipe_slope(1 - x, x, out))
)


def _spence_slope(z: Value) -> Value:
    return where(ew.abs(1 - z) < 0.25, polynomial(1 - z, _SPENCE_SLOPE), ew.log(z) / (1 - z))


def _spence_by_series(z: Value) -> Value:
    """Inversion and reflection bring `z` into ``[1/2, 1]``, where a series in its log is short."""
    inner = where(z > 1, 1 / z, z)
    u = where(inner < 0.5, -ew.log1p(-inner), ew.abs(ew.log(z)))
    series = u * (polynomial(u * u, _SPENCE) - u / 4)
    value = where(inner < 0.5, math.pi**2 / 6 + scale(u, ew.log(inner)) - series, series)
    return where(z > 1, -value - ew.square(ew.log(z)) / 2, value)


spence = from_library(
    "spence",
    lambda t, x: scale(t, _spence_slope(x)),
    composite=_spence_by_series,
    takes_complex=True,
)
