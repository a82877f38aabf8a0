"""The arguments, results and conventions of grad, vjp, jvp, jacobian and their kin."""

import collections
import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian

nx = ag.namespace(np)
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Parameters:
    scale: float
    parts: dict


def rosenbrock(x):
    return nx.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_raw_in_raw_out(xp):
    def f(x):
        return xp.sum(x * x)

    for x in (xp.ones(2), ag.unwrap(xp.ones(2))):
        results = [
            ag.value_and_grad(f)(x)[1],
            *ag.vjp(xp.sin, x)[1](x),
            *ag.jvp(xp.sin, (x,), (x,)),
            ag.hessian(f)(x),
            ag.hvp(f, x, x),
            ag.vmap(f)(x),
        ]
        assert {type(result) for result in results} == {type(x)}


def test_scipy_optimisers_take_the_transforms_as_they_are(maybe_jit):
    fit = scipy.optimize.minimize(
        maybe_jit(ag.value_and_grad(rosenbrock)),
        np.zeros(4),
        jac=True,
        hessp=maybe_jit(lambda x, v: ag.hvp(rosenbrock, x, v)),
        method="trust-ncg",
    )
    assert_close(fit.x, np.ones(4), rtol=1e-4)


def test_against_scipy_s_closed_forms(maybe_jit):
    x = np.linspace(-1, 2, 5)
    assert_close(maybe_jit(ag.grad(rosenbrock))(x), scipy.optimize.rosen_der(x))
    assert_close(maybe_jit(ag.hessian(rosenbrock))(x), scipy.optimize.rosen_hess(x))


def test_gradients_are_nested_like_their_arguments(xp, maybe_jit):
    def f(p, label, q):
        loss = p.scale * xp.sum(p.parts["b"].first * p.parts["a"][0]) * q[0]
        return loss, {"label": label, "twice": 2 * loss}

    p = Parameters(2.0, {"b": Pair(xp.ones(2) * 3, xp.ones(1)), "a": [xp.ones(2), None]})
    (value, aux), (dp, dq) = maybe_jit(ag.value_and_grad(f, (0, 2), has_aux=True))(p, "fit", (1.0,))
    assert (type(dp), type(dp.parts["b"]), list(dp.parts)) == (Parameters, Pair, ["b", "a"])
    assert aux["label"] == "fit" and dp.parts["a"][1] is None
    for found, expected in [(value, 12), (aux["twice"], 24), (dp.scale, 6), (dq[0], 12)]:
        assert_close(found, expected)
    assert_close([dp.parts["b"].first, dp.parts["a"][0]], [[2, 2], [6, 6]])
    assert_close(dp.parts["b"].second, [0.0])


def test_a_gradient_has_the_dtype_and_shape_of_its_input(xp, maybe_jit):
    a, b = xp.ones((2, 1), dtype=xp.float32), xp.ones(3, dtype=xp.float64)
    gradients = maybe_jit(ag.grad(lambda a, b: xp.sum(a * b), (0, 1)))(a, b)
    assert [(g.shape, g.dtype) for g in gradients] == [(a.shape, a.dtype), (b.shape, b.dtype)]
    assert ag.grad(lambda t: t * t)(3.0).dtype == np.float64


def test_gradients_are_writable_and_independent(maybe_jit):
    x = np.ones(3)
    da, db = maybe_jit(ag.grad(lambda a, b: nx.sum(a + b), (0, 1)))(x, x)
    da[0] = 5.0
    assert_close([da, db, x], [[5, 1, 1], [1, 1, 1], [1, 1, 1]])
    out, pullback = ag.vjp(lambda a: a, x)
    out[0] = pullback(x)[0][1] = 7.0
    assert_close(x, np.ones(3))


def test_a_pullback_can_be_called_again_after_its_result_and_argument_change():
    x = np.array([0.0, 1.0])
    out, pullback = ag.vjp(lambda x: nx.exp(x * x), x)
    out[:] = x[:] = 0
    for k in (1.0, 2.0):
        assert_close(pullback(np.full(2, k))[0], [0, 2 * k * np.e])


def test_a_write_to_a_differentiated_argument_stays_inside(xp, maybe_jit):
    def f(x):
        x[0] = x[1] ** 2
        x *= 2.0
        return xp.sum(x)

    x = xp.asarray([1.0, 3.0])
    assert_close(maybe_jit(ag.grad(f))(x), [0.0, 14.0])
    assert_close(maybe_jit(lambda x: ag.jvp(f, (x,), (x,))[1])(x), 42.0)
    assert_close(x, [1.0, 3.0])


def test_complex_gradients_point_uphill(xp, maybe_jit):
    def loss(z):
        return xp.sum(xp.abs(z - 1j) ** 2 + xp.real(z * z) + 3 * xp.imag(z))

    z = np.array([1 + 2j, -0.5 + 1j])
    expected = 4 * z.real + 1j * (2 * (z.imag - 1) - 2 * z.imag + 3)
    assert_close(maybe_jit(ag.grad(loss))(xp.asarray(z)), expected)


