"""What the composites share: conversion, constants on the right device, and refusing options."""

import math
from typing import Any

import numpy as np

from arraygrad._api._arguments import AxisLike, DTypeLike, as_array, axes_of
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.conditions import require
from arraygrad._array.export import is_known
from arraygrad._array.handle import locate, make_view, peek, read, root_layout
from arraygrad._array.numbers import as_scalar
from arraygrad._array.operands import array_operand, is_array, is_operand, promotion_kind
from arraygrad._array.steps import Broadcast, ghost_at, row_major_strides
from arraygrad._core.value import device_of, is_pending, stop_gradient, to_host
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops.elementwise import as_complex
from arraygrad._ops.gathering import scatter_add
from arraygrad._ops.logic import bitwise_invert
from arraygrad._ops.shapes import to_device


class UnsupportedOptionError(NotImplementedError):
    """NumPy has this option and arraygrad does not, so only constants can use it."""

    def __init__(self, option: str) -> None:
        super().__init__(f"arraygrad does not support {option}")
        self.option = option


def memory_order(order: str | None, allowed: str = "CFAK", default: str = "C") -> str:
    """NumPy's `order` argument as one capital letter."""
    letter = default if order is None else order.upper()
    if len(letter) != 1 or letter not in allowed:
        raise ValueError(f"order must be one of {', '.join(map(repr, allowed))}, not {order!r}")
    return letter


def complain_if(fault: Array, error: Exception) -> None:
    """Raise if `fault` holds anywhere. A lazy array is not computed for that."""
    value = stop_gradient(array_operand(fault))
    if not device_of(value)._backend.lazy or (is_known(fault) and not is_pending(value)):
        require(bitwise_invert(value), lambda: error)


def weak_type(x: ArrayLike) -> type | None:
    """The type of a Python number or of its stand-in under jit, which takes the dtype of arrays."""
    kind = promotion_kind(x, peek(x)) if isinstance(x, Array) else type(x)
    return kind if kind is float or kind is int or kind is complex else None


def strong(x: ArrayLike) -> Array:
    """`x` as ``np.asarray`` sees it, so that a Python number has a dtype of its own."""
    if isinstance(x, Array):
        return as_scalar(x)
    return as_array(x if is_operand(x) else np.asarray(x))


def together(*sources: ArrayLike) -> list[Array]:
    """The sources as Arrays. Numbers and lists go to the device of the others."""
    arrays = list(map(strong, sources))
    device = next((x.device for x in arrays if x.device is not CPU), CPU)
    if device is CPU:
        return arrays
    return [x if is_array(s) and x.ndim else x.to_device(device) for s, x in zip(sources, arrays)]


def weakly_together(*sources: ArrayLike) -> list[Array]:
    """As `together`, in one dtype, which Python numbers do not widen."""
    arrays = together(*sources)
    kinds = [weak_type(source) for source in sources]
    dtype = np.result_type(*(x.dtype if k is None else k() for x, k in zip(arrays, kinds)))
    return [converted(x, dtype) for x in arrays]


def inexact(x: ArrayLike) -> Array:
    x = as_array(x)
    return x if x.dtype.kind in "fc" else xp.astype(x, float)


def converted(x: ArrayLike, dtype: DTypeLike) -> Array:
    return as_array(x) if dtype is None else xp.astype(x, dtype, copy=False)


def inputs_for(ufunc: np.ufunc, *inputs: ArrayLike, **options: Any) -> list[Array]:
    """The inputs in the dtypes of the loop that NumPy chooses. It raises if there is none."""
    arrays = together(*inputs)
    kinds = [weak_type(x) or array.dtype for x, array in zip(inputs, arrays)]
    dtypes = ufunc.resolve_dtypes((*kinds, *(None,) * ufunc.nout), **options)
    return [
        filled((), x, array, dtype) if type(x) is int else converted(array, dtype)
        for x, array, dtype in zip(inputs, arrays, dtypes)
    ]


def detached(x: ArrayLike) -> Array:
    return wrap(stop_gradient(array_operand(x)))


def scattered_sums(count: int, positions: Array, terms: Array) -> Array:
    """A vector of `count` sums, to which each of the `terms` is added at its position."""
    zeros = filled((count,), 0, terms)
    return wrap(scatter_add(read(zeros), read(terms), read(positions), axis=0))


def constant(values: Any, like: Array, dtype: DTypeLike = None) -> Array:
    """A new array of host values on the device of `like`."""
    return wrap(to_device(np.array(values, dtype), like.device))


def filled(shape: tuple[int, ...], fill: ArrayLike, like: Array, dtype: DTypeLike = None) -> Array:
    dtype = like.dtype if dtype is None else dtype
    return like.__array_namespace__().full(shape, fill, dtype=dtype, device=like.device)


def complex_of(real: Array, imag: Array) -> Array:
    return wrap(as_complex(read(real), read(imag)))


def ranks(count: int, like: Array) -> Array:
    return constant(np.arange(count), like)


def on_host(x: Any, purpose: str) -> Any:
    """The contents of an argument that decides a shape, such as the places to split at."""
    if isinstance(x, list | tuple):
        return [on_host(item, purpose) for item in x]
    return to_host(array_operand(x), purpose) if is_array(x) else x


def lenient_axis(a: ArrayLike, axis: AxisLike) -> AxisLike:
    """NumPy lets the axis of a reduction be 0 or -1 even if there are no axes."""
    return None if type(axis) is int and axis in (0, -1) and not as_array(a).ndim else axis


def flat(x: ArrayLike) -> Array:
    return xp.reshape(x, (-1,))


def along(x: Array, axis: int, part: Any) -> Array:
    """``x[..., part, ...]`` on a non-negative axis."""
    return x[(*(slice(None),) * axis, part)]


def picked(x: Array, positions: np.ndarray[Any, Any], axis: int) -> Array:
    """``x.take(positions, axis)``, perhaps as a view. Slices fuse and differentiate faster."""
    steps = set(np.diff(positions).tolist()) or {1}
    if len(steps) > 1 or not len(positions):
        return xp.take(x, constant(positions, x), axis=axis)
    step, count = steps.pop(), len(positions)
    part = along(
        along(x, axis, slice(int(positions[0]), None, step or 1)), axis, slice(count if step else 1)
    )
    return part if step else xp.broadcast_to(part, resized(x, axis, count))


def resized(x: Array, axis: int, length: int) -> tuple[int, ...]:
    return (*x.shape[:axis], length, *x.shape[axis + 1 :])


def with_axes_last(x: Array, axis: AxisLike) -> Array:
    """`x` with the axes of a reduction merged into its last one."""
    axes = axes_of(axis, x.ndim)
    kept = [k for k in range(x.ndim) if k not in axes]
    shape = (*(x.shape[k] for k in kept), math.prod(x.shape[k] for k in axes))
    return xp.reshape(xp.permute_dims(x, (*kept, *axes)), shape)


def is_column_major(x: Array) -> bool:
    """Whether ``order="A"`` means "F" for `x`."""
    flags = layout(x).flags
    return flags.f_contiguous and not flags.c_contiguous


def read_only(x: Array) -> Array:
    return make_view(x, Broadcast(x.shape))


def layout(x: Array) -> np.ndarray[Any, Any]:
    """An array of bytes with the strides, in elements, that `x` has in NumPy. Never read it."""
    root, path = locate(x)
    shape = root._value.shape
    ghost = ghost_at(shape, root_layout(root) or row_major_strides(shape), path)
    return ghost_at(x.shape, row_major_strides(x.shape), ()) if ghost is None else ghost
