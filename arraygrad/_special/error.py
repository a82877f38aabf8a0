"""The error function and the normal distribution."""

# mypy: no-implicit-reexport
from arraygrad._array.array import Array, ArrayLike
from arraygrad._ops.special import error as ops
from arraygrad._special.calling import complex_function, real_function


def erf(x: ArrayLike, /) -> Array:
    """The error function.

    >>> xp.special.erf(0.5)
    Array(0.52049988, dtype=float64)
    """
    return complex_function(ops.erf, x)


def erfc(x: ArrayLike, /) -> Array:
    """``1 - erf(x)``, accurate for large `x`.

    >>> xp.special.erfc(0.5)
    Array(0.47950012, dtype=float64)
    """
    return complex_function(ops.erfc, x)


def erfcx(x: ArrayLike, /) -> Array:
    """``exp(x**2) * erfc(x)``, without underflow.

    >>> xp.special.erfcx(30.0)
    Array(0.01879589, dtype=float64)
    """
    return complex_function(ops.erfcx, x)


def erfinv(y: ArrayLike, /) -> Array:
    """The inverse of `erf`.

    >>> xp.special.erfinv(0.5)
    Array(0.47693628, dtype=float64)
    """
    return real_function(ops.erfinv, y)


def erfcinv(y: ArrayLike, /) -> Array:
    """The inverse of `erfc`.

    >>> xp.special.erfcinv(0.5)
    Array(0.47693628, dtype=float64)
    """
    return real_function(ops.erfcinv, y)


def ndtr(x: ArrayLike, /) -> Array:
    """The distribution function of the standard normal.

    >>> xp.special.ndtr(1.0)
    Array(0.84134475, dtype=float64)
    """
    return complex_function(ops.ndtr, x)


def log_ndtr(x: ArrayLike, /) -> Array:
    """``log(ndtr(x))``, accurate in both tails.

    >>> xp.special.log_ndtr(-40.0)
    Array(-804.60844201, dtype=float64)
    """
    return complex_function(ops.log_ndtr, x)


def ndtri(p: ArrayLike, /) -> Array:
    """The quantile of the standard normal.

    >>> xp.special.ndtri(0.975)
    Array(1.95996398, dtype=float64)
    """
    return real_function(ops.ndtri, p)


class ErrorFunctions:
    erf = staticmethod(erf)
    erfc = staticmethod(erfc)
    erfcinv = staticmethod(erfcinv)
    erfcx = staticmethod(erfcx)
    erfinv = staticmethod(erfinv)
    log_ndtr = staticmethod(log_ndtr)
    ndtr = staticmethod(ndtr)
    ndtri = staticmethod(ndtri)
