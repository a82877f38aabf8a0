"""Reading and setting attributes as the interpreter does, with the Python on the way followed."""

from __future__ import annotations

import functools
import re
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from arraygrad._api.standard import StandardFunctions
from arraygrad._array.array import Array, borrow
from arraygrad._array.flat import Flat
from arraygrad._devices.addresses import is_cupy_array
from arraygrad._devices.numpy_backend import NUMPY
from arraygrad._follow import callees, logged, ndarrays
from arraygrad._follow.guards import attribute
from arraygrad._follow.kinds import (
    ARRAYS,
    ATOMS,
    MISSING,
    is_own,
    is_python_class,
    numpy_type,
)
from arraygrad._follow.places import Place
from arraygrad._follow.reads import Reads, current_reads
from arraygrad._follow.table import BY_IDENTITY

_METHODS = (FunctionType, MethodDescriptorType, WrapperDescriptorType, ClassMethodDescriptorType)
#: Nothing that can be read from these ever changes.
_FROZEN = (np.dtype, np.ufunc, np.finfo, np.iinfo, re.Pattern, CodeType, BuiltinFunctionType, slice)
_NO_DEFAULT: Any = object()


def lookup(kind: type, name: str, after: type | None = None) -> Any:
    """What the class has under `name`, or `MISSING`. With `after`, as ``super`` looks."""
    reads, classes = current_reads(), kind.__mro__
    for base in classes if after is None else classes[classes.index(after) + 1 :]:
        if reads is not None and is_python_class(base) and not is_own(base.__module__):
            reads.adopt(base)
            found = reads.read(base, Place(name, False), f"{base.__name__}.{name}")
        else:
            found = base.__dict__.get(name, MISSING)
        if found is not MISSING:
            return found
    return MISSING


def is_python(method: Any) -> bool:
    """Whether what a class has for a special method is not the interpreter's or an extension's."""
    return method is not MISSING and method is not None and type(method) not in _METHODS[1:]


def _is_custom(kind: type, name: str) -> bool:
    """Whether a special method is Python, or another one in disguise, as `dict.__setitem__` is."""
    method = lookup(kind, name)
    return is_python(method) or getattr(method, "__name__", name) != name


def _bound(found: Any, instance: Any, kind: type) -> Any:
    """What a class attribute gives for `instance`, or with `MISSING` for the class itself."""
    sort, owner = type(found), None if instance is MISSING else instance
    if sort is FunctionType:
        return found if instance is MISSING else MethodType(found, instance)
    if sort in _METHODS:
        return found.__get__(owner, kind)
    getter = lookup(sort, "__get__")
    if getter is MISSING:
        return found
    if type(getter) is FunctionType:
        return callees.resolve(getter)(found, owner, kind)
    if isinstance(found, property) and instance is not MISSING and found.fget is not None:
        return callees.resolve(_compiled_attribute(found, "fget"))(instance)
    if isinstance(found, classmethod | staticmethod):
        _compiled_attribute(found, "__func__")
    return getter(found, owner, kind)


def special(x: Any, name: str) -> Any:
    """A special method of `x`, bound and ready to be called; None if it has none."""
    found = lookup(type(x), name)
    if found is MISSING or found is None:
        return None
    if x is None:  # A descriptor takes None for no instance at all.
        return getattr(x, name)
    return callees.resolve(_bound(found, x, type(x)))


def _compiled_attribute(owner: Any, name: str) -> Any:
    """An attribute that compiled code holds or computes."""
    reads = current_reads()
    if reads is not None and reads.is_known(owner):
        found = reads.reread(attribute, owner, name, subject=repr(name))
        if found is not MISSING:
            return found
    return object.__getattribute__(owner, name)


def _instance_attributes(owner: Any, reads: Reads | None) -> dict[str, Any] | None:
    attributes = attribute(owner, "__dict__")
    if not isinstance(attributes, dict):
        return None
    if reads is not None:
        reads.attributes_of(owner, attributes)
    return attributes


def _is_data(found: Any) -> bool:
    return hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")


def _is_computed(found: Any) -> bool:
    """Whether `found` is a descriptor whose value comes from compiled code."""
    sort = type(found)
    if sort in _METHODS or isinstance(found, property | classmethod | staticmethod):
        return False
    return type(getattr(sort, "__get__", None)) is WrapperDescriptorType and not callable(found)


