"""CuPy's ways between the host and a GPU, which carry the gradient."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from arraygrad._array.array import Array, borrow, new_array, unwrap
from arraygrad._array.handle import read
from arraygrad._array.numbers import as_scalar
from arraygrad._core import pins
from arraygrad._core.value import Tracer
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops.shapes import to_device


def _in_stream(stream: Any) -> Any:
    return contextlib.nullcontext() if stream is None else stream


def download(
    x: Any, stream: Any = None, order: Any = "C", out: Any = None, blocking: bool = True
) -> Any:
    """``x.get()``."""
    if not isinstance(read(x), Tracer) and not isinstance(out, Array):
        if out is not None:
            pins.release(out)
        return unwrap(x).get(stream, order, out, blocking)
    with _in_stream(stream):
        host = new_array(to_device(read(x), CPU))
    if out is None:
        return np.copy(host, order) if order.upper() == "F" else host
    borrow(out)[...] = host
    return out


def as_numpy(a: Any, *args: Any, **options: Any) -> Any:
    """``cupy.asnumpy``."""
    if isinstance(a, list | tuple):
        return np.stack(list(map(as_numpy, a)))
    if not isinstance(a, Array):
        return np.asarray(a)
    return as_scalar(a) if a.device is CPU else download(a, *args, **options)


def upload_into(x: Any, arr: Any, stream: Any = None) -> None:
    """``x.set(arr)``."""
    if (x.shape, x.dtype) != (arr.shape, arr.dtype):
        raise ValueError(f"cannot set {x.dtype}{list(x.shape)} from {arr.dtype}{list(arr.shape)}")
    with _in_stream(stream):
        x[...] = borrow(arr).to_device(x.device)
