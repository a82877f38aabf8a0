"""Making and fitting values to a shape and a dtype. Primitives are found by name, on use."""

import functools
import operator

import numpy as np

from arraygrad._core.mode import current_trace, observers, reproducible
from arraygrad._core.value import (
    PRIMITIVES,
    DType,
    Params,
    Shape,
    Slopes,
    Value,
    device_of,
)
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU


def full(shape: Shape, fill: complex, dtype: DType, device: Device) -> Value:
    """A new array of one Python scalar. Under jit it is part of the graph."""
    primitive = PRIMITIVES["full"]
    params: Params = {"shape": shape, "fill": fill, "dtype": dtype, "device": device}
    if (trace := current_trace()) is not None:
        return trace.process(primitive, (), params)
    value = primitive.numpy(**params) if device is CPU else primitive.run_on(device, (), params)
    return reproducible(value, functools.partial(full, **params)) if observers else value


def zeros_like(value: Value) -> Value:
    return full(value.shape, 0, value.dtype, device_of(value))


def cast(value: Value, dtype: DType) -> Value:
    """`value` as `dtype`; the real part if that is real."""
    if value.dtype.kind == "c" and dtype.kind != "c":
        if dtype.kind == "b":
            return PRIMITIVES["not_equal"](value, 0)
        value = PRIMITIVES["real"](value)
    return value if value.dtype == dtype else PRIMITIVES["astype"](value, dtype=dtype)


def expand(value: Value, shape: Shape) -> Value:
    return value if value.shape == shape else PRIMITIVES["broadcast_to"](value, shape=shape)


def widened(value: Value) -> Value:
    """`value` in a dtype fit for long sums. One in float16 stops growing at 2,048 terms."""
    return cast(value, np.dtype(np.float32)) if value.dtype.char == "e" else value


def unbroadcast(value: Value, shape: Shape) -> Value:
    """`value` summed over the axes that broadcasting added to `shape`."""
    if value.shape == shape:
        return value
    added = value.ndim - len(shape)
    stretched = [a + added for a, size in enumerate(shape) if size != value.shape[a + added]]
    summed = PRIMITIVES["sum"](widened(value), axes=(*range(added), *stretched), keepdims=not added)
    value = cast(summed, value.dtype)
    return value if value.shape == shape else PRIMITIVES["reshape"](value, shape=shape)


def total(terms: Slopes) -> Value:
    """The sum of the terms that are not None, of which there is at least one."""
    return functools.reduce(operator.add, [term for term in terms if term is not None])


def optional_total(terms: Slopes) -> Value | None:
    """The sum of the terms, where None is zero."""
    present = [term for term in terms if term is not None]
    return functools.reduce(operator.add, present) if present else None


def fit(cotangent: Value, shape: Shape, dtype: DType) -> Value:
    """`cotangent` summed over the axes that broadcasting added to `shape`, as `dtype`."""
    return cast(unbroadcast(cotangent, shape), dtype)
