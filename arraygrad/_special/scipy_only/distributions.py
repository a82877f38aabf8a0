"""Distribution functions and quantiles. ``scipy.stats`` calls those with an underscore."""

import math

from arraygrad._core.primitive import Function
from arraygrad._core.value import Value
from arraygrad._ops import elementwise as ew
from arraygrad._ops import trigonometric
from arraygrad._ops.elementwise import exp, sqrt
from arraygrad._ops.kinds import NO_DERIVATIVE, Elementwise
from arraygrad._ops.special import counts
from arraygrad._ops.special.distributions import (
    beta_density,
    betainc,
    betaincc,
    betaincinv,
    gammainc,
    gammaincc,
    gammaincinv,
    stdtr,
)
from arraygrad._ops.special.elementary import box_cox
from arraygrad._ops.special.error import erf, log_ndtr, ndtr, ndtri
from arraygrad._special.scipy_only.declaration import DIFFERENCES, like, root_of, with_slopes


def _bell(x: Value) -> Value:
    return exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


# The parameters at which a distribution function has a given value

root_of("ndtri_exp", lambda x, y: log_ndtr(x) - y)
root_of("chdtriv", lambda df, p, x: gammainc(0.5 * df, 0.5 * x) - p)
root_of("gdtrib", lambda shape, rate, p, x: gammainc(shape, rate * x) - p)
root_of("btdtria", lambda a, p, b, x: betainc(a, b, x) - p)
root_of("btdtrib", lambda b, a, p, x: betainc(a, b, x) - p)
root_of("pdtrik", lambda k, p, mean: gammaincc(k + 1, mean) - p)
root_of("stdtridf", lambda df, p, t: stdtr(df, t) - p)
root_of("bdtrik", lambda k, y, n, p: betaincc(k + 1, n - k, p) - y)
root_of("bdtrin", lambda n, k, y, p: betaincc(k + 1, n - k, p) - y)
root_of("nbdtrik", lambda k, y, n, p: betainc(n, k + 1, p) - y)
root_of("nbdtrin", lambda n, k, y, p: betainc(n, k + 1, p) - y)
like("gdtria", lambda p, shape, x: gammaincinv(shape, p) / x)
like("gdtrix", lambda rate, shape, p: gammaincinv(shape, p) / rate)
like("nrdtrimn", lambda p, std, x: x - std * ndtri(p))
like("nrdtrisd", lambda mean, p, x: (x - mean) / ndtri(p))

# Beta, binomial and negative binomial. Quantiles that are counts have slope 0.

like("_beta_pdf", lambda x, a, b: beta_density(a, b, x))
like("_beta_ppf", lambda p, a, b: betaincinv(a, b, p))
like("_binom_pmf", lambda k, n, p: beta_density(k + 1, n - k + 1, p) / (n + 1))
like("_binom_cdf", counts.bdtr)
like("_binom_sf", counts.bdtrc)
like("_nbinom_pmf", lambda k, n, p: p / (n + k) * beta_density(n, k + 1, p))
like("_nbinom_cdf", lambda k, n, p: betainc(n, k + 1, p))
like("_nbinom_sf", lambda k, n, p: betaincc(n, k + 1, p))
like("_nbinom_mean", lambda n, p: n * (1 - p) / p)
like("_nbinom_variance", lambda n, p: n * (1 - p) / (p * p))
like("_nbinom_skewness", lambda n, p: (2 - p) / sqrt(n * (1 - p)))
like("_nbinom_kurtosis_excess", lambda n, p: (6 + p * p / (1 - p)) / n)
for _name in "_binom_ppf", "_binom_isf", "_nbinom_ppf", "_nbinom_isf":
    with_slopes(_name, None, None, None)
with_slopes("_gen_harmonic", NO_DERIVATIVE, DIFFERENCES)
with_slopes("_normalized_gen_harmonic", None, None, NO_DERIVATIVE, DIFFERENCES)

# Families with a location and a scale


def _located(name: str, density: Function, *in_shape: Function, tails: str = "cdf sf") -> None:
    """`density` and the slopes of the lower tail `in_shape` are those of the standard form."""

    def standard(function: Function, factor: Function) -> Function:
        return lambda out, x, loc, scale, *shape: (
            factor((x - loc) / scale, scale) * function((x - loc) / scale, *shape)
        )

    for tail, sign in zip(tails.split(), (1.0, -1.0)):
        with_slopes(
            f"_{name}_{tail}",
            standard(density, lambda z, scale, sign=sign: sign / scale),
            standard(density, lambda z, scale, sign=sign: -sign / scale),
            standard(density, lambda z, scale, sign=sign: -sign * z / scale),
            *(standard(slope, lambda z, scale, sign=sign: sign) for slope in in_shape),
        )

    def over_density(function: Function) -> Function:
        return lambda x, p, loc, scale, *shape: (
            scale * function((x - loc) / scale, *shape) / density((x - loc) / scale, *shape)
        )

    for quantile, sign in ("ppf", 1.0), ("isf", -1.0):
        with_slopes(
            f"_{name}_{quantile}",
            over_density(lambda *at, sign=sign: sign),
            lambda *at: 1.0,
            lambda x, p, loc, scale, *shape: (x - loc) / scale,
            *(over_density(lambda *at, slope=slope: -slope(*at)) for slope in in_shape),
        )


def _owens_slope(h: Value, a: Value) -> Value:
    return exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a))


