"""Memory that changes after an operation saved it gives the right gradient or an error."""

import operator

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

nx = ag.namespace(np)
SMALL, LARGE = 8192, 8193  # Doubles, on both sides of 64 KiB.


@pytest.mark.parametrize("share", [lambda raw: raw, nx.asarray, lambda raw: nx.asarray(raw)[::-1]])
def test_a_small_raw_buffer_may_change(share):
    raw = np.ones(SMALL)

    def f(x):
        y = nx.sum(x * share(raw))
        raw[5] = 9.0
        return y

    assert_close(ag.grad(f)(np.ones(SMALL)), np.ones(SMALL))


@pytest.mark.parametrize("share", [lambda raw: raw, nx.asarray, lambda raw: nx.asarray(raw)[::-1]])
def test_a_large_raw_buffer_that_changes_is_right_or_refused(share):
    raw = np.ones(LARGE)

    def f(x, write):
        y = nx.sum(x * share(raw))
        write(raw, 5, 9.0)
        return y

    assert_close(ag.grad(f)(np.ones(LARGE), operator.setitem), np.ones(LARGE))
    raw[5] = 1.0
    with pytest.raises(RuntimeError, match=r"changed in place.*copy"):
        ag.grad(f)(np.ones(LARGE), ag.as_is(operator.setitem))


def test_the_argument_or_an_exported_array_may_change():
    x, constant = np.ones(3), nx.ones(3)

    def f(y):
        result = nx.sum(y * y * constant)
        x[:] = 5.0
        np.asarray(constant)[:] = 7.0
        return result

    assert_close(ag.grad(f)(x), [2.0] * 3)


@pytest.mark.parametrize("size", [4, LARGE])
def test_writes_through_the_library_keep_saved_values(xp, maybe_jit, size):
    def f(x, data):
        y = xp.exp(x)
        total = xp.sum(y * data)
        data[1:] = 0.0
        y[::2] *= 3.0
        return total + xp.sum(y * data)

    data = xp.ones(size)
    expected = np.r_[4.0, np.ones(size - 1)]
    assert_close(maybe_jit(ag.grad(f))(xp.zeros(size), data), expected)
    assert_close(data, np.r_[1.0, np.zeros(size - 1)])


@pytest.mark.parametrize("size", [4, LARGE])
def test_a_write_through_another_wrapper_keeps_saved_values(size):
    raw = np.ones(size)

    def f(x):
        y = nx.sum(x * raw)
        nx.asarray(raw[1:])[...] = 0.0
        return y

    assert_close(ag.grad(f)(np.ones(size)), np.ones(size))


@pytest.mark.parametrize("size", [4, LARGE])
def test_a_workspace_is_reused_across_calls(xp, maybe_jit, size):
    workspace = xp.zeros(size)
    head = workspace[:2]

    def f(x):
        head[...] += x
        return xp.sum(workspace**2)

    gradient = maybe_jit(ag.grad(f))
    for count in (1, 2, 3):
        assert_close(gradient(xp.asarray([1.0, 2.0])), [2.0 * count, 4.0 * count])
    assert_close(workspace[:3], [3.0, 6.0, 0.0])


def test_a_raw_workspace_sees_tracked_writes_afterwards():
    raw = np.zeros(2)

    def f(x):
        workspace = nx.asarray(raw)
        workspace[0] = 3 * x
        return nx.sum(workspace * raw)

    assert ag.grad(f)(1.0) == 18.0
    assert_close(raw, [3.0, 0.0])


def test_a_raw_workspace_needs_no_lasting_wrapper():
    raw = np.zeros(2)

    def f(x):
        nx.asarray(raw)[0] = 3 * x
        return nx.sum(raw * x)

    assert ag.grad(f)(1.0) == 6.0


def test_the_last_write_to_a_repeated_index_wins(xp, maybe_jit):
    def f(x):
        y = xp.zeros(2)
        y[xp.asarray([0, 1, 0])] = x
        return y

    x = xp.asarray([1.0, 2.0, 3.0])
    assert_close(maybe_jit(f)(x), [3.0, 2.0])
    assert_close(maybe_jit(ag.jacobian(f))(x), [[0, 0, 1], [0, 1, 0]])


def test_an_index_array_may_change_after_use(maybe_jit):
    def f(x):
        index = np.array([0, 0])
        y = x[index]
        index[:] = 1
        return nx.sum(y)

    assert_close(maybe_jit(ag.grad(f))(np.ones(2)), [2.0, 0.0])
