"""Sharded JAX arrays. Four host devices need a process of their own, which runs this file."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import arraygrad as ag

jax = pytest.importorskip("jax")
X = np.random.default_rng(0).normal(size=(8, 4))
W = np.linspace(-1, 1, 4)


def _column(w, x):
    out = np.zeros_like(x)
    out[:, 0] = x @ w
    return out


LOSSES = [
    lambda w, x: (np.tanh(x @ w) ** 2).mean(),
    lambda w, x: x.sum() + w.sum(),
    lambda w, x: (w**2).sum(),
    lambda w, x: ((x[1:] - x[:-1]) ** 2 * w).sum() + _column(w, x).max(),
]


def check_on_four_devices(axis_type):
    mesh = jax.make_mesh((4,), ("data",), axis_types=(getattr(jax.sharding.AxisType, axis_type),))

    def spread(array, *spec):
        return jax.device_put(array, jax.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec)))

    def assert_like(found, primal, expected):
        assert found.sharding.is_equivalent_to(primal.sharding, primal.ndim)
        for shard in found.addressable_shards:  # Each replica of a parameter has the whole sum.
            np.testing.assert_allclose(shard.data, expected[shard.index], atol=1e-12)
        assert len(found.addressable_shards) == 4

    xp, w = ag.namespace(jax.numpy), spread(W)
    rows, columns = spread(X, "data"), spread(X, None, "data")
    out = np.tanh(X @ W)
    assert_like(ag.grad(LOSSES[0])(w, rows), w, X.T @ (2 * out * (1 - out**2)) / 8)
    for compile in lambda f: f, lambda f: ag.jit(f, strict=True):
        for f in (lambda w, x: np.sin(x) * w, lambda w, x: np.ones_like(x), _column):
            found = compile(f)(xp.asarray(w), xp.asarray(rows))
            assert_like(ag.unwrap(found), rows, f(W, X))
        for loss in LOSSES:
            gradient, expected = compile(ag.grad(loss, (0, 1))), ag.grad(loss, (0, 1))(W, X)
            for x in (rows, columns) if loss is LOSSES[1] else (rows,):
                for parts in zip(gradient(w, x), (w, x), expected):
                    assert_like(*parts)
    leaf = xp.asarray(rows, requires_grad=True)
    leaf.sum().backward()
    assert_like(ag.unwrap(leaf.grad), rows, np.ones_like(X))


def test_sharding_is_kept_and_gradients_are_summed_across_devices():
    settings = {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "tests.devices.test_sharding"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, **settings},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.stdout.split() == ["Auto", "Explicit"], done.stderr


if __name__ == "__main__":
    for name in "Auto", "Explicit":
        check_on_four_devices(name)
        print(name)
