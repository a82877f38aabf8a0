"""A choice between two graphs as one node, whose derivatives and batches are such choices again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.thresholds import report_summary
from arraygrad._compiler.executors import control_executor
from arraygrad._core.value import Slopes, Value
from arraygrad._graph.graph import Graph, Subgraph
from arraygrad._graph.replay import Replay
from arraygrad._graph.tracing import trace_values
from arraygrad._transforms.flat import filled, picked, present, replaced, zeros
from arraygrad._transforms.loops import ties
from arraygrad._transforms.loops.looping import is_foreign, one_by_one, stand_in
from arraygrad._transforms.loops.reversal import CONTROL, Differentiable, Request, Reversal


def _replay(graph: Graph) -> Replay:
    return Replay(graph, copy_outputs=False)


def choose(
    side: Callable[..., Sequence[Value]], operands: Sequence[Value], extends: Any = (None, None)
) -> Sequence[Value]:
    """``side(0, *operands)`` if the first operand holds, and else ``side(1, *operands)``."""
    like = list(map(stand_in, operands))
    graphs = [trace_values(functools.partial(side, k), like) for k in range(2)]
    return Branch([Subgraph(graph, None, old) for graph, old in zip(graphs, extends)])(*operands)


@dataclass(frozen=True, eq=False, repr=False)
class Branch:
    """The first operand chooses. Both graphs take all operands."""

    bodies: Sequence[Subgraph]

    def __repr__(self) -> str:
        return " or ".join(str(len(graph.nodes)) for graph in self._graphs) + " operations"

    def __call__(self, *args: Value) -> Sequence[Value]:
        return (_host_branch if any(map(is_foreign, self._graphs)) else _branch)(
            *args, control=self
        )

    @property
    def _graphs(self) -> list[Graph]:
        return [body.graph for body in self.bodies]

    @cached_property
    def run(self) -> Callable[..., Sequence[Value]]:
        return control_executor(self.bodies)

    def with_bodies(self, bodies: Sequence[Subgraph]) -> Branch:
        return Branch(bodies)

    @property
    def summed(self) -> int:
        return len(self._graphs[0].inputs)

    def reached(self, given: Sequence[int]) -> tuple[list[int], list[int]]:
        flags = [k in given for k in range(self.summed)]
        sides = [graph.differentiable_outputs(flags) for graph in self._graphs]
        return list(given), [k for k, pair in enumerate(zip(*sides)) if any(pair)]

    def counting_ties(self, apply: Any, args: Sequence[Value], active: Sequence[int]) -> Any:
        """``apply(branch, args)`` for this branch with one more result, its count of ties."""
        counts, sizes = ties.summary_like(*self._graphs), list[int]()

        def side(graph: Graph, *values: Value) -> list[Value]:
            outputs, watch = ties.watched(graph, values, active)
            return [*outputs, ties.added(zeros(counts), watch, sizes)]

        graphs = [trace_values(functools.partial(side, g), g.inputs) for g in self._graphs]
        if not sizes:
            return apply(self, args)
        results = list(apply(Branch(list(map(Subgraph, graphs))), args))
        report_summary(results.pop(len(graphs[0].outputs) - 1), sum(sizes))
        return results

    def push_forward(self, primals: Sequence[Value], tangents: Slopes) -> tuple[Any, Slopes]:
        active, moving = self.reached(present(tangents))
        count, like = len(primals), self._graphs[0].outputs

        def side(k: int, *values: Value) -> list[Value]:
            given = replaced([None] * count, active, values[count:])
            outputs, slopes = push_forward(_replay(self._graphs[k]), values[:count], given)
            return [*outputs, *filled(picked(slopes, moving), picked(like, moving))]

        found = choose(side, [*primals, *picked(tangents, active)])
        return found[: len(like)], replaced([None] * len(like), moving, found[len(like) :])

    def batch(self, args: Sequence[Value], batched: Sequence[bool]) -> Sequence[Value]:
        if batched[0]:
            return one_by_one(self, args, batched)
        return choose(lambda k, *values: map_batch(_replay(self._graphs[k]), values, batched), args)

    def needed_of(self, results: Sequence[Value]) -> Sequence[Value]:
        return ()

    def pull_back(self, args: Sequence[Value], _: Sequence[Value], request: Request) -> Slopes:
        seeded, counts = present(request.seeds), ties.summary_like(*self._graphs)
        sides = [
            Reversal(
                graph,
                active=request.active,
                seeded=seeded,
                totals=request.totals,
                counts=counts,
                fleeting=request.fleeting,
            ).halves()
            for graph in self._graphs
        ]
        count = len(request.seeds)

        def forward(k: int, *values: Value) -> list[Value]:
            outputs = _replay(sides[k].forward)(*values)
            own, other = outputs[count:], list(map(zeros, sides[1 - k].residuals))
            return [*outputs[:count], *(other + own if k else own + other)]

        residuals: Sequence[Value] = ()
        if any(side.residuals for side in sides):
            residuals = choose(forward, args, self._graphs)[count:]
        reads = sorted({0, *sides[0].reads, *sides[1].reads})
        middle, end = len(reads) + len(sides[0].residuals), len(reads) + len(residuals)

        def backward(k: int, *values: Value) -> list[Value]:
            inputs = [values[reads.index(position)] for position in sides[k].reads]
            own = values[middle:end] if k else values[len(reads) : middle]
            return _replay(sides[k].backward)(*inputs, *own, *values[end:])

        seeds = [zeros(counts), *request.totals.values(), *picked(request.seeds, seeded)]
        summary, *found = choose(backward, [*picked(args, reads), *residuals, *seeds])
        if compared := sides[0].compared + sides[1].compared:
            report_summary(summary, compared)
        return found


_branch = Differentiable("branch", CONTROL)
_host_branch = Differentiable("host_branch", CONTROL.but(foreign=True))
