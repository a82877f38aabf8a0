"""A graph as a primitive, so that transforms applied to a compiled function stay compiled."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import Pullback, linearize
from arraygrad._autograd.thresholds import report_summary
from arraygrad._compiler.executors import executor_for
from arraygrad._core.forking import no_fork
from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Primitive, Rule
from arraygrad._core.traits import ARRAY_FUNCTION, Form, Linearity
from arraygrad._core.value import Params, Slopes, Spec, Tracer, Value, innermost_level, is_tracked
from arraygrad._core.watches import current_watch
from arraygrad._devices.base import Device
from arraygrad._graph.counting import trace_counting
from arraygrad._graph.graph import Graph, Subgraph
from arraygrad._graph.replay import Replay

_MAX_DERIVED = 16


def _present(values: Slopes) -> list[Value]:
    return [value for value in values if value is not None]


def _spread(values: Slopes, present: Sequence[bool]) -> list[Value | None]:
    remaining = iter(values)
    return [next(remaining) if flag else None for flag in present]


class Program:
    """A traced graph, compiled when it first runs. Call it on values of any level."""

    def __init__(self, graph: Graph, *, is_derived: bool = False) -> None:
        self.graph = graph
        self._is_derived = is_derived
        #: Running it twice is not the same as running it once.
        self.impure = any(node.is_impure for node in graph.nodes)
        self._derived: dict[Hashable, tuple[Program, list[bool], int]] = {}

    def __repr__(self) -> str:
        return f"<{len(self.graph.nodes)} operations>"

    @cached_property
    def run(self) -> Callable[..., Sequence[Value]]:
        """The compiled function, for values that are no tracers."""
        return executor_for(self.graph)

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.graph)

    def __call__(self, *values: Value) -> Sequence[Value]:
        traced = any(isinstance(value, Tracer) for value in values)
        # The rules below run the graph again, and an enclosing jit fuses better across it.
        if current_trace() is not None or (self.impure and (traced or innermost_level.get())):
            return self.replay(*values)
        if not traced:
            return self.run(*values)
        if current_watch() is None or self._is_derived or not self._has_thresholds:
            return _call(*values, program=self)
        return self._counting(values)

    @cached_property
    def _has_thresholds(self) -> bool:
        return any(n.primitive and n.primitive.on_threshold for n in self.graph.nested_nodes())

    def _counting(self, values: Sequence[Value]) -> Sequence[Value]:
        """The results, with ties counted now: no derivative may ever be asked of these."""
        wanted = tuple(map(is_tracked, values))

        def forward(*inputs: Value) -> Slopes:
            return _linearized(self, inputs, wanted)[0]

        return _present(self.derive(("ties", wanted), forward, list(values)))

    def derive(
        self, key: Hashable, function: Callable[..., Any], values: list[Value]
    ) -> list[Value | None]:
        """``function(*values)``, compiled once for each `key`. Results may be None."""
        with no_fork:
            derived = self._derived.get(key)
        if derived is None:
            present: list[bool] = []

            def traced(*inputs: Value) -> list[Value]:
                results = function(*inputs)
                present[:] = [result is not None for result in results]
                return _present(results)

            graph, size = trace_counting(traced, values)
            derived = Program(graph, is_derived=True), present, size
            with no_fork:
                if len(self._derived) >= _MAX_DERIVED:
                    del self._derived[next(iter(self._derived))]
                self._derived[key] = derived
        program, present, size = derived
        results = program(*values)
        if size:
            report_summary(results[-1], size)
        return _spread(results, present)


def _linearized(
    program: Program, values: Sequence[Value], wanted: tuple[bool, ...]
) -> tuple[list[Value], Pullback]:
    def forward(*tracked: Value) -> list[Value]:
        pairs = zip(_spread(tracked, wanted), values)
        return program.replay(*(value if t is None else t for t, value in pairs))

    return linearize(forward, [v for v, flag in zip(values, wanted) if flag])


def _pull_back(g: Slopes, *rest: Value, program: Program, wanted: tuple[bool, ...]) -> Slopes:
    """The backward pass recomputes the forward one, fused with it, instead of keeping it."""
    given = tuple(cotangent is not None for cotangent in g)
    count = len(rest)

    def backward(*values: Value) -> Slopes:
        pullback = _linearized(program, values, wanted)[1]
        return _spread(pullback(_spread(values[count:], given), retain=False), wanted)

    return program.derive(("vjp", wanted, given), backward, [*rest, *_present(g)])


class RunsProgram(Primitive):
    """A primitive whose operands and results are those of its parameter ``program``."""

    def subgraphs(self, params: Params) -> Sequence[Subgraph]:
        return [Subgraph(params["program"].graph)]

    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        return self.numpy(*args, **params)

    def result_devices(self, device: Device, count: int, params: Params) -> Sequence[Device]:
        return [node.device for node in params["program"].graph.outputs]


class _Call(RunsProgram):
    _joint = Rule(_pull_back)
    _single = Rule(lambda g, x, *, program: _pull_back(g, x, program=program, wanted=(True,))[0])

    def jvp(
        self, tangents: Sequence[Value | None], args: Sequence[Value], out: Any, params: Params
    ) -> Any:
        program = params["program"]
        given = tuple(tangent is not None for tangent in tangents)
        count = len(args)

        def forward(*values: Value) -> Slopes:
            return push_forward(program.replay, values[:count], _spread(values[count:], given))[1]

        return program.derive(("jvp", given), forward, [*args, *_present(tangents)])

    def pullback(self, position: int, args: Sequence[Value], params: Params) -> Rule | None:
        return self._single

    def joint_pullback(self, wanted: tuple[bool, ...], params: Params) -> Rule | None:
        return self._joint

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        program = params["program"]
        key = ("vmap", tuple(batched), tuple(arg.shape for arg in args))
        return program.derive(key, lambda *v: map_batch(program.replay, v, batched), list(args))


_call = _Call(
    "call",
    lambda *values, program: tuple(program.run(*values)),
    infer=lambda *values, program: tuple(Spec(n.shape, n.dtype) for n in program.graph.outputs),
    multiple=True,
    traits=ARRAY_FUNCTION.but(linear=Linearity.OF_BODY, form=Form.BODY),
)
