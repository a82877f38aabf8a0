"""The CuPy adapter: CuPy's gaps, several GPUs, and what makes the host wait."""

import pickle
import sys

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._devices import registry
from tests.cupy_on_cpu import counting
from tests.support import assert_close


@pytest.fixture
def xp(cupy):
    return ag.namespace(cupy)


def host(x):
    return ag.unwrap(x).get()


def test_cupy_has_the_faults_that_the_adapter_covers(cupy):
    x = cupy.asarray([1.0, 2.0, 3.0])
    assert x[cupy.asarray([4])].get() == [2.0]
    assert np.isfinite(cupy.linalg.cholesky(-cupy.eye(2)).get()).all()
    assert (cupy.asarray(1.0) // 0.1).get() == 10
    for refused in (
        lambda: np.asarray(x),
        lambda: x + np.ones(3),
        lambda: cupy.sin([1.0]),
        lambda: cupy.add.at(x * 1j, cupy.asarray([0]), 1j),
    ):
        with pytest.raises(TypeError):
            refused()
    with cupy.cuda.Device(1), pytest.raises(ValueError, match="different from the current"):
        x * 2


def test_raw_arrays_in_and_out_without_a_copy_or_a_wait(cupy, xp, maybe_jit):
    def loss(w, x):
        h = xp.where(x > 0, xp.sqrt(x), 0.0) @ w
        h[1:] *= h[:-1]
        return xp.mean(xp.clip(xp.tanh(h), -0.9, 0.9) ** 2) + xp.max(xp.abs(w))

    w, x = np.array([0.3, -0.2]), np.array([[1.0, -2.0], [0.5, 0.25], [-1.0, 3.0]])
    arguments = cupy.asarray(w), cupy.asarray(x)
    with counting() as counts:
        value, gradient = maybe_jit(ag.value_and_grad(loss))(*arguments)
    assert (counts.downloads, counts.uploads, counts.waits) == (0, 0, 0)
    assert type(value) is type(gradient) is cupy.ndarray
    xp = ag.namespace(np)
    with np.errstate(invalid="ignore"):
        assert_close(gradient.get(), ag.grad(loss)(w, x))


def test_namespace_is_one_object(cupy, xp):
    from array_api_compat import cupy as wrapper

    assert ag.namespace(wrapper) is xp is pickle.loads(pickle.dumps(xp))
    assert xp.ones(1).__array_namespace__() is xp
    assert ag.device("cuda:1") is ag.device(cupy.cuda.Device(1))


@pytest.mark.parametrize("axis", [0, 1])
def test_complex_scatter_add(xp, axis):
    z, picks = np.arange(9).reshape(3, 3) * (1 + 2j), np.array([2, 0, 2, -1])
    f = lambda z: xp.sum(xp.abs(xp.take(z, xp.asarray(picks), axis=axis)) ** 2)  # noqa: E731
    times = np.array([1, 0, 3]).reshape((3, 1) if axis == 0 else 3)
    assert_close(host(ag.grad(f)(xp.asarray(z))), 2 * z * times)


def test_the_last_write_wins(xp, maybe_jit):
    def write(values):
        target = xp.zeros(3)
        target[xp.asarray([1, 0, -2, 0])] = values
        return target

    values = xp.asarray([1.0, 2.0, 3.0, 4.0])
    assert_close(host(maybe_jit(write)(values)), [4, 3, 0])
    assert_close(host(maybe_jit(ag.grad(lambda v: xp.sum(write(v))))(values)), [0, 0, 1, 1])


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_out_of_range_raises_and_writes_nothing(xp, maybe_jit, index):
    x, indices = xp.asarray([1.0, 2.0, 3.0]), xp.asarray([0, index])
    message = f"index {index} is out of bounds for axis 0 with size 3"
    with pytest.raises(IndexError, match=message):
        maybe_jit(lambda x, i: x[i])(x, indices)
    with pytest.raises(IndexError, match=message):
        x[indices] = 0.0
    assert_close(host(x), [1, 2, 3])


def test_the_index_check_is_one_wait_that_can_be_turned_off(xp):
    x, i = xp.ones((3, 3)), xp.asarray([0, 2])
    with counting() as checked:
        x[i, i]
    with ag.device_checks(False), counting() as unchecked:
        ag.grad(lambda x: xp.sum(x[i, i]))(x)
    assert (checked.waits, unchecked.waits) == (1, 0)
    with pytest.raises(IndexError):
        x[i + 1]


def test_solve_broadcasts_batches(xp):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 1, 3, 3)), rng.normal(size=(4, 3, 2))
    assert_close(host(xp.linalg.solve(xp.asarray(a), xp.asarray(b))), np.linalg.solve(a, b))


