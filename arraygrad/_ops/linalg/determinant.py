"""The determinant, with derivatives of every order that hold for singular matrices too.

Its gradient is the matrix of cofactors, and `cofactor_slope` is the derivative of that. Both come
from the singular values without dividing by any. Higher orders use that a determinant is linear
in each row.
"""

from typing import Any

import numpy as np

from arraygrad._core.primitive import like_first
from arraygrad._core.traits import MATRIX_FUNCTION, LinearIn
from arraygrad._core.value import Slopes, Spec, Value
from arraygrad._devices.base import Backend
from arraygrad._devices.numpy_backend import NUMPY
from arraygrad._ops import reductions
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import expand, total
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import General
from arraygrad._ops.linalg import native
from arraygrad._ops.linalg.algebra import per_matrix
from arraygrad._ops.shapes import constant, reshaped


class _Expansion:
    """A matrix with its rows and columns scaled to size 1, and decomposed.

    Products of many factors are kept as logarithms, since only the final one need be in range.
    """

    def __init__(self, backend: Backend, a: Any) -> None:
        xp = self.xp = backend.xp
        self.backend, self.dtype = backend, a.dtype
        size = xp.abs(a)
        rows = xp.max(size, axis=-1, keepdims=True)
        rows = self._or(rows, self._or(xp.max(rows, axis=-2, keepdims=True)))
        columns = self._or(xp.max(size / rows, axis=-2, keepdims=True))
        self.rows, self.columns = xp.astype(rows, a.dtype), xp.astype(columns, a.dtype)
        self.u, s, self.vh = backend.xp.linalg.svd(self.scaled(a))
        self.zeros = xp.astype(s == 0, s.dtype)[..., None, :]
        self.logs = xp.log(self._or(s))[..., None, :]
        rows, columns = xp.log(rows), xp.log(columns)
        others = xp.sum(rows, axis=-2, keepdims=True) - rows
        self.log_scales = others + (xp.sum(columns, axis=-1, keepdims=True) - columns)

    def _or(self, x: Any, substitute: Any = None) -> Any:
        return self.xp.where(x == 0, self.xp.ones_like(x) if substitute is None else substitute, x)

    def scaled(self, a: Any) -> Any:
        return a / self.rows / self.columns

    def products(self, omitted: int) -> tuple[Any, Any]:
        """The products of all singular values but one (a row) or two (a matrix of them).

        They are relative to the largest, whose logarithm is the second result.
        """
        xp, logs, zeros = self.xp, self.logs, self.zeros
        if omitted == 2:
            logs, zeros = logs + xp.matrix_transpose(logs), zeros + xp.matrix_transpose(zeros)
        counts = zeros == xp.sum(self.zeros, axis=-1, keepdims=True)
        if omitted == 2:
            counts = counts & (native.eye_like(self.backend, logs) == 0)
        smallest = xp.sum(self.logs[..., -omitted:], axis=-1, keepdims=True)
        ratios = xp.exp(xp.where(counts, smallest - logs, xp.full_like(logs, -xp.inf)))
        return xp.astype(ratios, self.dtype), xp.sum(self.logs[..., :-omitted], axis=-1)[..., None]

    def restored(self, inner: Any, log_size: Any, vanishing: Any) -> Any:
        """Cofactors in the original basis, from those of the diagonal matrix.

        Where a row or column is `vanishing`, the cofactors of the others are exactly zero.
        """
        xp, backend = self.xp, self.backend
        phase = backend.xp.linalg.det(self.u @ self.vh)[..., None, None]
        u, vh = (xp.matrix_transpose(native.raw_adjoint(backend, m)) for m in (self.u, self.vh))
        result = phase * (u @ inner @ vh)
        zero = result == 0
        for along, across in (-1, -2), (-2, -1):
            lines = xp.astype(xp.all(vanishing, axis=along, keepdims=True), self.logs.dtype)
            zero = zero | (xp.sum(lines, axis=across, keepdims=True) > lines)
        logs = xp.where(zero, xp.full_like(self.log_scales, -xp.inf), self.log_scales + log_size)
        return result * xp.astype(xp.exp(logs), self.dtype)


def _cofactor(backend: Backend, a: Any) -> Any:
    def of_finite(a: Any) -> Any:
        parts = _Expansion(backend, a)
        products, log_size = parts.products(1)
        return parts.restored(products * native.eye_like(backend, a), log_size, a == 0)

    return native.of_finite(backend, a, of_finite)


