"""The matrix that a sparse solver is given: sparse, dense, or a LinearOperator."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from arraygrad._autograd.batching import map_batch
from arraygrad._core.value import DType, Shape, Value
from arraygrad._follow import attributes
from arraygrad._follow.running import call_followed
from arraygrad._ops.fitting import cast
from arraygrad._ops.shapes import reshaped, transposed
from arraygrad._scipy._functions import runs_now, staged
from arraygrad._scipy._operators import Dense, Operator, Sparse
from arraygrad._scipy._solving import Argument, Call, floating
from arraygrad._scipy.sparse.entries import entries_of
from arraygrad._transforms.closures import closes_over_tracers
from arraygrad._transforms.flat import filled, likes
from arraygrad._transforms.solving.attached import pulled
from arraygrad._transforms.solving.callbacks import Callback
from arraygrad._transforms.solving.paths import Derived


class _Products(Operator):
    """Its values are what the user's product with a vector closes over."""

    def __init__(self, product: Callback, shape: Shape, dtype: DType, count: int) -> None:
        self._product, self.shape, self._dtype, self.count = product, shape, dtype, count
        self._transposed = Derived(self._pull, 1, branches=product.branches)

    def _one(self, x: Value, *values: Value) -> list[Value]:
        image = self._product(cast(x, self._dtype), *values)[0]
        return [cast(reshaped(image, self.shape[:1]), self._dtype)]

    def _pull(self, y: Value, *values: Value) -> list[Value]:
        still = np.zeros(self.shape[1], self._dtype)
        return filled(pulled(lambda x: self._one(x, *values), [still], [y], [0]), likes([still]))

    def apply(self, x: Value, *values: Value) -> Value:
        if x.shape[1] == 1:
            return reshaped(self._one(reshaped(x, x.shape[:1]), *values)[0], (self.shape[0], 1))
        return transposed(map_batch(lambda v: self._one(v, *values), [transposed(x)], [True])[0])

    def on_host(self, *arrays: Any) -> Any:
        arrays, dtype = tuple(map(np.array, arrays)), self._dtype
        push, pull = self._product.for_solver(arrays), self._transposed.numeric(arrays)
        return linalg.LinearOperator(
            self.shape,
            lambda x: push(np.ravel(x).astype(dtype))[0],
            lambda y: pull(np.conj(np.ravel(y)).astype(dtype))[0].conj(),
            dtype=dtype,
        )


def _multiplied(x: Any, operator: Any) -> Any:
    return call_followed(attributes.get(operator, "matvec"), x)


def operator_of(call: Call, given: Any, dtype: Any = np.float32) -> tuple[Operator, list[Value]]:
    """The description and the values of a matrix that is to multiply vectors of `dtype`."""
    if sparse.issparse(given):
        entries = entries_of(given)
        operator = Sparse(entries.rows.copy(), entries.cols.copy(), entries.shape)
        return operator, floating(entries.values)
    if not hasattr(given, "matvec"):
        (matrix,) = floating(given)
        return Dense(matrix.shape), [matrix]
    shape, own = (attributes.get(given, name, None) for name in ("shape", "dtype"))
    dtype = np.result_type(dtype, float if own is None else own)
    product = staged(call, _multiplied, [np.ones(shape[1], dtype)], [given])
    values = product.seal()
    return _Products(product, tuple(shape), dtype, len(values)), values


def for_scipy(operator: Operator, values: list[Value]) -> Argument:
    return Argument(operator.on_host, values)


class _AsItIs(Operator):
    count = 0

    def __init__(self, given: Any) -> None:
        self._given = given

    def on_host(self, *arrays: Any) -> Any:
        return self._given


def aid(call: Call, given: Any, dtype: Any) -> tuple[Operator, list[Value]]:
    """As `operator_of`, for one that only speeds a solver up. It may be None, or any code."""
    if given is None or (runs_now() and not closes_over_tracers([given])):
        return _AsItIs(given), []
    return operator_of(call, given, dtype)
