"""The derivatives of a minimum, from the conditions of Karush, Kuhn and Tucker.

Bounds and constraints that hold the solution back are taken to keep doing so nearby. Which they
are, and their multipliers, is worked out here, since few of SciPy's methods say.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import nnls

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.forward import push_forward
from arraygrad._core.value import Slopes, Spec, Value, stop_gradient
from arraygrad._ops import reductions
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import cast
from arraygrad._ops.guarded import scale
from arraygrad._ops.shapes import reshaped, transposed
from arraygrad._scipy._solving import derived
from arraygrad._transforms.flat import filled, likes
from arraygrad._transforms.solving.attached import Derivative, Equivalent, Values, pulled
from arraygrad._transforms.solving.host import host_arrays
from arraygrad._transforms.solving.roots import Linearised, attach_root, packed

#: A function of the unknowns, as a vector, and of all the parameters.
Function = Callable[[Value, Values], Value]

#: A bound further away than this, against the size of the solution, is not looked at.
_NEAR = 0.01


def gradient_of(function: Function, x: Value, params: Values) -> Value:
    one = np.ones((), x.dtype)
    return filled(pulled(lambda v: [function(v, params)], [x], [one], [0]), likes([x]))[0]


def jacobian_of(function: Function, x: Value, params: Values) -> Value:
    """By columns, for a function that returns a vector."""

    def column(t: Value) -> list[Value]:
        results, slopes = push_forward(lambda v: [function(v, params)], [x], [t])
        return filled(slopes, likes(results))

    return transposed(map_batch(column, [np.eye(x.size, dtype=x.dtype)], [True])[0])


def summed(terms: Value) -> Value:
    return reductions.whole(reductions.sum, terms)


class Problem:
    """Minimise `objective` with the unknowns, and the vector `constraints`, between limits.

    `limits` gives the lower and upper ones of the unknowns, and then those of the constraints.
    The arguments of its derivatives are the solution, the solver's verdict and first guess, and
    the parameters.
    """

    def __init__(
        self,
        name: str,
        objective: Function,
        limits: Callable[[Values], Sequence[Value]] | None = None,
        constraints: Function | None = None,
    ) -> None:
        self.name, self._limits, self._constraints = name, limits, constraints
        self._objective: Function = lambda x, p: cast(reshaped(objective(x, p), ()), x.dtype)

    def _held(self, x: Any, start: Any, *params: Any) -> list[Any]:
        """For the unknowns and for the constraints, the side that holds each; the multipliers."""
        assert self._limits is not None
        slope: Any = gradient_of(self._objective, x, params)
        limits: list[Any] = list(self._limits(params))
        probe = np.sin(np.arange(1.0, len(x) + 1) ** 2)
        bend = push_forward(lambda v: [gradient_of(self._objective, v, params)], [x], [probe])[1]
        curvature = float(
            np.linalg.norm(np.asarray(filled(bend, likes([x]))[0])) / np.linalg.norm(probe)
        )
        curvature = curvature if np.isfinite(curvature) else 0.0
        reach = _NEAR * (max(np.abs(x).max(), np.abs(start).max()) or 1.0)
        values, lengths, normals = x, np.ones(len(x)), np.zeros((0, len(x)))
        if self._constraints is not None:
            normals = np.asarray(jacobian_of(self._constraints, x, params))
            values = np.r_[x, self._constraints(x, params)]
            lengths = np.r_[lengths, np.linalg.norm(normals, axis=1)]
        lower, upper = np.concatenate(limits[::2]), np.concatenate(limits[1::2])
        with np.errstate(all="ignore"):
            gaps = np.stack([values - lower, upper - values]) / lengths
        sides, gaps, is_fixed = (
            np.where(gaps[0] <= gaps[1], -1, 1),
            gaps.min(axis=0),
            lower == upper,
        )
        near = np.flatnonzero((gaps <= reach) | is_fixed)
        forces = np.zeros(len(values))
        if self._constraints is None:
            forces[near] = -sides[near] * slope[near]
        elif len(near):
            rows = np.zeros((len(near), len(x)))
            is_bound = near < len(x)
            rows[is_bound, near[is_bound]], rows[~is_bound] = 1, normals[near[~is_bound] - len(x)]
            rows *= (sides / np.where(lengths > 0, lengths, 1))[near, None]
            both = nnls(np.concatenate([rows, -rows[is_fixed[near]]]).T, -slope)[0]
            forces[near] = both[: len(near)]
            forces[is_fixed] -= both[len(near) :]
        # Without this limit, would the solution move further than it is from the limit?
        with np.errstate(all="ignore"):
            sides *= is_fixed | (forces > curvature * np.maximum(gaps, 0))
            multipliers = np.where(sides != 0, forces * sides / lengths, 0.0)
        return [sides[: len(x)], sides[len(x) :], multipliers[len(x) :]]

    def _lagrangian(self, x: Value, multipliers: Value, sides: Value, params: Values) -> Value:
        if self._constraints is None:
            return self._objective(x, params)
        terms = scale(multipliers, self._excess(x, sides, params))
        return self._objective(x, params) + summed(where(sides != 0, terms, 0.0))

    def _excess(self, x: Value, sides: Value, params: Values) -> Value:
        assert self._constraints is not None and self._limits is not None
        return self._constraints(x, params) - where(sides < 0, *self._limits(params)[2:])

    def _clamped(self, x: Value, held: Value, params: Values) -> Value:
        assert self._limits is not None
        return where(held != 0, where(held < 0, *self._limits(params)[:2]), x)

    def _conditions(self, x: Value, *rest: Value) -> list[Value]:
        if self._limits is None:
            return [gradient_of(self._objective, x, rest)]
        multipliers, held, sides, *params = rest
        slope = gradient_of(lambda v, p: self._lagrangian(v, multipliers, sides, p), x, params)
        first = where(held != 0, x - self._clamped(x, held, params), slope)
        if self._constraints is None:
            return [first, multipliers]
        return [first, where(sides != 0, self._excess(x, sides, params), multipliers)]

    def _equations(self, args: Values) -> tuple[list[Value], list[Value]]:
        """The unknowns of `_conditions` at the solution, and its other arguments."""
        x, _, start, *params = args
        if self._limits is None:
            return [x], params
        count = self._limits(params)[-1].size if self._constraints is not None else 0
        like = [Spec((n,), np.dtype(k)) for n, k in ((x.size, int), (count, int), (count, x.dtype))]
        held, sides, multipliers = host_arrays(self.name, self._held, [x, start, *params], like)
        return [x, multipliers], [held, sides, *params]

    def _moving(self, args: Values) -> tuple[list[Value], list[Value]]:
        unknowns, rest = self._equations(args)
        verdict = args[1], args[2]
        return attach_root(self.name, self._conditions, unknowns, rest, verdict=verdict), rest

    def at_solution(self, function: Function, field: Any, args: Values) -> Any:
        """`field`, which is `function` at the solution, for the user."""

        def equivalent(*values: Value) -> list[Value]:
            return [function(self._moving(values)[0][0], values[3:])]

        return derived(Equivalent(self.name, equivalent), [field], args)[0]

    def solution(self, field: Any, args: Values) -> Any:
        return self.at_solution(lambda x, params: x, field, args)

    def envelope(self, args: Values) -> Callable[..., list[Value]]:
        """A function of `args` whose first derivative there is that of the least value."""
        unknowns, rest = self._moving(args)
        system = Linearised(self.name, self._conditions, likes(unknowns), judged=args[0].size)

        def checked(*point: Any) -> list[Any]:
            system.require_converged(*point)
            return [1]

        point = [packed(unknowns), *rest, *args[1:3]]
        (one,) = host_arrays(self.name, checked, point, [np.ones((), args[0].dtype)])

        def value(*values: Value) -> list[Value]:
            x, params = unknowns[0], values[3:]
            if self._limits is None:
                return [self._objective(x, params) * one]
            x = self._clamped(x, rest[0], params)
            return [self._lagrangian(x, unknowns[1], rest[1], params) * one]

        return value

    def least_value(self, field: Any, args: Values) -> Any:
        return derived(_LeastValue(self), [field], args)[0]


class _LeastValue(Derivative):
    """To first order the solution's own movement does not matter, so it need not be unique."""

    def __init__(self, problem: Problem) -> None:
        self.name, self._problem = problem.name, problem

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        return Equivalent(self.name, self._problem.envelope(args)).push(out, args, tangents)

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        return Equivalent(self.name, self._problem.envelope(args)).pull(out, args, g, wanted)


def arguments(x: Value, success: Value, start: Value, params: Values) -> list[Value]:
    """Those of the derivatives of a `Problem`."""
    x = cast(reshaped(x, (x.size,)), np.dtype(float))
    return [*map(stop_gradient, (x, success, start)), *params]
