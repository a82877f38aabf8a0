import re
import runpy
from pathlib import Path

import pytest


def test_the_demo_learns_to_read_digits(capsys):
    pytest.importorskip("sklearn")
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "digits.py"))["main"](20)
    printed = capsys.readouterr().out
    assert float(re.search(r"accuracy: ([\d.]+)%", printed)[1]) > 90
    assert "iteration   20" in printed and "compiled" in printed
