"""Counting the tracked values that sit exactly on a threshold, where the chain rule may mislead.

A primitive says where its thresholds are, and each level that differentiates shows its operands to
the watch of the transform that it serves. `arraygrad._transforms.points` acts on the counts.
"""

from __future__ import annotations

import copy
import functools
import operator
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from arraygrad._autograd.batching import Batched
from arraygrad._core.mode import changed_mode, current_mode, current_observer, current_trace
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import (
    Boxed,
    Buffer,
    Params,
    Tracer,
    Value,
    computed,
    device_of,
    is_python_scalar,
    shape_of,
    stop_gradient,
)
from arraygrad._core.watches import (
    FREE_CHOICE,
    Site,
    current_watch,
    innermost_watch,
    running_watches,
)
from arraygrad._devices.checks import checks_enabled
from arraygrad._devices.numpy_backend import CPU
from arraygrad._errors import calling_line
from arraygrad._ops import elementwise, logic, reductions
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import cast, zeros_like
from arraygrad._ops.indexing import index, take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.shapes import to_device

COUNT = np.dtype(np.int32)
#: The passes through one comparison at which it is sampled. In a bisection its two sides come
#: closer from each three to the next.
_SAMPLED = frozenset({1, 2, 3, 9, 10, 11, 19, 20, 21, 39, 40, 41})
_PLAIN = frozenset({np.ndarray, np.float64, np.float32, float, int})
#: A comparison with a number up to this size is a way of asking whether a value is zero.
_TOLERANCE = 1e-6
ORDERINGS = frozenset({logic.less, logic.less_equal, logic.greater, logic.greater_equal})


def all_examples(value: Value) -> Value:
    """`value` without derivatives, and with the examples of each vmap along leading axes."""
    value = stop_gradient(value)
    while type(value) is Batched:
        value = value.stacked
    return value


def _count(mask: Value) -> Value:
    mask = cast(all_examples(mask), COUNT)
    return reductions.whole(reductions.sum, mask) if mask.ndim else mask


def _can_be_read(value: Value) -> bool:
    """Whether the host may wait for `value`, now or after the running trace."""
    backend = device_of(value)._backend
    if backend.lazy or (type(value) is Buffer and backend.is_staged(value.raw)):
        return False
    return device_of(value) is CPU or checks_enabled()