def _from_class(found: Any, owner: Any, name: str, reads: Reads | None) -> Any:
    if isinstance(owner, np.ndarray) and getattr(found, "__objclass__", None) is np.ndarray:
        return ndarrays.attribute_of_raw(owner, name, found)
    if (entry := BY_IDENTITY.get(id(found))) is not None and _is_computed(found):
        return entry[1](owner)
    if reads is None or not _is_computed(found) or isinstance(owner, _FROZEN):
        return _bound(found, owner, type(owner))
    if name == "__dict__":
        return _instance_attributes(owner, reads)
    if type(found) is MemberDescriptorType and is_python_class(found.__objclass__):
        value = reads.read(owner, Place(name, False))
        return found.__get__(owner) if value is MISSING else value
    return found.__get__(owner) if name == "__class__" else _compiled_attribute(owner, name)


def generic_get(owner: Any, name: str) -> Any:
    """``object.__getattribute__``."""
    reads, found = current_reads(), lookup(type(owner), name)
    if found is MISSING or not (_is_data(found) and hasattr(type(found), "__get__")):
        attributes = _instance_attributes(owner, reads)
        if attributes is not None:
            place = Place(name, True)
            value = place.get(attributes) if reads is None else reads.read(attributes, place)
            if value is not MISSING:
                return value
    if found is not MISSING:
        return _from_class(found, owner, name, reads)
    is_usual = type(owner).__getattribute__ in (
        object.__getattribute__,
        ModuleType.__getattribute__,
    )
    if is_usual and (is_python_class(type(owner)) or type(owner) is ModuleType):
        return type(owner).__getattribute__(owner, name)  # type: ignore[call-arg]
    return _by_compiled_lookup(owner, name, reads)


def _by_compiled_lookup(owner: Any, name: str, reads: Reads | None) -> Any:
    """For classes that find attributes in their own way, such as weak proxies."""
    if is_python(lookup(type(owner), "__getattribute__")):
        return object.__getattribute__(owner, name)
    if (
        reads is not None
        and reads.is_known(owner)
        and lookup(type(owner), "__getattr__") is MISSING
    ):
        found = reads.reread(getattr, owner, name, MISSING, subject=repr(name))
        if found is not MISSING:
            return found
    if not is_python_class(type(owner)):  # It may have a slot for this that Python does not show.
        return getattr(owner, name)
    return type(owner).__getattribute__(owner, name)  # type: ignore[call-arg]


def _get_from_class(kind: type, name: str) -> Any:
    inherited = lookup(type(kind), name)
    if inherited is MISSING or not _is_data(inherited):
        if (found := lookup(kind, name)) is not MISSING:
            return _bound(found, MISSING, kind)
    if inherited is MISSING:
        return type.__getattribute__(kind, name)
    value = _bound(inherited, kind, type(kind))
    if name == "__dict__" and (reads := current_reads()) is not None and is_python_class(kind):
        reads.adopt(kind)
        return reads.reread(vars, kind, subject=f"the attributes of {kind.__name__}")
    return value


def _get_through_super(proxy: Any, name: str) -> Any:
    owner, kind = proxy.__self__, proxy.__self_class__
    found = MISSING if owner is None else lookup(kind, name, after=proxy.__thisclass__)
    if found is MISSING or name == "__class__":
        return getattr(proxy, name)
    return _bound(found, MISSING, kind) if owner is kind else _from_class(found, owner, name, None)


def _is_namespace(kind: type) -> bool:
    return issubclass(kind, StandardFunctions)


def _get(owner: Any, name: str) -> Any:
    kind = type(owner)
    if kind in ARRAYS:
        return ndarrays.attribute_of_array(owner, name)
    if kind is super:
        return _get_through_super(owner, name)
    if _is_namespace(kind) and not hasattr(owner, name) and owner._backend is NUMPY:
        return getattr(np, name)  # Libraries take an ndarray's namespace for NumPy itself.
    if kind in ATOMS or kind is MethodType or (kind is not type and is_own(kind.__module__)):
        return getattr(owner, name)
    if kind is ModuleType and is_own(owner.__name__):
        return getattr(owner, name)
    try:
        if is_python(custom := lookup(kind, "__getattribute__")):
            return callees.resolve(custom)(owner, name)
        return _get_from_class(owner, name) if isinstance(owner, type) else generic_get(owner, name)
    except AttributeError:
        if (fallback := special(owner, "__getattr__")) is None:
            raise
    return fallback(name)


