"""A loop that carries a state and stacks what each step returns."""

import contextlib
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._array.array import Array, wrap
from arraygrad._array.handle import read
from arraygrad._array.numbers import Number
from arraygrad._array.operands import array_operand, is_array, promoted
from arraygrad._autograd.tape import is_private
from arraygrad._core.mode import current_trace
from arraygrad._core.value import PYTHON_SCALARS, Value, device_of, stop_gradient
from arraygrad._follow.running import call_followed
from arraygrad._ops.fitting import full
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import concat, stack
from arraygrad._ops.shapes import copy
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import Function, deliver, holds_array, is_numeric
from arraygrad._transforms.bridges.gate import bridging
from arraygrad._transforms.loops.checkpoint import as_given, segment_for, values_in
from arraygrad._transforms.loops.tracing import StepChanged, run_rolled

#: How many first steps may run on their own under jit, until the carry's dtypes have settled.
_MAX_PEELED = 3


def _separate(value: Value) -> Value:
    """`value` in memory of its own, unless nothing can write to it anyway."""
    return value if isinstance(value, np.generic) else copy(value)


def _initial(leaf: Any) -> Any:
    is_copied = is_array(leaf) and type(leaf) is not Number
    return wrap(_separate(array_operand(leaf))) if is_copied else leaf


def _checked(step: Function, carry: Any, x: Any) -> Any:
    result = call_followed(step, carry, x)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(
            f"the step of a scan must return (carry, y), not {type(result).__name__}. Return "
            "(carry, None) if there is nothing to collect."
        )
    return result


def _length(xs: Sequence[Any], length: int | None) -> int:
    for leaf in xs:
        if not is_array(leaf) or not leaf.shape:
            found = "a 0-d array" if is_array(leaf) else type(leaf).__name__
            raise TypeError(
                f"scan steps along the first axis of the arrays in xs, but xs holds {found}. "
                "Convert a list with xp.asarray, and let the step close over constants."
            )
    lengths = [leaf.shape[0] for leaf in xs] + ([] if length is None else [operator.index(length)])
    if not lengths:
        raise ValueError("scan needs xs or length, to know how many steps to take")
    if len(set(lengths)) > 1 or lengths[0] < 0:
        raise ValueError(f"scan needs one length of at least 0, but xs and length give {lengths}")
    return lengths[0]


class _Scan:
    """The state of one call: the carry, and the results of the steps so far."""

    def __init__(
        self, step: Function, xs: Sequence[Value], structure: trees.Structure, reverse: bool
    ) -> None:
        self.reverse = reverse
        self.step = functools.partial(_checked, step)
        self.xs, self.xs_structure = xs, structure
        self.carry: Any = None
        self.rows: list[list[Value]] = []
        self.y_structure: trees.Structure = None

    def start(self, init: Any) -> None:
        self.carry = trees.map_leaves(_initial, init)

    def advance(self) -> None:
        row = ~len(self.rows) if self.reverse else len(self.rows)
        x = [wrap(_separate(take_slice(x, 0, row))) for x in self.xs]
        self.carry, y = self.step(self.carry, self.xs_structure.unflatten(x))
        leaves, structure = trees.flatten(y)
        self.check_structure(structure)
        self.rows.append(list(map(self._kept, leaves)))

    def check_structure(self, structure: trees.Structure) -> None:
        if self.rows and structure != self.y_structure:
            raise ValueError(
                f"each step of a scan must return a y of one nesting, but step 0 gave "
                f"{self.y_structure} and step {len(self.rows)} gave {structure}"
            )
        self.y_structure = structure

    def _kept(self, leaf: Any) -> Value:
        """The present contents of a result, which a later step may write to."""
        if not is_numeric(leaf):
            raise TypeError(f"scan stacks arrays and numbers, but y holds {type(leaf).__name__}")
        if type(leaf) in PYTHON_SCALARS:
            return leaf
        value = read(leaf) if type(leaf) is Array else array_operand(leaf)
        return value if is_private(value) else _separate(value)

    def stacks(self) -> list[Value]:
        columns = [promoted(*map(_as_operand, column)) for column in zip(*self.rows)]
        for column in columns:
            if len(shapes := dict.fromkeys(value.shape for value in column)) > 1:
                raise ValueError(
                    f"each step of a scan must return a y of one shape, but got {list(shapes)}"
                )
        return [stack(*(column[::-1] if self.reverse else column), axis=0) for column in columns]

    def roll(self, length: int, checkpoints: int | None) -> list[Value] | None:
        """Run the remaining steps as one node of the trace, and return all the results."""
        while (done := len(self.rows)) < min(length - 1, _MAX_PEELED + 1):
            left = slice(length - done) if self.reverse else slice(done, length)
            xs = [take_slice(x, 0, left) if done else x for x in self.xs]
            try:
                found = run_rolled(
                    self.step,
                    self.carry,
                    xs,
                    self.xs_structure,
                    length=length - done,
                    backwards=self.reverse,
                    checkpoints=checkpoints,
                )
            except StepChanged:
                self.advance()
                continue
            if found is None:
                break
            self.carry, rest, structure = found
            self.check_structure(structure)
            pairs = zip(rest, self.stacks()) if self.reverse else zip(self.stacks(), rest)
            return [concat(*promoted(*pair), axis=0) for pair in pairs] if done else rest
        return None


