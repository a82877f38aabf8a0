"""Showing what jit makes of a function."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from arraygrad._compiler.executors import Description, describe, target_of
from arraygrad._compiler.fusion.ir import Kernel, LibraryCall
from arraygrad._errors import CannotCompileError
from arraygrad._graph.graph import INPUT, LITERAL, PROJECT, Graph, Node
from arraygrad._graph.printing import graph_dot, graph_text
from arraygrad._transforms.boundary import Function
from arraygrad._transforms.jit.arguments import Arguments
from arraygrad._transforms.jit.attempts import traced
from arraygrad._transforms.jit.call import Compiled
from arraygrad._transforms.jit.trace import Trace

_TARGETS = ("cpu", "cuda")
#: Graphviz takes minutes over more nodes than this.
_MAX_DRAWN = 600


@dataclass(frozen=True)
class KernelSource:
    """A fused kernel: LLVM IR for the CPU, CUDA C++ for a GPU."""

    name: str
    source: str = field(repr=False)


class Explanation:
    """What `jit` makes of a function. ``str()`` shows the graph before and after optimisation."""

    def __init__(
        self,
        title: str,
        traced: Graph | None,
        description: Description | None,
        history: Sequence[str],
        branches: Sequence[tuple[str, int]] = (),
    ) -> None:
        self._title = title
        self._traced = traced
        self._plan: Any
        self._graph, self._plan, sources = description or (Graph([], [], []), None, {})
        self._branches = list(dict.fromkeys(branches))
        #: Why a compiled function was traced again or runs eagerly, each with the user's line.
        self.reasons = list(history)
        self._names = {kernel: f"kernel_{number}" for number, kernel in enumerate(sources)}
        #: The fused kernels, in the order in which they run.
        self.kernels = [KernelSource(self._names[kernel], text) for kernel, text in sources.items()]

    def _step_text(self, step: Kernel | LibraryCall) -> str:
        if isinstance(step, LibraryCall):
            return f"  call {step.node.name}"
        if not step.rows:
            return f"  {self._names[step]}: {len(step.stages)} small loops in turn"
        loops = "; ".join(" x ".join(map(str, stage.space)) for stage in step.stages)
        return f"  {self._names[step]}: loops over {loops}"

    def __str__(self) -> str:
        reasons = [f"{self._title} {'was ' * r.startswith('traced')}{r}" for r in self.reasons]
        if self._traced is None:
            return "\n".join(reasons)
        parts = [
            *reasons,
            *(
                f"It holds for one side of the branch at {file}:{line}"
                for file, line in self._branches
            ),
            f"{self._title} as traced, {len(self._traced.nodes)} operations:",
            graph_text(self._traced),
            f"\nafter optimisation, {len(self._graph.nodes)} operations:",
            graph_text(self._graph),
        ]
        if self._plan is None:
            return "\n".join([*parts, "\nThe back end runs this graph."])
        return "\n".join([*parts, "\nruns as:", *map(self._step_text, self._plan.steps)])

    __repr__ = __str__

    def _members(self) -> dict[str, list[Node]]:
        """The nodes of each kernel: its roots, and what it is the first to compute for them."""
        steps = self._plan.steps if self._plan else ()
        taken = {step.node for step in steps if isinstance(step, LibraryCall)}
        taken.update(node for kernel in self._names for node in kernel.nodes)
        members = {}
        for kernel, name in self._names.items():
            members[name] = nodes = list(dict.fromkeys(kernel.nodes))
            for node in nodes:
                for source in node.sources:
                    if source not in taken and source.name not in (INPUT, LITERAL, PROJECT):
                        taken.add(source)
                        nodes.append(source)
        return members

    def to_dot(self) -> str:
        """The optimised graph for Graphviz, with shapes, dtypes and a box around each kernel."""
        return graph_dot(self._graph, self._title, self._members())

    def _repr_svg_(self) -> str | None:
        """The drawing that notebooks show; None, which gives the text, without Graphviz."""
        import shutil
        import subprocess

        program = shutil.which("dot")
        if program is None or len(self._graph.nodes) > _MAX_DRAWN:
            return None
        try:
            return subprocess.run(
                [program, "-Tsvg"], input=self.to_dot(), capture_output=True, check=True,
                encoding="utf-8", timeout=30,
            ).stdout  # fmt: skip
        except (OSError, subprocess.SubprocessError):
            return None


def explain(f: Function, *args: Any, target: str | None = None) -> Explanation:
    """What `jit` makes of ``f(*args)``, without running it.

    The result prints as the graph before and after optimisation. It has ``to_dot()`` and
    ``kernels``, each with a ``name`` and a ``source``. `target` is ``"cpu"`` or ``"cuda"``, which
    needs no GPU; by default it follows the arguments. For a function that `jit` made, its
    ``reasons`` say why that was traced again or runs eagerly. For any other that cannot be
    compiled, this raises `JitFallbackError`.

    >>> ag.explain(ag.grad(lambda x: xp.sum(xp.sin(x) ** 2)), np.ones(1000)).kernels
    [KernelSource(name='kernel_0')]
    """
    if target is not None and target not in _TARGETS:
        raise ValueError(f"target must be 'cpu', 'cuda' or None, not {target!r}")
    history = list(f._cache.history) if type(f) is Compiled else []
    title = getattr(f, "__name__", "the function")
    arguments = Arguments(args, {})
    call = functools.partial(arguments.call, f)
    try:
        trace, found = traced(
            Trace, call, arguments.sources, arguments.values, [f], arguments.statics
        )
    except CannotCompileError as error:
        if type(f) is not Compiled:
            raise
        return Explanation(title, None, None, history or [f"runs eagerly because {error.obstacle}"])
    trace.reads.stores.undo()
    description = describe(found.graph, target or target_of(found.graph))
    notes = trace.literal_sites.notes.items()
    history += [f"at {file}:{line}: {note}" for (file, line), note in notes]
    branches = [condition.line for condition in found.conditions if not condition.is_check]
    return Explanation(title, found.graph, description, history, branches)
