"""Sparse Jacobians and Hessians, against finite differences and SciPy's closed forms."""

import pickle

import numpy as np
import pytest
import scipy.integrate
import scipy.ndimage
import scipy.optimize
import scipy.sparse

import arraygrad as ag
from arraygrad._transforms.sparse import jacobians
from tests.support import assert_close, numerical_jacobian

nx = ag.namespace(np)
RNG = np.random.default_rng(0)
N = 24
X = RNG.uniform(0.5, 2.0, N)
EDGES = RNG.integers(-N, N, (30, 2))
BAND = np.triu(np.tril(RNG.normal(size=(N, N)), 1), -1)
CSR = scipy.sparse.csr_array(BAND)


def bratu(u):
    return u[:-2] - 2 * u[1:-1] + u[2:] + np.exp(u[1:-1])


def springs(x):
    pull, force = np.sin(x[EDGES[:, 0]] - x[EDGES[:, 1]]), np.zeros(N)
    np.add.at(force, EDGES[:, 0], pull)
    np.add.at(force, EDGES[:, 1], -pull)
    return force


def element_loop(x):
    r = np.zeros(N)
    for i in range(1, N - 1):
        r[i] = x[i + 1] * x[i]
        r[i - 1] += r[i] ** 2
    return r


def rolled(x):
    def step(c, row):
        return c * np.roll(c, 1) * row, c[:2]

    return np.concatenate([part.ravel() for part in ag.scan(step, x, BAND[:2] + 1)])


def grid(x):
    u = np.pad(x.reshape(4, 6), 1, mode="edge")
    return np.diff(u, 2, axis=0)[:, 1:-1] * np.diff(u, 2, axis=1)[1:-1]


def overwritten(x):
    y = x**2
    before = y[:3] * 1
    y[[1, 1, 5]] = x[[7, 8, 9]]
    y[::4] = 0
    return np.concatenate([y, before, y[::-1]])


@ag.custom_vjp
def reverse_only(x):
    return x**2


reverse_only.defvjp(lambda x: (x**2, x), lambda x, g: (np.clip(2 * x * g, -1e9, 1e9),))

PROGRAMS = {
    "stencil": bratu,
    "grid": grid,
    "index arrays": springs,
    "element loop": element_loop,
    "overwritten": overwritten,
    "banded matrix": lambda x: BAND @ np.sin(x) + x @ BAND,
    "sparse matrix": lambda x: CSR @ x**2,
    "convolution": lambda x: np.convolve(x**2, [1.0, -2.0, 3.0], "same"),
    "filter": lambda x: scipy.ndimage.laplace(x.reshape(4, 6) ** 2, mode="wrap"),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x, 3)[::2].prod(axis=1),
    "compiled element loop": ag.jit(element_loop),
    "arrow": lambda x: np.append(x[1:] * x[0], np.sum(x**2)),
    "masked pairs": lambda x: np.sum((BAND != 0) * np.sin(x[:, None] - 2 * x), axis=1),
    "masked sum": lambda x: np.where(np.arange(N) == 3, np.sum(x**2), x),
    "blocks": lambda x: np.linalg.solve(x.reshape(6, 2, 2) + 3 * np.eye(2), np.ones((6, 2, 1))),
    "running sums": lambda x: np.cumsum(x.reshape(6, 4) ** 2, axis=1),
    "short spectra": lambda x: abs(np.fft.rfft(x.reshape(6, 4))),
    "sorted": np.sort,
    "compiled": ag.jit(springs),
    "compiled loop": ag.jit(rolled),
    "constant": lambda x: np.ones(3),
}


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_entries_and_pattern(name, mode):
    f = PROGRAMS[name]
    jacobian = ag.jacobian(f, mode=mode, sparse=True)
    for x in X, X[::-1] ** 2:
        found, expected = jacobian(x), numerical_jacobian(f, x).reshape(-1, N)
        assert type(found) is scipy.sparse.csr_array and found.has_canonical_format
        assert_close(found.toarray(), expected, 1e-5, 1e-6)
        assert found.nnz <= 1.1 * np.count_nonzero(expected)


def test_a_rule_for_reverse_mode_only():
    assert_close(ag.jacobian(reverse_only, sparse=True)(X).toarray(), np.diag(2 * X))


def test_hessians():
    found = ag.hessian(scipy.optimize.rosen, sparse=True)(X)
    assert found.nnz == 3 * N - 2
    assert_close(found.toarray(), scipy.optimize.rosen_hess(X))


def test_a_branch_for_one_point_gets_the_entries_of_its_surroundings():
    x = np.arange(4.0)
    found = ag.jacobian(lambda x: np.zeros(4) if x[0] == 0 else x * x[0], sparse=True)(x)
    assert_close(found.toarray(), np.outer(x, x == 0), atol=1e-6)


def pattern_of(jacobian):
    return jacobian._options[-1]._patterns[0]


