import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian
from tests.transforms import compositions
from tests.transforms.compositions import check_first_order, check_second_order

xp = ag.namespace(np)
X = np.array([0.3, -0.8, 1.2, 0.5, 0.9])


def plain(f, min_bytes=0):
    return f


def nested_arguments(x, checkpoint):
    def block(state, scale, *, label):
        u = xp.sin(state["u"]) * scale
        return {"u": u, "parts": (xp.sum(u * state["v"]), label), "same": state["v"]}

    out = checkpoint(block)({"u": x, "v": x**2}, 2.0, label="text")
    assert out["parts"][1] == "text"
    return xp.sum(out["u"] * out["same"]) + out["parts"][0]


def closures_that_are_rebound(x, checkpoint):
    u = xp.ones(5)
    for k in range(3):
        w = x * (k + 1)
        u = checkpoint(lambda u: xp.sin(u * w + x[k]))(u)  # noqa: B023
    return xp.sum(u)


def checkpoints_inside_checkpoints(x, checkpoint):
    inner = checkpoint(lambda u: xp.tanh(u) * x, min_bytes=16)
    middle = checkpoint(lambda u: inner(xp.cos(inner(u))))
    return xp.sum(checkpoint(lambda u: middle(middle(u) + u))(x))


def writes(x, checkpoint):
    log = xp.zeros(3)

    def block(u, k):
        flux = xp.zeros(5)
        flux[0] = 1.0
        flux[1:] = u[1:] - u[:-1]
        u[1:-1] += 0.1 * xp.sin(flux[1:-1])
        u[k] = u[k] * flux[0] * u[4]
        log[k] = u[2] ** 2

    u = x * 1.0
    for k in range(3):
        checkpoint(block)(u, k)
    return xp.sum(u**2) + xp.sum(log)


def inputs_that_change_afterwards(x, checkpoint):
    u, weights = x * 1.0, xp.asarray(np.arange(5.0))
    u[0] = x[1] * 2
    y = checkpoint(lambda: xp.sin(u[0]) * u[1] * xp.sum(xp.cos(weights) * x))()
    u[0], u[1] = x[3], x[4]
    weights[...] = 7.0
    return y * xp.sum(u)


def small_results_are_kept(x, checkpoint):
    def block(u):
        norm = xp.sqrt(xp.sum(u**2) + 1.0)
        return xp.sin(xp.where(u > 0, u, 2 * u) / norm) * xp.exp(norm - 2.0)

    return xp.sum(checkpoint(block, min_bytes=16)(checkpoint(block, min_bytes=10**6)(x)))


def several_results_and_an_inner_gradient(x, checkpoint):
    def block(u):
        force = ag.grad(lambda q: xp.sum(xp.cos(q * x)))(u)
        return xp.linalg.slogdet(xp.eye(5) * 3 + u[:, None] * force)[1]

    return checkpoint(block)(x)


PROGRAMS = [
    nested_arguments,
    closures_that_are_rebound,
    checkpoints_inside_checkpoints,
    writes,
    inputs_that_change_afterwards,
    small_results_are_kept,
    several_results_and_an_inner_gradient,
]


def _pair(program):
    return lambda x: program(x, ag.checkpoint), lambda x: program(xp.asarray(x), plain)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("name", ["grad", "imperative", "jit(grad)", "grad(jit)", "grad(vmap)"])
def test_programs_keep_their_gradient(program, name):
    check_first_order(name, *_pair(program), X)


@pytest.mark.parametrize("name", compositions.FIRST_ORDER)
def test_nests_with_every_transform(name):
    check_first_order(name, *_pair(checkpoints_inside_checkpoints), X)


@pytest.mark.parametrize("name", compositions.SECOND_ORDER)
@pytest.mark.parametrize("program", [closures_that_are_rebound, writes])
def test_second_derivatives(program, name):
    check_second_order(name, *_pair(program), X)


def test_every_back_end(xp, maybe_jit):
    def loss(x, checkpoint):
        def block(u):
            v = xp.zeros_like(u)
            v[1:] = xp.sin(u[:-1])
            v[0] = u[1] * u[2]
            return v * x

        return xp.sum(checkpoint(block)(checkpoint(block)(x)))

    found = maybe_jit(ag.grad(lambda x: loss(x, ag.checkpoint)))(xp.asarray(X))
    assert_close(found, numerical_jacobian(lambda x: loss(xp.asarray(x), plain), X), 1e-6)


def test_the_function_runs_once_and_may_branch_and_leak_values():
    leaked = []

    def block(u):
        leaked.append(xp.sin(u))
        return leaked[-1] ** 2 if u[0] > 0 else u

    found = ag.grad(lambda x: xp.sum(ag.checkpoint(block)(x) + leaked[0]))(X)
    assert_close(found, np.sin(2 * X) + np.cos(X))
    assert len(leaked) == 1


@pytest.mark.parametrize("source", [np.random.default_rng, xp.random.default_rng])
def test_the_recomputation_sees_the_same_draws(source):
    rng, twin = source(3), source(3)
    found = ag.grad(lambda x: xp.sum(ag.checkpoint(lambda u: xp.sin(u * rng.normal(size=5)))(x)))(X)
    noise = np.asarray(twin.normal(size=5))
    assert_close(found, noise * np.cos(X * noise))
    assert_close(rng.normal(size=2), twin.normal(size=2))


def test_a_constant_that_is_changed_behind_our_back_is_not_recomputed():
    def block(u):
        weights = xp.ones(20_000) * 2
        np.asarray(weights)[12_345] = 5.0
        return xp.sum(u * weights)

    found = ag.grad(ag.checkpoint(block))(np.ones(20_000))
    assert found[12_345] == 5.0 and found[0] == 2.0


def test_a_pullback_can_be_called_again():
    pullback = ag.vjp(ag.checkpoint(lambda u: xp.sin(xp.sin(u))), X)[1]
    for weight in 1.0, 2.0:
        assert_close(pullback(np.full(5, weight))[0], weight * np.cos(np.sin(X)) * np.cos(X))


def test_intermediates_of_the_imperative_tape():
    def block(u):
        hidden = u**2
        energy = xp.sum(hidden**2)
        return hidden, energy

    def with_force(u):
        hidden, energy = block(u)
        return xp.sum(ag.gradients(energy, hidden) * hidden)

    w = xp.asarray(X, requires_grad=True)
    hidden, energy = ag.checkpoint(block)(w)
    assert_close(ag.gradients(energy + xp.sum(hidden), hidden), 2 * X**2 + 1)
    assert_close(ag.gradients(ag.checkpoint(with_force)(w), w), 4 * X**3)


def test_a_write_under_no_grad_inside():
    def block(u):
        v = u * 3
        with ag.no_grad():
            v[0] = 10.0
        return xp.sum(v * v)

    w = xp.asarray(X, requires_grad=True)
    assert_close(ag.gradients(ag.checkpoint(block)(w), w), ag.gradients(block(w), w))


def test_raw_in_raw_out():
    assert type(ag.checkpoint(xp.sin)(X)) is np.ndarray
    assert type(ag.checkpoint(xp.sin)(xp.asarray(X))) is ag.Array


def test_an_error_inside_leaves_later_calls_intact():
    with pytest.raises(ZeroDivisionError):
        ag.grad(ag.checkpoint(lambda u: xp.sum(xp.sin(u)) + 1 / 0))(X)
    assert_close(ag.grad(lambda u: xp.sum(xp.sin(u)))(X), np.cos(X))
    with pytest.raises(ValueError, match="min_bytes"):
        ag.checkpoint(xp.sin, min_bytes=-1)
