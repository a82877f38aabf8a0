"""Calls of scipy.integrate, each a function of `X0`. Tolerances are tight for finite differences."""

# ruff: noqa: E501 - a table reads best with one call on each line.
import math

import numpy as np
from scipy import integrate

from tests.scipy_solvers.inputs import DATA, X0, T

TIGHT = {"rtol": 1e-10, "atol": 1e-11}
SHORT = T / 4


def predation(t, y, x):
    return [x[0] * y[0] - x[1] * y[0] * y[1], x[2] * y[0] * y[1] - x[3] * y[1] + np.sin(t)]


def hunted(x, method="DOP853", **options):
    return integrate.solve_ivp(predation, (0, 0.5), x[4:], method, args=(x,), **TIGHT, **options)


def landing(x):
    def ground(t, y):
        return y[0] - x[3] * t

    def halfway(t, y):
        return y[0] - 0.8

    ground.terminal = True
    found = integrate.solve_ivp(
        lambda t, y: [y[1], -9.8 * x[0] - x[2] * y[1]],
        (0, 10),
        [x[1], 0.0],
        "DOP853",
        events=[ground, halfway],
        **TIGHT,
    )
    return found.t_events, found.y_events, found.t[-1], found.y[:, -1]


def dosed(t, y, x):
    if t < 0.25:
        return -x[0] * y + x[1]
    return -x[2] * y**2


def diffusion(t, u, x):
    return np.diff(np.resize(x, len(u) + 1) * np.diff(u, prepend=0, append=0)) - u**3


def rod(x, method):
    return integrate.solve_ivp(
        diffusion, (0, 0.1), np.linspace(0, x[0], 14), method, [0.05, 0.1], args=(x,), **TIGHT
    ).y


def bell(s, x):
    return np.exp(-x[0] * s * s)


# fmt: off
CASES = {
    **{method: lambda x, method=method: hunted(x, method, t_eval=SHORT).y for method in ("RK45", "DOP853", "Radau", "BDF", "LSODA")},
    "own steps": lambda x: hunted(x).y[:, -1],
    "moving times": lambda x: integrate.solve_ivp(predation, (x[0], -x[2]), x[4:], "DOP853", x[2] * np.array([1, -0.5]), args=(x,), **TIGHT).y,
    "moving end": lambda x: integrate.solve_ivp(predation, (0, x[2]), [1, 1], "DOP853", args=(x,), **TIGHT).y[:, -1],
    "dense output": lambda x: hunted(x, dense_output=True).sol(x[:3] / 4),
    "events": landing,
    "complex": lambda x: integrate.solve_ivp(lambda t, y: 1j * x[:2] * y[::-1] * abs(y), (0, 0.5), x[2:4] + 0.5j, "DOP853", [0.5], **TIGHT).y,
    "vectorized": lambda x: integrate.solve_ivp(lambda t, y: -x[:2, None] * y[::-1] ** 2, (0, 0.5), [1, 1], "DOP853", [0.5], vectorized=True, **TIGHT).y,
    "many states": lambda x: rod(x, "DOP853"),
    "many states, stiff": lambda x: rod(x, "Radau"),
    "branching": lambda x: integrate.solve_ivp(dosed, (0, 0.5), [1.0], "DOP853", [0.5], args=(x,), rtol=1e-12, atol=1e-12).y,
    "odeint": lambda x: integrate.odeint(lambda y, t: predation(t, y, x), x[4:], SHORT * x[0], **TIGHT),
    "odeint scalar": lambda x: integrate.odeint(lambda t, y, k: -k * y[0], x[1], SHORT, args=(x[0],), tfirst=True, **TIGHT),
    "quad": lambda x: integrate.quad(bell, x[2], x[1], args=(x,))[0],
    "quad math": lambda x: integrate.quad(lambda s: math.exp(-x[0] * s) / math.sqrt(s), 0, np.inf, epsabs=1e-12, epsrel=1e-12)[0],
    "quad empty": lambda x: integrate.quad(lambda s: bell(s, x), x[0], X0[0])[0],
    "quad complex": lambda x: integrate.quad(lambda s: np.exp(1j * x[0] * s), 0, x[1], complex_func=True)[0],
    "quad weighted": lambda x: integrate.quad(bell, 0, x[1], args=(x,), weight="cos", wvar=9 * x[2])[0],
    "quad kink": lambda x: integrate.quad(lambda s: max(s - x[0], 0) ** 2, 0, 2, points=[x[0]])[0],
    "quad_vec": lambda x: integrate.quad_vec(lambda s: np.sin(s * np.outer(x, T[:2])), 0, x[0])[0],
    "dblquad": lambda x: integrate.dblquad(lambda v, u: x[0] * u * np.exp(-v), 0, x[1], lambda u: x[2] * u, 2)[0],
    "nquad": lambda x: integrate.nquad(lambda u, v, c: np.cos(c * u * v), [lambda v, c: [0, c * v], [x[1], 2]], args=(x[0],))[0],
    "tanhsinh": lambda x: integrate.tanhsinh(lambda s, c: np.exp(-c * s) * x[0], 0, x[1:3], args=(x[3:5],)).integral,
    "cubature": lambda x: integrate.cubature(lambda p: np.exp(-p[:, :1] * p[:, 1:] * x[:2]), [0, 0], x[2:4]).estimate,
    "sampled": lambda x: (integrate.simpson(x**2, x=np.cumsum(x)), integrate.cumulative_trapezoid(x, DATA * x, initial=0), integrate.cumulative_simpson(x, dx=x[0]), integrate.romb(x[:5], x[5])),
    "fixed_quad": lambda x: integrate.fixed_quad(bell, 0, x[1], args=(x,))[0],
}
# fmt: on
