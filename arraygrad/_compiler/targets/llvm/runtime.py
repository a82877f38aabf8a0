"""The native driver of ``runtime.ll``, and the worker threads that wait in it.

Workers are Python threads, so that no system's thread API is needed. They sleep on a lock, and
once woken they serve the driver without the GIL until it has been idle for a while.
"""

import contextlib
import ctypes
import functools
import os
import sys
import threading
from importlib import resources
from typing import Any

import numpy as np

from arraygrad._compiler.no_machine_code import NoMachineCodeError
from arraygrad._compiler.targets.llvm import machine
from arraygrad._compiler.targets.llvm.workspace import STOP
from arraygrad._core.forking import no_fork

MAX_POINTERS = 4096
#: About 200 microseconds: enough to bridge the gap between calls in a loop.
LINGER = 6000

_POINTER, _INT = ctypes.c_void_p, ctypes.c_int64


def driver_text(triple: str) -> str:
    x86 = triple.startswith("x86")
    settings = {
        "DECLARE_PAUSE": "declare void @llvm.x86.sse2.pause()" if x86 else "",
        "PAUSE": "call void @llvm.x86.sse2.pause()" if x86 else "",
        "YIELD": "SwitchToThread" if sys.platform == "win32" else "sched_yield",
        "OBJECT_HEADER": object.__basicsize__,
        "LIST_ITEMS": object.__basicsize__ + ctypes.sizeof(ctypes.c_ssize_t),
        "MAX_POINTERS": MAX_POINTERS,
        "STOP_SLOT": STOP,
    }
    text = resources.files(__package__).joinpath("runtime.ll").read_text()
    for name, value in settings.items():
        text = text.replace(name, str(value))
    return text


class Runtime:
    def __init__(self) -> None:
        processor = machine.host()
        self._library = machine.Library(driver_text(processor.triple), processor)
        #: ``run(table, id(slots), threads, linger)``. It releases the GIL.
        self.run = self._function("run", None, _POINTER, _POINTER, _INT, _INT)
        self._work = self._function("work", None, _INT)
        self._reset = self._function("reset", None)  # A new child should not wait for llvmlite.
        self._alarms: list[threading.Lock] = []
        self._hiring = threading.Lock()
        self._check_layouts()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_workers)

    def _function(self, name: str, *signature: Any) -> Any:
        return ctypes.CFUNCTYPE(*signature)(self._library.address(name))

    def _check_layouts(self) -> None:
        arrays = [np.zeros(1), np.zeros(1)]
        items = self._function("items_of", _POINTER, _POINTER)(id(arrays))
        if self._function("data_of", _POINTER, _POINTER, _INT)(items, 1) != arrays[1].ctypes.data:
            raise NoMachineCodeError("lists or arrays do not have CPython's and NumPy's layout")

    def _forget_workers(self) -> None:
        self._reset()
        self._alarms = []
        self._hiring = threading.Lock()

    def _serve(self, alarm: threading.Lock, thread: int) -> None:
        while alarm.acquire():
            self._work(thread)

    def wake(self, threads: int) -> None:
        """Ask workers to come. Nobody waits for them: the caller runs what they do not."""
        if len(self._alarms) < threads - 1:
            with self._hiring, contextlib.suppress(RuntimeError):  # The system may refuse threads.
                while (thread := len(self._alarms) + 1) < threads:
                    alarm = threading.Lock()
                    # If Ctrl-C keeps it out of the list, its number is given again: it must sleep.
                    alarm.acquire()
                    name = f"arraygrad-{thread}"
                    threading.Thread(None, self._serve, name, (alarm, thread), daemon=True).start()
                    self._alarms.append(alarm)
        for alarm in self._alarms[: threads - 1]:
            if alarm.locked():
                with contextlib.suppress(RuntimeError):  # Another caller was quicker.
                    alarm.release()


@functools.cache
def _runtime() -> Runtime:
    return Runtime()


def runtime() -> Runtime:
    with no_fork:
        return _runtime()
