"""Logistic, entropy and loss functions, and elementary ones in forms that keep their digits."""

# mypy: no-implicit-reexport
import math

from arraygrad._array.array import Array, ArrayLike
from arraygrad._core.value import Value
from arraygrad._ops import elementwise as ew
from arraygrad._ops import logistic, trigonometric
from arraygrad._ops.special import elementary as ops
from arraygrad._ops.special.error import ndtr
from arraygrad._special.calling import complex_function, real_function


def expit(x: ArrayLike, /) -> Array:
    """The logistic function ``1 / (1 + exp(-x))``.

    >>> xp.special.expit(0.5)
    Array(0.62245933, dtype=float64)
    """
    return real_function(logistic.logistic, x)


def logit(p: ArrayLike, /) -> Array:
    """``log(p / (1 - p))``, the inverse of `expit`.

    >>> xp.special.logit(0.25)
    Array(-1.09861229, dtype=float64)
    """
    return real_function(ops.logit, p)


def log_expit(x: ArrayLike, /) -> Array:
    """``log(expit(x))``, finite for every finite `x`.

    >>> xp.special.log_expit(-800.0)
    Array(-800., dtype=float64)
    """
    return real_function(lambda x: -ops.softplus(-x), x)


def softplus(x: ArrayLike, /) -> Array:
    """``log(1 + exp(x))``, without overflow.

    >>> xp.special.softplus(0.0)
    Array(0.69314718, dtype=float64)
    """
    return real_function(ops.softplus, x)


def xlogy(x: ArrayLike, y: ArrayLike, /) -> Array:
    """``x * log(y)``, and 0 where `x` is 0.

    >>> xp.special.xlogy(0.0, 0.0)
    Array(0., dtype=float64)
    """
    return complex_function(ops.xlogy, x, y)


def xlog1py(x: ArrayLike, y: ArrayLike, /) -> Array:
    """``x * log1p(y)``, and 0 where `x` is 0.

    >>> xp.special.xlog1py(2.0, 1.0)
    Array(1.38629436, dtype=float64)
    """
    return complex_function(ops.xlog1py, x, y)


def entr(x: ArrayLike, /) -> Array:
    """``-x * log(x)``: 0 at 0, and minus infinity below.

    >>> xp.special.entr(0.5)
    Array(0.34657359, dtype=float64)
    """
    return real_function(ops.entr, x)


def rel_entr(x: ArrayLike, y: ArrayLike, /) -> Array:
    """``x * log(x / y)``: 0 where `x` is 0, and infinity outside the domain.

    >>> xp.special.rel_entr(0.5, 0.25)
    Array(0.34657359, dtype=float64)
    """
    return real_function(ops.rel_entr, x, y)


def kl_div(x: ArrayLike, y: ArrayLike, /) -> Array:
    """``rel_entr(x, y) - x + y``.

    >>> xp.special.kl_div(0.5, 0.25)
    Array(0.09657359, dtype=float64)
    """
    return real_function(ops.kl_div, x, y)


def huber(delta: ArrayLike, r: ArrayLike, /) -> Array:
    """Huber's loss: quadratic in `r` up to `delta`, then linear.

    >>> xp.special.huber(1.0, 3.0)
    Array(2.5, dtype=float64)
    """
    return real_function(ops.huber, delta, r)


def pseudo_huber(delta: ArrayLike, r: ArrayLike, /) -> Array:
    """``delta**2 * (sqrt(1 + (r / delta)**2) - 1)``, a smooth Huber loss.

    >>> xp.special.pseudo_huber(3.0, 4.0)
    Array(6., dtype=float64)
    """
    return real_function(ops.pseudo_huber, delta, r)


def boxcox(x: ArrayLike, lmbda: ArrayLike, /) -> Array:
    """``(x**lmbda - 1) / lmbda``, which passes smoothly through ``log(x)`` at ``lmbda == 0``.

    >>> xp.special.boxcox(4.0, 0.5)
    Array(2., dtype=float64)
    """
    return real_function(lambda x, power: ops.box_cox(x, ew.log(x), power), x, lmbda)


def boxcox1p(x: ArrayLike, lmbda: ArrayLike, /) -> Array:
    """``boxcox(1 + x, lmbda)``, accurate for small `x`.

    >>> xp.special.boxcox1p(3.0, 0.5)
    Array(2., dtype=float64)
    """
    return real_function(lambda x, power: ops.box_cox(1 + x, ew.log1p(x), power), x, lmbda)


def inv_boxcox(y: ArrayLike, lmbda: ArrayLike, /) -> Array:
    """The inverse of `boxcox` in its first argument.

    >>> xp.special.inv_boxcox(2.0, 0.5)
    Array(4., dtype=float64)
    """
    return real_function(lambda y, power: ew.exp(ops.inverse_box_cox_exponent(y, power)), y, lmbda)


def inv_boxcox1p(y: ArrayLike, lmbda: ArrayLike, /) -> Array:
    """The inverse of `boxcox1p` in its first argument.

    >>> xp.special.inv_boxcox1p(2.0, 0.5)
    Array(3., dtype=float64)
    """
    return real_function(
        lambda y, power: ew.expm1(ops.inverse_box_cox_exponent(y, power)), y, lmbda
    )


def exprel(x: ArrayLike, /) -> Array:
    """``(exp(x) - 1) / x``, smooth through 0.

    >>> xp.special.exprel(0.0)
    Array(1., dtype=float64)
    """
    return real_function(ops.exprel, x)


