"""How checks on a GPU reach the host: kernels write to the host's memory, so nothing is copied.

An eager operation waits for its own check. A compiled call lets all its checks run on, and waits
once at its end. Meanwhile nothing is harmed: CuPy wraps an index that is out of range.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np

_BYTES = 4096
_ALIGNMENT = 16

flag_outside = cupy.ElementwiseKernel(
    "I index, int64 size",
    "raw int32 flag",
    "if ((long long)index < -size || (long long)index >= size) flag[0] = 1;",
    "flag_outside",
)
flag_true = cupy.ElementwiseKernel("bool x", "raw int32 flag", "if (x) flag[0] = 1;", "flag_true")
_copy = cupy.ElementwiseKernel("T x", "T y", "y = x;", "report")


class CheckFailed(Exception):
    """Some check of a compiled call failed. A run that waits for each tells which."""


class Report:
    """Pinned memory for one thread and one GPU. Its first word is the flag of failure."""

    def __init__(self, gpu: int) -> None:
        pinned = cupy.cuda.alloc_pinned_memory(_BYTES)
        self._bytes = np.frombuffer(pinned, np.uint8, _BYTES)
        self._memory = cupy.cuda.UnownedMemory(pinned.ptr, _BYTES, pinned, gpu)
        self._gpu = cupy.cuda.Device(gpu)
        self._part = functools.lru_cache(maxsize=64)(self._new_part)
        self._failure, self.flag = self._part(0, (1,), np.dtype(np.int32))
        self._failure[0] = 0
        self.is_deferring = False
        #: Whether a kernel may have set the flag since the last look.
        self.is_pending = False

    def _new_part(
        self, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> tuple[Any, Any]:
        """The same memory for the host and for the GPU."""
        pointer = cupy.cuda.MemoryPointer(self._memory, offset)
        return np.ndarray(shape, dtype, self._bytes, offset), cupy.ndarray(shape, dtype, pointer)

    def _take_flag(self) -> bool:
        has_failed, self._failure[0], self.is_pending = bool(self._failure[0]), 0, False
        return has_failed

    def _wait(self) -> bool:
        cupy.cuda.get_current_stream(self._gpu.id).synchronize()
        return self._take_flag()

    def has_failed(self) -> bool:
        """Whether the kernels just launched set the flag. In a compiled call, not as yet."""
        self.is_pending = True
        return not self.is_deferring and self._wait()

    def after_download(self) -> None:
        """The host is about to use values, as a loop does, that a failure may have spoilt."""
        if self.is_pending and self._take_flag():
            raise CheckFailed

    def deferring(self, is_on: bool, run: Callable[..., Any], *args: Any) -> Any:
        before, self.is_deferring = self.is_deferring, is_on
        try:
            if self.is_pending and not is_on and self._wait():
                raise CheckFailed
            return run(*args)
        except BaseException:
            if self.is_pending and not before:
                self._wait()
            raise
        finally:
            self.is_deferring = before

    def collect(self, raws: Sequence[Any]) -> list[np.ndarray[Any, Any]]:
        """The contents of some small arrays, in the same wait as the checks."""
        if cupy.cuda.runtime.getDevice() != self._gpu.id:
            with self._gpu:
                return self.collect(raws)
        hosts, offset = [], _ALIGNMENT
        for raw in raws:
            if offset + raw.nbytes > _BYTES:
                hosts.append(raw.get())
                continue
            host, there = self._part(offset, raw.shape, raw.dtype)
            _copy(raw, there)
            hosts.append(host)
            offset += -(-raw.nbytes // _ALIGNMENT) * _ALIGNMENT
        if (hosts or self.is_pending) and self._wait():
            raise CheckFailed
        return [host.copy() for host in hosts]


class _Reports(threading.local):
    def __init__(self) -> None:
        self.by_gpu: dict[int, Report] = {}


_reports = _Reports()


def report_for(gpu: int) -> Report:
    by_gpu = _reports.by_gpu
    return by_gpu.get(gpu) or by_gpu.setdefault(gpu, Report(gpu))
