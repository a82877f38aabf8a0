"""The public names are a promise, so each is listed in public_names.toml on purpose."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

import arraygrad as ag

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


@pytest.mark.parametrize("name", OBJECTS)
def test_only_supported_names_are_public(name):
    assert public(OBJECTS[name]) == set(PINNED[name].split())


def test_star_imports_give_the_public_names():
    assert set(ag.__all__) == public(ag) - {"fft", "linalg", "random", "special"}
    for module, twin in (ag.linalg, xp.linalg), (ag.fft, xp.fft), (ag.special, xp.special):
        assert set(module.__all__) == public(module) == public(twin)
    assert ag.random.__all__ == ["Generator"] == sorted(public(ag.random))
