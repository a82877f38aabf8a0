import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian

pytest.importorskip("matplotlib")

from examples import topology


def test_a_small_run_stiffens_the_beam(tmp_path):
    path = tmp_path / "beam.png"
    history = topology.main(["--height", "10", "--iterations", "15", "--output", str(path)])
    assert history[-1] < history[0] / 2
    assert path.read_bytes().startswith(b"\x89PNG")


def test_a_solid_beam_bends_as_timoshenko_says():
    beam = topology.Cantilever(12)
    bending, shear = 4 * 2**3, 2 * 2.6 * 1.2
    assert beam.compliance(np.ones(beam.shape)) == pytest.approx(bending + shear, rel=0.05)


def test_the_sensitivities():
    beam = topology.Cantilever(2)
    design = np.random.default_rng(0).uniform(0.3, 1, beam.shape)
    assert_close(
        ag.grad(beam.compliance)(design), numerical_jacobian(beam.compliance, design), 1e-5
    )
