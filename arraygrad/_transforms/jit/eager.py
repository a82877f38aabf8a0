"""Calling a function that jit could not compile, with the conventions of one that it could."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from arraygrad._array.array import Array, borrow, unwrap
from arraygrad._array.handle import peek
from arraygrad._array.operands import is_array
from arraygrad._core.value import Tracer
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import Function


def plain(leaf: Any) -> Any:
    """A result for a caller who passed raw arrays."""
    return unwrap(leaf) if type(leaf) is Array and not isinstance(peek(leaf), Tracer) else leaf


def _is_foreign_array(leaf: Any) -> bool:
    return is_array(leaf) and not isinstance(leaf, Array | np.ndarray | np.generic)


def _contents(node: Any) -> Any:
    if hasattr(type(node), "__dataclass_fields__"):
        return getattr(node, "__dict__", ())
    return node if isinstance(node, dict | list | tuple) else ()


def _children(node: Any) -> list[Any]:
    contents = _contents(node)
    return list(contents.values() if isinstance(contents, dict) else contents)


def _twins(original: Any, rebuilt: Any) -> Iterator[tuple[Any, Any, list[Any]]]:
    """Each part of a tree, the part of its copy in that place, and that part's children."""
    yield original, rebuilt, _children(rebuilt)
    old, new = _contents(original), _contents(rebuilt)
    for key in old if isinstance(old, dict) else range(len(old)):
        yield from _twins(old[key], new[key])


def call_eagerly(function: Function, args: Any, kwargs: Any, raw: bool) -> Any:
    leaves, structure = trees.flatten((args, kwargs))
    twins = []
    if any(map(_is_foreign_array, leaves)):  # Traced, they could be written to.
        rebuilt = structure.unflatten([borrow(x) if _is_foreign_array(x) else x for x in leaves])
        twins = list(_twins((args, kwargs), rebuilt))
        args, kwargs = rebuilt
    result = function(*args, **kwargs)
    originals = {id(twin): original for original, twin, _ in twins}

    def restored(item: Any) -> Any:
        return originals.get(id(item), plain(item) if raw else item)

    for original, twin, before in twins:  # Pass on what the function did to its containers.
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
