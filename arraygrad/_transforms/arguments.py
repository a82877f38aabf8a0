"""Differentiated arguments: their floating leaves, and the say that their classes have."""

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from arraygrad._array import conditions
from arraygrad._array.array import Array, wrap
from arraygrad._array.operands import array_operand, is_array, raw_value
from arraygrad._array.raws import as_raw
from arraygrad._autograd.forward import push_forward
from arraygrad._core.value import Value, is_inexact, is_tracked
from arraygrad._errors import NotDifferentiableError
from arraygrad._follow import twins
from arraygrad._follow.lifting import reaches
from arraygrad._follow.running import call_followed
from arraygrad._transforms import trees
from arraygrad._transforms.objects import Nesting, is_plain_object

#: How many objects are searched for a way from a static leaf back to the parameters.
_SEARCHED = 2000


def is_floating(leaf: Any) -> bool:
    """Whether a leaf is a real or complex number, or an array of them. Any other is static."""
    if isinstance(leaf, np.ndarray | np.generic | Array):
        return leaf.dtype.kind in "fc"
    return isinstance(leaf, float | complex) or (is_array(leaf) and is_inexact(raw_value(leaf)))


def _with_class(array: Any, original: Any) -> Any:
    if (
        not isinstance(original, np.ndarray)
        or type(original) is np.ndarray
        or not twins.IS_SUPPORTED
    ):
        return array
    return np.ndarray.__array_wrap__(original, as_raw(array))


def _require_same(instance: Any, name: str, derived: Any) -> None:
    def error() -> Exception:
        kind = type(instance).__name__
        return NotDifferentiableError(
            f"{kind}.{name} is not what __post_init__ makes of the fields, so it is unclear what "
            f"its derivative belongs to. Make a new {kind} after changing a field, as "
            "dataclasses.replace does, or pass a dict."
        )

    stored, structure = trees.flatten(getattr(instance, name))
    leaves, found = trees.flatten(derived)
    if found != structure or any(np.shape(a) != np.shape(b) for a, b in zip(leaves, stored)):
        raise error()
    for a, b in zip(leaves, stored):
        if not is_floating(b):
            continue
        tolerance = 100 * float(np.finfo(b.dtype).eps)
        is_close = np.isclose(
            a, b, rtol=tolerance, atol=tolerance * np.max(abs(b), initial=0), equal_nan=True
        )
        conditions.require(array_operand(is_close), error)


def _derive_again(instance: Any, is_checked: bool) -> None:
    """Let what ``__post_init__`` computed from the fields pass its derivative on to them."""
    given = [field.name for field in dataclasses.fields(instance) if field.init]
    derived = [name for name in trees.attribute_names(instance) if name not in given]
    if not derived:
        return
    if len(given) + sum(not f.init for f in dataclasses.fields(instance)) < sum(
        f._field_type.name != "_FIELD_CLASSVAR" for f in instance.__dataclass_fields__.values()
    ):
        raise NotDifferentiableError(
            f"{type(instance).__name__}.__post_init__ derives attributes with an InitVar, so it "
            "cannot be run again for their derivatives. Make the instance inside the function."
        )
    twin = copy.copy(instance)
    call_followed(twin.__post_init__)
    for name in derived:
        value = getattr(twin, name)
        leaves = map(array_operand, filter(is_floating, trees.flatten(value)[0]))
        if value is not getattr(instance, name) and any(map(is_tracked, leaves)):
            if is_checked:
                _require_same(instance, name, value)
            object.__setattr__(instance, name, value)


def _with_post_init(tree: Any, seen: set[int]) -> Iterator[Any]:
    """The dataclasses in `tree` that may derive attributes, the innermost first."""
    if isinstance(tree, tuple | list | dict):
        for part in tree.values() if isinstance(tree, dict) else tree:
            if type(part) is not Array:
                yield from _with_post_init(part, seen)
    elif id(tree) not in seen:
        seen.add(id(tree))
        is_dataclass = dataclasses.is_dataclass(tree) and not isinstance(tree, type)
        if is_dataclass or is_plain_object(tree):
            yield from _with_post_init(
                [getattr(tree, n) for n in trees.attribute_names(tree)], seen
            )
        if is_dataclass and hasattr(tree, "__post_init__"):
            yield tree


