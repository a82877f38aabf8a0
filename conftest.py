"""Settings that must precede the first import of JAX and SciPy, and the names docstrings use."""

import gc
import os

os.environ["SCIPY_ARRAY_API"] = "1"
os.environ.setdefault("JAX_ENABLE_X64", "1")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Each program runs only once.

import numpy
import pytest

import arraygrad

# Collecting doctests imports each module, and these import a library that may be missing.
collect_ignore_glob = [
    "arraygrad/_devices/*_backend.py",
    "arraygrad/*/dask",
    "arraygrad/*/targets/jax",
    "arraygrad/_devices/jax_sharding.py",
    "tests/compiler/cuda/fake_cupy",
]


def pytest_collection_finish():
    # Otherwise each full collection of garbage walks over all tests and libraries.
    gc.freeze()


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace):
    doctest_namespace.update(np=numpy, ag=arraygrad, xp=arraygrad.namespace(numpy))


@pytest.fixture
def cupy():
    """The stand-in for CuPy, with two GPUs, for the length of one test."""
    from tests.compiler.cuda import fake_cupy

    with fake_cupy.installed() as module:
        yield module
