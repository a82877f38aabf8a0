"""Running NumPy's elementwise functions on large arrays in pieces, on several threads.

NumPy releases the GIL inside each piece, and the results are those of one call.
"""

import contextvars
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._core.threads import get_num_threads

#: From this many elements on, a result repays waking other threads.
LARGE = 1 << 18
#: Handing the GIL over between shorter pieces costs more than their staying in cache gains.
_PIECE = 1 << 19
#: With more threads than this, they would mostly wait for the GIL.
_MAX_THREADS = 8
_SHORT_AXIS = 4


@functools.cache
def _helpers() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MAX_THREADS - 1, "arraygrad-eager")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def share(task: Callable[[Any], None], items: Sequence[Any]) -> None:
    """Call `task` on each item, in any order, with what help comes in time."""
    remaining = iter(items)

    def work() -> None:
        for item in remaining:
            task(item)

    futures = []
    try:
        for _ in range(min(get_num_threads(), _MAX_THREADS, len(items)) - 1):
            # The context carries numpy.errstate.
            futures.append(_helpers().submit(contextvars.copy_context().run, work))
    except RuntimeError:  # The interpreter is shutting down, or the system refuses threads.
        pass
    try:
        work()
    finally:
        for future in futures:
            if not future.cancel():
                future.result()


def _is_row_major(array: Any) -> bool:
    strides = [abs(stride) for stride in array.strides if stride]
    return strides == sorted(strides, reverse=True)


def large_shape(args: Sequence[Any]) -> tuple[int, ...] | None:
    """The shape of an elementwise result, if that is large and NumPy would make it row-major."""
    result = np.broadcast(*args)
    if result.size < LARGE or not all(_is_row_major(a) for a in args if type(a) is np.ndarray):
        return None
    return result.shape


def fill(out: Any, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Call ``function(*args, out=out)`` on matching pieces, and return `out`."""
    shape = out.shape
    arrays = [np.broadcast_to(a, shape) if type(a) is np.ndarray else a for a in args]
    axis = next((k for k, n in enumerate(shape) if n >= 8), int(np.argmax(shape)))
    count = -(-out.size // _PIECE)
    step = -(-shape[axis] // (count + count % 2))
    whole = (slice(None),) * axis
    # NumPy restarts its inner loop for each row, which for a short one costs more than the work.
    by_columns = shape[-1] <= _SHORT_AXIS and axis < len(shape) - 1
    by_columns = by_columns and any(0 in a.strides[-2:] for a in arrays if type(a) is np.ndarray)
    columns = [(..., k) for k in range(shape[-1])] if by_columns else [()]

    def compute(start: int) -> None:
        for column in columns:
            key = (*whole, slice(start, start + step), *column)
            function(*[a[key] if type(a) is np.ndarray else a for a in arrays], out=out[key])

    share(compute, range(0, shape[axis], step))
    return out


def threaded(function: Callable[..., Any], dtype_of: Callable[..., Any]) -> Callable[..., Any]:
    """An elementwise `function` that shares large arrays among threads."""

    def into(*args: Any, out: Any) -> None:
        out[...] = function(*args)

    writer = function if isinstance(function, np.ufunc) else into

    def run(*args: Any, **params: Any) -> Any:
        bound = 1
        for arg in args:
            if type(arg) is np.ndarray:
                bound *= arg.size
        if bound < LARGE or params or (shape := large_shape(args)) is None:
            return function(*args, **params)
        return fill(np.empty(shape, dtype_of(*args)), writer, args)

    return run
