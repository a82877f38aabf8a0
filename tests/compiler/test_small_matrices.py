"""Stacks of small matrices inside kernels, against LAPACK."""

import numpy as np
import pytest

import arraygrad as ag
from tests.compiler.tools import library_calls

xp = ag.namespace(np)


def assert_near(found, expected, rtol=1e-10):
    """Relative to the largest entry of each matrix."""
    for a, b in zip(found, expected, strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        sizes = abs(b).max(tuple(range(1, b.ndim)), keepdims=True)
        assert (abs(a - b) <= rtol * sizes).all()


def factorisations(xp, a, b):
    spd = a @ a.mT + xp.eye(a.shape[-1], dtype=a.dtype)
    linalg = xp.linalg
    return (
        linalg.det(a),
        *linalg.slogdet(a),
        linalg.inv(a),
        linalg.solve(a, b),
        linalg.cholesky(spd),
    )


@pytest.mark.parametrize(("order", "columns"), [(1, 1), (2, 9), (3, 2), (6, 1)])
def test_values(order, columns):
    rng = np.random.default_rng(order)
    a, b = rng.normal(size=(37, order, order)), rng.normal(size=(37, order, columns))
    if order > 1:
        a[::2, 0, 0] = 0  # It takes a pivot.

    def f(a, b):
        return factorisations(xp, a, b)

    assert library_calls(f, a, b) == ["require"]
    assert_near(ag.jit(f, strict=True)(a, b), factorisations(np, a, b))


def test_single_precision_and_no_stack():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 3, 3)).astype(np.float32)
    found = ag.jit(lambda a, b: factorisations(xp, a, b), strict=True)(a, b)
    assert_near(found, factorisations(np, a, b), 1e-5)


def test_second_derivatives():
    a, b, direction = np.random.default_rng(0).normal(size=(3, 20, 3, 3))

    def curvature(a):
        gradient = ag.grad(lambda a: sum(xp.sum(xp.sin(y)) for y in factorisations(xp, a, b)))
        return ag.jvp(gradient, (a,), (direction,))

    assert library_calls(curvature, a) == ["require"]
    assert_near(ag.jit(curvature, strict=True)(a), curvature(a), 1e-7)


@pytest.mark.parametrize("order", [1, 2, 3, 4, 6])
def test_derivatives_of_the_determinant_at_every_rank(order):
    rng = np.random.default_rng(order)
    factors = [rng.integers(-3, 4, size=(2, order, rank)) for rank in range(order + 1)]
    a = np.array([left @ right.T for left, right in factors], float)
    direction = rng.integers(-3, 4, size=a.shape).astype(float)

    def slopes(a):
        return ag.jvp(ag.grad(lambda a: xp.sum(xp.linalg.det(a))), (a,), (direction,))

    def cofactors(a):
        """Exactly, for small integers."""
        result = np.empty_like(a)
        for i, j in np.ndindex(order, order):
            minors = np.delete(np.delete(a, i, 1), j, 2)
            result[:, i, j] = (-1) ** (i + j) * np.linalg.det(minors).round()
        return result

    assert library_calls(slopes, a) == ["require"]
    found, slope = ag.jit(slopes, strict=True)(a)
    np.testing.assert_allclose(found, cofactors(a), rtol=1e-12, atol=1e-8)
    weights = {1: 45, 2: -9, 3: 1}  # This difference is exact for polynomials of these degrees.
    steps = (
        w * (cofactors(a + h * direction) - cofactors(a - h * direction))
        for h, w in weights.items()
    )
    np.testing.assert_allclose(slope, sum(steps) / 60, rtol=1e-12, atol=1e-8)


@pytest.mark.parametrize("name", ["inv", "cholesky"])
def test_one_singular_matrix_raises_and_later_calls_work(name):
    f = getattr(xp.linalg, name)
    good = np.tile(np.eye(2) * 4, (50, 1, 1))
    bad = good.copy()
    bad[-1] = 1
    compiled = ag.jit(lambda a: f(a) * 2, strict=True)
    for _ in range(2):
        with pytest.raises(np.linalg.LinAlgError):
            compiled(bad)
        assert_near([compiled(good)], [f(good) * 2])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_matrices_at_the_ends_of_the_range_get_lapacks_results():
    def f(a):
        return xp.linalg.det(a), *xp.linalg.slogdet(a)

    compiled = ag.jit(f, strict=True)
    for diagonal in [1e200, 1e200, 1e-300], [1e-200, 1e-200, 1e40], [1, 0, 2], [1, np.inf, np.nan]:
        a = np.array([np.diag(diagonal), np.eye(3)], float)
        for found, expected in zip(compiled(a), (np.linalg.det(a), *np.linalg.slogdet(a))):
            np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_function_that_draws_is_not_run_twice():
    def f(rng, a):
        return xp.linalg.slogdet(a)[0] + rng.random(2)

    a = np.ones((2, 3, 3))
    found = ag.jit(f, strict=True)(xp.random.default_rng(1), a)
    assert_near([found], [f(xp.random.default_rng(1), a)])


@pytest.mark.parametrize("order", [2, 3])
def test_eigenvalues(order):
    a = np.random.default_rng(0).normal(size=(400, order, order))
    a[0], a[1], a[2], a[3] = 0, np.eye(order), 1e-170, a[3] * 1e170
    assert library_calls(xp.linalg.eigvalsh, a) == ["require"]
    assert_near([ag.jit(xp.linalg.eigvalsh, strict=True)(a)], [np.linalg.eigvalsh(a)], 1e-14)


def test_eigenvectors_keep_numpys_signs():
    a = np.random.default_rng(0).normal(size=(40, 3, 3))
    assert_near(ag.jit(lambda a: tuple(xp.linalg.eigh(a)), strict=True)(a), np.linalg.eigh(a))
