"""Letting NumPy itself run what arraygrad has no version of. Only constants may go this way."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._array.array import Array, borrow, new_array
from arraygrad._array.export import exported
from arraygrad._array.handle import peek, read
from arraygrad._core.value import stop_gradient, to_host
from arraygrad._devices.addresses import is_cupy_array
from arraygrad._devices.numpy_backend import CPU, NUMPY
from arraygrad._devices.registry import backend_of_array
from arraygrad._ops.shapes import to_device

Function: TypeAlias = Callable[..., Any]

#: NumPy's default for a keyword that was not given.
NO_VALUE: Any = np._NoValue


def has_own_dispatch(x: Any) -> bool:
    """Whether `x` belongs to another library that may know how to combine it with an Array."""
    handler = getattr(type(x), "__array_ufunc__", np.ndarray.__array_ufunc__)
    return (
        not isinstance(x, Array)
        and backend_of_array(x) in (None, NUMPY)
        and handler is not np.ndarray.__array_ufunc__
    )


def mapped(function: Function, tree: Any) -> Any:
    if type(tree) is dict:
        return {key: mapped(function, item) for key, item in tree.items()}
    if not isinstance(tree, list | tuple):
        return function(tree)
    items = [mapped(function, item) for item in tree]
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def _run(
    function: Function, to_numpy: Function, args: Sequence[Any], kwargs: dict[str, Any], like: Array
) -> Any:
    given: list[tuple[Any, np.ndarray[Any, Any]]] = []

    def unwrapped(x: Any) -> Any:
        x = borrow(x) if is_cupy_array(x) else x
        if not isinstance(x, Array | np.ndarray):
            return x
        host: Any = to_numpy(x) if isinstance(x, Array) else x
        if isinstance(x, Array) and not (
            type(peek(x)) is np.ndarray and np.may_share_memory(host, peek(x))
        ):
            host = host.view()
            host.flags.writeable = False  # A write to this copy would be lost.
        given.append((x, host))
        return host

    def wrapped(result: Any) -> Any:
        if type(result) is not np.ndarray or result.dtype.kind not in "biufc":
            return result
        for source, host in given:
            if result is host:
                return source
        if like.device is CPU and any(np.may_share_memory(result, host) for _, host in given):
            return borrow(result)
        return new_array(to_device(result, like.device))

    return mapped(wrapped, function(*mapped(unwrapped, args), **mapped(unwrapped, kwargs)))


def run_on_constants(
    function: Function, name: str, args: Sequence[Any], kwargs: dict[str, Any], like: Array
) -> Any:
    """The result of NumPy's own function, as Arrays on the device of `like`."""

    def to_numpy(x: Array) -> Any:
        return to_host(exported(x, name), name)

    return _run(function, to_numpy, args, kwargs, like)


def write_constants(
    function: Function, name: str, args: Sequence[Any], kwargs: dict[str, Any], like: Array
) -> Any:
    """As `run_on_constants`, for a function that is to write into a NumPy array."""
    action = f"{name} into a NumPy array"
    return _run(function, lambda x: x._exported_to_host(action), args, kwargs, like)


def run_on_contents(
    function: Function, name: str, args: Sequence[Any], kwargs: dict[str, Any], like: Array
) -> Any:
    """For functions whose results are integers, booleans or text, which carry no gradient."""
    return _run(function, lambda x: to_host(stop_gradient(read(x)), name), args, kwargs, like)


def run_on_shapes(
    function: Function, name: str, args: Sequence[Any], kwargs: dict[str, Any], like: Array
) -> Any:
    """For functions that look only at shapes and dtypes."""

    def blank(x: Any) -> Any:
        return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Array) else x

    return function(*mapped(blank, args), **mapped(blank, kwargs))
