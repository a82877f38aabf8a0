"""The table's entries for Python's builtins, and for standard functions that take functions."""

from __future__ import annotations

import bisect
import builtins
import concurrent.futures
import functools
import heapq
import itertools
import operator
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._array import export
from arraygrad._array.array import Array
from arraygrad._array.numbers import Number, as_number, as_scalar
from arraygrad._array.shadows import shadows
from arraygrad._core import pins
from arraygrad._core.mode import changed_mode, current_trace
from arraygrad._errors import GradientLostError
from arraygrad._follow import (
    attributes,
    callees,
    items,
    models,
    operators,
    rows,
    sequences,
    twins,
    unseen,
)
from arraygrad._follow.callees import followed, resolve
from arraygrad._follow.kinds import ARRAYS, ATOMS, MISSING, is_scalar, numpy_type
from arraygrad._follow.lifting import Lifter, lifted
from arraygrad._follow.reads import current_reads
from arraygrad._follow.rehearsal import is_rehearsing
from arraygrad._follow.table import replace, replaces, replaces_instances, replaces_named
from arraygrad._follow.tally import Tally

Function = Callable[..., Any]

# They look at their caller's frame, or at nothing that could change.
for _function in (
    super, locals, dir, callable, issubclass, object, property, staticmethod, classmethod, compile,
    warnings.warn, sys._getframe, sys.exc_info, sys.exception, sys.getrefcount, sys.intern,
    types.MethodType, types.SimpleNamespace, types.FunctionType, functools.partial, slice,
    itertools.repeat, operator.attrgetter, operator.itemgetter, operator.methodcaller, weakref.ref,
    object.__new__, object.__init__, threading.get_ident, threading.Lock, breakpoint,
):  # fmt: skip
    replace(_function, _function)


def _type(*args: Any, **kwargs: Any) -> Any:
    if len(args) != 1:
        return type(*args, **kwargs)
    return args[0].__class__ if type(args[0]) is Tally else numpy_type(args[0])


def _globals() -> dict[str, Any]:
    return sys._getframe(1).f_globals


def _vars(*args: Any) -> Any:
    return attributes.get(args[0], "__dict__") if args else sys._getframe(1).f_locals


replace(type, _type)
replace(globals, _globals)
replace(vars, _vars)
replace(isinstance, attributes.is_instance)
replace(getattr, attributes.get)
replace(hasattr, attributes.has)
replace(setattr, attributes.set)
replace(delattr, lambda owner, name: attributes.set(owner, name, MISSING))
replace(len, items.length)
replace(bool, items.truth)
replace(iter, items.iterator)
replace(next, items.advance)
replace(abs, lambda x, /: abs(x) if type(x) in ATOMS else operators.unary("abs", x))


@replaces(range)
def _range(function: Any, /, *args: Any) -> Any:
    if ATOMS.issuperset(map(type, args)):
        return function(*args)
    found = sequences.span(*args)
    return function(*map(_index, args)) if found is None else found


def _index(x: Any) -> int:
    if attributes.is_python(attributes.lookup(type(x), "__index__")) and type(x) not in ARRAYS:
        x = attributes.special(x, "__index__")()
    return operator.index(lifted(x))


def _evaluating(function: Any) -> Function:
    def run(source: Any, /, globals: Any = None, locals: Any = None, **options: Any) -> Any:
        if globals is None:
            frame = sys._getframe(1)
            globals, locals = frame.f_globals, frame.f_locals if locals is None else locals
        if isinstance(source, str | bytes):
            text = source.lstrip() if function is eval else source
            source = compile(text, "<string>", function.__name__, dont_inherit=True)
        return function(
            twins.twin_code(source, current_reads() is not None), globals, locals, **options
        )

    return run


replace(eval, _evaluating(eval))
replace(exec, _evaluating(exec))


