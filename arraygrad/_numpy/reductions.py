"""Reductions with NumPy's `where` and `initial`, and those that leave out NaNs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._api._arguments import AxisLike, DTypeLike, as_array, axes_of, integers
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import read
from arraygrad._devices.lengths import has_unknown
from arraygrad._linalg.norms import vector_norm
from arraygrad._numpy._common import (
    converted,
    detached,
    filled,
    flat,
    inexact,
    lenient_axis,
    together,
)
from arraygrad._ops.squares import squared_modulus


def _selected(a: Array, where: ArrayLike, fill: ArrayLike) -> Array:
    if where is True:
        return a
    mask = xp.broadcast_to(together(a, where)[1], a.shape)
    return xp.where(mask, a, filled((), fill, a))


def _accumulating(
    reduction: Callable[..., Array], combine: Callable[..., Array], identity: int
) -> Callable[..., Array]:
    def reduce(
        a: ArrayLike,
        axis: AxisLike = None,
        dtype: DTypeLike = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Array:
        a = a if where is True else _selected(as_array(a), where, identity)
        result = reduction(a, axis=lenient_axis(a, axis), dtype=dtype, keepdims=keepdims)
        return result if initial is None else combine(result, filled((), initial, result))

    return reduce


def _extreme(
    reduction: Callable[..., Array],
    combine: Callable[..., Array],
    a: ArrayLike,
    axis: AxisLike,
    keepdims: bool,
    initial: ArrayLike | None,
    where: ArrayLike,
) -> Array:
    axis = lenient_axis(a, axis)
    if initial is None:
        if where is not True:
            raise ValueError(f"{reduction.__name__} has no identity, so `where` needs `initial`")
        return reduction(a, axis=axis, keepdims=keepdims)
    a = as_array(a)
    if not a.size:
        return filled(xp.sum(a, axis=axis, keepdims=keepdims).shape, initial, a)[()]
    result = reduction(_selected(a, where, initial), axis=axis, keepdims=keepdims)
    return combine(result, filled((), initial, a))


def _logical(reduction: Callable[..., Array], identity: bool) -> Callable[..., Array]:
    def reduce(
        a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False, where: ArrayLike = True
    ) -> Array:
        chosen = _selected(as_array(a), where, identity)
        return reduction(chosen, axis=lenient_axis(a, axis), keepdims=keepdims)

    return reduce


sum = _accumulating(xp.sum, xp.add, 0)
prod = _accumulating(xp.prod, xp.multiply, 1)
all = _logical(xp.all, True)
any = _logical(xp.any, False)


def max(
    a: ArrayLike,
    axis: AxisLike = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The largest of `initial` and the elements that `where` selects.

    >>> xp.amax(xp.asarray([1.0, 3.0]), initial=2.0, where=[True, False])
    Array(2., dtype=float64)
    """
    return _extreme(xp.max, xp.maximum, a, axis, keepdims, initial, where)


