"""Operators, dispatched as the interpreter and NumPy do, with their methods followed."""

from __future__ import annotations

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from arraygrad._api._arguments import is_scalar
from arraygrad._array.array import Array, borrow
from arraygrad._array.numbers import Number
from arraygrad._array.operands import raw_value
from arraygrad._core import pins
from arraygrad._core.mode import current_trace
from arraygrad._devices.addresses import has_addresses
from arraygrad._follow import attributes, dispatch
from arraygrad._follow.kinds import ARRAYS, HOLDERS, MISSING, SELF_CONTAINED, numpy_type
from arraygrad._follow.lifting import Lifter, has_stand_ins, is_other_raw, is_traced, lifted
from arraygrad._follow.reads import Reads, current_reads
from arraygrad._follow.table import BY_IDENTITY
from arraygrad._follow.tally import Tally

_ndarray = np.ndarray


class Operation(NamedTuple):
    symbol: str
    apply: Callable[[Any, Any], Any]
    method: str
    reflected: str
    ufunc: np.ufunc
    #: For ``+=`` and its kin, the method that is tried first.
    in_place: str = ""


_ARITHMETIC = {
    "+": ("add", np.add), "-": ("sub", np.subtract), "*": ("mul", np.multiply),
    "/": ("truediv", np.divide), "//": ("floordiv", np.floor_divide), "%": ("mod", np.remainder),
    "**": ("pow", np.power), "@": ("matmul", np.matmul), "&": ("and", np.bitwise_and),
    "|": ("or", np.bitwise_or), "^": ("xor", np.bitwise_xor), "<<": ("lshift", np.left_shift),
    ">>": ("rshift", np.right_shift),
}  # fmt: skip
_COMPARISONS = {
    "<": ("lt", "gt", np.less), "<=": ("le", "ge", np.less_equal), "==": ("eq", "eq", np.equal),
    ">": ("gt", "lt", np.greater), ">=": ("ge", "le", np.greater_equal),
    "!=": ("ne", "ne", np.not_equal),
}  # fmt: skip
UNARY = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}

OPERATIONS = {
    symbol: Operation(symbol, getattr(operator, name), f"__{name}__", f"__{other}__", ufunc)
    for symbol, (name, other, ufunc) in _COMPARISONS.items()
}
for _symbol, (_name, _ufunc) in _ARITHMETIC.items():
    for _suffix, _prefix in ("", ""), ("=", "i"):
        OPERATIONS[_symbol + _suffix] = Operation(
            _symbol + _suffix,
            getattr(operator, f"__{_prefix}{_name}__"),
            f"__{_name}__",
            f"__r{_name}__",
            _ufunc,
            _prefix and f"__i{_name}__",
        )
#: The operation behind each special method that takes the left operand as `self`.
METHODS = {operation.in_place or operation.method: operation for operation in OPERATIONS.values()}
REFLECTED = {OPERATIONS[symbol].reflected: OPERATIONS[symbol] for symbol in _ARITHMETIC}

_PLAIN = SELF_CONTAINED | {_ndarray}
_SEQUENCES = (list, tuple, str, bytes)


def _has_objects(x: Any) -> bool:
    return type(x) is _ndarray and x.dtype.hasobject


def _on_plain(operation: Operation, a: Any, b: Any) -> Any:
    """The result for operands without Python methods, or `MISSING` if they need no help."""
    x, y = a, b
    if has_stand_ins():
        x, y = lifted(a), lifted(b)
    if (type(x) in ARRAYS and _has_objects(y)) or (type(y) in ARRAYS and _has_objects(x)):
        if operation.ufunc is not np.matmul:
            options = {"out": (a,)} if operation.in_place and type(a) is _ndarray else {}
            return dispatch.call_ufunc(operation.ufunc, "__call__", (a, b), options)
    if type(y) in (list, tuple) and (type(x) is _ndarray or type(x) in ARRAYS):
        y = _stacked(y)
    elif type(x) in (list, tuple) and (type(y) is _ndarray or type(y) in ARRAYS):
        x = _stacked(x) if numpy_type(y) is _ndarray else x
    if operation.in_place and has_addresses(a):
        if x is not a or (type(y) in ARRAYS and is_traced(y) and not a.dtype.hasobject):
            operation.apply(borrow(a) if x is a else x, y)
            return a
        pins.release(a if type(a) is _ndarray else raw_value(a))
    return MISSING if x is a and y is b else operation.apply(x, y)


