"""Reverse mode's backward half. All its state is local to the call, and it does not recurse."""

from collections.abc import Collection, Iterable, Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np

from arraygrad._autograd.tape import PLAIN_TYPES, Component, Edge, TapeNode
from arraygrad._core.cotangents import Handover, Patch
from arraygrad._core.large import LARGE, add_cotangent
from arraygrad._core.mode import current_mode
from arraygrad._core.value import Value, device_of
from arraygrad._ops.elementwise import add
from arraygrad._ops.fitting import cast, fit, full, total, widened, zeros_like
from arraygrad._ops.indexing import accumulate
from arraygrad._ops.shapes import copy

_ndarray = np.ndarray
_HALF = np.dtype(np.float16)


def _is_fresh(cotangent: Value, source: Value) -> bool:
    """Whether a rule's result is a new array. Rules never return a saved value as it is."""
    return cotangent is not source and type(cotangent) is _ndarray and cotangent.base is None


class _Sweep:
    """The cotangents on their way, as ``[node, value, owned]``. Owned ones may be updated."""

    def __init__(self) -> None:
        self.pending: dict[int, list[Any]] = {}
        self.heap: list[int] = []
        #: For float16 nodes with several cotangents: how many came, and the sum of the earlier.
        self.spills: dict[int, list[Any]] = {}

    def spill(self, node: TapeNode) -> None:
        """Ahead of an addition in float16, now and then move the sum so far into a wider one."""
        if (entry := self.pending.get(node.key)) is not None:
            spill = self.spills.setdefault(node.key, [0, None])
            spill[0] += 1
            if spill[0] % 8 == 0:
                spill[1] = total([spill[1], widened(entry[1])])
                entry[1:] = zeros_like(entry[1]), True

    def _start(self, node: TapeNode, value: Value | list[Value | None], owned: bool) -> list[Any]:
        entry = self.pending[node.key] = [node, value, owned]
        heappush(self.heap, node.key)
        return entry

    def add(self, node: TapeNode, value: Value, owned: bool) -> None:
        entry = self.pending.get(node.key)
        if entry is None:
            self._start(node, value, owned)
        elif entry[2] and type(entry[1]) is _ndarray and type(value) is _ndarray:
            add_cotangent(entry[1], value)
        elif owned and type(entry[1]) is _ndarray and type(value) is _ndarray:
            add_cotangent(value, entry[1])
            entry[1:] = value, True
        else:
            is_large = type(value) is _ndarray and value.size >= LARGE
            entry[1] = add(entry[1], value) if is_large else entry[1] + value
            entry[2] = type(entry[1]) is _ndarray

    def is_last(self, parent: TapeNode, edges: Sequence[Edge]) -> bool:
        """Whether a large cotangent is of no use after `parent`: the other got its own memory."""
        if len(edges) != 2 or edges[1][0] is not parent:
            return False
        other = self.pending.get(edges[0][0].key)
        return other is not None and (other[2] or isinstance(other[1], np.generic))

    def _accumulator(self, node: TapeNode, source: Value) -> list[Any]:
        """The entry of `node`, with a value that may be updated."""
        entry = self.pending.get(node.key)
        if entry is None:
            return self._start(node, full(node.shape, 0, node.dtype, device_of(source)), True)
        if not entry[2]:
            entry[1:] = copy(entry[1]), True
        return entry

    def add_element(self, node: TapeNode, position: int, value: Value) -> None:
        entry = self._accumulator(node, value)
        if type(entry[1]) is _ndarray and type(value) in PLAIN_TYPES:
            entry[1][position] += value
        else:
            entry[1] = accumulate(entry[1], value, key=(position,), inplace=True)

    def receive(self, node: TapeNode, result: Any, source: Value, source_owned: bool) -> None:
        """Take in whatever a rule returned for `node`, given the cotangent `source`."""
        kind = type(result)
        entry = self.pending.get(node.key)
        if kind is Patch:
            entry = self._accumulator(node, source)
            entry[1] = result.add_to(entry[1])
        elif kind is Handover:
            if result.change is not None:
                source = result.change(source if source_owned else copy(source))
            self.add(node, source, source_owned or result.change is not None)
        elif kind is Component:
            entry = entry or self._start(node, [None] * result.count, False)
            entry[1][result.position] = result.value
        elif result is None:
            return
        elif node.shape is None:
            self._start(node, result, False)
        else:
            fitted = fit(result, node.shape, node.dtype)
            self.add(node, fitted, fitted is not result and _is_fresh(fitted, source))


