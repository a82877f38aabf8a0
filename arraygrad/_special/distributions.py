"""Distribution functions and their inverses."""

# mypy: no-implicit-reexport
from arraygrad._array.array import Array, ArrayLike
from arraygrad._ops.special import counts
from arraygrad._ops.special import distributions as ops
from arraygrad._special.calling import real_function
from arraygrad._special.models import modelled

_fdtr, _fdtrc = modelled("fdtr", ops.fdtr), modelled("fdtrc", ops.fdtrc)
_pdtri = modelled("pdtri", counts.pdtri)
_bdtr, _bdtrc = modelled("bdtr", counts.bdtr), modelled("bdtrc", counts.bdtrc)
_nbdtr, _nbdtrc = modelled("nbdtr", counts.nbdtr), modelled("nbdtrc", counts.nbdtrc)
_bdtri, _nbdtri = modelled("bdtri", counts.bdtri), modelled("nbdtri", counts.nbdtri)


def gammainc(a: ArrayLike, x: ArrayLike, /) -> Array:
    """The regularised lower incomplete gamma function.

    >>> xp.special.gammainc(2.0, 1.0)
    Array(0.26424112, dtype=float64)
    """
    return real_function(ops.gammainc, a, x)


def gammaincc(a: ArrayLike, x: ArrayLike, /) -> Array:
    """``1 - gammainc(a, x)``, accurate in the tail.

    >>> xp.special.gammaincc(2.0, 1.0)
    Array(0.73575888, dtype=float64)
    """
    return real_function(ops.gammaincc, a, x)


def gammaincinv(a: ArrayLike, p: ArrayLike, /) -> Array:
    """The inverse of `gammainc` in its second argument.

    >>> xp.special.gammaincinv(2.0, 0.5)
    Array(1.67834699, dtype=float64)
    """
    return real_function(ops.gammaincinv, a, p)


def gammainccinv(a: ArrayLike, p: ArrayLike, /) -> Array:
    """The inverse of `gammaincc` in its second argument.

    >>> xp.special.gammainccinv(2.0, 0.5)
    Array(1.67834699, dtype=float64)
    """
    return real_function(ops.gammainccinv, a, p)


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /) -> Array:
    """The regularised incomplete beta function.

    >>> xp.special.betainc(2.0, 3.0, 0.5)
    Array(0.6875, dtype=float64)
    """
    return real_function(ops.betainc, a, b, x)


def betaincc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /) -> Array:
    """``1 - betainc(a, b, x)``, accurate in the tail.

    >>> xp.special.betaincc(2.0, 3.0, 0.5)
    Array(0.3125, dtype=float64)
    """
    return real_function(ops.betaincc, a, b, x)


def betaincinv(a: ArrayLike, b: ArrayLike, p: ArrayLike, /) -> Array:
    """The inverse of `betainc` in its third argument.

    >>> xp.special.betaincinv(2.0, 3.0, 0.5)
    Array(0.38572757, dtype=float64)
    """
    return real_function(ops.betaincinv, a, b, p)


def betainccinv(a: ArrayLike, b: ArrayLike, p: ArrayLike, /) -> Array:
    """The inverse of `betaincc` in its third argument.

    >>> xp.special.betainccinv(2.0, 3.0, 0.5)
    Array(0.38572757, dtype=float64)
    """
    return real_function(ops.betainccinv, a, b, p)


def chdtr(df: ArrayLike, x: ArrayLike, /) -> Array:
    """The distribution function of chi-squared.

    >>> xp.special.chdtr(3.0, 2.0)
    Array(0.4275933, dtype=float64)
    """
    return real_function(lambda df, x: ops.gammainc(0.5 * df, 0.5 * x), df, x)


def chdtrc(df: ArrayLike, x: ArrayLike, /) -> Array:
    """The survival function of chi-squared.

    >>> xp.special.chdtrc(3.0, 2.0)
    Array(0.5724067, dtype=float64)
    """
    return real_function(lambda df, x: ops.gammaincc(0.5 * df, 0.5 * x), df, x)


def chdtri(df: ArrayLike, p: ArrayLike, /) -> Array:
    """The inverse of `chdtrc` in its second argument.

    >>> xp.special.chdtri(3.0, 0.05)
    Array(7.8147279, dtype=float64)
    """
    return real_function(lambda df, p: 2 * ops.gammainccinv(0.5 * df, p), df, p)


def gdtr(rate: ArrayLike, shape: ArrayLike, x: ArrayLike, /) -> Array:
    """The distribution function of the gamma distribution.

    >>> xp.special.gdtr(1.0, 2.0, 3.0)
    Array(0.80085173, dtype=float64)
    """
    return real_function(
        lambda rate, shape, x: ops.gammainc(shape, ops.in_units_of(rate, x)), rate, shape, x
    )


def gdtrc(rate: ArrayLike, shape: ArrayLike, x: ArrayLike, /) -> Array:
    """The survival function of the gamma distribution.

    >>> xp.special.gdtrc(1.0, 2.0, 3.0)
    Array(0.19914827, dtype=float64)
    """
    return real_function(
        lambda rate, shape, x: ops.gammaincc(shape, ops.in_units_of(rate, x)), rate, shape, x
    )


def fdtr(dfn: ArrayLike, dfd: ArrayLike, x: ArrayLike, /) -> Array:
    """The distribution function of Fisher's F.

    >>> xp.special.fdtr(3.0, 7.0, 2.0)
    Array(0.79730636, dtype=float64)
    """
    return real_function(_fdtr, dfn, dfd, x)


