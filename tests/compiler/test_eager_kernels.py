"""Large eager operations give NumPy's bits and warnings, before and after they get a kernel."""

import operator

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._compiler.targets.llvm import eager_kernels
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


@pytest.mark.parametrize(
    "key",
    [np.s_[:], np.s_[1:], np.s_[2:, 1:-2], np.s_[:, :-1]],
    ids=["all", "rows", "both", "ends"],
)
@pytest.mark.parametrize("broadcast", [False, True])
def test_adding_in_place(key, broadcast):
    target, expected = GRID.copy(), GRID.copy()
    value = rng.normal(size=target[key].shape)
    value = np.broadcast_to(value[0], value.shape) if broadcast else value
    expected[key] += value
    assert large.add_with_kernel(target[key], value)
    np.testing.assert_array_equal(target, expected)


def test_large_cotangents_add_up():
    def f(x):
        return xp.sum(x[1:, 2:] * x[:-1, :-2]) + xp.sum(x * x) + xp.sum(3 * x) + xp.sum(x[::-1])

    expected = 2 * GRID + 4
    expected[1:, 2:] += GRID[:-1, :-2]
    expected[:-1, :-2] += GRID[1:, 2:]
    np.testing.assert_allclose(ag.grad(f)(GRID), expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("sign", [1, -1])
def test_operands_of_a_sum_do_not_share_a_cotangent_that_is_updated(sign):
    def f(x):
        a, b = 2 * x, 3 * x
        earlier = xp.sum(a * GRID) + xp.sum(b[1:])
        return earlier + xp.sum((a + b if sign > 0 else a - b) * GRID)

    expected = (4 + 3 * sign) * GRID
    expected[1:] += 3
    np.testing.assert_allclose(ag.grad(f)(GRID), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("x", [GRID, GRID.round(1)], ids=["distinct", "ties"])
def test_large_maxima(x, axis):
    top = x.max(axis, keepdims=True)
    share = (x == top) / (x == top).sum(axis, keepdims=True)
    gradient = ag.grad(lambda x: xp.sum(xp.max(x, axis=axis) ** 2) + xp.sum(x))
    np.testing.assert_allclose(gradient(x), 1 + 2 * top * share)
    curvature = ag.grad(lambda w: xp.sum(ag.grad(lambda x: xp.sum(w * xp.max(x, axis=axis)))(x)))
    np.testing.assert_allclose(curvature(np.float64(2)), top.size)


@pytest.mark.parametrize("last", [1.0, np.inf])
def test_the_gradient_of_a_matrix_is_an_outer_product(last):
    weights, vector = np.append(GRID[1:, 0], 0.0), np.append(GRID[0, 1:], last)
    with np.errstate(invalid="ignore"):
        found = ag.grad(lambda a: xp.sum(weights * (a @ vector)))(GRID)
        np.testing.assert_array_equal(found[:-1], np.outer(weights, vector)[:-1])
    assert not found[-1].any()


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
