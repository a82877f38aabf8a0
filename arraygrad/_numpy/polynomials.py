"""Polynomials as coefficients, the highest power first."""

import operator
from typing import Any

import numpy as np

from arraygrad import linalg
from arraygrad._api._arguments import as_array
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy import matrices
from arraygrad._numpy._common import (
    UnsupportedOptionError,
    constant,
    filled,
    inexact,
    on_host,
    together,
)
from arraygrad._numpy.joining import pad
from arraygrad._numpy.shapes import atleast_1d
from arraygrad._numpy.windows import convolve


def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    """The polynomial with the coefficients `p`, the highest power first, at `x`.

    >>> xp.polyval(xp.asarray([1.0, 0.0, -1.0]), 3.0)
    Array(8., dtype=float64)
    """
    p, x = together(p, x)
    if not len(p):
        return filled(x.shape, 0, x)
    result = filled(x.shape, 0, x) * x + p[0]
    for coefficient in p[1:]:
        result = result * x + coefficient
    return result


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """The matrix whose `N` columns are the powers of `x`, by default from the highest to 0.

    >>> xp.vander(xp.asarray([2, 3]), 3)
    Array([[4, 2, 1],
           [9, 3, 1]], dtype=int64)
    """
    x = as_array(x)
    if x.ndim != 1:
        raise ValueError(f"vander needs a vector, not shape {x.shape}")
    count = len(x) if N is None else operator.index(N)
    powers = [filled(x.shape, 1, x, np.result_type(x.dtype, int))]
    while len(powers) < count:
        powers.append(powers[-1] * x)
    return xp.stack(powers if increasing else powers[::-1], axis=1)[:, :count]


def polyfit(
    x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = None, *, w: ArrayLike | None = None
) -> Array:
    """The coefficients of the polynomial of degree `deg` that fits best, with the weights `w`.

    >>> xp.round(xp.polyfit(xp.asarray([0.0, 1.0, 2.0]), xp.asarray([1.0, 3.0, 5.0]), 1))
    Array([2., 1.], dtype=float64)
    """
    x, y = map(inexact, together(x, y))
    if deg < 0 or y.ndim not in (1, 2) or len(x) != len(y):
        raise ValueError(
            f"cannot fit degree {deg} to x of shape {x.shape} and y of shape {y.shape}"
        )
    design, columns = vander(x, deg + 1), y if y.ndim == 2 else y[:, None]
    if w is not None:
        weights = together(x, w)[1][:, None]
        design, columns = design * weights, columns * weights
    lengths = linalg.vector_norm(design, axis=0)
    rcond = len(x) * xp.finfo(x).eps if rcond is None else rcond
    fit = linalg.lstsq(design / lengths, columns, rcond)[0] / lengths[:, None]
    return fit if y.ndim == 2 else fit[:, 0]


def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The sum of two polynomials.

    >>> xp.polyadd(xp.asarray([1, 2]), [3])
    Array([1, 5], dtype=int64)
    """
    a1, a2 = map(atleast_1d, together(a1, a2))
    length = max(len(a1), len(a2))
    return pad(a1, (length - len(a1), 0)) + pad(a2, (length - len(a2), 0))


def polysub(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The difference of two polynomials.

    >>> xp.polysub(xp.asarray([1, 2]), [3])
    Array([ 1, -1], dtype=int64)
    """
    a1, a2 = together(a1, a2)
    return polyadd(a1, -a2)


def polyder(p: ArrayLike, m: int = 1) -> Array:
    """The `m`-th derivative of a polynomial.

    >>> xp.polyder(xp.asarray([1, 2, 3]))
    Array([2, 2], dtype=int64)
    """
    if m < 0:
        raise ValueError(f"the order of a derivative cannot be negative, but it is {m}")
    p = as_array(p)
    for _ in range(m):
        p = p[:-1] * constant(np.arange(len(p) - 1, 0, -1), p)
    return p


def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Array:
    """The `m`-th integral of a polynomial, with the constants `k`.

    >>> xp.polyint(xp.asarray([2.0, 3.0]))
    Array([1., 3., 0.], dtype=float64)
    """
    if m < 0:
        raise ValueError(f"the order of an integral cannot be negative, but it is {m}")
    p, offsets = map(atleast_1d, together(p, 0.0 if k is None else k))
    for step in range(m):
        offset = offsets[0 if len(offsets) == 1 else step]
        p = xp.concat([p / constant(np.arange(len(p), 0, -1), p), offset], axis=None)
    return p


def trim_zeros(filt: ArrayLike, trim: Any = "fb") -> Array:
    """A view without the zeros at the front ("f"), at the back ("b") or at both.

    >>> xp.trim_zeros(xp.asarray([0, 1, 0, 2, 0]))
    Array([1, 0, 2], dtype=int64)
    """
    line = as_array(filt)
    if line.ndim != 1:
        raise UnsupportedOptionError("more than one axis")
    is_set = on_host(line != 0, "the length of trim_zeros' result")
    start = len(line) - len(np.trim_zeros(is_set, "f")) if "f" in trim.lower() else 0
    return line[start : start + len(np.trim_zeros(is_set, trim))]


def _without_leading_zeros(p: Array) -> Array:
    """`p` as NumPy's polynomials see it. A zero that may change has to stay, for its gradient."""
    if p.requires_grad and not p[0]:
        raise UnsupportedOptionError("a leading coefficient of 0")
    trimmed = trim_zeros(p, "f")
    return trimmed if len(trimmed) else p[:1]


def polymul(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The product of two polynomials.

    >>> xp.polymul(xp.asarray([1, 1]), [1, -1])
    Array([ 1,  0, -1], dtype=int64)
    """
    a1, a2 = (_without_leading_zeros(atleast_1d(a)) for a in together(a1, a2))
    return convolve(a1, a2)


def poly(seq_of_zeros: ArrayLike) -> Array:
    """The monic polynomial with these zeros, or the characteristic one of a matrix.

    >>> xp.poly(xp.asarray([1.0, 2.0]))
    Array([ 1., -3.,  2.], dtype=float64)
    """
    zeros = inexact(atleast_1d(seq_of_zeros))
    if zeros.ndim != 1 or zeros.dtype.kind == "c":  # Then NumPy's dtype depends on the values.
        raise UnsupportedOptionError("a matrix or complex zeros")
    result = filled((1,), 1, zeros)
    for zero in zeros:
        result = pad(result, (0, 1)) - zero * pad(result, (1, 0))
    return result


def roots(p: ArrayLike) -> Array:
    """The zeros of a polynomial.

    >>> xp.roots(xp.asarray([2.0, -1.0]))
    Array([0.5], dtype=float64)
    """
    p = _without_leading_zeros(inexact(atleast_1d(p)))
    if len(p) < 2:
        return filled((0,), 0, p)
    shift = constant(np.eye(len(p) - 2, len(p) - 1), p, p.dtype)
    return matrices.eigvals(xp.concat([-p[None, 1:] / p[0], shift]))


class PolynomialFunctions:
    poly = staticmethod(poly)
    polyadd = staticmethod(polyadd)
    polyder = staticmethod(polyder)
    polyfit = staticmethod(polyfit)
    polyint = staticmethod(polyint)
    polymul = staticmethod(polymul)
    polysub = staticmethod(polysub)
    polyval = staticmethod(polyval)
    roots = staticmethod(roots)
    trim_zeros = staticmethod(trim_zeros)
    vander = staticmethod(vander)
