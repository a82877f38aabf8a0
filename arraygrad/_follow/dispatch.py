"""NumPy's ufuncs and functions, dispatched as NumPy does, with the Python on the way followed."""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from arraygrad._api._arguments import is_scalar
from arraygrad._array.array import Array, borrow
from arraygrad._array.handle import read
from arraygrad._array.numbers import Number, as_scalar
from arraygrad._array.operands import raw_value
from arraygrad._array.raws import as_raw
from arraygrad._array.run_time_keys import varies
from arraygrad._core import pins
from arraygrad._core.value import is_tracked
from arraygrad._devices.addresses import has_addresses, is_cupy_array
from arraygrad._devices.base import Device
from arraygrad._follow import (
    attributes,
    callees,
    conversions,
    libraries,
    object_loops,
    rows,
    unseen,
)
from arraygrad._follow.kinds import ARRAYS, ATOMS, MISSING, numpy_type
from arraygrad._follow.lifting import (
    Lifter,
    has_stand_ins,
    is_other_raw,
    lifted,
    reaches,
)
from arraygrad._follow.reads import current_reads
from arraygrad._follow.rehearsal import is_dropped
from arraygrad._follow.table import replaces_instances
from arraygrad._numpy import fallback, table
from arraygrad._numpy._common import layout
from arraygrad._numpy.functions import has_version

_ndarray = np.ndarray
_NATIVE = ATOMS | {Array}
_NATIVE_OR_RAW = _NATIVE | {_ndarray, type}
_NEVER_OVERRIDING = _NATIVE_OR_RAW | {Number, rows.Rows}
_WRAP = _ndarray.__array_wrap__


def blank(x: Any) -> Any:
    """What `x` is in NumPy, apart from its contents."""
    if type(x) not in ARRAYS:
        return x
    if is_scalar(x):
        return numpy_type(x)() if type(x) is Number else x.dtype.type()
    flags = layout(x).flags
    return np.zeros(x.shape, x.dtype, "F" if flags.f_contiguous and not flags.c_contiguous else "C")


def priority(x: Any) -> float:
    if numpy_type(x) is _ndarray:
        return 0.0
    return attributes.get(x, "__array_priority__", -1e6) if type(x) not in _NATIVE else -1e6


def is_array_like(x: Any) -> bool:
    return not isinstance(x, str | bytes) and (
        isinstance(x, int | float | complex | list | tuple | range)
        or any(hasattr(type(x), name) for name in ("__array__", "__array_ufunc__"))
    )


def _strong(nested: Any) -> Any:
    """Nested numbers as NumPy's scalars, which take no dtype from their neighbours."""
    if type(nested) in (list, tuple):
        return list(map(_strong, nested))
    if type(nested) in (bool, int, float, complex):
        return np.asarray(nested)[()]
    return as_scalar(nested) if type(nested) is Number else nested


def stacked(nested: Any, like: Array) -> Array:
    """``np.array`` of lists and tuples that hold Arrays."""
    return like.__array_namespace__().asarray(_strong(nested), device=like.device)


def hand_over_whole(thing: Any, name: str) -> None:
    """arraygrad is to read the arrays inside `thing` as constants, without asking for stand-ins."""
    unseen.refuse_hidden(thing, name)
    if (reads := current_reads()) is not None and reads.is_known(thing):
        reads.hand_over(thing)
        arrays = [x for x in vars(thing).values() if type(x) is _ndarray]
        unseen.call_on_constants(lambda *arrays: None, Lifter()(arrays), {})


def _overriding(objects: Sequence[Any], protocol: str) -> list[Any]:
    """One object of each class that has its own version of `protocol`, subclasses first."""
    found: list[Any] = []
    for x in objects:
        method = attributes.lookup(type(x), protocol)
        if method is not MISSING and method is not getattr(_ndarray, protocol):
            if not any(type(x) is type(other) for other in found):
                bases = [k for k, other in enumerate(found) if isinstance(x, type(other))]
                found.insert(bases[0] if bases else len(found), x)
    return found


def rewrapped(result: Any, like: Any) -> Any:
    """``like.__array_wrap__(result)`` as ndarray has it."""
    if type(like) is _ndarray or type(like) in ARRAYS:
        return result
    if (reads := current_reads()) is not None:
        reads.hand_over(like)  # Its class copies attributes from it.
    return _WRAP(like, as_raw(result) if type(result) in ARRAYS else np.asarray(result))


