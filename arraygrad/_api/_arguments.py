"""Checking the arguments that are not arrays, and making views for the functions that give one."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from arraygrad._array.array import Array, ArrayLike, borrow, wrap
from arraygrad._array.operands import array_operand, is_array
from arraygrad._core.value import DType, Shape
from arraygrad._devices.base import Device

AxisLike: TypeAlias = int | Sequence[int] | None
DTypeLike: TypeAlias = Any
DeviceLike: TypeAlias = Device | str | None


def as_array(x: ArrayLike) -> Array:
    """`x` as an Array that shares its memory."""
    if type(x) is Array:
        return x
    return borrow(x) if is_array(x) else wrap(array_operand(x))


def one_axis(axis: int, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def axes_of(axis: AxisLike, ndim: int) -> tuple[int, ...]:
    """The sorted, non-negative axes of a reduction."""
    return tuple(range(ndim) if axis is None else sorted(normalize_axis_tuple(axis, ndim)))


def integers(values: int | Sequence[int]) -> tuple[int, ...]:
    if isinstance(values, tuple | list) or len(getattr(values, "shape", ())):
        return tuple(map(operator.index, values))  # type: ignore[arg-type]
    return (operator.index(values),)  # type: ignore[arg-type]


def as_shape(shape: int | Sequence[int]) -> Shape:
    sizes = integers(shape)
    if any(size < 0 for size in sizes):
        raise ValueError(f"negative dimensions are not allowed: {sizes}")
    return sizes


def dtype_on(dtype: DTypeLike, device: Device) -> DType:
    """A user's dtype as NumPy's dtype object, narrowed to what `device` offers."""
    try:
        result = np.dtype(dtype)
    except TypeError:
        result = device._backend.numpy_dtype(dtype)
    if result.kind not in "biufc":
        raise TypeError(f"arrays of dtype {result} are not supported; use a numeric dtype")
    return device._backend.narrow(result, device)
