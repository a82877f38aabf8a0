"""Peak memory by tracemalloc, counted in states."""

import functools
import gc
import tracemalloc

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._autograd.segments.schedule import first_stops, in_reverse
from tests.support import assert_close

xp = ag.namespace(np)
U = np.linspace(0.0, 3.0, 20_000)


def step(u, _=None):
    return u + 0.01 * xp.sin(u), None


def steps(u, count, step=step):
    for _ in range(count):
        u = step(u)[0]
    return u


def plain(u, step=step):
    return xp.sum(steps(u, 400, step))


def blocks(u, step=step):
    for _ in range(20):
        u = ag.checkpoint(steps)(u, 20, step)
    return xp.sum(u)


def scanned(u, step=step, length=400):
    return xp.sum(ag.scan(step, u, length=length, checkpoints=10)[0])


def measured(function):
    """Its result, and its peak in states. Memory has to return without the collector."""
    gc.disable()
    tracemalloc.start()
    try:
        return function(U), tracemalloc.get_traced_memory()[1] / U.nbytes
    finally:
        tracemalloc.stop()
        gc.enable()


@functools.cache
def exact_gradient():
    u, slope = U, 1.0
    for _ in range(400):
        u, slope = u + 0.01 * np.sin(u), slope * (1 + 0.01 * np.cos(u))
    return slope


def imperative(f):
    def gradient(u):
        leaf = xp.asarray(u, requires_grad=True)
        f(leaf).backward()
        return leaf.grad

    return gradient


@pytest.mark.parametrize("transform", [ag.grad, imperative])
@pytest.mark.parametrize(("loss", "limit"), [(plain, 440), (blocks, 60), (scanned, 25)])
def test_peak_memory(transform, loss, limit):
    gradient, peak = measured(transform(loss))
    assert peak <= limit
    assert_close(gradient, exact_gradient(), 1e-12)


@pytest.mark.parametrize(("loss", "limit"), [(blocks, 60), (scanned, 25)])
@pytest.mark.parametrize("order", ["jit(grad)", "grad(jit)"])
def test_jit_keeps_the_saving(order, loss, limit):
    jit = functools.partial(ag.jit, strict=True)
    compiled = jit(ag.grad(loss)) if order == "jit(grad)" else ag.grad(jit(loss))
    compiled(U)
    gradient, peak = measured(compiled)
    assert peak <= limit
    assert_close(gradient, exact_gradient(), 1e-10)


def test_constants_of_a_step_are_recomputed_too():
    rng, grid = xp.random.default_rng(0), xp.asarray(U)

    def busy(u, _=None):
        change = xp.zeros(U.size)
        change[0] = 1.0
        change[1:] = xp.sin(u[:-1]) * xp.cos(grid[1:])
        return u + 0.01 * change + 0.01 * rng.normal(size=U.size), None

    assert measured(ag.grad(lambda u: scanned(u, busy, length=100)))[1] <= 30


@pytest.mark.parametrize(
    ("loss", "checkpoints", "recomputed"), [(plain, 0, 0), (blocks, 20, 1200), (scanned, 10, 3724)]
)
def test_the_profile_agrees_with_tracemalloc(loss, checkpoints, recomputed):
    with ag.memory_profile() as profile:
        ag.grad(loss)(U)
    peak = measured(ag.grad(loss))[1]
    assert profile.peak_saved_bytes / U.nbytes == pytest.approx(peak, rel=0.1)
    assert (profile.checkpoints, profile.recomputed_ops) == (checkpoints, recomputed)
    assert profile.saved_bytes == 0


def test_the_profile_counts_each_buffer_once(xp):
    with ag.memory_profile() as profile:
        ag.grad(lambda u: xp.sum(xp.sin(u) + xp.cos(u) + u * u))(xp.asarray(U))
    assert profile.peak_saved_bytes == U.nbytes


def test_min_bytes_chooses_what_is_recomputed():
    def recomputed(min_bytes):
        block = ag.checkpoint(lambda u: xp.sin(xp.sum(xp.sin(xp.sin(u)))), min_bytes)
        with ag.memory_profile() as profile:
            ag.grad(block)(U)
        return profile.recomputed_ops

    assert [recomputed(n) for n in (0, 9, U.nbytes, U.nbytes + 1)] == [4, 2, 2, 0]


def test_the_tape_saves_only_what_the_gradients_need():
    def saved(argnums):
        with ag.memory_profile() as profile:
            ag.grad(lambda a, b: xp.sum((2 * a + 1) * (3 * b - 1)), argnums)(U, U)
        return profile.peak_saved_bytes // U.nbytes

    assert (saved(0), saved((0, 1))) == (1, 2)


def test_the_sweep_frees_values_as_it_passes():
    held = []

    def loss(u):
        for _ in range(4):
            u = xp.sin(u)
            u.register_hook(lambda g: held.append(profile.saved_bytes // U.nbytes))
        return xp.sum(u)

    with ag.memory_profile() as profile:
        ag.grad(loss)(U)
    assert held == [4, 4, 3, 2]  # A value goes when the next rule starts.


@functools.cache
def fewest_advances(length, states):
    if length == 1 or states == 1:
        return length * (length - 1) // 2
    return min(
        k + fewest_advances(length - k, states - 1) + fewest_advances(k, states)
        for k in range(1, length)
    )


@pytest.mark.parametrize("states", [1, 2, 3, 5, 10])
@pytest.mark.parametrize("length", [1, 2, 3, 7, 10, 11, 36, 60])
def test_the_schedule_is_optimal(length, states):
    stops = first_stops(length, states)
    stored = [(stop, stop) for stop in (0, *stops)]
    advances, visited = [max(stops, default=0)], []

    def advance(state, start, stop):
        assert state == start and len(stored) <= states
        advances.append(stop - start)
        return stop

    in_reverse(length, states, stored, advance, lambda state, step: visited.append((state, step)))
    assert visited == [(k, k) for k in reversed(range(length))]
    assert sum(advances) == fewest_advances(length, states)
