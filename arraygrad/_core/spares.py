"""Reusing the large results that nothing refers to any more.

The system takes freed memory back, and mapping it afresh costs more than most arithmetic on it.
"""

import math
import sys
import weakref
from typing import Any, Literal

import numpy as np

from arraygrad._concurrency import RenewedLock
from arraygrad._core.mode import observers
from arraygrad._core.value import DType, Shape

#: How much memory the arrays that are remembered may take, whether or not they are in use.
MAX_BYTES = 128 << 20

#: By shape and dtype, with the kind that was asked for longest ago first.
_arrays: dict[tuple[Shape, DType], list[Any]] = {}
_bytes = 0
_taking = RenewedLock()


def _references(arrays: list[Any]) -> list[int]:
    return list(map(sys.getrefcount, arrays))


_UNUSED = _references([np.empty(0)])[0]


def _take_unused(key: tuple[Shape, DType]) -> Any:
    """An array of that kind that only the list had, taken off it; or None."""
    global _bytes
    arrays = _arrays[key]
    counts = _references(arrays)[::-1]  # The latest is the likeliest to be in the cache.
    if _UNUSED not in counts:
        return None
    array = arrays.pop(-1 - counts.index(_UNUSED))
    _bytes -= math.prod(key[0]) * key[1].itemsize
    return array


def _is_as_new(array: Any, shape: Shape, dtype: DType) -> bool:
    """Its last user may have changed it, or still watch it."""
    is_alike = array.shape == shape and array.dtype == dtype and array.flags.carray
    return is_alike and not weakref.getweakrefcount(array)


def _make_room(nbytes: int) -> bool:
    for key in list(_arrays):
        while _bytes + nbytes > MAX_BYTES and _take_unused(key) is not None:
            pass
        if not _arrays[key]:
            del _arrays[key]
    return _bytes + nbytes <= MAX_BYTES


def empty(shape: Shape, dtype: DType) -> Any:
    """As ``np.empty``, for a large array."""
    global _bytes
    key, nbytes = (shape, dtype), math.prod(shape) * dtype.itemsize
    if observers or nbytes > MAX_BYTES // 4:  # A checkpoint asks which arrays are still alive.
        return np.empty(shape, dtype)
    with _taking.lock:
        array = _take_unused(key) if key in _arrays else None
        if array is None or not _is_as_new(array, shape, dtype):
            has_room = _make_room(nbytes)
            array = np.empty(shape, dtype)
            if not has_room:
                return array
        _arrays[key] = [*_arrays.pop(key, ()), array]
        _bytes += nbytes
        return array


def copy(array: Any, order: Literal["C", "F"] = "C") -> Any:
    """As ``np.array(array, order=order)``, for a large array."""
    source = array.T if order == "F" else array
    result = empty(source.shape, source.dtype)
    np.copyto(result, source)
    return result.T if order == "F" else result
