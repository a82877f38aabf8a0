"""Masks and slices that depend on values compile, however much they select."""

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

rng = np.random.default_rng(0)
TABLE, WEIGHTS = rng.normal(size=(6, 3)), rng.normal(size=6)


def written(write):
    def f(x, *rest):
        y = x * 1.0
        write(y, x, *rest)
        return y

    return f


def put(y, key, value):
    y[key] = value


def add(y, key, value):
    y[key] += value


def where_positive(y, x):
    positions = np.nonzero(x > 0)[0]
    y[positions] = x[positions] * WEIGHTS[positions]


def with_fallback(x):
    try:
        return x[x > 0] * WEIGHTS[:2]
    except ValueError:
        return x[:2]


#: One graph serves every count.
MASKS = {
    "result": lambda x: np.log(x[x > 0]) * x[0],
    "sum": lambda x: np.sum(np.sqrt(x[x > 0]) * WEIGHTS[x > 0]),
    "statistics": lambda x: x[x > 0].mean() + x[x > 0].std() * x[x > 0].max() + x[x > 0].var(),
    "length": lambda x: x[x > 0].sum() / len(x[x > 0]) + x[x < 0].size * x[1],
    "write": written(lambda y, x: put(y, x > 0, x[x > 0] ** -1.5)),
    "update": written(lambda y, x: add(y, y > 0, np.sin(x[x > 0]))),
    "positions": written(where_positive),
    "rows": lambda x: np.tanh(TABLE[x > 0] @ x[:3]) @ x[x > 0],
    "columns": lambda x: np.sum((TABLE.T * x)[:, x > 0] ** 2, axis=1),
    "matrix": lambda x: np.sum(np.log(np.outer(x, x)[np.outer(x, x) > 0])),
    "pairs": lambda x: np.sum(np.exp(x[x > 0][:, None] * x[x < 0]), axis=0),
    "twice": lambda x: np.linalg.norm((y := x[x > -1.5])[y > 0]),
    "running": lambda x: np.cumsum(x[x > 0]) ** 2,
    "elements": lambda x: (y := x[x > 0])[0] * y[-1] + np.sum(y[1:] * y[:-1]) + y[np.argmax(y)],
    "stack": lambda x: np.stack([x[x > 0], WEIGHTS[x > 0]], axis=1),
}
#: These get a version for each count.
COUNTED = {
    "sort": lambda x: np.sort(x[x > 0]),
    "join": lambda x: np.concatenate([x[x > 0], x[:1]]),
    "product": lambda x: np.prod(x[x > 0]),
    "loop": lambda x: sum(v**2 for v in x[x > 0]),
    "new array": lambda x: np.arange(len(x[x > 0])) * x[x > 0],
    "caught": with_fallback,
}
SIGNS = [[1, -1, 1, 1, -1, 1], [-1, -1, 1, -1, 1, -1], [1, 1, 1, 1, 1, -1]]


def counted(f, traces):
    return lambda *args: traces.append(None) or f(*args)


def loss_of(f):
    return lambda *args: np.sum(np.sin(f(*args)))


def differences(loss, x, *rest):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [(loss(x + h, *rest) - loss(x - h, *rest)) / 2e-6 for h in steps]
    return np.reshape(slopes, x.shape)


def check(f, calls, *, is_traced_once):
    traces = []
    compiled, loss = ag.jit(counted(f, traces), strict=True), loss_of(f)
    gradients = ag.jit(ag.grad(loss), strict=True), ag.grad(loss_of(compiled))
    for args in calls:
        assert_close(compiled(*args), f(*args))
        for gradient in gradients:
            assert_close(gradient(*args), differences(loss, *args), atol=1e-6)
    assert len(traces) == 1 or not is_traced_once


@pytest.mark.parametrize("name", MASKS | COUNTED)
def test_masks(name):
    calls = [[np.linspace(0.3, 1.9, 6) * signs] for signs in SIGNS]
    check((MASKS | COUNTED)[name], calls, is_traced_once=name in MASKS)


SLICES = {
    "head": lambda x, i: x[0, :i],
    "row by column": lambda x, i: x[i, :i] @ x[:i, i] + x[i, i + 1 :] @ x[1, i + 1 :],
    "shifted": lambda x, i: x[1, 1 : i + 1] * x[2, :i],
    "block": written(lambda y, x, i: add(y, np.s_[i:, i:], np.outer(x[i:, 0], x[0, i:]))),
    "write": written(lambda y, x, i: put(y, np.s_[:i, i], x[i, :i] ** 2)),
    "reversed": lambda x, i: np.flip(x[0, :i]) * x[1, :i],
    "stride": written(lambda y, x, i: put(y, np.s_[1, i::-2], x[2, i::-2] ** 2)),
    "from the end": lambda x, i: x[None, -i:, 1],
    "window": written(lambda y, x, i: add(y, np.s_[i : i + 1, 1:3], x[i, None, :2] ** 2)),
}


@pytest.mark.parametrize("name", SLICES)
def test_slices(name):
    x = rng.normal(size=(4, 4))
    check(SLICES[name], [[x, np.int64(i)] for i in (2, 0, 3)], is_traced_once=True)


def test_a_window_is_clipped_at_the_ends_and_maps():
    def window(x, at):
        return np.sum(x[at : at + 3] ** 2)

    starts, compiled = np.array([1, 3, 4, -2, -5, 9]), ag.jit(window, strict=True)
    expected = [window(WEIGHTS, at) for at in starts]
    assert_close([compiled(WEIGHTS, at) for at in starts], expected)
    mapped = ag.vmap(window, in_axes=(None, 0))
    assert_close(mapped(WEIGHTS, starts), expected)
    assert_close(ag.jit(mapped, strict=True)(WEIGHTS, starts[:2]), expected[:2])


def test_each_example_has_its_own_count():
    rows, f = TABLE.T, MASKS["statistics"]
    assert_close(ag.vmap(f)(rows), [f(row) for row in rows])


def test_errors_are_those_of_eager_mode():
    largest = ag.jit(lambda x: x[x > 0].max(), strict=True)
    product = ag.jit(lambda x: x[x > 0] * x[x < 0], strict=True)
    for f in largest, product:
        f(np.array([1.0, -1.0, 2.0, -2.0, 0.0]))
    with pytest.raises(ValueError, match="zero-size"):
        largest(-np.ones(5))
    with pytest.raises(ValueError, match="broadcast"):
        product(np.array([1.0, -1.0, 2.0, -2.0, 3.0]))
    assert_close(product(np.array([1.0, -1.0, 2.0, 0.0, 3.0])), [-1.0, -2.0, -3.0])


def test_masks_on_other_back_ends(xp):
    def f(x):
        return xp.mean(x[x > 0] ** 2)

    gradient = ag.jit(ag.grad(f), strict=True)
    assert_close(gradient(xp.asarray([1.0, -1.0, 3.0])), [1.0, 0.0, 3.0])
    assert_close(gradient(xp.asarray([1.0, -1.0, -3.0])), [2.0, 0.0, 0.0])
