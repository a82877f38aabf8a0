"""Running a small graph on NumPy's arrays many thousand times, with no compilation to wait for."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from arraygrad._core.traits import Memory
from arraygrad._core.value import Value
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import Graph, Node
from arraygrad._graph.inplace import plan_writes
from arraygrad._graph.replay import evaluate
from arraygrad._ops import elementwise, indexing, joining
from arraygrad._transforms.solving.host import on_host

#: On NumPy's scalars, an operator takes a tenth of the time of its ufunc.
_OPERATORS: dict[Any, Callable[..., Any]] = {
    elementwise.add: operator.add,
    elementwise.subtract: operator.sub,
    elementwise.multiply: operator.mul,
    elementwise.divide: operator.truediv,
    elementwise.negative: operator.neg,
}


class Condition(NamedTuple):
    node: Node
    answer: int
    #: A check has to hold. Any other answer to a branch is another path.
    is_check: bool


class Detour(Exception):
    """The condition at `position` has another answer."""

    def __init__(self, position: int, answer: int) -> None:
        self.position, self.answer = position, answer


def _expect(position: int, answer: int, found: Any) -> None:
    if (found := int(on_host(found))) != answer:
        raise Detour(position, found)


def _function_of(node: Node, **extra: Any) -> Callable[..., Any]:
    if node.primitive is None or any(n.device is not CPU for n in (node, *node.sources)):
        return lambda *args: evaluate(node, args, **extra)
    if node.primitive in _OPERATORS and node.dtype.kind in "fc":
        return _OPERATORS[node.primitive]
    if node.primitive is indexing.index:
        return operator.itemgetter(node.params["key"])
    if node.primitive is joining.stack and node.ndim == 1:
        return lambda *items: np.array(items, node.dtype)
    params = {**node.params, **extra}
    return functools.partial(node.primitive.numpy, **params) if params else node.primitive.numpy


class Stepper:
    """A graph as a list of calls. Its first `count` inputs vary, and the others are bound once.

    Each condition is tested before anything that came after it runs.
    """

    def __init__(self, graph: Graph, count: int, conditions: Sequence[Condition] = ()) -> None:
        slot = {node: k for k, node in enumerate(graph)}
        self._blank: list[Any] = [None] * (len(slot) + 1)
        self._count = count
        self._once: list[Any] = []
        self._steps: list[Any] = []
        writes = plan_writes(graph, graph.users(), lazy=False)
        varying, waiting = set(graph.inputs[:count]), list(enumerate(conditions))[::-1]
        for node in (None, *graph.nodes):
            if node is not None:
                places = [slot[o] if type(o) is Node else self._constant(o) for o in node.operands]
                is_fixed = not waiting and varying.isdisjoint(node.sources)
                function = _function_of(node)
                if node in writes.in_place and node.operands[0] in varying:
                    function = _function_of(node, inplace=True)
                if node in writes.copied_slices and node.ndim:
                    function = functools.partial(_copied, function)
                (self._once if is_fixed else self._steps).append(
                    _step(function, places, slot[node])
                )
                varying.update(() if is_fixed else [node])
            done = len(graph.inputs) - 1 if node is None else slot[node]
            while waiting and slot[waiting[-1][1].node] <= done:
                position, (tested, answer, _) = waiting.pop()
                expect = functools.partial(_expect, position, answer)
                self._steps.append(_step(expect, [slot[tested]], len(slot)))
        self._outputs = [
            (slot[node], node not in varying or not _is_new(node)) for node in graph.outputs
        ]

    def _constant(self, scalar: Any) -> int:
        self._blank.append(scalar)
        return len(self._blank) - 1

    def bind(self, *params: Value) -> Callable[..., list[Any]]:
        """The function of the varying inputs. It raises `Detour` where the graph does not apply."""
        start, count, steps, outputs = list(self._blank), self._count, self._steps, self._outputs
        start[count : count + len(params)] = params
        _run(self._once, start)

        def run(*args: Any) -> list[Any]:
            slots = start.copy()
            slots[:count] = args
            _run(steps, slots)
            return [np.array(on_host(slots[k]))[()] if copy else slots[k] for k, copy in outputs]

        return run


def _is_new(node: Node) -> bool:
    return node.memory in (Memory.OWN, Memory.WRITES) and node.device is CPU


def _copied(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args).copy()


def _step(function: Callable[..., Any], places: list[int], target: int) -> tuple[Any, ...]:
    if len(places) in (1, 2):
        return function, places[0], places[1] if len(places) == 2 else None, target
    return function, None, places, target


def _run(steps: Sequence[tuple[Any, ...]], slots: list[Any]) -> None:
    for function, first, second, target in steps:
        if second is None:
            slots[target] = function(slots[first])
        elif first is None:
            slots[target] = function(*[slots[k] for k in second])
        else:
            slots[target] = function(slots[first], slots[second])
