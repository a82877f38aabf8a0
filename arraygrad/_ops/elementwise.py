"""Elementwise selection, rounding, arithmetic and logarithms, with their partial derivatives."""

import math
from typing import Any

import numpy as np

from arraygrad._core.primitive import Function
from arraygrad._core.traits import (
    BILINEAR,
    IN_FIRST,
    LinearIn,
    Linearity,
    Memory,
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
    exact,
    floating,
    from_formula,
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


_UNCHANGED_IF_REAL = fused(lambda e, x: x, integers=True).but(
    linear=IN_FIRST, memory=Memory.MAY_ALIAS
)


def negated(t: Value) -> Value:
    if type(t) is np.ndarray and t.size > 4096:
        return np.broadcast_to(-compact(t), t.shape) if 0 in t.strides else negative(t)
    return -t


def _quotient(x: Value, y: Value) -> Value:
    is_large = type(x) is np.ndarray and x.size > 4096
    return divide(x, y) if is_large else x / y  # A kernel for arrays, speed for scalars.


# Selection. Its rules select too, so an unselected NaN stays out in both modes.

where: Elementwise = Elementwise(
    "where",
    np.where,
    None,
    lambda t, x: where(x, t, 0.0),
    lambda t, x: where(x, 0.0, t),
    signature=lambda kinds: (np.dtype(bool), *(promote_kinds(kinds[1:]),) * 3),
    traits=exact("where").but(linear=LinearIn({1, 2}), moves_data=True, takes_booleans=True),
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
    "negative", np.negative, negated, traits=exact("negative").but(linear=IN_FIRST)
)
add = Elementwise("add", np.add, identity, identity, traits=exact("add").but(linear=Linearity.SUM))
subtract = Elementwise(
    "subtract",
    np.subtract,
    identity,
    negated,
    # Summing first leaves less to negate.
    transposes=[identity, lambda g, *, y_shape: negated(unbroadcast(g, y_shape))],
    traits=exact("subtract").but(linear=Linearity.SUM),
)
multiply = Elementwise(
    "multiply",
    np.multiply,
    lambda t, y: scale(t, y),
    lambda t, x: scale(t, x),
    traits=exact("multiply").but(linear=BILINEAR),
)
divide: Elementwise = Elementwise(
    "divide",
    np.divide,
    lambda t, y: unscale(t, y),
    lambda t, y, out: scale(negated(t), _quotient(out, y)),
    traits=fused("divide", cost=4).but(linear=IN_FIRST, rounds_exactly=True),
    on_threshold=lambda x, y: y == 0,
    threshold_in=1,
)
reciprocal: Elementwise = Elementwise(
    "reciprocal",
    np.reciprocal,
    lambda t, out: scale(scale(negated(t), out), out),
    traits=fused(lambda e, x: e("divide", 1, x), cost=4),
    on_threshold=thresholds.at_zero,
)
square = Elementwise(
    "square",
    np.square,
    lambda t, x: scale(scale(t, 2.0), x),
    traits=exact(lambda e, x: e("multiply", x, x)),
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
_direction: Elementwise = from_formula(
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
