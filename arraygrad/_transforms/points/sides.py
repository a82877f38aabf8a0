"""Telling a smooth point from a kink by the derivatives on both sides, and finding their limit.

Nothing here branches on one example's values: under vmap each gets its own answer.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from arraygrad._autograd.thresholds import all_examples
from arraygrad._core.value import TRUE, Slopes, Value, computed, device_of, stop_gradient
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.elementwise import maximum, where
from arraygrad._ops.fitting import cast, zeros_like
from arraygrad._ops.logic import bitwise_invert, isfinite, isnan
from arraygrad._ops.shapes import to_device
from arraygrad._transforms.points.nearby import Compute, Neighbourhood, Sample, aligned, largest

#: The steps, as powers of epsilon. The first suits functions of ordinary scale, the third those
#: that cancel near the point, and the others those that bend sharply.
_STEPS = (0.27, 0.5, 0.15, 0.73)
#: How far, as a power of epsilon, the limits from the two sides may differ.
_AGREEMENT = 0.38
_OTHER_DIRECTIONS = (1, 2, 3, 5)
#: A derivative that changes by more over the first step may have met another tie on the same line.
STEADY = 0.02


def anywhere(flag: Value) -> bool:
    """Whether `flag` holds for any example."""
    return bool(computed(all_examples(flag), "a look at a special point").any())


def size_of(value: Value) -> Value:
    return elementwise.abs(stop_gradient(value))


def everywhere(masks: Iterable[Value]) -> Value:
    flags = (reductions.whole(reductions.all, m) for m in masks)
    return functools.reduce(operator.and_, (to_device(f, CPU) for f in flags), TRUE)


def somewhere(masks: Iterable[Value]) -> Value:
    return bitwise_invert(everywhere(map(bitwise_invert, masks)))


def _choose(flag: Value, a: Value, b: Value) -> Value:
    return where(to_device(flag, device_of(a)), a, b)


def _largest_of(values: Iterable[Value]) -> Value:
    zero: Any = np.float64(0)
    sizes = (cast(to_device(largest(value), CPU), np.dtype(float)) for value in values)
    return functools.reduce(maximum, sizes, zero)


class Finding(NamedTuple):
    #: The derivatives, with the limit of the sides in each entry where that `differs`.
    slopes: Slopes
    differs: Value
    #: Whether the function is smooth, with that limit known to about four digits, and to six.
    is_fair: Value
    is_sharp: Value
    #: Whether the sides, however roughly known, agree far better than the chain rule does.
    is_far: Value


class _Limit(NamedTuple):
    """Of one array, as the step goes to zero."""

    value: Value
    #: For each entry, how far the limit may be off, or the two sides are apart.
    error: Value
    #: The largest magnitude, and the largest change over one step.
    scale: Value
    drift: Value


def _extrapolated(near: Value, middle: Value, far: Value) -> tuple[Value, Value]:
    """The limit of values at one, two and four steps, and the size of its last term."""
    bend = ((near - middle) * 2 - (middle - far)) / 3
    return near + (near - middle) + bend, size_of(bend)


def _limit(samples: Sequence[Value], has_right: Value, has_left: Value) -> _Limit:
    right = [_choose(has_right, r, l) for r, l in zip(samples[:3], samples[3:])]  # noqa: E741
    left = [_choose(has_left, l, r) for r, l in zip(samples[:3], samples[3:])]  # noqa: E741
    (above, error_above), (below, error_below) = _extrapolated(*right), _extrapolated(*left)
    value = (above + below) / 2
    return _Limit(
        value,
        error_above + error_below + size_of(above - below),
        maximum(largest(right[2]), largest(left[2])),
        maximum(largest(right[0] - value), largest(left[0] - value)),
    )


class Sides:
    """The derivative that `compute` gives near a point, where the chain rule gave `centre`."""

    def __init__(self, around: Neighbourhood, compute: Compute, centre: Sample) -> None:
        self.around, self.compute, self.centre = around, compute, centre
        self._epsilon = around.epsilon
        self._tolerance = around.epsilon**_AGREEMENT

    def _at(self, step: float, direction: int = 0) -> Sample:
        """Where the function fails, all is NaN."""
        if (sample := self.around.sample(self.compute, step, direction)) is not None:
            return sample
        values = [zeros_like(value) + math.nan for value in self.centre.values]
        return Sample(values, [None] * len(self.centre.slopes), {}, {})

    def _on_both_sides(self, step: float) -> list[Sample]:
        """At one, two and four steps to the right, then to the left, as `_limit` takes them."""
        return [self._at(sign * step * k) for sign in (1, -1) for k in (1, 2, 4)]

    def _beside_centre(self, step: float) -> list[list[Value] | None]:
        return aligned([s.slopes for s in (self.centre, self._at(step), self._at(-step))])

    def _is_inside(self, *samples: Sample) -> Value:
        """Whether the function is defined at all of `samples`."""
        pairs = (pair for sample in samples for pair in zip(sample.values, self.centre.values))
        return everywhere(isfinite(value) | ~isfinite(centre) for value, centre in pairs)

    def _columns(self, *samples: Sample) -> list[list[Value]]:
        return [c for c in aligned([sample.slopes for sample in samples]) if c is not None]

    def is_still_tied(self, step: float) -> bool:
        """Whether it meets ties there that the first step has left behind."""
        first, here = (self._at(h).ties for h in (steps_for(self._epsilon)[0], step))
        return sum(here.values()) > sum(first.values())

    def is_their_mean(self) -> Value:
        """Whether the chain rule gave the mean of the sides, which is right even at a kink."""
        step = steps_for(self._epsilon)[0]
        right, left = self._at(step), self._at(-step)
        near = []
        for centre, above, below in self._columns(self.centre, right, left):
            slack = (size_of(above) + size_of(below)) * (self._tolerance / 16)
            slack = slack + size_of(above - below) * 1e-3 + largest(above) * (64 * self._epsilon)
            near.append((size_of((above + below) / 2 - centre) <= slack) & isfinite(slack))
        return everywhere(near) & self._is_inside(right, left)

    def is_kink(self) -> Value:
        """Whether the result or its derivative jumps: as far over a small step as over a large."""
        large, small = steps_for(self._epsilon)[:2]
        samples = [self._at(step) for step in (large, -large, small, -small)]
        jumps = []
        for a, b, c, d in (*zip(*(s.values for s in samples)), *self._columns(*samples)):
            jump = size_of(a - b)
            is_real = jump > maximum(largest(a), largest(b)) * self._tolerance
            jumps.append(is_real & (size_of((a - b) - (c - d)) < jump / 10))
        return somewhere(jumps) & self._is_inside(*samples)

    def misled_inputs(self) -> list[Value] | None:
        """The entries of each input in which the sides agree, and the chain rule gave otherwise.

        None if there are none, or if the derivatives are not laid out by input.
        """
        step, primals = steps_for(self._epsilon)[0], self.around.primals
        columns = self._beside_centre(step)
        masks = [cast(zeros_like(primal), np.dtype(bool)) for primal in primals]
        for position, column in enumerate(columns):
            k = position % len(primals)
            if column is not None:
                centre, above, below = column
                axes = tuple(range(centre.ndim - primals[k].ndim))
                if centre.shape[len(axes) :] != primals[k].shape:
                    return None
                slack = size_of(above - below) * 16 + largest(above) * self._tolerance
                is_misled = size_of((above + below) / 2 - centre) > slack
                masks[k] = masks[k] | reductions.any(is_misled, axes=axes, keepdims=False)
        return masks if anywhere(somewhere(masks)) else None

    def mean_of_slight_kink(self) -> tuple[Value, Slopes]:
        """Whether the sides, although they differ, are all far from the chain rule; their mean.

        So it is at the end of a loop whose last step shrinks to nothing at this very point.
        """
        step = steps_for(self._epsilon)[0]
        columns = self._beside_centre(step)
        found = [column for column in columns if column is not None]
        means = [(above + below) / 2 for _, above, below in found]
        errors = [size_of(mean - column[0]) for mean, column in zip(means, found)]
        distance = _largest_of(errors)
        spread = _largest_of(above - below for _, above, below in found)
        is_far = (distance > spread) & (distance > _largest_of(means) * self._tolerance**0.5)
        if not anywhere(is_far):
            return is_far, self.centre.slopes
        samples = self._on_both_sides(step)
        others = [self._at(step, direction) for direction in _OTHER_DIRECTIONS]
        is_far = is_far & self._is_continuous(samples, (TRUE, TRUE)) & self._is_inside(*others)
        for other in others:
            pairs = zip((s for s, c in zip(other.slopes, columns) if c is not None), means)
            gaps = (mean if slope is None else slope - mean for slope, mean in pairs)
            is_far = is_far & (distance > _largest_of(gaps) * 2)
        # An entry on which the sides agree with the chain rule keeps all its digits.
        mended = (
            where(error > size_of(above - below) + size_of(mean) * self._tolerance, mean, centre)
            for error, mean, (centre, above, below) in zip(errors, means, found)
        )
        return is_far, [None if column is None else next(mended) for column in columns]

    def limits(self, step: float) -> Finding:
        """What the points at one, two and four steps on each side show."""
        samples = self._on_both_sides(step)
        sides = self._is_inside(*samples[:3]), self._is_inside(*samples[3:])
        is_continuous = (sides[0] | sides[1]) & self._is_continuous(samples, sides)
        columns = aligned([sample.slopes for sample in (self.centre, *samples)])
        limits = [_limit(column[1:], *sides) if column else None for column in columns]
        found = [(c[0], limit) for c, limit in zip(columns, limits) if c and limit]
        overall = _largest_of(limit.scale for _, limit in found)
        sharp, fair, differ, far, mended = [], [], [], [], []
        for centre, limit in found:
            # Beside large derivatives, one that is zero consists of their rounding errors.
            floor = to_device(cast(overall / 1024, limit.error.dtype), device_of(centre))
            scale = maximum(limit.scale, largest(centre)) + floor
            is_void = ~(isfinite(size_of(centre)) | isfinite(limit.error))
            sharp.append((limit.error <= scale * self._tolerance) | is_void)
            fair.append((limit.error <= scale * self._tolerance ** (2 / 3)) | is_void)
            slack = limit.error * 8 + size_of(limit.value) * self._tolerance**2
            distance = size_of(limit.value - centre)
            is_near = distance <= slack + limit.scale * (256 * self._epsilon)
            differ.append(~is_near & isfinite(limit.error))
            far.append(largest(distance) > largest(limit.error) * 50 + scale * self._tolerance)
            mended.append(where(differ[-1], limit.value, centre))
        differs = somewhere(differ)
        is_fair, is_far = is_continuous & everywhere(fair), is_continuous & somewhere(far)
        if anywhere((is_fair & differs) | is_far):
            holds = self._holds_all_around(step, limits)
            is_fair, is_far = is_fair & (holds | bitwise_invert(differs)), is_far & holds
        remaining = iter(mended)
        slopes = [next(remaining) if column else None for column in columns]
        return Finding(slopes, differs, is_fair, is_fair & everywhere(sharp), is_far)

    def _is_continuous(self, samples: Sequence[Sample], sides: tuple[Value, Value]) -> Value:
        near = []
        for centre, *values in zip(self.centre.values, *(sample.values for sample in samples)):
            limit = _limit(values, *sides)
            distance = size_of(limit.value - centre) + limit.error
            near.append(
                (distance <= limit.scale * self._tolerance + limit.drift / 16)
                | ~(isfinite(centre) | isfinite(limit.value))
            )
        return everywhere(near)

    def _holds_all_around(self, step: float, limits: Sequence[_Limit | None]) -> Value:
        """The two sides of an odd function agree even at a kink, as those of a median do."""
        holds = TRUE
        for direction in _OTHER_DIRECTIONS:
            sample = self._at(step, direction)
            near = []
            for slope, limit in zip(sample.slopes, limits):
                if limit is not None:
                    slack = (limit.drift + largest(limit.error)) * 32
                    distance = size_of(limit.value if slope is None else slope - limit.value)
                    near.append(distance <= slack + limit.scale * math.sqrt(step) / 8)
            holds = holds & (everywhere(near) | bitwise_invert(self._is_inside(sample)))
        return holds


def steps_for(epsilon: float) -> list[float]:
    """Powers of two, so that the steps themselves are exact."""
    return [2.0 ** round(math.log2(epsilon) * power) for power in _STEPS]


def chosen(flag: Value, mended: Slopes, slopes: Slopes) -> list[Value | None]:
    """`mended` for the examples with `flag`, and `slopes` for the others."""
    return [_choose(flag, *pair) if pair else None for pair in aligned([mended, slopes])]


def are_same(first: Slopes, second: Slopes, tolerance: float, floor: Any = 0.0) -> bool:
    pairs = filter(None, aligned([first, second]))
    same = (
        (size_of(a - b) <= largest(a) * tolerance + floor) | (a == b) | (isnan(a) & isnan(b))
        for a, b in (map(stop_gradient, pair) for pair in pairs)
    )
    return not anywhere(bitwise_invert(everywhere(same)))
