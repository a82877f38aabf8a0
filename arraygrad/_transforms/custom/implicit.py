"""Differentiating the solution of an equation by the implicit function theorem."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._array.operands import array_operand
from arraygrad._core import pins
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Tracer, Value, is_complex, is_inexact, stop_gradient, unbox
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
from arraygrad._transforms.bridges.gate import bridging
from arraygrad._transforms.closures import closes_over_tracers
from arraygrad._transforms.custom.calls import CustomCall, lend, take_apart
from arraygrad._transforms.custom.foreign import call_foreign
from arraygrad._transforms.custom.linear_solve import LinearSolver
from arraygrad._transforms.flat import Flat, likes, picked, replaced
from arraygrad._transforms.imperative import no_grad
from arraygrad._transforms.solving import roots as solving
from arraygrad._transforms.solving.host import is_at_hand
from arraygrad._transforms.staging import stage


def _real_size(value: Value) -> int:
    return value.size * (1 + is_complex(value))


def _packed(values: Sequence[Value]) -> Any:
    return np.array(solving.packed(values), float)


def _checked(name: str, residual: Flat, count: int, tol: float | None, *point: Value) -> Any:
    """The solution, if its residual is small against the terms that the residual is made of."""
    results = residual(*point)
    if any(isinstance(result, Tracer) for result in results):
        raise NotDifferentiableError(
            f"the residual of {name} closes over an array that belongs to a transform, and cannot "
            "be traced. Pass that array among the parameters."
        )
    unknowns, equations = (sum(map(_real_size, part)) for part in (point[:count], results))
    if unknowns != equations or not all(map(is_inexact, results)):
        raise ValueError(
            f"{name} has {unknowns} unknowns, but its residual has {equations} elements of "
            f"{', '.join(str(r.dtype) for r in results)}. Return a floating one for each unknown."
        )
    here = _packed(results)
    eps = max(float(np.finfo(value.dtype).eps) for value in (*point[:count], *results))
    step = 1e-3

    def response(positions: Sequence[int], floor: float, rough: bool) -> float:
        """How far the residual moves as the values at `positions` grow, per relative change."""
        values = picked(point, positions)
        vector = _packed(values)
        change = step * (vector + np.copysign(floor, vector))
        change[::2] *= -1 if rough else 1
        moved = _packed(
            residual(*replaced(point, positions, solving.unpacked(vector + change, likes(values))))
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


class _SolverCall(CustomCall):
    """The solver gets the back end's own arrays, and runs between kernels and for each example."""

    def _arguments(self, values: Sequence[Value]) -> Any:
        if not is_at_hand(values):
            return super()._arguments(values)
        return self._layout.rebuild([unbox(own_copy(value)) for value in values])

    def _unseen(self, *values: Value) -> list[Value]:
        with pins.Trust(False):
            return self._results(self._function(*self._arguments(values)))

    def solution(self) -> Sequence[Value]:
        values = list(map(stop_gradient, self.values))
        del self.values  # Graphs keep this object, and must not keep what it was called with.
        if not closes_over_tracers([self._function]):
            return call_foreign(self.name, self._unseen, values)
        # What it closes over, such as its first guess, has no bearing on the derivative.
        with no_grad():
            return self.primal(*values)


def _solution(name: str, solver: Function, params: Any) -> tuple[list[Value], trees.Structure]:
    call = _SolverCall(name, solver, (params,), {})
    solution = list(map(stop_gradient, call.solution()))
    if not solution or not all(map(is_inexact, solution)):
        raise TypeError(f"the solver {name} must return floating arrays")
    return solution, call.structure


@bridging
def _implicit(
    residual: Function,
    solver: Function,
    tol: float | None,
    /,
    *args: Any,
    linear_solver: LinearSolver | None = None,
    **kwargs: Any,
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
    results = solving.attach_root(name, flat, checked, point[count:], linear_solver=linear_solver)
    raw = not holds_array(args)
    return structure.unflatten([deliver(result, raw) for result in results])


def implicit(
    residual: Function,
    solver: Function,
    *,
    tol: float | None = None,
    linear_solver: LinearSolver | None = None,
) -> Function:
    """``params -> solver(params)``, differentiated from ``residual(solution, params) == 0``.

    The solver may be any code. It gets raw arrays, and is not differentiated. A derivative takes a
    linear solve with the Jacobian of the residual, which is kept sparse if the system is large.
    It raises RuntimeError if that fails, or if the residual exceeds `tol` relative to its terms: by
    default 1e-4, and 3e-3 in float32.

    ``linear_solver(a, b)`` replaces that solve. It gets the Jacobian or its transpose as a SciPy
    sparse array, and a vector. It returns the solution, or a tuple that begins with it.

    >>> root = ag.implicit(lambda x, p: x**2 - p, lambda p: np.sqrt(p))
    >>> ag.grad(root)(4.0)
    np.float64(0.25)
    """
    for part in residual, solver, linear_solver or solver:
        if not callable(part):
            raise TypeError(f"implicit takes functions, not {type(part).__name__}")
    return functools.partial(_implicit, residual, solver, tol, linear_solver=linear_solver)
