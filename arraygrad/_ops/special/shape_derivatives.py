"""Derivatives of the gamma, beta and t distributions in their shape parameters.

A tail is an elementary kernel over a continued fraction. Both are expanded in the parameters
relative to their values, so the tail itself comes from the library, with all its digits. The
smaller tail is expanded, because there the fraction converges and nothing cancels.
"""

import math

import numpy as np

from arraygrad._core.value import Value
from arraygrad._ops import elementwise as ew
from arraygrad._ops.elementwise import where
from arraygrad._ops.guarded import scale
from arraygrad._ops.special.gamma import polygamma, polygamma_gap
from arraygrad._ops.special.jets import Jet, Orders, choose, continued_fraction


def away_from_zero(a: Value) -> Value:
    """A tail that vanishes with its parameter still has a slope there."""
    return where(a == 0, math.sqrt(np.finfo(a.dtype).tiny), a)


def _gamma_kernel(a: Jet, x: Value) -> Jet:
    """``x ** a / gamma(a + 1)``, relative to its value."""
    coefficients = [-polygamma(k, a.value + 1) / math.factorial(k + 1) for k in range(a.degree)]
    return (a.change() * ew.log(x) + a.series(coefficients)).relative_exp()


def gamma_density_ratio(a: Value, x: Value, order: int) -> Value:
    """A derivative of the density in `a`, over the density."""
    shape = Jet.variable(a, 0, (order, 0))
    return (_gamma_kernel(shape, x) * shape.relative()).derivative()


def _lower_gamma_fraction(a: Jet, x: Value) -> Jet:
    """The limit of `_beta_fraction` for large `b`."""

    def step(m: int) -> tuple[Jet, Jet]:
        below = (a + (2 * m - 1)).inverse()
        numerator = below * below * (x * x * m)
        denominator = below * (x * m) + m
        denominator += (a + m) * (excess + 2 * m) * (a + (2 * m + 1)).inverse()
        return (numerator * (a + (m - 1)) if m > 1 else numerator), denominator

    excess = a - x + 1
    return continued_fraction(excess * (a + 1).inverse(), step)


def _upper_gamma_fraction(a: Jet, x: Value) -> Jet:
    """Legendre's fraction, scaled so that its terms stay in range."""
    excess = (-a + x + 1) * (1 / x)
    return continued_fraction(excess, lambda m: ((a - m) * (m / x) * (1 / x), excess + 2 * m / x))


def gamma_tail(a: Value, x: Value, lower: Value, upper: Value, order: int) -> Value:
    """A derivative in `a` of the `lower` tail."""
    is_lower = (x < a + 1) | (x < 2)
    tail = where(is_lower, lower, -upper)
    live = ew.abs(tail) > 0
    shape = Jet.variable(a, 0, (order, 0))
    from_below = _lower_gamma_fraction(shape, where(live & is_lower, x, math.nan))
    from_above = _upper_gamma_fraction(shape, where(live & ~is_lower, x, math.nan))
    rest = choose(is_lower, from_below.inverse(), from_above.inverse() * shape)
    return scale(tail, (_gamma_kernel(shape, x) * rest.relative()).derivative())


def _log_beta_normalizer(a: Jet, b: Jet) -> Jet:
    """The change of ``gammaln(a + b + 1) - gammaln(a + 1) - gammaln(b + 1)``."""
    factorials = [math.factorial(k + 1) for k in range(a.degree)]
    result = Jet({}, a.orders)
    for this, other in (a, b), (b, a):
        if this.change().terms:
            gaps = (polygamma_gap(this.value + 1, other.value, order=k) for k in range(a.degree))
            result += this.series([gap / factorial for gap, factorial in zip(gaps, factorials)])
    if a.change().terms and b.change().terms:
        total = a.value + b.value + 1
        shared = [polygamma(k, total) / factorial for k, factorial in enumerate(factorials)]
        result += (a + b).series(shared) - a.series(shared) - b.series(shared)
    return result


def _share(a: Jet, b: Jet) -> Jet:
    """``b / (a + b)``, whose slopes do not cancel when `a` is small."""
    return (a * b.inverse() + 1).inverse()


