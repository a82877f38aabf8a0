"""The standard's results at infinities, where those of NumPy and others differ.

Each function takes the namespace that computes it, and arrays of that namespace.
"""

from typing import Any

import numpy as np


def floor_divide(xp: Any, x: Any, y: Any) -> Any:
    """For floats. Against an infinity it is the plain quotient, where Python has NaN or -1."""
    with np.errstate(all="ignore"):
        return xp.where(xp.isinf(x) | xp.isinf(y), x / y, xp.floor_divide(x, y))


def numpy_floor_divide(x: Any, y: Any) -> Any:
    if np.result_type(x, y).kind != "f" or not (np.isinf(x).any() or np.isinf(y).any()):
        return np.floor_divide(x, y)
    return floor_divide(np, np.asarray(x, np.result_type(x, y)), y)[()]


def complex_expm1(xp: Any, z: Any) -> Any:
    with np.errstate(all="ignore"):
        result = xp.expm1(z) + complex(0.0, -0.0)  # A real part of -0 becomes +0.
        return xp.where(xp.isfinite(result), result, xp.exp(z) - 1)


def complex_tanh(xp: Any, z: Any) -> Any:
    """At an infinite real part, the zero imaginary part has the sign of the operand's."""
    result = xp.tanh(z)
    flipped = xp.signbit(xp.imag(result)) != xp.signbit(xp.imag(z))
    return xp.where(xp.isinf(xp.real(z)) & flipped, xp.conj(result), result)


def numpy_complex(x: Any, y: Any) -> Any:
    result = np.empty(np.broadcast(x, y).shape, np.result_type(x, y, 1j))
    result.real, result.imag = x, y
    return result


def portable_complex(xp: Any, x: Any, y: Any) -> Any:
    """``x + y * 1j``, but an infinite `y` leaves the real part alone."""
    turned = xp.where(xp.isfinite(y), y, xp.zeros_like(y)) * 1j
    for found, part in (y == np.inf, np.inf), (y == -np.inf, -np.inf), (xp.isnan(y), np.nan):
        turned = xp.where(found, xp.full_like(turned, complex(0, part)), turned)
    return xp.astype(x, turned.dtype) + turned
