"""Finding the back end of a namespace, a raw array or a device name. Adapters load on demand."""

import importlib
import threading
from typing import Any

import numpy as np

from arraygrad._devices.base import Backend, Device
from arraygrad._devices.numpy_backend import CPU, NUMPY

#: The top-level package of a library, and the module and class of its adapter.
_ADAPTERS = {
    "jax": ("jax_backend", "JaxBackend"),
    "array_api_strict": ("strict_backend", "StrictBackend"),
}
_OTHER_NAMES = {"jaxlib": "jax"}
_REQUIRED = ("asarray", "zeros", "reshape", "broadcast_to", "add", "multiply", "sum", "float32")

_backends: dict[str, Backend] = {"numpy": NUMPY}
_by_type: dict[type, Backend | None] = {np.ndarray: NUMPY}
_lock = threading.RLock()


def _library(module_name: str) -> str:
    package = module_name.removeprefix("array_api_compat.").partition(".")[0]
    return _OTHER_NAMES.get(package, package)


def backend_named(name: str) -> Backend:
    with _lock:
        if name not in _backends:
            if name not in _ADAPTERS:
                return backend_of_namespace(importlib.import_module(name))
            module, adapter = _ADAPTERS[name]
            _backends[name] = getattr(importlib.import_module(f"{__package__}.{module}"), adapter)()
        return _backends[name]


def backend_of_namespace(namespace: Any) -> Backend:
    name = getattr(namespace, "__name__", type(namespace).__name__)
    if _library(name) in ("numpy", *_ADAPTERS):
        return backend_named(_library(name))
    missing = [function for function in _REQUIRED if not hasattr(namespace, function)]
    if missing:
        raise TypeError(
            f"{name} is not an array API namespace: it lacks {', '.join(missing)}. "
            "Pass a module such as numpy, cupy, jax.numpy or dask.array."
        )
    with _lock:
        while name in _backends and _backends[name].xp is not namespace:
            name += "_"
        return _backends.setdefault(name, Backend(namespace, name))


def backend_of_array(raw: Any) -> Backend | None:
    """The back end that `raw` is an array of, or None if it is no array."""
    kind = type(raw)
    if kind not in _by_type:
        _by_type[kind] = _recognise(raw)
    return _by_type[kind]


def _recognise(raw: Any) -> Backend | None:
    if isinstance(raw, np.ndarray | np.generic):
        return NUMPY
    if isinstance(raw, type) or not (hasattr(raw, "shape") and hasattr(raw, "dtype")):
        return None
    library = _library(type(raw).__module__)
    if library in _ADAPTERS:
        return backend_named(library)
    if hasattr(raw, "__array_namespace__"):
        return backend_of_namespace(raw.__array_namespace__())
    return None


def device(name: str | Device) -> Device:
    """The device called `name`: ``"cpu"``, ``"jax:cpu:0"`` and so on.

    >>> ag.device("cpu")
    device('cpu')
    """
    if isinstance(name, Device):
        return name
    if name == "cpu":
        return CPU
    library = _library(name.partition(":")[0]) if isinstance(name, str) else None
    if library not in _ADAPTERS and library not in _backends:
        raise ValueError(f"unknown device {name!r}; names look like 'cpu' or 'jax:cpu:0'")
    return backend_named(library).device_named(name)