def test_an_arrow_takes_few_passes():
    hessian = ag.hessian(lambda x: np.sum((x[1:] * x[0]) ** 2), sparse=True)
    assert hessian(np.ones(2000)).nnz == 3 * 2000 - 2
    colouring = pattern_of(hessian).colouring
    assert (colouring.columns.max(), colouring.rows.max()) == (1, 0)


def test_the_pattern_is_found_once_even_from_a_point_of_zeros():
    def f(u):
        return np.where(u[1:] > 0, u[1:] * u[:-1], 0.0)

    first = ag.jacobian(f, sparse=True)
    assert first(np.zeros(N)).nnz == 2 * (N - 1)
    pattern = pattern_of(first)
    first(X).eliminate_zeros()
    again = ag.jacobian(f, sparse=True)
    assert_close(again(X).toarray(), numerical_jacobian(f, X), 1e-6)
    assert pattern_of(again) is pattern


CHANGES = {
    "branch": lambda x, k: x[1:] * x[:-1] if k else x[1:] * x[1:],
    "slice": lambda x, k: x[k : k + 5],
    "indices": lambda x, k: x[(EDGES[:, 0] + k) % N],
    "matrix": lambda x, k: np.eye(N, k=k) @ x,
    "mask": lambda x, k: np.where(np.eye(N, k=k, dtype=bool), x, 0).sum(axis=1),
    "factor": lambda x, k: np.sum((np.eye(N) + 1e-30 * k * np.eye(N, k=3)) * x, axis=1),
    "shape": lambda x, k: x[k:],
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_kept_pattern_is_never_out_of_date(name):
    f = CHANGES[name]
    jacobian = ag.jacobian(f, sparse=True)
    for k in 0, 1, 2, 0:
        assert_close(jacobian(X, k).toarray(), ag.jacobian(f)(X, k), atol=0)


def test_nested_arguments_and_results_give_blocks():
    def f(u, p):
        return {"inner": bratu(u) * p["gain"], "count": np.arange(2)}, "note"

    u = X.astype(np.float32)
    found, aux = ag.jacobian(f, (0, 1), has_aux=True, sparse=True)(u, {"gain": 2.0})
    assert aux == "note" and found["count"][0].shape == (2, N) and not found["count"][0].nnz
    assert found["inner"][0].dtype == np.float32
    assert_close(found["inner"][0].toarray(), 2 * numerical_jacobian(bratu, X), 1e-5)
    assert_close(found["inner"][1]["gain"].toarray(), bratu(X)[:, None], 1e-5)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_complex_numbers(mode):
    z = X * np.exp(1j * X)
    waves = ag.jacobian(lambda x: np.exp(1j * x), mode=mode, sparse=True)(X)
    assert_close(waves.toarray(), np.diag(1j * np.exp(1j * X)))
    squares = ag.jacobian(np.square, mode=mode, sparse=True, holomorphic=True)(z)
    assert_close(squares.toarray(), np.diag(2 * z))
    with pytest.raises(ag.NotDifferentiableError, match="not holomorphic"):
        ag.jacobian(np.conj, mode=mode, sparse=True, holomorphic=True)(z)
    with pytest.raises(TypeError, match="real arguments"):
        ag.jacobian(np.square, mode=mode, sparse=True)(z)


def test_other_back_ends_give_a_scipy_array(xp):
    found = ag.jacobian(lambda x: x[1:] * x[:-1], sparse=True)(xp.asarray(X, dtype=xp.float32))
    assert_close(found.diagonal(1), X[:-1], 1e-6)


def test_a_dense_pattern_is_refused_quickly():
    with pytest.raises(ValueError, match=f"over {jacobians.MAX_ENTRIES:,} entries"):
        ag.jacobian(lambda x: x / np.sum(x), sparse=True)(np.ones(100_000))
    with pytest.raises(TypeError, match="True or False"):
        ag.jacobian(bratu, sparse=CSR)


def test_pickling_leaves_the_patterns_behind():
    jacobian = ag.jacobian(bratu, sparse=True)
    jacobian(np.ones(2000))
    assert len(saved := pickle.dumps(jacobian)) < 1000
    assert pickle.loads(saved)(X).nnz == 3 * (N - 2)


def test_scipy_s_solvers_take_them():
    def residual(x):
        return np.concatenate([10 * (x[1:] - x[:-1] ** 2), 1 - x])

    fit = scipy.optimize.least_squares(residual, X, ag.jacobian(residual, sparse=True))
    assert_close(fit.x, np.ones(N), 1e-6)

    def bowl(x):
        return np.sum(np.diff(x) ** 2) + np.sum(np.cosh(x - 1))

    hess = ag.hessian(bowl, sparse=True)
    fit = scipy.optimize.minimize(bowl, X, method="trust-constr", jac=ag.grad(bowl), hess=hess)
    assert_close(fit.x, np.ones(N), 1e-6)

    def decay(t, y):
        return -(y**2)

    jac = ag.jacobian(decay, 1, sparse=True)
    found = scipy.integrate.solve_ivp(decay, (0, 1), X, "BDF", jac=jac, rtol=1e-6)
    assert_close(found.y[:, -1], X / (1 + X), 1e-4)
