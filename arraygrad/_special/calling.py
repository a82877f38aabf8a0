"""Applying a function of values to what users pass."""

import numpy as np

from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import promoted
from arraygrad._core.mode import current_mode
from arraygrad._core.primitive import Function
from arraygrad._core.value import Value
from arraygrad._ops.fitting import cast


def real_values(*args: ArrayLike) -> list[Value]:
    values = promoted(*args, floating=True)
    if values[0].dtype.kind == "c":
        raise TypeError(
            f"this special function takes real numbers, not {values[0].dtype}; pass xp.real(x)"
        )
    return values


def _evaluate(function: Function, values: list[Value]) -> Array:
    """As in SciPy, nothing warns: a pole gives an infinity, and a point outside the domain NaN."""
    mode = current_mode()
    with np.errstate(all="ignore"):
        if mode is not None and mode.nan_detector is not None:
            return wrap(mode.nan_detector.process_whole(function, *values))
        return wrap(function(*values))


def real_function(function: Function, *args: ArrayLike) -> Array:
    return _evaluate(function, real_values(*args))


def complex_function(function: Function, *args: ArrayLike) -> Array:
    return _evaluate(function, promoted(*args, floating=True))


def with_real_parameters(function: Function, *args: ArrayLike) -> Array:
    """For a function of which only the last argument may be complex."""
    real_values(*args[:-1])
    return complex_function(function, *args)


def always_complex_function(function: Function, z: ArrayLike) -> Array:
    """For a function that is complex also on the real axis."""
    return complex_function(lambda z: function(cast(z, np.promote_types(z.dtype, "F"))), z)
