"""PyTorch, and the ways in which tensors differ from NumPy's arrays."""

import pickle

import numpy as np
import pytest

import arraygrad as ag
from tests.devices.plans import check_entry, entries
from tests.support import assert_close

torch = pytest.importorskip("torch")


@pytest.fixture
def xp():
    return ag.namespace(torch)


@entries("torch")
def test_the_table(xp, op):
    check_entry(op, xp)


def test_namespace_and_devices(xp):
    from array_api_compat import torch as wrapper

    assert ag.namespace(wrapper) is xp is pickle.loads(pickle.dumps(xp))
    assert xp.ones(1).device is ag.device("torch:cpu") is ag.device(torch.device("cpu:0"))
    with pytest.raises(ag.DeviceError, match="torch:cuda:99 is not available"):
        ag.device("torch:cuda:99")


@pytest.mark.parametrize("dtype", ["float64", "complex64", "uint16", "uint64", "bool"])
@pytest.mark.parametrize(
    "key",
    [np.s_[::-1], np.s_[1, None, 3:0:-2], np.s_[::-2, ::-1], np.s_[..., -2::-3], np.s_[0:1:-1]],
)
def test_negative_steps(xp, key, dtype):
    expected = (np.arange(20).reshape(4, 5) % 7).astype(dtype)
    x = xp.asarray(expected)
    np.testing.assert_array_equal(x[key], expected[key])
    values = (np.arange(expected[key].size) % 3).reshape(expected[key].shape).astype(dtype)
    view = x[key]
    view[...] = xp.asarray(values)
    expected[key] = values
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
def test_unsigned_dtypes(xp, dtype):
    def program(xp):
        x = xp.asarray([np.iinfo(dtype).max - 1, 5, 0], dtype=dtype)
        x[xp.asarray([2, 2])] = x[:2]
        x[1:] += x[1:] // 2
        return [x, x > 6, xp.max(x), xp.sort(x), x >> 1, ~x, xp.where(x > 6, x, 1), xp.sum(x)]

    for found, expected in zip(program(xp), program(np)):
        np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def test_results_of_tensors_that_require_grad_stay_in_pytorchs_graph(xp, maybe_jit):
    w = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
    value, gradient = maybe_jit(ag.value_and_grad(lambda x: xp.sum(x * x * w)))(w)
    assert (value.item(), gradient.tolist()) == (9, [2, 8])
    assert value.requires_grad and gradient.requires_grad
    assert w.grad is None
    assert ag.unwrap(xp.asarray(w)) is w


def test_pytorch_notices_a_write_to_what_it_saved(xp):
    w = torch.tensor([1.0, 2.0], requires_grad=True)
    loss = (w * w).sum()
    xp.asarray(w)[0] = 5.0
    assert w.tolist() == [5, 2]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_conj_and_neg_views(xp, maybe_jit):
    z = torch.tensor([1 + 2j, 3 - 4j], dtype=torch.complex128)
    for view, numbers in (z.conj(), [1 - 2j, 3 + 4j]), (z.conj().imag, [-2.0, 4.0]):
        assert_close(xp.asarray(view), numbers)
        gradient = maybe_jit(ag.grad(lambda x: xp.sum(xp.abs(x[::-1]) ** 2)))(view)
        assert_close(gradient.numpy(), 2 * np.array(numbers))
    xp.asarray(z.conj())[xp.asarray([0])] = 1j
    xp.asarray(z.conj().imag)[1] = 7.0
    assert z.tolist() == [-1j, 3 - 7j]


def test_results_do_not_share_memory_with_operands(xp):
    x = xp.asarray([1.0, 2.0])
    for function in xp.positive, xp.conj, xp.round:
        function(x)[0] = 9.0
    assert_close(x, [1, 2])


def test_a_saved_tensor_survives_writes_or_says_so(xp):
    raw = torch.ones(20_000, dtype=torch.float64)
    pullback = ag.vjp(lambda s: xp.sum(s * raw), torch.tensor(1.0, dtype=torch.float64))[1]
    xp.asarray(raw[10:])[...] = 3.0
    assert pullback(torch.tensor(1.0, dtype=torch.float64))[0].item() == 20_000
    pullback = ag.vjp(lambda s: xp.sum(s * raw), torch.tensor(1.0, dtype=torch.float64))[1]
    raw.mul_(2)
    with pytest.raises(RuntimeError, match="changed in place"):
        pullback(torch.tensor(1.0, dtype=torch.float64))


def test_errors_are_numpys(xp):
    with pytest.raises(ValueError, match="broadcast"):
        xp.ones(2) + xp.ones(3)
    with pytest.raises(np.linalg.LinAlgError):
        xp.linalg.inv(xp.ones((2, 2)))
    with pytest.raises(IndexError, match="index 2 is out of bounds for axis 0 with size 2"):
        xp.ones(2)[xp.asarray([2])]


def test_unsupported_tensors(xp):
    with pytest.raises(TypeError, match="bfloat16"):
        xp.sin(torch.ones(2, dtype=torch.bfloat16))
    with pytest.raises(TypeError, match="to_dense"):
        xp.sin(torch.ones(2).to_sparse())
