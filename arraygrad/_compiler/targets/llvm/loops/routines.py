"""Printing a routine as the function ``run(arrays, arena, calls, detail, python)``.

It is called with the GIL, and lets go of it. `arrays` is a list, and `calls` one of the functions
for its host calls. It returns 0, or a status of `Function.errors` with its integer in `detail`, or
-1 with a Python exception set. `python` is `PYTHON_TABLE`.
"""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from arraygrad._compiler.fusion.expressions import FUNCTIONS
from arraygrad._compiler.loops.ir import (
    Cells,
    Choice,
    HostCall,
    Nest,
    Product,
    Repeat,
    Routine,
    Statement,
    expressions_of,
    touched,
    walk,
    work_of,
)
from arraygrad._compiler.loops.placement import Placement
from arraygrad._compiler.targets.llvm import memory
from arraygrad._compiler.targets.llvm.loops.nests import NestPrinter
from arraygrad._compiler.targets.llvm.loops.printing import UNLIKELY, Function
from arraygrad._compiler.targets.llvm.loops.products import ProductPrinter
from arraygrad._compiler.targets.llvm.operations import element_type

#: After this much work, some hundredths of a second, Python's signal handlers get their turn.
_WORK_BETWEEN_SIGNALS = 30_000_000
#: With more calls of elementary functions than this, inlining them takes too long.
_MAX_INLINED = 16
#: A loop of a few steps is written out if its work is no more than this.
_MAX_UNROLLED_WORK = 400
#: An array's address is its first field, and that of a list's items follows its length.
_ARRAY_DATA, _LIST_ITEMS = object.__basicsize__, object.__basicsize__ + 8

_PYTHON_NAMES = (
    "PyEval_SaveThread", "PyEval_RestoreThread", "PyObject_CallNoArgs", "Py_DecRef",
    "PyErr_CheckSignals",
)  # fmt: skip
#: Not every platform exports these to LLVM, and addresses in the text would defeat the disk cache.
PYTHON_TABLE = (ctypes.c_void_p * len(_PYTHON_NAMES))(
    *(ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p) for name in _PYTHON_NAMES)
)


