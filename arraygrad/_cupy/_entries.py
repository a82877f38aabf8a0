"""Fills the table of calls for ``cupy``, ``cupy.linalg``, ``cupy.fft`` and the top of ``cupyx``."""

from __future__ import annotations

import functools
from types import MethodDescriptorType, WrapperDescriptorType
from typing import Any

import cupy
import cupyx
import numpy as np

from arraygrad._array import export
from arraygrad._array.array import Array, borrow
from arraygrad._core import pins
from arraygrad._core.mode import current_trace
from arraygrad._core.value import unbox
from arraygrad._cupy import _kernels, _transfers, _versions
from arraygrad._cupy._calls import Function, first_argument, through
from arraygrad._cupy._opaque import without_version
from arraygrad._follow import callees, ndarrays
from arraygrad._follow.lifting import Lifter, lifted
from arraygrad._follow.table import BY_TYPE, replace, replaces, replaces_instances
from arraygrad._numpy import table

_Raw = cupy._core.core._ndarray_base
#: They are about the library, and take no arrays.
_LEFT_ALONE = frozenset({"fuse", "memoize", "is_available", "show_config", "clear_memo"})
#: Under jit these are cheaper to make in each call than to keep.
_FILLERS = (np.zeros, np.ones, np.empty, np.full)
_WRITING_METHODS = frozenset({"fill", "partition", "put", "set", "sort", "__setitem__"})
_PROTOCOLS = frozenset({
    "__array__", "__array_function__", "__array_ufunc__", "__init__", "__len__", "__reduce__",
    "__dlpack_device__", "__getattribute__",
})  # fmt: skip


# Functions


def _filler(theirs: Function, ours: Function) -> Function:
    usual = through(theirs, ours)

    def call(*args: Any, **kwargs: Any) -> Any:
        if current_trace() is None:
            return usual(*args, **kwargs)
        args, kwargs = Lifter().arguments(args, kwargs)
        return ours(*args, **kwargs)

    return call


def _entry(module: Any, name: str, theirs: Function) -> Function:
    original = _versions.counterpart(module, name)
    if original is None or name in ("apply_along_axis", "apply_over_axes", "piecewise"):
        return without_version(theirs, f"{module.__name__}.{name}")
    ours = _versions.of_numpy(original)
    if original in _FILLERS:
        return _filler(theirs, ours)
    if module is cupy.lib.stride_tricks:  # CuPy's results forget whose memory they are on.
        return lambda x, *args, **kwargs: ours(borrow(lifted(x)), *args, **kwargs)
    return through(theirs, ours, first_argument if original in table.WRITERS else None)


for _module in _versions.MODULES:
    for _name, _theirs in _versions.public(_module).items():
        if _name not in _LEFT_ALONE and not isinstance(_theirs, cupy.ufunc):
            replace(_theirs, _entry(_module, _name, _theirs))

replace(cupy.asnumpy, through(cupy.asnumpy, _transfers.as_numpy))


@replaces(cupy.get_array_module, cupyx.scipy.get_array_module)
def _array_module(function: Function, /, *args: Any) -> Any:
    is_on_gpu = any(type(x) is Array and x.device._backend.name == "cupy" for x in args)
    return function(cupy.empty(0)) if is_on_gpu else function(*args)


for _name, _ufunc in ("add", np.add), ("max", np.maximum), ("min", np.minimum):
    _at = _versions.of_ufunc(_ufunc, "at")
    for _theirs in getattr(cupyx, f"scatter_{_name}"), vars(_Raw)[f"scatter_{_name}"]:
        replace(_theirs, through(_theirs, _at, first_argument))
replace(cupyx.rsqrt, through(cupyx.rsqrt, lambda x: _versions.of_ufunc(np.sqrt)(x) ** -1))

# Ufuncs and kernels

BY_TYPE[cupy.ufunc] = _kernels.for_ufunc
for _name in "at", "outer", "reduce", "accumulate", "reduceat":
    replace(vars(cupy.ufunc)[_name], _kernels.for_method_of_ufunc(_name))
replaces_instances(cupy.ElementwiseKernel, cupy.ReductionKernel)(_kernels.for_kernel)
replaces_instances(cupy.RawKernel, cupy._core.RawKernel, cupy.cuda.function.Function)(
    _kernels.for_raw_kernel
)


@replaces_instances(cupy._core.fusion.Fusion)
def _fused(fused: Any) -> Function:
    """What ``cupy.fuse`` makes. It means what the function inside it does."""
    return through(fused, callees.followed(fused.func), lambda args, kwargs: args)


# Arrays


def _method(name: str, x: Array, /, *args: Any, **kwargs: Any) -> Any:
    return callees.resolve(ndarrays.attribute_of_array(x, name))(*args, **kwargs)


for _name, _theirs in vars(_Raw).items():
    if type(_theirs) in (MethodDescriptorType, WrapperDescriptorType) and _name not in _PROTOCOLS:
        if hasattr(Array, _name):
            _writes = _name in _WRITING_METHODS or (
                _name.startswith("__i") and _name[3:] != "ter__"
            )
            _ours = functools.partial(_method, _name)
            replace(_theirs, through(_theirs, _ours, first_argument if _writes else None))
        elif not _name.startswith(("_", "scatter")):
            replace(_theirs, without_version(_theirs, f"cupy.ndarray.{_name}"))
replace(_Raw.ptp, through(_Raw.ptp, np.ptp))


@replaces(*(vars(_Raw)[name] for name in ("T", "mT", "real", "imag", "flat")))
def _view(attribute: Any, raw: Any) -> Any:
    if attribute.__name__ == "flat":  # A write through CuPy's would go unseen.
        return borrow(lifted(raw)).flat
    return getattr(lifted(raw), attribute.__name__)


@replaces(*(vars(_Raw)[name] for name in ("data", "cstruct", "__cuda_array_interface__")))
def _memory(attribute: Any, raw: Any) -> Any:
    action = f"giving out the .{attribute.__name__} of a CuPy array"
    if (trace := current_trace()) is not None and type(lifted(raw)) is Array:
        trace.refuse(f"{action} lets other code change it unseen")
    pins.distrust()
    if type(array := lifted(raw)) is Array:
        raw = unbox(export.exported(array, action))
    return attribute.__get__(raw)


_THROUGH_POINTERS = [
    method
    for name, method in vars(cupy.cuda.MemoryPointer).items()
    if name.startswith(("copy_", "memset"))
]


@replaces(cupy.cuda.Graph.launch, *_THROUGH_POINTERS)
def _on_any_memory(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Their arguments do not say which arrays they read and write."""
    if (trace := current_trace()) is not None:
        trace.refuse(f"it calls {method.__qualname__}, which may read or change any array")
    pins.distrust()
    return method(*args, **kwargs)
