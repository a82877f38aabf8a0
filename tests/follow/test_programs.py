"""Followed Python gives NumPy's values, and the derivatives that finite differences of it give."""

import contextlib
import ctypes

import numpy as np
import pytest

import arraygrad as ag
from tests.follow.programs import EAGER, PROGRAMS

POINTS = np.array([[0.7, 1.3, 1.9, 2.4], [0.6, 1.2, 1.8, 2.3]])


def differences(f, x):
    return np.array([(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))])


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    f = PROGRAMS[name]
    values, slopes = [f(x) for x in POINTS], [differences(f, x) for x in POINTS]
    compiled = ag.jit(ag.value_and_grad(f), strict=name not in EAGER)
    with pytest.warns(ag.JitFallbackWarning) if name in EAGER else contextlib.nullcontext():
        found = [ag.value_and_grad(f)(POINTS[0]), *map(compiled, POINTS)]
    for k, (value, gradient) in zip([0, 0, 1], found):
        np.testing.assert_allclose(value, values[k], rtol=1e-12)
        np.testing.assert_allclose(gradient, slopes[k], rtol=1e-6, atol=1e-7)
    forward = ag.vmap(ag.jacobian(f, mode="forward"))(POINTS)
    np.testing.assert_allclose(forward, slopes, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "lose",
    [
        lambda x: np.ndarray(2, np.float32, x * x).sum(),
        lambda x: np.frombuffer((x * x).tobytes()).sum(),
        lambda x: ctypes.c_double(x[0]).value,
        lambda x: float(f"{x[0]:.17g}"),
        lambda x: float(f"{x[0]:E} m".split()[0]),
        lambda x: np.random.default_rng(0).gamma(x[0]),
        lambda x: np.random.default_rng(0).choice(x, p=x / x.sum()),
        lambda x: eval(f"2 * {x[0]}"),
        lambda x: np.array(str(x / 3)[1:-1].split(), float).sum(),
        lambda x: sum(map(sum, np.nditer(x, ["external_loop"]))),
    ],
)
def test_a_way_out_of_python_is_refused(lose):
    with pytest.raises(ag.GradientLostError, match=r"test_programs\.py"):
        ag.grad(lambda x: x[1] * lose(x))(POINTS[0])


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda x: np.ndarray(2, float, x[::2]), ValueError),
        (lambda x: np.ndarray(5, float, x), TypeError),
    ],
)
def test_a_bad_buffer_raises_as_in_numpy(make, error):
    for run in make, ag.grad(lambda x: make(x * x).sum()):
        with pytest.raises(error):
            run(POINTS[0])
