"""Calls of scipy.linalg, each a function of `X0`."""

# ruff: noqa: E501 - a table reads best with one call on each line.
import numpy as np
from scipy import linalg

from tests.scipy_solvers.inputs import (
    BASE,
    DATA,
    X0,
    T,
    hermitian,
    lopsided,
    positive,
    square,
    twisted,
)


def bands(x, kind=1):
    return np.array([0.3 * x * kind, x**2 * kind, 9 + x])


def gaussian_process(x):
    factor = linalg.cho_factor(positive(x), lower=True)
    return DATA @ linalg.cho_solve(factor, DATA) + np.sum(np.log(np.diag(factor[0])))


def changed_factor(x):
    factor, lower = linalg.cho_factor(positive(x))
    factor[0, 1] *= x[2]
    return linalg.cho_solve((factor, lower), DATA)


def changed_lu(x):
    factors, pivots = linalg.lu_factor(BASE * x)
    return linalg.lu_solve((factors * 1.5, pivots), DATA)


def without_sign(*parts, row=0):
    """LAPACK's signs may jump between neighbouring matrices."""
    return parts[0], *(v * np.sign(v[row].real) for v in parts[1:])


def without_phase(pair):
    return pair[0], pair[1] / pair[1][:1]


CONSTANT_LU, CONSTANT_CHOLESKY = linalg.lu_factor(BASE), linalg.cho_factor(BASE @ BASE.T)

