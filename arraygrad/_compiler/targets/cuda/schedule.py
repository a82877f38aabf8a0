"""Choosing the launches that run a plan."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from arraygrad._compiler.fusion.ir import Allocation, Kernel, LibraryCall, Plan
from arraygrad._compiler.fusion.layout import LoopNest
from arraygrad._compiler.targets.cuda.grid_kernels import row_size, stage_launch, tiled_launch
from arraygrad._compiler.targets.cuda.launch import MAX_PARAMETERS, Launch, Task
from arraygrad._compiler.targets.cuda.mapping import FEW_BLOCKS, FULL_GRID
from arraygrad._compiler.targets.cuda.serial_kernels import serial_launch
from arraygrad._graph.graph import Node

#: One block gets through this many iterations in about the time that a launch takes.
_SMALL = FULL_GRID
#: A row this long is worth spreading over several blocks, at the price of a launch per stage.
_LONG_ROW = 1 << 15
#: This bounds the source of a serial kernel.
_MAX_FUNCTIONS = 128


@dataclass(eq=False)
class _Run:
    """Small tasks in a row."""

    tasks: list[Task] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    def buffers(self) -> list[Allocation]:
        return [buffer for task in self.tasks for buffer in task.buffers()]


def _pieces(tasks: Sequence[Task], shared: Collection[Allocation]) -> Iterator[Sequence[Task]]:
    """`tasks`, cut so that no piece has too many functions, or buffers that outlive it."""
    first = {b: k for k, task in reversed(list(enumerate(tasks))) for b in task.buffers()}
    last = {b: k for k, task in enumerate(tasks) for b in task.buffers()}
    start, loops, passed = 0, set[LoopNest](), set[Allocation]()
    for position, task in enumerate(tasks):
        crowded = len(passed) + len(task.places) > MAX_PARAMETERS
        if position > start and (crowded or len(loops | {task.loop}) > _MAX_FUNCTIONS):
            yield tasks[start:position]
            start, loops, passed = position, set(), set()
        loops.add(task.loop)
        for buffer in task.buffers():
            if buffer in shared or first[buffer] < start or last[buffer] > position:
                passed.add(buffer)
            else:
                passed.discard(buffer)
    yield tasks[start:]


def _shared_buffers(steps: Sequence[Launch | LibraryCall | _Run]) -> set[Allocation]:
    """Those that are not the temporaries of a single step."""
    homes: dict[Allocation, object] = {}
    return {
        buffer
        for step in steps
        for buffer in step.buffers()
        if homes.setdefault(buffer, step) is not step or buffer.kind != "temporary"
    }


class _Scheduler:
    def __init__(self, scalars: Collection[Allocation]) -> None:
        self.steps: list[Launch | LibraryCall | _Run] = []
        self._scalars = scalars
        #: The roots that the next step is to be known for.
        self._nodes: list[Node] = []

    def add_kernel(self, kernel: Kernel) -> None:
        self._nodes = list(kernel.nodes)
        tasks = [Task.of(stage) for stage in kernel.stages]
        if kernel.rows and len(tasks) > 1 and max(task.size for task in tasks) > _SMALL:
            few_and_long = kernel.rows < FEW_BLOCKS // 2 and row_size(kernel) >= _LONG_ROW
            if not few_and_long:
                launch, joins = tiled_launch(kernel, self._scalars)
                if len(launch.arguments) <= MAX_PARAMETERS:
                    self._add_launch(launch, joins)
                    return
        for task in tasks:
            self._add_task(task)

    def _add_launch(self, launch: Launch, joins: Sequence[Task]) -> None:
        launch.nodes, self._nodes = self._nodes, []
        self.steps.append(launch)
        # The joins are independent, so the small ones can wait and share one launch.
        waiting = list(joins)
        for task in waiting:
            if task.size > _SMALL:
                launch, further = stage_launch(task, self._scalars)
                self.steps.append(launch)
                waiting += further
        for task in waiting:
            if task.size <= _SMALL:
                self._add_task(task)

    def _add_task(self, task: Task) -> None:
        if task.size > _SMALL:
            self._add_launch(*stage_launch(task, self._scalars))
            return
        run = self.steps[-1] if self.steps else None
        if not isinstance(run, _Run):
            self.steps.append(run := _Run())
        run.tasks.append(task)
        run.nodes += self._nodes
        self._nodes = []

    def _launch_of(self, run: _Run, shared: Collection[Allocation]) -> Launch:
        launch = None
        if len(run.tasks) == 1 and run.tasks[0].loop.space:
            launch, joins = stage_launch(run.tasks[0], self._scalars)
            launch = None if joins else launch
        private = set(run.buffers()).difference(shared)
        launch = launch or serial_launch(run.tasks, private, self._scalars)
        launch.nodes = run.nodes
        return launch

    def finish(self) -> list[Launch | LibraryCall]:
        shared = _shared_buffers(self.steps)
        steps: list[Launch | LibraryCall | _Run] = []
        for step in self.steps:
            if isinstance(step, _Run):
                pieces = enumerate(_pieces(step.tasks, shared))
                steps += [_Run(list(piece), [] if k else step.nodes) for k, piece in pieces]
            else:
                steps.append(step)
        shared = _shared_buffers(steps)
        return [self._launch_of(step, shared) if isinstance(step, _Run) else step for step in steps]


def schedule(plan: Plan, scalars: Collection[Allocation] = ()) -> list[Launch | LibraryCall]:
    """The steps of a plan, with launches for its kernels. The host has the inputs `scalars`."""
    scheduler = _Scheduler(scalars)
    for step in plan.steps:
        if isinstance(step, Kernel):
            scheduler.add_kernel(step)
        else:
            scheduler.steps.append(step)
    return scheduler.finish()
