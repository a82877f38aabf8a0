"""The standard's elementwise functions and their partial derivatives."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._core.primitive import Function
from arraygrad._core.traits import (
    BILINEAR,
    IN_FIRST,
    LinearIn,
    Linearity,
    Memory,
    ScalarExpression,
    Traits,
)
from arraygrad._core.value import (
    PYTHON_SCALARS,
    DType,
    Value,
    ValueLike,
    is_complex,
    is_python_scalar,
    is_tracked,
    real_dtype,
)
from arraygrad._devices.base import Backend
from arraygrad._ops import expansions, infinities, slopes, thresholds
from arraygrad._ops.fitting import unbroadcast
from arraygrad._ops.guarded import compact, scale, unscale
from arraygrad._ops.kinds import (
    UNFUSED,
    Elementwise,
    Kind,
    costly,
    floating,
    fused,
    identity,
    like_ufunc,
    promote_kinds,
)


def _unchanged(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    return (promote_kinds(kinds),) * 2


def _to_real(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    dtype = promote_kinds(kinds)
    return dtype, real_dtype(dtype)


def _formula(name: str, formula: Function, *partials: Function, traits: Traits) -> Elementwise:
    """A floating primitive that ``formula(xp, *operands)`` computes on every back end."""
    return Elementwise(
        name,
        functools.partial(formula, np),
        *partials,
        signature=floating,
        portable=lambda backend, *operands: formula(backend.xp, *operands),
        traits=traits,
    )


def _exact(scalar: str | Callable[..., ScalarExpression]) -> Traits:
    return fused(scalar, integers=True).but(rounds_exactly=True)


def _on_bits(operation: str) -> Traits:
    return fused(operation, integers=True).but(takes_booleans=True)


def _guard(scalar: Callable[..., ScalarExpression]) -> Traits:
    return fused(scalar).but(linear=Linearity.GUARD)


_UNCHANGED_IF_REAL = fused(lambda e, x: x, integers=True).but(
    linear=IN_FIRST, memory=Memory.MAY_ALIAS
)


def _negated(t: Value) -> Value:
    if type(t) is np.ndarray and t.size > 4096:
        return np.broadcast_to(-compact(t), t.shape) if 0 in t.strides else negative(t)
    return -t


def _quotient(x: Value, y: Value) -> Value:
    is_large = type(x) is np.ndarray and x.size > 4096
    return divide(x, y) if is_large else x / y  # A kernel for arrays, speed for scalars.


# Comparisons, logic and bits


def _comparison(name: str, *, takes_booleans: bool = False) -> Elementwise:
    traits = _exact(name).but(takes_booleans=takes_booleans)
    return Elementwise(
        name, getattr(np, name), traits=traits, on_threshold=thresholds.of_comparison
    )


equal = _comparison("equal", takes_booleans=True)
not_equal = _comparison("not_equal", takes_booleans=True)
less = _comparison("less")
less_equal = _comparison("less_equal")
greater = _comparison("greater")
greater_equal = _comparison("greater_equal")
isfinite = Elementwise(
    "isfinite", np.isfinite, traits=_guard(lambda e, x: e("less", e("abs", x), math.inf))
)
isinf = Elementwise(
    "isinf", np.isinf, traits=_guard(lambda e, x: e("equal", e("abs", x), math.inf))
)
isnan = Elementwise("isnan", np.isnan, traits=_guard(lambda e, x: e("not_equal", x, x)))
signbit = Elementwise(
    "signbit", np.signbit, traits=fused("signbit"), on_threshold=thresholds.at_zero
)


def _logical(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    return (np.dtype(bool),) * (len(kinds) + 1)


logical_and = Elementwise("logical_and", np.logical_and, signature=_logical, traits=_on_bits("and"))
logical_or = Elementwise("logical_or", np.logical_or, signature=_logical, traits=_on_bits("or"))
logical_xor = Elementwise("logical_xor", np.logical_xor, signature=_logical, traits=_on_bits("xor"))
logical_not = Elementwise("logical_not", np.logical_not, signature=_logical, traits=_on_bits("not"))
bitwise_and = Elementwise("bitwise_and", np.bitwise_and, traits=_on_bits("and"))
bitwise_or = Elementwise("bitwise_or", np.bitwise_or, traits=_on_bits("or"))
bitwise_xor = Elementwise("bitwise_xor", np.bitwise_xor, traits=_on_bits("xor"))
bitwise_invert = Elementwise("bitwise_invert", np.invert, traits=_on_bits("not"))
bitwise_left_shift = Elementwise(
    "bitwise_left_shift", np.left_shift, traits=UNFUSED.but(takes_booleans=True)
)
bitwise_right_shift = Elementwise(
    "bitwise_right_shift", np.right_shift, traits=UNFUSED.but(takes_booleans=True)
)

# Selection. Its rules select too, so an unselected NaN stays out in both modes.

where: Elementwise = Elementwise(
    "where",
    np.where,
    None,
    lambda t, x: where(x, t, 0.0),
    lambda t, x: where(x, 0.0, t),
    signature=lambda kinds: (np.dtype(bool), *(promote_kinds(kinds[1:]),) * 3),
    traits=_exact("where").but(linear=LinearIn({1, 2}), moves_data=True, takes_booleans=True),
)


#: The values of the first operand with the derivatives of the second, which has the same shape.
with_slope_of = Elementwise(
    "with_slope_of",
    lambda x, y: np.array(x),
    None,
    identity,
    signature=floating,
    portable=lambda backend, x, y: backend.copy(x),
    traits=fused(lambda e, x, y: x),
)


def _unless(loses: Value, ties: Value, t: Value) -> Value:
    return where(loses, 0.0, where(ties, t * 0.5, t))


maximum = Elementwise(
    "maximum",
    np.maximum,
    lambda t, x, y: _unless(x < y, x == y, t),
    lambda t, x, y: _unless(y < x, x == y, t),
    traits=fused("maximum", integers=True),
)
minimum = Elementwise(
    "minimum",
    np.minimum,
    lambda t, x, y: _unless(x > y, x == y, t),
    lambda t, x, y: _unless(y > x, x == y, t),
    traits=fused("minimum", integers=True),
)

# Rounding


def _rounding(name: str, numpy: np.ufunc, on_threshold: Function) -> Elementwise:
    traits = fused(name).but(memory=Memory.MAY_ALIAS)
    return Elementwise(name, numpy, None, traits=traits, on_threshold=on_threshold)


ceil = _rounding("ceil", np.ceil, thresholds.at_whole_numbers)
floor = _rounding("floor", np.floor, thresholds.at_whole_numbers)
trunc = _rounding("trunc", np.trunc, thresholds.of_truncation)
round = _rounding("round", np.rint, thresholds.at_halves)


def _portable_floor_divide(backend: Backend, x: Any, y: Any) -> Any:
    if backend.numpy_dtype(x.dtype).kind == "f":
        return infinities.floor_divide(backend.xp, x, y)
    return backend.xp.floor_divide(x, y)


floor_divide = Elementwise(
    "floor_divide",
    infinities.numpy_floor_divide,
    None,
    None,
    signature=like_ufunc(np.floor_divide),
    portable=_portable_floor_divide,
    traits=fused(expansions.floor_divide, cost=16, integers=True),
)
remainder = Elementwise(
    "remainder",
    np.remainder,
    identity,
    lambda t, x, y: scale(t, -floor_divide(x, y)),
    traits=fused(expansions.remainder, cost=16, integers=True),
)
nextafter = Elementwise("nextafter", np.nextafter, identity, None, traits=costly("nextafter"))

# Complex parts, and functions that are not holomorphic

real: Elementwise = Elementwise(
    "real", lambda x: np.array(np.real(x)), identity, signature=_to_real, traits=_UNCHANGED_IF_REAL
)
imag: Elementwise = Elementwise(
    "imag",
    lambda x: np.array(np.imag(x)),
    lambda t: t * -1j,
    signature=_to_real,
    traits=fused(lambda e, x: e.constant(0, x.dtype), integers=True).but(
        linear=IN_FIRST, memory=Memory.MAY_ALIAS
    ),
)
conj: Elementwise = Elementwise(
    "conj", np.conj, lambda t: conj(t), signature=_unchanged, traits=_UNCHANGED_IF_REAL
)
#: The complex numbers with given real and imaginary parts.
as_complex = Elementwise(
    "as_complex",
    infinities.numpy_complex,
    identity,
    lambda t: t * 1j,
    signature=lambda kinds: (*floating(kinds)[:2], promote_kinds([*kinds, complex])),
    portable=lambda backend, x, y: infinities.portable_complex(backend.xp, x, y),
    traits=UNFUSED.but(linear=Linearity.ALL),
)


def conjugate(x: Value) -> Value:
    return conj(x) if is_complex(x) else x


def nonzero_or_one(x: Value) -> Value:
    """A safe divisor for a quotient that is to be 0 where `x` is."""
    return where(x == 0, 1.0, x)


class _Sign(Elementwise):
    """Piecewise constant for real numbers, and ``z / |z|`` for complex ones."""

    def jvp(self, tangents: Any, args: Any, out: Any, params: Any) -> Any:
        return super().jvp(tangents, args, out, params) if is_complex(out) else None

    def pullback(self, position: int, args: Any, params: Any) -> Any:
        return super().pullback(position, args, params) if is_complex(args[0]) else None


sign = _Sign(
    "sign",
    np.sign,
    lambda t, x, out: scale(imag(t * conj(out)), 1j * out / nonzero_or_one(abs(x))),
    transposes=[lambda g, x, out: scale(imag(g * out), 1j * conj(out) / nonzero_or_one(abs(x)))],
    traits=fused(expansions.sign, integers=True),
    on_threshold=thresholds.at_zero,
)
abs: Elementwise = Elementwise(
    "abs", np.abs, lambda t, x: scale(t, conjugate(sign(x))), traits=fused("abs", integers=True)
)
copysign = Elementwise(
    "copysign",
    np.copysign,
    lambda t, x, out: scale(t, sign(x) * sign(out)),
    None,
    traits=fused("copysign"),
    on_threshold=lambda x, y: (x == 0) | (y == 0),
)

# Arithmetic

positive = Elementwise("positive", np.positive, identity, traits=_UNCHANGED_IF_REAL)
negative: Elementwise = Elementwise(
    "negative", np.negative, _negated, traits=_exact("negative").but(linear=IN_FIRST)
)
add = Elementwise("add", np.add, identity, identity, traits=_exact("add").but(linear=Linearity.SUM))
subtract = Elementwise(
    "subtract",
    np.subtract,
    identity,
    _negated,
    # Summing first leaves less to negate.
    transposes=[identity, lambda g, *, y_shape: _negated(unbroadcast(g, y_shape))],
    traits=_exact("subtract").but(linear=Linearity.SUM),
)
multiply = Elementwise(
    "multiply",
    np.multiply,
    lambda t, y: scale(t, y),
    lambda t, x: scale(t, x),
    traits=_exact("multiply").but(linear=BILINEAR),
)
divide: Elementwise = Elementwise(
    "divide",
    np.divide,
    lambda t, y: unscale(t, y),
    lambda t, y, out: scale(_negated(t), _quotient(out, y)),
    traits=fused("divide", cost=4).but(linear=IN_FIRST, rounds_exactly=True),
    on_threshold=lambda x, y: y == 0,
    threshold_in=1,
)
reciprocal: Elementwise = Elementwise(
    "reciprocal",
    np.reciprocal,
    lambda t, out: scale(scale(_negated(t), out), out),
    traits=fused(lambda e, x: e("divide", 1, x), cost=4),
    on_threshold=thresholds.at_zero,
)
square = Elementwise(
    "square",
    np.square,
    lambda t, x: scale(scale(t, 2.0), x),
    traits=_exact(lambda e, x: e("multiply", x, x)),
)
sqrt = Elementwise(
    "sqrt",
    np.sqrt,
    lambda t, out: unscale(scale(t, 0.5), out),
    traits=fused("sqrt", cost=4).but(rounds_exactly=True),
    on_threshold=thresholds.at_zero,
)
hypot: Elementwise = Elementwise(
    "hypot",
    np.hypot,
    lambda t, x, y, out: scale(t, _share_of_radius(x, y, out)),
    lambda t, x, y, out: scale(t, _share_of_radius(y, x, out)),
    traits=costly("hypot"),
)
_direction: Elementwise = _formula(
    "direction",
    slopes.direction,
    lambda t, x, y: scale(t, square(_direction(y, x)) / nonzero_or_one(hypot(x, y))),
    lambda t, x, y, out: scale(t, -out * _direction(y, x) / nonzero_or_one(hypot(x, y))),
    traits=fused(expansions.direction),
)


def _share_of_radius(side: Value, other: Value, radius: Value) -> Value:
    # The quotient is cheaper, but its own derivative cancels.
    return _direction(side, other) if is_tracked(side) else side / nonzero_or_one(radius)


def power(x: ValueLike, y: ValueLike) -> Value:
    """``x ** y``, with NumPy's short cut for squares."""
    if type(y) in (int, float) and y == 2 and not is_python_scalar(x):
        if x.dtype.kind in "fc":
            return square(x)
    return pow(x, y)


