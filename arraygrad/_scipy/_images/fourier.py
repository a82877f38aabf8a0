"""Filters that multiply a spectrum."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arraygrad import special
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._numpy._common import constant
from arraygrad._scipy._calls import fixed, floats
from arraygrad._scipy._images.arguments import for_each, with_output


def _scaled_frequencies(x: Array, sizes: Any, n: Any, axis: Any) -> list[Array]:
    """For each axis, cycles per pixel times its size, shaped to broadcast."""
    n, axis, result = fixed(n), normalize_axis_index(fixed(axis), x.ndim), []
    for k, (length, size) in enumerate(zip(x.shape, floats(x, for_each(sizes, x.ndim))[1])):
        cycles = np.arange(length) / n if k == axis and n >= 0 else np.fft.fftfreq(length)
        result.append(size * constant(cycles.reshape(-1, *[1] * (x.ndim - 1 - k)), x))
    return result


def _ball(frequencies: list[Array]) -> Array:
    """The spectrum of a ball of unit volume, as a function of the square that is smooth at 0."""
    square = sum(xp.square(math.pi * f) for f in frequencies)
    return special.hyp0f1(1 + len(frequencies) / 2, -square / 4)


def _multiplied(
    factor: Callable[[list[Array]], Any], input: Array, n: Any, axis: Any, output: Any, **size: Any
) -> Array:
    (width,) = size.values()
    result = input * factor(_scaled_frequencies(input, width, n, axis))
    is_kept = input.dtype == np.complex64 or (
        input.dtype == np.float32 and result.dtype.kind == "f"
    )
    return xp.astype(result, output or (input.dtype if is_kept else result.dtype))


_FACTORS: dict[str, Callable[[list[Array]], Any]] = {
    "fourier_ellipsoid": _ball,
    "fourier_gaussian": lambda fs: math.prod(xp.exp(-2 * (math.pi * f) ** 2) for f in fs),
    "fourier_shift": lambda fs: math.prod(xp.exp(-2j * math.pi * f) for f in fs),
    "fourier_uniform": lambda fs: math.prod(map(special.sinc, fs)),
}
RULES = {
    name: with_output(functools.partial(_multiplied, factor), takes_values=True)
    for name, factor in _FACTORS.items()
}
