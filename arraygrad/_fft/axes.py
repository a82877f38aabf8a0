"""Transforms of values over any axes, after cropping or padding them."""

import operator
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from arraygrad._api._arguments import integers, one_axis
from arraygrad._array.array import ArrayLike
from arraygrad._array.operands import promoted
from arraygrad._core.value import Value, device_of, is_complex
from arraygrad._ops import fourier
from arraygrad._ops.fitting import cast, full
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import concat
from arraygrad._ops.shapes import copy

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Sizes: TypeAlias = Sequence[int | None] | None
AxesLike: TypeAlias = Sequence[int] | None
#: An axis, and the length of the signal along it, unless that is the default.
Step: TypeAlias = tuple[int, int | None]


def checked_norm(norm: Norm) -> str:
    if norm is not None and norm not in fourier.OPPOSITE:
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return norm or "backward"


def _steps(value: Value, sizes: Sizes, axes: AxesLike) -> list[Step]:
    if axes is None:
        axes = range(-(value.ndim if sizes is None else len(sizes)), 0)
    chosen = [
        one_axis(k, value.ndim) for k in (axes if isinstance(axes, range) else integers(axes))
    ]
    if sizes is None:
        return [(axis, None) for axis in chosen]
    if len(sizes) != len(chosen):
        raise ValueError(f"s={tuple(sizes)} and axes={tuple(axes)} differ in length")
    lengths = [None if size is None else operator.index(size) for size in sizes]
    return [(k, value.shape[k] if size == -1 else size) for k, size in zip(chosen, lengths)]


def one_size(n: int | None) -> Sizes:
    """The `n` of a transform along one axis as `s`, in which -1 would have a meaning."""
    return (None if n is None else _positive(operator.index(n)),)


def _positive(size: int) -> int:
    if size < 1:
        raise ValueError(f"a Fourier transform needs at least 1 point, not {size}")
    return size


def _resized(value: Value, axis: int, size: int | None) -> Value:
    length = value.shape[axis]
    size = _positive(length if size is None else size)
    if size <= length:
        return value if size == length else take_slice(value, axis, slice(size))
    padding = (*value.shape[:axis], size - length, *value.shape[axis + 1 :])
    return concat(value, full(padding, 0, value.dtype, device_of(value)), axis=axis)


def _as_complex(value: Value) -> Value:
    return cast(value, np.promote_types(value.dtype, np.complex64))


def _complex_steps(value: Value, steps: list[Step], norm: str, inverse: bool) -> Value:
    axes = tuple(axis for axis, _ in steps)
    if len(set(axes)) < len(axes):  # An axis that is named twice is transformed twice.
        for step in reversed(steps):
            value = _complex_steps(value, [step], norm, inverse)
        return value
    for axis, size in steps:
        value = _resized(value, axis, size)
    if not steps:
        return value
    return fourier.fft(_as_complex(value), axes=axes, norm=norm, inverse=inverse)


def complex_transform(x: ArrayLike, s: Sizes, axes: AxesLike, norm: str, inverse: bool) -> Value:
    (value,) = promoted(x, floating=True)
    steps = _steps(value, s, axes)
    return _complex_steps(value, steps, norm, inverse) if steps else copy(_as_complex(value))


def _real_steps(value: Value, s: Sizes, axes: AxesLike) -> tuple[list[Step], Step]:
    steps = _steps(value, s, axes)
    if not steps:
        raise ValueError("a real Fourier transform needs at least one axis")
    return [(k, value.shape[k] if size is None else size) for k, size in steps[:-1]], steps[-1]


def from_real(x: ArrayLike, s: Sizes, axes: AxesLike, norm: str) -> Value:
    (value,) = promoted(x, floating=True)
    if is_complex(value):
        raise TypeError(
            f"this transform is for real input, not {value.dtype}; use fft, or take xp.real first"
        )
    others, (axis, size) = _real_steps(value, s, axes)
    value = cast(_resized(value, axis, size), np.promote_types(value.dtype, np.float32))
    return _complex_steps(fourier.rfft(value, axis=axis, norm=norm), others, norm, False)


def to_real(x: ArrayLike, s: Sizes, axes: AxesLike, norm: str) -> Value:
    (value,) = promoted(x, floating=True)
    others, (axis, size) = _real_steps(value, s, axes)
    size = _positive(2 * (value.shape[axis] - 1) if size is None else size)
    value = _resized(_complex_steps(value, others, norm, True), axis, size // 2 + 1)
    return fourier.irfft(_as_complex(value), axis=axis, norm=norm, size=size)
