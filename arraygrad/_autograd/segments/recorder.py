"""The first pass through a segment: it runs each operation and logs it, and saves nothing."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar

import numpy as np

from arraygrad._autograd.profile import hold
from arraygrad._autograd.segments import log as logs
from arraygrad._autograd.segments.log import Log, LogEntry, Logged, SegmentInput, State
from arraygrad._autograd.segments.origins import Origins, Recipe, is_waiting, is_writable
from arraygrad._autograd.segments.schedule import first_stops
from arraygrad._autograd.tape import (
    Recorded,
    Tape,
    TapeNode,
    joint_node,
    next_key,
    projection,
    safe_to_save,
)
from arraygrad._core.mode import Observer, current_mode, current_observer, current_trace
from arraygrad._core.primitive import OUTPUT, Primitive, Rule
from arraygrad._core.value import PYTHON_SCALARS, Level, Params, Value, is_inexact
from arraygrad._ops.gathering import gather
from arraygrad._ops.shapes import copy


def _is_scalar(value: Value) -> bool:
    return type(value) in PYTHON_SCALARS or isinstance(value, np.generic)


def _same(a: Any, b: Any) -> bool:
    """Whether two operands or parameters are interchangeable, which 0.0 and -0.0 are not."""
    if a is b:
        return True
    kind = type(a)
    if kind is not type(b):
        return False
    if kind is tuple or kind is LogEntry:
        return len(a) == len(b) and all(map(_same, a, b))
    if kind is dict:
        return a.keys() == b.keys() and all(_same(a[name], b[name]) for name in a)
    if kind is int or kind is slice or kind is str:
        return bool(a == b)
    return _is_scalar(a) and bool(a == b) and repr(a) == repr(b)


def _rules(primitive: Primitive, wanted: tuple[bool, ...], primals: Any, params: Params) -> Any:
    """The reverse rules that a tape would record."""
    joint = primitive.joint_pullback(wanted, params) if len(wanted) > 1 else None
    if joint is not None:
        return [joint]
    rules = (primitive.pullback(k, primals, params) for k, flag in enumerate(wanted) if flag)
    return list(filter(None, rules))


def _may_be_overwritten(value: Value) -> bool:
    """Whether a write may reuse the memory of `value` without a word to its pins."""
    if type(value) is not Recorded:
        return not is_writable(value)
    return value.private and (type(value.node) is Logged or value.node.edges != ())


class _Copy:
    """The contents of a value whose memory a later write may reuse. Segments share it."""

    _known: ClassVar[weakref.WeakValueDictionary[int, _Copy]] = weakref.WeakValueDictionary()

    def __init__(self, value: Value, primal: Value) -> None:
        self._original = weakref.ref(value)
        self.contents = copy(primal)

    @classmethod
    def of(cls, value: Value, primal: Value) -> _Copy:
        known = cls._known.get(id(value))
        if known is None or known._original() is not value:
            known = cls._known[id(value)] = cls(value, primal)
        return known


class Recorder(Observer):
    """It takes the place of `tape` for a block of `steps` steps, with a `cut` between each two.

    When it closes, the values that are still alive become the results of one operation.
    """

    def __init__(self, tape: Tape, steps: int, states: int, min_bytes: int, lazy: bool) -> None:
        self.tape = tape
        self._steps, self._states, self._min_bytes = steps, states, min_bytes
        #: Whether nothing has been tracked yet, so that there may be nothing to do at all.
        self._idle = lazy
        self._depth = 0
        self._begin()

    def _begin(self) -> None:
        self._log = Log(self._states, open_segment)
        self._reference = weakref.ref(self._log)
        self._origins = Origins()
        self._nodes: weakref.WeakValueDictionary[int, Logged] = weakref.WeakValueDictionary()
        self._sources: list[SegmentInput] = []
        self._parents: list[TapeNode] = []
        self._stops = set(first_stops(self._steps, self._states))
        #: The slots whose values are held, and so must not be written in place.
        self._held: set[int] = set()
        #: The kept slots whose contents something reads.
        self._needed: set[int] = set()

    @property
    def _step(self) -> int:
        return len(self._log.starts) - 1

    def process(
        self, primitive: Primitive, args: tuple[Value, ...], params: Params, top: Level | None
    ) -> Any:
        if top is self.tape:
            return self.unobserved(self._tracked, primitive, args, params, None)
        if self._idle or (top is not None and top.rank > self.tape.rank):
            return self.proceed(primitive, args, params, top)
        return self.unobserved(self._constant, primitive, args, params)

    def record(self, primitive: Primitive, args: Any, params: Params, out: Any) -> Any:
        """As `Tape.record`: an operation whose result is known."""
        return self.unobserved(self._tracked, primitive, args, params, out)

    def note_reproducible(self, value: Value, remake: Callable[[], Value]) -> None:
        super().note_reproducible(value, remake)
        if not self._idle:
            self._origins.add(value, Recipe(logs.REMAKE, [], {"function": remake}, self._step))

    def _origin(self, value: Value, *, sampled: bool) -> Any:
        if _is_scalar(value):
            return (value,)
        origin = self._origins.get(value)
        if origin is None:
            stored = safe_to_save(value, self.tape.primal(value))
            origin = SegmentInput(stored, self.tape.owns(value), self._step)
            if self.tape.owns(value):
                self._log.tracked_sources.append(origin)
                self._parents.append(value.node)
            self._origins.add(value, origin)
        if type(origin) is SegmentInput and not sampled:
            origin.only_sampled = False
        return origin

    def _operands(self, primitive: Primitive, args: Any, params: Params) -> tuple[Any, Params]:
        """The origins of `args`, and `params` without a write in place into what is held."""
        sampled = primitive.is_view or primitive is gather
        origins = [self._origin(arg, sampled=sampled) for arg in args]
        if params.get("inplace") and not is_writable(args[0]):
            if type(origins[0]) is not Recipe or origins[0].slot in self._held:
                params = {**params, "inplace": False}
        return origins, params

    def _constant(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        # Raw memory is about to be overwritten, and it is too late to pin it.
        overwritten = params.get("inplace") and is_writable(args[0])
        if overwritten and type(self._origins.get(args[0])) is not Recipe:
            return primitive(*args, **params)
        origins, params = self._operands(primitive, args, params)
        out = primitive(*args, **params)
        if not (primitive.multiple or primitive.impure or primitive.foreign):
            params = {**params, "inplace": False} if "inplace" in params else params
            self._origins.add(out, Recipe(primitive, origins, params, self._step))
        return out

    def _is_stranger(self, value: Value) -> bool:
        """Whether it has a node of this log but other contents, after a write under no_grad."""
        node = value.node if self.tape.owns(value) else None
        return (
            type(node) is Logged
            and node.log is self._reference
            and self._origins.get(value) is None
        )

    def _tracked(self, primitive: Primitive, args: Any, params: Params, known: Any) -> Any:
        tape, self._idle = self.tape, False
        if any(map(self._is_stranger, args)):
            self.restart()
        primals = list(map(tape.primal, args))
        origins, params = self._operands(primitive, args, params)
        out = primitive(*primals, **params) if known is None else known
        if primitive.on_threshold is not None and tape.watch is not None:
            tape.watch.look_at(primitive, args, primals, params)
        results = out if primitive.multiple else (out,)
        if any(map(tape.owns, results)):  # A custom function closes over a tracked value.
            self.restart()
            return tape.process(primitive, args, params)
        rules: list[Rule] = []
        if any(map(is_inexact, results)) and not primitive.has_own_rules:
            rules = _rules(primitive, tuple(map(operator.is_not, args, primals)), primals, params)
        tracked = primitive.has_own_rules or bool(rules)
        slot = self._emit(primitive, origins, params)
        if known is not None or primitive.impure or self._is_small(primitive, results, params):
            self._log.kept[slot] = out
            self._held.add(slot)
            read = {position for rule in rules for position in rule.positions(len(args))}
            if OUTPUT in read or primitive.multiple or not tracked:
                self._needed.add(slot)
            origins = [origins[position] for position in read - {OUTPUT}]
        self._need(origins)
        if not primitive.multiple:
            private = not primitive.is_view or args[0].private or isinstance(out, np.generic)
            return self._result(out, slot, tracked, private)
        whole = [Recipe.logged(slot)]
        return tuple(
            self._result(value, self._emit(logs.PROJECT, whole, {"position": k}), tracked, True)
            for k, value in enumerate(out)
        )

    def _is_small(self, primitive: Primitive, results: Sequence[Value], params: Params) -> bool:
        return (
            self._min_bytes > 0
            and not self._depth
            and logs.is_kept_cheaply(primitive, params)
            and all(is_inexact(v) and v.size * v.dtype.itemsize < self._min_bytes for v in results)
        )

    def _need(self, origins: Sequence[Any]) -> None:
        if self._log.kept:
            self._needed.update(origin.slot for origin in origins if type(origin) is Recipe)

    def _result(self, value: Value, slot: int, tracked: bool, private: bool) -> Value:
        if tracked and is_inexact(value):
            node = self._nodes[slot] = Logged((), value.shape, value.dtype)
            node.log, node.slot = self._reference, slot
            value = Recorded(self.tape, value, node, private)
            self._log.tracked[slot] = True
        self._origins.add(value, Recipe.logged(slot))
        return value

    def _emit(self, operation: Any, origins: Sequence[Any], params: Params) -> int:
        """Log an instruction, after the recipes that it needs, and return its slot."""
        stack = [origin for origin in origins if type(origin) is Recipe]
        while stack:
            recipe = stack[-1]
            if recipe.slot is None:
                ingredients = [o for o in recipe.operands if type(o) is Recipe and is_waiting(o)]
                if ingredients:
                    stack += ingredients
                    continue
                recipe.slot = self._append(recipe.operation, recipe.operands, recipe.params)
                self._need(recipe.operands)
                recipe.operands = []
            stack.pop()
        return self._append(operation, origins, params)

    def _append(self, operation: Any, origins: Sequence[Any], params: Params) -> int:
        log = self._log
        slot = len(log.code)
        operands = []
        for origin in origins:
            if type(origin) is Recipe:
                log.last_use[origin.slot] = slot
                origin = slot - origin.slot
            elif type(origin) is SegmentInput and not origin.used:
                origin.used = True
                self._sources.append(origin)
            operands.append(origin)
        mode = current_mode()
        line = mode.nan_detector.line() if mode and mode.nan_detector else None
        instruction = LogEntry(operation, tuple(operands), params, line)
        if self._step and (period := log.starts[-1] - log.starts[-2]):
            if _same(instruction, earlier := log.code[slot - period]):
                instruction = earlier
        log.code.append(instruction)
        log.last_use.append(0)
        log.tracked.append(False)
        return slot

    def cut(self) -> None:
        """End a step."""
        log = self._log
        if self._depth:
            self._append(logs.CUT, (), {})
            return
        log.starts.append(len(log.code))
        if self._step not in self._stops:
            self._origins.drop_waiting(self._step - 1)
            return
        self._origins.drop_waiting(self._step + 1)
        state = State(
            (origin.slot, safe_to_save(value, self.tape.primal(value)))
            for value, origin in self._origins
            if type(origin) is Recipe
        )
        self._held.update(state)
        log.states.append((self._step, state))

    @contextmanager
    def nested(self, **options: int) -> Iterator[Recorder]:
        """A segment inside this one, which takes effect when this one is replayed."""
        self._append(logs.OPEN, (), options)
        self._depth += 1
        try:
            yield self
        finally:
            self._depth -= 1
            self._append(logs.CLOSE, (), {})

    def restart(self) -> None:
        """Put what has been logged on the tape, and carry on with a new log."""
        self._steps = max(self._steps - self._step, 1)
        self._close()
        self._begin()

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        self._close()

    def _close(self) -> None:
        log = self._log
        outputs = list(self._nodes.values())
        if outputs:
            log.starts.append(len(log.code))
            if len(log.starts) > 2:
                log.states = [(step, self._trimmed(state, step)) for step, state in log.states]
            for slot in log.kept.keys() - self._needed:
                log.kept[slot] = logs.placeholder(log.kept[slot])
            self._copy_what_may_be_overwritten()
            held = [*(source.stored for source in self._sources), *log.kept.values()]
            log.holding = hold(held, checkpoints=1)
            for _, state in log.states:
                state.counted()
            log.output_slots = [node.slot for node in outputs]
            results = joint_node(None, self._parents, log, ())
            for position, node in enumerate(outputs):
                node.edges = projection(results, position, len(outputs))
                node.key = next_key()
        self._origins.clear()
        del self._log

    def _trimmed(self, state: State, step: int) -> State:
        start, last_use = self._log.starts[step], self._log.last_use
        return State({slot: value for slot, value in state.items() if last_use[slot] >= start})

    def _copy_what_may_be_overwritten(self) -> None:
        """An array that was only sampled since its last write has the next one done in place."""
        if current_trace() is not None:
            return
        log = self._log
        for value, origin in self._origins:
            primal = self.tape.primal(value)
            if not _may_be_overwritten(value):
                continue
            if type(origin) is SegmentInput:
                if origin.used and origin.only_sampled:
                    log.copies.append(_Copy.of(value, primal))
                    origin.stored = log.copies[-1].contents
            elif origin.slot in self._held:
                holders = [h for h in (log.kept, *(s for _, s in log.states)) if origin.slot in h]
                contents = copy(primal) if holders else None
                for holder in holders:
                    holder[origin.slot] = contents


def running_recorder() -> Recorder | None:
    observer = current_observer()
    while observer is not None and type(observer) is not Recorder:
        observer = observer.outer
    return observer


def open_segment(
    tape: Tape, *, steps: int = 1, states: int = 1, min_bytes: int = 0, lazy: bool = False
) -> AbstractContextManager[Recorder]:
    """A block whose operations `tape` does not save for, but runs again in the backward pass.

    Of the states between its `steps`, at most `states` are held at a time. Results smaller than
    `min_bytes` are kept. With `lazy`, it is likely that nothing in the block is tracked.
    """
    running = running_recorder()
    if running is not None and running.tape.rank >= tape.rank:
        return running.nested(steps=steps, states=states, min_bytes=min_bytes)
    return Recorder(tape, steps, states, min_bytes, lazy)


def settle(tape: Level) -> None:
    """Complete the graph of `tape` ahead of a backward pass that starts inside a segment."""
    observer = current_observer()
    while observer is not None:
        if type(observer) is Recorder and observer.tape is tape:
            observer.restart()
        observer = observer.outer
