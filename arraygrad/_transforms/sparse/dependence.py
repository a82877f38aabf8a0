"""Which elements of its tangents each element of a linear map's results depends on."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from arraygrad._core.traits import Form, Memory
from arraygrad._core.value import is_inexact
from arraygrad._graph.graph import PROJECT, STOP, Node
from arraygrad._graph.inplace import plan_writes
from arraygrad._ops.sliding_windows import windows
from arraygrad._ops.windows import placed
from arraygrad._transforms.linear_maps import LinearMap
from arraygrad._transforms.sparse.readings import Readings
from arraygrad._transforms.sparse.sets import Sets, Unions

_EMPTY = np.zeros((), np.int64)
#: A filter with more weights counts as mixing its whole input.
_MAX_WEIGHTS = 1024


class _Unknown(Exception):
    """A rule needs a constant, but that was computed along with the tangents."""


class Dependence:
    """One walk over a graph. With `heeds_zeros`, zero factors and masks cut the dependence."""

    def __init__(self, linear: LinearMap, readings: Readings, heeds_zeros: bool) -> None:
        self._graph, self._readings, self.heeds_zeros = linear.graph, readings, heeds_zeros
        self._positions = {n: k for k, n in enumerate(self._graph.inputs[len(linear.sources) :])}
        self._sets: dict[Node, Any] = {}
        count = 0
        for node in linear.sources:
            self._sets[node] = np.arange(count + 1, count + node.size + 1).reshape(node.shape)
            count += node.size
        self.unions = Unions(count)
        self._users = self._graph.users()
        self._writes = plan_writes(self._graph, self._users, lazy=False)
        #: The operations whose every result had to be taken to depend on all their operands.
        self.opaque: list[str] = []
        self.numbered = functools.cache(lambda shape: np.arange(math.prod(shape)).reshape(shape))

    def moves(self, operand: Any) -> bool:
        return type(operand) is Node and operand in self._sets

    def sets(self, node: Node) -> Sets:
        return self._sets[node] if node in self._sets else np.broadcast_to(_EMPTY, node.shape)

    def target(self, node: Node) -> Sets:
        """The sets of the first operand of a write, in memory that it may change."""
        sets = self.sets(node.operands[0])
        is_own = node in self._writes.in_place and node.operands[0].memory is Memory.WRITES
        return sets if is_own and sets.flags.writeable else np.array(sets, order="C")

    def indices(self, node: Node) -> Any:
        if node not in self._positions:
            raise _Unknown
        return self._readings.indices(self._positions[node])

    def support(self, node: Node, is_negated: bool = False) -> Any:
        if node not in self._positions:
            return np.broadcast_to(np.True_, node.shape)
        return self._readings.support(self._positions[node], is_negated)

    def _everything(self, node: Node) -> Any:
        self.opaque.append(node.primitive.describe(node.params))
        members = np.concatenate([self.sets(x).ravel() for x in node.sources if self.moves(x)])
        return self.unions.along(members, (0,))[0]

    def _result(self, node: Node) -> Any:
        """For an operation with several results, one number for all their elements, or a list."""
        if node.name == PROJECT:
            found = self._sets[node.operands[0]]
            return found[node.params["position"]] if type(found) is list else found
        if node.memory is Memory.PASSES_THROUGH:
            return [np.array(self.sets(source)) for source in node.sources]
        try:
            return (rule_of(node) or Dependence._everything)(self, node)
        except _Unknown:
            return self._everything(node)

    def of_outputs(self) -> list[Sets]:
        outputs = set(self._graph.outputs)
        for node in self._graph.nodes:
            is_number = is_inexact(node) or node.has_several_results
            if is_number and node.name != STOP and any(map(self.moves, node.operands)):
                found = self._result(node)
                if not node.has_several_results:
                    is_whole = type(found) is np.ndarray and found.shape == node.shape
                    found = found if is_whole else np.broadcast_to(found, node.shape)
                    found = np.array(found) if node in self._writes.copied_slices else found
                self._sets[node] = found
            for source in node.sources:
                if self._users[source][-1] is node and source not in outputs:
                    self._sets.pop(source, None)
        return list(map(self.sets, self._graph.outputs))


def _first(walk: Dependence, node: Node) -> Sets:
    return np.array(walk.sets(node.operands[0]))


def _elementwise(walk: Dependence, node: Node) -> Sets:
    return np.array(walk.unions.of(*(walk.sets(x) for x in node.sources if walk.moves(x))))


def _product(walk: Dependence, node: Node) -> Sets:
    sets = _elementwise(walk, node)
    for factor in node.sources if walk.heeds_zeros else ():
        sets = sets if walk.moves(factor) else np.where(walk.support(factor), sets, 0)
    return sets


def _where(walk: Dependence, node: Node) -> Sets:
    condition, *branches = node.operands
    if not walk.heeds_zeros or type(condition) is not Node:
        return _elementwise(walk, node)
    return walk.unions.of(*(
        np.where(walk.support(condition, is_negated=bool(k)), walk.sets(branch), 0)
        for k, branch in enumerate(branches)
        if walk.moves(branch)
    ))  # fmt: skip


def _moved(walk: Dependence, node: Node) -> Sets:
    """The operation itself, on the numbers of the sets."""
    first = node.checks_indices_from or len(node.operands)
    data = [walk.sets(x) for x in node.operands[:first]]
    indices = list(map(walk.indices, node.operands[first:]))
    if node.memory is Memory.WRITES:
        return node.primitive.numpy(
            walk.target(node), *data[1:], *indices, **node.params, inplace=True
        )
    return node.primitive.numpy(*data, *indices, **node.params)


def _accumulate(walk: Dependence, node: Node) -> Sets:
    target, key = walk.target(node), node.params["key"]
    if "moves" in node.params:
        key = placed(key, node.params["moves"], list(map(walk.indices, node.operands[2:])))
    target[key] = walk.unions.of(target[key], walk.sets(node.operands[1]))
    return target


def _scatter_add(walk: Dependence, node: Node) -> Sets:
    indices = list(map(walk.indices, node.operands[2:]))
    spots = np.asarray(walk.numbered(node.shape)[(*(slice(None),) * node.params["axis"], *indices)])
    values = np.broadcast_to(walk.sets(node.operands[1]), spots.shape).ravel()
    touched, groups = np.unique(spots.ravel(), return_inverse=True)
    target = walk.target(node)
    target.flat[touched] = walk.unions.of_groups(
        np.concatenate([groups, np.arange(len(touched))]),
        np.concatenate([values, target.flat[touched]]),
        len(touched),
    )
    return target


def _overlap_add(walk: Dependence, node: Node) -> Sets:
    sets, params = walk.sets(node.operands[0]), node.params
    spots = windows(walk.numbered(node.shape), params["axis"], sets.shape[-1], params["hop"])
    return walk.unions.of_groups(np.asarray(spots).ravel(), sets.ravel(), node.size).reshape(
        node.shape
    )


def _filter(walk: Dependence, node: Node) -> Sets:
    """With a single weight of 1 a filter only moves data, so it can move the numbers of sets."""
    x, weights = node.operands
    leading = weights.ndim - len(node.params["before"])
    if walk.moves(weights) or math.prod(weights.shape[leading:]) > _MAX_WEIGHTS:
        raise _Unknown
    support = walk.support(weights).any(axis=tuple(range(leading)))
    numbers, result = walk.sets(x).astype(float), _EMPTY
    for position in np.flatnonzero(support).tolist():
        single = np.eye(1, support.size, position).reshape(support.shape)
        moved = node.primitive.numpy(numbers, single, **node.params)
        result = walk.unions.of(result, np.rint(moved).astype(np.int64))
    return result


def _reduction(walk: Dependence, node: Node) -> Sets:
    return walk.unions.along(walk.sets(node.operands[0]), node.params["axes"]).reshape(node.shape)


def _cumulative_sum(walk: Dependence, node: Node) -> Sets:
    sets, reach = np.array(np.moveaxis(walk.sets(node.operands[0]), node.params["axis"], 0)), 1
    while reach < len(sets):
        sets[reach:] = walk.unions.of(sets[reach:], sets[:-reach])
        reach *= 2
    return np.moveaxis(sets, 0, node.params["axis"])


def _lines(walk: Dependence, node: Node) -> Sets:
    axes = node.params["axes"] if "axes" in node.params else (node.params["axis"],)
    return walk.unions.along(_elementwise(walk, node), axes)


def _solve(walk: Dependence, node: Node) -> Sets:
    if walk.moves(node.operands[0]):
        raise _Unknown
    return walk.unions.along(walk.sets(node.operands[1]), (node.ndim - 2,))


def _times(unions: Unions, entries: tuple[Any, Any], sets: Sets, height: int) -> Sets:
    """A matrix with `entries` at these rows and columns, times the matrix `sets`."""
    rows, columns = entries
    width = sets.shape[1]
    groups = (rows[:, None] * width + np.arange(width)).ravel()
    return unions.of_groups(groups, sets[columns].ravel(), height * width).reshape(height, width)


def _stacks_times(unions: Unions, support: Any, sets: Sets) -> Sets:
    if support.all():
        return unions.along(sets, (sets.ndim - 2,))
    (height, inner), width = support.shape[-2:], sets.shape[-1]
    stack = np.broadcast_shapes(support.shape[:-2], sets.shape[:-2])
    count = math.prod(stack)
    rows, columns = np.divmod(
        np.flatnonzero(np.broadcast_to(support, (*stack, height, inner))), inner
    )
    sets = np.broadcast_to(sets, (*stack, inner, width)).reshape(count * inner, width)
    found = _times(unions, (rows, rows // height * inner + columns), sets, count * height)
    return found.reshape(*stack, height, width)


def _matmul(walk: Dependence, node: Node) -> Sets:
    a, b = node.operands
    parts = []
    if walk.moves(b):
        parts.append(_stacks_times(walk.unions, walk.support(a), walk.sets(b)))
    if walk.moves(a):
        parts.append(_stacks_times(walk.unions, walk.support(b).mT, walk.sets(a).mT).mT)
    return walk.unions.of(*parts)


def _sparse_matmul(walk: Dependence, node: Node) -> Sets:
    values, x, rows, columns = node.operands
    height = node.shape[0]
    rows, columns = walk.indices(rows) % max(height, 1), walk.indices(columns)
    by_values = walk.unions.of_groups(rows, walk.sets(values), height)[:, None]
    return walk.unions.of(by_values, _times(walk.unions, (rows, columns), walk.sets(x), height))


_Rule = Callable[[Dependence, Node], Sets]
#: By the name of a primitive, or else by its form.
_RULES: dict[str | Form, _Rule] = {
    Form.ELEMENTWISE: _elementwise,
    Form.REDUCTION: _reduction,
    Form.REINDEX: _moved,
    Form.JOIN: _moved,
    **dict.fromkeys(
        ["assign", "gather", "put_window", "scatter", "take_window", "windows"], _moved
    ),
    **dict.fromkeys(["astype", "copy", "report", "shard", "transfer"], _first),
    **dict.fromkeys(["multiply", "scale"], _product),
    **dict.fromkeys(["fft", "irfft", "recurrence", "rfft"], _lines),
    **dict.fromkeys(["solve", "solve_triangular"], _solve),
    **dict.fromkeys(["accumulate", "add_to_window"], _accumulate),
    **dict.fromkeys(["correlate", "image_filter"], _filter),
    "cumulative_sum": _cumulative_sum,
    "matmul": _matmul,
    "overlap_add": _overlap_add,
    "scatter_add": _scatter_add,
    "sparse_matmul": _sparse_matmul,
    "where": _where,
}


def rule_of(node: Node) -> _Rule | None:
    return _RULES.get(node.name) or _RULES.get(node.form)


def outline(linear: LinearMap) -> list[Hashable]:
    """All that the pattern depends on, other than the contents of the constants."""
    numbers = {node: k for k, node in enumerate(linear.graph)}
    steps: list[Any] = [
        (
            node.name,
            node.shape,
            node.dtype,
            [numbers.get(operand) if type(operand) is Node else None for operand in node.operands],
            node.params if node.primitive is None or rule_of(node) else None,
        )
        for node in linear.graph
    ]
    return [len(linear.sources), linear.spots, [numbers[n] for n in linear.graph.outputs], *steps]
