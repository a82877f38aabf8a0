"""Recomputing chunks that would otherwise wait in memory for a total.

In ``x - mean(x)``, and in the backward pass of ``log(sum(f(x)))``, each chunk is needed before a
total and again after it, so Dask would keep them all. Here every array remembers how it was made.
When it meets one that depends on a later total, it is made again from its sources, under new keys
and behind a *gate*: a task that waits for the totals. That is one more pass over the data.
"""

from __future__ import annotations

import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
from dask._task_spec import Alias, Task, TaskRef, convert_legacy_graph
from dask.base import tokenize
from dask.core import flatten, toposort
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

#: Starts the name of a total's layer, by which it is known after pickling and raw Dask code too.
_TOTAL = "arraygrad-total-"
#: An array up to this size is cheaper to keep than to make again.
_KEPT_BYTES = 2**14


class _Lineage:
    """How an array was made: by ``build(*operands)``, or elsewhere if there is no `build`."""

    def __init__(
        self,
        array: Any,
        build: Callable[..., Any] | None = None,
        operands: Sequence[_Lineage] = (),
        gate: _Gate | None = None,
    ) -> None:
        self.array = array.copy()  # Dask's own writes change the object that they are given.
        self.totals = frozenset(name for name in array.dask.layers if name.startswith(_TOTAL))
        #: Whether its chunks pass through memory one by one, as opposed to being kept.
        self.streams = _streams(array, operands)
        repeatable = self.streams and any(operand.streams for operand in operands)
        self.build = build if repeatable else None
        self.operands = operands if repeatable else ()
        self.gate = gate if self.streams else None
        #: The names of the computed arrays that all its chunks share.
        self.small = frozenset(filter(array.dask.layers.__contains__, _small_inputs(self.operands)))
        if not self.streams and len(array.dask.layers) > 1:
            self.small = frozenset({array.name})
        #: What this is a recomputation of.
        self.original: _Lineage | None = None


def _streams(array: Any, operands: Sequence[_Lineage]) -> bool:
    if array.npartitions == 1 or array.name.startswith(_TOTAL) or array.nbytes <= _KEPT_BYTES:
        return False
    kept = [operand.array.nbytes for operand in operands if not operand.streams]
    return len(kept) < len(operands) or not array.nbytes <= 4 * sum(kept)


def _small_inputs(operands: Sequence[_Lineage]) -> frozenset[str]:
    return frozenset().union(*(operand.small for operand in operands))


# Kept alive by the arrays that use them, so that one pass makes each chunk only once.
_recomputed: weakref.WeakValueDictionary[tuple[str, str], _Lineage] = weakref.WeakValueDictionary()


def _lineage(array: Any) -> _Lineage:
    known = getattr(array, "_arraygrad_lineage", None)
    if known is None or known.array.name != array.name or known.array.chunks != array.chunks:
        known = array._arraygrad_lineage = _Lineage(array)
    return known


def copy(array: Any) -> Any:
    """Another object for the same tasks."""
    twin = array.copy()
    vars(twin).update({k: v for k, v in vars(array).items() if k.startswith("_arraygrad")})
    return twin


def _first(value: Any, *awaited: Any) -> Any:
    return value


def as_total(result: Any, blocks: int) -> Any:
    """`result`, which is made from so many blocks, marked as a total if it merges most of them."""
    if blocks <= result.npartitions**2:
        return result
    name = _TOTAL + tokenize(result.name)
    return result.map_blocks(_first, name=name, meta=result._meta)


class _Gate:
    """A task that waits for the totals and the other small arrays that `operands` depend on."""

    def __init__(self, operands: Sequence[_Lineage]) -> None:
        self.totals = frozenset().union(*(operand.totals for operand in operands))
        awaited = sorted(self.totals | _small_inputs(operands))
        self.seed = tokenize(awaited)
        self.key = f"gate-{self.seed}"
        known = HighLevelGraph.merge(*(o.array.dask for o in operands)).cull_layers(awaited)
        keys = [key for name in awaited for key in known.layers[name].get_output_keys()]
        task = Task(self.key, _first, None, *map(TaskRef, sorted(keys, key=str)))
        self.graph = HighLevelGraph(
            {**known.layers, self.key: MaterializedLayer({self.key: task})},
            {**known.dependencies, self.key: set(awaited)},
        )

    def renamed(self, key: Any) -> Any:
        return (self.renamed(key[0]), *key[1:]) if type(key) is tuple else f"{key}-{self.seed}"


