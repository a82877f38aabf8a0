"""The way from ``ag.jit(ag.grad(f))`` to launches."""

import functools

import numpy as np
import pytest

import arraygrad as ag
from benchmarks.workloads import WORKLOADS, rosenbrock
from tests.compiler.cuda.properties import (
    compare,
    download,
    on_host,
    with_gradient,
    workload_inputs,
)
from tests.compiler.expression_graphs import assert_same
from tests.cupy_on_cpu import counting

X = np.random.default_rng(0).random(20_000)


def second_call(function, *args):
    """The results of a call that has nothing left to compile, and what it cost."""
    function(*args)
    with counting() as counts:
        results = function(*args)
    return results, counts


def test_rosenbrock_takes_at_most_three_launches_and_never_waits(cupy):
    compiled, x = ag.jit(with_gradient(rosenbrock)(ag.namespace(cupy))), cupy.asarray(X)
    with counting() as counts:
        compiled(x)
    assert 1 <= counts.launches <= 3
    assert (counts.waits, counts.uploads, counts.downloads) == (0, 0, 0)


def test_softmax_and_its_gradient_are_one_launch(cupy):
    xp = ag.namespace(cupy)

    def softmax(x):
        e = xp.exp(x - xp.max(x, axis=1, keepdims=True))
        return e / xp.sum(e, axis=1, keepdims=True)

    def both(x, g):
        y, pullback = ag.vjp(softmax, x)
        return y, *pullback(g)

    x, g = X.reshape(2, 50, 200)
    with ag.device_checks(False):  # Otherwise it also counts the values at special points.
        results, counts = second_call(ag.jit(both), cupy.asarray(x), cupy.asarray(g))
    y = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    assert_same(download(results), [y, y * (g - (g * y).sum(axis=1, keepdims=True))])
    assert counts.launches == 1


def test_a_long_run_of_small_steps_is_one_launch_with_its_table_uploaded_once(cupy):
    xp = ag.namespace(cupy)
    steps = [xp.sin, xp.cos, xp.tanh] * 20
    compiled = ag.jit(lambda x: functools.reduce(lambda x, f: f(x / xp.sum(x * x)), steps, x))
    inputs = [cupy.asarray(X[:8])]
    counts = second_call(compiled, *inputs)[1]
    assert (counts.launches, counts.uploads, counts.waits) == (1, 0, 0)
    with cupy.cuda.Stream(), counting() as counts:
        compiled(*inputs)
    assert counts.uploads == 1, "another stream is not ordered after the first upload"


