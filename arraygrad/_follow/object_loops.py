"""Ufuncs between Arrays and Python's objects, as in ``x[0] * Vector(1, 2)``."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._array.operands import is_operand
from arraygrad._follow import conversions, items, operators


def is_object(x: Any) -> bool:
    """Whether NumPy would give `x` the dtype object."""
    if isinstance(x, np.ndarray | np.generic):
        return x.dtype == object
    is_array_like = hasattr(x, "__array__") or hasattr(x, "__array_interface__")
    return not (is_array_like or is_operand(x) or isinstance(x, Sequence))


@functools.cache
def _operations() -> dict[np.ufunc, operators.Operation]:
    found = (x for x in operators.OPERATIONS.values() if not x.in_place)
    return {x.ufunc: x for x in found if x.ufunc is not np.matmul}


def applies(ufunc: np.ufunc, method: str, args: Sequence[Any]) -> bool:
    return method in ("__call__", "outer") and ufunc in _operations() and any(map(is_object, args))


def call(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Python's operator on each pair of elements. An Array's are Python's numbers there."""
    apply = functools.partial(operators.apply, _operations()[ufunc])
    is_comparison = "OO->?" in ufunc.types
    loop = np.frompyfunc(
        (lambda a, b: bool(items.truth(apply(a, b)))) if is_comparison else apply, 2, 1
    )
    result = getattr(loop, method)(*map(conversions.as_objects, args), **kwargs)
    return np.asarray(result, bool)[()] if is_comparison and "out" not in kwargs else result