def _own_tasks(tasks: dict[Any, Any], outputs: Sequence[Any]) -> set[Any]:
    """The tasks that serve a few of `outputs`. Data, and what many of them share, is left out."""
    served: dict[Any, set[Any]] = defaultdict(set, {key: {key} for key in outputs})
    needs = {key: (task.dependencies & tasks.keys()) - {key} for key, task in tasks.items()}
    own = set()
    for key in reversed(toposort(tasks, dependencies=needs)):
        task, blocks = tasks[key], served.pop(key, ())
        computes = isinstance(task, Task) or (isinstance(task, Alias) and needs[key])
        if computes and 0 < len(blocks) <= math.isqrt(len(outputs)):
            own.add(key)
            for needed in needs[key]:
                served[needed].update(blocks)
    return own


def _reloaded(source: Any, gate: _Gate) -> Any:
    """An array from outside, made again behind `gate`.

    ``dask.graph_manipulation.bind`` works by layers, and would also repeat data and totals.
    """
    outputs = list(flatten(source.__dask_keys__()))
    culled = source.dask.cull(set(outputs))
    tasks = convert_legacy_graph(dict(culled))
    tasks = {key: task for key, task in tasks.items() if hasattr(task, "dependencies")}
    own = _own_tasks(tasks, outputs)
    layer = {}
    shared: set[Any] = set()
    for key in {*own, *outputs}:
        new = gate.renamed(key)
        needs = tasks[key].dependencies if key in own else {key}
        shared.update(needs - own)
        if inner := needs & own:
            layer[new] = tasks[key].substitute({k: gate.renamed(k) for k in inner}, key=new)
        else:
            start = tasks[key] if key in own else TaskRef(key)
            layer[new] = Task(new, _first, start, TaskRef(gate.key))
    name = gate.renamed(source.name)
    read = {n for n, old in source.dask.layers.items() if shared & old.get_output_keys()}
    kept = HighLevelGraph.merge(source.dask.cull_layers(read), gate.graph)
    graph = HighLevelGraph(
        {**kept.layers, name: MaterializedLayer(layer)},
        {**kept.dependencies, name: {*read, gate.key}},
    )
    return da.Array(graph, name, source.chunks, meta=source._meta)


def _after(lineage: _Lineage, gate: _Gate) -> _Lineage:
    """The same array, with none of its chunks made before `gate`."""
    done: dict[_Lineage, _Lineage] = {}
    stack = [lineage]
    while stack:
        wanted = stack[-1]
        old = wanted.original or wanted
        new = _recomputed.get((old.array.name, gate.seed)) if old.streams else wanted
        if new is None:
            if missing := [operand for operand in old.operands if operand not in done]:
                stack += missing
                continue
            operands = [done[operand] for operand in old.operands]
            if old.build is None:
                new = _Lineage(_reloaded(old.array, gate), gate=gate)
            else:
                again = old.build(*(operand.array for operand in operands))
                new = _Lineage(again, old.build, operands, gate)
            new.original = old
            _recomputed[old.array.name, gate.seed] = new
        done[stack.pop()] = new
    return done[lineage]


def _gate_for(operands: Sequence[_Lineage]) -> _Gate | None:
    """The gate of the pass that an operation belongs to. The first pass has none."""
    totals = frozenset().union(*(operand.totals for operand in operands))
    if not totals or not any(operand.streams for operand in operands):
        return None
    gates = [o.gate for o in operands if o.gate is not None and o.gate.totals == totals]
    return max(gates, key=lambda gate: len(gate.graph.layers)) if gates else _Gate(operands)


def _built(
    build: Callable[..., Any], operands: Sequence[_Lineage], gate: _Gate | None
) -> tuple[list[_Lineage], bool]:
    """The results in the pass behind `gate`, and whether they are a tuple."""
    if gate is not None:
        operands = [o if o.gate and o.gate.seed == gate.seed else _after(o, gate) for o in operands]
    built = build(*(operand.array for operand in operands))
    if not isinstance(built, tuple):
        return [_Lineage(built, build, operands, gate)], False
    builds = [lambda *again, k=k: build(*again)[k] for k in range(len(built))]
    return [_Lineage(part, again, operands, gate) for part, again in zip(built, builds)], True


def derive(build: Callable[..., Any], *arrays: Any) -> Any:
    """``build(*arrays)``, with all chunks that it reads made in one pass. It may run again."""
    operands = list(map(_lineage, arrays))
    gate = _gate_for(operands)
    lineages, is_tuple = _built(build, operands, gate)
    if gate is not None and lineages[0].totals != gate.totals:
        # A new total ends the pass, and now all the small arrays that it reads are known. Dask's
        # local schedulers would load every chunk before they turn to one that is not ready.
        if not _small_inputs(operands) <= gate.graph.layers.keys():
            lineages = _built(build, operands, _Gate(operands))[0]
    results = tuple(lineage.array.copy() for lineage in lineages)
    for result, lineage in zip(results, lineages):
        result._arraygrad_lineage = lineage
    return results if is_tuple else results[0]
