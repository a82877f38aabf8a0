"""The solution of an initial value problem, as a function of values with derivatives of any order.

A tangent solves a larger problem of the same kind, and a cotangent the adjoint equation. Both have
their own control of errors, so they do not depend on the steps that the solution happened to need.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.forward import push_forward
from arraygrad._core import pins
from arraygrad._core.value import Slopes, Spec, Value, device_of
from arraygrad._ops import reductions
from arraygrad._ops.fitting import cast, optional_total, zeros_like
from arraygrad._ops.guarded import scale
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import concat, stack
from arraygrad._ops.linalg.algebra import as_row, column_sums, rows
from arraygrad._ops.shapes import reshaped, to_device, transposed
from arraygrad._scipy.integrate import adjoints
from arraygrad._scipy.integrate.jumps import refuse_moving_jumps
from arraygrad._scipy.integrate.trajectories import Settings, Trajectory, traced_out
from arraygrad._transforms.flat import filled, likes, picked, present, replaced
from arraygrad._transforms.solving.attached import Derivative, Values, attach, pulled
from arraygrad._transforms.solving.host import host_arrays
from arraygrad._transforms.solving.paths import Derived, Piecewise

#: How many trajectories are kept for their derivatives, which vmap asks for one after the other.
_KEPT = 16
_SPLIT = (
    "Integrate up to the jump, with t_span or a terminal event, and go on from there in a second "
    "call; or smooth the jump."
)


def at_each(function: Piecewise, times: Value, states: Value, params: Values) -> Value:
    """A function of a time and a state, for the columns of `states`, along the last axis."""
    if not function.branches:
        found = map_batch(lambda *v: function(*v, *params), [times, transposed(states)], [True] * 2)
        return transposed(found[0]) if found[0].ndim == 2 else found[0]
    pairs = ((take_slice(times, 0, k), take_slice(states, 1, k)) for k in range(times.size))
    results = [function(*pair, *params)[0] for pair in pairs]
    return stack(*results, axis=results[0].ndim)


class Flow(Derivative):
    """Of ``y' = field(t, y, *params)``. Its arguments are ``t0, times, y0, *params``.

    Its result has a column for each of the times, which may come in any order.
    """

    def __init__(self, name: str, field: Piecewise, settings: Settings) -> None:
        self.name, self.field, self.settings = name, field, settings
        self._kept: dict[Any, Trajectory] = {}
        self._derived: dict[Any, Any] = {}

    @staticmethod
    def key(*arrays: Any) -> Any:
        return tuple(pins.fingerprint(np.asarray(array)) for array in arrays)

    def keep(self, key: Any, trajectory: Trajectory) -> Trajectory:
        self._kept = dict([*self._kept.items(), (key, trajectory)][-_KEPT:])
        return trajectory

    def trajectory(self, t0: Any, times: Any, y0: Any, *params: Any) -> Trajectory:
        """One that reaches all the `times`, which lie on one side of `t0`."""
        end = times[np.argmax(np.abs(times - t0))]
        key = self.key(t0, y0, *params, end >= t0)
        if (known := self._kept.get(key)) is None or not known.reaches(end):
            known = self.keep(
                key, traced_out(self.name, self.field, self.settings, t0, end, y0, params)
            )
        return known

    def _on_host(self, t0: Any, times: Any, y0: Any, *params: Any) -> list[Any]:
        states = np.empty((len(y0), len(times)), y0.dtype)
        states[:] = y0[:, None]
        for side in times > t0, times < t0:
            if side.any():
                states[:, side] = self.trajectory(t0, times[side], y0, *params)(times[side])
        return [states]

    def solution(self, *args: Value) -> Value:
        like = [Spec((args[2].size, args[1].size), args[2].dtype)]
        return attach(self, host_arrays(self.name, self._on_host, args, like), args)[0]

    def extrapolated(self, end: Value, *args: Value) -> Value:
        """As `solution`, from the dense output up to `end`, whatever the times are."""

        def run(end: Any, t0: Any, times: Any, *rest: Any) -> list[Any]:
            return [self.trajectory(t0, np.atleast_1d(end), *rest)(times)] if len(times) else [[]]

        like = [Spec((args[2].size, args[1].size), args[2].dtype)]
        return attach(self, host_arrays(self.name, run, [end, *args], like), args)[0]

    def _checked(
        self, t0: Any, times: Any, rest: Sequence[Any], moving: Sequence[int]
    ) -> Trajectory:
        """`trajectory`, once it is known to have a derivative in the parameters at `moving`."""
        trajectory = self.trajectory(t0, times, *rest)
        places = frozenset({1, *(2 + k for k in moving)})
        if places not in trajectory.checked:
            refuse_moving_jumps(
                self.name, self.field, rest[1:], places, trajectory.point, trajectory.mesh, _SPLIT
            )
            trajectory.checked.add(places)
        return trajectory

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    # Forward mode

    def _with_tangent(self, moving: Sequence[int], count: int) -> Flow:
        def field(t: Value, both: Value, *rest: Value) -> list[Value]:
            y, dy = (take_slice(both, 0, half) for half in _halves(both.size))
            tangents = [dy, *replaced([None] * count, moving, rest[count:])]
            results, slopes = push_forward(
                lambda *v: self.field(t, *v), [y, *rest[:count]], tangents
            )
            return [concat(*results, *filled(slopes, likes(results)), axis=0)]

        return Flow(
            self.name, Derived(field, 2, branches=self.field.branches), self.settings.doubled()
        )

    def _tangent(self, args: Values, dy0: Value, tangents: Slopes) -> Value:
        (t0, times, y0, *params), moving = args, present(tangents)
        count, directions = len(params), picked(tangents, moving)

        def unit(t0: Any, times: Any, *rest: Any) -> list[Any]:
            """What makes the direction as large as its arguments, so that `atol` suits it."""
            values, slopes = picked(rest, [0, *(1 + k for k in moving)]), rest[count + 1 :]
            sizes = [
                np.max(np.abs(d) / np.maximum(np.abs(v), 1), initial=0)
                for v, d in zip(values, slopes)
            ]
            for side in (times > t0, times < t0) if max(sizes) else ():
                if side.any():
                    self._checked(t0, times[side], rest[: count + 1], moving)
            return [max(sizes) or 1.0]

        (size,) = host_arrays(self.name, unit, [*args, dy0, *directions], [np.float64(1)])
        dy0, *directions = (
            t / cast(to_device(size, device_of(t)), t.dtype) for t in (dy0, *directions)
        )
        larger = self._once(("push", *moving), lambda: self._with_tangent(moving, count))
        both = larger.solution(t0, times, concat(y0, dy0, axis=0), *params, *directions)
        return rows(both, y0.size, None) * cast(size, y0.dtype)

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        (t0, times, y0, *params), (dt0, dtimes, dy0, *rest) = args, tangents
        if dt0 is not None:  # A later start is the same as a start further back on the path.
            dy0 = optional_total([dy0, -scale(cast(dt0, y0.dtype), self.field(t0, y0, *params)[0])])
        terms = []
        if dy0 is not None or present(rest):
            terms.append(self._tangent(args, zeros_like(y0) if dy0 is None else dy0, rest))
        if dtimes is not None:
            slopes = at_each(self.field, times, out[0], params)
            terms.append(scale(as_row(cast(dtimes, y0.dtype)), slopes))
        return [optional_total(terms)]

    # Reverse mode

    def adjoint(self, moving: Sequence[int], g: Value, *args: Value) -> list[Value]:
        """The cotangents of `y0` and of the parameters at `moving`, at fixed times."""
        system = self._once(
            ("pull", *moving), lambda: adjoints.Adjoint(self.name, self.field, moving)
        )
        like = picked(args, [2, *(3 + k for k in moving)])
        specs = likes(like)

        def run(g: Any, t0: Any, times: Any, *rest: Any) -> list[Any]:
            found = [np.zeros(spec.shape, spec.dtype) for spec in specs]
            is_used = g.any(axis=0)
            found[0] += g[:, times == t0].sum(axis=1)
            for side in is_used & (times > t0), is_used & (times < t0):
                if side.any():
                    trajectory = self._checked(t0, times[side], rest, moving)
                    parts = system.solve(
                        self.settings, trajectory, times[side], g[:, side], rest[1:]
                    )
                    found = [total + part for total, part in zip(found, parts)]
            return found

        results = host_arrays(self.name, run, [g, *args], like)
        results = [to_device(result, spec.device) for result, spec in zip(results, specs)]
        return attach(_OfAdjoint(self, moving), results, [g, *args])

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        (t0, times, y0, *params), seed = args, g[0]
        assert seed is not None
        found: list[Value | None] = [None] * len(args)
        if set(wanted) != {1}:
            moving = [k - 3 for k in wanted if k > 2]
            places = [2, *(3 + k for k in moving)]
            found = replaced(found, places, self.adjoint(moving, seed, *args))
        if 0 in wanted and found[2] is not None:
            terms = scale(found[2], self.field(t0, y0, *params)[0])
            found[0] = -reductions.sum(terms, axes=(0,), keepdims=False)
        if 1 in wanted:
            terms = scale(seed, at_each(self.field, times, out[0], params))
            found[1] = reshaped(column_sums(terms), times.shape)
        return found


def _halves(size: int) -> tuple[slice, slice]:
    return slice(size // 2), slice(size // 2, None)


class _OfAdjoint(Derivative):
    """A Hessian is symmetric, so both modes come to the cotangents of the solution's tangent."""

    def __init__(self, flow: Flow, moving: Sequence[int]) -> None:
        self.name, self._flow, self._moving = flow.name, flow, moving
        self._places = [2, *(3 + k for k in moving)]

    def _along(self, tangents: Slopes) -> Callable[..., Slopes]:
        return lambda *args: push_forward(lambda *v: [self._flow.solution(*v)], args, tangents)[1]

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        terms: list[Slopes] = []
        if tangents[0] is not None:
            terms.append(self._flow.adjoint(self._moving, tangents[0], *args[1:]))
        if present(tangents[1:]):
            found = pulled(self._along(tangents[1:]), args[1:], args[:1], self._places)
            terms.append(picked(found, self._places))
        return list(map(optional_total, zip(*terms)))

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        along = self._along(replaced([None] * (len(args) - 1), self._places, g))
        moving = [k - 1 for k in wanted if k]
        rest = pulled(along, args[1:], args[:1], moving) if moving else [None] * (len(args) - 1)
        return [along(*args[1:])[0] if 0 in wanted else None, *rest]
