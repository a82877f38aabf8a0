"""The hooks in a twin's code. Each gets an instruction's operands, and gives those to use.

A hook that has done the instruction's work gives an `Outcome`, on which the instruction does
nothing but deliver the result.
"""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._array.numbers import Number
from arraygrad._core.mode import current_trace
from arraygrad._follow import attributes, callees, items, logged, operators, sequences, twins
from arraygrad._follow.kinds import ARRAYS, ATOMS, HOLDERS, MISSING, SELF_CONTAINED
from arraygrad._follow.lifting import Lifter, has_stand_ins
from arraygrad._follow.places import Place
from arraygrad._follow.reads import current_reads
from arraygrad._follow.tally import Tally

_ndarray = np.ndarray
_CELL = Place("cell_contents", False)
_SUBSCRIBED = frozenset({list, tuple, dict, str, bytes, range, Array})


class Outcome:
    __slots__ = ("result",)

    def __init__(self, result: Any) -> None:
        object.__setattr__(self, "result", result)

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "result")

    def _deliver(self, *operands: Any) -> Any:
        return self.result

    __setattr__ = __delattr__ = __getitem__ = __setitem__ = __delitem__ = __contains__ = _deliver
    __neg__ = __pos__ = __invert__ = _deliver


for _method in operators.METHODS:
    setattr(Outcome, _method, Outcome._deliver)


class Site:
    """`first` and `second` are classes of operands for which the twin may skip the hook."""

    __slots__ = ("first", "name", "second")

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.first: type | None = None
        self.second: type | None = None


class Callee(Site):
    __slots__ = ("_calls", "known")

    def __init__(self, remembers: bool) -> None:
        self._calls = 0 if remembers else -sys.maxsize
        self.forget()

    def forget(self) -> None:
        #: The last callee, and what was called in its place.
        self.known: tuple[Any, Any] = MISSING, None

    def __getitem__(self, callee: Any) -> Any:
        replacement = callees.resolve(callee)
        self._calls += 1
        # A function's twin is remembered only once it is the fast one.
        if self._calls > (twins.HOT if type(callee) is FunctionType else 1):
            if self.known[0] is MISSING:
                twins.releases.append(self.forget)
            self.known = callee, replacement
        return replacement


class Operator(Site):
    __slots__ = ("_operation",)

    def __init__(self, symbol: str) -> None:
        super().__init__(symbol)
        self._operation = operators.OPERATIONS[symbol]

    def __getitem__(self, operands: tuple[Any, Any]) -> tuple[Any, Any]:
        a, b = operands
        left, right = type(a), type(b)
        if left in SELF_CONTAINED and right in SELF_CONTAINED and current_reads() is None:
            self.first, self.second = left, right
            return operands
        result = operators.binary(self._operation, a, b)
        return operands if result is MISSING else (Outcome(result), None)


class Identity(Site):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> tuple[Any, Any]:
        return True, operators.identical(*operands)


class Unary(Site):
    __slots__ = ()

    def __getitem__(self, x: Any) -> Any:
        if type(x) in SELF_CONTAINED:
            self.first = type(x)
            return x
        return Outcome(operators.unary(self.name, x))


class Truth(Site):
    __slots__ = ()

    def __getitem__(self, x: Any) -> Any:
        if type(x) in SELF_CONTAINED and current_reads() is None:
            self.first = type(x)
            return x
        return items.truth(x)


class Contains(Site):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> tuple[Any, Any]:
        item, container = operands
        if type(container) in SELF_CONTAINED and current_reads() is None:
            self.first = type(container)
            return operands
        return None, Outcome(items.contains(container, item))


class Item(Site):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> tuple[Any, Any]:
        container, key = operands
        kind = type(container)
        if kind is _ndarray:
            if type(key) is int and not has_stand_ins():
                return operands
        elif kind in _SUBSCRIBED and current_reads() is None:
            self.first = kind
            return operands
        return Outcome(items.get_item(container, key)), None


class StoreItem(Site):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        value, container, key = operands
        kind = type(value)
        if type(container) in _SUBSCRIBED and (kind in ATOMS or kind is Array):
            if current_reads() is None:
                self.first, self.second = kind, type(container)
                return operands
        items.set_item(container, key, value)
        return None, Outcome(None), None


class DeleteItem(Site):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> tuple[Any, Any]:
        items.delete_item(*operands)
        return Outcome(None), None


class Append(Site):
    """Before ``x.append(item)``, where the call's second slot holds `x` if that is a list."""

    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> tuple[Any, Any]:
        receiver, item = operands
        if not logged.may_hold_number(type(item)):
            self.first = type(item)
        elif type(receiver) is list:
            logged.note(item, receiver, len(receiver))
        return operands


class Iteration(Site):
    __slots__ = ()

    def __getitem__(self, source: Any) -> Any:
        if type(source) in SELF_CONTAINED and current_reads() is None:
            self.first = type(source)
            return source
        return items.iterable(source)


class Source(Site):
    """Before a loop over it, in a twin that is watched."""

    __slots__ = ()

    def __getitem__(self, source: Any) -> Any:
        return sequences.steps_of(source) or items.iterable(source)


class Head(Site):
    """At the head of a loop. It gets None on entry, and before each step what the body needs."""

    __slots__ = ("_loop",)

    def __init__(self, loop: Any) -> None:
        self._loop = loop

    def __getitem__(self, operands: tuple[Any, ...] | None) -> Any:
        if (trace := current_trace()) is None or trace.reads is None:
            return None
        return trace.at_loop(self._loop, operands, sys._getframe(1))


