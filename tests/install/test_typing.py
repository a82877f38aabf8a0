import subprocess
import sys
from pathlib import Path

import pytest

from arraygrad import _signatures, linalg, special

HERE = Path(__file__).parent


def test_mypy_sees_the_signatures_in_a_users_file(tmp_path):
    pytest.importorskip("mypy")
    # The project's settings keep mypy out of the optional libraries; silence hides its own files.
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", *options, HERE / "typed_user.py"]
    done = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("told", "module"), [(_signatures.Linalg, linalg), (_signatures.Special, special)]
)
def test_mypy_is_told_what_is_there_at_run_time(told, module):
    found = {name: getattr(told, name) for name in dir(told) if not name.startswith("_")}
    assert found == {name: getattr(module, name) for name in module.__all__}
