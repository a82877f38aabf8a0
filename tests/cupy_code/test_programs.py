import pytest

from tests.cupy_code.checks import check_program
from tests.cupy_code.programs import PROGRAMS


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(cupy, name):
    check_program(cupy, PROGRAMS[name])
