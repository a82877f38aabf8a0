"""The evals of GradBench (github.com/gradbench/gradbench) at one size each, on random data.

`particle` and `saddle` are in nested_optimisers.py.
"""

import itertools
import math

import numpy as np

from benchmarks.workloads import Task, logsumexp, put


def _fold(ad, step, carry, items):
    """A plain loop, which JAX's users have to write as a scan."""
    if ad.__name__ == "jax":
        return ad.lax.scan(lambda carry, item: (step(carry, item), None), carry, items)[0]
    for item in items:
        carry = step(carry, item)
    return carry


def _value_and_gradients(ad, loss, *variables):
    value, gradients = ad.value_and_grad(loss, argnums=tuple(range(len(variables))))(*variables)
    return value, *gradients


def _rotated(xp, axis, point):
    """By Rodrigues' formula, about `axis` and by its length."""
    angle = xp.sqrt(xp.sum(axis * axis))
    unit = axis / angle
    along = unit * xp.sum(unit * point)
    return along + (point - along) * xp.cos(angle) + xp.cross(unit, point) * xp.sin(angle)


def bundle_adjustment(ad, xp, cameras, points, weights, seen_by, seen, features):
    """The blocks of the sparse Jacobian of the reprojection errors."""

    def error(camera, point, weight, feature):
        local = _rotated(xp, camera[:3], point - camera[3:6])
        flat = local[:2] / local[2]
        square = xp.sum(flat * flat)
        distorted = flat * (1 + camera[9] * square + camera[10] * square * square)
        return weight * (distorted * camera[6] + camera[7:9] - feature)

    blocks = ad.vmap(ad.jacobian(error, argnums=(0, 1, 2)))
    penalties = ad.vmap(ad.grad(lambda weight: 1 - weight * weight))
    return *blocks(cameras[seen_by], points[seen], weights, features), penalties(weights)


def determinant(ad, xp, matrix):
    """By expansion in minors, with all those of one order at once."""
    order = len(matrix)

    def by_minors(a):
        minors, known = a[-1], [(j,) for j in range(order)]
        for size in range(2, order + 1):
            places = {columns: place for place, columns in enumerate(known)}
            known = list(itertools.combinations(range(order), size))
            rest = np.array([[places[c[:k] + c[k + 1 :]] for k in range(size)] for c in known])
            signs = (-1.0) ** np.arange(size)
            minors = xp.sum(signs * a[-size][np.array(known)] * minors[rest], axis=1)
        return minors[0]

    return _value_and_gradients(ad, by_minors, matrix)


def gaussian_mixture(ad, xp, weights, means, log_diagonals, lower, points):
    count, size = means.shape

    def log_posterior(weights, means, log_diagonals, lower):
        columns, rows = np.triu_indices(size, 1)
        factors = put(xp.zeros((count, size, size)), (slice(None), rows, columns), lower)
        diagonals, log_dets = xp.exp(log_diagonals), xp.sum(log_diagonals, axis=1)
        centred = points[:, None, :] - means
        whitened = diagonals * centred + xp.einsum("kij,nkj->nki", factors, centred)
        densities = weights + log_dets - 0.5 * xp.sum(whitened**2, axis=2)
        likelihood = xp.sum(logsumexp(xp, densities, 1)) - len(points) * logsumexp(xp, weights, 0)
        return likelihood - 0.5 * (xp.sum(diagonals**2) + xp.sum(lower**2))

    return _value_and_gradients(ad, log_posterior, weights, means, log_diagonals, lower)


#: The wrist, five fingers of four bones each, and the forearm.
_PARENTS = (-1, *(0 if k % 4 == 0 else k for k in range(20)), 0)


def hand_tracking(ad, xp, pose, rest, inverse_rest, vertices, skin, matches, targets):
    """The Jacobian of the distances from a skinned mesh to measured points."""

    def turn(bend, spread):
        c, s, cs, ss = xp.cos(bend), xp.sin(bend), xp.cos(spread), xp.sin(spread)
        zero = 0 * bend
        rows = [[cs, -ss * c, ss * s, zero], [ss, cs * c, -cs * s, zero], [zero, s, c, zero]]
        return xp.stack([xp.stack(row) for row in [*rows, [zero, zero, zero, zero + 1]]])

    def errors(pose):
        bones = []
        for bone, parent in enumerate(_PARENTS):
            finger, joint = divmod(bone - 1, 4)
            relative = rest[bone]
            if 0 < bone <= 20 and joint:
                angles = pose[6 + 4 * finger : 10 + 4 * finger]
                bend, spread = (
                    (angles[0], angles[1]) if joint == 1 else (angles[joint], 0 * pose[0])
                )
                relative = relative @ turn(bend, spread)
            bones.append(relative if parent < 0 else bones[parent] @ relative)
        moves = (xp.stack(bones) @ inverse_rest)[:, :3]
        mesh = xp.sum((vertices @ moves.mT) * skin[:, :, None], axis=0)
        frame = xp.stack([_rotated(xp, pose[:3], unit) for unit in np.eye(3)])
        return xp.ravel(targets - (mesh @ frame + pose[3:6])[matches])

    jacobian = ad.jacfwd if ad.__name__ == "jax" else ad.jacobian
    return errors(pose), jacobian(errors)(pose)


