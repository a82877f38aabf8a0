"""The seam through which eager arithmetic on large NumPy arrays reaches threaded kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._core import spares
from arraygrad._core.value import DType, Shape
from arraygrad._devices.numpy_backend import NUMPY
from arraygrad._devices.targets import target_module

#: From this many elements on, a result repays the cost of calling a kernel.
LARGE = 1 << 17
#: More zeros than this come from pages that the system clears only when they are touched.
_LARGEST_CLEARED = 1 << 21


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


def _is_row_major(array: Any) -> bool:
    steps = [abs(step) for step, size in zip(array.strides, array.shape) if step and size > 1]
    return steps == sorted(steps, reverse=True)


def into_spare(ufunc: np.ufunc, *args: Any) -> Any:
    """``ufunc(*args)``, in reused memory if the result is large and row-major."""
    arrays = [arg for arg in args if type(arg) is np.ndarray]
    result = np.broadcast(*arrays)
    if result.size < LARGE or not all(map(_is_row_major, arrays)):
        return ufunc(*args)
    kinds = (
        getattr(arg, "dtype", np.dtype(bool) if type(arg) is bool else type(arg)) for arg in args
    )
    return ufunc(*args, out=spares.empty(result.shape, ufunc.resolve_dtypes((*kinds, None))[-1]))


def copied(x: Any) -> Any:
    """A copy with the layout of `x`, or a row-major one if that is broadcast."""
    if x.size >= LARGE and _is_row_major(x):
        return spares.copy(x)
    return np.array(x, order="C") if 0 in x.strides else np.array(x)


def joined(parts: Sequence[Any], axis: int, length: int) -> Any:
    """``np.concatenate``, for arrays of one dtype whose lengths add up to `length`."""
    shape = (*parts[0].shape[:axis], length, *parts[0].shape[axis + 1 :])
    if math.prod(shape) < LARGE or not all(map(_is_row_major, parts)):
        return np.concatenate(parts, axis)
    return np.concatenate(parts, axis, out=spares.empty(shape, parts[0].dtype))


def filled(shape: Shape, fill: complex, dtype: DType) -> Any:
    if LARGE <= math.prod(shape) <= _LARGEST_CLEARED:
        result = spares.empty(shape, dtype)
        result.fill(fill)
        return result
    return np.zeros(shape, dtype) if type(fill) is int and not fill else np.full(shape, fill, dtype)


def for_large_arrays(
    name: str, function: Callable[..., Any], *, has_kernel: bool
) -> Callable[..., Any]:
    """The eager implementation of the elementwise primitive `name`."""
    is_ufunc = isinstance(function, np.ufunc) and function.nout == 1
    if not (has_kernel or is_ufunc):
        return function

    def run(*args: Any) -> Any:
        if not may_be_large(*args):
            return function(*args)
        if has_kernel and (result := run_kernel(name, args)) is not None:
            return result
        return into_spare(function, *args) if is_ufunc else function(*args)  # type: ignore[arg-type]

    return run
