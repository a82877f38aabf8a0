"""Turning what users pass into values: conversion, devices and promotion."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from arraygrad._array.handle import Handle, Storage, View, displaced, displacing_root, read
from arraygrad._array.shadows import shadowing, shadows
from arraygrad._array.steps import Slice
from arraygrad._autograd.tape import Recorded
from arraygrad._core.mode import current_trace
from arraygrad._core.value import (
    PYTHON_SCALARS,
    Boxed,
    Buffer,
    DType,
    Tracer,
    Value,
    ValueLike,
    device_of,
    in_native_order,
    is_complex,
    is_python_scalar,
    is_tracked,
    unbox,
)
from arraygrad._devices import keys
from arraygrad._devices.addresses import has_addresses
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU, NUMPY
from arraygrad._devices.registry import backend_of_array
from arraygrad._ops import squares
from arraygrad._ops.fitting import cast, full
from arraygrad._ops.joining import stack
from arraygrad._ops.kinds import Elementwise, Kind, kind_of, promote_kinds
from arraygrad._ops.shapes import to_device
from arraygrad._ops.trigonometric import COMPLEX_FORMS


def is_operand(x: object) -> bool:
    return (
        isinstance(x, Handle | bool | int | float | complex | list | tuple | range)
        or backend_of_array(x) is not None
    )


def is_array(x: object) -> bool:
    """Whether `x` is an Array, or a raw array or NumPy scalar that holds numbers."""
    if isinstance(x, np.ndarray | np.generic):
        return x.dtype.kind in "biufc"
    return isinstance(x, Handle) or backend_of_array(x) is not None


def raw_value(raw: Any, *, native: bool = True) -> Value:
    """A raw array as a value. It is a copy only to get the machine's byte order, if `native`."""
    backend = backend_of_array(raw)
    if backend is None:
        raise TypeError(
            f"expected an array or a number, not {type(raw).__name__}; convert it with xp.asarray"
        )
    if backend is not NUMPY:
        return Buffer(raw, backend.device_of(raw))
    if raw.dtype.kind not in "biufc":
        raise TypeError(f"Unsupported dtype {raw.dtype}; convert the array to numbers")
    if type(raw) is not np.ndarray and isinstance(raw, np.ndarray):
        if hasattr(raw, "mask"):
            raise TypeError("masked arrays are not supported; use .filled() and xp.where")
        if isinstance(raw, np.matrix):
            raise TypeError("np.matrix gives * another meaning; convert it with np.asarray")
        raw = np.asarray(raw)
    return in_native_order(raw) if native else raw


def stand_in_for(raw: Any, kind: Any = Handle) -> Any:
    """The handle that has the contents of a raw array whose own memory is out of date, or None."""
    if shadows and has_addresses(raw) and (found := shadowing(raw)):
        return kind._of(None, View(*found)) if found[1] else found[0]
    if not displaced or not is_array(raw) or hasattr(raw, "mask"):
        return None
    value = raw_value(raw, native=False)
    root = displacing_root(value, kind._of(value, Storage(borrowed=True)))
    return (
        root
        if root is None or isinstance(root, kind)
        else kind._of(None, View(root, (Slice.of(keys.whole(value.shape)),)))
    )


_PYTHON_KINDS: dict[str, type] = {"i": int, "f": float, "c": complex}
_Operand = TypeVar("_Operand", Value, ValueLike)


def operand(x: Any) -> ValueLike:
    """The value of `x`. A Python scalar stays one, so that it can take the dtype of others."""
    if isinstance(x, Handle):
        return read(x)
    if type(x) in PYTHON_SCALARS or isinstance(x, Boxed):
        return x
    if isinstance(x, list | tuple | range):
        return from_nested(x)
    if isinstance(x, int | float) and not isinstance(x, np.generic):
        return np.asarray(x)[()]  # In NumPy only Python's own numbers take the dtype of others.
    value = raw_value(x, native=False)
    if (shadows or displaced) and (handle := stand_in_for(x)) is not None:
        return read(handle)
    trace = current_trace()
    if trace is not None:
        return trace.capture(value)
    return value if value.dtype.isnative else raw_value(x)


