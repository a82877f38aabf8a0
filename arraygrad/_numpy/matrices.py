"""The functions of ``numpy.linalg`` whose options differ from the standard's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad import linalg
from arraygrad._api._arguments import AxisLike, as_array
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._array.export import is_known
from arraygrad._core.mode import current_trace
from arraygrad._linalg._arguments import check_square
from arraygrad._linalg.decompositions import SVDResult
from arraygrad._numpy import products
from arraygrad._numpy._common import UnsupportedOptionError, inexact, together


def multi_dot(arrays: Sequence[ArrayLike]) -> Array:
    return products.dot(*arrays) if len(arrays) == 2 else linalg.multi_dot(together(*arrays))


def _lower(a: ArrayLike, triangle: str) -> ArrayLike:
    """A matrix whose lower triangle says what the chosen one of `a` does."""
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    return a if triangle.upper() == "L" else xp.conj(check_square(as_array(a))).mT


def eigh(a: ArrayLike, UPLO: str = "L") -> Any:
    return linalg.eigh(_lower(a, UPLO))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    return linalg.eigvalsh(_lower(a, UPLO))


def are_real(source: ArrayLike, eigenvalues: Array) -> bool:
    """Whether imaginary parts are all 0. Under vmap the examples may disagree on that."""
    is_batched = not is_known(eigenvalues) and current_trace() is None
    if as_array(source).dtype.kind == "c" or is_batched:
        return False
    return bool(xp.all(xp.imag(eigenvalues) == 0))


def _is_real_in_numpy(a: ArrayLike, eigenvalues: Array) -> bool:
    """Before release 2.5 NumPy drops imaginary parts that are all 0."""
    return np.linalg.eigvals([[1.0]]).dtype.kind != "c" and are_real(a, eigenvalues)


def eig(a: ArrayLike) -> Any:
    result = linalg.eig(a)
    return type(result)(*map(xp.real, result)) if _is_real_in_numpy(a, result[0]) else result


def eigvals(a: ArrayLike) -> Array:
    values = linalg.eigvals(a)
    return xp.real(values) if _is_real_in_numpy(a, values) else values


def qr(a: ArrayLike, mode: Any = "reduced") -> Any:
    if mode in ("raw", "economic"):
        raise UnsupportedOptionError(f"mode={mode!r}")
    mode = "reduced" if mode == "full" else mode
    return linalg.qr(a)[1] if mode == "r" else linalg.qr(a, mode=mode)


def _mirrored(a: ArrayLike) -> Array:
    """The matrix that NumPy sees with ``hermitian=True``, which reads the lower triangle."""
    below = xp.tril(check_square(as_array(a)), k=-1)
    return below + xp.conj(below).mT + xp.real(xp.triu(xp.tril(a)))


def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian and compute_uv:  # From the eigenvectors, which decide the signs in NumPy.
        values, vectors = linalg.eigh(a)
        order = xp.flip(xp.argsort(xp.abs(values)), axis=-1)
        values = xp.take_along_axis(values, order)
        left = xp.take_along_axis(vectors, order[..., None, :])
        right = xp.conj(xp.where(values[..., None, :] < 0, -left, left)).mT
        return SVDResult(left, xp.abs(values), right)
    a = _mirrored(a) if hermitian else a
    return linalg.svd(a, full_matrices=full_matrices) if compute_uv else linalg.svdvals(a)


def pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike = 1e-15,
) -> Array:
    return linalg.pinv(_mirrored(a) if hermitian else a, rtol=rtol if rcond is None else rcond)


def _for_lapack(a: ArrayLike, b: ArrayLike) -> list[Array]:
    """Unlike in arithmetic, any integer beside single precision makes it double."""
    return list(map(inexact, together(a, b)))


def solve(a: ArrayLike, b: ArrayLike) -> Array:
    return linalg.solve(*_for_lapack(a, b))


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    a, b = _for_lapack(a, b)
    return linalg.tensorsolve(a, b, axes)


def tensordot(x1: ArrayLike, x2: ArrayLike, /, *, axes: Any = 2) -> Array:
    return products.tensordot(x1, x2, axes)


def vector_norm(
    x: ArrayLike, /, *, axis: AxisLike = None, keepdims: bool = False, ord: Any = 2
) -> Array:
    return linalg.vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)


def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = _for_lapack(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(f"the shapes {a.shape} and {b.shape} make no linear system")
    solution, residuals, rank, singular = linalg.lstsq(a, b, rcond)
    return solution, residuals, xp.astype(rank, np.intc), singular


def matrix_power(a: ArrayLike, n: int) -> Array:
    return check_square(as_array(a)) if type(n) is int and n == 1 else linalg.matrix_power(a, n)


def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> Array:
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank takes tol or rtol, but not both")
    if as_array(A).ndim < 2:
        return xp.astype(xp.any(A), int)
    A = _mirrored(A) if hermitian else A
    if tol is None:
        return linalg.matrix_rank(A, rtol=rtol)
    return xp.count_nonzero(linalg.svdvals(A) > together(A, tol)[1][..., None], axis=-1)


class NumpyLinalgFunctions:
    eig = staticmethod(eig)
    eigh = staticmethod(eigh)
    eigvals = staticmethod(eigvals)
    eigvalsh = staticmethod(eigvalsh)
    lstsq = staticmethod(lstsq)
    matrix_power = staticmethod(matrix_power)
    matrix_rank = staticmethod(matrix_rank)
    multi_dot = staticmethod(multi_dot)
    pinv = staticmethod(pinv)
    qr = staticmethod(qr)
    solve = staticmethod(solve)
    svd = staticmethod(svd)
    tensordot = staticmethod(tensordot)
    tensorsolve = staticmethod(tensorsolve)
    vector_norm = staticmethod(vector_norm)
