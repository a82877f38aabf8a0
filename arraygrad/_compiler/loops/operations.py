"""The statements for each kind of operation. A rule returns None where it does not apply."""

from collections.abc import Callable
from typing import Any

from arraygrad._compiler.fusion.expressions import Expr, combiner, loop_dtypes
from arraygrad._compiler.loops import elements
from arraygrad._compiler.loops.building import Builder, filled, reduce_into, write_into
from arraygrad._compiler.loops.frames import Frame, flat
from arraygrad._compiler.loops.indexed import (
    gather,
    last_occurrence,
    scatter,
    take_window,
    write_window,
)
from arraygrad._compiler.loops.ir import INDEX, Effect, Parts, View
from arraygrad._compiler.loops.products import matmul
from arraygrad._core.traits import Form
from arraygrad._core.value import Shape, to_host
from arraygrad._graph.graph import LITERAL, Node
from arraygrad._ops.joining import piece_key
from arraygrad._ops.reductions import reduced_shape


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


def _reduction(build: Builder, node: Node, x: Parts) -> Parts | None:
    if node.dtype != node.operands[0].dtype or (len(x) == 2 and node.name != "sum"):
        return None
    result, space = build.array(node), x[0].shape
    for out, view in zip(result, x):
        kept = out.reshaped(reduced_shape(space, node.params["axes"], True))
        assert kept is not None
        reduce_into(build, kept, space, build.load(view), combiner(node))
    return result


def _join(build: Builder, node: Node, *pieces: Parts) -> Parts:
    result = build.array(node)
    for position, piece in enumerate(pieces):
        key = piece_key(position, piece[0].shape, node.params)
        for out, view in zip(result, piece):
            build.copy(out.indexed(key), view)
    return result


def _update(frame: Frame, node: Node, x: Parts, value: Parts) -> Parts:
    (value,) = frame.apart([value], x)
    x = frame.writable(x, value)
    regions = [view.indexed(node.params["key"]) for view in x]
    write_into(frame.build, regions, value, node.name == "accumulate")
    return x


def _refuse_if(frame: Frame, node: Node, x: Parts, failed: Parts) -> Parts:
    build, e = frame.build, frame.build.e
    holds = e("not", build.load(failed[0]))
    check = build.required(holds, e.constant(0, INDEX), node.params["error"])
    build.nest(failed[0].shape, [Effect(None, check)])
    return x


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
    "matmul": _pure(matmul),
    "take_window": take_window,
    "put_window": write_window,
    "add_to_window": write_window,
    "gather": gather,
    "scatter": scatter,
    "scatter_add": scatter,
    "last_occurrence": last_occurrence,
    "refuse_if": _refuse_if,
}
