"""The level that records operations into a graph instead of running them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from arraygrad._core.mode import changed_mode
from arraygrad._core.pins import copy_buffer, map_buffers
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import (
    Level,
    Params,
    Scalar,
    Shape,
    Spec,
    Tracer,
    Value,
    computed,
    device_of,
    is_python_scalar,
    layers,
)
from arraygrad._devices.base import Device
from arraygrad._devices.lengths import has_unknown, needs_lengths
from arraygrad._devices.numpy_backend import CPU
from arraygrad._errors import CannotCompileError, Obstacle, user_line
from arraygrad._graph.graph import INPUT, LITERAL, PROJECT, STOP, Graph, Node, ancestry
from arraygrad._graph.replay import evaluate
from arraygrad._ops.fitting import cast, full
from arraygrad._ops.gathering import gather
from arraygrad._ops.shapes import index_dtype

#: Compile time is linear in the graph, and past this it is no longer worth the wait.
MAX_OPERATIONS = 500_000


class Traced(Tracer):
    """A node while its trace runs. `dynamic` means that it depends on arguments or on chance."""

    __slots__ = ("dynamic", "layout", "node")

    def __init__(self, level: GraphLevel, node: Node, dynamic: bool) -> None:
        self.level = level
        self.node = node
        self.shape = node.shape
        self.dtype = node.dtype
        self.dynamic = dynamic
        #: The strides of an input that is not row-major, which decide what reshapes are views.
        self.layout: tuple[int, ...] | None = None

    @property
    def device(self) -> Device:
        return self.node.device

    def parts(self) -> tuple[Value, ...]:
        return ()

    def stopped(self) -> Value:
        node = self.level.add(STOP, (self.node,), {}, self.node, self.device)
        result = Traced(self.level, node, self.dynamic)
        result.shape = self.shape  # It may have selected axes.
        return result

    def concrete(self, purpose: str) -> Value:
        if self.dynamic:
            self.level.refuse_value(purpose)
        return self.level.evaluate_now(self.node, purpose)


def _narrowed(spec: Spec, device: Device) -> Spec:
    return spec if device is CPU else Spec(spec.shape, device._backend.narrow(spec.dtype, device))


class GraphLevel(Level):
    #: Whether an input is tracked by a level outside the trace.
    tracks_inputs = False
    #: The log of what the user's Python reads, for a level that traces such code.
    reads: Any = None
    #: Whether it may keep to one side of a branch on values.
    takes_branches = False
    #: The sum of what `note_ties` was given.
    ties: Value | None = None
    #: Whether a branch costs no more than a check, as it does not inside a rolled loop.
    decides_freely = False

    def __init__(self, name: str = "jit") -> None:
        super().__init__(name)
        self.inputs: list[Node] = []
        self.nodes: list[Node] = []
        self.differentiated: set[Node] = set()
        #: What each input held, or was like, when the trace began.
        self.examples: dict[Node, Any] = {}
        self._known: dict[Node, Value] = {}
        #: The results of the user's factorisations, which raise in eager mode if they fail.
        self.fallible: list[Traced] = []
        #: The `Selection` of each mask, and the sites for which `may_take` said yes.
        self.selections: dict[Node, Any] = {}
        self.liberties: list[Hashable] = []

    def refuse(self, reason: str, *advice: str) -> NoReturn:
        error = CannotCompileError(Obstacle(reason, user_line(), *advice))
        self.failure = self.failure or error
        raise error

    def refuse_value(self, purpose: str, *advice: str) -> NoReturn:
        self.refuse(f"{purpose} depends on the values of its arguments", *advice)

    def may_take(self, site: Hashable) -> bool:
        """Whether the code at `site` may be traced in a more general form than this call needs."""
        return False

    def _refuse_unknown(self, shape: Shape) -> None:
        if has_unknown(shape):
            needs_lengths("a graph")  # A trace that left it open starts again.
            self.refuse("an array has unknown chunk sizes (call its compute_chunk_sizes() first)")

    def add(
        self, operation: Any, operands: tuple[Any, ...], params: Params, like: Any, device: Device
    ) -> Node:
        if len(self.nodes) >= MAX_OPERATIONS:
            self.refuse(f"it has over {MAX_OPERATIONS:,} operations (ag.scan keeps a loop rolled)")
        self._refuse_unknown(like.shape)
        node = Node(operation, operands, params, like.shape, like.dtype, device)
        self.nodes.append(node)
        return node

    def new_input(self, like: Any, device: Device, *, dynamic: bool = True) -> Traced:
        self._refuse_unknown(like.shape)
        self.inputs.append(Node(INPUT, (), {}, like.shape, like.dtype, device))
        self.examples[self.inputs[-1]] = like
        return Traced(self, self.inputs[-1], dynamic)

    def literal(self, value: Value) -> Traced:
        params = {"value": map_buffers(copy_buffer, value)}
        return Traced(self, self.add(LITERAL, (), params, value, device_of(value)), False)

    def lift(self, value: Value) -> Traced:
        """Any array value as a tracer of this level."""
        if not isinstance(value, Tracer):
            return self.literal(value)
        if not value.level.alive:
            raise value.level.escaped()
        if type(value) is Traced and value.level is self:
            return value
        return self.close_over(value)

    def lifted(self, result: Any) -> Any:
        """As `lift`, for the one result or the several of a primitive."""
        return result if type(result) is tuple else self.lift(result)

    def close_over(self, value: Tracer) -> Traced:
        """Make a tracer of a level outside this one an input."""
        self.refuse("it uses a tracked value that is not among its arguments")

    # What `Mode.trace` does for arrays from outside. Graphs of values meet none.

    def stand_in(self, root: Any) -> Any:
        return root

    def capture(self, value: Value) -> Value:
        return self.literal(value)

    def call_hook(self, hook: Callable[[Any], Any], cotangent: Any) -> Any:
        return hook(cotangent)

    def decide(self, value: Traced, purpose: str) -> Any:
        """The one boolean or integer in `value`."""
        return computed(value, purpose).item()

    def require(self, condition: Traced) -> None:
        """Make the graph fail unless `condition` holds. It does so by an index out of range."""
        device = condition.device
        position = cast(~condition, index_dtype(device))
        gather(full((1,), False, np.dtype(bool), device), position, axis=0)

    def note_ties(self, summary: Value, primals: Sequence[Value] = ()) -> None:
        """`summary` counts the values on a threshold in a traced derivative in `primals`."""
        self.ties = summary if self.ties is None else self.ties + summary
        self.differentiated.update(self.lift([v, *layers(v)][-1]).node for v in primals)

    def note_write(self, root: Any) -> None:
        """An Array is about to be written to."""

    def shown(self, value: Traced) -> Value:
        """The numbers for a text."""
        return value

    def ask(self, name: str, question: Callable[..., Any], values: Sequence[Value]) -> Any:
        """``question(*values)``, which needs real arrays and gives no floating-point number."""
        self.refuse(f"{name} needs the values of its arguments")

    @contextlib.contextmanager
    def without_branches(self) -> Iterator[None]:
        before, self.takes_branches = self.takes_branches, False
        try:
            yield
        finally:
            self.takes_branches = before

    def freeze(self, node: Node, purpose: str) -> Value:
        """The present contents of an input, on which the trace depends from now on."""
        self.refuse(f"{purpose} depends on values")

    def evaluate_now(self, node: Node, purpose: str) -> Value:
        """The contents of a node that depends on no argument."""
        for step in ancestry([node], self._known):
            if step.name == INPUT:
                self._known[step] = self.freeze(step, purpose)
                continue
            args = [self._known[o] if type(o) is Node else o for o in step.operands]
            with changed_mode(trace=None):
                self._known[step] = evaluate(step, args)
        return self._known[node]

    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        if "inplace" in params:  # The executor works out for itself which writes are in place.
            params = {name: value for name, value in params.items() if name != "inplace"}
        operands: list[Node | Scalar] = []
        device, dynamic = CPU, primitive.impure
        for arg in args:
            if is_python_scalar(arg):
                operands.append(arg)
                continue
            traced = arg if type(arg) is Traced and arg.level is self else self.lift(arg)
            dynamic = dynamic or traced.dynamic
            device = device if traced.node.device is CPU else traced.node.device
            operands.append(traced.node)
        result = primitive.infer(*operands, **params)
        device = primitive.result_device(device, params)
        if not primitive.multiple:
            result = _narrowed(result, device)
            return Traced(
                self, self.add(primitive, tuple(operands), params, result, device), dynamic
            )
        node = self.add(
            primitive, tuple(operands), params, result[0] if result else np.True_, device
        )
        devices = primitive.result_devices(device, len(result), params)
        return tuple(
            Traced(self, self.add(PROJECT, (node,), {"position": k}, spec, devices[k]), dynamic)
            for k, spec in enumerate(map(_narrowed, result, devices))
        )

    def graph(self, outputs: Sequence[Value]) -> Graph:
        for output in outputs:
            self._refuse_unknown(output.shape)
        nodes = [self.lift(output).node for output in outputs]
        return Graph(self.inputs, self.nodes, nodes).pruned()


def trace_values(function: Callable[..., Sequence[Value]], like: Sequence[Any]) -> Graph:
    """The graph of a function of values, for arguments with the shapes and devices of `like`."""
    with GraphLevel() as level, changed_mode(trace=level, suspended_rank=0):
        inputs = [level.new_input(x, x.device if type(x) is Node else device_of(x)) for x in like]
        return level.graph(function(*inputs))
