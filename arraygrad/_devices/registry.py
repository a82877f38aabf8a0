"""Finding the back end of a namespace, a raw array or a device name. Adapters load on demand."""

import importlib
from inspect import getattr_static
from typing import Any, NamedTuple

import numpy as np

from arraygrad._concurrency import RenewedLock
from arraygrad._devices.base import Backend, Device
from arraygrad._devices.checks import DeviceError
from arraygrad._devices.numpy_backend import CPU, NUMPY


class _Adapter(NamedTuple):
    module: str
    class_name: str
    #: The module that users pass to ``ag.namespace``.
    namespace: str
    #: The library's name in prose, and how to install it.
    title: str
    installation: str


#: By the top-level package of the library.
_ADAPTERS = {
    "cupy": _Adapter(
        "cupy_backend",
        "CupyBackend",
        "cupy",
        "CuPy",
        "pip install cupy-cuda13x (or cupy-cuda12x, for the CUDA version that nvidia-smi shows)",
    ),
    "jax": _Adapter("jax_backend", "JaxBackend", "jax.numpy", "JAX", "pip install jax"),
    "torch": _Adapter("torch_backend", "TorchBackend", "torch", "PyTorch", "pip install torch"),
    "dask": _Adapter(
        "dask.backend", "DaskBackend", "dask.array", "Dask", 'pip install "arraygrad[dask]"'
    ),
    "array_api_strict": _Adapter(
        "strict_backend",
        "StrictBackend",
        "array_api_strict",
        "array-api-strict",
        "pip install array-api-strict",
    ),
}
#: Other packages that hold a library's classes, and other first words of its devices' names.
_OTHER_NAMES = {"jaxlib": "jax", "cuda": "cupy"}
_REQUIRED = (
    "asarray", "zeros", "ones", "reshape", "broadcast_to", "add", "multiply", "sum", "float32",
)  # fmt: skip

_backends: dict[str, Backend] = {"numpy": NUMPY}
_by_type: dict[type, Backend | None] = {np.ndarray: NUMPY}
_lock = RenewedLock()


def namespace_modules() -> dict[str, str]:
    """For NumPy and each library with an adapter, the module that is its namespace."""
    return {"numpy": "numpy", **{name: adapter.namespace for name, adapter in _ADAPTERS.items()}}


def _library(module_name: str) -> str:
    # SciPy and scikit-learn have their own copies of array-api-compat.
    package = module_name.rpartition("array_api_compat.")[2].partition(".")[0]
    return _OTHER_NAMES.get(package, package)


def _load(name: str) -> Backend:
    adapter = _ADAPTERS[name]
    try:
        importlib.import_module(name)
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == name
        problem = "is not installed" if absent else f"cannot be imported ({error})"
        raise DeviceError(
            f"this device needs {adapter.title}, which {problem}. Run {adapter.installation}."
        ) from error
    return getattr(importlib.import_module(f"{__package__}.{adapter.module}"), adapter.class_name)()


def backend_named(name: str) -> Backend:
    """The back end with an adapter of its own, or one that is in use. Pickles name this."""
    # Of threads that load it at once, all get the first.
    return _backends.get(name) or _backends.setdefault(name, _load(name))


def _refuse_unless_namespace(namespace: Any, name: str) -> None:
    missing = [function for function in _REQUIRED if not hasattr(namespace, function)]
    if missing:
        advice = "Pass a module such as numpy, cupy, jax.numpy, torch or dask.array."
        if hasattr(namespace, "__array_namespace__"):
            advice = "For the namespace of an array, pass x.__array_namespace__()."
        elif isinstance(namespace, str):
            name, advice = f"the string {namespace!r}", "Import the module, and pass that."
        raise TypeError(
            f"{name} is not an array API namespace: it lacks {', '.join(missing)}. {advice}"
        )


def backend_of_namespace(namespace: Any) -> Backend:
    name = str(getattr(namespace, "__name__", type(namespace).__name__))
    if name not in _ADAPTERS:
        _refuse_unless_namespace(namespace, name)
    if (library := _library(name)) == "numpy" or library in _ADAPTERS:
        return backend_named(library)
    from arraygrad._devices.generic_backend import GenericBackend

    # The arrays tell the back end, because one library may go by several namespaces or by none.
    probe = namespace.zeros((1,), dtype=namespace.float32)
    if not (hasattr(probe, "shape") and hasattr(probe, "dtype")):
        raise TypeError(f"{name} is not an array API namespace: its arrays lack shape and dtype")
    with _lock.lock:
        backend = _by_type.get(type(probe)) or _known_backend(probe)
        if backend is None:
            while name in _backends or name in _ADAPTERS:
                name += "_"
            backend = _backends[name] = _by_type[type(probe)] = GenericBackend(namespace, name)
        return backend


def backend_of_array(raw: Any) -> Backend | None:
    """The back end that `raw` is an array of, or None if it is no array."""
    kind = type(raw)
    if kind not in _by_type:
        _by_type[kind] = _recognise(raw)
    return _by_type[kind]


def _known_backend(raw: Any) -> Backend | None:
    if isinstance(raw, np.ndarray | np.generic):
        return NUMPY
    for kind in type(raw).__mro__:  # Users subclass tensors.
        library = _library(kind.__module__)
        if library in _ADAPTERS:
            return backend_named(library)
    return None


_DESCRIBING = ("shape", "dtype")


def _recognise(raw: Any) -> Backend | None:
    # A class with __getattr__, such as a dict of attributes, may raise anything for other names.
    if isinstance(raw, type) or any(getattr_static(raw, n, None) is None for n in _DESCRIBING):
        return None
    backend = _known_backend(raw)
    if backend is None and callable(getattr(raw, "__array_namespace__", None)):
        return backend_of_namespace(raw.__array_namespace__())
    return backend


def device(name: str | Device) -> Device:
    """The device called `name`: ``"cpu"`` (NumPy), ``"cuda:0"`` (CuPy), ``"jax:cpu:0"`` and so on.

    A device object of CuPy, JAX or PyTorch also serves as a name. Raises `DeviceError` if the
    library, the driver or the GPU is missing.

    >>> ag.device("cpu")
    device('cpu')
    """
    if isinstance(name, Device):
        return name
    if isinstance(name, str):
        if name == "cpu":
            return CPU
        prefix = name.partition(":")[0]
        library = _OTHER_NAMES.get(prefix, prefix)
        if library in _ADAPTERS or library in _backends:
            return backend_named(library).device_named(name)
    elif type(name).__name__.lower() == "device":
        if (library := _library(type(name).__module__)) in _ADAPTERS:
            return backend_named(library).device(name)
    raise ValueError(
        f"unknown device {name!r}; names look like 'cpu', 'cuda:0', 'jax:cpu:0' or 'torch:cpu'"
    )


def device_in(backend: Backend, given: Any) -> Device:
    """As `device`, for the ``device=`` of a namespace, which also takes its library's own."""
    if not isinstance(given, Device | str):
        for candidate in backend.devices():
            if type(candidate._native) is type(given) and candidate._native == given:
                return candidate
    return device(given)
