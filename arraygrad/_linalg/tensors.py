"""Linear systems whose unknowns have several axes."""

# mypy: no-implicit-reexport
import math
from collections.abc import Sequence

import numpy as np

from arraygrad._api._arguments import as_array
from arraygrad._api.manipulation import moveaxis, reshape
from arraygrad._array.array import Array, ArrayLike
from arraygrad._linalg.solving import inv, solve


def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    """The inverse of `a` under ``tensordot(..., axes=ind)``.

    >>> xp.linalg.tensorinv(xp.reshape(xp.eye(4), (2, 2, 4))).shape
    (4, 2, 2)
    """
    shape = as_array(a).shape
    if ind < 1:
        raise ValueError(f"ind must be positive, not {ind}")
    inverse = inv(reshape(a, (math.prod(shape[ind:]), -1)))
    return reshape(inverse, (*shape[ind:], *shape[:ind]))


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """The `x` with ``tensordot(a, x, x.ndim) == b``, once `axes` of `a` are moved to the end.

    >>> xp.linalg.tensorsolve(xp.reshape(xp.eye(2), (2, 1, 2)), xp.asarray([3.0, 4.0]))
    Array([[3., 4.]], dtype=float64)
    """
    a, b = as_array(a) if axes is None else moveaxis(a, axes, range(-len(axes), 0)), as_array(b)
    shape = a.shape[b.ndim - a.ndim :]
    if a.size != math.prod(shape) ** 2:
        raise np.linalg.LinAlgError(f"the shapes {a.shape} and {b.shape} make no square system")
    return reshape(solve(reshape(a, (math.prod(shape),) * 2), reshape(b, -1)), shape)


class TensorFunctions:
    tensorinv = staticmethod(tensorinv)
    tensorsolve = staticmethod(tensorsolve)
