"""The log of what a traced function reads from outside, and of what it stores there.

An object is *outside* if the function came by it through a global, a cell, an argument or another
such object. Each read from one becomes a guard, which follows the same route at a later call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from arraygrad._array.array import Array
from arraygrad._core.mode import current_mode
from arraygrad._follow.guards import Guards, attribute
from arraygrad._follow.kinds import (
    ATOMS,
    HOLDERS,
)
from arraygrad._follow.places import Item, Place, items_of
from arraygrad._follow.read_log import BY_VALUE, Log, is_movable
from arraygrad._follow.rows import Rows


class Reads:
    """What the hooks report to. A trace inside another passes each report on to the outer one."""

    #: Whether it only serves to take stores back, in a run that is not traced.
    is_rehearsal = False

    def __init__(
        self,
        refuse: Callable[[str], NoReturn],
        outer: Reads | None = None,
        counters: Collection[Hashable] = (),
        is_step: bool = False,
    ) -> None:
        self.refuse = refuse
        self._log = log = Log(counters, is_step)
        self._logs: tuple[Log, ...] = (log,) if outer is None else (*outer._logs, log)
        self.is_outermost = outer is None
        self._roots: list[str] = []
        self.stores, self.pending = log.stores, log.pending
        self.hidden, self.tails = log.hidden, log.tails
        steps = [k for k, other in enumerate(self._logs) if other.is_step]
        self._hearing_stores = self._logs[max(steps, default=0) :]
        #: The context managers that have been entered and not left.
        self.entered: list[Any] = []
        #: The context variables that the function has set and not yet reset.
        self.set_variables: list[Any] = [] if outer is None else outer.set_variables

    # For the trace

    def add_root(self, thing: Any, subject: str) -> None:
        """Count as outside an object that the guards will be given at each call."""
        self._roots.append(self._log.writer.variable())
        self._log.expect(self._roots[-1], thing, subject)

    def add_fixed(self, thing: Any) -> None:
        """Count as outside an object that is the same in every call."""
        if type(thing) not in BY_VALUE:
            self._log.expect(self._log.writer.constant(thing), thing, "the function")
        if type(thing) is functools.partial:  # Our own code may be the one that calls it.
            for name in "func", "args":
                self.reread(attribute, thing, name, subject="the function")

    def guards(self, wanted: Sequence[Any]) -> Guards:
        """The guards, which find the counterparts of the `wanted` outside objects."""
        return self._log.finish(self._roots, wanted)

    def outside_objects(self) -> dict[int, Any]:
        return {key: thing for key, (_, thing) in self._log.names.items()}

    def uses_counter(self, texts: Collection[str]) -> bool:
        """Whether a counter mattered: as a number, or as text in a key or in one of `texts`."""
        texts = {*texts, *self._log.text_keys}
        counts = self._log.counts.values()
        return any(c.is_used or any(t in text for t in c.texts for text in texts) for c in counts)

    # Reads

    def is_outside(self, thing: Any) -> bool:
        return id(thing) in self._log.names

    def is_known(self, thing: Any) -> bool:
        """Whether `thing` is outside this trace, or one around it."""
        return any(id(thing) in log.names for log in self._logs)

    def has_memory(self, raw: Any) -> bool:
        """Whether a raw array is from outside, or a view of one that is."""
        return any([log.has_memory(raw) for log in self._logs])  # noqa: C419

    def adopt(self, thing: Any) -> None:
        """Count as outside what no route has to lead to: a class, a module or its globals."""
        for log in self._logs:
            log.adopt(thing)

    def adopt_owner(self, owner: Any) -> None:
        """Count all of a block of memory as outside, wherever a part of it is."""
        for log in self._logs:
            if log.has_memory(owner):
                log.adopt(owner)

    def pin(self, thing: Any) -> None:
        for log in self._logs:
            log.pin(thing)

    def note_text(self, text: str) -> None:
        """`text` is being read as a number or compared."""
        for log in self._logs:
            log.text_keys.add(text)

    def require_true_text(self, *things: Any) -> None:
        """These are looked into or compared, which the text of a stand-in would not bear."""
        if any(type(thing) is str and "Array(<inside " in thing for thing in things):
            self.refuse("it computes with the text of a number that depends on its arguments")

    def read(self, owner: Any, place: Place, subject: str = "") -> Any:
        """What `place` holds, or `MISSING`."""
        self.require_true_text(place.key)
        value = place.get(owner)
        for log in reversed(self._logs):
            value = log.read(owner, place, value, subject or _described(place.key))
            if log.is_step and (
                (id(owner), place) in log.hidden or log.stores.is_stored(owner, place)
            ):
                break
        return value

    def read_item(self, container: list[Any], key: int) -> Any:
        """One item of a list. A step may read from its end and go on appending."""
        for log in self._logs:
            if log.pending.of(container):
                log.pending.item(container, key)
        for log in reversed(self._logs):
            added = log.stores.added_to(container) if log.is_step and key < 0 else None
            if id(container) not in log.names:
                continue
            if added is None:
                log.open(container)
                continue
            tail = id(container), Item(key + added)
            if key + added < 0:
                log.tails.add(tail)
                log.expect(log.writer.constant(container[key]), container[key], "an item")
            if key + added >= 0 or tail in log.hidden:
                break
        return container[key]

    def read_place(self, owner: Any, place: Place | Item) -> Any:
        return (
            self.read_item(owner, place.key) if isinstance(place, Item) else self.read(owner, place)
        )

    def reread(self, function: Callable[..., Any], *args: Any, subject: str) -> Any:
        """``function(*args)``, which has no effects, and which the guards call again."""
        value = function(*args)
        is_stable = type(value) in BY_VALUE or function(*args) is value
        for log in self._logs:
            if any(id(arg) in log.names for arg in (function, *args)):
                call = f"{log.name(function)}({', '.join(map(log.name, args))})"
                log.expect(call, value, subject, is_stable)
        return value

    def attributes_of(self, instance: Any, attributes: dict[str, Any]) -> None:
        """`attributes` is the ``__dict__`` of `instance`."""
        for log in self._logs:
            if id(instance) in log.names and id(attributes) not in log.names:
                if isinstance(instance, ModuleType):
                    log.adopt(attributes)
                else:
                    key = log.writer.constant("__dict__")
                    log.adopt(
                        attributes, log.writer.variable(f"attribute({log.name(instance)}, {key})")
                    )

    def open(self, container: Any) -> None:
        """The length, the order or any item of a container may be read."""
        for log in self._logs:
            log.pending.fill(container)
        for log in self._logs:
            log.open(container)

    def hand_over(self, thing: Any, *, with_attributes: bool = True) -> None:
        """Code that is not followed gets `thing`, and may read or keep all that is in it."""
        seen, waiting = set(), [thing]
        while waiting:
            part = waiting.pop()
            if type(part) in BY_VALUE or type(part) is Array or id(part) in seen:
                continue
            seen.add(id(part))
            if isinstance(part, HOLDERS):
                self.open(part)
                waiting += items_of(part)
            elif not hasattr(type(part), "__dlpack__") and self.is_known(part):
                self.pin(part)
                if with_attributes and is_movable(part) and hasattr(part, "__dict__"):
                    self.attributes_of(part, vars(part))
                    self.open(vars(part))

    def entering(self, function: FunctionType) -> None:
        """A twin of `function` is about to run."""
        for log in self._logs:
            log.adopt(function.__globals__)
            if id(function) not in log.names:
                continue
            name, subject = log.name(function), f"the definition of {function.__qualname__}"
            log.expect(f"{name}.__code__", function.__code__, subject)
            log.expect(f"{name}.__defaults__", function.__defaults__, subject)
            if function.__code__.co_kwonlyargcount:
                log.expect(f"{name}.__kwdefaults__", function.__kwdefaults__, subject)
                log.open(function.__kwdefaults__, subject)
            for cell in function.__closure__ or ():
                log.adopt(cell)

    # Stores, each reported before it is made

    def storing(self, owner: Any, place: Place, label: str = "") -> None:
        for log in self._hearing_stores:
            if id(owner) in log.names:
                log.pin(place.key)
                log.stores.note_store(owner, place, label or str(place.key))

    def changing(self, container: Any) -> None:
        self.open(container)
        for log in self._hearing_stores:
            if id(container) in log.names:
                log.stores.note_change(container)

    def appending(self, container: list[Any]) -> None:
        for log in self._hearing_stores:
            if id(container) in log.names:
                log.stores.note_append(container)

    def store(self, owner: Any, place: Place | Item, value: Any) -> None:
        """Report a store, and make it."""
        self.changing(owner) if isinstance(place, Item) else self.storing(owner, place)
        place.put(owner, value)

    def append_rows(self, container: list[Any], rows: Rows) -> None:
        self.appending(container)
        self.pending.extend(container, rows)
        if self.is_known(container):  # Guards and effects deal in real items.
            self.pending.fill(container)


def _described(key: Any) -> str:
    return repr(key) if type(key) in ATOMS else f"the entry for a {type(key).__name__}"


def current_reads() -> Reads | None:
    """The log of the running trace, if the user's Python is being watched for one."""
    mode = current_mode()
    return None if mode is None else mode.rehearsal if mode.trace is None else mode.trace.reads
