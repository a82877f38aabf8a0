"""The older interface of splines: ``splrep``, ``splev``, and the classes built on them."""

import functools
import operator
from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import (
    BivariateSpline,
    BSpline,
    InterpolatedUnivariateSpline,
    LSQUnivariateSpline,
    RectBivariateSpline,
    UnivariateSpline,
)

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._array.conditions import require
from arraygrad._array.handle import read
from arraygrad._follow import attributes, callees
from arraygrad._follow.table import replace
from arraygrad._numpy._common import flat
from arraygrad._numpy.joining import pad
from arraygrad._scipy._calls import Function, NoRuleError, fixed, floats, followed, rule
from arraygrad._scipy._values import modelled
from arraygrad._scipy.interpolate import basis
from arraygrad._scipy.interpolate.pieces import moving_roots, numbers
from arraygrad._scipy.interpolate.splines import integral_of

_OUTSIDE = {"extrapolate": 0, "zeros": 1, "raise": 2, "const": 3, 0: 0, 1: 1, 2: 2, 3: 3}


def _refuse_smoothing(s: Any, *, is_default_zero: bool = False) -> None:
    if not (is_default_zero if s is None else s == 0):
        raise NoRuleError(
            "smoothing with s > 0, which chooses its knots by a search (pass s=0 to interpolate, "
            "or use make_lsq_spline or make_smoothing_spline with lam)"
        )


def _held(x: Array, ends: Any) -> Array:
    return xp.where(x < ends[0], ends[0], xp.where(x > ends[1], ends[1], x))


def _for_each_curve(model: Function) -> Function:
    """A parametric curve has a list of coefficients, one for each coordinate."""

    def call(tck: Any, *args: Any) -> Any:
        t, c, k = tck
        if np.ndim(c[0]):
            return [call((t, row, k), *args) for row in c]
        return model(*floats(t, c), operator.index(k), *args)

    return call


@_for_each_curve
def _values(t: Array, c: Array, k: int, x: Any, der: Any, ext: Any) -> Array:
    if not 0 <= (der := operator.index(der)) <= k or fixed(ext) not in _OUTSIDE:
        raise ValueError(f"der must be from 0 to {k} and ext from 0 to 3, not {der} and {ext!r}")
    (_, x), ends, ext = floats(t, x), basis.ends_of(t, k), _OUTSIDE[fixed(ext)]
    result = basis.spline(t, c, k, der, _held(x, ends) if ext == 3 and not der else x)
    if ext in (1, 2):
        is_outside = (x < ends[0]) | (x > ends[1])
        if ext == 2:
            require(read(~is_outside), lambda: ValueError("x is outside the domain of the spline"))
        result = xp.where(is_outside, 0.0, result)
    return result[...]


@_for_each_curve
def _integral(t: Array, c: Array, k: int, a: Any, b: Any) -> Any:
    return integral_of(t, c, k, a, b, False)[()]


@_for_each_curve
def _derivatives(t: Array, c: Array, k: int, x: Any) -> Any:
    result = xp.stack([_values((t, c, k), x, der, 2) for der in range(k + 1)], axis=-1)
    return list(result) if result.size > k + 1 else flat(result)


@_for_each_curve
def _roots(t: Array, c: Array, k: int, most: int) -> Array:
    roots = interpolate.sproot((*(numbers(x, "finding roots") for x in (t, c)), k), most)
    return moving_roots(roots, lambda at, nu: basis.spline(t, c, k, nu, at))


