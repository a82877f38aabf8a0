"""Running a loop one step at a time, from Python."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from arraygrad._core.value import Value, computed
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import Graph, Node, Repetition, Subgraph
from arraygrad._ops.fitting import full
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.shapes import copy


def decided(value: Value) -> Any:
    """The number in a count or a condition."""
    return computed(value, "a loop").item()


def _steps(loop: Repetition, constants: Sequence[Value]) -> Iterable[int]:
    count = decided(constants[0]) if loop.counted else loop.length
    if count is None:
        return itertools.count()
    steps = range(count if loop.length is None else min(count, loop.length))
    return reversed(steps) if loop.backwards else steps


def _stacked(rows: list[Any], like: Node) -> Value:
    if not rows:
        return full((0, *like.shape), 0, like.dtype, like.device)
    if any(row is None for row in rows):
        blank = full(like.shape, 0, like.dtype, like.device)
        rows = [blank if row is None else row for row in rows]
    return stack(*rows, axis=0)


def step_through(
    body: Subgraph, run: Callable[..., Sequence[Value]], *operands: Value
) -> tuple[Value, ...]:
    """The results of a loop, given the function `run` for one step."""
    loop = body.repetition
    assert loop is not None
    constants, carries, xs = loop.split(operands)
    results, length = body.graph.outputs[loop.carries :], loop.length or 0
    allocate = np.empty if loop.is_fixed else np.zeros
    columns: list[Any] = [
        allocate((length, *node.shape), node.dtype) if node.device is CPU else [None] * length
        for node in results
    ]
    for step in _steps(loop, constants):
        if loop.conditional and not decided(carries[0]):
            break
        slices = [x[step] if type(x) is np.ndarray else take_slice(x, 0, step) for x in xs]
        outputs = run(*constants, *carries, *slices)
        carries = list(outputs[: loop.carries])
        for column, value in zip(columns, outputs[loop.carries :]):
            column[step] = value
    carries = [
        copy(new) if new is old else new for new, old in zip(carries, loop.split(operands)[1])
    ]
    stacks = (_stacked(c, node) if type(c) is list else c for c, node in zip(columns, results))
    return (*carries, *stacks)


def from_python(
    bodies: Sequence[Subgraph], compile_graph: Callable[[Graph], Callable[..., Sequence[Value]]]
) -> Callable[..., Sequence[Value]]:
    """A loop or a branch of which only the bodies are compiled."""
    runs = [compile_graph(body.graph) for body in bodies]
    if len(bodies) == 1:
        return functools.partial(step_through, bodies[0], runs[0])
    return lambda *operands: tuple(runs[not decided(operands[0])](*operands))
