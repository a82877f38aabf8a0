"""From a simplified graph to its plan: the stages' bodies, without what stays in registers."""

from collections.abc import Collection, Mapping, Sequence

from arraygrad._compiler.fusion.expressions import Expr
from arraygrad._compiler.fusion.ir import (
    Access,
    Allocation,
    Instruction,
    Kernel,
    LibraryCall,
    Plan,
    Stage,
)
from arraygrad._compiler.fusion.lowering import Lowering, Statement
from arraygrad._compiler.fusion.roots import Roots
from arraygrad._compiler.fusion.scheduling import Bundle, Group, row_axis, schedule
from arraygrad._graph.graph import BARRIER, Graph, Node

#: A buffer this large, and this many times larger than all behind it, is better recomputed.
_LARGE_BYTES = 1 << 20
_EXPANSION = 8


def _body(bundle: Bundle) -> list[Instruction]:
    """The instructions of a stage, in which a load of what it has just stored is that value."""
    body: list[Instruction] = []
    positions: dict[Expr, int] = {}
    known: dict[Instruction, int] = {}
    stored: dict[tuple[Access, Statement], int] = {}
    for statement in bundle.statements:
        for expr in statement.exprs:
            if expr in positions:
                continue
            args = tuple(map(positions.__getitem__, expr.args))
            if expr.op in ("load", "gather"):
                step = Instruction(expr.op, expr.dtype, args, expr.detail[0])
                positions[expr] = stored.get(expr.detail, len(body))
            else:
                step = Instruction(expr.op, expr.dtype, args, expr.detail)
                positions[expr] = known.setdefault(step, len(body))
            if positions[expr] == len(body):
                body.append(step)
        for access, value, combine, offset in statement.stores:
            args = (positions[value],)
            if offset is not None:
                args += (positions[offset],)
                body.append(Instruction("scatter", value.dtype, args, (access, combine)))
            elif combine is None:
                stored[access, statement] = args[0]
                if value.op != "running":  # That stores by itself.
                    body.append(Instruction("store", value.dtype, args, access))
            else:
                body.append(Instruction("reduce", value.dtype, args, (access, combine)))
    return body


def _without_dead_code(body: Sequence[Instruction], needed: set[Allocation]) -> list[Instruction]:
    """`needed` holds the buffers that later code reads, and gains those that this body reads."""
    live = set()
    for position in reversed(range(len(body))):
        step = body[position]
        if position in live or (step.writes and step.place.buffer in needed):
            live.add(position)
            live.update(step.args)
            if step.op in ("load", "gather"):
                needed.add(step.detail.buffer)
    new = {old: position for position, old in enumerate(sorted(live))}
    return [
        Instruction(op, dtype, tuple(map(new.__getitem__, args)), detail)
        for op, dtype, args, detail in map(body.__getitem__, new)
    ]


def _find_local_buffers(steps: Sequence[Kernel | LibraryCall]) -> None:
    homes: dict[Allocation, Kernel | LibraryCall | None] = {}
    for step in steps:
        for buffer in step.buffers():
            homes[buffer] = None if buffer in homes else step
    for kernel in steps:
        if not isinstance(kernel, Kernel) or not kernel.rows:
            continue
        axes: dict[Allocation, set[int | None]] = {}
        for stage in kernel.stages:
            for _, access in stage.accesses():
                if homes[access.buffer] is kernel and access.buffer.kind == "temporary":
                    axis = row_axis(access)
                    aligned = axis is not None and access.at[axis] == (0, 1, 0)
                    axes.setdefault(access.buffer, set()).add(axis if aligned else None)
        for buffer, (axis, *others) in axes.items():
            if axis is not None and not others and not buffer.row_major:
                kernel.local[buffer] = axis


def _plan(lowering: Lowering) -> Plan:
    needed = set(lowering.outputs)
    steps: list[Kernel | LibraryCall] = []
    for step in reversed(schedule(lowering.statements)):
        if isinstance(step, Group):
            bodies = [
                (b.space, _without_dead_code(_body(b), needed)) for b in reversed(step.bundles)
            ]
            stages = [Stage(space, body) for space, body in reversed(bodies) if body]
            nodes = [s.node for bundle in step.bundles for s in bundle.statements]
            steps += [Kernel(step.rows, stages, nodes)] if stages else []
        elif step.call is not None and step.call.node.name != BARRIER:
            needed.update(step.call.buffers())
            steps.append(step.call)
    for statement in lowering.statements:
        statement.readers.clear()  # These are the only links that form cycles.
    steps.reverse()
    _find_local_buffers(steps)
    return Plan(lowering.inputs, steps, lowering.outputs)


def _stored_broadcasts(plan: Plan, roots: Roots) -> set[Node]:
    """The optional roots that would hold a broadcast, such as all pairs of bodies, in memory."""
    return {
        buffer.node
        for kernel in plan.steps
        if isinstance(kernel, Kernel)
        for buffer in kernel.buffers()
        if buffer not in kernel.local
        and buffer.nbytes >= _LARGE_BYTES
        and buffer.size >= _EXPANSION * roots.optional.get(buffer.node, buffer.size)
    }


def _reshaped_inputs(plan: Plan) -> set[Node]:
    """Those that have strides, but would need to be row-major."""
    if not any(buffer.strides for buffer in plan.inputs):
        return set()
    stages = (stage for step in plan.steps if isinstance(step, Kernel) for stage in step.stages)
    return {
        buffer.node
        for stage in stages
        for _, (buffer, shape, _) in stage.accesses()
        if buffer.strides and shape != buffer.shape and buffer.dtype.kind != "c"
    }


def fuse(
    graph: Graph,
    take_out: Collection[str] = (),
    emits: Collection[str] = (),
    strides: Mapping[Node, tuple[int, ...]] | None = None,
) -> Plan:
    """The plan for a simplified graph on one device.

    The primitives named in `take_out` write to a buffer that the executor gives them as ``out``.
    `emits` is as for `is_fusable`. Inputs are row-major unless they have `strides`.
    """
    recomputed: set[Node] = set()
    strides = strides or {}
    for _ in range(4):  # Recomputing a node can expose the ones behind it.
        roots = Roots(graph, recomputed, emits)
        plan = _plan(Lowering(graph, roots, take_out, strides))
        stored = _stored_broadcasts(plan, roots)
        if not stored:
            break
        recomputed |= stored
    if reshaped := _reshaped_inputs(plan):
        return fuse(graph, take_out, emits, {x: s for x, s in strides.items() if x not in reshaped})
    return plan
