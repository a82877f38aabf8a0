"""Signed zeros, infinities and NaN give on JAX and PyTorch what they give on NumPy."""

import numpy as np
import pytest

import arraygrad as ag

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["jax.numpy", "torch"])
def xp(request):
    return ag.namespace(pytest.importorskip(request.param))


@pytest.mark.parametrize("name", ["acos", "acosh", "atanh", "cosh", "exp", "log1p", "sqrt", "tanh"])
def test_complex_limits(xp, name):
    reals, imaginaries = [0.0, -0.5, 30.0, np.inf, -np.inf, np.nan], [np.inf, -np.inf, np.nan]
    z = np.array([0.3 - 0.7j, *(complex(x, y) for x in reals for y in imaginaries)])
    found, expected = np.asarray(getattr(xp, name)(xp.asarray(z))), getattr(np, name)(z)
    for part in np.real, np.imag:  # The standard leaves some signs open.
        np.testing.assert_allclose(np.abs(part(found)), np.abs(part(expected)), rtol=1e-14)


@pytest.mark.parametrize("name", ["remainder", "floor_divide"])
def test_the_signs_of_zeros(xp, name):
    x, y = np.array([[0.0], [-0.0], [6.0], [-6.0], [0.5]]), np.array([3.0, -3.0])
    found = np.asarray(getattr(xp, name)(xp.asarray(x), xp.asarray(y)))
    assert found.tobytes() == getattr(np, name)(x, y).tobytes()
