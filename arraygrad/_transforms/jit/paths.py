"""The conditions on values that a trace met, and the output that says how a run met them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from arraygrad._array import conditions
from arraygrad._core.value import Tracer, Value, computed, device_of
from arraygrad._graph.graph import Graph
from arraygrad._ops.fitting import cast
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.random import Stream
from arraygrad._ops.shapes import index_dtype, to_device

#: The answers to a function's conditions, in the order in which it asks.
Path = tuple[int, ...]


class Condition(NamedTuple):
    #: A tracer while tracing, and its node afterwards.
    value: Any
    answer: int
    line: tuple[str, int]
    #: A check must hold, or the function raises. Any other answer to a branch is another path.
    is_check: bool = False


def status_of(met: list[Condition], device: Any) -> Value:
    """A vector with the answer to each condition."""
    dtype = index_dtype(device)
    return stack(*(cast(to_device(c.value, device), dtype) for c in met), axis=0)


def merged(met: list[Condition]) -> list[Condition]:
    """`met`, with one check in place of each run of checks on one device."""
    result: list[Condition] = []
    for condition in met:
        last = result[-1] if result else None
        if (
            last
            and last.is_check
            and condition.is_check
            and device_of(last.value) is device_of(condition.value)
        ):
            result[-1] = last._replace(value=last.value & condition.value)
        else:
            result.append(condition)
    return result


def answers_in(status: Value) -> Iterator[int]:
    if not isinstance(status, Tracer):
        return iter(computed(status, "a Python condition").tolist())
    parts = (take_slice(status, 0, k) for k in range(status.shape[0]))
    return (conditions.decide(part, "a Python condition") for part in parts)


def streams_in(graph: Graph) -> list[Stream]:
    """The generators that a graph draws from, at any depth."""
    found = (node.params.get("stream") for node in graph.nested_nodes())
    return list(dict.fromkeys(stream for stream in found if stream is not None))


class Rewinder:
    """The states of some generators, to go back to when an attempt is abandoned."""

    def __init__(self) -> None:
        self._states: dict[Stream, tuple[Any, Any]] = {}

    def keep(self, *streams: Stream) -> Rewinder:
        for stream in streams:
            if stream not in self._states:
                self._states[stream] = stream.source, stream.source.bit_generator.state
        return self

    def rewind(self) -> None:
        for stream, (source, state) in self._states.items():
            stream.source, source.bit_generator.state = source, state
