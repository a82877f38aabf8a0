"""requires_grad and backward, which behave as PyTorch documents its own."""

import copy
import pickle
import threading

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

nx = ag.namespace(np)


@pytest.fixture
def w(xp):
    return xp.asarray([1.0, 2.0], requires_grad=True)


def test_gradients_accumulate_until_reset(xp, w):
    assert w.grad is None
    for count in (1, 2):
        xp.sum(w * w).backward()
        assert_close(w.grad, [2.0 * count, 4.0 * count])
    w.grad[...] = 0.0
    xp.sum(w).backward()
    assert_close(w.grad, [1.0, 1.0])
    w.grad = None
    w[1].backward()
    assert_close(w.grad, [0.0, 1.0])


def test_only_leaves_that_take_part_get_a_gradient(xp, w):
    unused = xp.asarray(1.0, requires_grad=True)
    y = w * 2
    xp.sum(y).backward()
    assert y.requires_grad and y.grad is None and unused.grad is None
    assert not w.grad.requires_grad and not (w > 0).requires_grad


def test_a_vector_needs_a_cotangent_which_is_not_kept(xp, w):
    with pytest.raises(ValueError, match="pass a cotangent"):
        (w * 2).backward()
    cotangent = xp.asarray([1.0, 10.0])
    w.backward(cotangent)
    cotangent[0] = 5.0
    assert_close(w.grad, [1.0, 10.0])


def test_two_leaves_do_not_share_a_gradient(xp, w):
    v = xp.asarray([0.0, 0.0], requires_grad=True)
    xp.sum(w + v).backward()
    w.grad *= 3.0
    assert_close([w.grad, v.grad], [[3, 3], [1, 1]])


def test_a_second_backward_pass_needs_retain_graph(xp, w):
    loss = xp.sum(w * w)
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()
    assert_close(w.grad, [4.0, 8.0])


def test_gradient_descent(xp, w):
    for _ in range(3):
        xp.sum(w * w).backward()
        with ag.no_grad():
            w -= 0.25 * w.grad
        w.grad = None
    assert w.requires_grad
    assert_close(w.detach(), [0.125, 0.25])


def test_a_leaf_is_written_only_under_no_grad(xp, w):
    for target in (w, w[:1]):
        with pytest.raises(RuntimeError, match="no_grad"):
            target += 1.0
    loss = xp.sum(w * w)
    with ag.no_grad():
        w[0] = 7.0
    loss.backward()
    assert_close([w.detach(), w.grad], [[7, 2], [2, 4]])


def test_no_grad_nests_decorates_and_ends(w):
    @ag.no_grad()
    def double(x):
        with ag.no_grad():
            pass
        return x * 2

    assert not double(w).requires_grad
    assert (w * 2).requires_grad


def test_no_grad_belongs_to_its_thread(w):
    results = []
    with ag.no_grad():
        thread = threading.Thread(target=lambda: results.append(w * 2))
        thread.start()
        thread.join()
    assert results[0].requires_grad


def test_detach_cuts_the_graph_and_shares_memory():
    w = nx.asarray([1.0, 2.0], requires_grad=True)
    loss = nx.sum(w * w.detach())
    w.detach()[0] = 5.0
    loss.backward()
    assert_close([w.detach(), w.grad], [[5, 2], [1, 2]])


def test_untracked_arrays_refuse_backward(xp):
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        xp.sum(xp.ones(2)).backward()
    with pytest.raises(TypeError, match="floating"):
        xp.asarray([1, 2], requires_grad=True)


def test_a_tracked_array_is_not_exported(w):
    with pytest.raises(ag.GradientLostError):
        np.asarray(w)
    assert_close(w.detach(), [1.0, 2.0])


def test_gradients_for_leaves_and_intermediates(xp, w):
    hidden = w * w
    loss = xp.sum(hidden * hidden)
    dw, dhidden = ag.gradients(loss, [w, hidden])
    assert_close([dw, dhidden], [[4, 32], [2, 8]])
    assert w.grad is None
    loss.backward()
    assert_close(w.grad, dw)


def test_writing_into_a_constant_starts_tracking_it_and_its_views(xp, w):
    out = xp.zeros(3)
    tail = out[1:]
    out[:2] = w * w
    assert out.requires_grad and tail.requires_grad
    xp.sum(tail).backward()
    assert_close(w.grad, [0.0, 4.0])


def test_backward_through_transforms(xp, w):
    penalty = ag.grad(lambda x: xp.sum(x**3))(w)
    xp.sum(ag.vmap(lambda x: 2 * x)(ag.jit(lambda x: x + w)(penalty))).backward()
    assert_close(w.grad, [14.0, 26.0])


def test_a_tape_inside_a_transform(xp, maybe_jit):
    def slope(x):
        leaf = xp.asarray(x, requires_grad=True)
        xp.sum(leaf**3).backward()
        return leaf.grad

    x = xp.asarray([1.0, 2.0])
    assert_close(maybe_jit(slope)(x), [3.0, 12.0])
    assert_close(maybe_jit(ag.jacobian(slope))(x), np.diag([6.0, 12.0]))
    assert not x.requires_grad


def test_complex_leaves(xp):
    z = xp.asarray(1 + 2j, requires_grad=True)
    (xp.abs(z) ** 2).backward()
    assert_close(z.grad, 2 + 4j)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_duplicate_of_a_leaf_is_a_new_leaf(xp, w, duplicate):
    twin = duplicate(w)
    xp.sum(twin * twin).backward()
    assert w.grad is None
    assert_close(twin.grad, [2.0, 4.0])
