"""The matrix exponential. Its derivative is a block of the exponential of a matrix twice as big."""

import math
from typing import Any

import numpy as np

from arraygrad._core.primitive import like_first
from arraygrad._core.traits import MATRIX_FUNCTION
from arraygrad._core.value import Value
from arraygrad._devices.base import Backend
from arraygrad._devices.checks import device_checks
from arraygrad._devices.numpy_backend import NUMPY
from arraygrad._ops.fitting import zeros_like
from arraygrad._ops.joining import concat
from arraygrad._ops.kinds import General
from arraygrad._ops.linalg import native
from arraygrad._ops.linalg.algebra import columns, discard_unreached, magnitude, rows
from arraygrad._ops.shapes import reshaped, transposed

#: The numerator of the Padé approximant of degree 13, which is accurate to double precision for
#: norms up to 5.37 (Higham, 2005).
_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]
_REACH = 5.37


def _halvings(xp: Any, a: Any) -> Any:
    """How often to halve each matrix. Powers tell that better than the norm if it is not normal."""
    size = xp.abs(a)
    unit = xp.max(size, axis=(-2, -1), keepdims=True) + 1
    size = size / unit
    sums = xp.sum(size, axis=-2, keepdims=True)
    radius = xp.zeros_like(unit)
    for power in range(2, 7):
        sums = sums @ size
        if power >= 5:
            largest = xp.max(sums, axis=-1, keepdims=True) + xp.finfo(size.dtype).smallest_normal
            radius = xp.maximum(radius, largest ** (1 / power))
    halvings = xp.ceil(xp.log2(radius / _REACH) + xp.log2(unit))
    return xp.maximum(halvings, xp.zeros_like(halvings))


def _scale_and_square(backend: Backend, a: Any) -> Any:
    xp = backend.xp
    halvings = _halvings(xp, a)
    a = a * xp.astype(0.5**halvings, a.dtype)
    second = a @ a
    fourth = second @ second
    powers = native.eye_like(backend, a), second, fourth, fourth @ second

    def in_squares(coefficients: list[float]) -> Any:
        high = sum(c * power for c, power in zip(coefficients[4:], powers[1:]))
        return sum(c * power for c, power in zip(coefficients, powers)) + powers[3] @ high

    even, odd = in_squares(_PADE[::2]), a @ in_squares(_PADE[1::2])
    with device_checks(False):
        result = xp.linalg.solve(even - odd, even + odd)

    def square(step: Any, result: Any) -> Any:
        return xp.where(step < halvings, result @ result, result)

    return backend.repeat(xp.max(halvings), square, result)


def _expm(backend: Backend, a: Any) -> Any:
    return native.of_finite(backend, a, lambda finite: _scale_and_square(backend, finite))


def _numpy_expm(a: Any) -> Any:
    if not a.size:
        return np.empty_like(a)
    try:
        from scipy.linalg import expm
    except ImportError:
        return _expm(NUMPY, a)
    return native.of_finite(NUMPY, a, expm).astype(a.dtype, copy=False)


def _frechet(a: Value, t: Value) -> Value:
    size, axis = a.shape[-1], a.ndim - 1
    unit = magnitude(t)  # A large direction would only add squarings.
    top, bottom = concat(a, t / unit, axis=axis), concat(zeros_like(a), a, axis=axis)
    corner = columns(rows(expm(concat(top, bottom, axis=axis - 1)), None, size), size, None)
    flat = (*a.shape[:-2], size * size, 1)
    return reshaped(discard_unreached(reshaped(t, flat), reshaped(corner, flat)), a.shape) * unit


expm: General = General(
    "expm",
    _numpy_expm,
    portable=native.on_backend(_numpy_expm, _expm),
    infer=like_first,
    jvp=lambda t, x: _frechet(x, t),
    vjp=lambda g, x: _frechet(transposed(x), g),
    traits=MATRIX_FUNCTION,
)
