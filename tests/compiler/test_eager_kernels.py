"""Large eager operations give NumPy's bits and warnings, before and after they get a kernel."""

import operator

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._compiler import eager_kernels
from arraygrad._core import large

xp = ag.namespace(np)
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _no_patience(monkeypatch):
    monkeypatch.setattr(eager_kernels, "_PATIENCE", 0)


GRID = rng.normal(size=(602, 503))
OPERANDS = {
    "scalar": (rng.normal(size=300_001).astype(np.float32), 0.1),
    "pairs": (rng.normal(size=(400, 1, 3)), rng.normal(size=(1, 500, 3))),
    "windows": (GRID[2:, 1:-2], GRID[1:-1, 3:]),
    "broadcast": (np.broadcast_to(GRID[0], GRID.shape), GRID[:, :1].copy()),
}


@pytest.mark.parametrize("name", ["subtract", "divide", "less"])
@pytest.mark.parametrize("operands", OPERANDS.values(), ids=OPERANDS)
def test_same_bits(name, operands):
    expected = getattr(np, name)(*operands)
    np.testing.assert_array_equal(large.run_kernel(name, operands), expected, strict=True)
    np.testing.assert_array_equal(ag.unwrap(getattr(xp, name)(*operands)), expected, strict=True)


def test_layout_and_floating_point_errors_are_numpys():
    assert ag.unwrap(xp.square(GRID.T)).flags.f_contiguous
    x = xp.ones(300_000)
    x[-1] = 0
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        operator.truediv(1, x)
    with np.errstate(under="raise"), pytest.raises(FloatingPointError):
        xp.square(x * 1e-200)


def test_discarded_values():
    with np.errstate(all="ignore"):
        found = ag.grad(lambda x: xp.sum(xp.where(x > 0, xp.sqrt(x), 0.0)))(GRID)
        np.testing.assert_allclose(found, np.where(GRID > 0, 0.5 / np.sqrt(GRID), 0))
