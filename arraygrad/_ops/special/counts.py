"""Distribution functions of counts, as tails of the gamma and beta distributions."""

import math

from arraygrad._core.value import Value
from arraygrad._ops.elementwise import floor, where
from arraygrad._ops.special import distributions as continuous


def shape_past(k: Value) -> Value:
    """The shape parameter that belongs to at most `k` events."""
    return where(k < 0, math.nan, floor(k) + 1)


def pdtr(k: Value, mean: Value) -> Value:
    return continuous.gammaincc(shape_past(k), mean)


def pdtrc(k: Value, mean: Value) -> Value:
    return continuous.gammainc(shape_past(k), mean)


def pdtri(k: Value, p: Value) -> Value:
    return continuous.gammainccinv(shape_past(k), p)


def _binomial_shapes(k: Value, n: Value) -> tuple[Value, Value]:
    return shape_past(k), floor(n) - floor(k)


def _is_probability(p: Value) -> Value:
    return (p >= 0) & (p <= 1)


def bdtr(k: Value, n: Value, p: Value) -> Value:
    a, b = _binomial_shapes(k, n)
    return where((b == 0) & (k >= 0) & _is_probability(p), 1.0, continuous.betaincc(a, b, p))


def bdtrc(k: Value, n: Value, p: Value) -> Value:
    a, b = _binomial_shapes(k, n)
    tail = where((b == 0) & _is_probability(p), 0.0, continuous.betainc(a, b, p))
    return where((k < 0) & (b >= 0) & _is_probability(p), 1.0, tail)


def bdtri(k: Value, n: Value, y: Value) -> Value:
    return continuous.betainccinv(*_binomial_shapes(k, n), y)


def _negative_binomial_shapes(k: Value, n: Value) -> tuple[Value, Value]:
    return where(n < 1, math.nan, floor(n)), shape_past(k)


def nbdtr(k: Value, n: Value, p: Value) -> Value:
    return continuous.betainc(*_negative_binomial_shapes(k, n), p)


def nbdtrc(k: Value, n: Value, p: Value) -> Value:
    return continuous.betaincc(*_negative_binomial_shapes(k, n), p)


def nbdtri(k: Value, n: Value, y: Value) -> Value:
    return continuous.betaincinv(*_negative_binomial_shapes(k, n), y)
