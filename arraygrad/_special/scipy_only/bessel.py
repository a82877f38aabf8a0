"""Scaled Bessel functions, and those of Hankel, Kelvin and Struve."""

import math
from typing import Any

import numpy as np

from arraygrad._core.primitive import Function
from arraygrad._core.value import Value, stop_gradient
from arraygrad._ops import elementwise as ew
from arraygrad._ops import logic, trigonometric
from arraygrad._ops.fitting import cast
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.special import bessel, gamma
from arraygrad._special.calling import with_real_parameters
from arraygrad._special.scipy_only.declaration import DIFFERENCES, offer, offer_several, with_slopes


def _on_complex_numbers(function: Function) -> Function:
    return lambda *args: function(*(cast(x, np.promote_types(x.dtype, "F")) for x in args))


def _scaled(name: str, below: float, above: float, exponent: Function) -> Function:
    """The primitive's slopes hold the scale fixed. A factor of 1 brings in that of the scale."""
    primitive = bessel.of_any_order(name, below, above)

    def function(v: Value, z: Value) -> Value:
        power = cast(exponent(z), z.dtype)
        return primitive(v, z) * ew.exp(
            ew.where(logic.isfinite(power), power - stop_gradient(power), 0.0)
        )

    return function


def _across(z: Value) -> Value:
    return -ew.abs(ew.imag(z)) if z.dtype.kind == "c" else 0.0 * z


ive = _scaled("ive", 0.5, 0.5, lambda z: -ew.abs(ew.real(z) if z.dtype.kind == "c" else z))
offer("ive", ive, with_real_parameters)
offer("jve", _scaled("jve", 0.5, -0.5, _across), with_real_parameters)
offer("yve", _scaled("yve", 0.5, -0.5, _across), with_real_parameters)
offer("kve", _scaled("kve", -0.5, -0.5, lambda z: z), with_real_parameters)
_HANKEL: dict[str, Any] = {
    "hankel1": bessel.of_any_order("hankel1", 0.5, -0.5),
    "hankel2": bessel.of_any_order("hankel2", 0.5, -0.5),
    "hankel1e": _scaled("hankel1e", 0.5, -0.5, lambda z: -1j * z),
    "hankel2e": _scaled("hankel2e", 0.5, -0.5, lambda z: 1j * z),
}
for _name, _function in _HANKEL.items():
    offer(_name, _on_complex_numbers(_function), with_real_parameters)


def _kelvin_pair(real: str, imaginary: str) -> tuple[Elementwise, ...]:
    """The parts of a solution of ``y'' + y' / x = 1j * y``, and their slopes."""

    def curvature(slope: Value, x: Value, force: Value) -> Value:
        return ew.where(x == 0, 0.5 * force, force - slope / x)

    re: Elementwise = with_slopes(real, lambda out, x: re_slope(x))
    im: Elementwise = with_slopes(imaginary, lambda out, x: im_slope(x))
    re_slope: Elementwise = with_slopes(f"{real}p", lambda out, x: curvature(out, x, -im(x)))
    im_slope: Elementwise = with_slopes(f"{imaginary}p", lambda out, x: curvature(out, x, re(x)))
    return re, im, re_slope, im_slope


def _joined(real: Function, imaginary: Function) -> Function:
    return lambda x: ew.as_complex(real(x), imaginary(x))


_BE, _KE = _kelvin_pair("ber", "bei"), _kelvin_pair("ker", "kei")
offer_several("kelvin", *(_joined(*parts[k : k + 2]) for k in (0, 2) for parts in (_BE, _KE)))


def _struve(name: str, sign: float) -> Elementwise:
    def slope(out: Value, v: Value, x: Value) -> Value:
        source = ew.pow(0.5 * x, v) * gamma.rgamma(v + 1.5) / math.sqrt(math.pi)
        inside = 0.5 * (primitive(v - 1, x) + sign * primitive(v + 1, x) + source)
        return ew.where(x == 0, (v + 1) * source, inside)

    primitive = with_slopes(name, DIFFERENCES, slope)
    return primitive


_struve_h, _struve_l = _struve("struve", -1.0), _struve("modstruve", 1.0)
with_slopes("itstruve0", lambda out, x: _struve_h(0.0 * x, x))
with_slopes("itmodstruve0", lambda out, x: _struve_l(0.0 * x, x))
with_slopes("it2struve0", lambda out, x: -_struve_h(0.0 * x, x) / x)


def _integrals(name: str, *integrands: Function) -> None:
    parts = [with_slopes(name, lambda out, x, f=f: f(x), part=k) for k, f in enumerate(integrands)]
    offer_several(name, *parts)


_integrals("itj0y0", bessel.j0, bessel.y0)
_integrals("iti0k0", bessel.i0, bessel.k0)
_integrals("it2j0y0", lambda x: (1 - bessel.j0(x)) / x, lambda x: -bessel.y0(x) / x)
_integrals("it2i0k0", lambda x: (bessel.i0(x) - 1) / x, lambda x: -bessel.k0(x) / x)
_integrals(
    "shichi",
    lambda x: ew.where(x == 0, 1.0, trigonometric.sinh(x) / x),
    lambda x: trigonometric.cosh(x) / x,
)
