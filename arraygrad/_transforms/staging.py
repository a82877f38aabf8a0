"""Tracing a function inside another transform, with all that it closes over as further inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from arraygrad._array.array import Array, wrap
from arraygrad._array.numbers import Number
from arraygrad._array.operands import array_operand
from arraygrad._core.value import Tracer, Value, ValueLike
from arraygrad._follow import twins
from arraygrad._follow.stores import Stores
from arraygrad._graph.graph import Graph
from arraygrad._graph.tracing import GraphLevel, Traced
from arraygrad._transforms.flat import Flat
from arraygrad._transforms.jit import paths
from arraygrad._transforms.jit.attempts import traced
from arraygrad._transforms.jit.paths import Condition
from arraygrad._transforms.jit.results import Result
from arraygrad._transforms.jit.trace import Trace
from arraygrad._transforms.jit.written import Write


class InnerTrace(Trace):
    """A trace whose refusal is no failure: its caller then runs the function as it is."""

    takes_branches = decides_freely = False

    def writes_of(
        self, whole: Write, before: Traced, after: Value, outputs: list[Value]
    ) -> list[Write]:
        outputs.append(after)
        return [whole]

    def finish_conditions(self, outputs: list[Value]) -> list[Condition]:
        # A graph that fails, at any depth, makes jit run the call eagerly.
        for check in paths.merged(self.conditions) if self.outer is not None else ():
            GraphLevel.require(self, check.value)
        return []


@dataclass
class Staged:
    """The inputs of `graph` are the arguments and then `captured`.

    Its outputs are the `count` results, and then the new contents of the inputs in `written`.
    """

    graph: Graph
    count: int
    #: The arrays that the function closes over, and their values.
    sources: list[Any]
    captured: list[Value]
    #: The positions of inputs, each with that of its new contents among the outputs.
    written: dict[int, int]
    #: Whether it changed Python state that it had read, so that its next call may differ.
    alters_state: bool
    #: What the function did to Python's state.
    stores: Stores

    def undo(self) -> None:
        self.stores.undo()


def stage(
    function: Callable[..., Sequence[Value]],
    like: Sequence[Value],
    roots: Sequence[Any],
    numbers: Sequence[bool] = (),
) -> Staged | None:
    """The graph of `function` for Arrays like `like`, or None if a graph cannot stand for it.

    `roots` are the user's objects that `function` follows or reads. `numbers` marks the leading
    arguments that stand for Python's numbers.
    """
    if not twins.IS_SUPPORTED:
        return None
    kinds = [Number if k < len(numbers) and numbers[k] else Array for k in range(len(like))]
    sources = [kind._of(value) for kind, value in zip(kinds, like)]

    try:
        trace, found = traced(InnerTrace, as_arrays(function), sources, like, roots)
    except Exception:  # If the fault is the function's own, running it raises the same again.
        return None
    count = len(found.found) - len(found.stores)
    captured, owners = found.found[:count], found.found[count:]
    values = [*like, *map(array_operand, captured)]
    written = {part.source: part.value for part in found.writes}
    stored = (leaf for store in found.stores for value in store.values for leaf in value.leaves)
    if (
        any(part.untracked for part in found.writes)
        or Result in map(type, stored)
        or any(k in written for k in found.frozen)
    ):
        trace.reads.stores.undo()
        return None
    for owner, store in zip(owners, found.stores):
        store.apply(owner, [value.make([], [], True) for value in store.values])
    return Staged(
        found.graph, len(found.result.leaves), captured, values[len(like) :], written,
        found.alters_state, trace.reads.stores,
    )  # fmt: skip


def is_plain(value: ValueLike) -> bool:
    """Whether nothing but a back end or a trace stands behind `value`."""
    return not (isinstance(value, Tracer) and value.parts())


def as_arrays(function: Flat) -> Callable[[list[Array]], list[Array]]:
    """A function from Arrays to values, as a trace calls it."""
    return lambda arrays: [
        Array._of(value) if isinstance(value, Tracer) else wrap(value)
        for value in function(*arrays)
    ]
