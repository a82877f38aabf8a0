"""Linear algebra: the standard's ``linalg`` extension, also reached as ``xp.linalg``."""

from typing import NamedTuple

import numpy as np

from arraygrad._api.linear_algebra import matmul, matrix_transpose
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import promoted
from arraygrad._core.value import Value
from arraygrad._ops import linalg as ops
from arraygrad._ops.kinds import expand
from arraygrad._ops.shapes import reshaped

__all__ = ["inv", "matmul", "matrix_transpose", "slogdet", "solve"]


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _square(value: Value) -> Value:
    if value.ndim < 2 or value.shape[-1] != value.shape[-2]:
        raise np.linalg.LinAlgError(
            f"expected square matrices, not an array of shape {value.shape}"
        )
    return value


def inv(x: ArrayLike, /) -> Array:
    """The inverse of each matrix.

    >>> xp.linalg.inv(xp.asarray([[4.0]]))
    Array([[0.25]], dtype=float64)
    """
    return wrap(ops.inv(_square(*promoted(x, floating=True))))


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude.

    >>> xp.linalg.slogdet(xp.asarray([[-1.0]])).sign
    Array(-1., dtype=float64)
    """
    return SlogdetResult(*map(wrap, ops.slogdet(_square(*promoted(x, floating=True)))))


def solve(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The solution of ``x1 @ x == x2``. `x2` is one vector, or a stack of matrices.

    >>> xp.linalg.solve(xp.asarray([[4.0]]), xp.asarray([2.0]))
    Array([0.5], dtype=float64)
    """
    a, b = promoted(x1, x2, floating=True)
    columns = reshaped(b, (*b.shape, 1)) if b.ndim == 1 else b
    if columns.shape[-2:-1] != _square(a).shape[-1:]:
        raise ValueError(f"cannot solve matrices of shape {a.shape} for shape {b.shape}")
    batch = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    x = ops.solve(expand(a, batch + a.shape[-2:]), expand(columns, batch + columns.shape[-2:]))
    return wrap(reshaped(x, x.shape[:-1]) if b.ndim == 1 else x)
