"""The adjoint of an initial value problem, integrated backwards along its trajectory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import integrate, sparse

from arraygrad._core.value import Value
from arraygrad._scipy.integrate import collocation
from arraygrad._scipy.integrate.trajectories import (
    Settings,
    Trajectory,
    failure,
    jacobian_function,
)
from arraygrad._transforms.flat import filled, likes, picked
from arraygrad._transforms.solving.attached import pulled
from arraygrad._transforms.solving.paths import Derived, Piecewise
from arraygrad._transforms.solving.roots import packed, unpacked

#: A step is at most this many times the solution's own there, so that it misses nothing.
_STRIDE = 4


class Adjoint:
    """For the cotangents of the first state, and of the parameters at `moving`."""

    def __init__(self, name: str, field: Piecewise, moving: Sequence[int]) -> None:
        self._name, self._field, self._moving = name, field, moving
        self._rates = Derived(self._pull, 3, branches=field.branches)

    def _pull(self, t: Value, y: Value, adjoint: Value, *params: Value) -> list[Value]:
        """Minus the rates of the adjoint and of the cotangents, all as one real vector."""
        places, given = [0, *(1 + k for k in self._moving)], [y, *params]
        seed = unpacked(adjoint, likes([y]))
        found = pulled(lambda *v: self._field(t, *v), given, seed, places)
        return [packed(filled(picked(found, places), likes(picked(given, places))))]

    def solve(
        self, settings: Settings, trajectory: Trajectory, times: Any, g: Any, params: Sequence[Any]
    ) -> list[Any]:
        """Those for the cotangent `g` of the states at `times`."""
        start, size = trajectory(trajectory.mesh[0]), np.abs(g).max()
        values = [start, *picked(params, self._moving)]
        if not np.isfinite(size):
            return [np.full_like(value, np.nan) for value in values]
        # An error that the states may have, as seen through `g`, is allowed for each input too.
        allowed = max(np.max(np.abs(g.T / size) * settings.absolute(start)), 1e-30)
        rtol = max(float(np.min(settings.rtol)), 3e-14)
        with np.errstate(all="ignore"):
            if collocation.suits(self._field, start):
                problem = collocation.Problem(
                    self._name, self._field, self._moving, params, trajectory
                )
                found = problem.solve(times, g / size, rtol, allowed)
            else:
                largest = np.abs(trajectory(trajectory.mesh[:: len(trajectory.mesh) // 8 + 1])).max(
                    axis=1
                )
                scales = [largest * (1 + 1j) if start.dtype.kind == "c" else largest, *values[1:]]
                atol = allowed / np.maximum(np.abs(np.asarray(packed(scales))), 1)
                z = self._stepped(settings, trajectory, times, g / size, params, rtol, atol)
                found = unpacked(z, likes(values))
        return [part * size for part in found]

    def _method(self, settings: Settings, trajectory: Trajectory, rtol: float) -> Any:
        if trajectory.is_stiff:
            return integrate.Radau
        is_precise = settings.method == "DOP853" or (settings.method != "RK45" and rtol < 1e-6)
        return integrate.DOP853 if is_precise else integrate.RK45

    def _jacobian(self, trajectory: Trajectory, params: Sequence[Any], size: int) -> Any:
        """That of the adjoint alone will do, since the cotangents do not act back on it."""
        like = likes([trajectory(trajectory.mesh[0])])

        def real_field(t: Value, y: Value, *rest: Value) -> list[Value]:
            return [packed(self._field(t, *unpacked(y, like), *rest))]

        of_field = jacobian_function(self._name, Derived(real_field, 2, branches=False), params)

        def jacobian(t: float, z: Any) -> Any:
            y = packed([trajectory(t)])
            block = -sparse.csc_array(of_field(t, y).T)
            if like[0].dtype.kind == "c":  # A cotangent is the conjugate of a gradient.
                signs = sparse.diags_array(np.repeat([1.0, -1.0], y.size // 2))
                block = sparse.csc_array(signs @ block @ signs)
            block.resize((size, size))
            return block if size > 60 else block.toarray()

        return jacobian

    def _stepped(
        self,
        settings: Settings,
        trajectory: Trajectory,
        times: Any,
        g: Any,
        params: Sequence[Any],
        rtol: float,
        atol: Any,
    ) -> Any:
        """With one of SciPy's solvers, which starts anew at each of the times."""
        mesh, pieces = trajectory.mesh, trajectory.solution.interpolants
        direction = np.sign(mesh[-1] - mesh[0])
        ordered, numeric = direction * mesh, self._rates.numeric(params)
        widths = np.diff(ordered)
        widths = np.maximum(widths, np.maximum(np.r_[widths[1:], 0], np.r_[0, widths[:-1]]))
        count, z, step = packed([g[:, 0]]).size, np.zeros(len(atol)), None

        def piece(t: float) -> int:
            return min(max(ordered.searchsorted(direction * t) - 1, 0), len(pieces) - 1)

        def rates(t: float, z: Any) -> Any:
            return -numeric(np.float64(t), pieces[piece(t)](t), z[:count])[0]

        method = self._method(settings, trajectory, rtol)
        options = {"jac": self._jacobian(trajectory, params, len(z))} if trajectory.is_stiff else {}
        order = np.argsort(-direction * times)
        for k, stop in zip(order, [*times[order[1:]], mesh[0]]):
            z[:count] += np.asarray(packed([g[:, k]]))
            if stop == times[k]:
                continue
            first = step and min(step, abs(stop - times[k]))
            solver = method(
                rates, times[k], z, stop, rtol=rtol, atol=atol, first_step=first, **options
            )
            while solver.status == "running":
                solver.max_step = min(settings.max_step, _STRIDE * widths[piece(solver.t)])
                if (message := solver.step()) is not None:
                    raise failure(self._name, message)
            z, step = solver.y.copy(), solver.h_abs
        return z
