"""``quad`` and ``quad_vec``."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from scipy import integrate

from arraygrad._core.value import Tracer, Value, computed, stop_gradient
from arraygrad._ops.elementwise import where
from arraygrad._ops.logic import isfinite
from arraygrad._ops.shapes import reshaped
from arraygrad._scipy._functions import as_tuple, handed, staged
from arraygrad._scipy._solving import Call, derived, in_double, on_cpu, solver
from arraygrad._scipy.integrate.integrals import Integral, Quadrature
from arraygrad._transforms.solving.attached import Values
from arraygrad._transforms.solving.callbacks import Callback

NO_POINTS = np.zeros(0)


def tolerance(given: Any) -> float:
    return float(computed(on_cpu(given), "a solver's tolerance"))


def between(a: Value, b: Value) -> Value:
    """A point inside, though not the very middle, where an integrand is often singular."""
    a, b = stop_gradient(a), stop_gradient(b)
    with np.errstate(all="ignore"):
        one_sided = where(isfinite(a), a + where(b > a, 1.0, -1.0), b + where(b > a, -1.0, 1.0))
        point = where(isfinite(a) & isfinite(b), a + 0.43 * (b - a), one_sided)
        return where(isfinite(point), point, 0.43)


def _over_line(
    call: Call, f: Callback, how: Quadrature, result: Any, limits: Values, extra: Any
) -> Any:
    for end in limits:
        if isinstance(end, Tracer):
            with contextlib.suppress(ArithmeticError, ValueError):  # It may be singular there.
                f.visit(stop_gradient(end))
    args = [*limits, NO_POINTS if extra is None else in_double(extra), *f.seal()]
    return derived(Integral(call.name, f, how), [result], args)[0]


@solver(integrate.quad)
def _quad(call: Call) -> Any:
    a, b = (reshaped(in_double(end), ()) for end in (call.a, call.b))
    f = staged(call, call.func, [between(a, b)], as_tuple(call.args))
    result, *rest = call.result(
        func=handed(f, as_number), a=a, b=b, args=(), varies=bool(call.full_output)
    )
    how = Quadrature(tolerance(call.epsabs), tolerance(call.epsrel), call.limit, call.weight)
    extra = call.points if call.weight is None else call.wvar
    return _over_line(call, f, how, result, [a, b], extra), *rest


def as_number(function: Any) -> Any:
    return lambda *args: function(*args).item()


@solver(integrate.quad_vec)
def _quad_vec(call: Call) -> Any:
    a, b = (reshaped(in_double(end), ()) for end in (call.a, call.b))
    f = staged(call, call.f, [between(a, b)], as_tuple(call.args))
    result, *rest = call.result(f=handed(f), a=a, b=b, args=(), workers=1)
    how = Quadrature(tolerance(call.epsabs), tolerance(call.epsrel))
    return _over_line(call, f, how, result, [a, b], call.points), *rest
