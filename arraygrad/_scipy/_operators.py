"""Matrices in the forms that solvers take. Each is a fixed description, and some values."""

from __future__ import annotations

from typing import Any

import numpy as np

from arraygrad._core.value import Shape, Value
from arraygrad._ops.fitting import cast
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.shapes import constant
from arraygrad._ops.sparse import product


class Operator:
    shape: Shape
    #: How many values it has.
    count = 1

    def apply(self, x: Value, *values: Value) -> Value:
        """The product with the columns of `x`."""
        raise NotImplementedError

    def on_host(self, *arrays: Any) -> Any:
        """The array, sparse array or LinearOperator for the numbers behind its values."""
        raise NotImplementedError


class Dense(Operator):
    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def apply(self, x: Value, *values: Value) -> Value:
        dtype = np.promote_types(x.dtype, values[0].dtype)
        return matmul(cast(values[0], dtype), cast(x, dtype))

    def on_host(self, *arrays: Any) -> Any:
        return arrays[0]


class Sparse(Operator):
    """Its value is the vector of the entries at `rows` and `cols`. Repeats add up."""

    def __init__(self, rows: Any, cols: Any, shape: Shape) -> None:
        self.rows, self.cols, self.shape = rows, cols, shape

    def apply(self, x: Value, *values: Value) -> Value:
        rows, cols = constant(self.rows, x), constant(self.cols, x)
        return product(values[0], x, rows, cols, self.shape[0])

    def on_host(self, *arrays: Any) -> Any:
        from scipy.sparse import csr_array

        return csr_array((arrays[0], (self.rows, self.cols)), shape=self.shape)
