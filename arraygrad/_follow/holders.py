"""The methods of lists, dicts, sets and strings."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

from arraygrad._follow import callees, items, logged
from arraygrad._follow.kinds import HOLDERS, MISSING
from arraygrad._follow.lifting import lifted
from arraygrad._follow.reads import current_reads

_STORING = frozenset({"add", "append", "appendleft", "insert"})
_ITERATING = frozenset({"extend", "extendleft", "join", "update", "__iadd__", "__init__"})
_CHANGING = (_STORING | _ITERATING) - {"join"} | {
    "clear", "difference_update", "discard", "intersection_update", "move_to_end", "pop", "popitem",
    "popleft", "remove", "reverse", "rotate", "sort", "symmetric_difference_update", "__iand__",
    "__imul__", "__ior__", "__isub__", "__ixor__",
}  # fmt: skip
#: These compare items, or turn them into text.
_LOOKING_INSIDE = frozenset({
    "count", "format", "format_map", "index", "remove", "sort", "__contains__", "__eq__", "__ge__",
    "__gt__", "__le__", "__lt__", "__ne__", "__repr__",
})  # fmt: skip


def _set_default(mapping: Any, key: Any, default: Any = None, /) -> Any:
    if (value := items.get_entry(mapping, key, MISSING)) is MISSING:
        items.set_in_holder(mapping, key, value := default)
    return value


def _pop_entry(mapping: Any, key: Any, /, *default: Any) -> Any:
    if (value := items.get_entry(mapping, key, MISSING)) is MISSING:
        return dict.pop(mapping, key, *default)
    items.set_in_holder(mapping, key, MISSING)
    return value


def _fill_missing(mapping: Any, key: Any, /) -> Any:
    if mapping.default_factory is None:
        raise KeyError(key)
    items.set_item(mapping, key, value := callees.resolve(mapping.default_factory)())
    return value


def _update(mapping: Any, /, *sources: Any, **entries: Any) -> None:
    for key, value in collect(dict, *sources, **entries).items():
        items.set_in_holder(mapping, key, value)


_OF_ALL: dict[str, Callable[..., Any]] = {
    "__getitem__": lambda holder, key: items.get_from_holder(holder, key),
    "__setitem__": lambda holder, key, value: items.set_in_holder(holder, key, value),
    "__delitem__": lambda holder, key: items.set_in_holder(holder, key, MISSING),
}
_OF_DICTS = _OF_ALL | {
    "get": lambda holder, *args: items.get_entry(holder, *args),
    "__contains__": lambda holder, key: items.get_entry(holder, key, MISSING) is not MISSING,
    "__missing__": _fill_missing,
    "setdefault": _set_default,
    "pop": _pop_entry,
    "update": _update,
}


def is_direct(name: str) -> bool:
    """Whether a method needs no help outside jit. Twins note what ``append`` gets themselves."""
    return name == "append" or not (
        name in _STORING or name in _ITERATING or name in ("sort", "format", "setdefault")
    )


def _source(x: Any) -> Any:
    """What a constructor may take its items from in place of `x`."""
    if not hasattr(type(x), "keys") or isinstance(x, dict):
        return items.iterable(x)
    return {key: items.get_item(x, key) for key in items.iterable(x)}


def collect(kind: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A new container of the items of the first argument."""
    if not args or kind is collections.defaultdict:
        return kind(*args, **kwargs)
    is_mapping = isinstance(kind, type) and issubclass(kind, dict)
    source = _source(args[0]) if is_mapping else items.iterable(args[0])
    if is_mapping and not isinstance(source, dict) and current_reads() is not None:
        source = map(items.iterable, source)
    return kind(source, *args[1:], **kwargs)


def _call(method: Any, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name in _ITERATING and args:
        args = (_source(args[0]) if isinstance(owner, dict) else items.iterable(args[0]), *args[1:])
    elif name == "format":
        args, kwargs = tuple(map(lifted, args)), {k: lifted(v) for k, v in kwargs.items()}
    elif kwargs.get("key") is not None:
        kwargs["key"] = callees.resolve(kwargs["key"])
    if (reads := current_reads()) is not None:
        if name in ("append", "extend", "__iadd__") and isinstance(owner, list):
            reads.appending(owner)
        elif isinstance(owner, HOLDERS):
            reads.changing(owner) if name in _CHANGING else reads.open(owner)
        if type(owner) is str and name not in ("format", "join"):
            reads.require_true_text(owner, *args)
        if name in _LOOKING_INSIDE:
            reads.hand_over((owner, args, kwargs))
        elif name not in _STORING:
            for arg in args:
                reads.open(arg) if isinstance(arg, HOLDERS) else None
    length = len(owner) if name == "append" and type(owner) is list else MISSING
    result = method(*args, **kwargs)
    if (name in _STORING or name in _ITERATING) and isinstance(owner, list | collections.deque):
        logged.note(args, owner, length)
    return result


def method_of(method: Any, owner: Any, name: str) -> Callable[..., Any]:
    if name != "append" and is_direct(name) and name not in _OF_DICTS and current_reads() is None:
        return method
    models = _OF_DICTS if isinstance(owner, dict) else _OF_ALL if isinstance(owner, HOLDERS) else {}
    if name in models:
        return functools.partial(models[name], owner)
    return functools.partial(_call, method, owner, name)
