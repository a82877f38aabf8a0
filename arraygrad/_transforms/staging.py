"""Tracing a function inside another transform, with all that it closes over as further inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arraygrad._array.array import Array, wrap
from arraygrad._array.handle import peek
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Tracer, Value, ValueLike, concrete
from arraygrad._graph.graph import Graph
from arraygrad._transforms.jit.guards import Survey
from arraygrad._transforms.jit.surroundings import Surroundings
from arraygrad._transforms.jit.trace import Trace, source_value


class InnerTrace(Trace):
    """A trace whose refusal is no failure: its caller then runs the function as it is."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(survey)
        self._outer = current_trace()

    def borrow(self, value: Value) -> Array:
        if self._outer is not None and isinstance(value, np.generic):
            self._outer.borrow(value)  # Its guards must know that NumPy computed something.
        return super().borrow(value)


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
    #: What the function could reach, for seeing and taking back what it did to Python's state.
    survey: Survey


def stage(
    function: Callable[..., Sequence[Value]], like: Sequence[Value], roots: Sequence[Any]
) -> Staged | None:
    """The graph of `function` for Arrays like `like`, or None if a graph cannot stand for it.

    `roots` are the user's objects that `function` calls or reads.
    """
    survey = Survey(roots)
    sources = [0.0 if getattr(value, "weak", False) else Array._of(value) for value in like]
    try:
        found = InnerTrace(survey).run(
            lambda arrays: list(map(wrap, function(*arrays))), sources, like
        )
    except Exception:  # If the fault is the function's own, running it raises the same again.
        survey.undo()
        return None
    captured = found.guards.captured()
    written = {position: output for position, output, _ in found.writes}
    if captured is not None and not any(untracked for _, _, untracked in found.writes):
        values = [*like, *map(source_value, captured)]
        if all(
            k not in written and was.match(concrete(values[k], "a Python condition"))
            for k, was in found.frozen.items()
        ):
            count = len(found.leaves)
            return Staged(found.graph, count, list(captured), values[len(like) :], written, survey)
    survey.undo()
    return None


def closes_over_tracers(roots: Sequence[Any]) -> bool:
    """Whether the user's code can reach an Array that belongs to a transform or a tape."""
    values = (peek(p.value) for p in Surroundings(roots).places if type(p.value) is Array)
    return any(isinstance(value, Tracer) and value.level.alive for value in values)


def is_plain(value: ValueLike) -> bool:
    """Whether nothing but a back end or a trace stands behind `value`."""
    return not (isinstance(value, Tracer) and value.parts())
