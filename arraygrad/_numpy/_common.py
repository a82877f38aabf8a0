"""What the composites share: conversion, constants on the right device, and refusing options."""

import math
from typing import Any

import numpy as np

from arraygrad._api._arguments import AxisLike, DTypeLike, as_array, axes_of
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.export import is_known
from arraygrad._array.handle import locate, make_view, read, root_layout
from arraygrad._array.operands import array_operand, is_array, is_operand
from arraygrad._array.steps import Broadcast, _follow, row_major_strides
from arraygrad._core.value import is_pending, stop_gradient, to_host
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops.elementwise import as_complex
from arraygrad._ops.shapes import to_device


class UnsupportedOptionError(NotImplementedError):
    """NumPy has this option and arraygrad does not, so only constants can use it."""

    def __init__(self, option: str) -> None:
        super().__init__(f"arraygrad does not support {option}")
        self.option = option


def require(name: str, value: Any, *supported: Any) -> None:
    if not any(value is choice or (type(value) is str and value == choice) for choice in supported):
        raise UnsupportedOptionError(f"{name}={value!r}")


def complain_if(fault: Array, error: Exception) -> None:
    """Check values where they can be seen. Under jit and vmap they cannot, nor if lazy."""
    if is_known(fault) and not is_pending(stop_gradient(array_operand(fault))) and xp.any(fault):
        raise error


def together(*sources: ArrayLike) -> list[Array]:
    """The sources as Arrays. Numbers and lists go to the device of the others."""
    arrays = [as_array(s if is_operand(s) else np.asarray(s)) for s in sources]
    device = next((x.device for x in arrays if x.device is not CPU), CPU)
    if device is CPU:
        return arrays
    return [x if is_array(s) and x.ndim else x.to_device(device) for s, x in zip(sources, arrays)]


def inexact(x: ArrayLike) -> Array:
    x = as_array(x)
    return x if x.dtype.kind in "fc" else xp.astype(x, float)


def converted(x: ArrayLike, dtype: DTypeLike) -> Array:
    return as_array(x) if dtype is None else xp.astype(x, dtype, copy=False)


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


def flat(x: ArrayLike) -> Array:
    return xp.reshape(x, (-1,))


def along(x: Array, axis: int, part: Any) -> Array:
    """``x[..., part, ...]`` on a non-negative axis."""
    return x[(*(slice(None),) * axis, part)]


def with_axes_last(x: Array, axis: AxisLike) -> Array:
    """`x` with the axes of a reduction merged into its last one."""
    axes = axes_of(axis, x.ndim)
    kept = [k for k in range(x.ndim) if k not in axes]
    shape = (*(x.shape[k] for k in kept), math.prod(x.shape[k] for k in axes))
    return xp.reshape(xp.permute_dims(x, (*kept, *axes)), shape)


def read_only(x: Array) -> Array:
    return make_view(x, Broadcast(x.shape))


def layout(x: Array) -> np.ndarray[Any, Any]:
    """An array of bytes with the strides, in elements, that `x` has in NumPy. Never read it."""
    root, path = locate(x)
    shape = root._value.shape
    ghost = _follow(shape, root_layout(root) or row_major_strides(shape), path)
    return _follow(x.shape, row_major_strides(x.shape), ()) if ghost is None else ghost
