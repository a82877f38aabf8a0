"""Linear algebra: the standard's ``linalg`` extension and a few more, also ``xp.linalg``.

Every function takes stacks of matrices. A factorisation that fails raises `LinAlgError`.
"""

from numpy.linalg import LinAlgError

from arraygrad._api.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from arraygrad._linalg.decompositions import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    slogdet,
    svd,
    svdvals,
)
from arraygrad._linalg.norms import matrix_norm, norm, vector_norm
from arraygrad._linalg.products import cross, diagonal, expm, matrix_power, outer, trace
from arraygrad._linalg.solving import (
    cho_solve,
    inv,
    lstsq,
    matrix_rank,
    pinv,
    solve,
    solve_triangular,
)
from arraygrad._linalg.spectral import matrix_function
from arraygrad._ops.linalg.ties import DegenerateSpectrumWarning

__all__ = [
    "DegenerateSpectrumWarning",
    "LinAlgError",
    "cho_solve",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "matmul",
    "matrix_function",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
