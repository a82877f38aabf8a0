"""Devices that lack the widest dtypes: JAX without x64, and those of array-api-strict."""

import contextlib

import array_api_strict
import jax
import numpy as np
import pytest

import arraygrad as ag
from tests.devices.plans import entries, is_standard
from tests.ops import checks
from tests.support import assert_close

STRICT_DEVICES = ag.namespace(array_api_strict).__array_namespace_info__().devices()


@pytest.fixture(params=["jax:cpu:0", *(device.name for device in STRICT_DEVICES)])
def device(request):
    with jax.enable_x64(False) if request.param == "jax:cpu:0" else contextlib.nullcontext():
        yield ag.device(request.param)


def namespace_on(device):
    return ag.namespace(np).zeros((), device=device).__array_namespace__()


@pytest.mark.filterwarnings("error")
def test_dtypes_are_offered_ones_and_jit_infers_the_same(device):
    xp = namespace_on(device)

    def program(x, counts):
        return [
            x * 2.0,
            counts / 2,
            xp.sum(counts),
            xp.sum(x > 0),
            xp.mean(counts),
            xp.argmax(x),
            xp.argsort(x),
            xp.searchsorted(xp.sort(x), x),
            xp.cumulative_sum(counts),
            xp.astype(x, xp.complex128),
            x[counts] + xp.arange(3, device=x.device),
            xp.sqrt(counts),
        ]

    def with_inferred_dtypes(*arguments):
        results = program(*arguments)
        inferred.extend(result.dtype for result in results)
        return results

    inferred = []
    arguments = np.array([0.5, -1.0, 2.0]), np.array([2, 0, 1])
    moved = [xp.asarray(array, device=device) for array in arguments]
    eager, compiled = program(*moved), ag.jit(with_inferred_dtypes, strict=True)(*moved)
    offered = xp.__array_namespace_info__().dtypes(device=device).values()
    assert [x.dtype for x in eager] == [x.dtype for x in compiled] == inferred[: len(eager)]
    assert all(x.dtype in offered and x.device is device for x in [*eager, *compiled])
    assert_close(compiled[-2], [2.0, 1.5, 1.0], rtol=1e-6)


@entries("array_api_strict", lambda op: is_standard(op) and op.static)
def test_the_table_without_64_bits(monkeypatch, op):
    narrow = ag.device("array_api_strict:no_x64")
    monkeypatch.setattr(narrow._backend, "default_device", lambda: narrow)
    case = checks.Case(op, op.calls[0], ag.namespace(array_api_strict))
    function, inferred = case.with_derivatives(), []

    def dtypes(results):
        return [x.dtype for x in results if isinstance(x, ag.Array)]

    def traced(*operands):
        results = function(*operands)
        inferred[:] = dtypes(results)
        return [x for x in results if isinstance(x, ag.Array)]

    compiled = ag.jit(traced, strict=True)(*case.upload(case.operands))
    assert inferred == dtypes(function(*case.upload(case.operands)))
    assert inferred == [narrow._backend.numpy_dtype(ag.unwrap(x).dtype) for x in compiled]


def test_a_gradient_comes_back_in_the_dtype_of_its_input(device, maybe_jit):
    xp, x = namespace_on(device), np.array([0.5, 2.0])
    gradient = maybe_jit(ag.grad(lambda x: xp.sum(xp.log(x.to_device(device)))))(x)
    assert gradient.dtype == np.float64
    assert_close(gradient, 1 / x, rtol=1e-6)


def test_an_integer_that_does_not_fit_is_refused():
    with jax.enable_x64(False), pytest.raises(OverflowError, match="does not fit in int32"):
        ag.namespace(jax.numpy).asarray(np.array([2**40]))


def test_a_compiled_function_follows_the_switch():
    xp = ag.namespace(jax.numpy)
    compiled, x = ag.jit(lambda x: x + xp.ones(2)), xp.ones(2, dtype=xp.float32)
    assert compiled(x).dtype == np.float64
    with jax.enable_x64(False):
        assert compiled(x).dtype == np.float32
