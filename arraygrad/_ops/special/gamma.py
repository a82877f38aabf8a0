"""The gamma function, its logarithmic derivatives and its quotients."""

import math

import numpy as np

from arraygrad._core.value import Boxed, Value, ValueLike, is_complex, unbox
from arraygrad._ops import elementwise as ew
from arraygrad._ops import logic
from arraygrad._ops.elementwise import exp, log, log1p, where
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import NO_DERIVATIVE, UNFUSED, Elementwise
from arraygrad._ops.special.declaration import from_composite, from_library, library_value
from arraygrad._ops.special.differences import by_differences
from arraygrad._ops.special.elementary import cospi, sinpi
from arraygrad._ops.special.psi_kernel import psi_in_kernels
from arraygrad._ops.special.series import BERNOULLI, is_double, polynomial

_STIRLING = tuple(b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1))
#: From here on Stirling's series, and those of its derivatives, are exact to rounding.
STIRLING_FROM = 12

gammaln: Elementwise = from_library(
    "gammaln",
    lambda t, x: scale(t, psi(x)),
    expansion=lambda e, x: e("where", e("equal", x, -math.inf), x, e("lgamma", x)),
    prefix="",
)
loggamma = from_library(
    "loggamma",
    lambda t, x, out: scale(t, where(logic.isnan(out), out, psi(x))),
    composite=lambda x: where(x < 0, math.nan, gammaln(x)),
    takes_complex=True,
)


psi: Elementwise = from_library(
    "psi", lambda t, x: scale(t, polygamma(1, x)), takes_complex=True, expansion=psi_in_kernels
)


def _zeta_by_reflection(s: Value, q: Value) -> Value:
    """For negative `q` and whole `s`, the terms left of zero are a difference of two tails."""
    part = where(q < 0, q - ew.floor(q), q)
    right = library_value("zeta", s, part)
    left = library_value("zeta", s, 1 - part) - library_value("zeta", s, 1 - q)
    return where(q < 0, where(s == ew.floor(s), right + cospi(s) * left, math.nan), right)


#: Hurwitz's zeta function.
zeta: Elementwise = from_library(
    "zeta",
    by_differences("zeta", 0),
    lambda t, x, y: scale(t, -x * zeta(x + 1, y)),
    composite=_zeta_by_reflection,
)


def _of_whole_order(s: float, q: Value) -> Value:
    """`zeta`. SciPy adds up the terms left of zero one by one, so many become two tails."""
    is_far = ew.floor(q) < -1000
    near = where(is_far, q - ew.floor(q), q)
    left = zeta(s, where(is_far, 1 - near, 1.0)) - zeta(s, where(is_far, 1 - q, 1.0))
    return zeta(s, near) + (-1) ** s * left


zetac = from_library("zetac", by_differences("zetac", 0))


#: Only whole orders have a meaning, so nothing has a slope in one.
polygamma_order = Elementwise(
    "polygamma_order",
    np.positive,
    NO_DERIVATIVE,
    portable=lambda backend, n: backend.xp.positive(n),
    traits=UNFUSED,
)


def polygamma(order: int, x: Value) -> Value:
    if not order:
        return psi(x)
    return (-1) ** (order + 1) * math.gamma(order + 1) * _of_whole_order(order + 1.0, x)


def _sign_of_gamma(x: Value) -> Value:
    return where(x > 0, ew.sign(x), ew.sign(sinpi(x)))


gammasgn = from_library("gammasgn", None, composite=_sign_of_gamma)
gamma: Elementwise = from_library(
    "gamma",
    lambda t, x, out: scale(t, out * psi(x)),
    composite=lambda x: _sign_of_gamma(x) * exp(gammaln(x)),
    takes_complex=True,
)


def _rgamma_slope(x: Value, out: Value) -> Value:
    if is_complex(x):
        return -out * psi(x)
    # Reflected, nothing has a pole at the zeros 0, -1, -2, ...
    reflected = gamma(1 - x) * (cospi(x) - psi(1 - x) * sinpi(x) / math.pi)
    return where(x < 0.5, reflected, -scale(out, psi(x)))


rgamma: Elementwise = from_library(
    "rgamma",
    lambda t, x, out: scale(t, _rgamma_slope(x, out)),
    composite=lambda x: _sign_of_gamma(x) * exp(-gammaln(x)),
    takes_complex=True,
)


def _gap_by_terms(x: Value, step: Value, order: int) -> Value:
    def change(power: int, base: Value, growth: Value) -> Value:
        """``(base + step) ** -power - base ** -power``."""
        return ew.expm1(-power * growth) * ew.pow(base, -float(power))

    # The recurrence carries x to where the asymptotic series holds. Each term is differenced.
    gap: ValueLike = 0.0
    for k in range(STIRLING_FROM):
        if order:
            gap = gap + math.factorial(order) * change(order + 1, x + k, log1p(step / (x + k)))
        else:
            gap = gap - step / (x + step + k) / (x + k)
    far = x + STIRLING_FROM
    growth = log1p(step / far)
    gap = gap + (math.factorial(order - 1) * change(order, far, growth) if order else -growth)
    gap = gap + math.factorial(order) / 2 * change(order + 1, far, growth)
    for k, number in enumerate(BERNOULLI, 1):
        weight = number * math.factorial(2 * k + order - 1) / math.factorial(2 * k)
        gap = gap + weight * change(2 * k + order, far, growth)
    return (-1) ** (order + 1) * gap


