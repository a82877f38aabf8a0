"""Settings that must precede importing JAX and SciPy, markers, and the names docstrings use."""

import functools
import gc
import importlib
import os
import re
from pathlib import Path

os.environ.setdefault("SCIPY_ARRAY_API", "1")  # `make test-scipy` runs without it.
os.environ["ARRAYGRAD_CACHE_DIR"] = ""  # Tests neither read nor fill the user's cache of kernels.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Each core has a test of its own.
os.environ.setdefault("JAX_ENABLE_X64", "1")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Each program runs only once.

import numpy
import pytest

import arraygrad
from tests import cupy_on_cpu

# Now, since Dask imports CuPy wherever that is installed.
_REAL_GPU = os.environ.get("ARRAYGRAD_REAL_GPU") == "1"
if not (_REAL_GPU or cupy_on_cpu.what_is_missing()):
    cupy_on_cpu.install()

# Collecting doctests imports each module, and these import a library that may be missing.
collect_ignore_glob = [
    "arraygrad/_devices/*_backend.py",
    "arraygrad/*/dask",
    "arraygrad/*/targets/jax",
    "arraygrad/_devices/jax_sharding.py",
    "arraygrad/_transforms/bridges/for_*.py",
    "arraygrad/_cupy",
    "arraygrad/_devices/cupy_*.py",
    "tests/cupy_on_cpu/raw_kernel.py",
]


# These tests get the marker `interpreter`: those of code that reads frames or bytecode, and every
# test module that mentions frames, lines, threads or processes.
_READ_FRAMES = (
    "tests/api/test_sparse.py",
    "tests/devices/dask/test_unknown_chunks.py",
    "tests/follow/",
    "tests/numpy_code/test_dispatch.py",
    "tests/stored/",
    "tests/transforms/",
)
_MENTIONS = re.compile(
    r"threading|ThreadPool|num_threads|os\.fork|multiprocessing|joblib|distributed"
    r"|_getframe|lineno|\.filename|bytecode"
)


@functools.cache
def _touches_the_interpreter(path):
    name = Path(os.path.relpath(path, Path(__file__).parent)).as_posix()
    return name.startswith(_READ_FRAMES) or (
        name.startswith("tests/") and bool(_MENTIONS.search(path.read_text("utf-8")))
    )


# These compare with NumPy where Microsoft's C library differs from the others: it overflows early,
# rounds the last subnormal number otherwise, and gives infinity the exponent -1.
_OTHER_ON_WINDOWS = re.compile(
    r"test_functions_over_the_whole_range|test_floats\[float32|test_frexp_is_exact"
    r"|test_special_values_match_numpy\[\w+-double-atan2"
)


def pytest_itemcollected(item):
    if os.name == "nt" and _OTHER_ON_WINDOWS.match(item.name):
        item.add_marker(pytest.mark.xfail(reason="NumPy's reference differs on Windows"))
    if _touches_the_interpreter(item.path):
        item.add_marker("interpreter")


def pytest_collection_finish():
    # Otherwise each full collection of garbage walks over all tests and libraries.
    gc.freeze()


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace):
    doctest_namespace.update(np=numpy, ag=arraygrad, xp=arraygrad.namespace(numpy))
    doctest_namespace["__name__"] = "__main__"  # The examples are a user's code, and followed.


@pytest.fixture
def cupy():
    """Real CuPy, with two GPUs that are this CPU."""
    from tests.compiler.cuda.tools import missing

    if _REAL_GPU:
        pytest.skip("needs the simulated GPUs; `make gpu-check` tests a real one")
    if lacking := cupy_on_cpu.what_is_missing():
        missing(lacking)
    return importlib.import_module("cupy")
