"""Jacobians in chunks, and products that keep their structure under vmap."""

import tracemalloc

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._transforms import directions
from tests.support import assert_close, numerical_jacobian

nx = ag.namespace(np)
RNG = np.random.default_rng(0)
X = np.linspace(0.5, 2.0, 37)
MODES = ["auto", "forward", "reverse"]


def peak(f, *args):
    f(*args)
    tracemalloc.start()
    try:
        f(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(params=[400, 30_000], ids=["from the start", "midway"])
def small_chunks(request, monkeypatch):
    monkeypatch.setattr(directions, "CHUNK_BYTES", request.param)


def pairs(x):
    early = np.sin(x)
    return np.sum(1 / (1 + (early[:, None] - x) ** 2), axis=1) + early


def element_loop(x):
    y, work = np.zeros(len(x)), np.ones(len(x))
    for k in range(0, len(x), 9):
        work[k] = k
        y[k] = np.sum(np.outer(x, work) ** 2) * 1e-3 + y[k - 9]
    return y


@ag.custom_jvp
def opaque_sine(x):
    return np.sin(x)


@opaque_sine.defjvp
def _(primals, tangents):
    x, t = map(ag.unwrap, (*primals, *tangents))
    return np.sin(x), np.cos(x) * t


PROGRAMS = {
    "pairs": pairs,
    "tall": lambda x: np.outer(np.cos(x), x[:3]),
    "element loop": element_loop,
    "compiled inside": lambda x: ag.jit(pairs)(pairs(x)),
    "solve": lambda x: np.linalg.solve(np.outer(x, x) + 9 * np.eye(len(x)), x),
    "opaque rule": lambda x: opaque_sine(pairs(x))[:5] ** 2,
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_chunks_give_the_whole_jacobian(name, mode, small_chunks):
    f = PROGRAMS[name]
    assert_close(ag.jacobian(f, mode=mode)(X), numerical_jacobian(f, X), 1e-5, 1e-6)


def test_chunks_under_other_transforms(small_chunks):
    def energy(x):
        return np.sum(pairs(x))

    hessian = ag.hessian(energy)
    expected = numerical_jacobian(ag.grad(energy), X)
    assert_close(hessian(X), expected, 1e-5, 1e-6)
    assert_close(ag.jit(hessian, strict=True)(X), expected, 1e-5, 1e-6)
    assert_close(ag.vmap(hessian)(np.stack([X[::-1], X]))[1], expected, 1e-5, 1e-6)
    slope = ag.grad(lambda s: np.sum(ag.jacobian(pairs)(s * X) ** 2))(1.0)
    numerical = numerical_jacobian(lambda s: np.sum(ag.jacobian(pairs)(s * X) ** 2), [1.0])
    assert_close(slope, numerical[0], 1e-6)


def test_chunks_on_other_back_ends(xp, small_chunks):
    x = xp.asarray(X, dtype=xp.float32)
    found = ag.jacobian(lambda x: xp.sum(x[:, None] * x, axis=1), mode="forward")(x)
    assert_close(found.to_device("cpu"), X[:, None] + X.sum() * np.eye(len(X)), 1e-5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rng", [nx.random.default_rng(0), np.random.default_rng(0)])
def test_all_chunks_share_one_run_and_its_draws(rng, mode, small_chunks):
    calls = []

    def f(x):
        calls.append(None)
        noise = rng.random((len(x), len(x)))
        return np.sum(noise * x, axis=1), noise

    found, noise = ag.jacobian(f, mode=mode, has_aux=True)(X)
    assert_close(found, noise)
    assert len(calls) == 1


def test_a_hessian_of_pairs_needs_no_cube_of_memory(monkeypatch):
    monkeypatch.setattr(directions, "CHUNK_BYTES", 1 << 20)
    x = np.linspace(0, 9, 80)
    assert peak(ag.hessian(lambda x: np.sum(pairs(x))), x) < 8 * len(x) ** 3


def test_a_tall_complex_jacobian_goes_by_columns():
    t = np.linspace(0, 1, 20_000)  # By rows it would take minutes.
    found = ag.jacobian(lambda p: p[0] * np.exp(1j * p[1] * t))(np.array([2.0, 3.0]))
    assert_close(found, np.exp(3j * t)[:, None] * np.stack([t**0, 2j * t], axis=1))


SHAPES = [
    ((9, 10), (5, 10, 1)),
    ((9, 10), (5, 10, 3)),
    ((5, 2, 10), (10, 9)),
    ((4, 1, 2, 9), (3, 9, 9)),
    ((3, 9, 9), (4, 3, 9, 1)),
    ((3, 4, 1, 9), (3, 1, 9, 9)),
    ((1, 9, 9), (0, 9, 1)),
]


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_products_with_a_shared_operand(left, right):
    a, b = RNG.normal(size=left), RNG.normal(size=right)
    out, pullback = ag.vjp(np.matmul, a, b)
    assert_close(out, a @ b)
    assert out.flags.c_contiguous
    g = RNG.normal(size=out.shape)
    for found, full, x in zip(pullback(g), (g @ b.mT, a.mT @ g), (a, b)):
        full = full.sum(tuple(range(full.ndim - x.ndim)))
        assert_close(found, full.sum(tuple(np.flatnonzero(np.equal(x.shape, 1))), keepdims=True))
    assert_close(ag.vmap(np.matmul, (0, None))(np.stack([a, 2 * a]), b), [a @ b, 2 * a @ b])
    assert_close(ag.vmap(np.matmul, (None, 0))(a, np.stack([b, 2 * b])), [a @ b, 2 * a @ b])


def test_a_shared_matrix_gets_no_outer_product_for_each_example():
    vectors, w = np.ones((200, 100)), np.ones((100, 100)) / 100
    for product in (lambda w, v: w @ v), (lambda w, v: v @ w):
        each = ag.vmap(lambda w, v, product=product: np.sum(np.tanh(product(w, v))), (None, 0))
        assert peak(ag.grad(lambda w, each=each: each(w, vectors).sum()), w) < 20 * vectors.nbytes


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_nan_in_a_shared_matrix_stays_in_its_place(xp, mode):
    a = np.arange(12, dtype=np.float32).reshape(3, 4)
    a[1, 2] = np.nan
    found = ag.jacobian(lambda x: xp.asarray(a) @ x, mode=mode)(xp.ones(4, dtype=xp.float32))
    np.testing.assert_array_equal(found.to_device("cpu"), a)


def test_an_infinite_entry_of_a_shared_matrix_keeps_its_sign():
    a = np.array([[1.0, -np.inf], [np.inf, 2.0]])
    with np.errstate(all="ignore"):
        for mode in MODES:
            np.testing.assert_array_equal(ag.jacobian(lambda x: a @ x, mode=mode)(np.ones(2)), a)