def sweep(
    seeds: Iterable[tuple[TapeNode, Value]],
    targets: Collection[TapeNode] | None,
    *,
    retain: bool,
    owned_seeds: Collection[TapeNode] = (),
    only: Collection[TapeNode] | None = None,
) -> dict[TapeNode, Value]:
    """The cotangents of `targets`, or of all leaves, as arrays that nothing else refers to.

    Nodes that no cotangent reaches are left out. Unless `retain`, each saved value is freed as
    the sweep passes it. The seeds of `owned_seeds` may be updated in place. With `only`, no
    rule runs that leads to another node.
    """
    if (mode := current_mode()) is not None and mode.nan_detector is not None:
        return mode.nan_detector.watch(_sweep, seeds, targets, retain, owned_seeds, only)
    return _sweep(seeds, targets, retain, owned_seeds, only)


def _sweep(
    seeds: Iterable[tuple[TapeNode, Value]],
    targets: Collection[TapeNode] | None,
    retain: bool,
    owned_seeds: Collection[TapeNode],
    only: Collection[TapeNode] | None,
) -> dict[TapeNode, Value]:
    state = _Sweep()
    pending, heap, spills = state.pending, state.heap, state.spills
    results = {}
    watched = {node for node in targets or () if node.edges != ()}
    last = max((node.key for node in targets), default=None) if targets is not None else None
    with np.errstate(all="ignore"):
        for node, g in seeds:
            state.add(node, g, node in owned_seeds)
        while heap:
            node, g, owned = pending.pop(heappop(heap))
            if spills and (spilled := spills.pop(node.key, (0, None))[1]) is not None:
                g, owned = cast(spilled + widened(g), node.dtype), False
            if node.hooks is not None:
                owned = False
                for hook in list(node.hooks.values()):
                    g = hook(g)
            edges = node.edges
            if only is not None and edges:
                edges = [edge for edge in edges if edge[0] in only]
            if not edges or (watched and node in watched):
                if targets is None or node in watched or node in targets:
                    results[node] = g if (owned and not edges) or np.isscalar(g) else copy(g)
                if node.key == last:
                    break
                if edges is None:
                    raise RuntimeError(
                        "the saved values of this graph were freed by an earlier backward pass. "
                        "Call backward(retain_graph=True) to differentiate it more than once."
                    )
            for parent, rule, saved in edges:
                if parent.dtype is _HALF:
                    state.spill(parent)
                if rule is None:
                    result = g
                elif saved:
                    if not retain:
                        node.edges = None
                    result = rule(g, saved[0]) if len(saved) == 1 else rule(g, *saved)
                elif type(rule) is int:
                    state.add_element(parent, rule, g)
                    continue
                else:
                    result = rule(g)
                if not (
                    type(result) in PLAIN_TYPES
                    and result.shape == parent.shape
                    and result.dtype is parent.dtype
                ):
                    state.receive(parent, result, g, owned)
                    continue
                # What follows is `_Sweep.add` for the usual case, without its call.
                fresh = result is not g and type(result) is _ndarray and result.base is None
                entry = pending.get(parent.key)
                if entry is None:
                    fresh = (fresh and node.shape is not None) or (
                        owned
                        and result is g
                        and (len(edges) == 1 or (g.size >= LARGE and state.is_last(parent, edges)))
                    )
                    pending[parent.key] = [parent, result, fresh]
                    heappush(heap, parent.key)
                elif type(result) is not _ndarray and type(entry[1]) is not _ndarray:
                    entry[1] = entry[1] + result
                    entry[2] = False
                elif (
                    entry[2] and type(result) is _ndarray is type(entry[1]) and result.size < LARGE
                ):
                    entry[1] += result
                else:
                    state.add(parent, result, fresh and node.shape is not None)
    return results
