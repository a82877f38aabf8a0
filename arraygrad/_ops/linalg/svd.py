"""The singular value decomposition.

Rules treat a wide matrix as the adjoint of a tall one. Inside the span of the singular vectors,
the Hermitian part of a perturbation is divided by differences of singular values, and the skew
part by their sums. Only the first is lost at a repeat, which keeps the polar factor right.
"""

import math
from typing import Any

import numpy as np

from arraygrad._core.traits import MATRIX_FUNCTION
from arraygrad._core.value import Slopes, Spec, Value, is_complex, real_dtype, stop_gradient
from arraygrad._devices.base import Backend
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.elementwise import conjugate, where
from arraygrad._ops.fitting import cast, total, zeros_like
from arraygrad._ops.guarded import scale, unscale
from arraygrad._ops.joining import concat
from arraygrad._ops.kinds import General
from arraygrad._ops.linalg import native, phases
from arraygrad._ops.linalg.algebra import (
    adjoint,
    any_in_column,
    as_column,
    as_row,
    column_sums,
    columns,
    conjugates,
    diagonal_matrix,
    diagonal_of,
    differs,
    epsilon,
    magnitude,
    postmultiply,
    premultiply,
    rows,
    sandwich,
    skew_part,
)
from arraygrad._ops.linalg.ties import (
    REPEATED,
    Gaps,
    arbitrary_rate,
    divide_unless,
    generic,
    report,
    report_repeats,
    resolution,
)
from arraygrad._ops.shapes import reshaped

Triple = tuple[Value, Value, Value]

_REPEATED = REPEATED.format("or vanishing singular values")
_ARBITRARY = (
    "a derivative depends on the choice of the extra singular vectors of full_matrices=True, which "
    "is arbitrary. Use only the space they span, or "
    "xp.linalg.qr(x, mode='complete'), whose extra columns are differentiable."
)


def _numpy_svd(a: Any, *, full: bool) -> Any:
    return tuple(np.linalg.svd(a, full_matrices=full))


def _portable_svd(backend: Backend, a: Any, *, full: bool) -> Any:
    native.raise_if(backend, backend.xp.isnan(a), "SVD did not converge")
    u, s, vh = backend.xp.linalg.svd(a, full_matrices=full)
    if s.dtype == u.dtype:
        return u, s, vh
    xp, count = backend.xp, s.shape[-1]
    v = native.raw_adjoint(backend, vh)
    turns = phases.first_row_phases(backend, u if a.shape[-2] < a.shape[-1] else v)
    u, v = (xp.concat([m[..., :count] * turns, m[..., count:]], axis=-1) for m in (u, v))
    return u, s, native.raw_adjoint(backend, v)


class _Tall:
    """The decomposition ``u @ diag(s) @ adjoint(v)`` of a matrix that is not wide."""

    def __init__(self, u: Value, s: Value, v: Value) -> None:
        self.count = s.shape[-1]
        self.s, self.v = s, v
        self.u = u if u.shape[-1] == self.count else columns(u, None, self.count)
        self.extra = None if self.u is u else columns(u, self.count, None)
        self.has_complement = u.shape[-2] > self.count
        tolerance = resolution(s)
        self.gaps = Gaps(s, tolerance)
        self.sums = as_row(s) + as_column(s)
        self.sum_vanishes = self.sums <= tolerance
        self.vanishes = as_row(s) <= tolerance * 0.5

    def over_values(self, t: Value) -> Value:
        return divide_unless(self.vanishes, t, as_row(self.s))

    def push(self, t: Value) -> Triple:
        u, v = self.u, self.v
        moved = postmultiply(t, v)
        inner = premultiply(adjoint(u), moved)
        skew = skew_part(inner)
        shared = self.gaps.divide(inner - skew)
        opposed = divide_unless(self.sum_vanishes, skew, self.sums)
        du, dv = premultiply(u, shared + opposed), premultiply(v, shared - opposed)
        lost = (self.gaps.ties & differs(inner, skew)) | (self.sum_vanishes & differs(skew))
        if self.has_complement:
            outside = moved - premultiply(u, inner)
            du = du + self.over_values(outside)
            lost = lost | (self.vanishes & any_in_column(differs(outside)))
        if is_complex(v):
            drift = phases.phase_drift(dv, phases.first_pivots(v))
            du, dv = du - scale(drift, u), dv - scale(drift, v)
        if self.extra is not None:
            du = concat(du, self._push_extra(t, du, self.extra), axis=du.ndim - 1)
        return report_repeats(du, lost, message=_REPEATED), diagonal_of(inner), dv

    def _push_extra(self, t: Value, du: Value, extra: Value) -> Value:
        moved, width = -sandwich(self.u, adjoint(du), extra), extra.shape[-1]
        is_free = width > 1 or is_complex(extra)
        if (
            not is_free
            or (rate := arbitrary_rate(t, stop_gradient(self.s) >= 0, _ARBITRARY)) is None
        ):
            return moved
        rate = cast(elementwise.real(rate), t.dtype) if is_complex(rate) else rate
        rate = unscale(rate, cast(stop_gradient(magnitude(as_row(self.s))), t.dtype))
        return moved + rate * premultiply(extra, skew_part(generic((width, width), extra)))

    def _without_extra(self, gu: Value, extra: Value) -> tuple[Value, Value]:
        """The gradient of the leading columns of `u`, and where the extra ones are used."""
        beyond = columns(gu, self.count, None)
        gu = columns(gu, None, self.count) - sandwich(extra, adjoint(beyond), self.u)
        turning = elementwise.abs(stop_gradient(skew_part(premultiply(adjoint(extra), beyond))))
        depends = turning > magnitude(beyond) * math.sqrt(epsilon(beyond))
        used = reductions.any(differs(beyond), axes=(gu.ndim - 2, gu.ndim - 1), keepdims=True)
        return report(gu, depends, message=_ARBITRARY), used

    def pull(self, gu: Value | None, gs: Value | None, gv: Value | None) -> Value:
        u, v = self.u, self.v
        gu = zeros_like(u) if gu is None else gu
        gv = zeros_like(v) if gv is None else gv
        used = any_in_column(differs(gv))
        if self.extra is not None and gu.shape != u.shape:
            gu, extra_used = self._without_extra(gu, self.extra)
            used = used | extra_used
        lost = self.gaps.reached(gs, gu, gv)
        if self.has_complement or is_complex(v):
            used = used | any_in_column(differs(gu))
            lost = lost | (self.vanishes & (used if gs is None else used | differs(as_row(gs))))
        if is_complex(v):
            pull = phases.phase_pull(gu, u) + phases.phase_pull(gv, v)
            size = magnitude(concat(gu, gv, axis=v.ndim - 2))
            gv = phases.pull_through_first_pivots(gv, pull, v, size)
        left, right = premultiply(adjoint(u), gu), premultiply(adjoint(v), gv)
        inner = total([
            self.gaps.divide(skew_part(left + right)),
            divide_unless(self.sum_vanishes, skew_part(left - right), self.sums),
            None if gs is None else diagonal_matrix(cast(gs, v.dtype)),
        ])  # fmt: skip
        moved = premultiply(u, inner)
        if self.has_complement:
            moved = moved + self.over_values(gu - premultiply(u, left))
        return report_repeats(postmultiply(moved, adjoint(v)), lost, message=_REPEATED)


