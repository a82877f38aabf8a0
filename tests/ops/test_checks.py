"""The checks behind the table have to notice a fault of each kind."""

import numpy as np
import pytest

import arraygrad as ag
from tests.ops import checks
from tests.ops.table import Op, call, complexes, reals

xp = ag.namespace(np)


def case_of(function, reference, x):
    op = Op("faulty", [call(x)], lambda xp, x: function(x), reference)
    return checks.Case(op, op.calls[0], xp)


def square_with_slope(slope):
    square = ag.custom_jvp(lambda x: x * x)
    square.defjvp(lambda primals, tangents: (square(*primals), slope(*primals) * tangents[0]))
    return square


@pytest.mark.parametrize(
    ("slope", "x", "message"),
    [
        (lambda x: 2.0001 * x, reals(3), r"\nforward mode of faulty"),
        (lambda x: 2 * xp.conj(x), complexes(3), r"\nforward mode of faulty"),
        (lambda x: 2 * ag.stop_gradient(x), reals(3), "forward mode of forward mode"),
    ],
)
def test_a_wrong_slope_is_noticed(slope, x, message):
    checks.check_derivatives(case_of(square_with_slope(lambda x: 2 * x), np.square, x))
    with pytest.raises(AssertionError, match=message):
        checks.check_derivatives(case_of(square_with_slope(slope), np.square, x))


def test_a_fault_of_reverse_mode_alone_is_noticed():
    def hooked(x):
        y = x * 1
        y.register_hook(lambda g: g * 1.001)
        return y

    with pytest.raises(AssertionError, match="reverse mode of faulty"):
        checks.check_derivatives(case_of(hooked, np.positive, reals(3)))


def test_a_wrong_value_and_a_widened_one_are_noticed():
    with pytest.raises(AssertionError, match="value"):
        checks.check_value(case_of(lambda x: x + 1e-9, np.positive, reals(3)))
    with pytest.raises(AssertionError, match="float32"):
        checks.check_single_precision(case_of(lambda x: x * np.ones(3), np.positive, reals(3)))
