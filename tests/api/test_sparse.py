"""Sparse products, against the dense ones."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

import arraygrad as ag
from tests.support import assert_close

DENSE = np.array([[0.0, 2.0, 0.0], [0.0, 0.0, 0.0], [3.0, 0.0, -1.0], [0.0, 5.0, 0.0]])
ROWS, COLS = np.nonzero(DENSE)
VALUES = DENSE[ROWS, COLS]
X = np.arange(6.0).reshape(3, 2) - 2
host = ag.namespace(np)


@pytest.mark.parametrize("kind", ["coo_array", "csr_array", "csr_matrix", "csc_array"])
def test_scipy_matrices(xp, maybe_jit, kind):
    a = getattr(scipy.sparse, kind)(DENSE)
    f = maybe_jit(ag.value_and_grad(lambda x: xp.sum(xp.sparse_matmul(a, x) ** 2)))
    value, gradient = f(xp.asarray(X))
    assert_close(value, np.sum((DENSE @ X) ** 2))
    assert_close(gradient, 2 * DENSE.T @ DENSE @ X)


@pytest.mark.parametrize("kind", ["coo_array", "csr_array"])
def test_jit_sees_changes_to_a_matrix(kind):
    a = getattr(scipy.sparse, kind)(DENSE)
    captured = ag.jit(lambda x: host.sparse_matmul(a, x), strict=True)
    passed = ag.jit(host.sparse_matmul, strict=True)

    def check():
        assert_close(captured(X), a @ X)
        assert_close(passed(a, X), a @ X)

    check()
    a.data *= 2
    check()
    a.data = a.data + 1
    check()
    a.data[0] = 0
    a.eliminate_zeros()
    check()
    if kind == "coo_array":
        a.row = a.row[::-1].copy()
    else:
        a.indptr[2] = 1
    check()


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0), (0, 0)])
def test_vmap(xp, in_axes):
    values, x = np.stack([VALUES, VALUES[::-1]]), np.stack([X, X**2])

    def f(values, x):
        return xp.sparse_matmul((values, ROWS, COLS, DENSE.shape), x)

    args = [xp.asarray(arg if axis == 0 else arg[0]) for arg, axis in zip((values, x), in_axes)]
    expected = [
        scipy.sparse.coo_array((values[k * (in_axes[0] == 0)], (ROWS, COLS)))
        @ x[k * (in_axes[1] == 0)]
        for k in range(2)
    ]
    assert_close(ag.vmap(f, in_axes)(*args), expected)


def test_complex_values_and_integer_entries():
    def f(values, x):
        return host.sparse_matmul((values, ROWS, COLS, DENSE.shape), x)

    ag.check_grads(f, (VALUES * (1 + 2j), X), order=2)
    product = f(VALUES.astype(int), X.astype(int))
    assert product.dtype == int
    assert_close(product, DENSE @ X)


def test_nothing_becomes_dense():
    size = 100_000
    places = np.arange(size)

    def f(values, x):
        return host.sum(host.sparse_matmul((values, places, places[::-1], (size, size)), x))

    tracemalloc.start()
    try:
        in_values, in_x = ag.grad(f, argnums=(0, 1))(places * 2.0, places * 3.0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * size
    assert_close(in_values, 3.0 * places[::-1])
    assert_close(in_x, 2.0 * places[::-1])


def test_a_discarded_row_hides_its_infinity(xp):
    def f(values, x):
        return xp.sparse_matmul((values, [0, 1, 1], [0, 0, 1], (2, 2)), x)[0]

    found = ag.grad(f, argnums=(0, 1))(xp.asarray([2.0, np.inf, 1.0]), xp.asarray([3.0, np.inf]))
    assert_close(found[0], [3, 0, 0])
    assert_close(found[1], [2, 0])


def test_no_entries(xp):
    assert_close(xp.sparse_matmul(([], [], [], (2, 3)), xp.asarray(X)), np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("a", "error", "message"),
    [
        (DENSE, TypeError, "xp.matmul"),
        ((VALUES, ROWS, COLS, (4, 4)), ValueError, "cannot multiply"),
        ((VALUES, ROWS, COLS, (4,)), ValueError, "two axes"),
        ((VALUES, ROWS[1:], COLS, (4, 3)), ValueError, "rows must have"),
        ((VALUES, ROWS, COLS * 1.0, (4, 3)), TypeError, "cols must hold integers"),
        ((VALUES, ROWS, COLS, (3, 3)), IndexError, "out of bounds"),
        ((VALUES, ROWS, COLS + 1, (4, 3)), IndexError, "out of bounds"),
    ],
)
def test_bad_input(a, error, message):
    with pytest.raises(error, match=message):
        host.sparse_matmul(a, X)


def test_an_index_cannot_stray_into_another_example():
    def f(values):
        return host.sparse_matmul((values, [0, 2], [0, 0], (2, 3)), X)

    with pytest.raises(IndexError, match="out of bounds"):
        ag.vmap(f)(np.ones((2, 2)))


def test_a_cupy_matrix(cupy):
    xp = ag.namespace(cupy)
    places = {"row": ROWS.astype(np.int32), "col": COLS.astype(np.int32), "data": VALUES}
    coo = SimpleNamespace(shape=DENSE.shape, **{k: cupy.asarray(v) for k, v in places.items()})
    csr = SimpleNamespace(format="csr", shape=coo.shape, data=coo.data, tocoo=lambda: coo)
    gradient = ag.grad(lambda x: xp.sum(xp.sparse_matmul(csr, x) ** 2))(xp.asarray(X))
    assert_close(gradient.to_device("cpu"), 2 * DENSE.T @ DENSE @ X)
