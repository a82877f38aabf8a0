"""The source of kernels at real sizes, which needs neither CuPy nor memory for the arrays."""

import re

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._array.array import wrap
from arraygrad._array.operands import operand
from arraygrad._compiler.targets.cuda.launch import Launch
from arraygrad._compiler.targets.cuda.target import plan_launches
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import INPUT, Node
from arraygrad._graph.tracing import trace_values
from benchmarks.workloads import WORKLOADS, nbody, rosenbrock
from tests.compiler.cuda.properties import normalised_softmax, with_gradient
from tests.compiler.cuda.tools import compile_all_with_nvrtc, compile_with_nvrtc
from tests.compiler.expression_graphs import make_inputs, make_loss

xp = ag.namespace(np)


def launches(function, *shapes, dtype=np.float64):
    examples = [Node(INPUT, (), {}, shape, np.dtype(dtype), CPU) for shape in shapes]
    graph = trace_values(lambda *xs: list(map(operand, function(*map(wrap, xs)))), examples)
    return [step for step in plan_launches(graph)[2] if isinstance(step, Launch)]


def extra_bytes(steps):
    return sum(b.nbytes for b in {b for s in steps for b in s.buffers() if b.kind == "temporary"})


@pytest.mark.parametrize("name", WORKLOADS)
def test_nvrtc_compiles_each_workload(name):
    loss, inputs = WORKLOADS[name]
    shown = ag.explain(with_gradient(loss)(xp), *inputs(np.random.default_rng(0)), target="cuda")
    assert shown.kernels
    compile_all_with_nvrtc(kernel.source for kernel in shown.kernels)
    assert not any("atomic" in k.source or "#include" in k.source for k in shown.kernels)


@pytest.mark.parametrize(
    ("dtype", "vector"), [(np.float32, r"v4\.[fbu]32"), (float, r"v2\.[fbu]64")]
)
def test_rosenbrock_moves_16_bytes_at_a_time_without_contraction(dtype, vector):
    steps = launches(with_gradient(rosenbrock)(xp), (1 << 26,), dtype=dtype)
    assert len(steps) <= 3
    ptx = compile_with_nvrtc(steps[0].source.text, "sm_90")
    assert re.search(rf"ld\.global\.nc\.{vector}", ptx) and re.search(rf"st\.global\.{vector}", ptx)
    assert "shfl.sync" in ptx and "fma." not in ptx and ".local" not in ptx


@pytest.mark.parametrize("seed", range(4))
def test_nvrtc_compiles_random_graphs(seed):
    gradient = ag.grad(make_loss(xp, seed), argnums=(0, 1, 2))
    shown = ag.explain(gradient, *make_inputs(seed, large=seed % 2 == 0), target="cuda")
    compile_all_with_nvrtc(kernel.source for kernel in shown.kernels)


def test_indices_have_64_bits_only_where_needed():
    def kinds(*shapes):
        steps = launches(lambda x, y: [xp.sum(x * y, axis=0), x - y], *shapes)
        compile_all_with_nvrtc(step.source.text for step in steps)
        return re.search(r"typedef (.*) Index", steps[0].source.text)[1]

    assert kinds((1 << 15, 1 << 15), (1 << 15,)) == "int"
    assert kinds((1 << 16, 1), (1 << 16,)) == kinds((2**31 - 5,), ()) == "long long"


@pytest.mark.parametrize("shape", [(6, 4_000_000), (4_000_000, 6), (5000, 5000), (100, 250_000)])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_reductions_fill_the_chip_with_little_memory(shape, axis):
    steps = launches(lambda x: [xp.sum(x, axis=axis)], shape)
    assert steps[0].blocks >= 512 and len(steps) <= 3
    assert extra_bytes(steps) <= 8 * np.prod(shape) / 16


@pytest.mark.parametrize("shape", [(1_000_000, 10), (8192, 1024), (300, 20_000), (2000, 100_000)])
def test_row_reductions_and_their_consumers_are_one_kernel(shape):
    gradient = ag.grad(lambda x, gain: normalised_softmax(xp, x, gain))
    (step,) = launches(lambda *xs: [gradient(*xs)], shape, shape[1:], dtype=np.float32)
    assert step.blocks >= 256
    compile_all_with_nvrtc([step.source.text])


def test_a_few_very_long_rows_are_spread_over_the_chip():
    steps = launches(lambda x: [x / xp.sum(x, axis=1, keepdims=True)], (6, 4_000_000))
    assert min(steps[0].blocks, steps[-1].blocks) >= 512


def test_pairwise_sums_take_linear_memory():
    small, large = (
        extra_bytes(launches(with_gradient(nbody)(xp), (n, 3), (n,))) for n in (20_000, 200_000)
    )
    assert small < 8 * 20_000**2 / 16 and large <= 11 * small


def test_the_source_of_an_unrolled_loop_does_not_grow_with_it():
    def texts(steps, size):
        def f(x):
            for _ in range(steps):
                x = xp.sin(x[::-1]) * xp.cos(x)
            return [x]

        return {step.source.text for step in launches(f, (size,))}

    for size in 8, 10_000:
        assert sum(map(len, texts(600, size))) < 1.5 * sum(map(len, texts(200, size)))


def test_names_of_users_never_reach_the_source():
    def secret(secret_argument):
        return secret_argument * 2

    (kernel,) = ag.explain(secret, np.ones(100), target="cuda").kernels
    assert "secret" not in kernel.source and "__global__" in kernel.source
