"""The edges of domains, bad input, and how SciPy and the compiler meet these functions."""

import itertools
import subprocess
import sys

import mpmath
import numpy as np
import pytest
import scipy.special

import arraygrad as ag
from tests.special import references
from tests.support import assert_close, numerical_jacobian

xp = ag.namespace(np)
sp = xp.special
inf, nan = np.inf, np.nan
EDGES = [-inf, -2.0, -1.0, -0.5, 0.0, 0.3, 1.0, 7.5, 800.0, inf, nan]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "count"),
    [(name, 1) for name in ["expit", "logit", "log_expit", "entr", "exprel", "ndtr", "cbrt"]]
    + [(name, 2) for name in ["xlogy", "xlog1py", "rel_entr", "kl_div", "boxcox", "boxcox1p"]]
    + [(name, 2) for name in ["inv_boxcox", "huber", "chdtr", "chdtrc"]],
)
def test_composites_agree_with_scipy_at_the_edges(name, count):
    args = np.array(list(itertools.product(EDGES, repeat=count))).T
    assert_close(getattr(sp, name)(*args), getattr(scipy.special, name)(*args), 1e-12, 0)


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (sp.xlogy, (0.0, 0.0), (-inf, 0)),
        (sp.entr, (0.0,), (inf,)),
        (sp.rel_entr, (0.0, 2.0), (-inf, 0)),
        (sp.logit, (1.0,), (inf,)),
        (sp.relu, (0.0,), (0,)),
        (sp.softplus, (inf,), (1,)),
        (sp.gelu, (inf,), (1,)),
        (sp.gelu, (-inf,), (0,)),
        (sp.boxcox, (0.0, 1.0), (1, 1)),
        (sp.gammainc, (1.0, 0.0), (0, 1)),
        (sp.gammainc, (2.0, inf), (0, 0)),
        (sp.gammaincc, (0.0, 3.0), (scipy.special.exp1(3.0), 0)),
        (sp.gammainc, (-1.0, 2.0), (nan, nan)),
        (sp.betainc, (1.0, 3.0, 0.0), (0, 0, 3)),
        (sp.betainc, (2.0, 1.0, 1.0), (0, 0, 2)),
        (sp.betainc, (2.0, 1.0, 1.5), (nan, nan, nan)),
        (sp.fdtrc, (2.0, 5.0, 0.0), (0, 0, -1)),
        (sp.fdtrc, (2.0, 5.0, inf), (0, 0, 0)),
        (sp.stdtr, (inf, 0.0), (0, 1 / np.sqrt(2 * np.pi))),
        (sp.stdtr, (3.0, -inf), (0, 0)),
        (sp.ellipk, (1.0,), (inf,)),
        (sp.voigt_profile, (1.0, 0.0, 1.0), (-0.5 / np.pi, 0, 0)),
        (sp.voigt_profile, (inf, 1.0, 1.0), (0, 0, 0)),
        (sp.voigt_profile, (0.0, 1.0, 0.0), (0, -1 / np.sqrt(2 * np.pi), -1 / np.pi)),
        (sp.voigt_profile, (2.0, 0.0, 0.0), (0, 0, 0.25 / np.pi)),
        (sp.dawsn, (inf,), (0,)),
    ],
)
def test_slopes_at_the_edges(function, args, expected):
    assert_close(ag.grad(function, argnums=tuple(range(len(args))))(*args), expected, 1e-12, 0)


def test_curvature_at_the_end_of_the_support():
    assert ag.hessian(lambda x: sp.gammainc(2.0, x))(0.0) == pytest.approx(1)
    assert ag.hessian(lambda x: sp.betainc(2.0, 1.0, x))(0.0) == pytest.approx(2)


def test_a_guard_discards_points_outside_the_domain():
    def f(a):
        return xp.sum(xp.where(a > 0, sp.gammainc(a, 1.0), 0.0))

    gradient = ag.grad(f)(np.array([-1.0, 2.0]))
    assert_close(gradient, [0, ag.grad(lambda a: sp.gammainc(a, 1.0))(2.0)])


COMPLEX = "erf erfcx gamma loggamma expi spence sinc wofz dawsn erfi lambertw airy.1"


