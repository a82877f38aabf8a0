"""``__array_function__``: fitting a call of a NumPy function to arraygrad's version of it."""

import functools
import inspect
from collections.abc import Callable, Collection, Hashable
from typing import Any, TypeAlias

import numpy as np

from arraygrad._array.array import Array, borrow
from arraygrad._devices.addresses import is_cupy_array
from arraygrad._numpy import fallback, table, ufuncs
from arraygrad._numpy._common import UnsupportedOptionError
from arraygrad._numpy.errors import raise_as_numpy_would
from arraygrad._numpy.outputs import store

Function: TypeAlias = Callable[..., Any]
_Kind = inspect.Parameter
#: Every value is met: an Array has no subclasses to keep, and overwriting is only a permission.
_HONOURED_ANYWAY = ("subok", "overwrite_input")


def _positional(signature: inspect.Signature) -> list[inspect.Parameter]:
    return [p for p in signature.parameters.values() if p.kind <= _Kind.POSITIONAL_OR_KEYWORD]


def _name_of(function: Any) -> str:
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module}.{getattr(function, '__qualname__', function)}"


class _Route:
    """Takes arguments by NumPy's signature, and passes them on by that of our version.

    Our version need not spell out `out`, or a parameter for which it knows only NumPy's default.
    """

    def __init__(self, theirs: Function, ours: Function) -> None:
        self._name, self._ours = _name_of(theirs), ours
        signature = inspect.signature(ours)
        try:
            reference = inspect.signature(theirs)
        except (TypeError, ValueError):  # Before NumPy 2.4 functions written in C have none.
            reference = signature
        if any(p.kind is _Kind.VAR_POSITIONAL for p in reference.parameters.values()):
            reference = signature
        kinds = {p.kind for p in signature.parameters.values()}
        self._order = [p.name for p in _positional(reference)]
        self._defaults = {name: p.default for name, p in reference.parameters.items()}
        self._keywords = {
            n for n, p in signature.parameters.items() if p.kind > _Kind.POSITIONAL_ONLY
        }
        self._takes_any_keyword = _Kind.VAR_KEYWORD in kinds
        self._unnamed = sum(p.kind is _Kind.POSITIONAL_ONLY for p in _positional(signature))
        #: How many leading arguments mean the same in both signatures.
        self._shared = 0
        for parameter, name in zip(_positional(signature), self._order):
            if parameter.kind is not _Kind.POSITIONAL_ONLY and parameter.name != name:
                break
            self._shared += 1
        if _Kind.VAR_POSITIONAL in kinds:
            self._shared = 1 << 30

    def _is_default(self, name: str, value: Any) -> bool:
        default = self._defaults.get(name, _Kind.empty)
        return value is default or (type(value) is str and value == default)

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not kwargs and len(args) <= self._shared:
            return self._ours(*args)
        if len(args) > max(len(self._order), self._shared):
            raise UnsupportedOptionError(f"{len(args)} positional arguments")
        leading = list(args[: self._shared])
        named = dict(zip(self._order[self._shared :], args[self._shared :]), **kwargs)
        for name in self._order[len(leading) : self._unnamed]:
            if name in named:
                leading.append(named.pop(name))
        if self._takes_any_keyword:
            return self._ours(*leading, **named)
        out, options = None if "out" in self._keywords else named.pop("out", None), {}
        for name, value in named.items():
            if not self._is_default(name, value) and name not in _HONOURED_ANYWAY:
                if name not in self._keywords:
                    raise UnsupportedOptionError(f"{name}=")
                options[name] = value
        casting = options.get("casting", "same_kind")
        return store(out, self._ours(*leading, **options), self._name, casting=casting)


_route = functools.cache(_Route)


def has_version(function: Any) -> bool:
    """Whether a ufunc or a function of NumPy takes tracked Arrays without running on their values.

    A creation function counts if it does so with ``like=``.
    """
    if isinstance(function, np.ufunc):
        return ufuncs.function_for(function) is not None
    return isinstance(function, Hashable) and (
        function in table.VERSIONS or function in table.CREATORS or function in table.WITHOUT_FLOATS
    )


def _borrowed(x: Any) -> Any:
    return borrow(x) if is_cupy_array(x) else x


def array_function(
    self: Array,
    function: Function,
    types: Collection[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    if len(types) > 1 and not all(issubclass(kind, Array | np.ndarray) for kind in types):
        args, kwargs = fallback.mapped(_borrowed, (args, kwargs))
        known = Array, np.ndarray, self.device._backend.array_class or Array
        if not all(issubclass(kind, known) for kind in types):
            return NotImplemented
    ours = table.VERSIONS.get(function)
    if ours is not None and (
        function not in table.WRITERS or type(args[0] if args else self) is Array
    ):
        try:
            return _route(function, ours)(args, kwargs)
        except UnsupportedOptionError as error:
            run, name = fallback.run_on_constants, f"{_name_of(function)} with {error.option}"
        except (TypeError, ValueError, IndexError) as error:
            raise_as_numpy_would(error, function, args, kwargs)
            raise
    elif (create := table.CREATORS.get(function)) is not None:
        return create(self, *args, **kwargs)
    else:
        run, name = table.fallback_for(function), _name_of(function)
    return run(function, name, args, kwargs, self)
