"""Each special function in mpmath, with points that cover its branches and its tails."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mpmath
import numpy as np

from tests.ops.table import positives, reals

mp = mpmath.mp.clone()
mp.dps = 110


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


def lower_beta(a, b, x):
    if x * (b + 1) > (1 - x) * (a + 1):
        return 1 - lower_beta(b, a, 1 - x)
    series = mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * series


def upper_beta(a, b, x):
    return lower_beta(b, a, 1 - x)


def student(df, t):
    tail = lower_beta(df / 2, mp.mpf(0.5), df / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def inverse(function, name):
    """The inverse in the last argument, polished from SciPy's."""

    def solve(*args):
        import scipy.special

        *shapes, p = args
        start = mp.mpf(float(getattr(scipy.special, name)(*map(float, args))))
        guesses = start, start * (1 + mp.mpf(10) ** -14)
        return mp.findroot(
            lambda x: function(*shapes, x) / p - 1, guesses, tol=1e-150, verify=False
        )

    return solve


def box_cox(x, power):
    return mp.powm1(x, power) / power if power else mp.log(x)


def inverse_box_cox(y, power):
    return mp.exp(mp.log1p(power * y) / power if power else y)


def fisher(m, n, x):
    return lower_beta(m / 2, n / 2, m * x / (m * x + n))


def elliptic_complement(p):
    return mp.pi / (2 * mp.agm(1, mp.sqrt(p)))


def faddeeva(z):
    return mp.exp(-z * z) * mp.erfc(-1j * z)


def voigt(x, sigma, gamma):
    return faddeeva((x + 1j * gamma) / (sigma * mp.sqrt(2))) / (sigma * mp.sqrt(2 * mp.pi))


LINE = [-30.0, -7.5, -0.9, -1e-3, 0.0, 1e-9, 0.31, 0.69, 0.71, 1.1, 4.0, 30.0]
WAVES = [-11.3, -0.99, 0.0, 1e-7, 0.3, 1.01, 3.3, 40.2]
HALF_LINE = [1e-8, 0.2, 1.0, 3.7, 24.0, 26.0]
SCALED = [0.01, 0.9, 5.0, 24.0, 26.0, 1e3, 1e9]
CHANCES = [1e-200, 1e-9, 0.2, 0.26, 0.499999, 0.8, 1 - 1e-9]
GAMMAS = [-20.5, -3.3, -0.4, 1e-8, 0.49, 0.51, 3.0, 30.0, 150.0]
PAIRS = [(0.3, 0.7), (2.0, 2.0001), (5.0, 1e-3), (1e-9, 3.0), (1e-120, 1e100)]
GAMMA_POINTS = [
    (2.5, 0.3), (2.5, 3.4), (2.5, 3.6), (1.0, 1.0), (3.0, 9.0), (0.1, 1e-30), (0.3, 2.1),
    (1e-8, 0.5), (1e-8, 3.0), (7.5, 60.0), (40.0, 5.0), (300.5, 299.0), (5000.5, 5100.0),
]  # fmt: skip
BETA_POINTS = [
    (2.0, 3.5, 0.2), (2.0, 3.0, 0.7), (1.0, 1.0, 0.5), (0.3, 0.4, 0.9), (0.5, 8.0, 1e-20),
    (4.0, 2.5, 1 - 1e-9), (1e-4, 2.0, 0.3), (300.0, 200.0, 0.61), (1.5, 1e5, 3e-5),
]  # fmt: skip
QUANTILES = [(0.7, 0.3), (4.5, 1e-12), (30.0, 0.9)]
BETA_QUANTILES = [(2.0, 3.5, 0.3), (0.7, 12.0, 0.95)]
FISHER_POINTS = [(3.0, 7.0, 0.5), (3.0, 7.0, 1e-12), (4.5, 20.0, 300.0)]
ORDERS = [(0.0, 0.4), (1.5, 2.2), (3.0, 11.0)]
POWERS = list(itertools.product([0.01, 1.2, 50.0], [-1.5, 0.0, 1e-9, 0.4]))
ELLIPTIC = [-1e4, -0.26, -0.24, 0.0, 1e-9, 0.24, 0.26, 0.9, 1 - 1e-9]
DEGREES = [-400.0, -45.0, 1e-3, 30.0, 100.0, 181.0]
COUNTS = [(0, 5, 0.3), (3, 10, 0.6), (4, 5, 1e-3)]
LINE_SHAPES = [
    (0.0, 1.0, 0.5), (0.7, 0.4, 1e-9), (3.0, 0.5, 2.0), (8.9, 1.0, 0.1), (9.1, 1.0, 0.1),
    (9.5, 1.0, 1e-18), (1e6, 2.0, 0.3), (0.5, 1e-7, 1.0),
]  # fmt: skip
AIRY = [-40.3, -2.0, 1e-9, 1.5, 30.0]
NODES = [(0, 0.3), (1, -0.4), (6, 1.0), (5, -1.0), (8, 0.45), (7, 2.5), (60, 0.31)]
SHAPED_NODES = [(0, 0.5, 0.3), (1, -0.3, 0.9), (4, 2.5, -0.9), (30, 1.2, 0.41)]

