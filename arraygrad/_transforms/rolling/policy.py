"""When a loop is worth rolling."""

from __future__ import annotations

from types import FrameType
from typing import Any

from arraygrad._array.array import Array
from arraygrad._array.handle import peek
from arraygrad._array.run_time_keys import varies
from arraygrad._core.value import Tracer
from arraygrad._follow.loop_code import Loop
from arraygrad._follow.sequences import Steps
from arraygrad._transforms.jit.trace import Trace
from arraygrad._transforms.rolling.roller import Roller
from arraygrad._transforms.rolling.state import CannotRoll, Unsettled

#: A loop of this many steps is rolled whatever they cost. Inside a rolled one, fewer will do.
_MANY_STEPS = 32
_MANY_INNER_STEPS = 6
#: A shorter one is rolled if it would unroll to this many operations.
_MANY_OPERATIONS = 1000
#: How many steps may run on their own while the types of the state settle.
_MAX_PEELED = 3


class Visit:
    """One run of one loop."""

    def __init__(self, trace: Trace, loop: Loop) -> None:
        self._trace, self._loop = trace, loop
        self._site = loop.file, loop.lines[0]
        self._steps_taken = -1
        self._peeled = 0
        # An inner loop is met again in each step and path of those around it.
        self._is_given_up = (
            self._site in trace.literal_sites or self._site in trace.literal_sites.notes
        )
        self._nodes, self._branches = len(trace.nodes), trace.branches

    def _has_just_branched(self) -> bool:
        """Whether the test before the first step, which Python may have copied, read values."""
        line = self._trace.last_branch
        return line is not None and line[0] == self._loop.file and line[1] in self._loop.lines

    def _is_worthwhile(self, steps: Steps | None, frame: FrameType) -> bool:
        trace, taken = self._trace, self._steps_taken
        operations = len(trace.nodes) - self._nodes
        many = _MANY_STEPS if trace.decides_freely else _MANY_INNER_STEPS
        if steps is None:
            is_branching = trace.branches > self._branches or self._has_just_branched()
            return is_branching or (taken >= many and operations >= taken)
        if type(count := steps.count()) is not int:
            return True
        if (left := count - steps.position) < 3:
            return False
        if not taken:
            return left >= many and any(map(_varies, (*frame.f_locals.values(), *steps.sources)))
        if trace.branches > self._branches and count >= _MANY_INNER_STEPS:
            return True
        # Steps that trace nothing are plain Python, whose results are best left as they are.
        is_traced = operations >= taken
        return is_traced and (left >= many or left * operations >= _MANY_OPERATIONS * taken)

    def at_head(self, source: Any, collected: Any, cells: Any, frame: FrameType) -> Any:
        """None, or what the rolled steps leave: the exit that they took, and the variables."""
        self._steps_taken += 1
        steps = source if type(source) is Steps and source.when_spent is None else None
        if self._is_given_up or (self._loop.is_for and steps is None):
            return None
        if not self._is_worthwhile(steps, frame):
            return None
        trace = self._trace
        roller = Roller(self._loop, steps, collected, cells, frame, self._steps_taken)
        try:
            plan = roller.planned()
        except CannotRoll as obstacle:
            self._peeled += 1
            self._is_given_up = type(obstacle) is not Unsettled or self._peeled > _MAX_PEELED
            if self._is_given_up:
                trace.literal_sites.explain(self._site, f"the loop is unrolled because {obstacle}")
            return None
        self._is_given_up = trace.may_take(self._site)
        return roller.run(plan, self._site)


def _varies(x: Any) -> bool:
    return type(x) is Array and isinstance(value := peek(x), Tracer) and varies(value)
