"""A loop as one node of a graph, whose derivatives and batches are loops again."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.profile import count_recomputed, hold
from arraygrad._autograd.reverse import linearize
from arraygrad._autograd.segments.schedule import in_reverse
from arraygrad._autograd.tape import safe_to_save
from arraygrad._compiler.program import Program
from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import ARRAY_FUNCTION, Effect, Form, Linearity, Traits
from arraygrad._core.value import Params, Slopes, Spec, Value, ValueLike
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import Graph, Node, Repetition, Subgraph
from arraygrad._graph.tracing import trace_values
from arraygrad._ops.batch_axes import batch_size
from arraygrad._ops.fitting import expand, optional_total
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.shapes import move_axis
from arraygrad._transforms.flat import filled, picked, present, replaced, zeros
from arraygrad._transforms.loops.draws import drawn_ahead, is_drawn_per_example
from arraygrad._transforms.staging import is_plain

_LOOP = ARRAY_FUNCTION.but(linear=Linearity.OF_RULES, form=Form.BODY)


@dataclass(frozen=True, eq=False, repr=False)
class Loop:
    """`body` maps constants, carries and slices to the next carries and the slices of results."""

    body: Program
    constants: int
    carries: int
    length: int
    backwards: bool = False
    checkpoints: int | None = None

    def __repr__(self) -> str:
        return f"{self.length} steps of {len(self.body.graph.nodes)} operations"

    def __call__(self, *args: Value) -> Sequence[Value]:
        """The last carries and the stacked results, for constants, carries and stacked inputs."""
        primitive = _drawing_scan if self.body.impure else _scan if self._lowers else _host_scan
        return primitive(*args, loop=self)

    @cached_property
    def _lowers(self) -> bool:
        """Whether another compiler can run the loop: there the body cannot call out or raise."""
        graph = self.body.graph
        if len({node.device for node in graph.outputs}) > 1:
            return False
        return not any(
            node.primitive.foreign
            or (node.checks_indices_from is not None and node.device is not CPU)
            for node in graph.nodes
            if node.primitive
        )

    @property
    def subgraph(self) -> Subgraph:
        repetition = Repetition(self.constants, self.carries, self.length, self.backwards)
        return Subgraph(self.body.graph, repetition)

    def split(self, args: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        middle = self.constants + self.carries
        return (
            list(args[: self.constants]),
            list(args[self.constants : middle]),
            list(args[middle:]),
        )

    def derived(
        self, function: Callable[..., Sequence[Value]], like: Sequence[Node], **changes: Any
    ) -> Loop:
        return dataclasses.replace(self, body=Program(trace_values(function, like)), **changes)

    def step_at(self, count: int) -> int:
        return self.length - 1 - count if self.backwards else count

    def reached(self, given: Sequence[int]) -> tuple[list[int], list[int]]:
        """The inputs and outputs of the body that derivatives of the inputs `given` reach."""
        graph, feedback = self.body.graph, self.subgraph.feedback
        reached = graph.reach(given, feedback=feedback)
        inputs = [k for k, node in enumerate(graph.inputs) if node in reached]
        outputs = {k for k, node in enumerate(graph.outputs) if node in reached}
        return inputs, sorted(outputs.union(k for k, start in feedback if start in inputs))


def _slices(stacks: Sequence[Value], step: int) -> list[Value]:
    return [x[step] if type(x) is np.ndarray else take_slice(x, 0, step) for x in stacks]


class _Results:
    """The results of each step, collected in place on the host."""

    def __init__(self, loop: Loop) -> None:
        self._columns: list[Any] = [
            np.empty((loop.length, *node.shape), node.dtype)
            if node.device is CPU
            else [None] * loop.length
            for node in loop.body.graph.outputs[loop.carries :]
        ]

    def put(self, step: int, values: Sequence[Value]) -> None:
        for column, value in zip(self._columns, values):
            column[step] = value

    def stacks(self) -> list[Value]:
        return [stack(*c, axis=0) if type(c) is list else c for c in self._columns]


def _run(*args: Value, loop: Loop) -> tuple[Value, ...]:
    constants, carry, xs = loop.split(args)
    run, results, count = loop.body.run, _Results(loop), loop.carries
    for step in map(loop.step_at, range(loop.length)):
        outputs = run(*constants, *carry, *_slices(xs, step))
        carry = list(outputs[:count])
        results.put(step, outputs[count:])
    return (*carry, *results.stacks())


def _infer(*args: Value, loop: Loop, **params: Any) -> tuple[Spec, ...]:
    return tuple(
        Spec(node.shape if k < loop.carries else (loop.length, *node.shape), node.dtype)
        for k, node in enumerate(loop.body.graph.outputs)
    )


def _with_history(loop: Loop) -> Loop:
    """The loop that also returns the carries before each step, after its other results."""
    graph = loop.body.graph
    outputs = [*graph.outputs, *loop.split(graph.inputs)[1]]
    return dataclasses.replace(loop, body=Program(Graph(graph.inputs, graph.nodes, outputs)))


def _adjoint(loop: Loop, active: Sequence[int], seeded: Sequence[int]) -> Loop:
    """The loop for the cotangents of the `active` inputs, given those of the `seeded` outputs.

    It carries the cotangents of the active constants and carries. Its slices are the carries and
    slices of `loop`, then the cotangents of that one's results.
    """
    graph, body = loop.body.graph, loop.body
    summed = sum(k < loop.constants for k in active)
    carried = sum(k < loop.constants + loop.carries for k in active)
    start, end = loop.constants + carried, carried + len(graph.inputs)

    def step(*values: Value) -> list[Value]:
        inputs = [*values[: loop.constants], *values[start:end]]
        sums = values[loop.constants : loop.constants + summed]
        seeds = [*values[loop.constants + summed : start], *values[end:]]
        pullback = linearize(
            lambda *tracked: body.replay(*replaced(inputs, active, tracked)), picked(inputs, active)
        )[1]
        found = pullback(replaced([None] * len(graph.outputs), seeded, seeds), retain=False)
        found[:summed] = map(optional_total, zip(sums, found))
        return filled(found, picked(graph.inputs, active))

    like = [
        *graph.inputs[: loop.constants],
        *picked(graph.inputs, active[:carried]),
        *graph.inputs[loop.constants :],
        *picked(graph.outputs, seeded[carried - summed :]),
    ]
    return loop.derived(step, like, carries=carried, backwards=not loop.backwards)


class _OfLoop(Primitive):
    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        return self.numpy(*args, **params)

    def result_devices(self, device: Device, count: int, params: Params) -> Sequence[Device]:
        return [node.device for node in params["loop"].body.graph.outputs]


class _Rolled(_OfLoop):
    has_own_rules = True

    def __init__(self, name: str, traits: Traits) -> None:
        super().__init__(name, _run, infer=_infer, traits=traits, multiple=True)

    def subgraphs(self, params: Params) -> Sequence[Subgraph]:
        return [params["loop"].subgraph]

    def __call__(self, *args: ValueLike, **params: Any) -> Any:
        loop = params["loop"]
        if self.impure and (not all(map(is_plain, args)) or is_drawn_per_example(loop.body.graph)):
            graph, draws = drawn_ahead(loop.body.graph, loop.length)
            return dataclasses.replace(loop, body=Program(graph))(*args, *draws)
        if (trace := current_trace()) is not None and all(map(is_plain, args)):
            return trace.process(self, args, params)
        return super().__call__(*args, **params)

    def on_tape(self, tape: Any, args: Sequence[Value], params: Params) -> Any:
        loop: Loop = params["loop"]
        primals = list(map(tape.primal, args))
        owned = [k for k, arg in enumerate(args) if tape.owns(arg)]
        active, moving = loop.reached(owned)
        outputs = loop.body.graph.outputs
        count = len(outputs)
        results = list((loop if loop.checkpoints else _with_history(loop))(*primals))
        saved = list(map(safe_to_save, args, primals))
        if not loop.checkpoints:
            saved[loop.constants : loop.constants + loop.carries] = results[count:]

        def pull(given: Slopes, *kept: Value) -> Slopes:
            g = replaced([None] * count, moving, given)
            seeded = [k for k in moving if k < loop.carries or g[k] is not None]
            seeds = filled(picked(g, seeded), picked(outputs, seeded))
            carried = sum(k < loop.carries for k in seeded)
            sums = [zeros(loop.body.graph.inputs[k]) for k in active if k < loop.constants]
            constants, carries, xs = loop.split(kept)
            operands = *constants, *sums, *seeds[:carried], *carries, *xs, *seeds[carried:]
            adjoint = _adjoint(loop, active, seeded)
            if loop.checkpoints:
                found = _reverse_scan(*operands, loop=adjoint, primal=loop)
            else:
                found = adjoint(*operands)
            return replaced([None] * len(kept), active, found)

        tracked = tape.attach("scan", args, picked(results, moving), pull, saved)
        return tuple(replaced(results[:count], moving, tracked))

    def in_forward_mode(self, level: Any, args: Sequence[Value], params: Params) -> Any:
        loop: Loop = params["loop"]
        graph = loop.body.graph
        primals, tangents = zip(*map(level.split, args))
        active, moving = loop.reached(present(tangents))
        # Each active input or output is followed by its tangent.
        inputs = [(k, d) for k in range(len(args)) for d in range(1 + (k in active))]
        outputs = [(k, d) for k in range(len(graph.outputs)) for d in range(1 + (k in moving))]

        def step(*values: Value) -> list[Value]:
            given = dict(zip(inputs, values))
            primals = [given[k, 0] for k in range(len(args))]
            tangents = [given.get((k, 1)) for k in range(len(args))]
            found = push_forward(loop.body.replay, primals, tangents)
            return filled([found[d][k] for k, d in outputs], [graph.outputs[k] for k, _ in outputs])

        like = [graph.inputs[k] for k, _ in inputs]
        constants = sum(k < loop.constants for k, _ in inputs)
        carries = sum(k < loop.carries for k, _ in outputs)
        operands = filled([(primals, tangents)[d][k] for k, d in inputs], like)
        derived = loop.derived(step, like, constants=constants, carries=carries)
        found = dict(zip(outputs, derived(*operands)))
        return tuple(level.join(found[k, 0], found.get((k, 1))) for k in range(len(graph.outputs)))

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        loop: Loop = params["loop"]
        size = batch_size(args, batched)
        constants, carries, xs = loop.split(list(zip(args, batched)))
        operands = [
            *(value for value, _ in constants),
            *(value if flag else expand(value, (size, *value.shape)) for value, flag in carries),
            *(move_axis(value, 0, 1) if flag else value for value, flag in xs),
        ]
        flags = replaced(batched, range(loop.constants, len(args) - len(xs)), [True] * len(args))
        like = [
            Node(node.name, (), {}, (size, *node.shape), node.dtype, node.device) if flag else node
            for node, flag in zip(loop.body.graph.inputs, flags)
        ]
        results = loop.derived(lambda *v: map_batch(loop.body.replay, v, flags), like)(*operands)
        return (*results[: loop.carries], *(move_axis(y, 1, 0) for y in results[loop.carries :]))


_scan = _Rolled("scan", _LOOP)
_host_scan = _Rolled("host_scan", _LOOP.but(foreign=True))
_drawing_scan = _Rolled("drawing_scan", _LOOP.but(foreign=True, effect=Effect.IMPURE))


def _run_reversed(*args: Value, loop: Loop, primal: Loop) -> tuple[Value, ...]:
    constants, carry, rest = loop.split(args)
    stacks = rest[primal.carries :]
    xs = stacks[: len(primal.body.graph.inputs) - primal.constants - primal.carries]
    results = _Results(loop)

    def advance(stored: Any, start: int, stop: int) -> Any:
        state = stored[0]
        for step in map(primal.step_at, range(start, stop)):
            state = primal.body.run(*constants, *state, *_slices(xs, step))[: primal.carries]
        count_recomputed((stop - start) * len(primal.body.graph.nodes))
        return (state,)

    def retreat(stored: Any, count: int) -> None:
        step = primal.step_at(count)
        outputs = loop.body.run(*constants, *carry, *stored[0], *_slices(stacks, step))
        carry[:] = outputs[: loop.carries]
        results.put(step, outputs[loop.carries :])

    def counted(stored: Any) -> Any:
        return stored[0], hold(stored[0], checkpoints=1)

    first = [(0, counted([rest[: primal.carries]]))]
    in_reverse(primal.length, primal.checkpoints or 1, first, advance, retreat, counted)
    return (*carry, *results.stacks())


class _ReverseScan(_OfLoop):
    """The adjoint `loop` of `primal`, given that one's first carries in place of all of them."""

    def __call__(self, *args: ValueLike, **params: Any) -> Any:
        if all(map(is_plain, args)):
            return super().__call__(*args, **params)
        loop, primal = params["loop"], params["primal"]
        constants, carries, rest = loop.split(args)
        own = rest[: len(primal.body.graph.inputs) - primal.constants]
        history = _with_history(primal)(*constants, *own)[len(primal.body.graph.outputs) :]
        return loop(*constants, *carries, *history, *rest[primal.carries :])


_reverse_scan = _ReverseScan(
    "reverse_scan", _run_reversed, infer=_infer, multiple=True, traits=_LOOP.but(foreign=True)
)
