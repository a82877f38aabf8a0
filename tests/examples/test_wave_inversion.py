import numpy as np
import pytest

import arraygrad as ag

pytest.importorskip("matplotlib")
pytest.importorskip("tqdm")

from examples import wave_inversion


def test_a_small_run_recovers_the_speed(tmp_path, capsys):
    path = tmp_path / "speed.png"
    options = ["--size", "32", "--steps", "300", "--iterations", "8", "--output", str(path)]
    assert wave_inversion.main(options) < 0.2
    assert path.read_bytes().startswith(b"\x89PNG")
    assert "8/8" in capsys.readouterr().err


def test_the_gradient_of_the_simulation(maybe_jit):
    survey = wave_inversion.Survey(10, 90)
    speed, direction, step = survey.true_speed(), np.cos(7 * survey.x + survey.y), 1e-6

    def energy(speed):
        return np.sum(survey.record(speed) ** 2)

    expected = (energy(speed + step * direction) - energy(speed - step * direction)) / (2 * step)
    found = np.sum(maybe_jit(ag.grad(energy))(speed) * direction)
    assert found == pytest.approx(float(expected), rel=1e-6)


def test_an_unstable_grid_is_refused(capsys):
    with pytest.raises(SystemExit):
        wave_inversion.main(["--size", "200", "--steps", "100"])
    assert "too few" in capsys.readouterr().err
