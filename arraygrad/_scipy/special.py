"""The functions of ``scipy.special`` that are no ufuncs. Those reach Arrays by NumPy's dispatch."""

import functools
from typing import Any

import numpy as np
import scipy.special

from arraygrad import special
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._core.primitive import Function
from arraygrad._core.value import Value
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops import elementwise as ew
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import NO_DERIVATIVE, UNFUSED, Elementwise, floating
from arraygrad._scipy._calls import arrays, fixed, rule
from arraygrad._special.calling import with_real_parameters

# SciPy's Python treats the largest terms apart, which would give ties the wrong slopes.
for _name in "logsumexp", "softmax", "log_softmax":
    rule(getattr(scipy.special, _name))(getattr(special, _name))


def _of_whole_orders(name: str, values: Function, slope: Function, orders: int) -> Elementwise:
    """A primitive whose leading operands are whole numbers."""

    def numpy(*args: Any, **params: Any) -> Any:
        *whole, x = args
        result = values(*(np.asarray(np.real(n), int) for n in whole), x, **params)
        return np.asarray(result, np.result_type(*args, 1.0))[()]

    def portable(backend: Any, *raws: Any, **params: Any) -> Any:
        return backend.run_on_host(primitive, backend.device_of(raws[0]), raws, params)

    primitive = Elementwise(
        f"special.{name}", numpy, *[NO_DERIVATIVE] * orders, slope,
        traits=UNFUSED, signature=floating, portable=portable,
    )  # fmt: skip
    return primitive


def _spherical_bessel(name: str, below: int, above: int) -> None:
    def slope(n: Value, z: Value) -> Value:
        lower = scale(n, primitive(ew.where(n == 0, 0.0, n - 1), z))
        return (below * lower + above * (n + 1) * primitive(n + 1, z)) / (2 * n + 1)

    def model(n: Any, z: Any, derivative: bool = False) -> Array:
        return with_real_parameters(slope if derivative else primitive, xp.trunc(*arrays(n)), z)

    original = getattr(scipy.special, name)
    primitive = _of_whole_orders(name, original, lambda t, x, y: scale(t, slope(x, y)), 1)
    rule(original)(model)


_spherical_bessel("spherical_jn", 1, -1)
_spherical_bessel("spherical_yn", 1, -1)
_spherical_bessel("spherical_in", 1, 1)
_spherical_bessel("spherical_kn", -1, -1)


def _legendre_function(name: str, orders: int) -> Function:
    """SciPy itself gives the first two derivatives of these."""
    original = getattr(scipy.special, name)

    def slope(t: Value, *rest: Value, order: int, options: Any) -> Value:
        if order == 2:
            raise NotDifferentiableError(f"scipy.special.{name} has only two derivatives")
        return scale(t, primitive(*rest, order=order + 1, options=options))

    def values(*args: Any, order: int, options: Any) -> Any:
        return original(*args, diff_n=order, **dict(options))[order]

    def model(*args: Any, diff_n: Any = 0, **options: Any) -> Array:
        if (count := fixed(diff_n) + 1) not in (1, 2, 3):
            raise ValueError(f"diff_n must be 0, 1 or 2, not {diff_n}")
        at = functools.partial(primitive, options=tuple((k, fixed(v)) for k, v in options.items()))
        return xp.stack(
            [with_real_parameters(functools.partial(at, order=k), *args) for k in range(count)]
        )

    primitive = _of_whole_orders(name, values, slope, orders)
    rule(original)(model)
    return model


_legendre = _legendre_function("legendre_p", 1)
_associated = _legendre_function("assoc_legendre_p", 2)
_spherical = _legendre_function("sph_legendre_p", 2)


@rule(scipy.special.sph_harm_y)
def _harmonic(n: Any, m: Any, theta: Any, phi: Any, *, diff_n: Any = 0) -> Any:
    n, m, theta, phi = arrays(n, m, theta, phi)
    turn, spin = xp.exp(1j * m * phi), 1j * m
    y, *slopes = (part * turn for part in _spherical(n, m, theta, diff_n=diff_n))
    if not slopes:
        return y
    gradient = xp.stack([slopes[0], spin * y], axis=-1)
    if len(slopes) == 1:
        return y, gradient
    first_row = xp.stack([slopes[1], spin * slopes[0]], axis=-1)
    return y, gradient, xp.stack([first_row, spin[..., None] * gradient], axis=-1)


def _for_all_orders(model: Function, count: int) -> Function:
    """All degrees up to `n` on one axis, and on the next the orders 0, ..., `m`, -`m`, ..., -1."""

    def call(*args: Any, **options: Any) -> Any:
        limits, points = fixed(args[:count]), arrays(*args[count:])
        grids = np.ix_(np.arange(limits[0] + 1), *(np.r_[: m + 1, -m:0] for m in limits[1:]))
        ndim = max(x.ndim for x in points)
        return model(*(grid[(..., *[None] * ndim)] for grid in grids), *points, **options)

    return call


rule(scipy.special.legendre_p_all)(_for_all_orders(_legendre, 1))
rule(scipy.special.assoc_legendre_p_all)(_for_all_orders(_associated, 2))
rule(scipy.special.sph_legendre_p_all)(_for_all_orders(_spherical, 2))
rule(scipy.special.sph_harm_y_all)(_for_all_orders(_harmonic, 2))