def _as_operand(value: Value) -> Any:
    return value if type(value) in PYTHON_SCALARS else Array._of(value)


def _empty_results(run: _Scan, init: Any) -> list[Value]:
    """No step is taken, so one on zeros has to show what the results would be like."""
    run.xs = [full((1, *x.shape[1:]), 0, x.dtype, device_of(x)) for x in run.xs]
    with np.errstate(all="ignore"):
        run.advance()
    run.start(init)
    return [copy(take_slice(stop_gradient(y), 0, slice(0, 0))) for y in run.stacks()]


@bridging
def scan(
    step: Function,
    init: Any,
    xs: Any = None,
    *,
    length: int | None = None,
    reverse: bool = False,
    checkpoints: int | None = None,
) -> tuple[Any, Any]:
    """``(carry, ys)`` after ``carry, y = step(carry, x)`` for each `x` along axis 0 of `xs`.

    `init`, `xs` and `y` may be nested, and the `y` of all steps are stacked. The step gets copies,
    and may write to them. Under jit the whole loop is compiled once, whatever the length.

    Parameters
    ----------
    length : the number of steps, if there are no `xs`.
    reverse : take the steps from the last `x` to the first. Each `y` stays in the row of its `x`.
    checkpoints : the backward pass keeps at most this many carries, and recomputes the rest by the
        binomial schedule of Griewank and Walther.

    >>> ag.scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    (np.float64(6.0), array([0., 1., 3.]))
    """
    if not callable(step):
        raise TypeError(f"scan takes the step as a function, not {type(step).__name__}")
    if checkpoints is not None and (checkpoints := operator.index(checkpoints)) < 1:
        raise ValueError(f"checkpoints must be at least 1, or None to keep all, not {checkpoints}")
    leaves, structure = trees.flatten(xs)
    length = _length(leaves, length)
    raw = not holds_array((init, xs))
    run = _Scan(step, list(map(array_operand, leaves)), structure, bool(reverse))
    stacks = None
    if not length or current_trace() is not None:
        run.start(init)
        stacks = run.roll(length, checkpoints) if length else _empty_results(run, init)
    if stacks is None:
        segment = None
        if checkpoints is not None:
            values = [*values_in(init), *run.xs]
            segment = segment_for(values, steps=length - len(run.rows), states=checkpoints)
        with segment or contextlib.nullcontext() as recorder:
            if current_trace() is None:
                run.start(init)
            for remaining in reversed(range(length - len(run.rows))):
                run.advance()
                if remaining and recorder is not None:
                    recorder.cut()
        stacks = run.stacks()
    ys = run.y_structure.unflatten([deliver(value, raw) for value in stacks])
    return as_given(run.carry, raw=raw), ys
