"""The attributes and methods of ndarray: on raw arrays, on subclasses, and on Arrays."""

from __future__ import annotations

import functools
import inspect
import math
from types import NoneType
from typing import Any

import numpy as np
from numpy._core import _methods

from arraygrad._api._arguments import is_scalar
from arraygrad._array import export
from arraygrad._array.array import Array
from arraygrad._array.handle import shape_of_handle
from arraygrad._array.numbers import as_number
from arraygrad._core import pins
from arraygrad._core.value import unbox
from arraygrad._devices.lengths import UnknownLength, has_unknown
from arraygrad._devices.numpy_backend import CPU
from arraygrad._follow import callees, conversions, dispatch, items, libraries, operators, unseen
from arraygrad._follow.kinds import ARRAYS, ATOMS, numpy_type
from arraygrad._follow.lifting import Lifter, base_of, has_stand_ins, lifted
from arraygrad._follow.reads import current_reads
from arraygrad._graph.selections import selection_of
from arraygrad._numpy._common import layout

_ndarray = np.ndarray

_VIEWS = frozenset({"T", "mT", "real", "imag"})
#: They give the memory to code that is not followed.
_MEMORY = frozenset({"ctypes", "data", "__array_struct__"})
#: An Array has none of these, and a blank array answers for it.
_DESCRIBING = frozenset({
    "base", "flags", "setflags", "__array_finalize__", "__array_priority__", "__array_wrap__",
})  # fmt: skip
_WITHOUT_CONTENTS = frozenset({
    "setflags", "__array_finalize__", "__array_namespace__", "__dlpack_device__", "__init__",
    "__len__", "__sizeof__",
})  # fmt: skip
_WRITING = frozenset({
    "byteswap", "fill", "partition", "put", "resize", "setfield", "sort", "__setstate__",
})  # fmt: skip
#: NumPy has these in Python, over ufuncs that a subclass may override.
_REDUCTIONS = {
    "all": "_all", "any": "_any", "clip": "_clip", "max": "_amax", "mean": "_mean", "min": "_amin",
    "prod": "_prod", "std": "_std", "sum": "_sum", "var": "_var",
}  # fmt: skip
_CONVERSIONS = {"__float__": float, "__int__": int, "__complex__": complex}


def is_plain_attribute(kind: type, name: str) -> bool:
    if kind in ARRAYS:
        return hasattr(kind, name) and name != "__class__"
    return name not in _MEMORY and name != "flat" and (kind is _ndarray or name not in _VIEWS)


def has_attribute(x: Array, name: str) -> bool:
    """``hasattr``, as NumPy answers for the names that it knows."""
    if hasattr(_ndarray, name) or hasattr(np.float64, name):
        return hasattr(numpy_type(x), name)
    return type(x) is Array and hasattr(x, name)


def attribute_of_array(x: Array, name: str) -> Any:
    if name == "__class__":
        return numpy_type(x)
    if name in ("shape", "size") and has_unknown(shape := shape_of_handle(x)):
        sizes = tuple(map(_shown_length, shape))
        return (
            sizes if name == "shape" else None if NoneType in map(type, sizes) else math.prod(sizes)
        )
    if name == "__array_wrap__":
        return _plainly_wrapped
    if name == "flags" and not is_scalar(x) and not layout(x).flags.forc:
        return np.empty(3)[::2].flags
    if name in _DESCRIBING:
        return getattr(dispatch.blank(x), name)
    if name == "is_integer" and is_scalar(x):
        return lambda: bool(x == np.floor(x))
    if not hasattr(type(x), name) and hasattr(numpy_type(x), name):
        raw = export.exported(x, f"x.{name}")
        is_host = x.device is CPU
        return getattr(unseen.as_numpy(x, np.asarray(raw)) if is_host else unbox(raw), name)
    return getattr(x, name)


def _shown_length(length: Any) -> Any:
    """A length as users get it. That of a lazy array is None, as the standard has it."""
    if (selection := selection_of(length)) is not None:
        return as_number(selection.count)
    return None if type(length) is UnknownLength else length


