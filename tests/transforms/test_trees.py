"""Static leaves, plain objects, the functions on trees, and the options of the derivatives."""

import dataclasses
import functools
import pickle
import types

import numpy as np
import pytest
import scipy.optimize
import scipy.stats

import arraygrad as ag
from tests.support import assert_close

nx = ag.namespace(np)
X = np.array([1.0, 2.0])
Z = np.array([1 + 2j, 0.5 - 1j])


def power_sum(p):
    assert p["name"] == "fit"
    return np.sum(p["law"](p["w"][p["rows"]]) ** p["order"])


PARAMS = {"w": X, "order": 3, "name": "fit", "law": np.negative, "rows": np.array([0, 1, 1])}


def test_static_leaves_pass_through(maybe_jit):
    gradient = maybe_jit(ag.grad(power_sum))(PARAMS)
    assert_close(gradient.pop("w"), [-3, -24])
    assert gradient == dict.fromkeys(["order", "name", "law", "rows"])
    assert_close(maybe_jit(ag.hessian(power_sum))(PARAMS)["w"]["w"], np.diag([-6, -24]))


def test_tangents_may_have_anything_for_a_static_leaf():
    for tangent in PARAMS, {**dict.fromkeys(PARAMS), "w": X}:
        assert_close(ag.jvp(power_sum, (PARAMS,), (tangent,))[1], -51.0)
        assert_close(ag.hvp(power_sum, PARAMS, tangent)["w"], [-6, -48])


class Layer:
    __slots__ = ("parent", "w")

    def __init__(self, w, parent):
        self.w, self.parent = w, parent


class Model:
    def __init__(self):
        self.layers = [Layer(X.copy(), self)]
        self.options = types.SimpleNamespace(gain=2.0, order=2)
        self.noise = scipy.stats.norm(0.0, 1.0)
        self.method, self.closure = self.scaled, lambda y: y * self.options.gain

    def scaled(self, y):
        return y * self.layers[0].parent.options.gain

    def loss(self):
        return self.method(self.closure(np.sum(self.layers[0].w ** self.options.order)))


def test_a_plain_object_and_its_links_to_itself():
    model = Model()
    gradient = ag.grad(Model.loss)(model)
    assert type(gradient) is Model and gradient.noise is gradient.options.order is None
    assert_close(gradient.layers[0].w, 8 * X)
    assert_close(gradient.options.gain, 20.0)
    assert_close(ag.jvp(Model.loss, (model,), (gradient,))[1], 64 * 5 + 400.0)
    assert_close(ag.hvp(Model.loss, model, gradient).layers[0].w, 64 * X + 160 * X)
    stepped = ag.tree_map(lambda p, g: p - g / 20, model, gradient)
    assert stepped.noise is model.noise and model.loss() == 20
    assert_close(stepped.loss(), 0.36 * 5)


def test_a_compiled_function_reads_the_object_of_each_call():
    def loss(model):
        return np.sum(model.w**model.order)

    run = ag.jit(lambda model: ag.grad(loss)(model).w, strict=True)
    model = types.SimpleNamespace(w=X, order=2)
    assert_close(run(model), 2 * X)
    model.w = 2 * X
    assert_close(run(model), 4 * X)
    model.order = 3
    assert_close(run(model), 12 * X**2)


def test_another_way_to_the_parameters_is_refused():
    model = Model()
    model.method = functools.partial(Model.scaled, model)
    with pytest.raises(ag.NotDifferentiableError, match="Model holds a partial"):
        ag.grad(Model.loss)(model)


def test_a_write_to_attributes_that_share_memory_is_refused():
    def f(model):
        model.inner[0] = 5.0
        return np.sum(model.u)

    u = np.ones(3)
    with pytest.raises(ag.NotDifferentiableError, match="shares its memory"):
        ag.grad(f)(types.SimpleNamespace(u=u, inner=u[1:]))


def test_a_tree_becomes_a_vector_and_back(xp):
    tree = {"b": xp.asarray([[1.0, 2.0]], dtype=xp.float32), "a": (xp.asarray(3.0), 7, "text")}
    vector, unravel = ag.tree_ravel(tree)
    assert_close(vector.to_device("cpu"), [3.0, 1.0, 2.0])
    back = unravel(2 * vector)
    vector[1] = 0.0
    assert back["a"][1:] == (7, "text") and back["b"].dtype == np.float32
    assert_close(back["b"].to_device("cpu"), [[2.0, 4.0]])
    with pytest.raises(ValueError, match=r"3 parameters.*\(2,\)"):
        unravel(vector[:2])


