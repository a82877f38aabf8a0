"""Tracing one call of a user's function: what goes in, what comes out and what is written."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from arraygrad._array import conditions
from arraygrad._array.array import Array
from arraygrad._array.geometry import path_between
from arraygrad._array.handle import Handle, Storage, displaced, read, resolve
from arraygrad._array.numbers import Number
from arraygrad._array.operands import array_operand
from arraygrad._array.run_time_keys import varies
from arraygrad._array.shadows import shadows
from arraygrad._array.steps import layout_of
from arraygrad._core.mode import changed_mode, current_trace
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import (
    Boxed,
    DType,
    Params,
    Shape,
    Tracer,
    Value,
    box,
    concrete,
    device_of,
    in_native_order,
    is_tracked,
    stop_gradient,
    unbox,
)
from arraygrad._devices.addresses import has_addresses
from arraygrad._devices.base import Device
from arraygrad._devices.lengths import on_open_length
from arraygrad._devices.numpy_backend import CPU, memory_owner
from arraygrad._errors import CannotCompileError, Obstacle, calling_line, user_line
from arraygrad._follow.lifting import lifted
from arraygrad._follow.reads import Reads
from arraygrad._follow.running import call_followed
from arraygrad._graph import padding
from arraygrad._graph.arithmetic import magnitude
from arraygrad._graph.graph import INPUT, Graph, Node, ancestry
from arraygrad._graph.replay import evaluate
from arraygrad._graph.tracing import GraphLevel, Traced
from arraygrad._ops.logic import isfinite
from arraygrad._transforms.boundary import result_value
from arraygrad._transforms.bridges.gate import is_staged_outside
from arraygrad._transforms.jit import aliasing, paths
from arraygrad._transforms.jit.error_state import error_state, warnings_are_errors
from arraygrad._transforms.jit.frozen import Contents
from arraygrad._transforms.jit.layouts import layout_of_result
from arraygrad._transforms.jit.liberties import LiteralSites, Retrace, is_own_fault
from arraygrad._transforms.jit.paths import Condition, Rewinder
from arraygrad._transforms.jit.results import Describer
from arraygrad._transforms.jit.specialization import Specialization
from arraygrad._transforms.jit.written import Write, parts_written
from arraygrad._transforms.points.compiled import TieCheck

#: Past this many conditions, a captured array is compared whole instead of adding more.
_MAX_CAPTURED_CONDITIONS = 64


def source_value(source: Any) -> Value:
    """The value of an argument or a captured array, outside any trace."""
    if type(source) is np.ndarray and source.dtype.isnative and not (shadows or displaced):
        return source
    return source if isinstance(source, Boxed) else array_operand(source)


class ExampleFailed(Exception):
    """An operation raised on this call's values, and only eager mode can say where."""


@dataclass(slots=True, eq=False)
class _Input:
    source: Any
    tracer: Traced
    stand_in: Array
    untracked_write: bool = False

    @property
    def is_written(self) -> bool:
        return self.stand_in._value is not self.tracer


