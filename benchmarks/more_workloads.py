"""Further programs of the same kinds, to check that the speed is not particular to the first."""

import numpy as np

from benchmarks.workloads import Workload, logsumexp, put


def wave3d(xp, speed, u0):
    inner = (slice(1, -1),) * 3
    before, u = u0, u0 * 1.0
    for _ in range(6):
        around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
        around = around + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
        step = 2.0 * u[inner] - before[inner] + 0.1 * speed[inner] * (around - 6.0 * u[inner])
        before, u = u, put(xp.zeros_like(u), inner, step)
    return xp.mean(u * u)


def burgers(xp, u):
    for _ in range(20):
        left, right = xp.roll(u, 1), xp.roll(u, -1)
        u = u - 0.05 * u * (right - left) + 0.1 * (right - 2.0 * u + left)
    return xp.sum(u * u)


def lennard_jones(xp, position, eye):
    apart = position[:, None, :] - position[None, :, :]
    inverse6 = (xp.sum(apart * apart, axis=-1) + eye) ** -3
    return 2.0 * xp.sum((1.0 - eye) * (inverse6 * inverse6 - inverse6))


def kernel_density(xp, centres, points):
    apart = points[:, None, :] - centres[None, :, :]
    return -xp.mean(logsumexp(xp, -2.0 * xp.sum(apart * apart, axis=-1), 1))


def student_t(xp, theta, y):
    z = (y - theta[0]) * xp.exp(-theta[1])
    return xp.sum(theta[1] + 0.5 * (theta[2] + 1.0) * xp.log1p(z * z / theta[2]))


def logistic(xp, w, features, labels):
    margin = labels * (features @ w)
    return xp.mean(xp.log1p(xp.exp(-margin))) + 0.01 * xp.sum(w * w)


def _lattice(r):
    grid = np.stack(np.meshgrid(*[np.arange(9.0)] * 3), axis=-1).reshape(-1, 3)
    return 1.2 * grid + 0.05 * r.normal(size=grid.shape), np.eye(len(grid))


MORE_WORKLOADS = {
    "wave3d": Workload(wave3d, lambda r: (r.random((64, 64, 64)), r.random((64, 64, 64)))),
    "burgers": Workload(burgers, lambda r: (r.random(150_000),)),
    "lennard_jones": Workload(lennard_jones, _lattice),
    "kernel_density": Workload(
        kernel_density, lambda r: (r.normal(size=(500, 2)), r.normal(size=(2000, 2)))
    ),
    "student_t": Workload(student_t, lambda r: (np.array([0.1, 0.2, 4.0]), r.normal(size=10**6))),
    "logistic": Workload(
        logistic,
        lambda r: (
            r.normal(size=100) / 10,
            r.normal(size=(40_000, 100)),
            r.choice([-1.0, 1.0], 40_000),
        ),
    ),
}
