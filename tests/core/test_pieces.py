"""Large eager operations, shared among threads, give what one NumPy call gives."""

import numpy as np
import pytest

import arraygrad as ag

xp = ag.namespace(np)
rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    "shapes",
    [((600_001,), ()), ((400, 1, 3), (1, 500, 3)), ((2, 300_000), (2, 1)), ((700, 800), (800,))],
)
def test_values_and_gradients(shapes):
    a, b = (rng.normal(size=shape) for shape in shapes)
    np.testing.assert_array_equal(
        xp.where(xp.less(a, b), xp.exp(a) * b, 0), np.where(a < b, np.exp(a) * b, 0)
    )
    gradient = ag.grad(lambda a: xp.sum(xp.where(a > b, xp.sqrt(a - b), 0.0)))
    with np.errstate(all="ignore"):
        slopes = np.where(a > b, 0.5 / np.sqrt(a - b), 0)
        found = gradient(a)
    np.testing.assert_allclose(
        found, slopes if slopes.shape == a.shape else slopes.sum(1, keepdims=True)
    )


def test_layout_and_floating_point_errors_are_numpys():
    a = np.ones((800, 700)).T
    assert ag.unwrap(xp.exp(a)).flags.f_contiguous
    zeros = np.ones(2_000_000)
    zeros[-1] = 0
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        xp.log(zeros)
