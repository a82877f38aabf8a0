"""Errors, views and devices of `linalg`."""

import numpy as np
import pytest

import arraygrad as ag
from tests.ops.table import reals
from tests.support import assert_close

la = ag.namespace(np).linalg


@pytest.mark.parametrize(
    "fail",
    [
        lambda la, a: la.inv(a),
        lambda la, a: la.solve(a, a),
        lambda la, a: la.cholesky(-a),
        lambda la, a: la.matrix_power(a, -1),
        lambda la, a: la.solve_triangular(a * 0, a),
        lambda la, a: la.svd(a * np.nan),
        lambda la, a: la.eig(a * np.nan),
    ],
)
def test_a_failed_factorisation_raises_numpys_error(xp, fail):
    with pytest.raises(np.linalg.LinAlgError):
        fail(xp.linalg, xp.ones((3, 3)))


def test_a_compiled_factorisation_raises_and_works_afterwards():
    compiled = ag.jit(la.cholesky, strict=True)
    with pytest.raises(np.linalg.LinAlgError):
        compiled(-np.eye(2))
    assert_close(compiled(4 * np.eye(2)), 2 * np.eye(2))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: la.det(np.ones((2, 3))), np.linalg.LinAlgError, "square"),
        (lambda: la.svd(np.ones(3)), np.linalg.LinAlgError, "matrix"),
        (lambda: la.qr(np.eye(2), mode="r"), ValueError, "'reduced' or 'complete'"),
        (lambda: la.solve(np.eye(2), np.ones(3)), ValueError, "length 2"),
        (lambda: la.cross(np.ones(2), np.ones(2)), ValueError, "length 3"),
        (lambda: la.outer(np.eye(2), np.ones(2)), ValueError, "two vectors"),
        (lambda: la.matrix_power(np.eye(2), 0.5), TypeError, "integer"),
        (lambda: la.matrix_norm(np.eye(2), ord=3), ValueError, "'nuc'"),
        (lambda: la.vector_norm(np.ones(2), ord="fro"), ValueError, "number"),
        (lambda: la.norm(np.ones((2, 2, 2)), 2), ValueError, "one axis or two"),
        (lambda: la.pinv(np.eye(2), rtol=np.ones(3)), ValueError, "tolerance"),
        (lambda: la.cho_solve(np.eye(2), np.ones(2)), TypeError, "pair"),
        (lambda: la.solve_triangular(np.eye(2), np.ones(2), "H"), ValueError, "trans"),
    ],
)
def test_bad_input_names_the_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("transpose", [False, True])
def test_diagonal_is_a_read_only_view(xp, transpose):
    x = xp.asarray([[1.0, 2.0], [3.0, 4.0]])
    diagonal = xp.linalg.diagonal(x.T if transpose else x)
    x[1, 1] = 9.0
    assert_close(diagonal, [1, 9])
    with pytest.raises(ValueError, match="read-only"):
        diagonal[0] = 0.0


@pytest.mark.parametrize(
    "f",
    [
        lambda a: la.matrix_power(a, 1),
        lambda a: la.matrix_power(a, 0),
        lambda a: la.cholesky(a, upper=True),
        lambda a: la.solve_triangular(a, a),
        la.pinv,
        la.expm,
    ],
)
def test_results_are_new_and_writable(f):
    a = np.stack([np.eye(2)] * 2)
    result = f(a)
    result[0] = 7.0
    assert_close(a, [np.eye(2)] * 2)
    assert np.asarray(result[1]).max() < 7


@pytest.mark.parametrize("a", [reals(4, 2), np.ones((4, 2)), reals(2, 4)])
def test_lstsq_returns_what_numpy_does(a):
    b = reals(len(a))
    for found, expected in zip(la.lstsq(a, b), np.linalg.lstsq(a, b), strict=True):
        assert_close(found, expected)


def test_rules_keep_to_the_device_of_their_operands():
    strict = pytest.importorskip("array_api_strict")
    xp = ag.namespace(strict)
    host = reals(3, 3) + 6 * np.eye(3)

    def loss(a):
        factors = [*la.qr(a[:, :1], mode="complete"), *la.svd(a), *la.eigh(a), la.cholesky(a)]
        others = [la.det(a), la.expm(a), la.pinv(a, rtol=1e-3), la.matrix_function(a, xp.sqrt)]
        return sum(xp.sum(x) for x in [*factors, *others, xp.real(la.eigvals(a))])

    a = xp.asarray(host, device=strict.Device("device1"))
    gradient = ag.grad(loss)(a)
    assert gradient.device == a.device
    assert_close(gradient.to_device("cpu"), ag.grad(loss)(host))


@pytest.mark.parametrize("rcond", [-1.0, 0.5])
def test_a_tolerance_may_be_an_input_of_jit(rcond):
    a, b = np.diag([4.0, 1.0, 0.0]), np.ones(3)
    found = ag.jit(lambda a, rcond: la.lstsq(a, b, rcond)[0], strict=True)(a, rcond)
    assert_close(found, np.linalg.lstsq(a, b, rcond)[0])


def test_an_order_that_is_an_input_of_jit_falls_back():
    with pytest.warns(ag.JitFallbackWarning):
        assert ag.jit(lambda x, p: la.vector_norm(x, ord=p))(np.ones(3), 1.0) == 3


def test_right_hand_sides_share_one_factorisation(monkeypatch):
    from arraygrad._ops.linalg.lu import solve

    a, b, factorised = reals(3, 3), reals(4, 5, 3, 2), []
    monkeypatch.setattr(solve, "eager", lambda a, b: factorised.append(a) or np.linalg.solve(a, b))
    assert_close(ag.vmap(lambda b: la.solve(a, b))(b), np.linalg.solve(a, b))
    assert [matrix.shape for matrix in factorised] == [(3, 3)]
