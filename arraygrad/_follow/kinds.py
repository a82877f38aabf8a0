"""The sorts of object that hooks tell apart, and the type that an Array has in NumPy."""

import array
import collections
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from arraygrad._api._arguments import is_scalar
from arraygrad._array.array import Array
from arraygrad._array.numbers import Number
from arraygrad._devices.numpy_backend import CPU

#: What a place holds when it holds nothing.
MISSING: Any = type("Missing", (), {"__repr__": lambda self: "<missing>"})()

NUMPY_SCALARS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefdgFDG")
#: Immutable, and without parts.
ATOMS = NUMPY_SCALARS | {NoneType, EllipsisType, bool, int, float, complex, str, bytes, range}
ARRAYS = frozenset({Array, Number})
CONTAINERS = frozenset({list, tuple, dict, set, frozenset, collections.deque})
#: Their subclasses too hold items that only their own methods change.
HOLDERS = (*CONTAINERS, bytearray, array.array)
#: Nothing that the interpreter does with these calls Python or reads a raw array.
SELF_CONTAINED = ATOMS | ARRAYS | CONTAINERS | {slice}

_PYTHON_TYPES = {"b": bool, "i": int, "f": float, "c": complex}
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def is_python_class(kind: type) -> bool:
    """Whether attributes can be set on `kind`, as on one that a class statement made."""
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def is_own(module: Any) -> bool:
    return type(module) is str and (module == "arraygrad" or module.startswith("arraygrad."))


def numpy_type(x: Any) -> type:
    """The type of `x`, or for an Array, of what the same program has in NumPy or CuPy."""
    kind = type(x)
    if kind is Number:
        return _PYTHON_TYPES[x.dtype.kind]
    if kind is not Array:
        return kind
    if x.device is not CPU:
        return x.device._backend.array_class or kind
    return x.dtype.type if is_scalar(x) else np.ndarray
