"""Running a graph on Dask: each run of elementwise operations is one compiled task per block."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from dask.base import tokenize

from arraygrad._compiler.targets.llvm import target as llvm
from arraygrad._core.forking import no_fork
from arraygrad._core.threads import single_threaded
from arraygrad._core.traits import Form
from arraygrad._core.value import Buffer, Spec, Value
from arraygrad._devices.dask.blocks import elementwise
from arraygrad._devices.lengths import ChunkedShape
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import Graph, Node, ancestry
from arraygrad._graph.replay import evaluate
from arraygrad._graph.tracing import trace_values
from arraygrad._ops.fitting import full
from arraygrad._ops.shapes import copy


class BlockKernel:
    """Elementwise operations on blocks. It pickles, and a process compiles it on first use."""

    __name__ = "fused"

    def __init__(self, inputs: Sequence[Node], nodes: Sequence[Node]) -> None:
        slots = {node: slot for slot, node in enumerate([*inputs, *nodes])}
        #: An operand is a slot in a tuple, or else a Python scalar.
        self._steps = [
            (n.primitive, [(slots[o],) if type(o) is Node else o for o in n.operands], n.params)
            for n in nodes
        ]
        self._token = tokenize([(p.name, repr(args), repr(rest)) for p, args, rest in self._steps])

    def __hash__(self) -> int:
        return hash(self._token)

    def __eq__(self, other: object) -> bool:
        return type(other) is BlockKernel and other._token == self._token

    def evaluate(self, *inputs: Value) -> list[Value]:
        values = list(inputs)
        for primitive, operands, params in self._steps:
            if primitive.name == "full":
                values.append(full(**{**params, "device": CPU}))
            else:
                args = [values[o[0]] if type(o) is tuple else o for o in operands]
                values.append(primitive(*args, **params))
        return values[-1:]

    def __call__(self, *blocks: Any) -> Any:
        with no_fork:  # One thread compiles while the others, which mostly want the same, wait.
            compiled = _compiled(self, tuple(Spec(block.shape, block.dtype) for block in blocks))
        with single_threaded():  # Dask already runs a task on each core.
            return np.asarray(compiled(*blocks)[0])


@functools.lru_cache(maxsize=256)
def _compiled(kernel: BlockKernel, specs: tuple[Spec, ...]) -> Callable[..., Sequence[Value]]:
    return llvm.compile_graph(trace_values(kernel.evaluate, specs))


def _is_fusible(node: Node) -> bool:
    is_elementwise = node.form in (Form.ELEMENTWISE, Form.CAST)
    return is_elementwise and node.device is not CPU and node.ndim > 0


def _steps(graph: Graph) -> list[tuple[Node, BlockKernel | None, Sequence[Node]]]:
    """The nodes that become arrays, each with its kernel, if it has one, and that one's inputs."""
    users, outputs = graph.users(), set(graph.outputs)
    inner = {
        node
        for node in graph.nodes
        if _is_fusible(node)
        and node not in outputs
        and all(_is_fusible(user) and user.shape == node.shape for user in users[node])
    }
    numbers = {node for node in graph.nodes if node.name == "full" and not node.ndim}
    outside = set(graph) - inner - numbers
    steps: list[tuple[Node, BlockKernel | None, Sequence[Node]]] = []
    for node in graph.nodes:
        if node in inner:
            continue
        if _is_fusible(node) and not inner.isdisjoint(node.sources):
            nodes = [*ancestry(node.sources, outside), node]
            inputs = list({s: None for n in nodes for s in n.sources if s in outside})
            steps.append((node, BlockKernel(inputs, nodes), inputs))
        else:
            steps.append((node, None, ()))
    return steps


class _Chunking:
    """The chunks that a call has met so far, by shape and by length, for the arrays it creates."""

    def __init__(self) -> None:
        self._seen: dict[Any, Any] = {}

    def note(self, value: Any) -> None:
        if type(value) is Buffer:
            shape: Any = value.shape
            self._seen.setdefault(shape, shape.chunks)
            for length, chunks in zip(shape, shape.chunks):
                self._seen.setdefault(length, chunks)

    def applied_to(self, node: Node) -> Node:
        """`node`, with this call's chunks in place of those from when it was traced."""
        if (
            node.device is CPU
            or node.form not in (Form.FILL, Form.REINDEX)
            or "shape" not in node.params
        ):
            return node
        shape = tuple(node.shape)
        chunks = self._seen.get(shape)
        if chunks is None and node.name != "reshape":
            chunks = [self._seen.get(n, (n,) * (n == 1)) for n in shape]
        if chunks and all(chunks):
            shape = ChunkedShape.of(shape, chunks)
        params = {**node.params, "shape": shape}
        return Node(node.primitive, node.operands, params, shape, node.dtype, node.device)


def dask_executor(graph: Graph) -> Callable[..., Sequence[Value]]:
    steps = _steps(graph)

    def run(*inputs: Value) -> list[Value]:
        values, chunking = dict(zip(graph.inputs, inputs)), _Chunking()
        for value in inputs:
            chunking.note(value)
        for node, kernel, sources in steps:
            if kernel is None:
                args = [values[o] if type(o) is Node else o for o in node.operands]
                values[node] = evaluate(chunking.applied_to(node), args)
            else:
                upload = functools.partial(node.device._backend.from_host, device=node.device)
                given = [values[source] for source in sources]
                arrays = [v.raw if type(v) is Buffer else upload(v) for v in given]
                values[node] = Buffer(elementwise(kernel, arrays, node.dtype), node.device)
            chunking.note(values[node])
        return [copy(values[node]) for node in graph.outputs]

    return run
