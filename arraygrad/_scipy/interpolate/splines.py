"""``BSpline``, and the functions that make one from data."""

import functools
import operator
from typing import Any

import numpy as np
import scipy.sparse
from numpy.lib.array_utils import normalize_axis_index
from scipy import interpolate
from scipy.interpolate import BSpline

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._array.conditions import require
from arraygrad._array.handle import read
from arraygrad._numpy._common import filled, flat
from arraygrad._scipy._calls import fixed, floats, followed, rule
from arraygrad._scipy._values import modelled
from arraygrad._scipy.interpolate import basis
from arraygrad._scipy.interpolate.pieces import evaluated, integral

_STATE = ("t", "c", "k", "extrapolate", "axis")
_ALIASES = {"clamped": 1, "natural": 2}


@rule(BSpline.__call__, state=_STATE)
def _call(
    t: Any, c: Any, k: Any, default: Any, axis: int, self: Any, x: Any, nu: Any = 0,
    extrapolate: Any = None,
) -> Array:  # fmt: skip
    if (nu := operator.index(nu)) < 0:
        raise NotImplementedError(f"the order of a derivative cannot be negative, as {nu} is")
    (t, c, at), k = floats(t, c, x), operator.index(k)
    function = functools.partial(basis.spline, t, c, k, nu)
    return evaluated(
        function, at, basis.ends_of(t, k), default if extrapolate is None else extrapolate, axis
    )


def integral_of(t: Any, c: Any, k: Any, a: Any, b: Any, extrapolate: Any) -> Array:
    """Without extrapolation, the spline is zero outside its interval."""
    (t, c, a, b), k = floats(t, c, a, b), operator.index(k)
    start, stop = basis.ends_of(t, k)
    if not extrapolate:
        a, b = (xp.where(x < start, start, xp.where(x > stop, stop, x)) for x in (a, b))
    function = functools.partial(basis.spline, *basis.antiderivative(t, c, k), 0)
    return integral(function, a, b, (start, stop), extrapolate or True)


@rule(BSpline.integrate, state=_STATE[:4])
def _integrate(
    t: Any, c: Any, k: Any, default: Any, self: Any, a: Any, b: Any, extrapolate: Any = None
) -> Array:
    return integral_of(t, c, k, a, b, default if extrapolate is None else extrapolate)


@rule(BSpline.design_matrix.__func__)
def _design_matrix(kind: type, x: Any, t: Any, k: Any, extrapolate: Any = False) -> Any:
    (x, t), k = floats(x, t), operator.index(k)
    start, stop = basis.ends_of(t, k)
    if extrapolate == "periodic":
        x = start + (x - start) % (stop - start)
    elif not extrapolate:
        require(
            read((x >= start) & (x <= stop)), lambda: ValueError("x is out of the knots' bounds")
        )
    columns, entries = basis.design(t, k, x)
    parts = flat(entries), flat(columns), np.arange(0, entries.size + 1, k + 1)
    return followed(scipy.sparse.csr_array, parts, shape=(len(x), len(t) - k - 1))


def _conditions(given: Any, y: Array) -> basis.Conditions:
    if isinstance(given, str):
        return [(_ALIASES[given], filled(y.shape[1:], 0, y))]
    return [(int(nu), floats(y, value)[1]) for nu, value in given or ()]


def _sides(bc_type: Any) -> tuple[Any, Any]:
    if bc_type is None or bc_type in ("not-a-knot", "periodic"):
        return None, None
    return (bc_type, bc_type) if isinstance(bc_type, str) else tuple(bc_type)


def _knots(x: Array, k: int, t: Any, bc_type: Any) -> Array:
    if t is not None:
        return floats(x, t)[1]
    if k < 2:
        return xp.concat([x[:k], x, x[-1:]])
    if bc_type == "periodic":
        return basis.periodic_knots(x, k)
    is_free = all(side is None for side in _sides(bc_type))
    return basis.not_a_knot(x, k) if is_free else basis.clamped(x[0], x[1:-1], x[-1], k)


@rule(interpolate.make_interp_spline)
def _make_interp_spline(
    x: Any,
    y: Any,
    k: Any = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: Any = 0,
    check_finite: bool = True,
) -> Any:
    (x, y), k = floats(x, y), operator.index(k)
    axis, is_periodic = normalize_axis_index(fixed(axis), y.ndim), bc_type == "periodic" and k > 1

    def original(x: Any, y: Any, t: Any, bc_type: Any) -> Any:
        return interpolate.make_interp_spline(x, y, k, t, bc_type, 0, check_finite).c

    def model(x: Array, y: Array, t: Any, bc_type: Any) -> Array:
        if k < 2 and t is None:
            return y
        knots = _knots(x, k, t, bc_type)
        if is_periodic:
            return basis.periodically_through(knots, k, x, y)
        return basis.through(knots, k, x, y, *(_conditions(side, y) for side in _sides(bc_type)))

    c = modelled(original, model, x, xp.moveaxis(y, axis, 0), t, bc_type)
    extrapolate = "periodic" if is_periodic else True
    return followed(BSpline.construct_fast, _knots(x, k, t, bc_type), c, k, extrapolate, axis)


@rule(interpolate.make_lsq_spline)
def _make_lsq_spline(
    x: Any, y: Any, t: Any, k: Any = 3, w: Any = None, axis: Any = 0, *args: Any, **options: Any
) -> Any:
    (x, y, t), k = floats(x, y, t), operator.index(k)
    axis = normalize_axis_index(fixed(axis), y.ndim)
    c = modelled(
        lambda t, x, y, w: interpolate.make_lsq_spline(x, y, t, k, w, 0, *args, **options).c,
        lambda t, x, y, w: basis.nearest_to(t, k, x, y, w),
        t, x, xp.moveaxis(y, axis, 0), w,
    )  # fmt: skip
    return followed(BSpline.construct_fast, t, c, k, axis=axis)
