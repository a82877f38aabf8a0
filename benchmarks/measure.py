"""Measuring one library on one workload, in a process of its own with a time limit."""

import contextlib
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

from benchmarks.libraries import LIBRARIES
from benchmarks.more_workloads import MORE_WORKLOADS
from benchmarks.workloads import WORKLOADS, Workload

#: The cost of a call that has next to nothing to compute.
TINY = Workload(lambda xp, x: xp.sum(x * x), lambda r: (r.random(4),))
ALL_WORKLOADS = {**WORKLOADS, **MORE_WORKLOADS, "tiny": TINY}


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


def measure(library, name, seconds):
    prepare = LIBRARIES[library][1]
    # Starting a library is not the cost of a first call.
    prepare(lambda xp, x: xp.sum(xp.exp(x) * x), (np.ones(100_000),))()
    workload = ALL_WORKLOADS[name]
    call = prepare(workload.loss, workload.inputs(np.random.default_rng(0)))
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
    return Measurement(statistics.median(times), first, peak, *map(np.asarray, call()))


def _child(pipe, *args):
    os.setpgid(0, 0)  # So that a compiler which it starts ends with it.
    try:
        pipe.send(measure(*args))
    except Exception as error:
        pipe.send(f"fails: {type(error).__name__}: {error}")


def measure_apart(library, name, seconds, limit):
    """A `Measurement`, or a text that says why there is none.

    Processes keep the libraries' thread pools and heaps from disturbing each other.
    """
    context = multiprocessing.get_context("spawn")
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
