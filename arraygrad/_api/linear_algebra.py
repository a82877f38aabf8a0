"""The linear algebra functions of the main namespace."""

# mypy: no-implicit-reexport
import math
import operator
from collections.abc import Sequence

from numpy.lib.array_utils import normalize_axis_tuple

from arraygrad._api._arguments import as_array, one_axis
from arraygrad._array.arithmetic import matrix_product
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import promoted
from arraygrad._core.mode import current_trace
from arraygrad._ops import reductions
from arraygrad._ops.elementwise import conjugate, multiply
from arraygrad._ops.linalg.matmul import matmul as multiply_matrices
from arraygrad._ops.shapes import move_axis, permuted, reshaped


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix product, broadcast over leading axes.

    >>> xp.matmul(xp.ones((1, 2)), xp.ones(2))
    Array([2.], dtype=float64)
    """
    return wrap(matrix_product(x1, x2))


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view with the last two axes swapped.

    >>> xp.matrix_transpose(xp.ones((2, 3))).shape
    (3, 2)
    """
    return as_array(x).mT


def tensordot(
    x1: ArrayLike, x2: ArrayLike, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Array:
    """The sum of products over the last `axes` of `x1` and the first of `x2`, or over named pairs.

    >>> xp.tensordot(xp.ones((2, 3)), xp.ones((3, 4)), axes=1).shape
    (2, 4)
    """
    a, b = promoted(x1, x2)
    if not isinstance(axes, tuple | list):
        count = operator.index(axes)
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise ValueError(f"cannot contract {count} axes of the shapes {a.shape} and {b.shape}")
        axes = range(-count, 0), range(count)
    left, right = (normalize_axis_tuple(k, x.ndim) for k, x in zip(axes, (a, b), strict=True))
    shared = [a.shape[k] for k in left]
    if shared != [b.shape[k] for k in right]:
        raise ValueError(
            f"tensordot cannot contract axes {left} of shape {a.shape} with axes {right} of "
            f"shape {b.shape}: their lengths differ"
        )
    a = permuted(a, (*(k for k in range(a.ndim) if k not in left), *left))
    b = permuted(b, (*right, *(k for k in range(b.ndim) if k not in right)))
    rows, columns, inner = a.shape[: a.ndim - len(left)], b.shape[len(right) :], math.prod(shared)
    product = multiply_matrices(
        reshaped(a, (math.prod(rows), inner)), reshaped(b, (inner, math.prod(columns)))
    )
    return wrap(reshaped(product, (*rows, *columns)))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The dot product along an axis, with `x1` conjugated. The other axes broadcast.

    >>> xp.vecdot(xp.asarray([1.0, 2.0]), xp.asarray([3.0, 4.0]))
    Array(11., dtype=float64)
    """
    a, b = (move_axis(x, one_axis(axis, x.ndim), x.ndim - 1) for x in promoted(x1, x2))
    length = a.shape[-1]
    if length != b.shape[-1]:
        raise ValueError(f"vecdot needs vectors of one length, not {length} and {b.shape[-1]}")
    a = conjugate(a)
    if a.dtype.kind == "b" or (length > 64 and current_trace() is None):  # jit fuses the other way.
        a, b = reshaped(a, (*a.shape[:-1], 1, length)), reshaped(b, (*b.shape, 1))
        product = multiply_matrices(a, b)
        return wrap(reshaped(product, product.shape[:-2]))
    terms = multiply(a, b)
    return wrap(reductions.sum(terms, axes=(terms.ndim - 1,), keepdims=False))


class MatrixProductFunctions:
    matmul = staticmethod(matmul)
    matrix_transpose = staticmethod(matrix_transpose)
    tensordot = staticmethod(tensordot)
    vecdot = staticmethod(vecdot)