def sinc(x: ArrayLike, /) -> Array:
    """``sin(pi * x) / (pi * x)``, smooth through 0.

    >>> xp.special.sinc(0.5)
    Array(0.63661977, dtype=float64)
    """
    return complex_function(ops.sinc, x)


def cbrt(x: ArrayLike, /) -> Array:
    """The real cube root.

    >>> xp.special.cbrt(-8.0)
    Array(-2., dtype=float64)
    """
    return real_function(ops.cbrt, x)


def exp2(x: ArrayLike, /) -> Array:
    """``2 ** x``.

    >>> xp.special.exp2(3.0)
    Array(8., dtype=float64)
    """
    return real_function(lambda x: ew.pow(2.0, x), x)


def exp10(x: ArrayLike, /) -> Array:
    """``10 ** x``.

    >>> xp.special.exp10(2.0)
    Array(100., dtype=float64)
    """
    return real_function(lambda x: ew.pow(10.0, x), x)


def cosm1(x: ArrayLike, /) -> Array:
    """``cos(x) - 1``, accurate for small `x`.

    >>> xp.special.cosm1(1.0)
    Array(-0.45969769, dtype=float64)
    """
    return real_function(lambda x: -2 * ew.square(trigonometric.sin(0.5 * x)), x)


def sindg(x: ArrayLike, /) -> Array:
    """The sine of an angle in degrees.

    >>> xp.special.sindg(30.0)
    Array(0.5, dtype=float64)
    """
    return real_function(ops.sindg, x)


def cosdg(x: ArrayLike, /) -> Array:
    """The cosine of an angle in degrees.

    >>> xp.special.cosdg(60.0)
    Array(0.5, dtype=float64)
    """
    return real_function(ops.cosdg, x)


def tandg(x: ArrayLike, /) -> Array:
    """The tangent of an angle in degrees.

    >>> xp.special.tandg(45.0)
    Array(1., dtype=float64)
    """
    return real_function(lambda x: ops.sindg(x) / ops.cosdg(x), x)


def cotdg(x: ArrayLike, /) -> Array:
    """The cotangent of an angle in degrees.

    >>> xp.special.cotdg(45.0)
    Array(1., dtype=float64)
    """
    # Past 1e14 SciPy takes all digits for lost.
    return real_function(lambda x: ew.where(ew.abs(x) > 1e14, 0.0, ops.cosdg(x) / ops.sindg(x)), x)


def radian(d: ArrayLike, m: ArrayLike, s: ArrayLike, /) -> Array:
    """An angle in radians, from degrees, minutes and seconds.

    >>> xp.special.radian(180.0, 0.0, 0.0)
    Array(3.14159265, dtype=float64)
    """
    return real_function(lambda d, m, s: ((d * 60 + m) * 60 + s) * (math.pi / 648_000), d, m, s)


def relu(x: ArrayLike, /) -> Array:
    """The positive part of `x`. Its slope at 0 is 0, as in JAX and PyTorch.

    >>> xp.special.relu(xp.asarray([-1.0, 2.0]))
    Array([0., 2.], dtype=float64)
    """
    return real_function(lambda x: ew.where(x <= 0, 0.0, x), x)


def gelu(x: ArrayLike, /, approximate: bool | str = False) -> Array:
    """``x * ndtr(x)``, or with `approximate` (True or ``"tanh"``) its usual approximation by tanh.

    >>> xp.special.gelu(1.0)
    Array(0.84134475, dtype=float64)
    """
    if approximate not in (False, True, "none", "tanh"):
        raise ValueError(f"approximate must be a bool, 'none' or 'tanh', not {approximate!r}")

    def function(x: Value) -> Value:
        if approximate in (False, "none"):
            gate = ndtr(x)
        else:
            gate = logistic.logistic(x * (1 + 0.044715 * x * x) * math.sqrt(8 / math.pi))
        # Beyond 40 the gate is exactly 0 or 1, and an infinite x would meet a zero.
        return ew.where(x > 40, x, ew.where(x < -40, 0.0, x * gate))

    return real_function(function, x)


class ElementaryFunctions:
    boxcox = staticmethod(boxcox)
    boxcox1p = staticmethod(boxcox1p)
    cbrt = staticmethod(cbrt)
    cosdg = staticmethod(cosdg)
    cosm1 = staticmethod(cosm1)
    cotdg = staticmethod(cotdg)
    entr = staticmethod(entr)
    exp10 = staticmethod(exp10)
    exp2 = staticmethod(exp2)
    expit = staticmethod(expit)
    exprel = staticmethod(exprel)
    gelu = staticmethod(gelu)
    huber = staticmethod(huber)
    inv_boxcox = staticmethod(inv_boxcox)
    inv_boxcox1p = staticmethod(inv_boxcox1p)
    kl_div = staticmethod(kl_div)
    log_expit = staticmethod(log_expit)
    logit = staticmethod(logit)
    pseudo_huber = staticmethod(pseudo_huber)
    radian = staticmethod(radian)
    rel_entr = staticmethod(rel_entr)
    relu = staticmethod(relu)
    sinc = staticmethod(sinc)
    sindg = staticmethod(sindg)
    softplus = staticmethod(softplus)
    tandg = staticmethod(tandg)
    xlog1py = staticmethod(xlog1py)
    xlogy = staticmethod(xlogy)
