"""The derivative of the root of a system of equations, by the implicit function theorem."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.forward import push_forward
from arraygrad._core.value import Slopes, Value, device_of, is_complex, real_dtype, stop_gradient
from arraygrad._devices.numpy_backend import CPU
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops.elementwise import imag, real
from arraygrad._ops.fitting import cast, zeros_like
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import concat
from arraygrad._ops.shapes import reshaped, to_device, transposed
from arraygrad._transforms.custom.linear_solve import JacobianSolver, LinearSolver
from arraygrad._transforms.flat import Flat, Like, filled, likes
from arraygrad._transforms.solving.attached import Derivative, Values, attach, pulled
from arraygrad._transforms.solving.systems import Solver, System, solve
from arraygrad._transforms.sparse.jacobians import SparseJacobian

#: How far Newton's method may still move a solution, against its size: if the solver succeeds,
#: and if it does not, as happens when it was asked for more digits than there are.
_STEP_LIMITS = 0.05, 1e-6


def packed(values: Values) -> Value:
    """Values as one real vector on the host."""
    parts = [p for v in values for p in ((real(v), imag(v)) if is_complex(v) else (v,))]
    dtype = np.result_type(np.float32, *(part.dtype for part in parts))
    vectors = [cast(to_device(reshaped(part, (part.size,)), CPU), dtype) for part in parts]
    return vectors[0] if len(vectors) == 1 else concat(*vectors, axis=0)


def unpacked(vector: Value, like: Sequence[Like]) -> list[Value]:
    values, start = [], 0
    for spec in like:
        size, parts = math.prod(spec.shape), []
        for _ in range(1 + (spec.dtype.kind == "c")):
            part = (
                vector if size == vector.size else take_slice(vector, 0, slice(start, start + size))
            )
            parts.append(cast(to_device(reshaped(part, spec.shape), spec.device), spec.dtype))
            start += size
        values.append(parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1])
    return values


def is_settled(step: Any, x: Any, success: Any, start: Any) -> Any:
    """Where Newton's `step` from `x` is small. The first guess `start` sets the scale near zero."""
    size = np.maximum(np.abs(x), np.where(start == 0, 1.0, np.abs(start)))
    floor = 100 * np.finfo(real_dtype(x.dtype)).eps
    return np.abs(step) <= np.where(success, _STEP_LIMITS[0], max(_STEP_LIMITS[1], floor)) * size


def not_converged(name: str) -> NotDifferentiableError:
    return NotDifferentiableError(
        f"{name} did not converge to a point where its equations hold, so its result has no "
        "derivative. Allow more iterations, tighten the tolerance or start nearer. A function with "
        "a kink or a jump at the solution has to be smoothed."
    )


class Linearised(System):
    """The Jacobian of `residual` in its leading arguments, which are like `like`.

    Its parameters are the arguments of the residual. If it `is_judged`, two more follow: whether
    the solver claimed success, and its first guess. `judged` counts the real unknowns to look at.
    """

    def __init__(
        self,
        name: str,
        residual: Flat,
        like: Sequence[Like],
        *,
        judged: int | None = None,
        linear_solver: LinearSolver | None = None,
    ) -> None:
        self.name, self._residual, self._like = name, residual, like
        self._judged, self._linear_solver = judged, linear_solver
        self._devices: Sequence[Any] = ()
        self._patterns = SparseJacobian()

    def misfit(self, x: Value, rest: Values) -> Value:
        """The residual as a vector, for the unknowns as a vector."""
        params = rest if self._judged is None else rest[:-2]
        return cast(packed(self._residual(*unpacked(x, self._like), *params)), x.dtype)

    def apply(self, x: Value, *params: Value) -> Value:
        def image(t: Value) -> list[Value]:
            found = push_forward(lambda v: [self.misfit(v, params[1:])], params[:1], [t], self.name)
            return filled(found[1], likes([t]))

        if x.shape[1] == 1:
            return reshaped(image(reshaped(x, x.shape[:1]))[0], x.shape)
        return transposed(map_batch(image, [transposed(x)], [True])[0])

    def solve(self, b: Value, x: Value, rest: Values, *, transposed: bool = False) -> Value:
        self._devices = list(map(device_of, rest))
        return solve(self, b, x, *rest, transposed=transposed, is_slope=True)

    def _jacobian(self, params: Sequence[Any]) -> tuple[JacobianSolver, Callable[[], Any]]:
        rest: list[Any]
        x, *rest = map(np.array, params)
        rest = [*map(to_device, rest, self._devices), *rest[len(self._devices) :]]
        jacobian = JacobianSolver(
            self.name, lambda v: self.misfit(v, rest), x, self._patterns, self._linear_solver
        )
        return jacobian, lambda: self.misfit(x, rest)

    def _require_settled(self, step: Any, params: Sequence[Any]) -> None:
        step, x, start = (
            np.abs(v).max() for v in (step[: self._judged], params[0][: self._judged], params[-1])
        )
        if not is_settled(step, x, params[-2], start):
            raise not_converged(self.name)

    def factor(self, *params: Any) -> Solver:
        jacobian, misfit = self._jacobian(params)
        if self._judged:
            self._require_settled(jacobian.solve(misfit()[:, None], False), params)
        return jacobian.solve

    def require_converged(self, *params: Any) -> None:
        """Judge a solution whose own derivative is not needed, so it need not be the only one."""
        jacobian, misfit = self._jacobian(params)
        self._require_settled(jacobian.damped_step(misfit()), params)


