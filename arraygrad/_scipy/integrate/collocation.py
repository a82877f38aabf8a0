"""The adjoint of a small system, by collocation on all the intervals at once.

The adjoint equation is linear, and its coefficients are known in advance. So the field's Jacobians
come from one batched call, each interval's propagator from one small solve, and only their
products are left to a loop. Radau's points make that stable however stiff the equation is.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.forward import push_forward
from arraygrad._core.value import Value
from arraygrad._scipy.integrate.trajectories import Trajectory, failure
from arraygrad._transforms.flat import filled, likes, picked, replaced
from arraygrad._transforms.solving.attached import pulled
from arraygrad._transforms.solving.paths import Piecewise

#: An interval costs the cube of the number of states.
_MAX_STATES = 12
#: The numbers of points of the rule that is used, of order 7, and of the one that checks it.
_STAGES = 4, 3
_MAX_ROUNDS = 40
_MAX_INTERVALS = 2_000_000
#: How many elements the largest array of one batched call may have.
_BATCH_ELEMENTS = 2**21


def suits(field: Piecewise, y0: Any) -> bool:
    return len(y0) <= _MAX_STATES and y0.dtype.kind == "f" and not field.branches


@functools.cache
def _rule(stages: int) -> tuple[Any, Any]:
    """Radau's points up to 1, and the matrix that integrates from 0 to each."""
    points = (legendre.legroots([0] * (stages - 1) + [-1, 1]).real + 1) / 2
    powers = np.arange(stages)
    integrals = points[:, None] ** (powers + 1) / (powers + 1)
    return points, integrals @ np.linalg.inv(points[:, None] ** powers)


class _Intervals(NamedTuple):
    """All that is known of them, which is linear in the adjoint at their late ends."""

    late: Any
    early: Any
    #: The times and the states at the points, and the matrices that give the adjoint there.
    times: Any
    states: Any
    stages: Any
    #: The matrix to the early adjoint and the growth of a probe of the cotangents; its error.
    steps: Any
    errors: Any


