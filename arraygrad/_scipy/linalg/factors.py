"""Factorising a dense matrix, and solving with the factors.

The derivative of a factorisation costs several times the factorisation. So a solve with untouched
factors is differentiated in the matrix that they came from, which takes one more substitution.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from arraygrad._array.array import wrap
from arraygrad._core.value import Slopes, Spec, Tracer, Value, is_complex, stop_gradient
from arraygrad._ops.elementwise import conjugate, where
from arraygrad._ops.fitting import cast
from arraygrad._ops.gathering import gather
from arraygrad._ops.joining import concat
from arraygrad._ops.linalg import triangular
from arraygrad._ops.linalg.algebra import (
    adjoint,
    columns,
    lower_half,
    on_diagonal,
    postmultiply,
    premultiply,
    rows,
    triangle,
)
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.shapes import constant, copy, transposed
from arraygrad._scipy._solving import Call, each_matrix, floating, on_cpu, solver
from arraygrad._scipy.linalg.dense import CheckedSystem, at_least_2d, axes_of, hermitian, is_square
from arraygrad._transforms.solving.attached import Derivative, Tangents, Values, attach
from arraygrad._transforms.solving.host import host_arrays
from arraygrad._transforms.solving.systems import Solver, solve

#: From SciPy 1.18 on, the unused triangle is zeroed.
_CHO_FACTOR_KEEPS_TRIANGLE = bool(linalg.cho_factor(np.eye(2) + 1)[0][1, 0])
#: For each living factor by identity: its matrix, and how it was made.
_origins: dict[int, tuple[Any, Value, Any]] = {}


def _remember(factor: Value, matrix: Value, kind: Any) -> None:
    # A matrix that is no tracer may be written to, and has no derivative to keep anyway.
    if isinstance(matrix, Tracer):
        key, matrix = id(factor), matrix if getattr(matrix, "private", True) else copy(matrix)
        _origins[key] = weakref.ref(factor, lambda _: _origins.pop(key, None)), matrix, kind


def _origin(factor: Value, kind: Any) -> Value | None:
    _, matrix, made = _origins.get(id(factor), (None, None, None))
    return matrix if made == kind else None


def _is_solvable(factor: Value, b: Value) -> bool:
    is_matching = is_square(factor) and b.shape[:1] == factor.shape[:1]
    return is_matching and bool(b.size)


class _Cholesky(Derivative):
    """Unless it `is_clean`, the other triangle of the result is that of the matrix."""

    def __init__(self, name: str, *, lower: bool, is_clean: bool) -> None:
        self.name, self._lower, self._is_clean = name, lower, is_clean

    def _through(self, t: Any, factor: Value, rule: Any) -> Slopes:
        flip: Any = (lambda x: x) if self._lower else transposed
        t, factor = flip(t), triangle(flip(factor), lower=True)
        found = rule(t, factor)
        return [flip(found if self._is_clean else found + triangle(t, lower=False, strict=True))]

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        return self._through(
            tangents[0], out[0], lambda t, factor: triangular.cholesky.jvp([t], args, factor, {})
        )

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        rule: Any = triangular.cholesky.pullback(0, args, {})
        return self._through(g[0], out[0], lambda t, factor: rule(t, args, factor, {}))


@solver(linalg.cholesky, linalg.cho_factor)
def _cholesky(call: Call) -> Any:
    lower, is_paired, checks = bool(call.lower), call.name.endswith("cho_factor"), call.check_finite
    is_clean = not (is_paired and _CHO_FACTOR_KEEPS_TRIANGLE)

    def factorise(a: Any) -> list[Any]:
        if not is_paired:
            return [linalg.cholesky(a, lower, check_finite=checks)]
        return [linalg.cho_factor(a, lower, check_finite=checks)[0]]

    def one(a: Value) -> Any:
        a = at_least_2d(a)
        found = host_arrays(call.name, factorise, [a], [a])
        (factor,) = attach(_Cholesky(call.name, lower=lower, is_clean=is_clean), found, [a])
        _remember(factor, a, lower)
        return (wrap(factor), call.lower) if is_paired else wrap(factor)

    return each_matrix(one, floating(call.a))


class _ByCholesky(CheckedSystem):
    """Its parameters are the factor, and the matrix too if that carries the derivative."""

    keeps_factors = False

    def __init__(self, call: Call, lower: bool) -> None:
        super().__init__(call)
        self._lower = lower

    def checked(self, params: Values) -> Values:
        return params[:1]

    def apply(self, x: Value, *params: Value) -> Value:
        if len(params) > 1:
            return matmul(hermitian(params[1], self._lower), x)
        half = triangle(params[0] if self._lower else adjoint(params[0]), lower=True)
        return matmul(half, matmul(adjoint(half), x))

    def pull(self, y: Value, x: Value, params: Values, wanted: Sequence[int]) -> Slopes:
        if len(params) == 1:
            return super().pull(y, x, params, wanted)
        # One product makes both the outer product and its adjoint.
        left, right = concat(y, conjugate(x), axis=1), concat(x, conjugate(y), axis=1)
        if self._lower:
            return [None, lower_half(matmul(left, transposed(right), (True, True)))]
        return [None, transposed(lower_half(matmul(right, transposed(left), (True, True))))]

    def factor(self, *params: Any) -> Solver:
        def substitute(b: Any) -> Any:
            return linalg.cho_solve((params[0], self._lower), b, check_finite=False)

        return lambda b, transposed: substitute(b.conj()).conj() if transposed else substitute(b)


@solver(linalg.cho_solve)
def _cho_solve(call: Call) -> Any:
    given, lower = call.c_and_lower
    lower = bool(np.all(lower))
    matrix = _origin(on_cpu(given), lower)

    def one(factor: Value, b: Value) -> Any:
        if not _is_solvable(factor, b):
            return call.let_scipy_object(c_and_lower=(factor, lower), b=b)
        params = [factor] if matrix is None else [stop_gradient(factor), cast(matrix, b.dtype)]
        return wrap(solve(_ByCholesky(call, lower), b, *params))

    factor, b = floating(given, call.b)
    return each_matrix(one, [factor, b], [2, axes_of(b)])


def _row_order(pivots: Any, size: int) -> Any:
    """The rows of a matrix in the order that LAPACK's interchanges put them in."""
    order = list(range(size))
    for position, other in enumerate(pivots.tolist()):
        order[position], order[other] = order[other], order[position]
    return np.array(order)


