"""Calling the back ends' own factorisations, so that all of them behave as NumPy's do."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from arraygrad._core.primitive import Function
from arraygrad._devices.base import Backend
from arraygrad._devices.checks import checks_enabled


def may_read(backend: Backend, raw: Any) -> bool:
    """Whether a check may look at the contents of `raw`, which on a GPU means waiting for them."""
    if backend.is_staged(raw):
        return False
    return checks_enabled() or backend.host_view(raw) is not None


def on_backend(numpy: Function, portable: Function) -> Function:
    """`portable`, except that NumPy answers for empty operands, which some libraries reject."""

    def run(backend: Backend, *operands: Any, **params: Any) -> Any:
        if all(math.prod(raw.shape) for raw in operands):
            return portable(backend, *operands, **params)
        stand_ins = [np.zeros(raw.shape, backend.numpy_dtype(raw.dtype)) for raw in operands]
        stand_ins[0] += np.eye(*operands[0].shape[-2:]) > 0  # Regular, if it has entries.
        result, device = numpy(*stand_ins, **params), backend.device_of(operands[0])
        if isinstance(result, tuple):
            return tuple(backend.from_host(part, device) for part in result)
        return backend.from_host(result, device)

    return run


def finite_matrices(xp: Any, a: Any) -> Any:
    return xp.all(xp.isfinite(a), axis=(-2, -1), keepdims=True)


def raise_if(backend: Backend, failed: Any, message: str) -> None:
    if may_read(backend, failed) and backend.has_failed(failed):
        raise LinAlgError(message)


def checked(backend: Backend, result: Any, operands: tuple[Any, ...], message: str) -> Any:
    """`result`, unless a library that does not raise made NaN or infinity of finite operands."""
    xp = backend.xp
    if backend.raises_linalg_errors or not may_read(backend, result):
        return result
    if not bool(xp.all(xp.isfinite(result))):
        failed = ~finite_matrices(xp, result)
        for operand in operands:
            failed = failed & finite_matrices(xp, operand)
        raise_if(backend, failed, message)
    return result


def eye_like(backend: Backend, a: Any) -> Any:
    return mask_like(backend, np.eye(a.shape[-1], dtype=backend.numpy_dtype(a.dtype)), a)


def mask_like(backend: Backend, array: Any, like: Any) -> Any:
    return backend.from_host(array, backend.device_of(like))


def raw_adjoint(backend: Backend, a: Any) -> Any:
    xp = backend.xp
    return xp.matrix_transpose(xp.conj(a) if backend.numpy_dtype(a.dtype).kind == "c" else a)


def raw_hermitian(backend: Backend, a: Any) -> Any:
    """The Hermitian matrix with the lower triangle of `a`. Libraries differ in what they read."""
    lower = mask_like(backend, np.tri(a.shape[-1], dtype=bool), a)
    return backend.xp.where(lower, a, raw_adjoint(backend, a))


def or_nan(backend: Backend, valid: Any, result: Any) -> Any:
    return backend.xp.where(valid, result, backend.xp.full_like(result, math.nan))


def of_finite(backend: Backend, a: Any, function: Callable[[Any], Any]) -> Any:
    """`function` of each matrix, and NaN for those that are not finite, which it never sees."""
    finite = finite_matrices(backend.xp, a)
    return or_nan(backend, finite, function(backend.xp.where(finite, a, backend.xp.zeros_like(a))))
