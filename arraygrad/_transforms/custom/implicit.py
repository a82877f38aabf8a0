"""Differentiating the solution of an equation by the implicit function theorem."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._array.operands import array_operand
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import linearize
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Slopes, Tracer, Value, is_inexact, stop_gradient
from arraygrad._errors import NotDifferentiableError
from arraygrad._follow.running import call_followed
from arraygrad._graph.replay import Replay
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import (
    Function,
    deliver,
    holds_array,
    is_numeric,
    own_copy,
    result_value,
)
from arraygrad._transforms.custom.calls import CustomCall, lend, take_apart
from arraygrad._transforms.custom.foreign import call_foreign
from arraygrad._transforms.custom.linear_solve import packed, real_size, solve, unpacked
from arraygrad._transforms.custom.rules import Backward, Rules, custom
from arraygrad._transforms.flat import Flat, Like, filled, likes, picked, replaced
from arraygrad._transforms.imperative import no_grad
from arraygrad._transforms.staging import closes_over_tracers, stage


class _Root(Rules):
    """Its operands are the `count` values of a solution, and the parameters of `residual`."""

    def __init__(self, name: str, residual: Flat, count: int) -> None:
        self.name, self._residual, self._count = name, residual, count

    def primal(self, *values: Value) -> Sequence[Value]:
        return list(map(own_copy, values[: self._count]))

    def _point(self, values: Sequence[Value]) -> list[Value]:
        """The operands, where the solution has the derivatives of the levels further out."""
        return [*custom(*values, rules=self), *values[self._count :]]

    def _jacobian(self, point: Sequence[Value], transposed: bool) -> Flat:
        """Multiplication by the Jacobian in the solution."""
        solution, params = point[: self._count], point[self._count :]

        def residual(*x: Value) -> Sequence[Value]:
            return self._residual(*x, *params)

        if transposed:
            pullback = linearize(residual, solution, self.name)[1]
            return lambda *y: filled(pullback(y), likes(solution))

        def multiply(*y: Value) -> list[Value]:
            results, slopes = push_forward(residual, solution, y, self.name)
            return filled(slopes, likes(results))

        return multiply

    def _solve(
        self, point: Sequence[Value], b: Sequence[Value], like: Sequence[Like], transposed: bool
    ) -> Sequence[Value]:
        """A solve with the Jacobian. It is a root itself, which gives it its own derivatives."""
        count, end = len(like), len(like) + len(point)

        def numerically(*values: Value) -> list[Value]:
            apply = self._jacobian(values[: len(point)], transposed)
            return solve(apply, values[len(point) :], like, self.name)

        def misfit(*values: Value) -> list[Value]:
            images = self._jacobian(values[count:end], transposed)(*values[:count])
            return [image - target for image, target in zip(images, values[end:])]

        given = [*point, *b]
        y = call_foreign(self.name, numerically, list(map(stop_gradient, given)), like)
        return custom(*y, *given, rules=_Root(self.name, misfit, count))

    def forward(
        self, values: Sequence[Value], wanted: Sequence[int]
    ) -> tuple[Sequence[Value], Sequence[Value], Backward]:
        def backward(g: Sequence[Value], point: Sequence[Value]) -> Slopes:
            def residual(*params: Value) -> Sequence[Value]:
                return self._residual(*replaced(point, wanted, params))

            results, pullback = linearize(residual, picked(point, wanted), self.name)
            adjoint = self._solve(point, [-part for part in g], likes(results), transposed=True)
            return replaced([None] * len(point), wanted, pullback(adjoint, retain=False))

        point = self._point(values)
        return point[: self._count], point, backward

    def push(
        self, values: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        point = self._point(values)
        solution = point[: self._count]
        results, slopes = push_forward(self._residual, point, tangents, self.name)
        b = [-slope for slope in filled(slopes, likes(results))]
        return solution, self._solve(point, b, likes(solution), transposed=False)


def _checked(name: str, residual: Flat, count: int, tol: float | None, *point: Value) -> Any:
    """The solution, if its residual is small against the terms that the residual is made of."""
    results = residual(*point)
    if any(isinstance(result, Tracer) for result in results):
        raise NotDifferentiableError(
            f"the residual of {name} closes over an array that belongs to a transform, and cannot "
            "be traced. Pass that array among the parameters."
        )
    unknowns, equations = (sum(map(real_size, part)) for part in (point[:count], results))
    if unknowns != equations or not all(map(is_inexact, results)):
        raise ValueError(
            f"{name} has {unknowns} unknowns, but its residual has {equations} elements of "
            f"{', '.join(str(r.dtype) for r in results)}. Return a floating one for each unknown."
        )
    here = packed(results)
    eps = max(float(np.finfo(value.dtype).eps) for value in (*point[:count], *results))
    step = 1e-3

    def response(positions: Sequence[int], floor: float, rough: bool) -> float:
        """How far the residual moves as the values at `positions` grow, per relative change."""
        values = picked(point, positions)
        vector = packed(values)
        change = step * (vector + np.copysign(floor, vector))
        change[::2] *= -1 if rough else 1
        moved = packed(
            residual(*replaced(point, positions, unpacked(vector + change, likes(values))))
        )
        return float(np.max(np.abs(moved - here), initial=0.0, where=np.isfinite(moved))) / step

    size = float(np.max(np.abs(here), initial=0.0))
    tol = max(1e-4, 10 * eps**0.5) if tol is None else tol
    with np.errstate(all="ignore"):
        allowed = tol * response(range(count), 1e-4, rough=False)
        if not size <= allowed:
            params = [k for k in range(count, len(point)) if is_inexact(point[k])]
            allowed += tol * response(params, 0.0, rough=False)
            allowed += 100 * eps * response(range(count), 0.0, rough=True)
    if not size <= allowed:
        raise RuntimeError(
            f"the residual of {name} is not small at the solution: it reaches {size:.2e}, and "
            f"{allowed:.2e} is allowed. Let the solver converge further, or pass a larger tol."
        )
    return list(map(own_copy, point[:count]))


def _solution(name: str, solver: Function, params: Any) -> tuple[list[Value], trees.Structure]:
    call = CustomCall(name, solver, (params,), {})
    # What the solver closes over, such as its first guess, has no bearing on the solution.
    with no_grad() if closes_over_tracers([solver]) else contextlib.nullcontext():
        solution = list(map(stop_gradient, call.primal(*map(stop_gradient, call.values))))
    if not solution or not all(map(is_inexact, solution)):
        raise TypeError(f"the solver {name} must return floating arrays")
    return solution, call.structure


def _implicit(
    residual: Function, solver: Function, tol: float | None, /, *args: Any, **kwargs: Any
) -> Any:
    if len(args) != 1 or kwargs:
        raise TypeError("an implicit function takes one argument; put several into a tuple or dict")
    name = getattr(solver, "__name__", "the solver")
    solution, structure = _solution(name, solver, args[0])
    arrays, layout = take_apart(args[0])
    count, point = len(solution), [*solution, *map(array_operand, arrays)]

    def of_arrays(*given: Any) -> list[Value]:
        unknowns, params = structure.unflatten(given[:count]), layout.rebuild(given[count:])
        result = call_followed(residual, unknowns, params)
        leaves = trees.flatten(result)[0]
        if not all(map(is_numeric, leaves)):
            raise TypeError(f"the residual of {name} must return arrays")
        return list(map(result_value, leaves))

    def of_values(*values: Value) -> list[Value]:
        return of_arrays(*map(lend, values))

    flat: Flat = of_values
    roots = [residual, layout.statics]
    is_transformed = current_trace() is not None or any(isinstance(v, Tracer) for v in point)
    if is_transformed or closes_over_tracers(roots):
        # As a graph, the residual has what it closes over among its parameters, as it is now.
        staged = stage(of_arrays, point, roots)
        if staged is not None and all(k < len(point) for k in staged.written):
            staged.graph.outputs = staged.graph.outputs[: staged.count]
            flat, roots = Replay(staged.graph.pruned()), []
            point += staged.captured
    check = functools.partial(_checked, name, flat, count, tol)
    checked = call_foreign(name, check, list(map(stop_gradient, point)), likes(solution), roots)
    results = custom(*checked, *point[count:], rules=_Root(name, flat, count))
    raw = not holds_array(args)
    return structure.unflatten([deliver(result, raw) for result in results])


def implicit(residual: Function, solver: Function, *, tol: float | None = None) -> Function:
    """``params -> solver(params)``, differentiated from ``residual(solution, params) == 0``.

    The solver may be any code, and is not differentiated. Small systems are solved directly for
    the derivative, and large ones without their matrix. It raises RuntimeError if that fails, or if
    the residual exceeds `tol` relative to its terms: by default 1e-4, and 3e-3 in float32.

    >>> root = ag.implicit(lambda x, p: x**2 - p, lambda p: np.sqrt(np.asarray(p)))
    >>> ag.grad(root)(4.0)
    np.float64(0.25)
    """
    for part in residual, solver:
        if not callable(part):
            raise TypeError(f"implicit takes two functions, not {type(part).__name__}")
    return functools.partial(_implicit, residual, solver, tol)
