"""Calling a function that jit could not compile, with the conventions of one that it could."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from arraygrad._array.array import Array, borrow, unwrap
from arraygrad._array.handle import resolve
from arraygrad._array.operands import is_array
from arraygrad._concurrency import recovering
from arraygrad._core.value import Tracer
from arraygrad._follow import twins
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import Function
from arraygrad._transforms.following import call_on_tape


def plain(leaf: Any) -> Any:
    """A result for a caller who passed raw arrays."""
    is_constant = type(leaf) is Array and not isinstance(resolve(leaf)[0]._value, Tracer)
    return unwrap(leaf) if is_constant else leaf


def _is_foreign_array(leaf: Any) -> bool:
    return is_array(leaf) and not isinstance(leaf, Array | np.ndarray | np.generic)


def _contents(node: Any) -> Any:
    if hasattr(type(node), "__dataclass_fields__"):
        return getattr(node, "__dict__", ())
    return node if isinstance(node, dict | list | tuple) else ()


def _children(node: Any) -> list[Any]:
    contents = _contents(node)
    return list(contents.values() if isinstance(contents, dict) else contents)


def _counterparts(original: Any, rebuilt: Any) -> Iterator[tuple[Any, Any, list[Any]]]:
    """Each part of a tree, the part of its copy in that place, and that part's children."""
    yield original, rebuilt, _children(rebuilt)
    old, new = _contents(original), _contents(rebuilt)
    for key in old if isinstance(old, dict) else range(len(old)):
        yield from _counterparts(old[key], new[key])


@recovering
def call_eagerly(function: Function, args: Any, kwargs: Any, raw: bool) -> Any:
    leaves, structure = trees.flatten((args, kwargs))
    pairs = []
    if any(map(_is_foreign_array, leaves)):  # Traced, they could be written to.
        rebuilt = structure.unflatten([borrow(x) if _is_foreign_array(x) else x for x in leaves])
        pairs = list(_counterparts((args, kwargs), rebuilt))
        args, kwargs = rebuilt
    if twins.is_following() or not raw:
        result = call_on_tape(function, args, kwargs)
    else:
        result = function(*args, **kwargs)
    originals = {id(twin): original for original, twin, _ in pairs}

    def restored(item: Any) -> Any:
        return originals.get(id(item), plain(item) if raw else item)

    for original, twin, before in pairs:  # Pass on what the function did to its containers.
        after, target = _children(twin), _contents(original)
        if len(after) != len(before) or not all(map(operator.is_, after, before)):
            items = list(map(restored, after))
            target.clear()
            if isinstance(target, dict):
                target.update(zip(_contents(twin), items))
            else:
                target.extend(items)
    if raw and Array in map(type, trees.flatten(result)[0]):
        return trees.map_leaves(plain, result)
    return result
