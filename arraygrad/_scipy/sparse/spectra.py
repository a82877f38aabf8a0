"""Some eigenpairs or singular triplets of a large matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import linalg

from arraygrad._array.array import wrap
from arraygrad._follow.running import call_followed
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.joining import concat
from arraygrad._ops.linalg.algebra import adjoint, rows
from arraygrad._scipy._eigenpairs import Pencil, eigenpairs
from arraygrad._scipy._operators import Sparse
from arraygrad._scipy._solving import Call, floating, on_cpu, solver
from arraygrad._scipy.sparse.entries import entries_of
from arraygrad._scipy.sparse.operators import aid, for_scipy, operator_of


@solver(linalg.eigsh)
def _eigsh(call: Call) -> Any:
    if call.mode == "buckling":
        call.refuse("with mode='buckling'", "Swap the two matrices, and invert the eigenvalues.")
    parts = [operator_of(call, given) for given in (call.A, call.M) if given is not None]
    changes: dict[str, Any] = {name: for_scipy(*part) for name, part in zip("AM", parts)}
    changes |= {n: for_scipy(*aid(call, getattr(call, n), np.float32)) for n in ("Minv", "OPinv")}
    needs_vectors = bool(call.return_eigenvectors)
    w, v = map(on_cpu, call.result(return_eigenvectors=True, **changes))
    values = [value for part in parts for value in part[1]]
    pencil = Pencil(*(part[0] for part in parts))
    w, v = eigenpairs(call.name, pencil, values, w, v, needs_vectors=needs_vectors)
    if needs_vectors:
        return wrap(w), wrap(v)
    # Without vectors, SciPy has the values in another order.
    ranks = np.argsort(np.argsort(call.result(**changes)))
    return call_followed(np.sort, wrap(w))[ranks]


@solver(linalg.svds)
def _svds(call: Call) -> Any:
    """The triplets are eigenpairs of the matrix with `A` and its adjoint off the diagonal."""
    if hasattr(call.A, "matvec"):
        call.refuse("for a LinearOperator", "Use eigsh on the product with its adjoint.")
    entries, which = entries_of(call.A), call.return_singular_vectors
    (values,), (height, width) = floating(entries.values), entries.shape
    matrix = Sparse(entries.rows.copy(), entries.cols.copy(), entries.shape)
    found = call.result(A=for_scipy(matrix, [values]), return_singular_vectors=True)
    u, s, vh = map(on_cpu, found)
    places = np.r_[matrix.rows, matrix.cols + height], np.r_[matrix.cols + height, matrix.rows]
    s, both = eigenpairs(
        call.name,
        Pencil(Sparse(*places, (height + width,) * 2)),
        [concat(values, conjugate(values), axis=0)],
        s,
        concat(u, adjoint(vh), axis=0) * 0.5**0.5,
        needs_vectors=bool(which),
    )
    if not which:
        return wrap(s)
    u, vh = rows(both, None, height) * 2**0.5, adjoint(rows(both, height, None)) * 2**0.5
    is_dropped = which == "vh" and height > width, which == "u" and height <= width
    return None if is_dropped[0] else wrap(u), wrap(s), None if is_dropped[1] else wrap(vh)
