"""Recording a derivative with no sub-graphs, so that each of its steps and constants shows."""

from collections.abc import Callable, Sequence
from typing import Any

from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import linearize
from arraygrad._core.pins import Pin
from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import Form
from arraygrad._core.value import Params, Value, device_of, is_inexact
from arraygrad._graph.graph import Subgraph
from arraygrad._graph.replay import Replay
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._transforms.boundary import own_copy
from arraygrad._transforms.flat import Flat
from arraygrad._transforms.linear_maps import Deferring, LinearMap


def _unrolled(body: Subgraph, args: Sequence[Value]) -> Sequence[Value]:
    step, loop = Replay(body.graph), body.repetition
    if loop is None:
        return step(*args)
    sliced = loop.constants + loop.carries
    carry, rows = args[loop.constants : sliced], {}
    for k in range(loop.length)[:: -1 if loop.backwards else 1]:
        outputs = step(
            *args[: loop.constants], *carry, *(take_slice(x, 0, k) for x in args[sliced:])
        )
        carry, rows[k] = outputs[: loop.carries], outputs[loop.carries :]
    return [*carry, *(stack(*column, axis=0) for column in zip(*map(rows.get, sorted(rows))))]


class _Unrolling(Deferring):
    _is_inside = False

    def keep(self, value: Value) -> Value | Pin:
        # A graph writes in place to what it is done with, and announces nothing.
        return own_copy(value) if self._is_inside else super().keep(value)

    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        bodies = primitive.subgraphs(params) if primitive.traits.form is Form.BODY else ()
        if len(bodies) != 1 or not bodies[0].takes_operands:
            return super().process(primitive, args, params)
        was_inside, self._is_inside = self._is_inside, True
        try:
            return tuple(_unrolled(bodies[0], args))
        finally:
            self._is_inside = was_inside


def pushforward(
    function: Flat, primals: Sequence[Value], count: Callable[[], int | None]
) -> tuple[list[Value], LinearMap]:
    """The outputs of `function`, and the derivative of the first ``count()`` of them."""
    with _Unrolling("jacobian") as level:
        tangents = [level.source(primal, device_of(primal)) for primal in primals]
        outputs, slopes = push_forward(function, primals, tangents, "jacobian")
        return level.settled(outputs), level.linear_map(slopes[: count()])


def pullback(
    function: Flat, primals: Sequence[Value], count: Callable[[], int | None]
) -> tuple[list[Value], LinearMap]:
    """As `pushforward`, with the transpose of that derivative."""
    outputs, pull = linearize(function, primals, "jacobian")
    with _Unrolling("jacobian") as level:
        seeds = [level.source(out, device_of(out)) for out in outputs[: count()]]
        return outputs, level.linear_map(pull([s if is_inexact(s) else None for s in seeds]))
