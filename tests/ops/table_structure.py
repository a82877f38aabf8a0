"""Creation, data types, manipulation, indexing and products."""

import numpy as np

from tests.ops.table import Op, booleans, call, complexes, fixed, integers, reals

X, Y, ROW, CUBE = reals(2, 3), reals(2, 3, seed=1), reals(3), reals(2, 3, 4)
Z, COUNTS, EMPTY, NUMBER = complexes(2, 3), integers(2, 3), reals(2, 0), reals()
PICKS = np.array([2, 0, -1, 2])


def _answer(name, calls, function=None):
    """An entry for a function that answers with Python objects, which are compared as text."""
    ask = function or (lambda xp, *args: getattr(xp, name)(*args))
    return Op(name, calls, lambda *args: repr(ask(*args)), static=False, single=False)


def _limits(name, *fields):
    return lambda xp, dtype: [float(getattr(getattr(xp, name)(dtype), field)) for field in fields]


def _written(xp, x, key, value):
    x = x * 1
    x[key] = value
    return x


_KEYS = [
    (1, slice(None, None, -2)),
    (..., None, -1),
    (PICKS[:2] // 2, slice(1, None), PICKS[:2]),
    (slice(None), PICKS),
]

_CREATION = [
    Op("asarray", [call(X), call([ROW, ROW * 2]), call([[1, 2.5]]), call(X, copy=True)]),
    Op("from_dlpack", [call(X)]),
    Op("zeros", [call((2, 3)), call(2, dtype=np.int8)]),
    Op("ones", [call((2, 3)), call((), dtype=np.bool)]),
    Op("empty", [call((2, 3))], function=lambda xp, shape: xp.zeros_like(xp.empty(shape))),
    Op("empty_like", [call(X)], function=lambda xp, x: xp.zeros_like(xp.empty_like(x))),
    Op("zeros_like", [call(X), call(COUNTS, dtype=np.float32)]),
    Op("ones_like", [call(X), call(Z)]),
    Op("full", [call((2, 3), NUMBER), call((2, 3), complexes()), call(2, True), call((), 3)]),
    Op("full_like", [call(X, NUMBER), call(COUNTS, 2)]),
    Op("arange", [call(3), call(5, -3, -2), call(0.5, 2, 0.4), call(3, 1), call(2, dtype=float)]),
    Op("arange", [call(np.array(0.5), 2.0, np.array(0.4))], static=False, single=False),
    Op("linspace", [call(NUMBER, reals(seed=1), 3), call(0, 1, 4), call(0, 1j, 3, endpoint=False)]),
    Op("linspace", [call(NUMBER, 2.0, count) for count in (0, 1, 2)]),
    Op("linspace", [call(complexes(), NUMBER, 4, endpoint=False), call(ROW, reals(2, 1), 3)]),
    Op("eye", [call(2, 3), call(3, k=-1, dtype=np.int8), call(2, k=5), call(0)]),
    Op("meshgrid", [call(ROW, reals(2)), call(ROW, reals(2), reals(4)), call(ROW)]),
    Op("meshgrid", [call(ROW, reals(2), indexing="ij")]),
    Op("tril", [call(X), call(CUBE, k=1), call(Z, k=-1), call(booleans(2, 3))]),
    Op("triu", [call(X), call(CUBE, k=-1), call(COUNTS, k=9)]),
]

_DATA_TYPES = [
    Op("astype", [call(X, np.complex128), call(X, np.float64), call(COUNTS, np.float32)]),
    Op("astype", [call(X * 3, np.int32), call(Z, np.bool)]),
    _answer("can_cast", [call(np.float32, np.float64), call(np.int16, np.uint8)]),
    _answer("isdtype", [call(np.dtype("i1"), "integral"), call(np.dtype("f4"), ("bool",))]),
    _answer("result_type", [call(X, np.complex64), call(np.int8, np.uint8), call(np.float32, 1j)]),
    _answer("finfo", [call(np.complex64)], _limits("finfo", "bits", "eps", "max", "min", "tiny")),
    _answer("iinfo", [call(np.int16)], _limits("iinfo", "bits", "max", "min")),
    _answer("broadcast_shapes", [call((2, 1), (3,), ()), call()]),
    _answer(
        "__array_namespace_info__",
        [call()],
        lambda xp: sorted(xp.__array_namespace_info__().dtypes(kind="real floating").items()),
    ),
]

_MANIPULATION = [
    Op("broadcast_arrays", [call(X, ROW), call(reals(2, 1), complexes(3), integers())]),
    Op("broadcast_to", [call(ROW, (2, 3)), call(reals(2, 1), (4, 2, 3)), call(NUMBER, (2, 0))]),
    Op("concat", [call([X, Y]), call((X, EMPTY, Z), axis=-1), call([X, ROW], axis=None)]),
    Op("stack", [call([X, Y]), call((X, Z), axis=-1), call([NUMBER, reals(seed=1)])]),
    Op("unstack", [call(X), call(CUBE, axis=-1), call(ROW)]),
    Op("expand_dims", [call(X, axis=-1), call(X, axis=(0, -2))]),
    Op("squeeze", [call(reals(1, 3), axis=0), call(reals(1, 3, 1), axis=(0, -1))]),
    Op("flip", [call(X), call(CUBE, axis=(0, -1)), call(NUMBER)]),
    Op("moveaxis", [call(X, 0, -1), call(CUBE, (0, -1), (-1, 1))]),
    Op("permute_dims", [call(X, (1, 0)), call(CUBE, (-1, 0, 1))]),
    Op("matrix_transpose", [call(X), call(complexes(2, 3, 4))]),
    Op("reshape", [call(X, (3, -1)), call(CUBE, (4, 6), copy=True), call(EMPTY, (0, 5))]),
    Op("repeat", [call(X, 2, axis=-1), call(Z, 2), call(X, 0, axis=0), call(NUMBER, 3)]),
    Op("repeat", [call(X, fixed([2, 0, 1]), axis=1), call(X, fixed([2]), axis=0)]),
    Op("roll", [call(X, 1), call(CUBE, (1, -5), axis=(0, -1)), call(X, 1, axis=(0, 1))]),
    Op("roll", [call(X, 3, axis=1), call(EMPTY, 1, axis=1), call(X, (1, 1), axis=1)]),
    Op("tile", [call(X, (2,)), call(Z, (2, 1, 2)), call(X, (0, 1)), call(NUMBER, ())]),
]

_INDEXING = [
    Op("take", [call(X, PICKS, axis=-1), call(complexes(3), PICKS), call(X, PICKS[:0], axis=0)]),
    Op("take", [call(CUBE, PICKS.reshape(2, 2), axis=1), call(X, np.array(1), axis=0)]),
    Op("take_along_axis", [call(X, PICKS.reshape(2, 2), axis=-1)]),
    Op("take_along_axis", [call(reals(1, 3), PICKS[:, None], axis=1)]),
    Op("take_along_axis", [call(CUBE, PICKS.reshape(1, 4, 1), axis=-2)]),
    Op("__getitem__", [call(CUBE, key) for key in _KEYS], function=lambda xp, x, key: x[key]),
    Op("__getitem__", [call(X, fixed(X > 0))], function=lambda xp, x, key: x[key]),
    Op("__setitem__", [call(CUBE, key, reals(*CUBE[key].shape[1:])) for key in _KEYS], _written),
    Op("__setitem__", [call(X, X > 0, NUMBER), call(ROW, PICKS, reals(4))], _written),
]

_PRODUCTS = [
    Op("matmul", [call(X, reals(3, 3)), call(ROW, CUBE), call(Z, ROW), call(ROW, complexes(3))]),
    Op("matmul", [call(reals(4, 1, 2, 3), CUBE), call(EMPTY, reals(0, 3)), call(COUNTS, COUNTS.T)]),
    Op("matmul", [call(booleans(2, 3), booleans(3))]),
    Op("tensordot", [call(X, Y), call(Z, ROW, axes=1), call(ROW, X, axes=0)]),
    Op("tensordot", [call(CUBE, reals(4, 5, 2), axes=((-1, 0), (0, -1))), call(EMPTY, EMPTY)]),
    Op("vecdot", [call(X, Y), call(Z, complexes(3)), call(CUBE, reals(3, 1), axis=-2)]),
    Op("vecdot", [call(complexes(2, 70), reals(70)), call(EMPTY, reals(0)), call(COUNTS, COUNTS)]),
]

OPS = [*_CREATION, *_DATA_TYPES, *_MANIPULATION, *_INDEXING, *_PRODUCTS]
