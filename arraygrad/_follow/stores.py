"""What a traced function did to Python objects from outside: taking it back, and doing it again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any, NamedTuple

from arraygrad._follow.guards import same
from arraygrad._follow.kinds import MISSING
from arraygrad._follow.places import Item, Place, items_of, refill
from arraygrad._follow.tally import Tally


class Effect(NamedTuple):
    """``apply(owner, values)`` does it again."""

    owner: Any
    apply: Callable[[Any, list[Any]], None]
    values: list[Any]
    #: What the place held before, if it is one place.
    before: Any = MISSING


class _Store(NamedTuple):
    owner: Any
    place: Place
    label: str
    before: Any
    was_read: bool


def _put(place: Place, owner: Any, values: list[Any]) -> None:
    place.put(owner, values[0])


class Stores:
    def __init__(self) -> None:
        self._read: set[Hashable] = set()
        self._stores: dict[Hashable, _Store] = {}
        #: Containers that were read whole, with the items that they had before the trace.
        self._opened: dict[int, list[Any]] = {}
        self._changed: dict[int, Any] = {}
        self._appended: dict[int, tuple[list[Any], int]] = {}
        #: The lists that got constants while tracing, each with the length that it had.
        self._logs: list[tuple[list[Any], int]] = []
        self.has_logged_counter = False

    def note_read(self, owner: Any, place: Place) -> bool:
        """Whether the read needs a guard, which it does not if the trace knows the answer."""
        key = id(owner), place
        if key in self._stores:
            return False
        self._read.add(key)
        return not (place.is_item and id(owner) in self._changed)

    def open(self, container: Any) -> list[Any] | None:
        """The items that `container` had before the trace; None if that was asked before."""
        key = id(container)
        if key in self._opened:
            return None
        items = items_of(container)
        if key in self._appended:
            del items[self._appended.pop(key)[1] :]
            self._changed[key] = container
        elif stores := [s for s in self._stores.values() if s.owner is container]:
            entries = dict(zip(items, items[len(items) // 2 :]))
            entries.update((s.place.key, s.before) for s in stores if s.place.is_item)
            items = items_of({k: v for k, v in entries.items() if v is not MISSING})
        self._opened[key] = items
        return items

    def note_store(self, owner: Any, place: Place, label: str) -> None:
        key = id(owner), place
        if key not in self._stores:
            was_read = key in self._read or id(owner) in self._opened
            self._stores[key] = _Store(owner, place, label, place.get(owner), was_read)

    def note_change(self, container: Any) -> None:
        self._changed[id(container)] = container

    def note_append(self, container: list[Any]) -> None:
        if id(container) in self._opened:
            self.note_change(container)
        else:
            self._appended.setdefault(id(container), (container, len(container)))

    def is_stored(self, owner: Any, place: Place) -> bool:
        return (id(owner), place) in self._stores

    def added_to(self, container: list[Any]) -> int | None:
        """How many items were appended to a list. None if it was changed in other ways."""
        if id(container) in self._changed:
            return None
        return len(container) - self._appended.get(id(container), (None, len(container)))[1]

    def appended(self) -> list[tuple[list[Any], int]]:
        """The lists that have only grown, each with the length that it had."""
        return list(self._appended.values())

    def places(self, tails: Collection[tuple[int, Item]]) -> Iterator[tuple[Any, Any, str]]:
        """The owner and name of each place that was stored to, and of the `tails` that moved."""
        yield from ((store.owner, store.place, store.label) for store in self._stores.values())
        for key, container in self._changed.items():
            if type(container) is not list or len(container) != len(self._opened[key]):
                raise ValueError(f"it changes a {type(container).__name__} that it also reads")
            pairs = enumerate(zip(container, self._opened[key]))
            yield from ((container, Item(k), f"item {k}") for k, (a, b) in pairs if a is not b)
        for key, item in tails:
            if key in self._appended:
                yield self._appended[key][0], item, f"item {item.key}"

    def _altered(self) -> Iterator[tuple[Hashable, _Store, Any]]:
        """The places that were read and now hold something else, with that."""
        for key, store in self._stores.items():
            now = store.place.get(store.owner)
            if store.was_read and now is not store.before and type(now) is not Tally:
                if type(now) not in (int, float, str) or not same(now, store.before):
                    yield key, store, now

    def counters(self) -> dict[Hashable, str]:
        """The places whose number the trace read and advanced, with their names."""
        return {
            key: store.label
            for key, store, now in self._altered()
            if type(now) in (int, float) and type(store.before) in (int, float, type(MISSING))
        }

    def alters_what_it_read(self) -> bool:
        return bool(self._changed) or any(True for _ in self._altered())

    def __bool__(self) -> bool:
        return bool(self._stores or self._changed or self._appended)

    def size(self) -> int:
        """A number that grows with each new place that is stored to."""
        lengths = sum(len(container) for container, _ in self._appended.values())
        return len(self._stores) + len(self._changed) + lengths

    def take_effects(
        self, counters: Any, is_traced: Callable[[Any], bool], *, is_outermost: bool
    ) -> list[Effect]:
        """Take back the stores that each call has to make, and list them.

        Counting, and appending what no input affects, happen only now, as printing does.
        """
        effects = [Effect(c, refill, items_of(c)) for c in self._changed.values()]
        kept, logs = [], []
        for key, store in self._stores.items():
            now = store.place.get(store.owner)
            if type(now) is Tally or key in counters:
                kept.append((store, now.value if type(now) is Tally and is_outermost else now))
            elif not (store.place.is_item and id(store.owner) in self._changed):
                apply = functools.partial(_put, store.place)
                effects.append(Effect(store.owner, apply, [now], store.before))
        for key, (container, length) in list(self._appended.items()):
            if is_traced(container[length:]):
                effects.append(Effect(container, list.extend, container[length:]))
            else:
                self.has_logged_counter |= Tally in map(type, container[length:])
                container[length:] = [_untallied(item) for item in container[length:]]
                logs.append(self._appended.pop(key))
        self.undo()
        self._logs = logs
        for store, now in kept:
            store.place.put(store.owner, now)
        return effects

    def undo(self) -> None:
        for key, container in self._changed.items():
            refill(container, self._opened[key])
        for store in self._stores.values():
            if not (store.place.is_item and id(store.owner) in self._changed):
                store.place.put(store.owner, store.before)
        for container, length in (*self._appended.values(), *self._logs):
            del container[length:]

    def repeat(self, times: int) -> None:
        """After `take_effects`, count and append as if the function had run so many times."""
        for store in self._stores.values():
            if type(now := store.place.get(store.owner)) is Tally:
                step = now.value - _untallied(0 if store.before is MISSING else store.before)
                store.place.put(store.owner, now + step * (times - 1))
        for container, length in self._logs:
            container[length:] *= times


def _untallied(item: Any) -> Any:
    return item.value if type(item) is Tally else item
