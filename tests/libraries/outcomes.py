"""What becomes of the derivative of a call: it compiles, it runs eagerly, or it is refused."""

import numbers
import warnings

import numpy as np
from scipy import sparse

import arraygrad as ag
from tests.libraries.inputs import X0

COMPILED, EAGER, REFUSED = "compiled", "eager", "refused"
_STEP = 1e-5
_DIRECTION = np.random.default_rng(0).normal(size=X0.shape)


def _parts(result):
    """The real numbers in a result, as vectors."""
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return [part for item in result for part in _parts(item)]
    if sparse.issparse(result):
        result = result.toarray()
    if not isinstance(result, np.ndarray | np.generic | numbers.Number):
        assert result is None or isinstance(result, str), f"no numbers in a {type(result)}"
        return []
    array = np.ravel(np.asarray(result))
    return [array.real, array.imag] if array.dtype.kind == "c" else [array * 1.0]


def _near(found, expected, allowed):
    np.testing.assert_allclose(found, expected, rtol=0, atol=allowed)


def outcome(call):
    """Raises AssertionError if the value, either mode or the compiled gradient is wrong."""

    def vector(x):
        return np.concatenate(_parts(call(x)))

    with warnings.catch_warnings(action="ignore"):
        value, *around = (vector(X0 + k * _STEP * _DIRECTION) for k in (0, 1, -1, 2, -2))
        slope = (8 * (around[0] - around[1]) - (around[2] - around[3])) / (12 * _STEP)
        kept = np.flatnonzero(np.isfinite(slope))
        assert len(kept), "the sample call has no finite result"
        value, slope = value[kept], slope[kept]
        size = np.abs(value).max()
        allowed = 1e-5 * np.abs(slope).max() + 1e-9 * size
        weights = np.random.default_rng(1).uniform(-1, 1, len(kept)) / len(kept) ** 0.5
        both = ag.value_and_grad(lambda x: weights @ vector(x)[kept])
        try:
            found, tangent = ag.jvp(vector, (X0,), (_DIRECTION,))
            gradient = both(X0)[1]
        except (ag.GradientLostError, ag.NotDifferentiableError):
            return REFUSED
        _near(found[kept], value, 1e-7 * size)
        _near(tangent[kept], slope, allowed)
        _near(gradient @ _DIRECTION, weights @ slope, allowed)
        compiled = ag.jit(both, strict=True)
        try:
            _near(compiled(X0)[1], gradient, allowed)
            other = X0 + 10 * _STEP * _DIRECTION
            _near(compiled(other)[1], both(other)[1], allowed)
        except ag.JitFallbackError:
            return EAGER
    return COMPILED
