"""The error function and the normal distribution."""

import math

from arraygrad._core.value import Value, is_complex
from arraygrad._ops import elementwise as ew
from arraygrad._ops.elementwise import exp, where
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.special.declaration import from_library
from arraygrad._ops.special.series import is_double, polynomial

_PEAK = 2 / math.sqrt(math.pi)
_ROOT_HALF = math.sqrt(0.5)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
#: The asymptotic series of the slope of erfcx, in ``1 / (2 x**2)``.
_ERFCX_SLOPE = (0.0, *(_PEAK * (-1) ** k * math.prod(range(1, 2 * k, 2)) for k in range(1, 21)))

erf = from_library(
    "erf",
    lambda t, x: scale(t, _PEAK * exp(-x * x)),
    takes_complex=True,
    expansion="erf",
    prefix="",
)
erfc = from_library(
    "erfc",
    lambda t, x: scale(t, -_PEAK * exp(-x * x)),
    takes_complex=True,
    expansion="erfc",
    prefix="",
)


def _erfcx_slope(x: Value, out: Value) -> Value:
    near = 2 * x * out - _PEAK
    if is_complex(x):
        return near
    return where(x > (8 if is_double(x) else 4.5), polynomial(0.5 / (x * x), _ERFCX_SLOPE), near)


def _erfcx_from_erfc(x: Value) -> Value:
    far = (_PEAK + polynomial(0.5 / (x * x), _ERFCX_SLOPE)) / (2 * x)
    return where(x > 8, far, exp(x * x) * erfc(x))


erfcx: Elementwise = from_library(
    "erfcx",
    lambda t, x, out: scale(t, _erfcx_slope(x, out)),
    composite=_erfcx_from_erfc,
    takes_complex=True,
)
erfinv = from_library("erfinv", lambda t, out: scale(t, exp(out * out) / _PEAK))
ndtri = from_library("ndtri", lambda t, out: scale(t, _ROOT_TWO_PI * exp(0.5 * out * out)))
erfcinv = from_library(
    "erfcinv",
    lambda t, out: scale(t, -exp(out * out) / _PEAK),
    composite=lambda x: -_ROOT_HALF * ndtri(0.5 * x),
)


def ndtr(x: Value) -> Value:
    return 0.5 * erfc(-_ROOT_HALF * x)


def _log_ndtr_slope(x: Value) -> Value:
    left = (2 / _ROOT_TWO_PI) / erfcx(-_ROOT_HALF * x)
    if is_complex(x):
        return left
    return where(x < 0, left, exp(-0.5 * x * x) / (_ROOT_TWO_PI * ndtr(x)))


def _log_ndtr_from_erfcx(x: Value) -> Value:
    return where(x < 0, ew.log(0.5 * erfcx(-_ROOT_HALF * x)) - 0.5 * x * x, ew.log1p(-ndtr(-x)))


log_ndtr = from_library(
    "log_ndtr",
    lambda t, x: scale(t, _log_ndtr_slope(x)),
    composite=_log_ndtr_from_erfcx,
    takes_complex=True,
)
