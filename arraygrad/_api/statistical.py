"""Statistical functions."""

import math

import numpy as np

from arraygrad._api._arguments import AxisLike, DTypeLike, axes_of, dtype_on, flattened, only_axis
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import array_operand
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import DType, Value, device_of, real_dtype, stop_gradient
from arraygrad._devices import keys
from arraygrad._devices.lengths import has_unknown
from arraygrad._ops import cumulative, reductions
from arraygrad._ops import elementwise as ops
from arraygrad._ops.euclidean import euclidean_norm
from arraygrad._ops.fitting import cast, full
from arraygrad._ops.indexing import index
from arraygrad._ops.kinds import General
from arraygrad._ops.squares import as_norm, squared_modulus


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


def prod(
    x: ArrayLike, /, *, axis: AxisLike = None, dtype: DTypeLike = None, keepdims: bool = False
) -> Array:
    """The product over some axes. Its derivatives are right at zeros too.

    >>> xp.prod(xp.asarray([2.0, 3.0]))
    Array(6., dtype=float64)
    """
    return wrap(reduce(cumulative.prod, accumulating(x, dtype), axis, keepdims))


def _running(primitive: Primitive, value: Value, axis: int | None, initial: int | None) -> Array:
    value = value if value.ndim else flattened(value)
    k = only_axis(axis, value.ndim, primitive.name)
    result = primitive(value, axis=k)
    return wrap(result if initial is None else cumulative.prepended(result, initial, k))


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    include_initial: bool = False,
) -> Array:
    """The running sum along an axis; with `include_initial`, starting from 0.

    >>> xp.cumulative_sum(xp.asarray([1.0, 2.0]))
    Array([1., 3.], dtype=float64)
    """
    initial = 0 if include_initial else None
    return _running(cumulative.cumulative_sum, accumulating(x, dtype), axis, initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    include_initial: bool = False,
) -> Array:
    """The running product along an axis; with `include_initial`, starting from 1.

    >>> xp.cumulative_prod(xp.asarray([2.0, 3.0]))
    Array([2., 6.], dtype=float64)
    """
    initial = 1 if include_initial else None
    return _running(cumulative.cumulative_prod, accumulating(x, dtype), axis, initial)


def _for_averaging(x: ArrayLike) -> tuple[Value, DType]:
    """`x` in a dtype that can hold its sum, and the dtype of its mean."""
    value = array_operand(x)
    dtype = value.dtype if value.dtype.kind in "fc" else dtype_on(float, device_of(value))
    return cast(value, np.dtype(np.float32) if dtype.itemsize < 4 else dtype), dtype


def _count(value: Value, axes: reductions.Axes) -> Value | float:
    """How many entries a reduction merges: a float, or a lazy array if their number is unknown."""
    shape = tuple(value.shape[k] for k in axes)
    if not has_unknown(shape):
        return float(math.prod(shape))
    ones = full(shape, 1, np.dtype(np.int64), device_of(value))
    return cast(reduce(reductions.sum, ones, None, False), value.dtype)


def _mean(value: Value, axes: reductions.Axes, keepdims: bool) -> Value:
    return reductions.sum(value, axes=axes, keepdims=bool(keepdims)) / _count(value, axes)


def _freedom(value: Value, axes: reductions.Axes, correction: float) -> Value | float:
    freedom = _count(value, axes) - float(correction)
    if isinstance(freedom, float):
        return freedom if freedom > 0 else math.nan
    freedom = cast(freedom, real_dtype(value.dtype))
    return ops.where(freedom > 0, freedom, math.nan)


def mean(x: ArrayLike, /, *, axis: AxisLike = None, keepdims: bool = False) -> Array:
    """The arithmetic mean over some axes.

    >>> xp.mean(xp.asarray([1.0, 2.0]))
    Array(1.5, dtype=float64)
    """
    value, dtype = _for_averaging(x)
    return wrap(cast(_mean(value, axes_of(axis, value.ndim), keepdims), dtype))


def var(
    x: ArrayLike, /, *, axis: AxisLike = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The variance over some axes, with ``count - correction`` degrees of freedom.

    >>> xp.var(xp.asarray([1.0, 3.0]), correction=1)
    Array(2., dtype=float64)
    """
    value, dtype = _for_averaging(x)
    axes = axes_of(axis, value.ndim)
    squares = squared_modulus(value - _mean(value, axes, True))
    total = reductions.sum(squares, axes=axes, keepdims=bool(keepdims))
    return wrap(cast(total / _freedom(value, axes, correction), real_dtype(dtype)))


def std(
    x: ArrayLike, /, *, axis: AxisLike = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The standard deviation over some axes. Its slope at constant data is 0.

    >>> xp.std(xp.asarray([1.0, 3.0]))
    Array(1., dtype=float64)
    """
    value, dtype = _for_averaging(x)
    axes = axes_of(axis, value.ndim)
    if value.size and axes and not has_unknown(value.shape):
        # The mean of constant data is rounded, but their distance from the first is exactly 0.
        first = [slice(1) if k in axes else slice(None) for k in range(value.ndim)]
        value = value - index(stop_gradient(value), key=keys.normalize(first, value.shape))
    deviation, freedom = value - _mean(value, axes, True), _freedom(value, axes, correction)
    norm = euclidean_norm(deviation, axes=axes, keepdims=bool(keepdims))
    root = math.sqrt(freedom) if isinstance(freedom, float) else ops.sqrt(freedom)
    spread = as_norm(norm / root, deviation, axes, bool(keepdims), freedom)
    return wrap(cast(spread, real_dtype(dtype)))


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


class StatisticalFunctions:
    cumulative_prod = staticmethod(cumulative_prod)
    cumulative_sum = staticmethod(cumulative_sum)
    max = staticmethod(max)
    mean = staticmethod(mean)
    min = staticmethod(min)
    prod = staticmethod(prod)
    std = staticmethod(std)
    sum = staticmethod(sum)
    var = staticmethod(var)
