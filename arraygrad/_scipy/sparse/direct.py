"""Sparse systems that are solved by factorisation."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from arraygrad._array.array import wrap
from arraygrad._array.operands import array_operand
from arraygrad._core.value import Value, stop_gradient
from arraygrad._follow.reads import current_reads
from arraygrad._follow.table import replaces
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fitting import cast
from arraygrad._ops.joining import concat
from arraygrad._ops.shapes import reshaped
from arraygrad._scipy._operators import Sparse
from arraygrad._scipy._solving import Call, floating, on_cpu, solver
from arraygrad._scipy.sparse.entries import (
    Entries,
    as_data,
    built,
    class_of,
    entries_of,
    is_live,
)
from arraygrad._transforms.solving.attached import Refusal, attach
from arraygrad._transforms.solving.host import is_at_hand, on_host
from arraygrad._transforms.solving.systems import Solver, System, solve


class _Factored(System):
    """Its parameter is the values of `entries`, which are canonical.

    SuperLU works by columns, so a matrix that comes by rows is factorised as its transpose.
    """

    def __init__(self, name: str, entries: Entries, by_rows: bool, factorise: Any) -> None:
        self.name, self._by_rows, self._factorise = name, by_rows, factorise
        self._structure = entries.cols.astype(np.intc), entries.pointers().astype(np.intc)
        rows, cols = (c.copy() for c in (entries if by_rows else entries.T).coords)
        self._operator = Sparse(rows, cols, entries.shape)
        self.factors: Any = None

    def apply(self, x: Value, *params: Value) -> Value:
        return self._operator.apply(x, *params)

    def _matrix(self, values: Any) -> Any:
        matrix = sparse.csc_array((values, *self._structure), self._operator.shape, copy=True)
        matrix.has_canonical_format = True
        matrix.eliminate_zeros()
        return matrix

    def factor(self, *params: Any) -> Solver:
        factors, by_rows = self._factorise(self._matrix(params[0])), self._by_rows
        self.factors = factors
        return lambda b, transposed: factors.solve(b, "N" if transposed == by_rows else "T")


class _Lenient(_Factored):
    """For a singular matrix SciPy warns, and the solution is NaN."""

    def factor(self, *params: Any) -> Solver:
        try:
            return super().factor(*params)
        except RuntimeError:
            linalg.spsolve(self._matrix(params[0]), np.zeros(self._operator.shape[0]))
            return lambda b, transposed: np.full_like(b, np.nan)


def _square(given: Any, by_rows: bool) -> Entries:
    entries = entries_of(given)
    if len(entries.shape) != 2 or entries.shape[0] != entries.shape[1]:
        raise ValueError(f"matrix must be square (has shape {entries.shape})")
    return (entries if by_rows else entries.T).canonical()


def _require_match(shape: Any, b: Value) -> None:
    if b.ndim not in (1, 2) or b.shape[0] != shape[0]:
        raise ValueError(f"matrix - rhs dimension mismatch ({shape} - {b.shape})")


@solver(linalg.spsolve)
def _spsolve(call: Call) -> Any:
    by_rows, order = getattr(call.A, "format", None) == "csr", call.permc_spec
    entries, is_sparse = _square(call.A, by_rows), sparse.issparse(call.b)
    values, b = floating(entries.values, entries_of(call.b).dense() if is_sparse else call.b)
    _require_match(entries.shape, b)
    system = _Lenient(call.name, entries, by_rows, lambda a: linalg.splu(a, order))
    x = solve(system, b, values)
    if b.shape[1:] in ((), (1,)):
        return wrap(reshaped(x, b.shape[:1]))
    if not is_sparse:
        return wrap(x)
    return built(class_of("csr" if by_rows else "csc", call.A), entries_of(wrap(x)))


def _substituted(
    system: System, rhs: Any, trans: str, dtype: Any, size: int, *params: Value
) -> Any:
    b = on_cpu(rhs)
    if trans not in ("N", "T", "H"):
        raise ValueError("trans must be N, T, or H")
    if b.ndim not in (1, 2) or b.shape[0] != size:
        raise ValueError("b is of incompatible size")
    if dtype is not None and not np.can_cast(b.dtype, dtype):
        raise TypeError(f"Cannot cast array data from {b.dtype!r} to {dtype!r} by the rule 'safe'")
    flip: Any = conjugate if trans == "H" else lambda x: x
    b = b if dtype is None else cast(b, dtype)
    return wrap(flip(solve(system, flip(b), *params, transposed=trans != "N")))


class TrackedLU:
    """What ``splu`` gives for a matrix with tracked entries, in place of a `SuperLU`."""

    def __init__(self, system: _Factored, values: Value, shape: Any, *, is_exact: bool) -> None:
        self._system, self._values, self._is_exact = system, wrap(values, values), is_exact
        self.shape = shape

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        values = array_operand(self._values)
        # LinearOperator finds its dtype from a product with zeros.
        if not self._is_exact and (is_live(rhs) or np.any(rhs)):
            advice = "An incomplete factorisation serves as a preconditioner, the argument M."
            (values,) = attach(Refusal(self._system.name, advice), [values], [values])
        return _substituted(self._system, rhs, trans, values.dtype, self.shape[0], values)

    def __getattr__(self, name: str) -> Any:
        if name not in ("L", "U", "nnz", "perm_c", "perm_r"):
            raise AttributeError(f"'SuperLU' object has no attribute {name!r}")
        values = array_operand(self._values)
        self._system.solver(on_host(stop_gradient(values)))
        part = getattr(self._system.factors, name)
        if name in ("L", "U"):
            refusal = Refusal(f"the factor {name} of {self._system.name}", "Only solve has one.")
            part = part.copy()
            part.data = as_data(attach(refusal, [part.data], [values])[0])
        return part


@solver(linalg.splu, linalg.spilu)
def _splu(call: Call) -> Any:
    entries, function = _square(call.A, False), getattr(linalg, call.name.rpartition(".")[2])
    options = call.given_besides("A")
    system = _Factored(call.name, entries, False, lambda a: function(a, **options))
    (values,) = floating(entries.values)
    if is_at_hand([values]):  # A singular matrix is reported now.
        system.solver(on_host(stop_gradient(values)))
    return TrackedLU(system, values, entries.shape, is_exact=function is linalg.splu)


class _Constant(System):
    keeps_factors = False
    name = "scipy.sparse.linalg.SuperLU.solve"

    def __init__(self, factors: Any) -> None:
        self._factors = factors

    def factor(self, *params: Any) -> Solver:
        return lambda b, transposed: self._factors.solve(b, "T" if transposed else "N")


@replaces(linalg.SuperLU.solve)
def _solve_with_constants(method: Any, factors: Any, /, rhs: Any, trans: str = "N") -> Any:
    if (reads := current_reads()) is not None:
        reads.hand_over(factors)
    elif not is_live(rhs):
        return method(factors, rhs, trans)
    size = factors.shape[0]
    dtype = method(factors, np.zeros((size, 0), bool)).dtype
    return _substituted(_Constant(factors), rhs, trans, dtype, size)


class _Triangular(System):
    keeps_factors = False

    def __init__(self, name: str, operator: Sparse, lower: bool) -> None:
        self.name, self._operator, self._lower = name, operator, lower

    def apply(self, x: Value, *params: Value) -> Value:
        return self._operator.apply(x, *params)

    def factor(self, *params: Any) -> Solver:
        a, lower = self._operator.on_host(*params), self._lower
        return lambda b, transposed: linalg.spsolve_triangular(
            a.T if transposed else a, b, lower != transposed
        )


@solver(linalg.spsolve_triangular)
def _spsolve_triangular(call: Call) -> Any:
    entries, lower = _square(call.A, True), bool(call.lower)
    depths = (entries.rows - entries.cols) * (1 if lower else -1)
    entries = entries.only(np.flatnonzero(depths >= bool(call.unit_diagonal)))
    values, b = floating(entries.values, call.b)
    _require_match(entries.shape, b)
    rows, cols = entries.coords
    if call.unit_diagonal:
        steps = np.arange(b.shape[0])
        rows, cols = np.r_[rows, steps], np.r_[cols, steps]
        values = concat(values, np.ones(len(steps), values.dtype), axis=0)
    return wrap(solve(_Triangular(call.name, Sparse(rows, cols, entries.shape), lower), b, values))
