"""Triangular systems and the Cholesky factorisation."""

from typing import Any

import numpy as np

from arraygrad._core.primitive import like_first
from arraygrad._core.traits import MATRIX_FUNCTION, LinearIn
from arraygrad._core.value import Spec, Value
from arraygrad._devices.base import Backend
from arraygrad._devices.checks import device_checks
from arraygrad._devices.numpy_backend import NUMPY
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fitting import total
from arraygrad._ops.kinds import General
from arraygrad._ops.linalg import native, shared_factors
from arraygrad._ops.linalg.algebra import (
    adjoint,
    fold_onto_lower,
    hermitian_from_lower,
    lower_half,
    postmultiply,
    premultiply,
    triangle,
)
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.linalg.systems import batch_systems
from arraygrad._ops.shapes import transposed

_BLOCK = 64


def _back_substitute(backend: Backend, upper: Any, b: Any) -> Any:
    """Halve the system until it is small. A general solver finds no pivoting to do in a block."""
    xp, size = backend.xp, upper.shape[-1]
    if size <= _BLOCK:
        with device_checks(False):
            return xp.linalg.solve(xp.triu(upper), b)
    half = size // 2
    last = _back_substitute(backend, upper[..., half:, half:], b[..., half:, :])
    rest = b[..., :half, :] - xp.matmul(upper[..., :half, half:], last)
    return xp.concat([_back_substitute(backend, upper[..., :half, :half], rest), last], axis=-2)


def _substitute(backend: Backend, a: Any, b: Any, lower: bool) -> Any:
    xp = backend.xp
    if (solution := backend.solve_triangular(a, b, lower=lower)) is not None:
        return solution
    if backend is NUMPY and a.shape[-1] > _BLOCK and b.ndim == 2:
        if (solution := shared_factors.solve_triangular(a, b, lower)) is not None:
            return solution
    if not lower:
        return _back_substitute(backend, a, b)
    flipped = backend.copy(xp.flip(a, axis=(-2, -1)))
    return backend.copy(xp.flip(_back_substitute(backend, flipped, xp.flip(b, axis=-2)), axis=-2))


def _solve(backend: Backend, a: Any, b: Any, *, lower: bool, guarded: bool) -> Any:
    xp = backend.xp
    pivots = xp.linalg.diagonal(a)[..., None, :]
    if not guarded:
        native.raise_if(backend, pivots == 0, "Singular matrix: its diagonal has a zero")
        return _substitute(backend, a, b, lower)
    regular = xp.all((pivots != 0) & xp.isfinite(pivots), axis=-1, keepdims=True)
    if backend is NUMPY and regular.all():
        x = _substitute(backend, a, b, lower)
    else:
        a = xp.where(regular, a, xp.ones_like(a))
        x = native.or_nan(backend, regular, _substitute(backend, a, b, lower))
    return xp.where(xp.all(b == 0, axis=-2, keepdims=True), xp.zeros_like(x), x)


def _numpy_solve(a: Any, b: Any, **params: bool) -> Any:
    return _solve(NUMPY, a, b, **params)


def _solve_jvp(t: tuple[Value, Value], x: Value, out: Value, *, lower: bool) -> Value:
    moved = None if t[0] is None else -postmultiply(triangle(t[0], lower=lower), out)
    return left_divide(x, total([moved, t[1]]), lower=lower)


def _solve_vjp(
    g: Value, x: Value, out: Value, *, lower: bool, wanted: tuple[bool, ...]
) -> tuple[Value | None, Value]:
    rhs = left_divide(transposed(x), g, lower=not lower)
    if not wanted[0]:
        return None, rhs
    return triangle(matmul(-rhs, transposed(out), (True, False)), lower=lower), rhs


#: Reads one triangle. If `guarded`, the right-hand side is a tangent or cotangent: a singular
#: matrix gives NaN instead of an error, and a zero column gives zeros whatever the matrix.
solve_triangular: General = General(
    "solve_triangular",
    _numpy_solve,
    portable=native.on_backend(_numpy_solve, _solve),
    infer=lambda a, b, **params: Spec(b.shape, b.dtype),
    jvp=_solve_jvp,
    vjp=_solve_vjp,
    batch=lambda args, batched, **params: batch_systems(solve_triangular, args, batched, **params),
    traits=MATRIX_FUNCTION.but(linear=LinearIn({1})),
)


def left_divide(a: Value, t: Value, *, lower: bool) -> Value:
    """``inv(a) @ t`` for a tangent or cotangent `t`."""
    return solve_triangular(a, t, lower=lower, guarded=True)


def right_divide(t: Value, a: Value, *, lower: bool) -> Value:
    """``t @ inv(a)`` for a tangent or cotangent `t`."""
    return transposed(left_divide(transposed(a), transposed(t), lower=not lower))


def _portable_cholesky(backend: Backend, a: Any) -> Any:
    xp = backend.xp
    # Libraries differ in what they read.
    a = xp.tril(a) + native.raw_adjoint(backend, xp.tril(a, k=-1))
    factor = xp.linalg.cholesky(a)
    return native.checked(backend, factor, (a,), "Matrix is not positive definite")


def _cholesky_jvp(t: Value, out: Value) -> Value:
    half = left_divide(out, hermitian_from_lower(t), lower=True)
    return premultiply(out, lower_half(right_divide(half, adjoint(out), lower=False)))


def _cholesky_vjp(g: Value, out: Value) -> Value:
    upper = adjoint(out)
    inner = lower_half(premultiply(upper, triangle(conjugate(g), lower=True)))
    whole = right_divide(left_divide(upper, inner, lower=False), out, lower=True)
    return conjugate(fold_onto_lower(whole))


#: The lower factor, from the lower triangle.
cholesky = General(
    "cholesky",
    np.linalg.cholesky,
    portable=native.on_backend(np.linalg.cholesky, _portable_cholesky),
    infer=like_first,
    jvp=_cholesky_jvp,
    vjp=_cholesky_vjp,
    traits=MATRIX_FUNCTION,
)
