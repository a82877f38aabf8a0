"""Checking that a function's surroundings are as they were when it was traced."""

from __future__ import annotations

import contextlib
import gc
import operator
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._array.handle import is_writable_buffer, locate, may_overlap, memory_key, peek
from arraygrad._array.operands import is_array, raw_value
from arraygrad._core import pins
from arraygrad._core.value import Tracer, Value, to_host
from arraygrad._transforms import trees
from arraygrad._transforms.jit.raw_reads import RawReads
from arraygrad._transforms.jit.surroundings import (
    BYTES,
    MAX_PLACES,
    MISSING,
    SEQUENCES,
    Place,
    Surroundings,
)

#: Larger raw arrays are only spot-checked.
SNAPSHOT_LIMIT = 64 * 1024 * 1024
THREADS = "it computes in other threads (start them outside, on compiled functions)"
_NUMBERS = (int, float, complex, str, bytes, np.generic)


class Contents:
    """What a buffer held. Unless `exact`, only a sample is kept."""

    def __init__(self, buffer: Value, *, exact: bool) -> None:
        self.copy = np.array(to_host(buffer, "jit")) if exact else None
        self._sample = None if exact else pins.spot_check(buffer)
        self._spec = buffer.shape, buffer.dtype

    def match(self, buffer: Value) -> bool:
        if isinstance(buffer, Tracer) or (buffer.shape, buffer.dtype) != self._spec:
            return False
        if self.copy is None:
            return pins.spot_check(buffer) == self._sample
        host = to_host(buffer, "jit")
        if host.nbytes <= pins.COPY_LIMIT or host.itemsize > 8:
            return host.tobytes() == self.copy.tobytes()
        bits = f"u{host.itemsize}"  # NaN has to equal itself.
        return np.array_equal(host.view(bits), self.copy.view(bits))


def _raw_buffer(value: Any) -> Value:
    """The value of a raw array that can be written to, else None."""
    if type(value) is Array or not is_array(value) or hasattr(value, "mask"):
        return None
    buffer = raw_value(value)
    return buffer if is_writable_buffer(buffer) else None


def _state_of(generator: Any) -> Any:
    if hasattr(generator, "bit_generator"):
        return generator.bit_generator.state
    return generator.get_state() if hasattr(generator, "get_state") else generator.getstate()


def _set_state(generator: Any, state: Any) -> None:
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = state
    else:
        (getattr(generator, "set_state", None) or generator.setstate)(state)


def _same_state(a: Any, b: Any) -> bool:
    pairs = zip(trees.flatten(a)[0], trees.flatten(b)[0])
    return all(np.array_equal(x, y) if isinstance(x, np.ndarray) else x == y for x, y in pairs)


def _holds_tracer(value: Any) -> bool:
    if isinstance(value, (*SEQUENCES, dict)):
        items = value.values() if isinstance(value, dict) else value
        return any(type(leaf) is Array for leaf in trees.flatten(list(items))[0])
    return type(value) is Array and isinstance(peek(value), Tracer)


def _is_escaped(value: Any) -> bool:
    return type(value) is Array and isinstance(peek(value), Tracer) and not peek(value).level.alive


def _has_items(container: Any, items: Any) -> bool:
    """Whether a container of numbers, or a set, holds the very objects that it held."""
    if len(container) != len(items):
        return False
    if isinstance(container, dict):
        return container == items
    return all(map(operator.is_, container, items))


def _is_resized(place: Place) -> bool:
    if place.items is None:
        return False
    if place.is_bulk:
        return not _has_items(place.value, place.items)
    if isinstance(place.value, dict):
        return place.value.keys() != place.items.keys()
    return len(place.value) != len(place.items)


