"""Formulas of NPBench (github.com/spcl/npbench) that have no loop, at its size S.

Each task is the gradient, with respect to every array, of a fixed weighting of the results.
"""

import numpy as np

from benchmarks.workloads import Task


def _task(kernel, shapes, result_shapes, dtype=float):
    def run(ad, xp, *arrays):
        def loss(variables, weights):
            return sum(xp.sum(w * y) for w, y in zip(weights, kernel(xp, *variables)))

        value, gradients = ad.value_and_grad(loss)(arrays[: len(shapes)], arrays[len(shapes) :])
        return value, *gradients

    return Task(run, lambda r: tuple(r.random(s, dtype) for s in (*shapes, *result_shapes)))


def great_circle(xp, north, east, other_north, other_east):
    across = xp.cos(north) * xp.cos(other_north) * xp.sin((other_east - east) / 2) ** 2
    haversine = xp.sin((other_north - north) / 2) ** 2 + across
    return [2 * xp.arctan2(xp.sqrt(haversine), xp.sqrt(1 - haversine))]


def gemver(xp, a, u1, v1, u2, v2, w, x, y, z):
    a = a + xp.outer(u1, v1) + xp.outer(u2, v2)
    x = x + 1.2 * y @ a + z
    return a, x, w + 1.5 * a @ x


def horizontal_diffusion(xp, field, coefficient):
    middle = field[1:-1, 1:-1]
    curvature = 4 * middle - field[2:, 1:-1] - field[:-2, 1:-1] - field[1:-1, 2:] - field[1:-1, :-2]

    def divergence(curvature, middle, axis):
        flux = xp.diff(curvature, axis=axis)
        return xp.diff(xp.where(flux * xp.diff(middle, axis=axis) > 0, 0, flux), axis=axis)

    total = divergence(curvature[:, 1:-1], middle[:, 1:-1], 0)
    total = total + divergence(curvature[1:-1], middle[1:-1], 1)
    return [field[2:-2, 2:-2] - coefficient * total]


def softmax(xp, x):
    weights = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return [weights / xp.sum(weights, axis=-1, keepdims=True)]


def azimuthal_means(xp, data, radius):
    return [xp.histogram(radius, 1000, weights=data)[0] / xp.histogram(radius, 1000)[0]]


def cholesky(xp, a):
    return [xp.linalg.cholesky((a + a.T) / 2 + len(a) * xp.eye(len(a)))]


_TALL, _GRID, _SCORES, _CUBE = (4000, 5000), (64, 64, 60), (16, 16, 128, 128), (60, 60, 1, 128)

NPBENCH = {
    "arc_distance": _task(great_circle, [100_000] * 4, [100_000]),
    "atax": _task(lambda xp, a, x: [(a @ x) @ a], [_TALL, 5000], [5000]),
    "azimint_hist": _task(azimuthal_means, [400_000] * 2, [1000]),
    "bicg": _task(lambda xp, a, p, r: [r @ a, a @ p], [_TALL, 5000, 4000], [5000, 4000]),
    "cholesky2": _task(cholesky, [(1000, 1000)], [(1000, 1000)]),
    "doitgen": _task(lambda xp, a, c: [a @ c], [_CUBE, (128, 128)], [_CUBE]),
    "gemm": _task(
        lambda xp, a, b, c: [1.5 * a @ b + 1.2 * c],
        [(1000, 1200), (1200, 1100), (1000, 1100)],
        [(1000, 1100)],
    ),
    "gemver": _task(gemver, [(1000, 1000), *[1000] * 8], [(1000, 1000), 1000, 1000]),
    "gesummv": _task(
        lambda xp, a, b, x: [1.5 * a @ x + 1.2 * b @ x], [(2000, 2000), (2000, 2000), 2000], [2000]
    ),
    "hdiff": _task(horizontal_diffusion, [(68, 68, 60), _GRID], [_GRID]),
    "softmax": _task(softmax, [_SCORES], [_SCORES], np.float32),
}
