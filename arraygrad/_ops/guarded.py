"""Products in which zero wins against infinity and NaN: the rule for discarded values.

They are primitives, not a `where` around a product, so that their own derivatives stay right
where the cotangent happens to be zero.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core import large
from arraygrad._core.traits import BILINEAR, IN_FIRST
from arraygrad._core.value import Boxed, Value, ValueLike
from arraygrad._devices.base import Backend
from arraygrad._ops.kinds import Elementwise, floating, fused

_LARGE = 4096
# Bound here because looking them up in NumPy is slow, and `scale` runs for nearly every edge.
_ndarray, _float64 = np.ndarray, np.float64
_ZERO = np.float64(0)


def has_nan(array: Any) -> bool:
    if type(array) is not np.ndarray:
        return bool(array != array)
    if array.dtype.kind == "c" or not array.size:
        return bool(np.isnan(array).any())
    return math.isnan(np.minimum.reduce(array, None))


def _may_have_nan(array: Any) -> bool:
    if type(array) is np.ndarray and array.size < _LARGE:
        array = np.vdot(array, array)  # It is the cheapest look at a small array.
    return has_nan(array)


def compact(array: Any) -> Any:
    """`array` with its broadcast axes cut to length 1."""
    if type(array) is not np.ndarray or 0 not in array.strides:
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]


def _zeros_win(ufunc: np.ufunc, t: Any, other: Any, result: Any) -> Any:
    is_zero = (t == 0) | (other == 0) if ufunc is np.multiply else t == 0
    if type(result) is not np.ndarray:
        return result.dtype.type(0) if is_zero else result
    np.copyto(result, 0, where=is_zero)
    return result


def _apply(ufunc: np.ufunc, t: Any, other: Any) -> Any:
    """``ufunc(t, other)``, and zero where a factor is. It looks at data only as far as it must."""
    if type(t) is not np.ndarray or t.size < _LARGE:
        result = ufunc(t, other)
        return _zeros_win(ufunc, t, other, result) if _may_have_nan(result) else result
    core = compact(t)
    is_large = large.may_be_large(core, other)
    result = large.run_kernel(ufunc.__name__, (core, other)) if is_large else None
    if result is None:
        result = large.into_spare(ufunc, core, other) if is_large else ufunc(core, other)
        harmless = (type(other) in (int, float) and 0 < abs(other) < math.inf) or (
            core.size * 8 <= result.size and core.all() and np.isfinite(core).all()
        )
        if not harmless and has_nan(result):
            _zeros_win(ufunc, core, other, result)
    if core is t:
        return result
    shape = np.broadcast_shapes(t.shape, result.shape)
    return result if shape == result.shape else np.broadcast_to(result, shape)


def _masked(backend: Backend, discarded: Any, result: Any) -> Any:
    return backend.xp.where(discarded, backend.xp.zeros_like(result), result)


def _product(name: str) -> Elementwise:
    return Elementwise(
        name,
        lambda t, slope: _apply(np.multiply, t, slope),
        lambda t, y: scale(t, y),
        lambda t, x: scale(t, x),
        signature=floating,
        portable=lambda backend, t, slope: _masked(backend, (t == 0) | (slope == 0), t * slope),
        traits=fused(
            lambda e, t, s: e(
                "where", e("or", e("equal", t, 0), e("equal", s, 0)), 0, e("multiply", t, s)
            )
        ).but(linear=BILINEAR),
    )


_scale = _product("scale")
_product("mutual")  # The Dask tasks in stored pickles know it by this name too.
_unscale = Elementwise(
    "unscale",
    lambda t, divisor: _apply(np.divide, t, divisor),
    lambda t, y: unscale(t, y),
    lambda t, y, out: -scale(t, unscale(out, y)),
    signature=floating,
    portable=lambda backend, t, divisor: _masked(backend, t == 0, t / divisor),
    traits=fused(lambda e, t, d: e("where", e("equal", t, 0), 0, e("divide", t, d)), cost=4).but(
        linear=IN_FIRST
    ),
)


def scale(t: Value, slope: Any) -> Value:
    """``t * slope``, and zero wherever either is zero."""
    kind = type(slope)
    if type(t) is _float64:
        if kind is _float64 or kind is float:
            return t * slope if t and slope else _ZERO
    elif type(t) is _ndarray and t.size < _LARGE:
        if (kind is float or kind is int) and slope and slope - slope == 0:
            return t * slope
        if kind is _ndarray and t.ndim == 1 == slope.ndim and len(slope) <= 16 >= len(t):
            result = t * slope
            if (total := sum(result.tolist())) == total:  # The cheapest look for NaN here.
                return result
    elif (kind is float or kind is int) and slope and slope - slope == 0:
        if type(t) is not _ndarray or (t.size < large.LARGE and 0 not in t.strides):
            return t * slope
    if isinstance(t, Boxed) or isinstance(slope, Boxed):
        return _scale(t, slope)
    return _apply(np.multiply, t, slope)


def unscale(t: Value, divisor: ValueLike) -> Value:
    """``t / divisor``, and zero wherever `t` is zero."""
    return _unscale(t, divisor)


def times(a: Value, b: Value, guards: Sequence[int]) -> Value:
    """``a * b``, in which zero wins if `guards` marks either as a tangent or cotangent."""
    return scale(a, b) if guards[0] else scale(b, a) if guards[1] else a * b
