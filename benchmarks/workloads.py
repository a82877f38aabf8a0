"""The benchmark programs: ordinary scientific code, written once against the array API.

Each loss takes a namespace, the array to differentiate and constant arrays, and returns a 0-d
array. Every library runs the same text; only item assignment needs a shim for JAX (`put`).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Workload(NamedTuple):
    loss: Callable[..., Any]
    inputs: Callable[[np.random.Generator], tuple[np.ndarray, ...]]


class Task(NamedTuple):
    """A NumPy program that takes derivatives itself, of any kind.

    `run` gets the module ``arraygrad`` or ``jax``, its NumPy and the inputs, and returns arrays.
    """

    run: Callable[..., tuple[Any, ...]]
    inputs: Callable[[np.random.Generator], tuple[np.ndarray, ...]]


def put(array, index, value):
    """`array[index] = value`, also for JAX's own immutable arrays."""
    if type(array).__module__.startswith("jax"):
        return array.at[index].set(value)
    array[index] = value
    return array


def logsumexp(xp, x, axis):
    top = xp.max(x, axis=axis, keepdims=True)
    return xp.log(xp.sum(xp.exp(x - top), axis=axis)) + xp.squeeze(top, axis=axis)


# Bound by the cost of dispatching one operation.


def chain(xp, x):
    for _ in range(200):
        x = xp.sin(x) * 0.9 + x * x * 0.1
    return xp.sum(x)


def lorenz(xp, theta, state):
    def slope(s):
        x, y, z = s[0], s[1], s[2]
        return xp.stack([theta[0] * (y - x), x * (theta[1] - z) - y, x * y - theta[2] * z])

    for _ in range(50):
        k1 = slope(state)
        state = state + 0.005 * slope(state + 0.0025 * k1)
    return xp.sum(state * state)


def recurrence(xp, rate):
    level = xp.zeros_like(rate)
    for i in range(1, rate.shape[0]):
        level = put(level, i, 0.5 * level[i - 1] + rate[i] * rate[i - 1])
    return xp.sum(level)


# Bound by memory traffic or by transcendental functions.


def rosenbrock(xp, x):
    return xp.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)


def lse(xp, x):
    return logsumexp(xp, x, 0)


def heat(xp, u0, target):
    u = u0 * 1.0
    inner = (slice(1, -1), slice(1, -1))
    for _ in range(20):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u = put(u, inner, u[inner] + 0.2 * (around - 4.0 * u[inner]))
    return xp.mean((u - target) ** 2)


def nbody(xp, position, mass):
    apart = position[:, None, :] - position[None, :, :]
    distance = xp.sqrt(xp.sum(apart * apart, axis=-1) + 1e-2)
    return -xp.sum(mass[:, None] * mass[None, :] / distance)


def norm_gelu(xp, x, gain):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    h = gain * centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5)
    return xp.mean(0.5 * h * (1.0 + xp.tanh(0.7978846 * (h + 0.044715 * h * h * h))))


def mixture(xp, theta, points):
    mean, log_scale = theta[0], theta[1]
    z = (points[:, None, :] - mean[None, :, :]) * xp.exp(-log_scale)[None, :, :]
    log_density = -0.5 * xp.sum(z * z, axis=-1) - xp.sum(log_scale, axis=-1)
    return -xp.mean(logsumexp(xp, log_density, 1))


# Bound by BLAS and LAPACK.


def mlp(xp, w1, w2, images, onehot):
    logits = xp.tanh(images @ w1) @ w2
    return xp.mean(logsumexp(xp, logits, 1) - xp.sum(logits * onehot, axis=1))


def gaussian_process(xp, theta, t, y, eye):
    apart = (t[:, None] - t[None, :]) / theta[0]
    covariance = theta[1] * xp.exp(-0.5 * apart * apart) + theta[2] * eye
    log_det = xp.linalg.slogdet(covariance)[1]
    return 0.5 * xp.sum(y * xp.linalg.solve(covariance, y)) + 0.5 * log_det


def _single(*arrays):
    return tuple(a.astype(np.float32) for a in arrays)


WORKLOADS = {
    "chain": Workload(chain, lambda r: (r.random(8),)),
    "lorenz": Workload(lorenz, lambda r: (np.array([10.0, 28.0, 8 / 3]), 1 + r.random(3))),
    "recurrence": Workload(recurrence, lambda r: (r.random(300),)),
    "rosenbrock": Workload(rosenbrock, lambda r: (r.random(2_000_000),)),
    "lse": Workload(lse, lambda r: (r.normal(size=2_000_000),)),
    "heat": Workload(heat, lambda r: (r.random((384, 384)), r.random((384, 384)))),
    "nbody": Workload(nbody, lambda r: (r.normal(size=(1000, 3)), r.random(1000))),
    "norm_gelu": Workload(
        norm_gelu, lambda r: _single(r.normal(size=(2048, 1024)), r.random(1024))
    ),
    "mixture": Workload(mixture, lambda r: (r.random((2, 25, 16)), r.normal(size=(5000, 16)))),
    "mlp": Workload(
        mlp,
        lambda r: _single(
            r.normal(size=(784, 512)) / 28,
            r.normal(size=(512, 10)) / 22,
            r.random((512, 784)),
            np.eye(10)[r.integers(10, size=512)],
        ),
    ),
    "gaussian_process": Workload(
        gaussian_process,
        lambda r: (
            np.array([0.7, 1.3, 0.1]),
            10 * r.random(600),
            r.normal(size=(600, 1)),
            np.eye(600),
        ),
    ),
}
