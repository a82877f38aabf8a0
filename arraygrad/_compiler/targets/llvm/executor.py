"""Running a plan on NumPy arrays: one native call for each run of kernels, NumPy between them."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._compiler.fusion.ir import Kernel, LibraryCall, Operand, Plan
from arraygrad._compiler.fusion.layout import Arena, last_uses
from arraygrad._compiler.targets.llvm import machine
from arraygrad._compiler.targets.llvm.emitter import Routine
from arraygrad._compiler.targets.llvm.interruption import (
    LONG_WORK,
    MUST_FINISH,
    RUNNING,
    Interruptible,
)
from arraygrad._compiler.targets.llvm.launches import CpuLaunch, launches_of, work_of
from arraygrad._compiler.targets.llvm.runtime import LINGER, MAX_POINTERS, runtime
from arraygrad._compiler.targets.llvm.workspace import (
    ARENA,
    STOP,
    Slots,
    Workspace,
    allocator,
    checked,
    free_arenas,
    return_arena,
    take_arena,
)
from arraygrad._core.threads import get_num_threads
from arraygrad._core.value import Value
from arraygrad._ops.linalg import shared_factors

#: A function of the slots and the number of threads.
_Step: TypeAlias = Callable[[Slots, int], Any]


def _is_borrowed(value: Any, args: Sequence[Any]) -> bool:
    """Whether a call's result must be copied before it is written to or outlives its operands."""
    if not value.flags.writeable:
        return True
    if value.base is None:
        return any(value is arg for arg in args)
    return any(np.may_share_memory(value, arg) for arg in args)


def _call_step(call: LibraryCall, workspace: Workspace) -> _Step:
    primitive, params = call.node.primitive, call.node.params
    function = primitive.numpy
    readers = list(map(workspace.reader, call.operands))
    if call.in_place:
        return lambda slots, _: function(*[read(slots) for read in readers], **params, inplace=True)
    if (first := next(iter(call.results), None)) is not None and first.kind != "result":
        out = workspace.reader(Operand(first, ()))
        return lambda slots, _: function(
            *[read(slots) for read in readers], **params, out=out(slots)
        )
    results = [(workspace.slot(b), b, b in workspace.dense) if b else None for b in call.results]

    def step(slots: Slots, _: int) -> None:
        args = [read(slots) for read in readers]
        if primitive.foreign:
            args = [arg.copy() if type(arg) is np.ndarray else arg for arg in args]
        out = function(*args, **params)
        for value, result in zip(out if primitive.multiple else (out,), results):
            if result:
                value = checked(value, result[1], result[2])
                slots[result[0]] = (
                    value.copy() if primitive.foreign or _is_borrowed(value, args) else value
                )

    return step


