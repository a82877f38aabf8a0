"""The pseudo-inverse, with rules that need no singular vectors and so are right at repeats."""

from typing import Any

import numpy as np

from arraygrad._core.traits import MATRIX_FUNCTION, LinearIn
from arraygrad._core.value import Spec, Value
from arraygrad._devices.base import Backend
from arraygrad._devices.numpy_backend import NUMPY
from arraygrad._ops import reductions
from arraygrad._ops.elementwise import conjugate, where
from arraygrad._ops.fitting import total
from arraygrad._ops.kinds import General
from arraygrad._ops.linalg import native
from arraygrad._ops.linalg.algebra import (
    adjoint,
    diagonal_of,
    identity_matrix,
    magnitude,
    per_matrix,
    postmultiply,
    premultiply,
    real_part,
    sandwich,
)
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.shapes import transposed


def _stein(backend: Backend, b: Any, c: Any, r: Any) -> Any:
    xp = backend.xp
    (p, left), (q, right) = backend.xp.linalg.eigh(b), backend.xp.linalg.eigh(c)
    inner = native.raw_adjoint(backend, left) @ r @ right
    divisors = xp.astype(1 - p[..., :, None] * q[..., None, :], r.dtype)
    return left @ (inner / divisors) @ native.raw_adjoint(backend, right)


def _stein_jvp(t: tuple[Value, ...], x: Value, y: Value, out: Value) -> Value:
    db, dc, dr = t
    return stein(x, y, total([
        None if db is None else postmultiply(db, matmul(out, y)),
        None if dc is None else premultiply(matmul(x, out), dc),
        dr,
    ]))  # fmt: skip


def _stein_vjp(g: Value, x: Value, y: Value, out: Value) -> tuple[Value, ...]:
    gr = stein(transposed(x), transposed(y), g)
    gb = postmultiply(gr, transposed(matmul(out, y)))
    return gb, premultiply(transposed(matmul(x, out)), gr), gr


#: The `z` with ``z - b @ z @ c == r``, for Hermitian `b` and `c` of the same size.
stein: General = General(
    "stein",
    lambda b, c, r: _stein(NUMPY, b, c, r),
    portable=_stein,
    infer=lambda b, c, r: Spec(r.shape, r.dtype),
    jvp=_stein_jvp,
    vjp=_stein_vjp,
    traits=MATRIX_FUNCTION.but(linear=LinearIn({2})),
)


def _outside(part: Value, size: int, projector: Value) -> Value:
    """`part`, which lies outside a subspace of the rank of `projector`, in `size` dimensions.

    If that is the whole space it is rounding error, which the rules would multiply by the squared
    condition number.
    """
    rank = reductions.sum(diagonal_of(projector), axes=(projector.ndim - 2,), keepdims=False)
    return where(per_matrix(real_part(rank)) > size - 0.5, 0.0, part)


def _null_projector(kept: Value) -> Value:
    size = kept.shape[-1]
    return _outside(identity_matrix(size, kept) - kept, size, kept)


def _residual(t: Value, a: Value, inverse: Value, kept: Value) -> Value:
    """The part of the columns of `t` that `a` cannot reach."""
    for _ in range(2):  # The second pass removes what rounding has left within its reach.
        t = t - premultiply(a, premultiply(inverse, t))
    return _outside(t, a.shape[-2], kept)


class _Truncation:
    """The map from `a` to ``a @ kept``, where `kept` projects on the singular vectors in use.

    The projector turns when the singular values that were cut off are not zero.
    """

    def __init__(self, a: Value, inverse: Value) -> None:
        size = magnitude(a)
        self.a, self.inverse = a / size, inverse * size
        self.cut = _null_projector(matmul(self.inverse, self.a))
        self.rest = matmul(self.a, self.cut)
        self.small = matmul(adjoint(self.rest), self.rest)
        self.large = matmul(self.inverse, adjoint(self.inverse))

    def push(self, t: Value) -> Value:
        drive = sandwich(self.cut, adjoint(t), adjoint(self.inverse))
        turn = stein(self.small, self.large, drive + sandwich(adjoint(self.rest), t, self.large))
        return t - postmultiply(t, self.cut) + premultiply(self.a, turn + adjoint(turn))

    def pull(self, g: Value) -> Value:
        turn = premultiply(adjoint(self.a), g)
        drive = stein(self.small, self.large, turn + adjoint(turn))
        return (
            g
            - postmultiply(g, self.cut)
            + sandwich(adjoint(self.inverse), adjoint(drive), self.cut)
            + sandwich(self.rest, drive, self.large)
        )


def _pinv(backend: Backend, a: Any, rtol: Any, *, truncates: bool) -> Any:
    xp = backend.xp
    native.raise_if(backend, xp.isnan(a), "SVD did not converge")
    u, s, vh = backend.xp.linalg.svd(a, full_matrices=False)
    kept = s > rtol[..., None] * s[..., :1]
    weights = xp.astype(kept, s.dtype) / xp.where(kept, s, xp.ones_like(s))
    v = native.raw_adjoint(backend, vh) * xp.astype(weights[..., None, :], a.dtype)
    return v @ native.raw_adjoint(backend, u)


def _numpy_pinv(a: Any, rtol: Any, *, truncates: bool) -> Any:
    return _pinv(NUMPY, a, np.asarray(rtol), truncates=truncates)


def _pinv_jvp(t: tuple[Value, Value], x: Value, out: Value, *, truncates: bool) -> Value:
    if t[0] is None:
        return None
    da = _Truncation(x, out).push(t[0]) if truncates else t[0]
    # The formula of Golub and Pereyra, bracketed so that nothing has the longer side twice.
    size = magnitude(out)
    unit = out / size
    entering = postmultiply(postmultiply(adjoint(da), adjoint(out)), out)
    kept = matmul(out, x)
    return (
        premultiply(matmul(unit, adjoint(unit)), adjoint(_residual(da, x, out, kept)) * size) * size
        - sandwich(out, da, out)
        + premultiply(_null_projector(kept), entering)
    )


def _pinv_vjp(g: Value, x: Value, out: Value, *, truncates: bool) -> tuple[Value, None]:
    g, size = conjugate(g), magnitude(out)
    unit = out / size
    kept = matmul(out, x)
    outside = _residual(adjoint(g), x, out, kept)
    null = _null_projector(kept)
    result = postmultiply(outside * size, matmul(unit, adjoint(unit))) * size + premultiply(
        adjoint(out), sandwich(out, adjoint(g), null) - postmultiply(g, adjoint(out))
    )
    return conjugate(_Truncation(x, out).pull(result) if truncates else result), None


#: For matrices that are not wide, and a relative cutoff for each. Unless it `truncates`, the
#: singular values below the cutoff are rounding errors, and derivatives keep the rank constant.
pinv = General(
    "pinv",
    _numpy_pinv,
    portable=native.on_backend(_numpy_pinv, _pinv),
    infer=lambda a, rtol, *, truncates: Spec((*a.shape[:-2], a.shape[-1], a.shape[-2]), a.dtype),
    jvp=_pinv_jvp,
    vjp=_pinv_vjp,
    traits=MATRIX_FUNCTION,
)
