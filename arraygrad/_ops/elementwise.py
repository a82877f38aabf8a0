"""The standard's elementwise functions and their partial derivatives."""

import functools
import math
from typing import Any

import numpy as np

from arraygrad._core.primitive import Function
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
from arraygrad._ops import infinities, slopes
from arraygrad._ops.fitting import unbroadcast
from arraygrad._ops.guarded import compact, scale, unscale
from arraygrad._ops.kinds import Elementwise, Kind, floating, identity, like_ufunc, promote_kinds


def _unchanged(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    return (promote_kinds(kinds),) * 2


def _to_real(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    dtype = promote_kinds(kinds)
    return dtype, real_dtype(dtype)


def _formula(name: str, formula: Function, *partials: Function) -> Elementwise:
    """A floating primitive that ``formula(xp, *operands)`` computes on every back end."""
    return Elementwise(
        name,
        functools.partial(formula, np),
        *partials,
        signature=floating,
        portable=lambda backend, *operands: formula(backend.xp, *operands),
    )


def _negated(t: Value) -> Value:
    if type(t) is np.ndarray and t.size > 4096:
        return np.broadcast_to(-compact(t), t.shape) if 0 in t.strides else negative(t)
    return -t


def _quotient(x: Value, y: Value) -> Value:
    return divide(x, y) if x.size > 4096 else x / y  # A kernel for arrays, speed for scalars.


# Comparisons, logic and bits

equal = Elementwise("equal", np.equal)
not_equal = Elementwise("not_equal", np.not_equal)
less = Elementwise("less", np.less)
less_equal = Elementwise("less_equal", np.less_equal)
greater = Elementwise("greater", np.greater)
greater_equal = Elementwise("greater_equal", np.greater_equal)
isfinite = Elementwise("isfinite", np.isfinite)
isinf = Elementwise("isinf", np.isinf)
isnan = Elementwise("isnan", np.isnan)
signbit = Elementwise("signbit", np.signbit)


def _logical(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    return (np.dtype(bool),) * (len(kinds) + 1)


logical_and = Elementwise("logical_and", np.logical_and, signature=_logical)
logical_or = Elementwise("logical_or", np.logical_or, signature=_logical)
logical_xor = Elementwise("logical_xor", np.logical_xor, signature=_logical)
logical_not = Elementwise("logical_not", np.logical_not, signature=_logical)
bitwise_and = Elementwise("bitwise_and", np.bitwise_and)
bitwise_or = Elementwise("bitwise_or", np.bitwise_or)
bitwise_xor = Elementwise("bitwise_xor", np.bitwise_xor)
bitwise_invert = Elementwise("bitwise_invert", np.invert)
bitwise_left_shift = Elementwise("bitwise_left_shift", np.left_shift)
bitwise_right_shift = Elementwise("bitwise_right_shift", np.right_shift)

# Selection. Its rules select too, so an unselected NaN stays out in both modes.

where: Elementwise = Elementwise(
    "where",
    np.where,
    None,
    lambda t, x: where(x, t, 0.0),
    lambda t, x: where(x, 0.0, t),
    signature=lambda kinds: (np.dtype(bool), *(promote_kinds(kinds[1:]),) * 3),
)


#: The values of the first operand with the derivatives of the second, which has the same shape.
with_slope_of = Elementwise(
    "with_slope_of",
    lambda x, y: np.array(x),
    None,
    identity,
    signature=floating,
    portable=lambda backend, x, y: backend.copy(x),
)


def _unless(loses: Value, ties: Value, t: Value) -> Value:
    return where(loses, 0.0, where(ties, t * 0.5, t))


maximum = Elementwise(
    "maximum",
    np.maximum,
    lambda t, x, y: _unless(x < y, x == y, t),
    lambda t, x, y: _unless(y < x, x == y, t),
)
minimum = Elementwise(
    "minimum",
    np.minimum,
    lambda t, x, y: _unless(x > y, x == y, t),
    lambda t, x, y: _unless(y > x, x == y, t),
)

# Rounding

ceil = Elementwise("ceil", np.ceil, None)
floor = Elementwise("floor", np.floor, None)
trunc = Elementwise("trunc", np.trunc, None)
round = Elementwise("round", np.rint, None)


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
)
remainder = Elementwise(
    "remainder", np.remainder, identity, lambda t, x, y: scale(t, -floor_divide(x, y))
)
nextafter = Elementwise("nextafter", np.nextafter, identity, None)

# Complex parts, and functions that are not holomorphic

real: Elementwise = Elementwise(
    "real", lambda x: np.array(np.real(x)), identity, signature=_to_real
)
imag: Elementwise = Elementwise(
    "imag", lambda x: np.array(np.imag(x)), lambda t: t * -1j, signature=_to_real
)
conj: Elementwise = Elementwise("conj", np.conj, lambda t: conj(t), signature=_unchanged)
#: The complex numbers with given real and imaginary parts.
as_complex = Elementwise(
    "as_complex",
    infinities.numpy_complex,
    identity,
    lambda t: t * 1j,
    signature=lambda kinds: (*floating(kinds)[:2], promote_kinds([*kinds, complex])),
    portable=lambda backend, x, y: infinities.portable_complex(backend.xp, x, y),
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
)
abs: Elementwise = Elementwise("abs", np.abs, lambda t, x: scale(t, conjugate(sign(x))))
copysign = Elementwise(
    "copysign", np.copysign, lambda t, x, out: scale(t, sign(x) * sign(out)), None
)

# Arithmetic

positive = Elementwise("positive", np.positive, identity)
negative: Elementwise = Elementwise("negative", np.negative, _negated)
add = Elementwise("add", np.add, identity, identity)
subtract = Elementwise(
    "subtract",
    np.subtract,
    identity,
    _negated,
    # Summing first leaves less to negate.
    transposes=[identity, lambda g, *, y_shape: _negated(unbroadcast(g, y_shape))],
)
multiply = Elementwise("multiply", np.multiply, lambda t, y: scale(t, y), lambda t, x: scale(t, x))
divide: Elementwise = Elementwise(
    "divide",
    np.divide,
    lambda t, y: unscale(t, y),
    lambda t, y, out: scale(_negated(t), _quotient(out, y)),
)
reciprocal: Elementwise = Elementwise(
    "reciprocal", np.reciprocal, lambda t, out: scale(scale(_negated(t), out), out)
)
square = Elementwise("square", np.square, lambda t, x: scale(scale(t, 2.0), x))
sqrt = Elementwise("sqrt", np.sqrt, lambda t, out: unscale(scale(t, 0.5), out))
hypot: Elementwise = Elementwise(
    "hypot",
    np.hypot,
    lambda t, x, y, out: scale(t, _share_of_radius(x, y, out)),
    lambda t, x, y, out: scale(t, _share_of_radius(y, x, out)),
)
_direction: Elementwise = _formula(
    "direction",
    slopes.direction,
    lambda t, x, y: scale(t, square(_direction(y, x)) / nonzero_or_one(hypot(x, y))),
    lambda t, x, y, out: scale(t, -out * _direction(y, x) / nonzero_or_one(hypot(x, y))),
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


pow: Elementwise = Elementwise("pow", np.power, _base_partial, _exponent_partial)

# Exponentials and logarithms

exp: Elementwise = Elementwise("exp", np.exp, lambda t, out: scale(t, out))
expm1 = Elementwise("expm1", np.expm1, lambda t, x: scale(t, exp(x)))
log: Elementwise = Elementwise("log", np.log, lambda t, x: unscale(t, x))
log1p = Elementwise("log1p", np.log1p, lambda t, x: unscale(t, 1 + x))
log2 = Elementwise("log2", np.log2, lambda t, x: unscale(scale(t, 1 / math.log(2)), x))
log10 = Elementwise("log10", np.log10, lambda t, x: unscale(scale(t, 1 / math.log(10)), x))


#: ``1 / (1 + exp(-x))`` for real `x`.
logistic: Elementwise = _formula(
    "logistic", slopes.logistic, lambda t, x, out: scale(t, out * logistic(-x))
)


def _share(x: Value, y: Value) -> Value:
    """The share of ``exp(x)`` in ``exp(x) + exp(y)``; a half for equal infinities."""
    gap = x - y
    return logistic(where(isnan(gap) & (x == y), 0.0, gap))


logaddexp = Elementwise(
    "logaddexp",
    np.logaddexp,
    lambda t, x, y: scale(t, _share(x, y)),
    lambda t, x, y: scale(t, _share(y, x)),
)

# Circular and hyperbolic functions

sin: Elementwise = Elementwise("sin", np.sin, lambda t, x: scale(t, cos(x)))
cos: Elementwise = Elementwise("cos", np.cos, lambda t, x: scale(_negated(t), sin(x)))
tan = Elementwise(
    "tan", np.tan, lambda t, out, x: scale(t, sech2(1j * x) if is_complex(x) else 1 + square(out))
)
asin = Elementwise("asin", np.arcsin, lambda t, x: _asin_partial(t, x))
acos = Elementwise("acos", np.arccos, lambda t, x: _asin_partial(_negated(t), x))
atan = Elementwise("atan", np.arctan, lambda t, x: _atan_partial(t, x))
atan2 = Elementwise(
    "atan2",
    np.arctan2,
    lambda t, x, y: scale(t, _over_squared_radius(y, hypot(x, y))),
    lambda t, x, y: scale(t, _over_squared_radius(-x, hypot(x, y))),
)
sinh: Elementwise = Elementwise("sinh", np.sinh, lambda t, x: scale(t, cosh(x)))
cosh: Elementwise = Elementwise("cosh", np.cosh, lambda t, x: scale(t, sinh(x)))
tanh: Elementwise = Elementwise("tanh", np.tanh, lambda t, x: scale(t, sech2(x)))
asinh = Elementwise("asinh", np.arcsinh, lambda t, x: _asinh_partial(t, x))
acosh = Elementwise("acosh", np.arccosh, lambda t, x: _acosh_partial(t, x))
atanh = Elementwise("atanh", np.arctanh, lambda t, x: _atanh_partial(t, x))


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
    "asin_slope", slopes.of_asin, lambda t, x, out: scale(t, x * out * out * out)
)
_acosh_slope = _formula(
    "acosh_slope", slopes.of_acosh, lambda t, x, out: scale(t, -x * out * out * out)
)
_atanh_slope = _formula(
    "atanh_slope", slopes.of_atanh, lambda t, x, out: scale(t, 2 * x * out * out)
)
#: The slope of tanh, which ``1 - tanh(x) ** 2`` loses in the tails.
sech2: Elementwise = Elementwise(
    "sech2",
    slopes.numpy_sech2,
    lambda t, x, out: scale(t, -2 * tanh(x) * out),
    signature=floating,
    portable=lambda backend, x: slopes.sech2(backend.xp, x),
)

#: What stands in for a function where a user's operand is complex. Real ones keep the bare ufunc.
COMPLEX_FORMS = {
    expm1: _formula("complex_expm1", infinities.complex_expm1, expm1.partials[0].function),
    tanh: _formula("complex_tanh", infinities.complex_tanh, tanh.partials[0].function),
}
