"""How many threads compiled kernels and large eager operations use."""

import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager

from arraygrad._concurrency import PerThread
from arraygrad._core.cpu_limits import allowed_threads

_chosen: int | None = None
_alone: PerThread[bool] = PerThread("single_threaded", False)
_VARIABLE = "ARRAYGRAD_NUM_THREADS"


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep this thread's work on this thread, as befits a task of another library's pool."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def set_num_threads(count: int | None) -> None:
    """Set how many CPU threads arraygrad uses, apart from BLAS. Results do not depend on it.

    None restores the default: ``ARRAYGRAD_NUM_THREADS``, else as many as the cores, the CPU quota,
    ``OMP_NUM_THREADS`` and threadpoolctl allow.

    >>> ag.set_num_threads(1)
    >>> ag.get_num_threads()
    1
    >>> ag.set_num_threads(None)
    """
    global _chosen
    if count is not None and not 1 <= operator.index(count) <= 1024:
        raise ValueError(f"the number of threads must be from 1 to 1024, or None, not {count}")
    _chosen = None if count is None else int(count)


def get_num_threads() -> int:
    """How many CPU threads arraygrad uses, apart from BLAS.

    >>> ag.get_num_threads() >= 1
    True
    """
    if _alone.get():
        return 1
    if _chosen is not None:
        return _chosen
    if setting := os.environ.get(_VARIABLE):
        if not (setting.isdecimal() and 1 <= int(setting) <= 1024):
            raise ValueError(f"{_VARIABLE} must be a number from 1 to 1024, not {setting!r}")
        return int(setting)
    return allowed_threads()