def test_complex_vjp_is_the_adjoint_of_jvp():
    z, v, u = np.random.default_rng(0).normal(size=(3, 4, 2)) @ [1, 1j]
    assert_close(ag.jvp(nx.exp, (z,), (v,))[1], np.exp(z) * v)
    assert_close(ag.vjp(nx.exp, z)[1](u)[0], np.conj(np.exp(z)) * u)
    assert_close(ag.vjp(lambda x: x * 1j, z.real)[1](u)[0], u.imag)


@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
@pytest.mark.parametrize(
    ("f", "shape"),
    [
        (lambda x: nx.sin(x[:, None] * x) * x[0], (2,)),
        (lambda x: nx.sum(x**2, axis=0), (4, 2)),
        (lambda x: x * nx.arange(9.0), ()),
        (lambda x: nx.sum(x) ** 2, (1, 3)),
        (lambda x: nx.ones(9), (2,)),
        (lambda x: x[:0], (2,)),
        (lambda x: nx.exp(1j * x), (2,)),
    ],
)
def test_jacobians(f, shape, mode, maybe_jit):
    x = np.asarray(np.random.default_rng(0).normal(size=shape))
    assert_close(maybe_jit(ag.jacobian(f, mode=mode))(x), numerical_jacobian(f, x), atol=1e-8)


@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
def test_nested_jacobians(xp, mode):
    def f(a, b):
        return {"product": a * b["s"], "sum": xp.sum(a)}

    blocks = ag.jacobian(f, (0, 1), mode)(xp.asarray([1.0, 2.0]), {"s": xp.asarray(3.0)})
    assert_close(blocks["product"][0], 3 * np.eye(2))
    assert_close(blocks["product"][1]["s"], [1.0, 2.0])
    assert_close(blocks["sum"][0], [1.0, 1.0])
    assert_close(blocks["sum"][1]["s"], 0.0)


def test_a_discarded_value_does_not_poison_derivatives(xp, maybe_jit):
    def f(x):
        return xp.sum(xp.where(x > 0, xp.sqrt(x) * x, 0.0))

    x = xp.asarray([-1.0, 0.0, 4.0])
    with np.errstate(all="ignore"):
        assert_close(maybe_jit(ag.grad(f))(x), [0, 0, 3])
        assert_close(maybe_jit(ag.hessian(f))(x), np.diag([0, 0, 0.375]))


def test_a_zero_cotangent_keeps_its_own_derivative(maybe_jit):
    assert_close(maybe_jit(ag.hessian(lambda x: nx.log(x) ** 2))(1.0), 2.0)


def test_nested_derivatives_keep_their_variables_apart():
    assert ag.grad(lambda x: x * ag.grad(lambda y: x + y)(1.0))(1.0) == 1.0
    assert ag.grad(lambda x: x * ag.jvp(lambda y: x * y, (x,), (1.0,))[1])(3.0) == 6.0


def test_threads_differentiate_at_once_and_within_one_transform():
    x = np.linspace(0, 1, 4)
    with ThreadPoolExecutor(4) as pool:
        for k, found in enumerate(pool.map(ag.hessian(rosenbrock), [x + k for k in range(20)])):
            assert_close(found, scipy.optimize.rosen_hess(x + k))

        def spread(x):
            return sum(pool.map(lambda k: nx.sum(ag.grad(lambda y: nx.sum(y**3))(k * x)), range(3)))

        assert_close(ag.grad(spread)(x), 30 * x)


def wrong_by(factor):
    """x**2, with a slope that is off by `factor` and a right value."""
    return lambda x: factor * x * x + ag.stop_gradient((1 - factor) * x * x)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("size", [1e-3, 1.0, 1e4])
def test_check_grads_catches_a_wrong_derivative(mode, size):
    x = size * np.array([0.5, 1.5, 1.0])
    ag.check_grads(wrong_by(1.0), (x,), order=2, modes=[mode])
    for factor in (1.001, np.array([1.0, 1.0, 0.99]), np.nan):
        with pytest.raises(AssertionError, match=f"{mode} mode"):
            ag.check_grads(wrong_by(factor), (x,), modes=[mode])


def test_check_grads_catches_a_wrong_second_derivative():
    def f(x):
        fixed = ag.stop_gradient(x)
        return fixed * fixed + 2 * fixed * (x - fixed)

    ag.check_grads(f, (np.array([0.5, 1.5]),))
    with pytest.raises(AssertionError, match="over"):
        ag.check_grads(f, (np.array([0.5, 1.5]),), order=2)


@pytest.mark.parametrize("transform", [ag.grad, ag.hessian, ag.jacobian, ag.vmap])
def test_transformed_functions_pickle(transform):
    f, x = transform(rosenbrock), np.arange(6.0).reshape(3, 2)
    assert_close(pickle.loads(pickle.dumps(f))(x), f(x))
    assert f.__name__ == "rosenbrock"


def test_arrays_and_namespaces_pickle(xp):
    namespace, view = pickle.loads(pickle.dumps((xp, xp.arange(4.0)[1:3])))
    assert namespace is xp and view.__array_namespace__() is xp
    view[0] = 5.0
    assert_close(view, [5.0, 2.0])
