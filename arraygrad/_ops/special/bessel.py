"""Bessel and Airy functions. Those of orders 0 and 1 have slopes that need no other order."""

import math

from arraygrad._core.value import Value
from arraygrad._ops import elementwise as ew
from arraygrad._ops.elementwise import where
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.special.declaration import from_library
from arraygrad._ops.special.differences import by_differences
from arraygrad._ops.special.series import Coefficients, is_double, polynomial

#: The slope of i1 as a series in ``x**2``, and that of j1 in ``-x**2``.
_FIRST_ORDER_SLOPE = tuple(
    (2 * k + 1) / (2 * 4**k * math.factorial(k) * math.factorial(k + 1)) for k in range(12)
)


def _hankel_slope(order: int) -> Coefficients:
    """The slope of Hankel's expansion, in powers of ``1 / x`` without its factor ``x ** -1.5``."""
    coefficients, term = [], 1.0
    for k in range(22):
        coefficients.append(-(k + 0.5) * term)
        term *= (4 * order**2 - (2 * k + 1) ** 2) / (8 * (k + 1))
    return tuple(coefficients)


_HANKEL_SLOPES = _hankel_slope(0), _hankel_slope(1)


def _with_tail(near: Value, x: Value, order: int, *, first_kind: bool) -> Value:
    """The slope of a scaled function: `near`, until that cancels."""
    size = ew.abs(x)
    series = polynomial((-1 if first_kind else 1) / size, _HANKEL_SLOPES[order])
    far = series / size / ew.sqrt(size * (2 * math.pi if first_kind else 2 / math.pi))
    if first_kind and not order:
        far = ew.sign(x) * far
    return where(size > (25 if is_double(x) else 11), far, near)


def _first_order_slope(x: Value, zeroth: Value, first: Value, sign: float) -> Value:
    return where(ew.abs(x) < 1, polynomial(sign * x * x, _FIRST_ORDER_SLOPE), zeroth - first / x)


def _i1e_slope(x: Value, out: Value) -> Value:
    size = ew.abs(x)
    small = ew.exp(-size) * polynomial(x * x, _FIRST_ORDER_SLOPE)
    near = where(size < 1, small, i0e(x) - out / x) - ew.sign(x) * out
    return _with_tail(near, x, 1, first_kind=True)


j0: Elementwise = from_library("j0", lambda t, x: scale(t, -j1(x)))
j1: Elementwise = from_library(
    "j1", lambda t, x, out: scale(t, _first_order_slope(x, j0(x), out, -1.0))
)
y0: Elementwise = from_library("y0", lambda t, x: scale(t, -y1(x)))
y1: Elementwise = from_library("y1", lambda t, x, out: scale(t, y0(x) - out / x))
i0: Elementwise = from_library("i0", lambda t, x: scale(t, i1(x)))
i1: Elementwise = from_library(
    "i1", lambda t, x, out: scale(t, _first_order_slope(x, i0(x), out, 1.0))
)
k0: Elementwise = from_library("k0", lambda t, x: scale(t, -k1(x)))
k1: Elementwise = from_library("k1", lambda t, x, out: scale(t, -k0(x) - out / x))
i0e: Elementwise = from_library(
    "i0e", lambda t, x, out: scale(t, _with_tail(i1e(x) - ew.sign(x) * out, x, 0, first_kind=True))
)
i1e: Elementwise = from_library("i1e", lambda t, x, out: scale(t, _i1e_slope(x, out)))
k0e: Elementwise = from_library(
    "k0e", lambda t, x, out: scale(t, _with_tail(out - k1e(x), x, 0, first_kind=False))
)
k1e: Elementwise = from_library(
    "k1e", lambda t, x, out: scale(t, _with_tail(out - k0e(x) - out / x, x, 1, first_kind=False))
)


def of_any_order(name: str, below: float, above: float) -> Elementwise:
    """A function whose slope is a weighted sum of the neighbouring orders."""
    primitive: Elementwise = from_library(
        name,
        by_differences(name, 0),
        lambda t, x, y: scale(t, below * primitive(x - 1, y) + above * primitive(x + 1, y)),
        takes_complex=True,
        real_operands=1,
    )
    return primitive


jv = of_any_order("jv", 0.5, -0.5)
yv = of_any_order("yv", 0.5, -0.5)
iv = of_any_order("iv", 0.5, 0.5)
kv = of_any_order("kv", -0.5, -0.5)


def _airy_pair(part: int) -> tuple[Elementwise, Elementwise]:
    """A solution of ``y'' = x * y``, and its slope."""
    value = from_library("airy", lambda t, x: scale(t, slope(x)), takes_complex=True, part=part)
    slope: Elementwise = from_library(
        "airy", lambda t, x: scale(t, x * value(x)), takes_complex=True, part=part + 1
    )
    return value, slope


airy = (*_airy_pair(0), *_airy_pair(2))
