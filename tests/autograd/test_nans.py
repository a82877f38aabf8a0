import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close
from tests.transforms import compositions

xp = ag.namespace(np)
X = np.array([0.0, 1.0])


def bad_forward(x):
    y = x - 0.5
    z = xp.log(y)
    return xp.sum(z * 2)


def opposite_infinities(x):
    spread = x[:1] * np.ones(2)
    return xp.sum(xp.sqrt(spread) * np.array([1.0, -1.0]))


def line_of(function, offset):
    return f"{__file__}:{function.__code__.co_firstlineno + offset}"


@pytest.mark.parametrize(
    "name", ["grad", "imperative", "forward", "jit(grad)", "vmap(grad)", "grad(checkpoint)"]
)
def test_the_forward_pass(name):
    with pytest.raises(FloatingPointError, match="log produced NaN") as caught, ag.detect_nans():
        compositions.FIRST_ORDER[name](bad_forward)(X)
    assert line_of(bad_forward, 2) in str(caught.value)


def test_constants_on_every_back_end(xp):
    with pytest.raises(FloatingPointError, match="divide"), ag.detect_nans():
        xp.zeros(2) / xp.zeros(2)


@pytest.mark.parametrize(
    "name", ["grad", "imperative", "jit(grad)", "vmap(grad)", "grad(vmap)", "grad(checkpoint)"]
)
def test_the_backward_pass(name):
    message = "derivative of multiply produced NaN in the backward pass"
    with pytest.raises(FloatingPointError, match=message) as caught, ag.detect_nans():
        compositions.FIRST_ORDER[name](opposite_infinities)(X)
    assert line_of(opposite_infinities, 1) in str(caught.value)


def test_a_sum_of_cotangents():
    def loss(x):
        y = xp.sin(x)
        return xp.sum(xp.sqrt(y) - xp.sqrt(y))

    with pytest.raises(FloatingPointError, match="backward") as caught, ag.detect_nans():
        ag.grad(loss)(X)
    assert line_of(loss, 1) in str(caught.value)
    with (
        pytest.raises(FloatingPointError, match="forward-mode derivative of sub"),
        ag.detect_nans(),
    ):
        ag.jvp(loss, (X,), (X + 1,))


def test_a_custom_rule():
    @ag.custom_vjp
    def broken(x):
        return x

    broken.defvjp(lambda x: (x, None), lambda _, g: (g * np.nan,))
    with pytest.raises(FloatingPointError, match="derivative of broken"), ag.detect_nans():
        ag.grad(broken)(1.0)


def test_discarded_values_raise_no_alarm():
    data = np.array([np.nan, 2.0])

    def loss(x):
        known = xp.where(xp.isnan(data), 0.0, data)
        return xp.sum(xp.where(x > 0, xp.sqrt(x), 0.0) * known) + xp.sum(xp.abs(x))

    with ag.detect_nans():
        assert_close(ag.grad(loss)(X), [0, 2])


def test_it_ends_with_its_block():
    with pytest.raises(FloatingPointError), ag.detect_nans():
        bad_forward(xp.asarray(X))
    with np.errstate(invalid="ignore"):
        assert np.isnan(ag.value_and_grad(bad_forward)(X)[0])
