import numpy as np
import pytest
from scipy import interpolate as si

import arraygrad as ag
from tests.libraries.agreement import assert_agrees
from tests.support import assert_close, numerical_jacobian

rng = np.random.default_rng(0)
X, Y, TABLE = np.cumsum(rng.uniform(0.3, 0.7, 9)), rng.normal(size=9), rng.normal(size=(9, 7, 2))
AT, POINTS = rng.uniform(-0.5, 6, (2, 3)), rng.uniform(0.8, 3, (5, 2))


def closed(y):
    return np.concatenate([y[:-1], y[:1]])


def uses(spline, at):
    ends = at[0, 0], at[1, 0]
    parts = spline(at), spline(at, 1), spline.antiderivative()(at), spline.integrate(*ends)
    return np.concatenate([np.ravel(part) for part in (*parts, spline(at, extrapolate=False))])


MAKERS = {
    "cubic": lambda x, y: si.CubicSpline(x, y, bc_type=("natural", (1, y[0]))),
    "cubic_periodic": lambda x, y: si.CubicSpline(x, closed(y), bc_type="periodic"),
    "pchip_columns": lambda x, y: si.PchipInterpolator(x, np.stack([y, y * y]), axis=1),
    "descending": lambda x, y: si.PPoly(np.stack([y[1:], y[:-1] + 1j]), x[::-1]),
    "bernstein": lambda x, y: si.BPoly(np.stack([y[1:], x[1:], y[:-1]]), x),
    "linear": lambda x, y: si.make_interp_spline(x, y, 1),
    "quadratic": lambda x, y: si.make_interp_spline(x, np.stack([y, x * y]), 2, axis=1),
    "with_slopes": lambda x, y: si.make_interp_spline(x, y, bc_type=([(1, y[1])], "natural")),
    "periodic": lambda x, y: si.make_interp_spline(x, closed(y), bc_type="periodic"),
    "periodic_even": lambda x, y: si.make_interp_spline(x, closed(y), 4, bc_type="periodic"),
    "least_squares": lambda x, y: si.make_lsq_spline(
        x, y, np.r_[0, 0, 0, x[4] + 0.1, 6, 6, 6], 2, x
    ),
}


@pytest.mark.parametrize("name", MAKERS)
def test_splines_in_knots_values_and_points(name):
    assert_agrees(lambda x, y, at: uses(MAKERS[name](x, y), at), X, Y, AT, tolerance=1e-5)


@pytest.mark.parametrize("options", [{"k": 2}, {"k": 3, "per": 1}, {"t": [2.0, 3.1], "xe": 7.0}])
def test_splrep(options):
    def f(x, y, at):
        tck = si.splrep(x, y, **options)
        values = [si.splev(at, tck, der, ext) for der in (0, 1) for ext in (0, 1, 3)]
        return np.stack(values) + si.splint(at[0, 0], at[1, 0], tck)

    assert_agrees(f, X, Y, AT)


def test_curves_and_classes():
    def f(x, y, at):
        tck, u = si.splprep([x, y], s=0)
        spline, fit = si.UnivariateSpline(x, y, s=0), si.LSQUnivariateSpline(x, y, [2.0])
        numbers = u[3] + fit.get_residual() + spline.integral(1, 2) + spline.derivatives(2.0)[2]
        return si.splev(at / 6, tck)[1] + spline.derivative()(at) + fit(at) + numbers

    assert_agrees(f, X, Y, AT)


@pytest.mark.parametrize("make", [si.CubicSpline, si.InterpolatedUnivariateSpline])
def test_roots_to_second_order(make):
    def total(y):
        return np.sum(make(X, y).roots() ** 2)

    assert_close(ag.grad(total)(Y), numerical_jacobian(total, Y), 1e-5, 1e-6)
    assert_close(ag.hessian(total)(Y), numerical_jacobian(ag.grad(total), Y), 1e-4, 1e-5)


@pytest.mark.parametrize("method", ["linear", "nearest", "cubic", "pchip"])
def test_regular_grids(method):
    import scipy.sparse.linalg

    options = {"solver": scipy.sparse.linalg.spsolve} if method == "cubic" else {}

    def f(x, values, at):
        grid = si.RegularGridInterpolator((x[::-1], X[:7]), values, method, False, -1.0, **options)
        return grid((at[:, :1], at[:2, 1]))

    assert_agrees(f, X, TABLE, POINTS - 0.4)


def test_surfaces():
    def f(x, values, at):
        surface = si.RectBivariateSpline(x, X[:7], values, ky=2)
        on_grid = surface(np.sort(at[:, 0]), [0.0, 2.0], dx=1)
        return on_grid + surface.ev(*at.T)[:, None] + surface.integral(1, at[0, 0], 0, 2)

    assert_agrees(f, X, TABLE[..., 0], POINTS * 1.5)


def test_scattered_points():
    sites = rng.uniform(0, 4, (9, 2))
    assert_agrees(lambda y, at: si.griddata(sites, y, at, rescale=True), Y, POINTS)
    assert_agrees(lambda p, y, at: si.RBFInterpolator(p, y)(at), sites, Y, POINTS)

    def moved(sites):
        return si.LinearNDInterpolator(sites, Y, 0.0)(POINTS)

    assert_close(ag.jacobian(moved)(sites), numerical_jacobian(moved, sites), 1e-5, 1e-6)


def test_smoothing_is_refused_with_advice():
    with pytest.raises(ag.GradientLostError, match=r"UnivariateSpline.*make_lsq_spline"):
        ag.grad(lambda y: si.UnivariateSpline(X, y)(1.0))(Y)


def test_scipys_checks_of_the_data_remain(maybe_jit):
    f = maybe_jit(ag.grad(lambda x: si.make_interp_spline(x, Y)(1.0)))
    f(X)
    with pytest.raises(ValueError, match="increasing"):
        f(X[::-1].copy())
