"""NumPy's elementwise functions beyond the standard."""

import math
from typing import Any

import numpy as np

from arraygrad import special
from arraygrad._api._arguments import DTypeLike, as_array, viewable
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._array.handle import read
from arraygrad._core.value import is_tracked
from arraygrad._core.watches import current_watch
from arraygrad._numpy._common import (
    complex_of,
    converted,
    detached,
    inexact,
    inputs_for,
    strong,
    together,
)
from arraygrad._numpy.outputs import store


def deg2rad(x: ArrayLike, /) -> Array:
    """Degrees as radians.

    >>> xp.deg2rad(xp.asarray(180.0))
    Array(3.14159265, dtype=float64)
    """
    return inputs_for(np.deg2rad, x)[0] * (math.pi / 180)


def rad2deg(x: ArrayLike, /) -> Array:
    """Radians as degrees.

    >>> xp.rad2deg(xp.asarray(xp.pi))
    Array(180., dtype=float64)
    """
    return inputs_for(np.rad2deg, x)[0] * (180 / math.pi)


def exp2(x: ArrayLike, /) -> Array:
    """Two to the power `x`.

    >>> xp.exp2(xp.asarray(3.0))
    Array(8., dtype=float64)
    """
    return xp.pow(2.0, *inputs_for(np.exp2, x))


def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The argument of a complex number, in radians or degrees.

    >>> xp.angle(xp.asarray(1j), deg=True)
    Array(90., dtype=float64)
    """
    z = strong(z)
    radians = xp.atan2(xp.imag(z) if z.dtype.kind == "c" else 0, xp.real(z))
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
    watched = [] if current_watch() is None else together(a, b)
    if any(is_tracked(read(x)) for x in watched):
        with np.errstate(invalid="ignore"):
            gaps = xp.abs(xp.subtract(*map(inexact, watched)))
        if gaps.size:
            # An iteration that starts converged ends here at once, which counts as a tie.
            xp.less(xp.sum(gaps), 1e-6)
    return bool(xp.all(isclose(a, b, rtol, atol, equal_nan)))


def round(a: ArrayLike, decimals: int = 0) -> Array:
    """`a` rounded to a number of decimals; halves go to the even digit.

    >>> xp.around(xp.asarray([1.26]), 1)
    Array([1.3], dtype=float64)
    """
    a = as_array(a)
    if a.dtype.kind == "b":
        return rint(a)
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
    out: Any = None,
    where: ArrayLike = True,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Array:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("clip takes a_min and a_max, or min and max, but not both kinds")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = strong(a)
    if a.dtype.kind in "iu":  # A bound beyond the range of the dtype has no effect.
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    result = a if dtype is None else a.astype(dtype, casting=casting)
    for limit, bound in (xp.maximum, low), (xp.minimum, high):
        if bound is not None:  # Unlike the standard's, this promotes.
            result = limit(result, bound if dtype is None else converted(bound, dtype))
    result = xp.positive(a) if result is a else result
    return store(out, result, "numpy.clip", where, casting, broadcast=True)


def real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    """The real part, if all imaginary parts are below `tol` times the precision; else `a`.

    >>> xp.real_if_close(xp.asarray([2 + 1e-17j]))
    Array([2.], dtype=float64)
    """
    a = viewable(a)
    if a.dtype.kind != "c":
        return a
    bound = tol * xp.finfo(a).eps if tol > 1 else tol
    return xp.real(a) if xp.all(xp.abs(xp.imag(a)) < bound) else a


def isposinf(x: ArrayLike) -> Array:
    """Where `x` is plus infinity.

    >>> xp.isposinf(xp.asarray([xp.inf, -xp.inf]))
    Array([ True, False], dtype=bool)
    """
    return xp.isinf(x) & ~xp.signbit(x)


def isneginf(x: ArrayLike) -> Array:
    """Where `x` is minus infinity.

    >>> xp.isneginf(xp.asarray([xp.inf, -xp.inf]))
    Array([False,  True], dtype=bool)
    """
    return xp.isinf(x) & xp.signbit(x)


def isreal(x: ArrayLike) -> Array:
    """Where the imaginary part is 0.

    >>> xp.isreal(xp.asarray([1, 1j]))
    Array([ True, False], dtype=bool)
    """
    return xp.imag(x) == 0


def iscomplex(x: ArrayLike) -> Array:
    """Where the imaginary part is not 0.

    >>> xp.iscomplex(xp.asarray([1, 1j]))
    Array([False,  True], dtype=bool)
    """
    return xp.imag(x) != 0


def fabs(x: ArrayLike, /) -> Array:
    """The absolute value of real numbers, as floats.

    >>> xp.fabs(xp.asarray([-2]))
    Array([2.], dtype=float64)
    """
    return xp.abs(*inputs_for(np.fabs, x))


def rint(x: ArrayLike, /) -> Array:
    """The nearest integer, as a float; halves go to the even one.

    >>> xp.rint(xp.asarray([2.5]))
    Array([2.], dtype=float64)
    """
    return xp.round(*inputs_for(np.rint, x))


def float_power(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 ** x2`` in at least double precision.

    >>> xp.float_power(xp.asarray([2]), -1)
    Array([0.5], dtype=float64)
    """
    return xp.pow(*inputs_for(np.float_power, x1, x2))


