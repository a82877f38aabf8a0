"""Tracing one call of a user's function: what goes in, what comes out and what is written."""

from __future__ import annotations

import copy
import sys
import threading
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._array.handle import (
    Handle,
    Storage,
    displaced,
    is_writable_buffer,
    memory_key,
    read,
    resolve,
)
from arraygrad._array.operands import array_operand, is_array, raw_value
from arraygrad._array.steps import Gather, Path, layout_of
from arraygrad._core.mode import changed_mode
from arraygrad._core.pins import copy_buffer, is_small
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import (
    Boxed,
    Params,
    Tracer,
    Value,
    device_of,
    is_tracked,
    unbox,
)
from arraygrad._graph.graph import LITERAL, Graph, Node
from arraygrad._graph.tracing import GraphLevel, Traced
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import result_value
from arraygrad._transforms.jit.guards import THREADS, Contents, Guards, Survey
from arraygrad._transforms.jit.raw_reads import is_used_after, lines_running

_IMMUTABLE = (int, float, complex, str, bytes, np.dtype, types.ModuleType)
_BOTH_NAMES = "it changes a raw array and uses it both raw and through xp.asarray"


def source_value(source: Any) -> Value:
    """The value of an argument or a captured array, outside any trace."""
    if type(source) is np.ndarray and source.dtype.isnative and not displaced:
        return source
    return source if isinstance(source, Boxed) else array_operand(source)


@dataclass(slots=True, eq=False)
class _Input:
    source: Any
    tracer: Traced
    stand_in: Array
    #: For a raw array that the function made itself, a copy from when it was first used.
    snapshot: Value = None
    untracked_write: bool = False
    #: If the function wrapped such an array with xp.asarray, the lines that were running then.
    wrapped_at: dict[types.CodeType, int] | None = None

    @property
    def is_written(self) -> bool:
        return self.stand_in._value is not self.tracer


@dataclass(slots=True)
class Result:
    """One array among the results: `path` into an input or into an output of the graph."""

    from_input: bool
    position: int
    path: Path = ()
    is_float: bool = False


@dataclass(slots=True)
class Fresh:
    """A mutable result that the function made. Each call gets a copy, which shares `outside`."""

    template: Any
    outside: dict[int, Any]

    def make(self) -> Any:
        return copy.deepcopy(self.template, dict(self.outside))


@dataclass
class Specialization:
    """Everything that a trace found out. Sources are the arguments, then the captured arrays."""

    graph: Graph
    guards: Guards
    structure: trees.Structure
    #: A `Result`, a `Fresh`, or whatever else the function returned there.
    leaves: list[Any]
    #: The source, the output that is its new value, and whether it was written under no_grad.
    writes: list[tuple[int, int, bool]]
    #: The sources whose contents the trace depends on.
    frozen: dict[int, Contents] = field(default_factory=dict)
    reusable: bool = True
    #: The name of Python state that the function changed and reads, so that this holds only once.
    advanced_state: str | None = None


