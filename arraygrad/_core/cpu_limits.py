"""The limits that the system and other libraries set on a process's threads."""

import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import Any

from arraygrad._core.forking import no_fork


def allowed_threads() -> int:
    """The tightest of the cores, the quota, ``OMP_NUM_THREADS`` and threadpoolctl's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, *_quotas()]
    # It may list a count for each level of nesting. What OpenMP would ignore is ignored.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost):
        limits.append(int(outermost))
    if "threadpoolctl" in sys.modules:  # Otherwise it has limited nothing.
        for pool, own_setting in _blas_pools():
            if (count := pool.num_threads) and str(count) != own_setting:
                limits.append(count)
    return min(limits)


@functools.cache
def _blas_pools() -> list[tuple[Any, str | None]]:
    """Each BLAS, with the variable, such as ``OPENBLAS_NUM_THREADS``, that is meant for it alone.

    threadpoolctl limits only the libraries that it knows, so its limit is read from these.
    """
    import threadpoolctl

    with no_fork:
        pools = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    return [(pool, os.environ.get(f"{pool.internal_api.upper()}_NUM_THREADS")) for pool in pools]


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(errors="surrogateescape")
    return ""


@functools.cache
def _quotas(root: str = "/") -> list[int]:
    """The CPU quotas of this process's Linux control groups and their parents, in whole cores."""
    found = []
    for line in _text(Path(root, "proc/self/cgroup")).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:
            mount, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):  # Version 1
            mount, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may see its own group at the mount point, under the name it has outside.
        own = Path(group.lstrip("/"))
        for folder in own, *own.parents:
            match " ".join(_text(Path(root, mount, folder, file)) for file in files).split():
                case [quota, period] if quota.isdecimal():
                    found.append(-(-int(quota) // int(period)))
    return found