def _halves(packed: Value) -> tuple[Value, Value]:
    height, width = packed.shape
    count, below = min(height, width), np.tri(height, width, -1, dtype=bool)
    left = where(
        constant(below, packed), packed, constant(np.eye(height, width, dtype=packed.dtype), packed)
    )
    return columns(left, None, count), rows(
        where(constant(below, packed), 0.0, packed), None, count
    )


def _lu_tangents(out: Values, args: Values, tangents: Slopes) -> Slopes:
    assert tangents[0] is not None
    (left, right), count = _halves(out[0]), min(out[0].shape)
    t = gather(tangents[0], args[1], axis=0)
    top, first = rows(left, None, count), columns(right, None, count)
    inner = triangular.left_divide(top, rows(columns(t, None, count), None, count), lower=True)
    inner = triangular.right_divide(inner, first, lower=False)
    dl = premultiply(top, triangle(inner, lower=True, strict=True))
    du = postmultiply(triangle(inner, lower=False), first)
    if t.shape[1] > count:
        rest = columns(t, count, None) - postmultiply(dl, columns(right, count, None))
        return [concat(dl + du, triangular.left_divide(top, rest, lower=True), axis=1)]
    if t.shape[0] > count:
        rest = rows(t, count, None) - premultiply(rows(left, count, None), du)
        return [concat(dl + du, triangular.right_divide(rest, first, lower=False), axis=0)]
    return [dl + du]


