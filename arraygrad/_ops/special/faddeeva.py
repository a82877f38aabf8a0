"""The Faddeeva function and its relatives: Dawson's and Fresnel's integrals, Voigt's profile."""

import math

from arraygrad._core.value import Value, is_complex
from arraygrad._ops import elementwise as ew
from arraygrad._ops import logic, trigonometric
from arraygrad._ops.elementwise import exp, where
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.special.declaration import from_library
from arraygrad._ops.special.series import Coefficients, is_double, polynomial

_ROOT_PI = math.sqrt(math.pi)
_ROOT_HALF = math.sqrt(0.5)
#: The double factorials 1, 3, 15, ... of the first derivative's asymptotic series.
_FIRST = tuple(float(math.prod(range(1, 2 * k + 2, 2))) for k in range(38))
_SECOND = tuple((2 * k + 2) * c for k, c in enumerate(_FIRST))


def _is_far(size: Value, sigma: Value | float) -> Value:
    """Where the differential equation cancels, and the asymptotic series has converged."""
    return size > (9.0 if is_double(size) else 6.3) * sigma


def _tail(ratio: Value, coefficients: Coefficients) -> Value:
    return polynomial(ratio, coefficients if is_double(ratio) else coefficients[:18])


def _profile_slope(z: Value, sigma: Value | float, order: int) -> Value:
    """A derivative in `z` of ``wofz(z / (sigma * sqrt(2))) / (sigma * sqrt(2 * pi))``."""
    width, height = sigma * sigma, _ROOT_HALF / (_ROOT_PI * sigma)
    is_far = _is_far(ew.abs(z), sigma) & (ew.imag(z) >= -sigma) & (sigma >= 0)
    # The series lacks the Gaussian, which is all of the real part on the real axis.
    gaussian = where(ew.imag(z) < sigma / 2, height * exp(-z * z / (2 * width)), 0.0)
    value = where(is_far, gaussian, height * wofz(z * (_ROOT_HALF / sigma)))
    slope = where(is_far, -z * value, 1j / math.pi - z * value) / width
    if order == 2:
        slope = -(value + z * slope) / width
    inverse = 1 / z
    series = _tail(ew.square(sigma * inverse), _FIRST if order == 1 else _SECOND)
    series = series * (1j / math.pi) * ew.square(inverse) * (-1 if order == 1 else inverse)
    total = where(is_far, series, 0.0) + where(is_far & ~logic.isfinite(slope), 0.0, slope)
    return where(logic.isinf(z), 0.0, total)


wofz: Elementwise = from_library(
    "wofz", lambda t, x: scale(t, _ROOT_PI * _profile_slope(x, _ROOT_HALF, 1)), takes_complex=True
)
#: Its slope in sigma follows from the heat equation.
voigt_profile = from_library(
    "voigt_profile",
    lambda t, x, y, z: scale(t, ew.real(_profile_slope(ew.as_complex(x, z), y, 1))),
    lambda t, x, y, z: scale(t, y * ew.real(_profile_slope(ew.as_complex(x, z), y, 2))),
    lambda t, x, y, z: scale(t, -ew.imag(_profile_slope(ew.as_complex(x, z), y, 1))),
)


def _dawsn_slope(x: Value, out: Value) -> Value:
    if is_complex(x):
        return 1 - 2 * x * out
    ratio = 0.5 / (x * x)
    far = -ratio * _tail(ratio, _FIRST)
    return where(_is_far(ew.abs(x), _ROOT_HALF), far, 1 - 2 * x * out)


dawsn = from_library("dawsn", lambda t, x, out: scale(t, _dawsn_slope(x, out)), takes_complex=True)
erfi = from_library("erfi", lambda t, x: scale(t, 2 / _ROOT_PI * exp(x * x)), takes_complex=True)
fresnel = (
    from_library("fresnel", lambda t, x: scale(t, trigonometric.sin(math.pi / 2 * x * x)), part=0),
    from_library("fresnel", lambda t, x: scale(t, trigonometric.cos(math.pi / 2 * x * x)), part=1),
)
