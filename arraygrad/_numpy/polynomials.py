"""Polynomials as coefficients, the highest power first."""

import operator
from typing import Any

import numpy as np

from arraygrad import linalg
from arraygrad._api._arguments import AxisLike, as_array, axes_of
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy import matrices
from arraygrad._numpy._common import (
    UnsupportedOptionError,
    constant,
    detached,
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
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Any:
    """The coefficients of the polynomial of degree `deg` that fits best, with the weights `w`.

    `full` adds the residuals, rank, singular values and `rcond`; `cov` adds their covariance.

    >>> xp.round(xp.polyfit(xp.asarray([0.0, 1.0, 2.0]), xp.asarray([1.0, 3.0, 5.0]), 1))
    Array([2., 1.], dtype=float64)
    """
    x, y = map(inexact, together(x, y))
    if (deg := int(deg)) < 0:
        raise ValueError(f"the degree cannot be negative, but it is {deg}")
    if x.ndim != 1 or y.ndim not in (1, 2) or not 0 < len(x) == len(y):
        raise TypeError(f"cannot fit x of shape {x.shape} to y of shape {y.shape}")
    design, columns = vander(x, deg + 1), y if y.ndim == 2 else y[:, None]
    if w is not None:
        weights = together(x, w)[1]
        if weights.shape != x.shape:
            raise TypeError(f"weights of shape {weights.shape} do not fit {len(x)} points")
        weights = weights[:, None]
        design, columns = design * weights, columns * weights
    lengths = linalg.vector_norm(design, axis=0)
    rcond = len(x) * xp.finfo(x).eps if rcond is None else rcond
    design = design / lengths
    scaled, residuals, rank, singular = linalg.lstsq(design, columns, rcond)
    fit = scaled / lengths[:, None] if y.ndim == 2 else scaled[:, 0] / lengths
    if full:
        return fit, residuals, xp.astype(rank, np.intc), singular, rcond
    if not cov:
        return fit
    spread = linalg.inv(design.T @ design) / (lengths[:, None] * lengths)
    if cov == "unscaled":
        return fit, spread if y.ndim == 1 else spread[..., None]
    if len(x) <= deg + 1:
        raise ValueError("to scale the covariance there must be more points than coefficients")
    variance = residuals / (len(x) - deg - 1)
    return fit, spread * variance if y.ndim == 1 else spread[..., None] * variance


def _equally_long(a1: ArrayLike, a2: ArrayLike) -> list[Array]:
    pair = list(map(atleast_1d, together(a1, a2)))
    length = max(map(len, pair))
    return [p if len(p) == length else pad(p, {0: (length - len(p), 0)}) for p in pair]


def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The sum of two polynomials.

    >>> xp.polyadd(xp.asarray([1, 2]), [3])
    Array([1, 5], dtype=int64)
    """
    return xp.add(*_equally_long(a1, a2))


def polysub(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The difference of two polynomials.

    >>> xp.polysub(xp.asarray([1, 2]), [3])
    Array([ 1, -1], dtype=int64)
    """
    return xp.subtract(*_equally_long(a1, a2))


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


def trim_zeros(filt: ArrayLike, trim: Any = "fb", axis: AxisLike = None) -> Array:
    """A view without the zeros at the front ("f"), at the back ("b") or at both.

    >>> xp.trim_zeros(xp.asarray([0, 1, 0, 2, 0]))
    Array([1, 0, 2], dtype=int64)
    """
    filt, sides = as_array(filt), trim.lower()
    if sides not in ("f", "b", "fb", "bf"):
        raise ValueError(f"trim must be 'f', 'b' or 'fb', not {trim!r}")
    key, is_set = [slice(None)] * filt.ndim, on_host(filt != 0, "the shape of trim_zeros' result")
    for k in axes_of(axis, filt.ndim):
        used = np.flatnonzero(np.moveaxis(is_set, k, 0).any(axis=tuple(range(1, filt.ndim))))
        if not used.size:
            key[k] = slice(0)
        else:
            key[k] = slice(used[0] if "f" in sides else 0, used[-1] + 1 if "b" in sides else None)
    return filt[(*key, ...)]


def _without_leading_zeros(p: Array) -> Array:
    """`p` as NumPy's polynomials see it. A zero that may change has to stay, for its gradient."""
    if p.requires_grad and len(p) and not p[0]:
        raise UnsupportedOptionError("a leading coefficient of 0")
    trimmed = trim_zeros(p, "f")
    return trimmed if len(trimmed) else filled((1,), 0, p)


def polymul(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The product of two polynomials.

    >>> xp.polymul(xp.asarray([1, 1]), [1, -1])
    Array([ 1,  0, -1], dtype=int64)
    """
    a1, a2 = (_without_leading_zeros(atleast_1d(a)) for a in together(a1, a2))
    return convolve(a1, a2)


def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Array, Array]:
    """The quotient and the remainder of two polynomials.

    >>> xp.polydiv(xp.asarray([1.0, 0.0, 1.0]), [1.0, 1.0])
    (Array([ 1., -1.], dtype=float64), Array([2.], dtype=float64))
    """
    rest, v = (inexact(atleast_1d(p)) for p in together(u, v))
    rest = xp.astype(rest, np.result_type(rest.dtype, v.dtype))
    quotient = filled((max(len(rest) - len(v) + 1, 1),), 0, rest)
    steps = max(len(rest) - len(v) + 1, 0)
    for k in range(steps):
        quotient[k] = term = rest[k] * (1.0 / v[0])
        rest[k : k + len(v)] -= term * v
    is_tiny = on_host(xp.abs(rest[:-1]) <= 1e-8, "the length of a remainder")
    start = int(np.argmin([*is_tiny, False]))
    if start > steps and rest.requires_grad:  # As in `_without_leading_zeros`.
        raise UnsupportedOptionError("a remainder whose leading coefficient is 0")
    return quotient, rest[start:]


def poly(seq_of_zeros: ArrayLike) -> Array:
    """The monic polynomial with these zeros, or the characteristic one of a matrix.

    >>> xp.poly(xp.asarray([1.0, 2.0]))
    Array([ 1., -3.,  2.], dtype=float64)
    """
    given = zeros = inexact(atleast_1d(seq_of_zeros))
    if given.ndim == 2 and given.shape[0] == given.shape[1] > 0:
        zeros = linalg.eigvals(given)
    elif given.ndim != 1:
        raise ValueError(f"poly needs a vector or a square matrix, not shape {given.shape}")
    result = filled((1,), 1, zeros)
    for zero in zeros:
        result = pad(result, (0, 1)) - pad(zero * result, (1, 0))
    if zeros.dtype.kind != "c":
        return result if len(zeros) else xp.astype(result, float)[0]
    is_real = given.dtype.kind != "c" or xp.all(xp.sort(zeros) == xp.sort(xp.conj(zeros)))
    return xp.real(result) if is_real else result


def _companion_eigenvalues(p: Array) -> Array:
    shift = constant(np.eye(len(p) - 2, len(p) - 1), p, p.dtype)
    return linalg.eigvals(xp.concat([-p[None, 1:] / p[0], shift]))


def roots(p: ArrayLike) -> Array:
    """The zeros of a polynomial.

    >>> xp.roots(xp.asarray([2.0, -1.0]))
    Array([0.5], dtype=float64)
    """
    p = inexact(atleast_1d(p))
    if p.ndim != 1:
        raise ValueError(f"roots needs a vector of coefficients, not shape {p.shape}")
    p = _without_leading_zeros(p)
    if len(p) < 2:
        return filled((0,), 0, p, float)
    zeros, degree = _companion_eigenvalues(p), len(trim_zeros(p, "b")) - 1
    if degree < len(p) - 1:
        # NumPy sets the zeros at 0 aside, which decides the order. Here they need their slopes.
        others = _companion_eigenvalues(detached(p)[: degree + 1]) if degree > 0 else zeros[:0]
        wanted = pad(others, (0, len(zeros) - len(others)))
        zeros = xp.take(zeros, xp.argmin(xp.abs(detached(zeros - wanted[:, None])), axis=1))
    return xp.real(zeros) if matrices.are_real(p, zeros) else zeros


class PolynomialFunctions:
    poly = staticmethod(poly)
    polyadd = staticmethod(polyadd)
    polyder = staticmethod(polyder)
    polydiv = staticmethod(polydiv)
    polyfit = staticmethod(polyfit)
    polyint = staticmethod(polyint)
    polymul = staticmethod(polymul)
    polysub = staticmethod(polysub)
    polyval = staticmethod(polyval)
    roots = staticmethod(roots)
    trim_zeros = staticmethod(trim_zeros)
    vander = staticmethod(vander)