def _is_wide(out: Triple) -> bool:
    return out[0].shape[-2] < out[2].shape[-1]


def _svd_jvp(t: Value, out: Triple) -> Triple:
    u, s, vh = out
    if _is_wide(out):
        dv, ds, du = _Tall(adjoint(vh), s, u).push(adjoint(t))
    else:
        du, ds, dv = _Tall(u, s, adjoint(vh)).push(t)
    return du, ds, adjoint(dv)


def _svd_vjp(g: Slopes, out: Triple) -> Value | None:
    (gu, gs, gvh), (u, s, vh) = conjugates(g), out
    if gu is None and gvh is None and gs is not None:
        count = s.shape[-1]
        weighted = scale(as_row(cast(gs, u.dtype)), columns(u, None, count))
        return conjugate(postmultiply(weighted, rows(vh, None, count)))
    gv = None if gvh is None else adjoint(gvh)
    if _is_wide(out):
        return conjugate(adjoint(_Tall(adjoint(vh), s, u).pull(gv, gs, gu)))
    return conjugate(_Tall(u, s, adjoint(vh)).pull(gu, gs, gv))


def _values(a: Value) -> Spec:
    return Spec((*a.shape[:-2], min(a.shape[-2:])), real_dtype(a.dtype))


def _infer_svd(a: Value, *, full: bool) -> tuple[Spec, Spec, Spec]:
    *batch, m, n = a.shape
    left, right = (m, n) if full else (min(m, n),) * 2
    return Spec((*batch, m, left), a.dtype), _values(a), Spec((*batch, right, n), a.dtype)


svd = General(
    "svd",
    _numpy_svd,
    portable=native.on_backend(_numpy_svd, _portable_svd),
    infer=_infer_svd,
    jvp=_svd_jvp,
    vjp=_svd_vjp,
    multiple=True,
    traits=MATRIX_FUNCTION,
)


def _portable_svdvals(backend: Backend, a: Any) -> Any:
    native.raise_if(backend, backend.xp.isnan(a), "SVD did not converge")
    return backend.xp.linalg.svdvals(a)


def _svdvals_jvp(t: Value, x: Value, out: Value) -> Value:
    u, _, vh = svd(x, full=False)
    slopes = column_sums(scale(postmultiply(t, adjoint(vh)), conjugate(u)))
    return where(out == 0, 0.0, cast(reshaped(slopes, out.shape), out.dtype))


#: A singular value has a kink at zero, like `abs`, and slope 0 there.
svdvals = General(
    "svdvals",
    np.linalg.svdvals,
    portable=native.on_backend(np.linalg.svdvals, _portable_svdvals),
    infer=_values,
    jvp=_svdvals_jvp,
    vjp=lambda g, x, out: _svd_vjp((None, where(out == 0, 0.0, g), None), svd(x, full=False)),
    traits=MATRIX_FUNCTION,
)
