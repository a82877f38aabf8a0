"""What ``import arraygrad`` loads, which decides how long it takes."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
import sys, numpy
before = set(sys.modules)
import arraygrad
print(*set(sys.modules) - before)
"""
SLOW_STANDARD_MODULES = {
    "asyncio", "concurrent", "hashlib", "importlib.metadata", "logging", "multiprocessing",
    "secrets", "shutil", "subprocess", "tempfile", "uuid",
}  # fmt: skip
ON_FIRST_USE = (
    "arraygrad._compiler.targets.llvm",
    "arraygrad._compiler.targets.cuda",
)


def test_the_import_loads_no_other_library_and_no_code_generator():
    root = Path(__file__).parents[2]
    loaded = set(
        subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=root, text=True).split()
    )
    assert "arraygrad._array.array" in loaded
    # The name of the module with the interpreter's build settings depends on the platform.
    packages = {name.partition(".")[0] for name in loaded if not name.startswith("_sysconfigdata")}
    assert packages - sys.stdlib_module_names <= {"arraygrad", "numpy"}
    assert [name for name in loaded if name.startswith("numpy") and ".fft" not in name] == []
    assert loaded & SLOW_STANDARD_MODULES == set()
    assert [name for name in loaded if name.startswith(ON_FIRST_USE)] == []
