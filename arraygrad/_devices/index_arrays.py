"""Indexing with integer arrays, in libraries that do so as NumPy does and in the others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arraygrad._devices.base import Backend


def array_key(
    shape: Sequence[int], indices: Sequence[Any], axis: int
) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """The NumPy-style key for `Backend.gather`, and the shape of what it selects.

    A 0-d index gets an axis, or libraries would read it as an integer: a wait, and a view.
    """
    if not indices[0].ndim:
        indices = [index[None] for index in indices]
    selected = (*shape[:axis], *indices[0].shape, *shape[axis + len(indices) :])
    return (*(slice(None),) * axis, *indices), selected


def gather_by_key(source: Any, indices: Sequence[Any], axis: int) -> Any:
    """`Backend.gather` for libraries that index as NumPy does."""
    picked = source[array_key(source.shape, indices, axis)[0]]
    return picked if indices[0].ndim else picked.squeeze(axis)


def index_error(index: int, axis: int, size: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")


def flat_positions(xp: Any, shape: Sequence[int], indices: Sequence[Any], axis: int) -> Any:
    """Where `indices` point if the axes that they index are merged, as a vector."""
    positions = 0
    for index, size in zip(indices, shape[axis:]):
        positions = positions * size + index % max(size, 1)
    return xp.reshape(positions, (math.prod(indices[0].shape),))


def _flatten(xp: Any, array: Any, indices: Sequence[Any], axis: int) -> tuple[Any, Any]:
    end = axis + len(indices)
    shape = (*array.shape[:axis], math.prod(array.shape[axis:end]), *array.shape[end:])
    return xp.reshape(array, shape), flat_positions(xp, array.shape, indices, axis)


def gather_by_take(xp: Any, source: Any, indices: Sequence[Any], axis: int) -> Any:
    """`Backend.gather` with nothing but the standard."""
    flat, positions = _flatten(xp, source, indices, axis)
    shape = (*source.shape[:axis], *indices[0].shape, *source.shape[axis + len(indices) :])
    return xp.reshape(xp.take(flat, positions, axis=axis), shape)


def scatter_by_sorting(
    backend: Backend, target: Any, indices: Sequence[Any], axis: int, value: Any, *, add: bool
) -> Any:
    """The standard cannot write through index arrays, so each slot looks up its value."""
    xp = backend.xp
    flat, positions = _flatten(xp, target, indices, axis)
    count = positions.shape[0]
    if not count:
        return target
    column = (-1,) + (1,) * (flat.ndim - axis - 1)
    order = xp.argsort(positions)
    positions = xp.take(positions, order)
    value = xp.reshape(value, (*flat.shape[:axis], count, *flat.shape[axis + 1 :]))
    value = xp.take(value, order, axis=axis)
    place = backend.placement(backend.device_of(positions))
    ranks = xp.arange(count, device=place)
    reach = 1
    while add and reach < count:  # Doubling sums each run of equal positions into its first.
        ahead = xp.clip(ranks + reach, max=count - 1)
        same = (xp.take(positions, ahead) == positions) & (ranks + reach < count)
        summed = value + xp.take(value, ahead, axis=axis)
        value = xp.where(xp.reshape(same, column), summed, value)
        reach *= 2
    slots = xp.arange(flat.shape[axis], dtype=positions.dtype, device=place)
    first = xp.clip(xp.searchsorted(positions, slots), max=count - 1)
    found = xp.take(value, first, axis=axis)
    hit = xp.reshape(xp.take(positions, first) == slots, column)
    merged = xp.where(hit, flat + found if add else found, flat)
    return backend.write_slice(target, (), xp.reshape(merged, target.shape))
