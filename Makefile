# Each command makes the virtual environment that it needs, and remakes it when pyproject.toml changes.
PYTHON ?= python3
BACKEND ?= numpy
# The newest Python that the dependencies support.
NEWEST = 3.14
# Many tests start a Python of their own.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-jax test-newest test-scipy test-windows test-aarch64 lint bench conformance gpu-check docs install-check

.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: .venv-demo/installed
	.venv-demo/bin/python examples/digits.py

test: .venv-test/installed
	.venv-test/bin/python -m pytest -q -n auto --dist worksteal --ignore tests/scipy_solvers -m "not jax_sweep" $(PYTEST_ARGS)

# The tables of operations and of hard gradients, and the random programs, on JAX.
test-jax: .venv-test/installed
	.venv-test/bin/python -m pytest -q -n auto --dist worksteal -m jax_sweep tests/ops tests/array $(PYTEST_ARGS)

# SciPy as it is without any setting: its solvers, and each call that docs/scipy-table.md lists.
test-scipy: .venv-test/installed
	SCIPY_ARRAY_API= .venv-test/bin/python -m pytest -q -n auto tests/scipy_solvers tests/libraries/check_table.py $(PYTEST_ARGS)

# The tests that touch frames, bytecode or threads. conftest.py says which those are.
test-newest: .venv-test-newest/installed
	.venv-test-newest/bin/python -m pytest -q -n auto -m interpreter $(PYTEST_ARGS)

# micromamba fetches the interpreter from conda-forge, unless NEWEST_PYTHON names one.
NEWEST_PYTHON ?= .venv-python$(NEWEST)/bin/python
.venv-test-newest/installed: override PYTHON = $(NEWEST_PYTHON)
.venv-test-newest/installed: | $(filter .venv-%,$(NEWEST_PYTHON))
.venv-python$(NEWEST)/bin/python:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-python$(NEWEST) --channel conda-forge python=$(NEWEST)

# The compiler, the loops and followed code on other systems, without the optional back ends.
PLATFORM_TESTS ?= tests/compiler tests/follow tests/numpy_code tests/transforms/loops tests/transforms/rolling
test-windows test-aarch64:
	tests/platforms/$(@:test-%=%).sh -q --ignore tests/compiler/cuda -k "not jax" $(PLATFORM_TESTS) $(PYTEST_ARGS)

lint: .venv-lint/installed
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy
	.venv-lint/bin/lint-imports

docs: .venv-docs/installed
	.venv-docs/bin/mkdocs build --strict

# A wheel, an sdist and a git URL each work outside this checkout, and the README's example runs.
install-check:
	$(PYTHON) tests/install/check.py

# Peers run if they are installed: .venv-bench/bin/pip install torch
bench: .venv-bench/installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE .venv-bench/bin/python -m benchmarks $(BENCH_ARGS)

# The official array API suite, from the checkout that ARRAY_API_TESTS names: docs/conformance.md.
# BACKEND is numpy, strict, jax, torch or dask. TRACKED=1 puts every floating array on the tape.
conformance: .venv-conformance/installed
	.venv-conformance/bin/python -m conformance $(BACKEND) $(if $(filter-out 0,$(TRACKED)),--tracked) $(PYTEST_ARGS)

# For a machine with a GPU. It installs nothing: PYTHON needs CuPy and pytest (docs/gpu.md).
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check $(GPU_CHECK_ARGS)
