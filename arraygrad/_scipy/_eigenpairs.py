"""The derivative of some eigenpairs of ``a @ v == w * m @ v``, for Hermitian operators of any form.

Within the span of the known vectors it is the usual sum over gaps. The rest comes from a linear
system on the complement, so that no other eigenvector is needed and nothing is made dense.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.linalg

from arraygrad._autograd.forward import push_forward
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Slopes, Value, is_complex
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops import elementwise
from arraygrad._ops.elementwise import conjugate, where
from arraygrad._ops.fitting import cast, zeros_like
from arraygrad._ops.guarded import scale
from arraygrad._ops.joining import concat
from arraygrad._ops.linalg.algebra import (
    adjoint,
    as_row,
    column_sums,
    diagonal_of,
    differs,
    epsilon,
    on_diagonal,
    premultiply,
    rows,
)
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.linalg.ties import (
    REPEATED,
    DegenerateSpectrumWarning,
    Gaps,
    divide_unless,
    report_repeats,
    resolution,
)
from arraygrad._ops.squares import is_tracked_twice
from arraygrad._scipy._operators import Operator
from arraygrad._transforms.flat import filled, likes
from arraygrad._transforms.solving.attached import Derivative, Values, attach, pulled
from arraygrad._transforms.solving.systems import Solver, System, solve

_REPEATED = REPEATED.format("eigenvalues")


class Pencil:
    """Its values are those of `a`, and then those of `m`, which is the identity if None."""

    def __init__(self, a: Operator, m: Operator | None = None) -> None:
        self.a, self.m = a, m

    def apply(self, x: Value, values: Values) -> list[Value]:
        count = self.a.count
        products = (
            self.a.apply(x, *values[:count]),
            self.m.apply(x, *values[count:]) if self.m else None,
        )
        return [x if part is None else cast(part, x.dtype) for part in products]

    def on_host(self, arrays: Sequence[Any]) -> tuple[Any, Any]:
        count = self.a.count
        return self.a.on_host(*arrays[:count]), self.m and self.m.on_host(*arrays[count:])


def _dense_inverse(a: Any, m: Any, known: Any) -> Callable[[Any, Any], Any]:
    values, vectors = scipy.linalg.eigh(a, m)
    others = np.argsort(np.linalg.norm(known.conj().T @ vectors, axis=0))[: -known.shape[1]]
    values, vectors = values[others], vectors[:, others]
    return lambda shift, b: vectors @ ((vectors.conj().T @ b) / (values - shift))


def _sparse_inverse(a: Any, m: Any, size: float) -> Callable[[Any, Any], Any]:
    from scipy import sparse
    from scipy.sparse.linalg import splu

    m = sparse.eye_array(a.shape[0], dtype=a.dtype) if m is None else m
    # Just off the eigenvalue the matrix is regular, and refinement removes the difference.
    offset = size * np.finfo(a.dtype).eps ** 0.75
    latest: dict[Any, Any] = {}

    def inverse(shift: Any, b: Any) -> Any:
        if shift not in latest:
            latest.clear()
            latest[shift] = splu(sparse.csc_array(a - (shift + offset) * m, dtype=b.dtype))
        return latest[shift].solve(b)

    return inverse


def _iterative_inverse(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    from scipy.sparse.linalg import LinearOperator, lgmres, minres

    def inverse(shift: Any, b: Any) -> Any:
        operator = LinearOperator((len(b),) * 2, lambda x: apply(shift, x), dtype=b.dtype)
        method = lgmres if b.dtype.kind == "c" else minres
        return method(operator, b, rtol=np.finfo(b.dtype).eps ** 0.7)[0]

    return inverse


class _Complement(System):
    """For each pair, ``a - w * m`` bordered by ``m @ v``. Its parameters begin with `w` and `v`."""

    takes_columns = False

    def __init__(self, name: str, pencil: Pencil) -> None:
        self.name, self._pencil = name, pencil

    def apply(self, x: Value, *params: Value) -> Value:
        w, v, *values = params
        top, bottom = rows(x, None, v.shape[0]), rows(x, v.shape[0], None)
        (ax, mx), mv = self._pencil.apply(top, values), self._pencil.apply(v, values)[1]
        first = ax - mx * as_row(cast(w, x.dtype)) + matmul(mv, bottom)
        return concat(first, matmul(adjoint(mv), top), axis=0)

    def factor(self, *params: Any) -> Solver:
        w, v, *arrays = map(np.array, params)
        a, m = self._pencil.on_host(arrays)
        mv, eps = v if m is None else m @ v, np.finfo(v.dtype).eps
        probe = np.sin(np.arange(len(v)) ** 2.0).astype(v.dtype)
        norm = np.linalg.norm(a @ probe) / np.linalg.norm(probe) + np.finfo(v.dtype).tiny

        def outside(x: Any) -> Any:
            return x - v @ (mv.conj().T @ x)

        def apply(shift: Any, x: Any) -> Any:
            x = outside(x)
            return a @ x - shift * (x if m is None else m @ x)

        if all(isinstance(part, np.ndarray | None) for part in (a, m)):
            inverse = _dense_inverse(a, m, mv)
        elif all(
            part is None or (hasattr(part, "shape") and not callable(part)) for part in (a, m)
        ):
            inverse = _sparse_inverse(a, m, norm * np.linalg.norm(v) / np.linalg.norm(mv))
        else:
            inverse = _iterative_inverse(apply)

        def column(shift: Any, b: Any) -> Any:
            x, size = np.zeros_like(b), np.linalg.norm(b)
            for _ in range(6):
                left = b - apply(shift, x)
                left -= mv @ (v.conj().T @ left)
                if np.linalg.norm(left) <= eps**0.8 * size + 10 * eps * norm * np.linalg.norm(x):
                    return x if 1e3 * eps * norm * np.linalg.norm(x) <= size else x * np.nan
                x += outside(inverse(shift, left))
            return x * np.nan

        def solver(rhs: Any, transposed: bool) -> Any:
            b, c = np.split(rhs.conj() if transposed else rhs, [len(v)])
            with np.errstate(all="ignore"):
                x = np.stack([column(shift, part) for shift, part in zip(w, b.T)], axis=1)
            if np.isfinite(rhs).all() and not np.isfinite(x).all():
                self._report_cut(raises=transposed)
            whole = np.concatenate([x + v @ c, v.conj().T @ b - (w[:, None] - w) * c])
            return whole.conj() if transposed else whole

        return solver

    def _report_cut(self, *, raises: bool) -> None:
        message = (
            f"a derivative reached an eigenvector of {self.name} whose eigenvalue repeats among "
            "those that were not computed. Ask for all the pairs that share it."
        )
        if raises:
            raise NotDifferentiableError(message)
        # Forward mode cannot tell whether the vectors will be used, so their tangent is NaN.
        warnings.warn(message, DegenerateSpectrumWarning, stacklevel=2)


class _Eigenvalues(Derivative):
    """The arguments are the values and vectors themselves, which stay fixed, and the pencil's."""

    def __init__(self, name: str, pencil: Pencil) -> None:
        self.name, self._pencil = name, pencil

    def _quotients(self, w: Value, v: Value, values: Values) -> list[Value]:
        av, mv = self._pencil.apply(v, values)
        sums = column_sums(conjugate(v) * (av - mv * as_row(cast(w, v.dtype))))
        return [cast(sums, w.dtype)]

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        w, v, *values = args
        return push_forward(lambda *p: self._quotients(w, v, p), values, tangents[2:])[1]

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        (w, v, *values), moving = args, [k - 2 for k in wanted if k > 1]
        seed = [None if g[0] is None else as_row(g[0])]
        return [None, None, *pulled(lambda *p: self._quotients(w, v, p), values, seed, moving)]


