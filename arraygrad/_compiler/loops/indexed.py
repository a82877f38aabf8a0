"""The statements for reads and writes at indices that are known only at run time."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from arraygrad._compiler.fusion.expressions import Expr
from arraygrad._compiler.loops.building import Builder, write_into
from arraygrad._compiler.loops.frames import Frame, flat
from arraygrad._compiler.loops.ir import INDEX, Effect, Parts, View
from arraygrad._core.value import Shape
from arraygrad._devices.index_arrays import index_error
from arraygrad._graph.graph import Node
from arraygrad._ops.gathering import gathered_shape
from arraygrad._ops.windows import extent


@dataclass(frozen=True)
class OutOfRange:
    axis: int
    size: int

    def __call__(self, index: int) -> Exception:
        return index_error(index, self.axis, self.size)


def _position(build: Builder, index: Expr, axis: int, size: int) -> Expr:
    """`index`, checked, and counted from the end if it is negative."""
    e, index = build.e, build.e.cast(index, INDEX)
    fits = e("less", e.cast(e("add", index, size), np.dtype(np.uint64)), 2 * size)
    index = build.required(fits, index, OutOfRange(axis, size))
    return e("where", e("less", index, 0), e("add", index, size), index)


def _first_of_run(build: Builder, start: Expr, span: int, axis: int, size: int) -> Expr:
    e, start = build.e, build.e.cast(start, INDEX)
    for distance in span, -span:  # To the last position and back, checking each.
        start = e("add", start, distance)
        fits = e("less", e.cast(start, np.dtype(np.uint64)), size)
        start = build.required(fits, start, OutOfRange(axis, size))
    return start


def _window(build: Builder, node: Node, x: View, starts: Sequence[Parts]) -> View:
    e, key, moves = build.e, node.params["key"], node.params["moves"]
    x = x.indexed(key)
    shape, strides, terms = list(x.shape), list(x.strides), []
    for move, (start,) in reversed(list(zip(moves, starts))):
        axis, size = sum(type(p) is slice for p in key[: move.axis]), len(extent(key, move))
        if move.length is None:
            position = _position(build, build.load(start), move.axis, size)
            del shape[axis], strides[axis]
        else:
            span = move.step * (move.length - 1)
            position = _first_of_run(build, build.load(start), span, move.axis, size)
            shape[axis], strides[axis] = move.length, strides[axis] * move.step
        build.nest((), [Effect(None, position)])
        terms.append(e("multiply", position, x.strides[axis]))
    x = x.laid_out(shape, strides)
    return build.shifted(x, functools.reduce(functools.partial(e, "add"), terms)) if x.cells else x


def take_window(frame: Frame, node: Node, x: Parts, *starts: Parts) -> Parts:
    return tuple(_window(frame.build, node, view, starts) for view in x)


def write_window(frame: Frame, node: Node, x: Parts, *rest: Parts) -> Parts:
    value, *starts = frame.apart(rest, x)
    x = frame.writable(x, flat([value, *starts]))
    regions = [_window(frame.build, node, view, starts) for view in x]
    write_into(frame.build, regions, value, node.name == "add_to_window")
    return x


def _indexed(build: Builder, x: View, indices: Sequence[Parts], axis: int) -> Expr:
    """The element of `x` in a nest over what `gather` would return."""
    e, grid, end = build.e, indices[0][0].shape, axis + len(indices)
    space = gathered_shape(x.shape, flat(indices), axis)  # type: ignore[arg-type]
    terms = []
    for k, (index,) in enumerate(indices, axis):
        for _ in x.shape[end:]:
            index = index.with_axis(len(index.shape))
        position = _position(build, build.load(index, space), k, x.shape[k])
        terms.append(e("multiply", position, x.strides[k]))
    moved = functools.reduce(functools.partial(e, "add"), terms)
    strides = (*x.strides[:axis], *(0,) * len(grid), *x.strides[end:])
    return build.load(x.laid_out(space, strides), moved=moved)


def _check_indices(build: Builder, shape: Shape, indices: Sequence[Parts], axis: int) -> None:
    """Indices must be in range, even if nothing needs what they point to."""
    for k, (index,) in enumerate(indices, axis):
        build.nest(index.shape, [Effect(None, _position(build, build.load(index), k, shape[k]))])


def gather(frame: Frame, node: Node, x: Parts, *indices: Parts) -> Parts:
    build, axis = frame.build, node.params["axis"]
    _check_indices(build, x[0].shape, indices, axis)
    return build.computed(node.shape, [_indexed(build, view, indices, axis) for view in x])


def scatter(frame: Frame, node: Node, x: Parts, *rest: Parts) -> Parts:
    value, *indices = frame.apart(rest, x)
    x = frame.writable(x, flat([value, *indices]))
    build, axis = frame.build, node.params["axis"]
    space = gathered_shape(node.shape, node.operands[2:], axis)
    if 0 in space:
        _check_indices(build, node.shape, indices, axis)
    combine = None if node.name == "scatter" else "or" if node.dtype.kind == "b" else "add"
    for view, new in zip(x, value):
        effect = Effect(_indexed(build, view, indices, axis), build.load(new, space), combine)
        build.nest(space, [effect], in_order=True)
    return x


def last_occurrence(frame: Frame, node: Node, positions: Parts) -> Parts:
    build = frame.build
    place = _indexed(build, build.view((node.params["size"],), node.dtype), [positions], 0)
    (numbers,) = build.literal(np.arange(node.size, dtype=node.dtype))
    build.nest(node.shape, [Effect(place, build.load(numbers))], in_order=True)
    return build.computed(node.shape, [place])
