"""The number of threads follows arraygrad's own settings, or else the limits on the process."""

import os

import pytest
import threadpoolctl

import arraygrad as ag
from arraygrad._core import cpu_limits


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    for name in os.environ.copy():
        if name.endswith("_NUM_THREADS"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cpu_limits, "_quotas", lambda: [])
    cpu_limits._blas_pools.cache_clear()
    with threadpoolctl.threadpool_limits(8, "blas"):
        yield
    cpu_limits._blas_pools.cache_clear()


def test_own_settings_come_first(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("ARRAYGRAD_NUM_THREADS", "5")
    assert ag.get_num_threads() == 5
    monkeypatch.setenv("ARRAYGRAD_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="ARRAYGRAD_NUM_THREADS"):
        ag.get_num_threads()
    with pytest.raises(ValueError, match="from 1"):
        ag.set_num_threads(0)


@pytest.mark.parametrize(
    ("setting", "count"), [("1", 1), (" 3, 2", 3), ("64", 8), ("", 8), ("0", 8), ("many", 8)]
)
def test_omp_num_threads(setting, count, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert ag.get_num_threads() == count


def test_threadpoolctl():
    with threadpoolctl.threadpool_limits(3):
        assert ag.get_num_threads() == 3
    assert ag.get_num_threads() == 8


def test_a_variable_of_blas_limits_only_blas(monkeypatch):
    for pool in threadpoolctl.threadpool_info():
        monkeypatch.setenv(f"{pool['internal_api'].upper()}_NUM_THREADS", "2")
    with threadpoolctl.threadpool_limits(2):  # As BLAS would have started.
        assert ag.get_num_threads() == 8


VERSION_1 = {"cpu/cpu.cfs_period_us": "100000\n"}
READ_QUOTAS = cpu_limits._quotas.__wrapped__


@pytest.mark.parametrize(
    ("groups", "files", "count"),
    [
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "5000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 8),
        ("0::/a b/job\n", {"a b/cpu.max": "200 100\n", "a b/job/cpu.max": "400 100\n"}, 2),
        ("3:cpu,cpuacct:/outside\n0::/\n", {**VERSION_1, "cpu/cpu.cfs_quota_us": "400000\n"}, 4),
        ("3:cpu,cpuacct:/\n", {**VERSION_1, "cpu/cpu.cfs_quota_us": "-1\n"}, 8),
        (None, {}, 8),
    ],
)
def test_a_containers_quota(groups, files, count, tmp_path, monkeypatch):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in ({**contents, "proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cpu_limits, "_quotas", lambda: READ_QUOTAS(tmp_path))
    assert ag.get_num_threads() == count
