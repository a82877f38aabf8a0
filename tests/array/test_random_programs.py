"""Random programs of views, writes and arithmetic mean what they mean in NumPy."""

import operator
import random

import array_api_strict
import jax.numpy
import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian

SHAPE = (3, 4)


def basic_key(rng, shape):
    parts = []
    for size in shape[: rng.randint(0, len(shape))]:
        if rng.random() < 0.15:
            parts.append(None)
        if size and rng.random() < 0.35:
            parts.append(rng.randrange(-size, size))
        else:
            start = rng.choice([None, None, 1, -2])
            parts.append(slice(start, rng.choice([None, None, -1]), rng.choice([1, 1, 1, -1, 2])))
    return tuple(parts) + ((...,) if rng.random() < 0.3 else ())


def advanced_key(rng, shape):
    if not shape or 0 in shape:
        return (...,)
    count = rng.randint(1, 3)
    parts = []
    for size in shape[: rng.randint(1, len(shape))]:
        picks = np.array([rng.randrange(-size, size) for _ in range(count)])
        parts.append(rng.choice([picks, picks, slice(None), slice(None, None, -1), size - 1]))
    if rng.random() < 0.25:
        parts = [np.array([rng.random() < 0.6 for _ in range(shape[0])])]
    return tuple(parts)


def fitting(xp, rng, arrays, shape):
    """A value that broadcasts to `shape`, often one that overlaps its destination."""
    same = [a for a in arrays if a.shape == shape]
    if same and rng.random() < 0.7:
        return rng.choice(same)
    return rng.choice([0.25, xp.sum(xp.sin(rng.choice(arrays))) * 0.3])


def run_program(xp, x, seed, length=14):
    rng = random.Random(seed)
    arrays = [x, xp.zeros(SHAPE, dtype=x.dtype), x * 0.5]
    for _ in range(length):
        a = rng.choice(arrays)
        action = rng.choice(["view", "view", "shape", "gather", "math", "set", "set", "update"])
        advanced = rng.random() < 0.25
        key = (advanced_key if advanced else basic_key)(rng, a.shape)
        if action == "view":
            arrays.append(a[basic_key(rng, a.shape)])
        elif action == "gather":
            # NumPy lays some gathers out in another order, which decides whether reshapes copy.
            picked = a[advanced_key(rng, a.shape)]
            arrays.append(xp.zeros(picked.shape, dtype=x.dtype))
            arrays[-1][...] = picked
        elif action == "shape" and a.ndim:
            order = tuple(rng.sample(range(a.ndim), a.ndim))
            options = [xp.permute_dims(a, order), xp.reshape(a, (a.size,)), xp.flip(a)]
            arrays.append(rng.choice(options))
        elif action == "math":
            arrays.append(xp.zeros(a.shape, dtype=x.dtype))
            arrays[-1] += xp.tanh(a) * fitting(xp, rng, arrays[:-1], a.shape)
        elif action == "set" and a.ndim:
            value = fitting(xp, rng, arrays, a[key].shape)
            # NumPy guards against overlap only for some keys.
            a[key] = value * 1.0 if advanced or a.ndim == 1 else value
        elif action == "update" and a.ndim:
            update = rng.choice([operator.iadd, operator.imul, operator.isub])
            a[key] = update(a[key], 0.7 * fitting(xp, rng, arrays, a[key].shape))
    weights = [
        np.sin(np.arange(1.0, a.size + 1) * k).reshape(a.shape) for k, a in enumerate(arrays, 1)
    ]
    return sum(xp.sum(a * xp.asarray(w)) for a, w in zip(arrays, weights))


CASES = [(np, s) for s in range(50)]
CASES += [pytest.param(jax.numpy, s, marks=pytest.mark.jax_sweep) for s in range(150, 154)]
CASES += [(array_api_strict, s) for s in range(162, 172)]


@pytest.mark.parametrize(("backend", "seed"), CASES, ids=lambda x: getattr(x, "__name__", x))
def test_program_matches_numpy_and_finite_differences(backend, seed, maybe_jit):
    xp = ag.namespace(backend)
    x = np.random.default_rng(seed).normal(size=SHAPE)
    changed = x.copy()
    expected = run_program(np, changed, seed)
    gradient = numerical_jacobian(lambda x: run_program(np, x, seed), x)

    def f(x):
        return run_program(xp, x, seed)

    argument = xp.asarray(x.copy())
    value, found = maybe_jit(ag.value_and_grad(f))(argument)
    assert_close(value, expected)
    assert_close(found, gradient, 1e-5, 1e-6)
    assert_close(argument, x, 0, 0)

    slope = maybe_jit(lambda x, v: ag.jvp(f, (x,), (v,))[1])(argument, xp.asarray(x[::-1].copy()))
    assert_close(slope, np.sum(gradient * x[::-1]), 1e-5, 1e-6)

    assert_close(maybe_jit(f)(argument), expected)
    assert_close(argument, changed)


@pytest.mark.parametrize("seed", range(200, 215))
def test_program_under_vmap_and_second_order(seed, maybe_jit):
    xp = ag.namespace(np)
    xs = np.random.default_rng(seed).normal(size=(2, *SHAPE))

    def f(x):
        return run_program(xp, x, seed)

    expected = [numerical_jacobian(lambda x: run_program(np, x, seed), x) for x in xs]
    assert_close(maybe_jit(ag.vmap(ag.grad(f)))(xs), expected, 1e-5, 1e-6)
    assert_close(maybe_jit(ag.grad(lambda xs: xp.sum(ag.vmap(f)(xs))))(xs), expected, 1e-5, 1e-6)
    hessian = numerical_jacobian(ag.grad(f), xs[0])
    assert_close(maybe_jit(ag.hessian(f))(xs[0]), hessian, 1e-5, 1e-6)
    assert_close(maybe_jit(ag.jacobian(ag.grad(f), mode="reverse"))(xs[0]), hessian, 1e-5, 1e-6)
