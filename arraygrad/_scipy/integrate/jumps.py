"""Finding jumps of an integrand that move with the parameters.

Such a jump adds a term to the derivative of the integral, which no derivative of the integrand
shows. So it is refused.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from arraygrad._core.traits import Form, Linearity
from arraygrad._core.value import is_inexact
from arraygrad._errors import NotDifferentiableError
from arraygrad._graph.graph import Graph, Node
from arraygrad._ops import elementwise
from arraygrad._transforms.solving.paths import Path, Piecewise
from arraygrad._transforms.solving.stepping import Stepper

_HALVINGS = 40


def _is_switch(node: Node) -> bool:
    """Whether it turns numbers into something that is constant between jumps."""
    if node.primitive is None or node.has_several_results or not any(map(is_inexact, node.sources)):
        return False
    if not is_inexact(node):
        return node.primitive.traits.linear is not Linearity.GUARD
    partials = getattr(node.primitive, "partials", ()) if node.form is Form.ELEMENTWISE else ()
    return bool(partials) and all(partial is None for partial in partials)


def _switches(path: Path, moving: Collection[int]) -> list[Node]:
    graph, count = path.with_conditions, path.count
    places = [*range(count), *(count + position for position in path.positions)]
    reached = graph.reach(k for k, place in enumerate(places) if place in moving)
    found = [node for node in graph.nodes if not reached.isdisjoint(node.sources)]
    return [node for node in found if _is_switch(node) or node.primitive is elementwise.remainder]


def may_jump(function: Piecewise, moving: Collection[int]) -> bool:
    """Whether the arguments and parameters at `moving` decide between expressions."""
    return any(_switches(path, moving) for path in function.paths)


class _Survey:
    def __init__(self, function: Piecewise, params: Sequence[Any], moving: Collection[int]) -> None:
        self._function, self._params, self._moving = function, params, moving
        self._readers: dict[Path, Any] = {}
        self._numeric = function.numeric(params)

    def _reader(self, path: Path) -> Any:
        nodes, graph = _switches(path, self._moving), path.with_conditions
        wraps = [node for node in nodes if node.primitive is elementwise.remainder]
        quotients = [
            Node(elementwise.floor_divide, n.operands, {}, n.shape, n.dtype, n.device)
            for n in wraps
        ]
        outputs = [node for node in nodes if node not in wraps] + quotients
        graph = Graph(graph.inputs, [*graph.nodes, *quotients], outputs).pruned()
        given: list[Any] = [*[None] * path.count, *self._params]
        return Stepper(graph, path.count).bind(*path.inputs(given)[path.count :])

    def state(self, args: Sequence[Any]) -> tuple[bytes, Any]:
        """What all the switches say, and the function's values."""
        values = np.concatenate([np.ravel(part) for part in self._numeric(*args)])
        path = self._function.path_at(*args, *self._params)
        if path not in self._readers:
            self._readers[path] = self._reader(path)
        return b"".join(part.tobytes() for part in self._readers[path](*args)), values

    def moves(self, args: Sequence[Any], values: Any, jump: Any) -> bool:
        """Whether a nudge to what moves takes the point `args` over a jump of this size."""
        given, rng = [*args, *self._params], np.random.default_rng(0)
        noise = {k: rng.normal(size=np.shape(given[k])) for k in self._moving}
        for sign in 1e-9, -1e-9:
            nudged = [
                (x + sign * noise[k] * (1 + np.abs(x))).astype(x.dtype) if k in noise else x
                for k, x in enumerate(given)
            ]
            found = self._function.numeric(nudged[len(args) :])(*nudged[: len(args)])
            change = np.abs(np.concatenate([np.ravel(part) for part in found]) - values)
            if (change > 0.5 * jump).any():
                return True
        return False


def refuse_moving_jumps(
    name: str,
    function: Piecewise,
    params: Sequence[Any],
    moving: Collection[int],
    point: Callable[[float], Sequence[Any]],
    times: Any,
    advice: str,
) -> None:
    """Look between neighbouring `times` along the curve of arguments `point`."""
    if not may_jump(function, moving):
        return
    survey = _Survey(function, params, moving)
    with np.errstate(all="ignore"):
        ends = [(t, *survey.state(point(t))) for t in times]
        floor = 1e-6 * np.nanmax(np.abs([end[2] for end in ends]), axis=0, initial=0.0)
        for left, right in itertools.pairwise(ends):
            for _ in range(_HALVINGS):
                gap = np.abs(right[2] - left[2])
                if left[1] == right[1] or not (gap > floor).any():
                    break
                t = (left[0] + right[0]) / 2
                middle = (t, *survey.state(point(t)))
                changes = [
                    np.nanmax(np.abs(middle[2] - end[2]) / (floor + 1e-300)) * (middle[1] != end[1])
                    for end in (left, right)
                ]
                left, right = (left, middle) if changes[0] > changes[1] else (middle, right)
            else:
                if survey.moves(point(left[0]), left[2], np.where(gap > floor, gap, np.inf)):
                    raise jump_refusal(name, f"near {left[0]:.6g}", advice)


def jump_refusal(name: str, place: str, advice: str) -> NotDifferentiableError:
    return NotDifferentiableError(
        f"{name} has no derivative here: its function jumps {place}, at a place that depends on "
        f"what is being differentiated. {advice}"
    )
