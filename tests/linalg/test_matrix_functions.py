"""`matrix_function` and `expm`, against SciPy and mpmath."""

import sys

import mpmath
import numpy as np
import pytest
import scipy.linalg

import arraygrad as ag
from tests.ops.table import complexes, reals
from tests.support import assert_close

xp = ag.namespace(np)
TURN = np.linalg.qr(reals(3, 3))[0]
DIRECTION = reals(3, 3, seed=1) + reals(3, 3, seed=1).T
GAPS = [0.0, 1e-15, 1e-12, 1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 0.3]


def with_eigenvalues(*values):
    a = (TURN * values) @ TURN.T
    return (a + a.T) / 2


def exact_derivative(f, a, direction, order):
    with mpmath.workdps(120):
        step, result = mpmath.mpf(10) ** -25, mpmath.zeros(3)
        for k in range(order + 1):
            w, v = mpmath.eigsy(mpmath.matrix(a) + k * step * mpmath.matrix(direction))
            weight = (-1) ** (order - k) * mpmath.binomial(order, k) / step**order
            result += weight * v * mpmath.diag([f(x) for x in w]) * v.T
        return np.array(result.tolist(), dtype=float)


def derivative(f, direction, order):
    if not order:
        return f
    return lambda a: ag.jvp(derivative(f, direction, order - 1), (a,), (direction,))[1]


def assert_accurate(found, expected, tolerance):
    assert np.abs(np.asarray(found) - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize(("order", "tolerance"), [(1, 1e-12), (2, 1e-9), (3, 1e-6)])
def test_derivatives_hold_as_eigenvalues_meet(gap, order, tolerance):
    a = with_eigenvalues(1, 1 + gap, 1 + 3 * gap if order == 2 else 3)
    found = derivative(lambda a: xp.linalg.matrix_function(a, xp.log), DIRECTION, order)(a)
    assert_accurate(found, exact_derivative(mpmath.log, a, DIRECTION, order), tolerance)


@pytest.mark.parametrize(
    ("f", "exact", "eigenvalues"),
    [
        (xp.log, mpmath.log, (1e-9, 2e-9, 1)),
        (xp.sqrt, mpmath.sqrt, (1e8, 1e8 + 1e-3, 3e8)),
        (xp.exp, mpmath.exp, (1e-13, 2e-13, 1e-9)),
        (lambda w: xp.exp(w) - 1, mpmath.expm1, (1e-13, 2e-13, 1e-9)),
        (lambda w: xp.sin(1e4 * w), lambda w: mpmath.sin(1e4 * w), (1, 1.0001, 1.00010001)),
        (xp.sign, mpmath.sign, (-1e-7, 1e-7, 1)),
        (lambda w: xp.maximum(w, 0), lambda w: max(w, 0), (-1e-7, 3e-7, 1)),
    ],
)
def test_closeness_depends_on_the_function(f, exact, eigenvalues):
    a = np.diag(np.array(eigenvalues, float))
    found = derivative(lambda a: xp.linalg.matrix_function(a, f), DIRECTION, 1)(a)
    assert_accurate(found, exact_derivative(exact, a, DIRECTION, 1), 1e-10)


def _loss(a):
    return xp.sum(xp.linalg.matrix_function((a + a.T) / 2, xp.exp) * DIRECTION)


def _same_loss(a):
    return xp.sum(xp.linalg.expm((a + a.T) / 2) * DIRECTION)


@pytest.mark.parametrize(
    "transform",
    [
        ag.grad,
        ag.hessian,
        lambda f: ag.grad(ag.jit(f, strict=True)),
        lambda f: ag.hessian(ag.jit(f, strict=True)),
        lambda f: ag.jacobian(ag.jit(ag.grad(f), strict=True)),
        lambda f: ag.hessian(ag.checkpoint(f)),
        lambda f: ag.grad(
            lambda a: ag.scan(lambda c, _: (c * f(c) / 50, None), a, length=2)[0][0, 1]
        ),
    ],
)
def test_transforms_in_any_order(transform):
    a = with_eigenvalues(1, 1, 2)
    assert_close(transform(_loss)(a), transform(_same_loss)(a))


def test_a_compiled_function_has_higher_orders_at_a_tie():
    found = derivative(ag.jit(_loss, strict=True), DIRECTION, 3)(np.eye(3))
    assert_close(found, derivative(_same_loss, DIRECTION, 3)(np.eye(3)))


def test_an_infinite_slope_leaves_the_value_alone():
    a = np.diag([0.0, 0.0, 4.0])
    value, _ = ag.vjp(lambda a: xp.linalg.matrix_function(a, xp.sqrt), a)
    assert_close(value, np.diag([0.0, 0.0, 2.0]))


def test_the_function_must_be_elementwise():
    with pytest.raises(ValueError, match="elementwise"):
        xp.linalg.matrix_function(np.eye(2), xp.sum)


@pytest.mark.parametrize(
    "a",
    [
        np.zeros((3, 3)),
        reals(3, 3) * 1e-20,
        np.stack([reals(3, 3) * 0.1, reals(3, 3) * 40]),
        complexes(4, 4) * 5,
        np.array([[1.0, 1e8], [0, -1]]),
        (reals(3, 3) * 3).astype(np.float32),
    ],
)
def test_expm_without_scipy(a, monkeypatch):
    expected = scipy.linalg.expm(a)
    monkeypatch.setitem(sys.modules, "scipy.linalg", None)
    found = np.asarray(xp.linalg.expm(a))
    assert found.dtype == a.dtype
    np.testing.assert_allclose(found, expected, rtol=2000 * np.finfo(a.dtype).eps, atol=1e-300)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_the_derivative_of_expm_is_linear_at_any_scale(size):
    expected = scipy.linalg.expm_frechet(TURN, DIRECTION)[1]
    assert_close(ag.jvp(xp.linalg.expm, (TURN,), (DIRECTION * size,))[1] / size, expected, 1e-13, 0)


def test_expm_squares_as_often_as_each_call_needs_under_jax():
    jax_xp = ag.namespace(pytest.importorskip("jax.numpy"))
    compiled = ag.jit(jax_xp.linalg.expm, strict=True)
    for a in TURN, (TURN - TURN.T) * 300:
        assert_close(compiled(jax_xp.asarray(a)), scipy.linalg.expm(a))
