"""Norms of vectors and matrices. None overflows on the way, and all have slope 0 at zero."""

# mypy: no-implicit-reexport
import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arraygrad._api._arguments import AxisLike, axes_of
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import read
from arraygrad._array.operands import promoted
from arraygrad._core.value import Value, real_dtype, stop_gradient
from arraygrad._linalg._arguments import matrices
from arraygrad._linalg.solving import inv
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.elementwise import power, where
from arraygrad._ops.euclidean import euclidean_norm
from arraygrad._ops.fitting import cast
from arraygrad._ops.linalg.svd import svdvals
from arraygrad._ops.logic import isfinite
from arraygrad._ops.reductions import Axes, reduced_shape
from arraygrad._ops.shapes import permuted, reshaped
from arraygrad._ops.squares import as_norm

MatrixOrder: TypeAlias = float | Literal["fro", "nuc"]


def _extreme(sizes: Value, axes: Axes, largest: bool, keepdims: bool) -> Value:
    if not largest:
        return reductions.min(sizes, axes=axes, keepdims=keepdims)
    is_empty = not math.prod(sizes.shape[axis] for axis in axes)
    return (reductions.sum if is_empty else reductions.max)(sizes, axes=axes, keepdims=keepdims)


def _power_norm(sizes: Value, axes: Axes, order: float) -> Value:
    """The norm of any finite order, relative to the entry that dominates it."""
    unit = stop_gradient(_extreme(sizes, axes, order > 0, True))
    usable = (unit > 0) & isfinite(unit)
    ratios = sizes / where(usable, unit, 1.0)
    # Zeros add nothing, and for an order below 1 their infinite slope must not be met.
    counts = usable & (ratios != 0)
    terms = where(counts, power(where(counts, ratios, 1.0), order), 0.0)
    sums = reductions.sum(terms, axes=axes, keepdims=True)
    return power(where(usable, sums, 1.0), 1 / order) * unit


def _static(order: Any) -> Any:
    """The order as a string or a float. Under jit a float argument arrives as an Array."""
    return order if order is None or isinstance(order, str) else float(order)


def _vector_norm(value: Value, axes: Axes, order: Any, keepdims: bool) -> Value:
    order = _static(order)
    if not isinstance(order, float) or math.isnan(order):
        raise ValueError(f"the order of a vector norm must be a number, not {order!r}")
    if order == 2:
        return as_norm(euclidean_norm(value, axes=axes, keepdims=keepdims), value, axes, keepdims)
    if order == 0:
        counts = cast(value != 0, real_dtype(value.dtype))
        return reductions.sum(counts, axes=axes, keepdims=keepdims)
    sizes = elementwise.abs(value)
    if order == 1:
        return reductions.sum(sizes, axes=axes, keepdims=keepdims)
    if math.isinf(order):
        return _extreme(sizes, axes, order > 0, keepdims)
    result = _power_norm(sizes, axes, order)
    return reshaped(result, reduced_shape(value.shape, axes, keepdims))


def _matrix_norm(value: Value, axes: Sequence[int], order: Any, keepdims: bool) -> Value:
    both, order = tuple(sorted(axes)), _static(order)
    if order in ("fro", "f"):
        return _vector_norm(value, both, 2, keepdims)
    if order in ("nuc", 2, -2):
        s = svdvals(permuted(value, (*(k for k in range(value.ndim) if k not in axes), *axes)))
        if order == "nuc":
            result = reductions.sum(s, axes=(s.ndim - 1,), keepdims=False)
        else:
            result = _extreme(s, (s.ndim - 1,), order > 0, False)
    elif order in (1, -1, math.inf, -math.inf):
        summed, compared = axes if abs(order) == 1 else axes[::-1]
        sums = reductions.sum(elementwise.abs(value), axes=(summed,), keepdims=True)
        result = _extreme(sums, (compared,), order > 0, True)
    else:
        raise ValueError(
            f"the order of a matrix norm must be 'fro', 'nuc', ±1, ±2 or ±inf, not {order!r}"
        )
    return reshaped(result, reduced_shape(value.shape, both, keepdims))


def vector_norm(
    x: ArrayLike, /, *, axis: AxisLike = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """The norm of order `ord` over some axes; by default over all. Order 0 counts the nonzeros.

    >>> xp.linalg.vector_norm(xp.asarray([3.0, 4.0]))
    Array(5., dtype=float64)
    """
    (value,) = promoted(x, floating=True)
    return wrap(_vector_norm(value, axes_of(axis, value.ndim), ord, bool(keepdims)))


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: MatrixOrder = "fro") -> Array:
    """The norm of each matrix.

    `ord` is "fro" (Frobenius), "nuc" (the sum of the singular values), 2 (the largest of them), 1
    (the largest column sum) or ``inf`` (the largest row sum). Negated, they take the smallest.

    >>> xp.linalg.matrix_norm(xp.asarray([[1.0, -2.0], [3.0, 4.0]]), ord=1)
    Array(6., dtype=float64)
    """
    value = matrices(x)
    order = "fro" if ord is None else ord
    return wrap(_matrix_norm(value, (value.ndim - 2, value.ndim - 1), order, bool(keepdims)))


def cond(x: ArrayLike, p: MatrixOrder | None = None) -> Array:
    """The condition number in the norm `p`; by default the ratio of the extreme singular values.

    >>> xp.linalg.cond(xp.asarray([[4.0, 0.0], [0.0, 2.0]]))
    Array(2., dtype=float64)
    """
    a = matrices(x)
    if not math.prod(a.shape[-2:]):
        raise np.linalg.LinAlgError("an empty matrix has no condition number")
    if p not in (None, 2, -2):
        return matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    values = wrap(svdvals(a))
    top, bottom = (values[..., k] for k in ((-1, 0) if p == -2 else (0, -1)))
    with np.errstate(divide="ignore", invalid="ignore"):
        return wrap(where(read(values[..., 0] == 0), math.inf, read(top / bottom)))


def norm(
    x: ArrayLike, ord: MatrixOrder | None = None, axis: AxisLike = None, keepdims: bool = False
) -> Array:
    """NumPy's `norm`: that of vectors along one axis, or of matrices along two.

    Without `ord` it is the Euclidean norm of the entries.

    >>> xp.linalg.norm(xp.asarray([[3.0, 4.0]]), axis=1)
    Array([5.], dtype=float64)
    """
    (value,) = promoted(x, floating=True)
    axes = tuple(range(value.ndim)) if axis is None else normalize_axis_tuple(axis, value.ndim)
    if len(axes) not in (1, 2) and not (ord is None and axis is None):
        raise ValueError(
            f"norm works along one axis or two, not {len(axes)}; pass axis, or use vector_norm"
        )
    if ord is None or len(axes) == 1:
        order = 2 if ord is None else ord
        return wrap(_vector_norm(value, tuple(sorted(axes)), order, bool(keepdims)))
    return wrap(_matrix_norm(value, axes, ord, bool(keepdims)))


class NormFunctions:
    cond = staticmethod(cond)
    matrix_norm = staticmethod(matrix_norm)
    norm = staticmethod(norm)
    vector_norm = staticmethod(vector_norm)