def k_means(ad, xp, centres, points):
    """Newton's direction, for a Hessian that is diagonal."""

    def cost(centres):
        squares = xp.sum(points**2, axis=1)[:, None] + xp.sum(centres**2, axis=1)
        return xp.sum(xp.min(squares - 2 * points @ centres.T, axis=1))

    slope, curvature = ad.jvp(ad.grad(cost), (centres,), (xp.ones_like(centres),))
    return curvature, slope / curvature


def least_squares(ad, xp, coefficients, times):
    def misfit(coefficients):
        repeated = xp.where(xp.arange(len(coefficients)) == 0, 1.0, times[:, None])
        return 0.5 * xp.sum((xp.sign(times) - xp.cumprod(repeated, axis=1) @ coefficients) ** 2)

    return _value_and_gradients(ad, misfit, coefficients)


def log_sum_exp(ad, xp, x):
    return _value_and_gradients(ad, lambda x: logsumexp(xp, x, 0), x)


def lstm(ad, xp, layers, ends, start, text):
    """With diagonal weights. Each layer has four of them and four biases."""

    def sigmoid(x):
        return 1 / (1 + xp.exp(-x))

    def loss(layers, ends):
        def step(carry, pair):
            state, total = carry
            x, new = pair[0] * ends[0], []
            for p, (hidden, cell) in zip(layers, state):
                change = sigmoid(hidden * p[1] + p[5]) * xp.tanh(hidden * p[3] + p[7])
                cell = cell * sigmoid(x * p[0] + p[4]) + change
                x = sigmoid(x * p[2] + p[6]) * xp.tanh(cell)
                new.append(xp.stack([x, cell]))
            y = x * ends[1] + ends[2]
            return xp.stack(new), total + xp.sum(pair[1] * (y - xp.log(xp.sum(xp.exp(y)) + 2)))

        pairs = xp.stack([text[:-1], text[1:]], axis=1)
        return -_fold(ad, step, (start, 0.0), pairs)[1] / text[1:].size

    return _value_and_gradients(ad, loss, layers, ends)


def ode(ad, xp, rates, steps=100):
    def last(rates):
        def slope(y):
            return rates * xp.concatenate([xp.ones(1), y[:-1]])

        def step(y, h):
            k1 = slope(y)
            k2 = slope(y + h / 2 * k1)
            k3 = slope(y + h / 2 * k2)
            return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3))

        # GradBench takes the last component, which is zero unless there are more steps than rates.
        return xp.sum(_fold(ad, step, xp.zeros_like(rates), np.full(steps, 2 / steps)))

    return _value_and_gradients(ad, last, rates)


def _normal(*shapes):
    return lambda r: tuple(r.normal(size=shape) for shape in shapes)


def _scene(r, cameras=21, points=11_315, sightings=36_455):
    order = np.arange(sightings)
    cameras, points = r.normal(size=(cameras, 11)) / 9, r.normal(size=(points, 3)) + 9
    indices = order % len(cameras), order % len(points)
    return cameras, points, r.random(sightings), *indices, r.normal(size=(sightings, 2))


def _hand(r, vertices=10_000, points=1000):
    rest = np.eye(4) + r.normal(size=(22, 4, 4)) / 9
    mesh = r.normal(size=(vertices, 4)), r.dirichlet(np.ones(22), vertices).T.copy()
    matches = r.integers(vertices, size=points), r.normal(size=(points, 3))
    return r.normal(size=26), rest, np.linalg.inv(rest), *mesh, *matches


GRADBENCH = {
    "ba": Task(bundle_adjustment, _scene),
    "det": Task(determinant, _normal((11, 11))),
    "gmm": Task(
        gaussian_mixture, _normal(25, (25, 20), (25, 20), (25, math.comb(20, 2)), (1000, 20))
    ),
    "ht": Task(hand_tracking, _hand),
    "kmeans": Task(k_means, _normal((100, 16), (10_000, 16))),
    "llsq": Task(least_squares, lambda r: (r.random(128), np.linspace(-1, 1, 16_392))),
    "logsumexp": Task(log_sum_exp, lambda r: (r.uniform(-100, 100, 1_280_000),)),
    "lstm_text": Task(lstm, _normal((2, 8, 14), (3, 14), (2, 2, 14), (1024, 14))),
    "ode": Task(ode, lambda r: (r.random(10_000),)),
}
