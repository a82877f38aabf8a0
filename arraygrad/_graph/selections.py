"""Axes whose length only a run can tell, as that of ``x[mask]`` or ``x[:i]``.

A graph has fixed shapes, so such an axis keeps a *lane* for each element that might be selected,
and a mask says which lanes count. The others hold any numbers at all.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from arraygrad._core.value import Shape, Value, ValueLike, is_python_scalar
from arraygrad._devices import keys
from arraygrad._devices.lengths import UnknownLength
from arraygrad._graph.arithmetic import is_same
from arraygrad._graph.tracing import Traced
from arraygrad._ops import reductions
from arraygrad._ops.cumulative import cumulative_sum
from arraygrad._ops.elementwise import maximum, minimum, where
from arraygrad._ops.fitting import cast, full
from arraygrad._ops.gathering import gather
from arraygrad._ops.indexing import index
from arraygrad._ops.joining import concat
from arraygrad._ops.ordering import argsort
from arraygrad._ops.shapes import index_dtype, iota, reshaped


class Selection:
    """The lanes that count. With `start`, they are the `count` lanes from there on."""

    def __init__(
        self, mask: Traced, site: Hashable, start: ValueLike | None = None, count: Any = None
    ) -> None:
        self.mask, self.start, self.site = mask, start, site
        self.lanes = mask.shape[0]
        #: Any two are taken to be equal, and `moved` checks that where they meet.
        self.length: Any = UnknownLength(self, key=Selection)
        if count is not None:
            self.count = count
        mask.level.selections[mask.node] = self

    @staticmethod
    def interval(start: ValueLike, count: Traced, lanes: int, site: Hashable) -> Selection:
        positions: Any = iota(lanes, count.device)
        is_first = is_python_scalar(start) and not start
        mask = positions < count if is_first else (positions >= start) & (positions < count + start)
        return Selection(mask, site, start, count)

    @cached_property
    def _ones(self) -> Value:
        return cast(self.mask, index_dtype(self.mask.device))

    @cached_property
    def count(self) -> Any:
        return reductions.sum(self._ones, axes=(0,), keepdims=False)

    @cached_property
    def ranks(self) -> Value:
        """For each lane that counts, which element it holds."""
        if self.start is None:
            return cumulative_sum(self._ones, axis=0) - 1
        return iota(self.lanes, self.mask.device) - self.start

    def lanes_of(self, elements: Value) -> Value:
        """Where these elements are. For those that there are not, some lane."""
        lanes = elements if self.start is None else elements + self.start
        lanes = minimum(maximum(lanes, 0), self.lanes - 1)
        if self.start is not None:
            return lanes
        return gather(argsort(~self.mask, axis=0), lanes, axis=0, checked=True)

    def along(self, axis: int, ndim: int) -> Value:
        return reshaped(self.mask, (self.lanes, *(1,) * (ndim - axis - 1)))

    def moved(self, lanes: Value, axis: int, target: Selection) -> Value:
        """An array with these lanes along `axis`, rearranged into those of `target`."""
        if target is self or is_same(self.mask, target.mask):
            return lanes
        if not is_same(self.count, target.count):
            lanes.level.require(self.count == target.count)  # type: ignore[attr-defined]
        if self.start is None or target.start is None or not is_same(self.start, target.start):
            return gather(lanes, self.lanes_of(target.ranks), axis=axis, checked=True)
        if target.lanes <= self.lanes:
            return index(lanes, key=keys.along(lanes.shape, axis, slice(target.lanes)))
        shape = (*lanes.shape[:axis], target.lanes - self.lanes, *lanes.shape[axis + 1 :])
        return concat(lanes, full(shape, 0, lanes.dtype, self.mask.device), axis=axis)


def selection_of(length: Any) -> Selection | None:
    is_selected = type(length) is UnknownLength and type(length.source) is Selection
    return length.source if is_selected else None


def selections_in(shape: Shape) -> list[tuple[int, Selection]]:
    found = enumerate(map(selection_of, shape))
    return [(axis, selection) for axis, selection in found if selection is not None]


def padded_shape(shape: Shape) -> Shape:
    return tuple(n if type(n) is not UnknownLength else n.source.lanes for n in shape)


def lanes_in(x: Any) -> Any:
    """All the lanes of a value, as one of fixed shape."""
    return Traced(x.level, x.node, x.dynamic) if type(x) is Traced else x


def labelled(lanes: Any, shape: Shape) -> Traced:
    """The opposite of `lanes_in`."""
    assert lanes.shape == padded_shape(shape)
    result = Traced(lanes.level, lanes.node, True)
    result.shape = shape
    return result


def aligned(x: Any, shape: Shape) -> Any:
    """The lanes of `x`, where those of `shape` are. `x` broadcasts to that."""
    lanes, own = lanes_in(x), getattr(x, "shape", ())
    for axis, selection in selections_in(own):
        length: Any = shape[axis - len(own)]
        lanes = selection.moved(lanes, axis, length.source)
    return lanes


def filled(lanes: Value, shape: Shape, axes: Any, fill: Any) -> Value:
    """`lanes` of an array of `shape`, with `fill` in those along `axes` that do not count."""
    for axis, selection in selections_in(shape):
        if axis in axes:
            neutral = np.asarray(fill, lanes.dtype).item()
            lanes = where(selection.along(axis, len(shape)), lanes, neutral)
    return lanes
