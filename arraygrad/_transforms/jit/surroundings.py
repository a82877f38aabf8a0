"""What a function can reach besides its arguments: closures, globals and attributes.

Python reads these while the function is traced, where the trace cannot see it. So they are
surveyed before tracing, checked for changes after it, and guarded at each later call.
"""

from __future__ import annotations

import array
import functools
import gc
import io
import operator
import random
import sys
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from arraygrad._array.handle import Handle
from arraygrad._array.operands import is_array
from arraygrad._errors import is_library_file
from arraygrad._transforms.boundary import Transformed
from arraygrad._transforms.jit.bytecode import Use, facts_of

MISSING: Any = object()
MAX_PLACES = 100_000
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"})
#: Packages whose code is not followed: it is large, and reads only its arguments.
_STATELESS = ("arraygrad", "array_api_", "cupy", "dask", "jax", "numpy", "scipy", "torch")
_POOLS = frozenset({"ThreadPoolExecutor", "ThreadPool"})
_MEMO = type(functools.cache(abs))
_RECORDS = (types.SimpleNamespace, types.FunctionType)
SEQUENCES = (list, tuple, deque)
BYTES = (array.array, bytearray, memoryview)
_NUMBERS = frozenset({bool, int, float, complex, np.float64, np.int64})
_PLAIN = _NUMBERS | {str, bytes, type(None)}


def _get_item(container: Any, key: Any) -> Any:
    return container.get(key, MISSING)


def _get_attribute(owner: Any, name: str) -> Any:
    return getattr(owner, name, MISSING)


def _get_referent(reference: Any, _: Any) -> Any:
    return reference.get(MISSING) if type(reference) is ContextVar else reference()


