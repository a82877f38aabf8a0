"""Orthogonal polynomials by their recurrences, which differentiate in every parameter and fuse."""

# mypy: no-implicit-reexport
from typing import Any

import numpy as np

from arraygrad._array.array import Array, ArrayLike
from arraygrad._array.export import exported
from arraygrad._array.operands import array_operand, is_array
from arraygrad._core.primitive import Function
from arraygrad._core.value import Value, ValueLike, device_of, to_host
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import full
from arraygrad._ops.kinds import broadcast_shapes
from arraygrad._ops.shapes import constant
from arraygrad._special.calling import complex_function


def _degrees(n: Any) -> np.ndarray:
    if is_array(n):
        purpose = "using it as the degree of a polynomial"
        n = to_host(exported(n, purpose) if isinstance(n, Array) else array_operand(n), purpose)
    degrees = np.asarray(n)
    if degrees.dtype.kind not in "iuf" or not np.all(np.isfinite(n) & (degrees == degrees.round())):
        raise TypeError(f"the degree of a polynomial must be a whole number, not {degrees}")
    if np.any(degrees < 0):
        raise ValueError(f"the degree of a polynomial must not be negative, as {degrees.min()} is")
    return degrees


def _by_recurrence(step: Function, n: ArrayLike, *args: ArrayLike) -> Array:
    """``step(k, p, q, *args)`` gives degree ``k + 1`` from `p` of degree `k` and `q` before it."""
    degrees = _degrees(n)
    wanted = set(np.unique(degrees).tolist())

    def evaluate(*values: Value) -> Value:
        x = values[-1]
        shapes = [value.shape for value in values]
        result = full(broadcast_shapes([degrees.shape, *shapes]), 1, x.dtype, device_of(x))
        p, q = 1.0, 0.0
        for k in range(int(max(wanted, default=0))):
            p, q = step(k, p, q, *values), p
            if k + 1 in wanted:
                result = where(constant(np.asarray(degrees == k + 1), like=x), p, result)
        return result

    return complex_function(evaluate, *args)


def _gegenbauer_step(k: int, p: Value, q: Value, alpha: ValueLike, x: Value) -> Value:
    return (2 * (k + alpha) * x * p - (k - 1 + 2 * alpha) * q) / (k + 1)


def _laguerre_step(k: int, p: Value, q: Value, alpha: ValueLike, x: Value) -> Value:
    return ((2 * k + 1 + alpha - x) * p - (k + alpha) * q) / (k + 1)


def _jacobi_step(k: int, p: Value, q: Value, a: Value, b: Value, x: Value) -> Value:
    if not k:
        return ((a + b + 2) * x + (a - b)) / 2
    s = 2 * k + a + b
    ahead = (s + 1) * (s * (s + 2) * x + (a - b) * (a + b)) * p
    return (ahead - 2 * (k + a) * (k + b) * (s + 2) * q) / (2 * (k + 1) * (s - k + 1) * s)


def eval_legendre(n: ArrayLike, x: ArrayLike, /) -> Array:
    """The Legendre polynomial of degree `n`.

    >>> xp.special.eval_legendre(2, 0.5)
    Array(-0.125, dtype=float64)
    """
    return _by_recurrence(lambda k, p, q, x: _gegenbauer_step(k, p, q, 0.5, x), n, x)


def eval_chebyt(n: ArrayLike, x: ArrayLike, /) -> Array:
    """The Chebyshev polynomial of the first kind.

    >>> xp.special.eval_chebyt(2, 0.5)
    Array(-0.5, dtype=float64)
    """
    return _by_recurrence(lambda k, p, q, x: 2 * x * p - q if k else x, n, x)


def eval_chebyu(n: ArrayLike, x: ArrayLike, /) -> Array:
    """The Chebyshev polynomial of the second kind.

    >>> xp.special.eval_chebyu(3, 0.5)
    Array(-1., dtype=float64)
    """
    return _by_recurrence(lambda k, p, q, x: 2 * x * p - q, n, x)


def eval_gegenbauer(n: ArrayLike, alpha: ArrayLike, x: ArrayLike, /) -> Array:
    """The Gegenbauer polynomial.

    >>> xp.special.eval_gegenbauer(2, 2.0, 0.5)
    Array(1., dtype=float64)
    """
    return _by_recurrence(_gegenbauer_step, n, alpha, x)


def eval_jacobi(n: ArrayLike, alpha: ArrayLike, beta: ArrayLike, x: ArrayLike, /) -> Array:
    """The Jacobi polynomial.

    >>> xp.special.eval_jacobi(2, 1.0, 0.0, 0.5)
    Array(0.625, dtype=float64)
    """
    return _by_recurrence(_jacobi_step, n, alpha, beta, x)


def eval_hermite(n: ArrayLike, x: ArrayLike, /) -> Array:
    """The physicists' Hermite polynomial.

    >>> xp.special.eval_hermite(2, 0.5)
    Array(-1., dtype=float64)
    """
    return _by_recurrence(lambda k, p, q, x: 2 * (x * p - k * q), n, x)


def eval_hermitenorm(n: ArrayLike, x: ArrayLike, /) -> Array:
    """The probabilists' Hermite polynomial.

    >>> xp.special.eval_hermitenorm(2, 0.5)
    Array(-0.75, dtype=float64)
    """
    return _by_recurrence(lambda k, p, q, x: x * p - k * q, n, x)


def eval_laguerre(n: ArrayLike, x: ArrayLike, /) -> Array:
    """The Laguerre polynomial.

    >>> xp.special.eval_laguerre(2, 0.5)
    Array(0.125, dtype=float64)
    """
    return _by_recurrence(lambda k, p, q, x: _laguerre_step(k, p, q, 0.0, x), n, x)


def eval_genlaguerre(n: ArrayLike, alpha: ArrayLike, x: ArrayLike, /) -> Array:
    """The generalised Laguerre polynomial.

    >>> xp.special.eval_genlaguerre(2, 1.0, 0.5)
    Array(1.625, dtype=float64)
    """
    return _by_recurrence(_laguerre_step, n, alpha, x)


class OrthogonalFunctions:
    eval_chebyt = staticmethod(eval_chebyt)
    eval_chebyu = staticmethod(eval_chebyu)
    eval_gegenbauer = staticmethod(eval_gegenbauer)
    eval_genlaguerre = staticmethod(eval_genlaguerre)
    eval_hermite = staticmethod(eval_hermite)
    eval_hermitenorm = staticmethod(eval_hermitenorm)
    eval_jacobi = staticmethod(eval_jacobi)
    eval_laguerre = staticmethod(eval_laguerre)
    eval_legendre = staticmethod(eval_legendre)
