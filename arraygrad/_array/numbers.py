"""Stand-ins for Python's numbers: what ``float(x)`` gives, and a float argument of jit."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._array import conditions, export
from arraygrad._array.array import Array, wrap
from arraygrad._array.handle import read
from arraygrad._array.operands import array_operand, is_operand
from arraygrad._core.mode import current_trace
from arraygrad._core.value import PYTHON_SCALARS, Level, Tracer, Value, computed, layers
from arraygrad._core.watches import current_watch
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.arithmetic import magnitude
from arraygrad._ops.fitting import cast
from arraygrad._ops.shapes import to_device

_DTYPES = {kind: np.dtype(dtype) for kind, dtype in zip("biufc", (bool, int, int, float, complex))}


class _Reference(weakref.ref["Number"]):
    __slots__ = ()
    __hash__ = object.__hash__
    __eq__ = object.__eq__


living: set[_Reference] = set()
#: What is to be called after numbers have lost the derivatives of a transform that ended.
after_settling: list[Callable[[], None]] = []
_watched: weakref.WeakSet[Level] = weakref.WeakSet()


def number(value: Value) -> Any:
    """The stand-in for a 0-d value, or the Python number if no transform has a part in it."""
    if not isinstance(value, Tracer):
        return computed(value, "a Python number").item()
    result = Number._of(value)
    living.add(_Reference(result, living.discard))
    if value.level not in _watched:
        for layer in layers(value):
            if layer.level.differentiates and layer.level.rank > 1 and layer.level not in _watched:
                _watched.add(layer.level)
                layer.level.on_exit.append(lambda level=layer.level: settle(level))
    return result


def settle(level: Level) -> None:
    """The numbers that outlive `level` keep their values."""
    for reference in list(living):
        if (found := reference()) is not None and getattr(found._value, "level", None) is level:
            found._value = found._value.parts()[0]
    for callback in after_settling:
        callback()


def plain_if_settled(x: Number) -> Any:
    return x if isinstance(x._value, Tracer) else number(x._value)


def is_any_pending() -> bool:
    values = (getattr(reference(), "_value", None) for reference in list(living))
    return any(isinstance(value, Tracer) and value.level.alive for value in values)


def as_number(x: Any) -> Any:
    """What ``x.item()`` is for a 0-d array."""
    value = to_device(array_operand(x), CPU)
    return number(cast(value, _DTYPES[value.dtype.kind]))


def as_scalar(x: Any) -> Any:
    """`x` as NumPy's scalar, if it is a Python number or stands for one."""
    if type(x) is Number:
        return wrap(read(x))
    return np.asarray(x)[()] if type(x) in PYTHON_SCALARS else x


def _shown(x: Any) -> Any:
    return computed(read(x), "a Python number").item() if type(x) is Number else x


def _is_at_hand(operands: Sequence[Any]) -> bool:
    numbers = (x._value for x in operands if type(x) is Number)
    return current_trace() is None and all(map(conditions.is_at_hand, numbers))


def _numbers(result: Any) -> Any:
    return tuple(map(_numbers, result)) if type(result) is tuple else as_number(result)


def checked_as_in_python(
    original: Callable[..., Any], version: Callable[..., Any], operands: Sequence[Any]
) -> Any:
    """``version(*operands)`` on NumPy's scalars, with the errors that `original` has."""
    scalars = list(map(as_scalar, operands))
    if _is_at_hand(operands):
        expected = original(*map(_shown, operands))
        if type(expected) is bool:
            if current_watch() is not None:
                with np.errstate(all="ignore"):
                    version(*scalars)  # It counts ties.
            return expected
        if type(expected) is complex and original is operator.pow:
            scalars[0] = scalars[0] + 0j  # A negative number has a complex root.
        with np.errstate(all="ignore"):
            return _numbers(version(*scalars))
    with np.errstate(all="ignore"):
        result = version(*scalars)
        if type(result) is not tuple and result.dtype.kind in "fc":
            # Where Python raises, NumPy gives infinity or NaN.
            error = ArithmeticError if original is operator.pow else ValueError
            is_fine = np.isfinite(result) | ~np.isfinite(sum(scalars[1:], scalars[0]))
            conditions.require(array_operand(is_fine), lambda: error("math domain or range error"))
    return _numbers(result)


def _counted(x: Any) -> Any:
    """Python computes with booleans as with integers."""
    x = as_scalar(x) if type(x) is Number else x
    return x.astype(int) if type(x) is Array and x.dtype.kind == "b" else x


def _is_integer(x: Any) -> bool:
    return x.dtype.kind in "bi" if type(x) is Number else type(x) in (bool, int)


