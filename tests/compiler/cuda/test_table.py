"""The table of operations and the hard gradients, on CuPy."""

import numpy as np
import pytest

import arraygrad as ag
from tests.cupy_on_cpu import counting
from tests.devices.plans import check_entry, entries, is_standard
from tests.ops import checks, test_hard_gradients
from tests.ops.table import fixed

#: These make their result on the current GPU, wherever their operands are.
_CREATORS = ("full", "fft.fftfreq", "fft.rfftfreq")


def arguments(call, kind):
    return [x for x in checks.leaves([*call.args, *call.kwargs.values()]) if isinstance(x, kind)]


def has_known_shape(op, call):
    """Masks and counts decide the shape of a result, which the host has to read."""
    return not any(op.name == "repeat" or c.array.dtype == bool for c in arguments(call, fixed))


def creates_nothing(op):
    plain = op.function is None and op.name not in _CREATORS
    return plain and arguments(op.calls[0], np.ndarray) and not arguments(op.calls[0], fixed)


@entries("cupy")
def test_values_and_derivatives(cupy, op):
    check_entry(op, ag.namespace(cupy))


@entries("cupy", lambda op: is_standard(op) and op.static)
def test_no_pass_waits_for_the_gpu(cupy, op):
    with counting() as counts:
        for call in filter(lambda call: has_known_shape(op, call), op.calls):
            case = checks.Case(op, call, ag.namespace(cupy))
            with ag.device_checks(False):
                case.with_derivatives()(*case.upload(case.operands))
    assert (counts.waits, counts.downloads) == (0, 0)


@entries("cupy", creates_nothing)
def test_operations_run_on_the_gpu_of_their_operands(cupy, op):
    case = checks.Case(op, op.calls[0], ag.namespace(cupy))
    with cupy.cuda.Device(1):
        function, operands = case.with_derivatives(), case.upload(case.operands)
    assert {x.device.name for x in function(*operands) if isinstance(x, ag.Array)} <= {"cuda:1"}


@pytest.mark.parametrize("name", test_hard_gradients.CASES)
def test_hard_gradient(cupy, name):
    for way in "eager", "compiled":
        test_hard_gradients.test_hard_gradient(name, "cupy", way)
