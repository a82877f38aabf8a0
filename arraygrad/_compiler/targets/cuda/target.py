"""From a traced graph to launches on a GPU, or to the text of them."""

from collections.abc import Callable, Collection, Sequence

from arraygrad._compiler.fusion import rewrites
from arraygrad._compiler.fusion.ir import Kernel, LibraryCall, Plan, Stage
from arraygrad._compiler.fusion.planning import fuse
from arraygrad._compiler.targets.cuda.executor import DeviceProgram
from arraygrad._compiler.targets.cuda.host_work import REWRITES, split
from arraygrad._compiler.targets.cuda.launch import Launch
from arraygrad._compiler.targets.cuda.schedule import schedule
from arraygrad._core.value import Value
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import Graph, Node
from arraygrad._graph.passes import simplify
from arraygrad._graph.replay import Replay


def plan_launches(
    graph: Graph, scalars: Collection[Node] = ()
) -> tuple[Graph, Plan, list[Launch | LibraryCall]]:
    graph = simplify(graph, (*REWRITES, *rewrites.ALL))
    plan = fuse(graph)
    return graph, plan, schedule(plan, {b for b in plan.inputs if b.node in scalars})


def _device_of(graph: Graph) -> Device:
    return next((node.device for node in graph if node.device is not CPU), CPU)


def compile_graph(graph: Graph) -> Callable[..., Sequence[Value]]:
    """For a graph on one GPU, and perhaps the host."""
    device = _device_of(graph)
    graph = simplify(graph, REWRITES)
    parts = split(graph, device)
    if parts is None:
        return Replay(graph)
    _, plan, steps = plan_launches(parts.inside, parts.scalars)
    program = DeviceProgram(plan, steps, device)
    if program.has_graphs and parts.scalars:  # A graph would freeze the arguments of its kernels.
        program = DeviceProgram(plan, schedule(plan), device)
    count = len(parts.inside.inputs)
    if not (parts.before.nodes or parts.after.nodes):
        sources = list(map(parts.before.inputs.index, parts.before.outputs))
        results = list(map(parts.after.inputs.index, parts.after.outputs))
        if sources == list(range(len(graph.inputs))) and results == list(range(len(plan.outputs))):
            return program

        def run_on_gpu(*inputs: Value) -> Sequence[Value]:
            outputs = program(*[inputs[k] for k in sources])
            return [outputs[k] for k in results]

        return run_on_gpu
    before = Replay(parts.before, copy_outputs=False)
    after = Replay(parts.after, copy_outputs=False)

    def run(*inputs: Value) -> Sequence[Value]:
        values = before(*inputs)
        return after(*program(*values[:count]), *values[count:])

    return run


def describe(graph: Graph) -> tuple[Graph, Plan | None, dict[Kernel, str]]:
    """The plan has one kernel for each launch. A graph on NumPy counts as all on the GPU."""
    device = _device_of(graph)
    scalars: Collection[Node] = ()
    if device._backend.target == "cuda":
        graph = simplify(graph, REWRITES)
        if (parts := split(graph, device)) is None:
            return graph, None, {}
        graph, scalars = parts.inside, parts.scalars
    graph, plan, steps = plan_launches(graph, scalars)
    shown: list[Kernel | LibraryCall] = []
    sources = {}
    for step in steps:
        if isinstance(step, LibraryCall):
            shown.append(step)
            continue
        stages = [Stage(task.loop.space, list(task.loop.body)) for task in step.tasks]
        rows = stages[0].space[0] if step.blocks > 1 else 0
        shown.append(kernel := Kernel(rows, stages, step.nodes))
        sources[kernel] = step.source.text
    return graph, Plan(plan.inputs, shown, plan.outputs), sources
