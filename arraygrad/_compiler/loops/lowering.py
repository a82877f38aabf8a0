"""From the sub-graphs of a loop or a branch to one routine."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from arraygrad._compiler.fusion import rewrites
from arraygrad._compiler.fusion.expressions import DTYPES, Expr
from arraygrad._compiler.fusion.small_matrices import ALGORITHMS
from arraygrad._compiler.fusion.terms import Term
from arraygrad._compiler.loops.blocks import without_dead_stores
from arraygrad._compiler.loops.building import Builder, interleaved
from arraygrad._compiler.loops.expansions import expansion_of
from arraygrad._compiler.loops.frames import Frame, flat
from arraygrad._compiler.loops.ir import (
    INDEX,
    Cells,
    Choice,
    Effect,
    HostCall,
    Parts,
    Repeat,
    Routine,
    View,
)
from arraygrad._compiler.loops.operations import RULES
from arraygrad._core.traits import Memory
from arraygrad._core.value import Spec, real_dtype
from arraygrad._graph.graph import PROJECT, Graph, Node, Subgraph, operand_specs, result_specs
from arraygrad._graph.loop_passes import for_running
from arraygrad._graph.passes import simplify

#: A carry of more elements than this is worth keeping where the result will be.
_SMALL = 64
_UNROLLED_ORDER = 4


def can_lower(bodies: Sequence[Subgraph]) -> bool:
    """Whether routines have all the dtypes."""
    graphs = [body.graph for body in bodies]
    nodes = (node for graph in graphs for node in (*graph.inputs, *graph.nested_nodes()))
    return all(real_dtype(node.dtype) in DTYPES and node.dtype.isnative for node in nodes)


def _results_of(node: Node) -> Sequence[Spec]:
    specs = node.primitive.infer(*node.operands, **node.params)
    return specs if node.has_several_results else [specs]


def _is_tiny_matrix_function(node: Node) -> bool:
    if node.name not in ALGORITHMS or node.name.startswith("eig"):
        return False
    return all(
        x.dtype.kind == "f" and x.ndim == 2 and x.size and max(x.shape) <= _UNROLLED_ORDER
        for x in node.operands
    )


class _Lowering:
    def __init__(self, build: Builder, prefers_host: Callable[[Node], bool]) -> None:
        self.build, self._prefers_host = build, prefers_host

    def graph(
        self, graph: Graph, inputs: Sequence[Parts], homes: Mapping[int, Parts] | None = None
    ) -> list[Parts]:
        graph = simplify(for_running(graph), (rewrites.norms_as_sums, rewrites.long_sums_in_double))
        at = {graph.outputs[position]: home for position, home in (homes or {}).items()}
        frame = Frame(self.build, graph, inputs, at)
        for node in graph.nodes:
            if node.name == PROJECT:
                continue
            results = self._node(frame, node, frame.take_operands(node))
            targets = frame.projections(node) if node.has_several_results else {0: node}
            for position, target in targets.items():
                frame.bind(target, results[position])
        return [frame.values[node] for node in graph.outputs]

    def _node(self, frame: Frame, node: Node, operands: list[Any]) -> Sequence[Parts]:
        if node.memory is Memory.PASSES_THROUGH:
            return operands
        if self._prefers_host(node):
            return self._host_call(node, operands)
        if bodies := node.subgraphs:
            homes = {k: frame.homes.get(user) for k, user in frame.projections(node).items()}
            return self.control(frame, bodies, operands, {k: h for k, h in homes.items() if h})
        rule = RULES.get(node.name) or RULES.get(node.form)
        if rule is not None and (result := rule(frame, node, *operands)) is not None:
            return [result]
        if _is_tiny_matrix_function(node):
            return self._unrolled(node, operands)
        if (graph := expansion_of(node)) is None:
            return self._host_call(node, operands)
        # The expansion must not write to what this graph still needs.
        with self._owned({view.cells for view in flat(operands)} - {None}, None):
            return self.graph(graph, operands)

    def _unrolled(self, node: Node, operands: list[Any]) -> list[Parts]:
        """A matrix function entry by entry. The host takes over for a matrix that is in doubt."""
        build, e, double = self.build, self.build.e, np.dtype(float)
        matrices = [
            [
                [
                    Term(e, e.cast(build.load(view.indexed((i, j))), double))
                    for j in range(view.shape[1])
                ]
                for i in range(view.shape[0])
            ]
            for (view,) in operands
        ]
        found, doubt = ALGORITHMS[node.name](*matrices, **node.params)
        results = [build.view(*spec) for spec in _results_of(node)]
        doubted = build.view((), doubt.value.dtype)
        effects = [Effect(build.load(doubted), doubt.value)]
        for view, entries in zip(results, found):
            for at, term in zip(np.ndindex(view.shape), entries):
                effects.append(Effect(build.load(view.indexed(at)), e.cast(term.value, view.dtype)))
        build.nest((), effects)
        with build.inside(block := build.new_block(), repeats=False):
            copies = [(build.copied(view),) for (view,) in operands]  # Those stay in registers.
            build.move(results, flat(self._host_call(node, copies)))
        build.append(Choice(doubted.cells, (block.statements(), []), is_rare=True))
        return [(view,) for view in results]

    def _host_call(self, node: Node, operands: list[Any]) -> list[Parts]:
        build = self.build
        for k, (parts, source) in enumerate(zip(operands, node.operands)):
            if type(parts) is tuple and (len(parts) == 2 or parts[0].shift or not parts[0].cells):
                operands[k] = interleaved(source, build.depth)
                build.move(operands[k], parts)
        results = [interleaved(spec, build.depth) for spec in _results_of(node)]
        build.append(HostCall(node, operands, results))
        return results

    @contextlib.contextmanager
    def _owned(self, memory: set[Any], depth: int | None) -> Iterator[None]:
        """Hand `memory` to the block at `depth`; with None, make it read-only."""
        before = {cells: (cells.depth, cells.is_locked) for cells in memory}
        for cells in memory:
            cells.depth, cells.is_locked = depth or cells.depth, depth is None
        yield
        for cells, state in before.items():
            cells.depth, cells.is_locked = state

    def control(
        self,
        frame: Frame,
        bodies: Sequence[Subgraph],
        operands: list[Parts],
        homes: Mapping[int, Parts],
    ) -> list[Parts]:
        if len(bodies) == 2:
            return self._branch(frame, bodies, operands)
        if bodies[0].repetition is not None:
            return self._loop(frame, bodies[0], operands, homes)
        with self._owned({view.cells for view in flat(operands)} - {None}, None):
            return self.graph(bodies[0].graph, operands)

    def _row(self, stack: Parts, row: Expr) -> Parts:
        views = []
        for view in stack:
            first = view.laid_out(view.shape[1:], view.strides[1:])
            moved = self.build.e("multiply", row, view.strides[0])
            views.append(self.build.shifted(first, moved) if view.strides[0] else first)
        return tuple(views)

    def _carry(
        self, frame: Frame, operands: list[Parts], position: int, home: Parts | None
    ) -> Parts:
        """Memory of its own for a carry, with its first value."""
        first = operands[position]
        if first[0].size <= 1:
            return tuple(map(self.build.copied, first))
        if home is not None and len(home) == 1 and home[0].size > _SMALL:
            self.build.move(home, first)
            return home
        for k, parts in enumerate(frame.apart(operands, first)):
            operands[k] = parts
        return frame.writable(first, flat(operands[:position] + operands[position + 1 :]))

    def _loop(
        self, frame: Frame, body: Subgraph, operands: list[Parts], homes: Mapping[int, Parts]
    ) -> list[Parts]:
        build, e, loop = self.build, self.build.e, body.repetition
        assert loop is not None
        for k in range(loop.carries):
            position = loop.constants + k
            operands[position] = self._carry(frame, operands, position, homes.get(k))
        constants, carries, xs = loop.split(operands)
        specs = list(enumerate(result_specs([body])))[loop.carries :]
        stacks = [homes.get(k) or build.array(spec) for k, spec in specs]
        count = e.constant(loop.length or 0, INDEX)
        if loop.counted:
            given = e.cast(build.load(constants[0][0]), INDEX)
            count = given if loop.length is None else e("minimum", given, count)
        repeat = Repeat(
            build.view((), INDEX).cells,
            build.integer(count) if loop.counted else loop.length,
            carries[0][0].cells if loop.conditional else None,
        )
        repeat.counter.depth += 1
        block, memory = build.new_block(), {view.cells for view in flat([*carries, *stacks])}
        with build.inside(block, repeats=True), self._owned(memory, build.depth):
            row = build.scalar(repeat.counter)
            if loop.backwards:
                end = build.scalar(repeat.count) if isinstance(repeat.count, Cells) else count
                row = e("subtract", e("subtract", end, 1), row)
            rows = [self._row(stack, row) for stack in stacks]
            slices = [self._row(x, row) for x in xs]
            outputs = self.graph(
                body.graph, [*constants, *carries, *slices], dict(enumerate(rows, loop.carries))
            )
            build.move(flat(rows), flat(outputs[loop.carries :]))
            build.move(flat(carries), flat(outputs[: loop.carries]))
        repeat.body = block.statements()
        build.append(repeat)
        return [*carries, *stacks]

    def _branch(
        self, frame: Frame, bodies: Sequence[Subgraph], operands: list[Parts]
    ) -> list[Parts]:
        build = self.build
        condition = build.copied(operands[0][0]).cells
        views = flat(operands)
        spare = [
            view
            for k, view in enumerate(views)
            if view.size > 1 and frame.claim(view, views[:k] + views[k + 1 :])
        ]
        blocks, found = (build.new_block(), build.new_block()), []
        for block, body in zip(blocks, bodies):
            with (
                build.inside(block, repeats=False),
                self._owned({v.cells for v in spare}, build.depth),
            ):
                found.append(self.graph(body.graph, operands))
        targets: list[View] = []
        for pair in zip(*map(flat, found)):
            kept = next((view for view in pair if view in spare and view not in targets), None)
            targets.append(kept or build.view(pair[0].shape, pair[0].dtype))
        for block, outputs in zip(blocks, found):
            with build.inside(block, repeats=False):
                build.move(targets, flat(outputs))
        build.append(Choice(condition, (blocks[0].statements(), blocks[1].statements())))
        remaining = iter(targets)
        return [tuple(next(remaining) for _ in parts) for parts in found[0]]


def lower(bodies: Sequence[Subgraph], prefers_host: Callable[[Node], bool]) -> Routine:
    """The routine for a node with `bodies`. It never changes its operands."""
    given: list[Spec] = operand_specs(bodies)
    wanted = result_specs(bodies)
    build = Builder(len(given) + len(wanted))
    operands = [interleaved(spec, -1, slot) for slot, spec in enumerate(given)]
    results = [interleaved(spec, 0, slot) for slot, spec in enumerate(wanted, len(given))]
    frame = Frame(build, Graph([], [], []), [], {})
    found = _Lowering(build, prefers_host).control(
        frame, bodies, operands, dict(enumerate(results))
    )
    build.move(flat(results), flat(found))
    return Routine(without_dead_stores(build.statements()), build.literals)
