"""Elementwise functions."""

import numpy as np

from tests.ops.table import Op, booleans, call, complexes, integers, positives, reals

X, Y, ROW = reals(2, 3), reals(2, 3, seed=1), reals(3)
Z, W = complexes(2, 3), complexes(3)
POSITIVE, SMALL = positives(2, 3), reals(2, 3, low=-0.9, high=0.9)
COUNTS, OTHER_COUNTS = integers(2, 3), integers(3, low=1)
FLAGS, OTHER_FLAGS = booleans(2, 3), booleans(3)
ODD = np.array([[0.0, -0.0, np.inf], [-np.inf, np.nan, -1.5]])

_REAL_PAIRS = [call(X, Y), call(reals(2, 1), ROW), call(X, 0.7), call(0.7, reals())]
_PAIRS = [*_REAL_PAIRS, call(Z, W), call(X, W), call(Z, 0.5 - 1j), call(COUNTS, OTHER_COUNTS)]
_ORDERED_PAIRS = [*_REAL_PAIRS, call(COUNTS, OTHER_COUNTS)]
_DOMAINS = [
    (X, "abs asinh atan conj cos cosh exp expm1 imag negative positive real reciprocal sign"),
    (X, "sin sinh square tanh"),
    (POSITIVE, "log log10 log1p log2 sqrt"),
    (SMALL, "acos asin atanh tan"),
    (POSITIVE + 1, "acosh"),
]


def _each(names, calls, **options):
    return [Op(name, calls, **options) for name in names.split()]


OPS = [
    *(op for x, names in _DOMAINS for op in _each(names, [call(x), call(Z)])),
    *_each("abs negative sign square sin", [call(COUNTS)]),
    *_each("ceil floor round trunc", [call(X), call(COUNTS)]),
    Op("round", [call(Z)]),
    *_each("isfinite isinf isnan", [call(ODD), call(Z), call(COUNTS)]),
    Op("signbit", [call(ODD)]),
    *_each("add subtract multiply divide equal not_equal", _PAIRS),
    *_each("less less_equal greater greater_equal", _ORDERED_PAIRS),
    *_each("maximum minimum floor_divide remainder", _ORDERED_PAIRS),
    *_each("atan2 copysign hypot logaddexp nextafter", _REAL_PAIRS),
    Op("pow", [call(POSITIVE, Y), call(Z, W), call(1.5, X), call(Z, ROW), call(OTHER_COUNTS, 3)]),
    Op("pow", [call(X, exponent) for exponent in (0, 1, 2, 3, -1, 4.0)]),
    Op("pow", [call(POSITIVE, 0.5), call(POSITIVE, 1j), call(-2.0, Z), call(X, COUNTS)]),
    Op("clip", [call(X, -0.5, 1.0), call(X, ROW - 1, reals(2, 1) + 4), call(X, max=0.5)]),
    Op("clip", [call(X, min=Y), call(X), call(COUNTS, -1, 2)]),
    *_each("logical_and logical_or logical_xor", [call(FLAGS, OTHER_FLAGS), call(FLAGS, True)]),
    *_each("add multiply maximum less", [call(FLAGS, OTHER_FLAGS)]),
    Op("logical_not", [call(FLAGS)]),
    *_each("bitwise_and bitwise_or bitwise_xor", [call(COUNTS, OTHER_COUNTS), call(FLAGS, True)]),
    *_each("bitwise_left_shift bitwise_right_shift", [call(COUNTS, OTHER_COUNTS), call(COUNTS, 1)]),
    Op("bitwise_invert", [call(COUNTS), call(FLAGS)]),
    Op("where", [call(FLAGS, X, Y), call(OTHER_FLAGS, Z, reals(2, 1)), call(FLAGS, 0.5, ROW)]),
]
