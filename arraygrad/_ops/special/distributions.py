"""The gamma, beta and t distribution functions, their derivatives of any order, and inverses."""

import math

import numpy as np

from arraygrad._core.primitive import Function
from arraygrad._core.value import Value
from arraygrad._ops import elementwise as ew
from arraygrad._ops.elementwise import exp, log, log1p, where
from arraygrad._ops.guarded import scale, unscale
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.special import shape_derivatives as expansions
from arraygrad._ops.special.declaration import from_composite, from_library
from arraygrad._ops.special.elementary import log_ratio
from arraygrad._ops.special.gamma import STIRLING_FROM, betaln, gammaln, gammaln_gap, stirling_rest
from arraygrad._ops.special.jets import Orders

_LOG_TWO_PI = math.log(2 * math.pi)

# Densities. At an end of the support a power keeps the slopes that exp(log(0)) would lose.


def gamma_density(a: Value, x: Value) -> Value:
    at_zero = x == 0
    logarithm = (a - 1) * log(where(at_zero, 1.0, x)) - x - gammaln(a)
    centred = (a - 1) * log_ratio(x, a) - (x - a) - 0.5 * (log(a) + _LOG_TWO_PI) - stirling_rest(a)
    density = exp(where(a > STIRLING_FROM, centred, where(a < 0, math.nan, logarithm)))
    return where(x == math.inf, 0.0, where(at_zero, ew.pow(x, a - 1) * density, density))


def beta_density(a: Value, b: Value, x: Value) -> Value:
    at_zero, at_one = x == 0, x == 1
    logarithm = (a - 1) * log(where(at_zero, 1.0, x)) + (b - 1) * log1p(-where(at_one, 0.0, x))
    edge = ew.pow(where(at_zero, x, where(at_one, 1 - x, 1.0)), where(at_zero, a, b) - 1)
    return scale(edge, exp(where((a < 0) | (b < 0), math.nan, logarithm - betaln(a, b))))


def _finite_freedom(df: Value) -> Value:
    """So many degrees of freedom that more would change no digit."""
    return where(df == math.inf, float(np.finfo(df.dtype).eps) ** -2, df)


def student_density(df: Value, t: Value) -> Value:
    df = _finite_freedom(df)
    peak = gammaln_gap(0.5 * df, 0.5) - 0.5 * log(math.pi * df)
    return exp(peak - 0.5 * (df + 1) * log1p(t * t / df))


# The gamma distribution


def _gamma_derivative(a: Value, x: Value, *, order: int) -> Value:
    a = expansions.away_from_zero(a)
    return expansions.gamma_tail(a, x, gammainc(a, x), gammaincc(a, x), order)


#: A derivative of gammainc in its shape parameter.
_gammainc_in_a: Elementwise = from_composite(
    "gammainc_derivative",
    _gamma_derivative,
    lambda t, x, y, *, order: scale(t, _gammainc_in_a(x, y, order=order + 1)),
    lambda t, x, y, *, order: scale(
        t, scale(gamma_density(x, y), expansions.gamma_density_ratio(x, y, order))
    ),
    iterates=True,
)


def _gamma_tail(name: str, sign: float) -> Elementwise:
    return from_library(
        name,
        lambda t, x, y: scale(t, sign * _gammainc_in_a(x, y, order=1)),
        lambda t, x, y: scale(t, sign * gamma_density(x, y)),
    )


def _gamma_quantile(name: str, sign: float) -> Elementwise:
    return from_library(
        name,
        lambda t, x, out: scale(
            t, -unscale(_gammainc_in_a(x, out, order=1), gamma_density(x, out))
        ),
        lambda t, x, out: unscale(t, sign * gamma_density(x, out)),
    )


gammainc: Elementwise = _gamma_tail("gammainc", 1.0)
gammaincc: Elementwise = _gamma_tail("gammaincc", -1.0)
gammaincinv = _gamma_quantile("gammaincinv", 1.0)
gammainccinv = _gamma_quantile("gammainccinv", -1.0)


def in_units_of(rate: Value, x: Value) -> Value:
    return where(x < 0, math.nan, rate * x)


# The beta distribution


def _beta_derivative(a: Value, b: Value, x: Value, *, orders: Orders) -> Value:
    a, b = expansions.away_from_zero(a), expansions.away_from_zero(b)
    return expansions.beta_tail(a, b, x, betainc(a, b, x), betaincc(a, b, x), orders)


#: A derivative of betainc in its shape parameters.
_betainc_in_shapes: Elementwise = from_composite(
    "betainc_derivative",
    _beta_derivative,
    lambda t, x, y, z, *, orders: scale(
        t, _betainc_in_shapes(x, y, z, orders=(orders[0] + 1, orders[1]))
    ),
    lambda t, x, y, z, *, orders: scale(
        t, _betainc_in_shapes(x, y, z, orders=(orders[0], orders[1] + 1))
    ),
    lambda t, x, y, z, *, orders: scale(
        t, scale(beta_density(x, y, z), expansions.beta_density_ratio(x, y, z, orders))
    ),
    iterates=True,
)