def _plainly_wrapped(result: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
    return result[()] if return_scalar and not result.ndim else result


def set_attribute_of_array(x: Array, name: str, value: Any) -> None:
    if name != "shape" or np.empty(x.shape, []).reshape(value).shape != x.shape:
        setattr(x, name, conversions.numeric(value))


def attribute_of_raw(raw: Any, name: str, descriptor: Any) -> Any:
    """An attribute that ndarray defines, of an instance of it or of a subclass."""
    if name in _MEMORY:
        pins.distrust()
        if type(array := base_of(raw)) is Array:
            raw = np.asarray(export.exported(array, f"giving out the .{name} of a NumPy array"))
    elif name in _VIEWS and current_reads() is not None and type(lifted(raw)) is Array:
        return getattr(lifted(raw), name)
    elif name == "flat" and type(array := base_of(raw)) is Array:
        return array.flat
    return descriptor.__get__(raw, type(raw))


def set_attribute_of_raw(raw: Any, name: str, value: Any) -> None:
    if name in ("real", "imag"):
        return items.set_in_raw(getattr(_ndarray.view(raw, _ndarray), name), ..., value)
    if name == "flat":
        return items.set_item(_ndarray.view(raw, _ndarray).flat, slice(None), value)
    if (reads := current_reads()) is not None and reads.is_known(raw):
        reads.refuse(f"it sets the {name} of a captured array")
    getattr(_ndarray, name).__set__(raw, value)


def _is_retyping(raw: Any, dtype: Any = None, type: Any = None) -> bool:
    """Whether a call of ``view`` changes nothing but the class."""
    is_class = inspect.isclass(dtype) and issubclass(dtype, _ndarray)
    return dtype is None or is_class or np.dtype(dtype) == raw.dtype


def _special(owner: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """The special methods that lead to other objects' code, or `NotImplemented` in a tuple."""
    if name in operators.METHODS or name in operators.REFLECTED:
        return operators.of_ndarray(name, owner, args[0])
    if name.strip("_") in operators.UNARY:
        return dispatch.call_ufunc(operators.UNARY[name.strip("_")], "__call__", (owner,), {})
    if name == "__array_ufunc__":
        return dispatch.base_ufunc(args[0], args[1], args[2:], kwargs)
    if name == "__array_function__":
        return dispatch.base_function(args[0], args[2], args[3])
    if name == "__array_wrap__":
        is_number = args[2:] == (True,) and type(owner) is _ndarray
        return args[0][()] if is_number else dispatch.rewrapped(args[0], owner)
    plain = _ndarray.view(owner, _ndarray) if isinstance(owner, _ndarray) else owner
    if name == "__setitem__":
        return items.set_in_raw(plain, *args)
    return callees.resolve(_CONVERSIONS[name])(plain)


_SPECIAL = {"__array_ufunc__", "__array_function__", "__array_wrap__", "__setitem__", *_CONVERSIONS}


@functools.cache
def _is_special(name: str) -> bool:
    is_unary = name.startswith("__") and name.strip("_") in operators.UNARY
    return is_unary or name in _SPECIAL or name in operators.METHODS or name in operators.REFLECTED


def _on_array(array: Array, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if name == "__getitem__":
        return items.get_from_raw(array, *args)
    if name == "__iter__":
        return iter(array)
    return callees.resolve(attribute_of_array(array, name))(*args, **kwargs)


def call_method(method: Any, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """A compiled method of ndarray. `method` is it, bound, unless `owner` is an Array."""
    if type(owner) is _ndarray and name not in _WRITING and not has_stand_ins():
        if ATOMS.issuperset(map(type, (*args, *kwargs.values()))):
            return method(*args, **kwargs)
    if _is_special(name):
        return _special(owner, name, args, kwargs)
    if method is None:
        return _on_array(owner, name, args, kwargs)
    if name in _WITHOUT_CONTENTS:
        return method(*args, **kwargs)
    reads, is_subclass = current_reads(), type(owner) is not _ndarray
    if reads is not None and name in libraries.IMPURE:
        if reads.is_rehearsal:
            return None
        reads.refuse(f"it calls an array's {name}, which works with files")
    if reads is not None and is_subclass:
        reads.hand_over(owner)  # Its class copies attributes from it.
    if name == "view" and _is_retyping(owner, *args, **kwargs):
        return method(*args, **kwargs)
    if name in _REDUCTIONS and is_subclass:
        return callees.twin(getattr(_methods, _REDUCTIONS[name]))(owner, *args, **kwargs)
    lifter = Lifter(conversions.to_ndarray)
    plain = _ndarray.view(owner, _ndarray) if is_subclass else owner
    array, (given, options) = lifter(plain), lifter.arguments(args, kwargs)
    if not lifter.is_traced() or owner.dtype.kind not in "biufc":
        if name in _WRITING:
            if reads is not None and reads.has_memory(owner):
                reads.refuse(f"it writes to a captured array of dtype {owner.dtype}")
            pins.release(plain)
        if isinstance(kwargs.get("out"), _ndarray):
            pins.release(kwargs["out"])
        if name == "astype" and conversions.has_objects([plain]) and np.dtype(args[0]) != object:
            return conversions.numeric(plain).astype(*args, **kwargs)
        return method(*given, **options) if lifter.arrays else method(*args, **kwargs)
    if type(options.get("out")) is _ndarray:
        options["out"] = lifter.target(options["out"])
    array = lifter.target(plain) if array is plain else array
    result = _on_array(array, name, given, options)
    if is_subclass and name != "__array__" and options.get("subok", True):
        if result is array:
            return owner
        if type(result) is Array and not is_scalar(result):
            return dispatch.rewrapped(result, owner)
    return lifter.restored(result)
