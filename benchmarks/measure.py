"""Measuring one library on one program, in a process of its own with a time limit."""

import contextlib
import importlib
import multiprocessing
import os
import resource
import signal
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.floors import FLOORS
from benchmarks.kinds import PROGRAMS, inputs_of
from benchmarks.libraries import LIBRARIES, prepare_task
from benchmarks.workloads import Task

#: In place of a library: the unavoidable work alone.
FLOOR = "floor"
#: Of a larger gradient, so many entries are compared.
_COMPARED = 20_000


class Measurement(NamedTuple):
    median_ms: float
    first_ms: float
    peak_mb: float
    value: np.ndarray
    gradient: np.ndarray


def _peak_mb():
    with contextlib.suppress(OSError):  # Linux's getrusage also counts the parent's peak.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def _timed(call):
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def _sample(arrays):
    flat = [np.asarray(array).reshape(-1) for array in arrays]
    return np.concatenate([array[:: array.size // _COMPARED | 1] for array in flat])


def _prepared(library, name):
    program, inputs = PROGRAMS[name], inputs_of(name)
    if library == FLOOR:
        return FLOORS[name](*inputs)
    prepare = LIBRARIES[library][1]
    # Starting a library is not the cost of a first call.
    prepare(lambda xp, x: xp.sum(xp.exp(x) * x), (np.ones(100_000),))()
    if isinstance(program, Task):
        return prepare_task(library, program.run, inputs)
    return prepare(program.loss, inputs)


def measure(library, name, seconds):
    call = _prepared(library, name)
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # On Linux, forget the peak so far.
    before = _peak_mb()
    first = _timed(call)
    _timed(call)
    peak = _peak_mb() - before
    times = []
    deadline = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < deadline:
        times.append(_timed(call))
    value, *gradients = (0, 0) if library == FLOOR else call()
    return Measurement(statistics.median(times), first, peak, _sample([value]), _sample(gradients))


def _child(pipe, *args):
    os.setpgid(0, 0)  # So that a compiler which it starts ends with it.
    try:
        pipe.send(measure(*args))
    except Exception as error:
        pipe.send(f"fails: {type(error).__name__}: {error}")


def _measure_in_fork(library, name, seconds, limit):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(theirs, library, name, seconds))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(limit) else f"over {limit:g} s"
    except EOFError:
        return "fails: the process died"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()


def _serve(pipe, library):
    if library != FLOOR:
        importlib.import_module(LIBRARIES[library][0])
    if library == "torch.compile":
        importlib.import_module("torch._inductor.compile_fx")
    with contextlib.suppress(EOFError):
        while True:
            pipe.send(_measure_in_fork(library, *pipe.recv()))


class Runner:
    """Each library is imported once, by a process that forks for each measurement.

    So the libraries' thread pools and heaps cannot disturb each other, nor can two programs.
    """

    def __init__(self):
        self._servers = {}

    def measure(self, library, name, seconds, limit):
        """A `Measurement`, or a text that says why there is none."""
        if library not in self._servers:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, library))
            process.start()
            theirs.close()
            self._servers[library] = ours, process
        pipe = self._servers[library][0]
        pipe.send((name, seconds, limit))
        return pipe.recv()

    def close(self):
        for pipe, process in self._servers.values():
            pipe.close()
            process.join()
