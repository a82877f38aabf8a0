"""Seeded random expression graphs, for comparing any compiled target with eager mode."""

import math
import random

import numpy as np

#: Lengths around the limits of unrolling, vectors and warps.
LENGTHS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65)
UNARY = (
    "abs", "negative", "square", "sqrt", "exp", "log", "sin", "cos", "tanh", "log1p", "sign",
    "reciprocal", "atan", "positive",
)  # fmt: skip
BINARY = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "logaddexp", "hypot")
SPECIAL = (np.nan, np.inf, -np.inf, 0.0, -0.0)


def odd_layout(rng, array):
    """The same numbers, stored strided, reversed, transposed, unaligned or read-only."""
    kind = rng.choice(["plain", "plain", "strided", "reversed", "fortran", "unaligned", "frozen"])
    if kind == "strided":
        return np.repeat(array, 3, axis=-1)[..., ::3]
    if kind == "reversed":
        return array[::-1].copy()[::-1]
    if kind == "fortran":
        return np.asfortranarray(array)
    if kind == "unaligned":
        return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    array.flags.writeable = kind != "frozen"
    return array


def make_inputs(seed, *, large=False, special=True, dtype=np.float64):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    shape = [rng.choice(LENGTHS) for _ in range(rng.randint(1, 3))]
    if large:
        shape[rng.choice([0, 0, -1])] *= -(-60_000 // math.prod(shape))
    inputs = []
    for k in range(3):
        own = [1 if k == 2 and rng.random() < 0.5 else size for size in shape]
        array = numbers.uniform(-2, 2, own).astype(dtype)
        for _ in range(rng.randint(0, 3) if special else 0):
            array.flat[rng.randrange(array.size)] = rng.choice(SPECIAL)
        inputs.append(odd_layout(rng, array))
    return inputs


def _cut(rng, shape):
    options = [slice(None), slice(None), slice(1, None), slice(None, -1), slice(1, -1)]
    options += [slice(None, None, -1), slice(None, None, 2), slice(1, None, 5)]
    return tuple(rng.choice([*options, size - 1] if size else options) for size in shape)


def _partner(rng, pool, x):
    """Something that broadcasts to `x`."""
    fits = [y for y in pool if all(m in (1, n) for m, n in zip(y.shape[::-1], x.shape[::-1]))]
    return rng.choice([y for y in fits if y.ndim <= x.ndim] + [rng.choice([0.5, -2.0, 3])])


def _step(xp, rng, pool):
    x = rng.choice(pool[-4:] + pool[:2])
    axis = rng.randrange(x.ndim) if x.ndim else None
    kind = rng.choice(["unary"] * 3 + ["binary"] * 5 + ["where", "reduce", "reduce", "move"] * 2)
    if kind == "unary":
        return getattr(xp, rng.choice(UNARY))(x)
    if kind == "binary" or axis is None or not x.size:
        return getattr(xp, rng.choice(BINARY))(x, _partner(rng, pool, x))
    if kind == "where":
        return xp.where(x > 0.125, _partner(rng, pool, x), x ** rng.choice([2, 3, -1]))
    if kind == "reduce":
        axes = rng.choice([axis, axis, None, tuple({axis, 0})])
        reduce = rng.choice([xp.mean, xp.mean, xp.max, xp.min])
        return reduce(x, axis=axes, keepdims=rng.random() < 0.7)
    move = rng.choice(["cut", "write", "add", "permute", "flatten", "concat", "stack", "product"])
    if move == "cut":
        return x[_cut(rng, x.shape)]
    if move in ("write", "add"):
        y, key = x * 1.0, _cut(rng, x.shape)
        value = rng.choice([xp.sin(x)[key], _partner(rng, pool, y[key])])
        y[key] = value if move == "write" else y[key] + value
        return y
    if move == "permute":
        return xp.permute_dims(x, tuple(rng.sample(range(x.ndim), x.ndim)))
    if move == "flatten":
        return xp.reshape(x, rng.choice([(-1,), (x.shape[0], -1), (-1, x.shape[-1])]))
    if move == "concat":
        head = (slice(None),) * axis
        return xp.concat([x[(*head, slice(1, None))], x[(*head, slice(1))] * 2], axis=axis)
    if move == "stack" and x.ndim < 3:
        return xp.stack([x * (k + 1.0) for k in range(rng.choice([2, 3, 6]))], axis=axis)
    return x @ xp.cos(x[(0,) * (x.ndim - 1)]) / x.shape[-1]


def _index_arrays(rng, x):
    """A key with repeated and negative indices, in arrays of any integer dtype."""
    numbers, axis = np.random.default_rng(rng.randrange(2**32)), rng.randrange(x.ndim)
    shape = rng.choice([(), (3,), (2, 9), (21, 2), (x.shape[axis],), (2 * x.shape[axis] + 1,)])
    arrays = []
    for size in x.shape[axis : axis + rng.choice([1, 1, 2])]:
        dtype = np.dtype(rng.choice(["i8", "i8", "i4", "u4"]))
        arrays.append(numbers.integers(-size * (dtype.kind == "i"), size, shape).astype(dtype))
    return (*[slice(None)] * axis, *arrays)


def _irregular_step(xp, rng, pool):
    x = rng.choice(pool[-4:] + pool[:2])
    if not x.ndim or not 0 < x.size < 300_000 or rng.random() < 0.5:
        return _step(xp, rng, pool)
    kind = rng.choice(["gather", "gather", "scatter", "add_at", "add_at", "running", "complex"])
    axis, key = rng.randrange(x.ndim), _index_arrays(rng, x)
    if kind == "gather":
        return x[key]
    if kind == "running":
        if rng.random() < 0.5:
            return xp.cumulative_prod(1 + xp.tanh(x) / x.shape[axis], axis=axis)
        return xp.cumulative_sum(x, axis=axis) / x.shape[axis]
    if kind == "complex":
        z = xp.exp(1j * xp.tanh(x)) * (0.5 - 2j) + xp.tanh(_partner(rng, pool, x) + x)
        return xp.imag(z / (3 + xp.mean(z, axis=axis, keepdims=True))) + xp.abs(z)
    y = x * 1.0
    before = y[key]
    if kind == "scatter":
        y[key] = before + xp.reshape(xp.linspace(0, 1, before.size), before.shape)
    for _ in range(rng.randint(1, 2) if kind == "add_at" else 0):
        np.add.at(y, key, rng.choice([xp.sin(before), _partner(rng, pool, before)]))
    return y


def make_function(xp, seed, length=14, irregular=False):
    """A function of three arrays that returns several.

    If `irregular`, it also has index arrays, running sums and complex numbers.
    """

    def f(*inputs):
        rng, pool = random.Random(seed), list(inputs)
        for _ in range(length):
            pool.append((_irregular_step if irregular else _step)(xp, rng, pool))
        return [pool[-1], *rng.sample(pool[3:], 3)]

    return f


def make_loss(xp, seed, irregular=False):
    f = make_function(xp, seed, irregular=irregular)
    return lambda *inputs: (
        sum(xp.mean(xp.tanh(y)) for y in f(*inputs) if y.size) + xp.mean(inputs[0])
    )


def assert_same(found, expected, rtol=1e-9):
    """Equal shapes, dtypes, NaN and infinities, and close numbers."""
    for a, b in zip(found, expected, strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        scale = np.median(np.abs(b[np.isfinite(b)])) if np.isfinite(b).any() else 0
        np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol * 1e-3 * (scale + 1))
