"""The table of operations through the real CuPy adapter."""

import numpy as np
import pytest

import arraygrad as ag
from tests.cuda.fake_cupy import machine
from tests.ops import checks
from tests.ops.table import all_ops, fixed


def arguments(call, kind):
    return [x for x in checks.leaves([*call.args, *call.kwargs.values()]) if isinstance(x, kind)]


def has_known_shape(op, call):
    """Masks and counts decide the shape of a result, which the host has to read."""
    constants = arguments(call, fixed)
    return op.static and not any(op.name == "repeat" or c.array.dtype == bool for c in constants)


def creates_nothing(op, call):
    """New arrays go to the current GPU, and could not meet the operands."""
    plain = op.function is None and op.name != "full"
    return plain and arguments(call, np.ndarray) and not arguments(call, fixed)


def calls(wanted):
    seen = {}
    for op in all_ops():
        for call in op.calls:
            number = seen[op.name] = seen.get(op.name, -1) + 1
            if wanted(op, call) and "cupy" not in (op.unsupported or {}):
                yield pytest.param(op, call, id=f"{op.name}-{number}")


@pytest.mark.parametrize(("op", "call"), list(calls(lambda op, call: True)))
def test_values_and_derivatives(cupy, op, call):
    case = checks.Case(op, call, ag.namespace(cupy))
    checks.check_value(case)
    checks.check_derivatives(case, order=1)


@pytest.mark.parametrize(("op", "call"), list(calls(has_known_shape)))
def test_no_pass_waits_for_the_gpu(cupy, op, call):
    case = checks.Case(op, call, ag.namespace(cupy))
    function, operands = case.with_derivatives(), case.upload(case.operands)
    with ag.device_checks(False), machine.counting() as counts:
        function(*operands)
    assert (counts.waits, counts.downloads) == (0, 0)


@pytest.mark.parametrize(("op", "call"), list(calls(creates_nothing)))
def test_operations_run_on_the_gpu_of_their_operands(cupy, op, call):
    case = checks.Case(op, call, ag.namespace(cupy))
    with cupy.cuda.Device(1):
        function, operands = case.with_derivatives(), case.upload(case.operands)
        expected = function(*operands)
    found = function(*operands)
    checks.assert_matches(found, expected, 0, "on the other GPU")
    assert {x.device.name for x in found if isinstance(x, ag.Array)} <= {"cuda:1"}
