"""Reductions. `axes` is a sorted tuple of non-negative axes, and the dtype never changes."""

import math
from typing import Any

import numpy as np

from arraygrad._core.cotangents import Patch
from arraygrad._core.primitive import Function
from arraygrad._core.traits import ARRAY_FUNCTION, IN_FIRST, NONLINEAR, Expansion, Form, LinearIn
from arraygrad._core.value import (
    Boxed,
    DType,
    Shape,
    Shaped,
    Spec,
    Value,
    ValueLike,
    unbox,
)
from arraygrad._devices.base import Backend
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import cast, expand, widened
from arraygrad._ops.kinds import General
from arraygrad._ops.logic import greater, less
from arraygrad._ops.shapes import reshaped

Axes = tuple[int, ...]

#: What each way of combining amounts to for booleans.
_ON_BOOLEANS = {"add": "any", "maximum": "any", "multiply": "all", "minimum": "all"}


def reduced_shape(shape: Shape, axes: Axes, keepdims: bool) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def with_reduced_axes(result: Value, shape: Shape, axes: Axes) -> Value:
    """The result of a reduction, shaped to broadcast against its operand."""
    return reshaped(result, reduced_shape(shape, axes, True)) if result.ndim else result


def reduction(
    name: str,
    numpy: Function,
    jvp: Function | None = None,
    vjp: Function | None = None,
    *,
    combine: str,
    linear: LinearIn,
) -> General:
    """Declare the reduction that the standard calls `name`, of the scalar operation `combine`."""

    def portable(backend: Backend, x: Any, *, axes: Axes, keepdims: bool) -> Any:
        infer(Spec(tuple(x.shape), x.dtype), axes=axes, keepdims=keepdims)
        if not axes:
            return backend.copy(x)
        function = (
            _ON_BOOLEANS.get(combine, name) if backend.numpy_dtype(x.dtype).kind == "b" else name
        )
        result = getattr(backend.xp, function)(x, axis=axes, keepdims=keepdims)
        return result if result.dtype == x.dtype else backend.xp.astype(result, x.dtype)

    def infer(x: Shaped, *, axes: Axes, keepdims: bool) -> Spec:
        if combine in ("maximum", "minimum") and not math.prod(x.shape[axis] for axis in axes):
            raise ValueError(f"cannot take the {name} over an axis of length 0")
        return Spec(reduced_shape(x.shape, axes, keepdims), x.dtype)

    primitive: General = General(
        name,
        numpy,
        portable=portable,
        infer=infer,
        jvp=jvp,
        vjp=vjp,
        batch=lambda args, batched, *, axes, keepdims: primitive(
            *args, axes=tuple(axis + 1 for axis in axes), keepdims=keepdims
        ),
        traits=ARRAY_FUNCTION.but(
            linear=linear, form=Form.REDUCTION, expansion=Expansion(combine, 1, True)
        ),
    )
    return primitive


def reducer(ufunc: np.ufunc) -> Function:
    return lambda x, *, axes, keepdims: ufunc.reduce(x, axes, x.dtype, keepdims=keepdims)


def _numpy_sum(x: Any, *, axes: Axes, keepdims: bool) -> Any:
    if x.dtype.char in "fF" and x.size > 4096:
        # NumPy sums pairwise only along the innermost axis. Across it, single precision drifts.
        across = [x.shape[k] for k in axes if x.strides[k] != x.itemsize]
        if math.prod(across) > 4096 and not (len(axes) == x.ndim and x.flags.forc):
            wide = np.promote_types(x.dtype, float)
            return np.sum(x, axes, wide, keepdims=keepdims).astype(x.dtype)
    if x.size >= 4096 and x.dtype.char in "fd" and x.flags.c_contiguous and 0 < len(axes) < x.ndim:
        # NumPy starts its inner loop anew for each short row, which costs more than the sum.
        shape = reduced_shape(x.shape, axes, keepdims)
        first, last = axes[0], axes[-1] + 1
        count, inner = math.prod(x.shape[first:last]), math.prod(x.shape[last:])
        if len(axes) == last - first and (count <= 32 if inner == 1 else inner <= 32):
            ones = np.ones(count, x.dtype)
            if inner == 1:
                return (x.reshape(-1, count) @ ones).reshape(shape)
            return (ones @ x.reshape(-1, count, inner)).reshape(shape)
    return np.add.reduce(x, axes, x.dtype, keepdims=keepdims)  # type: ignore[call-overload]


def _sum_jvp(t: Value, *, axes: Axes, keepdims: bool) -> Value:
    return cast(sum(widened(t), axes=axes, keepdims=keepdims), t.dtype)


sum: General = reduction(
    "sum",
    _numpy_sum,
    combine="add",
    linear=IN_FIRST,
    jvp=_sum_jvp,
    vjp=lambda g, *, axes, x_shape: expand(with_reduced_axes(g, x_shape, axes), x_shape),
)


def _add_where(total: Value, addend: Value, mask: Value) -> Value:
    if type(total) is np.ndarray and not isinstance(addend, Boxed):
        return np.add(total, unbox(addend), out=total, where=unbox(mask))
    return total + where(mask, addend, 0.0)


def _extremum(name: str, ufunc: np.ufunc, loses: Function) -> General:
    def winners(x: Value, out: Value, axes: Axes) -> tuple[Value, ValueLike]:
        """Which entries attain the extremum, and how many share it."""
        attains = ~loses(x, with_reduced_axes(out, x.shape, axes))
        if type(attains) is np.ndarray and np.count_nonzero(attains) == out.size:
            return attains, 1.0  # No ties: each extremum is attained at least once.
        return attains, sum(cast(attains, x.dtype), axes=axes, keepdims=True)

    def jvp(t: Value, x: Value, out: Value, *, axes: Axes) -> Value:
        attains, count = winners(x, out, axes)
        return reshaped(sum(where(attains, t, 0.0), axes=axes, keepdims=True) / count, out.shape)

    def vjp(g: Value, x: Value, out: Value, *, axes: Axes) -> Value | Patch:
        attains, count = winners(x, out, axes)
        share = with_reduced_axes(g, x.shape, axes) / count
        if type(count) is float and x.size >= 16 * out.size + 4096:
            return Patch(lambda total: _add_where(total, share, attains))
        return where(attains, share, 0.0)

    return reduction(name, reducer(ufunc), jvp, vjp, combine=ufunc.__name__, linear=NONLINEAR)


max = _extremum("max", np.maximum, less)
min = _extremum("min", np.minimum, greater)
any = reduction("any", reducer(np.logical_or), combine="or", linear=NONLINEAR)
all = reduction("all", reducer(np.logical_and), combine="and", linear=NONLINEAR)


def whole(reduce: Function, x: Value) -> Value:
    """One of these reductions, over all the axes of `x`."""
    return reduce(x, axes=tuple(range(x.ndim)), keepdims=False)


def identity_of(combine: str, dtype: DType) -> Any:
    """The number that the scalar operation `combine` leaves every other unchanged by."""
    if combine in ("maximum", "minimum"):
        low, high = (-math.inf, math.inf) if dtype.kind == "f" else range_of(dtype)
        return low if combine == "maximum" else high
    return int(combine in ("multiply", "and"))


def range_of(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