@pytest.mark.parametrize("name", ["cholesky", "inv", "solve"])
def test_a_failed_factorisation_raises_or_is_not_finite(xp, name):
    stack = xp.asarray([[[2.0, 0.0], [0.0, 2.0]], [[1.0, 1.0], [1.0, 1.0]]])
    arguments = (stack, xp.ones((2, 2, 1))) if name == "solve" else (stack,)
    with pytest.raises(np.linalg.LinAlgError):
        getattr(xp.linalg, name)(*arguments)
    with ag.device_checks(False), counting() as counts:
        result = getattr(xp.linalg, name)(*arguments)
    assert counts.waits == 0
    assert np.isfinite(host(result)).all(axis=(1, 2)).tolist() == [True, False]


@pytest.mark.parametrize("name", ["remainder", "floor_divide"])
def test_floored_division_is_exact(xp, name):
    x = np.array([1.0, -1.0, 0.0, -0.0, 7.5, -6.0, 1e18, np.nan])[:, None]
    y = np.array([0.1, -0.1, 3.0, -3.0, 0.0] + [np.inf, -np.inf] * (name == "remainder"))
    found = host(getattr(xp, name)(xp.asarray(x), xp.asarray(y)))
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x, y)
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


def test_results_do_not_share_memory_with_operands(xp):
    x = xp.asarray([1.0, 2.0])
    for function in xp.positive, xp.conj, xp.round:
        function(x)[0] = 9.0
    assert_close(host(x), [1, 2])


def test_new_arrays_go_to_the_current_gpu(cupy, xp):
    with cupy.cuda.Device(1):
        assert xp.zeros(2).device is ag.device("cuda:1")
    assert xp.zeros(2).device is ag.device("cuda:0")
    assert ag.unwrap(xp.zeros(2, device="cuda:1")).device.id == 1


def test_a_gradient_crosses_gpus_and_the_host(cupy, maybe_jit):
    def f(x):
        xp = ag.namespace(cupy)
        first = xp.sin(x.to_device("cuda:0"))
        second = first[::-1].to_device("cuda:1") ** 2
        return xp.sum(second).to_device("jax:cpu:0")

    x = ag.namespace(np).asarray([0.5, 1.0, 2.0])
    gradient = maybe_jit(ag.grad(f))(x)
    assert gradient.device is ag.device("cpu")
    assert_close(gradient, np.sin(2 * np.asarray(x)))
    assert cupy.cuda.Device().id == 0


def test_a_move_between_gpus_avoids_the_host(xp):
    x = xp.asarray([[1.0, 2.0], [3.0, 4.0]])
    with counting() as counts:
        moved = x[:, ::-1].to_device("cuda:1")
    x[...] = 0.0
    assert (counts.downloads, counts.uploads, counts.waits) == (0, 0, 0)
    assert_close(host(moved), [[2, 1], [4, 3]])


def test_operands_on_two_gpus(xp):
    with pytest.raises(ValueError, match="cuda:0 and cuda:1"):
        xp.ones(2) + xp.ones(2, device="cuda:1")


@pytest.mark.parametrize(
    ("gpus", "driver", "name", "message"),
    [
        (0, False, "cuda:0", "driver is missing.*nvidia-smi"),
        (0, True, "cuda:0", "no GPU cuda:0.*see no GPU.*CUDA_VISIBLE_DEVICES"),
        (1, True, "cuda:1", "no GPU cuda:1.*see cuda:0"),
    ],
)
def test_errors_say_what_is_missing(cupy, monkeypatch, gpus, driver, name, message):
    def count():
        if not gpus:
            raise cupy.cuda.runtime.CUDARuntimeError(100 if driver else 35)
        return gpus

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", count)
    monkeypatch.setitem(registry._backends, "cupy", type(registry.backend_named("cupy"))())
    with pytest.raises(ag.DeviceError, match=message):
        ag.device(name)
    if not gpus:
        with pytest.raises(ag.DeviceError, match=message):
            ag.namespace(cupy).ones(2)


def test_the_error_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(registry._backends, "cupy", raising=False)
    with pytest.raises(ag.DeviceError, match=r"CuPy.*not installed.*pip install .*cuda13"):
        ag.namespace(np).ones(2, device="cuda:0")