def _base_partial(t: Value, x: Value, y: Value) -> Value:
    if type(y) not in PYTHON_SCALARS:
        return scale(t, scale(y, pow(x, y - 1)))  # x ** 0 is flat, also at x == 0.
    if y == 0:
        return where(False, t, 0.0)
    return scale(t, y) if y == 1 else scale(scale(t, y), x if y == 2 else power(x, y - 1))


def _exponent_partial(t: Value, x: Value, out: Value) -> Value:
    logarithm = np.log(out.dtype.type(x)) if type(x) in PYTHON_SCALARS else log(x)
    return scale(t, scale(out, logarithm))  # 0 ** y is flat for y > 0.


pow: Elementwise = Elementwise(
    "pow",
    np.power,
    _base_partial,
    _exponent_partial,
    traits=costly(expansions.power),
    on_threshold=thresholds.of_power,
    threshold_in=0,
)

# Exponentials and logarithms

exp: Elementwise = Elementwise("exp", np.exp, lambda t, out: scale(t, out), traits=costly("exp"))
expm1 = Elementwise("expm1", np.expm1, lambda t, x: scale(t, exp(x)), traits=costly("expm1"))
log: Elementwise = Elementwise(
    "log", np.log, lambda t, x: unscale(t, x), traits=costly("log"), on_threshold=thresholds.at_zero
)
log1p = Elementwise("log1p", np.log1p, lambda t, x: unscale(t, 1 + x), traits=costly("log1p"))
log2 = Elementwise(
    "log2", np.log2, lambda t, x: unscale(scale(t, 1 / math.log(2)), x), traits=costly("log2")
)
log10 = Elementwise(
    "log10", np.log10, lambda t, x: unscale(scale(t, 1 / math.log(10)), x), traits=costly("log10")
)


