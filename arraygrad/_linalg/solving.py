"""Linear systems, inverses and rank."""

# mypy: no-implicit-reexport
from typing import Literal

from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.conditions import fallible
from arraygrad._array.operands import as_dtype, common_device, operand
from arraygrad._core.value import (
    Tracer,
    Value,
    device_of,
    is_pending,
    real_dtype,
    stop_gradient,
    to_host,
)
from arraygrad._linalg._arguments import System, matrices, square_matrices
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.elementwise import conjugate, where
from arraygrad._ops.fitting import cast, expand, full
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.linalg import factored, lu, triangular
from arraygrad._ops.linalg import pinv as pseudo
from arraygrad._ops.linalg.algebra import adjoint, as_column, epsilon, on_diagonal, real_part
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.linalg.svd import svdvals
from arraygrad._ops.linalg.systems import solve_side_by_side
from arraygrad._ops.shapes import index_dtype, transposed


def inv(x: ArrayLike, /) -> Array:
    """The inverse of each matrix.

    >>> xp.linalg.inv(xp.asarray([[4.0]]))
    Array([[0.25]], dtype=float64)
    """
    return wrap(fallible(lu.inv(square_matrices(x))))


def solve(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The solution of ``x1 @ x == x2``. `x2` is one vector, or a stack of matrices.

    >>> xp.linalg.solve(xp.asarray([[4.0]]), xp.asarray([2.0]))
    Array([0.5], dtype=float64)
    """
    system = System(x1, x2)
    return wrap(system.shaped(fallible(solve_side_by_side(factored.solve, system.a, system.b))))


def _substitute(a: Value, b: Value, *, lower: bool) -> Value:
    return solve_side_by_side(triangular.solve_triangular, a, b, lower=lower, guarded=False)


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The solution of ``a @ x == b``, reading only the upper or `lower` triangle of `a`.

    As in SciPy, `trans` solves with the transpose (1 or "T") or the conjugate transpose (2 or "C"),
    and `unit_diagonal` takes the diagonal to be ones. `overwrite_b` and `check_finite` are accepted
    and have no effect: `b` is never changed, and NaN propagates.

    >>> xp.linalg.solve_triangular(xp.asarray([[2.0, 1.0], [0.0, 1.0]]), xp.asarray([4.0, 2.0]))
    Array([1., 2.], dtype=float64)
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    system = System(a, b)
    matrix, lower = system.a, bool(lower)
    if unit_diagonal:
        matrix = where(on_diagonal(matrix.shape[-1], matrix), 1.0, matrix)
    if trans not in (0, "N"):
        matrix, lower = transposed(matrix) if trans in (1, "T") else adjoint(matrix), not lower
    solution = _substitute(matrix, system.b, lower=lower)
    return wrap(system.shaped(solution))


def cho_solve(
    c_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The solution of ``a @ x == b``, given a Cholesky factor of `a` and whether it is the lower.

    The arguments are SciPy's; `overwrite_b` and `check_finite` have no effect.

    >>> factor = xp.linalg.cholesky(xp.asarray([[4.0, 0.0], [0.0, 16.0]]))
    >>> xp.linalg.cho_solve((factor, True), xp.asarray([2.0, 4.0]))
    Array([0.5 , 0.25], dtype=float64)
    """
    if not isinstance(c_and_lower, tuple | list) or len(c_and_lower) != 2:
        raise TypeError(
            "cho_solve takes the pair (factor, lower), such as (xp.linalg.cholesky(a), True)"
        )
    system = System(c_and_lower[0], b)
    factor = system.a if c_and_lower[1] else adjoint(system.a)
    half = _substitute(factor, system.b, lower=True)
    solution = _substitute(adjoint(factor), half, lower=False)
    return wrap(system.shaped(solution))


def _cutoff(a: Value, rtol: ArrayLike | None) -> Value:
    """The relative size below which singular values count as zero, for each matrix."""
    values = [a, max(a.shape[-2:]) * epsilon(a) if rtol is None else operand(rtol)]
    device = common_device([a, rtol], values)
    cutoff = stop_gradient(as_dtype(values[1], real_dtype(a.dtype), device))
    batch = a.shape[:-2]
    if cutoff.ndim > len(batch) or any(
        size not in (1, other) for size, other in zip(cutoff.shape[::-1], batch[::-1])
    ):
        raise ValueError(
            f"a tolerance of shape {cutoff.shape} does not broadcast to the stack's shape {batch}"
        )
    return expand(cutoff, batch)


def _pseudo_inverse(a: Value, rtol: ArrayLike | None) -> Value:
    if a.shape[-2] < a.shape[-1]:
        return transposed(_pseudo_inverse(transposed(a), rtol))
    return pseudo.pinv(a, _cutoff(a, rtol), truncates=rtol is not None and a.size > 0)


def _rank(s: Value, cutoff: Value) -> Value:
    s, axis = stop_gradient(s), s.ndim - 1
    kept = s > as_column(cutoff) * take_slice(s, axis, slice(1))
    return reductions.sum(cast(kept, index_dtype(device_of(s))), axes=(axis,), keepdims=False)


def pinv(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Array:
    """The pseudo-inverse of each matrix.

    Singular values up to `rtol` times the largest count as zero; by default `rtol` is the longer
    side times the dtype's epsilon. Derivatives hold the number of the others constant.

    >>> xp.linalg.pinv(xp.asarray([[2.0, 0.0]]))
    Array([[0.5],
           [0. ]], dtype=float64)
    """
    return wrap(_pseudo_inverse(matrices(x), rtol))


def matrix_rank(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Array:
    """For each matrix, how many singular values exceed `rtol` times the largest. See `pinv`.

    >>> xp.linalg.matrix_rank(xp.ones((3, 3)))
    Array(1, dtype=int64)
    """
    a = stop_gradient(matrices(x))
    return wrap(_rank(svdvals(a), _cutoff(a, rtol)))


def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None
) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that minimises the norm of ``a @ x - b``, as in NumPy.

    Returns `x`, the sum of squared residuals for each column of `b`, the rank of `a` and its
    singular values. The residuals are empty unless `a` is tall and of full rank. Under `jit` and
    `vmap`, and for a stack, a shape cannot depend on the rank, so every tall `a` has residuals.

    >>> x, residuals, rank, s = xp.linalg.lstsq(xp.ones((2, 1)), xp.asarray([1.0, 3.0]))
    >>> round(x.item(), 12), round(residuals.item(), 12), int(rank)
    (2.0, 2.0, 1)
    """
    system = System(a, b, square=False)
    matrix, (m, n) = system.a, system.a.shape[-2:]
    cutoff = None
    if rcond is not None:  # A negative one stands for the machine's precision.
        given = _cutoff(matrix, rcond)
        cutoff = wrap(where(given < 0, epsilon(matrix) / 2, given))
    x = matmul(_pseudo_inverse(matrix, cutoff), system.b)
    s = svdvals(matrix)
    rank = _rank(s, _cutoff(matrix, cutoff))
    known = matrix.ndim == 2 and not (isinstance(rank, Tracer) or is_pending(rank))
    if m <= n or (known and to_host(rank, "the shape of the residuals") < n):
        residuals = full((*x.shape[:-2], 0), 0, s.dtype, device_of(s))
    else:
        errors = matmul(matrix, x) - system.b
        squares = real_part(elementwise.multiply(errors, conjugate(errors)))
        residuals = reductions.sum(squares, axes=(x.ndim - 2,), keepdims=False)
    return wrap(system.shaped(x)), wrap(residuals), wrap(rank), wrap(s)


class SolvingFunctions:
    cho_solve = staticmethod(cho_solve)
    inv = staticmethod(inv)
    lstsq = staticmethod(lstsq)
    matrix_rank = staticmethod(matrix_rank)
    pinv = staticmethod(pinv)
    solve = staticmethod(solve)
    solve_triangular = staticmethod(solve_triangular)
