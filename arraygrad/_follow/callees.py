"""What a twin calls in place of each callable: its twin, a table entry, or a careful call."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._follow import (
    attributes,
    conversions,
    dispatch,
    holders,
    libraries,
    ndarrays,
    rows,
    twins,
    unseen,
)
from arraygrad._follow.extensions import load_for_new_imports
from arraygrad._follow.guards import attribute
from arraygrad._follow.kinds import (
    ARRAYS,
    ATOMS,
    CONTAINERS,
    HOLDERS,
    MISSING,
    is_own,
    is_python_class,
)
from arraygrad._follow.libraries import Treatment
from arraygrad._follow.lifting import Lifter
from arraygrad._follow.reads import Reads, current_reads
from arraygrad._follow.table import BY_IDENTITY, BY_NAME, BY_TYPE

Function = Callable[..., Any]
_DESCRIPTORS = (MethodDescriptorType, WrapperDescriptorType)


def twin(function: Any) -> Function:
    """The twin of a Python function, whatever the table says."""
    reads = current_reads()
    if reads is not None:
        reads.entering(function)
    return twins.twin_of(function, reads is not None)


def _as_array(x: Any) -> Any:
    """An object that makes an array of itself does so here, where jit sees what it reads."""
    is_maker = attributes.is_python(attributes.lookup(type(x), "__array__"))
    is_foreign = not (isinstance(x, np.ndarray) or is_own(type(x).__module__))
    return conversions.to_ndarray(x) if is_maker and is_foreign else x


def _own(callee: Any, reads: Reads | None) -> Function:
    """One of arraygrad's callables. They see through raw arrays, but do not report reads."""
    if reads is None:
        return callee
    for name in getattr(callee, "_reaches", ()):
        reads.hand_over(reads.reread(attribute, callee, name, subject="a transformed function"))

    def call(*args: Any, **kwargs: Any) -> Any:
        if args and type(args[0]) is list and reads.pending:
            name = getattr(callee, "__name__", "")
            found = rows.joined(name, args, kwargs)
            if found is not None:
                return found
            if name == "asarray" and (found := rows.as_array(args[0])) is not None:
                args = (found, *args[1:])
        reads.hand_over((args, kwargs), with_attributes=False)
        if str(getattr(callee, "__module__", "")).startswith("arraygrad._transforms") or hasattr(
            callee, "_reaches"
        ):
            return callee(*args, **kwargs)
        args, kwargs = Lifter(_as_array).arguments(args, kwargs)
        return callee(*args, **kwargs)

    return call


def _python(function: FunctionType) -> Function:
    if (entry := BY_IDENTITY.get(id(function))) is not None:
        return entry[1]
    code, module = function.__code__, function.__globals__.get("__name__")
    treatment = libraries.of_python(module if type(module) is str else "", code.co_filename)
    if treatment is Treatment.OWN:
        return _own(function, current_reads())
    if code.co_name in BY_NAME and (found := BY_NAME[code.co_name](function)) is not None:
        return found
    if function.__module__ == "numpy" and treatment is Treatment.FOLLOW:
        return functools.partial(dispatch.call_python, function)
    if treatment is Treatment.SOLVER and not libraries.is_solver(treatment, function.__name__):
        treatment = Treatment.FOLLOW
    if treatment is not Treatment.FOLLOW:
        return functools.partial(unseen.call_python, function, treatment)
    if not twins.can_follow(code):
        return functools.partial(unseen.call_python, function, Treatment.UNKNOWN)
    return twin(function)


