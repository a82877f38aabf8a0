"""The standard's results at infinities, where those of NumPy and others differ.

Each function takes the namespace that computes it, and arrays of that namespace.
"""

from typing import Any

import numpy as np


def floor_divide(xp: Any, x: Any, y: Any) -> Any:
    """For floats. Against an infinity it is the plain quotient, where Python has NaN or -1."""
    return xp.where(xp.isinf(x) | xp.isinf(y), x / y, xp.floor_divide(x, y))


def numpy_floor_divide(x: Any, y: Any) -> Any:
    if np.result_type(x, y).kind != "f" or not (np.isinf(x).any() or np.isinf(y).any()):
        return np.floor_divide(x, y)
    with np.errstate(all="ignore"):
        return floor_divide(np, np.asarray(x, np.result_type(x, y)), y)[()]


def complex_expm1(xp: Any, z: Any) -> Any:
    with np.errstate(all="ignore"):
        result = xp.expm1(z)
        return xp.where(xp.isfinite(result), result, xp.exp(z) - 1)


def complex_tanh(xp: Any, z: Any) -> Any:
    """At an infinite real part, the zero imaginary part has the sign of the operand's."""
    result = xp.tanh(z)
    flipped = xp.signbit(xp.imag(result)) != xp.signbit(xp.imag(z))
    return xp.where(xp.isinf(xp.real(z)) & flipped, xp.conj(result), result)
