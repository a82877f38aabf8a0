"""Repeated eigenvalues and singular values: right, or refused."""

import re

import numpy as np
import pytest

import arraygrad as ag
from arraygrad.linalg import DegenerateSpectrumWarning
from tests.ops.table import complexes, reals
from tests.support import assert_close, numerical_jacobian

np_xp = ag.namespace(np)
WEIGHTS = reals(3, 3, seed=5)
TURN = np.linalg.qr(reals(3, 3))[0]
TIED = TURN @ np.diag([1.0, 1.0, 3.0]) @ TURN.T


def through_eigh(xp, f):
    def loss(a):
        w, v = xp.linalg.eigh(a)
        return xp.sum((v * f(w)) @ v.mT * xp.asarray(WEIGHTS))

    return loss


def exact_gradient(f, a):
    return ag.grad(lambda a: np_xp.sum(np_xp.linalg.matrix_function(a, f) * WEIGHTS))(a)


def test_a_smooth_function_of_tied_vectors_is_right(xp, maybe_jit):
    gradient = maybe_jit(ag.grad(through_eigh(xp, xp.exp)))
    gradient(xp.asarray(TIED + np.diag([0.1, 0.5, 0.2])))
    assert_close(np.asarray(gradient(xp.asarray(TIED))), exact_gradient(np_xp.exp, TIED), 1e-8)


def test_a_vector_that_a_tie_leaves_open_is_refused_at_the_users_line(maybe_jit):
    gradient = maybe_jit(ag.grad(lambda a: np.linalg.eigh(a).eigenvectors[0, 0] ** 2))
    for _ in range(6):
        with pytest.raises(DegenerateSpectrumWarning, match=re.escape(__file__)):
            gradient(TIED)


def test_the_imperative_tape_refuses_tied_vectors(maybe_jit):
    a = np_xp.asarray(TIED, requires_grad=True)
    with pytest.raises(ag.NotDifferentiableError, match=r"ag\.grad"):
        maybe_jit(through_eigh(np_xp, np_xp.exp))(a).backward()


def test_it_is_right_when_the_function_vanishes_on_the_tie():
    found = ag.grad(through_eigh(np_xp, np_xp.log))(np.eye(3))
    assert_close(found, exact_gradient(np_xp.log, np.eye(3)), 1e-8, 1e-10)


def test_forward_mode_and_vmap_are_right_too():
    loss, expected = through_eigh(np_xp, np_xp.exp), exact_gradient(np_xp.exp, TIED)
    assert_close(ag.jvp(loss, (TIED,), (WEIGHTS,))[1], np.sum(expected * WEIGHTS), 1e-8)
    found = ag.vmap(ag.grad(loss))(np.stack([WEIGHTS, TIED]))
    assert_close(found, np.stack([exact_gradient(np_xp.exp, WEIGHTS), expected]), 1e-8)


@pytest.mark.parametrize("name", ["eigh", "eig", "svd"])
def test_a_simple_vector_beside_a_tie_is_right_and_quiet(name):
    def loss(a, xp=np_xp):
        if name == "svd":
            v = xp.linalg.svd(a).U[:, 0]
        else:
            w, vectors = getattr(xp.linalg, name)(a)
            v = vectors[:, int(xp.argmax(xp.real(w)))]
        return xp.real(xp.conj(v) @ WEIGHTS @ v)

    assert_close(ag.grad(loss)(TIED), numerical_jacobian(lambda a: loss(a, np), TIED), atol=1e-8)


@pytest.mark.parametrize("name", ["eigvalsh", "eigvals", "svdvals"])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_symmetric_functions_of_tied_values_are_right_and_quiet(name, mode):
    def loss(a, xp=np_xp):
        return xp.real(xp.sum(xp.exp(getattr(xp.linalg, name)(a))))

    expected = numerical_jacobian(lambda a: loss(a, np), TIED)
    assert_close(ag.jacobian(loss, mode=mode)(TIED), expected, atol=1e-7)


@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e150])
def test_ties_are_judged_relative_to_the_matrix(scale):
    def loss(a):
        return np_xp.sum(np_xp.linalg.eigh(a).eigenvectors ** 2 * WEIGHTS)

    assert_close(ag.grad(loss)(WEIGHTS * scale) * scale, ag.grad(loss)(WEIGHTS))
    with pytest.raises(DegenerateSpectrumWarning):
        ag.grad(loss)(TIED * scale)


