"""Running a plan on CuPy's arrays, on their GPU and the current stream, without waiting for it.

Temporaries come from CuPy's pool and go back to it after their last use. The pool hands memory out
again only on the same stream, so work that is still queued keeps its memory.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._compiler.fusion import ir
from arraygrad._compiler.fusion.ir import LibraryCall, Operand, Plan
from arraygrad._compiler.targets.cuda.launch import Launch
from arraygrad._compiler.targets.cuda.runtime import VECTOR_BYTES, on_gpu, raw_kernel
from arraygrad._core.value import Buffer, Value, box
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU

#: The raw array of each buffer: CuPy's, or NumPy's while nothing has needed it on the GPU.
_Slots: TypeAlias = dict[ir.Allocation, Any]
_Step: TypeAlias = Callable[[_Slots], None]
_ON_HOST = (np.ndarray, np.generic)
_MAX_STREAMS = 16


class DeviceProgram:
    """A function from the values of a plan's inputs to those of its outputs."""

    def __init__(self, plan: Plan, steps: Sequence[Launch | LibraryCall], device: Device) -> None:
        import cupy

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
        self._constants: dict[int, _Slots] = {}
        #: The outputs that are empty, which no step touches.
        self._untouched = [buffer for buffer in plan.outputs if buffer not in first]
        self._steps = []
        for step in steps:
            buffers = step.buffers()
            fresh = [b for b in buffers if first[b] is step and b.kind in ("temporary", "output")]
            run = self._launch_step(step) if isinstance(step, Launch) else self._call_step(step)
            self._steps.append((fresh, run, [b for b in buffers if last.get(b) is step]))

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
        scalars = [(k, b) for k, b in places if b not in launch.by_value and not b.shape]

        def step(slots: _Slots) -> None:
            arguments = template.copy()
            for position, buffer in places:
                arguments[position] = slots[buffer]
            for position, _ in numbers:
                arguments[position] = arguments[position][()]
            for position, _ in scalars:
                arguments[position] = self._on_device(arguments[position])
            kernel(grid, block, tuple(arguments))

        return step

    def _operand(self, operand: Any, slots: _Slots) -> Value:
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

        def step(slots: _Slots) -> None:
            args = [self._operand(operand, slots) for operand in call.operands]
            if primitive.foreign:
                args = [box(a.raw.copy(), device) if type(a) is Buffer else a for a in args]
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

    def _start(self) -> _Slots:
        if not self._literals:
            return {}
        stream = self._cupy.cuda.get_current_stream().ptr
        constants = self._constants.get(stream)
        if constants is None:
            if len(self._constants) >= _MAX_STREAMS:
                self._constants.clear()
            constants = self._constants[stream] = {
                buffer: self._on_device(self._checked(buffer.node.params["value"], buffer))
                for buffer in self._literals
            }
        return constants.copy()

    def __call__(self, *inputs: Value) -> list[Value]:
        with on_gpu(self._device):
            return self._run(inputs)

    def _run(self, inputs: Sequence[Value]) -> list[Value]:
        empty = self._cupy.empty
        slots = self._start()
        for buffer, value in zip(self._inputs, inputs, strict=True):
            slots[buffer] = self._checked(value, buffer)
        for buffer in self._untouched:
            slots[buffer] = empty(buffer.shape, buffer.dtype)
        for fresh, run, done in self._steps:
            for buffer in fresh:
                slots[buffer] = empty(buffer.shape, buffer.dtype)
            run(slots)
            for buffer in done:
                slots.pop(buffer, None)
        return [Buffer(slots[buffer], self._device) for buffer in self._outputs]
