"""Singular matrices, extreme scales and discarded members of a stack."""

import itertools

import mpmath
import numpy as np
import pytest
import scipy.linalg

import arraygrad as ag
from tests.ops.table import complexes, reals
from tests.support import assert_close, numerical_jacobian

xp = ag.namespace(np)
la = xp.linalg
REGULAR = reals(3, 3) / 2 + np.diag([3.0, 5, 8])


def leibniz(a):
    """The determinant as a polynomial, whose derivatives need no linear algebra."""
    result = 0
    for order in itertools.permutations(range(len(a))):
        term = round(np.linalg.det(np.eye(len(a))[list(order)]))
        for row, column in enumerate(order):
            term = term * a[row, column]
        result = result + term
    return result


@pytest.mark.parametrize("rank", range(5))
def test_three_derivatives_of_det_at_every_rank(rank):
    a = reals(4, rank) @ reals(rank, 4, seed=1)
    found, expected = la.det, leibniz
    for seed in range(3):
        assert_close(ag.grad(found)(a), ag.grad(expected)(a), 1e-10, 1e-11)
        found, expected = (
            lambda a, f=f, seed=seed: xp.sum(ag.grad(f)(a) * reals(4, 4, seed=seed))
            for f in (found, expected)
        )


@pytest.mark.parametrize(
    "a",
    [
        np.diag([1e200, 1e200]),
        np.diag([1e-200, 1e-200]),
        np.diag([1e150, 1.0, 1e-150]),
        REGULAR * [[1e100], [1], [1e-100]],
        REGULAR * [1e-80, 1e80, 0],
        REGULAR * [[1e-100], [1e-100], [0]],
    ],
)
def test_cofactors_are_accurate_where_the_determinant_is_out_of_range(a):
    with np.errstate(all="ignore"):
        assert_close(ag.grad(la.det)(a), ag.grad(leibniz)(a), 1e-11, 0)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("order", [2, 1, 3, 0.5, -1, np.inf])
def test_vector_norms_neither_overflow_nor_underflow(scale, order):
    x = np.array([3.0, -4.0, 1.0])
    value, gradient = ag.value_and_grad(lambda x: la.vector_norm(x, ord=order))(x * scale)
    assert_close(value / scale, np.linalg.norm(x, order))
    assert_close(gradient, numerical_jacobian(lambda x: np.linalg.norm(x, order), x))


def test_the_euclidean_norm_at_the_ends_of_the_range(xp, maybe_jit):
    rows = [[3e200, 4e200], [3e-200, 4e-200], [0, 0], [1e308, 0], [np.inf, 1], [np.nan, 1]]
    found = maybe_jit(lambda x: xp.linalg.vector_norm(x, axis=1))(xp.asarray(rows))
    assert_close(found, [5e200, 5e-200, 0, 1e308, np.inf, np.nan], 1e-15, 0)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(
    ("norm", "order"),
    [
        *((la.vector_norm, p) for p in (0, 0.5, 1, 2, 3, -1, np.inf, -np.inf)),
        *((la.matrix_norm, p) for p in ("fro", "nuc", 1, -1, 2, -2, np.inf)),
    ],
)
def test_every_norm_has_slope_zero_at_zero(norm, order, mode):
    zeros = np.zeros((2, 3))
    assert norm(zeros, ord=order) == 0
    assert_close(ag.jacobian(lambda x: norm(x, ord=order), mode=mode)(zeros), zeros, 0, 0)


def test_a_zero_entry_has_slope_zero_in_a_norm_of_low_order():
    assert_close(ag.grad(lambda x: la.vector_norm(x, ord=0.5))(np.array([0.0, 4.0])), [0, 1])


@pytest.mark.parametrize("scale", [1e-120, 1e120])
@pytest.mark.parametrize(
    ("f", "degree"),
    [
        (la.inv, -1),
        (la.pinv, -1),
        (lambda a: la.pinv(a[:, :2], rtol=0.9), -1),
        (la.cholesky, 0.5),
        (lambda a: la.qr(a[:, :1], mode="complete").Q, 0),
        (lambda a: la.svd(a[:2]).Vh, 0),
        (lambda a: xp.real(la.eig(a).eigenvectors) ** 2, 0),
        (lambda a: la.matrix_function(a, xp.sqrt), 0.5),
    ],
)
def test_derivatives_scale_with_the_matrix(f, degree, scale):
    for mode in "forward", "reverse":
        jacobian = ag.jacobian(f, mode=mode)
        assert_close(jacobian(REGULAR * scale) / scale ** (degree - 1), jacobian(REGULAR))


