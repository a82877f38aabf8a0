"""NumPy's elementwise functions beyond the standard."""

import math

import numpy as np

from arraygrad._api._arguments import as_array
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy._common import complex_of, converted, inexact, together


def deg2rad(x: ArrayLike, /) -> Array:
    """Degrees as radians.

    >>> xp.deg2rad(xp.asarray(180.0))
    Array(3.14159265, dtype=float64)
    """
    return xp.multiply(x, math.pi / 180)


def rad2deg(x: ArrayLike, /) -> Array:
    """Radians as degrees.

    >>> xp.rad2deg(xp.asarray(xp.pi))
    Array(180., dtype=float64)
    """
    return xp.multiply(x, 180 / math.pi)


def exp2(x: ArrayLike, /) -> Array:
    """Two to the power `x`.

    >>> xp.exp2(xp.asarray(3.0))
    Array(8., dtype=float64)
    """
    return xp.pow(2.0, x)


def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The argument of a complex number, in radians or degrees.

    >>> xp.angle(xp.asarray(1j), deg=True)
    Array(90., dtype=float64)
    """
    radians = xp.atan2(xp.imag(z), xp.real(z))
    return rad2deg(radians) if deg else radians


def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Array:
    """`x` with NaN and the infinities replaced, by default with 0 and the largest numbers.

    >>> xp.nan_to_num(xp.asarray([xp.nan, xp.inf]), posinf=9.0)
    Array([0., 9.], dtype=float64)
    """
    x = as_array(x)
    if x.dtype.kind == "c":
        real, imag = (nan_to_num(part(x), True, nan, posinf, neginf) for part in (xp.real, xp.imag))
        result = complex_of(real, imag)
    elif x.dtype.kind == "f":
        largest = xp.finfo(x).max
        result = xp.where(xp.isnan(x), nan, x)
        result = xp.where(x == math.inf, largest if posinf is None else posinf, result)
        result = xp.where(x == -math.inf, -largest if neginf is None else neginf, result)
    else:
        result = xp.astype(x, x.dtype)
    if copy:
        return converted(result, x.dtype)
    x[...] = result
    return x


def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    """Where ``abs(a - b) <= atol + rtol * abs(b)``.

    >>> xp.isclose(xp.asarray([1.0, 2.0]), 1.0 + 1e-9)
    Array([ True, False], dtype=bool)
    """
    b = (
        float(b)
        if type(b) is int
        else b
        if type(b) in (float, complex)
        else inexact(together(a, b)[1])
    )
    with np.errstate(invalid="ignore"):
        is_near = (xp.abs(xp.subtract(a, b)) <= atol + rtol * abs(b)) & xp.isfinite(b)
    is_near = is_near | xp.equal(a, b)
    return is_near | (xp.isnan(a) & xp.isnan(b)) if equal_nan else is_near


def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether `isclose` holds everywhere.

    >>> xp.allclose(xp.ones(2), 1.0)
    True
    """
    return bool(xp.all(isclose(a, b, rtol, atol, equal_nan)))


def round(a: ArrayLike, decimals: int = 0) -> Array:
    a = as_array(a)
    if not decimals or (decimals > 0 and a.dtype.kind not in "fc"):
        return xp.round(a)
    factor = 10.0 ** abs(decimals)
    rounded = xp.round(a * factor) / factor if decimals > 0 else xp.round(a / factor) * factor
    return converted(rounded, a.dtype)


def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> Array:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("clip takes a_min and a_max, or min and max, but not both kinds")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if low is None and high is None:
        return xp.clip(a)
    floored = a if low is None else xp.maximum(a, low)  # Unlike the standard's, this promotes.
    return floored if high is None else xp.minimum(floored, high)


def real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    a = as_array(a)
    if a.dtype.kind != "c":
        return a
    bound = tol * xp.finfo(a).eps if tol > 1 else tol
    return xp.real(a) if xp.all(xp.abs(xp.imag(a)) < bound) else a


def isposinf(x: ArrayLike) -> Array:
    return xp.equal(x, math.inf)


def isneginf(x: ArrayLike) -> Array:
    return xp.equal(x, -math.inf)


def isreal(x: ArrayLike) -> Array:
    return xp.imag(x) == 0


def iscomplex(x: ArrayLike) -> Array:
    return xp.imag(x) != 0


# The rest are ufuncs in NumPy.


def fabs(x: ArrayLike, /) -> Array:
    if as_array(x).dtype.kind == "c":
        raise TypeError("fabs takes no complex numbers; use abs")
    return xp.abs(inexact(x))


def rint(x: ArrayLike, /) -> Array:
    return xp.round(inexact(x))


def float_power(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return xp.pow(*(xp.astype(x, np.result_type(x.dtype, float)) for x in together(x1, x2)))


def fmax(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return xp.where(xp.isnan(x2), x1, xp.where(xp.isnan(x1), x2, xp.maximum(x1, x2)))


def fmin(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return xp.where(xp.isnan(x2), x1, xp.where(xp.isnan(x1), x2, xp.minimum(x1, x2)))


def fmod(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    size = abs(x2) if type(x2) in (int, float, Array) else xp.abs(x2)  # A number stays weak.
    rest = xp.remainder(abs(x1) if type(x1) in (int, float, Array) else xp.abs(x1), size)
    return xp.where(xp.less(x1, 0), -rest, xp.remainder(x1, size))


def divmod(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Array, Array]:
    return xp.floor_divide(x1, x2), xp.remainder(x1, x2)


def modf(x: ArrayLike, /) -> tuple[Array, Array]:
    x = inexact(x)
    whole = xp.trunc(x)
    return xp.where(xp.isinf(x), 0.0, x - xp.where(xp.isinf(x), 0.0, whole)), whole


def heaviside(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    x1 = inexact(x1)
    return xp.where(x1 == 0, x2, (xp.sign(x1) + 1) / 2)


def ldexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    x1, x2 = together(inexact(x1), x2)
    half = xp.bitwise_right_shift(x2, 1)  # In two steps, as 2 ** x2 alone may not be a number.
    return x1 * exp2(xp.astype(half, x1.dtype)) * exp2(xp.astype(x2 - half, x1.dtype))


def logaddexp2(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return xp.logaddexp(x1 * math.log(2), x2 * math.log(2)) / math.log(2)
