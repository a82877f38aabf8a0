"""Settings that must precede the first import of JAX and SciPy, and the names docstrings use."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"
os.environ.setdefault("JAX_ENABLE_X64", "1")
os.environ.setdefault("JAX_PLATFORMS", "cpu")

import numpy
import pytest

import arraygrad


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace):
    doctest_namespace.update(np=numpy, ag=arraygrad, xp=arraygrad.namespace(numpy))
