"""Two worker processes on loopback, which these tests start and stop."""

import functools
import os
from pathlib import Path

import dask.array as da
import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

distributed = pytest.importorskip("distributed")

ROWS, BLOCKS = 400, 16
W = np.linspace(-0.3, 0.4, 8)
X = np.random.default_rng(0).normal(size=(ROWS * BLOCKS, len(W)))


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    # Without a dashboard the scheduler still serves its health pages, by default on all addresses.
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=2, processes=True, scheduler_kwargs=pages, **settings
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, set_as_default=False) as connected:
        connected.wait_for_workers(2, timeout=120)
        yield connected


def loss(w, x):
    return np.log(np.sum(np.exp(np.sin(x @ w))))


def closed_form():
    weights = np.exp(np.sin(X @ W))
    return X.T @ (weights * np.cos(X @ W)) / weights.sum()


def test_gradient_equals_numpys(client, maybe_jit):
    gradient = maybe_jit(ag.grad(loss))(da.from_array(W), da.from_array(X, (ROWS, -1)))
    assert_close(client.compute(gradient).result(120), closed_form())


def test_persisted_data(client):
    x = client.persist(da.from_array(X, (ROWS, -1)) + 0)
    assert_close(client.compute(ag.grad(loss)(da.from_array(W), x)).result(120), closed_form())


def test_a_function_that_the_workers_have_not_loaded(client):
    from scipy.special import owens_t

    h = np.linspace(0.1, 1.0, 6)
    gradient = ag.grad(lambda a: np.sum(owens_t(da.from_array(h, 3), a)))(da.from_array(h, 3))
    expected = np.exp(-h * h * (1 + h * h) / 2) / (2 * np.pi * (1 + h * h))
    assert_close(client.compute(gradient).result(120), expected)


def test_each_worker_compiles_a_kernel_once(client):
    def compilations():
        from arraygrad._compiler.targets.dask.executor import _compiled

        return _compiled.cache_info().misses

    before = client.run(compilations)
    f = ag.jit(lambda x: (x * 3 + 1) ** 2, strict=True)
    for x in X, X + 1:
        assert_close(client.compute(f(da.from_array(x, (ROWS, -1)))).result(120), (x * 3 + 1) ** 2)
    counts = [count - before[worker] for worker, count in client.run(compilations).items()]
    assert max(counts) == 1


def test_gradient_survives_the_death_of_a_worker(client, tmp_path):
    def read(folder, block, block_id):
        """The worker that reads one block for the second time, in the backward pass, dies."""
        if block_id[0] == BLOCKS // 2:
            with open(Path(folder) / "readers", "a+") as log:
                print(os.getpid(), file=log, flush=True)
                log.seek(0)
                if len(log.readlines()) == 2:
                    os._exit(1)
        return block

    x = da.from_array(X, (ROWS, -1)).map_blocks(
        functools.partial(read, str(tmp_path)), meta=np.empty((0, 0))
    )
    gradient = ag.jit(ag.grad(loss), strict=True)(da.from_array(W), x)
    assert_close(client.compute(gradient).result(240), closed_form())
    readers = (tmp_path / "readers").read_text().split()
    assert len(readers) > 2
    assert readers[1] != readers[-1]
