import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian
from tests.transforms.bridges.programs import (
    STEPS,
    X,
    energy,
    rounded_straight_through,
    simulate,
)

W = jnp.asarray(X)


def near(found, expected):
    assert_close(found, expected, rtol=2e-4, atol=1e-5)


@pytest.fixture(params=["stepwise", "jax.jit"])
def staged(request):
    return jax.jit if request.param == "jax.jit" else lambda f: f


@pytest.mark.parametrize("name", STEPS)
def test_jax_differentiates_by_our_rules(name):
    step, expected = STEPS[name]
    near(jax.grad(lambda v: step(v).sum())(W), expected)


@pytest.mark.parametrize("name", ["stop_gradient", "custom_jvp in jit", "custom_vjp", "scan"])
def test_so_it_does_while_compiling_and_for_arrays(name):
    step, expected = STEPS[name]
    near(jax.jit(jax.grad(lambda v: step(v).sum()))(W), expected)
    near(jax.grad(lambda v: ag.unwrap(step(ag.namespace(jnp).asarray(v))).sum())(W), expected)


def gradient_of_closure(transform, step):
    return jax.grad(lambda w: transform(lambda c: step(c * w))(jnp.ones((1, 3))).sum())(W)


@pytest.mark.filterwarnings("ignore:jit cannot compile.*JAX is tracing")
@pytest.mark.parametrize("transform", [ag.jit, ag.checkpoint, ag.vmap])
def test_rules_hold_for_what_a_function_closes_over(transform):
    near(gradient_of_closure(transform, lambda x: x * ag.stop_gradient(x)), X)
    if transform is ag.vmap:
        with pytest.raises(ag.NotDifferentiableError, match="as an argument"):
            gradient_of_closure(transform, rounded_straight_through())
    else:
        near(gradient_of_closure(transform, rounded_straight_through()), np.ones(3))


def test_a_numpy_program_under_jaxs_transforms(staged):
    layer, total = ag.to_jax(simulate), ag.to_jax(energy)
    near(staged(layer)(W), simulate(X))
    for jacobian in jax.jacrev, jax.jacfwd:
        near(staged(jacobian(layer))(W), numerical_jacobian(simulate, X))
    gradients = staged(jax.vmap(jax.grad(total)))(jnp.stack([W, 2 * W]))
    near(gradients, [numerical_jacobian(energy, s * X) for s in (1, 2)])
    second = numerical_jacobian(lambda p: numerical_jacobian(energy, p, 1e-4), X, 1e-4)
    near(staged(jax.hessian(total))(W), second)


def test_inside_a_loop_of_jaxs():
    step = ag.to_jax(lambda v: special.erf(v))

    def loop(v):
        return jax.lax.scan(lambda c, _: (step(c), None), v, length=2)[0].sum()

    near(jax.grad(loop)(W), numerical_jacobian(lambda v: special.erf(special.erf(v)).sum(), X))


def test_complex_gradients_follow_jaxs_convention(staged):
    z = jnp.array([1 + 2j, 0.5 - 1j])
    expected = jax.grad(lambda z: jnp.sum(jnp.imag(z**2 * jnp.abs(z))))(z)
    inner = ag.to_jax(lambda z: z**2 * np.abs(z))
    near(staged(jax.grad(lambda z: jnp.sum(jnp.imag(inner(z)))))(z), expected)
    whole = ag.to_jax(lambda z: np.sum(np.imag(z**2 * np.abs(z))))
    near(staged(jax.grad(whole))(z), expected)


def test_nesting_and_integers(staged):
    def f(params, order, label):
        return {"y": params["w"][order] * X, "top": np.argmax(params["w"]), label: 7}

    def loss(params):
        out = ag.to_jax(f)(params, jnp.array([2, 0, 1]), "n")
        return out["y"].sum(), (out["top"], out["n"])

    gradient, aux = staged(jax.grad(loss, has_aux=True))({"w": W})
    near(gradient["w"], X[[1, 2, 0]])
    assert aux == (2, 7)


def test_like_spares_a_trial_on_made_up_arguments():
    def picky(v):
        if v[2] < 2:
            raise ValueError("out of range")
        return v[:2] ** 2

    with pytest.raises(ValueError, match="like="):
        jax.jit(ag.to_jax(picky))(W)
    near(jax.jit(ag.to_jax(picky, like=np.zeros(2, np.float32)))(W), X[:2] ** 2)


def test_a_result_of_another_shape_than_promised_is_an_error():
    with pytest.raises(Exception, match="shape"):
        jax.jit(ag.to_jax(lambda v: v * 2, like=np.zeros(2, np.float32)))(W).block_until_ready()


def test_numpy_constants_mix_with_its_arrays(maybe_jit):
    near(maybe_jit(ag.grad(lambda v: (v * X).sum()))(W), X)
