"""Recording a derivative with no sub-graphs, so that each of its steps and constants shows."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import linearize
from arraygrad._core.pins import Pin
from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import Form
from arraygrad._core.value import Params, Value, computed, device_of, is_inexact
from arraygrad._graph.graph import Subgraph
from arraygrad._graph.replay import Replay
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._transforms.boundary import own_copy
from arraygrad._transforms.flat import Flat, zeros
from arraygrad._transforms.linear_maps import Deferring, LinearMap

_PURPOSE = "finding the pattern of a sparse derivative"


def _is_true(flag: Value) -> bool:
    return bool(computed(flag, _PURPOSE))


def _unrolled(bodies: Sequence[Subgraph], args: Sequence[Value]) -> Sequence[Value]:
    body = bodies[len(bodies) == 2 and not _is_true(args[0])]
    graph, loop = body.graph, body.repetition
    step = Replay(graph)
    if loop is None:
        return step(*args)
    constants, carry, xs = loop.split(args)
    count = int(computed(args[0], _PURPOSE)) if loop.counted else loop.length
    steps = itertools.count() if count is None else range(count)[:: -1 if loop.backwards else 1]
    rows = [list(map(zeros, graph.outputs[loop.carries :]))] * (loop.length or 0)
    for k in steps:
        if loop.conditional and not _is_true(carry[0]):
            break
        outputs = step(*constants, *carry, *(take_slice(x, 0, k) for x in xs))
        carry = outputs[: loop.carries]
        rows[k : k + 1] = [outputs[loop.carries :]]
    return [*carry, *(stack(*column, axis=0) for column in zip(*rows))]


class _Unrolling(Deferring):
    _is_inside = False

    def keep(self, value: Value) -> Value | Pin:
        # A graph writes in place to what it is done with, and announces nothing.
        return own_copy(value) if self._is_inside else super().keep(value)

    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        bodies = primitive.subgraphs(params) if primitive.traits.form is Form.BODY else ()
        if not bodies or (bodies[0].repetition and bodies[0].repetition.length == 0):
            return super().process(primitive, args, params)
        was_inside, self._is_inside = self._is_inside, True
        try:
            return tuple(_unrolled(bodies, args))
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