def fdtrc(dfn: ArrayLike, dfd: ArrayLike, x: ArrayLike, /) -> Array:
    """The survival function of Fisher's F.

    >>> xp.special.fdtrc(3.0, 7.0, 2.0)
    Array(0.20269364, dtype=float64)
    """
    return real_function(_fdtrc, dfn, dfd, x)


def fdtri(dfn: ArrayLike, dfd: ArrayLike, p: ArrayLike, /) -> Array:
    """The quantile of Fisher's F.

    >>> xp.special.fdtri(3.0, 7.0, 0.95)
    Array(4.3468314, dtype=float64)
    """
    return real_function(ops.fdtri, dfn, dfd, p)


def stdtr(df: ArrayLike, t: ArrayLike, /) -> Array:
    """The distribution function of Student's t.

    >>> xp.special.stdtr(1.0, 1.0)
    Array(0.75, dtype=float64)
    """
    return real_function(ops.stdtr, df, t)


def stdtrit(df: ArrayLike, p: ArrayLike, /) -> Array:
    """The quantile of Student's t.

    >>> xp.special.stdtrit(5.0, 0.975)
    Array(2.57058184, dtype=float64)
    """
    return real_function(ops.stdtrit, df, p)


def pdtr(k: ArrayLike, mean: ArrayLike, /) -> Array:
    """The probability of at most `k` Poisson events.

    >>> xp.special.pdtr(2, 1.5)
    Array(0.80884683, dtype=float64)
    """
    return real_function(counts.pdtr, k, mean)


def pdtrc(k: ArrayLike, mean: ArrayLike, /) -> Array:
    """The probability of more than `k` Poisson events.

    >>> xp.special.pdtrc(2, 1.5)
    Array(0.19115317, dtype=float64)
    """
    return real_function(counts.pdtrc, k, mean)


def pdtri(k: ArrayLike, p: ArrayLike, /) -> Array:
    """The mean for which `pdtr` is `p`.

    >>> xp.special.pdtri(2, 0.5)
    Array(2.67406031, dtype=float64)
    """
    return real_function(_pdtri, k, p)


def bdtr(k: ArrayLike, n: ArrayLike, p: ArrayLike, /) -> Array:
    """The probability of at most `k` successes in `n` trials.

    >>> xp.special.bdtr(1, 3, 0.5)
    Array(0.5, dtype=float64)
    """
    return real_function(_bdtr, k, n, p)


def bdtrc(k: ArrayLike, n: ArrayLike, p: ArrayLike, /) -> Array:
    """The probability of more than `k` successes in `n` trials.

    >>> xp.special.bdtrc(0, 3, 0.5)
    Array(0.875, dtype=float64)
    """
    return real_function(_bdtrc, k, n, p)


def bdtri(k: ArrayLike, n: ArrayLike, y: ArrayLike, /) -> Array:
    """The chance of success for which `bdtr` is `y`.

    >>> xp.special.bdtri(1, 3, 0.5)
    Array(0.5, dtype=float64)
    """
    return real_function(_bdtri, k, n, y)


def nbdtr(k: ArrayLike, n: ArrayLike, p: ArrayLike, /) -> Array:
    """The probability of at most `k` failures before the `n`-th success.

    >>> xp.special.nbdtr(1, 3, 0.5)
    Array(0.3125, dtype=float64)
    """
    return real_function(_nbdtr, k, n, p)


def nbdtrc(k: ArrayLike, n: ArrayLike, p: ArrayLike, /) -> Array:
    """The probability of more than `k` failures before the `n`-th success.

    >>> xp.special.nbdtrc(1, 3, 0.5)
    Array(0.6875, dtype=float64)
    """
    return real_function(_nbdtrc, k, n, p)


def nbdtri(k: ArrayLike, n: ArrayLike, y: ArrayLike, /) -> Array:
    """The chance of success for which `nbdtr` is `y`.

    >>> xp.special.nbdtri(1, 3, 0.5)
    Array(0.61427243, dtype=float64)
    """
    return real_function(_nbdtri, k, n, y)


class DistributionFunctions:
    bdtr = staticmethod(bdtr)
    bdtrc = staticmethod(bdtrc)
    bdtri = staticmethod(bdtri)
    betainc = staticmethod(betainc)
    betaincc = staticmethod(betaincc)
    betainccinv = staticmethod(betainccinv)
    betaincinv = staticmethod(betaincinv)
    chdtr = staticmethod(chdtr)
    chdtrc = staticmethod(chdtrc)
    chdtri = staticmethod(chdtri)
    fdtr = staticmethod(fdtr)
    fdtrc = staticmethod(fdtrc)
    fdtri = staticmethod(fdtri)
    gammainc = staticmethod(gammainc)
    gammaincc = staticmethod(gammaincc)
    gammainccinv = staticmethod(gammainccinv)
    gammaincinv = staticmethod(gammaincinv)
    gdtr = staticmethod(gdtr)
    gdtrc = staticmethod(gdtrc)
    nbdtr = staticmethod(nbdtr)
    nbdtrc = staticmethod(nbdtrc)
    nbdtri = staticmethod(nbdtri)
    pdtr = staticmethod(pdtr)
    pdtrc = staticmethod(pdtrc)
    pdtri = staticmethod(pdtri)
    stdtr = staticmethod(stdtr)
    stdtrit = staticmethod(stdtrit)
