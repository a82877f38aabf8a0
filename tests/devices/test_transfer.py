"""Moves between devices."""

import importlib.util
import itertools
import pickle

import jax
import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

xp = ag.namespace(np)
DEVICES = [
    "cpu",
    "jax:cpu:0",
    "jax:cpu:1",
    "array_api_strict:CPU_DEVICE",
    "array_api_strict:device1",
]
if importlib.util.find_spec("torch"):
    DEVICES.append("torch:cpu")


def test_a_gradient_flows_from_numpy_to_jax_and_back(maybe_jit):
    def f(x):
        there = (2 * x).to_device("jax:cpu:0")
        assert there.__array_namespace__() is ag.namespace(jax.numpy)
        return xp.sum((there**3).to_device("cpu") * x)

    x = np.array([1.0, -2.0])
    gradient = maybe_jit(ag.grad(f))(x)
    assert type(gradient) is np.ndarray and gradient.flags.writeable
    assert_close(gradient, 32 * x**3)
    assert_close(maybe_jit(ag.hessian(f))(x), np.diag(96 * x**2))
    assert_close(ag.vmap(f)(np.stack([x, 2 * x])), [136, 136 * 16])


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(DEVICES, 2)))
def test_a_move_is_a_differentiable_copy(source, target):
    x = xp.asarray([[1.0, 2.0], [3.0, 4.0]], device=source)
    gradient = ag.grad(lambda x: xp.sum(x.T[::-1].to_device(target) ** 2))(x)
    assert gradient.device is ag.device(source)
    assert_close(gradient, [[2, 4], [6, 8]])
    x[0, 0] = 0.0  # The next write reuses its memory.
    first, second = x.to_device(target), x.to_device(target)
    assert first.device is ag.device(target)
    x[0, 1] = 5.0
    first[1] += 10.0
    assert_close(x, [[0, 5], [3, 4]])
    assert_close(first, [[0, 2], [13, 14]])
    assert_close(second, [[0, 2], [3, 4]])


def test_numpy_reads_the_memory_of_jax_until_it_writes():
    raw = jax.numpy.arange(4.0)
    moved = ag.namespace(jax.numpy).asarray(raw).to_device("cpu")
    assert ag.unwrap(moved).ctypes.data == raw.unsafe_buffer_pointer()
    view = moved[1:]
    moved *= 2
    assert_close(view, [2, 4, 6])
    assert raw.tolist() == [0, 1, 2, 3]


def test_the_default_device_of_jax_is_followed():
    with jax.default_device(jax.devices()[1]):
        assert ag.namespace(jax.numpy).ones(2).device is ag.device("jax:cpu:1")
        placed = xp.ones(2, device="jax:cpu:0")
    assert ag.unwrap(placed).devices() == {jax.devices()[0]}


@pytest.mark.parametrize("name", DEVICES)
def test_there_is_one_object_for_each_device(name):
    device = ag.device(name)
    assert (str(device), ag.device(device)) == (name, device)
    assert pickle.loads(pickle.dumps(device)) is device


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gpu", "unknown device 'gpu'; names look like 'cpu', 'cuda:0'"),
        (0, "unknown device 0"),
        ("jax:cpu:9", "choose one of 'jax:cpu:0'"),
        ("jax:gpu:0", "JAX sees no GPU"),
    ],
)
def test_a_device_that_is_not_there(name, message):
    with pytest.raises(ValueError, match=message):
        ag.device(name)


def test_the_device_argument_takes_only_devices():
    assert xp.ones(1, device=jax.devices()[1]).device is ag.device("jax:cpu:1")
    with pytest.raises(ValueError, match="unknown device 7"):
        xp.ones(1, device=7)


def test_a_moved_array_can_be_a_parameter():
    raw = jax.numpy.arange(3.0)
    w = xp.asarray(raw, requires_grad=True)
    with ag.no_grad():
        w -= 1
    assert_close(w.detach(), [-1, 0, 1])
    assert raw.tolist() == [0, 1, 2]


def test_indices_are_checked_inside_the_jit_of_jax():
    jxp = ag.namespace(jax.numpy)
    compiled = jax.jit(ag.grad(lambda x, i: jxp.sum(x[i] ** 2)))
    assert_close(compiled(jax.numpy.ones(2), jax.numpy.array([0, 0])), [4, 0])
    with pytest.raises(Exception, match="index 2 is out of bounds"):
        compiled(jax.numpy.ones(2), jax.numpy.array([0, 2])).block_until_ready()
    jax._src.dispatch.runtime_tokens.clear()  # Or JAX reports the failure again at exit.
