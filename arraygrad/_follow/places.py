"""The places in which Python keeps objects, read and written without running the user's code."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from arraygrad._follow.guards import attribute
from arraygrad._follow.kinds import HOLDERS, MISSING, is_python_class


class Place(NamedTuple):
    """Where in its owner: under a key of a dict, or else in a slot, a cell or a class."""

    key: Any
    is_item: bool

    def get(self, owner: Any) -> Any:
        return dict.get(owner, self.key, MISSING) if self.is_item else attribute(owner, self.key)

    def put(self, owner: Any, value: Any) -> None:
        compiled = (kind for kind in type(owner).__mro__ if not is_python_class(kind))
        base: Any = builtin_base(owner) if self.is_item else next(compiled)
        if value is not MISSING:
            (base.__setitem__ if self.is_item else base.__setattr__)(owner, self.key, value)
            return
        with contextlib.suppress(KeyError, AttributeError, ValueError):
            (base.__delitem__ if self.is_item else base.__delattr__)(owner, self.key)


class Item(NamedTuple):
    """A position in a list. A negative one counts from the end, wherever that has come to be."""

    key: int
    is_item: None = None

    def get(self, owner: Any) -> Any:
        return list.__getitem__(owner, self.key)

    def put(self, owner: Any, value: Any) -> None:
        list.__setitem__(owner, self.key, value)


def builtin_base(container: Any) -> Any:
    """The class whose methods reach the items of `container` directly."""
    kinds = type(container).__mro__
    return next(k for k in kinds if k in HOLDERS or k.__name__ == "OrderedDict")


def items_of(container: Any) -> list[Any]:
    """The items in order. Those of a dict are its keys and then its values."""
    base = builtin_base(container)
    items = list(base.__iter__(container))
    return items + list(base.values(container)) if isinstance(container, dict) else items


def refill(container: Any, items: Sequence[Any]) -> None:
    """Give a container the contents that `items_of` lists."""
    base = builtin_base(container)
    if isinstance(container, dict):
        base.clear(container)
        for key, value in zip(items, items[len(items) // 2 :]):
            base.__setitem__(container, key, value)
    elif isinstance(container, set):
        base.clear(container)
        base.update(container, items)
    else:
        if hasattr(base, "clear"):
            base.clear(container)
        else:
            base.__delitem__(container, slice(None))
        base.extend(container, items)
