"""Sums of exponentials, shifted by their largest term so that nothing overflows."""

# mypy: no-implicit-reexport
import math

import numpy as np

from arraygrad._api._arguments import AxisLike, axes_of
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import promoted
from arraygrad._core.value import Value, device_of, stop_gradient
from arraygrad._devices.lengths import broadcast_lengths
from arraygrad._ops import elementwise as ew
from arraygrad._ops import logic, reductions
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import cast, expand, full
from arraygrad._ops.guarded import scale
from arraygrad._ops.reductions import Axes, reduced_shape
from arraygrad._ops.shapes import reshaped
from arraygrad._special.calling import real_values


def _sum(x: Value, axes: Axes) -> Value:
    return reductions.sum(x, axes=axes, keepdims=True)


def _shift(x: Value, axes: Axes) -> Value:
    """The largest real part, or 0 if that is not finite. No result depends on it."""
    if not x.size:
        return full((), 0, x.dtype, device_of(x))
    x = stop_gradient(x)
    largest = reductions.max(ew.real(x) if x.dtype.kind == "c" else x, axes=axes, keepdims=True)
    return cast(where(logic.isfinite(largest), largest, 0.0), x.dtype)


def _log_of_sum(shifted: Value, axes: Axes) -> Value:
    """``log(sum(exp(shifted)))``. The term that is 1 is kept apart, or it would hide the others."""
    ones = cast(shifted == 0, shifted.dtype)
    return ew.log1p(_sum(ew.exp(shifted) - ones, axes) + (_sum(ones, axes) - 1))


def _weighted(a: Value, b: Value, axes: Axes) -> tuple[Value, Value]:
    """The shift, and the weighted sum that remains. A zero weight discards its term."""
    shift = _shift(where(b == 0, -math.inf, a), axes)
    return shift, _sum(scale(b, ew.exp(a - shift)), axes)


def logsumexp(
    a: ArrayLike,
    axis: AxisLike = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Array | tuple[Array, Array]:
    """``log(sum(b * exp(a)))`` over some axes, by default over all.

    With `return_sign`, the logarithm of the sum's magnitude, and its sign.

    >>> xp.special.logsumexp(xp.asarray([1000.0, 1000.0]))
    Array(1000.69314718, dtype=float64)
    """
    values = promoted(*([a] if b is None else [a, b]), floating=True)
    shape = broadcast_lengths(*(value.shape for value in values))
    x, *weights = (expand(value, shape) for value in values)
    axes = axes_of(axis, len(shape))

    def finish(result: Value) -> Array:
        return wrap(reshaped(result, reduced_shape(shape, axes, keepdims)))

    with np.errstate(all="ignore"):
        if not weights and not return_sign:
            shift = _shift(x, axes)
            return finish(_log_of_sum(x - shift, axes) + shift)
        factors = weights[0] if weights else full((), 1, x.dtype, device_of(x))
        shift, rest = _weighted(x, factors, axes)
        if not return_sign:
            return finish(ew.log(rest) + shift)
        size = ew.log(ew.abs(rest))
        return finish(size + cast(shift, size.dtype)), finish(ew.sign(rest))


def softmax(x: ArrayLike, axis: AxisLike = None) -> Array:
    """``exp(x) / sum(exp(x))`` over some axes; by default over all, as in SciPy.

    >>> xp.special.softmax(xp.asarray([1000.0, 1000.0]))
    Array([0.5, 0.5], dtype=float64)
    """
    (value,) = real_values(x)
    axes = axes_of(axis, value.ndim)
    with np.errstate(all="ignore"):
        weights = ew.exp(value - _shift(value, axes))
        return wrap(weights / _sum(weights, axes))


def log_softmax(x: ArrayLike, axis: AxisLike = None) -> Array:
    """The logarithm of `softmax`, accurate for probabilities near 0 and near 1.

    >>> xp.special.log_softmax(xp.asarray([0.0, -1000.0]))
    Array([    0., -1000.], dtype=float64)
    """
    (value,) = real_values(x)
    axes = axes_of(axis, value.ndim)
    with np.errstate(all="ignore"):
        shifted = value - _shift(value, axes)
        return wrap(shifted - _log_of_sum(shifted, axes))


class ExponentialSumFunctions:
    log_softmax = staticmethod(log_softmax)
    logsumexp = staticmethod(logsumexp)
    softmax = staticmethod(softmax)
