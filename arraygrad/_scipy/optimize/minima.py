"""Minimisers, of one unknown and of several."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from arraygrad._core.value import Value
from arraygrad._ops.shapes import reshaped
from arraygrad._scipy._functions import as_tuple, handed, helper, staged, watcher
from arraygrad._scipy._results import refusing, with_fields
from arraygrad._scipy._solving import Call, on_cpu, solver
from arraygrad._scipy.optimize.limits import Limits
from arraygrad._scipy.optimize.optimality import Problem, gradient_of
from arraygrad._scipy.optimize.roots import first_guess
from arraygrad._transforms.solving.attached import Values
from arraygrad._transforms.solving.callbacks import Callback


class _Minimum:
    """What a minimiser found for `f`, whose argument has the shape `shape`."""

    def __init__(self, f: Callback, shape: Any, limits: Limits, x: Any, success: Any) -> None:
        f.visit(reshaped(on_cpu(x), shape))
        params = f.seal()
        count = len(params)

        def objective(x: Value, given: Values) -> Value:
            return reshaped(f(reshaped(x, shape), *given[:count])[0], ())

        self._objective = objective
        self._problem: Problem
        self._problem, self.args = limits.problem(objective, params, x, success)

    def x(self, field: Any) -> Any:
        return self._problem.solution(field, self.args)

    def fun(self, field: Any) -> Any:
        return self._problem.least_value(field, self.args)

    def slope(self, field: Any) -> Any:
        objective = self._objective
        return self._problem.at_solution(
            lambda x, p: gradient_of(objective, x, p), field, self.args
        )

    def result(self, name: str, found: Any) -> Any:
        makers = {"x": lambda: self.x(found["x"]), "fun": lambda: self.fun(found["fun"])}
        # trust-constr has the Jacobians of the constraints under "jac".
        slope = "grad" if "grad" in found else "jac"
        if found.get(slope) is not None and np.shape(found[slope]) == np.shape(found["x"]):
            makers[slope] = lambda: self.slope(found[slope])
        return with_fields(name, found, makers, self.args)


def flat_guess(given: Any) -> Value:
    start = first_guess(given)
    return reshaped(start, (start.size,))


@solver(optimize.minimize)
def _minimize(call: Call) -> Any:
    if callable(call.method):
        call.refuse("with a method of your own", "Use ag.implicit on the gradient.")
    start, args = flat_guess(call.x0), as_tuple(call.args)
    f, limits = (
        staged(call, call.fun, [start], args, has_parts=call.jac is True),
        Limits(call, start),
    )
    constraints = call.constraints or ()
    constraints = constraints if isinstance(constraints, list | tuple) else [constraints]
    found = call.result(
        fun=handed(f),
        args=(),
        jac=helper(call, call.jac, [start], args),
        hess=helper(call, call.hess, [start], args),
        hessp=helper(call, call.hessp, [start, start], args),
        bounds=limits.pairs(call.bounds),
        constraints=list(map(limits.constraint, constraints)),
        callback=watcher(call, call.callback),
    )
    return _Minimum(f, start.shape, limits, found["x"], found["success"]).result(call.name, found)


def _inside(ends: Any) -> Value:
    """A first point for a search along a line."""
    return np.zeros(()) if ends is None else (flat_guess(ends[0]) + flat_guess(ends[1])) * 0.5


@solver(optimize.minimize_scalar)
def _minimize_scalar(call: Call) -> Any:
    if callable(call.method):
        call.refuse("with a method of your own", "Use ag.implicit on the derivative.")
    start = reshaped(_inside(call.bracket if call.bounds is None else call.bounds), ())
    f, limits = (
        staged(call, call.fun, [start], as_tuple(call.args)),
        Limits(call, reshaped(start, (1,))),
    )
    if call.bounds is not None:
        limits.between(*call.bounds)
    found = call.result(fun=handed(f), args=())
    return _Minimum(f, (), limits, found["x"], found["success"]).result(call.name, found)


def _as_tuple(call: Call, minimum: _Minimum, found: Any, extra: Any = None) -> Any:
    """The results of the older functions: the solution, the least value, and reports."""
    if not getattr(call, "full_output", True):
        return minimum.x(found[0])
    rest = refusing(f"a report of {call.name}", found[2:], minimum.args) if extra is None else extra
    return minimum.x(found[0]), minimum.fun(found[1]), *rest


@solver(optimize.brent, optimize.golden, optimize.fminbound)
def _along_line(call: Call) -> Any:
    is_bounded = hasattr(call, "x1")
    start = reshaped(_inside((call.x1, call.x2) if is_bounded else call.brack), ())
    f, limits = (
        staged(call, call.func, [start], tuple(call.args)),
        Limits(call, reshaped(start, (1,))),
    )
    if is_bounded:
        limits.between(call.x1, call.x2)
    found = call.result(func=handed(f), args=(), full_output=True)
    success = on_cpu(found[2]) == 0 if is_bounded else True
    return _as_tuple(call, _Minimum(f, (), limits, found[0], success), found)


@solver(optimize.fmin, optimize.fmin_bfgs, optimize.fmin_cg, optimize.fmin_powell)
def _unbounded(call: Call) -> Any:
    if call.retall:
        call.refuse("with retall=True", "Leave that option out.")
    start, args, name = flat_guess(call.x0), tuple(call.args), "f" if hasattr(call, "f") else "func"
    f = staged(call, getattr(call, name), [start], args)
    changes = {name: handed(f), "args": (), "callback": watcher(call, call.callback)}
    if hasattr(call, "fprime"):
        changes["fprime"] = helper(call, call.fprime, [start], args)
    found = call.result(full_output=True, **changes)
    minimum = _Minimum(f, start.shape, Limits(call, start), found[0], on_cpu(found[-1]) == 0)
    return _as_tuple(call, minimum, found)


@solver(optimize.fmin_l_bfgs_b)
def _l_bfgs_b(call: Call) -> Any:
    start, args = flat_guess(call.x0), tuple(call.args)
    f = staged(
        call, call.func, [start], args, has_parts=call.fprime is None and not call.approx_grad
    )
    limits = Limits(call, start)
    found = call.result(
        func=handed(f),
        args=(),
        fprime=helper(call, call.fprime, [start], args),
        bounds=limits.pairs(call.bounds),
        callback=watcher(call, call.callback),
    )
    minimum = _Minimum(f, start.shape, limits, found[0], on_cpu(found[2]["warnflag"]) == 0)
    makers = {"grad": lambda: minimum.slope(found[2]["grad"])}
    return _as_tuple(call, minimum, found, [with_fields(call.name, found[2], makers, minimum.args)])