# fmt: off
CASES = {
    "solve": lambda x: linalg.solve(square(x), x),
    "solve transposed": lambda x: linalg.solve(square(x), np.outer(x, T[:2]), transposed=True),
    "solve positive": lambda x: linalg.solve(lopsided(hermitian(x), x), x, assume_a="pos"),
    "solve symmetric": lambda x: linalg.solve(twisted(x), x, assume_a="sym", lower=True),
    "solve tridiagonal": lambda x: linalg.solve(square(x), x, assume_a="tridiagonal"),
    "solve stack": lambda x: linalg.solve(np.stack([square(x), positive(x)]), x),
    "solve_triangular": lambda x: linalg.solve_triangular(twisted(x), x, trans="C", lower=True, unit_diagonal=True),
    "inv": lambda x: linalg.inv(lopsided(positive(x), x), assume_a="pos"),
    "det": lambda x: linalg.det(twisted(x)),
    "norm": lambda x: (linalg.norm(x), linalg.norm(square(x), 1)),
    "cholesky": lambda x: linalg.cholesky(lopsided(hermitian(x), x)),
    "cho_factor": lambda x: linalg.cho_factor(lopsided(positive(x), x), lower=True)[0],
    "cho_solve": lambda x: linalg.cho_solve(linalg.cho_factor(lopsided(hermitian(x), x)), x),
    "cho_solve lower": lambda x: linalg.cho_solve((linalg.cholesky(lopsided(hermitian(x), x), lower=True), True), np.outer(x, T)),
    "cho_solve constant": lambda x: linalg.cho_solve(CONSTANT_CHOLESKY, x**2),
    "cho_solve changed": changed_factor,
    "cho_solve and determinant": gaussian_process,
    "lu_solve": lambda x: linalg.lu_solve(linalg.lu_factor(twisted(x)[::-1]), x, trans=2),
    "lu_solve constant": lambda x: linalg.lu_solve(CONSTANT_LU, x**2, trans=1),
    "lu_solve changed": changed_lu,
    "lu": lambda x: linalg.lu((BASE * x)[:4]),
    "lu tall": lambda x: linalg.lu((BASE * x + x**2)[:, :4], permute_l=True),
    "lstsq": lambda x: linalg.lstsq(square(x)[:, :3], x),
    "lstsq wide": lambda x: linalg.lstsq(twisted(x)[:3], np.outer(x[:3], T), lapack_driver="gelsy")[0],
    "pinv": lambda x: linalg.pinv(square(x)[:4], atol=2.7),
    "pinvh": lambda x: linalg.pinvh(lopsided(positive(x), x)),
    "solve_banded": lambda x: linalg.solve_banded((0, 2), bands(x, 1j), x),
    "solve_banded tridiagonal": lambda x: linalg.solve_banded((1, 1), np.array([x, 5 + x, x**2]), DATA),
    "solveh_banded": lambda x: linalg.solveh_banded(bands(x, 1j), x),
    "cholesky_banded": lambda x: linalg.cholesky_banded(bands(x, 1 + 0.5j)),
    "cho_solve_banded": lambda x: linalg.cho_solve_banded((linalg.cholesky_banded(bands(x, 1j)[::-1], lower=True), True), x),
    "solve_toeplitz": lambda x: linalg.solve_toeplitz((x + 5 * (T < 0.2), x**2), x),
    "solve_toeplitz hermitian": lambda x: linalg.solve_toeplitz(1j * x + 5 * (T < 0.2), DATA),
    "solve_circulant": lambda x: linalg.solve_circulant(x, DATA),
    "structured": lambda x: (linalg.toeplitz(x, x[:3]), linalg.circulant(x), linalg.hankel(x), linalg.block_diag(square(x), x), linalg.companion(x)),
    "eigh": lambda x: without_sign(*linalg.eigh(lopsided(hermitian(x), x))),
    "eigh upper": lambda x: without_sign(*linalg.eigh(lopsided(hermitian(x), x), lower=False), row=-1),
    "eigh subset": lambda x: linalg.eigh(positive(x), subset_by_index=[1, 2]),
    "eigh by value": lambda x: linalg.eigvalsh(positive(x), subset_by_value=[0, 11]),
    "eigh generalised": lambda x: linalg.eigh(hermitian(x), hermitian(x[::-1] ** 2), subset_by_index=[0, 1]),
    "eigh generalised values": lambda x: linalg.eigh(positive(x), np.diag(x), eigvals_only=True),
    "eigh type 2": lambda x: linalg.eigh(positive(x), np.diag(x), type=2),
    "eigh type 3": lambda x: linalg.eigh(positive(x), np.diag(x), type=3),
    "eigh_tridiagonal": lambda x: linalg.eigh_tridiagonal(x, x[1:] ** 2, select="i", select_range=(0, 1)),
    "eigvalsh_tridiagonal": lambda x: linalg.eigvalsh_tridiagonal(x, x[1:] ** 2),
    "eig_banded": lambda x: without_phase(linalg.eig_banded(bands(x, 1j))),
    "eig": lambda x: without_sign(*linalg.eig(BASE * x, left=True)),
    "eig generalised": lambda x: without_phase(linalg.eig(BASE * x, square(x))),
    "eigvals": lambda x: np.sort(linalg.eigvals(positive(x), np.diag(x)).real),
    "svd": lambda x: linalg.svd(twisted(x)[:4], full_matrices=False),
    "svdvals": lambda x: linalg.svdvals(square(x)),
    "qr": lambda x: linalg.qr(square(x)[:, :4]),
    "qr pivoted": lambda x: linalg.qr(square(x), mode="r", pivoting=True),
    "polar": lambda x: linalg.polar(square(x)),
    "orthogonal_procrustes": lambda x: linalg.orthogonal_procrustes(square(x), BASE),
    "expm": lambda x: linalg.expm(-square(x)),
    "expm_frechet": lambda x: linalg.expm_frechet(-square(x), BASE * x),
    "cosm": lambda x: linalg.cosm(square(x)),
    "sqrtm": lambda x: linalg.sqrtm(square(x)),
    "sqrtm at a repeated eigenvalue": lambda x: linalg.sqrtm(np.eye(6) + BASE * (x - X0)).real,
    "logm": lambda x: linalg.logm(square(x)),
    "signm": lambda x: linalg.signm(square(x) - 3.3 * np.eye(6)),
    "fractional_matrix_power": lambda x: linalg.fractional_matrix_power(twisted(x), x[0]),
    "solve_sylvester": lambda x: linalg.solve_sylvester(twisted(x), twisted(x)[:3, :3].T, BASE[:, :3] * x[0]),
    "solve_continuous_lyapunov": lambda x: linalg.solve_continuous_lyapunov(square(x), positive(x)),
    "solve_discrete_lyapunov": lambda x: linalg.solve_discrete_lyapunov(square(x) / 9, positive(x)),
    "solve_continuous_are": lambda x: linalg.solve_continuous_are(-square(x), BASE[:, :2] * x[1], positive(x), np.diag(x[:2]), e=np.eye(6) + 0.1 * BASE * x, s=0.01 * BASE[:, 2:4] * x[2], balanced=False),
    "solve_discrete_are": lambda x: linalg.solve_discrete_are(square(x) / 4, BASE[:, :2] * x[1], positive(x), np.diag(x[:2])),
}
# fmt: on