class Trace(GraphLevel):
    def __init__(self, survey: Survey) -> None:
        super().__init__()
        self._survey = survey
        self._inputs: list[_Input] = []
        self._by_source: dict[int, _Input] = {}
        self._by_stand_in: dict[int, _Input] = {}
        self._frozen: dict[Node, Contents] = {}
        self._derives_arrays = False
        self._frame: Any = None
        #: The wrapped raw array that was used last, which may be about to be written to.
        self._watched: _Input | None = None
        self._reusable = True
        self._thread = threading.get_ident()

    def _add_input(self, source: Any, value: Value, *, dynamic: bool) -> _Input:
        tracer = self.new_input(value, device_of(value), dynamic=dynamic)
        tracer.weak = type(source) is float
        tracer.layout = layout_of(value)
        self.tracks_inputs = self.tracks_inputs or is_tracked(value)
        is_scalar = source._link is None if type(source) is Array else np.isscalar(source)
        entry = _Input(source, tracer, Array._of(tracer, None if is_scalar else Storage()))
        self._inputs.append(entry)
        self._by_stand_in[id(entry.stand_in)] = entry
        return entry

    def stand_in(self, root: Handle) -> Handle:
        value = root._value
        if isinstance(value, Tracer) and value.level.rank >= self.rank:
            entry = self._by_stand_in.get(id(root))
            if entry is not None and entry.wrapped_at is not None:
                self._watch(entry)
            return root
        if id(root) not in self._by_source:
            self._by_source[id(root)] = self._add_input(
                root, value, dynamic=isinstance(value, Tracer)
            )
        return self._by_source[id(root)].stand_in

    def _watch(self, entry: _Input) -> None:
        """A stand-in cannot share memory with its raw array, so refuse where that would show."""
        self._check_write()
        self._watched = entry
        if is_small(entry.snapshot) and not _unchanged(entry):  # Large ones are checked at the end.
            self.refuse(_BOTH_NAMES)

    def _check_write(self) -> None:
        entry = self._watched
        if entry is not None and entry.is_written and entry.wrapped_at:
            lines, entry.wrapped_at, self._watched = entry.wrapped_at, {}, None
            if is_used_after(lines, entry.source, memory_key(raw_value(entry.source)), self._frame):
                self.refuse(_BOTH_NAMES)

    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        if threading.get_ident() != self._thread:  # What else that thread reads would be frozen.
            self.refuse(THREADS)
        if self._watched is not None:
            self._check_write()
        return super().process(primitive, args, params)

    def borrow(self, value: Value) -> Array:
        """The stand-in for a raw array that the function wraps."""
        stand_in = self._stand_in_for_raw(value)
        entry = self._by_stand_in.get(id(stand_in))
        if entry is not None and entry.wrapped_at is None and is_writable_buffer(entry.snapshot):
            entry.wrapped_at = lines_running(self._frame)
        return stand_in

    def _stand_in_for_raw(self, value: Value) -> Array:
        if isinstance(value, np.generic):
            return Array._of(self.literal(value))
        raw = unbox(value)
        entry = self._by_source.get(id(raw))
        if entry is None or (entry.snapshot is not None and not _unchanged(entry)):
            entry = self._by_source[id(raw)] = self._add_input(raw, value, dynamic=False)
            if not self._survey.reaches(raw, value):
                self._derives_arrays = True
                entry.snapshot = copy_buffer(value) if is_writable_buffer(value) else value
        if entry.snapshot is None:
            memory = memory_key(value) if is_writable_buffer(value) else id(raw)
            self._survey.raw_reads.note(raw, memory, self._frame)
        return entry.stand_in

    def capture(self, value: Value) -> Value:
        return read(self._stand_in_for_raw(value))

    def close_over(self, value: Tracer) -> Traced:
        self._reusable = False
        if id(value) not in self._by_source:
            self._by_source[id(value)] = self._add_input(value, value, dynamic=True)
        return self._by_source[id(value)].tracer

    def freeze(self, node: Node, purpose: str) -> Value:
        entry = next(entry for entry in self._inputs if entry.tracer.node is node)
        if entry.snapshot is not None:
            return entry.snapshot
        with changed_mode(trace=None):
            value = source_value(entry.source)
        self._frozen[node] = Contents(value, exact=True)
        return value

    def call_hook(self, hook: Callable[[Any], Any], cotangent: Any) -> Any:
        """A hook runs in each backward pass, so the graph has to do all that it does."""
        outside, own, count = self._survey.state(), Survey([hook]), len(self.nodes)
        result = hook(cotangent)
        # If it has no effect that we can see, it has one that we cannot, such as printing.
        is_idle = result is None and len(self.nodes) == count and not own.changed()
        if is_idle or not self._survey.is_in_state(outside):
            self.refuse("a hook has effects in Python, which would happen only once")
        return result

    def is_from_outside(self, root: Handle) -> bool:
        return id(self.stand_in(root)) in self._by_stand_in

    def note_untracked_write(self, root: Handle) -> None:
        if id(root) in self._by_stand_in:
            self._by_stand_in[id(root)].untracked_write = True

    def run(
        self, call: Callable[[list[Array]], Any], sources: Sequence[Any], values: Sequence[Value]
    ) -> Specialization:
        """Trace ``call(stand_ins)``, where the stand-ins take the place of `sources`."""
        with self, changed_mode(trace=self, suspended_rank=0):
            arguments = [self._add_input(s, v, dynamic=True) for s, v in zip(sources, values)]
            if obstacle := self._survey.obstacle():
                self.refuse(obstacle)
            self._frame = sys._getframe()
            try:
                leaves, structure = trees.flatten(call([entry.stand_in for entry in arguments]))
            finally:
                self._frame = self._watched = None
            outputs: list[Value] = []
            described = self._describe(leaves, outputs)
            inputs = self._settle_own_arrays()
            writes = []
            for position, entry in enumerate(inputs):
                if entry.is_written and not np.isscalar(entry.source):
                    if isinstance(entry.source, np.ndarray) and not entry.source.dtype.isnative:
                        self.refuse("it writes to an array whose byte order is not the machine's")
                    writes.append((position, len(outputs), entry.untracked_write))
                    outputs.append(result_value(entry.stand_in))
            graph = self.graph(outputs)
            fresh = sum(n.name == "random_restart" and n.params["seed"] is None for n in self.nodes)
            if effect := self._survey.effect(fresh):
                self.refuse(effect)
        positions = {entry: position for position, entry in enumerate(inputs)}
        for result in described:
            if type(result) is Result and result.from_input:
                result.position = positions[self._inputs[result.position]]
        captured = [entry.source for entry in inputs[len(sources) :]]
        guards = self._survey.guards(captured, derives_arrays=self._derives_arrays)
        nodes = [entry.tracer.node for entry in inputs]
        frozen = {k: self._frozen[node] for k, node in enumerate(nodes) if node in self._frozen}
        state = self._survey.advanced_state()
        return Specialization(
            graph, guards, structure, described, writes, frozen, self._reusable, state
        )

    def _describe(self, leaves: Sequence[Any], outputs: list[Value]) -> list[Any]:
        """Say how to rebuild each result, so that results alias what they would eagerly."""
        places = [resolve(leaf) if type(leaf) is Array else None for leaf in leaves]
        roots = [id(place[0]) for place in places if place is not None]
        shared: dict[int, int] = {}
        described: list[Any] = []
        for leaf, place in zip(leaves, places):
            if place is None and not is_array(leaf):
                described.append(self._describe_object(leaf))
                continue
            if place is not None and not any(type(step) is Gather for step in place[1]):
                root, path = place
                entry = self._by_stand_in.get(id(root))
                if entry is not None and entry.snapshot is None and not np.isscalar(entry.source):
                    described.append(Result(True, self._inputs.index(entry), path))
                    continue
                if roots.count(id(root)) > 1 and not getattr(root._value, "weak", False):
                    if shared.setdefault(id(root), len(outputs)) == len(outputs):
                        outputs.append(result_value(root))
                    described.append(Result(False, shared[id(root)], path))
                    continue
            outputs.append(result_value(leaf))
            described.append(
                Result(False, len(outputs) - 1, (), getattr(outputs[-1], "weak", False))
            )
        return described

    def _describe_object(self, leaf: Any) -> Any:
        """A result that is no array: itself if it is immutable or from outside, else `Fresh`."""
        if isinstance(leaf, _IMMUTABLE):
            return leaf
        if getattr(leaf, "__closure__", None) and not self._survey.holds(leaf):
            self.refuse("it returns a closure (call that inside the compiled function)")
        kind, outside = type(leaf).__name__, self._survey.objects()
        memo = dict(outside)
        try:
            twin = copy.deepcopy(leaf, memo)
        except Exception:
            self.refuse(f"it returns a {kind}, which cannot be copied for each call")
        if any(type(made) is Array for key, made in memo.items() if key not in outside):
            self.refuse(f"it returns arrays inside a {kind} (use a dataclass)")
        return leaf if twin is leaf else Fresh(twin, outside)

    def _settle_own_arrays(self) -> list[_Input]:
        """The true inputs. Raw arrays that the function made and changed become constants."""
        inputs, literals = [], []
        for entry in self._inputs:
            node = entry.tracer.node
            changed = entry.snapshot is not None and not _unchanged(entry)
            if changed and entry.wrapped_at is not None and not is_small(entry.snapshot):
                self.refuse(_BOTH_NAMES)
            if entry.snapshot is not None and (entry.is_written or changed):
                node.name, node.params = LITERAL, {"value": entry.snapshot}
                literals.append(node)
            else:
                inputs.append(entry)
        self.inputs = [entry.tracer.node for entry in inputs]
        self.nodes[:0] = literals
        return inputs


def _unchanged(entry: _Input) -> bool:
    value = raw_value(entry.source)
    return not is_writable_buffer(value) or Contents(entry.snapshot, exact=True).match(value)
