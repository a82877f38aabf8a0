"""Values and derivatives against mpmath, on every branch and far into the tails."""

import itertools

import numpy as np
import pytest

import arraygrad as ag
from tests.special import references

xp = ag.namespace(np)
ELSEWHERE = {"logsumexp", "softmax", "log_softmax", "multigammaln"}


def partial(function, position):
    return ag.grad(lambda *args: xp.sum(function(*args)), argnums=position)


def found(name, positions, dtype=float):
    function = references.function(xp.special, name)
    for position in positions:
        function = partial(function, position)
    return np.asarray(function(*(column.astype(dtype) for column in references.columns(name))))


def assert_accurate(name, positions, rtol):
    """Relative to the derivative itself. Only where that vanishes is there an absolute floor."""
    expected = references.derivative(name, *positions)
    lower = np.abs(references.derivative(name, *positions[:-1])) if len(positions) > 1 else 0
    vanishes = np.abs(expected) <= 1e-8 * lower
    allowed = rtol * np.abs(expected) + np.where(vanishes, 1e-15 * lower, 0)
    actual = found(name, positions)
    assert np.all(np.abs(actual - expected) <= allowed), (positions, actual, expected)


def test_every_function_has_a_reference():
    names = {name.partition(".")[0] for name in references.REFERENCES}
    assert set(xp.special.__all__) == names | ELSEWHERE


@pytest.mark.parametrize("name", references.REFERENCES)
def test_to_second_order(name):
    assert_accurate(name, (), 1e-11)
    for order in (1, 2):
        for positions in itertools.product(references.continuous(name), repeat=order):
            # Once in sigma is twice in x, and each order cancels some of SciPy's digits.
            is_higher = name == "voigt_profile" and order == 2 and 1 in positions
            assert_accurate(name, positions, 5e-9 if is_higher else 2e-10)


@pytest.mark.parametrize(
    ("name", "positions"),
    [
        ("gammainc", (0, 0, 0)),
        ("gammainc", (0, 0, 1)),
        ("betaincc", (0, 1, 1)),
        ("betaincc", (0, 1, 2)),
        ("stdtr", (0, 0, 0)),
        ("stdtr", (0, 0, 1)),
        ("gammaln", (0, 0, 0)),
    ],
)
def test_third_order(name, positions):
    assert_accurate(name, positions, 1e-9)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("erfcx", [[0.5, 4.4, 4.6, 300.0]]),
        ("log_ndtr", [[-300.0, -5.0, 3.0]]),
        ("i0e", [[0.5, 10.0, 12.0, 1e5]]),
        ("k1e", [[0.5, 10.0, 12.0, 1e5]]),
        ("dawsn", [[0.5, 4.4, 4.6, 300.0]]),
        ("voigt_profile", [[0.5, 7.0, 300.0], [1.0, 1.0, 2.0], [0.3, 0.1, 1.0]]),
        ("betaln", [[0.5, 1e6], [2.0, 3.0]]),
        ("gammainc", [[0.5, 2000.0], [2.0, 1990.0]]),
        ("stdtr", [[3.0, 2000.0], [-20.0, 1.0]]),
    ],
)
def test_single_precision_keeps_its_digits(name, args):
    for position in range(len(args)):
        slope = partial(getattr(xp.special, name), position)
        single = slope(*np.array(args, np.float32))
        assert single.dtype == np.float32
        np.testing.assert_allclose(single, slope(*np.array(args)), rtol=3e-5)


def test_huge_shape_parameters_approach_the_normal():
    a = 1e9
    peak = 1 / np.sqrt(2 * np.pi)
    assert partial(xp.special.gammainc, 0)(a, a) == pytest.approx(-peak / np.sqrt(a), rel=1e-7)
    in_a = partial(xp.special.betainc, 0)(a, a, 0.5)
    assert in_a == pytest.approx(-peak / np.sqrt(2 * a), rel=1e-7)
    df, t = 1e6, -2.0  # Fisher's expansion in 1 / df
    expected = peak * np.exp(-t * t / 2) * (t**3 + t) / (4 * df**2)
    assert partial(xp.special.stdtr, 0)(df, t) == pytest.approx(expected, rel=1e-5, abs=0)


FUSED = """
    expit logit log_expit softplus relu gelu erf erfc ndtr entr rel_entr kl_div xlogy xlog1py
    boxcox pseudo_huber exprel sinc
"""


@pytest.mark.parametrize("name", FUSED.split())
def test_one_kernel_gives_the_value_and_the_slope(name):
    function, args = getattr(xp.special, name), references.columns(name)

    def both(*args):
        return function(*args), partial(function, 0)(*args)

    assert len(ag.explain(both, *args).kernels) == 1
    for result, positions in zip(ag.jit(both, strict=True)(*args), [(), (0,)]):
        expected = references.derivative(name, *positions)
        np.testing.assert_allclose(result, expected, rtol=1e-11, atol=1e-60 * (expected == 0).any())
