"""Compiled code on CuPy: its source runs in both thread orders, and matches NumPy."""

import numpy as np
import pytest

from arraygrad._compiler.targets.cuda import nests
from benchmarks.workloads import WORKLOADS
from tests.compiler.cuda import properties

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["real limits", "small chip"])
def chip(request):
    if request.param == "small chip":
        request.getfixturevalue("small_chip")


def alternating_dtypes(sizes):
    return [(size, (np.float32, np.float64)[k % 2]) for k, size in enumerate(sizes)]


@pytest.mark.parametrize("seed", range(40))
def test_random_values(cupy, request, seed):
    if seed % 3:
        request.getfixturevalue("small_chip")
    properties.check_random_values(cupy, seed)


@pytest.mark.parametrize("seed", range(1000, 1020))
def test_random_gradients(cupy, request, seed):
    if seed % 3:
        request.getfixturevalue("small_chip")
    properties.check_random_gradients(cupy, seed)


@pytest.mark.parametrize(("size", "dtype"), alternating_dtypes(properties.BOUNDARIES))
def test_vectors(cupy, chip, size, dtype):
    properties.check_vector(cupy, size, dtype)


@pytest.mark.parametrize(("shape", "dtype"), alternating_dtypes(properties.MATRICES))
def test_matrices(cupy, chip, shape, dtype):
    properties.check_matrix(cupy, shape, dtype)


@pytest.mark.parametrize(("shape", "dtype"), alternating_dtypes(properties.ROWS))
def test_row_kernels(cupy, chip, shape, dtype):
    properties.check_rows(cupy, shape, dtype)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads(cupy, name):
    properties.check_workload(cupy, name)


def test_long_single_precision_sums(cupy):
    properties.check_long_single_precision_sums(cupy, 50_000)


def test_ties_survive_recomputation(cupy):
    properties.check_ties_survive_recomputation(cupy, 5000)


def test_same_bits_on_every_run(cupy):
    properties.check_same_bits_on_every_run(cupy, (70, 300))


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_with_views_and_writes(cupy, seed):
    properties.check_random_program(cupy, seed)


def test_indices_of_64_bits(cupy, small_chip, monkeypatch):
    monkeypatch.setattr(nests, "INT_LIMIT", 0)
    properties.check_vector(cupy, 4099, np.float32)
    properties.check_matrix(cupy, (65, 127), np.float64)
    properties.check_rows(cupy, (260, 32), np.float32)
