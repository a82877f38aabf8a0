"""Fourier transforms as graphs of matrix products, which routines can do."""

import math
from collections.abc import Sequence

import numpy as np

from arraygrad._compiler.fusion.fourier import roots_of_unity
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Value, real_dtype
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fitting import cast
from arraygrad._ops.indexing import flipped, take_slice
from arraygrad._ops.joining import concat
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.shapes import move_axis, reshaped, transposed

_MAX_FOURIER_FACTOR = 128
#: A transform of up to this length is one matrix product.
_DIRECT_LENGTH = 16


def _first_factor(length: int) -> int:
    """A divisor that leaves lengths of about the same size; `length` itself if there is none."""
    if length <= _DIRECT_LENGTH:
        return length
    wanted = length ** (1 / math.ceil(math.log(length, 2 * _DIRECT_LENGTH) - 1e-9))
    divisors = [d for d in range(2, length + 1) if length % d == 0]
    return min(divisors, key=lambda d: abs(math.log(d / min(wanted, math.sqrt(length)))))


def _transformed(x: Value, sign: int, factor: float) -> Value:
    """Along the last axis, by the factorisation of Cooley and Tukey into matrix products."""
    *batch, length = x.shape
    first = _first_factor(length)
    rest = length // first

    def roots(rows: int, columns: int, of: int, times: float = 1) -> Value:
        table = roots_of_unity(-sign * np.outer(np.arange(rows), np.arange(columns)), of)
        return current_trace().literal((table * times).astype(x.dtype))

    if rest == 1:
        rows = reshaped(x, (math.prod(batch), length))
        return reshaped(matmul(rows, roots(length, length, length, factor)), x.shape)
    columns = transposed(reshaped(x, (*batch, first, rest)))
    turned = matmul(columns, roots(first, first, first)) * roots(rest, first, length)
    if _first_factor(rest) == rest:
        return reshaped(matmul(roots(rest, rest, rest, factor), turned), x.shape)
    return reshaped(transposed(_transformed(transposed(turned), sign, factor)), x.shape)


def fft(x: Value, *, axes: Sequence[int], norm: str, inverse: bool) -> list[Value]:
    for axis in axes:
        power = 0.5 if norm == "ortho" else inverse == (norm == "backward")
        moved = move_axis(x, axis, x.ndim - 1)
        moved = _transformed(moved, 1 if inverse else -1, x.shape[axis] ** -power)
        x = move_axis(moved, x.ndim - 1, axis)
    return [x]


def rfft(x: Value, *, axis: int, norm: str) -> list[Value]:
    x = cast(x, np.promote_types(x.dtype, np.complex64))
    (spectrum,) = fft(x, axes=(axis,), norm=norm, inverse=False)
    return [take_slice(spectrum, axis, slice(x.shape[axis] // 2 + 1))]


def irfft(x: Value, *, axis: int, norm: str, size: int) -> list[Value]:
    mirrored = conjugate(flipped(take_slice(x, axis, slice(1, (size + 1) // 2)), axis))
    (signal,) = fft(concat(x, mirrored, axis=axis), axes=(axis,), norm=norm, inverse=True)
    return [cast(signal, real_dtype(x.dtype))]


def is_smooth(length: int) -> bool:
    first = _first_factor(length)
    return first <= _MAX_FOURIER_FACTOR and (first == length or is_smooth(length // first))
