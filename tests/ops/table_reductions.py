"""Statistics, searching, sorting, sets and utilities."""

import numpy as np

from tests.ops.table import Op, booleans, call, complexes, fixed, integers, reals, rotated

X, CUBE, Z, COUNTS, FLAGS = (
    reals(2, 3),
    reals(2, 3, 4),
    complexes(2, 3),
    integers(2, 3),
    booleans(2, 3),
)
EMPTY = reals(2, 0)
WITH_ZEROS = np.array([[2.0, 0.0, 3.0, -1.5, 0.5], [0.0, 1.5, 0.0, 2.0, 0.7], [0, 0, 0, 1.1, 0]])
TIES = np.array([[2, 1, 2, 0, 1], [3, 3, 3, 0, 0]])
TABLE = np.array([-1.5, -0.5, -0.5, 1.0, 1.75])

_AXES = [
    call(X, axis=-1),
    call(CUBE),
    call(CUBE, axis=(-1, 0), keepdims=True),
    call(X, axis=()),
    call(reals()),
    call(COUNTS, axis=0),
]
_OVER_NOTHING = [call(EMPTY, axis=1), call(EMPTY, axis=0)]
_RUNNING = [
    call(X, axis=-1),
    call(CUBE, axis=1, include_initial=True),
    call(reals(7)),
    call(reals(1)),
    call(Z, axis=0),
    call(EMPTY, axis=1, include_initial=True),
    call(COUNTS.astype(np.int8), axis=1),
]
_SPREAD = [
    call(X, axis=-1),
    call(CUBE, axis=(0, -1), correction=1, keepdims=True),
    call(CUBE, correction=0.5),
    call(Z, axis=1),
    call(COUNTS),
    call(EMPTY, axis=0),
]
_POSITIONS = [
    call(X, axis=-1),
    call(CUBE, keepdims=True),
    call(CUBE, axis=1, keepdims=True),
    call(TIES, axis=1),
    call(FLAGS),
    call(reals()),
]
_TRUTH = [call(FLAGS, axis=-1), call(WITH_ZEROS, axis=0, keepdims=True), call(Z), *_OVER_NOTHING]
_SORTS = [
    call(X),
    call(CUBE, axis=-2, descending=True),
    call(TIES),
    call(TIES, descending=True),
    call(EMPTY),
]
_SETS = [call(X), call(TIES), call(Z), call(FLAGS), call(EMPTY), call(reals())]


def _argsort(x, axis=-1, descending=False):
    return np.argsort(-x if descending else x, axis=axis, stable=True)


def _sort(x, axis=-1, descending=False):
    return np.take_along_axis(x, _argsort(x, axis, descending), axis)


def _unique(*fields):
    return lambda x: [getattr(np.unique_all(x), field) for field in fields]


def _search_each_table(xp, table, queries, side):
    return xp.searchsorted(xp.sort(table), queries, side=side)


OPS = [
    Op("sum", [*_AXES, *_OVER_NOTHING, call(Z), call(FLAGS), call(X, dtype=np.complex128)]),
    Op("prod", [*_AXES, *_OVER_NOTHING, call(Z, axis=0), call(reals(2, 1), axis=1)]),
    Op("prod", [call(WITH_ZEROS, axis=1)], order=3),
    Op("mean", [*_AXES, call(Z), call(EMPTY, axis=0)]),
    Op("max", [*_AXES, call(EMPTY, axis=0)], vary=rotated),
    Op("min", [*_AXES, call(FLAGS, axis=0)], vary=rotated),
    Op("var", _SPREAD),
    Op("std", _SPREAD),
    Op("cumulative_sum", _RUNNING),
    Op("cumulative_prod", _RUNNING),
    Op("cumulative_prod", [call(WITH_ZEROS, axis=1)], order=3),
    Op("argmax", _POSITIONS, vary=rotated),
    Op("argmin", _POSITIONS, vary=rotated),
    Op("count_nonzero", _TRUTH, vary=rotated),
    Op("all", _TRUTH, vary=rotated),
    Op("any", _TRUTH, vary=rotated),
    Op("nonzero", [call(FLAGS), call(WITH_ZEROS), call(Z), call(EMPTY)], static=False),
    Op("searchsorted", [call(TABLE, X), call(TABLE, -0.5, side="right"), call(reals(0), X)]),
    Op("searchsorted", [call(TABLE[::-1], X, sorter=fixed([4, 3, 2, 1, 0]))]),
    Op(
        "searchsorted",
        [
            call(np.append(TABLE, np.nan), np.array([-0.5, 9, np.nan, -9, 1]), side)
            for side in ("left", "right")
        ],
        function=_search_each_table,
        vary=rotated,
    ),
    Op("argsort", _SORTS, reference=_argsort, vary=rotated),
    Op("sort", [*_SORTS, call(Z)], reference=_sort, vary=rotated),
    Op("unique_all", _SETS, static=False),
    Op("unique_counts", _SETS[:2], static=False),
    Op("unique_inverse", _SETS[:2], static=False),
    Op("unique_values", _SETS, reference=_unique("values"), static=False),
    Op("isin", [call(COUNTS, TIES), call(COUNTS, 2, invert=True), call(COUNTS, integers(0))]),
    Op("isin", [call(integers(9, high=30), integers(20, high=20)), call(3, TIES)]),
    Op("diff", [call(X), call(CUBE, axis=1, n=2), call(Z, n=0), call(X, n=4), call(FLAGS)]),
    Op("diff", [call(X, prepend=reals(2, 1), append=complexes(2, 2)), call(X, prepend=reals())]),
]
