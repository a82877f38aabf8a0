"""Conversions to arrays and numbers, which keep the derivative."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._api._arguments import is_scalar
from arraygrad._array import printed
from arraygrad._array.array import Array
from arraygrad._array.flat import Flat
from arraygrad._array.numbers import Number, as_number, as_scalar
from arraygrad._array.raws import as_raw
from arraygrad._follow import attributes, callees, dispatch, items, unseen
from arraygrad._follow.kinds import ARRAYS, ATOMS, MISSING, NUMPY_SCALARS
from arraygrad._follow.lifting import Lifter, base_of, has_stand_ins, is_traced, lifted
from arraygrad._follow.reads import current_reads
from arraygrad._follow.table import replace, replaces
from arraygrad._follow.tally import Tally
from arraygrad._numpy.windows import as_strided

_ndarray = np.ndarray


def to_ndarray(x: Any, dtype: Any = None) -> Any:
    """The plain array, Array or list that NumPy would make of an object; else `x` itself."""
    if isinstance(x, _ndarray):
        return _ndarray.view(x, _ndarray)
    if type(x) is Tally:
        return x.used()
    if type(x) in (Flat, np.flatiter):
        return lifted(attributes.get(x, "base")).flatten()
    if isinstance(x, int | float | complex | str | np.generic | np.dtype | dict):
        return x
    if attributes.is_python(attributes.lookup(type(x), "__array__")):
        result = attributes.special(x, "__array__")(*([] if dtype is None else [np.dtype(dtype)]))
        return (
            to_ndarray(result)
            if type(result) is not _ndarray and isinstance(result, _ndarray)
            else result
        )
    is_sequence = all(hasattr(type(x), name) for name in ("__len__", "__getitem__"))
    if is_sequence and not hasattr(type(x), "__array__") and not hasattr(type(x), "keys"):
        if isinstance(x, Sequence) and not isinstance(x, bytes | bytearray | memoryview):
            return list(items.iterable(x))
        if attributes.is_python(attributes.lookup(type(x), "__len__")):
            with contextlib.suppress(TypeError, KeyError):  # Then it counts as one object.
                return [items.get_item(x, k) for k in range(items.length(x))]
    if (reads := current_reads()) is not None:
        reads.hand_over(x)
    return x


def _holds_arrays(x: Any) -> bool:
    return type(x) is _ndarray and x.dtype == object and not ARRAYS.isdisjoint(map(type, x.flat))


def has_objects(args: Sequence[Any]) -> bool:
    return any(map(_holds_arrays, args))


def from_objects(args: Sequence[Any]) -> list[Any]:
    """`args` with an Array for each array of objects that holds some."""
    return [numeric(x.tolist()) if _holds_arrays(x) else x for x in args]


def numeric(x: Any) -> Any:
    """An Array for whatever holds a value of a transform; otherwise something that NumPy takes."""
    lifter = Lifter(to_ndarray)
    found = lifter(x.tolist() if _holds_arrays(x) else x)
    if type(found) in (list, tuple) and lifter.is_traced():
        return dispatch.stacked(found, lifter.arrays[0])
    return found


def to_array(x: Any) -> Any:
    """An array, with or without axes, for a scalar or an array."""
    if type(x) not in ARRAYS:
        return np.asarray(x)
    x = as_scalar(x)
    return x.__array_namespace__().asarray(x) if is_scalar(x) else x


def as_objects(x: Any) -> Any:
    """What an array of objects takes its elements from: Python's numbers, as in NumPy."""
    x = lifted(x)
    if type(x) is not Array or not is_traced(x):
        return x
    result = np.empty(x.shape, object)
    for position in np.ndindex(x.shape):
        result[position] = as_number(x[position])
    return result


