"""Subscripts, lengths, truth and iteration, for every kind of container."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from arraygrad._array.array import Array, borrow
from arraygrad._array.operands import raw_value
from arraygrad._core import pins
from arraygrad._devices.addresses import has_addresses
from arraygrad._follow import attributes, conversions, logged, sequences
from arraygrad._follow.kinds import ARRAYS, ATOMS, HOLDERS, MISSING, SELF_CONTAINED
from arraygrad._follow.lifting import Lifter, has_stand_ins, is_other_raw, is_traced, lifted
from arraygrad._follow.places import Place, builtin_base
from arraygrad._follow.reads import Reads, current_reads
from arraygrad._follow.rehearsal import next_item
from arraygrad._follow.tally import Tally
from arraygrad._graph.selections import selection_of

_ndarray = np.ndarray
_BASIC = ATOMS | {slice}


def _is_basic(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_basic, key))
    if type(key) is slice:
        return not (type(key.start) in ARRAYS or type(key.stop) in ARRAYS)
    return type(key) in ATOMS


def _lifted_key(key: Any) -> tuple[Any, bool]:
    """A key for an array, and whether a transform computed any of it."""
    if _is_basic(key):
        return key, False
    lifter = Lifter(conversions.to_ndarray)
    key = lifter(key)
    for part in key if type(key) is tuple else (key,):
        if type(part) is slice:
            lifter((part.start, part.stop))
    return key, lifter.is_traced()


def get_from_raw(raw: Any, key: Any) -> Any:
    array, (key, is_key_traced) = lifted(raw), _lifted_key(key)
    if is_key_traced and array is raw and (type(raw) is not _ndarray or raw.dtype.kind in "biufc"):
        array = borrow(raw)
    return array[key]


def set_in_raw(raw: Any, key: Any, value: Any) -> None:
    array, (key, is_key_traced) = lifted(raw), _lifted_key(key)
    if type(raw) is _ndarray and raw.dtype.kind not in "biufc":
        return _set_in_other_dtype(raw, key, value)
    if type(value) not in _BASIC and type(value) is not Array:
        value = conversions.numeric(value)
    if array is raw and (is_key_traced or (type(value) in ARRAYS and is_traced(value))):
        array = borrow(raw)
    elif array is raw and has_addresses(raw):
        pins.release(raw if isinstance(raw, _ndarray) else raw_value(raw))
    array[key] = value


def _set_in_other_dtype(raw: Any, key: Any, value: Any) -> None:
    if type(key) is str and raw.dtype.names:
        return set_in_raw(raw[key], ..., value)
    if (reads := current_reads()) is not None and reads.has_memory(raw):
        reads.refuse(f"it writes to a captured array of dtype {raw.dtype}")
    if raw.dtype == object and isinstance(raw[key], _ndarray):
        value = conversions.as_objects(value)
    raw[key] = value


def _read_entry(mapping: Any, key: Any, reads: Reads) -> Any:
    if type(key) is Tally:
        key = key.used()
    reads.hand_over(key, with_attributes=False)
    return reads.read(mapping, Place(key, True))


def get_entry(mapping: Any, key: Any, default: Any = None, /) -> Any:
    """``dict.get``."""
    reads = current_reads()
    value = dict.get(mapping, key, MISSING) if reads is None else _read_entry(mapping, key, reads)
    return default if value is MISSING else value


def get_from_holder(container: Any, key: Any) -> Any:
    """``container[key]`` as the builtin base class has it."""
    reads = current_reads()
    if isinstance(container, dict):
        if (value := get_entry(container, key, MISSING)) is not MISSING:
            return value
        if type(container) is not dict and (
            fallback := attributes.special(container, "__missing__")
        ):
            return fallback(key)
    elif reads is not None and type(container) is list and type(key) is int:
        if -len(container) <= key < len(container):
            return reads.read_item(container, key)
        reads.open(container)
    elif reads is not None:
        reads.open(container)
    return builtin_base(container).__getitem__(container, key)


def set_in_holder(container: Any, key: Any, value: Any) -> None:
    """``container[key] = value`` as the builtin base class has it; with `MISSING`, ``del``."""
    if (reads := current_reads()) is not None:
        if isinstance(container, dict):
            key = key.used() if type(key) is Tally else key
            if value is MISSING:
                _read_entry(container, key, reads)
            reads.storing(container, Place(key, True))
        else:
            reads.changing(container)
    base = builtin_base(container)
    if value is MISSING:
        return base.__delitem__(container, key)
    base.__setitem__(container, key, iterable(value) if type(key) is slice else value)
    logged.note(value, container, key)


def get_item(container: Any, key: Any) -> Any:
    kind = type(container)
    if kind is _ndarray or kind is Array or is_other_raw(container):
        return get_from_raw(container, key)
    if kind is np.flatiter:
        base = attributes.get(container, "base")
        if not has_stand_ins():
            return container[key]
        array = lifted(base)  # Flattening a raw array could copy it, and lose what stands in.
        return array.flat[key] if type(array) is Array else get_from_raw(base.ravel(), key)
    method = None if kind in ATOMS or kind is type else attributes.special(container, "__getitem__")
    return container[key] if method is None else method(key)


def set_item(container: Any, key: Any, value: Any) -> None:
    kind = type(container)
    if kind is _ndarray or kind is Array or is_other_raw(container):
        return set_in_raw(container, key, value)
    if kind is np.flatiter:
        value, base = conversions.numeric(value), attributes.get(container, "base")
        if type(lifted(base)) is Array or (type(value) in ARRAYS and is_traced(value)):
            container = borrow(base).flat
        else:
            pins.release(container.base)
    elif (method := attributes.special(container, "__setitem__")) is not None:
        return method(key, value)
    container[key] = value


def delete_item(container: Any, key: Any) -> None:
    method = attributes.special(container, "__delitem__")
    operator.delitem(container, key) if method is None else method(key)


def length(x: Any, /) -> int:
    """``len``."""
    if type(x) is _ndarray or (type(x) in SELF_CONTAINED and current_reads() is None):
        return len(x)
    if type(x) is list and (reads := current_reads()) is not None and not reads.is_known(x):
        return len(x)  # Its items may not have been made yet.
    if type(x) is Array and x.ndim and selection_of(x.shape[0]) is not None:
        return attributes.get(x, "shape")[0]
    method = attributes.special(x, "__len__")
    return len(x) if method is None else operator.index(method())


def truth(x: Any = False, /) -> bool:
    """``bool``."""
    kind = type(x)
    if kind in ATOMS or kind in ARRAYS or kind is _ndarray or kind is Tally or is_other_raw(x):
        return bool(lifted(x))
    if (method := attributes.special(x, "__bool__")) is not None:
        result = method()
        if type(result) is not bool and type(result) not in ARRAYS:
            raise TypeError(f"__bool__ should return bool, returned {type(result).__name__}")
        return bool(result)
    return attributes.lookup(kind, "__len__") is MISSING or length(x) > 0


def contains(container: Any, item: Any) -> bool:
    if (reads := current_reads()) is not None:
        reads.require_true_text(container, item)
    if type(container) in ATOMS or type(container) in (_ndarray, Array):
        return lifted(item) in lifted(container)
    if (method := attributes.special(container, "__contains__")) is not None:
        return truth(method(item))
    return item in iterable(container)


def _elements(raw: Any) -> Iterator[Any]:
    """The elements of a vector, each as it is when its turn comes."""
    for position in range(len(raw)):
        yield (lifted(raw) if has_stand_ins() else raw)[position]


def _driven(iterator: Any) -> Iterator[Any]:
    advance = attributes.special(iterator, "__next__")
    while True:
        try:
            item = advance()
        except StopIteration as stop:
            return stop.value
        yield item


def _indexed(sequence: Any) -> Iterator[Any]:
    for position in itertools.count():
        try:
            item = get_item(sequence, position)
        except (IndexError, StopIteration):
            return
        yield item


def _flat_items(flat: Any) -> Iterator[Any]:
    """NumPy's iterator keeps the position, and its array has the contents."""
    for item in flat:
        if has_stand_ins():
            item = get_item(flat.base, np.unravel_index(flat.index - 1, flat.base.shape))
        yield item


