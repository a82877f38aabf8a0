"""Bessel and Airy functions."""

# mypy: no-implicit-reexport
from arraygrad._array.array import Array, ArrayLike
from arraygrad._ops.elementwise import trunc
from arraygrad._ops.special import bessel as ops
from arraygrad._special.calling import complex_function, real_function, with_real_parameters


def j0(x: ArrayLike, /) -> Array:
    """The Bessel function of the first kind and order 0.

    >>> xp.special.j0(1.0)
    Array(0.76519769, dtype=float64)
    """
    return real_function(ops.j0, x)


def j1(x: ArrayLike, /) -> Array:
    """The Bessel function of the first kind and order 1.

    >>> xp.special.j1(1.0)
    Array(0.44005059, dtype=float64)
    """
    return real_function(ops.j1, x)


def jv(v: ArrayLike, x: ArrayLike, /) -> Array:
    """The Bessel function of the first kind.

    >>> xp.special.jv(1.5, 1.0)
    Array(0.24029784, dtype=float64)
    """
    return with_real_parameters(ops.jv, v, x)


def y0(x: ArrayLike, /) -> Array:
    """The Bessel function of the second kind and order 0.

    >>> xp.special.y0(1.0)
    Array(0.08825696, dtype=float64)
    """
    return real_function(ops.y0, x)


def y1(x: ArrayLike, /) -> Array:
    """The Bessel function of the second kind and order 1.

    >>> xp.special.y1(1.0)
    Array(-0.78121282, dtype=float64)
    """
    return real_function(ops.y1, x)


def yn(n: ArrayLike, x: ArrayLike, /) -> Array:
    """The Bessel function of the second kind and integer order.

    >>> xp.special.yn(2, 1.0)
    Array(-1.65068261, dtype=float64)
    """
    return real_function(lambda n, x: ops.yv(trunc(n), x), n, x)


def yv(v: ArrayLike, x: ArrayLike, /) -> Array:
    """The Bessel function of the second kind.

    >>> xp.special.yv(1.5, 1.0)
    Array(-1.10249558, dtype=float64)
    """
    return with_real_parameters(ops.yv, v, x)


def i0(x: ArrayLike, /) -> Array:
    """The modified Bessel function of the first kind and order 0.

    >>> xp.special.i0(1.0)
    Array(1.26606588, dtype=float64)
    """
    return real_function(ops.i0, x)


def i1(x: ArrayLike, /) -> Array:
    """The modified Bessel function of the first kind and order 1.

    >>> xp.special.i1(1.0)
    Array(0.5651591, dtype=float64)
    """
    return real_function(ops.i1, x)


def iv(v: ArrayLike, x: ArrayLike, /) -> Array:
    """The modified Bessel function of the first kind.

    >>> xp.special.iv(1.5, 1.0)
    Array(0.29352533, dtype=float64)
    """
    return with_real_parameters(ops.iv, v, x)


def i0e(x: ArrayLike, /) -> Array:
    """``exp(-abs(x)) * i0(x)``, without overflow.

    >>> xp.special.i0e(1.0)
    Array(0.46575961, dtype=float64)
    """
    return real_function(ops.i0e, x)


def i1e(x: ArrayLike, /) -> Array:
    """``exp(-abs(x)) * i1(x)``, without overflow.

    >>> xp.special.i1e(1.0)
    Array(0.20791042, dtype=float64)
    """
    return real_function(ops.i1e, x)


def k0(x: ArrayLike, /) -> Array:
    """The modified Bessel function of the second kind and order 0.

    >>> xp.special.k0(1.0)
    Array(0.42102444, dtype=float64)
    """
    return real_function(ops.k0, x)


def k1(x: ArrayLike, /) -> Array:
    """The modified Bessel function of the second kind and order 1.

    >>> xp.special.k1(1.0)
    Array(0.60190723, dtype=float64)
    """
    return real_function(ops.k1, x)


def kv(v: ArrayLike, x: ArrayLike, /) -> Array:
    """The modified Bessel function of the second kind.

    >>> xp.special.kv(1.5, 1.0)
    Array(0.92213701, dtype=float64)
    """
    return with_real_parameters(ops.kv, v, x)


def k0e(x: ArrayLike, /) -> Array:
    """``exp(x) * k0(x)``, without underflow.

    >>> xp.special.k0e(1.0)
    Array(1.14446308, dtype=float64)
    """
    return real_function(ops.k0e, x)


def k1e(x: ArrayLike, /) -> Array:
    """``exp(x) * k1(x)``, without underflow.

    >>> xp.special.k1e(1.0)
    Array(1.63615349, dtype=float64)
    """
    return real_function(ops.k1e, x)


def kn(n: ArrayLike, x: ArrayLike, /) -> Array:
    """The modified Bessel function of the second kind and integer order.

    >>> xp.special.kn(2, 1.0)
    Array(1.6248389, dtype=float64)
    """
    return real_function(lambda n, x: ops.kv(trunc(n), x), n, x)


def airy(x: ArrayLike, /) -> tuple[Array, ...]:
    """Ai, its slope, Bi and its slope.

    >>> xp.special.airy(0.0)[0]
    Array(0.35502805, dtype=float64)
    """
    return tuple(complex_function(part, x) for part in ops.airy)


class BesselFunctions:
    airy = staticmethod(airy)
    i0 = staticmethod(i0)
    i0e = staticmethod(i0e)
    i1 = staticmethod(i1)
    i1e = staticmethod(i1e)
    iv = staticmethod(iv)
    j0 = staticmethod(j0)
    j1 = staticmethod(j1)
    jv = staticmethod(jv)
    k0 = staticmethod(k0)
    k0e = staticmethod(k0e)
    k1 = staticmethod(k1)
    k1e = staticmethod(k1e)
    kn = staticmethod(kn)
    kv = staticmethod(kv)
    y0 = staticmethod(y0)
    y1 = staticmethod(y1)
    yn = staticmethod(yn)
    yv = staticmethod(yv)
