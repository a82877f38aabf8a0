"""What holds for NumPy's arrays holds for CuPy's: writes, aliases, draws and refusals."""

import numpy as np
import pytest

import arraygrad as ag
from tests.cupy_code.programs import cubes
from tests.cupy_on_cpu import counting
from tests.support import assert_close

#: Past the size up to which a saved array is simply copied.
LARGE = 10_000


def _in_place(cp, w):
    w *= 2


def _by_item(cp, w):
    w[:] = w * 2


def _by_part(cp, w):
    w.real = w * 2


DOUBLINGS = [
    _in_place,
    _by_item,
    _by_part,
    lambda cp, w: cp.add(w, w, out=w),
    lambda cp, w: cp.add(w, w, w[::1]),
    lambda cp, w: np.add(w, w, out=w),
    lambda cp, w: np.copyto(w, w * 2),
    lambda cp, w: cp.copyto(w, w * 2),
    lambda cp, w: w.fill(2 * float(w[0])),
    lambda cp, w: w.set(2 * w.get()),
    lambda cp, w: cp.add.at(w, cp.arange(LARGE), w.copy()),
    lambda cp, w: np.add.at(w, cp.arange(LARGE), w.copy()),
    lambda cp, w: cp.sum(cp.stack([w, w]), 0, None, w),
    lambda cp, w: cp.ElementwiseKernel("", "T y", "y *= 2", "double_it")(w),
    lambda cp, w: w.data.copy_from_device((2 * w).data, w.nbytes),
]


@pytest.mark.parametrize("double", DOUBLINGS)
def test_a_reused_buffer(cupy, double):
    def f(x):
        w, total = cupy.ones(LARGE), 0
        for _ in range(3):
            total = total + (x * w).sum()
            double(cupy, w)
        return total

    assert ag.grad(f)(cupy.ones(LARGE))[:2].tolist() == [7, 7]


def test_a_large_constant_is_not_copied_for_the_backward_pass(cupy):
    data, pool, used = cupy.ones((200, 200)), cupy.get_default_memory_pool(), []

    def f(x):
        before = pool.used_bytes()
        total = cupy.sum(cupy.tanh(data @ x) + x @ data)
        used.append(pool.used_bytes() - before)
        return total

    ag.grad(f)(cupy.ones(200))
    assert used[0] < data.nbytes / 10


def test_a_pullback_outlives_a_write_to_its_constant(cupy):
    w = cupy.ones(LARGE)
    pullback = ag.vjp(lambda x: x * w, cupy.ones(LARGE))[1]
    w *= 5
    assert pullback(cupy.ones(LARGE))[0][0] == 1


def test_draws_are_not_frozen(cupy):
    step = ag.jit(ag.grad(lambda x: cupy.sum(x * cupy.random.randn(3))))
    with pytest.warns(ag.JitFallbackWarning, match="cupy.random.randn"):
        assert len({float(step(cupy.ones(3))[0]) for _ in range(4)}) == 4


def test_overlapping_arguments_alias(cupy, maybe_jit):
    def f(x, a, b):
        a += 1
        return (x * b).sum()

    z = cupy.zeros(4)
    assert maybe_jit(ag.grad(f))(cupy.ones(3), z[:3], z[1:]).tolist() == [1, 1, 0]
    assert z.tolist() == [1, 1, 1, 0]


def test_overlapping_captured_arrays_alias(cupy, maybe_jit):
    z = cupy.zeros(4)
    a, b = z[:3], z[1:]

    def f(x):
        a[...] += x
        return cupy.sum(b * b)

    step = maybe_jit(ag.grad(f))
    assert [step(cupy.ones(3)).tolist() for _ in range(2)] == [[0, 2, 2], [0, 4, 4]]
    assert z.tolist() == [2, 2, 2, 0]


def test_a_write_happens_once_in_each_call(cupy, maybe_jit):
    count = cupy.zeros(1)

    def f(x):
        count[0] += 1
        return (x * count).sum()

    step = maybe_jit(ag.grad(f))
    assert [float(step(cupy.ones(3))[0]) for _ in range(3)] == [1, 2, 3]


def test_captured_arrays_are_read_afresh_without_a_download(cupy):
    w, x = cupy.ones((2, 2)), cupy.ones(2)
    cube = cubes(cupy)[1]
    step = ag.jit(ag.grad(lambda x: cupy.sum(x * (cupy.sin(w.T)[0] + cube(w).sum()))), strict=True)
    step(x)
    w *= 2
    with counting() as counts:
        gradient = step(x)
    assert (counts.downloads, counts.waits) == (0, 0)
    assert_close(gradient.get(), [np.sin(2) + 32] * 2)


def test_a_kernel_writes_to_its_arguments_under_jit_and_vmap(cupy):
    add, state = cupy.ElementwiseKernel("T x", "T y", "y += x", "add_to"), cupy.zeros(2)
    step = ag.jit(lambda x: add(x, state) * 2, strict=True)
    assert [step(cupy.ones(2)).tolist() for _ in range(2)] == [[2, 2], [4, 4]]
    assert state.tolist() == [2, 2]
    for cube in cubes(cupy):
        assert ag.vmap(cube)(cupy.asarray([[1.0, 2], [3, 4]])).tolist() == [[1, 8], [27, 64]]


@pytest.mark.parametrize("position", range(3))
def test_a_kernel_without_a_rule_is_refused(cupy, maybe_jit, position):
    cube, buffer = cubes(cupy)[position], cupy.zeros(3)

    def through_a_buffer(x):
        buffer[:] = x
        return cube(buffer).sum()

    for f in lambda x: cube(x).sum(), through_a_buffer:
        with pytest.raises(ag.GradientLostError, match=r"the kernel \w+ has no.*custom_vjp"):
            maybe_jit(ag.grad(f))(cupy.ones(3))


def test_memory_that_holds_tracked_values_is_not_given_out(cupy):
    def f(x):
        u = cupy.zeros(3)
        u[:] = x
        return x.sum() * u.data.ptr

    with pytest.raises(ag.GradientLostError, match=r"\.data of a CuPy array"):
        ag.grad(f)(cupy.ones(3))


def test_the_imperative_tape_meets_cupy_through_its_hooks(cupy):
    x, w = ag.namespace(cupy).asarray([0.5, 2.0], requires_grad=True), cupy.asarray([1.0, 1.5])
    total = cupy.zeros(2)
    total += cupy.maximum(x, w) * w
    loss = cupy.sum(cupy.sin(x)) + cupy.linalg.norm(x) ** 2 + (x * total).sum() + np.dot(w, x).get()
    loss.backward()
    assert_close(x.grad.get(), np.cos([0.5, 2]) + np.sum([[1, 4], [1, 6], [1, 1.5]], axis=0))
    with pytest.raises(ag.GradientLostError):
        cupy.asarray(x)
    with counting() as counts:
        assert cupy.asarray(x.grad).data.ptr == ag.unwrap(x.grad).data.ptr
    assert counts.downloads == 0
    assert not hasattr(ag.namespace(np).ones(2), "get")
