"""Elementary functions in forms that keep their digits. All but `cbrt` fuse under jit.

Each branch of a `where` is the true function on its side, so its derivatives are the true ones.
"""

import math

import numpy as np

from arraygrad._core.value import Value
from arraygrad._ops import elementwise as ew
from arraygrad._ops import logic, logistic, trigonometric
from arraygrad._ops.elementwise import where
from arraygrad._ops.guarded import scale, unscale
from arraygrad._ops.kinds import UNFUSED, Elementwise
from arraygrad._ops.special.series import polynomial

_EXPREL = tuple(1 / math.factorial(k + 1) for k in range(19))
_SINC = tuple((-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(11))

cbrt = Elementwise(
    "special.cbrt",
    np.cbrt,
    lambda t, out: unscale(t, 3 * out * out),
    portable=lambda backend, x: (
        backend.xp.cbrt(x)
        if hasattr(backend.xp, "cbrt")
        else backend.xp.copysign(backend.xp.abs(x) ** (1 / 3), x)
    ),
    traits=UNFUSED,
)


def _half_turns(x: Value) -> tuple[Value, Value]:
    """The angle of ``pi * x`` past the nearest multiple of pi, and the sign that this costs."""
    nearest = ew.round(x)
    return math.pi * (x - nearest), 1 - 2 * ew.abs(nearest - 2 * ew.round(0.5 * nearest))


def sinpi(x: Value) -> Value:
    angle, sign = _half_turns(x)
    return sign * trigonometric.sin(angle)


def cospi(x: Value) -> Value:
    angle, sign = _half_turns(x)
    return sign * trigonometric.cos(angle)


def _past_half_turns(degrees: Value) -> tuple[Value, Value]:
    nearest = ew.round(degrees / 180)
    return degrees - 180 * nearest, cospi(nearest)


def sindg(x: Value) -> Value:
    angle, sign = _past_half_turns(x)
    return sign * trigonometric.sin(angle * (math.pi / 180))


def cosdg(x: Value) -> Value:
    angle, sign = _past_half_turns(x)
    complement = 90 - where(angle < 0, -angle, angle)  # Exactly zero at a right angle.
    return sign * trigonometric.sin(complement * (math.pi / 180))


def sinc(x: Value) -> Value:
    sine = trigonometric.sin(math.pi * x) if x.dtype.kind == "c" else sinpi(x)
    return where(ew.abs(x) < 0.3, polynomial(x * x, _SINC), sine / (math.pi * x))


def exprel(x: Value) -> Value:
    far = where(x == math.inf, x, ew.expm1(x) / x)
    return where(ew.abs(x) < 0.7, polynomial(x, _EXPREL), far)


def logit(x: Value) -> Value:
    return where(x > 0.25, 2 * trigonometric.atanh(2 * x - 1), ew.log(x) - ew.log1p(-x))


def softplus(x: Value) -> Value:
    return logistic.logaddexp(x, 0.0)


def _times(x: Value, y: Value) -> Value:
    """``x * y``, and zero where `x` is."""
    return where(logic.isfinite(x), scale(x, y), x * y)


def xlogy(x: Value, y: Value) -> Value:
    return where(logic.isnan(y), y, _times(x, ew.log(y)))


def xlog1py(x: Value, y: Value) -> Value:
    return where(logic.isnan(y), y, _times(x, ew.log1p(y)))


def entr(x: Value) -> Value:
    return where(x < 0, -math.inf, 0.0 - scale(x, ew.log(x)))


def log_ratio(x: Value, y: Value) -> Value:
    """``log(x / y)``, also where the ratio is nearly 1 or out of range."""
    excess = (x - y) / y
    return where((excess > -0.5) & (excess < 1e6), ew.log1p(excess), ew.log(x) - ew.log(y))


def _divergence(x: Value, y: Value, inside: Value) -> Value:
    outside = where((x < 0) | (y < 0) | ((y == 0) & (x > 0)), math.inf, inside)
    return where(logic.isnan(x) | logic.isnan(y), math.nan, outside)


def rel_entr(x: Value, y: Value) -> Value:
    return _divergence(x, y, scale(x, log_ratio(x, y)))


def kl_div(x: Value, y: Value) -> Value:
    return _divergence(x, y, scale(x, log_ratio(x, y)) - (x - y))


def box_cox(base: Value, logarithm: Value, power: Value) -> Value:
    """``(base ** power - 1) / power``, given the logarithm of `base`."""
    exponent = _times(power, logarithm)
    rise = where(base == 0, ew.pow(base, power) - 1, ew.expm1(exponent))
    return where(ew.abs(exponent) < 0.7, logarithm * polynomial(exponent, _EXPREL), rise / power)


def inverse_box_cox_exponent(y: Value, power: Value) -> Value:
    """``log1p(power * y) / power``."""
    product = _times(power, y)
    logarithm = ew.log1p(product)
    return where(ew.abs(logarithm) < 0.7, y / polynomial(logarithm, _EXPREL), logarithm / power)


def huber(delta: Value, r: Value) -> Value:
    size = ew.abs(r)
    return where(delta < 0, math.inf, where(size <= delta, 0.5 * r * r, delta * (size - delta / 2)))


def pseudo_huber(delta: Value, r: Value) -> Value:
    size = ew.abs(r)
    near = r * r / (1 + ew.sqrt(1 + ew.square(r / delta)))
    far = delta * (size * ew.sqrt(1 + ew.square(delta / r)) - delta)
    loss = where(size <= delta, where(delta == 0, 0.0, near), far)
    return where(delta < 0, math.inf, loss)