class _Eigenpairs(Derivative):
    """`pivot` says what LAPACK makes real: the first of ``m @ v``, or the last of `v`."""

    def __init__(self, name: str, pencil: Pencil, pivot: int | None) -> None:
        self.name, self._pencil, self._pivot = name, pencil, pivot

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        w, v = out
        size, count = v.shape
        (_, mv), slopes = push_forward(lambda *p: self._pencil.apply(v, p), args, tangents)
        dav, dmv = filled(slopes, likes([v, v]))
        drive = dav - scale(dmv, as_row(cast(w, v.dtype)))
        inner, stretch = premultiply(adjoint(v), drive), premultiply(adjoint(v), dmv) * -0.5
        gaps = Gaps(w, resolution(w))
        turn = gaps.divide(inner) + where(gaps.ties | on_diagonal(count, w), stretch, 0.0)
        dv = premultiply(v, turn)
        if count < size:
            rhs = concat(-drive, zeros_like(inner), axis=0)
            system = _Complement(self.name, self._pencil)
            dv = dv + rows(solve(system, rhs, w, v, *args, is_slope=True), None, size)
        if is_complex(v) and self._pivot is not None:
            dv = dv - scale(self._phase_drift(v, dv, mv, dmv, args), v)
        return diagonal_of(inner), report_repeats(dv, gaps.ties & differs(inner), message=_REPEATED)

    def _phase_drift(self, v: Value, dv: Value, mv: Value, dmv: Value, args: Values) -> Value:
        if self._pivot == 0:
            v, dv = mv, dmv + self._pencil.apply(dv, args)[1]
        start, stop = (0, 1) if self._pivot == 0 else (-1, None)
        pivots, sizes = rows(v, start, stop), elementwise.abs(v)
        is_tiny = rows(sizes, start, stop) < column_sums(sizes) * epsilon(v) ** 0.5
        return 1j * elementwise.imag(divide_unless(is_tiny, rows(dv, start, stop), pivots))

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        if g[1] is None:
            moving = [k + 2 for k in wanted]
            return _Eigenvalues(self.name, self._pencil).pull(out, [*out, *args], g, moving)[2:]
        reached = Gaps(out[0], resolution(out[0])).reached(g[0], g[1])
        return super().pull(
            out, args, [g[0], report_repeats(g[1], reached, message=_REPEATED)], wanted
        )


def eigenpairs(
    name: str,
    pencil: Pencil,
    values: Values,
    w: Value,
    v: Value,
    *,
    needs_vectors: bool,
    pivot: int | None = None,
) -> list[Value]:
    """`w` and `v`, with their derivatives in the `values` of the pencil."""
    if not w.size:
        return [w, v]
    if needs_vectors or current_trace() is not None or any(map(is_tracked_twice, values)):
        return attach(_Eigenpairs(name, pencil, pivot), [w, v], values)
    return [*attach(_Eigenvalues(name, pencil), [w], [w, v, *values]), v]
