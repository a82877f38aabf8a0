"""The QR factorisation by Householder reflections."""

import math
from typing import Any

import numpy as np

from arraygrad._core.traits import MATRIX_FUNCTION
from arraygrad._core.value import Slopes, Spec, Value, device_of, real_dtype
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fitting import full, zeros_like
from arraygrad._ops.joining import concat
from arraygrad._ops.kinds import General
from arraygrad._ops.linalg import native
from arraygrad._ops.linalg.algebra import (
    adjoint,
    columns,
    conjugates,
    epsilon,
    fold_onto_lower,
    hermitian_from_lower,
    identity_matrix,
    postmultiply,
    premultiply,
    rows,
    sandwich,
    skew_part,
    triangle,
)
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.linalg.pinv import pinv
from arraygrad._ops.linalg.triangular import right_divide

Pair = tuple[Value, Value]


def _push(t: Value, q: Value, r: Value) -> Pair:
    """The tangents of the factors, for a square `r`."""
    ratio = right_divide(t, r, lower=False)
    growth = adjoint(fold_onto_lower(premultiply(adjoint(q), ratio)))
    return ratio - premultiply(q, growth), postmultiply(growth, r)


def _pull(gq: Value, gr: Value, q: Value, r: Value) -> Value:
    growth = postmultiply(triangle(gr, lower=False), adjoint(r)) - premultiply(adjoint(q), gq)
    ratio = gq + premultiply(q, hermitian_from_lower(adjoint(growth)))
    return right_divide(ratio, adjoint(r), lower=True)


class _Complement:
    """How the extra columns of a complete `q` follow the leading ones.

    A product of n reflections differs from the identity by rank n, so the extra columns are
    ``E2 + (Q1 - E1) @ adjoint(z)`` with ``z = Q21 @ inv(Q11 - I)``. Where LAPACK skipped a
    reflection that inverse does not exist, and the pseudo-inverse keeps their span right.
    """

    def __init__(self, q: Value, count: int) -> None:
        self.leading, self.extra = columns(q, None, count), columns(q, count, None)
        corner = rows(self.leading, None, count) - identity_matrix(count, q)
        cutoff = full(q.shape[:-2], math.sqrt(epsilon(q)), real_dtype(q.dtype), device_of(q))
        self.z = matmul(rows(self.leading, count, None), pinv(corner, cutoff, truncates=False))
        top = rows(self.extra, None, count) - adjoint(self.z)
        bottom = rows(self.extra, count, None) + identity_matrix(q.shape[-1] - count, q)
        self.normal = concat(top, bottom, axis=q.ndim - 2)

    def push(self, dq: Value) -> Value:
        turn = skew_part(sandwich(adjoint(self.normal), dq, adjoint(self.z)))
        return premultiply(self.extra, turn) - sandwich(self.leading, adjoint(dq), self.extra)

    def pull(self, g: Value) -> Value:
        turn = skew_part(premultiply(adjoint(self.extra), g))
        return sandwich(self.normal, turn, self.z) - sandwich(self.extra, adjoint(g), self.leading)


def _qr_jvp(t: Value, out: Pair) -> Slopes:
    (q, r), (m, n) = out, t.shape[-2:]
    if not t.size:
        return None, None
    if m < n:
        dq, dr = _push(columns(t, None, m), q, columns(r, None, m))
        beyond = columns(t, m, None) - postmultiply(dq, columns(r, m, None))
        return dq, concat(dr, premultiply(adjoint(q), beyond), axis=t.ndim - 1)
    if q.shape[-1] == n:
        return _push(t, q, r)
    complement = _Complement(q, n)
    dq, dr = _push(t, complement.leading, rows(r, None, n))
    return (
        concat(dq, complement.push(dq), axis=t.ndim - 1),
        concat(dr, zeros_like(rows(r, n, None)), axis=t.ndim - 2),
    )


def _qr_vjp(g: Slopes, out: Pair) -> Value | None:
    q, r = out
    m, n = q.shape[-2], r.shape[-1]
    if not r.size:
        return None
    gq, gr = conjugates(g)
    gr = zeros_like(r) if gr is None else gr
    if q.shape[-1] > n:
        if gq is not None:
            gq = columns(gq, None, n) + _Complement(q, n).pull(columns(gq, n, None))
        q, r, gr = columns(q, None, n), rows(r, None, n), rows(gr, None, n)
    gq = zeros_like(q) if gq is None else gq
    if m >= n:
        return conjugate(_pull(gq, gr, q, r))
    beyond = premultiply(q, columns(gr, m, None))
    gq = gq - postmultiply(beyond, adjoint(columns(r, m, None)))
    square = _pull(gq, columns(gr, None, m), q, columns(r, None, m))
    return conjugate(concat(square, beyond, axis=q.ndim - 1))


def _numpy_qr(a: Any, *, mode: Any) -> Any:
    return tuple(np.linalg.qr(a, mode))


def _infer(a: Value, *, mode: str) -> tuple[Spec, Spec]:
    *batch, m, n = a.shape
    inner = m if mode == "complete" else min(m, n)
    return Spec((*batch, m, inner), a.dtype), Spec((*batch, inner, n), a.dtype)


qr = General(
    "qr",
    _numpy_qr,
    portable=native.on_backend(
        _numpy_qr, lambda backend, a, *, mode: backend.xp.linalg.qr(a, mode=mode)
    ),
    infer=_infer,
    jvp=_qr_jvp,
    vjp=_qr_vjp,
    multiple=True,
    traits=MATRIX_FUNCTION,
)