@pytest.mark.parametrize(
    ("name", "z"),
    [(name, 0.8 + 0.6j) for name in COMPLEX.split()]
    + [("wofz", z) for z in (9 + 2j, -9 - 0.3j, 9 - 3j, 2 - 3j, 30j)],
)
def test_complex_arguments(name, z):
    z, step = np.complex128(z), 1e-6
    reference = references.function(scipy.special, name)
    value, slope = ag.jvp(references.function(sp, name), (z,), (np.complex128(1),))
    assert_close(value, reference(z))
    assert_close(slope, (reference(z + step) - reference(z - step)) / (2 * step))


def test_complex_arguments_of_real_functions_are_refused(maybe_jit):
    with pytest.raises(TypeError, match="real numbers"):
        maybe_jit(sp.expit)(np.array([1j]))


def test_only_a_continuous_order_has_a_derivative():
    expected = mpmath.diff(lambda order: mpmath.besselj(order, 2), 1.5)
    assert_close(ag.grad(sp.jv)(1.5, 2.0), float(expected))
    with pytest.raises(ag.NotDifferentiableError):
        ag.grad(sp.polygamma)(1.0, 2.0)


def test_detect_nans_ignores_discarded_branches():
    with ag.detect_nans():
        assert ag.grad(sp.exprel)(0.0) == 0.5
        assert ag.grad(sp.boxcox)(2.0, 0.0) == 0.5
        assert ag.grad(sp.pseudo_huber, argnums=1)(1.0, 0.0) == 0
        with pytest.raises(FloatingPointError):
            sp.logit(2.0)


def test_bad_parameters():
    with pytest.raises(ValueError, match="order"):
        sp.polygamma(-1, 2.0)
    with pytest.raises(ValueError, match="dimension"):
        sp.multigammaln(2.0, 0)
    with pytest.raises(ValueError, match="approximate"):
        sp.gelu(1.0, approximate="fast")
    assert np.isnan(sp.multigammaln(0.3, 2))


def test_integers_become_floats_and_scalars_stay_weak():
    assert sp.gammaln(np.arange(1, 4, dtype=np.int8)).dtype == np.float64
    assert sp.betainc(2, 3.0, np.float32([0.5])).dtype == np.float32


def test_scipy_finds_them():
    gradient = ag.grad(lambda df: scipy.special.stdtr(df, xp.asarray(1.0)))(4.0)
    step = 1e-5
    expected = (scipy.special.stdtr(4 + step, 1.0) - scipy.special.stdtr(4 - step, 1.0)) / (
        2 * step
    )
    assert_close(gradient, expected)


