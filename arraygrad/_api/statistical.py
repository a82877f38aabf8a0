"""Statistical functions."""

import math

import numpy as np

from arraygrad._api._arguments import AxisLike, DTypeLike, axes_of, dtype_on
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import array_operand
from arraygrad._core.value import Value, device_of
from arraygrad._ops import reductions
from arraygrad._ops.kinds import General, cast


def reduce(primitive: General, value: Value, axis: AxisLike, keepdims: bool) -> Value:
    return primitive(value, axes=axes_of(axis, value.ndim), keepdims=bool(keepdims))


def accumulating(x: ArrayLike, dtype: DTypeLike) -> Value:
    """`x` in the dtype in which sums and products of it are taken."""
    value = array_operand(x)
    if dtype is None:
        if value.dtype.kind in "fc":
            return value
        dtype = np.uint if value.dtype.kind == "u" else int
    return cast(value, dtype_on(dtype, device_of(value)))


def sum(
    x: ArrayLike, /, *, axis: AxisLike = None, dtype: DTypeLike = None, keepdims: bool = False
) -> Array:
    """The sum over some axes; by default over all.

    >>> xp.sum(xp.asarray([1.0, 2.0]))
    Array(3., dtype=float64)
    """
    return wrap(reduce(reductions.sum, accumulating(x, dtype), axis, keepdims))


def mean(x: ArrayLike, /, *, axis: AxisLike = None, keepdims: bool = False) -> Array:
    """The arithmetic mean over some axes.

    >>> xp.mean(xp.asarray([1.0, 2.0]))
    Array(1.5, dtype=float64)
    """
    value = array_operand(x)
    if value.dtype.kind not in "fc":
        value = cast(value, dtype_on(float, device_of(value)))
    count = math.prod(value.shape[k] for k in axes_of(axis, value.ndim))
    return wrap(reduce(reductions.sum, value, axis, keepdims) / float(count))


def max(x: ArrayLike, /, *, axis: AxisLike = None, keepdims: bool = False) -> Array:
    """The largest element over some axes. Ties share the gradient equally.

    >>> xp.max(xp.asarray([1.0, 2.0]))
    Array(2., dtype=float64)
    """
    return wrap(reduce(reductions.max, array_operand(x), axis, keepdims))


def min(x: ArrayLike, /, *, axis: AxisLike = None, keepdims: bool = False) -> Array:
    """The smallest element over some axes. Ties share the gradient equally.

    >>> xp.min(xp.asarray([1.0, 2.0]))
    Array(1., dtype=float64)
    """
    return wrap(reduce(reductions.min, array_operand(x), axis, keepdims))
