"""A real NumPy array for an Array of a transform, as a subclass of ndarray needs one."""

from typing import Any

import numpy as np

from arraygrad._array.array import Array, new_array, unwrap
from arraygrad._array.handle import read, resolve, root_layout, storage_of
from arraygrad._array.steps import Slice, is_indexed
from arraygrad._array.writes import shadow_new_memory
from arraygrad._core.value import Tracer
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops.shapes import copy


def as_raw(x: Array) -> Any:
    """A raw array that `x` is the shadow of, so that a write to either shows in both."""
    root, path = resolve(x)
    if not isinstance(root._value, Tracer) or x.device is not CPU:
        return np.asarray(unwrap(x))
    if (x._link is None and not x.ndim) or is_indexed(path):
        root, path = new_array(copy(read(x))), ()
    shadow = storage_of(root).shadow
    raw: Any = None if shadow is None else shadow.home()
    if raw is None:
        value, layout = root._value, root_layout(root)
        is_column_major = layout is not None and layout[0] < layout[-1]
        raw = np.empty(value.shape, value.dtype, "F" if is_column_major else "C")
        shadow_new_memory(root, raw)
    for step in path:
        raw = raw[(*step.key, ...)] if type(step) is Slice else step.read(raw)
    return raw
