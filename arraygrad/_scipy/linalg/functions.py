"""Functions of a general matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import linalg

from arraygrad._array.array import wrap
from arraygrad._autograd.forward import push_forward
from arraygrad._core.value import Slopes, Spec, Value, is_complex
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops import reductions
from arraygrad._ops.fitting import cast, optional_total, zeros_like
from arraygrad._ops.guarded import scale
from arraygrad._ops.joining import concat
from arraygrad._ops.linalg import exponential, lu
from arraygrad._ops.linalg.algebra import columns, magnitude, rows
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.shapes import reshaped, transposed
from arraygrad._scipy._solving import Call, derived, each_matrix, floating, on_cpu, solver
from arraygrad._scipy.linalg.dense import is_square
from arraygrad._scipy.linalg.equations import Sylvester
from arraygrad._transforms.flat import filled, likes
from arraygrad._transforms.solving.attached import (
    Derivative,
    Equivalent,
    Tangents,
    Values,
    attach,
)
from arraygrad._transforms.solving.host import host_arrays
from arraygrad._transforms.solving.systems import solve


def _as_matrix(given: Any) -> Value:
    (a,) = floating(given)
    return reshaped(a, (1, 1)) if a.size == 1 and a.ndim < 2 else a


@solver(linalg.expm)
def _expm(call: Call) -> Any:
    a = _as_matrix(call.A)
    return wrap(exponential.expm(a)) if is_square(a) else call.let_scipy_object(A=a)


@solver(linalg.expm_frechet)
def _expm_frechet(call: Call) -> Any:
    count = 2 if call.compute_expm else 1

    def equivalent(a: Value, e: Value) -> list[Value]:
        (value,), slopes = push_forward(lambda a: [exponential.expm(a)], [a], [e])
        return [value, *filled(slopes, likes([a]))][-count:]

    def one(a: Value, e: Value) -> Any:
        found = call.result(A=a, E=e, compute_expm=True)[-count:]
        results = derived(Equivalent(call.name, equivalent), found, [a, e])
        return tuple(results) if count > 1 else results[0]

    return each_matrix(one, floating(call.A, call.E))


def _root_tangents(out: Values, args: Values, tangents: Slopes) -> Slopes:
    assert tangents[0] is not None
    system, t = Sylvester("scipy.linalg.sqrtm"), cast(tangents[0], out[0].dtype)
    return [solve(system, t, out[0], out[0], is_slope=True)]


def _root(a: Value) -> Value:
    found = host_arrays("scipy.linalg.sqrtm", lambda a: [linalg.sqrtm(a)], [a], [a])
    return attach(Tangents("scipy.linalg.sqrtm", _root_tangents), found, [a])[0]


def _with_estimate(call: Call, a: Value, derivative: Derivative, *more: Value) -> Any:
    """A real matrix may have a complex result. With ``disp=False`` an error estimate follows it."""
    result = call.result(A=a, varies=not is_complex(a))
    value, *rest = result if type(result) is tuple else [result]
    (value,) = derived(derivative, [value], [cast(a, value.dtype), *more]) if a.size else [value]
    return (value, *rest) if rest else value


@solver(linalg.sqrtm)
def _sqrtm(call: Call) -> Any:
    derivative = Tangents(call.name, _root_tangents)
    return each_matrix(lambda a: _with_estimate(call, a, derivative), [_as_matrix(call.A)])


@solver(linalg.signm)
def _signm(call: Call) -> Any:
    derivative = Equivalent(call.name, lambda a: [lu.solve(_root(matmul(a, a)), a)])
    return each_matrix(lambda a: _with_estimate(call, a, derivative), [_as_matrix(call.A)])


class _Principal(Derivative):
    """Of the logarithm, or of a power, whose exponent is a second argument.

    The function of a block triangular matrix has the derivative in its corner.
    """

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self._function = name, function

    def _on_host(self, a: Any, *rest: Any) -> list[Any]:
        result = self._function(a, *rest)
        if a.dtype.kind != "c" and np.abs(result.imag).max() > 1e-6 * np.abs(result).max():
            raise NotDifferentiableError(
                f"{self.name} has no derivative here, because the matrix has a negative eigenvalue"
            )
        return [result if a.dtype.kind == "c" else result.real]

    def value(self, a: Value, *rest: Value) -> Value:
        found = host_arrays(self.name, self._on_host, [a, *rest], [Spec(a.shape, a.dtype)])
        return attach(self, found, [a, *rest])[0]

    def _corner(self, a: Value, t: Value, rest: Values) -> Value:
        size, unit = a.shape[0], magnitude(t) / magnitude(a)
        top, bottom = concat(a, t / unit, axis=1), concat(zeros_like(a), a, axis=1)
        whole = self.value(concat(top, bottom, axis=0), *rest)
        return columns(rows(whole, None, size), size, None) * unit

    def _slope_in_exponent(self, out: Values, args: Values) -> Value:
        return matmul(out[0], _Principal(self.name, linalg.logm).value(args[0]))

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        terms = [None if tangents[0] is None else self._corner(args[0], tangents[0], args[1:])]
        if len(args) > 1 and tangents[1] is not None:
            terms.append(scale(cast(tangents[1], out[0].dtype), self._slope_in_exponent(out, args)))
        return [optional_total(terms)]

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        assert g[0] is not None
        found: list[Value | None] = [None] * len(args)
        if 0 in wanted:
            found[0] = self._corner(transposed(args[0]), g[0], args[1:])
        if 1 in wanted:
            terms = scale(g[0], self._slope_in_exponent(out, args))
            found[1] = reductions.sum(terms, axes=(0, 1), keepdims=False)
        return found


@solver(linalg.logm)
def _logm(call: Call) -> Any:
    derivative = _Principal(call.name, linalg.logm)
    return each_matrix(lambda a: _with_estimate(call, a, derivative), [_as_matrix(call.A)])


@solver(linalg.fractional_matrix_power)
def _power(call: Call) -> Any:
    derivative, exponent = _Principal(call.name, linalg.fractional_matrix_power), on_cpu(call.t)
    return each_matrix(
        lambda a: _with_estimate(call, a, derivative, exponent), [_as_matrix(call.A)]
    )
