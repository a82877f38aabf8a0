"""Moving a raw array to another device, of its own back end or of another.

A later write to either array must not show in the other. So memory is shared only where neither
side can write to it, and otherwise copied once, on the GPU if both sides are there.
"""

import weakref
from typing import Any

import numpy as np

from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU

_DLPACK_CPU = 1
_lent: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def is_lent(array: Any) -> bool:
    """Whether `array` came from a move, and is read-only just until a write copies it."""
    return _lent.get(id(array)) is array


def _lend(raw: Any) -> Any:
    """A NumPy array on the memory of an immutable array, or None if that cannot be had."""
    try:
        if raw.__dlpack_device__()[0] != _DLPACK_CPU:
            return None
        view = np.from_dlpack(raw)
    except (AttributeError, BufferError, RuntimeError):  # No DLPack, or not in one piece.
        return None
    view.flags.writeable = False
    _lent[id(view)] = view
    return view


def moved(raw: Any, source: Device, target: Device) -> Any:
    """The contents of `raw`, which is on `source`, as a raw array on `target`."""
    origin, destination = source._backend, target._backend
    if origin is destination:
        return destination.move(raw, target)
    if target is CPU:
        if not origin.mutable and raw.ndim and (view := _lend(raw)) is not None:
            return view
        host = origin.to_host(raw)
        fresh = origin.gpu_index(source) is not None and host.flags.writeable
        return host if fresh else np.array(host)
    gpu, dtype = origin.gpu_index(source), origin.numpy_dtype(raw.dtype)
    if gpu is not None and gpu == destination.gpu_index(target):
        if destination.offers(dtype, target):
            # The copy also makes it compact, which JAX needs.
            return destination.from_gpu(origin.copy(raw), target)
    return destination.from_host(origin.to_host(raw), target)