@replaces(builtins.__build_class__)
def _build_class(function: Any, body: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(callees.twin(body), *args, **kwargs)


@replaces(print, str, repr, format, ascii)
def _show(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function is print and is_rehearsing():
        return None
    if ATOMS.issuperset(map(type, args)):
        return function(*args, **kwargs)
    if (trace := current_trace()) is not None and Number in map(type, args):
        trace.note_printed_number()
    if function is not print and (reads := current_reads()) is not None:
        reads.hand_over(args)
    return function(*Lifter()(args), **kwargs)


@replaces(id, hash)
def _identify(function: Any, x: Any, /) -> int:
    if (reads := current_reads()) is not None:
        reads.pin(x) if function is id else reads.hand_over(x)
    return function(x)


@replaces(round, divmod)
def _by_method(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if args and type(args[0]) not in ARRAYS:
        if attributes.is_python(attributes.lookup(type(args[0]), f"__{function.__name__}__")):
            return attributes.special(args[0], f"__{function.__name__}__")(
                *args[1:], *kwargs.values()
            )
    return function(*map(lifted, args), **kwargs)


@replaces(pow)
def _power(function: Any, /, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is not None:
        return function(base, exp, mod)
    return operators.apply(operators.OPERATIONS["**"], base, exp)


# Functions that iterate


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


# The operator module

for _operation in operators.OPERATIONS.values():
    replace(_operation.apply, functools.partial(operators.apply, _operation))
for _name in operators.UNARY:
    replace(getattr(operator, _name), functools.partial(operators.unary, _name))
replace(operator.getitem, items.get_item)
replace(operator.setitem, items.set_item)
replace(operator.delitem, items.delete_item)
replace(operator.contains, items.contains)
replace(operator.truth, items.truth)
replace(operator.not_, lambda x: not items.truth(x))
replace(operator.index, _index)
replace(operator.is_, operator.is_)
replace(operator.is_not, operator.is_not)
replace(operator.call, lambda function, /, *args, **kwargs: resolve(function)(*args, **kwargs))


def _dotted(owner: Any, path: str) -> Any:
    return functools.reduce(attributes.get, path.split("."), owner)


@replaces_instances(operator.itemgetter, operator.attrgetter)
def _getter(getter: Any) -> Function:
    keys, get = (
        getter.__reduce__()[1],
        items.get_item if type(getter) is operator.itemgetter else _dotted,
    )
    return lambda x: get(x, keys[0]) if len(keys) == 1 else tuple(get(x, key) for key in keys)


@replaces_instances(operator.methodcaller)
def _method_caller(caller: Any) -> Function:
    maker, given = caller.__reduce__()
    name, *args = getattr(maker, "args", ()) + given
    return lambda x: resolve(attributes.get(x, name))(*args, **getattr(maker, "keywords", {}))


# Functions that hold functions


@replaces_instances(functools.partial)
def _partial(partial: Any) -> Function:
    function, args, keywords = (attributes.get(partial, n) for n in ("func", "args", "keywords"))
    if (reads := current_reads()) is not None:
        reads.open(keywords)
    return functools.partial(resolve(function), *args, **keywords)


replaces_instances(staticmethod)(lambda method: resolve(attributes.get(method, "__func__")))


def _rereading(function: Any, /, *args: Any) -> Any:
    reads = current_reads()
    return (
        function(*args) if reads is None else reads.reread(function, *args, subject=repr(function))
    )


replaces_instances(weakref.ref)(lambda reference: functools.partial(_rereading, reference))


def _untraced(function: Any, keywords: tuple[Any, ...], /, *args: Any) -> Any:
    """A cache must not keep the stand-ins of a trace."""
    count = len(args) - len(keywords)
    with changed_mode(trace=None):
        return function(*args[:count], **dict(zip(keywords, args[count:])))


def _call_cached(cached: Any, /, *args: Any, **kwargs: Any) -> Any:
    lifter, reads = Lifter(), current_reads()
    lifter.arguments(args, kwargs)
    inner = attributes.get(cached, "__wrapped__")
    is_fixed = reads is None or (reads.is_known(cached) and all(map(reads.is_known, lifter.others)))
    if not lifter.arrays and is_fixed and not (shadows and getattr(inner, "__closure__", None)):
        with unseen.failures_held() as refusals, export.unseen_code(unseen.name_of(cached)):
            try:
                if reads is None:
                    return cached(*args, **kwargs)
                reads.hand_over((args, kwargs), with_attributes=False)
                given = (cached, tuple(kwargs), *args, *kwargs.values())
                return reads.reread(
                    _untraced, *given, subject=f"the result of {unseen.name_of(cached)}"
                )
            except GradientLostError:
                pass
        del refusals
    # It computes with tracked values. What it gives is remembered only until the transform ends.
    if lifter.arrays:
        return resolve(inner)(*args, **kwargs)
    key = cached, args, tuple(kwargs.items())
    if key not in _memos:
        if not _memos:
            twins.releases.append(_memos.clear)
        _memos[key] = resolve(inner)(*args, **kwargs)
    return _memos[key]


_memos: dict[Any, Any] = {}
replaces_instances(type(functools.cache(id)))(
    lambda cached: functools.partial(_call_cached, cached)
)


def _refuse_threads() -> None:
    if (reads := current_reads()) is not None and not reads.is_rehearsal:
        reads.refuse(unseen.THREADS)


@replaces(threading.Thread.start)
def _start_thread(start: Any, thread: Any) -> None:
    _refuse_threads()
    run = thread.run

    def run_followed() -> None:
        del thread.run
        (callees.twin(run.__func__)(thread) if _is_plain_run(run) else resolve(run)())

    thread.run = run_followed
    start(thread)


def _is_plain_run(run: Any) -> bool:
    return getattr(run, "__func__", None) is threading.Thread.run


@replaces_named("submit", "map")
def _submit(method: Any) -> Function | None:
    if not str(method.__module__).startswith("concurrent.futures"):
        return None

    def submit(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _refuse_threads()
        pins.distrust()
        if not isinstance(pool, concurrent.futures.ThreadPoolExecutor):
            return unseen.call_python(
                method, unseen.Treatment.UNKNOWN, pool, function, *args, **kwargs
            )
        return method(pool, followed(function), *args, **kwargs)

    return submit
