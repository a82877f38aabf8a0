"""A loop as one node of a graph, whose derivatives and batches are loops again."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.thresholds import report_summary
from arraygrad._compiler.executors import control_executor
from arraygrad._core.traits import Effect
from arraygrad._core.value import Slopes, Value, ValueLike, device_of
from arraygrad._graph.counting import may_search
from arraygrad._graph.graph import INPUT, Graph, Node, Repetition, Subgraph, ancestry
from arraygrad._graph.replay import Replay
from arraygrad._graph.tracing import trace_values
from arraygrad._ops.batch_axes import batch_size
from arraygrad._ops.elementwise import minimum, where
from arraygrad._ops.fitting import cast, expand, widened
from arraygrad._ops.shapes import index_dtype, iota, move_axis, to_device
from arraygrad._transforms.flat import filled, picked, present, replaced, zeros
from arraygrad._transforms.loops import checkpointing, ties
from arraygrad._transforms.loops.draws import drawn_ahead, is_drawn_per_example
from arraygrad._transforms.loops.reversal import CONTROL, Differentiable, Halves, Request, Reversal
from arraygrad._transforms.staging import is_plain

#: How many steps a loop without a bound is taken to have, where costs are weighed.
_TYPICAL_LENGTH = 16


def stand_in(value: Any, shape: Any = None) -> Node:
    """An input like a value or a node."""
    device = value.device if type(value) is Node else device_of(value)
    return Node(INPUT, (), {}, value.shape if shape is None else shape, value.dtype, device)


def is_foreign(graph: Graph) -> bool:
    return any(node.primitive and node.primitive.foreign for node in graph.nested_nodes())


@dataclass(frozen=True, eq=False, repr=False)
class Loop:
    """`body` maps constants, carries and slices to the next carries and the slices of results.

    The second carry of a conditional loop counts its steps.
    """

    body: Graph
    form: Repetition
    checkpoints: int | None = None
    extends: Graph | None = None

    def __repr__(self) -> str:
        length = self.form.length
        steps = length if self.form.is_fixed else "some" if length is None else f"up to {length}"
        return f"{steps} steps of {len(self.body.nodes)} operations"

    def __call__(self, *args: Value) -> Sequence[Value]:
        """The last carries and the stacked results, for constants, carries and stacked inputs."""
        if any(node.is_impure for node in self.body.nodes):
            return _drawing_scan(*args, control=self)
        return (_host_scan if is_foreign(self.body) else _scan)(*args, control=self)

    @cached_property
    def run(self) -> Callable[..., Sequence[Value]]:
        return control_executor(self.bodies)

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.body, copy_outputs=False)

    @property
    def bodies(self) -> list[Subgraph]:
        return [Subgraph(self.body, self.form, self.extends)]

    def with_bodies(self, bodies: Sequence[Subgraph]) -> Loop:
        graph, form, extends = bodies[0]
        return Loop(graph, form or self.form, self.checkpoints, extends)

    @property
    def summed(self) -> int:
        """How many leading operands have cotangents that the reverse adds up."""
        return self.form.constants

    def reached(self, given: Sequence[int]) -> tuple[list[int], list[int]]:
        """The inputs and outputs of the body that derivatives of the inputs `given` reach."""
        return self._reached(given, {})

    def _reached(self, given: Sequence[int], options: Any) -> tuple[list[int], list[int]]:
        graph, feedback = self.body, self.bodies[0].feedback
        reached = graph.reach(given, feedback=feedback, **options)
        inputs = [k for k, node in enumerate(graph.inputs) if node in reached]
        outputs = {k for k, node in enumerate(graph.outputs) if node in reached}
        return inputs, sorted(outputs.union(k for k, start in feedback if start in inputs))

    @property
    def _steps(self) -> int:
        return self.form.length or _TYPICAL_LENGTH

    def counting_ties(self, apply: Any, args: Sequence[Value], active: Sequence[int]) -> Any:
        """``apply(loop, args)`` for this loop with one more carry, in which it counts ties."""
        form, counts, sizes = self.form, ties.summary_like(self.body), list[int]()
        end = form.constants + form.carries
        is_search = may_search(Subgraph(self.body, form._replace(length=self._steps)), active)

        def step(*values: Value) -> list[Value]:
            inputs = [*values[:end], *values[end + 1 :]]
            outputs, watch = ties.watched(self.body, inputs, active, is_search)
            outputs.insert(form.carries, ties.added(values[end], watch, sizes))
            return outputs

        body = trace_values(step, [*self.body.inputs[:end], counts, *self.body.inputs[end:]])
        if not sizes:
            return apply(self, args)
        loop = Loop(body, form._replace(carries=form.carries + 1), self.checkpoints)
        results = list(apply(loop, [*args[:end], zeros(counts), *args[end:]]))
        report_summary(results.pop(form.carries), sizes[0] * self._steps)
        return results

    def push_forward(self, primals: Sequence[Value], tangents: Slopes) -> tuple[Any, Slopes]:
        graph, form = self.body, self.form
        active, moving = self.reached(present(tangents))
        # Each active input or output is followed by its tangent.
        inputs = [(k, d) for k in range(len(primals)) for d in range(1 + (k in active))]
        outputs = [(k, d) for k in range(len(graph.outputs)) for d in range(1 + (k in moving))]

        def step(*values: Value) -> list[Value]:
            given = dict(zip(inputs, values))
            pairs = [[given.get((k, d)) for k in range(len(graph.inputs))] for d in range(2)]
            found = push_forward(self.replay, *pairs)  # type: ignore[arg-type]
            return filled([found[d][k] for k, d in outputs], [graph.outputs[k] for k, _ in outputs])

        like = [graph.inputs[k] for k, _ in inputs]
        form = form._replace(
            constants=sum(k < form.constants for k, _ in inputs),
            carries=sum(k < form.carries for k, _ in outputs),
        )
        operands = filled([(primals, tangents)[d][k] for k, d in inputs], like)
        derived = Loop(trace_values(step, like), form, self.checkpoints)
        found = dict(zip(outputs, derived(*operands)))
        results = range(len(graph.outputs))
        return [found[k, 0] for k in results], [found.get((k, 1)) for k in results]

    def batch(self, args: Sequence[Value], batched: Sequence[bool]) -> Sequence[Value]:
        form, size = self.form, batch_size(args, batched)
        given = [k for k, flag in enumerate(batched) if flag]
        varying = self._reached(given, {"through": lambda node: True})[0]
        if (form.counted and batched[0]) or (form.conditional and form.constants in varying):
            return one_by_one(self, args, batched)
        sliced, flags = form.constants + form.carries, [k in varying for k in range(len(args))]
        operands = list(args)
        for k in varying:
            x = args[k] if batched[k] else expand(args[k], (size, *args[k].shape))
            operands[k] = move_axis(x, 0, 1) if k >= sliced else x
        shared = [k for k in range(form.carries) if not flags[form.constants + k]]

        def step(*values: Value) -> list[Value]:
            outputs = map_batch(self.replay, values, flags)
            # Counters stay single numbers, so that their slices stay windows.
            return replaced(outputs, shared, _only(self.body, shared)(*values))

        like = [
            stand_in(node, (size, *node.shape)) if flag else node
            for node, flag in zip(self.body.inputs, flags)
        ]
        results = Loop(trace_values(step, like), form, self.checkpoints)(*operands)
        last = [expand(x, (size, *x.shape)) if k in shared else x for k, x in enumerate(results)]
        return (*last[: form.carries], *(move_axis(y, 1, 0) for y in results[form.carries :]))

    def needed_of(self, results: Sequence[Value]) -> Sequence[Value]:
        return results[1:2] if self.form.conditional else ()

    def pull_back(self, args: Sequence[Value], steps: Sequence[Value], request: Request) -> Slopes:
        """`steps` is what `needed_of` picked."""
        graph, form, active = self.body, self.form, request.active
        constants, carried = form.constants, range(form.constants, form.constants + form.carries)
        summed = [k for k in active if k < constants]
        stacked = [k for k in present(request.seeds) if k >= form.carries]
        seeded = [k - constants for k in active if k in carried]
        totals = filled(list(map(request.totals.get, summed)), picked(graph.inputs, summed))
        totals, counts = list(map(widened, totals)), ties.summary_like(graph)
        halves = Reversal(
            graph,
            active=active,
            seeded=[*seeded, *stacked],
            totals=dict(zip(summed, totals)),
            counts=counts,
            fleeting=[k for k in request.fleeting if k < constants],
            carried=carried,
            steps=self._steps,
        ).halves()
        seeds = filled(picked(request.seeds, seeded), picked(graph.outputs, seeded))
        cotangents, rows = [zeros(counts), *totals, *seeds], picked(request.seeds, stacked)
        count = steps[0] if steps else args[0] if form.counted else None
        if count is not None and form.length is not None:
            count = minimum(cast(count, index_dtype(device_of(count))), form.length)
        if (plan := checkpointing.plan_for(self, halves)) is not None:
            sliced = [k for k in active if k >= carried.stop]
            reverse = checkpointing.Reverse(repeat, self, halves, plan)
            found = reverse(args, count, cotangents, rows, sliced)
        else:
            found = self._through_history(halves, args, count, cotangents, rows)
        if halves.compared:
            report_summary(found[0], halves.compared * self._steps)
        return [cast(g, args[k].dtype) for k, g in zip(active, found[1:])]

    def _through_history(
        self,
        halves: Halves,
        args: Sequence[Value],
        count: Value | None,
        cotangents: Sequence[Value],
        rows: Sequence[Value],
    ) -> Sequence[Value]:
        form, history = self.form, []
        if halves.residuals:
            again = Loop(halves.forward, form, extends=self.body)
            history = list(again(*args)[len(self.body.outputs) :])
        constants = [args[k] for k in halves.reads if k < form.constants]
        xs = [*picked(args, halves.reads[len(constants) :]), *history]
        backward, known = Replay(halves.backward, copy_outputs=False), len(xs)
        found = repeat(
            lambda constants, carries, xs: backward(*constants, *xs[:known], *carries, *xs[known:]),
            constants,
            cotangents,
            [*xs, *rows],
            length=form.length,
            count=count,
            backwards=not form.backwards,
        )
        stacks = found[len(cotangents) :]
        if count is not None:
            stacks = [_cleared(stack, count) for stack in stacks]
        return [*found[: len(cotangents)], *stacks]


def _only(graph: Graph, outputs: Sequence[int]) -> Replay:
    """The function for some outputs, which reads only the inputs that they depend on."""
    roots = picked(graph.outputs, outputs)
    needed = set(ancestry(roots))
    part = Graph(graph.inputs, [node for node in graph.nodes if node in needed], roots)
    return Replay(part, copy_outputs=False)


def _cleared(stack: Value, count: Value) -> Value:
    """`stack` with zeros in the rows from `count` on."""
    device = device_of(stack)
    return where(
        iota(stack.shape[0], device, stack.ndim - 1) < to_device(count, device), stack, 0.0
    )


def repeat(
    step: Callable[[list[Value], list[Value], list[Value]], Sequence[Value]],
    constants: Sequence[Value],
    carries: Sequence[Value],
    xs: Sequence[Value] = (),
    *,
    length: int | None = None,
    count: Value | None = None,
    backwards: bool = False,
    conditional: bool = False,
) -> Sequence[Value]:
    """The loop of ``step(constants, carries, slices)``, which must close over no tracers."""
    counts = [] if count is None else [count]
    form = Repetition(
        len(counts) + len(constants), len(carries), length, backwards, bool(counts), conditional
    )

    def body(*values: Value) -> Sequence[Value]:
        constants, carries, slices = form.split(values)
        return step(constants[len(counts) :], carries, slices)

    operands = [*counts, *constants, *carries]
    like = [*map(stand_in, operands), *(stand_in(x, x.shape[1:]) for x in xs)]
    return Loop(trace_values(body, like), form)(*operands, *xs)


def one_by_one(
    control: Callable[..., Sequence[Value]], args: Sequence[Value], batched: Sequence[bool]
) -> Sequence[Value]:
    """A batch in which each example takes its own way."""
    varying = [k for k, flag in enumerate(batched) if flag]
    shared = [k for k, flag in enumerate(batched) if not flag]
    count = len(args)

    def step(constants: list[Value], _: list[Value], xs: list[Value]) -> Sequence[Value]:
        given = dict(zip([*shared, *varying], [*constants, *xs]))
        return control(*(given[k] for k in range(count)))

    size = batch_size(args, batched)
    return repeat(step, picked(args, shared), [], picked(args, varying), length=size)


class _Drawing(Differentiable):
    """Under a transform the draws are made first, so that the body can be run again."""

    def __call__(self, *args: ValueLike, **params: Any) -> Any:
        loop = params["control"]
        if all(map(is_plain, args)) and not is_drawn_per_example(loop.body):
            return super().__call__(*args, **params)
        graph, draws = drawn_ahead(loop.body, loop.form.length)
        return dataclasses.replace(loop, body=graph)(*args, *draws)


_scan = Differentiable("scan", CONTROL)
_host_scan = Differentiable("host_scan", CONTROL.but(foreign=True))
_drawing_scan = _Drawing("drawing_scan", CONTROL.but(foreign=True, effect=Effect.IMPURE))
