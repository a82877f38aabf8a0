"""Each special function in mpmath, with points that cover its branches and its tails."""

import functools
import itertools

import mpmath
import numpy as np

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

#: The name, the function, its points, and the positions of arguments without a derivative. After a
#: dot comes the number of a result, or its real or imaginary part.
REFERENCES = {
    "erf": (mp.erf, [-9.0, -1.0, 0.0, 1e-9, 0.5, 3.0, 9.0]),
    "erfc": (mp.erfc, [-5.0, 0.0, 0.5, 3.0, 25.0]),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [-20.0, 0.0, 1.0, 4.6, 7.9, 8.1, 50.0, 1e8]),
    "erfinv": (mp.erfinv, [-0.999, 0.0, 1e-9, 0.5, 1 - 1e-12]),
    "erfcinv": (inverse(mp.erfc, "erfcinv"), [1e-100, 0.3, 1.9]),
    "ndtr": (mp.ncdf, [-36.0, -5.0, 0.0, 1.0, 10.0]),
    "log_ndtr": (
        lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
        [-1e8, -300.0, -11.0, -1.0, 0.0, 2.0, 30.0],
    ),
    "ndtri": (inverse(mp.ncdf, "ndtri"), [1e-100, *CHANCES[1:]]),
    "expit": (mp.sigmoid, [*LINE, -600.0, 70.0]),
    "logit": (lambda p: mp.log(p / (1 - p)), [1e-100, *CHANCES[1:]]),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), [*LINE, -70.0, 600.0]),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), [*LINE, -600.0, 70.0]),
    "relu": (lambda x: max(x, 0), [-2.0, 1e-9, 3.0]),
    "gelu": (lambda x: x * mp.ncdf(x), [*LINE[:-1], 9.0]),
    "gamma": (mp.gamma, GAMMAS),
    "gammaln": (lambda x: mp.log(abs(mp.gamma(x))), [*GAMMAS, 1e12]),
    "loggamma": (mp.loggamma, HALF_LINE),
    "gammasgn": (lambda x: mp.sign(mp.gamma(x)), GAMMAS),
    "rgamma": (mp.rgamma, [*GAMMAS, 0.0, -1.0, -4.0]),
    "psi": (mp.digamma, [*GAMMAS, 1e12]),
    "digamma": (mp.digamma, [0.3, 4.0]),
    "polygamma": (lambda n, x: mp.psi(int(n), x), [(0, 0.3), (1, 2.0), (2, -1.3), (5, 80.0)], 0),
    "zeta": (mp.zeta, [(2.0, 0.3), (3.5, 20.0)], 0),
    "beta": (mp.beta, [(0.3, 2.0), (40.0, 3.0), (-1.5, 3.2)]),
    "betaln": (
        lambda a, b: mp.log(abs(mp.beta(a, b))),
        [(0.3, 2.0), (1.0, 1e-10), (1e12, 2.5), (300.0, 500.0), (-1.5, 3.2), (5.0, 2.4)],
    ),
    "binom": (
        mp.binomial,
        [(5.0, 2.0), (4.3, 1.1), (3.0, 5.0), (3.0, -2.0), (0.5, 3.0), (-2.5, 3.0), (1e9, 2.0)],
    ),
    "poch": (mp.rf, [(3.0, 2.0), (0.7, 1.6), (1e8, 0.5), (-2.5, 3.0), (0.0, 2.0)]),
    "gammainc": (lower_gamma, GAMMA_POINTS),
    "gammaincc": (upper_gamma, [*GAMMA_POINTS[:-3], (2.5, 600.0), (300.5, 400.0)]),
    "gammaincinv": (inverse(lower_gamma, "gammaincinv"), QUANTILES),
    "gammainccinv": (inverse(upper_gamma, "gammainccinv"), QUANTILES),
    "betainc": (lower_beta, BETA_POINTS),
    "betaincc": (upper_beta, [*BETA_POINTS[:4], (2.5, 90.0, 0.99)]),
    "betaincinv": (inverse(lower_beta, "betaincinv"), BETA_QUANTILES),
    "betainccinv": (inverse(upper_beta, "betainccinv"), BETA_QUANTILES),
    "chdtr": (lambda df, x: lower_gamma(df / 2, x / 2), [(3.0, 1e-9), (3.0, 2.0), (11.0, 30.0)]),
    "chdtrc": (lambda df, x: upper_gamma(df / 2, x / 2), [(3.0, 2.0), (11.0, 900.0)]),
    "chdtri": (inverse(lambda df, x: upper_gamma(df / 2, x / 2), "chdtri"), [(3.0, 0.05)]),
    "gdtr": (lambda r, a, x: lower_gamma(a, r * x), [(0.5, 2.5, 3.0)]),
    "gdtrc": (lambda r, a, x: upper_gamma(a, r * x), [(0.5, 2.5, 30.0)]),
    "fdtr": (fisher, FISHER_POINTS),
    "fdtrc": (lambda m, n, x: fisher(n, m, 1 / x), FISHER_POINTS),
    "fdtri": (inverse(fisher, "fdtri"), [(3.0, 7.0, 0.95)]),
    "stdtr": (
        student,
        [(5.0, 0.7), (5.0, -3.0), (1.0, 0.0), (0.3, 1e-8), (4.0, -1e30), (60.0, 8.0), (1e4, -2.5)],
    ),
    "stdtrit": (inverse(student, "stdtrit"), [(5.0, 0.975), (2.5, 1e-12), (40.0, 0.45)]),
    "pdtr": (lambda k, m: upper_gamma(k + 1, m), [(0, 0.5), (4, 60.0)], 0),
    "pdtrc": (lambda k, m: lower_gamma(k + 1, m), [(0, 0.5), (40, 2.0)], 0),
    "pdtri": (inverse(lambda k, m: upper_gamma(k + 1, m), "pdtri"), [(3, 0.4)], 0),
    "bdtr": (lambda k, n, p: upper_beta(k + 1, n - k, p), COUNTS, 0, 1),
    "bdtrc": (lambda k, n, p: lower_beta(k + 1, n - k, p), COUNTS, 0, 1),
    "nbdtr": (lambda k, n, p: lower_beta(n, k + 1, p), COUNTS, 0, 1),
    "nbdtrc": (lambda k, n, p: upper_beta(n, k + 1, p), COUNTS, 0, 1),
    "entr": (lambda x: -x * mp.log(x), [1e-100, 0.3, 1.0, 1e9]),
    "rel_entr": (lambda x, y: x * mp.log(x / y), PAIRS),
    "kl_div": (lambda x, y: x * mp.log(x / y) - x + y, PAIRS[:-1]),
    "xlogy": (lambda x, y: x * mp.log(y), [*PAIRS, (0.0, 2.0)]),
    "xlog1py": (lambda x, y: x * mp.log1p(y), [*PAIRS, (0.0, 2.0), (2.0, 1e-18)]),
    "boxcox": (box_cox, POWERS),
    "boxcox1p": (lambda x, power: box_cox(1 + x, power), [*POWERS, (1e-12, 2.0)]),
    "inv_boxcox": (inverse_box_cox, [(0.3, 0.0), (2.0, 1e-9), (2.0, 0.7), (0.4, -0.2)]),
    "inv_boxcox1p": (lambda y, power: inverse_box_cox(y, power) - 1, [(0.3, 0.0), (2.0, 0.7)]),
    "huber": (
        lambda d, r: r * r / 2 if abs(r) < d else d * (abs(r) - d / 2),
        [(1.0, 0.0), (1.0, -0.5), (0.5, -3.0)],
    ),
    "pseudo_huber": (
        lambda d, r: d * d * (mp.sqrt(1 + (r / d) ** 2) - 1),
        [(1.0, 0.0), (2.0, 1e-6), (1.0, 1.0), (0.5, -3.0), (1.0, 1e9)],
    ),
    "exprel": (lambda x: mp.expm1(x) / x if x else 1, [*LINE, -1e6, 600.0]),
    "sinc": (mp.sincpi, [*LINE, 0.29, 1e6 + 0.25]),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), [-8.0, 1e-30, 0.4, 1e30]),
    "exp2": (lambda x: 2**x, LINE),
    "exp10": (lambda x: 10**x, LINE),
    "cosm1": (lambda x: mp.cos(x) - 1, LINE),
    "sindg": (lambda x: mp.sinpi(x / 180), [*DEGREES, 0.0, 180.0]),
    "cosdg": (lambda x: mp.cospi(x / 180), [*DEGREES, 90.0]),
    "tandg": (lambda x: mp.tan(mp.radians(x)), DEGREES),
    "cotdg": (lambda x: mp.cot(mp.radians(x)), DEGREES),
    "radian": (lambda d, m, s: mp.radians(d + m / 60 + s / 3600), [(10.0, 20.0, 30.0)]),
    "j0": (mp.j0, WAVES),
    "j1": (mp.j1, WAVES),
    "y0": (functools.partial(mp.bessely, 0), [1e-3, 2.0]),
    "y1": (functools.partial(mp.bessely, 1), [1e-3, 2.5]),
    "i0": (functools.partial(mp.besseli, 0), [*WAVES, 600.0]),
    "i1": (functools.partial(mp.besseli, 1), [*WAVES, 600.0]),
    "i0e": (lambda x: mp.exp(-abs(x)) * mp.besseli(0, x), [*SCALED, -0.5, -100.0]),
    "i1e": (lambda x: mp.exp(-abs(x)) * mp.besseli(1, x), [*SCALED, -0.5, -100.0]),
    "k0": (functools.partial(mp.besselk, 0), [1e-8, 1.0, 600.0]),
    "k1": (functools.partial(mp.besselk, 1), [1e-8, 1.0, 600.0]),
    "k0e": (lambda x: mp.exp(x) * mp.besselk(0, x), [0.9, 24.0, 26.0, 1e9]),
    "k1e": (lambda x: mp.exp(x) * mp.besselk(1, x), [0.9, 24.0, 26.0, 1e9]),
    "jv": (mp.besselj, ORDERS, 0),
    "iv": (mp.besseli, ORDERS, 0),
    "yv": (mp.bessely, [(1.5, 2.2)], 0),
    "kv": (mp.besselk, [(1.5, 2.2)], 0),
    "yn": (mp.bessely, [(2, 2.2)], 0),
    "exp1": (mp.e1, [*HALF_LINE, 600.0]),
    "expi": (mp.ei, [*HALF_LINE, -0.5, -40.0, 600.0]),
    "expn": (lambda n, x: mp.expint(int(n), x), [(0, 0.5), (1, 2.0), (4, 0.3)], 0),
    "ellipk": (mp.ellipk, ELLIPTIC),
    "ellipe": (mp.ellipe, ELLIPTIC),
    "ellipkm1": (elliptic_complement, [1e-100, 0.3, 1.0, 5.0]),
    "spence": (lambda z: mp.re(mp.polylog(2, 1 - z)), [0.3, 0.74, 0.76, 1.0, 1 + 1e-9, 1.3, 90.0]),
    "hyp1f1": (mp.hyp1f1, [(1.5, 2.5, -3.0), (-1.0, 0.7, 2.0)], 0, 1),
    "hyp0f1": (mp.hyp0f1, [(1.5, -3.0), (0.7, 0.0), (2.0, 40.0)], 0),
    "hyp2f1": (mp.hyp2f1, [(0.5, 1.2, 2.3, 0.4), (-2, 3, 1.5, 2.0), (1, 2.5, 3, -9.0)], 0, 1, 2),
    "lambertw.real": (mp.lambertw, [-5.0, -0.36, 0.0, 1e-9, 2.0, 1e100]),
    "lambertw.imag": (lambda x: mp.lambertw(x).imag, [-5.0, -0.4]),
    "wofz.real": (faddeeva, [-12.0, 0.0, 0.5, 6.3, 6.4]),
    "wofz.imag": (lambda x: faddeeva(x).imag, [-12.0, 0.0, 0.5, 6.3, 6.4, 1e7]),
    "voigt_profile": (voigt, LINE_SHAPES),
    "dawsn": (lambda x: faddeeva(x).imag * mp.sqrt(mp.pi) / 2, [*LINE, 6.3, 6.4, 1e7]),
    "erfi": (mp.erfi, [-9.0, 0.0, 1e-9, 0.5, 20.0]),
    "fresnel.0": (mp.fresnels, [x for x in WAVES if x]),
    "fresnel.1": (mp.fresnelc, WAVES),
    "sici.0": (mp.si, WAVES),
    "sici.1": (mp.ci, [*HALF_LINE, -2.0]),
    "airy.0": (mp.airyai, AIRY),
    "airy.1": (functools.partial(mp.airyai, derivative=1), AIRY),
    "airy.2": (mp.airybi, AIRY),
    "airy.3": (functools.partial(mp.airybi, derivative=1), AIRY),
    "kn": (mp.besselk, [(2, 2.2)], 0),
    "eval_legendre": (mp.legendre, NODES, 0),
    "eval_chebyt": (mp.chebyt, NODES, 0),
    "eval_chebyu": (mp.chebyu, NODES, 0),
    "eval_hermite": (mp.hermite, NODES, 0),
    "eval_hermitenorm": (lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / 2 ** (n / 2), NODES, 0),
    "eval_laguerre": (lambda n, x: mp.laguerre(n, 0, x), NODES, 0),
    "eval_genlaguerre": (mp.laguerre, SHAPED_NODES, 0),
    "eval_gegenbauer": (mp.gegenbauer, SHAPED_NODES, 0),
    "eval_jacobi": (mp.jacobi, [(n, a, -0.45, x) for n, a, x in SHAPED_NODES], 0),
}
REFERENCES["bdtri"] = (
    lambda k, n, y: inverse(upper_beta, "betainccinv")(k + 1, n - k, y), COUNTS[:2], 0, 1
)  # fmt: skip
REFERENCES["nbdtri"] = (
    lambda k, n, y: inverse(lower_beta, "betaincinv")(n, k + 1, y), COUNTS[:2], 0, 1
)  # fmt: skip


def function(library, name):
    """What a name of `REFERENCES` stands for in `library`."""
    name, _, part = name.partition(".")
    whole = getattr(library, name)
    if part.isdigit():
        return lambda *args: whole(*args)[int(part)]
    return (lambda *args: getattr(whole(*args), part)) if part else whole


def columns(name):
    """The points as one vector for each argument."""
    points = REFERENCES[name][1]
    return list(np.array(points, dtype=float).reshape(len(points), -1).T.copy())


def continuous(name):
    return [k for k in range(len(columns(name))) if k not in REFERENCES[name][2:]]


@functools.cache
def _shifted(name, point, shifts):
    moved = [x + shift * _step(x) for x, shift in zip(map(mp.mpf, point), shifts)]
    return mp.re(REFERENCES[name][0](*moved))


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
