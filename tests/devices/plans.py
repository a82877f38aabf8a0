"""Running the table of operations on the back ends that `tests.ops.test_table` leaves out."""

import functools

import array_api_strict
import pytest

from tests.ops import checks
from tests.ops.table import all_ops


def is_standard(op):
    member = functools.reduce(
        lambda owner, name: getattr(owner, name, None), op.name.split("."), array_api_strict
    )
    return member is not None or op.name.startswith("__")


def entries(backend, wanted=lambda op: True):
    """Parametrises a test by `op`."""
    ops = [op for op in all_ops() if backend not in (op.unsupported or {}) and wanted(op)]
    return pytest.mark.parametrize("op", ops, ids=lambda op: op.name)


def check_entry(op, xp):
    """Every value. Functions beyond the standard are built from it, so one derivative will do."""
    for number, call in enumerate(op.calls):
        case = checks.Case(op, call, xp)
        checks.check_value(case)
        if is_standard(op) or not number:
            checks.check_derivatives(case, order=1)
