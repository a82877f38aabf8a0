"""B-splines: their values, and the coefficients with which they meet data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._numpy._common import constant, detached, filled, flat, scattered_sums
from arraygrad._scipy._calls import floats, followed
from arraygrad._scipy.interpolate.pieces import piece_of, with_axes

#: Derivatives at an end: for each, its order and its value.
Conditions = Sequence[tuple[int, Array]]


def ends_of(t: Array, k: int) -> tuple[Array, Array]:
    return t[k], t[len(t) - k - 1]


def nonzero_splines(t: Array, k: int, at: Array, nu: int = 0) -> tuple[Array, list[Array]]:
    """The first B-spline that counts at each point, and derivative `nu` of it and the next `k`."""
    first = piece_of(t[k : len(t) - k], at)
    knots = {j: t[first + (k + j)] for j in range(1 - k, k + 1)}
    values = [xp.where(xp.isnan(at), detached(at), float(nu <= k))]
    for degree in range(1, k + 1):
        carried: Any = 0.0
        for j in range(degree):
            left, right = knots[j + 1 - degree], knots[j + 1]
            share = values[j] / xp.where(right == left, math.inf, right - left)
            down, up = (-degree, degree) if degree > k - nu else (right - at, at - left)
            values[j], carried = carried + down * share, up * share
        values.append(carried)
    return first, values


def spline(t: Array, c: Array, k: int, nu: int, at: Array) -> Array:
    """The axes of `at` take the place of the first axis of `c`."""
    first, values = nonzero_splines(t, k, at, nu)
    terms = [c[first + j] * with_axes(value, c.ndim - 1) for j, value in enumerate(values)]
    return sum(terms[1:], terms[0])


def tensor_spline(
    ts: Sequence[Array], c: Array, ks: Any, nus: Any, points: Sequence[Array]
) -> Array:
    """A product of splines along the leading axes of `c`, at points with these coordinates."""
    index: list[Array] = []
    weights: list[Array] = []
    for axis, (t, k, nu, at) in enumerate(zip(ts, ks, nus, points)):
        first, values = nonzero_splines(t, k, at, nu)
        steps = constant(np.arange(k + 1).reshape(-1, *[1] * (len(ts) - 1 - axis + at.ndim)), at)
        index.append(first + steps)
        weights.append(
            with_axes(
                xp.reshape(xp.stack(values), (*steps.shape[: len(ts) - axis], *at.shape)),
                c.ndim - len(ts),
            )
        )
    result = c[tuple(index)]
    for weight in weights:
        result = xp.sum(result * weight, axis=0)
    return result


def antiderivative(t: Array, c: Array, k: int) -> tuple[Array, Array, int]:
    count = len(t) - k - 1
    areas = c[:count] * with_axes(t[k + 1 :] - t[:count], c.ndim - 1) / (k + 1)
    return (
        xp.concat([t[:1], t, t[-1:]]),
        xp.cumulative_sum(areas, axis=0, include_initial=True),
        k + 1,
    )


def clamped(start: Any, inner: Any, stop: Any, k: int) -> Array:
    """Knots that are repeated at both ends."""
    start, inner, stop = floats(start, inner, stop)
    return xp.concat([xp.broadcast_to(start, (k + 1,)), inner, xp.broadcast_to(stop, (k + 1,))])


def not_a_knot(x: Array, k: int, start: Any = None, stop: Any = None) -> Array:
    sites, skipped = x if k % 2 else (x[1:] + x[:-1]) / 2, (k + 1) // 2
    inner = sites[skipped : len(sites) - skipped]
    return clamped(x[0] if start is None else start, inner, x[-1] if stop is None else stop, k)


def periodic_knots(x: Array, k: int) -> Array:
    sites = x if k % 2 else xp.concat([x[:1], x[1:-1] - (x[1:-1] - x[:-2]) / 2, x[-1:]])
    turns, places = np.divmod(np.arange(-k, len(x) + k), len(x) - 1)
    outer = sites[constant(places, x)] + constant(turns, x, x.dtype) * (x[-1] - x[0])
    return xp.concat([outer[:k], sites, outer[len(x) + k :]])


def _solved(rows: Array, columns: Array, entries: Array, reach: int, sides: Array) -> Array:
    """The solution for a matrix whose entries, which add up, lie within `reach` of its diagonal."""
    size = len(sides)
    reach = min(reach, size - 1)
    rows, columns, entries = xp.broadcast_arrays(rows, columns, entries)
    places = flat((reach + rows - columns) * size + columns)
    bands = xp.reshape(scattered_sums((2 * reach + 1) * size, places, flat(entries)), (-1, size))
    matrix = xp.reshape(sides, (size, -1))
    solution = followed(
        scipy.linalg.solve_banded, (reach, reach), bands, matrix, check_finite=False
    )
    return xp.reshape(floats(solution)[0], sides.shape)


def design(t: Array, k: int, at: Array, nu: int = 0) -> tuple[Array, Array]:
    """The columns and the entries of each row of the matrix from coefficients to values."""
    first, values = nonzero_splines(t, k, at, nu)
    return first[:, None] + constant(np.arange(k + 1), at), xp.stack(values, axis=1)


def through(
    t: Array, k: int, x: Array, y: Array, left: Conditions = (), right: Conditions = ()
) -> Array:
    """The coefficients of the spline that has the values `y`, and some derivatives at the ends."""
    parts = [
        *(design(t, k, x[:1], nu) for nu, _ in left),
        design(t, k, x),
        *(design(t, k, x[-1:], nu) for nu, _ in right),
    ]
    before, after = ([xp.reshape(v, (1, *y.shape[1:])) for _, v in side] for side in (left, right))
    sides = xp.concat([*before, y, *after])
    columns, entries = (xp.concat(list(column)) for column in zip(*parts))
    return _solved(constant(np.arange(len(sides))[:, None], x), columns, entries, k, sides)


def periodically_through(t: Array, k: int, x: Array, y: Array) -> Array:
    """Taking the unknowns from both ends in turn makes the cyclic system a banded one."""
    size = len(x) - 1
    order = np.arange(size)
    turn = np.where(2 * order < size, 2 * order, 2 * (size - order) - 1)
    unknown = constant(turn[(np.arange(size + k) - k // 2) % size], x)
    columns, entries = design(t, k, x[:-1])
    sides = y[constant(np.argsort(turn), x)]
    return _solved(constant(turn[:, None], x), unknown[columns], entries, 2 * k + 3, sides)[unknown]


def nearest_to(t: Array, k: int, x: Array, y: Array, w: Any) -> Array:
    """The coefficients with the least sum of squares of the residuals times `w`."""
    columns, entries = design(t, k, x)
    weighted = entries if w is None else entries * xp.square(floats(x, w)[1])[:, None]
    terms = with_axes(weighted, y.ndim - 1) * y[:, None]
    sides: Any = filled((len(t) - k - 1, *y.shape[1:]), 0, terms)
    np.add.at(sides, columns, terms)
    products = weighted[:, :, None] * entries[:, None]
    return _solved(columns[:, :, None], columns[:, None], products, k, sides)


def through_grid(ts: Sequence[Array], ks: Any, axes: Sequence[Array], values: Array) -> Array:
    for axis, (t, k, x) in enumerate(zip(ts, ks, axes)):
        values = xp.moveaxis(through(t, k, x, xp.moveaxis(values, axis, 0)), 0, axis)
    return values
