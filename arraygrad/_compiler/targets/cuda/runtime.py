"""What launches need from CuPy."""

import contextlib
import functools
from typing import Any

from arraygrad._compiler.targets.cuda.source import Source
from arraygrad._devices.base import Device

#: The widest load, which needs an address that is a multiple of its size.
VECTOR_BYTES = 16
#: A contracted product is not rounded, so two kernels could disagree about one value, and no
#: element would equal its own maximum. The math functions keep their explicit multiply-adds.
OPTIONS = ("--fmad=false",)


@functools.lru_cache(maxsize=4096)
def _raw_kernel(kind: Any, source: Source) -> Any:
    return kind(source.text, source.name, options=OPTIONS)


def raw_kernel(source: Source) -> Any:
    """CuPy compiles it for each GPU at the first launch there, and keeps the binary on disk."""
    import cupy

    return _raw_kernel(cupy.RawKernel, source)


def on_gpu(device: Device) -> contextlib.AbstractContextManager[Any]:
    """CuPy allocates and launches on the current GPU, wherever the operands are."""
    return contextlib.nullcontext() if device._is_current() else device._native