def _among_numbers(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if function in _COMPARISONS and _is_at_hand((a, b)):
        answer = function(_shown(a), _shown(b))
        if current_watch() is not None and not any(type(x) is int and abs(x) >> 62 for x in (a, b)):
            function(*(as_scalar(x) if type(x) is Number else x for x in (a, b)))  # It counts ties.
        return answer
    if function is operator.pow and _is_integer(a) and _is_integer(b):
        if type(b) is int and 0 <= b <= 8:
            return functools.reduce(operator.mul, [a] * b, 1)
        return operator.index(a) ** operator.index(b)  # Its very type depends on the values.
    if function is operator.pow and not (type(b) is int and 0 <= b <= 2):
        return checked_as_in_python(
            function, lambda x, y: _counted(x) ** (b if type(b) in (int, float) else y), (a, b)
        )
    if function in _DIVISIONS:
        if _is_at_hand((a, b)) or type(b) is not Number:
            function(1.0, _shown(b))
        else:
            conditions.require(
                read(as_scalar(b) != 0), lambda: ZeroDivisionError("division by zero")
            )
    convert = (
        _counted if function not in _BITWISE else lambda x: as_scalar(x) if type(x) is Number else x
    )
    result = read(function(convert(a), convert(b)))
    if function in _GROWING and result.dtype.kind == "i":
        _require_small(function, a, b)
    return number(result)


def _require_small(function: Callable[[Any, Any], Any], a: Any, b: Any) -> None:
    """Python's integers do not wrap around, so where ours would, the call runs eagerly."""
    sizes = [magnitude(read(x)) if type(x) is Number else abs(x) for x in (a, b)]
    if (sizes[0] * sizes[1] if function is operator.mul else sum(sizes)) >= 2**62:
        wide = function(
            *(_counted(x).astype(float) if type(x) is Number else float(x) for x in (a, b))
        )
        conditions.require(read(abs(wide) < 2.0**62), OverflowError)


_COMPARISONS = {operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne}
_DIVISIONS = {operator.truediv, operator.floordiv, operator.mod}
_GROWING = {operator.add, operator.sub, operator.mul}
_BITWISE = {operator.and_, operator.or_, operator.xor}


def _without_subclass(x: Any) -> Any:
    """The plain number in an instance of a subclass, such as a member of an ``IntEnum``."""
    if isinstance(x, np.generic):
        return x
    bases = (base for base in (int, float, complex) if isinstance(x, base))
    return next((base.__pos__(x) for base in bases), x)


def _method(name: str, function: Callable[[Any, Any], Any], is_reflected: bool = False) -> Any:
    with_array = getattr(Array, name)

    def method(self: Number, other: Any) -> Any:
        if type(other) is not Number and type(other) not in PYTHON_SCALARS:
            other = _without_subclass(other)
        if type(other) is Number or type(other) in PYTHON_SCALARS:
            return _among_numbers(function, *((other, self) if is_reflected else (self, other)))
        if isinstance(other, list | tuple | range) or not is_operand(other):
            return NotImplemented
        return with_array(self, other)

    return method


def _operators(name: str) -> tuple[Any, Any, Any]:
    function = getattr(operator, f"__{name}__")
    plain = _method(f"__{name}__", function)
    return plain, _method(f"__r{name}__", function, True), plain


class Number(Array):
    """It takes the dtype of the arrays beside it, and raises where a Python number would."""

    __slots__ = ()
    _is_number = True

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("sub")
    __mul__, __rmul__, __imul__ = _operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floordiv")
    __mod__, __rmod__, __imod__ = _operators("mod")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("and")
    __or__, __ror__, __ior__ = _operators("or")
    __xor__, __rxor__, __ixor__ = _operators("xor")
    __rshift__, __rrshift__, __irshift__ = _operators("rshift")
    __lt__, __le__ = _method("__lt__", operator.lt), _method("__le__", operator.le)
    __gt__, __ge__ = _method("__gt__", operator.gt), _method("__ge__", operator.ge)
    __eq__, __ne__ = _method("__eq__", operator.eq), _method("__ne__", operator.ne)

    def __lshift__(self, other: Any) -> Any:
        return self * 2**other if type(other) in (int, Number) else as_scalar(self) << other

    def __rlshift__(self, other: Any) -> Any:
        return other << (operator.index(self) if type(other) is int else as_scalar(self))

    __ilshift__ = __lshift__

    def __neg__(self) -> Any:
        return as_number(-_counted(self))

    def __pos__(self) -> Any:
        return as_number(_counted(self))

    def __abs__(self) -> Any:
        return as_number(abs(_counted(self)))

    def __invert__(self) -> Any:
        return as_number(~_counted(self))

    def __round__(self, ndigits: int | None = None) -> Any:
        rounded = round(as_scalar(self), ndigits)
        return rounded if ndigits is None else as_number(rounded)

    def __index__(self) -> int:
        return operator.index(_counted(self))

    def __hash__(self) -> int:
        return hash(computed(export.exported(self, "using it as a key"), "a key").item())

    def __repr__(self) -> str:
        if _is_at_hand([self]):
            return self._noted(repr(_shown(self)))
        if self._is_needed_as_text():
            return self._noted(repr(self._for_text().item()))
        return super().__repr__()

    __str__ = __repr__

    def __copy__(self) -> Number:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Number:
        return self

    @property  # type: ignore[misc]
    def real(self) -> Any:
        return as_number(as_scalar(self).real)

    @property  # type: ignore[misc]
    def imag(self) -> Any:
        return as_number(as_scalar(self).imag)

    def conjugate(self) -> Any:
        return as_number(np.conjugate(as_scalar(self)))
