"""Running NumPy code for the back ends whose memory is the host's."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._core.value import Buffer, Spec, Value
from arraygrad._devices.base import Device


def is_on_host(device: Device) -> bool:
    """Whether going through NumPy costs no transfer from an accelerator."""
    library = device._backend.name
    if library == "jax":
        return bool(device._native.platform == "cpu")
    if library == "torch":
        return bool(device._native.type == "cpu")
    return library != "cupy"


def is_staged(args: Sequence[Value], device: Device) -> bool:
    """Whether JAX is compiling, so that the operands have no contents yet."""
    if device._backend.name != "jax":
        return False
    tracer = importlib.import_module("jax").core.Tracer
    return any(type(arg) is Buffer and isinstance(arg.raw, tracer) for arg in args)


def through_host(function: Callable[..., Any], args: Sequence[Buffer], result: Spec) -> Buffer:
    """An elementwise `function` of NumPy arrays, applied to the buffers of one device."""
    device = args[0].device
    backend = device._backend
    raws = [arg.raw for arg in args]

    def on_host(*blocks: Any) -> Any:
        return np.asarray(function(*map(np.asarray, blocks)))

    if is_staged(args, device):
        jax = importlib.import_module("jax")
        return Buffer(jax.pure_callback(on_host, jax.ShapeDtypeStruct(*result), *raws), device)
    return Buffer(backend.from_host(on_host(*map(backend.to_host, raws)), device), device)
