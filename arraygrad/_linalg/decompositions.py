"""Factorisations, eigenvalues and determinants."""

# mypy: no-implicit-reexport
from typing import Literal, NamedTuple

from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.conditions import fallible
from arraygrad._core.value import Tracer
from arraygrad._linalg._arguments import matrices, square_matrices
from arraygrad._ops.linalg import determinant, eigen, factored, triangular
from arraygrad._ops.linalg import qr as householder
from arraygrad._ops.linalg import svd as singular
from arraygrad._ops.shapes import transposed
from arraygrad._ops.squares import is_tracked_twice


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Array:
    """The triangular factor of each Hermitian positive definite matrix.

    As in NumPy, only the lower triangle is read, or with `upper` the upper one. The gradient is
    zero in the other; pass ``(x + x.mT) / 2`` for a symmetric gradient.

    >>> xp.linalg.cholesky(xp.asarray([[4.0, 2.0], [2.0, 10.0]]))
    Array([[2., 0.],
           [1., 3.]], dtype=float64)
    """
    a = square_matrices(x)
    lower = fallible(triangular.cholesky(transposed(a) if upper else a))
    return wrap(transposed(lower) if upper else lower)


def det(x: ArrayLike, /) -> Array:
    """The determinant of each matrix. Its derivatives are right for singular matrices too.

    >>> ag.grad(xp.linalg.det)(np.array([[1.0, 2.0], [2.0, 4.0]])).round(12)
    array([[ 4., -2.],
           [-2.,  1.]])
    """
    return wrap(determinant.det(square_matrices(x)))


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude.

    >>> xp.linalg.slogdet(xp.asarray([[-1.0]])).sign
    Array(-1., dtype=float64)
    """
    return SlogdetResult(*map(wrap, factored.slogdet(square_matrices(x))))


def eigh(x: ArrayLike, /) -> EighResult:
    """The ascending eigenvalues and the eigenvectors, as columns, of each Hermitian matrix.

    As in NumPy, only the lower triangle is read, so the gradient is zero above the diagonal. Among
    repeated eigenvalues, a derivative that depends on the choice of vectors raises.

    >>> xp.linalg.eigh(xp.asarray([[2.0, 0.0], [0.0, 1.0]])).eigenvalues
    Array([1., 2.], dtype=float64)
    """
    return EighResult(*map(wrap, eigen.eigh(square_matrices(x))))


def eigvalsh(x: ArrayLike, /) -> Array:
    """The ascending eigenvalues of each Hermitian matrix, from its lower triangle.

    >>> xp.linalg.eigvalsh(xp.asarray([[2.0, 1.0], [1.0, 2.0]]))
    Array([1., 3.], dtype=float64)
    """
    a = square_matrices(x)
    # A second derivative notices a tie only if values and vectors come from one operation.
    return wrap(eigen.eigh(a)[0] if is_tracked_twice(a) else eigen.eigvalsh(a))


def eig(x: ArrayLike, /) -> EigResult:
    """The eigenvalues and unit eigenvectors, as columns, of each matrix. Both are complex.

    >>> xp.linalg.eig(xp.asarray([[2.0, 1.0], [0.0, 3.0]])).eigenvalues
    Array([2.+0.j, 3.+0.j], dtype=complex128)
    """
    return EigResult(*map(wrap, eigen.eig(square_matrices(x))))


def eigvals(x: ArrayLike, /) -> Array:
    """The complex eigenvalues of each matrix, in no particular order.

    >>> xp.linalg.eigvals(xp.asarray([[0.0, -1.0], [1.0, 0.0]]))
    Array([0.+1.j, 0.-1.j], dtype=complex128)
    """
    a = square_matrices(x)
    if is_tracked_twice(a):  # As in `eigvalsh`.
        return wrap(eigen.eig(a)[0])
    return wrap(eigen.eigvals(a, paired=isinstance(a, Tracer)))


def qr(x: ArrayLike, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Orthonormal columns `Q` and an upper triangular `R` with ``Q @ R == x``.

    Derivatives exist where the first ``min(x.shape[-2:])`` columns are independent.

    >>> xp.linalg.qr(xp.asarray([[3.0], [4.0]])).R
    Array([[-5.]], dtype=float64)
    """
    if mode not in ("reduced", "complete"):
        raise ValueError(f"mode must be 'reduced' or 'complete', not {mode!r}")
    return QRResult(*map(wrap, householder.qr(matrices(x), mode=mode)))


def svd(x: ArrayLike, /, *, full_matrices: bool = True) -> SVDResult:
    """The singular value decomposition ``U @ diag(S) @ Vh`` of each matrix, with `S` descending.

    Among repeated singular values, and among the extra vectors of `full_matrices`, a derivative
    that depends on the choice of vectors raises.

    >>> xp.linalg.svd(xp.asarray([[3.0], [4.0]])).S
    Array([5.], dtype=float64)
    """
    return SVDResult(*map(wrap, singular.svd(matrices(x), full=bool(full_matrices))))


def svdvals(x: ArrayLike, /) -> Array:
    """The descending singular values of each matrix. One that is zero has slope 0.

    >>> xp.linalg.svdvals(xp.asarray([[1.0, 0.0], [0.0, -2.0]]))
    Array([2., 1.], dtype=float64)
    """
    return wrap(singular.svdvals(matrices(x)))


class DecompositionFunctions:
    cholesky = staticmethod(cholesky)
    det = staticmethod(det)
    eig = staticmethod(eig)
    eigh = staticmethod(eigh)
    eigvals = staticmethod(eigvals)
    eigvalsh = staticmethod(eigvalsh)
    qr = staticmethod(qr)
    slogdet = staticmethod(slogdet)
    svd = staticmethod(svd)
    svdvals = staticmethod(svdvals)