def fmax(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The larger of the two, where NaN loses.

    >>> xp.fmax(xp.asarray([xp.nan, 3.0]), 2.0)
    Array([2., 3.], dtype=float64)
    """
    return xp.where(xp.isnan(x2), x1, xp.where(xp.isnan(x1), x2, xp.maximum(x1, x2)))


def fmin(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The smaller of the two, where NaN loses.

    >>> xp.fmin(xp.asarray([xp.nan, 1.0]), 2.0)
    Array([2., 1.], dtype=float64)
    """
    return xp.where(xp.isnan(x2), x1, xp.where(xp.isnan(x1), x2, xp.minimum(x1, x2)))


def fmod(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The remainder of a division, with the sign of `x1`.

    >>> xp.fmod(xp.asarray([-4.0]), 3.0)
    Array([-1.], dtype=float64)
    """
    x1, x2 = inputs_for(np.fmod, x1, x2)
    if x1.dtype.kind == "f":
        rest = xp.remainder(xp.abs(x1), xp.abs(x2))
        return xp.where(x1 == 0, x1 + 0 * rest, xp.where(x1 < 0, -rest, rest))
    rest = xp.remainder(x1, x2)  # The most negative integer has no absolute value.
    return rest - xp.where((rest != 0) & ((x1 < 0) != (x2 < 0)), x2, 0)


def floor_divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    quotient = xp.floor_divide(x1, x2)
    if quotient.dtype.kind != "f":
        return quotient
    # With an infinite operand NumPy has -1 and NaN, where the standard has -0 and infinities.
    x1, x2 = together(x1, x2)
    quotient = xp.where((quotient == 0) & (x1 != 0) & ((x1 < 0) != (x2 < 0)), -1.0, quotient)
    return xp.where(xp.isinf(x1) & (x2 != 0), math.nan, quotient)


def divmod(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Array, Array]:
    """``x1 // x2`` and ``x1 % x2``.

    >>> xp.divmod(xp.asarray(7), 2)
    (Array(3, dtype=int64), Array(1, dtype=int64))
    """
    return floor_divide(x1, x2), xp.remainder(x1, x2)


def modf(x: ArrayLike, /) -> tuple[Array, Array]:
    """The fractional and the whole part, both with the sign of `x`.

    >>> xp.modf(xp.asarray(-2.5))
    (Array(-0.5, dtype=float64), Array(-2., dtype=float64))
    """
    (x,) = inputs_for(np.modf, x)
    whole = xp.trunc(x)
    return xp.where(xp.isinf(x), 0.0, x - xp.where(xp.isinf(x), 0.0, whole)), whole


def heaviside(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is 0.

    >>> xp.heaviside(xp.asarray([-3.0, 0.0, 3.0]), 0.5)
    Array([0. , 0.5, 1. ], dtype=float64)
    """
    x1, x2 = inputs_for(np.heaviside, x1, x2)
    return xp.where(x1 == 0, x2, (xp.sign(x1) + 1) / 2)


def ldexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``x1 * 2**x2``, for integers `x2`.

    >>> xp.ldexp(xp.asarray([3.0]), 2)
    Array([12.], dtype=float64)
    """
    x1, x2 = inputs_for(np.ldexp, x1, x2)
    info = np.finfo(x1.dtype)
    reach = info.maxexp - info.minexp + info.nmant + 1  # Beyond it all numbers leave the range.
    x2 = xp.clip(x2, -reach, reach)
    last = xp.clip(x2, info.minexp, info.maxexp - 1)  # In steps, as 2 ** x2 may not be a number.
    middle = xp.clip(x2 - last, info.minexp, info.maxexp - 1)
    for step in x2 - last - middle, middle, last:
        x1 = x1 * xp.pow(2.0, xp.astype(step, x1.dtype))
    return x1


def frexp(x: ArrayLike, /) -> tuple[Array, Array]:
    """The mantissa, at least 0.5 and below 1 in size, and the power of two that scales it to `x`.

    >>> xp.frexp(xp.asarray(12.0))
    (Array(0.75, dtype=float64), Array(4, dtype=int32))
    """
    (x,) = inputs_for(np.frexp, x)
    size = xp.where(xp.isfinite(x) & (x != 0), xp.abs(detached(x)), 0.5)
    # The logarithm may round across an integer.
    guess = xp.astype(xp.floor(xp.log2(size)), np.intc)
    scaled = ldexp(size, -guess)
    exponent = guess + xp.astype(scaled >= 1, np.intc) + xp.astype(scaled >= 2, np.intc)
    return ldexp(x, -exponent), exponent


def spacing(x: ArrayLike, /) -> Array:
    """The step from `x` to the next floating-point number away from 0. Its slope is 0.

    >>> xp.spacing(xp.asarray(2.0**52))
    Array(1., dtype=float64)
    """
    x = detached(*inputs_for(np.spacing, x))
    is_outwards = (x < 0) & (x.dtype != np.float16)  # In half precision NumPy always steps up.
    with np.errstate(invalid="ignore"):
        step = xp.nextafter(x, xp.astype(xp.where(is_outwards, -math.inf, math.inf), x.dtype)) - x
    return xp.where(xp.isinf(x), math.nan, step)


def logaddexp2(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``log2(2**x1 + 2**x2)``, without overflow.

    >>> xp.logaddexp2(xp.asarray([3.0]), 3.0)
    Array([4.], dtype=float64)
    """
    x1, x2 = inputs_for(np.logaddexp2, x1, x2)
    return xp.logaddexp(x1 * math.log(2), x2 * math.log(2)) / math.log(2)


class ElementwiseFunctions:
    allclose = staticmethod(allclose)
    angle = staticmethod(angle)
    clip = staticmethod(clip)
    deg2rad = radians = staticmethod(deg2rad)
    divmod = staticmethod(divmod)
    exp2 = staticmethod(exp2)
    fabs = staticmethod(fabs)
    float_power = staticmethod(float_power)
    floor_divide = staticmethod(floor_divide)
    fmax = staticmethod(fmax)
    fmin = staticmethod(fmin)
    fmod = staticmethod(fmod)
    frexp = staticmethod(frexp)
    heaviside = staticmethod(heaviside)
    isclose = staticmethod(isclose)
    iscomplex = staticmethod(iscomplex)
    isneginf = staticmethod(isneginf)
    isposinf = staticmethod(isposinf)
    isreal = staticmethod(isreal)
    ldexp = staticmethod(ldexp)
    logaddexp2 = staticmethod(logaddexp2)
    modf = staticmethod(modf)
    nan_to_num = staticmethod(nan_to_num)
    rad2deg = degrees = staticmethod(rad2deg)
    real_if_close = staticmethod(real_if_close)
    rint = staticmethod(rint)
    round = around = staticmethod(round)
    spacing = staticmethod(spacing)
    cbrt = staticmethod(special.cbrt)
    i0 = staticmethod(special.i0)
    sinc = staticmethod(special.sinc)
