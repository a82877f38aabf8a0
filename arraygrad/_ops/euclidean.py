"""The Euclidean norm as a reduction, free of overflow and underflow and with slope 0 at zero."""

from typing import Any

import numpy as np

from arraygrad._core.traits import ARRAY_FUNCTION
from arraygrad._core.value import Spec, Value, real_dtype
from arraygrad._ops import reductions
from arraygrad._ops.elementwise import conjugate, nonzero_or_one, where
from arraygrad._ops.fitting import cast
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import General
from arraygrad._ops.reductions import Axes, reduced_shape, with_reduced_axes


def _rescaled_norm(xp: Any, x: Any, axes: Axes, keepdims: bool) -> Any:
    sizes = xp.abs(x)
    if 0 in x.shape:
        return xp.sum(sizes, axis=axes, keepdims=keepdims)
    unit = xp.max(sizes, axis=axes, keepdims=True)
    # Some compilers divide by way of the reciprocal, which has to be a normal number too.
    ceiling = xp.full_like(unit, 1 / xp.finfo(unit.dtype).smallest_normal)
    unit = xp.where(unit > 0, xp.minimum(unit, ceiling), xp.ones_like(unit))
    norm = xp.sqrt(xp.sum(xp.square(sizes / unit), axis=axes, keepdims=True)) * unit
    return xp.reshape(norm, reduced_shape(tuple(x.shape), axes, keepdims))


def _numpy_norm(x: Any, *, axes: Axes, keepdims: bool) -> Any:
    limits = np.finfo(x.dtype)
    with np.errstate(over="ignore", under="ignore"):
        squares = x * x if x.dtype.kind == "f" else x.real * x.real + x.imag * x.imag
        sums = reductions.sum.numpy(squares, axes=axes, keepdims=keepdims)
    if sums.size and limits.tiny / limits.eps < sums.min() and sums.max() < np.inf:
        return np.sqrt(sums)
    return _rescaled_norm(np, x, axes, keepdims)[()]


def _direction(x: Value, out: Value, axes: Axes) -> Value:
    norm = with_reduced_axes(out, x.shape, axes)
    return where(norm == 0, 0.0, conjugate(x) / nonzero_or_one(norm))


def _norm_jvp(t: Value, x: Value, out: Value, *, axes: Axes, keepdims: bool) -> Value:
    slopes = cast(scale(t, _direction(x, out, axes)), out.dtype)
    return reductions.sum(slopes, axes=axes, keepdims=keepdims)


euclidean_norm: General = General(
    "euclidean_norm",
    _numpy_norm,
    portable=lambda backend, x, *, axes, keepdims: _rescaled_norm(backend.xp, x, axes, keepdims),
    infer=lambda x, *, axes, keepdims: Spec(
        reduced_shape(x.shape, axes, keepdims), real_dtype(x.dtype)
    ),
    jvp=_norm_jvp,
    vjp=lambda g, x, out, *, axes: scale(
        with_reduced_axes(g, x.shape, axes), _direction(x, out, axes)
    ),
    batch=lambda args, batched, *, axes, keepdims: euclidean_norm(
        *args, axes=tuple(axis + 1 for axis in axes), keepdims=keepdims
    ),
    traits=ARRAY_FUNCTION,
)
