"""The functions of ``numpy.linalg`` whose options differ from the standard's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad import linalg
from arraygrad._api._arguments import as_array
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._array.export import is_known
from arraygrad._core.mode import current_trace
from arraygrad._numpy._common import require, together
from arraygrad._numpy.products import dot


def multi_dot(arrays: Sequence[ArrayLike]) -> Array:
    return dot(*arrays) if len(arrays) == 2 else linalg.multi_dot(together(*arrays))


def _lower(a: ArrayLike, triangle: str) -> ArrayLike:
    """A matrix whose lower triangle says what the chosen one of `a` does."""
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    return a if triangle.upper() == "L" else xp.conj(a).mT


def eigh(a: ArrayLike, UPLO: str = "L") -> Any:
    return linalg.eigh(_lower(a, UPLO))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    return linalg.eigvalsh(_lower(a, UPLO))


def _is_real_in_numpy(a: ArrayLike, eigenvalues: Array) -> bool:
    """NumPy drops imaginary parts that are all 0. Under vmap the examples may disagree on that."""
    if as_array(a).dtype.kind == "c" or np.linalg.eigvals([[1.0]]).dtype.kind == "c":
        return False
    is_batched = not is_known(eigenvalues) and current_trace() is None
    return not is_batched and bool(xp.all(xp.imag(eigenvalues) == 0))


def eig(a: ArrayLike) -> Any:
    result = linalg.eig(a)
    return type(result)(*map(xp.real, result)) if _is_real_in_numpy(a, result[0]) else result


def eigvals(a: ArrayLike) -> Array:
    values = linalg.eigvals(a)
    return xp.real(values) if _is_real_in_numpy(a, values) else values


def qr(a: ArrayLike, mode: Any = "reduced") -> Any:
    require("mode", mode, "reduced", "complete", "r")
    return linalg.qr(a)[1] if mode == "r" else linalg.qr(a, mode=mode)


def _mirrored(a: ArrayLike) -> Array:
    """The matrix that NumPy sees with ``hermitian=True``, which reads the lower triangle."""
    below = xp.tril(a, k=-1)
    return below + xp.conj(below).mT + xp.real(xp.triu(xp.tril(a)))


def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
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


def matrix_rank(
    A: ArrayLike, tol: ArrayLike | None = None, *, rtol: ArrayLike | None = None
) -> Array:
    if as_array(A).ndim < 2:
        return xp.astype(xp.any(A), int)
    if tol is None:
        return linalg.matrix_rank(A, rtol=rtol)
    return xp.count_nonzero(linalg.svdvals(A) > together(A, tol)[1][..., None], axis=-1)


class NumpyLinalgFunctions:
    eig = staticmethod(eig)
    eigh = staticmethod(eigh)
    eigvals = staticmethod(eigvals)
    eigvalsh = staticmethod(eigvalsh)
    matrix_rank = staticmethod(matrix_rank)
    multi_dot = staticmethod(multi_dot)
    pinv = staticmethod(pinv)
    qr = staticmethod(qr)
    svd = staticmethod(svd)
