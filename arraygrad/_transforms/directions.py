"""Taking a derivative in many directions: all at once while that fits, and the rest in chunks."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from arraygrad._autograd.batching import Batch, Batched, map_batch
from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import Params, Shaped, Slopes, Value, device_of, running_levels, shape_of
from arraygrad._devices import keys
from arraygrad._graph.graph import Graph
from arraygrad._graph.tracing import trace_values
from arraygrad._ops.fitting import cast, full, total
from arraygrad._ops.gathering import gather
from arraygrad._ops.indexing import assign, take_slice
from arraygrad._ops.shapes import reshaped, to_device
from arraygrad._transforms.boundary import own_copy
from arraygrad._transforms.custom.opaque import foreign, row
from arraygrad._transforms.flat import Like, picked, present, replaced
from arraygrad._transforms.linear_maps import Deferring, LinearMap, Map
from arraygrad._transforms.loops.control import run_loop

#: About how many bytes the tangents of one chunk take on the host.
CHUNK_BYTES = 32 << 20
#: Kernels keep few of a graph's values, and a GPU needs larger chunks to be busy.
_ROOMIER = 8


class Seed(NamedTuple):
    """The tangents of one array, as a sum of terms that each have labels and amounts.

    An element has its amount in the direction that is its label, and is 0 in the others.
    """

    like: Like
    terms: Sequence[tuple[Any, Any]]

    def at(self, directions: Value) -> Value:
        shape, dtype, device = self.like
        trace = current_trace() if directions.size * math.prod(shape) > 4096 else None

        def placed(x: Value) -> Value:  # In a graph, many tangents are fused, not stored.
            return to_device(x if trace is None else trace.lift(x), device)

        column = reshaped(placed(directions), (directions.size, *(1,) * len(shape)))
        terms = []
        for labels, amounts in self.terms:
            ones = cast(column == placed(labels), dtype)
            terms.append(ones if amounts is None else ones * placed(np.asarray(amounts, dtype)))
        return total(terms)


def _bytes(value: Shaped) -> int:
    return math.prod(value.shape) * value.dtype.itemsize


def _peak_bytes(graph: Graph, moving: Sequence[int]) -> int:
    """The most that is alive at once of what depends on the inputs at the positions `moving`."""
    reached = graph.reach(moving, through=lambda node: True)
    last = {source: node for node in graph.nodes for source in node.sources}
    alive = peak = sum(_bytes(graph.inputs[k]) for k in moving)
    for node in graph.nodes:
        if node in reached:
            alive += _bytes(node)
            peak = max(peak, alive)
            alive -= sum(_bytes(s) for s in set(node.sources) if last[s] is node and s in reached)
    return peak


class Directions(Batch):
    """The level of `count` directions. From the first operation that would not fit, it records.

    So the function runs once, with the same draws and branches for all chunks. Up to `few`
    directions are never recorded, which would keep the function's intermediate values.
    """

    def __init__(self, seeds: Sequence[Seed | None], count: int, name: str, few: int = 4) -> None:
        super().__init__(name)
        weak = weakref.proxy(self)  # A cycle would keep the tangents until the next collection.
        self._deferring = Deferring(name, lambda value: weak._in_first(value))
        self._seeds, self._count = seeds, count
        self._given = [seed for seed in seeds if seed is not None]
        devices = [seed.like.device for seed in self._given]
        is_roomy = current_trace() is not None or not all(d._backend.is_on_host(d) for d in devices)
        outer = math.prod(v.examples or 1 for v in running_levels() if isinstance(v, Batch))
        self._budget = CHUNK_BYTES * (_ROOMIER if is_roomy else 1) // outer
        self._may_defer = count > few and not any(device._backend.lazy for device in devices)
        self._is_deferring = False
        self._alive = 0

    def _tangents(self) -> Slopes:
        size = self._count * sum(_bytes(seed.like) for seed in self._given)
        self._is_deferring = self._may_defer and 2 * size > self._budget

        def tangent(seed: Seed) -> Value:
            if self._is_deferring:
                return self._deferring.source(seed.like, seed.like.device)
            stacked = seed.at(np.arange(self._count))
            return (
                reshaped(stacked, seed.like.shape) if self._count == 1 else Batched(self, stacked)
            )

        return [seed and tangent(seed) for seed in self._seeds]

    @contextmanager
    def tangents(self) -> Iterator[Slopes]:
        with self, self._deferring:
            yield self._tangents()

    def _would_not_fit(self, primitive: Primitive, args: Sequence[Value], params: Params) -> bool:
        shapes = list(map(shape_of, args))
        if primitive.is_view or any(type(shape) is not tuple for shape in shapes):
            return False
        if self._alive > 2 * self._budget:
            return True
        room = self._budget // (2 * self._count)
        if primitive is foreign or 16 * math.prod(map(math.prod, shapes)) <= room:
            return False
        out = primitive.infer(*args, **params)
        return sum(map(_bytes, out if primitive.multiple else [out])) > room

    def _forget(self, size: int) -> None:
        self._alive -= size

    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        if not self._may_defer:
            return super().process(primitive, args, params)
        self._is_deferring = self._is_deferring or self._would_not_fit(primitive, args, params)
        if self._is_deferring:
            return self._deferring.process(primitive, args, params)
        out = super().process(primitive, args, params)
        for value in out if primitive.multiple else () if primitive.is_view else [out]:
            if type(value.shape) is tuple and (size := _bytes(value.stacked)) > self._budget >> 10:
                self._alive += size
                weakref.finalize(value.stacked, self._forget, size)
        return out

    def common(self, values: Sequence[Value]) -> list[Value]:
        """Results of the function, which are the same in all directions."""
        self._may_defer = False
        return list(map(self._in_first, self._deferring.settled(values)))

    def _in_first(self, value: Value) -> Value:
        return row(value.stacked, 0) if self.owns(value) else value

    def images(self, results: Slopes) -> list[Value | None]:
        """Each of `results` for all directions, along a new first axis, in memory of its own."""
        late = [k for k, result in enumerate(results) if self._deferring.owns(result)]
        early = [k for k in present(results) if k not in late]
        stacks = [own_copy(self.stacked(result, self._count)) for result in picked(results, early)]
        images = replaced([None] * len(results), early, stacks)
        if not late:
            return images
        linear = self._deferring.linear_map(picked(results, late))
        return replaced(images, late, self._in_chunks(linear))

    def _in_chunks(self, linear: LinearMap) -> Sequence[Value]:
        constants, seeds = linear.constants(), self._given[: len(linear.sources)]
        batched = [*(True for _ in seeds), *map(self.owns, constants)]
        operands = [value.stacked if self.owns(value) else value for value in constants]

        def chunk(*values: Value) -> list[Value]:
            directions = values[-1]
            given = [seed.at(directions) for seed in seeds]
            for value, flag in zip(values, batched[len(seeds) :]):
                here = to_device(directions, device_of(value)) if flag else None
                given.append(value if here is None else gather(value, here, axis=0, checked=True))
            return map_batch(linear.replay, given, batched, self.name)

        # Each chunk reads all constants, so it may as well be as large as they are.
        budget = max(self._budget, sum(_bytes(c) for c in constants if not self.owns(c)))
        peak = _peak_bytes(linear.graph, [k for k, flag in enumerate(batched) if flag])
        chunks = math.ceil(self._count / max(1, budget // max(1, peak)))
        size = math.ceil(self._count / chunks)
        if chunks == 1:
            return list(map(own_copy, chunk(*operands, np.arange(self._count))))
        if current_trace() is None:
            return self._one_by_one(chunk, operands, size, linear.graph)
        return self._rolled(chunk, operands, size, chunks)

    def _one_by_one(
        self, chunk: Callable[..., list[Value]], operands: list[Value], size: int, graph: Graph
    ) -> list[Value]:
        stacks = [full((self._count, *n.shape), 0, n.dtype, n.device) for n in graph.outputs]
        for start in range(0, self._count, size):
            part = slice(start, min(start + size, self._count))
            stacks = [
                assign(stack, value, key=keys.along(stack.shape, 0, part), inplace=True)
                for stack, value in zip(stacks, chunk(*operands, np.arange(part.start, part.stop)))
            ]
        return stacks

    def _rolled(
        self, chunk: Callable[..., list[Value]], operands: list[Value], size: int, chunks: int
    ) -> list[Value]:
        """As a loop of the running trace. The last chunk is filled up with the last direction."""
        table = np.minimum(np.arange(chunks * size), self._count - 1).reshape(chunks, size)
        directions = to_device(table, self._given[0].like.device)
        body = trace_values(chunk, [*operands, row(directions, 0)])
        stacks = run_loop(body, operands, [], [directions], length=chunks)
        flat = (reshaped(stack, (chunks * size, *stack.shape[2:])) for stack in stacks)
        return [take_slice(stack, 0, slice(self._count)) for stack in flat]


def images_under(apply: Map, seeds: Sequence[Seed | None], count: int, name: str) -> Slopes:
    """What `apply` makes of `count` directions, along a new first axis."""
    directions = Directions(seeds, count, name)
    with directions.tangents() as tangents:
        return directions.images(apply(tangents))
