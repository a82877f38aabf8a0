"""What a function can reach besides its arguments: closures, globals and attributes.

Python reads these while the function is traced, where the trace cannot see it. So they are
surveyed before tracing, checked for changes after it, and guarded at each later call.
"""

from __future__ import annotations

import dis
import functools
import operator
import random
import sys
import types
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from arraygrad._array.handle import Handle
from arraygrad._array.operands import is_array
from arraygrad._errors import is_library_file
from arraygrad._transforms.boundary import Transformed

MISSING: Any = object()
_MAX_PLACES = 20_000
_METADATA = frozenset({"shape", "ndim", "size", "dtype"})
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "asdict"})
_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD"})
SEQUENCES = (list, tuple, deque)


def _get_item(container: Any, key: Any) -> Any:
    return container.get(key, MISSING)


def _get_attribute(owner: Any, name: str) -> Any:
    return getattr(owner, name, MISSING)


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
    #: The variable or attribute by which code gets here.
    name: str
    #: The items of a container, as they were.
    items: Any = None

    def now(self) -> Any:
        try:
            return self.get(self.owner, self.key)
        except IndexError:
            return MISSING

    def restore(self) -> None:
        if self.value is not MISSING:
            _SETTERS[self.get](self.owner, self.key, self.value)
        elif self.get is _get_attribute:
            delattr(self.owner, self.key)
        elif self.get is _get_item:
            del self.owner[self.key]


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> tuple[frozenset[str], frozenset[str], Counter[str]]:
    """The globals and attributes that code mentions, and how often it reads each name's data."""
    global_names, attributes, reads = set(), set(), Counter[str]()
    instructions = list(dis.get_instructions(code))
    for this, following in zip(instructions, instructions[1:]):  # noqa: RUF007
        if this.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"):
            global_names.add(this.argval)
        elif this.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
            attributes.add(this.argval)
        if this.opname in _LOADS and not (
            following.opname == "LOAD_ATTR" and following.argval in _METADATA
        ):
            reads[this.argval] += 1
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner = _names_in(constant)
            global_names |= inner[0]
            attributes |= inner[1]
            reads += inner[2]
    return frozenset(global_names), frozenset(attributes), reads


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
        #: How often the code reads the data behind each name.
        self.reads = Counter[str]()
        self.generators: list[Any] = []
        self.has_iterator = False
        self._attributes = {"__call__"}
        self._globals: set[str] = set()
        self._seen: dict[int, Any] = {}
        self._objects: list[tuple[Any, Place | None, set[str]]] = []
        self._queue: deque[tuple[Any, Place | None]] = deque()
        self._fixed(roots)
        while self._queue and len(self.places) < _MAX_PLACES:
            while self._queue and len(self.places) < _MAX_PLACES:
                self._visit(*self._queue.popleft())
            for owner, place, done in self._objects:  # New code may mention new attributes.
                self._visit_attributes(owner, place, done)
        if {"random", "rvs"} & (self._attributes | self._globals):
            self.generators += [np.random.mtrand._rand, random.random.__self__]  # type: ignore[attr-defined]
        self.has_iterator &= "next" in self._globals

    def _add(self, parent: Place | None, owner: Any, get: Any, key: Any, name: str) -> None:
        place = Place(parent, owner, get, key, get(owner, key), name)
        self.places.append(place)
        self._queue.append((place.value, place))

    def _fixed(self, values: Iterable[Any]) -> None:
        """Visit objects that cannot be replaced, and so need no guard unless they are arrays."""
        for value in values:
            if is_array(value) or isinstance(value, (*SEQUENCES, dict)):
                self._add(None, [value], operator.getitem, 0, "")
            else:
                self._queue.append((value, None))

    def _visit(self, value: Any, place: Place | None) -> None:
        if value is MISSING or isinstance(value, int | float | complex | str | bytes | Handle):
            return
        if id(value) in self._seen or is_array(value):
            return
        self._seen[id(value)] = value
        if isinstance(value, (*SEQUENCES, dict)) and place is not None:
            place.items = dict(value) if isinstance(value, dict) else list(value)
            get = _get_item if isinstance(value, dict) else operator.getitem
            for key in place.items if isinstance(value, dict) else range(len(value)):
                self._add(place, value, get, key, place.name)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, Transformed):
            self._fixed([value._function])
        elif isinstance(value, functools.partial):
            self._fixed([value.func, *value.args, *value.keywords.values()])
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            self._fixed([getattr(value, "__func__", None), value.__self__])
        elif isinstance(value, staticmethod | classmethod | property):
            self._fixed([getattr(value, "__func__", None), getattr(value, "fget", None)])
        elif _is_generator(value):
            self.generators.append(value)
        elif isinstance(value, Iterator):
            self.has_iterator = True
        elif not isinstance(value, types.ModuleType | type) or _is_users(value):
            self._objects.append((value, place, set()))
            if _is_users(type(value)):
                self._fixed([type(value)])
            if isinstance(value, type):
                self._fixed(value.__bases__)

    def _visit_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        if is_library_file(code.co_filename):  # It may be a decorator around the user's code.
            contents = (_get_cell(cell, None) for cell in function.__closure__ or ())
            self._fixed(filter(callable, contents))
            return
        global_names, attributes, reads = _names_in(code)
        self._globals |= global_names
        self._attributes |= attributes
        self.reads += reads
        for name in global_names:
            if name not in vars(sys.modules["builtins"]) or name in function.__globals__:
                self._add(None, function.__globals__, _get_item, name, name)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            self._add(None, cell, _get_cell, None, name)
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self._fixed(defaults)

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
            stored = {name: value for name, value in stored.items() if callable(value)}
            self._fixed(value for name, value in stored.items() if name not in done)
            done.update(stored)
        for name, value in stored.items():
            wanted = name in self._attributes or reflects or (foreign and is_array(value))
            if wanted and name not in done:
                done.add(name)
                self._add(place, owner, _get_attribute, name, name)
        if not foreign and hasattr(owner, "__dict__"):  # The function may add attributes.
            for name in self._attributes - done:
                if not hasattr(type(owner), name) and not is_module and name not in stored:
                    done.add(name)
                    self._add(None, vars(owner), _get_item, name, name)