class Problem:
    def __init__(
        self,
        name: str,
        field: Piecewise,
        moving: Sequence[int],
        params: Sequence[Any],
        trajectory: Trajectory,
    ) -> None:
        self._name, self._field, self._moving = name, field, moving
        self._params, self._trajectory = params, trajectory
        # One random combination of the cotangents stands for them all when errors are judged.
        rng, values = np.random.default_rng(0), picked(params, moving)
        norm = max(sum(np.size(value) for value in values), 1) ** 0.5
        self._probe = [
            (rng.normal(size=np.shape(v)) * np.maximum(np.abs(v), 1) / norm).astype(v.dtype)
            for v in values
        ]
        widest = max(node.size for path in field.paths for node in path.graph) if field.paths else 1
        self._batch = max(_BATCH_ELEMENTS // max(widest * _MAX_STATES, 1), 8)

    def _batches(self, function: Any, *arrays: Any) -> list[Any]:
        starts = range(0, len(arrays[0]), self._batch)
        return [function(*(array[k : k + self._batch] for array in arrays)) for k in starts]

    def _slopes(self, times: Any, states: Any) -> Any:
        """At each point the transposed Jacobian, and below it the field's slope along the probe."""
        size, blank = states.shape[1], [None] * len(self._params)

        def at_point(t: Value, y: Value) -> list[Value]:
            def along(*tangents: Value | None) -> list[Value]:
                found = push_forward(lambda *v: self._field(t, *v), [y, *self._params], tangents)[1]
                return filled(found, likes([y]))

            columns = map_batch(lambda dy: along(dy, *blank), [np.eye(size)], [True])
            return [*columns, *along(None, *replaced(blank, self._moving, self._probe))]

        jacobians, probes = map_batch(at_point, [times, states], [True, True])
        return np.concatenate([jacobians, probes[:, None]], axis=1)  # type: ignore[index]

    def _intervals(self, late: Any, early: Any) -> _Intervals:
        points = np.concatenate([_rule(stages)[0] for stages in _STAGES])
        widths = late - early
        # The last point is just inside, so that a jump of the field at the end is not seen.
        times = late[:, None] - widths[:, None] * np.minimum(points, 1 - 1e-13)
        states = np.ascontiguousarray(self._trajectory(times.ravel()).T)
        size = states.shape[1]
        slopes = np.concatenate(self._batches(self._slopes, times.ravel(), states))
        slopes = slopes.reshape(*times.shape, size + 1, size) * widths[:, None, None, None]
        found = []
        for part in np.split(slopes, _STAGES[:1], axis=1):
            count = part.shape[1]
            weights = _rule(count)[1]
            blocks = weights[:, None, :, None] * part[:, None, :, :size].transpose(0, 1, 3, 2, 4)
            system = np.eye(count * size) - blocks.reshape(len(late), count * size, count * size)
            stages = np.linalg.solve(system, np.tile(np.eye(size), (count, 1)))
            stages = stages.reshape(len(late), count, size, size)
            growth = np.einsum("j,kja,kjab->kb", weights[-1], part[:, :, size], stages)
            found.append((stages, np.concatenate([stages[:, -1], growth[:, None]], axis=1)))
        (stages, steps), (_, rough) = found
        used, states = _STAGES[0], states.reshape(*times.shape, size)
        return _Intervals(
            late, early, times[:, :used], states[:, :used], stages, steps, steps - rough
        )

    def _swept(self, intervals: _Intervals, loads: dict[float, Any]) -> Any:
        """The adjoint at the late end of each interval, and last at the start."""
        size = intervals.steps.shape[2]
        adjoints, adjoint = np.empty((len(intervals.late) + 1, size)), np.zeros(size)
        for k, (t, step) in enumerate(zip(intervals.late.tolist(), intervals.steps[:, :size])):
            adjoints[k] = adjoint = adjoint + loads[t] if t in loads else adjoint
            adjoint = step.dot(adjoint)
        adjoints[-1] = adjoint
        return adjoints

    def _excess(self, intervals: _Intervals, adjoints: Any, rtol: float, allowed: float) -> Any:
        """For each interval, its error over that which is allowed."""
        pair = (
            np.einsum("kab,kb->ka", m, adjoints[:-1]) for m in (intervals.steps, intervals.errors)
        )
        ends, errors = np.abs(list(pair))
        ends[:, :-1] = np.maximum(ends[:, :-1], np.abs(adjoints[:-1]))
        ends[:, -1] += ends[:, -1].mean()
        sizes = np.r_[np.maximum(np.abs(intervals.states).max(axis=(0, 1)), 1), 1]
        return np.max(errors / (allowed / sizes + rtol * ends), axis=1)

    def _cotangents(self, times: Any, states: Any, seeds: Any) -> list[Value]:
        def rates(*params: Value) -> list[Value]:
            return map_batch(lambda *v: self._field(*v, *params), [times, states], [True, True])

        found = picked(pulled(rates, self._params, [seeds], self._moving), self._moving)
        return filled(found, likes(picked(self._params, self._moving)))

    def solve(self, times: Any, g: Any, rtol: float, allowed: float) -> list[Any]:
        """The cotangents of the first state and of the parameters."""
        loads: dict[float, Any] = {}
        for t, column in zip(times.tolist(), g.T):
            loads[t] = loads.get(t, 0) + column
        mesh = self._trajectory.mesh
        direction = np.sign(mesh[-1] - mesh[0])
        inside = mesh[direction * mesh < np.max(direction * times)]
        mesh = direction * np.unique(direction * np.r_[inside, times])[::-1]
        intervals = self._intervals(mesh[:-1], mesh[1:])
        for _ in range(_MAX_ROUNDS):
            adjoints = self._swept(intervals, loads)
            if not (np.isfinite(intervals.steps).all() and np.isfinite(adjoints).all()):
                raise failure(self._name, "it met infinity or NaN")
            excess = self._excess(intervals, adjoints, rtol, allowed)
            is_wide = np.abs(intervals.late - intervals.early) > 1e3 * np.spacing(
                np.abs(intervals.late)
            )
            if not (is_rough := (excess > 1) & is_wide).any():
                return [adjoints[-1], *self._totals(intervals, adjoints)]
            if len(excess) > _MAX_INTERVALS:
                break
            intervals = self._refined(intervals, np.where(is_rough, excess, 0), direction)
        raise failure(self._name, "it did not reach the tolerance")

    def _refined(self, intervals: _Intervals, excess: Any, direction: float) -> _Intervals:
        rough = np.flatnonzero(excess)
        counts = np.clip(np.ceil(1.2 * excess[rough] ** (1 / 6)), 2, 8).astype(int)
        which = np.repeat(rough, counts)
        steps = np.arange(len(which)) - np.repeat(np.cumsum(counts) - counts, counts)
        late, early = intervals.late[which], intervals.early[which]
        starts = late + (early - late) * steps / np.repeat(counts, counts)
        ends = np.where(np.r_[steps[1:], 0] == 0, early, np.roll(starts, -1))
        new, is_kept = self._intervals(starts, ends), excess == 0
        joined = [np.concatenate([old[is_kept], part]) for old, part in zip(intervals, new)]
        order = np.argsort(-direction * joined[0])
        return _Intervals(*(part[order] for part in joined))

    def _totals(self, intervals: _Intervals, adjoints: Any) -> list[Any]:
        if not self._moving:
            return []
        weights = _rule(_STAGES[0])[1][-1] * (intervals.late - intervals.early)[:, None]
        seeds = np.einsum("kj,kjab,kb->kja", weights, intervals.stages, adjoints[:-1])
        points = (part.reshape(-1, part.shape[2]) for part in (intervals.states, seeds))
        parts = self._batches(self._cotangents, intervals.times.ravel(), *points)
        return [sum(column) for column in zip(*parts)]
