"""Small inputs that depend on the vector `X0`, for programs written in plain SciPy."""

import numpy as np

X0 = np.array([0.7, 1.3, 0.4, 0.9, 1.8, 0.55])
T = np.linspace(0.1, 2.0, 6)
BASE = np.random.default_rng(0).normal(size=(6, 6))
DATA = np.array([0.2, 0.9, 1.7, 0.5, 2.4, 1.1])


def square(x):
    return BASE * 0.3 + np.outer(x, T) * 0.2 + np.diag(2 + x)


def positive(x):
    return square(x) @ square(x).T


def twisted(x):
    return square(x) + 0.4j * np.sin(BASE.T * x)


def hermitian(x):
    return twisted(x) @ twisted(x).conj().T


def lopsided(matrix, x):
    """`matrix` with triangles that differ, so that it shows which one is read."""
    return matrix + 0.1 * np.triu(np.outer(x, x), 1)
