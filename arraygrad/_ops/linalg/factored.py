"""`solve` and `slogdet` for back ends that give out their LU factors, which the rules then reuse.

The factors are constants that go along with the matrix. jit merges those of one matrix.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core.traits import MATRIX_FUNCTION, LinearIn
from arraygrad._core.value import Slopes, Spec, Value, device_of, real_dtype, stop_gradient
from arraygrad._devices.base import Backend
from arraygrad._ops import reductions
from arraygrad._ops.batch_axes import batch_all
from arraygrad._ops.fitting import total
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import General
from arraygrad._ops.linalg import lu, native
from arraygrad._ops.linalg.algebra import (
    discard_unreached,
    identity_matrix,
    per_matrix,
    postmultiply,
)
from arraygrad._ops.linalg.systems import solve_side_by_side
from arraygrad._ops.shapes import transposed

#: Smaller matrices are solved inside kernels.
_LEAST_ORDER = 9


def _gives_factors(a: Value) -> bool:
    is_one_matrix = a.ndim == 2 and a.shape[0] >= _LEAST_ORDER and a.dtype.char in "fdFD"
    return device_of(a)._backend.gives_lu_factors and is_one_matrix


def _no_factors(args: Sequence[Value], batched: Sequence[bool]) -> tuple[Value, Value]:
    """A stack is factorised anew by each operation, which then ignores these."""
    return args[0], reductions.any(args[0] != 0, axes=(2,), keepdims=False)


_factors = General(
    "lu_factors",
    NotImplemented,
    portable=lambda backend, a: backend.lu_factor(a),
    infer=lambda a: (Spec(a.shape, a.dtype), Spec(a.shape[:1], np.dtype(np.int32))),
    batch=_no_factors,
    multiple=True,
    traits=MATRIX_FUNCTION,
)


def _portable_solve(
    backend: Backend, a: Any, b: Any, packed: Any, pivots: Any, *, flipped: bool, guarded: bool
) -> Any:
    if not guarded:
        native.raise_if(backend, backend.xp.linalg.diagonal(packed) == 0, "Singular matrix")
    return backend.lu_solve(packed, pivots, b, transposed=flipped)


def _again(a: Value, t: Value, factors: Sequence[Value], flipped: bool) -> Value:
    return discard_unreached(t, _solve(a, t, *factors, flipped=flipped, guarded=True))


def _solve_jvp(t: Slopes, x: Value, out: Value, *rest: Value, flipped: bool) -> Value:
    moved = None if t[0] is None else -postmultiply(transposed(t[0]) if flipped else t[0], out)
    return _again(x, total([moved, t[1]]), rest[-2:], flipped)


def _solve_vjp(
    g: Value, x: Value, out: Value, *rest: Value, flipped: bool, wanted: tuple[bool, ...]
) -> Slopes:
    rhs = _again(x, g, rest[-2:], not flipped)
    slope = postmultiply(-rhs, transposed(out)) if wanted[0] else None
    return transposed(slope) if slope is not None and flipped else slope, rhs, None, None


def _batch_solve(args: Sequence[Value], batched: Sequence[bool], **params: bool) -> Value:
    if not batched[0]:
        return solve_side_by_side(lambda a, b: _solve(a, b, *args[2:], **params), *args[:2])
    a, b = batch_all(args[:2], batched[:2])
    return lu.solve(transposed(a) if params["flipped"] else a, b)


#: Of the matrix, or if `flipped` of its transpose. If `guarded`, a singular one gives NaN.
_solve: General = General(
    "solve_factored",
    NotImplemented,
    portable=_portable_solve,
    infer=lambda a, b, *factors, **params: Spec(b.shape, b.dtype),
    jvp=_solve_jvp,
    vjp=_solve_vjp,
    batch=_batch_solve,
    traits=MATRIX_FUNCTION.but(linear=LinearIn({1})),
)


def solve(a: Value, b: Value) -> Value:
    if not (_gives_factors(a) and b.size):
        return lu.solve(a, b)
    return _solve(a, b, *_factors(stop_gradient(a)), flipped=False, guarded=False)


def _portable_slogdet(backend: Backend, a: Any, packed: Any, pivots: Any) -> tuple[Any, Any]:
    xp, place = backend.xp, backend.placement(backend.device_of(packed))
    diagonal = xp.linalg.diagonal(packed)
    is_swapped = pivots != xp.arange(1, len(pivots) + 1, dtype=pivots.dtype, device=place)
    signs = xp.sign(xp.where(is_swapped, -diagonal, diagonal))
    return xp.prod(signs), xp.sum(xp.log(xp.abs(diagonal)))


def _slopes(weights: Value, x: Value, y: Value, z: Value) -> Value:
    return scale(
        weights, _solve(x, identity_matrix(x.shape[0], x), y, z, flipped=True, guarded=True)
    )


def _slogdet_jvp(t: Slopes, x: Value, y: Value, z: Value) -> Slopes:
    assert t[0] is not None
    return None, reductions.sum(_slopes(t[0], x, y, z), axes=(0, 1), keepdims=False)


def _slogdet_vjp(g: Slopes, x: Value, y: Value, z: Value) -> Slopes:
    return None if g[1] is None else _slopes(per_matrix(g[1]), x, y, z), None, None


_real_slogdet = General(
    "slogdet_factored",
    NotImplemented,
    portable=_portable_slogdet,
    infer=lambda a, *factors: (Spec((), a.dtype), Spec((), real_dtype(a.dtype))),
    jvp=_slogdet_jvp,
    vjp=_slogdet_vjp,
    batch=lambda args, batched: lu.slogdet(args[0]),
    multiple=True,
    traits=MATRIX_FUNCTION,
)


def slogdet(a: Value) -> tuple[Value, Value]:
    if not (_gives_factors(a) and a.dtype.kind == "f"):
        return lu.slogdet(a)
    return _real_slogdet(a, *_factors(stop_gradient(a)))
