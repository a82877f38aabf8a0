"""Solving with a dense matrix, and inverting one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from arraygrad._array.array import wrap
from arraygrad._array.operands import array_operand
from arraygrad._core.value import Slopes, Value, is_complex
from arraygrad._linalg import norms, solving
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.elementwise import conjugate, where
from arraygrad._ops.linalg import determinant, lu, triangular
from arraygrad._ops.linalg.algebra import (
    adjoint,
    epsilon,
    hermitian_from_lower,
    lower_half,
    on_diagonal,
    postmultiply,
    real_part,
    triangle,
)
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.linalg.svd import svdvals
from arraygrad._ops.shapes import constant, reshaped, transposed
from arraygrad._scipy._solving import Call, derived, each_matrix, floating, on_cpu, solver
from arraygrad._transforms.solving.attached import Equivalent, OfPrimitive, Values
from arraygrad._transforms.solving.host import on_host
from arraygrad._transforms.solving.systems import Solver, System, solve

_POSITIVE = ("pos", "positive definite")


class CheckedSystem(System):
    """A system of a call that may ask for its input to be checked, as SciPy's do by default."""

    def __init__(self, call: Call) -> None:
        self.name, self._checks = call.name, getattr(call, "check_finite", True)

    def checked(self, params: Values) -> Values:
        return params

    def run(self, b: Value, params: Values, transposed: bool, is_slope: bool) -> Value:
        for value in (b, *self.checked(params)) if self._checks and not is_slope else ():
            np.asarray_chkfinite(on_host(value))
        return super().run(b, params, transposed, is_slope)


class _Dense(CheckedSystem):
    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._is_positive = call.assume_a in _POSITIVE

    def apply(self, x: Value, *params: Value) -> Value:
        return matmul(params[0], x)

    def pull(self, y: Value, x: Value, params: Values, wanted: Sequence[int]) -> Slopes:
        return [postmultiply(y, transposed(x))]

    def factor(self, *params: Any) -> Solver:
        (a,) = params
        # LAPACK gets the transpose, which is in its own order already.
        names = ("potrf", "pocon", "potrs") if self._is_positive else ("getrf", "gecon", "getrs")
        factorise, estimate, substitute, norm = linalg.get_lapack_funcs((*names, "lange"), (a,))
        *factors, info = factorise(a.T)
        if info or not estimate(factors[0], norm("1", a.T))[0] > np.finfo(a.dtype).eps:
            kind = "pos" if self._is_positive else "gen"
            linalg.solve(a, a[0], assume_a=kind, check_finite=False)  # It raises or warns.
            if info:
                raise linalg.LinAlgError("A singular matrix detected")
        if not self._is_positive:
            return lambda b, transposed: substitute(*factors, b, trans=not transposed)[0]
        return lambda b, transposed: (
            substitute(*factors, b)[0] if transposed else substitute(*factors, b.conj())[0].conj()
        )


def hermitian(a: Value, lower: Any) -> Value:
    """The matrix that LAPACK makes of one triangle."""
    return hermitian_from_lower(a if lower else adjoint(a))


def _as_assumed(a: Value, assumption: str | None, lower: Any) -> Value:
    """The matrix that SciPy sees, which ignores whatever does not fit its assumption."""
    if assumption in (*_POSITIVE, "her", "hermitian"):
        return hermitian(a, lower)
    if assumption in ("sym", "symmetric"):
        half = lower_half(a if lower else transposed(a))
        return half + transposed(half)
    if assumption in ("upper triangular", "lower triangular"):
        return triangle(a, lower=assumption == "lower triangular")
    if assumption in ("diagonal", "tridiagonal"):
        positions = np.arange(a.shape[-1])
        band = abs(positions[:, None] - positions) <= (assumption == "tridiagonal")
        return where(constant(band, a), a, 0.0)
    if assumption not in (None, "gen", "general", "banded"):
        raise ValueError(f"{assumption} is not a recognized matrix structure")
    return a


def is_square(a: Value) -> bool:
    return a.ndim >= 2 and a.shape[-1] == a.shape[-2]


def axes_of(b: Value) -> int:
    """A right side is one vector, or a stack of matrices."""
    return min(b.ndim, 2)


@solver(linalg.solve)
def _solve(call: Call) -> Any:
    a, b = floating(call.a, call.b)
    a, b = at_least_2d(a), reshaped(b, b.shape or (1,))
    if a.shape == (1, 1) and b.shape[-axes_of(b)] != 1:
        return wrap(b * reshaped(lu.inv(a), ()))
    is_regular = is_square(a) and b.shape[-axes_of(b)] == a.shape[-1] and a.size and b.size
    if not is_regular or (call.transposed and is_complex(a)):
        return call.let_scipy_object(a=a, b=b)
    a = _as_assumed(a, call.assume_a, call.lower)
    if a.ndim > 2 or b.ndim > 2:
        return solving.solve(transposed(a) if call.transposed else a, b)
    return wrap(solve(_Dense(call), b, a, transposed=bool(call.transposed)))


