"""Piecewise polynomials, which cubic, Hermite, PCHIP and Akima splines are."""

import functools
import itertools
import math
import operator
from typing import Any

import numpy as np
from scipy.interpolate import BPoly, PPoly

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._numpy._common import filled
from arraygrad._scipy._calls import NoRuleError, floats, followed, helpers_of, rule
from arraygrad._scipy.interpolate.pieces import (
    evaluated,
    integral,
    moving_roots,
    numbers,
    piece_of,
    with_axes,
)

_STATE = ("c", "x", "extrapolate", "axis")
#: From SciPy 1.18 on, a BPoly hands its work to an object of a private class.
_BERNSTEIN = (BPoly, *helpers_of(BPoly.__init__, "_BPoly"))


def _piece(x: Array, at: Array) -> Array:
    direction = xp.where(x[-1] >= x[0], 1.0, -1.0)
    return piece_of(direction * x, direction * at)


def _horner(rows: list[Array], offset: Array, nu: int) -> Array:
    """Derivative `nu` of the polynomial with the coefficients `rows`, highest power first."""
    degree = len(rows) - 1
    terms = [
        row * math.perm(degree - k, nu) if nu else row
        for k, row in enumerate(rows[: max(degree + 1 - nu, 0)])
    ]
    if len(terms) < 2:  # The offset still passes NaN on.
        return xp.where(
            xp.isnan(offset), offset, terms[0] if terms else filled(rows[0].shape, 0, rows[0])
        )
    return functools.reduce(lambda result, term: result * offset + term, terms)


def _in_powers(c: Array, x: Array, nu: int, at: Array) -> Array:
    piece = _piece(x, at)
    return _horner([row[piece] for row in c], with_axes(at - x[piece], c.ndim - 2), nu)


def _in_bernstein_form(c: Array, x: Array, nu: int, at: Array) -> Array:
    piece = _piece(x, at)
    width = with_axes(x[piece + 1] - x[piece], c.ndim - 2)
    share, rows = with_axes(at - x[piece], c.ndim - 2) / width, [row[piece] for row in c]
    if nu >= len(rows):
        return 0 * rows[0]
    for step in range(len(rows) - 1):
        pairs = itertools.pairwise(rows)
        rows = [
            (len(rows) - 1) * (b - a) / width if step < nu else a + share * (b - a)
            for a, b in pairs
        ]
    return rows[0]


@rule(*(kind.__call__ for kind in (PPoly, *_BERNSTEIN)), state=_STATE)
def _call(
    c: Any,
    breaks: Any,
    default: Any,
    axis: int,
    self: Any,
    x: Any,
    nu: Any = 0,
    extrapolate: Any = None,
) -> Array:
    if (nu := operator.index(nu)) < 0:
        raise ValueError(f"the order of a derivative cannot be negative, as {nu} is")
    c, breaks, at = floats(c, breaks, x)
    function = functools.partial(
        _in_bernstein_form if isinstance(self, _BERNSTEIN) else _in_powers, c, breaks, nu
    )
    return evaluated(
        function, at, (breaks[0], breaks[-1]), default if extrapolate is None else extrapolate, axis
    )


def _integrated(c: Array, x: Array) -> Array:
    """The coefficients of the continuous antiderivative that is zero at the first break."""
    rows = [row / (len(c) - k) for k, row in enumerate(c)]
    widths = with_axes(x[1:] - x[:-1], c.ndim - 2)
    areas = _horner(rows, widths, 0) * widths
    return xp.stack([*rows, xp.cumulative_sum(areas[:-1], axis=0, include_initial=True)])


@rule(PPoly.antiderivative, state=_STATE)
def _antiderivative(c: Any, x: Any, extrapolate: Any, axis: int, self: Any, nu: Any = 1) -> Any:
    if nu <= 0:
        return followed(self.derivative, -nu)
    c, x = floats(c, x)
    for _ in range(nu):
        c = _integrated(c, x)
    return followed(self.construct_fast, c, x, extrapolate != "periodic" and extrapolate, axis)


@rule(PPoly.integrate, state=_STATE[:3])
def _integrate(
    c: Any, x: Any, default: Any, self: Any, a: Any, b: Any, extrapolate: Any = None
) -> Array:
    c, x = floats(c, x)
    antiderivative = functools.partial(_in_powers, _integrated(c, x), x, 0)
    return integral(
        antiderivative, a, b, (x[0], x[-1]), default if extrapolate is None else extrapolate
    )


@rule(PPoly.solve, state=_STATE[:3])
def _solve(
    c: Any,
    x: Any,
    default: Any,
    self: Any,
    y: Any = 0.0,
    discontinuity: bool = True,
    extrapolate: Any = None,
) -> Array:
    c, x, y = floats(c, x, y)
    if c.ndim > 2:
        raise NoRuleError("the roots of several polynomials at once")
    rows, breaks, level = (numbers(part, "finding roots") for part in (c, x, y))
    plain = PPoly.construct_fast(rows, breaks, default)
    roots, crossings = (plain.solve(level, jumps, extrapolate) for jumps in (discontinuity, False))
    is_jump = np.isin(roots, breaks) & ~np.isin(roots, crossings)
    is_jump &= ~np.isclose(plain(roots), level, rtol=1e-12, atol=1e-12 * np.abs(rows[-1]).max())
    nearest = np.abs(breaks[:, None] - roots[is_jump]).argmin(axis=0)
    result = filled(roots.shape, np.nan, x)
    result[is_jump] = x[nearest]
    is_root = ~is_jump & ~np.isnan(roots)
    result[is_root] = moving_roots(
        roots[is_root], lambda at, nu: _in_powers(c, x, nu, at) - y * (1 - nu)
    )
    return result