with_slopes(
    "owens_t",
    lambda out, h, a: -0.5 * _bell(h) * erf(a * h / math.sqrt(2)),
    lambda out, h, a: _owens_slope(h, a),
)
_landau_pdf = with_slopes("_landau_pdf", DIFFERENCES, NO_DERIVATIVE, NO_DERIVATIVE)
_located("cauchy", lambda z: 1 / (math.pi * (1 + z * z)), tails="")
_located("landau", lambda z: _landau_pdf(z, 0.0, 1.0))
_located(
    "skewnorm",
    lambda z, a: 2 * _bell(z) * ndtr(a * z),
    lambda z, a: -2 * _owens_slope(z, a),
    tails="cdf",
)
_cosine_cdf = with_slopes(
    "_cosine_cdf", lambda out, x: ew.square(trigonometric.cos(0.5 * x)) / math.pi
)
root_of("_cosine_invcdf", lambda x, p: _cosine_cdf(x) - p)


def _inverse_gaussian_cdf(x: Value, mean: Value, shape: Value) -> Value:
    root = sqrt(shape / x)
    return ndtr(root * (x / mean - 1)) + exp(2 * shape / mean + log_ndtr(-root * (x / mean + 1)))


def _tukey_quantile(p: Value, power: Value) -> Value:
    return box_cox(p, ew.log(p), power) - box_cox(1 - p, ew.log1p(-p), power)


root_of("_invgauss_ppf", lambda x, p, mean, shape: _inverse_gaussian_cdf(x, mean, shape) - p)
root_of("_invgauss_isf", lambda x, p, mean, shape: _inverse_gaussian_cdf(x, mean, shape) + p)
root_of("tklmbda", lambda p, x, power: _tukey_quantile(p, power) - x)

# Noncentral distributions, which are mixtures with Poisson weights

_ncx2_pdf: Elementwise = with_slopes(
    "_ncx2_pdf",
    lambda out, x, df, nc: 0.5 * ((df - 2 - x) * out + nc * _ncx2_pdf(x, df + 2, nc)) / x,
    DIFFERENCES,
    lambda out, x, df, nc: 0.5 * (_ncx2_pdf(x, df + 2, nc) - out),
)


def _ncx2_tail(name: str, sign: float) -> Elementwise:
    return with_slopes(
        name,
        lambda out, x, df, nc: sign * _ncx2_pdf(x, df, nc),
        DIFFERENCES,
        lambda out, x, df, nc: -sign * _ncx2_pdf(x, df + 2, nc),
    )


_chndtr, _ncx2_sf = _ncx2_tail("chndtr", 1.0), _ncx2_tail("_ncx2_sf", -1.0)
root_of("chndtrix", lambda x, p, df, nc: _chndtr(x, df, nc) - p)
root_of("chndtridf", lambda df, x, p, nc: _chndtr(x, df, nc) - p)
root_of("chndtrinc", lambda nc, x, df, p: _chndtr(x, df, nc) - p)
root_of("_ncx2_isf", lambda x, p, df, nc: _ncx2_sf(x, df, nc) - p)

_ncf_pdf = with_slopes("_ncf_pdf", *[DIFFERENCES] * 4)
_ncfdtr = with_slopes("ncfdtr", *[DIFFERENCES] * 3, lambda out, *at: _ncf_pdf(at[3], *at[:3]))
_ncf_sf = with_slopes("_ncf_sf", lambda out, *at: -_ncf_pdf(*at), *[DIFFERENCES] * 3)
root_of("ncfdtri", lambda x, dfn, dfd, nc, p: _ncfdtr(dfn, dfd, nc, x) - p)
root_of("_ncf_isf", lambda x, p, dfn, dfd, nc: _ncf_sf(x, dfn, dfd, nc) - p)

_nct_pdf = with_slopes("_nct_pdf", *[DIFFERENCES] * 3)
_nctdtr = with_slopes("nctdtr", *[DIFFERENCES] * 2, lambda out, df, nc, t: _nct_pdf(t, df, nc))
_nct_sf = with_slopes("_nct_sf", lambda out, *at: -_nct_pdf(*at), *[DIFFERENCES] * 2)
root_of("nctdtrit", lambda t, df, nc, p: _nctdtr(df, nc, t) - p)
root_of("_nct_isf", lambda t, p, df, nc: _nct_sf(t, df, nc) - p)
for _moment in "mean", "variance", "skewness", "kurtosis_excess":
    with_slopes(f"_ncf_{_moment}", *[DIFFERENCES] * 3)
    with_slopes(f"_nct_{_moment}", *[DIFFERENCES] * 2)

# Kolmogorov's and Smirnov's statistics

_kolmogp = with_slopes("_kolmogp", DIFFERENCES)
_smirnovp = with_slopes("_smirnovp", NO_DERIVATIVE, DIFFERENCES)
for _tail, _inverse, _sign in ("kolmogorov", "kolmogi", 1.0), ("_kolmogc", "_kolmogci", -1.0):
    with_slopes(_tail, lambda out, x, sign=_sign: sign * _kolmogp(x))
    with_slopes(_inverse, lambda x, p, sign=_sign: sign / _kolmogp(x))
for _tail, _inverse, _sign in ("smirnov", "smirnovi", 1.0), ("_smirnovc", "_smirnovci", -1.0):
    with_slopes(_tail, NO_DERIVATIVE, lambda out, n, x, sign=_sign: sign * _smirnovp(n, x))
    with_slopes(_inverse, NO_DERIVATIVE, lambda x, n, p, sign=_sign: sign / _smirnovp(n, x))
