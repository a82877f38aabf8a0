"""Tracing the step of a scan once, where every step is sure to do the same."""

from collections.abc import Sequence
from typing import Any

from arraygrad._api._arguments import as_array
from arraygrad._array.array import Array, wrap
from arraygrad._array.handle import locate
from arraygrad._array.numbers import Number, number
from arraygrad._array.writes import write
from arraygrad._autograd.thresholds import added_up
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Value
from arraygrad._graph.graph import Graph
from arraygrad._ops.indexing import take_slice
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import Function, as_tracked, is_numeric, result_value
from arraygrad._transforms.flat import likes, picked, replaced
from arraygrad._transforms.loops.control import run_loop
from arraygrad._transforms.loops.draws import can_draw_ahead
from arraygrad._transforms.staging import Staged, stage


class StepChanged(Exception):
    """The step changes the kind of its carry, or Python state that it reads, as a first one may."""


def _is_number(leaf: Any) -> bool:
    return type(leaf) in (float, Number)


class _Step:
    """The user's step as a function of flat Arrays. What is no number in the carry stays."""

    def __init__(self, step: Function, carry: Any, xs_structure: trees.Structure) -> None:
        self._step, self._xs_structure = step, xs_structure
        self._leaves, self._structure = trees.flatten(carry)
        self._spots = [k for k, leaf in enumerate(self._leaves) if is_numeric(leaf)]
        self.carries = list(map(result_value, picked(self._leaves, self._spots)))
        self.numbers = list(map(_is_number, picked(self._leaves, self._spots)))
        self.changes_carry = self.aliases_carry = self.has_ties = False

    def carry(self, arrays: Sequence[Any]) -> Any:
        return self._structure.unflatten(replaced(self._leaves, self._spots, arrays))

    def __call__(self, *arrays: Array) -> list[Value]:
        count = len(self.carries)
        carry, y = self._step(
            self.carry(arrays[:count]), self._xs_structure.unflatten(arrays[count:])
        )
        leaves, structure = trees.flatten(carry)
        ys, self.y_structure = trees.flatten(y)
        statics = (k for k in range(len(leaves)) if k not in self._spots)
        self.changes_carry = structure != self._structure or any(
            leaves[k] is not self._leaves[k] for k in statics
        )
        if self.changes_carry:
            return []
        leaves = list(map(as_tracked, leaves))
        values = list(map(result_value, picked(leaves, self._spots)))
        numbers = list(map(_is_number, picked(leaves, self._spots)))
        self.changes_carry = likes(values) != likes(self.carries) or numbers != self.numbers
        roots = [locate(leaf)[0] for leaf in leaves if type(leaf) is Array and leaf.ndim]
        self.aliases_carry = len(set(map(id, roots))) < len(roots) or any(
            current_trace().is_from_outside(root) and not any(root is a for a in arrays)
            for root in roots
        )
        ties = current_trace().ties  # Those of derivatives inside the step are stacked too.
        self.has_ties = ties is not None
        return [*values, *map(result_value, ys), *[ties] * self.has_ties]


def _staged(flat: _Step, like: Sequence[Value], roots: Sequence[Any]) -> Staged | None:
    staged = stage(flat, like, roots, flat.numbers)
    if staged is None:
        return None
    is_valid = not flat.changes_carry and can_draw_ahead(staged.graph)
    is_valid = is_valid and not (flat.aliases_carry and staged.written)
    is_first = staged.alters_state or staged.stores.has_logged_counter
    if is_valid and not is_first:
        return staged
    staged.undo()
    if flat.changes_carry or is_first:
        raise StepChanged
    return None


def run_rolled(
    step: Function,
    carry: Any,
    xs: Sequence[Value],
    xs_structure: trees.Structure,
    **options: Any,
) -> tuple[Any, list[Value], trees.Structure] | None:
    """The last carry, the stacked results and their nesting; None if it must be unrolled.

    The `options` are those of `run_loop`.
    """
    flat = _Step(step, carry, xs_structure)
    like = [*flat.carries, *(take_slice(x, 0, 0) for x in xs)]
    statics = [leaf for leaf in trees.flatten(carry)[0] if not is_numeric(leaf)]
    staged = _staged(flat, like, [step, *statics])
    if staged is None:
        return None
    staged.stores.repeat(options["length"])
    graph, count, given = staged.graph, len(flat.carries), len(like)
    # An array from outside that the step writes to is carried as well.
    written = {k: output for k, output in staged.written.items() if k >= given}
    constants = [k for k in range(given, len(graph.inputs)) if k not in written]
    order = [*constants, *range(count), *written, *range(count, given)]
    outputs = [*range(count), *written.values(), *range(count, staged.count)]
    body = Graph(picked(graph.inputs, order), graph.nodes, picked(graph.outputs, outputs)).pruned()
    values = [*flat.carries, *xs, *staged.captured]
    carries = picked(values, [*range(count), *written])
    results = run_loop(body, picked(values, constants), carries, xs, **options) if outputs else []
    if flat.has_ties:
        summary = added_up(results.pop())
        # No input stands for what they differentiate.
        current_trace().note_ties(summary, [summary])
    for position, value in zip(written, results[count:]):
        write(as_array(staged.sources[position - given]), value)
    last = [number(v) if flag else wrap(v) for v, flag in zip(results, flat.numbers)]
    return flat.carry(last), results[len(carries) :], flat.y_structure