class NativeProgram:
    """A plan compiled for a `processor` whose code the host can run."""

    def __init__(self, plan: Plan, processor: machine.Processor, align_outputs: bool) -> None:
        self._workspace = workspace = Workspace()
        self._scratch_bytes = self._arena_bytes = 0
        launches = self._place(plan, align_outputs)
        every_launch = [launch for parts in launches.values() for launch in parts]
        routines = list({i.routine: None for launch in every_launch for i in launch.invocations})
        functions = machine.compile_routines(routines, processor)
        self._functions: dict[Routine, machine.MachineCode] = dict(zip(routines, functions))
        self._is_parallel = any(launch.chunks > 1 for launch in every_launch)
        called = {step.node.name for step in plan.steps if isinstance(step, LibraryCall)}
        self._solves = not called.isdisjoint(("solve", "slogdet", "inv"))
        workspace.dense = {b for kernel in launches for b in kernel.buffers() if not b.strides}
        self._inputs = [(workspace.slot(b), b, b in workspace.dense) for b in plan.inputs]
        self._outputs = [(workspace.slot(b), not b.shape) for b in plan.outputs]
        self._fresh = [
            (workspace.slot(b), allocator(b, align_outputs))
            for b in plan.outputs
            if b.kind == "output"
        ]
        self._steps = self._make_steps(plan, launches)
        self._template = workspace.empty_slots()
        self._template[STOP] = RUNNING
        for buffer, slot in workspace.slots.items():
            if buffer.kind == "literal":
                self._template[slot] = checked(buffer.node.params["value"], buffer, True)
        del self._workspace
        if self._arena_bytes or self._scratch_bytes:
            # Programs share the spare arenas. Those that remain make anew what they need.
            weakref.finalize(self, free_arenas)

    def _place(self, plan: Plan, align_outputs: bool) -> dict[Kernel, list[CpuLaunch]]:
        """Work out the launches, and give each temporary an offset in the arena."""
        arena, last, offsets = Arena(), last_uses(plan.steps), self._workspace.offsets
        launches = {}
        for position, step in enumerate(plan.steps):
            buffers = step.buffers()
            if isinstance(step, Kernel):
                launches[step], partials = launches_of(step, aligned_outputs=align_outputs)
                buffers = [buffer for buffer in buffers if buffer not in step.local] + partials
                needs = (launch.scratch_bytes for launch in launches[step])
                self._scratch_bytes = max(self._scratch_bytes, *needs)
            buffers = [buffer for buffer in buffers if buffer.kind == "temporary"]
            offsets.update({b: arena.take(b.nbytes) for b in buffers if b not in offsets})
            for buffer in buffers:
                if last.get(buffer, position) == position:
                    arena.give_back(offsets[buffer])
        self._arena_bytes = arena.size
        return launches

    def _make_steps(
        self, plan: Plan, launches: dict[Kernel, list[CpuLaunch]]
    ) -> list[tuple[_Step, list[int]]]:
        """The steps, each with the slots that are free after it."""
        last = last_uses(plan.steps) | dict.fromkeys(plan.outputs, -1)
        steps = []
        pending: list[Kernel] = []
        done: list[int] = []
        for position, (step, following) in enumerate(zip(plan.steps, [*plan.steps[1:], None])):
            dead = [b for b in step.buffers() if b.kind == "result" and last[b] == position]
            done += map(self._workspace.slot, dead)
            if isinstance(step, Kernel):
                pending.append(step)
                if isinstance(following, Kernel):
                    continue
                # BLAS has threads of its own, which ours should not keep from the cores.
                linger = 0 if following and following.node.name != "require" else LINGER
                run = self._native_step([part for k in pending for part in launches[k]], linger)
                is_long = sum(map(work_of, pending)) >= LONG_WORK
                steps.append((Interruptible(run) if is_long else run, done))
            else:
                steps.append((_call_step(step, self._workspace), done))
            pending, done = [], []
        return steps

    def _table(self, launches: Sequence[CpuLaunch]) -> Any:
        """The table that ``runtime.ll`` describes."""
        offsets = self._workspace.offsets
        words: list[int] = []
        for launch in launches:
            start = len(words)
            words += [0, launch.chunks, launch.rows, launch.chunk_rows, launch.tile_rows]
            for routine, scale, pointers in launch.invocations:
                if len(pointers) > MAX_POINTERS:
                    raise AssertionError("fusion made a stage with too many buffers")
                words += [self._functions[routine].address, scale, len(pointers)]
                for buffer, offset, per_row, per_chunk in pointers:
                    if buffer is None:
                        words += [ARENA, self._arena_bytes + offset, self._scratch_bytes]
                    elif buffer in offsets:
                        words += [ARENA, offsets[buffer] + offset, 0]
                    else:
                        words += [self._workspace.slot(buffer), offset, 0]
                    words += [per_row, per_chunk]
            words[start] = len(words) - start
        return np.array([*words, 0], np.int64)

    def _native_step(self, launches: Sequence[CpuLaunch], linger: int) -> _Step:
        table = self._table(launches)
        pointer: Any = table.ctypes.data_as(ctypes.c_void_p)  # It keeps the table alive.
        pointer.code = self._functions  # An interrupted step may outlive the program.
        run, wake = runtime().run, runtime().wake
        most = max(launch.chunks for launch in launches)

        def step(slots: Slots, threads: int) -> None:
            if (threads := min(threads, most)) > 1:
                wake(threads)
            run(pointer, id(slots), threads, linger)

        return step

    def __call__(self, *inputs: Value, out: Any = None) -> list[Value]:
        """`out` is the row-major memory for the only result, if outputs need not be aligned."""
        slots = self._template.copy()
        for (slot, buffer, dense), value in zip(self._inputs, inputs, strict=True):
            slots[slot] = checked(value, buffer, dense)
        for slot, allocate in self._fresh:
            if out is None:
                slots[slot] = allocate()
            else:
                slots[slot], slots[STOP] = out, MUST_FINISH
        threads = get_num_threads() if self._is_parallel else 1
        if nbytes := self._arena_bytes + threads * self._scratch_bytes:
            slots[ARENA] = take_arena(nbytes)
        for step, done in self._steps:
            step(slots, threads)
            for slot in done:
                slots[slot] = None
        if self._solves:  # The arena outlives this call, but the matrices in it do not.
            shared_factors.forget()
        if nbytes:
            return_arena(slots[ARENA])
        return [slots[slot][()] if is_scalar else slots[slot] for slot, is_scalar in self._outputs]
