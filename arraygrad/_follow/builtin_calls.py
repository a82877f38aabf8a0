"""The table's entries for Python's builtins and for the operator module."""

from __future__ import annotations

import builtins
import functools
import itertools
import operator
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from arraygrad._array import printed
from arraygrad._array.numbers import Number
from arraygrad._core.mode import current_trace
from arraygrad._follow import (
    attributes,
    callees,
    items,
    operators,
    sequences,
    twins,
)
from arraygrad._follow.callees import resolve
from arraygrad._follow.kinds import ARRAYS, ATOMS, MISSING, numpy_type
from arraygrad._follow.lifting import Lifter, lifted
from arraygrad._follow.reads import current_reads
from arraygrad._follow.rehearsal import is_rehearsing
from arraygrad._follow.table import replace, replaces, replaces_instances
from arraygrad._follow.tally import Tally

Function = Callable[..., Any]

# They look at their caller's frame, or at nothing that could change.
for _function in (
    super, locals, dir, callable, issubclass, object, property, staticmethod, classmethod, compile,
    warnings.warn, sys._getframe, sys.exc_info, sys.exception, sys.getrefcount, sys.intern,
    types.MethodType, types.SimpleNamespace, types.FunctionType, functools.partial, slice,
    itertools.repeat, operator.attrgetter, operator.itemgetter, operator.methodcaller, weakref.ref,
    object.__new__, object.__init__, threading.get_ident, threading.Lock, breakpoint,
    vars(sys).get("_getframemodulename", sys._getframe),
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
            printed.refuse_reading(source, is_source=True)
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
    given = Lifter()(args)
    if function is print:  # It is worth neither a guard nor a run for each example.
        given = [x._brief_text() if type(x) in ARRAYS else x for x in given]
    return function(*given, **kwargs)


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
replace(operator.is_, operators.identical)
replace(operator.is_not, lambda a, b: not operators.identical(a, b))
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
