"""The gamma function and its kin."""

# mypy: no-implicit-reexport
import math
import operator

import numpy as np

from arraygrad._array.array import Array, ArrayLike
from arraygrad._core.value import Value
from arraygrad._ops.elementwise import sign, where
from arraygrad._ops.fitting import total
from arraygrad._ops.special import gamma as ops
from arraygrad._ops.special.elementary import cospi
from arraygrad._special.calling import complex_function, real_function


def gamma(x: ArrayLike, /) -> Array:
    """The gamma function.

    >>> xp.special.gamma(5.0)
    Array(24., dtype=float64)
    """
    return complex_function(ops.gamma, x)


def gammaln(x: ArrayLike, /) -> Array:
    """``log(abs(gamma(x)))``.

    >>> xp.special.gammaln(0.5)
    Array(0.57236494, dtype=float64)
    """
    return real_function(ops.gammaln, x)


def loggamma(x: ArrayLike, /) -> Array:
    """The principal branch of the logarithm of the gamma function.

    >>> xp.special.loggamma(0.5)
    Array(0.57236494, dtype=float64)
    """
    return complex_function(ops.loggamma, x)


def gammasgn(x: ArrayLike, /) -> Array:
    """The sign of the gamma function.

    >>> xp.special.gammasgn(-0.5)
    Array(-1., dtype=float64)
    """
    return real_function(ops.gammasgn, x)


def rgamma(x: ArrayLike, /) -> Array:
    """``1 / gamma(x)``, smooth through the poles of `gamma`.

    >>> xp.special.rgamma(3.0)
    Array(0.5, dtype=float64)
    """
    return complex_function(ops.rgamma, x)


def psi(x: ArrayLike, /) -> Array:
    """The logarithmic derivative of the gamma function.

    >>> xp.special.psi(1.0)
    Array(-0.57721566, dtype=float64)
    """
    return complex_function(ops.psi, x)


def digamma(x: ArrayLike, /) -> Array:
    """Another name for `psi`.

    >>> xp.special.digamma(1.0)
    Array(-0.57721566, dtype=float64)
    """
    return complex_function(ops.psi, x)


def beta(a: ArrayLike, b: ArrayLike, /) -> Array:
    """``gamma(a) * gamma(b) / gamma(a + b)``.

    >>> xp.special.beta(2.0, 2.0)
    Array(0.16666667, dtype=float64)
    """
    return real_function(ops.beta, a, b)


def betaln(a: ArrayLike, b: ArrayLike, /) -> Array:
    """``log(abs(beta(a, b)))``.

    >>> xp.special.betaln(2.0, 2.0)
    Array(-1.79175947, dtype=float64)
    """
    return real_function(ops.betaln, a, b)


def binom(n: ArrayLike, k: ArrayLike, /) -> Array:
    """The binomial coefficient of two real numbers.

    >>> xp.special.binom(5.0, 2.0)
    Array(10., dtype=float64)
    """
    return real_function(ops.binom, n, k)


def poch(z: ArrayLike, m: ArrayLike, /) -> Array:
    """The rising factorial ``gamma(z + m) / gamma(z)``.

    >>> xp.special.poch(3.0, 2.0)
    Array(12., dtype=float64)
    """
    return real_function(ops.poch, z, m)


def _polygamma_of_orders(n: Value, x: Value) -> Value:
    n = ops.polygamma_order(n)
    return where(n == 0, ops.psi(x), -cospi(n) * ops.gamma(n + 1) * ops.zeta(n + 1, x))


def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    """The `n`-th derivative of `psi`, for integers `n`.

    >>> xp.special.polygamma(1, 1.0)
    Array(1.64493407, dtype=float64)
    """
    if not isinstance(n, int | np.integer):
        return real_function(_polygamma_of_orders, n, x)
    if n < 0:
        raise ValueError(f"the order of polygamma must not be negative, but it is {n}")
    return real_function(lambda x: ops.polygamma(int(n), x), x)


def multigammaln(a: ArrayLike, d: int) -> Array:
    """The logarithm of the gamma function of dimension `d`. It is NaN unless ``a > (d - 1) / 2``.

    >>> xp.special.multigammaln(1.0, 2)
    Array(1.14472989, dtype=float64)
    """
    d = operator.index(int(d) if isinstance(d, float) and d == int(d) else d)
    if d < 1:
        raise ValueError(f"the dimension of multigammaln must be positive, but it is {d}")

    def function(a: Value) -> Value:
        a = a + where(a > (d - 1) / 2, 0.0 * sign(a), math.nan)
        terms = [ops.gammaln(a - k / 2) for k in range(d)]
        return total(terms) + d * (d - 1) / 4 * math.log(math.pi)

    return real_function(function, a)


def zeta(x: ArrayLike, q: ArrayLike | None = None) -> Array:
    """Hurwitz's zeta function, or without `q` Riemann's.

    >>> xp.special.zeta(2.0, 1.0)
    Array(1.64493407, dtype=float64)
    """
    if q is None:
        return real_function(lambda x: ops.zetac(x) + 1, x)
    return real_function(ops.zeta, x, q)


class GammaFunctions:
    beta = staticmethod(beta)
    betaln = staticmethod(betaln)
    binom = staticmethod(binom)
    digamma = staticmethod(digamma)
    gamma = staticmethod(gamma)
    gammaln = staticmethod(gammaln)
    gammasgn = staticmethod(gammasgn)
    loggamma = staticmethod(loggamma)
    multigammaln = staticmethod(multigammaln)
    poch = staticmethod(poch)
    polygamma = staticmethod(polygamma)
    psi = staticmethod(psi)
    rgamma = staticmethod(rgamma)
    zeta = staticmethod(zeta)