def _on_tuples(function: Any, position: int, model: Function) -> None:
    """Enter a rule for ``(t, c, k)``. With a BSpline, SciPy's Python calls that one's methods."""
    rule(function)(model)
    on_tuple = callees.resolve(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        if isinstance(args[position] if len(args) > position else kwargs.get("tck"), BSpline):
            return callees.twin(function)(*args, **kwargs)
        return on_tuple(*args, **kwargs)

    replace(function, call)


def _splint(a: Any, b: Any, tck: Any, full_output: Any = 0) -> Any:
    if full_output:
        raise NoRuleError("full_output")
    return _integral(tck, a, b)


_on_tuples(interpolate.splev, 1, lambda x, tck, der=0, ext=0: _values(tck, x, der, ext))
_on_tuples(interpolate.splint, 2, _splint)
_on_tuples(interpolate.spalde, 1, lambda x, tck: _derivatives(tck, x))
_on_tuples(interpolate.sproot, 0, lambda tck, mest=10: _roots(tck, mest))


def _fitted(
    x: Any, y: Any, w: Any, ends: Any, k: Any, inner: Any, *, per: bool = False
) -> tuple[Any, ...]:
    """The spline through the data, or with `inner` knots that nearest to them."""
    (x, y), k = floats(x, y), operator.index(k)
    if per and (inner is not None or not k % 2):
        raise NoRuleError("a periodic spline of even degree or with given knots")
    start, stop = (x[side] if end is None else end for side, end in zip((0, -1), ends))
    if inner is not None:
        t = basis.clamped(start, inner, stop, k)
    else:
        t = basis.periodic_knots(x, k) if per else basis.not_a_knot(x, k, start, stop)
    count = len(t) - k - 1

    def original(x: Any, y: Any, w: Any, t: Any) -> Any:
        given = {"s": 0} if inner is None else {"t": t[k + 1 : count]}
        return interpolate.splrep(x, y, w, t[k], t[count], k, per=per, **given)[1][:count]

    def model(x: Array, y: Array, w: Any, t: Array) -> Array:
        if inner is not None:
            return basis.nearest_to(t, k, x, y, w)
        return (basis.periodically_through if per else basis.through)(t, k, x, y)

    return t, pad(modelled(original, model, x, y, w, t), (0, k + 1)), k


@rule(interpolate.splrep)
def _splrep(
    x: Any, y: Any, w: Any = None, xb: Any = None, xe: Any = None, k: Any = 3, task: int = 0,
    s: Any = None, t: Any = None, full_output: Any = 0, per: Any = 0, quiet: Any = 1,
) -> Any:  # fmt: skip
    if full_output or task > 0:
        raise NoRuleError("full_output or task=1")
    if t is None:
        _refuse_smoothing(s, is_default_zero=w is None)
    return _fitted(x, y, w, (xb, xe), k, t, per=bool(per))


@rule(interpolate.splprep)
def _splprep(
    x: Any, w: Any = None, u: Any = None, ub: Any = None, ue: Any = None, k: Any = 3, task: int = 0,
    s: Any = None, t: Any = None, full_output: Any = 0, nest: Any = None, per: Any = 0,
    quiet: Any = 1,
) -> Any:  # fmt: skip
    if full_output or task:
        raise NoRuleError("full_output or task")
    _refuse_smoothing(s)
    (points,) = floats(x)
    points = xp.concat([points[:, :-1], points[:, :1]], axis=1) if per else points
    if u is None:
        chords = np.linalg.norm(points[:, 1:] - points[:, :-1], axis=0)
        u = xp.cumulative_sum(chords, include_initial=True)
        u, ub, ue = u / u[-1], None, None
    curves = [_fitted(u, row, None, (ub, ue), k, None, per=bool(per)) for row in points]
    return [curves[0][0], [c[: -k - 1] for _, c, _ in curves], k], floats(u)[0]


def _become(self: Any, kind: Any, x: Any, y: Any, w: Any, tck: Any, ext: Any) -> None:
    """Fill in a univariate spline as SciPy does for one that it derives from another."""
    parts = vars(UnivariateSpline._from_tck(tck, _OUTSIDE[ext]))
    x, y, w = floats(x, y, 1.0 if w is None else w)
    residual = (
        xp.sum(xp.square(w * (y - _values(tck, x, 0, 0)))) if kind is LSQUnivariateSpline else 0.0
    )
    parts["_data"] = (*parts["_data"][:10], residual, *parts["_data"][11:])
    for name, part in parts.items():
        attributes.set(self, name, part)
    if type(self) is UnivariateSpline:
        self.__class__ = kind


@rule(InterpolatedUnivariateSpline.__init__)
def _interpolating(
    self: Any, x: Any, y: Any, w: Any = None, bbox: Any = (None, None), k: Any = 3, ext: Any = 0,
    check_finite: bool = False, *, s: Any = 0,
) -> None:  # fmt: skip
    _refuse_smoothing(s)
    x, y, w, _, ext = followed(self.validate_input, x, y, w, [None, None], k, 0, ext, check_finite)
    _become(self, InterpolatedUnivariateSpline, x, y, w, _fitted(x, y, w, bbox, k, None), ext)


@rule(UnivariateSpline.__init__)
def _smoothing(
    self: Any, x: Any, y: Any, w: Any = None, bbox: Any = (None, None), k: Any = 3, s: Any = None,
    ext: Any = 0, check_finite: bool = False,
) -> None:  # fmt: skip
    _interpolating(self, x, y, w, bbox, k, ext, check_finite, s=s)


@rule(LSQUnivariateSpline.__init__)
def _least_squares(
    self: Any, x: Any, y: Any, t: Any, w: Any = None, bbox: Any = (None, None), k: Any = 3,
    ext: Any = 0, check_finite: bool = False,
) -> None:  # fmt: skip
    x, y, w, _, ext = followed(
        self.validate_input, x, y, w, [None, None], k, None, ext, check_finite
    )
    _become(self, LSQUnivariateSpline, x, y, w, _fitted(x, y, w, bbox, k, t), ext)


@rule(UnivariateSpline.__call__, state=("_eval_args", "ext"))
def _call(tck: Any, default: Any, self: Any, x: Any, nu: Any = 0, ext: Any = None) -> Array:
    return _values(tck, x, nu, default if ext is None else ext)


_of_spline = functools.partial(rule, state=("_eval_args",))
_of_spline(UnivariateSpline.integral)(lambda tck, self, a, b: _integral(tck, a, b))
_of_spline(UnivariateSpline.derivatives)(lambda tck, self, x: _derivatives(tck, x))
_of_spline(UnivariateSpline.roots)(lambda tck, self: _roots(tck, 3 * len(tck[0])))


@rule(RectBivariateSpline.__init__)
def _on_rectangle(
    self: Any, x: Any, y: Any, z: Any, bbox: Any = (None,) * 4, kx: Any = 3, ky: Any = 3,
    s: Any = 0, maxit: int = 20,
) -> None:  # fmt: skip
    _refuse_smoothing(s)
    (x, y, z), ks = floats(x, y, z), (operator.index(kx), operator.index(ky))
    x, y = flat(x), flat(y)

    def knots(x: Array, y: Array) -> list[Array]:
        return [basis.not_a_knot(x, ks[0], *bbox[:2]), basis.not_a_knot(y, ks[1], *bbox[2:])]

    c = modelled(
        lambda x, y, z, bbox: RectBivariateSpline(x, y, z, bbox, *ks).get_coeffs(),
        lambda x, y, z, bbox: flat(basis.through_grid(knots(x, y), ks, (x, y), z)),
        x, y, z, list(bbox),
    )  # fmt: skip
    for name, part in ("fp", 0.0), ("tck", (*knots(x, y), c)), ("degrees", ks):
        attributes.set(self, name, part)


def _surface_of(tck: Any, degrees: Any) -> tuple[list[Array], Array, list[int]]:
    (*ts, c), ks = floats(*tck[:3]), list(map(operator.index, degrees))
    rows, columns = (len(t) - k - 1 for t, k in zip(ts, ks))
    return ts, xp.reshape(c[: rows * columns], (rows, columns)), ks


@rule(BivariateSpline.__call__, state=("tck", "degrees"))
def _surface(
    tck: Any, degrees: Any, self: Any, x: Any, y: Any, dx: Any = 0, dy: Any = 0, grid: bool = True
) -> Array:
    (ts, c, ks), nus = _surface_of(tck, degrees), fixed((dx, dy))
    if any(nus) and not all(0 <= nu < k for nu, k in zip(nus, ks)):
        raise ValueError(f"the orders {nus} of the derivative must be below the degrees {ks}")
    x, y = (_held(at, basis.ends_of(t, k)) for at, t, k in zip(floats(c, x, y)[1:], ts, ks))
    if not grid:
        return basis.tensor_spline(ts, c, ks, nus, xp.broadcast_arrays(x, y))[...]
    for t, k, nu, at in zip(ts, ks, nus, map(flat, (x, y))):
        require(
            read(at[1:] >= at[:-1]), lambda: ValueError("x and y must increase when grid is True")
        )
        c = basis.spline(t, c, k, nu, at).T
    return c


@rule(BivariateSpline.integral, state=("tck", "degrees"))
def _volume(tck: Any, degrees: Any, self: Any, xa: Any, xb: Any, ya: Any, yb: Any) -> Array:
    (tx, ty), c, (kx, ky) = _surface_of(tck, degrees)
    return integral_of(ty, integral_of(tx, c, kx, xa, xb, False), ky, ya, yb, False)[()]


@rule(interpolate.bisplev)
def _bisplev(x: Any, y: Any, tck: Any, dx: Any = 0, dy: Any = 0) -> Array:
    result = _surface(tck[:3], tck[3:], None, x, y, dx, dy)
    return result if len(result) > 1 else result[0] if result.size > 1 else result[0, 0]
