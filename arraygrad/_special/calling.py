"""Applying a function of values to what users pass."""

import numpy as np

from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import promoted
from arraygrad._core.primitive import Function
from arraygrad._core.value import Value


def real_values(*args: ArrayLike) -> list[Value]:
    values = promoted(*args, floating=True)
    if values[0].dtype.kind == "c":
        raise TypeError(
            f"this special function takes real numbers, not {values[0].dtype}; pass xp.real(x)"
        )
    return values


# As in SciPy, nothing warns: a pole gives an infinity, and a point outside the domain NaN.


def real_function(function: Function, *args: ArrayLike) -> Array:
    with np.errstate(all="ignore"):
        return wrap(function(*real_values(*args)))


def complex_function(function: Function, *args: ArrayLike) -> Array:
    with np.errstate(all="ignore"):
        return wrap(function(*promoted(*args, floating=True)))
