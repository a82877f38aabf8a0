"""Memory stays flat, totals are trees, and fused kernels are compiled once."""

import dask
import dask.array as da
import numpy as np
import pytest
from dask.core import get_dependencies

import arraygrad as ag
from arraygrad._compiler.targets.dask import executor as dask_executor
from tests.devices.dask.tools import PeakBytes
from tests.support import assert_close

ROWS, BLOCKS = 500, 48
W = np.linspace(-0.3, 0.4, 8)
CHUNK_BYTES = ROWS * W.nbytes


def load(number):
    return np.random.default_rng(number).normal(size=(ROWS, len(W)))


def generated():
    return da.random.default_rng(0).normal(size=(ROWS * BLOCKS, len(W)), chunks=(ROWS, -1))


def loaded():
    pieces = map(dask.delayed(load), range(BLOCKS))
    return da.concatenate([da.from_delayed(piece, (ROWS, len(W)), float) for piece in pieces])


def _normalised(xp, w, x):
    for _ in range(2):
        x = x + xp.tanh((x - xp.mean(x, axis=0)) / xp.std(x, axis=0) * w)
    return xp.mean(x**2)


LOSSES = {
    "mean": lambda xp, w, x: xp.mean(xp.tanh(x @ w) ** 2),
    "log_of_total": lambda xp, w, x: xp.log(xp.sum(xp.exp(xp.sin(x * w)))),
    "ratio": lambda xp, w, x: xp.sum(xp.cos(x * w)) / xp.sum((x @ w) ** 2),
    "normalised": _normalised,
    "masked": lambda xp, w, x: xp.sqrt(xp.mean((x * w)[x[:, 0] > 0] ** 2)),
}


@pytest.mark.parametrize(
    ("name", "source", "compiled"),
    [
        *((name, generated, False) for name in LOSSES),
        ("log_of_total", loaded, False),
        ("log_of_total", generated, True),
        ("ratio", loaded, True),
    ],
)
def test_gradient_holds_few_chunks(name, source, compiled):
    f = ag.value_and_grad(lambda w, x: LOSSES[name](w.__array_namespace__(), w, x))
    x = source()
    lazy = (ag.jit(f, strict=True) if compiled else f)(da.from_array(W), x)
    with PeakBytes() as memory:
        found = dask.compute(*lazy)
    assert memory.peak < BLOCKS / 3 * CHUNK_BYTES
    for part, expected in zip(found, f(W, x.compute())):
        assert_close(part, expected)


@pytest.mark.parametrize(("name", "passes"), [("mean", 1), ("log_of_total", 2), ("ratio", 3)])
def test_data_is_read_once_for_each_total_that_it_waits_for(xp, name, passes):
    reads = []

    def counted(block):
        reads.append(None)
        return block

    x = generated().map_blocks(counted, meta=np.empty((0, 0)))
    dask.compute(ag.value_and_grad(lambda w, x: LOSSES[name](xp, w, x))(da.from_array(W), x))
    assert len(reads) == passes * BLOCKS


def test_data_in_memory_is_not_repeated(xp):
    x = generated().persist()
    gradient = ag.grad(lambda w, x: LOSSES["log_of_total"](xp, w, x))(da.from_array(W), x)
    held = [v for v in dict(gradient.dask).values() if getattr(v, "nbytes", 0) == CHUNK_BYTES]
    assert len(held) == BLOCKS
    slopes = np.exp(np.sin(x.compute() * W))
    expected = (slopes * np.cos(x.compute() * W) * x.compute()).sum(axis=0) / slopes.sum()
    assert_close(gradient, expected)


def test_gradient_is_summed_in_a_tree(xp):
    gradient = ag.grad(lambda w, x: LOSSES["mean"](xp, w, x))(da.from_array(W), generated())
    tasks = dict(gradient.dask)
    assert max(len(get_dependencies(tasks, key)) for key in tasks) <= 16


def test_fused_kernel_is_one_task_per_block_and_compiled_once(xp, monkeypatch):
    compiled = []
    compile_graph = dask_executor.llvm.compile_graph
    monkeypatch.setattr(
        dask_executor.llvm, "compile_graph", lambda g: compiled.append(g) or compile_graph(g)
    )
    dask_executor._compiled.cache_clear()
    x = generated()
    result = ag.jit(lambda x: xp.where(x > 0, xp.sin(x) * 3, xp.exp(x)) + x**2, strict=True)(x)
    assert len(result.dask) - len(x.dask) == BLOCKS
    found, x = result.compute(scheduler="threads", num_workers=4), x.compute()
    assert_close(found, np.where(x > 0, np.sin(x) * 3, np.exp(x)) + x**2)
    assert len(compiled) == 1
