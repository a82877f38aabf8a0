"""One trace's log of reads: by which route it came to each outside object."""

from __future__ import annotations

import collections
from collections.abc import Collection, Hashable, Sequence
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._array.handle import locate
from arraygrad._devices.addresses import has_addresses
from arraygrad._devices.numpy_backend import memory_owner
from arraygrad._errors import user_line
from arraygrad._follow.guards import Guards, GuardWriter, Reason
from arraygrad._follow.kinds import (
    ARRAYS,
    ATOMS,
    CONTAINERS,
    MISSING,
    is_own,
    is_python_class,
)
from arraygrad._follow.places import Item, Place, items_of
from arraygrad._follow.rows import Pending
from arraygrad._follow.stores import Stores
from arraygrad._follow.tally import Count, Tally

BY_VALUE = ATOMS | {slice}


def is_movable(thing: Any) -> bool:
    """Whether another object would do, given that all that was read from it is the same."""
    kind = type(thing)
    if kind in CONTAINERS or kind in ARRAYS or isinstance(thing, np.ndarray):
        return True
    if isinstance(thing, type | ModuleType) or is_own(kind.__module__):
        return False
    return is_python_class(kind) or hasattr(kind, "__dlpack__") or kind.__module__ == "types"


def _outline(array: Any) -> Hashable:
    return array.shape, array.dtype, getattr(array, "device", None)