def _wrapped(result: Any, sources: Sequence[Any], context: Any) -> Any:
    """The result of a ufunc as the operand with the highest priority wants it."""
    candidates = [x for x in sources if attributes.lookup(type(x), "__array_wrap__") is not MISSING]
    if not candidates:
        return result
    source = max(candidates, key=priority)
    wrap, is_number = attributes.special(source, "__array_wrap__"), not np.ndim(result)
    array = conversions.to_array(result)
    try:
        return wrap(array, context, is_number)
    except TypeError:  # NumPy still takes the older signatures.
        return wrap(array, context)


def _announce_write(x: Any) -> None:
    if has_addresses(x):
        pins.release(x if isinstance(x, _ndarray) else raw_value(x))


def _targets(out: Sequence[Any], lifter: Lifter) -> tuple[Any, ...]:
    """What to write to in place of each raw array of ``out=``."""
    if lifter.is_traced():
        return tuple(
            lifter.target(x) if type(x) is _ndarray or is_cupy_array(x) else x for x in out
        )
    for x in out:
        _announce_write(x)
    return tuple(out)


def on_host(kwargs: dict[str, Any]) -> dict[str, Any]:
    device = kwargs.get("device")
    return (
        {**kwargs, "device": "cpu"} if type(device) is Device and device.name == "cpu" else kwargs
    )


def _with_scalars(args: Sequence[Any], lifter: Lifter) -> list[Any]:
    """Without an array among them, stand-ins for Python numbers become NumPy's scalars."""
    if any(type(x) in (Array, _ndarray) or isinstance(x, np.generic) for x in args):
        return list(args)
    return [as_scalar(x) if type(x) is Number else x for x in args]


