"""Watching what Dask computes."""

import dask
import dask.array as da
import numpy as np
from dask.callbacks import Callback


def nothing_computed():
    """A context in which any computation fails the test."""

    def refuse(*args, **options):
        raise AssertionError("something was computed before it was asked for")

    return dask.config.set(scheduler=refuse)


def in_halves(array, axes=None):
    """`array` in two chunks along some axes; by default, along all."""
    array = np.array(array)
    chunks = [
        -(-n // 2) if n and (axes is None or k in axes) else -1 for k, n in enumerate(array.shape)
    ]
    return da.from_array(array, tuple(chunks))


class PeakBytes(Callback):
    """The most bytes that a local scheduler holds at once."""

    peak = 0

    def _posttask(self, key, result, graph, state, worker):
        arrays = [x for x in state["cache"].values() if isinstance(x, np.ndarray)]
        self.peak = max(self.peak, sum(x.nbytes for x in arrays if 0 not in x.strides))