def call_object_ufunc(ufunc: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A ufunc that ``np.frompyfunc`` made, with its function followed."""
    function = next(filter(callable, gc.get_referents(ufunc)))
    if (reads := current_reads()) is not None and reads.is_known(ufunc):
        reads.add_fixed(function)
    again = np.frompyfunc(callees.resolve(function), ufunc.nin, ufunc.nout)
    given = [as_objects(as_scalar(x) if type(x) is Number else x) for x in args]
    return getattr(again, method)(*given, **kwargs)


def _as_object_array(source: Any, shape: Any = None) -> Any:
    if type(source) in (list, tuple):
        parts = [_as_object_array(part) for part in source]
        if len({part.shape for part in parts}) == 1:
            return np.stack(parts)
        result = np.empty(len(source), object)
        for position, part in enumerate(source):
            result[position] = part
        return result
    if type(source) is not Number:
        return np.array(as_objects(source), object)
    result = np.empty((), object)
    result[()] = source
    return result


_KEEP_SUBCLASSES = (np.asanyarray,)
_PARAMETERS = ("dtype", "order")


def _refuse_parsing(texts: Any, dtype: Any) -> None:
    if dtype is not None and np.dtype(dtype).kind in "fc":
        for text in [texts] if type(texts) is str else texts:
            printed.refuse_reading(text)


@replaces(np.fromstring)
def _from_string(function: Any, /, string: Any, *args: Any, **kwargs: Any) -> Any:
    printed.refuse_reading(string)
    return unseen.call_compiled(function, "numpy", string, *args, **kwargs)


@replaces(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)
def _convert(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not args:
        args = (kwargs.pop("object" if function is np.array else "a"),)
    x = args[0]
    if type(x) is str or (type(x) in (list, tuple) and x and type(x[0]) is str):
        _refuse_parsing(x, args[1] if len(args) > 1 else kwargs.get("dtype"))
    if type(x) in ATOMS or (type(x) is _ndarray and not has_stand_ins() and not x.dtype.hasobject):
        if "device" not in kwargs:
            return function(*args, **kwargs)
    options = {**dict(zip(_PARAMETERS, args[1:])), **kwargs}
    if type(options.get("copy")) is np._CopyMode:
        options["copy"] = (False, True, None)[options["copy"].value]
    dtype = None if options.get("dtype") is None else np.dtype(options["dtype"])
    if _holds_arrays(x) and (dtype is None or dtype.hasobject):
        return function(*args, **kwargs)
    lifter = Lifter(lambda part: to_ndarray(part, dtype if part is x else None))
    source = lifter(x.tolist() if _holds_arrays(x) else x)
    keeps_class = isinstance(x, _ndarray) and options.get("subok", function in _KEEP_SUBCLASSES)
    if type(options.get("like")) is Array:
        return function(source, **options)
    if not lifter.is_traced():
        return function(x if keeps_class else source, **dispatch.on_host(options))
    if dtype is not None and dtype.kind not in "biufc":
        if dtype.hasobject:
            return np.array(_as_object_array(source), copy=None, ndmin=options.get("ndmin", 0))
        return unseen.call_compiled(function, "numpy", source, **options)
    like = lifter.arrays[0]
    if type(source) in (list, tuple):
        array = dispatch.stacked(source, like)
        if function is np.array and options.get("copy", True):
            options["copy"] = None  # It is new.
    else:
        array = as_scalar(source)
    options.pop("like", None)
    result = Array.__array_function__(array, function, (Array,), (array,), options)
    if result is source and isinstance(x, _ndarray) and (keeps_class or type(x) is _ndarray):
        return x
    return dispatch.rewrapped(result, x) if keeps_class else result


@replaces(np.zeros, np.empty, np.arange)
def _create(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if current_reads() is None and (function is not np.arange or ATOMS.issuperset(map(type, args))):
        return function(*args, **(dispatch.on_host(kwargs) if kwargs else kwargs))
    lifter = Lifter(to_ndarray)
    args, kwargs = lifter.arguments(args, kwargs)
    if (
        function is np.arange
        and lifter.is_traced()
        and not all(map(unseen.is_constant, lifter.arrays))
    ):
        if any(x.dtype.kind == "f" for x in lifter.arrays):
            return _arange(
                *args, **{k: v for k, v in kwargs.items() if k not in ("like", "device")}
            )
        args = tuple(operator.index(x) if type(x) in ARRAYS else x for x in args)
    return function(*args, **dispatch.on_host(kwargs))


def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    result = start + step * np.arange(max(int(np.ceil((stop - start) / step)), 0), dtype=float)
    return result if dtype is None else result.astype(dtype)


@replaces(np.fromiter)
def _from_iterable(function: Any, /, iter: Any, dtype: Any, count: int = -1) -> Any:
    source = items.iterable(iter)
    found = list(source) if count < 0 else [item for _, item in zip(range(count), source)]
    array = numeric(found)
    return array.astype(dtype) if type(array) is Array else function(found, dtype, count)


@replaces(*NUMPY_SCALARS)
def _to_numpy_scalar(kind: Any, /, *args: Any) -> Any:
    if len(args) != 1 or type(args[0]) in ATOMS:
        if args and type(args[0]) is str and kind is not np.str_:
            printed.refuse_reading(args[0])
        return kind(*args)
    x = numeric(args[0])
    if type(x) not in ARRAYS or not is_traced(x):
        return kind(x)
    x = as_scalar(x).astype(kind)
    return x if x.ndim else x[()]


def _converted(x: Any, kind: type, methods: Sequence[str]) -> Any:
    """``kind(x)``, where `kind` is one of Python's numbers and `methods` convert to it."""
    if type(x) is Number and x.dtype == kind:
        return x
    if type(x) is str:
        printed.refuse_reading(x)
    array = base_of(x) if isinstance(x, _ndarray) else lifted(x)
    if type(x) not in ARRAYS and type(x) is not _ndarray:
        for name in methods:
            if attributes.is_python(attributes.lookup(type(x), name)):
                return _converted(attributes.special(x, name)(), kind, ())
        if (reads := current_reads()) is not None:
            reads.note_text(x) if type(x) is str else reads.hand_over(x)
    if type(array) not in ARRAYS or not is_traced(array):
        return kind(x)
    kind(dispatch.blank(array))  # It raises and warns as NumPy does.
    if kind is int:
        return int(array)
    array = as_scalar(array).reshape(())
    return as_number((array.real if kind is float else array).astype(kind))


def to_float(x: Any = 0.0, /) -> Any:
    """``float``."""
    return float(x) if type(x) in (float, int) else _converted(x, float, ("__float__", "__index__"))


def to_int(x: Any = 0, /, *base: Any, **options: Any) -> Any:
    """``int``."""
    if type(x) in (float, int) or base or options:
        return int(x, *base, **options)
    return _converted(x, int, ("__int__", "__index__"))


def to_complex(real: Any = 0.0, imag: Any = MISSING) -> Any:
    """``complex``."""
    if imag is MISSING:
        return _converted(real, complex, ("__complex__", "__float__", "__index__"))
    if type(real) in ATOMS and type(imag) in ATOMS:
        return complex(real, imag)
    return to_complex(real) + 1j * to_complex(imag)


def _item(x: Array, *position: Any) -> Any:
    if not is_traced(x):
        return x.item(*position)
    dispatch.blank(as_scalar(x)).item(*position)  # It raises as NumPy does.
    key = position[0] if len(position) == 1 else position
    element = as_scalar(x).reshape(-1)[key or 0] if type(key) is not tuple or not key else x[key]
    return as_number(element) if x.dtype.kind in "fc" else element.item()


def _to_list(x: Array) -> Any:
    if not is_traced(x) or x.dtype.kind not in "fc" or unseen.is_constant(x):
        return x.tolist()
    return [_to_list(row) for row in x] if x.ndim else as_number(x)


def _as_type(x: Array, dtype: Any, *args: Any, **options: Any) -> Any:
    if np.dtype(dtype).hasobject and is_traced(x):
        return as_objects(x)
    return x.astype(dtype, **dict(zip(("order", "casting", "subok", "copy"), args)), **options)


def _view(x: Array, dtype: Any = None, type: Any = None) -> Any:
    if type is None and inspect.isclass(dtype) and issubclass(dtype, _ndarray):
        dtype, type = None, dtype
    array = x if dtype is None and type is not None else x.view(dtype)
    return array if type in (None, _ndarray) else as_raw(array).view(type)


@replaces(_ndarray.__new__)
def _new_array(new: Any, kind: type, /, *args: Any, **options: Any) -> Any:
    """On a buffer of its own dtype, as subclasses make themselves, an array is a view."""
    given = dict(zip(("shape", "dtype", "buffer", "offset", "strides", "order"), args)) | options
    x = lifted(given.get("buffer"))
    is_view = type(x) is Array and is_traced(x) and x.dtype == np.dtype(given.get("dtype"))
    if not is_view or given.get("strides") is not None or given.get("offset", 0) % x.itemsize:
        return unseen.call_compiled(new, "numpy", kind, *args, **options)
    if not attributes.get(x, "flags").forc:
        raise ValueError("ndarray is not contiguous")
    checked = new(_ndarray, **{**given, "buffer": np.empty(x.size, x.dtype)})
    start = given.get("offset", 0) // x.itemsize
    part = x.ravel("K")[start : start + checked.size]
    return _view(part.reshape(checked.shape, order=given.get("order") or "C"), type=kind)


replace(_ndarray, functools.partial(_new_array, _ndarray.__new__, _ndarray))


@replaces(np.lib.stride_tricks.as_strided)
def _as_strided(function: Any, /, x: Any, *args: Any, **options: Any) -> Any:
    array = numeric(x)
    is_ours = type(array) is Array and is_traced(array)
    return as_strided(array, *args, **options) if is_ours else function(x, *args, **options)


replace(float, to_float)
replace(int, to_int)
replace(complex, to_complex)
replace(Array.item, _item)
replace(Array.tolist, _to_list)
replace(Array.astype, _as_type)
replace(Array.view, _view)
replace(Array.__float__, to_float)
replace(Array.__complex__, to_complex)
replace(Array.__array__, lambda x, dtype=None, copy=None: _convert(np.array, x, dtype, copy=copy))
replace(Array.dot, lambda *args, **kwargs: dispatch.call_function(np.dot, *args, **kwargs))
