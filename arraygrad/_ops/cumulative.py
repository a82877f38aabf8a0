"""Running sums and products along a non-negative axis, and the product of whole axes.

No rule divides by an operand, so zeros are right to any order.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core.primitive import like_first
from arraygrad._core.traits import ARRAY_FUNCTION, LINEAR_MAP, NONLINEAR, Form, LinearIn
from arraygrad._core.value import Value, device_of
from arraygrad._ops import reductions
from arraygrad._ops.batch_axes import batch_all
from arraygrad._ops.fitting import cast, full, total
from arraygrad._ops.guarded import scale
from arraygrad._ops.indexing import flipped, take_slice
from arraygrad._ops.joining import concat
from arraygrad._ops.kinds import General, Linear
from arraygrad._ops.reductions import Axes, reducer, reduction, with_reduced_axes
from arraygrad._ops.shapes import inverse_permutation, permuted, reshaped


def prepended(x: Value, fill: int, axis: int) -> Value:
    """`x` with one more entry, `fill`, at the start of an axis."""
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return concat(full(shape, fill, x.dtype, device_of(x)), x, axis=axis)


def _delayed(x: Value, fill: int, axis: int) -> Value:
    """`x` moved one step along an axis, with `fill` coming in."""
    return prepended(take_slice(x, axis, slice(-1)), fill, axis) if x.shape[axis] else x


def _wide_running_sum(t: Value, axis: int) -> Value:
    """Each term is rounded to the sum so far, so a long one drifts in a short dtype."""
    device = device_of(t)
    wide = device._backend.narrow(np.promote_types(t.dtype, np.float64), device)
    is_short = type(t.shape[axis]) is int and t.shape[axis] <= 16
    return cast(cumulative_sum(t if is_short else cast(t, wide), axis=axis), t.dtype)


class _RunningSum(Linear):
    def jvp(self, tangents: Any, args: Any, out: Any, params: Any) -> Any:
        return _wide_running_sum(tangents[0], params["axis"])


cumulative_sum: Linear = _RunningSum(
    "cumulative_sum",
    lambda x, *, axis: np.add.accumulate(x, axis, x.dtype),
    portable=lambda backend, x, *, axis: backend.xp.cumulative_sum(x, axis=axis, dtype=x.dtype),
    infer=like_first,
    transposes=[lambda g, *, axis: flipped(_wide_running_sum(flipped(g, axis), axis), axis)],
    batch=lambda args, batched, *, axis: cumulative_sum(*args, axis=axis + 1),
    traits=LINEAR_MAP.but(form=Form.RUNNING),
)


def _solve_recurrence(xp: Any, a: Any, b: Any) -> Any:
    """`recurrence` along the first axis: pairs of steps are merged, and that half is solved."""

    def times(p: Any, q: Any) -> Any:
        return xp.where((p == 0) | (q == 0), xp.zeros_like(q), p * q)

    count = b.shape[0]
    if count < 2:
        return b
    paired = count - count % 2
    a_even, a_odd = a[0:paired:2, ...], a[1:paired:2, ...]
    b_even, b_odd = b[0:paired:2, ...], b[1:paired:2, ...]
    odd = _solve_recurrence(xp, times(a_odd, a_even), times(a_odd, b_even) + b_odd)
    later = times(a[2:count:2, ...], odd[: (count - 1) // 2, ...]) + b[2:count:2, ...]
    even = xp.concat([b[:1, ...], later])
    merged = xp.reshape(xp.stack([even[: paired // 2, ...], odd], axis=1), (paired, *b.shape[1:]))
    return xp.concat([merged, even[-1:, ...]]) if count % 2 else merged


def _recurrence(xp: Any, a: Any, b: Any, axis: int) -> Any:
    if b.shape[axis] < 2:
        return xp.asarray(b, copy=True)
    solution = _solve_recurrence(xp, xp.moveaxis(a, axis, 0), xp.moveaxis(b, axis, 0))
    return xp.moveaxis(solution, 0, axis)


def _backward_recurrence(a: Value, g: Value, axis: int) -> Value:
    """The solution of ``s[i] = a[i + 1] * s[i + 1] + g[i]``, the transpose of `recurrence`."""
    factors = _delayed(flipped(a, axis), 0, axis)
    return flipped(recurrence(factors, flipped(g, axis), axis=axis), axis)


def _recurrence_jvp(t: Sequence[Value], x: Value, out: Value, *, axis: int) -> Value:
    moved = None if t[0] is None else scale(t[0], _delayed(out, 0, axis))
    return recurrence(x, total([moved, t[1]]), axis=axis)


def _recurrence_vjp(g: Value, x: Value, out: Value, *, axis: int) -> tuple[Value, Value]:
    adjoint = _backward_recurrence(x, g, axis)
    return scale(adjoint, _delayed(out, 0, axis)), adjoint


#: The solution of ``y[i] = a[i] * y[i - 1] + b[i]`` with ``y[0] = b[0]``, in which a zero factor
#: wins. The derivatives of running products have this form, and so have its own.
recurrence: General = General(
    "recurrence",
    lambda a, b, *, axis: _recurrence(np, a, b, axis),
    portable=lambda backend, a, b, *, axis: _recurrence(backend.xp, a, b, axis),
    infer=like_first,
    jvp=_recurrence_jvp,
    vjp=_recurrence_vjp,
    batch=lambda args, batched, *, axis: recurrence(*batch_all(args, batched), axis=axis + 1),
    traits=ARRAY_FUNCTION.but(linear=LinearIn({1}), form=Form.RUNNING),
)

cumulative_prod: General = General(
    "cumulative_prod",
    lambda x, *, axis: np.multiply.accumulate(x, axis, x.dtype),
    portable=lambda backend, x, *, axis: backend.xp.cumulative_prod(x, axis=axis, dtype=x.dtype),
    infer=like_first,
    jvp=lambda t, x, out, *, axis: recurrence(x, scale(t, _delayed(out, 1, axis)), axis=axis),
    vjp=lambda g, x, out, *, axis: scale(_backward_recurrence(x, g, axis), _delayed(out, 1, axis)),
    batch=lambda args, batched, *, axis: cumulative_prod(*args, axis=axis + 1),
    traits=ARRAY_FUNCTION.but(form=Form.RUNNING),
)


def _product_of_others(x: Value, axes: Axes) -> Value:
    """For each entry, the product of all the others that it is reduced with."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    moved = permuted(x, (*kept, *axes))
    last = len(kept)
    rows = reshaped(moved, (*moved.shape[:last], math.prod(moved.shape[last:])))
    before = cumulative_prod(_delayed(rows, 1, last), axis=last)
    after = flipped(cumulative_prod(_delayed(flipped(rows, last), 1, last), axis=last), last)
    others = reshaped(scale(before, after), moved.shape)
    return permuted(others, inverse_permutation((*kept, *axes)))


def _prod_jvp(t: Value, x: Value, *, axes: Axes, keepdims: bool) -> Value:
    return reductions.sum(scale(t, _product_of_others(x, axes)), axes=axes, keepdims=keepdims)


def _prod_vjp(g: Value, x: Value, *, axes: Axes) -> Value:
    return scale(with_reduced_axes(g, x.shape, axes), _product_of_others(x, axes))


prod = reduction(
    "prod", reducer(np.multiply), _prod_jvp, _prod_vjp, combine="multiply", linear=NONLINEAR
)