def array_operand(x: Any) -> Value:
    """The value of `x`, with a shape and a dtype."""
    value = operand(x)
    return unbox(raw_value(np.asarray(value)))[()] if is_python_scalar(value) else value


def _holds_arrays(nested: Any) -> bool:
    kinds = set(map(type, nested))
    if kinds <= PYTHON_SCALARS:
        return False
    return any(
        _holds_arrays(item)
        if isinstance(item, list | tuple)
        else is_array(item) and not isinstance(item, np.generic)
        for item in nested
    )


def from_nested(nested: Sequence[Any], dtype: DType | None = None) -> Value:
    """The value of nested sequences, which may hold arrays."""
    if not _holds_arrays(nested):
        return raw_value(np.array(nested, dtype))
    items = promoted(*(from_nested(i, dtype) if isinstance(i, list | tuple) else i for i in nested))
    if any(item.shape != items[0].shape for item in items):
        shapes = ", ".join(map(str, dict.fromkeys(item.shape for item in items)))
        raise ValueError(f"cannot make one array from items with the shapes {shapes}")
    return stack(*items, axis=0)


def _is_portable(source: Any, value: ValueLike) -> bool:
    """Whether a value on the host is a number or a list, which suits any device."""
    if isinstance(value, np.generic):
        return True
    if isinstance(source, list | tuple | range):
        return not isinstance(value, Tracer) or not is_tracked(value)
    return isinstance(value, Tracer) and not value.ndim


def common_device(sources: Sequence[Any], values: list[_Operand]) -> Device:
    """The one device of the operands. Numbers and lists among `values` are moved there.

    So are NumPy's arrays, where the library's own operations take them.
    """
    devices = [device_of(value) for value in values]
    device = next((d for d in devices if d is not CPU), CPU)
    if device is not CPU:
        for position, (source, value) in enumerate(zip(sources, values)):
            if type(value) in PYTHON_SCALARS or devices[position] is device:
                continue
            if devices[position] is not CPU or not (
                _is_portable(source, value) or device._backend.mixes_with_numpy(device)
            ):
                raise ValueError(
                    f"operands are on two devices, {device} and {devices[position]}. Move one "
                    f"with xp.asarray(x, device={device.name!r}) or x.to_device."
                )
            values[position] = to_device(value, device)
    return device


def promotion_kind(source: Any, value: ValueLike) -> Kind:
    if isinstance(source, Handle) and source._is_number:
        return _PYTHON_KINDS.get(source._value.dtype.kind) or kind_of(value)
    return kind_of(value)


def operands(*sources: Any) -> list[Value]:
    """Array values on one device, with their own dtypes."""
    values = list(map(array_operand, sources))
    common_device(sources, values)
    return values


def as_dtype(value: ValueLike, dtype: DType, device: Device) -> Value:
    """An array value or Python scalar as an array of `dtype` on `device`."""
    if is_python_scalar(value):
        scalar = np.asarray(value, dtype)[()]
        return (
            to_device(scalar, device) if current_trace() is None else full((), value, dtype, device)
        )
    return cast(value, dtype)


def promoted(*sources: Any, floating: bool = False) -> list[Value]:
    """Array values on one device with one dtype; with `floating`, not an integer one."""
    values = list(map(operand, sources))
    plain = [value for value in values if type(value) is Recorded and value.plain]
    if len(plain) == len(values) and all(value.dtype is plain[0].dtype for value in plain):
        return [*plain]
    kinds = list(map(promotion_kind, sources, values))
    device = common_device(sources, values)
    dtype = promote_kinds([*kinds, float] if floating else kinds)
    dtype = device._backend.narrow(dtype, device)
    return [as_dtype(value, dtype, device) for value in values]


def apply_elementwise(primitive: Elementwise, *sources: Any) -> Value:
    values = list(map(operand, sources))
    if primitive in COMPLEX_FORMS and is_complex(values[0]):
        primitive = COMPLEX_FORMS[primitive]
    if not any(isinstance(value, Boxed) for value in values):
        return primitive(*values)
    kinds = tuple(map(promotion_kind, sources, values))
    dtypes = primitive.signature_on(common_device(sources, values), kinds)
    return squares.apply(
        primitive, [v if is_python_scalar(v) else cast(v, d) for v, d in zip(values, dtypes)]
    )
