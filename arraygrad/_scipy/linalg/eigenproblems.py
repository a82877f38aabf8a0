"""Eigenvalues and eigenvectors: general, Hermitian, generalised, banded and tridiagonal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from arraygrad._array.array import wrap
from arraygrad._core.value import Slopes, Value, is_complex
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fitting import cast
from arraygrad._ops.joining import concat
from arraygrad._ops.linalg import eigen, lu
from arraygrad._ops.linalg.algebra import adjoint
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.shapes import transposed
from arraygrad._ops.squares import is_tracked_twice
from arraygrad._scipy._eigenpairs import Pencil, eigenpairs
from arraygrad._scipy._operators import Dense, Sparse
from arraygrad._scipy._solving import Call, each_matrix, floating, on_cpu, solver
from arraygrad._scipy.linalg.banded import hermitian_bands
from arraygrad._scipy.linalg.dense import hermitian
from arraygrad._transforms.solving.attached import Derivative, OfPrimitive, Values, attach
from arraygrad._transforms.solving.host import host_arrays


def _matrices(call: Call) -> list[Value]:
    return floating(call.a) if call.b is None else floating(call.a, call.b)


def _delivered(w: Value, v: Value, needs_vectors: bool) -> Any:
    return (wrap(w), wrap(v)) if needs_vectors else wrap(w)


@solver(linalg.eigh, linalg.eigvalsh)
def _eigh(call: Call) -> Any:
    needs_vectors = not getattr(call, "eigvals_only", True)
    call = call.instead(linalg.eigh)

    def one(a: Value, b: Value | None = None) -> Any:
        varies = call.subset_by_value is not None
        w, v = map(on_cpu, call.result(a=a, b=b, eigvals_only=False, varies=varies))
        is_plain = b is None and v.shape == a.shape and (call.lower or not is_complex(a))
        if is_plain and needs_vectors and a.size:
            seen = a if call.lower else transposed(a)
            return tuple(map(wrap, attach(OfPrimitive(eigen.eigh), [w, v], [seen])))
        values = [hermitian(part, call.lower) for part in (a, b) if part is not None]
        if b is not None and call.type != 1:
            if is_complex(a) and needs_vectors:
                call.refuse(f"for complex eigenvectors of type={call.type}", "Use type=1.")
            a, b = values
            values = [matmul(matmul(b, a), b), b] if call.type == 2 else [a, lu.inv(b)]
        pencil, pivot = Pencil(*(Dense(a.shape) for _ in values)), 0 if call.lower else -1
        w, v = eigenpairs(call.name, pencil, values, w, v, needs_vectors=needs_vectors, pivot=pivot)
        return _delivered(w, v, needs_vectors)

    return each_matrix(one, _matrices(call))


@solver(linalg.eigh_tridiagonal, linalg.eigvalsh_tridiagonal)
def _tridiagonal(call: Call) -> Any:
    needs_vectors = not getattr(call, "eigvals_only", True)
    call = call.instead(linalg.eigh_tridiagonal)
    driver = "auto" if call.lapack_driver == "sterf" else call.lapack_driver  # It has no vectors.

    def one(d: Value, e: Value) -> Any:
        varies = call.select in ("v", "value", 1)
        found = call.result(d=d, e=e, eigvals_only=False, lapack_driver=driver, varies=varies)
        places = np.arange(d.size)
        rows, cols = np.r_[places, places[1:], places[:-1]], np.r_[places, places[:-1], places[1:]]
        pencil, values = Pencil(Sparse(rows, cols, (d.size, d.size))), [concat(d, e, e, axis=0)]
        w, v = eigenpairs(
            call.name, pencil, values, *map(on_cpu, found), needs_vectors=needs_vectors
        )
        return _delivered(w, v, needs_vectors)

    return each_matrix(one, floating(call.d, call.e), [1, 1])


class _FreePhase(Derivative):
    """The identity, for complex vectors whose phase follows no rule. Nothing may depend on it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        return tangents

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        def check(v: Any, g: Any) -> list[Any]:
            turns = np.abs(np.sum(v * g, axis=0).imag) * np.iscomplex(v).any(axis=0)
            if (turns > np.finfo(v.dtype).eps ** 0.4 * np.abs(v * g).sum(axis=0)).any():
                raise NotDifferentiableError(
                    f"a derivative depends on the phase of a complex eigenvector of {self.name}, "
                    "which is arbitrary. Divide the vector by one of its components first."
                )
            return [1]

        assert g[0] is not None
        like = [np.ones((), g[0].dtype)]
        return [g[0] * host_arrays(self.name, check, [out[0], g[0]], like)[0]]


def with_free_phase(name: str, v: Value) -> Value:
    # The terms of a second derivative may each depend on the phase, though their sum does not.
    is_checked = is_complex(v) and not is_tracked_twice(v)
    return attach(_FreePhase(name), [v], [v])[0] if is_checked else v


@solver(linalg.eig_banded, linalg.eigvals_banded)
def _banded(call: Call) -> Any:
    needs_vectors = not getattr(call, "eigvals_only", True)
    call = call.instead(linalg.eig_banded)

    def one(ab: Value) -> Any:
        found = call.result(a_band=ab, eigvals_only=False, varies=call.select in ("v", "value", 1))
        operator, entries = hermitian_bands(ab, call.lower)
        w, v = eigenpairs(
            call.name, Pencil(operator), [entries], *map(on_cpu, found), needs_vectors=needs_vectors
        )
        return _delivered(w, with_free_phase(call.name, v), needs_vectors)

    return each_matrix(one, floating(call.a_band))


@solver(linalg.eig, linalg.eigvals)
def _eig(call: Call) -> Any:
    left, right = getattr(call, "left", False), getattr(call, "right", False)
    call = call.instead(linalg.eig)
    if call.homogeneous_eigvals:
        call.refuse("with homogeneous_eigvals=True", "Leave that option out.")

    def with_derivative(w: Value, v: Value, matrix: Value) -> tuple[Value, Value]:
        w, moved = attach(OfPrimitive(eigen.eig), [w, cast(v, w.dtype)], [matrix])
        moved = cast(moved, v.dtype)
        return w, moved if call.b is None else with_free_phase(call.name, moved)

    def one(a: Value, b: Value | None = None) -> Any:
        # Vectors are real where all eigenvalues are, which matters only if they are returned.
        varies = bool(left or right)
        then = None if varies else lambda pair: [part.astype(pair[0].dtype) for part in pair]
        found = call.result(a=a, b=b, left=left, right=True, varies=varies, then=then)
        w, *vectors = map(on_cpu, found)
        inverse = None if b is None else lu.inv(b, tolerant=True)
        values, vr = with_derivative(w, vectors[-1], a if inverse is None else matmul(inverse, a))
        results = [values, vr] if right else [values]
        if left:
            matrix = adjoint(a if inverse is None else matmul(a, inverse))
            results.insert(1, with_derivative(conjugate(w), vectors[0], matrix)[1])
        return tuple(map(wrap, results)) if len(results) > 1 else wrap(values)

    return each_matrix(one, _matrices(call))
