"""For rows that are bound by BLAS or by memory, only the work that no library can avoid.

Each takes the row's inputs, and gives a function without arguments.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def _products(*pairs):
    """Matrix products by NumPy's BLAS, into memory that is there already."""
    results = [a @ b for a, b in pairs]
    return lambda: [np.matmul(a, b, out=out) for (a, b), out in zip(pairs, results)]


def _one_copy(*arrays):
    """On all cores, each array is read once and a new one of its size is written: its gradient."""
    cores = os.cpu_count()
    pool = ThreadPoolExecutor(cores)

    def run():
        for array in arrays:
            pieces = np.array_split(np.empty_like(array), cores), np.array_split(array, cores)
            list(pool.map(np.copyto, *pieces))

    return run


def _doitgen(a, c, weights):
    rows, weights = a.reshape(-1, len(c)), weights.reshape(-1, len(c))
    return _products((rows, c), (weights, c.T), (rows.T, weights))


FLOORS = {
    "mlp": lambda w1, w2, images, onehot: _products((images, w1), (images.T, images @ w1)),
    "atax": lambda a, *rest: _one_copy(a),
    "bicg": lambda a, *rest: _one_copy(a),
    "doitgen": _doitgen,
    "gemm": lambda a, b, c, weights: _products((a, b), (weights, b.T), (a.T, weights)),
    "gesummv": lambda a, b, *rest: _one_copy(a, b),
}
