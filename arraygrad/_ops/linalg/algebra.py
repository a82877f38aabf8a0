"""The small steps that rules for matrices are written in."""

import numpy as np

from arraygrad._core.value import Slopes, Value, ValueLike, is_complex, stop_gradient
from arraygrad._devices import keys
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.elementwise import conjugate, where
from arraygrad._ops.fitting import cast
from arraygrad._ops.indexing import index, take_slice
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.logic import bitwise_invert, isfinite, isnan
from arraygrad._ops.shapes import constant, reshaped, transposed


def adjoint(x: Value) -> Value:
    return transposed(conjugate(x))


def conjugates(values: Slopes) -> list[Value | None]:
    return [None if value is None else conjugate(value) for value in values]


def real_part(x: Value) -> Value:
    return elementwise.real(x) if is_complex(x) else x


def premultiply(a: Value, t: Value) -> Value:
    """``a @ t`` for a tangent or cotangent `t`, whose zeros discard infinity and NaN."""
    return matmul(a, t, (False, True))


def postmultiply(t: Value, a: Value) -> Value:
    """``t @ a`` for a tangent or cotangent `t`."""
    return matmul(t, a, (True, False))


def sandwich(left: Value, t: Value, right: Value) -> Value:
    return postmultiply(premultiply(left, t), right)


def as_row(v: Value) -> Value:
    return reshaped(v, (*v.shape[:-1], 1, v.shape[-1]))


def as_column(v: Value) -> Value:
    return reshaped(v, (*v.shape, 1))


def per_matrix(scalars: Value) -> Value:
    """One number for each matrix, shaped to broadcast against the stack."""
    return reshaped(scalars, (*scalars.shape, 1, 1))


def rows(x: Value, start: int | None, stop: int | None) -> Value:
    return take_slice(x, x.ndim - 2, slice(start, stop))


def columns(x: Value, start: int | None, stop: int | None) -> Value:
    return take_slice(x, x.ndim - 1, slice(start, stop))


def column_sums(x: Value) -> Value:
    return reductions.sum(x, axes=(x.ndim - 2,), keepdims=True)


def any_in_column(flags: Value) -> Value:
    return reductions.any(flags, axes=(flags.ndim - 2,), keepdims=True)


def on_diagonal(size: int, like: Value) -> Value:
    return constant(np.eye(size, dtype=bool), like)


def identity_matrix(size: int, like: Value) -> Value:
    return cast(on_diagonal(size, like), like.dtype)


def diagonal_of(x: Value) -> Value:
    """The diagonal of each square matrix."""
    size = x.shape[-1]
    flat = reshaped(x, (*x.shape[:-2], size * size))
    return index(flat, key=keys.along(flat.shape, flat.ndim - 1, slice(None, None, size + 1)))


def diagonal_matrix(v: Value) -> Value:
    return where(on_diagonal(v.shape[-1], v), as_row(v), 0.0)


def triangle(x: Value, *, lower: bool, strict: bool = False) -> Value:
    """Each square matrix with zeros outside one triangle."""
    mask = np.tri(x.shape[-1], k=-strict, dtype=bool)
    return where(constant(mask if lower else mask.T, x), x, 0.0)


def lower_half(x: Value) -> Value:
    """The lower triangle with half the diagonal."""
    return where(on_diagonal(x.shape[-1], x), x * 0.5, triangle(x, lower=True))


def hermitian_from_lower(x: Value) -> Value:
    """The matrix that LAPACK sees when it is given the lower triangle of `x`."""
    half = lower_half(x)
    return half + adjoint(half)


def fold_onto_lower(g: Value) -> Value:
    """The adjoint of `hermitian_from_lower`."""
    return lower_half(g + adjoint(g))


def skew_part(x: Value) -> Value:
    return (x - adjoint(x)) * 0.5


def differs(t: Value, other: ValueLike = 0) -> Value:
    """Where a tangent or cotangent is not `other`, for flags. The rule stays linear in it."""
    return stop_gradient(t) != stop_gradient(other)


def discard_unreached(t: Value, result: Value) -> Value:
    """`result` without the NaN in columns where the tangent or cotangent `t` is all zero."""
    return where(isnan(result) & bitwise_invert(any_in_column(differs(t))), 0.0, result)


def magnitude(x: Value, axes: tuple[int, ...] | None = None) -> Value:
    """A constant to divide each matrix by, so that its largest entry is 1."""
    axes = (x.ndim - 2, x.ndim - 1) if axes is None else axes
    sizes = elementwise.abs(stop_gradient(x))
    largest = (reductions.max if x.size else reductions.sum)(sizes, axes=axes, keepdims=True)
    return where((largest > 0) & isfinite(largest), largest, 1.0)


def epsilon(x: Value) -> float:
    return float(np.finfo(x.dtype).eps)
