"""State that a compiled function reaches by a detour still counts at each call."""

import array
import contextvars
import dataclasses
import functools
import typing
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

xp = ag.namespace(np)
X = np.array([0.3, -0.8, 1.2])
GAIN = 1.0


@dataclasses.dataclass
class Model:
    weight: float

    def apply(self, x):
        return x * self.weight * GAIN


class Pair(typing.NamedTuple):
    weight: float

    def apply(self, x):
        return x * self.weight * GAIN


class Layers(list):
    def apply(self, x):
        return x * self[0] * GAIN


class Settings(dict):
    __getattr__ = dict.get

    def apply(self, x):
        return x * self.weight * GAIN


@pytest.mark.parametrize("model", [Model(1.0), Pair(1.0), Layers([1.0]), Settings(weight=1.0)])
def test_methods_of_containers(model, monkeypatch):
    passed = ag.jit(lambda m, x: m.apply(x), strict=True)
    captured = ag.jit(lambda x: model.apply(x), strict=True)
    for gain in 2.0, 3.0:
        monkeypatch.setitem(globals(), "GAIN", gain)
        assert_close([passed(model, X), captured(X)], [gain * X] * 2)


dispatched = functools.singledispatch(lambda x: x * GAIN)
vectorized = np.vectorize(lambda t: t * GAIN)


@pytest.mark.parametrize(
    "f",
    [
        dispatched,
        lambda x: x * vectorized(1.0),
        lambda x: x * globals()["GAIN"],
        lambda x: eval("x * GAIN"),
    ],
)
def test_globals_behind_other_code(f, monkeypatch):
    compiled = ag.jit(f, strict=True)
    for gain in 2.0, 3.0:
        monkeypatch.setitem(globals(), "GAIN", gain)
        assert_close(compiled(X), gain * X)


def test_other_holders():
    numbers, variable, model = array.array("d", [1]), contextvars.ContextVar("v"), Model(1.0)
    reference, layers = weakref.ref(model), Layers()
    variable.set(1.0)
    layers.gain = 1.0
    changes = [
        lambda: None,
        lambda: numbers.__setitem__(0, 2),
        lambda: variable.set(2.0),
        lambda: setattr(model, "weight", 2.0),
        lambda: setattr(layers, "gain", 2.0),
    ]
    f = ag.jit(lambda x: x * numbers[0] * variable.get() * reference().weight * layers.gain, True)
    for count, change in enumerate(changes):
        change()
        assert_close(f(X), 2**count * X)


def test_views_and_arrays_of_objects():
    table, model = {"a": 1.0}, Model(1.0)
    values, models = table.values(), np.array([model], object)
    compiled = ag.jit(lambda x: x * sum(values) * models[0].weight, strict=True)
    assert_close(compiled(X), X)
    table["a"] = 2.0
    assert_close(compiled(X), 2 * X)
    model.weight = 3.0
    assert_close(compiled(X), 6 * X)


def test_a_cached_property_follows_the_fields():
    class Squared(Model):
        @functools.cached_property
        def square(self):
            return self.weight**2

    model, gradient = Squared(3.0), ag.grad(lambda m: m.square)
    assert ag.jit(lambda m: m.square, strict=True)(model) == 9 == model.square
    assert gradient(model).weight == 6 == ag.jit(gradient, strict=True)(model).weight


def test_a_rule_that_is_set_again():
    same = ag.custom_vjp(lambda x: x)
    compiled = ag.jit(ag.grad(lambda x: xp.sum(same(x))), strict=True)
    for slope in 2.0, 3.0:
        same.defvjp(lambda x: (x, None), lambda _, g, slope=slope: (slope * g,))
        assert_close(compiled(X), np.full(3, slope))


def test_counting_calls_with_get_compiles():
    calls = {}

    def f(x):
        calls["f"] = calls.get("f", 0) + 1
        return 2 * x

    compiled = ag.jit(f, strict=True)
    assert_close([compiled(X) for _ in range(3)], [2 * X] * 3)
    assert calls["f"] < 3


def test_work_in_other_threads_is_not_frozen():
    w = xp.ones(3)
    with ThreadPoolExecutor(1) as pool:
        compiled = ag.jit(lambda x: pool.submit(lambda: x * w).result())
        with pytest.warns(ag.JitFallbackWarning, match="threads"):
            compiled(X)
        w[:] = 2
        assert_close(compiled(X), 2 * X)


def test_a_compiled_jacobian_of_a_rule_that_calls_its_opaque_function():
    flip = ag.custom_vjp(lambda x: np.asarray(x)[::-1])
    flip.defvjp(lambda x: (flip(x), None), lambda _, g: (flip(g),))
    assert_close(ag.jit(ag.jacobian(flip), strict=True)(X), np.eye(3)[::-1])