@solver(linalg.inv)
def _inv(call: Call) -> Any:
    (a,) = floating(call.a)
    result = call.result(a=a)
    return derived(OfPrimitive(lu.inv), [result], [_as_assumed(a, call.assume_a, call.lower)])[0]


@solver(linalg.det)
def _det(call: Call) -> Any:
    (a,) = floating(call.a)
    derivative = Equivalent(call.name, lambda a: [determinant.det(a)])
    return derived(derivative, [call.result(a=a)], [a])[0]


@solver(linalg.norm)
def _norm(call: Call) -> Any:
    a, options = on_cpu(call.a), {"ord": call.ord, "axis": call.axis, "keepdims": call.keepdims}
    derivative = Equivalent(call.name, lambda a: [array_operand(norms.norm(a, **options))])
    return derived(derivative, [call.result(a=a)], [a])[0]


@solver(linalg.solve_triangular)
def _solve_triangular(call: Call) -> Any:
    trans, lower, is_unit = call.trans, bool(call.lower), call.unit_diagonal

    def equivalent(a: Value, b: Value) -> list[Value]:
        a = where(on_diagonal(a.shape[0], a), 1.0, a) if is_unit else a
        is_plain = trans in (0, "N")
        a = a if is_plain else transposed(a) if trans in (1, "T") else adjoint(a)
        columns = reshaped(b, (b.shape[0], b.size // b.shape[0]))
        return [triangular.solve_triangular(a, columns, lower=lower == is_plain, guarded=False)]

    def one(a: Value, b: Value) -> Any:
        x = call.result(a=a, b=b)
        return derived(Equivalent(call.name, equivalent), [x], [a, b])[0] if b.size else x

    a, b = floating(call.a, call.b)
    return each_matrix(one, [a, b], [2, axes_of(b)])


def _pseudo_inverse(a: Value, rtol: Value | None, atol: Value | None = None) -> Value:
    if atol is not None:
        largest = reductions.max(svdvals(a), axes=(0,), keepdims=False)
        rtol = atol / largest + (max(a.shape) * epsilon(a) if rtol is None else rtol)
    return array_operand(solving.pinv(a, rtol=rtol))


def _tolerances(*given: Any) -> tuple[list[Value], Any]:
    """The values of those that are not None, and the function that puts None back among such."""
    flags = [x is not None for x in given]

    def restore(values: Sequence[Value]) -> list[Value | None]:
        remaining = iter(values)
        return [next(remaining) if flag else None for flag in flags]

    return [floating(x)[0] for x in given if x is not None], restore


@solver(linalg.pinv, linalg.pinvh)
def _pinv(call: Call) -> Any:
    tolerances, restore = _tolerances(call.rtol, call.atol)
    derivative = Equivalent(call.name, lambda a, *rest: [_pseudo_inverse(a, *restore(rest))])

    def one(a: Value) -> Any:
        inverse, rank = call.result(a=a, return_rank=True)
        seen = hermitian(a, call.lower) if hasattr(call, "lower") else a
        (inverse,) = derived(derivative, [inverse], [seen, *tolerances])
        return (inverse, rank) if call.return_rank else inverse

    return each_matrix(one, floating(call.a))


@solver(linalg.lstsq)
def _lstsq(call: Call) -> Any:
    tolerances, restore = _tolerances(call.cond)

    def one(a: Value, b: Value) -> Any:
        x, misfit, rank, s = call.result(a=a, b=b, varies=a.shape[0] > a.shape[1])
        has_misfit = bool(misfit.size)

        def equivalent(a: Value, b: Value, *rest: Value) -> list[Value]:
            b = reshaped(b, (b.shape[0], b.size // b.shape[0]))
            x = matmul(_pseudo_inverse(a, *restore(rest)), b)
            if not has_misfit:
                return [x]
            errors = matmul(a, x) - b
            squares = real_part(elementwise.multiply(errors, conjugate(errors)))
            return [x, reductions.sum(squares, axes=(0,), keepdims=False)]

        if a.size and b.size:
            found = [x, misfit][: 1 + has_misfit]
            x, misfit = [
                *derived(Equivalent(call.name, equivalent), found, [a, b, *tolerances]),
                misfit,
            ][:2]
            s = s if s is None else derived(OfPrimitive(svdvals), [s], [a])[0]
        return x, misfit, rank, s

    a, b = floating(call.a, call.b)
    return each_matrix(one, [a, b], [2, axes_of(b)])


def at_least_2d(x: Value) -> Value:
    return reshaped(x, (1,) * (2 - x.ndim) + x.shape)
