"""Reverse mode's forward half: recording operations as a graph of nodes.

There is no list of nodes. A result refers to its operands, so unused branches free themselves.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeGuard, TypeVar

import numpy as np

from arraygrad._autograd.profile import hold
from arraygrad._core.mode import Mode, current_mode
from arraygrad._core.pins import Pin, protect
from arraygrad._core.primitive import OUTPUT, Primitive, Rule
from arraygrad._core.value import Buffer, DType, Level, Params, Tracer, Value, ValueLike, is_inexact
from arraygrad._core.watches import current_watch
from arraygrad._ops.kinds import Elementwise, identity

#: A parent, the function from this node's cotangent to the parent's (None to pass it on
#: unchanged, an int to add it to that element of a vector), and the saved values that follow the
#: cotangent as the function's arguments.
Edge: TypeAlias = tuple["TapeNode", Any, tuple[Any, ...]]

# Keys fall, so a heap of them yields each node after everything that was computed from it.
next_key = itertools.count(-1, -1).__next__

_Maybe = TypeVar("_Maybe", bound=Value | None)

PLAIN_TYPES = frozenset({np.ndarray, np.float64, np.float32})


class TapeNode:
    """A tracked value's place in the graph.

    A node without a shape stands for a tuple: the results or the operands of one operation.
    `edges` is empty for a leaf, and None once a sweep has freed the saved values.
    """

    __slots__ = ("dtype", "edges", "hooks", "key", "shape")
    hooks: dict[Any, Callable[[Value], Value]] | None

    def __init__(self, edges: Sequence[Edge], shape: Any, dtype: Any) -> None:
        self.edges: Sequence[Edge] | None = edges
        self.shape = shape
        self.dtype: DType = dtype
        self.key = next_key()
        self.hooks = None


class Component:
    """The cotangent of one among the several results of an operation."""

    __slots__ = ("count", "position", "value")

    def __init__(self, position: int, count: int, value: Value) -> None:
        self.position = position
        self.count = count
        self.value = value


class Recorded(Tracer):
    """A value with its node.

    It is `private` if only the engine can reach its memory, so that it can be saved as it is,
    and `plain` if it is also a real NumPy array or scalar, which the fast paths handle.
    """

    __slots__ = ("node", "plain", "primal", "private")

    def __init__(self, level: Level, primal: Value, node: TapeNode, private: bool) -> None:
        self.level = level
        self.primal = primal
        self.node = node
        self.shape = node.shape
        self.dtype = node.dtype
        self.private = private
        self.plain = private and type(primal) in PLAIN_TYPES and self.dtype.kind == "f"

    def parts(self) -> tuple[Value, ...]:
        return (self.primal,)

    def with_parts(self, *parts: Value) -> Recorded:
        return Recorded(self.level, parts[0], self.node, self.private)


def with_pins(function: Callable[..., Any], g: Value, *saved: Any) -> Any:
    return function(g, *(value.get() if type(value) is Pin else value for value in saved))


def _call_first_saved(g: Any, function: Callable[..., Any], *saved: Any) -> Any:
    return with_pins(function, g, *saved)


def _watched(mode: Mode, name: str | None, function: Any, saved: Any, parent: Any = None) -> Any:
    """An edge's function under ``detect_nans`` and ``memory_profile``."""
    if mode.nan_detector is not None and name is not None:
        function = mode.nan_detector.guarded(name, function, parent)
    if saved and (holding := hold(saved)) is not None:
        holding.function, function = function, holding
    return function


def joint_node(
    name: str | None, parents: Sequence[TapeNode | None], pull: Any, saved: Sequence[Any]
) -> TapeNode:
    """The node for the results of one operation. `pull` is freed with the saved values."""
    picks = [(p, operator.itemgetter(k), ()) for k, p in enumerate(parents) if p is not None]
    mode = current_mode()
    function = _call_first_saved if mode is None else _watched(mode, name, _call_first_saved, saved)
    return TapeNode([(TapeNode(picks, None, None), function, (pull, *saved))], None, None)


def projection(results: TapeNode, position: int, count: int) -> Sequence[Edge]:
    return ((results, functools.partial(Component, position, count), ()),)


def is_private(value: Value) -> bool:
    return type(value) is Recorded and value.private


def safe_to_save(value: Value, primal: Value) -> Value | Pin:
    """What to save for the contents of `value`, which are `primal`."""
    return primal if type(value) is Recorded and value.private else protect(primal)


