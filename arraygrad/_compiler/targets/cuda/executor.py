"""Running a plan on CuPy's arrays, on their GPU and the current stream, without waiting for it.

Temporaries come from CuPy's pool and go back to it after their last use. The pool hands memory out
again only on the same stream, so work that is still queued keeps its memory.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._compiler.fusion import ir
from arraygrad._compiler.fusion.ir import LibraryCall, Operand, Plan
from arraygrad._compiler.targets.cuda import graphs
from arraygrad._compiler.targets.cuda.graphs import Slots
from arraygrad._compiler.targets.cuda.launch import Launch
from arraygrad._compiler.targets.cuda.runtime import VECTOR_BYTES, raw_kernel
from arraygrad._core.traits import Linearity
from arraygrad._core.value import Buffer, Value, box
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU

_Step: TypeAlias = Callable[[Slots], None]
#: The buffers to allocate before a step, the step, and the buffers that end with it.
_Entry: TypeAlias = tuple[list[ir.Allocation], _Step, list[ir.Allocation]]
_ON_HOST = (np.ndarray, np.generic)
_MAX_STREAMS = 16


def _may_be_on_host(buffer: ir.Allocation) -> bool:
    return not buffer.shape and buffer.kind == "input"


def _written_by(step: Launch | LibraryCall) -> list[ir.Allocation]:
    if isinstance(step, LibraryCall):
        return list(filter(None, step.results))
    return [task.places[k][0] for task in step.tasks for k in task.written()]


class DeviceProgram:
    """A function from the values of a plan's inputs to those of its outputs."""

    def __init__(self, plan: Plan, steps: Sequence[Launch | LibraryCall], device: Device) -> None:
        import cupy

        from arraygrad._devices.cupy_reports import CheckFailed, report_for

        self._check_failed, self._report = (
            CheckFailed,
            functools.partial(report_for, device._native.id),
        )
        self._cupy, self._device, self._backend = cupy, device, device._backend
        self._inputs, self._outputs = plan.inputs, plan.outputs
        launches = [step for step in steps if isinstance(step, Launch)]
        self._dense = {b for launch in launches for b in launch.buffers()}
        self._packed = {b for launch in launches for b in launch.packed}
        first = {b: step for step in reversed(steps) for b in step.buffers()}
        last = {b: step for step in steps for b in step.buffers()}
        for buffer in plan.outputs:
            last.pop(buffer, None)
        self._literals = [buffer for buffer in first if buffer.kind == "literal"]
        #: An upload is ordered only before later work on its own stream, so each gets its own.
        self._constants: dict[int, Slots] = {}
        #: The outputs that are empty, which no step touches.
        self._untouched = [buffer for buffer in plan.outputs if buffer not in first]
        entries: list[_Entry] = []
        for step in steps:
            buffers = step.buffers()
            fresh = [b for b in buffers if first[b] is step and b.kind in ("temporary", "output")]
            run = self._launch_step(step) if isinstance(step, Launch) else self._call_step(step)
            entries.append((fresh, run, [b for b in buffers if last.get(b) is step]))
        self._entries = list(self._with_graphs(steps, entries))
        self.has_graphs = any(isinstance(run, graphs.GraphedSteps) for _, run, _ in self._entries)
        self._only_launches = len(launches) == len(steps) and not self.has_graphs

    def _with_graphs(
        self, steps: Sequence[Launch | LibraryCall], entries: Sequence[_Entry]
    ) -> Iterator[_Entry]:
        """`entries`, with one in place of each run that is better launched as a graph."""
        counts = list(map(graphs.launches_in, steps))
        present = {*self._inputs, *self._literals}
        for is_out, group in itertools.groupby(range(len(steps)), lambda k: counts[k] is None):
            part = list(group)
            touched = dict.fromkeys(buffer for k in part for buffer in steps[k].buffers())
            done = dict.fromkeys(buffer for k in part for buffer in entries[k][2])
            written = {buffer for k in part for buffer in _written_by(steps[k])}
            read = [buffer for buffer in touched if buffer in present]
            leaving = [b for b in touched if b not in done and (b in written or b not in present)]
            present.update(touched)
            own = [entries[k] for k in part]
            run = graphs.GraphedSteps(
                functools.partial(self._run_entries, own), self._report, read, leaving
            )
            launches = sum(counts[k] or 0 for k in part)
            if is_out or not graphs.pays(launches, [*run.entering, *leaving]):
                yield from own
            else:
                yield [], run, list(done)

    def _on_device(self, raw: Any) -> Any:
        return self._backend.from_host(raw, self._device) if isinstance(raw, _ON_HOST) else raw

    def _checked(self, value: Value, buffer: ir.Allocation) -> Any:
        """The raw array of `value`, as kernels can trust it: a launch looks at none of this."""
        raw: Any = value.raw if type(value) is Buffer else np.asarray(value)
        if raw.shape != buffer.shape or raw.dtype != buffer.dtype:
            raise TypeError(
                f"{buffer.node.name} was traced with shape {buffer.shape} and dtype "
                f"{buffer.dtype}, but now has shape {raw.shape} and dtype {raw.dtype}"
            )
        if buffer not in self._dense:
            return raw
        if type(value) is not Buffer:
            return self._on_device(raw) if raw.shape else raw
        misaligned = buffer in self._packed and raw.data.ptr % VECTOR_BYTES
        return raw.copy() if misaligned or not raw.flags.c_contiguous else raw

    def _launch_step(self, launch: Launch) -> _Step:
        kernel, grid, block = raw_kernel(launch.source), (launch.blocks,), (launch.source.threads,)
        template = launch.arguments
        places = [(k, b) for k, b in enumerate(template) if type(b) is ir.Allocation]
        numbers = [(k, b) for k, b in places if b in launch.by_value]
        scalars = [(k, b) for k, b in places if b not in launch.by_value and _may_be_on_host(b)]

        def step(slots: Slots) -> None:
            arguments = template.copy()
            for position, buffer in places:
                arguments[position] = slots[buffer]
            for position, _ in numbers:
                arguments[position] = arguments[position][()]
            for position, _ in scalars:
                arguments[position] = self._on_device(arguments[position])
            kernel(grid, block, tuple(arguments))

        return step

    def _operand(self, operand: Any, slots: Slots) -> Value:
        if type(operand) is not Operand:
            return operand
        raw = slots[operand.buffer]
        stays = operand.buffer.node.device is CPU and isinstance(raw, _ON_HOST)
        value = raw if stays else Buffer(self._on_device(raw), self._device)
        for view in operand.views:
            value = view.primitive.run_on(self._device, (value,), view.params)
        return value

    def _is_borrowed(self, raw: Any, taken: Collection[Any]) -> bool:
        """Whether a call's result must be copied before it is written to or handed out."""
        return bool(raw.size) and (
            self._backend.memory_key(raw) in taken
            or any(size > 1 and not stride for size, stride in zip(raw.shape, raw.strides))
        )

    def _call_step(self, call: LibraryCall) -> _Step:
        primitive, device, key = call.node.primitive, self._device, self._backend.memory_key
        params = {**call.node.params, "inplace": True} if call.in_place else call.node.params

        def step(slots: Slots) -> None:
            args = [self._operand(operand, slots) for operand in call.operands]
            if primitive.foreign:
                args = [box(a.raw.copy(), device) if type(a) is Buffer else a for a in args]
            if primitive.traits.linear is Linearity.OPAQUE:  # It may catch an error.
                out = self._report().deferring(False, primitive.run_on, device, args, params)
            else:
                out = primitive.run_on(device, args, params)
            taken = [] if call.in_place else [key(a.raw) for a in args if type(a) is Buffer]
            for value, buffer in zip(out if primitive.multiple else (out,), call.results):
                if buffer is not None:
                    raw = self._on_device(self._checked(value, buffer))
                    if primitive.foreign or self._is_borrowed(raw, taken):
                        raw = raw.copy()
                    taken.append(key(raw))
                    slots[buffer] = raw

        return step

    def _start(self) -> Slots:
        stream = graphs.capture.home or self._cupy.cuda.get_current_stream()
        constants = self._constants.get(stream.ptr)
        if constants is None and self._constants and graphs.is_capturing(stream):
            constants = next(iter(self._constants.values()))  # The user's graph cannot upload.
        if constants is None:
            if len(self._constants) >= _MAX_STREAMS:
                self._constants.clear()
            constants = self._constants[stream.ptr] = {
                buffer: self._on_device(self._checked(buffer.node.params["value"], buffer))
                for buffer in self._literals
            }
        if graphs.capture.home is not None:
            graphs.capture.kept.append(constants)
        return constants.copy()

    def __call__(self, *inputs: Value) -> list[Value]:
        if not self._device._is_current():
            with self._device._native:
                return self(*inputs)
        if self._only_launches or (report := self._report()).is_deferring:
            return self._run(inputs)
        try:
            outputs = report.deferring(True, self._run, inputs)
            report.collect(())
        except self._check_failed:
            return self._run(inputs)  # Now each check is waited for, and raises its own error.
        return outputs

    def _run_entries(self, entries: Sequence[_Entry], slots: Slots) -> None:
        empty = self._cupy.ndarray
        for fresh, run, done in entries:
            for buffer in fresh:
                slots[buffer] = empty(buffer.shape, buffer.dtype)
            run(slots)
            for buffer in done:
                slots.pop(buffer, None)

    def _run(self, inputs: Sequence[Value]) -> list[Value]:
        empty = self._cupy.ndarray
        slots = self._start() if self._literals else {}
        for buffer, value in zip(self._inputs, inputs, strict=True):
            slots[buffer] = self._checked(value, buffer)
        for buffer in self._untouched:
            slots[buffer] = empty(buffer.shape, buffer.dtype)
        self._run_entries(self._entries, slots)
        return [Buffer(slots[buffer], self._device) for buffer in self._outputs]