def _stacked(nested: Any) -> Any:
    lifter = Lifter()
    items = lifter(nested)
    return dispatch.stacked(items, lifter.arrays[0]) if lifter.is_traced() else nested


def _note_reads(operation: Operation, a: Any, b: Any, reads: Reads) -> None:
    if operation.symbol in _COMPARISONS:
        reads.require_true_text(a, b)
    if operation.in_place and isinstance(a, HOLDERS) and not isinstance(a, tuple | frozenset):
        reads.appending(a) if type(a) is list and operation.symbol == "+=" else reads.changing(a)
    for x in (b,) if operation.in_place and type(a) is list else (a, b):
        if isinstance(x, HOLDERS):
            reads.hand_over(x) if operation.symbol in (*_COMPARISONS, "%") else reads.open(x)


def _defers(array: Any, other: Any, in_place: bool) -> bool:
    """Whether an ndarray leaves an operator to the other operand."""
    kind = type(other)
    if kind in _PLAIN or kind is type(array):
        return False
    handler = attributes.lookup(kind, "__array_ufunc__")
    if handler is not MISSING:
        return handler is None and not in_place
    return bool(dispatch.priority(array) < dispatch.priority(other))


def of_ndarray(name: str, array: Any, other: Any) -> Any:
    """A special method for a binary operator, as ndarray has it."""
    if name in REFLECTED:
        return dispatch.call_ufunc(REFLECTED[name].ufunc, "__call__", (other, array), {})
    operation = METHODS[name]
    if _defers(array, other, bool(operation.in_place)):
        return NotImplemented
    if operation.symbol in ("==", "!=") and not dispatch.is_array_like(other):
        return getattr(numpy_type(array), name)(dispatch.blank(array), other)
    options = {"out": (array,)} if operation.in_place else {}
    if operation.ufunc is np.power and type(other) in (int, float) and other == 2:
        if array.dtype.kind in "fc" and type(array) in _PLAIN:
            return dispatch.call_ufunc(np.square, "__call__", (array,), options)
    return dispatch.call_ufunc(operation.ufunc, "__call__", (array, other), options)


def _attempt(x: Any, name: str, other: Any) -> Any:
    kind = numpy_type(x)
    if type(x) in ARRAYS or issubclass(kind, np.generic):
        if not issubclass(kind, _ndarray | np.generic):
            return getattr(x, name, lambda other: NotImplemented)(other)
        return of_ndarray(name, x, other) if hasattr(kind, name) else NotImplemented
    method = attributes.special(x, name)
    return NotImplemented if method is None else method(other)


def _has_priority(operation: Operation, a: Any, b: Any) -> bool:
    """Whether the right operand goes first, as an instance of a subclass does."""
    left, right = numpy_type(a), numpy_type(b)
    if left is right:
        return False
    if isinstance(a, _SEQUENCES) and operation.symbol[0] in "+*":  # Numbers go before sequences.
        if not attributes.is_python(
            attributes.lookup(left, operation.in_place or operation.method)
        ):
            return not isinstance(b, (*_SEQUENCES, int, np.integer))
    return issubclass(right, left) and (
        operation.symbol in _COMPARISONS
        or attributes.lookup(right, operation.reflected)
        is not attributes.lookup(left, operation.reflected)
    )