def base_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A ufunc on operands of which none overrides it."""
    lifter, is_at = Lifter(conversions.to_ndarray), method == "at"
    given, options = lifter.arguments(args, kwargs)
    out = kwargs.get("out") or ()
    is_python = "O" * ufunc.nin in ufunc.types[0] and len(ufunc.types) == 1
    if not lifter.arrays and not is_python:
        for x in (args[0],) if is_at else out:
            _announce_write(x)
        if not any(type(x) in ARRAYS or _ndarray not in type(x).__mro__ for x in lifter.others):
            return getattr(ufunc, method)(*args, **kwargs)
    if not is_at and lifter.is_traced():
        like = lifter.arrays[0]
        given = [
            stacked(x, like)
            if type(x) in (list, tuple) and k < ufunc.nin - (method not in ("__call__", "outer"))
            else x
            for k, x in enumerate(given)
        ]
    if lifter.is_traced() and object_loops.applies(ufunc, method, given):
        given = [as_scalar(x) if type(x) is Number else x for x in given]
        return object_loops.call(ufunc, method, given, kwargs)
    if out:
        options["out"] = _targets(options["out"], lifter)
    elif is_at:
        given[0] = _targets(given[:1], lifter)[0]
    if is_python:
        return conversions.call_object_ufunc(ufunc, method, given, options)
    if lifter.is_traced():  # CuPy would take the call for itself.
        given = [borrow(x) if is_cupy_array(x) else x for x in given]
    result = getattr(ufunc, method)(*_with_scalars(given, lifter), **options)
    if is_at or not (out or lifter.others):
        return result
    sources = [x for x in args[: ufunc.nin] if any(x is other for other in lifter.others)]
    results = [
        _wrapped(part, sources, (ufunc, tuple(args), k) if method == "__call__" else None)
        if not out or out[k] is None
        else out[k]
        for k, part in enumerate(result if type(result) is tuple else [result])
    ]
    return tuple(results) if type(result) is tuple else results[0]


_METHOD_OPTIONS = {
    "reduce": ("axis", "dtype", "out", "keepdims", "initial", "where"),
    "accumulate": ("axis", "dtype", "out"),
}


def call_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if method not in ("__call__", "outer", "reduce", "accumulate", "reduceat", "at"):
        return getattr(ufunc, method)(*args, **kwargs)
    if method == "__call__" and len(args) > ufunc.nin:
        args, kwargs = args[: ufunc.nin], {**kwargs, "out": tuple(args[ufunc.nin :])}
    elif method in _METHOD_OPTIONS and len(args) > 1:
        args, kwargs = args[:1], {**dict(zip(_METHOD_OPTIONS[method], args[1:])), **kwargs}
    if "out" in kwargs:
        out, kwargs = kwargs["out"], {k: v for k, v in kwargs.items() if k != "out"}
        if out is not None and out is not ...:
            kwargs["out"] = out if type(out) is tuple else (out,)
    others = [x for x in (*args, *kwargs.get("out", ())) if type(x) not in _NATIVE_OR_RAW]
    overriding = _overriding([x for x in others if type(x) is not Number], "__array_ufunc__")
    overriding = [x for x in overriding if not is_other_raw(x)]
    for x in overriding:
        if (handler := attributes.special(x, "__array_ufunc__")) is None:
            raise TypeError(f"operand '{type(x).__name__}' does not support ufuncs")
        if (result := handler(ufunc, method, *args, **kwargs)) is not NotImplemented:
            return result
    if overriding:
        names = ", ".join(numpy_type(x).__name__ for x in args)
        raise TypeError(f"no operand of {ufunc.__name__} supports the types {names}")
    return base_ufunc(ufunc, method, args, kwargs)


@replaces_instances(np.ufunc)
def _ufunc(ufunc: np.ufunc) -> Callable[..., Any]:
    count, native = ufunc.nin, _NATIVE if len(ufunc.types) > 1 else frozenset()

    def call(*args: Any, **kwargs: Any) -> Any:
        if not kwargs and len(args) == count:
            for arg in args:
                if type(arg) not in native and (
                    type(arg) is not _ndarray or has_stand_ins() or arg.dtype.hasobject
                ):
                    break
            else:
                return ufunc(*args)
        return call_ufunc(ufunc, "__call__", args, kwargs)

    return call


def _refuse_if_impure(function: Any) -> None:
    if function.__name__ in libraries.IMPURE and (reads := current_reads()) is not None:
        if not reads.is_rehearsal:
            reads.refuse(f"it calls numpy.{function.__name__}, which works with files")


def _implementation(function: Any) -> Any:
    found = getattr(function, "_implementation", None)
    return found if type(found) is FunctionType else None


def _is_code(x: Any) -> bool:
    return callable(x) and not isinstance(x, type | np.ufunc)


def _with_followed_code(x: Any) -> Any:
    """An argument such as the function of ``apply_along_axis``, or the list of ``piecewise``."""
    if type(x) in (list, tuple) and FunctionType in map(type, x):
        return type(x)(map(_with_followed_code, x))
    return callees.followed(x) if type(x) is FunctionType else x


def _has_array_api(x: Any) -> bool:
    return isinstance(x, _ndarray) or hasattr(type(x), "__array__")


def _is_sequence_of_arrays(x: Any) -> bool:
    """Such as a namedtuple or a deque of tracked numbers."""
    is_sequence = isinstance(x, list | tuple | collections.deque) and not _has_array_api(x)
    return is_sequence and reaches(x, lambda part: type(lifted(part)) in ARRAYS)


def _written(function: Any, args: list[Any], kwargs: dict[str, Any], lifter: Lifter) -> None:
    """Replace the raw arrays that `function` writes to, among its lifted arguments."""
    if function in table.WRITERS and args:
        args[0] = _targets(args[:1], lifter)[0]
    if kwargs.get("out") is not None:
        kwargs["out"] = _targets([kwargs["out"]], lifter)[0]
    elif len(args) > (position := _position_of_out(function)):
        args[position] = _targets([args[position]], lifter)[0]


@functools.cache
def _position_of_out(function: Any) -> int:
    try:
        names = list(inspect.signature(function).parameters)
    except ValueError:
        names = ["a", "b", "out"] if function is np.dot else []
    return names.index("out") if "out" in names and function is not np.einsum else 1 << 30


def base_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A function of NumPy on arguments of which none overrides it."""
    if args and type(args[0]) is list and function is not np.block:
        if (found := rows.joined(function.__name__, args, kwargs)) is not None:
            return found
        args = (stacked if (stacked := rows.as_array(args[0])) is not None else args[0], *args[1:])
    lifter = Lifter()
    given, options = lifter.arguments(args, kwargs)
    if any(map(_is_sequence_of_arrays, lifter.others)):
        lifter = Lifter(lambda x: conversions.to_ndarray(x) if _is_sequence_of_arrays(x) else x)
        return base_function(function, *lifter.arguments(args, kwargs))
    python = _implementation(function)
    if python is not None and any(_has_array_api(x) or _is_code(x) for x in lifter.others):
        return callees.twin(python)(*args, **kwargs)
    if any(map(_has_array_api, lifter.others)) or conversions.has_objects(given):
        lifter = Lifter(conversions.to_ndarray)
        given, options = lifter.arguments(conversions.from_objects(args), kwargs)
    elif lifter.others and (reads := current_reads()) is not None:
        reads.hand_over(lifter.others)
    _written(function, given, options, lifter)
    if not lifter.is_traced():
        return lifter.restored(function(*given, **(options if lifter.arrays else on_host(options))))
    is_looking = table.fallback_for(function) is fallback.run_on_contents
    if is_looking and python is not None:
        # Equal arrays are a tie, as where a function finds its argument in a cache.
        compares = function in (np.array_equal, np.array_equiv)
        if any(varies(v) or (compares and is_tracked(v)) for v in map(read, lifter.arrays)):
            return callees.twin(python)(*args, **kwargs)
    if not has_version(function):
        if all(map(unseen.is_constant, lifter.arrays)):
            return unseen.call_on_constants(function, given, options)
        if python is not None:
            return callees.twin(python)(*args, **kwargs)
    like = lifter.arrays[0]
    given = list(map(_with_followed_code, _with_scalars(given, lifter)))
    options = {name: _with_followed_code(option) for name, option in options.items()}
    result = Array.__array_function__(like, function, (Array,), tuple(given), options)
    return lifter.restored(result)