def _get_cell(cell: types.CellType, _: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


_SETTERS: dict[Any, Callable[[Any, Any, Any], None]] = {
    _get_item: operator.setitem,
    operator.getitem: operator.setitem,
    _get_attribute: setattr,
    _get_cell: lambda cell, _, value: setattr(cell, "cell_contents", value),
}


@dataclass(slots=True, eq=False)
class Place:
    """Somewhere that held `value` before the trace: ``get(owner, key)``.

    `parent` is the place that held the owner, if another object may come to take its part.
    """

    parent: Place | None
    owner: Any
    get: Callable[[Any, Any], Any]
    key: Any
    value: Any
    #: The variable or attribute by which code gets here, or "" if that is unknown.
    name: str
    #: The items of a container, as they were.
    items: Any = None
    #: Whether those are compared all at once, instead of having places of their own.
    is_bulk: bool = False

    @property
    def is_item(self) -> bool:
        return self.parent is not None and self.parent.items is not None

    def now(self) -> Any:
        try:
            return self.get(self.owner, self.key)
        except IndexError:
            return MISSING

    def restore(self) -> None:
        if self.value is not MISSING and self.get in _SETTERS:
            _SETTERS[self.get](self.owner, self.key, self.value)
        elif self.get is _get_attribute:
            delattr(self.owner, self.key)
        elif self.get is _get_item:
            del self.owner[self.key]


def _package(module_name: str | None) -> str:
    return (module_name or "").partition(".")[0]


def _is_stateless(module_name: str | None) -> bool:
    package = _package(module_name)
    return package in sys.stdlib_module_names or package.startswith(_STATELESS)


def _holds_only_numbers(container: Any) -> bool:
    items = container.values() if isinstance(container, dict) else container
    return len(container) > 64 and _PLAIN.issuperset(map(type, items))


def _is_data(owner: Any, value: Any) -> bool:
    """Whether an attribute of an object whose code is not followed holds its contents."""
    if isinstance(value, list | dict):
        return isinstance(owner, Mapping | Sequence)
    if isinstance(value, types.FunctionType):  # As in np.vectorize(f).
        return not is_library_file(value.__code__.co_filename)
    return is_array(value) or (type(value) is tuple and any(map(is_array, value)))


def _is_users(thing: Any) -> bool:
    """Whether a module or class comes from the user's own files."""
    module = thing if isinstance(thing, types.ModuleType) else sys.modules.get(thing.__module__)
    if module is None or module.__name__ == "__main__":
        return True
    filename = getattr(module, "__file__", None)
    return filename is not None and not is_library_file(filename)


def _is_generator(value: Any) -> bool:
    module = sys.modules.get("numpy.random")
    kinds = (module.Generator, module.RandomState) if module else ()
    return isinstance(value, (*kinds, random.Random)) and type(value) is not random.SystemRandom


class Surroundings:
    def __init__(self, roots: Iterable[Any]) -> None:
        self.places: list[Place] = []
        self.codes: set[types.CodeType] = set()
        self.uses: dict[str, list[Use]] = {}
        self.generators: list[Any] = []
        self.has_iterator = False
        #: How many calls in the code make a random generator without a seed.
        self.unseeded = 0
        #: Functions wrapped by ``functools.cache``.
        self.memos: list[Any] = []
        #: The package of the first function. Its globals are followed even if it is installed.
        self._home: str | None = None
        self._holders: dict[int, list[Place]] = {}
        self._functions: list[types.FunctionType] = []
        self._attributes = {"__call__"}
        self._globals: set[str] = set()
        self.seen: dict[int, Any] = {}
        self._objects: list[tuple[Any, Place | None, set[str]]] = []
        self._queue: deque[tuple[Any, Place | None]] = deque()
        self._fixed(roots)
        while self._queue and len(self.places) < MAX_PLACES:
            while self._queue and len(self.places) < MAX_PLACES:
                self._visit(*self._queue.popleft())
            for owner, place, done in self._objects:  # New code may mention new attributes.
                self._visit_attributes(owner, place, done)
        if {"random", "rvs"} & (self._attributes | self._globals):
            self.generators += [np.random.mtrand._rand, random.random.__self__]  # type: ignore[attr-defined]

    @property
    def starts_threads(self) -> bool:
        return not _POOLS.isdisjoint(self._attributes | self._globals)

    def uses_of(self, place: Place) -> list[Use] | None:
        """Where the code may use what `place` holds, or None if that cannot be told."""
        uses = []
        routes: list[tuple[Place, tuple[Any, ...]]] = [(place, ())]
        while routes:
            place, keys = routes.pop()
            if len(keys) > 8 or not place.name:
                return None
            if place.is_item:
                routes += [(p, (place.key, *keys)) for p in self._holders[id(place.owner)]]
            else:
                found = self.uses.get(place.name, ())
                is_default = place.get is operator.getitem
                uses += [u for u in found if (is_default or not u.is_local) and u.concerns(keys)]
        return uses

    def calls_of(self, codes: set[types.CodeType]) -> list[Use]:
        """Where the functions with these code objects are called by name."""
        names = {code.co_name for code in codes}
        for function in self._functions:
            if function.__code__ in codes:
                names.update(place.name for place in self._holders.get(id(function), ()))
        return [use for name in names for use in self.uses.get(name, ()) if use.kind == "call"]

    def _add(self, parent: Place | None, owner: Any, get: Any, key: Any, name: str) -> None:
        place = Place(parent, owner, get, key, get(owner, key), name)
        self.places.append(place)
        self._holders.setdefault(id(place.value), []).append(place)
        self._queue.append((place.value, place))

    def _fixed(self, values: Iterable[Any], name: str = "") -> None:
        """Visit objects that cannot be replaced, and so need no guard unless they are arrays."""
        for value in values:
            if is_array(value) or isinstance(value, (*SEQUENCES, *BYTES, dict, set)):
                self._add(None, [value], operator.getitem, 0, name)
            else:
                self._queue.append((value, None))

    def _visit(self, value: Any, place: Place | None) -> None:
        if value is MISSING or isinstance(value, int | float | complex | str | bytes | Handle):
            return
        has_objects = type(value) is np.ndarray and value.dtype == object
        if id(value) in self.seen or (
            (isinstance(value, np.ndarray) or is_array(value)) and not has_objects
        ):
            return
        self.seen[id(value)] = value
        if has_objects:
            self._fixed(value.flat)
        elif isinstance(value, (*SEQUENCES, dict, set)) and place is not None:
            place.items = dict(value) if isinstance(value, dict) else list(value)
            place.is_bulk = isinstance(value, set) or _holds_only_numbers(value)
            if not _is_stateless(type(value).__module__):  # It has methods and attributes too.
                self._fixed([type(value)])
                if getattr(type(value), "__dictoffset__", 0) and vars(value) is not value:
                    self._objects.append((value, place, set()))
            if place.is_bulk:
                return
            get = _get_item if isinstance(value, dict) else operator.getitem
            for key in place.items if isinstance(value, dict) else range(len(value)):
                self._add(place, value, get, key, place.name)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
            if value.__dict__ and value.__code__ in self.codes:
                self._objects.append((value, place, set()))
        elif isinstance(value, Transformed):
            self._fixed([value._function])
        elif isinstance(value, functools.partial):
            self._fixed([value.func, *value.args, *value.keywords.values()])
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            self._fixed([getattr(value, "__func__", None), value.__self__])
        elif isinstance(value, staticmethod | classmethod | property):
            self._fixed([getattr(value, "__func__", None), getattr(value, "fget", None)])
        elif isinstance(value, ContextVar | weakref.ref):
            self._add(None, value, _get_referent, None, "")
        elif _is_generator(value):
            self.generators.append(value)
        elif isinstance(value, Iterator):
            # A file is an iterator too, but is usually there to be written to.
            self.has_iterator |= not isinstance(value, io.IOBase) and not hasattr(value, "write")
        elif isinstance(value, _MEMO):
            self.memos.append(value)
        elif isinstance(value, types.MappingProxyType | MappingView):
            self._fixed(gc.get_referents(value))
        elif not isinstance(value, types.ModuleType | type) or self._is_followed(value):
            self._objects.append((value, place, set()))
            if _is_users(type(value)) or not _is_stateless(type(value).__module__):
                self._fixed([type(value)])
            if isinstance(value, type):
                self._fixed(value.__bases__)

    def _is_followed(self, thing: types.ModuleType | type) -> bool:
        if isinstance(thing, type):
            return _is_users(thing) or not _is_stateless(thing.__module__)
        return _is_users(thing) or _package(thing.__name__) == self._home

    def _visit_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        is_installed = is_library_file(code.co_filename)
        module = function.__globals__.get("__name__")
        if is_installed and _is_stateless(module):  # It may be a decorator around the user's code.
            contents = (_get_cell(cell, None) for cell in function.__closure__ or ())
            self._fixed(filter(callable, contents))
            self._fixed([vars(function).get("registry")])  # Of functools.singledispatch.
            return
        if self._home is None:
            self._home = _package(module)
        self._functions.append(function)
        facts = facts_of(code)
        if code not in self.codes:
            for name, uses in facts.uses.items():
                self.uses.setdefault(name, []).extend(u for u in uses if u.code not in self.codes)
            self.codes |= facts.codes
            self.unseeded += 0 if is_installed else facts.unseeded
        self._globals |= facts.globals
        self._attributes |= facts.attributes
        self._fixed(sys.modules.get(name) for name in facts.imports)
        names = set(facts.globals)
        if names & {"eval", "globals"}:  # It may read any number or array of its module.
            variables = list(function.__globals__.items())
            names.update(n for n, v in variables if type(v) in _NUMBERS or is_array(v))
        for name in names if not is_installed or _package(module) == self._home else ():
            if name not in vars(sys.modules["builtins"]) or name in function.__globals__:
                known = name if name in facts.globals else ""
                self._add(None, function.__globals__, _get_item, name, known)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            self._add(None, cell, _get_cell, None, name)
        last_first = zip(
            code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1]
        )
        for name, default in (*last_first, *(function.__kwdefaults__ or {}).items()):
            self._fixed([default], name)

    def _visit_attributes(self, owner: Any, place: Place | None, done: set[str]) -> None:
        stored = dict(getattr(owner, "__dict__", {}))
        if isinstance(owner, type):
            for name, value in stored.items():
                special = name.startswith("__") and isinstance(value, types.FunctionType)
                if name not in done and (special or name in self._attributes):
                    done.add(name)
                    self._add(None, vars(owner), _get_item, name, name)
            return
        for kind in type(owner).__mro__:
            slots = (n for n, v in vars(kind).items() if isinstance(v, types.MemberDescriptorType))
            stored.update({n: getattr(owner, n, MISSING) for n in slots if not n.startswith("__")})
        is_module = isinstance(owner, types.ModuleType)
        reflects = not is_module and bool(_REFLECTION & (self._attributes | self._globals))
        foreign = not is_module and not _is_users(type(owner))
        if foreign and type(owner).__module__.startswith("arraygrad"):
            for name in stored.keys() - done:
                if name in getattr(type(owner), "_replaceable", ()):
                    self._add(None, owner, _get_attribute, name, "")
                elif callable(stored[name]):
                    self._fixed([stored[name]])
            done.update(stored)
            return
        for name, value in stored.items():
            wanted = name in self._attributes or reflects or (foreign and _is_data(owner, value))
            if wanted and name not in done:
                done.add(name)
                # Code that we do not read may use it too.
                known = not reflects and (not foreign or type(owner) in _RECORDS)
                self._add(place, owner, _get_attribute, name, name if known else "")
        if not is_module and type(getattr(owner, "__dict__", None)) is dict:
            # The function, or later its caller, may add attributes or hide those of the class.
            for name in self._attributes - done - stored.keys():
                done.add(name)
                self._add(None, vars(owner), _get_item, name, name)