def min(
    a: ArrayLike,
    axis: AxisLike = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The smallest of `initial` and the elements that `where` selects.

    >>> xp.amin(xp.asarray([1.0, 3.0]), initial=2.0, where=[False, True])
    Array(2., dtype=float64)
    """
    return _extreme(xp.min, xp.minimum, a, axis, keepdims, initial, where)


def _count(a: Array, where: ArrayLike, axis: AxisLike, keepdims: bool) -> Array:
    mask = xp.broadcast_to(together(a, where)[1], a.shape)
    return sum(mask, axis, dtype=np.finfo(a.dtype).dtype, keepdims=keepdims)


def _quotient(total: Array, count: Array) -> Array:
    """NaN for a count of nothing, without a warning and without touching the gradient."""
    return xp.where(count > 0, total / xp.where(count > 0, count, 1), math.nan)


def mean(
    a: ArrayLike,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> Array:
    a = a if dtype is None else converted(a, dtype)
    if where is True:
        result = xp.mean(a, axis=axis, keepdims=keepdims)
    else:
        a = inexact(a)
        total = sum(a, axis, keepdims=keepdims, where=where)
        result = _quotient(total, _count(a, where, axis, keepdims))
    return result if dtype is None else converted(result, dtype)


def _deviations(a: Array, axis: AxisLike, where: ArrayLike) -> Array:
    """From the mean. The second pass removes its rounding, so that constant data give zeros."""
    rough = detached(mean(a, axis, keepdims=True, where=where))
    return a - rough - mean(a - rough, axis, keepdims=True, where=where)


def _exceeds(a: Array, axis: AxisLike, count: float) -> bool:
    """Whether a reduction has more than `count` elements, as far as the shape tells."""
    sizes = tuple(a.shape[k] for k in axes_of(axis, a.ndim))
    return has_unknown(sizes) or math.prod(sizes) > count


def _require_inexact(a: ArrayLike, dtype: DTypeLike) -> None:
    if dtype is not None and as_array(a).dtype.kind in "fc" and np.dtype(dtype).kind not in "fc":
        raise TypeError(f"the result may be NaN, which the dtype {np.dtype(dtype)} cannot hold")


def _spread(plain: Callable[..., Array], *, skips_nan: bool = False) -> Callable[..., Array]:
    def reduce(
        a: ArrayLike,
        axis: AxisLike = None,
        dtype: DTypeLike = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> Array:
        if correction is not None and ddof:
            raise ValueError("ddof and correction mean the same; pass only one")
        a, lost = as_array(a), ddof if correction is None else correction
        may_hold_nan = a.dtype.kind in "fc"
        if skips_nan:
            _require_inexact(a, dtype)
            where = _numbers(a, where)
        # A complex array has a real result, and `dtype` must not drop its imaginary parts.
        a = inexact(
            converted(a, dtype if dtype and np.can_cast(a.dtype, dtype, "same_kind") else None)
        )
        if where is True and mean is None and (not lost or _exceeds(a, axis, lost)):
            result = plain(a, axis=axis, correction=lost, keepdims=keepdims)
        else:
            axis = lenient_axis(a, axis)
            deviation = _deviations(a, axis, where) if mean is None else a - mean
            deviation = _selected(deviation, where, 0)
            freedom = xp.maximum(_count(a, where, axis, keepdims) - lost, 0)
            if plain is xp.std:
                total, freedom = (
                    vector_norm(deviation, axis=axis, keepdims=keepdims),
                    xp.sqrt(freedom),
                )
            else:
                total = xp.sum(wrap(squared_modulus(read(deviation))), axis=axis, keepdims=keepdims)
            result = _quotient(total, freedom)
            if not (skips_nan and may_hold_nan):
                result = xp.where((freedom == 0) & (total > 0), math.inf, result)
        return converted(result, dtype)

    return reduce


var = _spread(xp.var)
std = _spread(xp.std)
_nanvar = _spread(xp.var, skips_nan=True)
_nanstd = _spread(xp.std, skips_nan=True)


def _numbers(a: ArrayLike, where: ArrayLike = True) -> Array:
    """Which elements count."""
    is_number = ~xp.isnan(a)
    return is_number if where is True else is_number & together(a, where)[1]


def nansum(
    a: ArrayLike,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The sum of the elements that are not NaN.

    >>> xp.nansum(xp.asarray([1.0, xp.nan, 2.0]))
    Array(3., dtype=float64)
    """
    return sum(a, axis, dtype, keepdims=keepdims, initial=initial, where=_numbers(a, where))


def nanprod(
    a: ArrayLike,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The product of the elements that are not NaN.

    >>> xp.nanprod(xp.asarray([3.0, xp.nan, 2.0]))
    Array(6., dtype=float64)
    """
    return prod(a, axis, dtype, keepdims=keepdims, initial=initial, where=_numbers(a, where))


def nanmean(
    a: ArrayLike,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> Array:
    """The mean of the elements that are not NaN.

    >>> xp.nanmean(xp.asarray([1.0, xp.nan, 2.0]))
    Array(1.5, dtype=float64)
    """
    _require_inexact(a, dtype)
    return mean(a, axis, dtype, keepdims=keepdims, where=_numbers(a, where))


def nanvar(
    a: ArrayLike,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Array:
    """The variance of the elements that are not NaN.

    >>> xp.nanvar(xp.asarray([1.0, xp.nan, 5.0]))
    Array(4., dtype=float64)
    """
    options = {"keepdims": keepdims, "mean": mean, "correction": correction}
    return _nanvar(a, axis, dtype, ddof=ddof, where=where, **options)


def nanstd(
    a: ArrayLike,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Array:
    """The standard deviation of the elements that are not NaN.

    >>> xp.nanstd(xp.asarray([1.0, xp.nan, 5.0]))
    Array(2., dtype=float64)
    """
    options = {"keepdims": keepdims, "mean": mean, "correction": correction}
    return _nanstd(a, axis, dtype, ddof=ddof, where=where, **options)


def _nan_extreme(
    reduction: Callable[..., Array],
    loser: float,
    a: ArrayLike,
    initial: ArrayLike | None,
    where: ArrayLike,
    **options: Any,
) -> Array:
    a = as_array(a)
    if a.dtype.kind not in "fc":
        return reduction(a, initial=initial, where=where, **options)
    is_found = any(_numbers(a), where=where, **options)
    if initial is not None:
        initial = filled((), initial, a)
        is_found, initial = (
            is_found | _numbers(initial),
            xp.where(xp.isnan(initial), loser, initial),
        )
    result = reduction(xp.where(_numbers(a), a, loser), initial=initial, where=where, **options)
    return xp.where(is_found, result, math.nan)


def nanmax(
    a: ArrayLike,
    axis: AxisLike = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The largest element that is not NaN.

    >>> xp.nanmax(xp.asarray([1.0, xp.nan]))
    Array(1., dtype=float64)
    """
    return _nan_extreme(max, -math.inf, a, initial, where, axis=axis, keepdims=keepdims)


def nanmin(
    a: ArrayLike,
    axis: AxisLike = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """The smallest element that is not NaN.

    >>> xp.nanmin(xp.asarray([1.0, xp.nan]))
    Array(1., dtype=float64)
    """
    return _nan_extreme(min, math.inf, a, initial, where, axis=axis, keepdims=keepdims)


def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None) -> Array:
    """The running sum along an axis; by default of the flattened array.

    >>> xp.cumsum(xp.ones((2, 2)))
    Array([1., 2., 3., 4.], dtype=float64)
    """
    return xp.cumulative_sum(flat(a) if axis is None else a, axis=axis, dtype=dtype)


def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None) -> Array:
    """The running product along an axis; by default of the flattened array.

    >>> xp.cumprod(xp.asarray([2.0, 3.0]))
    Array([2., 6.], dtype=float64)
    """
    return xp.cumulative_prod(flat(a) if axis is None else a, axis=axis, dtype=dtype)


def nancumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None) -> Array:
    """As `cumsum`, with NaN taken as 0.

    >>> xp.nancumsum(xp.asarray([1.0, xp.nan, 2.0]))
    Array([1., 1., 3.], dtype=float64)
    """
    return cumsum(_selected(as_array(a), _numbers(a), 0), axis, dtype)


def nancumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None) -> Array:
    """As `cumprod`, with NaN taken as 1.

    >>> xp.nancumprod(xp.asarray([3.0, xp.nan, 2.0]))
    Array([3., 3., 6.], dtype=float64)
    """
    return cumprod(_selected(as_array(a), _numbers(a), 1), axis, dtype)


def apply_over_axes(
    func: Callable[[Array, int], ArrayLike], a: ArrayLike, axes: int | Sequence[int]
) -> Array:
    """The reduction ``func(a, axis)`` over each of `axes` in turn, which stay with length 1.

    >>> xp.apply_over_axes(np.sum, xp.ones((2, 3)), [0, 1])
    Array([[6.]], dtype=float64)
    """
    a = as_array(a)
    for axis in integers(axes):
        axis = axis + a.ndim if axis < 0 else axis
        reduced = as_array(func(a, axis))
        if reduced.ndim not in (a.ndim, a.ndim - 1):
            raise ValueError(f"the function turned shape {a.shape} into {reduced.shape}")
        a = reduced if reduced.ndim == a.ndim else xp.expand_dims(reduced, axis=axis)
    return a


class ReductionFunctions:
    all = staticmethod(all)
    any = staticmethod(any)
    apply_over_axes = staticmethod(apply_over_axes)
    cumprod = staticmethod(cumprod)
    cumsum = staticmethod(cumsum)
    max = amax = staticmethod(max)
    mean = staticmethod(mean)
    min = amin = staticmethod(min)
    nancumprod = staticmethod(nancumprod)
    nancumsum = staticmethod(nancumsum)
    nanmax = staticmethod(nanmax)
    nanmean = staticmethod(nanmean)
    nanmin = staticmethod(nanmin)
    nanprod = staticmethod(nanprod)
    nanstd = staticmethod(nanstd)
    nansum = staticmethod(nansum)
    nanvar = staticmethod(nanvar)
    prod = staticmethod(prod)
    std = staticmethod(std)
    sum = staticmethod(sum)
    var = staticmethod(var)
