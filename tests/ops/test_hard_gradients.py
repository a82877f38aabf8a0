"""Runs the cases in ``hard/`` in both modes, eager and compiled."""

import importlib
import warnings

import numpy as np
import pytest

import arraygrad as ag
from arraygrad.linalg import DegenerateSpectrumWarning
from tests.ops.checks import host
from tests.ops.hard import linalg, structure, values
from tests.ops.hard.case import Case

CASES = {
    name: case
    for module in (values, linalg, structure)
    for name, case in vars(module).items()
    if isinstance(case, Case)
}
#: JAX compiles each operation for each shape, so forward mode is left to NumPy.
RUNS = [
    ("numpy", "eager"),
    ("numpy", "compiled"),
    ("numpy", "forward"),
    pytest.param("jax.numpy", "eager", marks=pytest.mark.jax_sweep),
    pytest.param("jax.numpy", "compiled", marks=pytest.mark.jax_sweep),
]


def assert_gradient(found, expected):
    """Relative agreement entry by entry, since some answers are far below any absolute bound."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    rtol = 1e-5 if expected.dtype == np.float32 else 1e-9
    largest = float(np.max(np.abs(expected), initial=0.0)) or 1.0
    bound = np.where(expected == 0, 1e-3 * rtol * largest, rtol * np.abs(expected))
    assert np.all(np.abs(found - expected) <= bound), f"{found} is not {expected}"


@pytest.mark.parametrize(("backend", "way"), RUNS)
@pytest.mark.parametrize("name", CASES)
def test_hard_gradient(name, backend, way):
    case, xp = CASES[name], ag.namespace(importlib.import_module(backend))

    def function(x):
        return case.f(xp, x)

    gradient = ag.jacobian(function, mode="forward") if way == "forward" else ag.grad(function)
    if way == "compiled":
        gradient = ag.jit(gradient, strict=not case.needs_values)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", DegenerateSpectrumWarning)
        warnings.simplefilter("ignore", ag.JitFallbackWarning)
        assert_gradient(host(gradient(xp.asarray(case.x.copy()))), case.expected)