def get(owner: Any, name: str, default: Any = _NO_DEFAULT) -> Any:
    """``getattr``."""
    if default is _NO_DEFAULT or type(name) is not str:
        return _get(owner, name) if type(name) is str else getattr(owner, name)
    if type(owner) in ARRAYS and not ndarrays.has_attribute(owner, name):
        return default
    try:
        return _get(owner, name)
    except AttributeError:
        return default


def has(owner: Any, name: str) -> bool:
    """``hasattr``."""
    if type(owner) in ARRAYS:
        return ndarrays.has_attribute(owner, name)
    return get(owner, name, MISSING) is not MISSING


def is_instance(x: Any, classes: Any, /) -> bool:
    """``isinstance``. An Array is one of its own class, and of what it is in NumPy."""
    if type(x) not in ARRAYS:
        return isinstance(x, classes) or (type(x) is Flat and issubclass(np.flatiter, classes))
    if classes is Array or (type(classes) is tuple and Array in classes):
        return True
    try:
        return issubclass(numpy_type(x), classes)
    except TypeError:  # A protocol with attributes can only look at an instance.
        return isinstance(x, classes)


@functools.lru_cache(maxsize=4096)
def is_plain(kind: type, name: str) -> bool:
    """Whether reading the attribute from an instance runs no Python that needs following."""
    if kind in ARRAYS or issubclass(kind, np.ndarray):
        if not ndarrays.is_plain_attribute(kind, name):
            return False
    if kind is super or is_own(kind.__module__):
        return kind is not super and (not _is_namespace(kind) or hasattr(kind, name))
    if is_python(lookup(kind, "__getattribute__")) or hasattr(kind, "__getattr__"):
        return False
    found = lookup(kind, name)
    if id(found) in BY_IDENTITY and _is_computed(found):
        return False
    return not isinstance(found, property) and not is_python(lookup(type(found), "__get__"))


@functools.lru_cache(maxsize=4096)
def is_plain_to_set(kind: type, name: str) -> bool:
    if issubclass(kind, np.ndarray | Array) or id(lookup(kind, name)) in BY_IDENTITY:
        return False
    if _is_custom(kind, "__setattr__"):
        return False
    found = lookup(kind, name)
    return not isinstance(found, property) and not is_python(lookup(type(found), "__set__"))


def _store(owner: Any, name: str, value: Any, base: Any) -> None:
    if base is type(owner) and not is_python_class(base):
        return delattr(owner, name) if value is MISSING else setattr(owner, name, value)
    if value is MISSING:
        return base.__delattr__(owner, name)
    return base.__setattr__(owner, name, value)


def generic_set(owner: Any, name: str, value: Any, base: Any = object) -> None:
    """``base.__setattr__``, or with `MISSING`, ``base.__delattr__``."""
    found, reads = lookup(type(owner), name), current_reads()
    given = () if value is MISSING else (value,)
    if _is_data(found):
        method = lookup(type(found), "__set__" if given else "__delete__")
        if is_python(method):
            return callees.resolve(method)(found, owner, *given)
        if isinstance(found, property):
            setter = _compiled_attribute(found, "fset" if given else "fdel")
            if setter is not None:
                return callees.resolve(setter)(owner, *given)
        if is_cupy_array(owner) and name in ("real", "imag", "flat") and given:
            return ndarrays.set_attribute_of_array(borrow(owner), name, value)
        if getattr(found, "__objclass__", None) is np.ndarray and given:
            return ndarrays.set_attribute_of_raw(owner, name, value)
    attributes = None if _is_data(found) else _instance_attributes(owner, reads)
    holder, place = (
        (owner, Place(name, False)) if attributes is None else (attributes, Place(name, True))
    )
    if reads is not None:
        if isinstance(owner, type):
            reads.adopt(owner)
        reads.storing(holder, place)
    logged.note(value, holder, place)
    return _store(owner, name, value, base)


def set(owner: Any, name: str, value: Any) -> None:
    """``setattr``, or with `MISSING`, ``delattr``."""
    kind = type(owner)
    if kind in ARRAYS:
        return ndarrays.set_attribute_of_array(owner, name, value)
    method = "__delattr__" if value is MISSING else "__setattr__"
    if _is_custom(kind, method):
        return special(owner, method)(name, *(() if value is MISSING else (value,)))
    return generic_set(owner, name, value, kind)
