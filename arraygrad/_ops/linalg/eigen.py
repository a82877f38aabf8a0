"""Eigenvalues and eigenvectors. The Hermitian primitives read the lower triangle."""

import math
from typing import Any

import numpy as np

from arraygrad._core.traits import MATRIX_FUNCTION
from arraygrad._core.value import DType, Slopes, Spec, Value, is_complex, real_dtype
from arraygrad._devices.base import Backend
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.elementwise import conj, conjugate, real
from arraygrad._ops.fitting import cast, total
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import General
from arraygrad._ops.linalg import native, phases
from arraygrad._ops.linalg.algebra import (
    adjoint,
    as_column,
    column_sums,
    conjugates,
    diagonal_matrix,
    diagonal_of,
    differs,
    epsilon,
    fold_onto_lower,
    hermitian_from_lower,
    magnitude,
    postmultiply,
    premultiply,
    sandwich,
)
from arraygrad._ops.linalg.lu import inv
from arraygrad._ops.linalg.ties import NEARBY, REPEATED, Gaps, report_repeats, resolution
from arraygrad._ops.shapes import reshaped, transposed

Pair = tuple[Value, Value]

_REPEATED = REPEATED.format("eigenvalues")
_DEFECTIVE = (
    "a derivative reached the eigenvalues of a matrix that is defective or nearly so, where they "
    "are not differentiable. Avoid the decomposition, for example with xp.linalg.expm or solve. "
    + NEARBY
)


def _value_tangents(left: Value, t: Value, right: Value) -> Value:
    """The diagonal of ``left @ t @ right``."""
    sums = column_sums(scale(postmultiply(t, right), transposed(left)))
    return reshaped(sums, t.shape[:-1])


def _value_cotangent(left: Value, g: Value, right: Value) -> Value:
    """The transpose of `_value_tangents`."""
    return transposed(premultiply(right, scale(as_column(cast(g, left.dtype)), left)))


# Hermitian matrices


def _numpy_eigh(a: Any, *, any_signs: bool = False) -> Any:
    return tuple(np.linalg.eigh(a))


def _portable_eigh(backend: Backend, a: Any, *, any_signs: bool = False) -> Any:
    w, v = backend.xp.linalg.eigh(native.raw_hermitian(backend, a))
    return w, v if v.dtype == w.dtype else v * phases.first_row_phases(backend, v)


def _eigh_jvp(t: Value, out: Pair) -> Pair:
    w, v = out
    gaps = Gaps(w, resolution(w))
    inner = sandwich(adjoint(v), hermitian_from_lower(t), v)
    dv = premultiply(v, gaps.divide(inner))
    if is_complex(v):
        dv = dv - scale(phases.phase_drift(dv, phases.first_pivots(v)), v)
    return diagonal_of(inner), report_repeats(dv, gaps.ties & differs(inner), message=_REPEATED)


def _eigh_vjp(g: Slopes, out: Pair) -> Value | None:
    (gw, gv), (w, v) = conjugates(g), out
    if gv is None:
        return None if gw is None else fold_onto_lower(_value_cotangent(adjoint(v), gw, v))
    gaps = Gaps(w, resolution(w))
    reached = gaps.reached(gw, gv)
    if is_complex(v):
        gv = phases.pull_through_first_pivots(gv, phases.phase_pull(gv, v), v, magnitude(gv))
    inner = gaps.divide(premultiply(adjoint(v), gv))
    if gw is not None:
        inner = inner + diagonal_matrix(cast(gw, v.dtype))
    result = conjugate(fold_onto_lower(sandwich(v, inner, adjoint(v))))
    return report_repeats(result, reached, message=_REPEATED)


def _real_values(a: Value) -> Spec:
    return Spec(a.shape[:-1], real_dtype(a.dtype))


#: With `any_signs`, the caller does not mind the sign of each vector.
eigh = General(
    "eigh",
    _numpy_eigh,
    portable=native.on_backend(_numpy_eigh, _portable_eigh),
    infer=lambda a, any_signs=False: (_real_values(a), Spec(a.shape, a.dtype)),
    jvp=_eigh_jvp,
    vjp=_eigh_vjp,
    multiple=True,
    traits=MATRIX_FUNCTION,
)


def _eigvalsh_jvp(t: Value, x: Value) -> Value:
    v = eigh(x, any_signs=True)[1]
    return _value_tangents(adjoint(v), hermitian_from_lower(t), v)


eigvalsh = General(
    "eigvalsh",
    np.linalg.eigvalsh,
    portable=native.on_backend(
        np.linalg.eigvalsh,
        lambda backend, a: backend.xp.linalg.eigvalsh(native.raw_hermitian(backend, a)),
    ),
    infer=_real_values,
    jvp=_eigvalsh_jvp,
    vjp=lambda g, x: _eigh_vjp((g, None), eigh(x, any_signs=True)),
    traits=MATRIX_FUNCTION,
)