def _factorised(call: Call, a: Value, *, warns: bool) -> tuple[Value, Value, Value]:
    """The packed factors, LAPACK's pivots, and the order of the rows."""
    checks = call.check_finite

    def factorise(a: Any) -> list[Any]:
        if warns:
            packed, pivots = linalg.lu_factor(a, check_finite=checks)
        else:
            a = np.asarray_chkfinite(a) if checks else a
            packed, pivots, _ = linalg.get_lapack_funcs("getrf", (a,))(a)
        return [packed, pivots, _row_order(pivots, len(a))]

    like = [a, Spec((min(a.shape),), np.dtype(np.int32)), Spec(a.shape[:1], np.dtype(np.intp))]
    packed, pivots, order = host_arrays(call.name, factorise, [a], like)
    return attach(Tangents(call.name, _lu_tangents), [packed], [a, order])[0], pivots, order


@solver(linalg.lu_factor)
def _lu_factor(call: Call) -> Any:
    def one(a: Value) -> Any:
        if a.ndim != 2 or not a.size:
            return call.result(a=a)
        packed, pivots, _ = _factorised(call, a, warns=True)
        _remember(packed, a, "lu")
        return wrap(packed), wrap(pivots) if isinstance(pivots, Tracer) else pivots

    return each_matrix(one, floating(call.a))


@solver(linalg.lu)
def _lu(call: Call) -> Any:
    def one(a: Value) -> Any:
        if a.ndim != 2 or not a.size:
            return call.result(a=a)
        packed, _, order = _factorised(call, a, warns=False)
        (left, right), like = _halves(packed), [Spec(order.shape, np.dtype(np.int32))]
        (places,) = host_arrays(call.name, lambda order: [np.argsort(order)], [order], like)
        if call.permute_l:
            return wrap(gather(left, places, axis=0)), wrap(right)
        if not call.p_indices:
            unit = cast(on_diagonal(a.shape[0], a), np.finfo(a.dtype).dtype)
            places = gather(unit, places, axis=0)
        return wrap(places), wrap(left), wrap(right)

    return each_matrix(one, floating(call.a))


class _ByLU(CheckedSystem):
    """Its parameters are the factors and pivots, and the matrix if that carries the derivative."""

    keeps_factors = False

    def checked(self, params: Values) -> Values:
        return ()

    def apply(self, x: Value, *params: Value) -> Value:
        if len(params) > 2:
            return matmul(params[2], x)
        (left, right), size = _halves(params[0]), x.shape[0]
        like = [Spec((size,), np.dtype(np.intp))]
        places = host_arrays(
            self.name, lambda p: [np.argsort(_row_order(p, size))], params[1:], like
        )
        return gather(matmul(left, matmul(right, x)), *places, axis=0)

    def pull(self, y: Value, x: Value, params: Values, wanted: Sequence[int]) -> Slopes:
        if len(params) > 2:
            return [None, None, postmultiply(y, transposed(x))]
        return super().pull(y, x, params, wanted)

    def factor(self, *params: Any) -> Solver:
        pair = params[0], params[1].copy()  # SciPy changes the pivots for the length of a call.
        return lambda b, transposed: linalg.lu_solve(pair, b, int(transposed), check_finite=False)


@solver(linalg.lu_solve)
def _lu_solve(call: Call) -> Any:
    given, pivots = call.lu_and_piv
    matrix, trans = _origin(on_cpu(given), "lu"), call.trans

    def one(packed: Value, pivots: Value, b: Value) -> Any:
        if not _is_solvable(packed, b) or trans not in (0, 1, 2):
            return call.let_scipy_object(lu_and_piv=(packed, pivots), b=b)
        params = [packed, pivots]
        if matrix is not None:
            params = [stop_gradient(packed), pivots, cast(matrix, b.dtype)]
        flip: Any = conjugate if trans == 2 and is_complex(b) else lambda x: x
        return wrap(flip(solve(_ByLU(call), flip(b), *params, transposed=bool(trans))))

    packed, b = floating(given, call.b)
    return each_matrix(one, [packed, on_cpu(pivots), b], [2, 1, axes_of(b)])
