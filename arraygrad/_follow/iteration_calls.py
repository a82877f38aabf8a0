"""The table's entries for standard functions that iterate, sort or reduce."""

from __future__ import annotations

import bisect
import functools
import heapq
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._api._arguments import is_scalar
from arraygrad._array import export
from arraygrad._array.array import Array
from arraygrad._array.numbers import Number, as_number, as_scalar
from arraygrad._core.mode import current_trace
from arraygrad._follow import (
    attributes,
    callees,
    items,
    models,
    rows,
    sequences,
)
from arraygrad._follow.callees import followed, resolve
from arraygrad._follow.kinds import ARRAYS, ATOMS, numpy_type
from arraygrad._follow.reads import current_reads
from arraygrad._follow.table import replaces

Function = Callable[..., Any]


def _iterating(*positions: int, calls: int | None = None) -> Function:
    """For a callable that iterates over the arguments at `positions`, or all, and calls one."""

    def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = [
            followed(arg)
            if k == calls
            else items.iterable(arg)
            if k in positions or not positions
            else arg
            for k, arg in enumerate(args)
        ]
        for name in ("key", "func"):
            if name in kwargs:
                kwargs[name] = followed(kwargs[name])
        return function(*given, **kwargs)

    return run


def _counting(make_steps: Function, otherwise: Function) -> Function:
    """For an iterator that a trace wants to see through."""

    def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        steps = None
        if current_trace() is not None and args and kwargs.keys() <= {"start", "strict"}:
            steps = make_steps(*args, **kwargs)
        return steps or otherwise(function, *args, **kwargs)

    return run


replaces(zip)(_counting(sequences.zipped, _iterating()))
replaces(enumerate)(_counting(sequences.enumerated, _iterating(0)))
replaces(itertools.chain, itertools.product, itertools.zip_longest, itertools.compress)(
    _iterating()
)
replaces(
    itertools.combinations, itertools.combinations_with_replacement, itertools.cycle,
    itertools.islice, itertools.pairwise, itertools.permutations, itertools.tee,
)(_iterating(0))  # fmt: skip
replaces(itertools.groupby)(_iterating(0, calls=1))
replaces(map)(_iterating(calls=0))
replaces(
    filter, functools.reduce, itertools.dropwhile, itertools.filterfalse, itertools.starmap,
    itertools.takewhile,
)(_iterating(1, calls=0))  # fmt: skip


@replaces(itertools.accumulate)
def _accumulate(function: Any, /, iterable: Any, func: Any = None, **options: Any) -> Any:
    return function(items.iterable(iterable), followed(func or operator.add), **options)


@replaces(reversed)
def _reversed(function: Any, sequence: Any, /) -> Any:
    if (steps := sequences.backwards(sequence)) is not None:
        return steps
    if (method := attributes.special(sequence, "__reversed__")) is not None:
        return method()
    if type(sequence) in ATOMS or not hasattr(type(sequence), "__getitem__"):
        return function(sequence)
    return (items.get_item(sequence, k) for k in function(range(items.length(sequence))))


@replaces(any, all)
def _test_items(function: Any, iterable: Any, /) -> bool:
    return function(map(items.truth, items.iterable(iterable)))


@replaces(sorted)
def _sorted(function: Any, iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    found = list(items.iterable(iterable))
    if key is None and (reads := current_reads()) is not None:
        reads.hand_over(found)
    return function(found, key=key and resolve(key), reverse=reverse)


@replaces(sum)
def _sum(function: Any, iterable: Any, /, start: Any = 0) -> Any:
    if (array := rows.as_array(iterable)) is not None and rows.holds_arrays(iterable):
        return start + rows.item_like(iterable, array.sum(axis=0))
    source = iter(items.iterable(iterable))
    # A stretch of plain numbers is left to Python, which adds floats with compensation.
    others: list[Any] = []

    def plain_items() -> Any:
        for item in source:
            if type(item) not in ATOMS:
                return others.append(item)
            yield item

    if type(start) in ATOMS:
        start = function(plain_items(), start)
        if not others:
            return start
    return callees.twin(models.total)(itertools.chain(others, source), start)


def _is_undecided(x: Any) -> bool:
    return type(x) in ARRAYS and is_scalar(x) and not export.is_known(x)


def _selected(first: Any, second: Any, is_largest: bool) -> Any:
    """The larger or smaller of two numbers, without a branch."""
    a, b = (as_scalar(x) if type(x) is Number else x for x in (first, second))
    chosen = np.where(b > a if is_largest else b < a, b, a)[()]
    return chosen if Array in (type(first), type(second)) else as_number(chosen)


def _fit(numbers: list[Any]) -> bool:
    return all(type(x) is not int or abs(x) < 2**53 for x in numbers)


@replaces(min, max)
def _extreme(function: Any, /, *args: Any, **options: Any) -> Any:
    if len(args) > 1 and not options and ATOMS.issuperset(map(type, args)):
        return function(*args)
    found = list(items.iterable(args[0]) if len(args) == 1 else args)
    key = options.get("key")
    if not found or (key is None and ATOMS.issuperset(map(type, found))):
        return function(found, **options)
    if key is None and any(map(_is_undecided, found)):
        kinds = {numpy_type(x) for x in found if type(x) is not int or abs(x) >= 2**53}
        if kinds <= {float, np.float64} or (kinds <= {int, np.int64} and _fit(found)):
            return functools.reduce(functools.partial(_selected, is_largest=function is max), found)
    return callees.twin(models.extreme)(found, key, function is max)


@replaces(
    heapq.heapify, heapq.heappop, heapq.heappush, heapq.heappushpop, heapq.heapreplace,
    bisect.insort_left, bisect.insort_right,
)  # fmt: skip
def _reorder(function: Any, container: Any, /, *args: Any, **options: Any) -> Any:
    """These only compare items, and need the very list."""
    if (reads := current_reads()) is not None:
        reads.hand_over((container, args))
        reads.changing(container)
    return function(container, *args, **{name: followed(x) for name, x in options.items()})
