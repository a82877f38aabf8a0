"""From a traced graph to machine code, or to the text of it."""

from collections.abc import Sequence
from typing import Any

from arraygrad._compiler.fusion import rewrites
from arraygrad._compiler.fusion.checks import may_doubt
from arraygrad._compiler.fusion.ir import Kernel, Plan
from arraygrad._compiler.fusion.planning import fuse
from arraygrad._compiler.fusion.strided import Layout, Strides, layout_of, with_layouts
from arraygrad._compiler.targets.llvm import machine
from arraygrad._compiler.targets.llvm.executor import NativeProgram
from arraygrad._compiler.targets.llvm.launches import launches_of
from arraygrad._core.value import Value
from arraygrad._graph.graph import Graph

#: What not every target has in its kernels.
EMITS = ("gather", "scatter", "running", "complex", "fourier")
#: Copying an argument smaller than this costs less than looking for another way to read it.
_SMALL_BYTES = 1 << 15
#: A graph is compiled for so many more layouts of its arguments. For any other they are copied.
_MAX_LAYOUTS = 8
#: After a doubt, so many calls do without what caused it. Data that raise one tend to do so again.
_CAREFUL_CALLS = 20


def plan_for(
    graph: Graph,
    *,
    small_matrices: bool = True,
    guards: bool = False,
    strides: Strides | None = None,
) -> tuple[Graph, Plan]:
    """See `with_checks_apart` for the flags."""
    graph = rewrites.prepared(graph, EMITS, small_matrices=small_matrices, guards=guards)
    return graph, fuse(graph, {"matmul"}, EMITS, strides)


class _Attempts:
    """A graph as a function. Where its kernels doubt a result, it starts anew with more care."""

    def __init__(self, graph: Graph, align_outputs: bool, strides: Strides | None = None) -> None:
        self._graph, self._align_outputs, self._strides = graph, align_outputs, strides
        prepared, plan = plan_for(graph, guards=True, strides=strides)
        self._bold = NativeProgram(plan, machine.host(), align_outputs)
        self._may_doubt = may_doubt(prepared)
        self._careful: NativeProgram | None = None
        self._careful_calls = 0

    def run(self, inputs: Sequence[Value], out: Any) -> list[Value]:
        if self._careful_calls <= 0:
            try:
                return self._bold(*inputs, out=out)
            except Exception:  # A library call may get a doubtful result before that is known.
                if not self._may_doubt:
                    raise
            self._careful_calls = _CAREFUL_CALLS
        self._careful_calls -= 1
        if self._careful is None:
            plan = plan_for(self._graph, small_matrices=False, strides=self._strides)[1]
            self._careful = NativeProgram(plan, machine.host(), self._align_outputs)
        return self._careful(*inputs, out=out)


class CompiledGraph:
    """A graph as a function, which is compiled for the layout of its large arguments."""

    def __init__(self, graph: Graph, align_outputs: bool) -> None:
        machine.check_execution()
        self._graph, self._align_outputs = graph, align_outputs
        self._large = [
            position
            for position, x in enumerate(graph.inputs)
            if x.size * x.dtype.itemsize >= _SMALL_BYTES
        ]
        self._by_layout: dict[tuple[tuple[int, Layout], ...], _Attempts] = {}
        self._row_major: _Attempts | None = None

    def __call__(self, *inputs: Value, out: Any = None) -> list[Value]:
        """`out` is the row-major memory for the result of a graph that has only one."""
        layouts = self._large and tuple(
            (position, layout)
            for position in self._large
            if (layout := layout_of(inputs[position]))
        )
        if not layouts or (layouts not in self._by_layout and len(self._by_layout) >= _MAX_LAYOUTS):
            self._row_major = self._row_major or _Attempts(self._graph, self._align_outputs)
            return self._row_major.run(inputs, out)
        if layouts not in self._by_layout:
            graph, strides = with_layouts(self._graph, dict(layouts))
            self._by_layout[layouts] = _Attempts(graph, self._align_outputs, strides)
        views: list[Any] = list(inputs)
        for position, layout in layouts:
            views[position] = views[position].transpose(layout.order)
        return self._by_layout[layouts].run(views, out)


def compile_graph(graph: Graph, *, align_outputs: bool = True) -> CompiledGraph:
    return CompiledGraph(graph, align_outputs)


def _source(kernel: Kernel) -> str:
    launches = launches_of(kernel)[0]
    routines = {call.routine: None for launch in launches for call in launch.invocations}
    return machine.module_text(routines, machine.host())


def describe(graph: Graph) -> tuple[Graph, Plan, dict[Kernel, str]]:
    graph, plan = plan_for(graph, guards=True)
    return graph, plan, {step: _source(step) for step in plan.steps if isinstance(step, Kernel)}
