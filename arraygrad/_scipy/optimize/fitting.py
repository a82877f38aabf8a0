"""Least squares: nonlinear, fitted to data, and linear with bounds."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, sparse

from arraygrad._array.array import wrap
from arraygrad._core.value import Value
from arraygrad._follow.kinds import numpy_type
from arraygrad._follow.running import call_followed
from arraygrad._ops import elementwise, trigonometric
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import cast
from arraygrad._ops.linalg import lu, triangular
from arraygrad._ops.linalg.algebra import as_column
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.shapes import reshaped, transposed
from arraygrad._scipy._functions import as_tuple, handed, helper, staged, watcher
from arraygrad._scipy._results import refusing, with_fields
from arraygrad._scipy._solving import Call, derived, floating, in_double, on_cpu, solver
from arraygrad._scipy.optimize.limits import Limits
from arraygrad._scipy.optimize.minima import flat_guess
from arraygrad._scipy.optimize.optimality import Function, gradient_of, jacobian_of, summed
from arraygrad._transforms.solving.attached import Equivalent, Values
from arraygrad._transforms.solving.callbacks import Callback

#: What each loss makes of the squared residuals.
_LOSSES: dict[str, Callable[[Value], Value]] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (elementwise.sqrt(1 + z) - 1),
    "huber": lambda z: where(z <= 1, z, 2 * elementwise.sqrt(where(z <= 1, 1.0, z)) - 1),
    "cauchy": elementwise.log1p,
    "arctan": trigonometric.atan,
}


def _flat(x: Value) -> Value:
    return cast(reshaped(x, (x.size,)), np.dtype(float))


def _residuals_of(f: Callback, x: Any) -> tuple[Function, list[Value]]:
    f.visit(x)
    params = f.seal()
    count = len(params)
    return lambda x, given: _flat(f(x, *given[:count])[0]), params


class _Fit:
    """The least sum of squared `residuals`, whose parameters are `params`."""

    def __init__(
        self,
        limits: Limits,
        residuals: Function,
        params: Values,
        x: Any,
        success: Any,
        loss: str = "linear",
        unit: Any = 1.0,
    ) -> None:
        count = len(params)

        def cost(x: Value, given: Values) -> Value:
            ratios, unit = residuals(x, given) / given[count], given[count]
            return summed(_LOSSES[loss](ratios * ratios)) * (0.5 * unit * unit)

        self._residuals, self._cost = residuals, cost
        unit = reshaped(_flat(on_cpu(unit)), ())
        self.problem, self.args = limits.problem(cost, [*params, unit], x, success)
        self.x = lambda field: self.problem.solution(field, self.args)

    def at(self, function: Function, field: Any) -> Any:
        return self.problem.at_solution(function, field, self.args)

    def result(self, name: str, found: Any, *, has_jacobian: bool = False) -> Any:
        residuals, cost = self._residuals, self._cost
        functions: dict[str, Function] = {
            "x": lambda x, given: x,
            "fun": residuals,
            "fvec": residuals,
            "grad": lambda x, given: gradient_of(cost, x, given),
        }
        if has_jacobian:
            functions["jac"] = lambda x, given: jacobian_of(residuals, x, given)
        makers = {key: lambda key=key: self.at(functions[key], found[key]) for key in functions}
        makers["cost"] = lambda: self.problem.least_value(found["cost"], self.args)  # type: ignore[assignment, misc]
        return with_fields(name, found, makers, self.args)

    def covariance(self, field: Any, *, is_scaled: bool) -> Any:
        residuals = self._residuals

        def function(x: Value, given: Values) -> Value:
            slopes = jacobian_of(residuals, x, given)
            inverse = lu.inv(matmul(transposed(slopes), slopes), tolerant=True)
            if not is_scaled:
                return inverse
            errors = residuals(x, given)
            return inverse * (summed(errors * errors) / max(errors.size - x.size, 0))

        return field if field is None else self.at(function, field)


def _loss(call: Call, options: Any) -> tuple[str, Any]:
    loss = options.get("loss", "linear")
    if callable(loss):
        call.refuse("with a loss of your own", "Put the loss into the residuals, or use minimize.")
    return loss, options.get("f_scale", 1.0)


@solver(optimize.least_squares)
def _least_squares(call: Call) -> Any:
    start, extra = flat_guess(call.x0), (tuple(call.args), call.kwargs)
    f, limits = staged(call, call.fun, [start], *extra), Limits(call, start)
    loss = _loss(call, {"loss": call.loss, "f_scale": call.f_scale})
    found = call.result(
        fun=handed(f),
        args=(),
        kwargs=None,
        jac=helper(call, call.jac, [start], *extra),
        bounds=limits.sides(call.bounds),
        callback=watcher(call, call.callback),
    )
    fit = _Fit(limits, *_residuals_of(f, found["x"]), found["x"], found["success"], *loss)
    is_dense = numpy_type(found["jac"]) is np.ndarray
    return fit.result(call.name, found, has_jacobian=is_dense and call.loss == "linear")


def _succeeded(status: Any) -> Value:
    status = on_cpu(status)
    return (status >= 1) & (status <= 4)


@solver(optimize.leastsq)
def _leastsq(call: Call) -> Any:
    start, args = flat_guess(call.x0), as_tuple(call.args)
    f = staged(call, call.func, [start], args)
    slopes = helper(call, call.Dfun, [start], args)
    x, *rest = call.result(func=handed(f), args=(), Dfun=slopes, varies=bool(call.full_output))
    fit = _Fit(Limits(call, start), *_residuals_of(f, x), x, _succeeded(rest[-1]))
    if call.full_output:
        rest[:2] = fit.covariance(rest[0], is_scaled=False), fit.result(call.name, rest[1])
    return fit.x(x), *rest


def _whitened(errors: Value, sigma: Value) -> Value:
    if sigma.ndim < 2 or sigma.size == 1:
        return errors / _flat(sigma)
    factor = triangular.cholesky(sigma)
    return _flat(triangular.solve_triangular(factor, as_column(errors), lower=True, guarded=False))


def _model(function: Any, parameters: Any, xdata: Any) -> Any:
    return call_followed(function, xdata, *parameters)


@solver(optimize.curve_fit)
def _curve_fit(call: Call) -> Any:
    if call.nan_policy == "omit":
        call.refuse("with nan_policy='omit'", "Leave those points out of the data.")
    signature = None if call.p0 is not None else inspect.signature(call.f)
    if signature is None:
        start = flat_guess(call.p0)
    else:
        kinds = [p.kind for p in signature.parameters.values()]
        start = np.ones(
            max(sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds) - 1, 1)
        )
    xdata, limits, loss = call.xdata, Limits(call, start), _loss(call, call.further)
    if issubclass(numpy_type(xdata), list | tuple | np.ndarray):
        xdata = wrap(in_double(xdata))

    def as_model(function: Any) -> Any:
        def model(xdata: Any, *parameters: Any) -> Any:
            return function(np.array(parameters))

        model.__signature__ = signature  # type: ignore[attr-defined]
        return model

    def closed(function: Any) -> Any:
        return lambda parameters, *rest: _model(function, parameters, xdata)

    f = staged(call, closed(call.f), [start], [call.f, xdata])
    jac = (
        helper(call, closed(call.jac), [start], [call.jac, xdata], adapt=as_model)
        if callable(call.jac)
        else call.jac
    )
    data = floating(call.ydata, 1.0 if call.sigma is None else call.sigma)
    x, covariance, report, *rest = call.result(
        f=handed(f, as_model),
        xdata=xdata if numpy_type(xdata) is np.ndarray else None,
        ydata=data[0],
        sigma=None if call.sigma is None else data[1],
        bounds=limits.sides(call.bounds),
        jac=jac,
        full_output=True,
    )
    model, params = _residuals_of(f, x)
    count = len(params)

    def residuals(x: Value, given: Values) -> Value:
        return _whitened(model(x, given) - _flat(given[count]), cast(given[count + 1], x.dtype))

    fit = _Fit(limits, residuals, [*params, *data], x, True, *loss)
    if loss[0] == "linear":
        covariance = fit.covariance(covariance, is_scaled=not call.absolute_sigma)
    else:
        covariance = refusing(
            f"the covariance of {call.name} with a robust loss", covariance, fit.args
        )
    return (
        fit.x(x),
        covariance,
        *([fit.result(call.name, report), *rest] if call.full_output else ()),
    )


def _linear(x: Value, given: Values) -> Value:
    return _flat(matmul(cast(given[0], x.dtype), as_column(x))) - _flat(given[1])


@solver(optimize.nnls)
def _nnls(call: Call) -> Any:
    params = floating(call.A, call.b)
    x, distance = call.result(A=params[0], b=params[1])
    limits = Limits(call, np.zeros(params[0].shape[1]))
    limits.between(0.0, np.inf)
    fit = _Fit(limits, _linear, params, x, True)
    value = on_cpu(distance)
    cost = on_cpu(fit.problem.least_value(wrap(0.5 * value * value), fit.args))
    derivative = Equivalent(call.name, lambda cost: [elementwise.sqrt(2 * cost)])
    return fit.x(x), derived(derivative, [distance], [cost])[0]


@solver(optimize.lsq_linear)
def _lsq_linear(call: Call) -> Any:
    if sparse.issparse(call.A) or hasattr(call.A, "matvec"):
        call.refuse("for a matrix that is not dense", "Use scipy.optimize.least_squares.")
    params = floating(call.A, call.b)
    limits = Limits(call, np.zeros(params[0].shape[1]))
    found = call.result(A=params[0], b=params[1], bounds=limits.sides(call.bounds), varies=True)
    return _Fit(limits, _linear, params, found["x"], found["success"]).result(call.name, found)
