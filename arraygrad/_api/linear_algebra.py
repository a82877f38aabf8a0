"""The linear algebra functions of the main namespace."""

from arraygrad._api._arguments import as_array
from arraygrad._array.arithmetic import matrix_product
from arraygrad._array.array import Array, ArrayLike, wrap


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
