"""The table's entries for threads and pools, in which the user's code is followed too."""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Callable
from typing import Any

from arraygrad._core import pins
from arraygrad._follow import (
    callees,
    unseen,
)
from arraygrad._follow.callees import followed, resolve
from arraygrad._follow.reads import current_reads
from arraygrad._follow.table import replaces, replaces_named

Function = Callable[..., Any]


def _refuse_threads() -> None:
    if (reads := current_reads()) is not None and not reads.is_rehearsal:
        reads.refuse(unseen.THREADS)


@replaces(threading.Thread.start)
def _start_thread(start: Any, thread: Any) -> None:
    _refuse_threads()
    run = thread.run

    def run_followed() -> None:
        del thread.run
        (callees.twin(run.__func__)(thread) if _is_plain_run(run) else resolve(run)())

    thread.run = run_followed
    start(thread)


def _is_plain_run(run: Any) -> bool:
    return getattr(run, "__func__", None) is threading.Thread.run


@replaces_named("submit", "map")
def _submit(method: Any) -> Function | None:
    if not str(method.__module__).startswith("concurrent.futures"):
        return None

    def submit(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _refuse_threads()
        pins.distrust()
        if not isinstance(pool, concurrent.futures.ThreadPoolExecutor):
            return unseen.call_python(
                method, unseen.Treatment.UNKNOWN, pool, function, *args, **kwargs
            )
        return method(pool, followed(function), *args, **kwargs)

    return submit
