"""One factorisation for `solve`, `slogdet` and `inv` of the same large matrix.

A likelihood and its gradient call them four times, and NumPy factorises anew each time. NumPy has
no function for the factors, so these come from the LAPACK in its wheels. With any other build of
NumPy, and for any other matrix, NumPy's own functions run. A covariance matrix gets Cholesky's
factors, which take half the work of LU's.
"""

import ctypes
import functools
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np

from arraygrad._core import spares
from arraygrad._devices.numpy_backend import memory_owner

#: Below, the factors are cheap. Above, keeping them and the matrix takes too much memory.
_ORDERS = range(128, 4097)
_BLOCK = 64


class _Factors(NamedTuple):
    matrix: Any
    packed: Any
    #: None for a Cholesky factor.
    pivots: Any
    #: The factors are dropped with the memory that the matrix came in.
    anchor: Any


#: The latest factors of each thread.
_latest: dict[int, _Factors] = {}


def forget() -> None:
    _latest.pop(threading.get_ident(), None)


@functools.cache
def _lapack() -> dict[str, Any] | None:
    try:
        library = ctypes.CDLL(np.linalg._umath_linalg.__file__)
        names = "getrf", "getrs", "getri", "potrf", "potrs", "potri", "trtrs"
        return {name: library[f"scipy_d{name}_64_"] for name in names}
    except (AttributeError, OSError):
        return None


def _call(name: str, *args: Any) -> int:
    """Call LAPACK with arrays, integers and flags, and return its ``info``."""
    info = np.zeros(1, np.int64)
    arrays = [np.array([a], np.int64) if type(a) is int else a for a in (*args, info)]
    pointers = [a if type(a) is bytes else a.ctypes.data_as(ctypes.c_void_p) for a in arrays]
    lengths = [ctypes.c_size_t(1) for a in args if type(a) is bytes]
    (_lapack() or {})[name](*pointers, *lengths)
    return int(info[0])


def _cholesky(matrix: Any) -> Any:
    """The lower factor, or None unless `matrix` is symmetric and clearly positive definite."""
    if not (np.array_equal(matrix[0], matrix[:, 0]) and np.array_equal(matrix, matrix.T)):
        return None
    lower = spares.copy(matrix.T, "F")
    if _call("potrf", b"L", len(matrix), lower, len(matrix)):
        return None
    # Where a pivot is nearly all rounding error, LU decides what is singular, as in NumPy.
    return lower if (lower.diagonal() > 1e-6 * np.sqrt(matrix.diagonal())).all() else None


def _factors(a: Any) -> tuple[_Factors, bool] | None:
    """The factors of a regular `a`, or of its transpose if the flag is set."""
    if a.ndim != 2 or a.dtype != np.float64 or len(a) not in _ORDERS or _lapack() is None:
        return None
    flipped = a.flags.f_contiguous
    matrix, thread = a.T if flipped else a, threading.get_ident()
    known = _latest.get(thread)
    if known is None or not np.array_equal(known.matrix, matrix):
        forget()
        packed, pivots = _cholesky(matrix), None
        if packed is None:
            packed, pivots = spares.copy(matrix, "F"), np.empty(len(a), np.int64)
            if _call("getrf", len(a), len(a), packed, len(a), pivots):
                return None
        anchor = weakref.ref(memory_owner(a), lambda _: _latest.pop(thread, None))
        known = _latest[thread] = _Factors(spares.copy(matrix), packed, pivots, anchor)
    return known, flipped


def solve(a: Any, b: Any) -> Any:
    if not b.size or b.dtype != a.dtype or (found := _factors(a)) is None:
        return np.linalg.solve(a, b)
    (_, packed, pivots, _), flipped = found
    x, order = np.array(b, order="F"), len(a)
    if pivots is None:
        _call("potrs", b"L", order, x.shape[1], packed, order, x, order)
    else:
        _call(
            "getrs", b"T" if flipped else b"N", order, x.shape[1], packed, order, pivots, x, order
        )
    return np.ascontiguousarray(x)


def solve_triangular(a: Any, b: Any, lower: bool) -> Any:
    """For one regular matrix in double precision; else None. NumPy has no such function."""
    if a.ndim != 2 or not a.dtype == b.dtype == np.float64 or not b.size or _lapack() is None:
        return None
    flipped = not a.flags.f_contiguous
    matrix, x = np.asfortranarray(a.T if flipped else a), np.array(b, order="F")
    flags = b"L" if lower != flipped else b"U", b"T" if flipped else b"N", b"N"
    _call("trtrs", *flags, len(a), x.shape[1], matrix, len(a), x, len(a))
    return np.ascontiguousarray(x)


def slogdet(a: Any) -> tuple[Any, Any]:
    found = _factors(a)
    if found is None or not np.isfinite(diagonal := found[0].packed.diagonal()).all():
        return tuple(np.linalg.slogdet(a))
    logarithm = np.log(np.abs(diagonal)).sum()
    if found[0].pivots is None:
        return np.float64(1), 2 * logarithm
    swaps = np.count_nonzero(found[0].pivots != np.arange(1, len(a) + 1))
    return np.sign(diagonal).prod() * (-1) ** swaps, logarithm


def inv(a: Any) -> Any:
    """The inverse, in whichever order LAPACK leaves it, for rules that transpose it anyway."""
    if (found := _factors(a)) is None:
        return np.linalg.inv(a)
    (_, packed, pivots, _), flipped = found
    inverse, order = spares.copy(packed, "F"), len(a)
    if pivots is None:
        _call("potri", b"L", order, inverse, order)
        for start in range(0, order, _BLOCK):  # The upper triangle, in pieces that fit the cache.
            rows = slice(start, start + _BLOCK)
            inverse[:start, rows] = inverse[rows, :start].T
            inverse[rows, rows] = np.tril(inverse[rows, rows]) + np.tril(inverse[rows, rows], -1).T
        return inverse
    work = np.empty(64 * order)
    _call("getri", order, inverse, order, pivots, work, len(work))
    return inverse.T if flipped else inverse
