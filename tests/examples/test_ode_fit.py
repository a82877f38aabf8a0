import numpy as np
import pytest

pytest.importorskip("matplotlib")

from examples import ode_fit


def test_the_errors_cover_the_truth(tmp_path):
    path = tmp_path / "fit.png"
    estimates, errors = ode_fit.main(["--output", str(path)])
    assert np.all(np.abs(estimates - ode_fit.TRUTH) < 3 * errors)
    assert np.all(errors < 0.1 * ode_fit.TRUTH)
    assert path.read_bytes().startswith(b"\x89PNG")
