"""Primitives on axes that are `selections`, written as primitives on their lanes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import Form
from arraygrad._core.value import PRIMITIVES, Params, Shape, Value, shape_of
from arraygrad._devices import keys
from arraygrad._devices.lengths import UnknownLength, has_unknown, needs_lengths
from arraygrad._graph.selections import (
    Selection,
    aligned,
    filled,
    labelled,
    lanes_in,
    padded_shape,
    selection_of,
    selections_in,
)
from arraygrad._graph.tracing import GraphLevel
from arraygrad._ops import gathering, indexing, masks, ordering, reductions, shapes
from arraygrad._ops.cumulative import cumulative_prod, cumulative_sum
from arraygrad._ops.elementwise import where
from arraygrad._ops.euclidean import euclidean_norm
from arraygrad._ops.fitting import expand, full
from arraygrad._ops.joining import concat


def is_padded(primitive: Primitive, args: Sequence[Any], params: Params) -> bool:
    return (
        primitive is masks.compress
        or any(has_unknown(shape_of(arg)) for arg in args)
        or has_unknown(params.get("shape", ()))
    )


def _padded_key(key: keys.Key) -> keys.Key:
    return tuple(
        slice(0, part.stop.source.lanes, 1)
        if isinstance(part, slice) and type(part.stop) is UnknownLength
        else part
        for part in key
    )


def _own_key(key: keys.Key, shape: Shape) -> keys.Key:
    """`key`, which was made for an equal shape, with the very lengths of `shape`."""
    sizes = iter(shape)
    pairs = ((part, None if part is None else next(sizes)) for part in key)
    return tuple(slice(0, n, 1) if type(n) is UnknownLength else part for part, n in pairs)


def _blocks(shape: Shape) -> list[int]:
    """How many elements lie between one selected axis and the next."""
    sizes = [1]
    for size in shape:
        if type(size) is UnknownLength:
            sizes.append(1)
        else:
            sizes[-1] *= size
    return sizes


class _Call:
    """One call of a primitive. Each rule gives the lanes of the result, and its shape."""

    def __init__(self, level: GraphLevel, primitive: Primitive, args: Any, params: Params) -> None:
        self.level, self.primitive, self.args = level, primitive, args
        self.params = {name: value for name, value in params.items() if name != "inplace"}

    def run(self, *args: Any, **changes: Any) -> Value:
        return self.level.process(self.primitive, args, self.params | changes)

    def inferred(self) -> Shape:
        return self.primitive.infer(*self.args, **self.params).shape

    def refuse(self) -> Any:
        raise needs_lengths(self.primitive.name)

    def elementwise(self) -> Any:
        shape = self.inferred()
        return self.run(*(aligned(arg, shape) for arg in self.args)), shape

    def with_shape(self) -> Any:
        shape = self.params["shape"]
        if any(type(n) is UnknownLength and selection_of(n) is None for n in shape):
            self.refuse()
        return self.run(*(aligned(x, shape) for x in self.args), shape=padded_shape(shape)), shape

    def reshape(self) -> Any:
        (x,), wanted = self.args, self.params["shape"]
        if (
            _blocks(x.shape) != _blocks(wanted)
            or len(selections_in(wanted)) < len(_blocks(wanted)) - 1
        ):
            self.refuse()
        own = (selection.length for _, selection in selections_in(x.shape))
        shape = tuple(next(own) if type(n) is UnknownLength else n for n in wanted)
        return self.run(lanes_in(x), shape=padded_shape(shape)), shape

    def lanewise(self) -> Any:
        """For one that leaves the selected axes alone."""
        x = self.args[0]
        if "axis" in self.params and self.primitive is not PRIMITIVES["stack"]:
            if any(selection_of(arg.shape[self.params["axis"]]) for arg in self.args):
                self.refuse()
        return self.run(*(aligned(arg, x.shape) for arg in self.args)), self.inferred()

    def sliced(self) -> Any:
        x, key = self.args[0], _own_key(self.params["key"], self.args[0].shape)
        region = keys.result_shape(key)
        values = [aligned(value, region) for value in self.args[1:]]
        return self.run(lanes_in(x), *values, key=_padded_key(key)), x.shape if values else region

    def reduction(self) -> Any:
        (x,), axes, expansion = self.args, self.params["axes"], self.primitive.traits.expansion
        combine = "add" if expansion is None else str(expansion.scalar)
        if combine in ("maximum", "minimum"):
            self._require_elements(axes)
        lanes = filled(lanes_in(x), x.shape, axes, reductions.identity_of(combine, x.dtype))
        return self.run(lanes), reductions.reduced_shape(x.shape, axes, self.params["keepdims"])

    def _require_elements(self, axes: Sequence[int]) -> None:
        for axis, selection in selections_in(self.args[0].shape):
            if axis in axes:
                self.level.require(selection.count > 0)

    def running(self) -> Any:
        (x,), start = self.args, int(self.primitive is cumulative_prod)
        return self.run(filled(lanes_in(x), x.shape, [self.params["axis"]], start)), x.shape

    def position(self) -> Any:
        (x,), axis = self.args, self.params["axis"]
        if (selection := selection_of(x.shape[axis])) is None or x.dtype.kind == "c":
            return self.lanewise()
        self._require_elements([axis])
        worst = reductions.identity_of(
            "maximum" if self.primitive is ordering.argmax else "minimum", x.dtype
        )
        lanes = self.run(filled(lanes_in(x), x.shape, [axis], worst))
        rank = gathering.gather(selection.ranks, lanes, axis=0, checked=True)
        return where(rank < 0, 0, rank), (*x.shape[:axis], *x.shape[axis + 1 :])

    def product(self) -> Any:
        (a, b), shape = self.args, self.inferred()
        left, right = (*shape[:-1], a.shape[-1]), (*shape[:-2], a.shape[-1], shape[-1])
        lanes = filled(aligned(a, left), left, [len(left) - 1], 0)
        return self.run(lanes, filled(aligned(b, right), right, [len(right) - 2], 0)), shape

    def _selection(self, mask: Any) -> Selection:
        known = mask.level.selections.get(mask.node)
        if known is not None and not has_unknown(mask.shape):
            return known
        lanes = filled(lanes_in(mask), mask.shape, [0], False)
        return Selection(lanes, self.level.liberties[-1])  # type: ignore[arg-type]

    def _under_mask(self, shape: Shape, length: Any) -> Shape:
        axis = self.params["axis"]
        return (*shape[:axis], length, *shape[axis + 1 :])

    def compress(self) -> Any:
        x, mask = self.args
        lanes = self.level.lift(aligned(x, self._under_mask(x.shape, mask.shape[0])))
        return lanes, self._under_mask(x.shape, self._selection(mask).length)

    def decompress(self) -> Any:
        x, mask = self.args
        shape = self._under_mask(x.shape, self._selection(mask).length)
        lanes = filled(aligned(x, shape), shape, [self.params["axis"]], 0)
        return lanes, self._under_mask(shape, mask.shape[0])

    def _index_lanes(self, indices: Sequence[Any]) -> list[Value]:
        """The lanes that `indices` choose. An index that does not count chooses the first."""
        sizes, grid, found = self.args[0].shape[self.params["axis"] :], indices[0].shape, []
        for size, given in zip(sizes, indices):
            lanes, everywhere = aligned(given, grid), range(len(grid))
            if (selection := selection_of(size)) is not None:
                lanes = where(lanes < 0, lanes + selection.count, lanes)
                is_inside = filled((lanes >= 0) & (lanes < selection.count), grid, everywhere, True)
                self.level.require(reductions.all(is_inside, axes=(*everywhere,), keepdims=False))
                lanes = selection.lanes_of(lanes)
            found.append(filled(lanes, grid, everywhere, 0))
        return found

    def gather(self) -> Any:
        x, *indices = self.args
        return self.run(lanes_in(x), *self._index_lanes(indices)), self.inferred()

    def scatter(self) -> Any:
        (x, value, *indices), axis = self.args, self.params["axis"]
        lanes, chosen = lanes_in(x), self._index_lanes(indices)
        region, grid = gathering.gathered_shape(x.shape, indices, axis), indices[0].shape
        values = expand(aligned(value, region), padded_shape(region))
        if self.primitive is gathering.scatter_add or not has_unknown(grid):
            values = filled(values, region, range(axis, axis + len(grid)), 0)
            return self.run(lanes, values, *chosen), x.shape
        # Writes that do not count go to one more row, which is then dropped.
        size, device = lanes.shape[axis], grid[selections_in(grid)[0][0]].source.mask.device
        spare = full(self._under_mask(lanes.shape, 1), 0, lanes.dtype, device)
        counts = (selection.along(k, len(grid)) for k, selection in selections_in(grid))
        is_inside = (chosen[0] >= -size) & (chosen[0] < size)
        self.level.require(reductions.all(is_inside, axes=(*range(len(grid)),), keepdims=False))
        first = where(chosen[0] < 0, chosen[0] + size, chosen[0])
        first = where(functools.reduce(operator.and_, counts), first, size)
        written = self.run(concat(lanes, spare, axis=axis), values, first, *chosen[1:])
        return indexing.take_slice(written, axis, slice(size)), x.shape


_BY_FORM: dict[Form, Callable[[_Call], Any]] = {
    Form.ELEMENTWISE: _Call.elementwise,
    Form.CAST: _Call.elementwise,
    Form.FILL: _Call.with_shape,
    Form.UPDATE: _Call.sliced,
    Form.JOIN: _Call.lanewise,
    Form.REDUCTION: _Call.reduction,
}
#: A primitive with no rule here makes the trace start again with a fixed length.
_BY_PRIMITIVE: dict[Primitive, Callable[[_Call], Any]] = {
    **dict.fromkeys([shapes.copy, shapes.permute, shapes.transfer, ordering.sort], _Call.lanewise),
    **dict.fromkeys([ordering.argmax, ordering.argmin], _Call.position),
    **dict.fromkeys([cumulative_sum, cumulative_prod], _Call.running),
    **dict.fromkeys([gathering.scatter, gathering.scatter_add], _Call.scatter),
    shapes.broadcast_to: _Call.with_shape,
    shapes.reshape: _Call.reshape,
    indexing.index: _Call.sliced,
    gathering.gather: _Call.gather,
    masks.compress: _Call.compress,
    masks.decompress: _Call.decompress,
    euclidean_norm: _Call.reduction,
    PRIMITIVES["matmul"]: _Call.product,
}


def process(level: GraphLevel, primitive: Primitive, args: Sequence[Any], params: Params) -> Value:
    for arg in args:
        for _, selection in selections_in(shape_of(arg)):
            level.liberties.append(selection.site)  # The latest is the first to be blamed.
    rule = _BY_PRIMITIVE.get(primitive) or _BY_FORM.get(primitive.traits.form, _Call.refuse)
    lanes, shape = rule(_Call(level, primitive, args, params))
    return labelled(lanes, shape) if has_unknown(shape) else lanes
