"""Random expression graphs give the same results compiled as eagerly."""

import numpy as np
import pytest

import arraygrad as ag
from tests.compiler.expression_graphs import assert_same, make_function, make_inputs, make_loss

xp = ag.namespace(np)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("seed", range(120))
def test_values_with_nan_infinity_and_odd_strides(seed):
    inputs = make_inputs(seed, large=seed % 4 == 0)
    f = make_function(xp, seed)
    assert_same(ag.jit(f, strict=True)(*inputs), f(*inputs))


@pytest.mark.parametrize("seed", range(1000, 1036))
def test_gradients(seed):
    inputs = make_inputs(seed, large=seed % 3 == 0, special=seed % 2 == 0)
    gradient = ag.grad(make_loss(xp, seed), argnums=(0, 1, 2))
    assert_same(ag.jit(gradient, strict=True)(*inputs), gradient(*inputs), 1e-7)
