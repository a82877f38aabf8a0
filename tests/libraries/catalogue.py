"""Unmodified calls of SciPy, scikit-learn and array-api-extra, and the check of their derivatives.

Every entry is ``f(xp, x)``: `x` holds the values of `X0` in the namespace `xp`, and the result is
one real array that is smooth at `X0`. The reference is a central difference of ``f(numpy, x)``.
"""

import numpy as np
import sklearn

import arraygrad as ag
from tests.libraries import (
    calls_numerics,
    calls_refused,
    calls_signal,
    calls_sklearn,
    calls_special,
    calls_stats,
)
from tests.libraries.inputs import X0

_STEP = 1e-6
_TABLES = (calls_special, calls_stats, calls_signal, calls_numerics, calls_sklearn)

DIFFERENTIABLE = {name: f for table in _TABLES for name, f in table.CALLS.items()}
REFUSED = calls_refused.CALLS


def check_derivatives(f, xp, transform=lambda f: f):
    """Compare the value, and both modes along random directions, with what NumPy's arrays give."""
    random = np.random.default_rng(0)
    direction = random.normal(size=X0.shape)
    with sklearn.config_context(array_api_dispatch=True):
        value, ahead, behind = (np.asarray(f(np, X0 + h * direction)) for h in (0, _STEP, -_STEP))
        weights = random.normal(size=value.shape)
        function = transform(lambda x: f(xp, x))
        found, pullback = ag.vjp(function, xp.asarray(X0, copy=True))
        (gradient,) = pullback(xp.asarray(weights))
        _, tangent = ag.jvp(function, (xp.asarray(X0, copy=True),), (xp.asarray(direction),))
    slope = (ahead - behind) / (2 * _STEP)
    size = np.abs(slope).max()
    assert size > 1e-6 * np.abs(value).max(), "the result does not depend on x"
    np.testing.assert_allclose(np.asarray(found), value, rtol=1e-7, atol=1e-10, strict=True)
    np.testing.assert_allclose(np.asarray(tangent), slope, rtol=0, atol=1e-5 * size)
    pulled = np.asarray(gradient) @ direction
    np.testing.assert_allclose(pulled, np.sum(weights * slope), rtol=1e-5, atol=1e-5 * size)
