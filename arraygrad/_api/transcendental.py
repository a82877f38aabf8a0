"""Elementwise exponentials, logarithms, and circular and hyperbolic functions."""

from arraygrad._array.array import Array, ArrayLike, binary, unary
from arraygrad._ops import elementwise as ops
from arraygrad._ops import logistic, trigonometric

_acos = unary(trigonometric.acos)
_acosh = unary(trigonometric.acosh)
_asin = unary(trigonometric.asin)
_asinh = unary(trigonometric.asinh)
_atan = unary(trigonometric.atan)
_atan2 = binary(trigonometric.atan2)
_atanh = unary(trigonometric.atanh)
_cos = unary(trigonometric.cos)
_cosh = unary(trigonometric.cosh)
_exp = unary(ops.exp)
_expm1 = unary(ops.expm1)
_log = unary(ops.log)
_log10 = unary(ops.log10)
_log1p = unary(ops.log1p)
_log2 = unary(ops.log2)
_logaddexp = binary(logistic.logaddexp)
_sin = unary(trigonometric.sin)
_sinh = unary(trigonometric.sinh)
_tan = unary(trigonometric.tan)
_tanh = unary(trigonometric.tanh)


def acos(x: ArrayLike, /) -> Array:
    """The inverse cosine.

    >>> xp.acos(xp.asarray([1.0]))
    Array([0.], dtype=float64)
    """
    return _acos(x)


def acosh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic cosine.

    >>> xp.acosh(xp.asarray([1.0]))
    Array([0.], dtype=float64)
    """
    return _acosh(x)


def asin(x: ArrayLike, /) -> Array:
    """The inverse sine.

    >>> xp.asin(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _asin(x)


def asinh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic sine.

    >>> xp.asinh(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _asinh(x)


def atan(x: ArrayLike, /) -> Array:
    """The inverse tangent.

    >>> xp.atan(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _atan(x)


def atan2(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The angle of the point ``(x2, x1)``.

    >>> xp.atan2(xp.asarray([0.0]), 1.0)
    Array([0.], dtype=float64)
    """
    return _atan2(x1, x2)


def atanh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic tangent.

    >>> xp.atanh(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _atanh(x)


def cos(x: ArrayLike, /) -> Array:
    """The cosine.

    >>> xp.cos(xp.asarray([0.0]))
    Array([1.], dtype=float64)
    """
    return _cos(x)


def cosh(x: ArrayLike, /) -> Array:
    """The hyperbolic cosine.

    >>> xp.cosh(xp.asarray([0.0]))
    Array([1.], dtype=float64)
    """
    return _cosh(x)


def exp(x: ArrayLike, /) -> Array:
    """The exponential.

    >>> xp.exp(xp.asarray([0.0]))
    Array([1.], dtype=float64)
    """
    return _exp(x)


def expm1(x: ArrayLike, /) -> Array:
    """``exp(x) - 1``, accurate near 0.

    >>> xp.expm1(xp.asarray([1e-20]))
    Array([1.e-20], dtype=float64)
    """
    return _expm1(x)


def log(x: ArrayLike, /) -> Array:
    """The natural logarithm.

    >>> xp.log(xp.asarray([1.0]))
    Array([0.], dtype=float64)
    """
    return _log(x)


def log10(x: ArrayLike, /) -> Array:
    """The logarithm to base 10.

    >>> xp.log10(xp.asarray([100.0]))
    Array([2.], dtype=float64)
    """
    return _log10(x)


def log1p(x: ArrayLike, /) -> Array:
    """``log(1 + x)``, accurate near 0.

    >>> xp.log1p(xp.asarray([1e-20]))
    Array([1.e-20], dtype=float64)
    """
    return _log1p(x)


def log2(x: ArrayLike, /) -> Array:
    """The logarithm to base 2.

    >>> xp.log2(xp.asarray([8.0]))
    Array([3.], dtype=float64)
    """
    return _log2(x)


def logaddexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """``log(exp(x1) + exp(x2))`` without overflow.

    >>> xp.logaddexp(xp.asarray([1000.0]), 0.0)
    Array([1000.], dtype=float64)
    """
    return _logaddexp(x1, x2)


def sin(x: ArrayLike, /) -> Array:
    """The sine.

    >>> xp.sin(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _sin(x)


def sinh(x: ArrayLike, /) -> Array:
    """The hyperbolic sine.

    >>> xp.sinh(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _sinh(x)


def tan(x: ArrayLike, /) -> Array:
    """The tangent.

    >>> xp.tan(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _tan(x)


def tanh(x: ArrayLike, /) -> Array:
    """The hyperbolic tangent.

    >>> xp.tanh(xp.asarray([0.0]))
    Array([0.], dtype=float64)
    """
    return _tanh(x)


class TranscendentalFunctions:
    acos = arccos = staticmethod(acos)
    acosh = arccosh = staticmethod(acosh)
    asin = arcsin = staticmethod(asin)
    asinh = arcsinh = staticmethod(asinh)
    atan = arctan = staticmethod(atan)
    atan2 = arctan2 = staticmethod(atan2)
    atanh = arctanh = staticmethod(atanh)
    cos = staticmethod(cos)
    cosh = staticmethod(cosh)
    exp = staticmethod(exp)
    expm1 = staticmethod(expm1)
    log = staticmethod(log)
    log10 = staticmethod(log10)
    log1p = staticmethod(log1p)
    log2 = staticmethod(log2)
    logaddexp = staticmethod(logaddexp)
    sin = staticmethod(sin)
    sinh = staticmethod(sinh)
    tan = staticmethod(tan)
    tanh = staticmethod(tanh)
