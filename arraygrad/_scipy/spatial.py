"""``scipy.spatial.distance``. The functions of two vectors are Python, and are followed."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import distance

from arraygrad import special
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, wrap
from arraygrad._array.conditions import require
from arraygrad._array.handle import read
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Spec, Value
from arraygrad._follow import callees
from arraygrad._numpy._common import constant
from arraygrad._numpy.joining import pad
from arraygrad._ops import reductions
from arraygrad._ops.correlation import on_buffers
from arraygrad._ops.guarded import scale
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.kinds import General
from arraygrad._ops.shapes import transposed
from arraygrad._scipy import _neighbours, _rotations  # noqa: F401
from arraygrad._scipy._calls import NoRuleError, arrays, calls_back, floats, rule, written
from arraygrad._scipy._values import modelled

_ALIASES = {
    alias: names.split()[0]
    for names in (
        "braycurtis", "canberra", "chebyshev chebychev cheby cheb ch", "cityblock cblock cb c",
        "correlation co", "cosine cos", "euclidean euclid eu e", "jensenshannon js",
        "mahalanobis mahal mah", "minkowski mi m pnorm", "seuclidean se s",
        "sqeuclidean sqe sqeuclid",
    )
    for alias in names.split()
}  # fmt: skip
#: Up to this many coordinates, the squared distances fuse with what uses them under jit.
_FUSED_COORDINATES = 16


def _gaps(a: Value, b: Value, k: int) -> Value:
    """The differences of all pairs of rows in one coordinate."""
    column, row = (take_slice(x, x.ndim - 1, slice(k, k + 1)) for x in (a, b))
    return column - transposed(row)


def _by_coordinates(a: Value, b: Value) -> Value:
    return functools.reduce(
        lambda x, y: x + y, (g * g for g in (_gaps(a, b, k) for k in range(a.shape[-1])))
    )


def _numpy_squares(a: Any, b: Any) -> Any:
    if a.ndim > 2:
        return _by_coordinates(a, b)
    return distance.cdist(a, b, "sqeuclidean")


def _squares_jvp(t: Sequence[Value | None], x: Value, y: Value) -> Value:
    da, db = (0.0 * p if dp is None else dp for p, dp in zip((x, y), t))
    terms = (scale(_gaps(da, db, k), _gaps(x, y, k)) for k in range(x.shape[-1]))
    return 2 * functools.reduce(lambda p, q: p + q, terms)


def _squares_vjp(g: Value, x: Value, y: Value) -> tuple[Value, Value]:
    """Matrix products would be quicker, but would lose the digits of points that are close."""
    rows, columns = [], []
    for k in range(x.shape[-1]):
        pulls = scale(g, _gaps(x, y, k))
        rows.append(reductions.sum(pulls, axes=(g.ndim - 1,), keepdims=False))
        columns.append(reductions.sum(pulls, axes=(g.ndim - 2,), keepdims=False))
    return 2 * stack(*rows, axis=g.ndim - 1), -2 * stack(*columns, axis=g.ndim - 1)


#: It keeps the points for its derivative, and not their differences.
_squared_distances = General(
    "squared_distances",
    _numpy_squares,
    portable=on_buffers(_by_coordinates),
    infer=lambda a, b: Spec((*a.shape[:-1], b.shape[-2]), a.dtype),
    jvp=_squares_jvp,
    vjp=_squares_vjp,
)


def squared_distances(a: Array, b: Array) -> Array:
    """From each row of `a` to each row of `b`."""
    is_fused = current_trace() is not None and a.shape[-1] <= _FUSED_COORDINATES
    return wrap((_by_coordinates if is_fused else _squared_distances)(read(a), read(b)))


def root(powers: Array, p: Any = 2) -> Array:
    """A norm from its power. At zero its slope is zero, as that of ``abs`` is."""
    is_zero = powers == 0
    safe = xp.where(is_zero, 1.0, powers)
    return xp.where(is_zero, 0.0, xp.sqrt(safe) if type(p) is int and p == 2 else safe ** (1 / p))


def _angular(a: Array, b: Array, w: Any, *, centred: bool) -> Array:
    if centred:
        shares = 1 / a.shape[1] if w is None else w / xp.sum(w)
        a, b = (x - xp.sum(x * shares, axis=1, keepdims=True) for x in (a, b))
    w = 1.0 if w is None else w
    a, b = (x / xp.sqrt(xp.sum(w * x * x, axis=1, keepdims=True)) for x in (a, b))
    return 1 - (a * w) @ b.T


def _between(a: Array, b: Array, pool: Array, metric: str, **options: Any) -> Array:
    """All distances. Scales that are not given come from the points in `pool`."""
    w = floats(a, options["w"])[1] if options.get("w") is not None else None
    if metric in ("cosine", "correlation"):
        return _angular(a, b, w, centred=metric == "correlation")
    if metric in ("euclidean", "sqeuclidean") and w is None:
        squares = squared_distances(a, b)
        return root(squares) if metric == "euclidean" else squares
    if metric == "seuclidean":
        variances = options.get("V")
        units = xp.sqrt(
            xp.var(pool, axis=0, correction=1) if variances is None else floats(a, variances)[1]
        )
        return root(squared_distances(a / units, b / units))
    u, v = a[:, None], b[None]

    def summed(terms: Array) -> Array:
        return xp.sum(terms if w is None else terms * w, axis=-1)

    if metric == "jensenshannon":
        u, v = (x / xp.sum(x, axis=-1, keepdims=True) for x in (u, v))
        middle = (u + v) / 2
        return root(summed(special.rel_entr(u, middle) + special.rel_entr(v, middle)) / 2)
    gaps = u - v
    if metric == "mahalanobis":
        inverse = options.get("VI")
        inverse = np.linalg.inv(np.atleast_2d(np.cov(pool.T))) if inverse is None else inverse
        return root(summed(gaps @ floats(a, inverse)[1] * gaps))
    if metric == "braycurtis":
        return summed(xp.abs(gaps)) / summed(xp.abs(u + v))
    if metric == "canberra":
        sizes = xp.abs(u) + xp.abs(v)
        return summed(xp.abs(gaps) / xp.where(sizes == 0, 1.0, sizes))
    p = {"chebyshev": math.inf, "cityblock": 1}.get(metric) or options.get("p", 2)
    if p == math.inf:
        return xp.max(xp.abs(gaps) if w is None else xp.where(w > 0, xp.abs(gaps), 0.0), axis=-1)
    if metric == "sqeuclidean":
        return summed(gaps * gaps)
    return summed(xp.abs(gaps)) if metric == "cityblock" else root(summed(xp.abs(gaps) ** p), p)


def _distances(original: Any, sets: list[Any], metric: Any, out: Any, options: Any) -> Any:
    name = getattr(metric, "__name__", "")
    if callable(metric) and getattr(distance, name, None) is metric:
        metric = name
    if callable(metric):
        points = arrays(*sets)
        pairs = np.ndindex(len(points[0]), len(points[-1]))
        measure = callees.resolve(metric)
        found = [
            measure(points[0][i], points[-1][j], **options)
            for i, j in pairs
            if len(sets) > 1 or i < j
        ]
        result = floats(found)[0].reshape([len(x) for x in points] if len(sets) > 1 else -1)
    elif isinstance(metric, str) and metric.lower() in _ALIASES:
        result = modelled(
            lambda *sets, **options: original(*sets, metric, **options),
            functools.partial(_model, _ALIASES[metric.lower()]),
            *arrays(*sets),
            **options,
        )
    else:
        raise NoRuleError(f"the metric {metric!r}")
    return result if out is None else written(out, result)


def _model(metric: str, *sets: Array, **options: Any) -> Array:
    points = floats(*sets)
    result = _between(points[0], points[-1], xp.concat(points), metric, **options)
    return result if len(sets) > 1 else _above_diagonal(result)


def _above_diagonal(matrix: Array) -> Array:
    rows, columns = np.triu_indices(len(matrix), 1)
    return matrix.reshape(-1)[constant(rows * len(matrix) + columns, matrix)]


@rule(distance.cdist)
@calls_back
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    return _distances(distance.cdist, [XA, XB], metric, out, options)


@rule(distance.pdist)
@calls_back
def _pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    return _distances(distance.pdist, [X], metric, out, options)


@rule(distance.squareform)
def _squareform(X: Any, force: str = "no", checks: bool = True) -> Array:
    (x,) = arrays(X)
    # With positions in place of distances, SciPy checks the shape and says what goes where.
    if x.ndim != 2:
        positions = distance.squareform(np.arange(1, x.size + 1).reshape(x.shape), force)
        return pad(x, (1, 0))[constant(positions, x)]
    distance.squareform(np.broadcast_to(False, x.shape), force, checks=False)
    if checks:
        is_valid = xp.all(x == x.T) & xp.all(x.diagonal() == 0)
        require(
            read(is_valid), lambda: ValueError("X must be symmetric, with zeros on its diagonal")
        )
    return _above_diagonal(x)
