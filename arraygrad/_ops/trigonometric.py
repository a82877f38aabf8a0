"""Circular and hyperbolic functions and their inverses, with their partial derivatives."""

import numpy as np

from arraygrad._core.value import (
    Value,
    is_complex,
    is_tracked,
)
from arraygrad._ops import infinities, slopes, thresholds
from arraygrad._ops.elementwise import expm1, hypot, negated, sqrt, square, where, with_slope_of
from arraygrad._ops.guarded import scale, unscale
from arraygrad._ops.kinds import (
    UNFUSED,
    Elementwise,
    costly,
    floating,
    from_formula,
)
from arraygrad._ops.logic import isinf

sin: Elementwise = Elementwise("sin", np.sin, lambda t, x: scale(t, cos(x)), traits=costly("sin"))
cos: Elementwise = Elementwise(
    "cos", np.cos, lambda t, x: scale(negated(t), sin(x)), traits=costly("cos")
)
tan = Elementwise(
    "tan",
    np.tan,
    lambda t, out, x: scale(t, sech2(1j * x) if is_complex(x) else 1 + square(out)),
    traits=costly("tan"),
)
asin = Elementwise(
    "asin",
    np.arcsin,
    lambda t, x: _asin_partial(t, x),
    traits=costly("asin"),
    on_threshold=thresholds.at_unit,
)
acos = Elementwise(
    "acos",
    np.arccos,
    lambda t, x: _asin_partial(negated(t), x),
    traits=costly("acos"),
    on_threshold=thresholds.at_unit,
)
atan = Elementwise("atan", np.arctan, lambda t, x: _atan_partial(t, x), traits=costly("atan"))
atan2 = Elementwise(
    "atan2",
    np.arctan2,
    lambda t, x, y: scale(t, _over_squared_radius(y, hypot(x, y))),
    lambda t, x, y: scale(t, _over_squared_radius(-x, hypot(x, y))),
    traits=costly("atan2"),
)
sinh: Elementwise = Elementwise(
    "sinh", np.sinh, lambda t, x: scale(t, cosh(x)), traits=costly("sinh")
)
cosh: Elementwise = Elementwise(
    "cosh", np.cosh, lambda t, x: scale(t, sinh(x)), traits=costly("cosh")
)
tanh: Elementwise = Elementwise(
    "tanh", np.tanh, lambda t, x: scale(t, sech2(x)), traits=costly("tanh")
)
asinh = Elementwise("asinh", np.arcsinh, lambda t, x: _asinh_partial(t, x), traits=costly("asinh"))
acosh = Elementwise(
    "acosh",
    np.arccosh,
    lambda t, x: _acosh_partial(t, x),
    traits=costly("acosh"),
    on_threshold=thresholds.at_unit,
)
atanh = Elementwise("atanh", np.arctanh, lambda t, x: _atanh_partial(t, x), traits=costly("atanh"))


def _one_minus_square(x: Value) -> Value:
    """For real `x`. The product does not cancel near 1, but its derivative would near 0."""
    product = (1 - x) * (1 + x)
    return with_slope_of(product, -square(x)) if is_tracked(x) else product


def _asin_partial(t: Value, x: Value) -> Value:
    return scale(t, _asin_slope(x)) if is_complex(x) else unscale(t, sqrt(_one_minus_square(x)))


def _asinh_partial(t: Value, x: Value) -> Value:
    return scale(t, _asin_slope(1j * x)) if is_complex(x) else unscale(t, hypot(x, 1.0))


def _acosh_partial(t: Value, x: Value) -> Value:
    return scale(t, _acosh_slope(x)) if is_complex(x) else unscale(t, sqrt(x - 1) * sqrt(x + 1))


def _atanh_partial(t: Value, x: Value) -> Value:
    return scale(t, _atanh_slope(x)) if is_complex(x) else unscale(t, _one_minus_square(x))


def _atan_partial(t: Value, x: Value) -> Value:
    if is_complex(x):
        return scale(t, _atanh_slope(1j * x))
    if is_tracked(x):  # The derivative of the other form underflows on its way.
        return scale(t, square(1 / hypot(x, 1.0)))
    return unscale(t, 1 + square(x))


def _over_squared_radius(side: Value, radius: Value) -> Value:
    return where(isinf(radius), 0.0, side / radius) / radius


_asin_slope = from_formula(
    "asin_slope", slopes.of_asin, lambda t, x, out: scale(t, x * out * out * out), traits=UNFUSED
)
_acosh_slope = from_formula(
    "acosh_slope", slopes.of_acosh, lambda t, x, out: scale(t, -x * out * out * out), traits=UNFUSED
)
_atanh_slope = from_formula(
    "atanh_slope", slopes.of_atanh, lambda t, x, out: scale(t, 2 * x * out * out), traits=UNFUSED
)
#: The slope of tanh, which ``1 - tanh(x) ** 2`` loses in the tails.
sech2: Elementwise = Elementwise(
    "sech2",
    slopes.numpy_sech2,
    lambda t, x, out: scale(t, -2 * tanh(x) * out),
    signature=floating,
    portable=lambda backend, x: slopes.sech2(backend.xp, x),
    traits=costly("sech2"),
)


#: What stands in for a function where a user's operand is complex. Real ones keep the bare ufunc.
COMPLEX_FORMS = {
    expm1: from_formula(
        "complex_expm1", infinities.complex_expm1, expm1.partials[0].function, traits=UNFUSED
    ),
    tanh: from_formula(
        "complex_tanh", infinities.complex_tanh, tanh.partials[0].function, traits=UNFUSED
    ),
}
