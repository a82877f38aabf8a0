"""Running a derivative again at points near its own, as a rehearsal that leaves no trace."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from arraygrad._autograd.thresholds import Watch
from arraygrad._core.value import Slopes, Value, is_inexact, real_dtype, stop_gradient
from arraygrad._core.watches import Site
from arraygrad._follow.rehearsal import CannotRehearse, rehearsal
from arraygrad._ops import elementwise, logic, reductions
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import cast, zeros_like
from arraygrad._ops.shapes import constant
from arraygrad._transforms.boundary import FlatFunction, own_copy

#: From a call to its results and their derivatives, in which None is zero.
Compute: TypeAlias = Callable[[FlatFunction], tuple[Sequence[Value], Slopes]]


class Sample(NamedTuple):
    #: The floating results, without those that are auxiliary.
    values: list[Value]
    slopes: list[Value | None]
    ties: dict[Site, int]
    refusals: dict[Site, Callable[[], None]]


def largest(value: Value) -> Value:
    """The largest finite magnitude in `value`."""
    sizes = elementwise.abs(stop_gradient(value))
    sizes = where(logic.isfinite(sizes), sizes, 0.0)
    reduce = reductions.max if value.size else reductions.sum
    return reductions.whole(reduce, sizes)


def _unit(primal: Value) -> Value:
    """The scale on which each entry moves: its own size, unless it is as good as zero."""
    sizes, top = elementwise.abs(stop_gradient(primal)), largest(primal)
    is_zero = sizes <= top * float(np.finfo(primal.dtype).eps)
    unit = where(is_zero, where((top > 0) & (top < 1), top, 1.0), sizes)
    return cast(where(logic.isfinite(unit), unit, 0.0), primal.dtype)


def directions(primals: Sequence[Value], number: int) -> list[Value]:
    """One of a fixed series of generic directions. The even ones increase every input."""
    source = np.random.default_rng(number)
    found = []
    for unit in map(_unit, primals):
        shape = (*unit.shape, 1 + (unit.dtype.kind == "c"))
        parts = source.uniform(0.5, 1.5, shape).astype(real_dtype(unit.dtype))
        parts *= source.choice([-1, 1], shape) if number % 2 else 1
        found.append(unit * constant(parts.view(unit.dtype)[..., 0], like=unit))
    return found


def epsilon_of(values: Sequence[Value]) -> float:
    """The spacing of the coarsest floats among `values`."""
    return max(float(np.finfo(value.dtype).eps) for value in values)


def floating_results(flat: FlatFunction, outputs: Sequence[Value]) -> list[Value]:
    return [stop_gradient(value) for value in outputs[: flat.count] if is_inexact(value)]


class Neighbourhood:
    """The points around the inputs of a call, whose first run `watch` saw."""

    def __init__(self, flat: FlatFunction, outputs: Sequence[Value], watch: Watch) -> None:
        self._flat, self._watch = flat, watch
        self.values = floating_results(flat, outputs)
        self.epsilon = epsilon_of([*flat.primals, *self.values])
        self._samples: dict[Hashable, Sample | None] = {}
        self.primals = flat.primals
        self._masks: Sequence[Value] | None = None
        self._directions: dict[int, list[Value]] = {}

    def along(self, masks: Sequence[Value]) -> Neighbourhood:
        """The points at which only the entries of the inputs at `masks` have moved."""
        part = copy.copy(self)
        part._masks, part._samples, part._directions = masks, {}, {}
        return part

    def direction(self, number: int) -> list[Value]:
        if number not in self._directions:
            found = directions(self.primals, number)
            if self._masks is not None:
                found = [where(mask, d, 0.0) for mask, d in zip(self._masks, found)]
            self._directions[number] = found
        return self._directions[number]

    def sample(
        self, compute: Compute, step: float, direction: int = 0, runs: int = 1
    ) -> Sample | None:
        """What the last of `runs` gives at a distance of `step`; None if the function fails."""
        key = compute, step, direction, runs
        if key not in self._samples:
            self._samples[key] = self._rehearsed(*key)
        return self._samples[key]

    def _rehearsed(self, compute: Compute, step: float, direction: int, runs: int) -> Sample | None:
        flat = copy.copy(self._flat)
        if step:
            flat.primals = [p + d * step for p, d in zip(flat.primals, self.direction(direction))]
        try:
            with rehearsal(flat.reaches, self._watch) as (watch, start_again):
                for _ in range(runs):
                    start_again()
                    outputs, slopes = compute(flat)
                values = list(map(own_copy, floating_results(flat, outputs)))
        except (CannotRehearse, MemoryError):
            raise
        except Exception:  # The point may lie outside the domain, which the function checks.
            return None
        if [value.shape for value in values] != [value.shape for value in self.values]:
            return None
        return Sample(values, list(slopes), watch.counts(), watch.refusals())


def aligned(rows: Sequence[Slopes]) -> list[list[Value] | None]:
    """For each derivative, its value in each of `rows`; None if it is zero in all."""
    found: list[list[Value] | None] = []
    for column in zip(*rows):
        like = next((value for value in column if value is not None), None)
        found.append(
            None if like is None else [zeros_like(like) if v is None else v for v in column]
        )
    return found
