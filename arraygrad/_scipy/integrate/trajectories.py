"""The solution of an initial value problem at all times, on NumPy's arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from arraygrad._errors import NotDifferentiableError
from arraygrad._transforms.custom.linear_solve import JacobianSolver
from arraygrad._transforms.solving.paths import Piecewise
from arraygrad._transforms.sparse.jacobians import SparseJacobian

EXPLICIT = "RK23", "RK45", "DOP853"
#: Up to this many equations, SciPy's own differences are the quickest way to a Jacobian.
_FEW = 40
_TIGHTEST = 3e-14


class Settings(NamedTuple):
    """What the user asked of the solver. Without `atol`, that follows the size of the start."""

    method: Any
    rtol: Any
    atol: Any
    max_step: float = np.inf

    def doubled(self) -> Settings:
        """For the states and their tangents. Errors add up over the steps, hence the margin."""
        rtol, atol = (x if x is None or not np.ndim(x) else np.tile(x, 2) for x in self[1:3])
        atol = None if atol is None else np.maximum(0.1 * atol, 1e-100)
        return self._replace(rtol=np.maximum(0.1 * rtol, _TIGHTEST), atol=atol)

    def absolute(self, y0: Any) -> Any:
        return self.rtol * (np.abs(y0).max() or 1.0) if self.atol is None else self.atol


class Trajectory:
    """SciPy's dense output. It `is_stiff` if that took implicit steps."""

    def __init__(self, solution: Any, is_stiff: bool) -> None:
        self.solution, self.mesh, self.is_stiff = solution, np.asarray(solution.ts, float), is_stiff
        #: The sets of arguments in which it is known to have a derivative.
        self.checked: set[frozenset[int]] = set()

    def __call__(self, times: Any) -> Any:
        return self.solution(times)

    def point(self, t: float) -> tuple[Any, Any]:
        return np.float64(t), self.solution(t)

    def reaches(self, t: float) -> bool:
        return bool(self.solution.t_min <= t <= self.solution.t_max)


def jacobian_function(name: str, field: Piecewise, params: Sequence[Any]) -> Any:
    """The Jacobian of `field`, as a function of a time and a real state; sparse if large."""
    patterns = SparseJacobian()

    def jacobian(t: float, y: Any) -> Any:
        time: Any = np.float64(t)
        return JacobianSolver(name, lambda v: field(time, v, *params)[0], y, patterns).matrix()

    return jacobian


def traced_out(
    name: str,
    field: Piecewise,
    settings: Settings,
    t0: Any,
    end: Any,
    y0: Any,
    params: Sequence[Any],
) -> Trajectory:
    numeric, method, options = field.numeric(params), settings.method, {}
    if method in ("BDF", "Radau") and len(y0) > _FEW and y0.dtype.kind != "c":
        options["jac"] = jacobian_function(name, field, params)
    with np.errstate(all="ignore"):
        found = integrate.solve_ivp(
            lambda t, y: numeric(np.float64(t), y)[0],
            (t0, end),
            y0.copy(),
            method,
            dense_output=True,
            rtol=settings.rtol,
            atol=settings.absolute(y0),
            max_step=settings.max_step,
            **options,
        )
    if not found.success:
        raise failure(name, found.message)
    return Trajectory(found.sol, found.njev > 0)


def failure(name: str, message: str) -> NotDifferentiableError:
    return NotDifferentiableError(
        f"the integration for the derivative of {name} failed: {message.rstrip('.')}. The equation "
        "may have no finite slope somewhere on the way, as a square root has none at zero."
    )
