"""What the table of operations does not reach: aliasing, edges, bad input and random einsums."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian

NUMPY = ag.namespace(np)
M = np.arange(1.0, 10.0).reshape(3, 3)


@pytest.mark.parametrize(
    "part",
    [
        np.ravel,
        lambda x: x.T.ravel(),
        lambda x: x[0, ::2].ravel(),
        lambda x: x.T.ravel("F"),
        lambda x: x.flatten(),
        lambda x: np.atleast_3d(x),
        lambda x: np.rot90(x),
        lambda x: np.split(x, 3, 1)[1],
        lambda x: np.einsum("ii->i", x),
        lambda x: np.einsum("ij->ji", x)[0],
        lambda x: sliding_window_view(x, 2, 1, writeable=True)[0],
        lambda x: np.delete(x, [], 0),
        lambda x: np.pad(x, 0),
        lambda x: np.block([[x]]),
        lambda x: x.real,
        lambda x: x.view(),
    ],
)
def test_a_write_reaches_the_source_exactly_where_numpy_gives_a_view(part, maybe_jit):
    def f(x):
        y = x * x
        part(y)[...] = x[1, 2]
        return y

    assert_close(maybe_jit(f)(NUMPY.asarray(M)), f(M))
    assert_close(maybe_jit(ag.jacobian(f))(M), numerical_jacobian(f, M), atol=1e-6)


@pytest.mark.parametrize("view", [np.diagonal, np.diag, lambda x: sliding_window_view(x, (2, 2))])
def test_read_only_views_follow_their_source(xp, view):
    x = xp.asarray(M, copy=True)
    seen = view(x)
    x *= 2
    assert_close(seen, view(2 * M))
    with pytest.raises(ValueError, match="read-only"):
        seen[0] = 0.0


@pytest.mark.parametrize(("order", "is_view"), [("C", True), ("F", False)])
def test_the_order_of_a_copy_decides_whether_ravel_is_a_view(order, is_view):
    y = NUMPY.asarray(M).T.copy(order)
    y.ravel()[1] = 0.0
    assert bool(y[0, 1] == 0) is is_view


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: NUMPY.as_strided(x, (10,), (8,)), "out of bounds"),
        (lambda x: NUMPY.as_strided(x, (2,), (-8,)), "out of bounds"),
        (lambda x: NUMPY.as_strided(x[:1], (4,), (8,)), "out of bounds"),
        (lambda x: NUMPY.as_strided(x, (2,), (1,)), "bytes"),
        (lambda x: NUMPY.sliding_window_view(x, (4, 1)), "larger"),
        (lambda x: np.einsum("ij,jk", x), "2 operands"),
        (lambda x: np.einsum("ijk", x), "does not fit"),
        (lambda x: np.einsum("ij,j", x, x[0, :2]), "do not agree"),
        (lambda x: np.einsum("ii", x[:1]), "do not agree"),
        (lambda x: np.einsum("ij->ik", x), "output label"),
        (lambda x: np.einsum("...j->j", x), "needs '...'"),
        (lambda x: np.split(x, 2), "equal division"),
        (lambda x: np.pad(x, -1), "negative"),
        (lambda x: np.quantile(x, 1.5), r"\[0, 1\]"),
        (lambda x: np.convolve(x[0], x[0], "all"), "mode"),
        (lambda x: np.interp(0.0, x[0], x[0, :2]), "one length"),
        (lambda x: np.bincount([-1, 0, 1], x[0]), "negative"),
        (lambda x: np.sum(x, 0, out=np.zeros_like(x)), "shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(NUMPY.asarray(M))


def test_interp_at_its_knots_and_beyond():
    x = np.array([-np.inf, 0.0, 1.0, 2.0, 3.0, np.inf, np.nan])
    for knots, values in [([0, 1, 3], [1, 0.1, 7]), ([0, 1, 1, 3], [0, 1, 5, np.inf])]:
        with np.errstate(invalid="ignore"):
            assert_close(NUMPY.interp(x, knots, values), np.interp(x, knots, values))
    assert_close(NUMPY.interp(x[:-1], [1], [4]), [4] * 6)
    slopes = ag.grad(lambda x: np.interp(x, [0, 1, 3], [1, 0, 8]).sum())(x[:-1])
    assert_close(slopes, [0, -1, 4, 4, 4, 0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["nanmean", "nanmax", "nanstd", "nanmedian", "median"])
def test_a_row_of_nans_stays_out_of_the_gradient_of_the_others(name):
    x, reduce = np.array([[np.nan] * 3, [1.0, 5.0, 2.0]]), getattr(np, name)
    assert_close(reduce(NUMPY.asarray(x), 1), reduce(x, 1))
    expected = [np.zeros(3), numerical_jacobian(reduce, x[1])]
    assert_close(ag.grad(lambda x: reduce(x, 1)[1])(x), expected, atol=1e-8)


@pytest.mark.parametrize("seed", range(60))
def test_random_einsums(seed):
    random = np.random.default_rng(seed)
    sizes = dict(zip("abcD", random.integers(1, 4, 4)))
    terms = ["".join(random.choice(list(sizes), random.integers(4))) for _ in range(1 + seed % 4)]
    leading = [[(), (2,), (3, 1), (1, 2)][random.integers(4)] for _ in terms]
    arrays = [random.normal(size=(*e, *map(sizes.get, t))) for e, t in zip(leading, terms)]
    used = sorted(set("".join(terms)))
    output = "".join(random.permutation(used)[: random.integers(len(used) + 1)])
    subscripts = ",".join(f"...{term}" for term in terms) + (f"->{output}..." if seed % 3 else "")

    def f(first):
        return np.einsum(subscripts, first, *arrays[1:])[None]

    assert_close(f(NUMPY.asarray(arrays[0])), f(arrays[0]))
    assert_close(ag.jacobian(f)(arrays[0]), numerical_jacobian(f, arrays[0]), atol=1e-6)


def test_einsum_finds_an_order_whose_intermediates_are_small():
    column = NUMPY.ones((200_000, 1))  # From the left, the first product would take 320 GB.
    assert np.einsum("ij,kj,kl->il", column, column, column)[0, 0] == 200_000


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("identity", (2,)),
        ("tri", (2, 3, 1)),
        ("diag_indices", (2, 3)),
        ("tril_indices", (3, -1)),
        ("triu_indices", (2, 1, 3)),
        ("logspace", (0, 3, 3, False, 2.0)),
        ("geomspace", (-1, -8, 4)),
    ],
)
def test_creation_functions_use_the_namespaces_device(xp, name, args):
    made = getattr(xp, name)(*args)
    assert_close(made, getattr(np, name)(*args))
    assert made[0].device == xp.ones(1).device


def test_a_converted_element_is_a_scalar_that_an_update_replaces(maybe_jit):
    def f(x):
        left = right = np.floor(x[0]).astype(int)
        right += 1
        return x[right] - x[left]

    assert_close(maybe_jit(ag.grad(f))(np.array([1.5, 2.0, 4.0])), [0, -1, 1])