ANY, CHANCE = reals(2, 3), reals(2, 3, low=0.1, high=0.9)
POSITIVE, OTHER = positives(2, 3), positives(2, 3, seed=1)


class Reference(NamedTuple):
    function: Callable
    points: Sequence
    #: Ordinary operands, with which the table of operations checks back ends, vmap and jit.
    operands: Sequence = ()
    #: The positions of the arguments without a derivative.
    fixed: Sequence = ()


#: After a dot in a name comes the number of a result, or its real or imaginary part.
REFERENCES = {
    "erf": Reference(mp.erf, [-9.0, -1.0, 0.0, 1e-9, 0.5, 3.0, 9.0], [ANY]),
    "erfc": Reference(mp.erfc, [-5.0, 0.0, 0.5, 3.0, 25.0], [ANY]),
    "erfcx": Reference(
        lambda x: mp.exp(x * x) * mp.erfc(x), [-20.0, 0.0, 1.0, 4.6, 7.9, 8.1, 50.0, 1e8], [ANY]
    ),
    "erfinv": Reference(mp.erfinv, [-0.999, 0.0, 1e-9, 0.5, 1 - 1e-12], [CHANCE]),
    "erfcinv": Reference(inverse(mp.erfc, "erfcinv"), [1e-100, 0.3, 1.9], [CHANCE]),
    "ndtr": Reference(mp.ncdf, [-36.0, -5.0, 0.0, 1.0, 10.0], [ANY]),
    "log_ndtr": Reference(
        lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
        [-1e8, -300.0, -11.0, -1.0, 0.0, 2.0, 30.0],
        [ANY],
    ),
    "ndtri": Reference(inverse(mp.ncdf, "ndtri"), [1e-100, *CHANCES[1:]], [CHANCE]),
    "expit": Reference(mp.sigmoid, [*LINE, -600.0, 70.0], [ANY]),
    "logit": Reference(lambda p: mp.log(p / (1 - p)), [1e-100, *CHANCES[1:]], [CHANCE]),
    "log_expit": Reference(lambda x: -mp.log1p(mp.exp(-x)), [*LINE, -70.0, 600.0], [ANY]),
    "softplus": Reference(lambda x: mp.log1p(mp.exp(x)), [*LINE, -600.0, 70.0], [ANY]),
    "relu": Reference(lambda x: max(x, 0), [-2.0, 1e-9, 3.0], [ANY]),
    "gelu": Reference(lambda x: x * mp.ncdf(x), [*LINE[:-1], 9.0], [ANY]),
    "gamma": Reference(mp.gamma, GAMMAS, [POSITIVE]),
    "gammaln": Reference(lambda x: mp.log(abs(mp.gamma(x))), [*GAMMAS, 1e12], [POSITIVE]),
    "loggamma": Reference(mp.loggamma, HALF_LINE, [POSITIVE]),
    "gammasgn": Reference(lambda x: mp.sign(mp.gamma(x)), GAMMAS),
    "rgamma": Reference(mp.rgamma, [*GAMMAS, 0.0, -1.0, -4.0], [ANY]),
    "psi": Reference(mp.digamma, [*GAMMAS, 1e12], [POSITIVE]),
    "digamma": Reference(mp.digamma, [0.3, 4.0], [POSITIVE]),
    "polygamma": Reference(
        lambda n, x: mp.psi(int(n), x), [(0, 0.3), (1, 2.0), (2, -1.3), (5, 80.0)], fixed=[0]
    ),
    "zeta": Reference(mp.zeta, [(2.0, 0.3), (3.5, 20.0)], fixed=[0]),
    "beta": Reference(mp.beta, [(0.3, 2.0), (40.0, 3.0), (-1.5, 3.2)], [POSITIVE, OTHER]),
    "betaln": Reference(
        lambda a, b: mp.log(abs(mp.beta(a, b))),
        [(0.3, 2.0), (1.0, 1e-10), (1e12, 2.5), (300.0, 500.0), (-1.5, 3.2), (5.0, 2.4)],
        [POSITIVE, OTHER],
    ),
    "binom": Reference(
        mp.binomial,
        [(5.0, 2.0), (4.3, 1.1), (3.0, 5.0), (3.0, -2.0), (0.5, 3.0), (-2.5, 3.0), (1e9, 2.0)],
        [POSITIVE, OTHER],
    ),
    "poch": Reference(
        mp.rf, [(3.0, 2.0), (0.7, 1.6), (1e8, 0.5), (-2.5, 3.0), (0.0, 2.0)], [POSITIVE, OTHER]
    ),
    "gammainc": Reference(lower_gamma, GAMMA_POINTS, [POSITIVE, OTHER]),
    "gammaincc": Reference(
        upper_gamma, [*GAMMA_POINTS[:-3], (2.5, 600.0), (300.5, 400.0)], [POSITIVE, OTHER]
    ),
    "gammaincinv": Reference(
        inverse(lower_gamma, "gammaincinv"), QUANTILES, [POSITIVE + 1, CHANCE]
    ),
    "gammainccinv": Reference(inverse(upper_gamma, "gammainccinv"), QUANTILES),
    "betainc": Reference(lower_beta, BETA_POINTS, [POSITIVE, OTHER, CHANCE]),
    "betaincc": Reference(
        upper_beta, [*BETA_POINTS[:4], (2.5, 90.0, 0.99)], [POSITIVE, OTHER, CHANCE]
    ),
    "betaincinv": Reference(inverse(lower_beta, "betaincinv"), BETA_QUANTILES),
    "betainccinv": Reference(inverse(upper_beta, "betainccinv"), BETA_QUANTILES),
    "chdtr": Reference(
        lambda df, x: lower_gamma(df / 2, x / 2),
        [(3.0, 1e-9), (3.0, 2.0), (11.0, 30.0)],
        [POSITIVE, OTHER],
    ),
    "chdtrc": Reference(
        lambda df, x: upper_gamma(df / 2, x / 2), [(3.0, 2.0), (11.0, 900.0)], [POSITIVE, OTHER]
    ),
    "chdtri": Reference(inverse(lambda df, x: upper_gamma(df / 2, x / 2), "chdtri"), [(3.0, 0.05)]),
    "gdtr": Reference(lambda r, a, x: lower_gamma(a, r * x), [(0.5, 2.5, 3.0)]),
    "gdtrc": Reference(lambda r, a, x: upper_gamma(a, r * x), [(0.5, 2.5, 30.0)]),
    "fdtr": Reference(fisher, FISHER_POINTS),
    "fdtrc": Reference(
        lambda m, n, x: fisher(n, m, 1 / x), FISHER_POINTS, [POSITIVE, OTHER, CHANCE]
    ),
    "fdtri": Reference(inverse(fisher, "fdtri"), [(3.0, 7.0, 0.95)]),
    "stdtr": Reference(
        student,
        [(5.0, 0.7), (5.0, -3.0), (1.0, 0.0), (0.3, 1e-8), (4.0, -1e30), (60.0, 8.0), (1e4, -2.5)],
        [POSITIVE, ANY],
    ),
    "stdtrit": Reference(
        inverse(student, "stdtrit"),
        [(5.0, 0.975), (2.5, 1e-12), (40.0, 0.45)],
        [POSITIVE + 1, CHANCE],
    ),
    "pdtr": Reference(lambda k, m: upper_gamma(k + 1, m), [(0, 0.5), (4, 60.0)], fixed=[0]),
    "pdtrc": Reference(lambda k, m: lower_gamma(k + 1, m), [(0, 0.5), (40, 2.0)], fixed=[0]),
    "pdtri": Reference(inverse(lambda k, m: upper_gamma(k + 1, m), "pdtri"), [(3, 0.4)], fixed=[0]),
    "bdtr": Reference(lambda k, n, p: upper_beta(k + 1, n - k, p), COUNTS, fixed=[0, 1]),
    "bdtrc": Reference(lambda k, n, p: lower_beta(k + 1, n - k, p), COUNTS, fixed=[0, 1]),
    "nbdtr": Reference(lambda k, n, p: lower_beta(n, k + 1, p), COUNTS, fixed=[0, 1]),
    "nbdtrc": Reference(lambda k, n, p: upper_beta(n, k + 1, p), COUNTS, fixed=[0, 1]),
    "entr": Reference(lambda x: -x * mp.log(x), [1e-100, 0.3, 1.0, 1e9], [POSITIVE]),
    "rel_entr": Reference(lambda x, y: x * mp.log(x / y), PAIRS, [POSITIVE, OTHER]),
    "kl_div": Reference(lambda x, y: x * mp.log(x / y) - x + y, PAIRS[:-1], [POSITIVE, OTHER]),
    "xlogy": Reference(lambda x, y: x * mp.log(y), [*PAIRS, (0.0, 2.0)], [POSITIVE, OTHER]),
    "xlog1py": Reference(
        lambda x, y: x * mp.log1p(y), [*PAIRS, (0.0, 2.0), (2.0, 1e-18)], [POSITIVE, OTHER]
    ),
    "boxcox": Reference(box_cox, POWERS, [POSITIVE, ANY]),
    "boxcox1p": Reference(
        lambda x, power: box_cox(1 + x, power), [*POWERS, (1e-12, 2.0)], [POSITIVE, ANY]
    ),
    "inv_boxcox": Reference(inverse_box_cox, [(0.3, 0.0), (2.0, 1e-9), (2.0, 0.7), (0.4, -0.2)]),
    "inv_boxcox1p": Reference(
        lambda y, power: inverse_box_cox(y, power) - 1, [(0.3, 0.0), (2.0, 0.7)]
    ),
    "huber": Reference(
        lambda d, r: r * r / 2 if abs(r) < d else d * (abs(r) - d / 2),
        [(1.0, 0.0), (1.0, -0.5), (0.5, -3.0)],
        [POSITIVE, ANY],
    ),
    "pseudo_huber": Reference(
        lambda d, r: d * d * (mp.sqrt(1 + (r / d) ** 2) - 1),
        [(1.0, 0.0), (2.0, 1e-6), (1.0, 1.0), (0.5, -3.0), (1.0, 1e9)],
        [POSITIVE, ANY],
    ),
    "exprel": Reference(lambda x: mp.expm1(x) / x if x else 1, [*LINE, -1e6, 600.0], [ANY]),
    "sinc": Reference(mp.sincpi, [*LINE, 0.29, 1e6 + 0.25], [ANY]),
    "cbrt": Reference(lambda x: mp.sign(x) * mp.cbrt(abs(x)), [-8.0, 1e-30, 0.4, 1e30], [ANY]),
    "exp2": Reference(lambda x: 2**x, LINE, [ANY]),
    "exp10": Reference(lambda x: 10**x, LINE, [ANY]),
    "cosm1": Reference(lambda x: mp.cos(x) - 1, LINE, [ANY]),
    "sindg": Reference(lambda x: mp.sinpi(x / 180), [*DEGREES, 0.0, 180.0], [ANY]),
    "cosdg": Reference(lambda x: mp.cospi(x / 180), [*DEGREES, 90.0], [ANY]),
    "tandg": Reference(lambda x: mp.tan(mp.radians(x)), DEGREES, [ANY]),
    "cotdg": Reference(lambda x: mp.cot(mp.radians(x)), DEGREES),
    "radian": Reference(lambda d, m, s: mp.radians(d + m / 60 + s / 3600), [(10.0, 20.0, 30.0)]),
    "j0": Reference(mp.j0, WAVES, [ANY]),
    "j1": Reference(mp.j1, WAVES, [ANY]),
    "y0": Reference(functools.partial(mp.bessely, 0), [1e-3, 2.0], [POSITIVE]),
    "y1": Reference(functools.partial(mp.bessely, 1), [1e-3, 2.5], [POSITIVE]),
    "i0": Reference(functools.partial(mp.besseli, 0), [*WAVES, 600.0], [ANY]),
    "i1": Reference(functools.partial(mp.besseli, 1), [*WAVES, 600.0], [ANY]),
    "i0e": Reference(lambda x: mp.exp(-abs(x)) * mp.besseli(0, x), [*SCALED, -0.5, -100.0], [ANY]),
    "i1e": Reference(lambda x: mp.exp(-abs(x)) * mp.besseli(1, x), [*SCALED, -0.5, -100.0], [ANY]),
    "k0": Reference(functools.partial(mp.besselk, 0), [1e-8, 1.0, 600.0], [POSITIVE]),
    "k1": Reference(functools.partial(mp.besselk, 1), [1e-8, 1.0, 600.0], [POSITIVE]),
    "k0e": Reference(lambda x: mp.exp(x) * mp.besselk(0, x), [0.9, 24.0, 26.0, 1e9], [POSITIVE]),
    "k1e": Reference(lambda x: mp.exp(x) * mp.besselk(1, x), [0.9, 24.0, 26.0, 1e9], [POSITIVE]),
    "jv": Reference(mp.besselj, ORDERS, fixed=[0]),
    "iv": Reference(mp.besseli, ORDERS, fixed=[0]),
    "yv": Reference(mp.bessely, [(1.5, 2.2)], fixed=[0]),
    "kv": Reference(mp.besselk, [(1.5, 2.2)], fixed=[0]),
    "yn": Reference(mp.bessely, [(2, 2.2)], fixed=[0]),
    "exp1": Reference(mp.e1, [*HALF_LINE, 600.0], [POSITIVE]),
    "expi": Reference(mp.ei, [*HALF_LINE, -0.5, -40.0, 600.0], [POSITIVE]),
    "expn": Reference(lambda n, x: mp.expint(int(n), x), [(0, 0.5), (1, 2.0), (4, 0.3)], fixed=[0]),
    "ellipk": Reference(mp.ellipk, ELLIPTIC, [CHANCE]),
    "ellipe": Reference(mp.ellipe, ELLIPTIC, [CHANCE]),
    "ellipkm1": Reference(elliptic_complement, [1e-100, 0.3, 1.0, 5.0], [CHANCE]),
    "spence": Reference(
        lambda z: mp.re(mp.polylog(2, 1 - z)),
        [0.3, 0.74, 0.76, 1.0, 1 + 1e-9, 1.3, 90.0],
        [POSITIVE],
    ),
    "hyp1f1": Reference(mp.hyp1f1, [(1.5, 2.5, -3.0), (-1.0, 0.7, 2.0)], fixed=[0, 1]),
    "hyp0f1": Reference(mp.hyp0f1, [(1.5, -3.0), (0.7, 0.0), (2.0, 40.0)], fixed=[0]),
    "hyp2f1": Reference(
        mp.hyp2f1, [(0.5, 1.2, 2.3, 0.4), (-2, 3, 1.5, 2.0), (1, 2.5, 3, -9.0)], fixed=[0, 1, 2]
    ),
    "lambertw.real": Reference(mp.lambertw, [-5.0, -0.36, 0.0, 1e-9, 2.0, 1e100]),
    "lambertw.imag": Reference(lambda x: mp.lambertw(x).imag, [-5.0, -0.4]),
    "wofz.real": Reference(faddeeva, [-12.0, 0.0, 0.5, 6.3, 6.4]),
    "wofz.imag": Reference(lambda x: faddeeva(x).imag, [-12.0, 0.0, 0.5, 6.3, 6.4, 1e7]),
    "voigt_profile": Reference(voigt, LINE_SHAPES),
    "dawsn": Reference(lambda x: faddeeva(x).imag * mp.sqrt(mp.pi) / 2, [*LINE, 6.3, 6.4, 1e7]),
    "erfi": Reference(mp.erfi, [-9.0, 0.0, 1e-9, 0.5, 20.0]),
    "fresnel.0": Reference(mp.fresnels, [x for x in WAVES if x]),
    "fresnel.1": Reference(mp.fresnelc, WAVES),
    "sici.0": Reference(mp.si, WAVES),
    "sici.1": Reference(mp.ci, [*HALF_LINE, -2.0]),
    "airy.0": Reference(mp.airyai, AIRY),
    "airy.1": Reference(functools.partial(mp.airyai, derivative=1), AIRY),
    "airy.2": Reference(mp.airybi, AIRY),
    "airy.3": Reference(functools.partial(mp.airybi, derivative=1), AIRY),
    "kn": Reference(mp.besselk, [(2, 2.2)], fixed=[0]),
    "eval_legendre": Reference(mp.legendre, NODES, fixed=[0]),
    "eval_chebyt": Reference(mp.chebyt, NODES, fixed=[0]),
    "eval_chebyu": Reference(mp.chebyu, NODES, fixed=[0]),
    "eval_hermite": Reference(mp.hermite, NODES, fixed=[0]),
    "eval_hermitenorm": Reference(
        lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / 2 ** (n / 2), NODES, fixed=[0]
    ),
    "eval_laguerre": Reference(lambda n, x: mp.laguerre(n, 0, x), NODES, fixed=[0]),
    "eval_genlaguerre": Reference(mp.laguerre, SHAPED_NODES, fixed=[0]),
    "eval_gegenbauer": Reference(mp.gegenbauer, SHAPED_NODES, fixed=[0]),
    "eval_jacobi": Reference(mp.jacobi, [(n, a, -0.45, x) for n, a, x in SHAPED_NODES], fixed=[0]),
    "bdtri": Reference(
        lambda k, n, y: inverse(upper_beta, "betainccinv")(k + 1, n - k, y),
        COUNTS[:2],
        fixed=[0, 1],
    ),
    "nbdtri": Reference(
        lambda k, n, y: inverse(lower_beta, "betaincinv")(n, k + 1, y), COUNTS[:2], fixed=[0, 1]
    ),
}


