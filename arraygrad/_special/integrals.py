"""Exponential, trigonometric and elliptic integrals, and the dilogarithm."""

# mypy: no-implicit-reexport
from arraygrad._array.array import Array, ArrayLike
from arraygrad._ops.elementwise import trunc
from arraygrad._ops.special import integrals as ops
from arraygrad._special.calling import complex_function, real_function


def exp1(x: ArrayLike, /) -> Array:
    """The integral of ``exp(-t) / t`` from `x` to infinity.

    >>> xp.special.exp1(1.0)
    Array(0.21938393, dtype=float64)
    """
    return complex_function(ops.exp1, x)


def expi(x: ArrayLike, /) -> Array:
    """The principal value of the integral of ``exp(t) / t`` up to `x`.

    >>> xp.special.expi(1.0)
    Array(1.89511782, dtype=float64)
    """
    return complex_function(ops.expi, x)


def expn(n: ArrayLike, x: ArrayLike, /) -> Array:
    """The integral of ``exp(-x * t) / t**n`` from 1 to infinity, for an integer `n`.

    >>> xp.special.expn(2, 1.0)
    Array(0.14849551, dtype=float64)
    """
    return real_function(lambda n, x: ops.expn(trunc(n), x), n, x)


def ellipk(m: ArrayLike, /) -> Array:
    """The complete elliptic integral of the first kind.

    >>> xp.special.ellipk(0.5)
    Array(1.85407468, dtype=float64)
    """
    return real_function(ops.ellipk, m)


def ellipkm1(p: ArrayLike, /) -> Array:
    """``ellipk(1 - p)``, accurate for small `p`.

    >>> xp.special.ellipkm1(0.5)
    Array(1.85407468, dtype=float64)
    """
    return real_function(ops.ellipkm1, p)


def ellipe(m: ArrayLike, /) -> Array:
    """The complete elliptic integral of the second kind.

    >>> xp.special.ellipe(0.5)
    Array(1.35064388, dtype=float64)
    """
    return real_function(ops.ellipe, m)


def spence(z: ArrayLike, /) -> Array:
    """The integral of ``log(t) / (1 - t)`` from 1 to `z`: the dilogarithm of ``1 - z``.

    >>> xp.special.spence(0.0)
    Array(1.64493407, dtype=float64)
    """
    return complex_function(ops.spence, z)


def sici(x: ArrayLike, /) -> tuple[Array, Array]:
    """The sine integral and the cosine integral.

    >>> xp.special.sici(1.0)
    (Array(0.94608307, dtype=float64), Array(0.33740392, dtype=float64))
    """
    return real_function(ops.sici[0], x), real_function(ops.sici[1], x)


class IntegralFunctions:
    ellipe = staticmethod(ellipe)
    ellipk = staticmethod(ellipk)
    ellipkm1 = staticmethod(ellipkm1)
    exp1 = staticmethod(exp1)
    expi = staticmethod(expi)
    expn = staticmethod(expn)
    sici = staticmethod(sici)
    spence = staticmethod(spence)
