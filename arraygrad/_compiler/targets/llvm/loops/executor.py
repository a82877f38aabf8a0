"""Running the machine code of a loop or a branch on NumPy arrays."""

import ctypes
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._compiler.loops.ir import HostCall, Parts
from arraygrad._compiler.loops.lowering import lower
from arraygrad._compiler.loops.placement import place
from arraygrad._compiler.targets.llvm import machine
from arraygrad._compiler.targets.llvm.loops.routines import PYTHON_TABLE, RoutinePrinter
from arraygrad._compiler.targets.llvm.runtime import runtime
from arraygrad._compiler.targets.llvm.workspace import free_arenas, return_arena, take_arena
from arraygrad._core.forking import no_fork
from arraygrad._core.value import Spec, Value
from arraygrad._graph.graph import Node, Subgraph, operand_specs, result_specs
from arraygrad._ops.linalg import shared_factors

#: Temporaries of up to this many elements are on the stack, or in registers.
_LOCAL_SIZE = 64

_POINTER = ctypes.c_void_p
_Entry = ctypes.PYFUNCTYPE(
    ctypes.c_int64, ctypes.py_object, _POINTER, ctypes.py_object, _POINTER, _POINTER
)


def _dense(value: Any, spec: Spec) -> Any:
    value = np.asarray(value)
    if value.shape != spec.shape or value.dtype != spec.dtype:
        raise TypeError(
            f"a loop was traced with shape {spec.shape} and dtype {spec.dtype}, "
            f"but now has shape {value.shape} and dtype {value.dtype}"
        )
    flags = value.flags
    return value if flags.c_contiguous and flags.aligned else value.copy()


class NativeRoutine:
    def __init__(self, bodies: Sequence[Subgraph], prefers_host: Callable[[Node], bool]) -> None:
        routine = lower(bodies, prefers_host)
        self._placement = place(routine.body, _LOCAL_SIZE)
        printer = RoutinePrinter(routine, self._placement, machine.host().vector_bytes)
        text = printer.text()
        runtime()  # It checks the layout of lists and arrays.
        with no_fork:
            self._library = machine.Library(text, machine.host(), is_nest=True)
            self._run = _Entry(self._library.address("run"))
        self._calls, self._errors = printer.calls, list(printer.errors)
        self._operands, self._results = operand_specs(bodies), result_specs(bodies)
        self._literals = routine.literals
        loop = bodies[0].repetition
        self._allocate = np.zeros if loop and not loop.is_fixed else np.empty
        if self._placement.arena_bytes:
            weakref.finalize(self, free_arenas)

    def __call__(self, *operands: Value) -> tuple[Value, ...]:
        results = [self._allocate(*spec) for spec in self._results]
        arrays = [*map(_dense, operands, self._operands), *results, *self._literals]
        nbytes, detail = self._placement.arena_bytes, ctypes.c_int64()
        arena = take_arena(nbytes) if nbytes else None
        calls = [self._bound(call, arrays, arena) for call in self._calls]
        status = self._run(
            arrays,
            0 if arena is None else arena.ctypes.data,
            calls,
            ctypes.byref(detail),
            PYTHON_TABLE,
        )
        if nbytes:
            return_arena(arena)
        if status:
            raise self._errors[status - 1](detail.value)
        return tuple(result if result.ndim else result[()] for result in results)

    def _bound(self, call: HostCall, arrays: Sequence[Any], arena: Any) -> Callable[[], None]:
        def array(parts: Parts) -> Any:
            view, size = parts[0], parts[0].dtype.itemsize
            dtype = np.promote_types(view.dtype, np.complex64) if len(parts) == 2 else view.dtype
            if not view.size:
                return np.empty(view.shape, dtype)
            slot = view.cells.slot
            memory, start = (
                (arena, self._placement.offsets[view.cells]) if slot is None else (arrays[slot], 0)
            )
            strides = [size * stride for stride in view.strides]
            return np.ndarray(view.shape, dtype, memory, start + size * view.offset, strides)

        args = [array(x) if type(x) is tuple else x for x in call.operands]
        return functools.partial(_run_on_host, call.node, args, list(map(array, call.results)))


def _run_on_host(node: Node, args: Sequence[Any], results: Sequence[Any]) -> None:
    primitive = node.primitive
    if primitive.foreign:
        args = [arg.copy() if type(arg) is np.ndarray else arg for arg in args]
    found = primitive.numpy(*args, **node.params)
    shared_factors.forget()  # The next step has another matrix in the same memory.
    for result, value in zip(results, found if primitive.multiple else (found,)):
        if np.shape(value) != result.shape:
            raise TypeError(
                f"{node.name} was traced with shape {result.shape}, but now has {np.shape(value)}"
            )
        result[...] = value