def _middle(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value.flat[value.size // 2]
    key = tuple(size // 2 for size in shape_of(value))
    return index(value, key=key) if key else value


def _is_bisection(sides: Sequence[tuple[Any, Any]], has_ties: Any) -> Any:
    """Whether the two `sides` of a comparison came closer as they do in a bisection."""
    gaps = [x - y for x, y in sides]
    is_plain = not any(isinstance(gap, Boxed) for gap in gaps)
    size, largest = (abs, max) if is_plain else (elementwise.abs, _largest)
    sizes = list(map(size, gaps))
    bound = largest(sizes[:3]) / 16
    closer = _any(largest(sizes[k : k + 3]) < bound for k in range(3, len(gaps) - 1, 3))
    if is_plain and not closer:
        return closer
    # After a step that hits the root, all the others fall on one side.
    return closer & ((_any(g >= 0 for g in gaps) & _any(g <= 0 for g in gaps)) | has_ties)


def _largest(values: Iterable[Value]) -> Value:
    return functools.reduce(elementwise.maximum, values)


def _any(flags: Iterable[Any]) -> Any:
    return functools.reduce(operator.or_, flags)


class Watch:
    """What one run of a function met. Inside its ``with`` block, new levels report to it."""

    def __init__(self, *, is_alone: bool = False) -> None:
        self.outer: Watch | None = None if is_alone else current_watch()
        self.trace = current_trace()
        around = current_watch()
        #: Whether its counts end up with a transform inside a compiled function.
        self.is_compiled: bool = self.trace is not None and (
            not is_alone or (around is not None and around.is_compiled)
        )
        self.is_muted = False
        #: How many values sat on a threshold at each site; on a device or in a trace, not yet read.
        self._counts: dict[Site, Any] = {}
        #: How many loops and graphs may be bisections.
        self.searches: Any = 0
        self._passes: dict[Site, int] = {}
        self._samples: dict[Site, list[tuple[Any, Any]]] = {}
        self._sizes: dict[Site, Value] = {}
        #: How many values were looked at.
        self.size = 0
        self._refusals: dict[Site, Callable[[], None]] = {}
        #: The random generators that were used, each with a function that rewinds it.
        self.generators: dict[int, tuple[Any, Callable[[], None]]] = {}
        #: The items that ``next`` took from each iterator.
        self.items: dict[int, tuple[Any, list[Any]]] = {}

    def __enter__(self) -> Self:
        self._token = innermost_watch.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        innermost_watch.reset(self._token)

    def resumed(self) -> Watch:
        """A watch for a later part of the same run, which starts from what this one has met."""
        later = copy.copy(self)
        later.outer, later._counts, later._refusals = current_watch(), {**self._counts}, {}
        return later

    def is_listening(self, value: Value) -> bool:
        """Whether it can count in `value`. The body of a loop is another graph than its own."""
        return not self.is_muted and current_trace() is self.trace and _can_be_read(value)

    def look_at(
        self, primitive: Primitive, args: Sequence[Any], primals: Sequence[Any], params: Params
    ) -> None:
        """`primitive` has thresholds. `primals` are its `args`, with the tracked unwrapped."""
        if isinstance(primitive, Elementwise) and (position := primitive.threshold_in) is not None:
            if args[position] is primals[position]:
                return None
        unwrapped = primals
        if not _PLAIN.issuperset(map(type, primals)) or current_mode() is not None:
            if not self.is_listening(next(x for x in primals if not is_python_scalar(x))):
                return None
            if current_observer() is not None:  # A checkpoint must not log this.
                with changed_mode(observer=None):
                    return self.look_at(primitive, args, primals, params)
            primals = list(map(stop_gradient, primals))
        elif self.is_muted:
            return None
        site, mask = self._ordering(*primals) if primitive in ORDERINGS else (None, None)
        if mask is None:
            mask = primitive.on_threshold(*primals, **params)  # type: ignore[misc]
        if mask is np.False_:
            self.size += 1
        elif mask is not None:
            # A loop's test ties by design once its time is tracked, and by chance before that.
            if site is not None and not any(map(operator.is_, args, unwrapped)):
                site = (*site, "between tracked values")
            self.count(mask, site)
        return None

    def _ordering(self, x: Any, y: Any) -> tuple[Site, Value | None]:
        """The site of a comparison, and where a value is zero if it asks that with a tolerance."""
        site = calling_line()
        passes = self._passes[site] = self._passes.get(site, 0) + 1
        if passes in _SAMPLED and 0 not in (*shape_of(x), *shape_of(y)):
            self._samples.setdefault(site, []).append((_middle(x), _middle(y)))
        value, bound = (y, x) if type(x) is float else (x, y)
        if not (isinstance(bound, float) and 0 < abs(bound) <= _TOLERANCE):
            return site, None
        if value.shape:
            return site, (value == 0) | (value == bound) if passes == 1 else None
        size = elementwise.abs(value)
        before, self._sizes[site] = self._sizes.get(site), size
        if before is None or (isinstance(before, Tracer) and not before.level.alive):
            return site, size <= abs(bound)
        # A value that an iteration has brought down step by step is at no special point.
        return site, (size <= abs(bound)) & ((before == 0) | (before > 0.01))

    def count(
        self, mask: Any, site: Site | None = None, refuse: Callable[[], None] | None = None
    ) -> None:
        """Count the places where `mask` is true. `refuse` is for those that prove to be kinks."""
        if isinstance(mask, Tracer):
            mask = all_examples(mask)
        self.size += mask.size if type(mask.size) is int else 1  # A length may be left open.
        found: Any
        if isinstance(mask, Boxed):
            found = _count(mask)
        elif not (found := int(np.count_nonzero(mask) if mask.ndim else mask)):
            return
        self.add(site := site or calling_line(), found)
        if refuse is not None:
            self._refusals[site] = refuse

    def refusals(self) -> dict[Site, Callable[[], None]]:
        return {site: refuse for site, refuse in self._refusals.items() if site in self.counts()}

    def add(self, site: Site, count: Any) -> None:
        known = self._counts.get(site)
        if isinstance(known, Boxed) and isinstance(count, Boxed):
            count = to_device(count, device_of(known))
        self._counts[site] = count if known is None else known + count

    def _bisections(self, has_ties: Any) -> dict[Site, Any]:
        """For each comparison that ran often enough, whether it is a bisection's."""
        found = {}
        for site, sides in self._samples.items():
            if len(sides) > 4 and all(
                not isinstance(x, Tracer) or x.level.alive for pair in sides for x in pair
            ):
                with np.errstate(all="ignore"):
                    found[site] = _is_bisection(sides, has_ties)
        return found

    def add_searches(self, count: Any) -> None:
        """Count comparisons elsewhere that may be those of a bisection."""
        self.searches = self.searches + count

    def has_bisection(self) -> bool:
        flags = self._bisections(bool(self.counts())).values() if self._samples else ()
        return bool(self.searches) or any(
            computed(all_examples(flag), "a count").any() for flag in flags
        )

    def counts(self) -> dict[Site, int]:
        """The sites that had values on a threshold, with how many. It waits for a device."""
        if unread := {s: c for s, c in self._counts.items() if type(c) is not int}:
            device = device_of(next(iter(unread.values())))
            stacked = stack(*(to_device(count, device) for count in unread.values()), axis=0)
            self._counts.update(zip(unread, computed(stacked, "a count").tolist()))
        return {site: count for site, count in self._counts.items() if count}

    def summary(self) -> Value | None:
        """Under a trace: the count in all, a number for the set of its sites, and the searches."""
        counts: dict[Any, Value] = {s: c for s, c in self._counts.items() if isinstance(c, Tracer)}
        if not counts:
            return None
        device = device_of(next(iter(counts.values())))
        counts = {site: to_device(count, device) for site, count in counts.items()}
        total = functools.reduce(operator.add, counts.values())
        marks = (where(count > 0, _mark_of(site), count) for site, count in counts.items())
        searches = zeros_like(total) + self.searches
        searches = searches + counts.get(FREE_CHOICE, 0)  # It too needs an eager run to judge it.
        for flag in self._bisections(total > 0).values():
            searches = searches + to_device(_count(flag), device)
        return stack(total, functools.reduce(operator.add, marks), searches, axis=0)


def _mark_of(site: Site) -> int:
    """A number for a site, small enough that thousands add up in 32 bits."""
    return zlib.crc32(repr(site).encode()) >> 14


def added_up(summary: Value) -> Value:
    """The sum of the summaries of all examples and steps."""
    summary = all_examples(summary)
    axes = tuple(range(summary.ndim - 1))
    return reductions.sum(summary, axes=axes, keepdims=False) if axes else summary


def totals_in(summary: Value) -> list[int]:
    """The three numbers of a `Watch.summary`; zeros if the host may not wait for them."""
    if type(summary) is not np.ndarray or summary.ndim > 1:
        if not _can_be_read(summary := added_up(summary)):
            return [0, 0, 0]
        summary = computed(summary, "a count")
    return summary.tolist()


def report_summary(summary: Value, size: int) -> None:
    """Tell the running watches the `Watch.summary` of a graph that looked at `size` values."""
    if isinstance(summary, Tracer):
        (summary,) = summary.level.settled([summary])
    for watch in running_watches():
        if watch.is_listening(summary):
            watch.size += size
            count: Any
            searches: Any
            if watch.trace is None:
                count, _, searches = totals_in(summary)
            else:
                count, _, searches = (take_slice(added_up(summary), 0, k) for k in range(3))
            watch.add(calling_line(), count)
            watch.add_searches(searches)
