"""Fits a logistic regression to more data than fits in memory, with Dask and SciPy's L-BFGS.

Each gradient streams the chunks through memory once. Here they are drawn from a seeded generator;
put ``dask.array.from_zarr`` or another reader in its place. With a ``distributed.Client`` open,
the same code runs on its cluster.
"""

import argparse

import dask
import dask.array as da
import numpy as np
from scipy.optimize import minimize

import arraygrad as ag

xp = ag.namespace(da)
TRUE_WEIGHTS = np.linspace(-1, 1, 16)


def synthetic_data(rows, chunk_rows):
    """Lazy features of unit variance, and labels that follow the model."""
    generator = da.random.default_rng(0)
    shape = rows, len(TRUE_WEIGHTS)
    features = generator.uniform(-(3**0.5), 3**0.5, shape, chunks=(chunk_rows, -1))
    noise = generator.logistic(size=rows, chunks=chunk_rows)
    return features, features.map_blocks(np.dot, TRUE_WEIGHTS, drop_axis=1, dtype=float) > noise


def loss(weights, features, labels):
    scores = features @ weights
    return xp.mean(xp.logaddexp(0.0, scores) - labels * scores)


def fit(features, labels):
    """SciPy's result. Only the loss and its gradient ever reach this process."""
    lazy_gradient = ag.jit(ag.value_and_grad(loss))

    def objective(weights):
        # Computed together, so that they share one pass over the data.
        return dask.compute(*lazy_gradient(da.from_array(weights), features, labels))

    start = np.zeros(features.shape[1])
    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-4})


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--chunk-rows", type=int, default=100_000)
    options = parser.parse_args(argv)
    features, labels = synthetic_data(options.rows, options.chunk_rows)
    result = fit(features, labels)
    print(f"{features.nbytes / 1e6:,.0f} MB in {features.npartitions} chunks, {result.nfev} passes")
    print(f"largest error of a weight: {np.abs(result.x - TRUE_WEIGHTS).max():.4f}")
    return result


if __name__ == "__main__":
    main()
