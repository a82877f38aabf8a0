"""The Faddeeva function and its relatives."""

# mypy: no-implicit-reexport
from arraygrad._array.array import Array, ArrayLike
from arraygrad._ops.special import faddeeva as ops
from arraygrad._special.calling import always_complex_function, complex_function, real_function


def wofz(z: ArrayLike, /) -> Array:
    """The Faddeeva function, ``exp(-z**2) * erfc(-1j * z)``.

    >>> xp.special.wofz(1.0)
    Array(0.36787944+0.60715771j, dtype=complex128)
    """
    return always_complex_function(ops.wofz, z)


def voigt_profile(x: ArrayLike, sigma: ArrayLike, gamma: ArrayLike, /) -> Array:
    """A normal density convolved with a Cauchy density of half width `gamma`.

    >>> xp.special.voigt_profile(0.0, 1.0, 1.0)
    Array(0.20870928, dtype=float64)
    """
    return real_function(ops.voigt_profile, x, sigma, gamma)


def dawsn(x: ArrayLike, /) -> Array:
    """Dawson's integral: ``exp(-x**2)`` times the integral of ``exp(t**2)`` from 0 to `x`.

    >>> xp.special.dawsn(1.0)
    Array(0.53807951, dtype=float64)
    """
    return complex_function(ops.dawsn, x)


def erfi(x: ArrayLike, /) -> Array:
    """The imaginary error function, ``-1j * erf(1j * x)``.

    >>> xp.special.erfi(1.0)
    Array(1.65042576, dtype=float64)
    """
    return complex_function(ops.erfi, x)


def fresnel(x: ArrayLike, /) -> tuple[Array, Array]:
    """The integrals of ``sin(pi * t**2 / 2)`` and of ``cos(pi * t**2 / 2)`` from 0 to `x`.

    >>> xp.special.fresnel(1.0)
    (Array(0.43825915, dtype=float64), Array(0.7798934, dtype=float64))
    """
    return real_function(ops.fresnel[0], x), real_function(ops.fresnel[1], x)


class FaddeevaFunctions:
    dawsn = staticmethod(dawsn)
    erfi = staticmethod(erfi)
    fresnel = staticmethod(fresnel)
    voigt_profile = staticmethod(voigt_profile)
    wofz = staticmethod(wofz)
