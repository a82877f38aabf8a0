"""The public names are a promise: public_names.toml pins them, and nothing else may show."""

import tomllib
from pathlib import Path

import array_api_strict
import numpy as np
import pytest

import arraygrad as ag
from arraygrad._numpy import table
from tests.special.references import REFERENCES

xp = ag.namespace(np)
PINNED = tomllib.loads(Path(__file__).with_name("public_names.toml").read_text())
OBJECTS = {
    "ag": ag,
    "xp": xp,
    "linalg": xp.linalg,
    "fft": xp.fft,
    "special": xp.special,
    "random": xp.random,
    "Generator": xp.random.default_rng(0),
    "Array": xp.zeros(1),
    "Device": ag.device("cpu"),
    "Info": xp.__array_namespace_info__(),
    "jit": ag.jit(abs),
    "grad": ag.grad(abs),
    "custom_jvp": ag.custom_jvp(abs),
    "custom_vjp": ag.custom_vjp(abs),
}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


#: The names that may appear without being pinned, since other tests walk over them.
MAY_GROW = {"xp": np.__all__, "linalg": np.linalg.__all__, "special": REFERENCES}


@pytest.mark.parametrize("name", OBJECTS)
def test_only_supported_names_are_public(name):
    pinned = set(PINNED[name].split())
    allowed = {entry.partition(".")[0] for entry in MAY_GROW.get(name, ())}
    assert pinned - public(OBJECTS[name]) == set()
    # Later versions of NumPy have added the first two, and may remove the last.
    assert public(OBJECTS[name]) - pinned - allowed - {"matvec", "vecmat", "fix"} == set()


def test_xp_has_every_function_that_numpy_hands_over():
    handed_over = {*table.VERSIONS, *table.UFUNCS, *table.CREATORS}
    for module, ours in (np, xp), (np.linalg, xp.linalg), (np.fft, xp.fft):
        names = {n for n, f in vars(module).items() if callable(f) and f in handed_over}
        assert len(names) > 15
        assert names - public(ours) == set()


def test_xp_follows_the_standard_where_numpy_differs():
    for function in filter(callable, (getattr(xp, n, None) for n in array_api_strict.__all__)):
        assert not function.__module__.startswith("arraygrad._numpy"), function


def test_star_imports_give_the_public_names():
    assert set(ag.__all__) == public(ag) - {"fft", "linalg", "random", "special"}
    for module, twin in (ag.linalg, xp.linalg), (ag.fft, xp.fft), (ag.special, xp.special):
        assert set(module.__all__) == public(module) == public(twin)
    assert ag.random.__all__ == ["Generator"] == sorted(public(ag.random))
