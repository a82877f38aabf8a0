"""The parts of its arrays that a traced function wrote to. A call writes back nothing else."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from arraygrad._api._arguments import as_array
from arraygrad._array.handle import peek
from arraygrad._array.steps import Gather, Slice, Step, Window
from arraygrad._array.writes import write
from arraygrad._autograd.imperative import is_imperative
from arraygrad._core.value import Shape, Value, stop_gradient
from arraygrad._devices import keys
from arraygrad._graph.graph import Node
from arraygrad._graph.tracing import Traced
from arraygrad._ops.gathering import gathered_shape, scatter
from arraygrad._ops.indexing import assign, index
from arraygrad._ops.shapes import copy
from arraygrad._ops.windows import Moves, Run, placed, put_window
from arraygrad._transforms.imperative import no_grad

#: Past this many, one write of the box around them costs less than each on its own.
_MAX_PARTS = 32


class Write(NamedTuple):
    """One write to a source. `value` and `indices` are positions among the graph's outputs."""

    source: int
    value: int
    #: Whether it was made under no_grad.
    untracked: bool
    key: keys.Key | None = None
    indices: range = range(0)
    axis: int = 0
    #: For a window, how `indices` move it.
    moves: Moves = ()

    def apply(self, sources: Sequence[Any], outputs: Sequence[Value]) -> None:
        target, value = as_array(sources[self.source]), outputs[self.value]
        step: Step | None = None if self.key is None else Slice.of(self.key)
        indices = [outputs[position] for position in self.indices]
        if self.moves and self.key is not None:
            step = _window(self.key, self.moves, indices, target.shape)
        elif indices:
            step = Gather(indices, self.axis, gathered_shape(target.shape, indices, self.axis))
        if self.untracked and is_imperative(peek(target)):
            value = stop_gradient(value)
        with no_grad() if self.untracked else contextlib.nullcontext():
            write(target, value, step)


def _window(key: keys.Key, moves: Moves, starts: Sequence[Value], shape: Shape) -> Step:
    if all(isinstance(start, np.ndarray | np.generic) for start in starts):
        return Slice.of(placed(key, moves, starts))
    parts: list[Any] = list(key)
    for move, start in zip(moves, starts):
        parts[move.axis] = start if move.length is None else Run(start, move.length, move.step)
    return Window.of(parts, shape)


def _updates(before: Node, after: Node) -> list[Node] | None:
    """The writes that lead from `before` to `after`, if nothing else does."""
    found = []
    while after is not before:
        if after.primitive not in (assign, scatter, put_window, copy):
            return None
        found += [after] if after.primitive is not copy else []
        after = after.operands[0]
    return found[::-1]


def _box_around(parts: Sequence[keys.Key], shape: Shape) -> keys.Key:
    box = []
    for size, *column in zip(shape, *([p for p in key if p is not None] for key in parts)):
        runs = ([p] if isinstance(p, int) else keys.as_range(p) for p in column)
        ends = [end for run in runs if run for end in (run[0], run[-1])]
        box.append(keys.as_slice(range(min(ends, default=size), max(ends, default=0) + 1)))
    return tuple(box)


def parts_written(whole: Write, before: Traced, after: Value, outputs: list[Value]) -> list[Write]:
    """The writes that turn a source's contents into `after`. Their values join `outputs`."""
    updates = _updates(before.node, after.node) if type(after) is Traced else None
    if updates is None or len(updates) > _MAX_PARTS:
        key = None
        if updates is not None and all(node.primitive is assign for node in updates):
            key = _box_around([node.params["key"] for node in updates], after.shape)
        outputs.append(after if key is None else index(after, key=key))
        return [whole._replace(value=len(outputs) - 1, key=key)]
    writes = []
    for node in updates:
        first = len(outputs)
        outputs += [Traced(before.level, operand, True) for operand in node.operands[1:]]
        place = node.params.get("key"), range(first + 1, len(outputs)), node.params.get("axis", 0)
        writes.append(
            Write(whole.source, first, whole.untracked, *place, node.params.get("moves", ()))
        )
    return writes
