"""Finding the Arrays that stand for the raw arrays among a call's arguments."""

from __future__ import annotations

import gc
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from arraygrad._array.array import Array, borrow
from arraygrad._array.handle import Handle, displaced, peek, resolve
from arraygrad._array.operands import stand_in_for
from arraygrad._array.shadows import shadows
from arraygrad._core.mode import current_mode, current_trace
from arraygrad._core.value import Tracer
from arraygrad._devices.addresses import has_addresses
from arraygrad._devices.registry import backend_of_array
from arraygrad._errors import is_library_file
from arraygrad._follow import rows
from arraygrad._follow.kinds import ARRAYS, ATOMS
from arraygrad._follow.reads import Reads, current_reads

_ndarray = np.ndarray
_LEAVES = ATOMS | {slice, type, FunctionType}


def has_stand_ins() -> bool:
    """Whether the memory of any raw array may be other than what the program has in it."""
    return bool(shadows or displaced) or current_mode() is not None


def is_other_raw(x: Any) -> bool:
    """Whether `x` is a raw array of a back end other than NumPy."""
    kind = type(x)
    is_candidate = hasattr(kind, "__dlpack__") or hasattr(kind, "__dask_graph__")
    return is_candidate and not isinstance(x, _ndarray | Handle) and backend_of_array(x) is not None


def _contents(raw: Any) -> Any:
    return raw.ravel().tolist() if raw.dtype.hasobject else raw.tobytes()


def _under_trace(raw: Any, reads: Reads) -> Any:
    if not reads.has_memory(raw):
        return raw
    if not isinstance(raw, _ndarray) or raw.dtype.kind in "biufc":
        return borrow(raw)
    reads.adopt_owner(raw)
    reads.hand_over(reads.reread(_contents, raw, subject=f"an array of dtype {raw.dtype}"))
    return raw


def lifted(x: Any) -> Any:
    """The Array that has the present contents of a raw array; otherwise `x` itself.

    An instance of a subclass is left alone, because it may have operators of its own.
    """
    if type(x) is not _ndarray and not (has_stand_ins() and is_other_raw(x)):
        return x
    if (shadows or displaced) and (found := stand_in_for(x, Array)) is not None:
        return found
    reads = current_reads()
    return x if reads is None else _under_trace(x, reads)


def base_of(x: Any) -> Any:
    """As `lifted`, for the plain view of an instance of any subclass of ndarray."""
    return lifted(x if type(x) is _ndarray else _ndarray.view(x, _ndarray))


def is_traced(x: Array) -> bool:
    """Whether the contents of an Array belong to a transform or a tape."""
    if isinstance(peek(x), Tracer) or current_trace() is not None:
        return True
    return bool(shadows or displaced) and isinstance(resolve(x)[0]._value, Tracer)


class Lifter:
    """Lifts what is in arguments, at any depth of lists and tuples, and notes what it met."""

    def __init__(self, convert: Callable[[Any], Any] | None = None) -> None:
        self.arrays: list[Array] = []
        #: Objects that are neither numbers, arrays nor containers. `convert` replaces them.
        self.others: list[Any] = []
        self._convert = convert
        self._raws: dict[int, tuple[Array, Any]] = {}
        self._reads = current_reads()

    def __call__(self, x: Any) -> Any:
        kind = type(x)
        if kind in _LEAVES:
            return x
        if kind is list or kind is tuple:
            if self._reads is not None:
                if self._convert is not None and (stacked := rows.as_array(x)) is not None:
                    return self(stacked)
                self._reads.open(x)
            if _LEAVES.issuperset(map(type, x)):
                return x
            items = list(map(self, x))
            return x if all(a is b for a, b in zip(items, x)) else kind(items)
        if kind not in ARRAYS and kind is not _ndarray and not is_other_raw(x):
            self.others.append(x)
            return x if self._convert is None else self._converted(x)
        found = x if kind in ARRAYS else lifted(x)
        if type(found) in ARRAYS:
            self.arrays.append(found)
            if found is not x:
                self._raws[id(found)] = found, x
        return found

    def _converted(self, x: Any) -> Any:
        assert self._convert is not None
        result = self._convert(x)
        return x if result is x else self(result)

    def arguments(self, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return list(map(self, args)), {name: self(value) for name, value in kwargs.items()}

    def target(self, raw: Any) -> Array:
        """The Array through which to write to a raw array."""
        array = borrow(raw)
        self.arrays.append(array)
        self._raws[id(array)] = array, raw
        return array

    def is_traced(self) -> bool:
        return any(map(is_traced, self.arrays))

    def restored(self, result: Any) -> Any:
        """`result`, with the raw array wherever it is the Array that stood for one."""
        if type(result) is tuple:
            return tuple(map(self.restored, result))
        return self._raws[id(result)][1] if id(result) in self._raws else result


def reaches(
    start: Any,
    is_wanted: Callable[[Any], bool],
    stop: Any = (),
    limit: int = 0,
    parts_of_function: Callable[[FunctionType], list[Any]] = lambda function: [],
) -> bool:
    """Whether an array that `is_wanted` can be reached from `start`, apart from through code.

    `stop` holds the ids of objects not to enter. With `limit`, only so many are looked at.
    """
    seen, waiting = set(), [start]
    for thing in waiting:
        if type(thing) in ATOMS or id(thing) in seen or id(thing) in stop:
            continue
        seen.add(id(thing))
        if limit and len(seen) > limit:
            break
        if has_addresses(thing) or isinstance(thing, Handle):
            if is_wanted(thing):
                return True
            if isinstance(thing, Handle):
                continue
            waiting += _ndarray.ravel(thing).tolist() if thing.dtype == object else ()
        if type(thing) is FunctionType:
            waiting += thing.__closure__ or ()
            waiting += (
                () if is_library_file(thing.__code__.co_filename) else parts_of_function(thing)
            )
        elif not isinstance(thing, type | ModuleType | CodeType):
            waiting += gc.get_referents(thing)
    return False
