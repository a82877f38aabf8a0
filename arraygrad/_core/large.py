"""The seam through which eager arithmetic on large NumPy arrays reaches threaded kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._devices.numpy_backend import NUMPY
from arraygrad._devices.targets import target_module

#: From this many elements on, a result repays the cost of calling a kernel.
LARGE = 1 << 17


def run_kernel(name: str, args: Sequence[Any]) -> Any:
    """The result of a primitive that rounds exactly, which is then finite, or None."""
    return target_module(NUMPY.target, "eager_kernels").run_kernel(name, args)


def add_with_kernel(target: Any, value: Any) -> bool:
    """Whether a kernel did ``target += value``, without warnings."""
    return target_module(NUMPY.target, "eager_kernels").add_with_kernel(target, value)


def add_cotangent(target: Any, value: Any) -> None:
    """``target += value``, for two arrays of one shape and dtype that share no memory."""
    if target.size < LARGE or not add_with_kernel(target, value):
        target += value


def may_be_large(*args: Any) -> bool:
    shape, bound = None, 1
    for arg in args:
        if type(arg) is np.ndarray and arg.shape != shape:
            shape, bound = arg.shape, bound * arg.size
    return bound >= LARGE


def with_kernels(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The eager implementation of the elementwise primitive `name`, which rounds exactly."""

    def run(*args: Any) -> Any:
        if may_be_large(*args) and (result := run_kernel(name, args)) is not None:
            return result
        return function(*args)

    return run