def _numpy_cofactor(a: Any) -> Any:
    if a.shape[-1] < 2 or not a.size:
        return np.ones_like(a)
    with np.errstate(all="ignore"):
        determinant, limits = np.linalg.det(a), np.finfo(a.dtype)
        is_regular = np.isfinite(determinant) & (np.abs(determinant) > limits.tiny)
        identity = np.eye(a.shape[-1], dtype=a.dtype)
        inverse = np.linalg.inv(np.where(is_regular[..., None, None], a, identity))
        condition = np.abs(a).max((-2, -1)) * np.abs(inverse).max((-2, -1))
        result = determinant[..., None, None] * inverse.mT
        if (is_hard := ~(is_regular & (condition < limits.eps ** (-1 / 3)))).any():
            result[is_hard] = _cofactor(NUMPY, a[is_hard])
        return result


def _slope(backend: Backend, a: Any, t: Any) -> Any:
    xp = backend.xp
    if a.shape[-1] < 2:
        return xp.zeros_like(a)

    def of_finite(a: Any) -> Any:
        parts = _Expansion(backend, a)
        products, log_size = parts.products(2)
        left, right = (native.raw_adjoint(backend, m) for m in (parts.u, parts.vh))
        moved = left @ parts.scaled(t) @ right
        diagonal = (products @ xp.linalg.diagonal(moved)[..., None]) * native.eye_like(backend, a)
        inner = diagonal - products * xp.matrix_transpose(moved)
        return parts.restored(inner, log_size, (a == 0) & (t == 0))

    unreached = xp.all(t == 0, axis=(-2, -1), keepdims=True)
    return xp.where(unreached, xp.zeros_like(a), native.of_finite(backend, a, of_finite))


def _numpy_slope(a: Any, t: Any) -> Any:
    with np.errstate(all="ignore"):
        return _slope(NUMPY, a, t)


def _curvature(a: Value, t: Value, direction: Value) -> Value:
    """The derivative of ``cofactor_slope(a, t)`` as `a` moves in `direction`, row by row."""
    *batch, size, _ = a.shape
    copies = (*batch, size, size, size)
    a, t, direction = (reshaped(m, (*batch, 1, size, size)) for m in (a, t, direction))
    replaced = constant(np.eye(size, dtype=bool)[:, :, None], a)
    slopes = cofactor_slope(
        expand(where(replaced, direction, a), copies), expand(where(replaced, 0.0, t), copies)
    )
    return reductions.sum(where(replaced, 0.0, slopes), axes=(len(batch),), keepdims=False)


def _slope_jvp(t: tuple[Value, Value], x: Value, y: Value) -> Value:
    return total([
        None if t[0] is None else _curvature(x, y, t[0]),
        None if t[1] is None else cofactor_slope(x, t[1]),
    ])  # fmt: skip


# Derivatives of a scalar are symmetric in their directions, so each rule is its own transpose.


def _slope_vjp(g: Value, x: Value, y: Value, *, wanted: tuple[bool, ...]) -> Slopes:
    return _curvature(x, y, g) if wanted[0] else None, cofactor_slope(x, g) if wanted[1] else None


cofactor_slope: General = General(
    "cofactor_slope",
    _numpy_slope,
    portable=native.on_backend(_numpy_slope, _slope),
    infer=like_first,
    jvp=_slope_jvp,
    vjp=_slope_vjp,
    traits=MATRIX_FUNCTION.but(linear=LinearIn({1})),
)
cofactor = General(
    "cofactor",
    _numpy_cofactor,
    portable=native.on_backend(_numpy_cofactor, _cofactor),
    infer=like_first,
    jvp=lambda t, x: cofactor_slope(x, t),
    vjp=lambda g, x: cofactor_slope(x, g),
    traits=MATRIX_FUNCTION,
)
det = General(
    "det",
    np.linalg.det,
    portable=native.on_backend(np.linalg.det, lambda backend, a: backend.xp.linalg.det(a)),
    infer=lambda a: Spec(a.shape[:-2], a.dtype),
    jvp=lambda t, x: reductions.sum(
        scale(t, cofactor(x)), axes=(x.ndim - 2, x.ndim - 1), keepdims=False
    ),
    vjp=lambda g, x: scale(per_matrix(g), cofactor(x)),
    traits=MATRIX_FUNCTION,
)
