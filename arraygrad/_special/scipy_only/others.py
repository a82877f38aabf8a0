"""Shifted polynomials, Legendre functions, and a few more."""

import math
from typing import Any

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._core.value import Value
from arraygrad._ops import elementwise as ew
from arraygrad._ops.kinds import NO_DERIVATIVE, Elementwise
from arraygrad._ops.special import elementary, gamma, hypergeometric
from arraygrad._special import orthogonal
from arraygrad._special.calling import complex_function, real_function
from arraygrad._special.scipy_only.declaration import (
    DIFFERENCES,
    FUNCTIONS,
    like,
    offer,
    with_slopes,
)


def _shifted_jacobi(n: Any, p: Any, q: Any, x: Any) -> Array:
    leading = real_function(lambda n, p: gamma.binom(2 * n + p - 1, n), n, p)
    return orthogonal.eval_jacobi(n, xp.subtract(p, q), xp.subtract(q, 1), _shifted(x)) / leading


def _shifted(x: Any) -> Array:
    return xp.multiply(x, 2.0) - 1


FUNCTIONS.update(
    eval_chebyc=lambda n, x: 2 * orthogonal.eval_chebyt(n, xp.divide(x, 2)),
    eval_chebys=lambda n, x: orthogonal.eval_chebyu(n, xp.divide(x, 2)),
    eval_sh_chebyt=lambda n, x: orthogonal.eval_chebyt(n, _shifted(x)),
    eval_sh_chebyu=lambda n, x: orthogonal.eval_chebyu(n, _shifted(x)),
    eval_sh_legendre=lambda n, x: orthogonal.eval_legendre(n, _shifted(x)),
    eval_sh_jacobi=_shifted_jacobi,
)


def _lpmv_slope(out: Value, m: Value, v: Value, x: Value) -> Value:
    """At the ends the formula is 0 / 0, and even orders have a finite slope."""
    inside = ((v + 1) * x * out - (v - m + 1) * _lpmv(m, v + 1, x)) / (1 - x * x)
    half = 0.5 * v * (v + 1) * ew.pow(x, v + 1)
    of_second = -half * (v - 1) * (v + 2) / 2
    by_order = ew.where(m == 0, half, ew.where(m == 2, of_second, ew.where(m > 2, 0.0, math.nan)))
    return ew.where(ew.abs(x) == 1, by_order, inside)


_lpmv: Elementwise = with_slopes("lpmv", NO_DERIVATIVE, DIFFERENCES, _lpmv_slope)
_wright: Elementwise = with_slopes(
    "wright_bessel", DIFFERENCES, DIFFERENCES, lambda out, a, b, x: _wright(a, a + b, x)
)
_log_wright: Elementwise = with_slopes(
    "log_wright_bessel",
    DIFFERENCES,
    DIFFERENCES,
    lambda out, a, b, x: ew.exp(_log_wright(a, a + b, x) - out),
)
_omega = with_slopes("wrightomega", lambda out, x: out / (1 + out), takes_complex=True)
offer("wrightomega", _omega, complex_function)
offer("hyperu", hypergeometric.hyperu)
offer("zetac", gamma.zetac)
offer("_sinpi", elementary.sinpi)
offer("_cospi", elementary.cospi)
like("powm1", lambda x, y: ew.pow(x, y))
with_slopes("_log1mexp", lambda out, x: -1 / ew.expm1(-x))
with_slopes("_log1pmx", lambda out, x: -x / (1 + x))
with_slopes("_lgam1p", lambda out, x: gamma.psi(1 + x))
with_slopes("_factorial", lambda out, x: out * gamma.psi(1 + x))
with_slopes("_scaled_exp1", lambda out, x: out * (1 + 1 / x) - 1)
