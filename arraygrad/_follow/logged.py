"""Turning numbers that were stored during a transform into Python's own."""

from typing import Any

from arraygrad._array import numbers
from arraygrad._array.numbers import Number
from arraygrad._follow.kinds import MISSING
from arraygrad._follow.places import Place

#: Where a `Number` was stored: the owner, and a key, an index or a `Place`.
_places: dict[tuple[int, Any], Any] = {}
_DEPTH = 4


def may_hold_number(kind: type) -> bool:
    return kind is Number or issubclass(kind, tuple | list | dict)


def _holds_number(value: Any, depth: int = _DEPTH) -> bool:
    """Records of a few fields are searched. What is added to a list later is noted then."""
    if type(value) is Number:
        return True
    if not depth or not isinstance(value, tuple | list | dict):
        return False
    parts = dict.values(value) if isinstance(value, dict) else value
    kinds = set(map(type, parts))
    return any(map(may_hold_number, kinds)) and any(_holds_number(p, depth - 1) for p in parts)


def note(value: Any, owner: Any, key: Any) -> None:
    """`value` is being stored in `owner`. With `MISSING` as the key, anywhere in it."""
    if numbers.living and _holds_number(value):
        _places[id(owner), key if type(key) is not slice else MISSING] = owner
        if _settle not in numbers.after_settling:
            numbers.after_settling.append(_settle)


def settled(value: Any, depth: int = _DEPTH) -> Any:
    """`value` with a Python number for each `Number` whose transform is over."""
    if type(value) is Number:
        return numbers.plain_if_settled(value)
    if not _holds_number(value, depth):
        return value
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [settled(part, depth - 1) for part in value])
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        value[key] = settled(value[key], depth - 1)
    return value


def _settle_in(owner: Any, key: Any) -> Any:
    """Settle what one place holds, and return that."""
    if type(key) is Place:
        if (value := settled(old := key.get(owner))) is not old:
            key.put(owner, value)
        return value
    if isinstance(owner, dict) and key is not MISSING:
        return _settle_in(owner, Place(key, True))
    if type(key) is int and -len(owner) <= key < len(owner) and _holds_number(owner[key]):
        owner[key] = settled(owner[key])
        return owner[key]
    for position in list(owner) if isinstance(owner, dict) else range(len(owner)):
        owner[position] = settled(owner[position])  # It has moved, or its place was never known.
    return owner if isinstance(owner, dict) else list(owner)


def _settle() -> None:
    for (identity, key), owner in list(_places.items()):
        if not _holds_number(_settle_in(owner, key)) or not numbers.is_any_pending():
            _places.pop((identity, key), None)
