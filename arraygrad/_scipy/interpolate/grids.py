"""Interpolation on rectangular grids in any number of dimensions."""

import functools
import operator
from typing import Any

import numpy as np
from scipy.interpolate import NdBSpline, RegularGridInterpolator, interpn

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._array.conditions import require
from arraygrad._array.handle import read
from arraygrad._follow import attributes
from arraygrad._scipy._calls import arrays, fixed, floats, followed, helpers_of, rule
from arraygrad._scipy._values import modelled
from arraygrad._scipy.interpolate import basis
from arraygrad._scipy.interpolate.pieces import piece_of, with_axes


@rule(*helpers_of(interpn, "_ndim_coords_from_arrays"))
def as_points(points: Any, ndim: int | None = None) -> Array:
    """An array with coordinates along its last axis, from one or from a tuple of coordinates."""
    if isinstance(points, tuple) and len(points) > 1:
        return xp.stack(xp.broadcast_arrays(*floats(*points)), axis=-1)
    (found,) = arrays(points[0] if isinstance(points, tuple) else points)
    return xp.reshape(found, (-1, ndim or 1)) if found.ndim == 1 else found


def _coordinates(points: Array, ndim: int) -> list[Array]:
    if points.shape[-1:] != (ndim,):
        raise ValueError(f"points of shape {points.shape} do not have {ndim} coordinates each")
    return list(xp.unstack(floats(points)[0], axis=-1))


def _outside(points: list[Array], ends: Any) -> Array:
    return functools.reduce(operator.or_, ((at < a) | (at > b) for at, (a, b) in zip(points, ends)))


@rule(NdBSpline.__call__, state=("t", "c", "k", "extrapolate"))
def _call_spline(
    ts: Any,
    c: Any,
    ks: Any,
    default: Any,
    self: Any,
    xi: Any,
    *,
    nu: Any = None,
    extrapolate: Any = None,
) -> Array:
    (*ts, c, xi), ks = floats(*ts, c, xi), list(map(operator.index, ks))
    points, nus = _coordinates(xi, len(ts)), [0] * len(ts) if nu is None else fixed(nu)
    if len(nus) != len(ts) or min(nus) < 0:
        raise ValueError(f"nu must be {len(ts)} orders from 0 up, not {nus}")
    result = basis.tensor_spline(ts, c, ks, nus, points)
    if default if extrapolate is None else extrapolate:
        return result[...]
    is_outside = _outside(points, map(basis.ends_of, ts, ks))
    return xp.where(with_axes(is_outside, c.ndim - len(ts)), np.nan, result)[...]


def _make_spline(original: Any, points: Any, values: Any, k: int, **options: Any) -> Any:
    """The derivative is that of the exact coefficients, which SciPy's solver approaches."""
    (*axes, values), ks = floats(*points, values), [k] * len(points)
    ts = list(map(basis.not_a_knot, axes, ks))
    c = modelled(
        lambda axes, values: original(axes, values, k, **options).c,
        lambda axes, values: basis.through_grid(ts, ks, axes, values),
        axes,
        values,
    )
    return followed(NdBSpline, tuple(ts), c, k)


for _maker in helpers_of(interpn, "make_ndbspl"):
    rule(_maker)(functools.partial(_make_spline, _maker))


def _on_cells(grid: list[Array], values: Array, points: list[Array], *, is_linear: bool) -> Array:
    def blended(index: tuple[Any, ...]) -> Array:
        if (axis := len(index)) == len(grid):
            return values[index]
        cell, share = cells[axis], with_axes(shares[axis], values.ndim - len(grid))
        if len(grid[axis]) == 1:
            return blended((*index, cell))
        if not is_linear:
            return blended((*index, xp.where(shares[axis] <= 0.5, cell, cell + 1)))
        return blended((*index, cell)) * (1 - share) + blended((*index, cell + 1)) * share

    cells = list(map(piece_of, grid, points))
    shares = [
        (at - x[cell]) / (x[cell + 1] - x[cell]) if len(x) > 1 else at
        for x, at, cell in zip(grid, points, cells)
    ]
    return blended(())


@rule(
    RegularGridInterpolator.__call__,
    state=("grid", "values", "method", "bounds_error", "fill_value"),
)
def _call(
    grid: Any, values: Any, default: str, bounds_error: bool, fill_value: Any, self: Any, xi: Any,
    method: str | None = None, *, nu: Any = None,
) -> Array:  # fmt: skip
    method, grid, (values,) = method or default, floats(*grid), arrays(values)
    xi = as_points(xi, len(grid))
    points, extra = _coordinates(xi, len(grid)), values.ndim - len(grid)
    is_outside, is_nan = (
        _outside(points, [(x[0], x[-1]) for x in grid]),
        xp.any(xp.isnan(xi), axis=-1),
    )
    if bounds_error:
        require(
            read(~(is_outside | is_nan)),
            lambda: ValueError("One of the requested xi is out of bounds"),
        )
    if method != default:
        self = followed(RegularGridInterpolator, tuple(grid), values, method)
    if method in ("slinear", "cubic", "quintic"):
        result = followed(attributes.get(self, "_spline"), xi, nu=nu)
    elif nu is not None:
        raise ValueError(f"only the methods with splines have derivatives nu, and not {method!r}")
    elif method in ("linear", "nearest"):
        result = _on_cells(grid, values, points, is_linear=method == "linear")
    else:
        found = followed(self._evaluate_spline, xp.reshape(xi, (-1, len(grid))), method)
        result = xp.reshape(arrays(found)[0], (*xi.shape[:-1], *values.shape[len(grid) :]))
    if not bounds_error and fill_value is not None:
        result = xp.where(with_axes(is_outside, extra), fill_value, result)
    return xp.where(with_axes(is_nan, extra), np.nan, result)[...]
