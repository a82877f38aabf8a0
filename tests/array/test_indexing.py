"""Random keys of every kind, read and written, against NumPy: results, gradients and errors."""

import importlib

import numpy as np
import pytest

import arraygrad as ag
from tests.ops.checks import host

#: How many keys each back end gets. JAX compiles for each new one.
BUDGETS = [("numpy", 2500), ("array_api_strict", 500), ("jax.numpy", 6)]


def random_part(rng, sizes):
    """One part of a key, and how many of the axes with `sizes` it uses. A few are invalid."""
    size = sizes[0] if sizes else 2
    reach = size + (rng.random() < 0.06)

    def positions(*shape):
        return rng.integers(-reach, max(reach, 1), shape)

    def bound():
        return None if rng.random() < 0.4 else int(rng.integers(-size - 2, size + 3))

    choice = rng.choice(13, p=np.array([12, 24, 7, 7, 12, 6, 6, 4, 10, 4, 4, 3, 1]) / 100)
    if choice == 8:
        shape = tuple(sizes[: rng.integers(1, 3)]) if rng.random() < 0.9 else (size + 1,)
        return np.asarray(rng.random(shape) < 0.6), len(shape)
    return [
        (int(positions()), 1),
        (slice(bound(), bound(), [None, 1, 2, -1, -2][rng.integers(5)]), 1),
        (None, 0),
        (..., int(rng.integers(len(sizes) + 1))),
        (positions(int(rng.choice([2, 2, 2, 1, 0, 3]))), 1),
        (positions(2, 1).astype(np.int8), 1),
        (positions(int(rng.choice([2, 2, 0]))).tolist(), 1),
        (np.asarray(positions()), 1),
        None,
        (bool(rng.random() < 0.7), 0),
        (np.int32(positions()), 1),
        ((rng.random(size) < 0.6).tolist(), 1),
        ([0.5, "a", np.ones(2), slice(0.5), slice(0, 1, 0)][rng.integers(5)], 1),
    ][choice]


def random_cases(count):
    rng = np.random.default_rng(count)
    for _ in range(count):
        shape = tuple(rng.choice([0, 1, 2, 3, 4], rng.integers(5), p=[0.03, 0.12, 0.3, 0.3, 0.25]))
        key, used = [], 0
        for _ in range(rng.integers(len(shape) + 2)):
            part, axes = random_part(rng, shape[used:])
            key.append(part)
            used += axes
        yield rng, rng.normal(size=shape), key[0] if len(key) == 1 else tuple(key)


def converted(xp, key):
    if isinstance(key, tuple):
        return tuple(converted(xp, part) for part in key)
    return xp.asarray(key) if isinstance(key, np.ndarray) else key


def outcome(function, *args):
    try:
        return function(*args)
    except (IndexError, TypeError, ValueError) as error:
        return type(error)
    except DeprecationWarning:  # Old NumPy only warns of a bad index if the result is empty.
        return IndexError


def written(x, value, key):
    x[key] = value
    return x


def faults_in_reading(xp, rng, x, key):
    expected = outcome(lambda: x[key])
    our_key = converted(xp, key)
    plain = outcome(lambda: xp.asarray(x.copy())[our_key])
    tracked = outcome(ag.vjp, lambda x: x[our_key], xp.asarray(x.copy()))
    if isinstance(expected, type):
        return plain is not expected or tracked is not expected
    if isinstance(plain, type) or isinstance(tracked, type):
        return True
    weights, gradient = rng.normal(size=expected.shape), np.zeros(x.size)
    np.add.at(gradient, np.arange(x.size).reshape(x.shape)[key], weights)
    return not (
        np.array_equal(host(plain), expected)
        and np.array_equal(host(tracked[0]), expected)
        and np.allclose(host(tracked[1](xp.asarray(weights))[0]), gradient.reshape(x.shape))
    )


def faults_in_writing(xp, rng, x, key):
    region = outcome(lambda: x[key].shape)
    shape = () if isinstance(region, type) else region[rng.integers(len(region) + 1) :]
    shape = tuple(rng.choice([size, 1, 5], p=[0.77, 0.2, 0.03]) for size in shape)
    value, our_key = rng.normal(size=shape), converted(xp, key)
    expected = outcome(written, x.copy(), value, key)
    target = xp.asarray(x.copy())
    plain = outcome(written, target, xp.asarray(value), our_key)
    tracked = outcome(
        ag.vjp, lambda x, v: written(x, v, our_key), xp.asarray(x.copy()), xp.asarray(value)
    )
    if isinstance(expected, type):
        return plain is not expected or tracked is not expected or (host(target) != x).any()
    if isinstance(plain, type) or isinstance(tracked, type):
        return True
    # Writing numbered elements shows where each element of the result came from.
    numbers = np.arange(x.size + value.size)
    origin = written(
        numbers[: x.size].reshape(x.shape).copy(), numbers[x.size :].reshape(shape), key
    )
    weights = rng.normal(size=x.shape)
    gradient = np.bincount(origin.ravel(), weights.ravel(), numbers.size)
    found = np.concatenate([host(g).ravel() for g in tracked[1](xp.asarray(weights))])
    return not (
        np.array_equal(host(plain), expected)
        and np.array_equal(host(tracked[0]), expected)
        and np.allclose(found, gradient)
    )


@pytest.mark.filterwarnings("error:Out of bound index")
@pytest.mark.parametrize("is_faulty", [faults_in_reading, faults_in_writing])
@pytest.mark.parametrize(("backend", "count"), BUDGETS)
def test_random_keys_mean_what_they_do_in_numpy(backend, count, is_faulty):
    xp = ag.namespace(importlib.import_module(backend))
    faults = [(x.shape, key) for rng, x, key in random_cases(count) if is_faulty(xp, rng, x, key)]
    assert faults == []


def test_a_read_is_a_view_exactly_where_it_is_in_numpy():
    xp = ag.namespace(np)
    for _, x, key in random_cases(1000):
        expected = outcome(x.__getitem__, key)
        if isinstance(expected, np.ndarray):
            ours = xp.asarray(x.copy())
            ours[key][...] = expected[...] = 7.0
            np.testing.assert_array_equal(host(ours), x, err_msg=repr(key))


@pytest.mark.parametrize(
    "key",
    [
        (np.arange(40) % 7 - 3,),
        (slice(None), np.arange(40) % 9),
        (slice(None), np.arange(40)[:, None] % 9 - 9, np.arange(3, dtype=np.uint8)),
        (..., np.arange(12) % 5 - 2),
    ],
)
@pytest.mark.parametrize("width", [3, 5])
def test_the_gradient_of_a_large_read_counts_repeats(key, width):
    xp, x = ag.namespace(np), np.zeros((7, 9, width))
    weights, expected = np.random.default_rng(0).normal(size=x[key].shape), np.zeros_like(x)
    np.add.at(expected, key, weights)
    np.testing.assert_allclose(ag.grad(lambda x: xp.sum(x[key] * weights))(x), expected)


@pytest.mark.parametrize("rows", [2, 200])
def test_a_compiled_gradient_refuses_an_index_out_of_range(xp, rows):
    gradient = ag.jit(ag.grad(lambda x, index: xp.sum(x[:, index])), strict=True)
    x = xp.ones((rows, 3))
    assert host(gradient(x, xp.asarray([0, 0])))[0].tolist() == [2, 0, 0]
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        gradient(x, xp.asarray([0, 3]))
