"""Runs the table of operations. `tests.ops.table` says how to add to it."""

import importlib
import inspect
import os

import array_api_strict
import pytest

import arraygrad as ag
from tests.ops import checks
from tests.ops.table import all_ops

#: Names the module of one back end, such as cupy, to run every check on in place of the usual mix.
_CHOSEN = os.environ.get("ARRAYGRAD_TEST_BACKEND")


def everything(case):
    checks.check_value(case)
    checks.check_single_precision(case)
    checks.check_derivatives(case)
    checks.check_vmap(case)
    checks.check_jit(case)


def portable_code(case):
    checks.check_value(case)
    checks.check_derivatives(case, order=1)


_PLANS = {"numpy": everything, "array_api_strict": portable_code, "jax.numpy": portable_code}
#: These compile for each new shape, so they run only the first call of each function.
_SLOW = () if _CHOSEN else ("jax.numpy",)


def _cases():
    for backend, plan in ({_CHOSEN: everything} if _CHOSEN else _PLANS).items():
        seen = {}
        for op in all_ops():
            reason = (op.unsupported or {}).get(backend)
            marks = [pytest.mark.skip(reason=f"{backend} {reason}")] if reason else []
            marks += [pytest.mark.jax_sweep] * (backend in _SLOW)
            for call in op.calls:
                number = seen[op.name] = seen.get(op.name, -1) + 1
                if backend not in _SLOW or not number:
                    label = f"{backend.partition('.')[0]}-{op.name}-{number}"
                    yield pytest.param(backend, plan, op, call, id=label, marks=marks)


@pytest.mark.parametrize(("backend", "plan", "op", "call"), list(_cases()))
def test_operation(backend, plan, op, call):
    plan(checks.Case(op, call, ag.namespace(importlib.import_module(backend))))


@pytest.mark.parametrize("prefix", ["", "linalg.", "fft."])
def test_every_function_of_the_standard_has_an_entry(prefix):
    module = getattr(array_api_strict, prefix[:-1]) if prefix else array_api_strict
    standard = {
        prefix + name
        for name in module.__all__
        if inspect.isfunction(getattr(module, name)) and "array_api_strict" not in name
    }
    assert len(standard) > 10
    assert sorted(standard - {op.name for op in all_ops() if op.calls}) == []