def test_a_run_with_more_buffers_than_a_kernel_has_parameters(cupy):
    arrays = [np.full(2, float(k)) for k in range(300)]
    compare(cupy, lambda xp: lambda *xs: [x * x for x in xs], arrays, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_python_floats_travel_as_arguments_of_the_kernel(cupy, dtype):
    xp, x = ag.namespace(cupy), X.astype(dtype)
    compiled = ag.jit(lambda x, rate: xp.exp(-rate * 0.5 * x), strict=True)
    for rate in 0.25, 3.5:
        result, counts = second_call(compiled, cupy.asarray(x), rate)
        assert_same([result.get()], [np.exp(-rate * 0.5 * x)], 1e-6)
        assert (counts.launches, counts.uploads, counts.waits) == (1, 0, 0)


def test_python_floats_reach_calls_and_tables_too(cupy):
    def make(xp):
        def f(x, rate):
            for _ in range(150):
                x = xp.sin(x[::-1] * rate + x)
            return [x, xp.cumulative_sum(x * rate), xp.real(xp.exp(1j * x) * rate)]

        return f

    found = ag.jit(make(ag.namespace(cupy)), strict=True)(cupy.asarray(X[:8]), 0.3)
    assert_same(download(found), make(on_host)(X[:8], 0.3))


def test_constants_are_uploaded_once(cupy):
    xp = ag.namespace(cupy)
    compiled = ag.jit(lambda x: x * xp.asarray([1.0, 2.0, 3.0]) + xp.asarray(4.0), strict=True)
    result, counts = second_call(compiled, cupy.ones(3))
    assert result.tolist() == [5, 6, 7]
    assert (counts.launches, counts.uploads) == (1, 0)


def test_a_gradient_flows_from_the_host_to_the_gpu_and_back(cupy):
    xp = ag.namespace(cupy)
    loss = ag.grad(lambda x: xp.sum(xp.sin(2 * x.to_device("cuda:0")) ** 2))
    gradient, counts = second_call(ag.jit(loss, strict=True), X)
    assert type(gradient) is np.ndarray
    assert_same([gradient], [2 * np.sin(4 * X)])
    assert (counts.launches, counts.uploads, counts.downloads) == (1, 1, 1)


@pytest.mark.parametrize("other", ["cpu", "cuda:1"])
def test_work_that_goes_back_and_forth_is_replayed(cupy, other):
    def f(x):
        return ((x + 1).to_device(other) * 2).to_device("cuda:0") * x

    assert_same([ag.jit(f, strict=True)(cupy.asarray(X)).get()], [(X + 1) * 2 * X])


def test_launches_go_to_the_gpu_of_the_arrays(cupy):
    with cupy.cuda.Device(1):
        x = cupy.asarray(X)
    result = ag.jit(lambda x, c: x * x + c)(x, 2.0)
    assert (result.device.id, cupy.cuda.Device().id) == (1, 0)
    assert_same([result.get()], [X * X + 2])


def test_results_share_memory_with_nothing(cupy):
    xp, x = ag.namespace(cupy), cupy.asarray(X[:12])

    def f(x):
        y, z = x + 1, xp.astype(x, xp.complex128)
        return x, x[::2], y, y, xp.reshape(y, (3, 4)), z, z[1:], xp.broadcast_to(z[0], (3,))

    compiled = ag.jit(f, strict=True)
    arrays = [x, *compiled(x)[1:], *compiled(x)[1:]]
    for array in arrays[1:]:
        assert 0 not in array.strides
    assert_same(download(compiled(x)), download(map(ag.unwrap, f(xp.asarray(x)))))
    first, second = (ag.jit(lambda x: [x + 1, x * 1, xp.zeros(3)])(x) for _ in range(2))
    assert len({array.data.mem.ptr for array in (x, *first, *second)}) == 7


def test_empty_arrays_launch_nothing(cupy):
    xp = ag.namespace(cupy)
    compiled, x = ag.jit(lambda x: xp.sin(x) * 2, strict=True), cupy.empty((0, 5))
    with counting() as counts:
        assert compiled(x).shape == (0, 5)
    assert counts.launches == 0
    assert ag.jit(lambda x: xp.sum(x, axis=0))(x).tolist() == [0] * 5


def test_writes_reach_the_caller(cupy):
    def step(x):
        x[1:-1] += x[2:]

    x = cupy.asarray(X)
    ag.jit(step, strict=True)(x)
    assert_same([x.get()], [np.r_[X[0], X[1:-1] + X[2:], X[-1]]])


def test_random_draws_are_fresh(cupy):
    xp = ag.namespace(cupy)
    generator = xp.random.default_rng(0)
    compiled = ag.jit(lambda x: x * 0 + generator.uniform(size=x.shape) * 2, strict=True)
    first, second = (compiled(cupy.ones(50)).get() for _ in range(2))
    assert not np.any(first == second) and first.min() >= 0 and 1 < first.max() < 2


def test_scans_checkpoints_and_custom_rules(cupy):
    def loss(xp, x, rate):
        @ag.custom_vjp
        def doubled(y):
            return 2 * y

        doubled.defvjp(lambda y: (2 * y, None), lambda _, g: (2 * g,))
        step = lambda carry, row: (xp.sin(carry * rate + row), None)  # noqa: E731
        last = ag.scan(step, x[0], x)[0]
        return xp.sum(doubled(ag.checkpoint(lambda y: xp.exp(y * rate) * y)(last)))

    x, make = X[:35].reshape(5, 7), with_gradient(loss)
    found = ag.jit(make(ag.namespace(cupy)), strict=True)(cupy.asarray(x), 0.7)
    assert_same(download(found), make(on_host)(x, 0.7))


def test_explain_shows_the_source_that_is_launched(cupy, monkeypatch):
    launched, launch = [], cupy.RawKernel.__call__
    monkeypatch.setattr(
        cupy.RawKernel, "__call__", lambda k, *args: (launched.append(k.code), launch(k, *args))
    )
    inputs, make = workload_inputs("norm_gelu"), with_gradient(WORKLOADS["norm_gelu"].loss)
    f, arrays = make(ag.namespace(cupy)), list(map(cupy.asarray, inputs))
    ag.jit(f)(*arrays)
    for shown in ag.explain(f, *arrays), ag.explain(make(on_host), *inputs, target="cuda"):
        assert [kernel.source for kernel in shown.kernels] == launched
        assert ": loops over 40 x 260" in str(shown) and "kernel_0" in shown.to_dot()
