"""Calls of scipy.optimize, each a function of `X0`. Tolerances are tight for finite differences."""

# ruff: noqa: E501 - a table reads best with one call on each line.

import numpy as np
from scipy import optimize
from scipy.optimize import elementwise

from tests.scipy_solvers.inputs import BASE, DATA, X0, T, square  # noqa: F401

EXACT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}


def fields(result, *names):
    return [result[name] for name in names]


def cubic(s, x):
    return s**3 + x[0] * s - x[1]


def system(v, x):
    return v**3 + square(x) @ v - x


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def decay_slopes(t, height, rate):
    return np.stack([np.exp(-rate * t), -t * decay(t, height, rate)], axis=1)


def bowl(v, x):
    return np.sum(np.cosh(v - x[:3])) + x[3] * v @ v + x[4] * v[0] * v[1]


def bowl_slope(v, x):
    return np.sinh(v - x[:3]) + 2 * x[3] * v + x[4] * np.array([v[1], v[0], 0])


def minimized(x, **options):
    options = {"jac": bowl_slope, "tol": 1e-15} | options
    return fields(optimize.minimize(bowl, np.zeros(3), args=(x,), **options), "x", "fun")


def constrained(x):
    ball = {"type": "ineq", "fun": lambda v: 0.1 * x[5] - v @ v, "jac": lambda v: -2 * v}
    plane = {
        "type": "eq",
        "fun": lambda v, c: v[0] - c * v[2],
        "args": (x[0],),
        "jac": lambda v, c: np.array([1, 0, -c]),
    }
    slack = {"type": "ineq", "fun": lambda v: 9 - v[0], "jac": lambda v: np.array([-1.0, 0, 0])}
    return minimized(x, method="SLSQP", constraints=[ball, plane, slack])


def with_objects(x):
    line = optimize.LinearConstraint(np.array([[1.0, x[0], 0]]), x[1], np.inf)
    return minimized(x, method="SLSQP", constraints=line, bounds=optimize.Bounds([-9, -9, x[2]], 9))


def fitted(x, **options):
    return optimize.least_squares(
        lambda p: decay(T, *p) - x, [1.0, 0.5], jac="cs", **EXACT, **options
    )


def curve(x, **options):
    return optimize.curve_fit(
        decay, T * x[0], decay(T, 2, 1) + 0.01 * x, jac=decay_slopes, **EXACT, **options
    )


# fmt: off
CASES = {
    "brentq": lambda x: optimize.brentq(lambda s: cubic(s, x), 0, 3, xtol=1e-14),
    "brentq args": lambda x: optimize.brentq(cubic, 0, 3 * x[0], args=(x,), xtol=1e-14, full_output=True)[1].root,
    "toms748": lambda x: optimize.toms748(cubic, 0, 3, args=(x,), xtol=1e-14),
    "newton": lambda x: optimize.newton(cubic, x[0], lambda s, x: 3 * s**2 + x[0], args=(x,), tol=1e-14),
    "newton many": lambda x: optimize.newton(lambda s: s**3 + s - x, np.ones(6), lambda s: 3 * s**2 + 1, tol=1e-14),
    "newton complex": lambda x: optimize.newton(lambda z: z**2 + x[0] * z + x[1], 1j, tol=1e-14),
    "root_scalar": lambda x: optimize.root_scalar(lambda s: (cubic(s, x), 3 * s**2 + x[0]), x0=1.0, fprime=True, xtol=1e-14).root,
    "nested": lambda x: optimize.brentq(lambda s: optimize.brentq(lambda r: r**3 + r - s * x[0], -9, 9, xtol=1e-15) - x[1], 0, 9, xtol=1e-14),
    "fsolve": lambda x: optimize.fsolve(system, np.zeros(6), args=(x,), xtol=1e-13),
    "root": lambda x: optimize.root(lambda v: [v[0] ** 2 - x[0], v[0] * v[1] - x[1]], [1, 1], method="lm", tol=1e-15).x,
    "newton_krylov": lambda x: optimize.newton_krylov(lambda v: v**3 + v - x.reshape(2, 3), np.ones((2, 3)), f_tol=1e-13),
    "fixed_point": lambda x: optimize.fixed_point(lambda v: np.cos(v) * x[:2], [0.5, 0.5], xtol=1e-14),
    "find_root": lambda x: elementwise.find_root(lambda s, c: s**3 + x[0] * s - c, (0, 3), args=(x,)).x,
    "find_root at once": lambda x: elementwise.find_root(lambda s, c: s - c, (0, 1.4), args=(x[0],)).x,
    "bracket_root": lambda x: elementwise.find_root(lambda s, c: s**3 - c, elementwise.bracket_root(lambda s, c: s**3 - c, 0.0, args=(x,)).bracket, args=(x,)).x,
    "find_minimum": lambda x: elementwise.find_minimum(lambda s, c: np.cosh(s - c) + s**2, (-3, 0.3, 3), args=(x,)).f_x,
    "minimize": minimized,
    "minimize value": lambda x: optimize.minimize(lambda v: bowl(v, x), np.zeros(3), tol=1e-10).fun,
    "minimize jac=True": lambda x: optimize.minimize(lambda v: (bowl(v, x), bowl_slope(v, x)), np.zeros(3), jac=True, tol=1e-13).x,
    "minimize along a valley": lambda x: optimize.minimize(lambda v: np.cosh(v[0] + v[1] - x[0]) + (v[0] + v[1]) ** 2, np.zeros(2), tol=1e-10).fun,
    "minimize bounds": lambda x: minimized(x, bounds=[(x[2], None), (None, None), (-1, 9)]),
    "minimize constraints": constrained,
    "minimize constraint objects": with_objects,
    "minimize_scalar": lambda x: optimize.minimize_scalar(lambda s: np.cosh(s - x[0]) + x[1] * s**2).fun,
    "fminbound": lambda x: optimize.fminbound(lambda s: np.cosh(s - x[0]), x[1], 3, xtol=1e-12, full_output=True)[:2],
    "fmin_bfgs": lambda x: optimize.fmin_bfgs(bowl, np.zeros(3), bowl_slope, args=(x,), gtol=1e-13, disp=False),
    "fmin_l_bfgs_b": lambda x: optimize.fmin_l_bfgs_b(bowl, np.zeros(3), bowl_slope, args=(x,), factr=1, pgtol=1e-13)[1],
    "least_squares": lambda x: fields(fitted(x), "x", "cost", "fun", "jac"),
    "least_squares robust": lambda x: fields(fitted(x, loss="soft_l1", f_scale=x[0]), "x", "cost"),
    "least_squares bounds": lambda x: fitted(x, bounds=([-9, x[2]], 9)).x,
    "leastsq": lambda x: optimize.leastsq(lambda p: decay(T, *p) - x, [1.0, 0.1], Dfun=lambda p: decay_slopes(T, *p), full_output=True, **EXACT)[:2],
    "curve_fit": curve,
    "curve_fit sigma": lambda x: curve(x, p0=[2, 1], sigma=np.diag(x) + 0.1, absolute_sigma=True),
    "nnls": lambda x: optimize.nnls(BASE[:, :4] * x[:4], DATA + x),
    "lsq_linear": lambda x: optimize.lsq_linear(BASE[:, :4], DATA + x, bounds=(-0.1, x[2]), method="bvls").x,
}
# fmt: on
