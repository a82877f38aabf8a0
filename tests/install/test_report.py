import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import arraygrad as ag

BROKEN = {
    "cupy": "raise ImportError('libcuda.so.1:\\nno such file')",
    "torch": "import os; os._exit(139)",
    "jax": "raise RuntimeError('jaxlib is too old')",
    "dask": "raise SystemExit('goodbye')",
}


def test_the_report_survives_broken_back_ends(tmp_path):
    for name, source in BROKEN.items():
        (tmp_path / f"{name}.py").write_text(source)
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
    report = subprocess.check_output(
        [sys.executable, "-m", "arraygrad"],
        env={**os.environ, "PYTHONPATH": path, "ARRAYGRAD_NUM_THREADS": "3"},
        text=True,
    )
    rows = {line[:25].strip(): line[25:] for line in report.splitlines()}
    assert report.startswith(f"arraygrad {ag.__version__}\n")
    assert "3 threads, features:" in rows["CPU"]
    assert rows["jit on the CPU"] == "works"
    assert rows["numpy"] == f"{np.__version__}, devices: cpu"
    assert "array_api_strict:device1" in rows["array_api_strict"]
    assert rows["cupy"] == "broken: ImportError: libcuda.so.1: no such file"
    assert rows["jax.numpy"] == "broken: RuntimeError: jaxlib is too old"
    assert rows["torch"] == "broken: exit status 139"
    assert rows["dask.array"] == "broken: exit status 1 goodbye"
