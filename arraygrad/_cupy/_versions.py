"""Which of our functions answers for each of CuPy's: the one that does for NumPy's of that name."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

import cupy
import numpy as np

from arraygrad import special
from arraygrad._array.array import Array
from arraygrad._array.numbers import Number, as_scalar
from arraygrad._array.operands import raw_value
from arraygrad._cupy._calls import Function, current_gpu, with_results_on_gpu
from arraygrad._devices.base import Device
from arraygrad._follow import callees
from arraygrad._follow.dispatch import call_ufunc
from arraygrad._numpy import table
from arraygrad._numpy.fallback import mapped
from arraygrad._numpy.functions import has_version
from arraygrad._numpy.outputs import store

#: Names that CuPy still has, and what NumPy calls them now.
_RENAMED = {
    "round_": "round", "product": "prod", "cumproduct": "cumprod", "alltrue": "all",
    "sometrue": "any", "trapz": "trapezoid", "row_stack": "vstack",
}  # fmt: skip
#: CuPy's modules, and NumPy's that they copy.
MODULES = {
    cupy: np,
    cupy.linalg: np.linalg,
    cupy.fft: np.fft,
    cupy.lib.stride_tricks: np.lib.stride_tricks,
}


def public(module: ModuleType) -> dict[str, Any]:
    """The functions and ufuncs that CuPy defines in a module."""
    return {
        name: member
        for name, member in vars(module).items()
        if name[0] != "_" and callable(member) and not isinstance(member, type)
        if (getattr(member, "__module__", None) or type(member).__module__).startswith("cupy")
    }


def counterpart(module: ModuleType, name: str) -> Any:
    """NumPy's function for one of CuPy's, if we have a version of that; else None."""
    found = vars(MODULES[module]).get(_RENAMED.get(name, name))
    return found if has_version(found) else None


@functools.cache
def _array_on(device: Device) -> Array:
    with device._native:
        return Array._of(raw_value(cupy.empty(0)))


def _creator(create: Function) -> Function:
    def call(*args: Any, blocking: bool = False, **kwargs: Any) -> Any:
        if "obj" in kwargs:
            args = (kwargs.pop("obj"),)
        args, kwargs = mapped(lambda x: as_scalar(x) if type(x) is Number else x, (args, kwargs))
        return create(_array_on(current_gpu()), *args, **kwargs)

    return call


def of_ufunc(ufunc: np.ufunc, method: str = "__call__") -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        if "_where" in kwargs:
            kwargs["where"] = kwargs.pop("_where")
        return call_ufunc(ufunc, method, args, {k: v for k, v in kwargs.items() if v is not None})

    return with_results_on_gpu(call)


def of_numpy(function: Any) -> Function:
    """What to call, with CuPy's arguments, for a function of NumPy's."""
    if isinstance(function, np.ufunc):
        return of_ufunc(function)
    if function in table.CREATORS:
        return _creator(table.CREATORS[function])
    return with_results_on_gpu(lambda *args, **kwargs: callees.resolve(function)(*args, **kwargs))


def of_special(name: str, theirs: Any) -> Function | None:
    """Our version of a function in ``cupyx.scipy.special``, if there is one."""
    if name not in vars(special)["__all__"]:
        return of_ufunc(found) if isinstance(found := vars(np).get(name), np.ufunc) else None
    ours, count = getattr(special, name), getattr(theirs, "nin", None)

    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if count is not None and len(args) > count:
            args, out = args[:count], args[count]
        return store(out, ours(*args, **kwargs), f"cupyx.scipy.special.{name}", broadcast=True)

    return with_results_on_gpu(call)
