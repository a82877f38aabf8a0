"""Long tapes and many calls: no recursion, and nothing left behind for the collector."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest

import arraygrad as ag

nx = ag.namespace(np)


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def chain(x, steps):
    for _ in range(steps):
        x = x * 1.000001
    return x


def test_a_million_operations_are_differentiated_and_freed(no_collector):
    before = sys.getallocatedblocks()
    assert ag.grad(chain)(1.0, 1_000_000) == pytest.approx(1.000001**1_000_000)
    assert sys.getallocatedblocks() - before < 5_000


@pytest.mark.parametrize("swept", [False, True])
def test_a_long_tape_that_is_kept_is_freed_without_recursion(no_collector, swept):
    w = nx.asarray(1.0, requires_grad=True)
    before = sys.getallocatedblocks()
    y = chain(w, 200_000)
    if swept:
        y.backward(retain_graph=True)
    del y
    assert sys.getallocatedblocks() - before < 5_000


def loss(x):
    y = nx.zeros(4)
    y[1:] = nx.sin(x)
    return nx.sum(y[::-1] * y)


def imperative(x):
    w = nx.asarray(x, requires_grad=True)
    loss(w).backward()


WORKSPACE = np.zeros(3)


def through_a_workspace(x):
    workspace = nx.asarray(WORKSPACE)
    workspace[:] = x
    return nx.sum(workspace**2)


@pytest.mark.parametrize(
    ("call", "count"),
    [
        (ag.grad(loss), 10_000),
        (ag.jit(ag.grad(loss)), 10_000),
        (imperative, 1_000),
        (ag.grad(through_a_workspace), 1_000),
        (ag.grad(ag.jit(loss)), 1_000),
        (ag.hessian(loss), 300),
    ],
    ids=["grad", "jit", "backward", "workspace", "grad of jit", "hessian"],
)
def test_repeated_calls_leave_memory_flat(no_collector, call, count):
    x = np.ones(3)
    for _ in range(200):
        call(x)
    tracked, blocks = len(gc.get_objects()), sys.getallocatedblocks()
    for _ in range(count):
        call(x)
    assert len(gc.get_objects()) - tracked < 100
    # Python's free lists fill up to a few thousand blocks.
    assert sys.getallocatedblocks() - blocks < 5_000


def test_the_tape_keeps_only_what_its_rules_need(no_collector):
    def f(x):
        for _ in range(50):
            x = 2.0 * x + 1.0
        return nx.sum(x)

    x = np.ones(100_000)
    tracemalloc.start()
    try:
        ag.grad(f)(x)
        assert tracemalloc.get_traced_memory()[1] < 6 * x.nbytes
    finally:
        tracemalloc.stop()
