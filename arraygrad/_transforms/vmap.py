"""Mapping a function over a batch axis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arraygrad._api._arguments import as_array
from arraygrad._array.array import Array, wrap
from arraygrad._array.conditions import Diverged, is_at_hand
from arraygrad._array.operands import array_operand, is_array, promoted
from arraygrad._array.writes import write
from arraygrad._autograd.batching import Batch, Batched
from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import Params, Value, computed, is_pending
from arraygrad._follow.running import call_followed
from arraygrad._ops.gathering import taken
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import concat
from arraygrad._ops.shapes import move_axis
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import (
    Function,
    Transformed,
    deliver,
    is_numeric,
    own_copy,
    result_value,
    usable,
)
from arraygrad._transforms.custom.foreign import is_attempt


def _mapped_axis(leaf: Any, axis: int) -> int:
    ndim = len(leaf.shape) if is_array(leaf) else 0
    if not -ndim <= axis < ndim:
        found = f"an array of shape {leaf.shape}" if is_array(leaf) else type(leaf).__name__
        raise ValueError(
            f"vmap cannot map over axis {axis} of {found}. Give it None in in_axes to share it "
            "among the examples."
        )
    return axis % ndim


def _batch_size(leaves: list[Any], axes: dict[int, int]) -> int:
    sizes = [leaves[position].shape[axis] for position, axis in axes.items()]
    if not sizes:
        raise ValueError("vmap has nothing to map over; in_axes must name an axis of some array")
    if len(set(sizes)) > 1:
        raise ValueError(
            f"vmap needs one batch size, but the mapped axes have the sizes {sizes}. Check "
            "in_axes; None shares an argument among the examples."
        )
    return sizes[0]


def _stacked_result(level: _Examples, leaf: Any, is_mapped: bool) -> Value:
    if not is_numeric(leaf):
        raise TypeError(f"vmap needs a function that returns arrays, not {type(leaf).__name__}")
    value = result_value(leaf)
    if is_mapped:
        return level.stacked(value, level.examples)
    if level.owns(value):
        raise ValueError(
            "out_axes is None for a result that differs between examples; give an axis"
        )
    return value


class _Examples(Batch):
    """The level for some examples of a vmap, at `rows`. An earlier attempt made `draws` for all."""

    def __init__(self, size: int, rows: Any, draws: list[Value]) -> None:
        super().__init__("vmap")
        self.examples: int = size if rows is None else len(rows)
        self._draws = draws
        self.draws: list[Value] = []

    def per_example(self, stacked: Value) -> Value:
        # The draws that sent an example down its branch have to stay its own.
        if len(self.draws) < len(self._draws):
            stacked = self._draws[len(self.draws)]
        self.draws.append(stacked)
        return super().per_example(stacked)

    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        try:
            return super().process(primitive, args, params)
        except (ArithmeticError, IndexError, RuntimeError, ValueError, Warning) as error:
            # The function may catch it, which is right only for the examples that caused it.
            is_of_shapes = type(error) is ValueError and not primitive.foreign
            is_traced = current_trace() is not None
            if self.failure is None and not (is_of_shapes or primitive.impure or is_traced):
                options = {**params, "inplace": False} if "inplace" in params else params
                fails = self._failures(range(self.examples), primitive, args, options)
                if any(fails) and not all(fails):
                    raise Diverged(self, fails) from None
            raise

    def _failures(
        self, rows: range, primitive: Primitive, args: Sequence[Value], params: Params
    ) -> list[bool]:
        """For each of `rows` whether it makes the primitive raise, found by halving."""
        part = slice(rows.start, rows.stop)
        given = [take_slice(x.stacked, 0, part) if self.owns(x) else x for x in args]
        try:
            primitive.batch(given, tuple(map(self.owns, args)), params)
        except Exception:
            if len(rows) < 2:
                return [True] * len(rows)
            halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
            return [k for half in halves for k in self._failures(half, primitive, args, params)]
        return [False] * len(rows)

    def common_value(self, stacked: Value, purpose: str) -> Value:
        """Examples with other contents part ways, as they do at a branch."""
        if is_attempt.get() or not self.examples or not is_at_hand(stacked) or is_pending(stacked):
            return super().common_value(stacked, purpose)
        groups: dict[bytes, int] = {}
        answers = [groups.setdefault(x.tobytes(), len(groups)) for x in computed(stacked, purpose)]
        if len(groups) > 1:
            raise Diverged(self, answers)
        return take_slice(stacked, 0, 0)


def _rows_of(value: Value, rows: Any) -> Value:
    return value if rows is None else taken(value, rows)


class _Mapping:
    """One call of a mapped function."""

    def __init__(self, f: Function, args: Any, kwargs: Any, in_axes: Any, out_axes: Any) -> None:
        self._function, self._out_axes = f, out_axes
        self.leaves, self._structure = trees.flatten((args, kwargs))
        prefix = tuple(in_axes) if isinstance(in_axes, list) else in_axes
        given = enumerate(trees.spread((prefix, 0), (args, kwargs), "in_axes"))
        self.axes = {k: _mapped_axis(self.leaves[k], a) for k, a in given if a is not None}
        self.size = _batch_size(self.leaves, self.axes)
        self.stacked = {
            k: move_axis(array_operand(self.leaves[k]), a, 0) for k, a in self.axes.items()
        }
        self.out_structure: trees.Structure = None

    def run(self, level: _Examples, rows: Any) -> dict[tuple[str, int], Value]:
        """Each result, and each argument that was written to, with the examples along axis 0."""
        with level:
            tracers = {k: Batched(level, _rows_of(v, rows)) for k, v in self.stacked.items()}
            inputs = [
                wrap(tracers[k]) if k in tracers else usable(x) for k, x in enumerate(self.leaves)
            ]
            args, kwargs = self._structure.unflatten(inputs)
            result = call_followed(self._function, *args, **kwargs)
            results, structure = trees.flatten(result)
            if self.out_structure is not None and structure != self.out_structure:
                raise ValueError(
                    f"vmap needs results of one nesting from all examples, but got "
                    f"{self.out_structure} and {structure}"
                )
            self.out_structure, self.wanted = (
                structure,
                trees.spread(self._out_axes, result, "out_axes"),
            )
            found = {
                ("result", k): own_copy(_stacked_result(level, leaf, axis is not None))
                for k, (leaf, axis) in enumerate(zip(results, self.wanted))
            }
            for k, tracer in tracers.items():
                if inputs[k]._value is not tracer and inputs[k].ndim:
                    found["argument", k] = level.stacked(result_value(inputs[k]), level.examples)
            del inputs, args, kwargs, result, results  # They must not seem to outlive vmap.
        return found

    def groups(self) -> Iterator[tuple[Any, dict[tuple[str, int], Value]]]:
        """`run` for each set of examples that take the same branches. None is all of them."""
        waiting: list[tuple[Any, list[Value]]] = [(None, [])]
        while waiting:
            rows, draws = waiting.pop()
            level = _Examples(self.size, rows, draws)
            try:
                found = self.run(level, rows)
            except Diverged as divergence:
                if divergence.level is not level:
                    raise
                answers = np.array(divergence.answers)
            else:
                yield rows, found
                continue
            for answer in np.unique(answers):
                chosen = np.flatnonzero(answers == answer)
                kept = [_rows_of(draw, chosen) for draw in level.draws]
                waiting.append((chosen if rows is None else rows[chosen], kept))

    def joined(self) -> dict[tuple[str, int], Value]:
        groups = list(self.groups())
        if len(groups) == 1:
            return groups[0][1]
        if None in self.wanted:
            raise ValueError(
                "out_axes is None, but the examples take different branches; give an axis"
            )
        order = np.argsort(np.concatenate([rows for rows, _ in groups]))
        joined = {}
        for key in dict.fromkeys(key for _, found in groups for key in found):
            parts = [
                found[key] if key in found else _rows_of(self.stacked[key[1]], rows)
                for rows, found in groups
            ]
            if len(shapes := {part.shape[1:] for part in parts}) > 1:
                raise ValueError(
                    f"vmap needs results of one shape from all examples, but got {shapes}"
                )
            joined[key] = _rows_of(concat(*promoted(*map(Array._of, parts)), axis=0), order)
        return joined


def _vmap(f: Function, args: Any, kwargs: Any, in_axes: Any, out_axes: Any) -> Any:
    mapping = _Mapping(f, args, kwargs, in_axes, out_axes)
    outputs = []
    for (role, k), value in mapping.joined().items():
        if role == "argument":  # A loop over the rows would have changed it.
            write(as_array(mapping.leaves[k]), move_axis(value, 0, mapping.axes[k]))
        elif (axis := mapping.wanted[k]) is None:
            outputs.append(value)
        else:
            outputs.append(move_axis(value, 0, normalize_axis_index(axis, value.ndim)))
    raw = Array not in map(type, mapping.leaves)
    return mapping.out_structure.unflatten([deliver(value, raw) for value in outputs])


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """`f` over a batch axis, without a Python loop.

    Where examples take different branches, `f` runs again for each group that agrees.

    Parameters
    ----------
    in_axes : the batch axis of all positional arguments, or a tuple with one for each, nested as
        far as needed. None shares an argument among the examples. Keywords are mapped over axis 0.
    out_axes : where the batch axis goes in the results, likewise.

    >>> ag.vmap(lambda row: xp.sum(row**2))(np.array([[1.0, 2.0], [3.0, 4.0]]))
    array([ 5., 25.])
    """
    return Transformed(_vmap, f, in_axes, out_axes)
