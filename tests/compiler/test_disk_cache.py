"""Machine code that is kept between processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from arraygrad._compiler.targets.llvm import disk_cache, machine

PROGRAM = """
import sys, numpy as np, arraygrad as ag
if sys.argv[1] == "warm":
    from arraygrad._compiler.targets.llvm import machine
    machine.optimized = None
print(ag.jit(lambda x: np.sum(np.exp(x) * 3), strict=True)(np.zeros(100)))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ARRAYGRAD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_second_process_compiles_nothing(folder):
    for state in "cold", "warm":
        command = [sys.executable, "-c", PROGRAM, state]
        assert subprocess.run(command, capture_output=True, check=True).stdout.strip() == b"300.0"


def test_each_text_and_processor_has_its_own_code(folder):
    host = machine.host()
    for number, processor in (1, host), (2, host), (1, host._replace(features="")), (1, host):
        machine.Library(f"define i64 @f() {{ ret i64 {number} }}", processor)
    assert len(files(folder)) == 3


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_file_is_not_used_and_is_replaced(folder, damage):
    entry = disk_cache.Entry("key")
    entry.write(b"code")
    (path,) = files(folder)
    path.write_bytes(damage(path.read_bytes()))
    assert entry.read() is None
    entry.write(b"code")
    assert entry.read() == b"code"


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
def test_code_that_others_could_have_written_is_not_used(folder):
    entry = disk_cache.Entry("key")
    entry.write(b"code")
    (path,) = files(folder)
    path.parent.chmod(0o777)
    assert entry.read() is None


def test_writers_do_not_disturb_each_other(folder):
    contents = [bytes([k]) * 50_000 for k in range(4)]

    def write_and_read(k):
        disk_cache.Entry("key").write(contents[k % 4])
        return disk_cache.Entry("key").read()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(100))) <= {*contents, None}
    assert len(files(folder)) == 1


def test_the_size_is_bounded_and_what_is_in_use_stays(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "_SUBFOLDERS", 1)
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 50_000)
    favourite = disk_cache.Entry("favourite")
    favourite.write(b"code")
    for k in range(12):
        for path in files(folder):
            os.utime(path, (0, path.stat().st_mtime - 10))
        assert favourite.read() == b"code"
        disk_cache.Entry(str(k)).write(bytes(10_000))
    assert 30_000 < sum(path.stat().st_size for path in files(folder)) <= 50_000


def test_a_folder_that_cannot_be_made_or_none(folder, monkeypatch):
    folder.write_text("in the way")
    for name in str(folder), "":
        monkeypatch.setenv("ARRAYGRAD_CACHE_DIR", name)
        disk_cache.Entry("key").write(b"code")
        assert disk_cache.Entry("key").read() is None