def test_a_vector_and_its_gradient_line_up(maybe_jit):
    tree = {**PARAMS, "z": 1.5}
    vector, unravel = ag.tree_ravel(tree)
    unravel = pickle.loads(pickle.dumps(unravel))
    assert_close(maybe_jit(ag.grad(lambda v: power_sum(unravel(v))))(vector), [-3, -24, 0])
    assert_close(ag.tree_ravel(ag.grad(power_sum)(tree))[0], [-3, -24, 0])
    assert_close(ag.grad(lambda p: np.sum(ag.tree_ravel(p)[0] ** 2))(tree)["z"], 3.0)


@dataclasses.dataclass
class Circle:
    radius: float

    def __post_init__(self):
        self.area = np.pi * self.radius**2


def test_unravelling_derives_attributes_again():
    vector, unravel = ag.tree_ravel(Circle(1.0))
    assert_close(unravel(2 * vector).area, 4 * np.pi)
    assert_close(ag.grad(lambda v: unravel(v).area)(vector), [2 * np.pi, 0])


def test_mapping_follows_python_and_checks_the_nesting():
    def f(x):
        return sum(ag.tree_leaves(ag.tree_map(lambda v: np.array([v, v]).prod(), [x, "a", (x,)])))

    assert ag.grad(f)(3.0) == 12
    with pytest.raises(ValueError, match="nested like"):
        ag.tree_map(max, [1.0], [1.0, 2.0])


def test_hvp_takes_further_arguments_as_scipy_passes_them():
    def f(x, centre, *, order=4):
        return np.sum((x - centre) ** order + (x - centre) ** 2)

    assert_close(ag.hvp(f, X, X, 0, order=3), (6 * X + 2) * X)
    hessp = functools.partial(ag.hvp, f)
    fit = scipy.optimize.minimize(f, X, (5,), "Newton-CG", ag.grad(f), hessp=hessp)
    assert_close(fit.x, [5, 5], 1e-5)


@pytest.mark.parametrize("transform", [ag.jacobian, ag.hessian])
def test_auxiliary_results(transform, maybe_jit):
    found, aux = maybe_jit(transform(lambda x: (np.sum(x**3), [x + 1, "a"]), has_aux=True))(X)
    assert_close(found, 3 * X**2 if transform is ag.jacobian else np.diag(6 * X))
    assert_close(aux[0], X + 1)
    assert aux[1] == "a"


def test_holomorphic_derivatives(maybe_jit):
    def f(z):
        return np.sum(np.sin(z)) * z[0]

    slope = np.cos(Z) * Z[0] + [np.sin(Z).sum(), 0]
    assert_close(maybe_jit(ag.grad(f, holomorphic=True))(Z), slope)
    for mode in "forward", "reverse":
        assert_close(maybe_jit(ag.jacobian(f, mode=mode, holomorphic=True))(Z), slope)
    row = np.outer([1, 0], np.cos(Z))
    hessian = row + row.T - np.diag(np.sin(Z) * Z[0])
    assert_close(maybe_jit(ag.hessian(f, holomorphic=True))(Z), hessian)


@pytest.mark.parametrize("transform", [ag.grad, ag.jacobian, ag.hessian])
def test_what_is_not_holomorphic_is_refused(transform, maybe_jit):
    with pytest.raises(ag.NotDifferentiableError, match="not holomorphic"):
        maybe_jit(transform(lambda z: np.sum(z * abs(z)), holomorphic=True))(Z)
    with pytest.raises(TypeError, match="complex argument"):
        transform(np.sum, holomorphic=True)(X)
    with pytest.raises(TypeError, match="complex result"):
        transform(np.linalg.norm, holomorphic=True)(Z)


def test_linearize_runs_the_function_once():
    calls, x = [], X.copy()

    def f(x, p):
        calls.append(None)
        return {"y": x**2 * p["gain"], "n": np.arange(2)}, "aux"

    out, pushforward, aux = ag.linearize(f, x, {"gain": 3.0}, has_aux=True)
    assert_close(out["y"], 3 * X**2)
    x[:] = out["y"][:] = 0
    assert_close(pushforward(X, {"gain": 1.0})["y"], 7 * X**2)
    assert_close(ag.vmap(lambda v: pushforward(v, {"gain": 0.0})["y"])(np.eye(2)), np.diag(6 * X))
    assert (aux, len(calls)) == ("aux", 1)


def test_linearize_nests_and_mends_a_special_point(maybe_jit):
    def curvature(x):
        return np.sum(ag.linearize(np.sin, x)[1](X))

    assert_close(maybe_jit(ag.grad(curvature))(X), -np.sin(X) * X)
    pushforward = ag.linearize(lambda x: 0.0 if x == 0 else x * np.cos(x), 0.0)[1]
    assert_close(pushforward(2.0), 2.0, 1e-6)
