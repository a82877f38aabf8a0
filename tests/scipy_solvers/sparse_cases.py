"""Programs with scipy.sparse, each a function of `X0`."""

# ruff: noqa: E501 - a table reads best with one call on each line.
import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from tests.scipy_solvers.inputs import BASE, DATA, X0, T, square

CONSTANT = sparse.csr_array(np.where(abs(BASE) > 0.7, BASE, 0) + 4 * np.eye(6))
FACTORS = linalg.splu(CONSTANT.tocsc())
TIGHT = {"rtol": 1e-13}


def laplacian(x, format="csc"):
    return sparse.diags_array([-x[1:], 4 + x, -x[1:]], offsets=[-1, 0, 1], format=format)


def skewed(x):
    return laplacian(x, "csr") + x[0] * CONSTANT


def assembled(x, kind=sparse.coo_matrix):
    rows, cols = [0, 0, 1, 1, 1, 1, 2, 2], [0, 1, 0, 1, 1, 2, 1, 2]
    values = np.concatenate([k * np.array([2.0, -1, -1, 2]) for k in x[:2]])
    return kind((values, (rows, cols)), shape=(3, 3))


def by_elements(x, kind):
    a = kind((6, 6))
    for k in range(5):
        ends = [k, k + 1]
        a[np.ix_(ends, ends)] += x[k] * np.array([[1.0, -1], [-1, 1]])
        a[k, k] += x[k] ** 2
    a[0, :] = 0
    a[0, 0] = 1
    a[3, -1] = x[0] - X0[0]
    return linalg.spsolve(a.tocsr(), DATA)


def overwritten(x):
    a = CONSTANT.copy()
    a[0, 0], a[1, 4] = x[0], x[1] - X0[1]
    a[2:4, :] = laplacian(x, "csr")[:2]
    a.setdiag(x[1:] ** 2, -1)
    a.data *= x[3]
    a.eliminate_zeros()
    return a


def vanishing(x):
    """Entries that are zero at `X0`, which SciPy would drop."""
    change = sparse.diags_array(x - X0)
    return (CONSTANT + change @ CONSTANT - CONSTANT).tolil() * 2, sparse.csr_array(np.diag(x - X0))


def matrix_free(x):
    return linalg.LinearOperator((6, 6), lambda v: (4 + x) * v - x[0] * np.roll(v, 1), dtype=float)


def preconditioned(x):
    a = skewed(x).tocsc()
    return linalg.gmres(a, x, M=linalg.LinearOperator((6, 6), linalg.spilu(a).solve), **TIGHT)[0]


def modes(pair):
    return pair[0], pair[1] ** 2


FORMATS = "bsr", "coo", "csc", "csr", "dia", "dok", "lil"

# fmt: off
CASES = {
    **{f"format {f}": lambda x, f=f: (skewed(x).asformat(f), (x[0] * laplacian(x, f).T / x[1] - CONSTANT) @ DATA, laplacian(x, f).diagonal(1), -laplacian(x, f).sum(axis=0)) for f in FORMATS},
    "duplicates": lambda x: linalg.spsolve(assembled(x).tocsr(), x[3:]),
    "duplicates compressed": lambda x: assembled(x, sparse.csc_matrix) * x[3:],
    "lil": lambda x: by_elements(x, sparse.lil_matrix),
    "dok": lambda x: by_elements(x, sparse.dok_array),
    "writes": overwritten,
    "zero entries": vanishing,
    "slices": lambda x: (skewed(x)[1:5, :][:, ::2], skewed(x)[[0, 3], [0, 3]], skewed(x)[2, 2], skewed(x)[DATA > 1][:, [0, 5]], skewed(x)[2]),
    "matrix class": lambda x: (assembled(x).tocsr().sum(axis=1), assembled(x).todense() * x[0], assembled(x).tocsr().getrow(1), assembled(x).mean(), np.eye(3) - assembled(x)),
    "products": lambda x: (laplacian(x).T @ skewed(x), CONSTANT @ np.outer(x, T), x @ skewed(x), square(x) @ CONSTANT, skewed(x).dot(T), linalg.matrix_power(skewed(x), 3)),
    "elementwise": lambda x: (skewed(x) * CONSTANT, CONSTANT.multiply(x[:, None]), skewed(x).power(2), abs(skewed(x)), skewed(x).sin(), skewed(x) / x, linalg.norm(skewed(x)), skewed(x).trace()),
    "kron": lambda x: (sparse.kron(assembled(x), sparse.eye(3)), sparse.kron(CONSTANT, np.outer(x[:2], T[:2])), sparse.kronsum(assembled(x), assembled(x))),
    "blocks": lambda x: (sparse.block_array([[skewed(x), None], [CONSTANT, laplacian(x)]]), sparse.hstack([skewed(x), CONSTANT]), sparse.block_diag([assembled(x), square(x)]), sparse.tril(skewed(x)), skewed(x).reshape(4, 9)),
    "spdiags": lambda x: sparse.spdiags([x, x**2], [0, 2], 6, 6) @ T,
    "spsolve": lambda x: linalg.spsolve(skewed(x) + 1j * laplacian(x), x),
    "spsolve free rows": lambda x: linalg.spsolve(laplacian(x)[1:5, :][:, 1:5], np.outer(x[:4], T)),
    "spsolve constant": lambda x: linalg.spsolve(CONSTANT, x**2),
    "spsolve_triangular": lambda x: linalg.spsolve_triangular(sparse.triu(skewed(x), format="csr"), x, lower=False),
    "splu": lambda x: linalg.splu((skewed(x) * (1 + 1j * x[1])).tocsc()).solve(np.outer(x, T), "H"),
    "splu constant": lambda x: FACTORS.solve(x**2, "T"),
    "factorized": lambda x: linalg.factorized(laplacian(x))(x),
    "inv": lambda x: linalg.inv(laplacian(x)),
    "cg": lambda x: linalg.cg(laplacian(x), x, M=sparse.diags_array(1 / (4 + x)), **TIGHT)[0],
    "cg at its solution": lambda x: linalg.cg(laplacian(X0).toarray(), x - X0, **TIGHT)[0],
    "minres": lambda x: linalg.minres(laplacian(x), x, shift=x[0], **TIGHT)[0],
    "bicgstab": lambda x: linalg.bicgstab(matrix_free(x), x, **TIGHT)[0],
    "gmres": preconditioned,
    "lsqr": lambda x: linalg.lsqr(skewed(x)[:, :4], x, damp=x[0], atol=1e-14, btol=1e-14)[0],
    "lsmr": lambda x: linalg.lsmr(skewed(x)[:4], x[:4], atol=1e-14, btol=1e-14, maxiter=99)[0],
    "eigsh": lambda x: modes(linalg.eigsh(laplacian(x), k=2, M=sparse.diags_array(x), sigma=0, v0=T)),
    "eigsh values": lambda x: linalg.eigsh(laplacian(x), k=3, which="SA", v0=T, return_eigenvectors=False),
    "eigsh operator": lambda x: modes(linalg.eigsh(linalg.aslinearoperator(laplacian(x)), k=2, v0=T)),
    "svds": lambda x: [part**2 for part in linalg.svds(skewed(x)[:, :5], k=2, v0=T[:5])],
    "expm_multiply": lambda x: linalg.expm_multiply(-0.1 * skewed(x), x),
    "expm_multiply times": lambda x: linalg.expm_multiply(0.1j * laplacian(x), BASE[:, :2], 0, x[0], 3),
}
# fmt: on
