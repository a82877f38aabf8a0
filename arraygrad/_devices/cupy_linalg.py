"""Factorisations through cuSOLVER and cuBLAS, which raise as NumPy's do and wait only for that."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import cupy
import cupyx
import numpy as np
from array_api_compat import cupy as compat

from arraygrad._devices.checks import checks_enabled
from arraygrad._devices.cupy_reports import flag_true, report_for

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}


def has_failed(failures: Any) -> bool:
    report = report_for(failures.data.device_id)
    flag_true(failures, report.flag)
    return report.has_failed()


def _checked(factorise: Callable[..., Any]) -> Callable[..., Any]:
    """CuPy ignores the status of a factorisation unless it is told to wait for it."""

    @functools.wraps(factorise)
    def checked(*args: Any, **options: Any) -> Any:
        with cupyx.errstate(linalg="ignore"):
            result = factorise(*args, **options)
        if checks_enabled() and result.size and has_failed(~cupy.isfinite(result)):
            with cupyx.errstate(linalg="raise"):  # NaN that was there before is no failure.
                factorise(*args, **options)
        return result

    return checked


inv = _checked(cupy.linalg.inv)


@_checked
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    factor = compat.linalg.cholesky(a, upper=upper)
    # cuSOLVER stops at the first pivot that is not positive, and leaves plausible numbers.
    pivots = cupy.diagonal(factor, axis1=-2, axis2=-1).real
    return cupy.where(cupy.all(pivots > 0, axis=-1)[..., None, None], factor, np.nan)


@_checked
def solve(a: Any, b: Any, /) -> Any:
    if b.ndim > 1:  # CuPy does not broadcast the batch axes.
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (cupy.broadcast_to(m, (*batch, *m.shape[-2:])) for m in (a, b))
    return cupy.linalg.solve(a, b)


def solve_triangular(a: Any, b: Any, *, lower: bool) -> Any:
    from cupyx.scipy import linalg

    if a.ndim == 2 and a.flags.c_contiguous:  # Its transpose is in cuBLAS's order already.
        return linalg.solve_triangular(a.T, b, trans="T", lower=not lower)
    return linalg.solve_triangular(a, b, lower=lower)


def _cusolver(name: str, like: Any) -> Callable[..., Any]:
    from cupy_backends.cuda.libs import cusolver

    routine = getattr(cusolver, _PREFIXES[like.dtype.char] + name)
    return functools.partial(routine, cupy.cuda.device.get_cusolver_handle())


def lu_factor(a: Any) -> tuple[Any, Any]:
    """LAPACK's packed factors of one matrix, and its pivots. CuPy's own function waits."""
    order, packed = len(a), a.copy(order="F")
    matrix = order, order, packed.data.ptr, order
    work = cupy.empty(_cusolver("getrf_bufferSize", a)(*matrix), a.dtype)
    pivots, status = cupy.empty(order, np.int32), cupy.empty(1, np.int32)
    _cusolver("getrf", a)(*matrix, work.data.ptr, pivots.data.ptr, status.data.ptr)
    return packed, pivots


def lu_solve(packed: Any, pivots: Any, b: Any, *, transposed: bool) -> Any:
    packed, pivots = cupy.asfortranarray(packed), cupy.ascontiguousarray(pivots)
    order, x, status = len(packed), b.copy(order="F"), cupy.empty(1, np.int32)
    factors = packed.data.ptr, order, pivots.data.ptr
    solve = _cusolver("getrs", packed)
    solve(int(transposed), order, x.shape[1], *factors, x.data.ptr, order, status.data.ptr)
    return x