class Attribute(Site):
    """`first` is a class that has it plainly; `second` one whose method needs no following."""

    __slots__ = ()

    def __getitem__(self, owner: Any) -> Any:
        kind: Any = type(owner)
        if current_reads() is None:
            if kind is self.first:
                return owner
            if attributes.is_plain(kind, self.name):
                self.first = kind
                if callees.is_direct_method(kind, self.name):
                    self.second = kind
                return owner
        return Outcome(attributes.get(owner, self.name))


class StoreAttribute(Site):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> tuple[Any, Any]:
        value, owner = operands
        kind: Any = type(owner)
        if current_reads() is None and attributes.is_plain_to_set(kind, self.name):
            if not logged.may_hold_number(type(value)):
                self.first, self.second = type(value), type(owner)
                return operands
        attributes.set(owner, self.name, value)
        return None, Outcome(None)


class DeleteAttribute(Site):
    __slots__ = ()

    def __getitem__(self, owner: Any) -> Any:
        attributes.set(owner, self.name, MISSING)
        return Outcome(None)


class Super(Site):
    __slots__ = ("_has_arguments",)

    def __init__(self, has_arguments: bool) -> None:
        self._has_arguments = has_arguments

    def __getitem__(self, operands: tuple[Any, Any, Any]) -> Any:
        function, *args = operands
        return function(*args) if self._has_arguments or function is super else function()


class _Managed:
    """A context manager whose methods are followed."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def __enter__(self) -> Any:
        result = attributes.special(self._manager, "__enter__")()
        if (reads := current_reads()) is not None:
            reads.entered.append(self._manager)
        return result

    def __exit__(self, *error: Any) -> Any:
        if (reads := current_reads()) is not None and reads.entered:
            reads.entered[-1:] = [x for x in reads.entered[-1:] if x is not self._manager]
        return attributes.special(self._manager, "__exit__")(*error)


class Context(Site):
    __slots__ = ()

    def __getitem__(self, manager: Any) -> Any:
        return (
            manager
            if attributes.lookup(type(manager), "__exit__") is MISSING
            else _Managed(manager)
        )


class Text(Site):
    __slots__ = ()

    def __getitem__(self, x: Any) -> Any:
        if type(x) in ATOMS or type(x) in ARRAYS:
            self.first = type(x)
            return x
        if (reads := current_reads()) is not None:
            reads.hand_over(x)
        return Lifter()(x)


class Match(Site):
    """Before ``case Class(...)``."""

    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        subject, pattern, names = operands
        if type(subject) in ARRAYS and isinstance(pattern, type):
            if attributes.is_instance(subject, pattern):
                return subject, _AnyArray, names
        elif (reads := current_reads()) is not None:
            reads.hand_over(subject)
        return operands


class _MatchesArrays(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return type(instance) in (Array, Number)


class _AnyArray(float, metaclass=_MatchesArrays):
    """As a subclass of float, it binds ``case float(x)`` to the subject itself."""


class StoreGlobal(Site):
    __slots__ = ()

    def __getitem__(self, value: Any) -> Any:
        namespace = sys._getframe(1).f_globals
        if (reads := current_reads()) is not None:
            reads.storing(namespace, Place(self.name, True))
        if logged.may_hold_number(type(value)):
            logged.note(value, namespace, self.name)
        else:
            self.first = type(value)
        return value


class StoreCell(Site):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> Any:
        value, cell = operands
        if (reads := current_reads()) is not None:
            reads.storing(cell, _CELL, self.name)
        if logged.may_hold_number(type(value)):
            logged.note(value, cell, _CELL)
        else:
            self.first = type(value)
        return value


# Only twins that are watched for jit have these.


class Cell(Site):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> Any:
        value, cell = operands
        reads = current_reads()
        return value if reads is None else reads.read(cell, _CELL, repr(self.name))


class Global(Site):
    __slots__ = ("_is_local",)

    def __init__(self, name: str, is_local: bool) -> None:
        super().__init__(name)
        self._is_local = is_local

    def __getitem__(self, value: Any) -> Any:
        if (reads := current_reads()) is None:
            return value
        frame = sys._getframe(1)
        reads.adopt(frame.f_builtins)
        for namespace in (
            (frame.f_locals if self._is_local else None),
            frame.f_globals,
            frame.f_builtins,
        ):
            if isinstance(namespace, dict):
                found = reads.read(namespace, Place(self.name, True))
                if found is not MISSING:
                    return found if type(found) is Tally else value
        return value


class Caught(Site):
    """At the start of a handler, which must not see an error that only tracing caused."""

    __slots__ = ()

    def __getitem__(self, error: BaseException) -> Any:
        if (trace := current_trace()) is not None and trace.reads is not None:
            trace.note_caught(error)
        return error


class Import(Site):
    __slots__ = ()

    def __getitem__(self, module: Any) -> Any:
        if (reads := current_reads()) is not None:
            reads.adopt(sys.modules)
            reads.read(sys.modules, Place(getattr(module, "__name__", ""), True))
            reads.adopt(module)
        return module


class ImportFrom(Site):
    __slots__ = ()

    def __getitem__(self, module: Any) -> Any:
        attributes.get(module, self.name, None)
        return module


class Contents(Site):
    __slots__ = ()

    def __getitem__(self, x: Any) -> Any:
        if (reads := current_reads()) is not None:
            reads.open(x) if isinstance(x, HOLDERS) else reads.hand_over(x)
        return x
