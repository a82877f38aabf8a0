"""Running jobs in other processes, so that a crash or a hang costs one job and not the run."""

import contextlib
import multiprocessing
import os
import signal
import time
import traceback
from collections import deque
from multiprocessing.connection import wait
from typing import NamedTuple


class Failure(NamedTuple):
    reason: str


def _serve(pipe, setting):
    os.setpgid(0, 0)  # So that a compiler which it starts ends with it.
    with setting():
        while True:
            function, *args = pipe.recv()
            try:
                pipe.send(function(*args))
            except Exception:
                pipe.send(Failure(traceback.format_exc(limit=-4)))


class _Worker:
    def __init__(self, setting):
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, setting))
        self._process.start()
        theirs.close()

    def begin(self, position, job):
        self.position, self.since = position, time.monotonic()
        with contextlib.suppress(OSError):  # It has died, which `result` reports.
            self.pipe.send(job)

    def result(self):
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            return Failure("the process died")

    def stop(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()


def run_jobs(jobs, setting, *, workers, seconds, limit):
    """The result of each ``(function, *args)``: its value, a `Failure`, or None if time ran out.

    Each process runs its jobs inside ``with setting()``. One job may take `limit` seconds.
    """
    deadline = time.monotonic() + seconds
    results, waiting = [None] * len(jobs), deque(enumerate(jobs))
    busy, idle = [], []
    try:
        while (waiting or busy) and time.monotonic() < deadline:
            while waiting and len(busy) < workers:
                busy.append(idle.pop() if idle else _Worker(setting))
                busy[-1].begin(*waiting.popleft())
            ready = wait([worker.pipe for worker in busy], 0.1)
            for worker in list(busy):
                if worker.pipe in ready:
                    result = worker.result()
                elif time.monotonic() - worker.since > limit:
                    result = Failure(f"no result after {limit:g} s")
                else:
                    continue
                results[worker.position] = result
                busy.remove(worker)
                # After an illegal access, all that a process does on the GPU fails.
                if isinstance(result, Failure) and "AssertionError" not in result.reason:
                    worker.stop()
                else:
                    idle.append(worker)
    finally:
        for worker in busy + idle:
            worker.stop()
    return results
