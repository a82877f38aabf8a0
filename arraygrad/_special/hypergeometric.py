"""Hypergeometric functions and Lambert's W."""

# mypy: no-implicit-reexport
import operator

from arraygrad._array.array import Array, ArrayLike
from arraygrad._ops.special import hypergeometric as ops
from arraygrad._special.calling import always_complex_function, with_real_parameters


def hyp0f1(b: ArrayLike, x: ArrayLike, /) -> Array:
    """The confluent hypergeometric limit function.

    >>> xp.special.hyp0f1(0.5, 0.25)
    Array(1.54308063, dtype=float64)
    """
    return with_real_parameters(ops.hyp0f1, b, x)


def hyp1f1(a: ArrayLike, b: ArrayLike, x: ArrayLike, /) -> Array:
    """Kummer's confluent hypergeometric function.

    >>> xp.special.hyp1f1(1.0, 2.0, 1.0)
    Array(1.71828183, dtype=float64)
    """
    return with_real_parameters(ops.hyp1f1, a, b, x)


def hyp2f1(a: ArrayLike, b: ArrayLike, c: ArrayLike, x: ArrayLike, /) -> Array:
    """Gauss's hypergeometric function.

    >>> xp.special.hyp2f1(1.0, 1.0, 2.0, -1.0)
    Array(0.69314718, dtype=float64)
    """
    return with_real_parameters(ops.hyp2f1, a, b, c, x)


def lambertw(z: ArrayLike, k: int = 0, tol: float = 1e-8) -> Array:
    """Branch `k` of the complex solution of ``w * exp(w) == z``.

    >>> xp.special.lambertw(1.0).real
    Array(0.56714329, dtype=float64)
    """
    return always_complex_function(
        lambda z: ops.lambertw(z, k=operator.index(k), tol=float(tol)), z
    )


class HypergeometricFunctions:
    hyp0f1 = staticmethod(hyp0f1)
    hyp1f1 = staticmethod(hyp1f1)
    hyp2f1 = staticmethod(hyp2f1)
    lambertw = staticmethod(lambertw)
