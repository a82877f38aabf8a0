"""The matrix product of operands with one dtype and at least two axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core import large
from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Primitive, Rule
from arraygrad._core.traits import ARRAY_FUNCTION, BILINEAR
from arraygrad._core.value import Params, Shape, Spec, Value
from arraygrad._devices.base import Backend
from arraygrad._ops.batch_axes import batch_broadcasting
from arraygrad._ops.fitting import cast, total
from arraygrad._ops.guarded import has_nan
from arraygrad._ops.kinds import broadcast_shapes
from arraygrad._ops.shapes import inverse_permutation, permuted, reshaped, transposed

#: For each operand, whether it is a tangent or cotangent. If one is, zeros discard NaN and inf.
Guards = tuple[int, int]
#: In place of True, for an operand that holds many tangents, each with zeros of its own.
_SIDE_BY_SIDE = 2

#: Kernels unroll products with matrices of up to this size, and need no help from BLAS.
_UNROLLED = 64
#: With more rows than this, each matrix of a stack keeps BLAS busy on its own.
_FEW_ROWS = 32


def _discarding(xp: Any, a: Any, b: Any) -> Any:
    """The product without the entries that meet nothing but zeros."""
    left = xp.where(
        xp.matrix_transpose(xp.all(b == 0, axis=-1, keepdims=True)), xp.zeros_like(a), a
    )
    right = xp.where(
        xp.matrix_transpose(xp.all(a == 0, axis=-2, keepdims=True)), xp.zeros_like(b), b
    )
    return xp.matmul(left, right)


def _discarding_by_rows(xp: Any, a: Any, b: Any) -> Any:
    """As `_discarding`, for each row of `a`. What is not finite becomes NaN where it is met."""
    is_bad = ~xp.isfinite(b)
    clean = _discarding(xp, a, xp.where(is_bad, xp.zeros_like(b), b))
    bad_rows = xp.matrix_transpose(xp.any(is_bad, axis=-1, keepdims=True))
    meets = xp.any((a != 0) & bad_rows, axis=-1, keepdims=True)
    is_spoilt = meets & xp.any(is_bad, axis=-2, keepdims=True)
    return xp.where(is_spoilt, xp.full_like(clean, math.nan), clean)


def _without_nan_from_zeros(a: Any, b: Any) -> Any:
    """The product in which no zero makes a NaN."""
    bad_left, bad_right = ~np.isfinite(a), ~np.isfinite(b)
    clean = np.where(bad_left, 0, a) @ np.where(bad_right, 0, b)

    def count(x: Any, y: Any) -> Any:
        return x.astype(np.float32) @ y.astype(np.float32)

    met = count(a != 0, bad_right) + count(bad_left, b != 0)
    spoilt = _discarding(np, a, b)
    if a.dtype.kind == "f":  # Infinite terms that agree in sign add up to infinity.
        signs = count(np.sign(np.nan_to_num(a)), np.isinf(b) * np.sign(np.nan_to_num(b)))
        signs += count(np.isinf(a) * np.sign(np.nan_to_num(a)), np.sign(np.nan_to_num(b)))
        spoilt = np.where(abs(signs) == met, np.copysign(np.inf, signs), spoilt)
    return np.where(met > 0, spoilt, clean)


def _numpy_matmul(a: Any, b: Any, *, guards: Guards, out: Any = None) -> Any:
    if a.shape[-1] == 1:  # An outer product, for which NumPy has no fast loop.
        if out is None and large.may_be_large(a, b):
            if (result := large.run_kernel("multiply", (a, b))) is not None:
                return result
        result = np.multiply(a, b, out=out)
    else:
        # BLAS cannot read a broadcast operand, and NumPy's own loop is far slower than a copy.
        left, right = (np.ascontiguousarray(m) if 0 in m.strides[-2:] else m for m in (a, b))
        result = np.matmul(left, right, out=out)
    if (guards[0] or guards[1]) and has_nan(result):
        result[...] = _without_nan_from_zeros(a, b)
    return result


def _portable_matmul(backend: Backend, a: Any, b: Any, *, guards: Guards) -> Any:
    xp = backend.xp
    if backend.numpy_dtype(a.dtype).kind == "b":
        return xp.matmul(xp.astype(a, xp.float32), xp.astype(b, xp.float32)) > 0
    if not any(guards):
        return xp.matmul(a, b)
    return (_discarding_by_rows if guards[0] == _SIDE_BY_SIDE else _discarding)(xp, a, b)


def _infer(a: Value, b: Value, *, guards: Guards) -> Spec:
    batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]])
    return Spec((*batch, a.shape[-2], b.shape[-1]), a.dtype)


def _with_axes(x: Value, ndim: int) -> Value:
    return reshaped(x, (*(1,) * (ndim - x.ndim), *x.shape))


def _gains_from_merging(rows: int, matrix: Shape, *shapes: Shape) -> bool:
    """Whether stacked matrices with so many `rows` had better be one, beside a shared `matrix`."""
    if any(type(shape) is not tuple for shape in shapes):  # Chunks and shards have to stay.
        return False
    is_unrolled = current_trace() is not None and math.prod(matrix) <= _UNROLLED
    return rows <= max(_FEW_ROWS, *matrix) and not is_unrolled


def _merged(x: Value, axes: Sequence[int]) -> Value:
    """The stack `x`, with the matrices along `axes` one below the other."""
    rest = [k for k in range(x.ndim - 2) if k not in axes]
    height = math.prod(x.shape[k] for k in axes) * x.shape[-2]
    moved = permuted(x, (*rest, *axes, x.ndim - 2, x.ndim - 1))
    return reshaped(moved, (*moved.shape[: len(rest)], height, x.shape[-1]))


def _shared_axes(stack: Shape, shared: Shape) -> list[int]:
    """The leading axes along which only the first of two shapes of one length varies."""
    return [k for k in range(len(stack) - 2) if shared[k] == 1 != stack[k]]


def _as_more_rows(a: Value, b: Value, guards: Guards, in_any_order: bool) -> Value | None:
    """``a @ b`` as one product for each matrix of `b`, if many of `a` share that."""
    if a.shape[-1] == 1 or not _gains_from_merging(a.shape[-2], b.shape[-2:], a.shape, b.shape):
        return None
    ndim = max(a.ndim, b.ndim)
    axes = _shared_axes(*((*(1,) * (ndim - x.ndim), *x.shape) for x in (a, b)))
    order = (*(k for k in range(ndim - 2) if k not in axes), *axes, ndim - 2, ndim - 1)
    if not axes or not (in_any_order or order == tuple(range(ndim))):
        return None
    a, b = _with_axes(a, ndim), _with_axes(b, ndim)
    guards = guards[0] and _SIDE_BY_SIDE, guards[1]
    product = _product(_merged(a, axes), _merged(b, axes), guards, in_any_order)
    shape = (*product.shape[:-2], *(a.shape[k] for k in axes), a.shape[-2], b.shape[-1])
    return permuted(reshaped(product, shape), inverse_permutation(order))


def _product(a: Value, b: Value, guards: Guards, in_any_order: bool) -> Value:
    """``a @ b``, reading a shared matrix once. It is row-major, unless `in_any_order` will do."""
    if a.shape[:-2] != b.shape[:-2]:
        if a.ndim > 2 and (product := _as_more_rows(a, b, guards, in_any_order)) is not None:
            return product
        if b.ndim > 2 and (in_any_order or b.shape[-1] == 1):
            product = _as_more_rows(transposed(b), transposed(a), guards[::-1], in_any_order)
            if product is not None:
                return transposed(product)
    return _matmul(a, b, guards=guards)


def _summed_products(u: Value, v: Value, guards: Guards, shape: Shape) -> Value:
    """``u.mT @ v`` for an operand of `shape`, with no product for each matrix that shares it."""
    if u.ndim > 2 and _gains_from_merging(u.shape[-2], shape[-2:], u.shape, v.shape):
        ndim = max(u.ndim, v.ndim)
        u, v = _with_axes(u, ndim), _with_axes(v, ndim)
        if axes := _shared_axes(u.shape, (*(1,) * (ndim - len(shape)), *shape)):
            return reshaped(matmul(transposed(_merged(u, axes)), _merged(v, axes), guards), shape)
    return matmul(transposed(u), v, guards)


def _pull_left(g: Value, y: Value, *, guards: Guards, x_shape: Shape) -> Value:
    if g.shape[:-2] == x_shape[:-2]:
        return matmul(g, transposed(y), (guards[0] or True, guards[1]))
    return _summed_products(transposed(g), transposed(y), (True, guards[1]), x_shape)


class _Matmul(Primitive):
    _pullbacks = (
        Rule(_pull_left),
        Rule(
            lambda g, x, *, guards, y_shape: _summed_products(
                x, g, (bool(guards[0]), True), y_shape
            )
        ),
    )

    def jvp(
        self, tangents: Sequence[Value | None], args: Sequence[Value], out: Any, params: Params
    ) -> Any:
        (a, b), (da, db), guards = args, tangents, params["guards"]
        return total([
            None if da is None else matmul(da, b, (guards[0] or True, guards[1])),
            None if db is None else matmul(a, db, (guards[0], True)),
        ])  # fmt: skip

    def pullback(self, position: int, args: Sequence[Value], params: Params) -> Rule | None:
        return self._pullbacks[position]

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        a, b = batch_broadcasting(args, batched)
        return _product(a, b, params["guards"], in_any_order=True)


_matmul = _Matmul(
    "matmul",
    _numpy_matmul,
    portable=_portable_matmul,
    infer=_infer,
    traits=ARRAY_FUNCTION.but(linear=BILINEAR),
)


def matmul(a: Value, b: Value, guards: Guards = (False, False)) -> Value:
    if a.dtype != b.dtype:  # Rules multiply complex cotangents by real matrices.
        dtype = np.promote_types(a.dtype, b.dtype)
        a, b = cast(a, dtype), cast(b, dtype)
    return _product(a, b, guards, in_any_order=False)
