"""Checking and broadcasting stacks of matrices."""

from typing import TypeVar

import numpy as np

from arraygrad._array.array import ArrayLike
from arraygrad._array.operands import promoted
from arraygrad._core.value import Shaped, Value
from arraygrad._ops.fitting import expand
from arraygrad._ops.linalg.algebra import as_column
from arraygrad._ops.shapes import reshaped

_Matrices = TypeVar("_Matrices", bound=Shaped)


def check_matrices(value: _Matrices) -> _Matrices:
    if len(value.shape) < 2:
        raise np.linalg.LinAlgError(
            f"expected a matrix or a stack of them, not an array of shape {value.shape}"
        )
    return value


def check_square(value: _Matrices) -> _Matrices:
    if len(value.shape) < 2 or value.shape[-1] != value.shape[-2]:
        raise np.linalg.LinAlgError(
            f"expected square matrices, not an array of shape {value.shape}"
        )
    return value


def matrices(x: ArrayLike) -> Value:
    return check_matrices(*promoted(x, floating=True))


def square_matrices(x: ArrayLike) -> Value:
    return check_square(*promoted(x, floating=True))


class System:
    """Matrices `a` and right-hand sides `b` with one dtype.

    Their leading axes are equal, except that `b` may have more in front.
    """

    def __init__(self, x1: ArrayLike, x2: ArrayLike, *, square: bool = True) -> None:
        a, b = promoted(x1, x2, floating=True)
        (check_square if square else check_matrices)(a)
        self._is_vector = b.ndim == 1
        columns = as_column(b) if self._is_vector else b
        if columns.shape[-2:-1] != a.shape[-2:-1]:
            raise ValueError(
                f"cannot solve matrices of shape {a.shape} for shape {b.shape}: the right-hand "
                f"side must be one vector of length {a.shape[-2]}, or matrices with as many rows"
            )
        batch = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
        self.a = expand(a, batch[len(batch) + 2 - a.ndim :] + a.shape[-2:])
        self.b = expand(columns, batch + columns.shape[-2:])

    def shaped(self, solution: Value) -> Value:
        """`solution` as vectors, if the right-hand side was one."""
        return reshaped(solution, solution.shape[:-1]) if self._is_vector else solution
