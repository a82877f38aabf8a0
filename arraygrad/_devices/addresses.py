"""Where the elements of a raw array lie, for the libraries that say so: NumPy and CuPy."""

from types import SimpleNamespace
from typing import Any

import numpy as np


def is_cupy_array(x: Any) -> bool:
    """Whether `x` is CuPy's. This is asked of any object, also before the adapter is loaded."""
    kind = type(x)
    return kind.__module__ == "cupy" and kind.__name__ == "ndarray"


def has_addresses(x: Any) -> bool:
    return isinstance(x, np.ndarray) or is_cupy_array(x)


def outline(raw: Any) -> Any:
    """A NumPy array with the addresses of `raw`. It must not be read: they may be a GPU's."""
    if isinstance(raw, np.ndarray):
        return raw
    if not raw.size:
        return np.empty(raw.shape, raw.dtype)
    interface = {"shape": raw.shape, "strides": raw.strides, "typestr": raw.dtype.str, "version": 3}
    interface["data"] = raw.data.ptr, False
    return np.asarray(SimpleNamespace(__array_interface__=interface))
