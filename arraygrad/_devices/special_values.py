"""Mending a library's functions at signed zeros, infinities and NaN."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

#: One number of each class that a part of a complex number can be in, as `_class_of` counts them.
_CLASSES = (0.0, -0.0, 2.0, -2.0, math.inf, -math.inf, math.nan)


def _class_of(xp: Any, part: Any) -> Any:
    size = xp.where(part == 0, 0, xp.where(xp.isinf(part), 4, 2))
    return xp.where(xp.isnan(part), 6, xp.where(xp.signbit(part), size + 1, size))


def with_complex_limits(xp: Any, name: str) -> Callable[[Any], Any]:
    """The function `name` of `xp`, with NumPy's results at zero, NaN and infinite imaginary parts.

    There the result depends only on the classes of the two parts, so a table holds it. That is
    not so for sin, cos and tan.
    """
    function = getattr(xp, name)
    points = np.array([complex(real, imag) for real in _CLASSES for imag in _CLASSES])
    with np.errstate(all="ignore"):
        limits = (np.exp(points) - 1 if name == "expm1" else getattr(np, name)(points)).tolist()

    def mended(z: Any) -> Any:
        if z.dtype not in (xp.complex64, xp.complex128):
            return function(z)
        real, imag = xp.real(z), xp.imag(z)
        table = xp.asarray(limits, dtype=z.dtype, device=getattr(z, "device", None))
        found = table[_class_of(xp, real) * len(_CLASSES) + _class_of(xp, imag)]
        return xp.where(xp.isnan(real) | ~xp.isfinite(imag) | (z == 0), found, function(z))

    return mended


def with_signed_zeros(xp: Any) -> dict[str, Callable[[Any, Any], Any]]:
    """`remainder` and `floor_divide` of `xp`, whose zeros then have the signs that Python gives."""

    def remainder(x: Any, y: Any) -> Any:
        rest = xp.remainder(x, y)
        return xp.copysign(rest, y) if xp.isdtype(rest.dtype, "real floating") else rest

    def floor_divide(x: Any, y: Any) -> Any:
        whole = xp.floor_divide(x, y)
        return xp.copysign(whole, x / y) if xp.isdtype(whole.dtype, "real floating") else whole

    return {"remainder": remainder, "floor_divide": floor_divide}