class Survey:
    """The surroundings before a trace, for finding what the trace did to them."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self._surroundings = surroundings = Surroundings(roots)
        self._states = list(map(_state_of, surroundings.generators))
        self._contents: dict[int, tuple[Value, Contents]] = {}
        for place in surroundings.places:
            buffer = None if id(place.value) in self._contents else _raw_buffer(place.value)
            if buffer is not None:
                exact = buffer.size * buffer.dtype.itemsize <= SNAPSHOT_LIMIT
                self._contents[id(place.value)] = buffer, Contents(buffer, exact=exact)
        self._memory = {memory_key(buffer) for buffer, _ in self._contents.values()}
        self._held = {id(place.value) for place in surroundings.places}
        views = (p.value for p in surroundings.places if type(p.value) is Array)
        #: The roots of captured views, which stay inputs whatever their own names come to hold.
        self._viewed = {id(root) for root, path in map(locate, views) if path}
        self._compared: dict[Hashable, list[Value]] = {}
        self.raw_reads = RawReads(surroundings)

    def obstacle(self) -> str | None:
        """Why the function must not even be traced, if there is a reason."""
        if self._surroundings.has_iterator:
            return "it takes items from an iterator, which would be frozen"
        if self._surroundings.starts_threads:
            return THREADS
        if len(self._surroundings.places) >= MAX_PLACES:
            return f"it can reach over {MAX_PLACES:,} Python objects, too many to watch"
        return None

    @contextlib.contextmanager
    def clearing_memos(self) -> Iterator[None]:
        """Afterwards, empty each ``functools.cache`` that has kept a stand-in."""
        try:
            yield
        finally:
            for memo in self._surroundings.memos:
                kept = trees.flatten(gc.get_referents(memo))[0]
                if any(map(_is_escaped, kept)):
                    memo.cache_clear()

    def holds(self, thing: Any) -> bool:
        return id(thing) in self._held

    def objects(self) -> dict[int, Any]:
        """All that existed before the trace, by identity."""
        surroundings = self._surroundings
        return surroundings.seen | {id(place.value): place.value for place in surroundings.places}

    def reaches(self, raw: Any, buffer: Value) -> bool:
        """Whether a raw array existed before the trace, or is a view of one that did."""
        return id(raw) in self._held or (
            type(buffer) is np.ndarray and memory_key(buffer) in self._memory
        )

    def changed(self) -> list[Place]:
        """The places that hold something else than before the trace."""
        return [p for p in self._surroundings.places if p.now() is not p.value or _is_resized(p)]

    def state(self) -> list[tuple[Any, int]]:
        """What each place holds now, and how many items."""
        places = self._surroundings.places
        return [(p.now(), 0 if p.items is None else len(p.value)) for p in places]

    def is_in_state(self, state: list[tuple[Any, int]]) -> bool:
        return all(a[0] is b[0] and a[1] == b[1] for a, b in zip(state, self.state()))

    def effect(self, fresh_generators: int = 0) -> str | None:
        """What the trace did that a compiled function would not do again, if anything.

        `fresh_generators` is how many unseeded generators the graph itself makes at each call.
        """
        surroundings = self._surroundings
        if not all(map(_same_state, map(_state_of, surroundings.generators), self._states)):
            return "it draws random numbers outside xp.random, which would be frozen"
        if surroundings.unseeded > fresh_generators:
            return "it makes an unseeded random generator, whose draws would be frozen"
        if not all(contents.match(buffer) for buffer, contents in self._contents.values()):
            return "it writes to a captured raw array directly (write through xp.asarray(array))"
        for place in self.changed():
            now = place.now()
            if now is place.value and not isinstance(now, dict):
                now = list(now)[len(place.items) :]
            if _holds_tracer(now) or (is_array(now) and is_array(place.value)):
                return f"it stores an array in {place.name!r}, outside the function"
        return None

    def advanced_state(self) -> str | None:
        """The name of something that the trace changed and that the code also reads."""
        for place in self.changed():
            uses = self._surroundings.uses_of(place) or ()
            if any(use.kind != "update" for use in uses):
                return place.key if type(place.key) is str else place.name
        return None

    def undo(self) -> None:
        """Take back what a trace did, before the function runs eagerly."""
        for generator, state in zip(self._surroundings.generators, self._states):
            _set_state(generator, state)
        for buffer, contents in self._contents.values():
            if (
                contents.copy is not None
                and type(buffer) is np.ndarray
                and not contents.match(buffer)
            ):
                buffer[...] = contents.copy
        changed = self.changed()
        for place in changed:
            if _is_resized(place):
                place.value.clear()
                (getattr(place.value, "update", None) or place.value.extend)(place.items)
        for place in changed:
            if place.now() is not place.value and not isinstance(
                place.owner, types.MappingProxyType
            ):
                place.restore()

    def guards(self, captured: Sequence[Any], *, derives_arrays: bool) -> Guards:
        """The guards for a trace that takes the `captured` arrays as inputs.

        With `derives_arrays` it also met raw arrays of unknown origin, which NumPy may have
        computed from any raw array within reach.
        """
        positions = {id(source): position for position, source in enumerate(captured)}
        guards = Guards(captured)
        volatile = set(self.changed())  # The function's own bookkeeping, such as a counter.
        slots: dict[Place, int] = {}
        first: dict[int, int] = {}
        absent: dict[int, tuple[dict[str, Any], set[str]]] = {}
        for place in self._surroundings.places:
            if place in volatile or (place.parent is not None and place.parent not in slots):
                continue
            value = place.value
            if value is MISSING and place.parent is None and type(place.owner) is dict:
                absent.setdefault(id(place.owner), (place.owner, set()))[1].add(place.key)
                continue
            slots[place] = slot = len(guards.steps)
            check = self._check(place, id(value) in positions, derives_arrays)
            twin = first.setdefault(id(value), slot)
            if twin != slot and not isinstance(value, _NUMBERS):
                guards.twins.append((twin, slot))
            elif id(value) in positions:
                guards.found_at.append((positions[id(value)], slot))
            parent = -1 if place.parent is None else slots[place.parent]
            guards.steps.append((parent, place.owner, place.get, place.key, value, check))
        guards.compared = self._compared
        guards.absent += absent.values()
        return guards

    def _check(self, place: Place, is_input: bool, derives: bool) -> Callable[[Any], bool] | None:
        """A test for what the place holds later. None demands the very same object."""
        value, kind = place.value, type(place.value)
        if isinstance(value, _NUMBERS):
            return lambda now: now is value or (type(now) is kind and repr(now) == repr(value))
        if place.is_bulk:
            items = place.items
            return lambda now: type(now) is kind and _has_items(now, items)
        if place.items is not None:
            outline: Any = list if isinstance(value, dict) else len
            expected = outline(value)
            return lambda now: type(now) is kind and outline(now) == expected
        if isinstance(value, BYTES):
            held = bytes(value)
            return lambda now: now is value and bytes(now) == held
        if isinstance(value, np.ndarray) and (hasattr(value, "mask") or not is_array(value)):
            data = value.tobytes()  # Only NumPy reads records, text and masked arrays.
            return lambda now: now is value and now.tobytes() == data
        if not is_array(value):
            return None
        # The call checks an input's shape and dtype, so any array of that kind will do.
        any_array = (lambda now: type(now) is kind) if is_input else None
        if kind is Array:
            return None if id(value) in self._viewed else any_array
        buffer, contents = self._contents.get(id(value), (None, None))
        memory = id(value) if buffer is None else memory_key(buffer)
        if not derives and self.raw_reads.are_ruled_out(place, memory):
            # The graph may also hold views of this very array.
            return None if self.raw_reads.has_views(value, memory) else any_array
        if contents is None:
            return None
        self._compared.setdefault(memory, []).append(buffer)
        if self.raw_reads.has_views(value, memory):
            return lambda now: now is value and contents.match(buffer)
        return lambda now: type(now) is kind and contents.match(raw_value(now))


class Guards:
    def __init__(self, captured: Sequence[Any]) -> None:
        self.traced_with = list(captured)
        self.steps: list[tuple[int, Any, Any, Any, Any, Any]] = []
        #: Pairs of steps that found one object, and still have to.
        self.twins: list[tuple[int, int]] = []
        #: Dicts of attributes or globals, and the names that they must not gain.
        self.absent: list[tuple[dict[str, Any], set[str]]] = []
        #: The raw arrays whose contents are compared, by their memory.
        self.compared: dict[Hashable, list[Value]] = {}
        #: Which captured array each of some steps finds.
        self.found_at: list[tuple[int, int]] = []

    def compares(self, value: Value) -> bool:
        """Whether `value` overlaps a raw array that NumPy may have read during the trace."""
        if not self.compared or not is_writable_buffer(value):
            return False
        return any(may_overlap(value, raw) for raw in self.compared.get(memory_key(value), ()))

    def captured(self) -> list[Any] | None:
        """The arrays that the function would capture now, or None if its trace is out of date."""
        found: list[Any] = []
        for parent, owner, get, key, value, check in self.steps:
            now = get(owner if parent < 0 else found[parent], key)
            if not (now is value if check is None else check(now)):
                return None
            found.append(now)
        for a, b in self.twins:
            if found[a] is not found[b]:
                return None
        for owner, names in self.absent:
            if not names.isdisjoint(owner):
                return None
        if not self.found_at:
            return self.traced_with
        captured = self.traced_with.copy()
        for position, slot in self.found_at:
            captured[position] = found[slot]
        return captured
