"""What fusion achieves, and what explain shows of it."""

import functools
import shutil
import tracemalloc

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._compiler.targets.llvm import workspace
from arraygrad._graph import tracing
from benchmarks.workloads import WORKLOADS, nbody, recurrence
from tests.support import assert_close

xp = ag.namespace(np)


def explained(name, loss=None, inputs=None):
    loss = functools.partial(loss or WORKLOADS[name].loss, xp)
    inputs = inputs or WORKLOADS[name].inputs(np.random.default_rng(0))
    return ag.explain(ag.value_and_grad(loss), *inputs)


@pytest.mark.parametrize(("name", "most"), [("rosenbrock", 1), ("norm_gelu", 2), ("nbody", 2)])
def test_value_and_gradient_share_their_passes(name, most):
    assert 1 <= str(explained(name)).count("loops over") <= most


def peak_bytes(f, *args):
    f(*args)
    workspace._spare_arenas.clear()
    tracemalloc.start()
    try:
        f(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("outer", [lambda e: e, lambda e: xp.log(-e)], ids=["plain", "of_total"])
def test_pairwise_sums_take_linear_memory(outer):
    count = 3000
    rng = np.random.default_rng(0)
    gradient = ag.jit(ag.grad(lambda p, m: outer(nbody(xp, p, m))), strict=True)
    assert peak_bytes(gradient, rng.normal(size=(count, 3)), rng.random(count)) < count * count


def test_partial_sums_grow_with_the_data_and_not_with_the_work():
    gradient = ag.jit(ag.grad(lambda p, m: nbody(xp, p, m)), strict=True)
    rng = np.random.default_rng(0)
    position = rng.normal(size=(16_000, 3))
    assert peak_bytes(gradient, position, rng.random(len(position))) < 40 * position.nbytes


LAYOUTS = {
    "strided": lambda x: x[::2, ::3],
    "reversed": lambda x: x[::-1, 5:],
    "transposed": lambda x: x.T,
    "transposed window": lambda x: x[3:, 1:].T,
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "complex": lambda x: x.view(complex)[::2].T,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arguments_are_read_where_they_lie(layout):
    def f(x, rows):
        return xp.sum(xp.abs(x) * x[0], axis=0), xp.max(xp.real(x[rows]) + 1), x @ x[1]

    x = LAYOUTS[layout](np.random.default_rng(0).normal(size=(1200, 1200)))
    compiled, rows = ag.jit(f, strict=True), np.array([7, -1])
    assert peak_bytes(compiled, x, rows) < x.nbytes / 3
    for given in x, x.copy():
        for found, expected in zip(compiled(given, rows), f(x, rows)):
            assert_close(found, expected)


def test_a_reshaped_argument_and_many_layouts():
    compiled = ag.jit(lambda x: xp.reshape(x, (50, -1))[1] + xp.sum(x), strict=True)
    memory = np.arange(200_000.0).reshape(100, -1)
    for step in range(1, 12):
        x = memory[:, : 100 * step : step]
        assert_close(compiled(x), x.reshape(50, -1)[1] + x.sum())


def test_nan_that_a_zero_discards_stays_out_of_a_large_gradient():
    gradient = ag.grad(lambda x: xp.sum(xp.where(x > 0, xp.sqrt(x) * xp.log(x), 0.0)))
    compiled, x = ag.jit(gradient, strict=True), np.linspace(1, 2, 100_000)
    assert "scale(" not in str(ag.explain(gradient, x)).split("after optimisation")[1]
    for first in 1.0, -1.0, 1.0:
        x[0] = first
        assert_close(compiled(x), np.where(x > 0, (np.log(abs(x)) / 2 + 1) / np.sqrt(abs(x)), 0))


def test_writes_in_a_loop_reuse_one_buffer():
    def f(x):
        y = x * 2.0
        for k in range(1, 50):
            y[k] = y[k - 1] * x[k]
        return xp.sum(y)

    x = np.ones(100_000)
    assert peak_bytes(ag.jit(ag.value_and_grad(f), strict=True), x) < 5 * x.nbytes


def test_steps_of_an_unrolled_loop_share_their_code():
    def source_length(steps):
        kernels = explained(None, recurrence, (np.ones(steps),)).kernels
        return sum(len(kernel.source) for kernel in kernels)

    assert source_length(800) < 2 * source_length(100)


def test_results_never_share_memory():
    compiled = ag.jit(lambda x: (x * 2.0, x * 2.0, x * 1.0, (x @ x).T), strict=True)
    x = np.ones((200, 200))
    arrays = [x, *compiled(x), *compiled(x)]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])


def test_too_large_a_graph_runs_eagerly(monkeypatch):
    monkeypatch.setattr(tracing, "MAX_OPERATIONS", 50)

    def f(x):
        return functools.reduce(lambda total, _: total + 1, range(60), x)  # This is not rolled.

    with pytest.warns(ag.JitFallbackWarning, match="over 50 operations"):
        assert_close(ag.jit(f)(np.zeros(2)), [60, 60])


def test_jax_runs_the_graph_as_one_computation(monkeypatch):
    import jax.numpy

    jax_xp = ag.namespace(jax.numpy)
    compiled = ag.jit(lambda x, k, rate: jax_xp.sin(x)[k] * rate, strict=True)
    x = jax.numpy.arange(3.0)
    compiled(x, jax.numpy.array([0, 1]), 1.0)
    monkeypatch.setattr(jax.numpy, "sin", None)  # A replay would call it again.
    assert_close(compiled(x, jax.numpy.array([2, -2]), 3.0), 3 * np.sin([2.0, 1.0]))
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        compiled(x, jax.numpy.array([0, 3]), 3.0)


def test_explain_shows_both_graphs_and_the_kernels():
    explanation = ag.explain(
        lambda x: xp.sum(xp.exp(x) * 1.0 + xp.exp(x)), np.ones(500, np.float32)
    )
    before, after = str(explanation).split("after optimisation")
    assert (before.count("exp("), after.count("exp(")) == (2, 1)
    assert "float32[500]" in after
    assert "x float>" in explanation.kernels[0].source
    dot = explanation.to_dot()
    assert f'label="{explanation.kernels[0].name}"' in dot
    assert "float32[500]" in dot


def test_users_names_stay_text():
    def f(x):
        return x * 2

    f.__name__ = 'a"]; evil -> \\"node\n'
    explanation = ag.explain(f, np.ones(100))
    assert r'label="a\"]; evil -> \\\"node";' in explanation.to_dot()
    assert "evil" not in explanation.kernels[0].source
    drawing = explanation._repr_svg_()
    assert "<svg" in drawing if shutil.which("dot") else drawing is None


def test_explain_runs_nothing_and_checks_its_target():
    def f(x):
        x[0] = 5.0

    x = np.zeros(3)
    ag.explain(f, x)
    assert not x.any()
    with pytest.raises(ValueError, match="target"):
        ag.explain(f, x, target="tpu")


def test_an_unused_index_out_of_range_still_raises(xp):
    def f(w, table, index):
        return xp.sum(w) + xp.sum(table[index])

    gradient = ag.jit(ag.grad(f), strict=True)
    assert_close(gradient(xp.ones(2), xp.ones(3), xp.asarray([2])), [1, 1])
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        gradient(xp.ones(2), xp.ones(3), xp.asarray([3]))


def test_a_long_chain_of_views():
    def f(x):
        for _ in range(701):
            x = x.T[::-1]
        return x + 1

    x = np.arange(42.0).reshape(6, 7)
    assert_close(ag.jit(f, strict=True)(x), f(x))
