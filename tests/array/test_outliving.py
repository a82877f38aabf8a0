"""Tracked writes through an Array that goes away before its raw array does."""

import weakref

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._array.handle import displaced
from tests.support import assert_close

xp = ag.namespace(np)


def leaf():
    return xp.asarray([2.0, 3.0], requires_grad=True)


@pytest.mark.parametrize("wrap", [xp.asarray, lambda raw: raw])
def test_contents_and_derivatives_stay(wrap):
    w, raw = leaf(), np.ones(3)
    xp.asarray(raw)[0] = w[0]
    xp.asarray(raw)[1] = w[1] * w[0]
    assert raw.tolist() == [2.0, 6.0, 1.0]
    xp.sum(xp.square(wrap(raw))).backward()
    assert_close(w.grad, [4 + 36, 24])
    assert not displaced


def test_a_later_raw_write_is_a_constant():
    w, raw = leaf(), np.zeros(2)
    xp.asarray(raw)[:] = w
    raw[1] = 7.0
    total = xp.sum(xp.asarray(raw) ** 2)
    total.backward()
    assert total.item() == 53
    assert_close(w.grad, [4, 0])


def test_a_buffer_serves_many_backward_passes():
    w, raw = leaf(), np.zeros(2)
    for _ in range(3):
        buffer = xp.asarray(raw)
        buffer[0] = xp.sin(w[0])
        xp.sum(buffer).backward()
    assert_close(w.grad, [3 * np.cos(2), 0])


def test_a_raw_refill_outlasts_the_array_before_it():
    w, raw = leaf(), np.zeros(2)
    for fill in 1.0, 2.0, 3.0:
        raw[:] = fill
        buffer = xp.asarray(raw)
        buffer[0] = w[0]
        xp.prod(buffer).backward()
        assert raw.tolist() == [2.0, fill]
    assert_close(w.grad, [6, 0])


def test_another_view_is_refused():
    w, raw = leaf(), np.zeros(3)
    xp.asarray(raw[1:])[0] = w[0]
    assert raw.tolist() == [0.0, 2.0, 0.0]
    with pytest.raises(ag.GradientLostError, match="another view"):
        xp.sum(raw)
    xp.asarray(raw[:1])[0] = w[1]
    (xp.sum(raw[1:]) + 2 * xp.sum(raw[:1])).backward()
    assert_close(w.grad, [1, 2])


def test_the_raw_array_is_not_kept_alive():
    raw = np.zeros(3)
    xp.asarray(raw)[0] = leaf()[0]
    reference = weakref.ref(raw)
    del raw
    assert reference() is None and not displaced
