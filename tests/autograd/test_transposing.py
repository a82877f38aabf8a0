"""A rule that is not linear serves its own mode, and is never linearised in silence."""

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

xp = ag.namespace(np)
X = np.array([0.3, -0.8, 1.2])
A = np.linspace(-4.0, 5.0, 24).reshape(8, 3)


def without_derivatives(t):
    with ag.no_grad():
        return 2 * t


NONLINEAR = {
    "clip": lambda t: xp.clip(t, -0.5, 0.5),
    "normalise": lambda t: t / (1 + xp.linalg.vector_norm(t)),
    "square": lambda t: t * t,
    "mask": lambda t: xp.where(t > 0, t, 0.0),
    "eigenvalues": lambda t: xp.linalg.eigvalsh(t * np.tri(3)),
    "decomposition": lambda t: xp.linalg.svd(t * np.tri(3))[1],
    "shift": lambda t: t + 1,
    "compiled": ag.jit(lambda t: xp.tanh(t)),
    "stopped": ag.stop_gradient,
    "no_grad": without_derivatives,
}
AROUND = {
    "eager": lambda f: f,
    "jit": ag.jit,
    "vmap": lambda f: lambda x: ag.vmap(f)(x[None])[0],
}


def with_backward(rule):
    same = ag.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, g: (rule(g),))
    return same


def with_forward(rule):
    same = ag.custom_jvp(lambda x: x)
    same.defjvp(lambda primals, tangents: (primals[0], rule(tangents[0])))
    return same


@pytest.mark.parametrize("around", AROUND)
@pytest.mark.parametrize("rule", NONLINEAR)
def test_the_other_mode_is_refused(rule, around):
    backward, forward = with_backward(NONLINEAR[rule]), with_forward(NONLINEAR[rule])
    with pytest.raises(ag.NotDifferentiableError, match="not linear"):
        AROUND[around](lambda x: ag.jvp(backward, (x,), (x,))[1])(X)
    with pytest.raises(ag.NotDifferentiableError, match="not linear"):
        AROUND[around](ag.grad(lambda x: xp.sum(forward(x))))(X)


def test_a_term_without_a_tangent_is_refused():
    with pytest.raises(ag.NotDifferentiableError, match="does not depend"):
        ag.grad(lambda x: xp.sum(with_forward(lambda t: t + X)(x)))(X)


@pytest.mark.parametrize("around", AROUND)
def test_linear_rules_serve_both_modes(around):
    def rule(t):
        out = xp.zeros(3)
        out[1:] = xp.diff(t) / 2
        return xp.where(xp.isfinite(t), out, 0.0) - xp.mean(t) + xp.linalg.solve(A.T @ A + 1, t)

    matrix = np.array([ag.unwrap(rule(xp.asarray(unit))) for unit in np.eye(3)])
    pushed = AROUND[around](lambda x: ag.jvp(with_backward(rule), (x,), (x,))[1])(X)
    assert_close(pushed, matrix @ X)
    pulled = AROUND[around](ag.grad(lambda x: xp.sum(X * with_forward(rule)(x))))(X)
    assert_close(pulled, matrix @ X)


def hooked(x):
    y = x + 0
    y.register_hook(NONLINEAR["clip"])
    return y


@pytest.mark.parametrize("around", ["eager", "jit"])
@pytest.mark.parametrize("rule", [*NONLINEAR, "hook", "opaque", "inside jit", "inside scan"])
def test_a_tall_jacobian_is_that_of_reverse_mode(rule, around):
    clipped = with_backward(NONLINEAR["clip"])
    special = {
        "hook": hooked,
        "opaque": with_backward(lambda g: np.clip(np.asarray(g), -0.5, 0.5)),
        "inside jit": ag.jit(clipped),
        "inside scan": lambda x: ag.scan(lambda c, _: (clipped(c), None), x, length=3)[0],
    }
    inner = special.get(rule) or with_backward(NONLINEAR[rule])
    rows = [np.asarray(NONLINEAR.get(rule, NONLINEAR["clip"])(xp.asarray(row))) for row in A]
    assert_close(AROUND[around](ag.jacobian(lambda x: A @ (inner(x) + x)))(X), rows + A)


@pytest.mark.parametrize("inner", [lambda f: f, ag.jit])
def test_a_tall_jacobian_of_linear_algebra_goes_by_columns(inner):
    times, matrix = np.linspace(0.0, 1.0, 300_000), A.T @ A  # By rows it would need 720 GB.

    def model(p):
        vectors = xp.linalg.eigh(matrix + p * xp.eye(3))[1]
        return times * (xp.linalg.solve(p * xp.eye(3), X)[0] + xp.sum(vectors**2))

    assert_close(ag.jacobian(inner(model))(2.0), times * -X[0] / 4)


def test_a_tall_jacobian_refuses_the_vectors_of_a_tie():
    with pytest.raises(ag.NotDifferentiableError, match="repeated"):
        ag.jacobian(lambda p: xp.linalg.eigh(xp.eye(3) + p)[1])(0.0)
