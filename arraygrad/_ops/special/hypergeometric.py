"""Hypergeometric functions, whose slopes are their neighbours, and Lambert's W."""

from arraygrad._core.value import Value
from arraygrad._ops.elementwise import exp
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import NO_DERIVATIVE, Elementwise
from arraygrad._ops.special.declaration import from_library

hyp0f1: Elementwise = from_library(
    "hyp0f1", NO_DERIVATIVE, lambda t, x, y: scale(t, hyp0f1(x + 1, y) / x)
)
hyp1f1: Elementwise = from_library(
    "hyp1f1",
    NO_DERIVATIVE,
    NO_DERIVATIVE,
    lambda t, x, y, z: scale(t, scale(x / y, hyp1f1(x + 1, y + 1, z))),
)


def _hyp2f1_slope(a: Value, b: Value, c: Value, x: Value) -> Value:
    return scale(a * b / c, hyp2f1(a + 1, b + 1, c + 1, x))


hyp2f1: Elementwise = from_library(
    "hyp2f1", *[NO_DERIVATIVE] * 3, lambda t, *rest: scale(t, _hyp2f1_slope(*rest))
)
lambertw = from_library(
    "lambertw", lambda t, out: scale(t, exp(-out) / (1 + out)), takes_complex=True
)