class Log:
    """The reads of one trace."""

    def __init__(self, counters: Collection[Hashable], is_step: bool) -> None:
        #: The logs around that of a loop's step do not hear of its stores, nor of `hidden` places.
        self.is_step = is_step
        self.hidden: set[Hashable] = set()
        #: For a step, the positions from the end of lists that it read before appending.
        self.tails: set[tuple[int, Item]] = set()
        self.pending = Pending()
        self.writer = GuardWriter()
        #: What the guards call each outside object. Holding the object keeps its id unique.
        self.names: dict[int, tuple[str, Any]] = {}
        self.stores = Stores()
        self.counts = {place: Count() for place in counters}
        self.text_keys: set[str] = set()
        self._expressions: set[str] = set()
        self._pinned: set[int] = set()
        self._distinct: list[str] = []
        self._memory: dict[int, list[Any]] = collections.defaultdict(list)

    def name(self, thing: Any) -> str:
        """A name for `thing` in the guards. Unless it is known, that is this very object."""
        known = self.names.get(id(thing))
        return self.writer.constant(thing) if known is None else known[0]

    def adopt(self, thing: Any, name: str | None = None) -> None:
        """Count `thing` as outside. Without a name, it is the same object in every call."""
        if id(thing) in self.names:
            return
        if name is None:
            self._pinned.add(id(thing))
        self.names[id(thing)] = name or self.writer.constant(thing), thing
        if has_addresses(thing):
            self._memory[id(memory_owner(thing))].append(thing)

    def pin(self, thing: Any, subject: str = "") -> None:
        """Demand this very object, because the trace keeps it or cannot tell what it read."""
        if id(thing) in self.names and id(thing) not in self._pinned:
            self._pinned.add(id(thing))
            condition = f"{self.name(thing)} is not {self.writer.constant(thing)}"
            self._fail_if(condition, subject or f"a {type(thing).__name__}")

    def _fail_if(self, condition: str, subject: str) -> None:
        self.writer.fail_if(condition, Reason(subject, user_line()))

    def expect(self, expression: str, value: Any, subject: str, is_stable: bool = True) -> None:
        """Guard that `expression` gives `value`. Unless `is_stable`, it makes a new object."""
        if expression in self._expressions:
            return
        self._expressions.add(expression)
        kind, writer = type(value), self.writer
        if value is None or value is MISSING or kind is bool:
            self._fail_if(f"{expression} is not {writer.constant(value)}", subject)
        elif kind in BY_VALUE or isinstance(value, np.dtype):
            now, then = writer.variable(expression), writer.constant(value)
            self._fail_if(f"{now} is not {then} and not same({now}, {then})", subject)
        elif id(value) in self.names and is_stable:
            self._fail_if(f"{expression} is not {self.name(value)}", subject)
        elif kind is MethodType or (
            kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None)
        ):
            method = writer.variable(expression)
            part = "__func__" if kind is MethodType else "__name__"
            self.expect(f"{method}.{part}", getattr(value, part), subject)
            self.expect(f"{method}.__self__", value.__self__, subject)
        elif is_movable(value) or not is_stable:
            self._expect_alike(writer.variable(expression), value, subject, is_stable)
        else:
            self._fail_if(f"{expression} is not {writer.constant(value)}", subject)
            self.adopt(value)

    def _expect_alike(self, name: str, value: Any, subject: str, is_stable: bool) -> None:
        constant = self.writer.constant
        condition = f"type({name}) is not {constant(type(value))}"
        if isinstance(value, np.ndarray):
            for part in "shape", "dtype", "strides":
                condition += f" or {name}.{part} != {constant(getattr(value, part))}"
        elif type(value) in ARRAYS or hasattr(type(value), "__dlpack__"):
            condition += f" or {constant(_outline)}({name}) != {constant(_outline(value))}"
        self._fail_if(condition, subject)
        self.adopt(value, name)
        if type(value) is Array and (root := locate(value)[0]) is not value:
            self.adopt(root)  # The trace reads a view through its root, which must stay that.
            self.pin(root, subject)
            self.pin(value, subject)
        if not is_stable:
            self._pinned.add(id(value))
        if isinstance(value, tuple):
            self.open(value, subject)
        elif is_stable:
            self._distinct.append(name)

    def open(self, container: Any, subject: str = "") -> None:
        """Guard all the items of an outside container, as they were before the trace."""
        if id(container) not in self.names or (items := self.stores.open(container)) is None:
            return
        subject = subject or f"the contents of a {type(container).__name__}"
        constant, name = self.writer.constant, self.name(container)
        is_plain = type(container) in (list, tuple)
        listed = name if is_plain else self.writer.variable(f"{constant(items_of)}({name})")
        if BY_VALUE.issuperset(map(type, items)):
            self._fail_if(f"not same_items({listed}, {constant(items)})", subject)
            return
        self._fail_if(f"len({listed}) != {len(items)}", subject)
        for position, item in enumerate(items):
            self.expect(f"{listed}[{position}]", item, subject)

    def read(self, owner: Any, place: Place, value: Any, subject: str) -> Any:
        if id(owner) not in self.names or not self.stores.note_read(owner, place):
            return value
        count = self.counts.get((id(owner), place))
        if count is not None and type(value) in (int, float):
            return Tally(value, count)
        self.pin(place.key)
        name, key = self.name(owner), self.writer.constant(place.key)
        if type(place.key) is str:
            self.text_keys.add(place.key)
        if not place.is_item:
            expression = f"attribute({name}, {key})"
            if isinstance(owner, type):
                expression = f"{self.writer.constant(self._namespace(owner))}.get({key}, MISSING)"
        elif type(owner) is dict:
            expression = f"{name}.get({key}, MISSING)"
        else:
            expression = f"dict.get({name}, {key}, MISSING)"
        self.expect(expression, value, subject)
        return value

    def _namespace(self, kind: type) -> Any:
        return self.names.setdefault(-id(kind), ("", vars(kind)))[1]

    def has_memory(self, raw: Any) -> bool:
        if id(raw) in self.names:
            return True
        sources = self._memory.get(id(memory_owner(raw))) if has_addresses(raw) else None
        for source in sources or ():
            self.pin(source, "an array of which the function takes a view")
        return bool(sources)

    def finish(self, roots: Sequence[str], wanted: Sequence[Any]) -> Guards:
        if len(self._distinct) > 1:
            identities = ", ".join(f"id({name})" for name in self._distinct)
            self._fail_if(f"len({{{identities}}}) < {len(self._distinct)}", "which objects are one")
        unreadable = Reason("something that can no longer be read", user_line())
        return self.writer.finish(roots, list(map(self.name, wanted)), unreadable)
