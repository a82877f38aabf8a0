"""Products, powers, diagonals and the exponential."""

# mypy: no-implicit-reexport
import functools
import operator
from collections.abc import Sequence

import numpy as np

from arraygrad._api import statistical
from arraygrad._api._arguments import DTypeLike, as_array, one_axis
from arraygrad._api.linear_algebra import matmul as multiply_arrays
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import make_view
from arraygrad._array.operands import array_operand, promoted
from arraygrad._array.steps import Broadcast, Reshape
from arraygrad._linalg._arguments import check_matrices, check_square, square_matrices
from arraygrad._ops.fitting import expand
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.linalg import exponential, lu
from arraygrad._ops.linalg.algebra import as_column, as_row, identity_matrix
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.shapes import copy


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross product of vectors of length 3 along `axis`, broadcast over the other axes.

    >>> xp.linalg.cross(xp.asarray([1, 0, 0]), xp.asarray([0, 1, 0]))
    Array([0, 0, 1], dtype=int64)
    """
    values = promoted(x1, x2)
    axes = [one_axis(axis, value.ndim) for value in values]
    if any(value.shape[k] != 3 for value, k in zip(values, axes)):
        raise ValueError(
            f"cross needs length 3 along axis {axis}, but the shapes are {values[0].shape} and "
            f"{values[1].shape}"
        )
    a, b = ([take_slice(value, k, i) for i in range(3)] for value, k in zip(values, axes))
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return wrap(stack(*parts, axis=one_axis(axis, parts[0].ndim + 1)))


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix of all products of an element of one vector with one of another.

    >>> xp.linalg.outer(xp.asarray([1, 2]), xp.asarray([3, 4]))
    Array([[3, 4],
           [6, 8]], dtype=int64)
    """
    a, b = promoted(x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer needs two vectors, not the shapes {a.shape} and {b.shape}")
    return wrap(as_column(a) * as_row(b))


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A read-only view of the diagonal of each matrix; a positive `offset` is above the main one.

    >>> xp.linalg.diagonal(xp.asarray([[1, 2], [3, 4]]))
    Array([1, 4], dtype=int64)
    """
    x, offset = check_matrices(as_array(x)), operator.index(offset)
    *batch, m, n = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    start, length = row * n + column, max(min(m - row, n - column), 0)
    flat = make_view(x, Reshape((*batch, m * n)))
    entries = flat[..., start : start + length * (n + 1) : n + 1]
    return make_view(entries, Broadcast(entries.shape))


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> Array:
    """The sum along a diagonal of each matrix.

    >>> xp.linalg.trace(xp.asarray([[1, 2], [3, 4]]))
    Array(5, dtype=int64)
    """
    return statistical.sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def matrix_power(x: ArrayLike, n: int, /) -> Array:
    """Each matrix multiplied by itself `n` times; for a negative `n`, its inverse is.

    >>> xp.linalg.matrix_power(xp.asarray([[1, 1], [1, 0]]), 10)[0, 1]
    Array(55, dtype=int64)
    """
    try:
        n = operator.index(n)
    except TypeError:
        raise TypeError(
            f"the exponent must be an integer, not {n!r}; for other powers of a Hermitian matrix "
            "use xp.linalg.matrix_function(x, lambda w: w**n)"
        ) from None
    base = lu.inv(square_matrices(x)) if n < 0 else check_square(array_operand(x))
    if n in (0, 1):
        return wrap(copy(base if n else expand(identity_matrix(base.shape[-1], base), base.shape)))
    result = base
    for bit in bin(abs(n))[3:]:
        result = matmul(result, result)
        if bit == "1":
            result = matmul(result, base)
    return wrap(result)


def multi_dot(arrays: Sequence[ArrayLike]) -> Array:
    """The product of a chain of matrices, in the cheapest order. Its ends may be vectors.

    >>> xp.linalg.multi_dot([xp.ones(2), xp.ones((2, 3)), xp.ones(3)])
    Array(6., dtype=float64)
    """
    if len(arrays) < 2:
        raise ValueError("multi_dot needs at least two arrays")
    factors = list(map(as_array, arrays))
    first, *middle, last = factors
    if {first.ndim, last.ndim} - {1, 2} or any(x.ndim != 2 for x in middle):
        raise np.linalg.LinAlgError(f"multi_dot needs matrices, not {[x.shape for x in factors]}")
    rows, columns = first.shape[-2:-1] or (1,), last.shape[1:] or (1,)
    sizes = [*rows, *(x.shape[0] for x in factors[1:]), *columns]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The multiplications that ``factors[start:stop]`` takes, and where to cut it."""
        ends = sizes[start] * sizes[stop]
        cuts = range(start + 1, stop)
        costs = (cheapest(start, k)[0] + cheapest(k, stop)[0] + ends * sizes[k] for k in cuts)
        return min(zip(costs, cuts), default=(0, stop))

    def product(start: int, stop: int) -> ArrayLike:
        cut = cheapest(start, stop)[1]
        if cut == stop:
            return arrays[start]
        return multiply_arrays(product(start, cut), product(cut, stop))

    return product(0, len(factors))


def expm(A: ArrayLike) -> Array:
    """The exponential of each square matrix, by scaling and squaring.

    >>> xp.linalg.expm(xp.asarray([[0.0, 2.0], [0.0, 0.0]]))
    Array([[1., 2.],
           [0., 1.]], dtype=float64)
    """
    return wrap(exponential.expm(square_matrices(A)))


class MatrixFunctions:
    cross = staticmethod(cross)
    diagonal = staticmethod(diagonal)
    expm = staticmethod(expm)
    matrix_power = staticmethod(matrix_power)
    multi_dot = staticmethod(multi_dot)
    outer = staticmethod(outer)
    trace = staticmethod(trace)
