"""The instructions of a segment, and the backward pass that replays them."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from arraygrad._autograd.barrier import after
from arraygrad._autograd.profile import count_recomputed, hold
from arraygrad._autograd.segments.schedule import in_reverse
from arraygrad._autograd.sweep import sweep
from arraygrad._autograd.tape import Tape, TapeNode
from arraygrad._core.mode import current_mode, current_trace, reproducible
from arraygrad._core.pins import Pin
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import Params, Value

# The instructions that are not calls of a primitive.
PROJECT = "project"  # params: position, among the results of its operand
REMAKE = "remake"  # params: function, which gives the value
OPEN = "open"  # params: the options of a segment inside this one
CUT = "cut"
CLOSE = "close"


class SegmentInput:
    """A value from outside the segment, as it was."""

    __slots__ = ("epoch", "is_tracked", "only_sampled", "stored", "used")

    def __init__(self, stored: Any, is_tracked: bool, epoch: int) -> None:
        self.stored = stored
        self.is_tracked = is_tracked
        self.epoch = epoch
        #: Whether an instruction reads it, and whether those read only parts of it.
        self.used = False
        self.only_sampled = True


class LogEntry(NamedTuple):
    """Its position in the log is the *slot* of its result.

    An operand is a `SegmentInput`, a scalar in a tuple, or the distance back to its slot. So the
    steps of a loop are equal, and share their entries.
    """

    operation: Any
    operands: tuple[Any, ...]
    params: Params
    line: Any = None


class State(dict[int, Any]):
    """The values, by slot, that the log needs from some step on."""

    __slots__ = ("holding",)

    def counted(self) -> State:
        self.holding = hold(self.values(), checkpoints=1)
        return self


class Logged(TapeNode):
    """The node of a value that a segment computed."""

    __slots__ = ("__weakref__", "log", "slot")
    log: weakref.ref[Log]
    slot: int


def hooks_of(node: TapeNode) -> dict[Any, Callable[[Value], Value]]:
    """Where a hook sees the whole cotangent of `node`, which a segment may also use inside."""
    if type(node) is Logged and (log := node.log()) is not None:
        return log.hooks.setdefault(node.slot, {})
    if node.hooks is None:
        node.hooks = {}
    return node.hooks


class _Forwarded:
    """The hooks of a slot, as one hook."""

    def __init__(self, hooks: dict[Any, Callable[[Value], Value]]) -> None:
        self._hooks = hooks

    def __call__(self, g: Value) -> Value:
        for hook in list(self._hooks.values()):
            g = hook(g)
        return g


def _contents(stored: Any) -> Value:
    return stored.get() if type(stored) is Pin else stored


class Log:
    """`open_segment` is ``(tape, **options)``, for the segments that were nested in this one."""

    def __init__(self, max_states: int, open_segment: Callable[..., Any]) -> None:
        self.code: list[LogEntry] = []
        #: For each slot, the position of its last reader; 0 if it has none.
        self.last_use = array("q")
        #: For each slot, whether its value belongs to the tape.
        self.tracked = bytearray()
        #: Where each step starts.
        self.starts = array("q", [0])
        self.max_states = max_states
        #: Steps, and the states before them, from the first pass.
        self.states: list[tuple[int, State]] = []
        #: Results that are not to be computed again, by slot.
        self.kept: dict[int, Any] = {}
        self.hooks: dict[int, dict[Any, Callable[[Value], Value]]] = {}
        self.tracked_sources: list[SegmentInput] = []
        self.output_slots: list[int] = []
        self.copies: list[Any] = []
        self.holding: Any = None
        self._open_segment = open_segment

    def __call__(self, cotangents: Sequence[Value | None]) -> list[Value | None]:
        """The cotangents of the tracked sources, given those of the outputs."""
        pending = {slot: g for slot, g in zip(self.output_slots, cotangents) if g is not None}
        run = _Backward(self, pending)
        # A second backward pass finds the states used up, and starts from the sources.
        stored, self.states = [(0, State()), *self.states], []
        steps = len(self.starts) - 1
        try:
            in_reverse(steps, self.max_states, stored, run.advance, run.retreat, State.counted)
        finally:
            run.blame(None)
        return [run.cotangents.get(source) for source in self.tracked_sources]


class _Backward:
    def __init__(self, log: Log, cotangents: dict[Any, Value]) -> None:
        self._log = log
        #: By slot or source. All but the outputs' first ones may be updated in place.
        self.cotangents = cotangents
        self._borrowed = set(cotangents)
        mode = current_mode()
        self._detector = mode and mode.nan_detector
        self._is_profiled = bool(mode and mode.profiles)

    def blame(self, line: Any) -> None:
        if self._detector is not None:
            self._detector.blamed = line

    def _start(self, state: State, start: int, stop: int) -> dict[Any, Value]:
        """The values from before `start`, by slot or source."""
        values: dict[Any, Value] = {key: _contents(stored) for key, stored in state.items()}
        for position in range(start, stop):
            for operand in self._log.code[position].operands:
                if type(operand) is SegmentInput and operand not in values:
                    values[operand] = _contents(operand.stored)
        if current_trace() is None:
            return values
        return dict(zip(values, after(list(values.values()), list(self.cotangents.values()))))

    def advance(self, state: State, first: int, last: int) -> State:
        log = self._log
        start, stop = log.starts[first], log.starts[last]
        values = self._start(state, start, stop)
        for position in range(start, stop):
            if log.last_use[position]:
                values[position] = self._evaluate(position, values, start, None)
            self._forget(position, values)
        return State({key: value for key, value in values.items() if type(key) is int})

    def retreat(self, state: State, step: int) -> None:
        log = self._log
        start, stop = log.starts[step], log.starts[step + 1]
        if not any(position in self.cotangents for position in range(start, stop)):
            return
        seeds: list[tuple[TapeNode, Value]] = []
        leaves: dict[TapeNode, Any] = {}
        with Tape("a recomputation") as tape, ExitStack() as stack:
            values = self._start(state, start, stop)
            for key in self._tracked_inputs(start, stop):
                values[key] = leaf = tape.leaf(values[key], private=True)
                leaves[leaf.node] = key
            self._record(tape, values, start, stop, seeds, stack)
            values.clear()
        owned = set()
        for node, key in leaves.items():
            if key in self.cotangents:
                seeds.append((node, self.cotangents.pop(key)))
                if key not in self._borrowed:
                    owned.add(node)
                self._borrowed.discard(key)
        found = sweep(_drained(seeds), leaves, retain=False, owned_seeds=owned)
        self.cotangents.update((leaves[node], g) for node, g in found.items())

    def _tracked_inputs(self, start: int, stop: int) -> dict[Any, None]:
        keys: dict[Any, None] = {}
        for position in range(start, stop):
            instruction = self._log.code[position]
            for operand in instruction.operands:
                if type(operand) is SegmentInput and operand.is_tracked:
                    keys[operand] = None
                elif type(operand) is int and position - operand < start:
                    if self._log.tracked[position - operand]:
                        keys[position - operand] = None
        return keys

    def _record(
        self, tape: Tape, values: dict[Any, Value], start: int, stop: int, seeds: Any, stack: Any
    ) -> None:
        log = self._log
        nested: list[tuple[Any, ExitStack]] = []
        for position in range(start, stop):
            operation, _, params, _ = log.code[position]
            if operation is OPEN:
                inner = stack.enter_context(ExitStack())
                nested.append((inner.enter_context(log._open_segment(tape, **params)), inner))
            elif operation is CUT or operation is CLOSE:
                if nested:  # Else the log was restarted inside that segment.
                    nested[-1][0].cut() if operation is CUT else nested.pop()[1].close()
            else:
                recorder = nested[0][0] if nested else tape
                values[position] = self._evaluate(position, values, start, recorder)
                g = self.cotangents.pop(position, None)
                if tape.owns(value := values[position]):
                    node = value.node
                    if g is not None:
                        seeds.append((node, g))
                    if position in log.hooks:
                        hooks_of(node)[object()] = _Forwarded(log.hooks[position])
                    del node
                if not log.last_use[position]:
                    del values[position]
                self._forget(position, values)

    def _forget(self, position: int, values: dict[Any, Value]) -> None:
        for operand in self._log.code[position].operands:
            if type(operand) is int and self._log.last_use[position - operand] == position:
                values.pop(position - operand, None)

    def _evaluate(self, position: int, values: dict[Any, Any], start: int, recorder: Any) -> Any:
        log = self._log
        operation, operands, params, line = log.code[position]
        if operation is REMAKE:
            return reproducible(params["function"](), params["function"])
        args = [
            values[position - o]
            if type(o) is int
            else values[o]
            if type(o) is SegmentInput
            else o[0]
            for o in operands
        ]
        if operation is PROJECT:
            return args[0][params["position"]]
        if params.get("inplace") and not (
            type(operands[0]) is int
            and position - operands[0] >= start
            and position - operands[0] not in log.kept
        ):
            params = {**params, "inplace": False}
        self.blame(line)
        if position not in log.kept:
            count_recomputed(not operation.is_view)
            out = operation(*args, **params)
            if self._is_profiled:  # For a moment, the recomputation holds all these.
                hold([out, *values.values(), *self.cotangents.values()])
            return out
        if recorder is None:
            return log.kept[position]
        return recorder.record(operation, tuple(args), params, log.kept[position])


def _drained(items: list[Any]) -> Any:
    """The items of a list, which lets go of each."""
    while items:
        yield items.pop()


def placeholder(like: Value) -> Value:
    """What stands for a result whose contents nothing reads."""
    return np.broadcast_to(np.zeros((), like.dtype), like.shape)


def is_kept_cheaply(primitive: Primitive, params: Params) -> bool:
    """Whether keeping a result neither holds on to an operand nor stops writes in place."""
    return not (primitive.is_view or primitive.has_own_rules or "inplace" in params)
