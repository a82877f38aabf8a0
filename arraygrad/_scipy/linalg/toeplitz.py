"""Matrices that are given by one row and one column, and systems with them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from arraygrad._array.array import wrap
from arraygrad._array.operands import array_operand, promoted
from arraygrad._core.value import Value
from arraygrad._fft.transforms import fft, ifft
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fitting import cast
from arraygrad._ops.gathering import gather
from arraygrad._ops.indexing import flipped, take_slice
from arraygrad._ops.joining import concat
from arraygrad._ops.linalg.algebra import as_column, rows
from arraygrad._ops.shapes import reshaped
from arraygrad._scipy._solving import Call, each_matrix, floating, on_cpu, solver
from arraygrad._scipy.linalg.dense import axes_of
from arraygrad._transforms.solving.attached import attach
from arraygrad._transforms.solving.systems import Solution, Solver, System


@solver(linalg.circulant, linalg.hankel, linalg.toeplitz)
def _structured(call: Call) -> Any:
    """SciPy lays out the numbers of the entries, which stand for the entries themselves."""
    column = on_cpu(call.c)
    given = [column] if getattr(call, "r", None) is None else promoted(column, on_cpu(call.r))
    if len(given) == 1 and call.name.endswith("toeplitz"):
        given.append(conjugate(column))
    starts = np.cumsum([1, *(part.size for part in given)])
    numbers = [start + np.arange(p.size).reshape(p.shape) for start, p in zip(starts, given)]
    places = getattr(linalg, call.name.rpartition(".")[2])(*numbers)
    parts = [np.zeros(1, given[0].dtype), *(reshaped(part, (part.size,)) for part in given)]
    return wrap(gather(concat(*parts, axis=0), places, axis=0))


class _Toeplitz(System):
    keeps_factors = False

    def __init__(self, name: str) -> None:
        self.name = name

    def apply(self, x: Value, *params: Value) -> Value:
        (column, row), size = params, x.shape[0]
        circle = concat(column, flipped(take_slice(row, 0, slice(1, None)), 0), axis=0)
        spectra = (array_operand(fft(v, n=circle.size, axis=0)) for v in (as_column(circle), x))
        return cast(
            rows(array_operand(ifft(next(spectra) * next(spectra), axis=0)), 0, size), x.dtype
        )

    def factor(self, *params: Any) -> Solver:
        pair = params[0], np.r_[params[0][:1], params[1][1:]]
        return lambda b, transposed: linalg.solve_toeplitz(
            pair[:: -1 if transposed else 1], b, False
        )


@solver(linalg.solve_toeplitz)
def _solve_toeplitz(call: Call) -> Any:
    def one(column: Value, row: Value, b: Value) -> Any:
        x = on_cpu(call.result(c_or_cr=(column, row), b=b))
        if not b.size:
            return wrap(x)
        shape = (b.shape[0], b.size // b.shape[0])
        args = [cast(value, x.dtype) for value in (reshaped(b, shape), column, row)]
        (x,) = attach(Solution(_Toeplitz(call.name)), [reshaped(x, shape)], args)
        return wrap(reshaped(x, b.shape))

    is_pair = isinstance(call.c_or_cr, tuple)
    column, row, b = floating(*(call.c_or_cr if is_pair else [call.c_or_cr] * 2), call.b)
    return each_matrix(one, [column, row if is_pair else conjugate(row), b], [1, 1, axes_of(b)])