class _Root(Derivative):
    def __init__(self, system: Linearised) -> None:
        self.name, self._system = system.name, system

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        x, system = packed(out), self._system
        (drive,) = push_forward(lambda *rest: [system.misfit(x, rest)], args, tangents, self.name)[
            1
        ]
        if drive is None:
            return [None] * len(out)
        return unpacked(system.solve(-drive, x, args), likes(out))

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        x, system = packed(out), self._system
        (seed,) = pulled(lambda v: unpacked(v, likes(out)), [zeros_like(x)], g, [0])
        adjoint = system.solve(-seed, x, args, transposed=True)
        return pulled(lambda *rest: [system.misfit(x, rest)], args, [adjoint], wanted)


def attach_root(
    name: str,
    residual: Flat,
    solution: Values,
    params: Values,
    *,
    verdict: tuple[Value, Value] | None = None,
    linear_solver: LinearSolver | None = None,
) -> list[Value]:
    """`solution`, with the derivative that keeps ``residual(*solution, *params)`` at zero.

    `verdict` is whether the solver claimed success, and its first guess. With it, the derivative
    is refused unless the first of the unknowns has converged.
    """
    judged = None if verdict is None else solution[0].size * (1 + is_complex(solution[0]))
    system = Linearised(name, residual, likes(solution), judged=judged, linear_solver=linear_solver)
    return attach(_Root(system), solution, [*params, *map(stop_gradient, verdict or ())])


class _Diagonal(System):
    """Its parameters are the slopes and the residuals, the solution, and the verdict on that."""

    takes_columns = keeps_factors = False

    def __init__(self, name: str) -> None:
        self.name = name

    def apply(self, x: Value, *params: Value) -> Value:
        return params[0] * x

    def factor(self, *params: Any) -> Solver:
        slope, misfit, *rest = params

        def solver(b: Any, transposed: bool) -> Any:
            with np.errstate(all="ignore"):
                if ((b != 0) & (slope == 0) & (misfit == 0)).any():
                    raise NotDifferentiableError(
                        f"the result of {self.name} has no derivative, because its equation has "
                        "slope zero there"
                    )
                if ((b != 0) & ~is_settled(misfit / slope, *rest)).any():
                    raise not_converged(self.name)
                return np.where(b == 0, 0, b / slope)

        return solver


class _SeparateRoots(Derivative):
    def __init__(self, name: str, residual: Callable[..., Value]) -> None:
        self.name, self._residual = name, residual

    def _divided(self, b: Value, x: Value, args: Values) -> Value:
        (misfit,), slopes = push_forward(
            lambda v: [self._misfit(v, args)], [x], [zeros_like(x) + 1], self.name
        )
        known = map(stop_gradient, (misfit, x))
        return solve(
            _Diagonal(self.name), b, *filled(slopes, likes([x])), *known, *args[-2:], is_slope=True
        )

    def _misfit(self, x: Value, args: Values) -> Value:
        return reshaped(cast(self._residual(x, *args[:-2]), x.dtype), x.shape)

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        (drive,) = push_forward(lambda *p: [self._misfit(out[0], p)], args, tangents, self.name)[1]
        return [None if drive is None else self._divided(-drive, out[0], args)]

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        assert g[0] is not None
        adjoint = self._divided(-g[0], out[0], args)
        return pulled(lambda *p: [self._misfit(out[0], p)], args, [adjoint], wanted)


def attach_separate_roots(
    name: str,
    residual: Callable[..., Value],
    x: Value,
    params: Values,
    verdict: tuple[Value, Value],
) -> Value:
    """As `attach_root`, where each element of `x` solves an equation of its own."""
    return attach(_SeparateRoots(name, residual), [x], [*params, *map(stop_gradient, verdict)])[0]