def test_a_vanishing_singular_value_ties_with_the_complement():
    def rebuilt(a):
        u, s, vh = np_xp.linalg.svd(a, full_matrices=False)
        return np_xp.sum((u * s) @ vh)

    assert_close(ag.grad(rebuilt)(np.array([[1.0, 0], [0, 0], [0, 0]])), np.ones((3, 2)), 1e-8)
    assert_close(ag.grad(rebuilt)(np.diag([1.0, 0.0])), np.ones((2, 2)))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_only_the_span_of_the_extra_singular_vectors_has_a_derivative(mode, maybe_jit):
    def projector(a):
        extra = np.linalg.svd(a).U[:, 2:]
        return extra @ extra.T

    a = reals(4, 2)
    found = maybe_jit(ag.jacobian(projector, mode=mode))(a)
    assert_close(found, numerical_jacobian(projector, a), atol=1e-8)
    with pytest.raises(DegenerateSpectrumWarning, match="full_matrices"):
        maybe_jit(ag.jacobian(lambda a: np.linalg.svd(a).U[:, -1].sum(), mode=mode))(a)


def test_the_normal_of_a_plane_is_unique():
    def normal(a, xp=np_xp):
        return xp.linalg.svd(a).Vh[-1]

    expected = numerical_jacobian(lambda a: normal(a, np), reals(2, 3))
    assert_close(ag.jacobian(normal, mode="reverse")(reals(2, 3)), expected, atol=1e-8)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_defective_matrix_is_refused(mode):
    jordan = TURN @ np.array([[1.0, 1, 0], [0, 1, 0], [0, 0, 3]]) @ TURN.T
    with pytest.raises(DegenerateSpectrumWarning, match="defective"):
        ag.jacobian(lambda a: np_xp.real(np_xp.linalg.eigvals(a)), mode=mode)(jordan)


def test_a_zero_pivot_leaves_results_that_ignore_the_phase_right():
    a = np.diag([1.0, 2, 4]).astype(complex)
    direction = complexes(3, 3)

    def projector(t, xp=np_xp):
        v = xp.linalg.eigh(a + t * direction).eigenvectors[:, 1]
        return xp.imag(v[:, None] * xp.conj(v))

    expected = numerical_jacobian(lambda t: projector(t, np), 0.0)
    for mode in "forward", "reverse":
        assert_close(ag.jacobian(projector, mode=mode)(np.array(0.0)), expected, atol=1e-8)


def test_the_polar_factor_is_right_at_a_tie():
    def polar(a, xp=np_xp):
        u, _, vh = xp.linalg.svd(a, full_matrices=False)
        return u @ vh

    a = TURN[:, :2]
    for mode in "forward", "reverse":
        found = ag.jacobian(polar, mode=mode)(a)
        assert_close(found, numerical_jacobian(lambda a: polar(a, np), a), atol=1e-8)


def test_depending_on_an_arbitrary_phase_is_refused():
    def loss(a):
        return np_xp.imag(np_xp.linalg.eigh(a).eigenvectors[1, 1])

    with pytest.raises(DegenerateSpectrumWarning, match="phase"):
        ag.grad(loss)(np.diag([1.0, 2, 4]).astype(complex))


@pytest.mark.parametrize("gap", 10.0 ** np.arange(-16, -6))
def test_a_near_tie_is_accurate(gap):
    a = TURN @ np.diag([1.0, 1.0 + gap, 3.0]) @ TURN.T
    found = ag.grad(through_eigh(np_xp, np_xp.exp))(a)
    assert_close(found, exact_gradient(np_xp.exp, a), 0, 1e-8 if gap < 5e-12 else 1e-14 / gap)


@pytest.mark.parametrize(
    ("values", "point"),
    [(np_xp.linalg.eigvalsh, np.zeros((2, 2))), (np_xp.linalg.eigvals, np.eye(2))],
)
def test_a_reverse_hessian_of_tied_values_is_right(values, point):
    def second(a):
        gradient = ag.grad(lambda a: np.sum(values(a) ** 2).real)
        return ag.grad(lambda a: np.sum(gradient(a) * WEIGHTS[:2, :2]))(a)

    # The function is quadratic, so its Hessian is that at any other point.
    assert_close(second(point), second(point + np.diag([1.0, 3.0])), 1e-7, 1e-8)