def _by_protocol(operation: Operation, a: Any, b: Any) -> Any:
    attempts = [(a, operation.method, b)]
    if type(a) is not type(b) or operation.symbol in _COMPARISONS:
        attempts.insert(0 if _has_priority(operation, a, b) else 1, (b, operation.reflected, a))
    if operation.in_place:
        attempts.insert(isinstance(a, list) and attempts[0][0] is b, (a, operation.in_place, b))
    for attempt in attempts:
        if (result := _attempt(*attempt)) is not NotImplemented:
            return result
    if operation.symbol in ("==", "!="):
        return (a is b) == (operation.symbol == "==")
    names = f"'{numpy_type(a).__name__}' and '{numpy_type(b).__name__}'"
    if operation.symbol in _COMPARISONS:
        raise TypeError(f"'{operation.symbol}' not supported between instances of {names}")
    raise TypeError(f"unsupported operand type(s) for {operation.symbol}: {names}")


def _is_sparse(x: Any) -> bool:
    """Whether `x` is a sparse matrix for whose products the table has no entry."""
    return hasattr(type(x), "tocoo") and id(type(x).__matmul__) not in BY_IDENTITY


def _with_sparse(a: Any, b: Any) -> Any:
    """A product of a sparse matrix and an Array, which the Array knows how to take."""
    sparse, dense = (a, lifted(b)) if _is_sparse(a) else (b, lifted(a))
    if type(dense) is not Array:
        return MISSING
    dispatch.hand_over_whole(sparse, "a product with a sparse matrix")
    return dense.__rmatmul__(sparse) if sparse is a else dense.__matmul__(sparse)


def _untallied(operation: Operation, a: Any, b: Any) -> Any:
    if operation.symbol == "%" and type(a) is str:
        parts = b if type(b) is tuple else (b,)
        return a % tuple(part.shown() if type(part) is Tally else part for part in parts)
    if operation.symbol[0] in "+-" and (type(a) in (int, float) or type(b) in (int, float)):
        return MISSING
    return apply(operation, *(x.used() if type(x) is Tally else x for x in (a, b)))


def _is_float(x: Any) -> bool:
    return type(x) is Number and numpy_type(x) is float


def binary(operation: Operation, a: Any, b: Any) -> Any:
    """The result, or `MISSING` if the interpreter may as well compute it."""
    left, right = type(a), type(b)
    if (reads := current_reads()) is not None:
        if Tally in (left, right, *(map(type, b) if left is str and right is tuple else ())):
            return _untallied(operation, a, b)
        _note_reads(operation, a, b, reads)
    if (left in _PLAIN or is_other_raw(a)) and (right in _PLAIN or is_other_raw(b)):
        return _on_plain(operation, a, b)
    if (left is Fraction or right is Fraction) and _is_float(a if right is Fraction else b):
        return operation.apply(*(float(x) if type(x) is Fraction else x for x in (a, b)))
    if operation.ufunc is np.matmul and (_is_sparse(a) or _is_sparse(b)):
        if (result := _with_sparse(a, b)) is not MISSING:
            return result
    if left is str and operation.symbol == "%":
        return MISSING
    return _by_protocol(operation, a, b)


def apply(operation: Operation, a: Any, b: Any) -> Any:
    result = binary(operation, a, b)
    return operation.apply(a, b) if result is MISSING else result


def _singleton(x: Any) -> Any:
    """The very ``True`` or ``False`` that `x` stands for, since ``is`` can tell; else `x`."""
    if type(x) not in ARRAYS or x.dtype != bool or not is_scalar(x):
        return x
    return numpy_type(x)(bool(x))


def identical(a: Any, b: Any) -> bool:
    """``a is b``."""
    if a is b or not all(type(x) in ARRAYS or type(x) in (bool, np.bool_) for x in (a, b)):
        return a is b
    if bool in (type(a), type(b)) and np.bool_ in (numpy_type(a), numpy_type(b)):
        if not getattr(trace := current_trace(), "knows_kinds_of_numbers", True):
            trace.refuse("it tests a comparison with 'is' (leave out the 'is True')")
    return numpy_type(a) is numpy_type(b) and _singleton(a) is _singleton(b)


def unary(name: str, x: Any) -> Any:
    if type(x) not in _PLAIN and not is_other_raw(x):
        if (method := attributes.special(x, f"__{name}__")) is not None:
            return method()
    return getattr(operator, name)(lifted(x))
