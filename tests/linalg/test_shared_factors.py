"""Sharing one factorisation changes no result, and keeps nothing alive."""

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._ops.linalg import shared_factors
from tests.support import assert_close

xp = ag.namespace(np)
rng = np.random.default_rng(0)
A, B = rng.normal(size=(130, 130)) + 3 * np.eye(130)[::-1], rng.normal(size=(130, 2))


COVARIANCE = A @ A.T + 10 * np.eye(130)
MATRICES = {
    "C": A,
    "F": A.T,
    "strided": np.repeat(A, 2, axis=1)[:, ::2],
    "positive definite": COVARIANCE,
    "indefinite": A + A.T,
    "symmetric but for one entry": COVARIANCE + np.outer(np.eye(130)[7], np.eye(130)[90]),
}


@pytest.mark.parametrize("a", MATRICES.values(), ids=MATRICES)
def test_matches_numpy(a):
    assert_close(shared_factors.solve(a, B), np.linalg.solve(a, B))
    assert_close(shared_factors.solve(a.T, B), np.linalg.solve(a.T, B))
    assert_close(shared_factors.slogdet(a), np.linalg.slogdet(a))
    assert_close(shared_factors.inv(a), np.linalg.inv(a))


def test_a_matrix_changed_in_place_is_factorised_again():
    a = A.copy()
    shared_factors.solve(a, B)
    a[5, 7] += 1
    assert_close(shared_factors.solve(a, B), np.linalg.solve(a, B))
    a[3] = 0
    with pytest.raises(np.linalg.LinAlgError):
        shared_factors.solve(a, B)
    assert shared_factors.slogdet(a) == (0, -np.inf)


@pytest.mark.parametrize("entry", [2.0, 3.0, 5.0, 7.0, 0.3])
def test_a_singular_covariance_is_refused_whichever_way_its_pivot_rounds(entry):
    a = np.eye(130)
    a[-2:, -2:] = entry
    with pytest.raises(np.linalg.LinAlgError):
        shared_factors.solve(a, B)


def test_gradient_and_memory(maybe_jit):
    def f(a):
        a = a * 1.0
        return xp.linalg.slogdet(a)[1] + xp.sum(xp.linalg.solve(a, B))

    inverse = np.linalg.inv(A)
    expected = inverse.T - inverse.T @ np.ones_like(B) @ (inverse @ B).T
    assert_close(maybe_jit(ag.grad(f))(A), expected)
    assert not shared_factors._latest