def _beta_tail(name: str, sign: float, composite: Function | None = None) -> Elementwise:
    return from_library(
        name,
        lambda t, x, y, z: scale(t, sign * _betainc_in_shapes(x, y, z, orders=(1, 0))),
        lambda t, x, y, z: scale(t, sign * _betainc_in_shapes(x, y, z, orders=(0, 1))),
        lambda t, x, y, z: scale(t, sign * beta_density(x, y, z)),
        composite=composite,
    )


def _beta_quantile(name: str, sign: float) -> Elementwise:
    def shift(a: Value, b: Value, x: Value, orders: Orders) -> Value:
        return -unscale(_betainc_in_shapes(a, b, x, orders=orders), beta_density(a, b, x))

    return from_library(
        name,
        lambda t, x, y, out: scale(t, shift(x, y, out, (1, 0))),
        lambda t, x, y, out: scale(t, shift(x, y, out, (0, 1))),
        lambda t, x, y, out: unscale(t, sign * beta_density(x, y, out)),
    )


betainc: Elementwise = _beta_tail("betainc", 1.0)
betaincc: Elementwise = _beta_tail("betaincc", -1.0, lambda a, b, x: betainc(b, a, 1 - x))
betaincinv = _beta_quantile("betaincinv", 1.0)
betainccinv = _beta_quantile("betainccinv", -1.0)


def beta_tail_of_odds(a: Value, b: Value, part: Value, rest: Value) -> Value:
    """``betainc(a, b, part / (part + rest))``, from whichever fraction is the smaller."""
    whole = part + rest
    return where(part < rest, betainc(a, b, part / whole), betaincc(b, a, rest / whole))


def _positive(a: Value) -> Value:
    return where(a > 0, a, math.nan)


def fdtr(dfn: Value, dfd: Value, x: Value) -> Value:
    dfn, dfd = _positive(dfn), _positive(dfd)
    return beta_tail_of_odds(0.5 * dfn, 0.5 * dfd, dfn * x, dfd)


def fdtrc(dfn: Value, dfd: Value, x: Value) -> Value:
    dfn, dfd = _positive(dfn), _positive(dfd)
    return beta_tail_of_odds(0.5 * dfd, 0.5 * dfn, dfd, dfn * x)


def fdtri(dfn: Value, dfd: Value, p: Value) -> Value:
    part, rest = betaincinv(0.5 * dfn, 0.5 * dfd, p), betainccinv(0.5 * dfd, 0.5 * dfn, p)
    return dfd * part / (dfn * rest)


# Student's t distribution


def _student_derivative(df: Value, t: Value, *, order: int) -> Value:
    inside = beta_tail_of_odds(0.0 * df + 0.5, 0.5 * df, t * t, df)
    outside = 2 * stdtr(df, -ew.abs(t))
    derivative = expansions.student_tail(df, t, outside, inside, order)
    return where((df == math.inf) | (outside == 0), 0.0, derivative)


#: A derivative of stdtr in its degrees of freedom.
_stdtr_in_df: Elementwise = from_composite(
    "stdtr_derivative",
    _student_derivative,
    lambda t, x, y, *, order: scale(t, _stdtr_in_df(x, y, order=order + 1)),
    lambda t, x, y, *, order: scale(
        t,
        scale(
            student_density(x, y), expansions.student_density_ratio(_finite_freedom(x), y, order)
        ),
    ),
    iterates=True,
)


def _stdtr_from_betainc(df: Value, t: Value) -> Value:
    half = 0.0 * df + 0.5
    tail = 0.5 * betainc(0.5 * df, half, df / (df + t * t))
    middle = 0.5 + 0.5 * ew.sign(t) * betainc(half, 0.5 * df, t * t / (df + t * t))
    return where(ew.abs(t) < 1, middle, where(t < 0, tail, 1 - tail))


def _stdtrit_from_betaincinv(df: Value, p: Value) -> Value:
    half = 0.0 * df + 0.5
    outer = betaincinv(0.5 * df, half, 2 * ew.minimum(p, 1 - p))
    inner = betaincinv(half, 0.5 * df, ew.abs(2 * p - 1))
    return ew.sign(p - 0.5) * ew.sqrt(df * where(outer < 0.5, 1 / outer - 1, inner / (1 - inner)))


stdtr: Elementwise = from_library(
    "stdtr",
    lambda t, x, y: scale(t, _stdtr_in_df(x, y, order=1)),
    lambda t, x, y: scale(t, student_density(x, y)),
    composite=_stdtr_from_betainc,
)
stdtrit = from_library(
    "stdtrit",
    lambda t, x, out: scale(t, -unscale(_stdtr_in_df(x, out, order=1), student_density(x, out))),
    lambda t, x, out: unscale(t, student_density(x, out)),
    composite=_stdtrit_from_betaincinv,
)
