"""Where values come from: the back end's library, the host, or a composite."""

import importlib

import numpy as np
import pytest

import arraygrad as ag
from tests.special import references
from tests.support import assert_close

COMPOSITES = [
    "erfcx", "erfcinv", "log_ndtr", "loggamma", "gammasgn", "gamma", "rgamma", "beta", "betaln",
    "poch", "binom", "betaincc", "stdtr", "stdtrit", "ellipk", "ellipkm1", "ellipe", "polygamma",
    "spence",
]  # fmt: skip


@pytest.fixture
def accelerator(monkeypatch):
    """array-api-strict as a device that is not the host, with a library that lacks some names."""
    import scipy.special

    strict = importlib.import_module("array_api_strict")
    missing = set()

    def library(name):
        function = getattr(scipy.special, name)
        if name not in missing:
            return lambda *args: strict.asarray(function(*map(np.asarray, args)))

    xp = ag.namespace(strict)
    backend = xp.zeros(()).device._backend
    monkeypatch.setattr(backend, "is_on_host", lambda device: False)
    monkeypatch.setattr(backend, "special_function", library)
    monkeypatch.setattr(backend, "weak_special_functions", {"zeta"})
    return xp, missing


@pytest.mark.parametrize("name", COMPOSITES)
def test_composites(accelerator, name):
    xp, missing = accelerator
    missing.add(name)
    with np.errstate(all="ignore"):
        found = getattr(xp.special, name)(*map(xp.asarray, references.columns(name)))
    assert_close(found, references.derivative(name), 1e-11, 0)


def test_fractions_run_on_the_device(accelerator):
    xp, _ = accelerator
    args = map(xp.asarray, references.columns("betaincc"))
    slope = ag.grad(lambda a, b, x: xp.sum(xp.special.betaincc(a, b, x)))(*args)
    assert_close(slope, references.derivative("betaincc", 0), 1e-11, 0)


def test_a_missing_function_names_itself_and_the_way_out(accelerator):
    xp, missing = accelerator
    missing.add("j0")
    with pytest.raises(NotImplementedError, match=r"no j0.*to_device"):
        xp.special.j0(xp.asarray([0.5]))


@pytest.mark.parametrize("backend", ["jax.numpy", "torch", "dask.array"])
def test_values_and_compiled_slopes(backend):
    xp, host = ag.namespace(pytest.importorskip(backend)), ag.namespace(np)
    x = np.array([0.4, 1.3, 7.5])

    def f(x):
        xp = x.__array_namespace__()
        sp = xp.special
        return xp.sum(sp.stdtr(x, 0.7) + sp.j0(x) + sp.log_ndtr(x) + sp.gammaln(-x) * sp.erf(x))

    expected = ag.value_and_grad(f)(host.asarray(x))
    for transform in (ag.value_and_grad(f), ag.jit(ag.value_and_grad(f), strict=True)):
        for result, reference in zip(transform(xp.asarray(x)), expected):
            assert_close(result, reference, 1e-12)


def test_cupy_uses_its_own_library(cupy):
    from tests.cupy_on_cpu import counting

    xp = ag.namespace(cupy)
    x = xp.asarray([0.4, 1.3])
    with ag.device_checks(False), counting() as counts:
        slope = ag.grad(lambda x: xp.sum(xp.special.gammaln(x) + xp.special.gelu(x)))(x)
    assert counts.waits == 0
    host = ag.namespace(np).special
    expected = [ag.grad(lambda x: host.gammaln(x) + host.gelu(x))(x) for x in (0.4, 1.3)]
    assert_close(slope.to_device("cpu"), expected)


def test_the_host_serves_jax_while_that_compiles():
    jax = pytest.importorskip("jax")
    special = ag.namespace(jax.numpy).special
    df, t = references.columns("stdtr")

    @jax.jit
    def slope(df, t):
        return ag.grad(lambda df: special.stdtr(df, t).sum())(df)

    assert_close(slope(df, t), references.derivative("stdtr", 0), 1e-9, 0)
