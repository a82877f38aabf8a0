"""Programs with index arrays, complex numbers, stacks of small matrices and running sums."""

import importlib

import numpy as np

from benchmarks.workloads import Workload


def _library(array):
    return type(array).__module__.partition(".")[0]


def add_at(array, index, values):
    """``np.add.at``, as each library spells it."""
    if _library(array) == "torch":
        return array.index_add(0, index, values)
    if _library(array).startswith("jax"):
        return array.at[index].add(values)
    np.add.at(array, index, values)
    return array


def gammaln(x):
    if _library(x) == "torch":
        return x.lgamma()
    module = "jax.scipy.special" if _library(x).startswith("jax") else "scipy.special"
    return importlib.import_module(module).gammaln(x)


def springs(xp, position, ends, rest):
    apart = position[ends[:, 0]] - position[ends[:, 1]]
    return xp.sum((xp.sqrt(xp.sum(apart * apart, axis=1)) - rest) ** 2)


def elasticity(xp, position, corners, reference):
    p = position[corners]
    strain = (p[:, 1:, :] - p[:, :1, :]).mT @ reference
    return xp.sum(strain * strain) + xp.sum((xp.linalg.det(strain) - 1.0) ** 2)


def structure_factor(xp, position, wavevectors):
    phase = xp.sum(position[:, None, :] * wavevectors[None, :, :], axis=-1)
    return xp.sum(xp.abs(xp.sum(xp.exp(1j * phase), axis=0)) ** 2)


def hierarchy(xp, effects, group, covariate, counts):
    """Negative binomial counts, with an intercept, a slope and a dispersion for each group."""
    own = effects[group]
    log_mean, shape = own[:, 0] + own[:, 1] * covariate, xp.exp(own[:, 2])
    log_total = xp.log(shape + xp.exp(log_mean))
    density = gammaln(counts + shape) - gammaln(shape) + shape * (own[:, 2] - log_total)
    return 0.5 * xp.sum(effects * effects) - xp.sum(density + counts * (log_mean - log_total))


def survival(xp, weights, features, latest_first, died):
    """Cox's partial likelihood."""
    risk = (features @ weights)[latest_first]
    return -xp.sum(died * (risk - xp.log(xp.cumsum(xp.exp(risk), 0))))


def plasma(xp, offset, cell, green):
    """The energy of charges that are spread over the two nearest points of a periodic grid."""
    share = 0.5 + 0.5 * xp.tanh(offset)
    density = add_at(add_at(xp.zeros_like(green), cell, 1.0 - share), cell - 1, share)
    return xp.sum(green * xp.abs(xp.fft.fft(density)) ** 2)


def hologram(xp, phases, distance, target):
    """Light through four phase plates, by the method of the angular spectrum."""
    field, transfer = xp.exp(1j * phases[0]), xp.exp(1j * distance)
    for k in range(1, 4):
        field = xp.fft.ifft2(xp.fft.fft2(field) * transfer) * xp.exp(1j * phases[k])
    return xp.mean((xp.abs(xp.fft.fft2(field)) / len(target) - target) ** 2)


def error_ellipsoids(xp, roots, noise, residuals):
    """A Gaussian likelihood in which each of many points has its own 3 by 3 covariance."""
    covariance = roots @ roots.mT + noise
    misfit = xp.sum(residuals * xp.linalg.solve(covariance, residuals))
    return misfit + xp.sum(xp.linalg.slogdet(covariance)[1])


def _near(r, count, size, width):
    """Rows of distinct indices that lie close together, as those of a mesh do."""
    steps = r.permuted(np.tile(np.arange(16), (count, 1)), axis=1)[:, :width]
    return (r.integers(size, size=(count, 1)) + steps) % size


IRREGULAR_WORKLOADS = {
    "springs": Workload(
        springs,
        lambda r: (r.normal(size=(50_000, 3)), _near(r, 400_000, 50_000, 2), r.random(400_000)),
    ),
    "elasticity": Workload(
        elasticity,
        lambda r: (
            r.normal(size=(20_000, 3)),
            _near(r, 80_000, 20_000, 4),
            r.normal(size=(80_000, 3, 3)),
        ),
    ),
    "structure_factor": Workload(
        structure_factor, lambda r: (r.normal(size=(1000, 3)), r.normal(size=(800, 3)))
    ),
    "hierarchy": Workload(
        hierarchy,
        lambda r: (
            r.normal(size=(1000, 3)) / 2,
            r.integers(1000, size=200_000),
            r.normal(size=200_000),
            r.poisson(4, 200_000).astype(float),
        ),
    ),
    "survival": Workload(
        survival,
        lambda r: (
            r.normal(size=8) / 4,
            r.normal(size=(200_000, 8)),
            r.permutation(200_000),
            r.integers(2, size=200_000).astype(float),
        ),
    ),
    "plasma": Workload(
        plasma,
        lambda r: (r.normal(size=10**6), r.integers(1, 4096, size=10**6), r.random(4096) / 4096),
    ),
    "hologram": Workload(
        hologram, lambda r: (r.random((4, 256, 256)), r.random((256, 256)), r.random((256, 256)))
    ),
    "error_ellipsoids": Workload(
        error_ellipsoids,
        lambda r: (r.normal(size=(50_000, 3, 3)), np.eye(3), r.normal(size=(50_000, 3, 1))),
    ),
}
