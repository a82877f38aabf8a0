"""Products in which zero wins against infinity and NaN: the rule for discarded values.

They are primitives, not a `where` around a product, so that their own derivatives stay right
where the cotangent happens to be zero.
"""

import math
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


def has_nan(array: Any) -> bool:
    if type(array) is not np.ndarray:
        return bool(array != array)
    if array.dtype.kind == "c" or not array.size:
        return bool(np.isnan(array).any())
    return math.isnan(np.minimum.reduce(array, None))


def compact(array: Any) -> Any:
    """`array` with its broadcast axes cut to length 1."""
    if type(array) is not np.ndarray or 0 not in array.strides:
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]


def _apply(ufunc: np.ufunc, t: Any, other: Any) -> Any:
    """``ufunc(t, other)``, and zero where `t` is zero. It looks at data only as far as it must."""
    if type(t) is not np.ndarray:
        result = ufunc(t, other)
        return result if t else np.zeros_like(result)
    if t.size < _LARGE:
        result = ufunc(t, other)
        return result if np.count_nonzero(t) == t.size else np.where(t == 0, 0, result)
    core = compact(t)
    result = (
        large.run_kernel(ufunc.__name__, (core, other)) if large.may_be_large(core, other) else None
    )
    if result is None:
        result = ufunc(core, other)
        harmless = type(other) in (int, float) and 0 < abs(other) < math.inf
        if not harmless and (core.size * 8 > result.size or not core.all()) and has_nan(result):
            np.copyto(result, 0, where=core == 0)
    if core is t:
        return result
    shape = np.broadcast_shapes(t.shape, result.shape)
    return result if shape == result.shape else np.broadcast_to(result, shape)


def _masked(backend: Backend, discarded: Any, result: Any) -> Any:
    return backend.xp.where(discarded, backend.xp.zeros_like(result), result)


def _numpy_mutual(a: Any, b: Any) -> Any:
    result = np.multiply(a, b)
    return np.where((a == 0) | (b == 0), 0, result) if has_nan(result) else result


_scale = Elementwise(
    "scale",
    lambda t, slope: _apply(np.multiply, t, slope),
    lambda t, y: scale(t, y),
    lambda t, x: mutual(t, x),
    signature=floating,
    portable=lambda backend, t, slope: _masked(backend, t == 0, t * slope),
    traits=fused(lambda e, t, s: e("where", e("equal", t, 0), 0, e("multiply", t, s))).but(
        linear=BILINEAR
    ),
)
_unscale = Elementwise(
    "unscale",
    lambda t, divisor: _apply(np.divide, t, divisor),
    lambda t, y: unscale(t, y),
    lambda t, y, out: -mutual(t, unscale(out, y)),
    signature=floating,
    portable=lambda backend, t, divisor: _masked(backend, t == 0, t / divisor),
    traits=fused(lambda e, t, d: e("where", e("equal", t, 0), 0, e("divide", t, d)), cost=4).but(
        linear=IN_FIRST
    ),
)
#: A product that is zero where either factor is.
mutual: Elementwise = Elementwise(
    "mutual",
    _numpy_mutual,
    lambda t, y: mutual(t, y),
    lambda t, x: mutual(t, x),
    signature=floating,
    portable=lambda backend, a, b: _masked(backend, (a == 0) | (b == 0), a * b),
    traits=fused(
        lambda e, a, b: e(
            "where", e("or", e("equal", a, 0), e("equal", b, 0)), 0, e("multiply", a, b)
        )
    ).but(linear=BILINEAR),
)


def scale(t: Value, slope: ValueLike) -> Value:
    """``t * slope``, and zero wherever `t` is zero."""
    kind = type(slope)
    if type(t) is _float64:
        if kind is _float64 or kind is float:
            return t * slope if t else t
    elif type(t) is _ndarray and t.size < _LARGE:
        if (kind is float or kind is int) and slope - slope == 0:
            return t * slope
        # The membership test is the cheapest look for zeros in a short vector.
        if kind is _ndarray and t.ndim == 1 and len(t) <= 16 and 0.0 not in t.tolist():
            return t * slope
    elif (kind is float or kind is int) and slope - slope == 0:
        if type(t) is not _ndarray or (t.size < large.LARGE and 0 not in t.strides):
            return t * slope
    if isinstance(t, Boxed) or isinstance(slope, Boxed):
        return _scale(t, slope)
    return _apply(np.multiply, t, slope)


def unscale(t: Value, divisor: ValueLike) -> Value:
    """``t / divisor``, and zero wherever `t` is zero."""
    return _unscale(t, divisor)
