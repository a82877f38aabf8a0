import functools
import re

import pytest

import arraygrad as ag
from tests.scipy_solvers import integrate_cases, linalg_cases, optimize_cases, sparse_cases
from tests.scipy_solvers.checks import Program
from tests.scipy_solvers.inputs import X0

CASES = {
    f"{module.__name__.rpartition('.')[2].removesuffix('_cases')}: {name}": function
    for module in (integrate_cases, linalg_cases, optimize_cases, sparse_cases)
    for name, function in module.CASES.items()
}


@functools.cache
def program(name):
    # A minimum is found to half the digits, so its differences need a longer step.
    is_rough = re.search("least_squares|leastsq|minimize_scalar", name)
    return Program(CASES[name], X0, step=1e-2 if is_rough else 1e-3)


@pytest.mark.parametrize("check", ["reverse", "forward", "second", "vmap", "jit"])
@pytest.mark.parametrize("name", CASES)
def test_program(name, check):
    if (name, check) == ("integrate: branching", "jit"):
        with pytest.raises(ag.JitFallbackError, match="a function that cannot be compiled"):
            program(name).jit()
    else:
        getattr(program(name), check)()
