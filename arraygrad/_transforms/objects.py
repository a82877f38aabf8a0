"""Trees that go on inside plain objects, whose attributes count as the items of a dict do."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

from arraygrad._errors import is_library_file
from arraygrad._follow.guards import attribute
from arraygrad._follow.kinds import ATOMS, MISSING, is_own, is_python_class
from arraygrad._follow.reads import current_reads
from arraygrad._transforms import trees


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def is_plain_object(thing: Any) -> bool:
    """Whether its attributes are all that there is to it, and it is not some sort of array."""
    kind = type(thing)
    if kind is SimpleNamespace or (kind.__module__, kind.__name__) == ("argparse", "Namespace"):
        return True
    return (
        all(map(is_python_class, kind.__mro__[:-1]))
        and not (is_own(kind.__module__) or _is_standard(kind) or isinstance(thing, enum.Enum))
        and kind is not object
        and not any(hasattr(kind, name) for name in ("__array__", "__array_priority__"))
    )


def _is_installed(kind: type) -> bool:
    return is_library_file(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


def _is_standard(kind: type) -> bool:
    return _package(kind) in sys.stdlib_module_names and _is_installed(kind)


def _read(function: Callable[..., Any], *args: Any) -> Any:
    """``function(*args)``, which a running jit checks again in each call."""
    reads = current_reads()
    if reads is None:
        return function(*args)
    found = reads.reread(function, *args, subject=f"an attribute of a {type(args[0]).__name__}")
    reads.hand_over(found if isinstance(found, tuple | list | dict) else (), with_attributes=False)
    return found


def _joined_names(instance: Any) -> str:
    return "\0".join(trees.attribute_names(instance))


def _attributes(instance: Any) -> dict[str, Any]:
    names = filter(None, _read(_joined_names, instance).split("\0"))
    return {name: _read(attribute, instance, name) for name in names}


class _Level(NamedTuple):
    """A tree down to its objects. For each of its leaves, `parts` has None or what it becomes."""

    structure: trees.Structure
    parts: list[Any]


class _Opened(NamedTuple):
    original: Any
    attributes: _Level


class _Link(NamedTuple):
    """An object that was met before, or a method or closure of one."""

    original: Any


def _owners(thing: Any) -> list[Any]:
    """The objects to which `thing` is a link."""
    if type(thing) is FunctionType:
        return [attribute(cell, "cell_contents") for cell in thing.__closure__ or ()]
    return [thing.__self__ if type(thing) is MethodType else thing]


def _relinked(thing: Any, twins: dict[int, Any]) -> Any:
    if type(thing) is MethodType:
        return MethodType(thing.__func__, twins[id(thing.__self__)])
    if type(thing) is not FunctionType:
        return twins[id(thing)]
    cells = tuple(
        CellType(twins[id(owner)]) if id(owner) in twins else cell
        for cell, owner in zip(thing.__closure__ or (), _owners(thing))
    )
    twin = FunctionType(
        thing.__code__, thing.__globals__, thing.__name__, thing.__defaults__, cells
    )
    twin.__kwdefaults__ = thing.__kwdefaults__
    return twin


class Nesting:
    """The `leaves` of a tree, also inside each plain object that holds one which `is_wanted`.

    An object of an installed package stays whole inside one from elsewhere: it is a tool there.
    """

    def __init__(
        self,
        tree: Any,
        is_wanted: Callable[[Any], bool],
        may_open: Callable[[Any], bool] = is_plain_object,
    ) -> None:
        self._is_wanted, self._may_open = is_wanted, may_open
        self.leaves: list[Any] = []
        #: The objects that were taken apart, by identity.
        self.opened: dict[int, Any] = {}
        self._closed: set[int] = set()
        self._links = 0
        self._top = self._level(tree, None)

    def _level(self, tree: Any, owner: type | None) -> _Level:
        leaves, structure = trees.flatten(tree)
        return _Level(structure, [self._part(leaf, owner) for leaf in leaves])

    def _part(self, leaf: Any, owner: type | None) -> Any:
        kind = type(leaf)
        if kind not in ATOMS and not self._is_wanted(leaf) and id(leaf) not in self._closed:
            if self.opened and any(id(thing) in self.opened for thing in _owners(leaf)):
                self._links += 1
                return _Link(leaf)
            is_tool = (
                owner is not None and _package(owner) != _package(kind) and _is_installed(kind)
            )
            if (not is_tool or kind is SimpleNamespace) and self._may_open(leaf):
                if (opened := self._open(leaf)) is not None:
                    return opened
        self.leaves.append(leaf)
        return None

    def _open(self, instance: Any) -> _Opened | None:
        count, known, links = len(self.leaves), len(self.opened), self._links
        self.opened[id(instance)] = instance
        attributes = self._level(_attributes(instance), type(instance))
        if any(map(self._is_wanted, self.leaves[count:])) or (known and self._links > links):
            return _Opened(instance, attributes)
        del self.leaves[count:]
        while len(self.opened) > known:
            self.opened.popitem()
        self._closed.add(id(instance))
        return None

    def _built(self, level: _Level, leaves: Iterator[Any], twins: dict[int, Any]) -> Any:
        def build(part: Any) -> Any:
            if part is None:
                return next(leaves)
            if type(part) is _Link:
                return _relinked(part.original, twins)
            kind = type(part.original)
            twin = twins[id(part.original)] = (
                kind() if kind is SimpleNamespace else object.__new__(kind)
            )
            for name, value in self._built(part.attributes, leaves, twins).items():
                object.__setattr__(twin, name, value)
            return twin

        return level.structure.unflatten(list(map(build, level.parts)))

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """The tree with other leaves. Its objects are new, and their ``__init__`` does not run."""
        if not self.opened:
            return self._top.structure.unflatten(leaves)
        return self._built(self._top, iter(leaves), {})

    def _matching(self, level: _Level, tree: Any, role: str) -> Iterator[Any]:
        for part, found in zip(level.parts, trees.leaves_like(tree, level.structure, role)):
            if part is None:
                yield found
            elif type(part) is _Opened:
                names = part.attributes.structure.entries()
                given = {name: _read(attribute, found, name) for name in names}
                if missing := [name for name in names if given[name] is MISSING]:
                    raise ValueError(
                        f"the {role} must have an object like the {type(part.original).__name__}, "
                        f"but have a {type(found).__name__} without {', '.join(missing)}"
                    )
                yield from self._matching(part.attributes, given, role)

    def leaves_of(self, tree: Any, role: str) -> list[Any]:
        """What another tree, which is nested alike, has in the places of the leaves."""
        return list(self._matching(self._top, tree, role))

    # What else a structure of optree's has, so that a nesting can stand for one.

    def is_leaf(self) -> bool:
        return not self.opened and bool(self._top.structure.is_leaf())

    def flatten_up_to(self, tree: Any) -> list[Any]:
        return self.leaves_of(tree, "parts")

    def __repr__(self) -> str:
        kinds = (type(p.original).__name__ if p else "*" for p in self._top.parts)
        return str(self._top.structure.unflatten(kinds))
