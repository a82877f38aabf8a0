import dask.array as da
import numpy as np
import pytest

import arraygrad as ag
from tests.devices.dask.tools import nothing_computed
from tests.support import assert_close

NP = ag.namespace(np)
generator = np.random.default_rng(1)
X, Y, W = generator.normal(size=(12, 3)), generator.normal(size=12), generator.normal(size=3)
#: The chunks of four keep 3, 0 and 1 rows.
KEEP = np.isin(np.arange(12), [0, 1, 3, 9])


def filtered(array, keep=KEEP):
    return da.from_array(array, 4)[da.from_array(keep, 4)]


def _written(xp, w, x, y):
    out = xp.zeros_like(x)
    out[:, 1] = y * w[0]
    out[:, ::2] += x[:, :2] * w[1:]
    return xp.sum(out**2)


PROGRAMS = {
    "mean": lambda xp, w, x, y: xp.mean((xp.tanh(x @ w) - y) ** 2),
    "spread": lambda xp, w, x, y: xp.var(x * w, correction=1) + xp.sum(xp.std(x * w, axis=0)),
    "extremes": lambda xp, w, x, y: xp.max(x @ w) * xp.min(x * w) + xp.sum(xp.max(x, axis=1)),
    "views": lambda xp, w, x, y: xp.sum(x.T[0] * y * w[0]) + xp.sum(y[:, None] * x[..., 1:]),
    "gram": lambda xp, w, x, y: xp.linalg.slogdet(x.T @ x + xp.eye(3) * w**2)[1],
    "norm": lambda xp, w, x, y: xp.linalg.vector_norm(x @ w - y),
    "softmax": lambda xp, w, x, y: xp.special.logsumexp(x @ w) + xp.sum(xp.special.erf(y)),
    "joined": lambda xp, w, x, y: xp.sum(xp.concat([xp.stack([y, x @ w], axis=1), x], axis=1) ** 2),
    "lookup": lambda xp, w, x, y: xp.sum(w[xp.astype(y > 0, xp.int64)] * y),
    "mask": lambda xp, w, x, y: xp.mean((x @ w)[y < 0] ** 2),
    "written": _written,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_gradients(xp, name):
    def run(xp, *args):
        return ag.value_and_grad(lambda *a: PROGRAMS[name](xp, *a), (0, 1, 2))(*args)

    with nothing_computed():
        value, gradients = run(xp, da.from_array(W), filtered(X), filtered(Y))
    expected = run(NP, W, X[KEEP], Y[KEEP])
    for found, wanted in zip(da.compute(value, *gradients), (expected[0], *expected[1])):
        assert_close(found, wanted)


def test_forward_mode(xp):
    w, x = da.from_array(W), filtered(X)
    with nothing_computed():
        found = ag.hessian(lambda w: xp.mean(xp.exp(xp.asarray(x) @ w)))(w)
    assert_close(found, X[KEEP].T @ (X[KEEP] * np.exp(X[KEEP] @ W)[:, None]) / 4)


def test_unknown_lengths_show_as_none(xp):
    x = xp.asarray(filtered(X))
    assert (x.shape, x.T.shape, x.size, x.ndim) == ((None, 3), (3, None), None, 2)
    assert xp.sum(x, axis=0).shape == (3,)


def test_masks_select_and_write_lazily(xp):
    def f(xp, x):
        x = x * 1
        x[x < 0] *= 3
        x[x[:, 0] > 0] += x[0]
        return xp.mean(x[x > -1] ** 2) + xp.sum(x[:, x[0] > 0])

    with nothing_computed():
        value, gradient = ag.value_and_grad(lambda x: f(xp, x))(da.from_array(X, (5, 2)))
    assert_close(value, f(np, X))
    assert_close(gradient, ag.grad(lambda x: f(NP, x))(X))


def test_nonzero_and_unique_values(xp):
    labels = np.array([2, 0, 2, 5, 0, 1])
    with nothing_computed():
        x = xp.asarray(da.from_array(labels, 4))
        places, values = xp.nonzero(x)[0], xp.unique_values(x)
    assert np.asarray(places).tolist() == [0, 2, 3, 5]
    assert np.asarray(values).tolist() == [0, 1, 2, 5]


@pytest.mark.parametrize(
    "operation",
    [
        lambda xp, x: x[0],
        lambda xp, x: x[1:],
        lambda xp, x: len(x),
        lambda xp, x: x[xp.asarray([0])],
        lambda xp, x: xp.reshape(x, (-1,)),
        lambda xp, x: xp.concat([x, x]),
        lambda xp, x: xp.flip(x),
        lambda xp, x: xp.roll(x, 1, axis=0),
        lambda xp, x: xp.cumulative_sum(x, axis=0),
        lambda xp, x: xp.sort(x, axis=0),
        lambda xp, x: xp.zeros(x.shape),
        lambda xp, x: x + xp.ones((4, 3)),
        lambda xp, x: x.T @ xp.ones(4),
        lambda xp, x: xp.linalg.qr(x),
    ],
)
def test_what_needs_the_length_says_how_to_get_it(xp, operation):
    with nothing_computed(), pytest.raises(ValueError, match="compute_chunk_sizes"):
        operation(xp, xp.asarray(filtered(X)))


def test_chunks_of_other_lengths_do_not_broadcast(xp):
    other = np.isin(np.arange(12), [0, 8, 9, 10])
    other[4] = False
    total = xp.asarray(filtered(Y)) + xp.asarray(filtered(Y, other))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        np.asarray(total)


def test_jit_runs_eagerly_with_each_calls_own_length():
    mean = ag.jit(lambda y: y.mean())
    with pytest.warns(ag.JitFallbackWarning, match="compute_chunk_sizes"):
        assert_close(mean(filtered(Y)), Y[KEEP].mean())
    assert_close(mean(filtered(Y, ~KEEP)), Y[~KEEP].mean())


def test_empty_chunks_of_known_size(xp):
    def f(x):
        x = x.cumsum(axis=0)
        return (x[1:] * x[::-1][:3]).max() + x.reshape(-1)[5]

    assert_close(ag.grad(f)(filtered(X).compute_chunk_sizes()), ag.grad(f)(X[KEEP]))