class _Noting(set[int]):
    """For `reaches` to stop at, which notes whether it did."""

    was_met = False

    def __contains__(self, key: object) -> bool:
        found = super().__contains__(key)
        self.was_met = self.was_met or found
        return found


class Parameters:
    """A tree, of whose leaves the `floating` ones can be differentiated. The others are static."""

    def __init__(self, tree: Any) -> None:
        self._tree = tree
        self._nesting = Nesting(tree, is_floating)
        self.leaves = self._nesting.leaves
        self._spots = [k for k, leaf in enumerate(self.leaves) if is_floating(leaf)]
        self.floating = [self.leaves[k] for k in self._spots]

    def _filled(self, floating: Sequence[Any], statics: Sequence[Any]) -> Any:
        leaves = list(statics)
        for spot, leaf in zip(self._spots, floating):
            leaves[spot] = leaf
        return self._nesting.unflatten(leaves)

    def derivative(self, floating: Sequence[Any]) -> Any:
        """The tree with None in the places of static leaves."""
        return self._filled(floating, [None] * len(self.leaves))

    def floating_of(self, tree: Any, role: str) -> list[Any]:
        """What a tree that is nested alike has in the places of the floating leaves."""
        leaves = self._nesting.leaves_of(tree, role)
        return [leaves[spot] for spot in self._spots]

    def _rebuilt(self, floating: Sequence[Any], statics: Sequence[Any], is_checked: bool) -> Any:
        self._refuse_ways_back()
        tree = self._filled(floating, statics)
        for instance in _with_post_init(tree, set(map(id, statics))):
            _derive_again(instance, is_checked)
        return tree

    def argument(self, arrays: Sequence[Array], passed: Callable[[Any], Any]) -> Any:
        """The tree as its function expects it, with `arrays`, and each static leaf `passed`."""
        floating = list(map(_with_class, arrays, self.floating))
        return self._rebuilt(floating, list(map(passed, self.leaves)), is_checked=True)

    def updated(self, values: Sequence[Value], deliver: Callable[[Value], Any]) -> Any:
        """The tree with other floating leaves, from which its dataclasses derive theirs again."""

        def derive(*tracked: Value) -> list[Value]:
            tree = self._rebuilt(list(map(wrap, tracked)), self.leaves, is_checked=False)
            return list(map(array_operand, Parameters(tree).floating))

        self._refuse_ways_back()
        if any(_with_post_init(self._tree, set(map(id, self.leaves)))):
            values = push_forward(derive, values, values)[0]  # Tangents show what is derived.
        return self._filled(list(map(deliver, values)), self.leaves)

    def _refuse_ways_back(self) -> None:
        """The function gets new objects, so what still reads the old ones loses its derivative."""
        if not (opened := self._nesting.opened):
            return
        originals = _Noting({*opened, *(id(x) for x in self.floating if isinstance(x, np.ndarray))})
        for leaf in self.leaves:
            if not (is_floating(leaf) or is_array(leaf)):
                reaches(leaf, lambda array: False, originals, limit=_SEARCHED)
            if originals.was_met:
                kind = type(next(iter(opened.values()))).__name__
                raise NotDifferentiableError(
                    f"the {kind} holds a {type(leaf).__name__} that reads its parameters by "
                    f"another way, on which their derivative would be lost. Make that "
                    f"{type(leaf).__name__} inside the function, or pass the parameters in a dict."
                )

    def refuse_unshared_writes(self, arrays: Sequence[Array], before: Sequence[Value]) -> None:
        """Each attribute has been given memory of its own, which a write could tell."""
        if not self._nesting.opened:
            return
        written = [array._value is not value for array, value in zip(arrays, before)]
        raws = [(x, flag) for x, flag in zip(self.floating, written) if isinstance(x, np.ndarray)]
        for (a, is_written), (b, _) in itertools.permutations(raws, 2) if any(written) else ():
            if is_written and np.shares_memory(a, b):
                raise NotDifferentiableError(
                    "the function writes to an attribute that shares its memory with another, so "
                    "they are no separate parameters. Pass the parameters in a dict, and the "
                    "object as a further argument."
                )
