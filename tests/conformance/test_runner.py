"""The runner for the official suite, on a small suite of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
OPTIONS = """
def pytest_addoption(parser):
    parser.addoption("--max-examples")
    parser.addoption("--derandomize", action="store_true")
    parser.addoption("--disable-deadline", action="store_true")
"""
TEST_OF_TRACKING = """
import os

def test_floating_arrays_are_tracked():
    scope = {}
    exec(os.environ["ARRAY_API_TESTS_MODULE"][6:-2], scope)
    xp = scope["xp"]
    x = xp.ones(2)
    x[0] = 3.0
    assert float(xp.sum(x)) == 4
    assert x.requires_grad and xp.fft.fftfreq(2).requires_grad
"""


def run(*arguments, suite):
    environment = {**os.environ, "ARRAY_API_TESTS": str(suite), "PYTEST_ADDOPTS": ""}
    command = [sys.executable, "-m", "conformance", *arguments]
    return subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True)


def test_it_says_how_to_get_the_suite(tmp_path):
    for suite, problem in ("", "is not set"), (tmp_path, "has no array_api_tests"):
        result = run("numpy", suite=suite)
        assert result.returncode == 1
        assert problem in result.stderr and "git clone" in result.stderr


@pytest.mark.parametrize(("options", "status"), [(["--tracked"], 0), ([], 1)])
def test_the_tracked_mode_and_the_exit_status(tmp_path, options, status):
    for folder in "array_api_tests", "array-api/spec":
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "conftest.py").write_text(OPTIONS)
    (tmp_path / "array_api_tests" / "test_tracking.py").write_text(TEST_OF_TRACKING)
    result = run("numpy", *options, suite=tmp_path)
    assert result.returncode == status, result.stdout + result.stderr
    assert ("1 failed" if status else "1 passed") in result.stdout


def test_each_expected_failure_has_a_reason():
    files = sorted((PROJECT / "conformance" / "expected_failures").glob("*.txt"))
    assert files and not {file.stem for file in files} & {"numpy", "strict"}
    for group in (group for file in files for group in file.read_text().split("\n\n")):
        assert group.startswith("# ") and "\narray_api_tests/" in group, group
