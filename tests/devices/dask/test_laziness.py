import pickle

import dask
import dask.array as da
import numpy as np
import pytest

import arraygrad as ag
from tests.devices.dask.tools import nothing_computed
from tests.support import assert_close

NP = ag.namespace(np)
generator = np.random.default_rng(0)
X, Y, W = generator.normal(size=(12, 3)), generator.normal(size=12), generator.normal(size=3)


def chunked():
    return da.from_array(W), da.from_array(X, (5, 3)), da.from_array(Y, 5)


def loss(w, x, y):
    xp = w.__array_namespace__()
    return xp.mean((xp.tanh(x @ w) - y) ** 2)


def closed_form(w):
    out = np.tanh(X @ w)
    return np.mean((out - Y) ** 2), X.T @ (2 * (out - Y) * (1 - out**2)) / len(Y)


def test_values_and_gradients_are_lazy_dask_arrays(maybe_jit):
    with nothing_computed():
        found = maybe_jit(ag.value_and_grad(loss))(*chunked())
    assert all(type(part) is da.Array for part in found)
    for part, expected in zip(dask.compute(*found), closed_form(W)):
        assert_close(part, expected)


def _scanned(w, x, y):
    return ag.scan(lambda c, row: (c * 0.5 + (row * w).sum(), None), y[0], x[:3])[0]


@pytest.mark.parametrize(
    "transformed",
    [
        ag.hessian(loss),
        ag.jacobian(loss, mode="forward"),
        ag.grad(ag.jit(loss)),
        ag.grad(ag.checkpoint(loss)),
        ag.jit(ag.grad(ag.checkpoint(loss))),
        ag.grad(_scanned),
        ag.jit(ag.grad(_scanned)),
        ag.vmap(ag.grad(lambda w, x, y: ((x * w).sum() - y) ** 2), in_axes=(None, 0, 0)),
    ],
    ids=[
        "hessian",
        "forward",
        "of_jit",
        "checkpoint",
        "jit_checkpoint",
        "scan",
        "jit_scan",
        "vmap",
    ],
)
def test_transforms_stay_lazy(transformed):
    with nothing_computed():
        found = transformed(*chunked())
    assert_close(found.compute(), transformed(W, X, Y))


def test_imperative_tape_stays_lazy(xp):
    with nothing_computed():
        w, x, y = map(xp.asarray, chunked())
        w = xp.asarray(w, requires_grad=True)
        loss(w, x, y).backward()
        with ag.no_grad():
            w -= 0.1 * w.grad
    assert_close(w.detach(), W - 0.1 * closed_form(W)[1])


def test_printing_computes_nothing(xp):
    with nothing_computed():
        assert "<lazy>, shape=(12,)" in repr(xp.asarray(chunked()[2]) + 1)
        assert "dtype=bool" in repr(xp.expand_dims(xp.asarray(False), axis=0))
        assert str(xp.asarray([1.0, 2.0])) == "[1. 2.]"


@pytest.mark.parametrize("chunks", [(5, 3), ((1, 11), (2, 1)), (4, 1)])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.sum(),
        lambda x: (x[1:] * x[:-1]).sum() + x[:, 0].max(),
        lambda x: (x.reshape(-1) ** 2).mean(),
        lambda x: 1.0,
    ],
)
def test_gradients_are_chunked_like_their_primals(f, chunks, maybe_jit):
    x = da.from_array(X, chunks)
    gradient = maybe_jit(ag.grad(f))(x)
    assert gradient.chunks == x.chunks
    assert_close(gradient, ag.grad(f)(X))


def test_compiled_function_follows_each_calls_chunks():
    f = ag.jit(ag.grad(lambda x: x.sum()), strict=True)
    for rows in 6, 4:
        assert f(da.from_array(X, (rows, 3))).chunks[0][0] == rows


def test_new_arrays_are_never_one_huge_chunk(xp):
    x = xp.asarray(da.ones((10**10, 4), chunks=(10**8, 4)))
    assert ag.unwrap(xp.zeros_like(x)).chunks == ag.unwrap(x).chunks
    for made in xp.zeros((10**10, 4)), xp.broadcast_to(xp.ones(4), (10**10, 4)):
        assert np.prod(ag.unwrap(made).chunksize) * 8 <= 2**27


def program(xp, x):
    x = xp.asarray(x, copy=True)
    rows, column = x[2:9:3], x.T[1]
    rows *= 2
    column[::-2] = xp.arange(6.0) * x[0, 0]
    x[xp.asarray([7, 0, 7]), 2] = x[:3, 0] ** 2
    x[x > 1] = 0.5
    x[xp.argmax(x[:, 0])] -= 1
    return xp.sum(x * x) + xp.sum(rows * column[:3])


def test_writes_and_views_mean_what_they_do_in_numpy(xp):
    raw = da.from_array(X, (5, 2))
    with nothing_computed():
        value, gradient = ag.value_and_grad(lambda x: program(xp, x))(raw)
    assert_close(value, program(np, X))
    assert_close(gradient, ag.grad(lambda x: program(NP, x))(X))
    assert_close(raw, X)


def test_dasks_own_write_does_not_reach_a_saved_value():
    w, x, _ = chunked()
    pullback = ag.vjp(lambda w: (w * x).sum(), w)[1]
    x[0] = 100.0
    assert_close(pullback(1.0)[0], X.sum(axis=0))


@pytest.mark.parametrize("chunks", [5, -1])
@pytest.mark.parametrize("bad", [12, -13])
def test_indices_are_checked_when_computed(xp, chunks, bad):
    with nothing_computed():
        y, indices = xp.asarray(da.from_array(Y, chunks)), xp.asarray(da.from_array([0, bad], 1))
        read = y[indices]
        y[indices] = 1.0
    for result in read, y:
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
            np.asarray(result)


def test_numpy_fallback_does_not_gather(xp):
    with nothing_computed(), pytest.raises(NotImplementedError, match="to_device"):
        np.packbits(xp.asarray(chunked()[2]) > 0)


def test_other_kinds_of_chunk_are_refused(xp):
    with pytest.raises(TypeError, match="masked"):
        xp.asarray(da.ma.masked_less(chunked()[2], 0))


def test_pickles(xp):
    def again(thing):
        return pickle.loads(pickle.dumps(thing))

    assert again(xp) is xp
    with nothing_computed():
        f = ag.jit(ag.grad(loss))
        gradient = f(*map(xp.asarray, chunked()))
        twins = again(gradient), again(f)(*chunked())
    for twin in twins:
        assert_close(twin, closed_form(W)[1])
    with pytest.raises(ag.GradientLostError):
        ag.grad(pickle.dumps)(chunked()[0])
