import importlib

import pytest

import arraygrad as ag


@pytest.fixture(params=["numpy", "jax.numpy", "array_api_strict"])
def xp(request):
    """The namespace of each back end in turn."""
    return ag.namespace(importlib.import_module(request.param))


@pytest.fixture(params=["eager", "jit"])
def maybe_jit(request):
    """Leaves a function as it is, then compiles it."""
    return (lambda f: f) if request.param == "eager" else lambda f: ag.jit(f, strict=True)
