"""``python -m benchmarks.scipy_costs``: a derivative through SciPy, against the plain call.

Each program is plain SciPy, run eagerly. The two are timed in turns, and the medians compared.
"""

import argparse
import statistics
import sys
import time

import numpy as np
from scipy import integrate, linalg, ndimage, sparse
from scipy.sparse.linalg import spsolve

import arraygrad as ag

#: By name: what makes the program and its argument, and the largest ratio that is aimed for.
ROWS = {}


def row(name, target):
    return lambda make: ROWS.update({name: (make, target)}) or make


def with_gradient(f, x):
    return f, ag.value_and_grad(f), x


@row("spsolve, a plate of 100,000 unknowns", 2.5)
def plate(side=316):
    nodes = np.arange(side * side).reshape(side, side)
    first = np.r_[nodes[:-1].ravel(), nodes[:, :-1].ravel()]
    second = np.r_[nodes[1:].ravel(), nodes[:, 1:].ravel()]
    rows, cols = np.r_[first, second, first, second], np.r_[first, second, second, first]

    def compliance(conductance):
        values = np.concatenate([conductance, conductance, -conductance, -conductance])
        matrix = sparse.coo_array((values, (rows, cols))).tocsc()[1:, 1:]
        return np.sum(spsolve(matrix, np.ones(nodes.size - 1)))

    return with_gradient(compliance, np.linspace(1, 2, len(first)))


@row("spsolve, a rod of 100,000 unknowns", 2.5)
def rod(size=100_000):
    def compliance(k):
        bands = [-k[1:-1], k[:-1] + k[1:], -k[1:-1]]
        matrix = sparse.diags_array(bands, offsets=[-1, 0, 1], format="csc")
        return np.sum(spsolve(matrix, np.ones(size)))

    return with_gradient(compliance, np.linspace(1, 2, size + 1))


@row("cho_factor and cho_solve, 2,000 unknowns", 2.5)
def cholesky(size=2000):
    points = np.linspace(0, 1, size)
    kernel = np.exp(-np.abs(points[:, None] - points)) + np.eye(size)
    return with_gradient(lambda a: points @ linalg.cho_solve(linalg.cho_factor(a), points), kernel)


@row("gaussian_filter, 1,000 by 1,000", 2.5)
def blur(side=1000):
    image = np.random.default_rng(0).normal(size=(side, side))
    return with_gradient(lambda x: np.sum(ndimage.gaussian_filter(x, 3.0) ** 2), image)


def _misfit(field, start, end, **options):
    times = np.linspace(0, end, 50)

    def misfit(p):
        found = integrate.solve_ivp(field, (0, end), start, t_eval=times, args=(p,), **options)
        return np.sum(found.y**2)

    return misfit


def _predation(t, y, p):
    return [p[0] * y[0] - p[1] * y[0] * y[1], y[0] * y[1] - p[2] * y[1]]


@row("solve_ivp, 3 parameters", 5)
def predators():
    misfit = _misfit(_predation, [1.0, 1.0], 10, rtol=1e-8, atol=1e-8)
    return with_gradient(misfit, np.array([1.5, 1.0, 3.0]))


@row("solve_ivp, 3 parameters, default tolerances", 5)
def predators_roughly():
    return with_gradient(_misfit(_predation, [1.0, 1.0], 10), np.array([1.5, 1.0, 3.0]))


@row("solve_ivp, 1,000 parameters of a network, 2 states", 5)
def network(width=200):
    def field(t, y, p):
        layers = p.reshape(5, width)
        return layers[:2] @ np.tanh(y @ layers[2:4] + layers[4]) / width**0.5

    misfit = _misfit(field, [1.0, 0.5], 20, rtol=1e-8, atol=1e-8)
    return with_gradient(misfit, np.random.default_rng(1).normal(size=5 * width))


@row("solve_ivp, 1,000 parameters and 1,000 states", 5)
def reaction(size=1000):
    def field(t, u, p):
        return 20 * (np.roll(u, 1) - 2 * u + np.roll(u, -1)) + p * u * (1 - u)

    start = np.exp(-(np.linspace(-9, 9, size) ** 2))
    return with_gradient(_misfit(field, start, 10, rtol=1e-6, atol=1e-8), np.linspace(1, 2, size))


@row("a banded Jacobian of 100,000 unknowns, pattern known", 20)
def banded(size=100_000):
    def f(u):
        return u[:-2] - 2 * u[1:-1] + u[2:] + np.exp(u[1:-1])

    return f, ag.jacobian(f, sparse=True), np.linspace(0, 1, size)


def _milliseconds(function, x):
    start = time.perf_counter()
    function(x)
    return 1e3 * (time.perf_counter() - start)


def measure(make, seconds):
    """The median times of the plain call and of the one with derivatives."""
    *functions, x = make()
    for function in functions:
        function(x)
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        times.append([_milliseconds(function, x) for function in functions])
    return map(statistics.median, zip(*times))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("only", nargs="?", default="", help="a part of the names of rows to run")
    parser.add_argument("--seconds", type=float, default=2.0, help="how long to time each row")
    options = parser.parse_args(arguments)
    print("| Program | Plain, ms | With derivatives, ms | Ratio | Target |\n|---|--:|--:|--:|--:|")
    misses = 0
    for name, (make, target) in ROWS.items():
        if options.only in name:
            plain, ours = measure(make, options.seconds)
            print(
                f"| {name} | {plain:.1f} | {ours:.1f} | {ours / plain:.2f} | {target:g} |",
                flush=True,
            )
            misses += ours > target * plain
    return misses


if __name__ == "__main__":
    sys.exit(bool(main()))