def function(library, name):
    """What a name of `REFERENCES` stands for in `library`."""
    name, _, part = name.partition(".")
    whole = getattr(library, name)
    if part.isdigit():
        return lambda *args: whole(*args)[int(part)]
    return (lambda *args: getattr(whole(*args), part)) if part else whole


def columns(name):
    """The points as one vector for each argument."""
    points = REFERENCES[name].points
    return list(np.array(points, dtype=float).reshape(len(points), -1).T.copy())


def continuous(name):
    return [k for k in range(len(columns(name))) if k not in REFERENCES[name].fixed]


@functools.cache
def _shifted(name, point, shifts):
    moved = [x + shift * _step(x) for x, shift in zip(map(mp.mpf, point), shifts)]
    return mp.re(REFERENCES[name].function(*moved))


def _step(x):
    return (abs(mp.mpf(x)) or 1) * mp.mpf(10) ** -20


def derivative(name, *positions):
    """At each point, by central differences in 110 digits."""

    def at(point, shifts, remaining):
        if not remaining:
            return _shifted(name, point, shifts)
        k, *rest = remaining
        ahead, behind = (
            at(point, (*shifts[:k], shifts[k] + move, *shifts[k + 1 :]), rest) for move in (1, -1)
        )
        return (ahead - behind) / (2 * _step(point[k]))

    points = zip(*(column.tolist() for column in columns(name)))
    return np.array([float(at(point, (0,) * len(point), positions)) for point in points])