class Tape(Level):
    differentiates = True
    #: While it records a forward rule in order to transpose it, the functions whose rules run.
    transposing: tuple[Any, ...] = ()

    def __init__(self, name: str, rank: int | None = None) -> None:
        super().__init__(name, rank)
        self.watch = current_watch()

    def leaf(self, primal: Value, private: bool = False) -> Recorded:
        return Recorded(self, primal, TapeNode((), primal.shape, primal.dtype), private)

    def owns(self, value: ValueLike | None) -> TypeGuard[Recorded]:
        return type(value) is Recorded and value.level is self

    def primal(self, value: _Maybe) -> _Maybe | Value:
        return value.primal if self.owns(value) else value

    def process(
        self, primitive: Primitive, args: tuple[Value, ...], params: Params, out: Any = None
    ) -> Any:
        """With `out`, the result is known already."""
        if primitive.has_own_rules:
            return primitive.on_tape(self, args, params)
        primals = list(args)
        parents = []
        for position, arg in enumerate(args):
            if type(arg) is Recorded and arg.level is self:
                primals[position] = arg.primal
                parents.append((position, arg.node))
        if out is None:
            out = primitive(*primals, **params)
            if primitive.on_threshold is not None and self.watch is not None:
                self.watch.look_at(primitive, args, primals, params)
        if not (any(map(is_inexact, out)) if primitive.multiple else out.dtype.kind in "fc"):
            return out
        private = not primitive.is_view or is_private(args[0]) or isinstance(out, np.generic)
        edges = self._edges(primitive, args, primals, out, params, parents)
        if not edges:
            return out
        if not primitive.multiple:
            return Recorded(self, out, TapeNode(edges, out.shape, out.dtype), private)
        return self._projections(TapeNode(edges, None, None), out)

    record = process

    def attach(
        self,
        name: str,
        args: Sequence[Value],
        out: Sequence[Value],
        pull: Callable[..., Sequence[Value | None]],
        saved: Sequence[Any],
    ) -> tuple[Value, ...]:
        """`out`, which nothing else refers to, as the results of an operation on `args`.

        ``pull(cotangents, *saved)`` gives a cotangent for each of `args`. None is zero.
        """
        parents = [arg.node if self.owns(arg) else None for arg in args]
        return self._projections(joint_node(name, parents, pull, saved), out)

    def _projections(self, results: TapeNode, out: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(
            self._project(results, position, len(out), value) if is_inexact(value) else value
            for position, value in enumerate(out)
        )

    def _project(self, results: TapeNode, position: int, count: int, value: Value) -> Recorded:
        edges = projection(results, position, count)
        return Recorded(self, value, TapeNode(edges, value.shape, value.dtype), True)

    def _edges(
        self,
        primitive: Primitive,
        args: Sequence[Value],
        primals: Sequence[Value],
        out: Any,
        params: Params,
        parents: Sequence[tuple[int, TapeNode]],
    ) -> list[Edge]:
        """The edges to `parents`, with that of the first operand last."""
        kept: dict[int, Any] = {OUTPUT: out}
        mode = current_mode()

        def edge(parent: TapeNode, rule: Rule, params: Params) -> Edge:
            function: Any = None if rule.function is identity else rule.function
            if rule.keywords:
                function = functools.partial(function, **rule.options(primals, params))
            elif type(out) is Buffer and function and isinstance(primitive, Elementwise):
                if (backend := out.device._backend).fuses_rules:
                    function = functools.partial(backend.run_rule, function)
            saved = []
            pinned = False
            for position in rule.positions(len(args)):
                if position not in kept:
                    kept[position] = safe_to_save(args[position], primals[position])
                saved.append(kept[position])
                pinned = pinned or type(saved[-1]) is Pin
            if pinned:
                function = functools.partial(with_pins, function)
            if mode is not None:
                function = _watched(mode, primitive.describe(params), function, saved, parent)
            return parent, function, tuple(saved)

        if len(args) > 1:
            wanted = tuple(map(operator.is_not, args, primals))
            joint = primitive.joint_pullback(wanted, params)
            if joint is not None:
                picks = [(parent, operator.itemgetter(i), ()) for i, parent in parents]
                return [edge(TapeNode(picks, None, None), joint, {**params, "wanted": wanted})]
        return [
            edge(parent, rule, params)
            for position, parent in reversed(parents)
            if (rule := primitive.pullback(position, primals, params)) is not None
        ]