def _polygamma_gap(x: Value, step: Value, *, order: int) -> Value:
    plain = polygamma(order, x + step) - polygamma(order, x)
    cancels = ew.abs(step) < (0.02 if is_double(plain) else 0.5) * x
    if isinstance(plain, Boxed):
        return where(cancels, _gap_by_terms(x, step, order), plain)
    gap = np.asarray(plain)
    if cancels.any():  # On the host, only those entries pay for the long way.
        x, step = np.broadcast_arrays(unbox(x), unbox(step))
        gap[cancels] = _gap_by_terms(x[cancels], step[cancels], order)
    return gap


#: ``polygamma(order, x + y) - polygamma(order, x)``, without cancellation for small `y`.
polygamma_gap: Elementwise = from_composite(
    "polygamma_gap",
    _polygamma_gap,
    lambda t, x, y, *, order: scale(t, polygamma_gap(x, y, order=order + 1)),
    lambda t, x, y, *, order: scale(t, polygamma(order + 1, x + y)),
)


def psi_gap(x: Value, step: Value) -> Value:
    return polygamma_gap(x, step, order=0)


def stirling_rest(x: Value) -> Value:
    """What Stirling's formula leaves of ``gammaln(x)``, for large `x`."""
    return polynomial(1 / (x * x), _STIRLING) / x


def gammaln_gap(x: Value, step: ValueLike) -> Value:
    """``gammaln(x + step) - gammaln(x)``, without cancellation for large `x`."""
    end = x + step
    far = (x - 0.5) * log1p(step / x) + step * (log(end) - 1)
    far = far + (stirling_rest(end) - stirling_rest(x))
    return where((x > STIRLING_FROM) & (end > STIRLING_FROM), far, gammaln(end) - gammaln(x))


def _betaln_from_gammaln(a: Value, b: Value) -> Value:
    small = ew.minimum(a, b)
    return gammaln(small) - gammaln_gap(ew.maximum(a, b), small)


betaln = from_library(
    "betaln",
    lambda t, x, y: scale(t, -psi_gap(x, y)),
    lambda t, x, y: scale(t, -psi_gap(y, x)),
    composite=_betaln_from_gammaln,
)
beta = from_library(
    "beta",
    lambda t, x, y, out: scale(t, -out * psi_gap(x, y)),
    lambda t, x, y, out: scale(t, -out * psi_gap(y, x)),
    composite=lambda a, b: gammasgn(a) * gammasgn(b) * gammasgn(a + b) * exp(betaln(a, b)),
)


def _poch_slope(z: Value, m: Value, out: Value) -> Value:
    # Near the zeros z = 0, -1, ... the quotient is a product of smooth factors.
    rising = gamma(z + m)
    smooth = rising * (psi(z + m) * rgamma(z) + _rgamma_slope(z, rgamma(z)))
    return where((z < 0.5) & (ew.abs(z + m) < 100), smooth, out * psi_gap(z, m))


poch = from_library(
    "poch",
    lambda t, x, y, out: scale(t, _poch_slope(x, y, out)),
    lambda t, x, y, out: scale(t, out * psi(x + y)),
    composite=lambda z, m: gammasgn(z) * gammasgn(z + m) * exp(gammaln_gap(z, m)),
)


def _binom_reflected(n: Value, k: Value) -> tuple[Value, Value, Value]:
    """Past ``k == n + 1/2``: the coefficient, the factor of its phase's slope, and a psi."""
    rest = n - k + 1
    size = beta(n + 1, k - n)
    return size * sinpi(rest) / math.pi, size * cospi(rest), psi(k - n)


def _binom_slopes(n: Value, k: Value, out: Value) -> tuple[Value, Value]:
    """The slopes in `n` and `k`. Reflection keeps them finite at the coefficient's zeros."""
    mirrored = k < -0.5
    j = where(mirrored, n - k, k)
    value, turning, shared = _binom_reflected(n, j)
    beyond = j > n + 0.5
    in_n = where(beyond, value * (psi(n + 1) - shared) + turning, out * psi_gap(n - j + 1, j))
    in_j = where(
        beyond, value * (shared - psi(j + 1)) - turning, out * (psi(n - j + 1) - psi(j + 1))
    )
    return where(mirrored, in_n + in_j, in_n), where(mirrored, -in_j, in_j)


def _binom_from_beta(n: Value, k: Value) -> Value:
    j = where(k < -0.5, n - k, k)
    return where(j > n + 0.5, _binom_reflected(n, j)[0], 1 / ((n + 1) * beta(n - j + 1, j + 1)))


binom = from_library(
    "binom",
    lambda t, x, y, out: scale(t, _binom_slopes(x, y, out)[0]),
    lambda t, x, y, out: scale(t, _binom_slopes(x, y, out)[1]),
    composite=_binom_from_beta,
)