def _beta_fraction(a: Jet, b: Jet, x: Jet, y: Jet) -> Jet:
    """``x**a * y**b / (a * beta(a, b))`` over the lower tail, for ``y == 1 - x``.

    This is the even part of the classical fraction, which does not cancel for `x` near 1.
    """

    def step(m: int) -> tuple[Jet, Jet]:
        below = x * (a + (2 * m - 1)).inverse()
        common = (b - m) * below * m
        numerator = common * below * (both + (m - 1))
        denominator = common + m
        denominator += (a + m) * (excess + (y + 1) * m) * (a + (2 * m + 1)).inverse()
        return (numerator * (a + (m - 1)) if m > 1 else numerator), denominator

    both = a + b
    excess = a * y - b * x + 1
    return continued_fraction(excess * (a + 1).inverse(), step)


def _beta_tail(a: Jet, b: Jet, x: Jet, y: Jet, lower: Value, upper: Value) -> Value:
    is_lower = x.value * (b.value + 1) < y.value * (a.value + 1)
    tail = where(is_lower, lower, -upper)
    log_x = x.log(where(x.value < 0.5, ew.log(x.value), ew.log1p(-y.value)))
    log_y = y.log(where(y.value < 0.5, ew.log(y.value), ew.log1p(-x.value)))
    kernel = (a * log_x + b * log_y + _log_beta_normalizer(a, b)).relative_exp()
    a, b = choose(is_lower, a, b), choose(is_lower, b, a)
    x, y = choose(is_lower, x, y), choose(is_lower, y, x)
    fraction = _beta_fraction(a, b, x + where(ew.abs(tail) > 0, 0.0 * tail, math.nan), y)
    return scale(tail, (kernel * (_share(a, b) * fraction.inverse()).relative()).derivative())


def beta_tail(a: Value, b: Value, x: Value, lower: Value, upper: Value, orders: Orders) -> Value:
    """A derivative in `a` and `b` of the `lower` tail."""
    nothing = Jet({}, orders)
    shapes = Jet.variable(a, 0, orders), Jet.variable(b, 1, orders)
    return _beta_tail(*shapes, nothing + x, nothing + (1 - x), lower, upper)


def _density_ratio(a: Jet, b: Jet, exponent: Jet) -> Value:
    """A derivative of ``exp(exponent) / beta(a, b)``, over its value."""
    kernel = (exponent + _log_beta_normalizer(a, b)).relative_exp()
    return (kernel * (a.inverse() + b.inverse()).inverse().relative()).derivative()


def beta_density_ratio(a: Value, b: Value, x: Value, orders: Orders) -> Value:
    """A derivative of the density in `a` and `b`, over the density."""
    first, second = Jet.variable(a, 0, orders), Jet.variable(b, 1, orders)
    return _density_ratio(
        first, second, first.change() * ew.log(x) + second.change() * ew.log1p(-x)
    )


def _student(df: Value, t: Value, order: int) -> tuple[Jet, Jet, Jet]:
    """The shape parameters of the beta distribution behind Student's, and ``t**2 / df``."""
    freedom = Jet.variable(df, 0, (order, 0))
    half = Jet({}, freedom.orders) + (0.0 * df + 0.5)
    return freedom * 0.5, half, freedom.inverse() * (t * t)


def student_tail(df: Value, t: Value, outside: Value, inside: Value, order: int) -> Value:
    """A derivative in `df` of the lower tail, given the mass beyond ``+-t`` and within."""
    a, b, odds = _student(df, t, order)
    x = (odds + 1).inverse()
    y = -x.change() + odds.value * x.value
    return -0.5 * ew.sign(t) * _beta_tail(a, b, x, y, outside, inside)


def student_density_ratio(df: Value, t: Value, order: int) -> Value:
    """A derivative of the density in `df`, over the density."""
    a, b, odds = _student(df, t, order)
    return _density_ratio(
        a, b, -((a + 0.5) * (odds + 1).log(ew.log1p(odds.value)) + a.log(0.0) * 0.5)
    )
