"""The bounds and constraints of a minimisation, in all the forms that SciPy takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize, sparse

from arraygrad._core.value import Value
from arraygrad._follow.running import call_followed
from arraygrad._ops.fitting import cast, expand
from arraygrad._ops.joining import concat
from arraygrad._ops.shapes import reshaped
from arraygrad._scipy._functions import handed, helper, staged
from arraygrad._scipy._solving import Argument, Call, in_double, on_cpu
from arraygrad._scipy.optimize.optimality import Function, Problem, arguments
from arraygrad._transforms.solving.attached import Values
from arraygrad._transforms.solving.callbacks import Callback


def _vector(given: Any, size: int) -> Value:
    value = in_double(given)
    return expand(reshaped(value, (value.size,)), (size,))


def _remade(original: Any, **fields: Any) -> Argument:
    """An object like `original` for SciPy, with the numbers or functions for some of its fields."""
    kind, kept = type(original), {k: v for k, v in vars(original).items() if k not in fields}
    parts = {
        name: field if type(field) is Argument else Argument(np.array, [field])
        for name, field in fields.items()
    }
    sizes = [(name, part.make) for name, part in parts.items()]

    def make(*arrays: Any) -> Any:
        made, start = object.__new__(kind), 0
        vars(made).update(kept)
        for (name, make_part), count in zip(sizes, counts):
            vars(made)[name], start = make_part(*arrays[start : start + count]), start + count
        return made

    counts = [len(part.values) for part in parts.values()]
    return Argument(make, [value for part in parts.values() for value in part.values])


def _as_argument(function: Any) -> Argument:
    return function if type(function) is Argument else Argument(lambda: function, [])


class Limits:
    """Collects them for unknowns like the vector `start`, and gives what SciPy gets for each."""

    def __init__(self, call: Call, start: Value) -> None:
        self._call, self._start = call, start
        self._bounds: list[Value] = []
        self._constraints: list[tuple[Callback, Value, Value]] = []

    def between(self, lower: Any, upper: Any) -> list[Value]:
        self._bounds = [_vector(side, self._start.size) for side in (lower, upper)]
        return self._bounds

    def sides(self, bounds: Any) -> Any:
        """For bounds that are a `Bounds`, or all the lower ones and all the upper ones."""
        if isinstance(bounds, optimize.Bounds):
            lower, upper = self.between(bounds.lb, bounds.ub)
            return _remade(bounds, lb=lower, ub=upper)
        if len(bounds) == 2 and not all(type(side) is float and np.isinf(side) for side in bounds):
            self.between(*bounds)
        return bounds

    def pairs(self, bounds: Any) -> Any:
        """For bounds that are None, a `Bounds`, or a pair for each unknown."""
        if bounds is None or isinstance(bounds, optimize.Bounds):
            return bounds and self.sides(bounds)
        bounds = [tuple(pair) for pair in call_followed(list, bounds)]
        ends = zip(zip(*bounds), (-np.inf, np.inf))
        self.between(*([end if x is None else x for x in side] for side, end in ends))
        return bounds

    def _add(self, function: Any, args: Sequence[Any], lower: Any, upper: Any) -> list[Any]:
        callback = staged(self._call, function, [self._start], args)
        sides = [_vector(side, callback.results[0].size) for side in (lower, upper)]
        self._constraints.append((callback, sides[0], sides[1]))
        return [handed(callback), *sides]

    def constraint(self, given: Any) -> Any:
        call, start = self._call, self._start
        if isinstance(given, optimize.LinearConstraint):
            matrix = given.A
            _, lower, upper = self._add(_product, [matrix], given.lb, given.ub)
            dense = {} if sparse.issparse(matrix) else {"A": on_cpu(matrix)}
            return _remade(given, lb=lower, ub=upper, **dense)
        if isinstance(given, optimize.NonlinearConstraint):
            function, lower, upper = self._add(given.fun, (), given.lb, given.ub)
            jac = _as_argument(helper(call, given.jac, [start]))
            hess = _as_argument(helper(call, given.hess, [start, lower]))
            return _remade(given, fun=function, lb=lower, ub=upper, jac=jac, hess=hess)
        if not isinstance(given, dict) or not {"type", "fun"} <= given.keys():
            return given  # SciPy says what is wrong with it.
        args, upper = tuple(given.get("args", ())), 0.0 if given["type"].lower() == "eq" else np.inf
        result = {"type": given["type"], "fun": self._add(given["fun"], args, 0.0, upper)[0]}
        if given.get("jac") is not None:
            result["jac"] = helper(call, given["jac"], [start], args)
        return result

    def problem(
        self, objective: Function, params: Values, x: Any, success: Any
    ) -> tuple[Problem, list[Value]]:
        """With the arguments of its derivatives. Those begin as `params` do, for `objective`."""
        size, values, parts = self._start.size, list(params), []
        root = reshaped(on_cpu(x), (size,))
        for callback, _, _ in self._constraints:
            callback.visit(root)
            captured = callback.seal()
            parts.append((callback, slice(len(values), len(values) + len(captured))))
            values += captured
        first = len(values)
        if self._bounds or parts:
            values += self._bounds or self.between(-np.inf, np.inf)
        if parts:
            _, lower, upper = zip(*self._constraints)
            values += concat(*lower, axis=0), concat(*upper, axis=0)

        def constraints(x: Value, given: Values) -> Value:
            found = (callback(x, *given[part])[0] for callback, part in parts)
            return concat(*(cast(reshaped(c, (c.size,)), x.dtype) for c in found), axis=0)

        problem = Problem(
            self._call.name,
            objective,
            (lambda given: given[first:]) if len(values) > first else None,
            constraints if parts else None,
        )
        return problem, arguments(root, on_cpu(success), self._start, values)


def _product(x: Any, matrix: Any) -> Any:
    from arraygrad._follow import operators

    return operators.apply(operators.OPERATIONS["@"], matrix, x)