def _relevant(args: Any) -> list[Any]:
    """The arguments and their items that may override a function."""
    parts = (
        x
        for arg in args
        if not _is_native_list(arg)
        for x in (arg if type(arg) in (list, tuple) else (arg,))
    )
    return [x for x in parts if type(x) not in _NEVER_OVERRIDING]


def _is_native_list(x: Any) -> bool:
    return type(x) is list and _NEVER_OVERRIDING.issuperset(map(type, x))


def call_function(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not has_stand_ins() and "out" not in kwargs and function not in table.WRITERS:
        kinds = {*map(type, args), *map(type, kwargs.values())}
        is_plain = kinds <= _NATIVE or (
            kinds <= _NATIVE_OR_RAW
            and len(args) <= _position_of_out(function)
            and not conversions.has_objects(args)
        )
        if is_plain and (Array not in kinds or function in table.VERSIONS):
            return function(*args, **kwargs)
    if is_dropped(function.__name__):
        return None
    _refuse_if_impure(function)
    given = [*args, *kwargs.values()]
    overriding = _overriding(_relevant(given), "__array_function__")
    overriding = [x for x in overriding if not is_other_raw(x)]
    if not overriding:
        return base_function(function, args, kwargs)
    has_plain = any(numpy_type(x) is _ndarray for x in given)
    types = (*map(type, overriding), *[_ndarray][:has_plain])
    for x in overriding:
        result = attributes.special(x, "__array_function__")(function, types, args, kwargs)
        if result is not NotImplemented:
            return result
    raise TypeError(f"no implementation found for '{unseen.name_of(function)}' on types {types}")


replaces_instances(type(np.sum))(lambda f: functools.partial(call_function, f))


def call_python(function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """A function of NumPy that dispatches on nothing. It is followed if it may meet an Array."""
    _refuse_if_impure(function)
    if kwargs.get("like") is not None and type(kwargs["like"]) is Array:
        args, kwargs = Lifter().arguments(args, kwargs)
        return function(*args, **kwargs)
    kwargs, lifter = on_host(kwargs), Lifter()
    lifter.arguments(args, kwargs)
    if (
        lifter.arrays
        or not all(isinstance(x, np.dtype) for x in lifter.others)
        or any(type(x) is FunctionType for x in args)
    ):
        return callees.twin(function)(*args, **kwargs)
    return function(*args, **kwargs)
