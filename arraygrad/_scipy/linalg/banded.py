"""Systems whose matrices are given by their bands."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from arraygrad._array.array import wrap
from arraygrad._core.value import Value
from arraygrad._ops.elementwise import conjugate, where
from arraygrad._ops.fitting import cast, total
from arraygrad._ops.gathering import gather, taken
from arraygrad._ops.joining import concat
from arraygrad._ops.linalg.algebra import real_part
from arraygrad._ops.shapes import constant, reshaped
from arraygrad._scipy._operators import Sparse
from arraygrad._scipy._solving import Call, each_matrix, floating, on_cpu, solver
from arraygrad._scipy.linalg.dense import CheckedSystem, axes_of
from arraygrad._transforms.solving.roots import attach_root
from arraygrad._transforms.solving.systems import Solver, solve


class Bands:
    """Where LAPACK's storage belongs in a matrix, with `above` bands over the diagonal."""

    def __init__(self, shape: tuple[int, ...], above: int) -> None:
        size = shape[1]
        bands, cols = np.indices(shape).reshape(2, -1)
        found = cols + bands - above
        self.used = np.flatnonzero((found >= 0) & (found < size))
        self.operator = Sparse(found[self.used], cols[self.used], (size, size))

    def entries(self, ab: Value) -> Value:
        return taken(reshaped(ab, (ab.size,)), self.used)

    def apply(self, x: Value, ab: Value) -> Value:
        return self.operator.apply(x, self.entries(ab))


def hermitian_bands(ab: Value, lower: Any) -> tuple[Sparse, Value]:
    """The whole matrix for the bands of one triangle."""
    bands = Bands(ab.shape, 0 if lower else ab.shape[0] - 1)
    half, entries = bands.operator, bands.entries(ab)
    entries = entries * constant(np.where(half.rows == half.cols, 0.5, 1).astype(ab.dtype), ab)
    places = np.r_[half.rows, half.cols], np.r_[half.cols, half.rows]
    return Sparse(*places, half.shape), concat(entries, conjugate(entries), axis=0)


class _Banded(CheckedSystem):
    def __init__(self, call: Call, below: int, above: int) -> None:
        super().__init__(call)
        self._below, self._above = below, above

    def apply(self, x: Value, *params: Value) -> Value:
        return Bands(params[0].shape, self._above).apply(x, params[0])

    def factor(self, *params: Any) -> Solver:
        (ab,), below, above = params, self._below, self._above
        factorise, substitute = linalg.get_lapack_funcs(("gbtrf", "gbtrs"), (ab,))
        padded = np.zeros((below + len(ab), ab.shape[1]), ab.dtype, "F")
        padded[below:] = ab
        packed, pivots, info = factorise(padded, below, above, overwrite_ab=True)
        if info:
            raise linalg.LinAlgError("singular matrix")
        return lambda b, transposed: substitute(packed, below, above, b, pivots, int(transposed))[0]


def _fits(ab: Value, b: Value) -> bool:
    return ab.ndim == 2 and ab.shape[1:] == b.shape[:1] and bool(b.size)


@solver(linalg.solve_banded)
def _solve_banded(call: Call) -> Any:
    below, above = map(int, call.l_and_u)

    def one(ab: Value, b: Value) -> Any:
        if not _fits(ab, b) or ab.shape[0] != below + above + 1:
            return call.let_scipy_object(ab=ab, b=b)
        return wrap(solve(_Banded(call, below, above), b, ab))

    ab, b = floating(call.ab, call.b)
    return each_matrix(one, [ab, b], [2, axes_of(b)])


class _PositiveBanded(CheckedSystem):
    """Its parameter is the bands of the matrix, or if it `is_factored`, of the Cholesky factor."""

    def __init__(self, call: Call, lower: Any, *, is_factored: bool) -> None:
        super().__init__(call)
        self._lower, self._is_factored = bool(lower), is_factored

    def apply(self, x: Value, *params: Value) -> Value:
        (ab,) = params
        if not self._is_factored:
            operator, entries = hermitian_bands(ab, self._lower)
            return operator.apply(x, entries)
        bands = Bands(ab.shape, 0 if self._lower else ab.shape[0] - 1)
        stored, entries = bands.operator, bands.entries(ab)
        steps = [
            (Sparse(stored.cols, stored.rows, stored.shape), conjugate(entries)),
            (stored, entries),
        ]
        for operator, values in steps if self._lower else steps[::-1]:
            x = operator.apply(x, values)
        return x

    def factor(self, *params: Any) -> Solver:
        factor = np.array(params[0])
        if not self._is_factored:
            factor = linalg.cholesky_banded(factor, True, self._lower, check_finite=False)

        def substitute(b: Any) -> Any:
            return linalg.cho_solve_banded((factor, self._lower), b, check_finite=False)

        return lambda b, transposed: substitute(b.conj()).conj() if transposed else substitute(b)


@solver(linalg.solveh_banded)
def _solveh_banded(call: Call) -> Any:
    def one(ab: Value, b: Value) -> Any:
        if not _fits(ab, b):
            return call.let_scipy_object(ab=ab, b=b)
        return wrap(solve(_PositiveBanded(call, call.lower, is_factored=False), b, ab))

    ab, b = floating(call.ab, call.b)
    return each_matrix(one, [ab, b], [2, axes_of(b)])


@solver(linalg.cho_solve_banded)
def _cho_solve_banded(call: Call) -> Any:
    given, lower = call.cb_and_lower

    def one(cb: Value, b: Value) -> Any:
        if not _fits(cb, b):
            return call.let_scipy_object(cb_and_lower=(cb, lower), b=b)
        return wrap(solve(_PositiveBanded(call, lower, is_factored=True), b, cb))

    cb, b = floating(given, call.b)
    return each_matrix(one, [cb, b], [2, axes_of(b)])


def _factor_misfit(factor: Value, ab: Value, lower: bool) -> Value:
    """The bands of the product of a factor and its adjoint, less those of the matrix."""
    count, size = ab.shape
    bands, cols = np.indices(ab.shape)
    is_used = cols + bands < size if lower else cols + bands >= count - 1
    flat, terms = reshaped(factor, (ab.size,)), []
    for k in range(count):  # The terms of each sum, counted from the diagonal.
        own = bands + k, cols - k
        other = k + 0 * bands, cols - k
        if not lower:
            own, other = (bands - k, cols), (count - 1 - k + 0 * bands, cols + bands - count + 1)
        exists = is_used & (own[0] >= 0) & (own[0] < count)
        exists &= (cols >= k) if lower else (other[1] >= k)
        first, second = (
            gather(flat, constant(np.where(exists, band * size + col, 0), ab), axis=0)
            for band, col in (own, other)
        )
        terms.append(where(constant(exists, ab), first * conjugate(second), 0.0))
    misfit = where(constant(is_used, ab), total(terms), factor) - ab
    # The diagonal is real, whatever that of the matrix is.
    is_diagonal = constant(bands == (0 if lower else count - 1), ab)
    real = cast(real_part(misfit), ab.dtype) + factor - cast(real_part(factor), ab.dtype)
    return where(is_diagonal, real, misfit)


@solver(linalg.cholesky_banded)
def _cholesky_banded(call: Call) -> Any:
    lower = bool(call.lower)

    def one(ab: Value) -> Any:
        factor = on_cpu(call.result(ab=ab))
        return wrap(
            attach_root(call.name, lambda c, a: [_factor_misfit(c, a, lower)], [factor], [ab])[0]
        )

    return each_matrix(one, floating(call.ab))
