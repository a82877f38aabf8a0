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


class _Lineage:
    """How an array was made: by ``build(*operands)``, or elsewhere if there is no `build`."""

    def __init__(
        self,
        array: Any,
        build: Callable[..., Any] | None = None,
        operands: Sequence[_Lineage] = (),
    ) -> None:
        self.array = array.copy()  # Dask's own writes change the object that they are given.
        self.build = build
        self.operands = operands
        self.totals = frozenset(name for name in array.dask.layers if name.startswith(_TOTAL))
        self.streams = array.npartitions > 1 and not array.name.startswith(_TOTAL)
        #: What this is a recomputation of.
        self.original: _Lineage | None = None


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
    def __init__(self, totals: frozenset[str], arrays: Sequence[Any]) -> None:
        self.seed = tokenize(sorted(totals))
        self.key = f"gate-{self.seed}"
        known = HighLevelGraph.merge(*(array.dask for array in arrays)).cull_layers(totals)
        keys = [key for name in sorted(totals) for key in known.layers[name].get_output_keys()]
        task = Task(self.key, _first, None, *map(TaskRef, sorted(keys)))
        self.graph = HighLevelGraph(
            {**known.layers, self.key: MaterializedLayer({self.key: task})},
            {**known.dependencies, self.key: set(totals)},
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
    layer, shared = {}, set()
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
                new = _Lineage(_reloaded(old.array, gate))
            else:
                new = _Lineage(old.build(*(o.array for o in operands)), old.build, operands)
            new.original = old
            _recomputed[old.array.name, gate.seed] = new
        done[stack.pop()] = new
    return done[lineage]


def derive(build: Callable[..., Any], *arrays: Any) -> Any:
    """``build(*arrays)``, with all chunks that it reads made in one pass. It may be called again."""
    operands = list(map(_lineage, arrays))
    totals = frozenset().union(*(operand.totals for operand in operands))
    if any(operand.streams and operand.totals != totals for operand in operands):
        gate = _Gate(totals, arrays)
        operands = [o if o.totals == totals else _after(o, gate) for o in operands]
    built = build(*(operand.array for operand in operands))
    if isinstance(built, tuple):
        return tuple(
            _traced(part, lambda *again, k=k: build(*again)[k], operands)
            for k, part in enumerate(built)
        )
    return _traced(built, build, operands)


def _traced(array: Any, build: Callable[..., Any], operands: Sequence[_Lineage]) -> Any:
    result = array.copy()
    repeatable = array.npartitions > 1 and any(operand.streams for operand in operands)
    result._arraygrad_lineage = _Lineage(array, build, operands) if repeatable else _Lineage(array)
    return result