# General matrices


def _complex(dtype: DType) -> DType:
    return np.promote_types(dtype, np.complex64)


def _numpy_eig(a: Any) -> Any:
    return tuple(part.astype(_complex(a.dtype), copy=False) for part in np.linalg.eig(a))


def _portable_eig(backend: Backend, a: Any) -> Any:
    native.raise_if(backend, ~backend.xp.isfinite(a), "Array must not contain infs or NaNs")
    dtype = backend.native_dtype(_complex(backend.numpy_dtype(a.dtype)))
    return tuple(backend.xp.astype(part, dtype) for part in backend.xp.linalg.eig(a))


def _left_vectors(v: Value) -> Pair:
    """The inverse of `v`, and as a column how much each eigenvalue amplifies a perturbation."""
    left = inv(v, tolerant=True)
    return left, reductions.max(elementwise.abs(left), axes=(v.ndim - 1,), keepdims=True)


def _gaps(w: Value, condition: Value) -> Gaps:
    return Gaps(w, resolution(w) * (condition + transposed(condition)))


def _unless_defective(result: Value, condition: Value, used: Value) -> Value:
    # Rounding splits a defective pair by the root of epsilon.
    sound = condition < 0.05 / math.sqrt(epsilon(condition))
    return report_repeats(result, ~sound & used, message=_DEFECTIVE)


def _eig_jvp(t: Value, out: Pair) -> Slopes:
    w, v = out
    if not t.size:
        return None, None
    left, condition = _left_vectors(v)
    gaps = _gaps(w, condition)
    inner = sandwich(left, cast(t, v.dtype), v)
    inner = _unless_defective(inner, condition, differs(inner))
    dv = premultiply(v, gaps.divide(inner))
    stretch = cast(real(column_sums(scale(dv, conj(v)))), v.dtype)
    dv = dv - scale(stretch + phases.phase_drift(dv, phases.largest_pivots(v)), v)
    return diagonal_of(inner), report_repeats(dv, gaps.ties & differs(inner), message=_REPEATED)


def _eig_vjp(g: Slopes, out: Pair) -> Value | None:
    (gw, gv), (w, v) = conjugates(g), out
    if not v.size:
        return None
    left, condition = _left_vectors(v)
    turning = None
    if gv is not None:
        gaps = _gaps(conj(w), condition)
        reached = gaps.reached(gw, gv)
        stretch = cast(real(column_sums(scale(gv, conj(v)))), v.dtype)
        pull = scale(phases.phase_pull(gv, v), conj(phases.largest_pivots(v)))
        turning = gaps.divide(premultiply(adjoint(v), gv - scale(stretch, v) - pull))
        turning = report_repeats(turning, reached, message=_REPEATED)
    inner = total([turning, None if gw is None else diagonal_matrix(gw)])
    inner = _unless_defective(inner, condition, differs(inner))
    return conj(sandwich(adjoint(left), inner, adjoint(v)))


def _complex_values(a: Value, **params: Any) -> Spec:
    return Spec(a.shape[:-1], _complex(a.dtype))


eig = General(
    "eig",
    _numpy_eig,
    portable=native.on_backend(_numpy_eig, _portable_eig),
    infer=lambda a: (_complex_values(a), Spec(a.shape, _complex(a.dtype))),
    jvp=_eig_jvp,
    vjp=_eig_vjp,
    multiple=True,
    traits=MATRIX_FUNCTION,
)


def _numpy_eigvals(a: Any, *, paired: bool) -> Any:
    if paired:
        return _numpy_eig(a)[0]
    return np.linalg.eigvals(a).astype(_complex(a.dtype), copy=False)


def _eigvals_jvp(t: Value, x: Value) -> Value | None:
    if not t.size:
        return None
    v = eig(x)[1]
    left, condition = _left_vectors(v)
    tangents = _value_tangents(left, cast(t, v.dtype), v)
    return _unless_defective(tangents, condition, differs(as_column(tangents)))


#: With `paired` the values are in the order of `eig`, which the rules rely on. LAPACK may find
#: them in another order when it is not asked for vectors.
eigvals = General(
    "eigvals",
    _numpy_eigvals,
    portable=native.on_backend(
        _numpy_eigvals, lambda backend, a, *, paired: _portable_eig(backend, a)[0]
    ),
    infer=_complex_values,
    jvp=_eigvals_jvp,
    vjp=lambda g, x: _eig_vjp((g, None), eig(x)),
    traits=MATRIX_FUNCTION,
)