def construct(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    """``type.__call__``."""
    new = attributes.get(kind, "__new__")
    instance = (
        object.__new__(kind) if new is object.__new__ else resolve(new)(kind, *args, **kwargs)
    )
    if kind not in type(instance).__mro__:
        return instance
    if attributes.lookup(type(instance), "__init__") is not object.__init__:
        if (result := attributes.special(instance, "__init__")(*args, **kwargs)) is not None:
            raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return instance


def _class(kind: type) -> Function:
    if is_own(kind.__module__) or issubclass(kind, BaseException):
        return kind
    if attributes.is_python(attributes.lookup(type(kind), "__call__")):
        return attributes.special(kind, "__call__")
    new, init = attributes.lookup(kind, "__new__"), attributes.lookup(kind, "__init__")
    if type(new) is staticmethod or attributes.is_python(init):
        return functools.partial(construct, kind)
    if new is object.__new__ and init is object.__init__:
        return kind
    if issubclass(kind, HOLDERS):
        return functools.partial(holders.collect, kind)
    maker = getattr(new, "__self__", kind)
    return functools.partial(unseen.call_compiled, kind, maker.__module__)


def _method(method: Any, owner: Any) -> Function:
    """A compiled method that is bound to `owner`."""
    name = method.__name__
    if name == "__getattribute__" and not isinstance(owner, type):
        return functools.partial(attributes.generic_get, owner)
    if name in ("__setattr__", "__delattr__"):
        base = method.__objclass__
        return lambda name, value=MISSING: attributes.generic_set(owner, name, value, base)
    if isinstance(owner, np.ndarray):
        return functools.partial(ndarrays.call_method, method, owner, name)
    if isinstance(owner, HOLDERS) or type(owner) in ATOMS:
        return holders.method_of(method, owner, name)
    if type(owner) is np.ufunc:
        return lambda *args, **kwargs: dispatch.call_ufunc(owner, name, args, kwargs)
    if not isinstance(owner, type):
        compiled = (k for k in type(owner).__mro__ if type(vars(k).get(name)) in _DESCRIPTORS)
        definer = next(compiled, type(owner))
        if (entry := BY_IDENTITY.get(id(vars(definer).get(name)))) is not None:
            return functools.partial(entry[1], owner)
        return functools.partial(unseen.call_compiled, method, definer.__module__)
    if name == "__call__":
        return functools.partial(construct, owner)
    if name == "__new__" and issubclass(owner, HOLDERS):
        return lambda kind, *args, **kwargs: (
            holders.collect(functools.partial(method, kind), *args, **kwargs)
            if owner in (tuple, frozenset)
            else method(kind)
        )
    kinds = (*owner.__mro__, *type(owner).__mro__)
    compiled = (k for k in kinds if name in vars(k) and not is_python_class(k))
    return functools.partial(unseen.call_compiled, method, next(compiled, owner).__module__)


def _unbound(descriptor: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(owner) in ARRAYS:
        return ndarrays.call_method(None, owner, descriptor.__name__, *args, **kwargs)
    return _method(descriptor.__get__(owner, type(owner)), owner)(*args, **kwargs)


def resolve(callee: Any) -> Function:
    """What to call in place of `callee`, with the same arguments."""
    load_for_new_imports()
    kind = type(callee)
    if kind is FunctionType:
        return _python(callee)
    if kind is MethodType:
        function = resolve(callee.__func__)
        return callee if function is callee.__func__ else MethodType(function, callee.__self__)
    if (entry := BY_IDENTITY.get(id(callee))) is not None:
        return entry[1]
    if kind is BuiltinFunctionType or kind is MethodWrapperType:
        owner = callee.__self__
        if kind is MethodWrapperType or not (owner is None or type(owner) is ModuleType):
            return _method(callee, owner)
        return functools.partial(unseen.call_compiled, callee, _module_of(callee))
    if kind in _DESCRIPTORS:
        return functools.partial(_unbound, callee)
    if (make := BY_TYPE.get(kind)) is not None:
        return make(callee)
    if isinstance(callee, type):
        return _class(callee)
    if is_own(kind.__module__):
        return _own(callee, current_reads())
    method = attributes.lookup(kind, "__call__")
    if method is MISSING:
        return callee
    if attributes.is_python(method):
        return attributes.special(callee, "__call__")
    if isinstance(callee, functools.partial):
        return BY_TYPE[functools.partial](callee)
    if (named := BY_NAME.get(getattr(callee, "__name__", ""))) and (found := named(callee)):
        return found
    return functools.partial(unseen.call_compiled, callee, _module_of(callee))


def _module_of(callee: Any) -> str:
    if type(callee).__name__ == "fortran":  # f2py's routines do not say where they are from.
        name = callee.__name__.rpartition(" ")[2]
        for module in "scipy.linalg.lapack", "scipy.linalg.blas":
            if getattr(sys.modules.get(module), name, None) is callee:
                return module
    # Libraries give compiled functions the name of a public module, which says nothing of them.
    defined_in = getattr(callee, "__globals__", {}).get("__name__")
    return defined_in or getattr(callee, "__module__", None) or type(callee).__module__


def is_direct_method(kind: type, name: str) -> bool:
    """Whether, outside jit, the method can be called as it is on any instance of `kind`."""
    if kind is Array:
        return id(getattr(Array, name, None)) not in BY_IDENTITY
    return (kind in CONTAINERS or kind in ATOMS) and holders.is_direct(name)


def followed(function: Any) -> Function:
    """`function` for compiled code to call back. After the transform it is `function` again."""
    if not callable(function):
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        return (resolve(function) if twins.is_following() else function)(*args, **kwargs)

    return call