def _refuse_if_outside(iterator: Any) -> None:
    if (reads := current_reads()) is not None and reads.is_known(iterator):
        reads.refuse("it takes items from an iterator from outside (pass the item)")


def iterable(x: Any) -> Any:
    """What yields the items of `x` when compiled code iterates over it."""
    kind, reads = type(x), current_reads()
    if kind is _ndarray or is_other_raw(x):
        array = lifted(x)
        is_vector = kind is _ndarray and x.ndim == 1 and x.dtype.kind in "fc"
        return _elements(x) if array is x and is_vector else array
    if kind in ATOMS or kind in ARRAYS:
        return x
    if kind is sequences.Steps:
        _refuse_if_outside(x)
        return x
    method = attributes.lookup(kind, "__iter__")
    if method is MISSING:
        return _indexed(x) if attributes.is_python(attributes.lookup(kind, "__getitem__")) else x
    if attributes.is_python(method):
        x = attributes.special(x, "__iter__")()
        if attributes.is_python(attributes.lookup(type(x), "__next__")):
            return _driven(x)
    elif isinstance(x, _ndarray):
        return _indexed(x) if x.ndim else x
    elif kind is np.flatiter:
        _refuse_if_outside(x)
        return _flat_items(x)
    elif reads is not None and isinstance(x, HOLDERS):
        reads.open(x)
    elif reads is not None and reads.is_known(x) and not hasattr(kind, "__next__"):
        return iter(reads.reread(tuple, x, subject=f"the items of a {kind.__name__}"))
    if hasattr(type(x), "__next__"):
        _refuse_if_outside(x)
    return x


def iterator(x: Any, /, *sentinel: Any) -> Any:
    """``iter``."""
    if sentinel:
        return iter(attributes.special(x, "__call__") or x, *sentinel)
    if attributes.is_python(attributes.lookup(type(x), "__next__")):
        return (attributes.special(x, "__iter__") or (lambda: iter(x)))()
    return iter(iterable(x))


def advance(source: Any, /, *default: Any) -> Any:
    """``next``."""
    if attributes.is_python(attributes.lookup(type(source), "__next__")):
        return next_item(source, lambda: next(_driven(source), *default))

    def take() -> Any:
        _refuse_if_outside(source)
        return next(_flat_items(source) if type(source) is np.flatiter else source, *default)

    return next_item(source, take)