@pytest.mark.parametrize(
    ("f", "bad"),
    [
        (lambda a: la.slogdet(a).logabsdet, 0.0),
        (lambda a: la.qr(a).R, 0.0),
        (lambda a: la.svd(a).U, 0.0),
        (lambda a: xp.real(la.eig(a).eigenvectors), 1.0),
        (lambda a: la.matrix_function(a, xp.sqrt), 0.0),
        (lambda a: la.vector_norm(a, axis=(-1, -2)), np.nan),
        (lambda a: la.solve(a, np.ones(3)), np.nan),
        (lambda a: la.solve_triangular(a, np.ones(3)), np.nan),
        (lambda a: la.qr(a).Q, np.nan),
        (la.cholesky, np.nan),
        (la.inv, np.nan),
        (la.det, np.nan),
        (la.expm, np.nan),
    ],
)
def test_a_discarded_member_of_a_stack_gets_zero(f, bad):
    stack = np.stack([REGULAR, np.triu(np.full((3, 3), bad)) if bad == 1 else np.full((3, 3), bad)])
    with np.errstate(all="ignore"):
        found = ag.grad(lambda a: xp.sum(f(a)[0] ** 3))(stack)
    assert_close(found[0], ag.grad(lambda a: xp.sum(f(a) ** 3))(REGULAR))
    assert_close(found[1], np.zeros((3, 3)), 0, 0)


def test_a_guarded_log_determinant(xp, maybe_jit):
    def loss(a):
        sign, logarithm = xp.linalg.slogdet(a)
        return xp.sum(xp.where(sign == 0, 0.0, logarithm))

    found = maybe_jit(ag.grad(loss))(xp.asarray(np.stack([REGULAR, np.ones((3, 3))])))
    assert_close(found, [np.linalg.inv(REGULAR).T, np.zeros((3, 3))])


def test_the_complement_in_qr_where_no_reflection_is_needed():
    def projector(a, xp=xp):
        extra = xp.linalg.qr(a, mode="complete").Q[:, 2:]
        return extra @ extra.T

    for a in np.eye(4, 2), np.array([[2.0, 1], [0, 3], [0, 1], [0, 2]]):
        expected = numerical_jacobian(lambda a: projector(a, np), a)
        for mode in "forward", "reverse":
            assert_close(ag.jacobian(projector, mode=mode)(a), expected, atol=1e-8)


@pytest.mark.parametrize("shape", [(6, 5), (30, 4), (4, 30), (40, 41)])
def test_phases_follow_each_of_lapacks_paths(shape):
    a, direction = complexes(*shape), complexes(*shape, seed=1)
    for f in (
        lambda xp, a: xp.linalg.svd(a, full_matrices=False).U,
        lambda xp, a: xp.linalg.eigh(a[: min(shape), : min(shape)]).eigenvectors,
        lambda xp, a: xp.linalg.qr(a, mode="complete").Q,
    ):
        expected = numerical_jacobian(lambda t, f=f: f(np, a + t * direction), 0.0)
        assert_close(ag.jvp(lambda a, f=f: f(xp, a), (a,), (direction,))[1], expected, 1e-5, 1e-6)


@pytest.mark.parametrize("lower", [False, True])
def test_a_large_triangular_system(xp, lower):
    a, b = reals(150, 150) + 30 * np.eye(150), reals(150, 2)
    expected = scipy.linalg.solve_triangular(a, b, lower=lower)
    a[np.triu_indices(150, 1) if lower else np.tril_indices(150, -1)] = np.nan
    assert_close(xp.linalg.solve_triangular(xp.asarray(a), xp.asarray(b), lower=lower), expected)


def test_the_derivative_of_a_tall_pinv_forms_no_huge_square():
    a = reals(100_000, 2)
    gradient = ag.grad(lambda a: xp.sum(la.pinv(a, rtol=1e-9) ** 2))(a)
    assert_close(gradient, -2 * a @ np.linalg.matrix_power(a.T @ a, -2), 1e-7, 1e-20)


@pytest.mark.parametrize("outer", ["forward", "reverse"])
@pytest.mark.parametrize("inner", ["forward", "reverse"])
def test_the_pinv_of_an_ill_conditioned_regular_matrix_has_the_hessian_of_inv(outer, inner):
    hilbert = 1 / (np.arange(5.0)[:, None] + np.arange(1.0, 6.0))
    inverse = np.rint(np.linalg.inv(hilbert))
    half = np.einsum("i,jk,l->ijkl", inverse[0], inverse, inverse[0])
    gradient = ag.jacobian(lambda a: np.linalg.pinv(a)[0, 0], mode=inner)
    found = ag.jacobian(gradient, mode=outer)(hilbert)
    assert_close(found, half + half.transpose(2, 3, 0, 1), rtol=1e-8)


@pytest.mark.parametrize("outer", ["forward", "reverse"])
@pytest.mark.parametrize("inner", ["forward", "reverse"])
def test_the_curvature_of_an_ill_conditioned_fit(outer, inner):
    nodes = np.linspace(1, 2, 12)
    a, b, change = np.vander(nodes, 6), np.sin(3 * nodes), np.sin(np.arange(72.0) ** 2)
    change = change.reshape(a.shape)

    def exact(step):
        moved = mpmath.matrix(a.tolist()) + step * mpmath.matrix(change.tolist())
        return mpmath.lu_solve(moved.T * moved, moved.T * mpmath.matrix(b.tolist()))[0]

    with mpmath.workdps(60):
        expected = float(mpmath.diff(exact, 0, 2))
    slope = ag.jacobian(lambda step: np.linalg.lstsq(a + step * change, b)[0][0], mode=inner)
    assert_close(ag.jacobian(slope, mode=outer)(0.0), expected, rtol=1e-5)
