"""Iterators that can say what is still to come, so that a trace can roll the loop over them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._array.handle import read
from arraygrad._array.numbers import as_number
from arraygrad._array.run_time_keys import varies
from arraygrad._core.mode import current_trace
from arraygrad._errors import calling_line
from arraygrad._follow import attributes, items, rows
from arraygrad._follow.kinds import ARRAYS
from arraygrad._follow.reads import current_reads

#: A shorter list of numbers is not worth making an array of.
_LONG_LIST = 32


class Steps:
    """``item(k)`` for each `k` below ``count()``. Either may be a stand-in for an integer."""

    def __init__(self, count: Callable[[], Any], item: Callable[[Any], Any], *sources: Any) -> None:
        self.count, self.item = count, item
        #: The arrays and lists that the items come from.
        self.sources = sources
        self.position = 0
        #: What to do at each further request, once a rolled loop has taken the items.
        self.when_spent: Callable[[], None] | None = None

    def __iter__(self) -> Steps:
        return self

    def __next__(self) -> Any:
        if self.when_spent is not None:
            self.when_spent()
        if self.when_spent is not None or not self.position < self.count():
            raise StopIteration
        self.position += 1
        return self.item(self.position - 1)


class Span(Sequence[int]):
    """A range whose ends only a run can tell. Anything but a loop makes it a plain range."""

    def __init__(self, start: Any, stop: Any, step: int) -> None:
        self.start, self.stop, self.step = start, stop, step

    def steps(self) -> Steps:
        start, step = self.start, self.step
        distance = self.stop - start if step > 0 else start - self.stop
        count = distance if abs(step) == 1 else (distance - 1) // abs(step) + 1
        return Steps(lambda: count, lambda k: _nth(start, step, k))

    def _plain(self) -> range:
        return range(operator.index(self.start), operator.index(self.stop), self.step)

    def __len__(self) -> int:
        return len(self._plain())

    def __getitem__(self, key: Any) -> Any:
        return self._plain()[key]


def _nth(start: Any, step: int, k: Any) -> Any:
    distance = k if step == 1 else k * step
    return distance if type(start) is int and not start else distance + start


def _is_open(x: Any) -> bool:
    return type(x) in ARRAYS and not x.shape and x.dtype.kind in "iu" and varies(read(x))


def span(*args: Any) -> Span | None:
    """``range(*args)``, if an end differs between runs."""
    trace = current_trace()
    if trace is None or len(args) > 3 or not any(map(_is_open, args[:2])):
        return None
    if not trace.may_take(calling_line()):
        return None
    start, stop, step = (*([0, *args] if len(args) == 1 else args), 1)[:3]
    ends = (as_number(x) if _is_open(x) else operator.index(x) for x in (start, stop))
    return Span(*ends, range(0, 1, operator.index(step)).step)  # type: ignore[call-arg]


def _of_list(source: Any) -> Steps | None:
    if (array := rows.as_array(source)) is not None and rows.holds_arrays(source):
        return Steps(source.__len__, lambda k: _row(source, array, k), source)
    kinds = set(map(type, source)) if len(source) >= _LONG_LIST else set()
    if kinds not in ({float}, {np.float64}):
        return None

    def item(k: Any) -> Any:
        if type(k) is int:
            return source[k]
        found = items.get_from_raw(np.array(source), k)
        return as_number(found) if kinds == {float} else found

    if (reads := current_reads()) is not None:
        reads.open(source)
    return Steps(source.__len__, item, source)


def _row(source: list[Any], array: Array, k: Any) -> Any:
    return items.get_from_holder(source, k) if type(k) is int else rows.item_like(source, array[k])


def steps_of(source: Any) -> Steps | None:
    """The items of `source`, for a trace. None if they can only be taken one by one."""
    kind = type(source)
    if current_trace() is None:
        return None
    if kind is range:
        if not max(abs(source.start), abs(source.stop)) < 2**62:
            return None
        return Steps(source.__len__, lambda k: _nth(source.start, source.step, k))
    if kind is Span:
        return source.steps()
    if kind in (np.ndarray, Array) and source.ndim and source.dtype.kind in "biufc":
        count = attributes.get(source, "shape")[0]
        return Steps(lambda: count, lambda k: items.get_from_raw(source, k), source)
    return _of_list(source) if kind in (list, tuple) else None


def _fresh(source: Any) -> Steps | None:
    """As `steps_of`, also for what ``zip`` and its kin have just made."""
    if type(source) is Steps:
        return source if not source.position and source.when_spent is None else None
    return steps_of(source)


def _driving(parts: Sequence[Steps], count: Callable[[], Any], item: Callable[..., Any]) -> Steps:
    for part in parts:  # Whoever else has it would have to see it advance.
        part.when_spent = current_trace().take_back_or_refuse
    return Steps(count, item, *(source for part in parts for source in part.sources))


def enumerated(iterable: Any, start: Any = 0) -> Steps | None:
    if type(start) is not int or (steps := _fresh(iterable)) is None:
        return None
    return _driving([steps], steps.count, lambda k: (_nth(start, 1, k), steps.item(k)))


def zipped(*sources: Any, strict: bool = False) -> Steps | None:
    found = [steps for steps in map(_fresh, sources) if steps is not None]
    counts = [steps.count() for steps in found]
    if not found or len({*map(id, found)}) < len(sources) or {*map(type, counts)} != {int}:
        return None
    if strict and len(set(counts)) > 1:
        return None
    return _driving(
        found, lambda: min(s.count() for s in found), lambda k: tuple(s.item(k) for s in found)
    )


def backwards(source: Any) -> Steps | None:
    if type(source) is Steps or (steps := steps_of(source)) is None:
        return None
    count = steps.count()
    return Steps(lambda: count, lambda k: steps.item(count - 1 - k), *steps.sources)
