"""The statements for each kind of operation. A rule returns None where it does not apply."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arraygrad._compiler.fusion.expressions import Expr, combiner, identity_of, loop_dtypes
from arraygrad._compiler.loops import elements
from arraygrad._compiler.loops.building import Builder, filled
from arraygrad._compiler.loops.frames import Frame, flat
from arraygrad._compiler.loops.ir import INDEX, Effect, Parts, Product, View
from arraygrad._core.traits import Form
from arraygrad._core.value import Shape, to_host
from arraygrad._devices.base import index_error
from arraygrad._graph.graph import LITERAL, Node
from arraygrad._ops.indexing import gathered_shape
from arraygrad._ops.joining import piece_key
from arraygrad._ops.reductions import reduced_shape
from arraygrad._ops.windows import extent

#: A constant matrix of up to this many elements is worth a transposed copy.
_TRANSPOSED_SIZE = 1 << 16


@dataclass(frozen=True)
class OutOfRange:
    axis: int
    size: int

    def __call__(self, index: int) -> Exception:
        return index_error(index, self.axis, self.size)


def _pure(rule: Callable[..., Parts | None]) -> Callable[..., Parts | None]:
    """A rule that only reads, and cannot fail. It gets the builder in place of the frame."""

    def hoisting(frame: Frame, node: Node, *operands: Any) -> Parts | None:
        with frame.build.hoisted(flat(operands)):
            return rule(frame.build, node, *operands)

    return hoisting


def _each_part(rule: Callable[[Builder, Node, View], View]) -> Callable[..., Parts | None]:
    return _pure(lambda build, node, x: tuple(rule(build, node, view) for view in x))


def _reshape(build: Builder, node: Node, x: View) -> View:
    found = x.reshaped(node.shape) or build.copied(x).reshaped(node.shape)
    assert found is not None
    return found


def _loads(build: Builder, x: Parts, space: Shape) -> list[Expr]:
    return [build.load(view, space) for view in x]


def _cast(build: Builder, node: Node, x: Parts) -> Parts:
    values = elements.converted(build.e, _loads(build, x, node.shape), node.dtype)
    return build.computed(node.shape, values)


def _elementwise(build: Builder, node: Node, *operands: Any) -> Parts | None:
    if (formula := elements.formula_for(node)) is None:
        return None
    args = [
        elements.converted(build.e, _loads(build, x, node.shape), dtype)
        if type(x) is tuple
        else elements.number(build.e, x, dtype)
        for x, dtype in zip(operands, loop_dtypes(node))
    ]
    return build.computed(node.shape, formula(build.e, *args))


def _reduce(build: Builder, out: View, space: Shape, value: Expr, combine: str) -> None:
    """`out` has all the axes of `space`, with length 1 for those that go."""
    if out.dtype.kind == "b":
        combine = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}.get(
            combine, combine
        )
    build.store(out, build.e.constant(identity_of(combine, out.dtype), out.dtype))
    build.nest(space, [Effect(build.load(out, space), value, combine)])


def _reduction(build: Builder, node: Node, x: Parts) -> Parts | None:
    if node.dtype != node.operands[0].dtype or (len(x) == 2 and node.name != "sum"):
        return None
    result, space = build.array(node), x[0].shape
    for out, view in zip(result, x):
        kept = out.reshaped(reduced_shape(space, node.params["axes"], True))
        assert kept is not None
        _reduce(build, kept, space, build.load(view), combiner(node))
    return result


def _join(build: Builder, node: Node, *pieces: Parts) -> Parts:
    result = build.array(node)
    for position, piece in enumerate(pieces):
        key = piece_key(position, piece[0].shape, node.params)
        for out, view in zip(result, piece):
            build.copy(out.indexed(key), view)
    return result


def _write(build: Builder, regions: Sequence[View], value: Parts, adds: bool) -> None:
    for region, view in zip(regions, value):
        new = build.load(view, region.shape)
        build.store(region, build.e("add", build.load(region), new) if adds else new)


def _update(frame: Frame, node: Node, x: Parts, value: Parts) -> Parts:
    (value,) = frame.apart([value], x)
    x = frame.writable(x, value)
    regions = [view.indexed(node.params["key"]) for view in x]
    _write(frame.build, regions, value, node.name == "accumulate")
    return x


# Indices that are known only at run time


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


def _take_window(frame: Frame, node: Node, x: Parts, *starts: Parts) -> Parts:
    return tuple(_window(frame.build, node, view, starts) for view in x)


def _write_window(frame: Frame, node: Node, x: Parts, *rest: Parts) -> Parts:
    value, *starts = frame.apart(rest, x)
    x = frame.writable(x, flat([value, *starts]))
    regions = [_window(frame.build, node, view, starts) for view in x]
    _write(frame.build, regions, value, node.name == "add_to_window")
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


def _gather(frame: Frame, node: Node, x: Parts, *indices: Parts) -> Parts:
    build, axis = frame.build, node.params["axis"]
    _check_indices(build, x[0].shape, indices, axis)
    return build.computed(node.shape, [_indexed(build, view, indices, axis) for view in x])


def _scatter(frame: Frame, node: Node, x: Parts, *rest: Parts) -> Parts:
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


def _last_occurrence(frame: Frame, node: Node, positions: Parts) -> Parts:
    build = frame.build
    place = _indexed(build, build.view((node.params["size"],), node.dtype), [positions], 0)
    (numbers,) = build.literal(np.arange(node.size, dtype=node.dtype))
    build.nest(node.shape, [Effect(place, build.load(numbers))], in_order=True)
    return build.computed(node.shape, [place])


def _refuse_if(frame: Frame, node: Node, x: Parts, failed: Parts) -> Parts:
    build, e = frame.build, frame.build.e
    holds = e("not", build.load(failed[0]))
    check = build.required(holds, e.constant(0, INDEX), node.params["error"])
    build.nest(failed[0].shape, [Effect(None, check)])
    return x


# Matrix products


def _has_rows(view: View) -> bool:
    return view.cells is not None and view.strides[-1] == 1


def _product_as_sum(build: Builder, out: View, a: View, b: View, guarded: bool, sign: int) -> None:
    e, last = build.e, len(out.shape)
    space = (*a.shape, b.shape[-1])
    factors = build.load(a.with_axis(last), space), build.load(b.with_axis(last - 2), space)
    term = e("multiply", *factors)
    term = e.make("discard", term.dtype, (term, *factors)) if guarded else term
    term = e("negative", term) if sign < 0 else term
    if a.shape[-1] == 1:
        build.store(out, e("add", build.load(out), term) if sign else term)
    elif sign:
        build.nest(space, [Effect(build.load(out.with_axis(last - 1), space), term, "add")])
    else:
        _reduce(build, out.with_axis(last - 1), space, term, "add")


def _product(build: Builder, out: View, a: View, b: View, guarded: bool, sign: int) -> None:
    if out.shape[-1] == 1:
        out, a, b = out.transposed(), b.transposed(), a.transposed()
    (m, k), n = a.shape[-2:], b.shape[-1]
    is_steady = build.depth_for([b]) < build.depth and b.size <= _TRANSPOSED_SIZE
    if min(k, n) == 1 or not (_has_rows(b) or is_steady or m > 1) or a.cells is None:
        _product_as_sum(build, out, a, b, guarded, sign)
        return
    if not _has_rows(b):
        with build.hoisted([b]):
            own = tuple(size if stride else 1 for size, stride in zip(b.shape[:-2], b.strides))
            b = build.copied(b._replace(shape=(*own, k, n))).expanded(b.shape)
    build.append(Product(out, a, b, guarded, sign))


def _matmul(build: Builder, node: Node, a: Parts, b: Parts) -> Parts | None:
    if node.dtype.kind not in "fc":
        return None
    result, batch = build.array(node), node.shape[:-2]
    a, b = (tuple(view.expanded((*batch, *view.shape[-2:])) for view in x) for x in (a, b))
    terms = [(0, 0, 0, 0), (0, 1, 1, -1), (1, 0, 1, 0), (1, 1, 0, 1)]
    for part, left, right, sign in terms if len(a) == 2 else terms[:1]:
        _product(build, result[part], a[left], b[right], any(node.params["guards"]), sign)
    return result


#: By the name of a node, or else by its form.
RULES: dict[Form | str, Callable[..., Parts | None]] = {
    LITERAL: lambda frame, node: frame.build.literal(to_host(node.params["value"], "jit")),
    "full": lambda frame, node: filled(node.shape, node.params["fill"], node.dtype),
    "transfer": lambda frame, node, x: x,
    "index": _each_part(lambda build, node, x: x.indexed(node.params["key"])),
    "permute": _each_part(lambda build, node, x: x.permuted(node.params["axes"])),
    "broadcast_to": _each_part(lambda build, node, x: x.expanded(node.shape)),
    "reshape": _each_part(_reshape),
    Form.CAST: _pure(_cast),
    Form.ELEMENTWISE: _pure(_elementwise),
    Form.REDUCTION: _pure(_reduction),
    Form.JOIN: _pure(_join),
    Form.UPDATE: _update,
    "matmul": _pure(_matmul),
    "take_window": _take_window,
    "put_window": _write_window,
    "add_to_window": _write_window,
    "gather": _gather,
    "scatter": _scatter,
    "scatter_add": _scatter,
    "last_occurrence": _last_occurrence,
    "refuse_if": _refuse_if,
}
