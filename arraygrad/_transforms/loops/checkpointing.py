"""Reversing a loop whose history does not fit in memory, or has no bound.

The steps go in blocks, each of which is run again with its history. A stack of carries says where
to start from, by the binomial schedule of Griewank and Walther. All of it is made of loops, so it
compiles, and has derivatives, as any other loop.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from arraygrad._core.value import Value
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.loop_passes import Control
from arraygrad._graph.replay import Replay
from arraygrad._ops.elementwise import floor_divide, maximum, minimum, where
from arraygrad._ops.fitting import cast, full, zeros_like
from arraygrad._ops.shapes import to_device
from arraygrad._ops.windows import read_window, write_window
from arraygrad._transforms.flat import picked
from arraygrad._transforms.loops.reversal import Halves

if TYPE_CHECKING:
    from arraygrad._transforms.loops.looping import Loop

_INTEGER = np.dtype(np.int64)
#: With these, 65,000 steps are each run once more before their block is, and two million twice.
_MAX_BLOCK, _MAX_STATES = 1024, 64

Values = list[Value]


def set_loop_memory(nbytes: int) -> int:
    """Set how many bytes a compiled loop may store for its backward pass, and return the old limit.

    A loop that would need more stores some carries, and recomputes its steps from them. The default
    is 256 MiB. It holds for the functions that are compiled afterwards.

    >>> before = ag.set_loop_memory(1 << 30)
    >>> ag.set_loop_memory(before)
    1073741824
    """
    if (nbytes := operator.index(nbytes)) < 0:
        raise ValueError(f"set_loop_memory takes a number of bytes of at least 0, not {nbytes}")
    before, Control.memory_budget = Control.memory_budget, nbytes
    return before


class Plan(NamedTuple):
    block: int
    states: int


def plan_for(loop: Loop, halves: Halves) -> Plan | None:
    """None if the whole history is to be stored."""
    length, budget = loop.form.length, Control.memory_budget
    if loop.checkpoints is not None:
        return Plan(1, min(loop.checkpoints, max(length or loop.checkpoints, 1)))
    if not halves.residuals or (length is not None and length * halves.nbytes <= budget):
        return None
    carry = sum(node.size * node.dtype.itemsize for node in loop.form.split(loop.body.inputs)[1])
    block = min(max(budget // 2 // max(halves.nbytes, 1), 1), _MAX_BLOCK)
    states = min(max(budget // 2 // max(carry, 1), 4), _MAX_STATES)
    return Plan(block, states if length is None else min(states, -(-length // block)))


def _number(value: int) -> Value:
    return full((), value, _INTEGER, CPU)


def _parts(values: Sequence[Value], *lengths: int) -> list[Values]:
    """`values` cut into lists of these lengths, and the rest."""
    ends = np.cumsum([0, *lengths]).tolist()
    return [list(values[start:end]) for start, end in zip(ends, [*ends[1:], None])]


class Reverse:
    """Each inner loop gets all of `given`: the count, the loop's operands and the seeds' stacks."""

    def __init__(self, repeat: Callable[..., Any], loop: Loop, halves: Halves, plan: Plan) -> None:
        self._repeat, self._loop, self._halves, self._plan = repeat, loop, halves, plan
        self._form, self._carries = loop.form, loop.form.carries

    def __call__(
        self,
        args: Sequence[Value],
        count: Value | None,
        cotangents: Sequence[Value],
        rows: Sequence[Value],
        sliced: Sequence[int],
    ) -> Sequence[Value]:
        """The `cotangents` before the first step, and those of the operands `sliced`."""
        self._summed = len(cotangents)
        count = _number(self._form.length or 0) if count is None else count
        given = [maximum(cast(to_device(count, CPU), _INTEGER), 0), *args, *rows]
        found = [*cotangents, *map(zeros_like, picked(args, sliced))]
        # Inside a loop of one step, the stack is a temporary and neither an operand nor a result.
        return self._repeat(lambda given, found, _: self._all(given, found), given, found, length=1)

    def _all(self, given: Values, found: Values) -> Values:
        block, states = self._plan
        first = [_number(0), *self._form.split(given[1:])[1]]
        stack = self._repeat(
            lambda first, *_: first, first, [], length=states + 1, count=_number(1)
        )
        blocks = floor_divide(given[0] + (block - 1), block)
        length = None if self._form.length is None else -(-self._form.length // block)
        carries = [blocks - 1, _number(0), *stack, *found]
        carries = self._repeat(self._last_block, given, carries, length=length, count=blocks)
        return list(carries[2 + len(stack) :])

    def _last_block(self, given: Values, carries: Values, _: Values) -> Values:
        (last, top), stack, found = _parts(carries, 2, 1 + self._carries)
        carries = [read_window(stack[0], [top]) < last, _number(0), top, *stack]
        _, _, top, *stack = self._repeat(self._push, [last, *given], carries, conditional=True)
        state = [read_window(rows, [top]) for rows in stack[1:]]
        return [last - 1, top - 1, *stack, *self._retreat(given, last, state, found)]

    def _push(self, constants: Values, carries: Values, rows: Values) -> Values:
        (last, *given), (_, pushes, top, *stack) = constants, carries
        start, *state = (read_window(saved, [top]) for saved in stack)
        stop, block = (
            start + self._stride(last + 1 - start, self._plan.states - top),
            self._plan.block,
        )
        step = self._stepper(self._loop.replay, slice(0))
        state = self._repeat(step, given, [start * block, *state], count=(stop - start) * block)[1:]
        stack = [write_window(rows, [top + 1], x) for rows, x in zip(stack, [stop, *state])]
        return [stop < last, pushes + 1, top + 1, *stack]

    def _stride(self, steps: Value, states: Value) -> Value:
        """As `arraygrad._autograd.segments.schedule.stride`."""

        def further(constants: Values, carries: Values, rows: Values) -> Values:
            (steps, states), (_, repeats, _, reach) = constants, carries
            more = floor_divide(reach * (states + repeats + 1), repeats + 1)
            return [more < steps, repeats + 1, reach, more]

        carries = [states > 1, _number(0), _number(1), _number(1)]
        _, repeats, before, _ = self._repeat(further, [steps, states], carries, conditional=True)
        fewer = floor_divide(before * states, maximum(states + repeats - 1, 1))
        return where(states > 1, minimum(before, steps - fewer), steps - 1)

    def _inputs(self, given: Values, step: Value) -> tuple[Values, Values, Value]:
        """The constants, the slices of the operands and of the seeds' stacks, and their row."""
        constants, _, stacks = self._form.split(given[1:])
        row = given[0] - 1 - step if self._form.backwards else step
        return constants, [read_window(x, [row]) for x in stacks], row

    def _stepper(self, body: Replay, results: slice) -> Callable[[Values, Values, Values], Values]:
        def step(given: Values, carries: Values, rows: Values) -> Values:
            constants, slices, _ = self._inputs(given, carries[0])
            outputs = body(*[*constants, *carries[1:], *slices][: len(self._loop.body.inputs)])
            return [carries[0] + 1, *outputs[: self._carries], *outputs[results]]

        return step

    def _retreat(self, given: Values, last: Value, state: Values, found: Values) -> Values:
        halves, block, body = self._halves, self._plan.block, self._loop.body
        start = last * block
        count = minimum(given[0] - start, block)
        forward = Replay(halves.forward, copy_outputs=False)
        backward = Replay(halves.backward, copy_outputs=False)
        step = self._stepper(forward, slice(len(body.outputs), None))
        history = self._repeat(step, given, [start, *state], length=block, count=count)

        def back(given: Values, carries: Values, residuals: Values) -> Values:
            (step,), cotangents, stacks = _parts(carries, 1, self._summed)
            constants, slices, row = self._inputs(given, step)
            inputs, seeds = _parts([*constants, *[step] * self._carries, *slices], len(body.inputs))
            outputs = backward(*picked(inputs, halves.reads), *residuals, *cotangents, *seeds)
            cotangents, rows = _parts(outputs, self._summed)
            stacks = [write_window(x, [row], g) for x, g in zip(stacks, rows)]
            return [step - 1, *cotangents, *stacks]

        carries, residuals = [start + count - 1, *found], history[1 + self._carries :]
        options = {"length": block, "count": count, "backwards": True}
        return list(self._repeat(back, given, carries, residuals, **options)[1:])