def test_the_logistic_family_needs_no_scipy():
    program = """
import sys, numpy, arraygrad as ag
sys.modules["scipy"] = None
xp = ag.namespace(numpy)
for name in "expit logit log_expit softplus relu entr logsumexp softmax log_softmax".split():
    ag.grad(getattr(xp.special, name))(0.3)
try:
    xp.special.erf(0.3)
except ImportError as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install scipy" in result.stdout, result.stderr


class TestSumsOfExponentials:
    def test_small_terms_survive(self, maybe_jit):
        x = np.array([0.0, -50.0])
        assert_close(maybe_jit(sp.logsumexp)(x), np.exp(-50), 1e-14, 0)
        assert_close(maybe_jit(sp.log_softmax)(x), [-np.exp(-50), -50], 1e-14, 0)

    def test_ties_and_masked_entries(self, maybe_jit):
        x = np.array([900.0, 900.0, -inf])
        assert_close(maybe_jit(ag.grad(sp.logsumexp))(x), [0.5, 0.5, 0])
        assert_close(ag.hessian(sp.logsumexp)(x), [[0.25, -0.25, 0], [-0.25, 0.25, 0], [0, 0, 0]])

    @pytest.mark.parametrize("x", [[-inf, -inf], [inf, 1.0], [nan, 1.0], [], [1j, 2.0]])
    def test_edges(self, x):
        assert_close(sp.logsumexp(np.array(x)), scipy.special.logsumexp(np.array(x)))

    def test_a_row_without_terms_does_not_spoil_the_rest(self):
        x = np.array([[-inf, -inf], [0.0, 0.0]])
        gradient = ag.grad(lambda x: sp.logsumexp(sp.logsumexp(x, axis=1)))(x)
        assert_close(gradient, [[0, 0], [0.5, 0.5]])

    def test_weights(self):
        a, b = np.array([2000.0, 1.0, 2.0]), np.array([0.0, 1.0, -1.0])
        size, sign = sp.logsumexp(a, b=b, return_sign=True)
        assert_close([size, sign], [np.log(np.e**2 - np.e), -1])
        at_zero_weight = ag.grad(lambda b: sp.logsumexp(np.array([1.0, 0.0]), b=b))
        assert_close(at_zero_weight(np.array([0.0, 1.0])), [np.e, 1])


def test_scipys_own_ufuncs_differentiate(xp, maybe_jit):
    def f(x):
        s = scipy.special
        waves = s.airy(x)[0] + s.fresnel(x)[1] + s.sici(x)[0] + s.hyp2f1(0.5, 1.0, 2.0, -x)
        lines = s.voigt_profile(x, x, 0.3) + s.lambertw(-x / 9, -1).real + s.kn(2, x)
        return (waves + lines + s.eval_jacobi(3, x, 0.5, x) + s.eval_legendre(0, x)).sum()

    x = np.array([0.4, 1.3])
    value, gradient = maybe_jit(ag.value_and_grad(f))(xp.asarray(x))
    assert_close(value, f(x))
    assert_close(gradient, numerical_jacobian(f, x), 1e-6)
    assert_close(maybe_jit(ag.vmap(ag.grad(f)))(xp.asarray(x)), gradient)


def test_arguments_that_only_scipy_takes():
    x, step = np.array([0.3, 0.6]), 1e-6
    bessel, legendre = (
        lambda x: scipy.special.jv(1, x * 1j),
        lambda x: scipy.special.eval_legendre(2.5, x),
    )
    for f in bessel, legendre:
        assert_close(f(xp.asarray(x)), f(x))
    slope = (bessel(x + step * x) - bessel(x - step * x)) / (2 * step)
    assert_close(ag.jvp(bessel, (x,), (x,))[1], slope)
    with pytest.raises(ag.GradientLostError, match="whole number"):
        ag.jvp(legendre, (x,), (x,))


def test_polygamma_far_left_of_zero():
    expected = [float(mpmath.polygamma(n, -2000.25)) for n in (1, 2)]
    assert_close([sp.polygamma(n, -2000.25) for n in (1, 2)], expected, 1e-12)


def test_the_degrees_of_polynomials(xp):
    degrees, x = np.arange(5)[:, None], np.array([-0.4, 0.9])
    assert_close(sp.eval_chebyt(degrees, xp.asarray(x)), np.cos(degrees * np.arccos(x)))
    with pytest.raises(ValueError, match="negative"):
        sp.eval_hermite(-1, xp.asarray(x))
    with pytest.raises(ag.GradientLostError, match="degree"):
        ag.grad(sp.eval_legendre)(2.0, 0.5)


@pytest.mark.parametrize("point", [(0.5, -1.0, 1.5), (0.5, 1.0, -1.5), (12.0, 1.0, -0.5)])
def test_voigts_profile_with_the_negative_widths_that_an_optimiser_tries(point):
    def f(p):
        return scipy.special.voigt_profile(*p)

    assert_close(ag.grad(f)(np.array(point)), numerical_jacobian(f, np.array(point)), 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_psi_inside_a_kernel(dtype):
    edges = [0.0, -0.0, -1, -7, np.inf, -np.inf, np.nan, 1e-30, -1e-30, 1e30]
    x = np.r_[edges, np.linspace(-20.01, 30, 999), np.geomspace(1e-20, 1e20, 99)].astype(dtype)
    rounding = 8 * np.finfo(dtype).eps
    expected = scipy.special.psi(x.astype(float))
    assert_close(ag.jit(sp.psi, strict=True)(x), expected, 200 * rounding, rounding)
    by_zero = (1.4616321449683622 + np.geomspace(1e-7, 0.1, 20)).astype(dtype)
    expected = scipy.special.psi(by_zero.astype(float))
    assert_close(ag.jit(sp.psi, strict=True)(by_zero), expected, 8 * np.finfo(dtype).eps, 0)
    assert_close(ag.jit(sp.psi, strict=True)(x[20:30] + 1j), scipy.special.psi(x[20:30] + 1j))
