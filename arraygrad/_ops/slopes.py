"""Slopes that are primitives of their own, because differentiating their formulas would cancel.

Each function takes the namespace that computes it. Roots are taken factor by factor, which cannot
overflow, does not cancel near 1 and keeps the branch cuts.
"""

from typing import Any

import numpy as np


def logistic(xp: Any, x: Any) -> Any:
    small = xp.exp(-xp.abs(x))
    return xp.where(x < 0, small, xp.ones_like(small)) / (1 + small)


def sech2(xp: Any, x: Any) -> Any:
    part = xp.real(x) if xp.isdtype(x.dtype, "complex floating") else x
    small = xp.exp(-2 * xp.where(part < 0, -x, x))
    return 4 * small / (1 + small) ** 2


def numpy_sech2(x: Any) -> Any:
    if x.dtype.kind == "c":
        return sech2(np, x)
    result = np.cosh(x)
    out = result if result.ndim else None
    return np.square(np.divide(1, result, out=out), out=out)


def direction(xp: Any, x: Any, y: Any) -> Any:
    radius = xp.hypot(x, y)
    return x / xp.where(radius == 0, xp.ones_like(radius), radius)


def of_asin(xp: Any, z: Any) -> Any:
    return 1 / (xp.sqrt(-(z - 1)) * xp.sqrt(-(-z - 1)))


def of_acosh(xp: Any, z: Any) -> Any:
    return 1 / (xp.sqrt(z - 1) * xp.sqrt(-(-z - 1)))


def of_atanh(xp: Any, z: Any) -> Any:
    return 1 / (1 - z) / (1 + z)
