"""The body of a loop or a branch as two graphs: itself with what its reverse needs, and that."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from arraygrad._autograd.reverse import linearize
from arraygrad._autograd.tape import Tape, safe_to_save
from arraygrad._autograd.thresholds import Watch
from arraygrad._core.mode import current_trace
from arraygrad._core.traits import ARRAY_FUNCTION, Form, Linearity
from arraygrad._core.value import Params, Slopes, Spec, Value, ValueLike
from arraygrad._devices.base import Device
from arraygrad._graph.graph import INPUT, Graph, Node, ancestry, result_specs
from arraygrad._graph.loop_passes import Control, without_repeats
from arraygrad._graph.replay import evaluate
from arraygrad._graph.tracing import trace_values
from arraygrad._ops.fitting import widened
from arraygrad._transforms.flat import filled, picked, present, replaced
from arraygrad._transforms.loops import ties
from arraygrad._transforms.loops.residuals import choose_stored, storing_cost
from arraygrad._transforms.staging import is_plain

CONTROL = ARRAY_FUNCTION.but(linear=Linearity.OF_RULES, form=Form.BODY)
#: A history of more bytes than this has left the caches, so inner loops had better run again.
_CACHED_BYTES = 16 << 20


class Request(NamedTuple):
    """What the reverse of a loop or a branch is asked for, by the positions of its operands."""

    active: Sequence[int]
    #: The cotangents of the results.
    seeds: Slopes
    #: What to add the cotangents of some operands to, which saves making arrays of zeros.
    totals: dict[int, Value]
    #: The operands that an enclosing loop changes, and would have to store for each of its steps.
    fleeting: Collection[int]


class Differentiable(Control):
    """A loop or a branch, as its parameter ``control``. That has the methods that rules need."""

    has_own_rules = True

    def __init__(self, name: str, traits: Any) -> None:
        def run(*args: Value, control: Any) -> tuple[Value, ...]:
            return tuple(control.run(*args))

        def infer(*args: Value, control: Any) -> tuple[Spec, ...]:
            return tuple(result_specs(control.bodies))

        super().__init__(name, run, infer=infer, traits=traits, multiple=True)

    def subgraphs(self, params: Params) -> Any:
        return params["control"].bodies

    def with_bodies(self, params: Params, bodies: Any) -> Params:
        return {"control": params["control"].with_bodies(bodies)}

    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        return self.numpy(*args, **params)

    def result_devices(self, device: Device, count: int, params: Params) -> Sequence[Device]:
        return [node.device for node in self.subgraphs(params)[0].graph.outputs]

    def __call__(self, *args: ValueLike, **params: Any) -> Any:
        if (trace := current_trace()) is not None and all(map(is_plain, args)):
            return trace.process(self, args, params)
        return super().__call__(*args, **params)

    def in_forward_mode(self, level: Any, args: Sequence[Value], params: Params) -> Any:
        def apply(control: Any, args: Sequence[Value]) -> Sequence[Value]:
            primals, tangents = zip(*map(level.split, args))
            return list(map(level.join, *control.push_forward(primals, tangents)))

        return self._counting(apply, params, args, present([level.split(x)[1] for x in args]))

    def _counting(
        self, apply: Any, params: Params, args: Sequence[Value], tracked: Sequence[int]
    ) -> tuple[Value, ...]:
        """``apply(control, args)``, with the ties of the `tracked` operands counted."""
        control, graphs = params["control"], [body.graph for body in self.subgraphs(params)]
        if ties.is_watched(graphs, args[tracked[0]]):
            return tuple(control.counting_ties(apply, args, control.reached(tracked)[0]))
        return tuple(apply(control, args))

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        return params["control"].batch(args, batched)

    def on_tape(
        self,
        tape: Any,
        args: Sequence[Value],
        params: Params,
        lent: Sequence[int] = (),
        fleeting: Collection[int] = (),
    ) -> Any:
        """The operands that are `lent` come back after the results, for all later uses.

        So the cotangents of those uses are there for the reverse to add to.
        """
        apply = functools.partial(self._attach, tape, lent, fleeting)
        return self._counting(apply, params, args, [k for k, x in enumerate(args) if tape.owns(x)])

    def _attach(
        self,
        tape: Any,
        lent: Sequence[int],
        fleeting: Collection[int],
        control: Any,
        args: Sequence[Value],
    ) -> Sequence[Value]:
        primals = list(map(tape.primal, args))
        active, moving = control.reached([k for k, arg in enumerate(args) if tape.owns(arg)])
        results = list(control(*primals))

        def pull(given: Slopes, *kept: Value) -> Slopes:
            totals = {k: g for k, g in zip(lent, given[len(moving) :]) if g is not None}
            found: Slopes = list(map(totals.get, active))
            if any(g is not None for g in given[: len(moving)]):
                seeds = replaced([None] * count, moving, given)
                request = Request(active, seeds, totals, fleeting)
                found = control.pull_back(kept[:operands], kept[operands:], request)
            return replaced([None] * operands, active, found)

        count, operands = len(results), len(args)
        saved = [*map(safe_to_save, args, primals), *control.needed_of(results)]
        outputs = [*picked(results, moving), *picked(primals, lent)]
        tracked = tape.attach(self.name, args, outputs, pull, saved)
        return (*replaced(results, moving, tracked), *tracked[len(moving) :])


def _fleeting_nodes(graph: Graph, inputs: Collection[int]) -> set[Node]:
    """What cannot be had for nothing from the inputs other than `inputs`."""
    found = set(picked(graph.inputs, inputs))
    for node in graph.nodes:
        is_part = node.is_view or node.name == "take_window"
        if not found.isdisjoint(node.sources[:1] if is_part else node.sources):
            found.add(node)
    return found


def _on_tape(
    graph: Graph, tape: Tape, inputs: Sequence[Value], fleeting: Collection[Node]
) -> dict[Node, Any]:
    values = dict(zip(graph.inputs, inputs))
    for node in graph.nodes:
        args = [values[o] if type(o) is Node else o for o in node.operands]
        if not isinstance(node.primitive, Differentiable) or not any(map(tape.owns, args)):
            values[node] = evaluate(node, args)
            continue
        read = node.operands[: node.params["control"].summed]
        lent = {x: k for k, x in enumerate(read) if x.ndim and tape.owns(args[k])}
        changing = [k for k, x in enumerate(node.operands) if x in fleeting]
        found = node.primitive.on_tape(tape, args, node.params, list(lent.values()), changing)
        values[node] = found
        values.update(zip(lent, found[len(found) - len(lent) :]))
    return values


class Halves(NamedTuple):
    #: It has the inputs and outputs of the body, and then returns the residuals.
    forward: Graph
    #: From the inputs in `reads`, the residuals, a count of ties, the totals and the seeds to that
    #: count and the cotangents.
    backward: Graph
    reads: list[int]
    residuals: list[Node]
    #: How many values the reverse looks at for ties.
    compared: int

    @property
    def nbytes(self) -> int:
        return sum(node.size * node.dtype.itemsize for node in self.residuals)


class Reversal:
    """The derivative of `graph`, for the `active` inputs and the `seeded` outputs.

    The cotangents of some inputs are added to `totals`. The `carried` ones have to be stored
    if the reverse reads them, and the `fleeting` ones once in so many `steps`.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        active: Sequence[int],
        seeded: Sequence[int],
        totals: Mapping[int, Value],
        counts: Node,
        fleeting: Collection[int],
        carried: Collection[int] = (),
        steps: int = 1,
    ) -> None:
        self._graph, self._carried, self._steps = graph, carried, steps
        summed = list(totals)
        self._prices = [
            storing_cost(node) / (1 if k in carried else steps if k in fleeting else math.inf)
            for k, node in enumerate(graph.inputs)
        ]
        changing, count = _fleeting_nodes(graph, {*fleeting, *carried}), len(graph.inputs)

        def both(*values: Value) -> list[Value]:
            tape, inputs = Tape("vjp"), values[:count]

            def body(*tracked: Value) -> list[Value]:
                found = _on_tape(graph, tape, replaced(inputs, active, tracked), changing)
                return [found[node] for node in (*picked(graph.inputs, summed), *graph.outputs)]

            outputs, pullback = linearize(body, picked(inputs, active), tape)
            counts, *given = values[count:]
            totals = dict(zip(summed, given))
            # A total that is wider than its input is added to afterwards.
            wide = {k: totals.pop(k) for k in summed if totals[k].dtype != inputs[k].dtype}
            seeds = replaced([None] * len(graph.outputs), seeded, given[len(summed) :])
            with Watch(is_alone=True) as watch:
                slopes = pullback([*map(totals.get, summed), *seeds], retain=False)
            found = dict(zip(active, filled(slopes, picked(graph.inputs, active))))
            found |= {k: total + widened(found[k]) for k, total in wide.items()}
            return [
                *outputs[len(summed) :],
                ties.added(counts, watch, self._sizes),
                *found.values(),
            ]

        self._sizes: list[int] = []
        like = [*graph.inputs, counts, *totals.values(), *picked(graph.outputs, seeded)]
        self._joint = trace_values(both, like)

    def halves(self) -> Halves:
        """Inner loops store their steps too, unless running them again saves much memory."""
        once = without_repeats(self._joint, math.inf)
        storing = self._split(once)
        if once is self._joint or storing.nbytes * self._steps <= _CACHED_BYTES:
            return storing
        recomputing = self._split(self._joint)
        return recomputing if 2 * recomputing.nbytes < storing.nbytes else storing

    def _split(self, joint: Graph) -> Halves:
        count, results = len(self._graph.inputs), len(self._graph.outputs)
        inputs, outputs = joint.inputs[:count], joint.outputs[:results]
        late = set(joint.inputs[count:])
        for node in joint.nodes:
            if node.is_impure or not late.isdisjoint(node.sources):
                late.add(node)
        known = [node for node in joint.nodes if node not in late]
        roots = [*joint.outputs[results:], *(node for node in joint.nodes if node.is_impure)]
        wanted = [node for node in ancestry(roots, {*inputs, *known}) for node in node.sources]
        wanted = [node for node in dict.fromkeys([*wanted, *roots]) if node not in late]
        stored = choose_stored(
            dict(zip(inputs, self._prices)), known, wanted, set(ancestry(outputs))
        )
        needed = set(ancestry(roots, stored))
        used = {*roots, *(source for node in needed for source in node.sources)} & stored
        reads = [k for k, node in enumerate(inputs) if node in used and k not in self._carried]
        residuals = [n for n in (*picked(inputs, self._carried), *known) if n in used]
        forward = Graph(inputs, known, [*outputs, *residuals]).pruned()
        given = [*picked(inputs, reads), *residuals, *joint.inputs[count:]]
        nodes = [node for node in joint.nodes if node in needed]
        backward = cut_out(given, nodes, joint.outputs[results:])
        return Halves(forward, backward, reads, residuals, sum(self._sizes))


def cut_out(given: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[Node]) -> Graph:
    """The graph of `nodes`, with an input in place of each of the `given` ones."""
    inputs = [Node(INPUT, (), {}, node.shape, node.dtype, node.device) for node in given]
    new = dict(zip(given, inputs))
    for node in nodes:
        new[node] = node.with_operands(
            tuple(new[o] if type(o) is Node else o for o in node.operands)
        )
    return Graph(inputs, [new[node] for node in nodes], [new[node] for node in outputs])
