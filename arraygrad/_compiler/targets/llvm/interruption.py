"""Ctrl-C during a long native call.

Python handles signals in its main thread, between instructions. So a call that may take long runs
on a thread of its own while the main one waits, and a flag in its slots tells it to stop.
"""

import _thread
import math
import os
import threading
import time
from collections.abc import Callable

import numpy as np

from arraygrad._compiler.targets.llvm.workspace import STOP, Slots

#: Less work than this, in additions of one number, is soon over on any data.
LONG_WORK = 10_000_000
#: A call that was quicker than this last time is not worth starting a thread for.
_LONG_SECONDS = 0.1
#: A stage that takes longer than this to notice the flag is left to end by itself.
_GRACE_SECONDS = 0.3

#: The flag of a call that nobody stops, and that of one which writes to the caller's memory and so
#: must not be left half done.
RUNNING, MUST_FINISH = np.zeros(1, np.uint8), np.zeros(1, np.uint8)


class Interruptible:
    """``run(slots, threads)``, which an exception from a signal handler stops."""

    def __init__(self, run: Callable[[Slots, int], None]) -> None:
        self._run = run
        self._thread_seconds = math.inf

    def __call__(self, slots: Slots, threads: int) -> None:
        start = time.perf_counter()
        if (
            self._thread_seconds > _LONG_SECONDS * threads
            and slots[STOP] is not MUST_FINISH
            and threading.get_ident() == threading.main_thread().ident
        ):
            self._run_aside(slots, threads)
        else:
            self._run(slots, threads)
        self._thread_seconds = (time.perf_counter() - start) * threads

    def _run_aside(self, slots: Slots, threads: int) -> None:
        slots[STOP] = stop = np.zeros(1, np.uint8)
        process, claim, over = os.getpid(), threading.Lock(), threading.Lock()
        over.acquire()
        errors: list[BaseException] = []

        def run() -> None:  # It keeps the code and the memory alive for as long as it needs them.
            if claim.acquire(blocking=False):
                try:
                    self._run(slots, threads)
                except BaseException as error:
                    errors.append(error)
                over.release()

        try:
            try:
                _thread.start_new_thread(run, ())  # Ctrl-C can leave `Thread.start` half done.
            except RuntimeError:  # The system may refuse threads, as Python does while it exits.
                run()
            while not over.acquire(timeout=_LONG_SECONDS):  # Windows does not interrupt a wait.
                if os.getpid() != process:
                    raise RuntimeError("a signal handler forked, and only the parent has this call")
        except BaseException:
            stop[0] = 1
            over.acquire(timeout=_GRACE_SECONDS)
            raise
        if errors:
            raise errors[0]