#: ``1 / (1 + exp(-x))`` for real `x`.
logistic: Elementwise = _formula(
    "logistic",
    slopes.logistic,
    lambda t, x, out: scale(t, _logistic_slope(x, out)),
    traits=costly("logistic"),
)


def _logistic_slope(x: Value, out: Value) -> Value:
    # The derivative of the product cancels near zero.
    return 0.25 * sech2(0.5 * x) if is_tracked(x) else out * logistic(-x)


def _share(x: Value, y: Value) -> Value:
    """The share of ``exp(x)`` in ``exp(x) + exp(y)``; a half for equal infinities."""
    gap = x - y
    return logistic(where(isnan(gap) & (x == y), 0.0, gap))


logaddexp = Elementwise(
    "logaddexp",
    np.logaddexp,
    lambda t, x, y: scale(t, _share(x, y)),
    lambda t, x, y: scale(t, _share(y, x)),
    traits=costly(expansions.logaddexp),
)

# Circular and hyperbolic functions

sin: Elementwise = Elementwise("sin", np.sin, lambda t, x: scale(t, cos(x)), traits=costly("sin"))
cos: Elementwise = Elementwise(
    "cos", np.cos, lambda t, x: scale(_negated(t), sin(x)), traits=costly("cos")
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
    lambda t, x: _asin_partial(_negated(t), x),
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


_asin_slope = _formula(
    "asin_slope", slopes.of_asin, lambda t, x, out: scale(t, x * out * out * out), traits=UNFUSED
)
_acosh_slope = _formula(
    "acosh_slope", slopes.of_acosh, lambda t, x, out: scale(t, -x * out * out * out), traits=UNFUSED
)
_atanh_slope = _formula(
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
    expm1: _formula(
        "complex_expm1", infinities.complex_expm1, expm1.partials[0].function, traits=UNFUSED
    ),
    tanh: _formula(
        "complex_tanh", infinities.complex_tanh, tanh.partials[0].function, traits=UNFUSED
    ),
}
