"""Gradients that are easy to get wrong, each with an answer in closed form.

A case is a function ``f(xp, x)`` with a real 0-d result, under `@case(x, gradient)`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

inf, nan = float("inf"), float("nan")


class Case(NamedTuple):
    f: Callable
    x: np.ndarray
    expected: np.ndarray
    #: Its shapes or control flow depend on values, so jit may fall back.
    needs_values: bool


def case(x, expected, *, dtype=np.float64, needs_values=False):
    """`expected` is the gradient at `x`, or a function that gives it."""
    point = np.array(x, dtype=dtype)
    answer = np.array(expected(point) if callable(expected) else expected, dtype=dtype)
    return lambda f: Case(f, point, answer, needs_values)


def const(xp, values):
    values = np.asarray(values)
    dtype = {"f": xp.float64, "c": xp.complex128, "i": xp.int64, "b": xp.bool}
    return xp.asarray(values.tolist(), dtype=dtype[values.dtype.kind])


def weights(*shape):
    """Fixed, irregular, nonzero numbers."""
    k = np.arange(1, int(np.prod(shape)) + 1).reshape(shape)
    return np.sin(1.7 * k * k) + 0.25


def cweights(*shape):
    both = weights(2, *shape)
    return both[0] + 1j * both[1]


def probe(xp, y):
    """Contract a real array with weights(*y.shape), so that every entry matters."""
    return xp.sum(y * const(xp, weights(*y.shape)))


def cprobe(xp, z):
    """Re sum(cweights * z)."""
    return xp.sum(xp.real(z * const(xp, cweights(*z.shape))))


def pair(xp, x):
    """The complex array x[0] + i x[1]."""
    return xp.astype(x[0, ...], xp.complex128) + 1j * xp.astype(x[1, ...], xp.complex128)


def unpair(c):
    """Gradient in x of Re sum(c * (x[0] + i x[1]))."""
    g = np.stack([c.real, -c.imag])
    return np.where(np.abs(g) < 1e-14, 0.0, g)  # rounding residue of exact zeros


def tr(xp, a):
    return xp.matrix_transpose(a)


def sym(a):
    return (a + a.T) / 2


def xsym(xp, a):
    return (a + tr(xp, a)) / 2
