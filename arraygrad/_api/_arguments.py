"""Checking the arguments that are not arrays, and making views for the functions that give one."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from arraygrad._array.array import Array, ArrayLike, borrow, new_array, wrap
from arraygrad._array.operands import array_operand, common_device, is_array
from arraygrad._core.value import DType, Shape, Value, device_of
from arraygrad._devices.base import Device
from arraygrad._devices.lengths import ChunkedShape, ShardedShape, UnknownLength, needs_lengths
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops.fitting import cast
from arraygrad._ops.shapes import copy, index_dtype, reshaped, to_device

AxisLike: TypeAlias = int | Sequence[int] | None
DTypeLike: TypeAlias = Any
DeviceLike: TypeAlias = Device | str | None


def as_array(x: ArrayLike) -> Array:
    """`x` as an Array that shares its memory."""
    if isinstance(x, Array):
        return x
    return borrow(x) if is_array(x) else wrap(array_operand(x))


def is_scalar(x: Array) -> bool:
    """Whether NumPy would have a scalar here, which is immutable, rather than a 0-d array."""
    return x._link is None and not x._value.shape


def viewable(x: ArrayLike) -> Array:
    """As `as_array`, to take a view of. A scalar has none, so it is copied to a 0-d array."""
    x = as_array(x)
    return new_array(copy(array_operand(x))) if is_scalar(x) else x


def one_axis(axis: int, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def axes_of(axis: AxisLike, ndim: int) -> tuple[int, ...]:
    """The sorted, non-negative axes of a reduction."""
    return tuple(range(ndim) if axis is None else sorted(normalize_axis_tuple(axis, ndim)))


def only_axis(axis: int | None, ndim: int, function: str) -> int:
    """The axis for a function that the standard lets go without one only for vectors."""
    if axis is None and ndim > 1:
        raise ValueError(f"{function} needs an axis for an array with {ndim} axes; pass axis=")
    return one_axis(axis or 0, ndim)


def flattened(value: Value) -> Value:
    return reshaped(value, (value.size,))


def index_operand(indices: ArrayLike, like: Value, role: str = "indices") -> Value:
    """Integers as indices on the device of `like`. Those on the host suit any device."""
    value, device = array_operand(indices), device_of(like)
    is_empty_list = not value.size and isinstance(indices, list | tuple)
    if value.dtype.kind not in "iub" and not is_empty_list:
        raise TypeError(f"{role} must be integers, not {value.dtype}; convert with xp.astype")
    if device_of(value) is not CPU:
        common_device([None, None], [value, like])
    return cast(to_device(value, device), index_dtype(device))


def widened_if_needed(x: ArrayLike, other: ArrayLike) -> ArrayLike:
    """`x`, ready to be compared with `other` even if it is an int beyond that one's dtype."""
    dtype = getattr(other, "dtype", None)
    if type(x) is int and isinstance(dtype, np.dtype) and dtype.kind in "iu":
        if not np.iinfo(dtype).min <= x <= np.iinfo(dtype).max:
            return np.asarray(x)[()]
    return x


def integers(values: int | Sequence[int]) -> tuple[int, ...]:
    if isinstance(values, tuple | list) or len(getattr(values, "shape", ())):
        if UnknownLength.in_use and any(value is None for value in values):  # type: ignore[union-attr]
            raise needs_lengths("a shape that holds None")
        return tuple(map(operator.index, values))  # type: ignore[arg-type]
    return (operator.index(values),)  # type: ignore[arg-type]


def as_shape(shape: int | Sequence[int]) -> Shape:
    if isinstance(shape, ChunkedShape | ShardedShape):  # What is made in it is split up alike.
        return shape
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