class Trace(GraphLevel):
    takes_branches = decides_freely = True

    def __init__(
        self,
        counters: Sequence[Hashable] = (),
        merged: Collection[int] = (),
        literal_sites: LiteralSites | None = None,
        is_step: bool = False,
    ) -> None:
        """`merged` has the owners of memory that is one input, however many views are captured."""
        super().__init__()
        self._merged = merged
        self.outer = outer = current_trace()
        self.reads = Reads(self.refuse, None if outer is None else outer.reads, counters, is_step)
        self._counters = counters
        self.literal_sites = getattr(outer, "literal_sites", literal_sites or LiteralSites())
        self._inputs: list[_Input] = []
        self._by_source: dict[int, _Input] = {}
        self._by_stand_in: dict[int, _Input] = {}
        #: The Arrays that the function put on raw arrays of its own.
        self._own: dict[int, Array] = {}
        self._frozen: dict[Node, Contents] = {}
        self._reusable = True
        #: The filters for warnings that the function did not set itself.
        self._filters = getattr(outer, "_filters", list(warnings.filters))
        self._thread = threading.get_ident()
        self.conditions: list[Condition] = []
        #: What nodes hold in this call, as far as conditions have needed them.
        self._values: dict[Node, Any] = {}
        self._draws: list[Node] = []
        self._rewinder = Rewinder()
        self._doom: Obstacle | None = None
        self._retrace: Retrace | None = None
        self._visits: dict[Hashable, Any] = {}
        self._unwritable: dict[int, tuple[Handle, Hashable]] = {}
        #: How many branches on values it has taken, and the line of the latest.
        self.branches = 0
        self.last_branch: tuple[str, int] | None = None

    def may_take(self, site: Hashable) -> bool:
        if site in self.literal_sites:
            return False
        self.liberties.append(site)
        return True

    def take_back(self, site: Hashable = None, reason: str = "a length is needed") -> None:
        """Start again without the liberty at `site`, or else the latest, if there is one."""
        if self.liberties:
            place = ":".join(map(str, user_line()))
            raise Retrace(self, site or self.liberties[-1], f"{reason}, at {place}")

    def take_back_or_refuse(self) -> NoReturn:
        self.take_back(reason="an iterator is used in two places")
        self.refuse("it uses one iterator in two places")

    def forbid_writes(self, arrays: Sequence[Any], site: Hashable) -> None:
        """The liberty at `site` has parted these, so a write to one would not reach the rest."""
        for array in arrays:
            if isinstance(array := lifted(array), Handle):
                root = resolve(array)[0]
                self._unwritable[id(root)] = root, site

    def note_write(self, root: Handle) -> None:
        if id(root) in self._unwritable:
            self.take_back(self._unwritable[id(root)][1], "an array that it kept is written to")

    def share_memory(self, a: Any, b: Any) -> bool:
        x, y = (resolve(v)[0] if isinstance(v, Handle) else v for v in map(lifted, (a, b)))
        return x is y or (type(x) is type(y) is np.ndarray and np.may_share_memory(x, y))

    def note_printed_number(self) -> None:
        if not self.decides_freely:
            self.refuse("it prints a number that differs between steps")

    def note_branch(self) -> None:
        self.branches += 1
        self.last_branch = calling_line()

    def at_loop(self, loop: Any, operands: Any, frame: FrameType) -> Any:
        """What `sites.Head` gives."""
        from arraygrad._transforms.rolling.policy import Visit

        if operands is None:
            self._visits[id(frame), loop] = Visit(self, loop)
        elif (visit := self._visits.get((id(frame), loop))) is not None:
            return visit.at_head(*operands, frame)
        return None

    def note_caught(self, error: BaseException) -> None:
        if type(error) is Retrace and error.trace is self:
            self._retrace = error  # A bare ``except`` may swallow it.
        if isinstance(error, ValueError | TypeError | IndexError) and is_own_fault(error):
            self.take_back()

    def refuse_value(self, purpose: str, *advice: str) -> NoReturn:
        self.take_back(reason=f"{purpose} needs its result")
        super().refuse_value(purpose, *advice)

    # Inputs

    def _add_input(self, source: Any, value: Value, *, dynamic: bool) -> _Input:
        tracer = self.new_input(value, device_of(value), dynamic=dynamic)
        tracer.layout = layout_of(value)
        if type(source) is Number and isinstance(value, Tracer) and value.dtype.kind == "i":
            tracer.node.params["below"] = magnitude(value)
        self.tracks_inputs = self.tracks_inputs or is_tracked(value)
        is_scalar = source._link is None if isinstance(source, Array) else np.isscalar(source)
        kind = Number if type(source) in (float, int, Number) else Array
        entry = _Input(source, tracer, kind._of(tracer, None if is_scalar else Storage()))
        self._inputs.append(entry)
        self._by_stand_in[id(entry.stand_in)] = entry
        return entry

    def new_carry(
        self, shape: Shape, dtype: DType, device: Device, is_number: bool, is_scalar: bool
    ) -> Array:
        """The stand-in for an input that has no contents yet."""
        tracer = self.new_input(Node(INPUT, (), {}, shape, dtype, device), device)
        stand_in = (Number if is_number else Array)._of(tracer, None if is_scalar else Storage())
        self._inputs.append(_Input(None, tracer, stand_in))
        self._by_stand_in[id(stand_in)] = self._inputs[-1]
        return stand_in

    def _captured(self, source: Any, value: Value) -> _Input:
        if id(source) not in self._by_source:
            if self.outer is None and is_staged_outside(value):
                self.refuse("it closes over an array that JAX is tracing (pass it as an argument)")
            value = in_native_order(value)
            entry = self._add_input(source, value, dynamic=varies(value) or is_tracked(value))
            self._by_source[id(source)] = entry
        return self._by_source[id(source)]

    def stand_in(self, root: Handle) -> Handle:
        value = root._value
        if id(root) in self._own or (isinstance(value, Tracer) and value.level.rank >= self.rank):
            return root
        return self._captured(root, value).stand_in

    def _captured_raw(self, value: Value) -> Array:
        if has_addresses(raw := unbox(value)) and id(owner := memory_owner(raw)) in self._merged:
            if type(owner) is type(raw) and (path := path_between(owner, raw)) is not None:
                self.reads.pin(raw)
                self.reads.pin(owner)
                self.reads.adopt_owner(owner)
                whole = self._captured(owner, box(owner, device_of(value)))
                return aliasing.follow(whole.stand_in, path)
        return self._captured(unbox(value), value).stand_in

    def _is_outside(self, value: Value) -> bool:
        return not isinstance(value, np.generic) and self.reads.has_memory(unbox(value))

    def borrow(self, value: Value) -> Array:
        """An Array for a raw array that the function wraps."""
        if isinstance(value, np.generic):
            return Array._of(self.literal(value))
        if self._is_outside(value):
            return self._captured_raw(value)
        array = Array._of(value, Storage(borrowed=True))
        return self._own.setdefault(id(array), array)

    def capture(self, value: Value) -> Value:
        if self._is_outside(value):
            return read(self._captured_raw(value))
        return self.literal(in_native_order(value))

    def close_over(self, value: Tracer) -> Traced:
        self._reusable = False
        return self._captured(value, value).tracer

    def freeze(self, node: Node, purpose: str) -> Value:
        contents = self.examples[node]
        if self.outer is not None:  # It is the outermost trace that has guards.
            source = next(entry.source for entry in self._inputs if entry.tracer.node is node)
            with changed_mode(trace=self.outer):
                contents = concrete(array_operand(source), purpose)
        self._frozen[node] = Contents(contents)
        return contents

    def position_of_input(self, root: Handle) -> int | None:
        """Where among the sources the array is that `root` stands for, unless that is a scalar."""
        entry = self._by_stand_in.get(id(root))
        return None if entry is None or np.isscalar(entry.source) else self._inputs.index(entry)

    def is_from_outside(self, root: Handle) -> bool:
        return id(self.stand_in(root)) in self._by_stand_in

    def note_untracked_write(self, root: Handle) -> None:
        if id(root) in self._by_stand_in:
            self._by_stand_in[id(root)].untracked_write = True

    # Operations

    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        if threading.get_ident() != self._thread:  # What else that thread reads would be frozen.
            self.refuse("it computes in other threads (start them outside, on compiled functions)")
        if self.pads and padding.is_padded(primitive, args, params):
            return padding.process(self, primitive, args, params)
        result = super().process(primitive, args, params)
        if primitive.impure:
            self._draws.append(self.nodes[-1] if not primitive.multiple else result[0].node)
        elif not primitive.multiple:
            result.layout = layout_of_result(primitive, args, params, result)
            if not primitive.is_view and result.dtype.kind in "fc" and self._raises_errors():
                self._heed_error_state(result)
        return result

    @property
    def pads(self) -> bool:
        return bool(self.liberties) or (getattr(self.outer, "pads", False))

    def _raises_errors(self) -> bool:
        return bool(error_state()) or (warnings.filters != self._filters and warnings_are_errors())

    def _heed_error_state(self, result: Traced) -> None:
        """Under ``np.errstate(...="raise")``, a call that meets infinity or NaN runs eagerly."""
        if result.device is CPU:
            if np.geterr()["under"] not in ("ignore", "warn"):
                self.refuse("it asks NumPy to report underflow")
            conditions.require(isfinite(result), FloatingPointError)

    def call_hook(self, hook: Callable[[Any], Any], cotangent: Any) -> Any:
        """A hook runs in each backward pass, so the graph has to do all that it does."""
        inner, count = Reads(self.refuse, self.reads), len(self.nodes)
        inner.add_fixed(hook)
        outer, before = self.reads, self.reads.stores.size()
        self.reads = inner
        try:
            result = call_followed(hook, cotangent)
        finally:
            self.reads = outer
        # If it has no effect that we can see, it has one that we cannot, such as printing.
        is_idle = result is None and len(self.nodes) == count and not inner.stores
        if is_idle or outer.stores.size() != before:
            self.refuse("a hook has effects in Python, which would happen only once")
        return result

    # Conditions

    def _value_of(self, node: Node) -> Value:
        """What a node holds in this call. Draws are made in order, and taken back later."""
        steps = ancestry([node], self._values)
        if any(step.is_impure for step in steps):
            steps = [s for draw in self._draws for s in ancestry([draw], self._values)] + steps
        with changed_mode(trace=None, observer=None), np.errstate(all="ignore"):
            for step in steps:
                if step not in self._values:
                    self._values[step] = self._evaluated(step)
        return self._values[node]

    def _evaluated(self, node: Node) -> Any:
        if node.name == INPUT:
            return stop_gradient(self.examples[node])
        if node.is_impure:
            if node.params.get("seed", 0) is None:
                self.refuse("it branches on the draws of a generator that it makes without a seed")
            self._rewinder.keep(*paths.streams_in(Graph([], [node], [])))
        try:
            return evaluate(
                node, [self._values[o] if type(o) is Node else o for o in node.operands]
            )
        except Exception as error:
            self.failure = self.failure or ExampleFailed()
            raise ExampleFailed from error

    def _is_fixed(self, value: Traced) -> bool:
        """Whether a condition is better settled by comparing the captured arrays behind it."""
        if value.dynamic:
            return False
        is_cheap = value.dtype.kind == "b" and len(self.conditions) < _MAX_CAPTURED_CONDITIONS
        unknown = (n for n in ancestry([value.node], self._known) if n.name == INPUT)
        return not (
            is_cheap and self.takes_branches and any(n not in self._frozen for n in unknown)
        )

    def decide(self, value: Traced, purpose: str) -> Any:
        if self._is_fixed(value):
            return conditions.decide(self.evaluate_now(value.node, purpose), purpose)
        if not self.takes_branches:
            self.refuse_value(purpose, conditions.BRANCHES)
        if value.dtype.kind != "b":
            inputs = {n for n in ancestry([value.node]) if n.name == INPUT}
            given = [e.source for e in self._inputs if e.tracer.node in inputs and e.tracer.dynamic]
            if given and all(isinstance(source, np.integer) for source in given):
                self.refuse(f"{purpose} depends on an integer")
        example = self._value_of(value.node)
        with changed_mode(trace=None):
            answer = conditions.decide(example, purpose)
        self.conditions.append(Condition(value, int(answer), user_line()))
        self.note_branch()
        return answer

    def require(self, condition: Traced) -> None:
        if not condition.device._backend.lazy:
            self.conditions.append(Condition(condition, 1, user_line(), is_check=True))

    def shown(self, value: Traced) -> Value:
        """The numbers for a text. Only a call that goes on to raise can be compiled no further."""
        if not value.dynamic or not self.takes_branches:
            return value
        self.take_back()
        reason = "formatting a value depends on the values of its arguments"
        self._doom = self._doom or Obstacle(reason, user_line())
        return self._value_of(value.node)

    def ask(self, name: str, question: Callable[..., Any], values: Sequence[Value]) -> Any:
        """``question(*values)``. Each call asks again, and the answer has to be the same."""
        from arraygrad._transforms.custom.opaque import Opaque, foreign
        from arraygrad._transforms.flat import Like

        given = [self.lift(stop_gradient(value)) for value in values]
        if not self.takes_branches or not all(
            type(value) is Traced for value in map(stop_gradient, values)
        ):
            return super().ask(name, question, values)
        examples = [self._value_of(value.node) for value in given]
        with changed_mode(trace=None):
            answer = question(*examples)
        if answer is not None:

            def is_same(*now: Value) -> list[Value]:
                found = question(*now)
                return [
                    np.asarray(
                        type(found) is type(answer)
                        and repr(found) == repr(answer)
                        and np.array_equal(found, answer)
                    )
                ]

            call = Opaque(name, is_same, [Like((), np.dtype(bool), CPU)])
            self.require(foreign(*given, call=call)[0])
        return answer

    # The whole call

    def run(
        self,
        call: Callable[[list[Array]], Any],
        sources: Sequence[Any],
        values: Sequence[Value],
        fixed: Sequence[Any],
        roots: Sequence[Any] = (),
    ) -> Specialization:
        """Trace ``call(stand_ins)``, where the stand-ins take the place of `sources`.

        `fixed` and `roots` are the user's objects that `call` reaches. The guards are given the
        counterparts of `roots` in each call. If this raises, Python's state is as it was.
        """
        token = on_open_length.set(self.take_back)
        try:
            with self, changed_mode(trace=self, suspended_rank=0):
                arguments = [self._add_input(s, v, dynamic=True) for s, v in zip(sources, values)]
                for thing in fixed:
                    self.reads.add_fixed(thing)
                for thing in roots:
                    self.reads.add_root(thing, f"an argument of type {type(thing).__name__}")
                result = call([entry.stand_in for entry in arguments])
                if self._retrace is not None:
                    raise self._retrace
                if self._doom is not None:
                    raise CannotCompileError(self._doom)
                if self.outer is None and self.reads.set_variables:
                    self.refuse(f"it sets {self.reads.set_variables[0].name!r} and leaves it so")
                with np.errstate(all="ignore"):
                    return self._specialization(result, len(sources))
        except BaseException:
            self.reads.stores.undo()
            raise
        finally:
            on_open_length.reset(token)
            self._rewinder.rewind()
            self._values.clear()

    def writes_of(
        self, whole: Write, before: Traced, after: Value, outputs: list[Value]
    ) -> list[Write]:
        return parts_written(whole, before, after, outputs)

    def _check_factorisations(self, outputs: Sequence[Value]) -> None:
        """One that fails has to stop the call, even if it is unused or its library gives NaN."""
        results = [*outputs, *(condition.value for condition in self.conditions)]
        used = set(ancestry(self.lift(value).node for value in results if self.fallible))
        for value in self.fallible:
            if value.node not in used or not value.device._backend.raises_linalg_errors:
                conditions.require(isfinite(value), np.linalg.LinAlgError)

    def finish_conditions(self, outputs: list[Value]) -> list[Condition]:
        """Add what tells how a run met the conditions to `outputs`, and list those."""
        met = paths.merged(self.conditions)
        if self.ties is not None:
            outputs.append(self.ties)
        if met:
            devices = (device_of(value) for value in (*(c.value for c in met), *outputs))
            outputs.append(paths.status_of(met, next((d for d in devices if d is not CPU), CPU)))
        return [condition._replace(value=condition.value.node) for condition in met]

    def _specialization(self, result: Any, count: int) -> Specialization:
        reads, describer = self.reads, Describer(self)
        recipe = describer.recipe(result)
        counters, alters_state = reads.stores.counters(), reads.stores.alters_what_it_read()
        if reads.uses_counter(describer.texts):
            raise CounterUsed
        effects = reads.stores.take_effects(
            self._counters, describer.holds_stand_ins, is_outermost=self.outer is None
        )
        stores, outputs, writes = list(map(describer.store, effects)), describer.outputs, []
        for position, entry in enumerate(self._inputs):
            if entry.is_written and not np.isscalar(entry.source):
                whole = Write(position, len(outputs), entry.untracked_write)
                writes += self.writes_of(whole, entry.tracer, result_value(entry.stand_in), outputs)
        self._check_factorisations(outputs)
        met = self.finish_conditions(outputs)
        graph = self.graph(outputs)
        found = [entry.source for entry in self._inputs[count:]] + [e.owner for e in effects]
        frozen = {k: self._frozen[n] for k, n in enumerate(self.inputs) if n in self._frozen}
        ties = None if self.ties is None else TieCheck(self.inputs, self.differentiated)
        return Specialization(
            graph, reads.guards(found), found, recipe, stores, writes, met, frozen,
            self._reusable, counters, alters_state, ties, self.liberties,
        )  # fmt: skip


class CounterUsed(Exception):
    """A number that was taken for a mere counter has a bearing on the results."""
