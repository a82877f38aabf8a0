"""Primitives that rest on the LU factorisation. Operands are stacks with equal leading axes."""

from typing import Any

import numpy as np

from arraygrad._core.primitive import like_first
from arraygrad._core.traits import MATRIX_FUNCTION, LinearIn
from arraygrad._core.value import Slopes, Spec, Value, is_complex, real_dtype
from arraygrad._devices.base import Backend
from arraygrad._devices.checks import device_checks
from arraygrad._devices.numpy_backend import NUMPY
from arraygrad._ops import reductions
from arraygrad._ops.elementwise import imag
from arraygrad._ops.fitting import optional_total, total
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import General
from arraygrad._ops.linalg import native, shared_factors
from arraygrad._ops.linalg.algebra import discard_unreached, per_matrix, postmultiply, sandwich
from arraygrad._ops.linalg.systems import batch_systems
from arraygrad._ops.shapes import transposed

_SINGULAR = "Singular matrix"


def _inverse_or_nan(backend: Backend, a: Any) -> Any:
    try:
        return shared_factors.inv(a) if backend is NUMPY else backend.xp.linalg.inv(a)
    except np.linalg.LinAlgError:
        regular = backend.xp.isfinite(backend.xp.linalg.slogdet(a)[1])[..., None, None]
        a = backend.xp.where(regular, a, native.eye_like(backend, a))
        return native.or_nan(backend, regular, backend.xp.linalg.inv(a))


def _numpy_inv(a: Any, *, tolerant: bool = False) -> Any:
    return _inverse_or_nan(NUMPY, a) if tolerant else np.linalg.inv(a)


def _portable_inv(backend: Backend, a: Any, *, tolerant: bool = False) -> Any:
    if tolerant:
        with device_checks(False):
            return _inverse_or_nan(backend, a)
    return native.checked(backend, backend.xp.linalg.inv(a), (a,), _SINGULAR)


#: Rules pass ``tolerant=True``, for NaN in place of an error: the result may be discarded.
inv: General = General(
    "inv",
    _numpy_inv,
    portable=native.on_backend(_numpy_inv, _portable_inv),
    infer=like_first,
    jvp=lambda t, out: -sandwich(out, t, out),
    vjp=lambda g, out: -sandwich(transposed(out), g, transposed(out)),
    traits=MATRIX_FUNCTION,
)


def _portable_solve(backend: Backend, a: Any, b: Any) -> Any:
    return native.checked(backend, backend.xp.linalg.solve(a, b), (a, b), _SINGULAR)


def _solve_again(a: Value, t: Value) -> Value:
    """`solve` for a tangent or cotangent, with a matrix that has already been checked."""
    with device_checks(False):
        return discard_unreached(t, solve(a, t))


def _solve_jvp(t: tuple[Value, Value], x: Value, out: Value) -> Value:
    return _solve_again(x, total([None if t[0] is None else -postmultiply(t[0], out), t[1]]))


def _solve_vjp(
    g: Value, x: Value, out: Value, *, wanted: tuple[bool, ...]
) -> tuple[Value | None, Value]:
    rhs = _solve_again(transposed(x), g)
    return postmultiply(-rhs, transposed(out)) if wanted[0] else None, rhs


solve: General = General(
    "solve",
    shared_factors.solve,
    portable=native.on_backend(np.linalg.solve, _portable_solve),
    infer=lambda a, b: Spec(b.shape, b.dtype),
    jvp=_solve_jvp,
    vjp=_solve_vjp,
    batch=lambda args, batched: batch_systems(solve, args, batched),
    traits=MATRIX_FUNCTION.but(linear=LinearIn({1})),
)


def _slogdet_jvp(t: Value, x: Value, out: tuple[Value, Value]) -> tuple[Value | None, Value]:
    slopes = scale(t, transposed(inv(x, tolerant=True)))
    trace = reductions.sum(slopes, axes=(x.ndim - 2, x.ndim - 1), keepdims=False)
    return scale(1j * imag(trace), out[0]) if is_complex(x) else None, trace


def _slogdet_vjp(g: Slopes, x: Value, out: tuple[Value, Value]) -> Value | None:
    turn = 1j * imag(scale(g[0], out[0])) if g[0] is not None and is_complex(x) else None
    weight = optional_total([turn, g[1]])
    if weight is None:
        return None
    return scale(per_matrix(weight), transposed(inv(x, tolerant=True)))


slogdet = General(
    "slogdet",
    shared_factors.slogdet,
    portable=native.on_backend(
        shared_factors.slogdet, lambda backend, a: backend.xp.linalg.slogdet(a)
    ),
    infer=lambda a: (Spec(a.shape[:-2], a.dtype), Spec(a.shape[:-2], real_dtype(a.dtype))),
    jvp=_slogdet_jvp,
    vjp=_slogdet_vjp,
    multiple=True,
    traits=MATRIX_FUNCTION,
)
