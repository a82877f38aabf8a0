"""Arguments that share memory. It matters only once a function writes to one of them."""

import collections
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._array.geometry import path_between
from arraygrad._array.handle import View, locate, may_overlap
from arraygrad._array.steps import Path, Strided, is_indexed
from arraygrad._core.value import Value, unbox
from arraygrad._devices.addresses import has_addresses, is_cupy_array, outline
from arraygrad._devices.numpy_backend import memory_owner

#: For each source, the position of the root that it is a view of, and the path from there.
Aliases = list[tuple[int, Path]]


def _root(source: Any) -> Any:
    return locate(source)[0] if type(source) is Array else source


def _memory(source: Any, value: Value) -> int:
    return id(memory_owner(raw) if has_addresses(raw := unbox(value)) else _root(source))


def _share(x: Value, y: Value) -> bool:
    """Whether two values on one block of memory, or of one root, have elements in common."""
    if has_addresses(unbox(x)) and has_addresses(unbox(y)):
        return may_overlap(x, y) and np.shares_memory(outline(unbox(x)), outline(unbox(y)))
    return True


def written_aliases(
    written: Sequence[int], sources: Sequence[Any], values: Sequence[Value]
) -> set[int]:
    """The sources that share memory with another, where one of the two is written."""
    memories = list(map(_memory, sources, values))
    if len(set(memories)) == len(memories):
        return set()
    groups = collections.defaultdict(list)
    for position, memory in enumerate(memories):
        groups[memory].append(position)
    pairs = ((i, k) for i in written for k in groups[memories[i]] if i != k)
    return {n for i, k in pairs if _share(values[i], values[k]) for n in (i, k)}


def _as_part_of_memory(value: Any) -> tuple[Any, Hashable, Path] | None:
    owner = memory_owner(value)
    if is_cupy_array(value):
        path = path_between(owner, value)
        return None if path is None else (owner, id(owner), path)
    size = value.itemsize
    offset = value.__array_interface__["data"][0] - owner.__array_interface__["data"][0]
    if owner.dtype != value.dtype or not owner.flags.forc:
        return None
    if any(bytes_ % size for bytes_ in (offset, *value.strides)):
        return None
    step = Strided(offset // size, tuple(s // size for s in value.strides), value.shape)
    return owner.ravel(order="K"), id(owner), (step,)


def common_roots(
    aliased: set[int], sources: Sequence[Any], values: Sequence[Value]
) -> tuple[list[Any], Aliases] | None:
    """Arrays that share no memory, and each source as a view of one; None if there are none."""
    roots: list[Any] = []
    positions: dict[Hashable, int] = {}
    aliases: Aliases = []
    for position, (source, value) in enumerate(zip(sources, values)):
        part: Any = (source, ("alone", position), ())
        if position in aliased and has_addresses(unbox(value)):
            part = _as_part_of_memory(unbox(value))
        elif position in aliased and type(source) is Array:
            root, path = locate(source)
            part = None if is_indexed(path) else (root, id(root), path)
        if part is None:
            return None
        if positions.setdefault(part[1], len(roots)) == len(roots):
            roots.append(part[0])
        aliases.append((positions[part[1]], part[2]))
    return roots, aliases


def follow(root: Array, path: Path) -> Array:
    if not path:
        return root
    base, prefix = locate(root)
    return Array._of(None, View(base, (*prefix, *path)))
