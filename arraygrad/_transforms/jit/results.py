"""What a traced function returned or stored, and making that again from a graph's outputs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from arraygrad._api._arguments import as_array
from arraygrad._array.array import Array
from arraygrad._array.handle import peek, resolve, shape_of_handle
from arraygrad._array.numbers import Number, number
from arraygrad._array.operands import is_array, stand_in_for
from arraygrad._array.steps import Path, is_indexed
from arraygrad._core.value import Tracer, Value
from arraygrad._follow.kinds import ARRAYS, MISSING
from arraygrad._follow.lifting import lifted, reaches
from arraygrad._follow.stores import Effect
from arraygrad._graph.selections import lanes_in, selections_in
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import result_value
from arraygrad._transforms.jit import aliasing
from arraygrad._transforms.jit.eager import plain

if TYPE_CHECKING:
    from arraygrad._transforms.jit.trace import Trace

_IMMUTABLE = (int, float, complex, str, bytes, np.dtype, type(np), type(MISSING))


@dataclass(slots=True)
class Result:
    """One array among the results: `path` into an input or into an output of the graph."""

    from_input: bool
    position: int
    path: Path = ()
    is_number: bool = False
    #: For each axis of which only some lanes count, the output that is their mask.
    masks: tuple[tuple[int, int], ...] = ()


@dataclass(slots=True)
class Fresh:
    """A mutable result that the function made. Each call gets a copy, which shares `outside`."""

    template: Any
    outside: dict[int, Any]

    def make(self) -> Any:
        return copy.deepcopy(self.template, dict(self.outside))


@dataclass(slots=True)
class Recipe:
    """A nested value. Each leaf is a `Result`, a `Fresh` or the object itself."""

    structure: trees.Structure
    leaves: list[Any]

    def make(self, outputs: Sequence[Array], sources: Sequence[Any], raw: bool) -> Any:
        leaves = []
        for leaf in self.leaves:
            if type(leaf) is Result:
                root = (
                    as_array(sources[leaf.position]) if leaf.from_input else outputs[leaf.position]
                )
                array = aliasing.follow(root, leaf.path)
                for axis, position in leaf.masks:
                    array = array[(*[slice(None)] * axis, outputs[position])]
                leaf = number(array._value) if leaf.is_number else plain(array) if raw else array
            leaves.append(leaf.make() if type(leaf) is Fresh else leaf)
        return self.structure.unflatten(leaves)


@dataclass(slots=True)
class Store:
    """What each call does to a Python object. `raw`, unless None, says how arrays go there."""

    apply: Callable[[Any, list[Any]], None]
    values: list[Recipe]
    raw: bool | None


def is_stand_in(array: Any) -> bool:
    """Whether an array's contents belong to a transform that is still running."""
    if type(array) not in ARRAYS:
        return isinstance(array, np.ndarray) and stand_in_for(array) is not None
    value = peek(array)
    return isinstance(value, Tracer) and value.level.alive


class Describer:
    """Says how to rebuild values, so that they alias what they would eagerly."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._reads = trace, trace.reads
        self.outputs: list[Value] = []
        self._positions: dict[int, tuple[int, Any]] = {}
        self._outside = trace.reads.outside_objects()
        #: The strings among the results.
        self.texts: list[str] = []

    def holds_stand_ins(self, thing: Any) -> bool:
        return reaches(thing, is_stand_in, self._outside)

    def recipe(self, tree: Any, *, copies_objects: bool = True) -> Recipe:
        self._reads.hand_over(tree, with_attributes=False)
        found, structure = trees.flatten(tree)
        leaves = list(map(lifted, found))
        roots = [
            id(resolve(leaf)[0]) for leaf in leaves if type(leaf) is Array and is_stand_in(leaf)
        ]
        shared = (
            {root for root in roots if roots.count(root) > 1}
            if len(set(roots)) < len(roots)
            else set()
        )
        return Recipe(structure, [self._leaf(leaf, shared, copies_objects) for leaf in leaves])

    def store(self, effect: Effect) -> Store:
        raw = {np.ndarray: True, Array: False}.get(type(effect.before))
        return Store(effect.apply, list(map(self._stored, effect.values)), raw)

    def _stored(self, value: Any) -> Recipe:
        if self._reads.is_outside(value) and not is_array(value):
            self._reads.pin(value)
            return Recipe(trees.flatten(0)[1], [value])
        return self.recipe(value, copies_objects=False)

    def _leaf(self, leaf: Any, shared: set[int], copies_objects: bool) -> Any:
        if type(leaf) in ARRAYS and not copies_objects and isinstance(peek(leaf), Tracer):
            if not is_stand_in(leaf):
                return leaf  # It has escaped from a transform inside, as it would eagerly.
        if isinstance(leaf, np.ndarray) and type(leaf) is not np.ndarray:
            self._trace.refuse(f"it returns or stores a {type(leaf).__name__}")
        if not is_array(leaf):
            return self._object(leaf, copies_objects)
        if type(leaf) is Array and selections_in(shape_of_handle(leaf)):
            first, value = len(self.outputs), result_value(leaf)
            selections = selections_in(value.shape)
            self.outputs += [lanes_in(value), *(selection.mask for _, selection in selections)]
            masks = tuple((axis, k) for k, (axis, _) in enumerate(selections, first + 1))
            return Result(False, first, masks=masks)
        if type(leaf) is Array and not is_indexed(resolve(leaf)[1]):
            root, path = resolve(leaf)
            if (position := self._trace.position_of_input(root)) is not None:
                return Result(True, position, path)
            if id(root) in shared or not path:
                if id(root) not in self._positions:
                    self._positions[id(root)] = len(self.outputs), root
                    self.outputs.append(result_value(root))
                return Result(False, self._positions[id(root)][0], path)
        self.outputs.append(result_value(leaf))
        return Result(False, len(self.outputs) - 1, (), type(leaf) is Number)

    def _object(self, leaf: Any, copies: bool) -> Any:
        """A leaf that is no array: itself if it is immutable or from outside, else `Fresh`."""
        self.texts += [leaf] if type(leaf) is str else []
        if type(leaf) is str and f"<inside {self._trace.name}>" in leaf:
            self._trace.refuse_value("the text that it makes of an array")
        if isinstance(leaf, _IMMUTABLE) or id(leaf) in self._outside:
            return leaf
        kind = type(leaf).__name__
        if copies and getattr(leaf, "__closure__", None):
            self._trace.refuse("it returns a closure (call that inside the compiled function)")
        if self.holds_stand_ins(leaf):
            verb = "returns" if copies else "stores"
            self._trace.refuse(f"it {verb} arrays inside a {kind} (use a dataclass)")
        used = _Used(self._outside)
        try:
            twin = copy.deepcopy(leaf, used) if copies else leaf
        except Exception:
            self._trace.refuse(f"it returns a {kind}, which cannot be copied for each call")
        reaches(leaf, lambda array: False, _Used(self._outside, used.found))
        for thing in used.found.values():
            self._reads.pin(thing)
        return leaf if twin is leaf else Fresh(twin, used.found)


class _Used(dict[int, Any]):
    """The outside objects by identity, which notes those that are asked for."""

    def __init__(self, outside: dict[int, Any], found: dict[int, Any] | None = None) -> None:
        super().__init__()
        self._outside = outside
        self.found = {} if found is None else found

    def __contains__(self, key: Any) -> bool:
        if key in self._outside:
            self.found[key] = self._outside[key]
        return key in self._outside or super().__contains__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        return self.found[key] if key in self and key in self.found else super().get(key, default)
