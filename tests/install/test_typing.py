import re
import subprocess
import sys
from pathlib import Path

import pytest

import arraygrad as ag

HERE = Path(__file__).parent
MODULES = {"fft": ag.fft, "linalg": ag.linalg, "special": ag.special}


def test_mypy_sees_the_signatures_in_a_users_file(tmp_path):
    pytest.importorskip("mypy")
    paths = [f"{prefix}.{name}" for prefix, module in MODULES.items() for name in module.__all__]
    shown = [f"reveal_type({root}.{path})" for path in paths for root in ("ag", "xp")]
    listing = tmp_path / "listing.py"
    listing.write_text("\n".join(["import arraygrad as ag", "xp = ag.namespace(0)", *shown]))
    # The project's settings keep mypy out of the optional libraries; silence hides its own files.
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", *options, HERE / "typed_user.py", listing]
    done = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    types = re.findall(r'Revealed type is "(.*)"', done.stdout)
    assert len(types) == len(shown) and all(found.startswith("def (") for found in types)
    assert dict(zip(paths, types[::2])) == dict(zip(paths, types[1::2]))
