"""Replaying a run of launches as one CUDA graph, so that the host does not launch each.

A graph has its addresses built in. So it keeps its own memory, and what enters or leaves it is
copied. That pays where launches are many and short; elsewhere the GPU hides the host anyway.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._compiler.fusion.ir import Allocation, LibraryCall
from arraygrad._compiler.targets.cuda.launch import Launch
from arraygrad._core.traits import Form
from arraygrad._devices.checks import checks_enabled
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import Node

#: The raw array of each buffer: CuPy's, or NumPy's while nothing has needed it on the GPU.
Slots: TypeAlias = dict[Allocation, Any]

#: A GPU copies about this much in the time that the host takes for a launch.
_BYTES_PER_LAUNCH = 4 << 20
#: A kernel over more than this outlasts its launch several times.
_LARGEST_BUFFER = 16 << 20
MAX_BYTES = 256 << 20
_MAX_LOOP_STEPS = 4096
_MAX_INSTANCES = 8
#: CuPy runs these with kernels of its own. It refuses to capture cuBLAS, cuSOLVER and cuSPARSE.
_KERNELS_ONLY = frozenset(Form) - {
    Form.LINES, Form.MATRICES, Form.SELECTION, Form.BODY, Form.OTHER,
}  # fmt: skip
_DEFAULT_STREAMS = (0, 1)


class _Capture(threading.local):
    #: The stream that the graph which this thread is capturing will be launched on.
    home: Any = None
    #: What has to live as long as that graph.
    kept: list[Any]


capture = _Capture()


def is_capturing(stream: Any) -> bool:
    return stream.ptr not in _DEFAULT_STREAMS and stream.is_capturing()


def _steps_of_loops(node: Node) -> int | None:
    """How often its innermost bodies run; None unless the host can lay them all out in advance."""
    primitive = node.primitive
    if primitive is None:
        return 0
    if primitive.foreign or node.is_impure or node.form in (Form.LINES, Form.SELECTION):
        return None
    if not node.subgraphs:
        return None if node.name == "scatter" else 0  # It sorts, to let the last write win.
    body, *alternatives = node.subgraphs
    loop, inner = body.repetition, list(map(_steps_of_loops, body.graph.nodes))
    if alternatives or None in inner or (loop is not None and not loop.is_fixed):
        return None
    return (1 if loop is None else loop.length or 0) * max(sum(filter(None, inner)), 1)


def launches_in(step: Launch | LibraryCall) -> int | None:
    """About how many launches a step makes; None if it has no place in a graph."""
    if any(buffer.nbytes > _LARGEST_BUFFER for buffer in step.buffers()):
        return None
    if isinstance(step, Launch):
        return 1
    node, steps = step.node, _steps_of_loops(step.node)
    if steps is None or steps > _MAX_LOOP_STEPS:
        return None
    if node.subgraphs:
        return 2 * steps
    return 1 if node.form in _KERNELS_ONLY or node.checks_indices_from is not None else None


def pays(launches: int, copied: Sequence[Allocation]) -> bool:
    return launches > 2 + sum(max(buffer.nbytes / _BYTES_PER_LAUNCH, 1) for buffer in copied)


class _TooLarge(Exception):
    pass


@contextlib.contextmanager
def _own_memory(stream: Any, kept: list[Any]) -> Iterator[None]:
    """What is allocated inside is reused only there, and stays out of the user's pool meanwhile."""
    import cupy

    outer, total = cupy.cuda.get_allocator(), 0

    def allocate(size: int) -> Any:
        nonlocal total
        if (total := total + size) > MAX_BYTES:
            raise _TooLarge
        with stream:
            kept.append(outer(size))
        return kept[-1]

    with cupy.cuda.using_allocator(cupy.cuda.MemoryPool(allocate).malloc):
        yield


class _Instance:
    """A graph for one thread and one stream, with the arrays that it reads and writes."""

    def __init__(self, stream: Any, report: Any) -> None:
        self.stream, self.report = stream, report
        #: What the host's operands held in the last call, and when the graph was captured.
        self.seen: Hashable = None
        self.captured_for: Hashable = None
        self.graph: Any = None

    def capture(self, run: Callable[[Slots], None], slots: Slots, part: GraphedSteps) -> None:
        import cupy

        self.graph = None
        self.kept: list[Any] = []
        self.entrances = [(b, cupy.empty(b.shape, b.dtype)) for b in part.entering]
        inner = {b: slots[b] for b in part.fixed} | dict(self.entrances)
        self.kept += inner.values()
        recorder, was_pending = cupy.cuda.Stream(non_blocking=True), self.report.is_pending
        capture.home, capture.kept, self.report.is_pending = self.stream, self.kept, False
        try:
            with _own_memory(self.stream, self.kept), recorder:
                recorder.begin_capture()
                try:
                    run(inner)
                finally:
                    graph = recorder.end_capture()
            self.graph, self.has_checks = graph, self.report.is_pending
            self.exits = [(buffer, inner[buffer]) for buffer in part.leaving]
        finally:
            capture.home, capture.kept, self.report.is_pending = None, [], was_pending

    def launch(self, slots: Slots) -> None:
        for buffer, static in self.entrances:
            raw = slots[buffer]
            if isinstance(raw, np.ndarray | np.generic):
                static.fill(np.asarray(raw)[()])
            elif raw.flags.c_contiguous:
                static.data.copy_from_device_async(raw.data, static.nbytes)
            else:
                static[...] = raw
        self.graph.launch()
        self.report.is_pending |= self.has_checks
        for buffer, static in self.exits:
            slots[buffer] = static.copy()


class GraphedSteps:
    """Runs some steps: directly at first, and from their second call on as a graph."""

    def __init__(
        self,
        run: Callable[[Slots], None],
        report: Callable[[], Any],
        read: Sequence[Allocation],
        leaving: Sequence[Allocation],
    ) -> None:
        self._run, self._report, self.leaving = run, report, leaving
        #: Calls take these on the host, so their values are built into the graph.
        self._on_host = [b for b in read if b.node.device is CPU and b.kind != "literal"]
        self.fixed = [*self._on_host, *(b for b in read if b.kind == "literal")]
        self.entering = [buffer for buffer in read if buffer not in self.fixed]
        self._instances: dict[Hashable, _Instance] = {}
        self._is_refused = False

    def __call__(self, slots: Slots) -> None:
        import cupy

        stream, report = cupy.cuda.get_current_stream(), self._report()
        if self._is_refused or not report.is_deferring or is_capturing(stream):
            return self._run(slots)
        key = stream.ptr, id(report), checks_enabled()
        if (instance := self._instances.get(key)) is None:
            if len(self._instances) >= _MAX_INSTANCES:
                self._instances.clear()
            instance = self._instances[key] = _Instance(stream, report)
        values = tuple([slots[buffer].tobytes() for buffer in self._on_host])
        if instance.graph is None or values != instance.captured_for:
            if values != instance.seen:
                instance.seen = values
                return self._run(slots)
            try:
                instance.capture(self._run, slots, self)
            except (RuntimeError, _TooLarge):  # CuPy has the last word on what it can capture.
                self._is_refused = True
                self._instances.clear()
                return self._run(slots)
            instance.captured_for = values
        instance.seen = values
        return instance.launch(slots)
