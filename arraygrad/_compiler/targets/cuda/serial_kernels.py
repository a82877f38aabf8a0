"""Kernels in which one block runs many small tasks in turn, in place of a launch for each.

Each distinct loop is one function. A long run is a table of calls, which stays out of the source.
"""

from collections.abc import Collection, Sequence

import numpy as np

from arraygrad._compiler.fusion.ir import Allocation
from arraygrad._compiler.fusion.layout import Arena, LoopNest
from arraygrad._compiler.targets.cuda.launch import (
    SHARED_BYTES,
    Launch,
    Parameters,
    Task,
    workspace,
)
from arraygrad._compiler.targets.cuda.mapping import THREADS, WARP, in_block, power_of_two
from arraygrad._compiler.targets.cuda.nests import Nest, Setting, index_type
from arraygrad._compiler.targets.cuda.operations import c_type
from arraygrad._compiler.targets.cuda.source import Lines, kernel_source
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import LITERAL, Node

_MAX_DIRECT_CALLS = 16


def _pointer_types(task: Task) -> list[str]:
    written = task.written()
    return [
        f"{'' if k in written else 'const '}{c_type(buffer.dtype)}*"
        for k, buffer in enumerate(task.buffers())
    ]


def _function(number: int, task: Task, threads: int) -> str:
    names = [f"p{k}" for k in range(len(task.places))]
    parameters = ", ".join(f"{kind} {name}" for kind, name in zip(_pointer_types(task), names))
    mapping = in_block(task.loop, list(task.loop.space), threads, vectors=False, alone=True)
    out = Lines()
    with out.block(f"__device__ __forceinline__ void stage{number}({parameters})"):
        out.append(index_type([task.loop], threads))
        out += Nest(task.loop, mapping, Setting(names)).inside
    return "\n".join(out)


def _place(
    tasks: Sequence[Task], private: Collection[Allocation]
) -> tuple[dict[Allocation, int], int]:
    """An offset in bytes for each private buffer, and the memory that they take together."""
    last = {buffer: position for position, task in enumerate(tasks) for buffer in task.buffers()}
    arena, offsets = Arena(), {}
    for position, task in enumerate(tasks):
        buffers = [buffer for buffer in dict.fromkeys(task.buffers()) if buffer in private]
        for buffer in buffers:
            if buffer not in offsets:
                offsets[buffer] = arena.take(buffer.nbytes)
        for buffer in buffers:
            if last[buffer] == position:
                arena.give_back(offsets[buffer])
    return offsets, arena.size


def _literal(words: list[int]) -> Allocation:
    table = np.array(words, np.int64)
    node = Node(LITERAL, (), {"value": table}, table.shape, table.dtype, CPU)
    return Allocation(table.shape, table.dtype, "literal", True, node)


class _Serial:
    def __init__(
        self,
        tasks: Sequence[Task],
        private: Collection[Allocation],
        scalars: Collection[Allocation],
    ) -> None:
        self.tasks = tasks
        self.offsets, nbytes = _place(tasks, private)
        self.examples: dict[LoopNest, Task] = {task.loop: task for task in tasks}
        self.numbers = {loop: number for number, loop in enumerate(self.examples)}
        written = [task.places[k][0] for task in tasks for k in task.written()]
        spilled = [workspace(nbytes, written[0])] if nbytes > SHARED_BYTES else []
        self.parameters = Parameters([*written, *spilled], scalars)
        self.out = Lines()
        if spilled:
            self.out.append(f"auto* const scratch = {self.parameters.address(spilled[0])};")
        elif nbytes:
            self.out.append(f"__shared__ __align__(16) unsigned char scratch[{nbytes}];")

    def _located(self, task: Task) -> list[tuple[str, int]]:
        """The base of each pointer, and its offset in bytes."""
        return [
            ("scratch", self.offsets[buffer] + offset * buffer.dtype.itemsize)
            if buffer in self.offsets
            else (self.parameters.address(buffer), offset * buffer.dtype.itemsize)
            for buffer, offset in task.places
        ]

    def _call(self, task: Task, addresses: Sequence[str]) -> str:
        pointers = [f"({kind})({at})" for kind, at in zip(_pointer_types(task), addresses)]
        return f"stage{self.numbers[task.loop]}({', '.join(pointers)});"

    def call_directly(self) -> None:
        for task in self.tasks:
            addresses = [f"(char*){base} + {offset}" for base, offset in self._located(task)]
            self.out += [self._call(task, addresses), "__syncthreads();"]

    def call_by_table(self) -> None:
        """An entry is the number of a function, then a base and an offset for each pointer."""
        out = self.out
        bases: dict[str, int] = {}
        words: list[int] = []
        for task in self.tasks:
            words.append(self.numbers[task.loop])
            for base, offset in self._located(task):
                words += [bases.setdefault(base, len(bases)), offset]
        out.append(f"__shared__ char* bases[{len(bases)}];")
        with out.when(["threadIdx.x == 0"]):
            out += [f"bases[{number}] = (char*){base};" for base, number in bases.items()]
        table = self.parameters.address(_literal([*words, -1]))
        out.append("__syncthreads();")
        with out.block(f"for (const long long* entry = {table}; *entry >= 0;)"):
            with out.block("switch (*entry)"):
                for loop, task in self.examples.items():
                    columns = range(1, 2 * len(task.places), 2)
                    call = self._call(
                        task, [f"bases[entry[{k}]] + entry[{k + 1}]" for k in columns]
                    )
                    length = 2 * len(task.places) + 1
                    out.append(f"case {self.numbers[loop]}: {call} entry += {length}; break;")
            out.append("__syncthreads();")


def serial_launch(
    tasks: Sequence[Task], private: Collection[Allocation], scalars: Collection[Allocation]
) -> Launch:
    """One launch for `tasks`. Nothing outside them touches the buffers that are `private`."""
    threads = min(max(power_of_two(max(task.size for task in tasks)), WARP), THREADS)
    if len(tasks) <= _MAX_DIRECT_CALLS:
        serial = _Serial(tasks, private, scalars)
        serial.call_directly()
    else:
        serial = _Serial(tasks, private, ())  # Threads cannot share the address of an argument.
        serial.call_by_table()
    functions = [_function(k, task, threads) for k, task in enumerate(serial.examples.values())]
    parameters = serial.parameters
    source = kernel_source(parameters.declarations, serial.out, threads, functions)
    return Launch(source, 1, parameters.arguments, tasks, parameters.by_value)