class RoutinePrinter(Function):
    def __init__(self, routine: Routine, placement: Placement, vector_bytes: int) -> None:
        super().__init__(vector_bytes)
        self.calls: list[HostCall] = []
        statements = list(walk(routine.body))
        nests = [statement for statement in statements if isinstance(statement, Nest)]
        uses = sum(e.op in FUNCTIONS for nest in nests for e in expressions_of(nest.effects))
        self.out.inline = uses <= _MAX_INLINED
        self._fuel, self._thread = self.out.variable("i64"), self.out.variable("ptr")
        self.out.do(f"store i64 {_WORK_BETWEEN_SIGNALS}, ptr {self._fuel}")
        self._find_memory(statements, placement)
        self._release_gil()
        self._block(routine.body)

    def text(self) -> str:
        out = self.out
        out.do("br label %leave")
        self.start("leave")
        self._take_gil()
        out.do(f"ret i64 {out.value('load i64, ptr %status')}")
        arena = "ptr" if self.calls else "ptr noalias"  # Host calls reach it by another route.
        parameters = f"ptr %arrays, {arena} %arena, ptr %calls, ptr %detail, ptr %python"
        header = f"define i64 @run({parameters}) {{"
        start = "  %status = alloca i64", *out.variables, "  store i64 0, ptr %status"
        return "\n".join([header, *start, *out.lines, "}", *out.needs])

    def _field(self, pointer: str, offset: int) -> str:
        at = self.out.value(f"getelementptr i8, ptr {pointer}, i64 {offset}")
        return self.out.value(f"load ptr, ptr {at}")

    def _find_memory(self, statements: Sequence[Statement], placement: Placement) -> None:
        items = self._field("%arrays", _LIST_ITEMS)
        for cells in {c: None for s in statements for group in touched(s) for c in group}:
            if cells.slot is not None:
                pointer = self._field(self._field(items, 8 * cells.slot), _ARRAY_DATA)
            elif (offset := placement.offsets.get(cells)) is not None:
                pointer = self.out.value(f"getelementptr i8, ptr %arena, i64 {offset}")
            else:
                kind = element_type(memory.stored_dtype(cells.dtype))
                alignment = min(1 << max(cells.nbytes.bit_length() - 1, 0), self.vector_bytes)
                pointer = self.out.variable(f"[{cells.size} x {kind}], align {alignment}")
            self.pointers[cells] = pointer

    def _python(self, result: str, name: str, *args: str) -> str:
        function = self._field("%python", 8 * _PYTHON_NAMES.index(name))
        call = f"call {result} {function}({', '.join(args)})"
        if result != "void":
            return self.out.value(call)
        self.out.do(call)
        return ""

    def _release_gil(self) -> None:
        self.out.do(f"store ptr {self._python('ptr', 'PyEval_SaveThread')}, ptr {self._thread}")

    def _take_gil(self) -> None:
        thread = self.out.value(f"load ptr, ptr {self._thread}")
        self._python("void", "PyEval_RestoreThread", f"ptr {thread}")

    @contextmanager
    def _with_gil(self) -> Iterator[None]:
        self._take_gil()
        yield
        self._release_gil()

    def _host_call(self, call: HostCall) -> None:
        with self._with_gil():
            function = self._field(self._field("%calls", _LIST_ITEMS), 8 * len(self.calls))
            result = self._python("ptr", "PyObject_CallNoArgs", f"ptr {function}")
            self._python("void", "Py_DecRef", f"ptr {result}")
        self.leave_if(self.out.value(f"icmp eq ptr {result}, null"), -1)
        self.calls.append(call)

    def _handle_signals(self, work: int) -> None:
        out = self.out
        left = out.value(f"sub i64 {out.value(f'load i64, ptr {self._fuel}')}, {work}")
        out.do(f"store i64 {left}, ptr {self._fuel}")
        with self.rarely(out.value(f"icmp slt i64 {left}, 0")):
            out.do(f"store i64 {_WORK_BETWEEN_SIGNALS}, ptr {self._fuel}")
            with self._with_gil():
                raised = self._python("i32", "PyErr_CheckSignals")
            self.leave_if(out.value(f"icmp ne i32 {raised}, 0"), -1)

    def _block(self, body: Sequence[Statement]) -> None:
        for statement in body:
            if isinstance(statement, Nest):
                NestPrinter(self, statement).print()
            elif isinstance(statement, Product):
                ProductPrinter(self, statement).print()
            elif isinstance(statement, HostCall):
                self._host_call(statement)
            elif isinstance(statement, Choice):
                self._choice(statement)
            else:
                self._repeat(statement)

    def _choice(self, choice: Choice) -> None:
        labels, done = (self.label(), self.label()), self.label()
        jump = f"br i1 {self.read(choice.condition)}, label %{labels[0]}, label %{labels[1]}"
        self.out.do(f"{jump}, {UNLIKELY}" if choice.is_rare else jump)
        for label, body in zip(labels, choice.bodies):
            self.start(label)
            self._block(body)
            self.out.do(f"br label %{done}")
        self.start(done)

    def _repeat(self, loop: Repeat) -> None:
        out, slot = self.out, self.pointers[loop.counter]
        count = self.read(loop.count) if isinstance(loop.count, Cells) else loop.count
        is_short = type(count) is int and count <= 4 and work_of([loop]) <= _MAX_UNROLLED_WORK
        if is_short and loop.condition is None:
            for step in range(int(count or 0)):
                out.do(f"store <1 x i64> splat (i64 {step}), ptr {slot}, align 8")
                self._block(loop.body)
            return
        top, body, done = self.label(), self.label(), self.label()
        out.do(f"store i64 0, ptr {slot}")
        out.do(f"br label %{top}")
        self.start(top)
        counter = self.read(loop.counter)
        goes_on = "true" if count is None else out.value(f"icmp slt i64 {counter}, {count}")
        if loop.condition is not None:
            goes_on = out.value(f"and i1 {goes_on}, {self.read(loop.condition)}")
        out.do(f"br i1 {goes_on}, label %{body}, label %{done}")
        self.start(body)
        self._block(loop.body)
        out.do(f"store i64 {out.value(f'add nuw nsw i64 {counter}, 1')}, ptr {slot}")
        if work_of([loop]) > _WORK_BETWEEN_SIGNALS:
            self._handle_signals(_own_work(loop.body))
        out.do(f"br label %{top}")
        self.start(done)


def _own_work(body: Sequence[Statement]) -> int:
    """That of one step, without the inner loops that handle signals themselves."""
    total = 4
    for statement in body:
        if isinstance(statement, Choice):
            total += max(map(_own_work, statement.bodies))
        elif (work := work_of([statement])) <= _WORK_BETWEEN_SIGNALS or not isinstance(
            statement, Repeat
        ):
            total += int(work)
    return total
