"""A derivative that is right even where the function's code meets a tie on the way.

The chain rule follows the branch that a tie takes, which may hold at that one point only. So a run
that meets ties is followed by rehearsals nearby. Where both sides have one limit, that is the
derivative. At a kink the chain rule's result stands.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from arraygrad._autograd.reverse import linearize
from arraygrad._autograd.thresholds import Watch, all_examples
from arraygrad._concurrency import recovering
from arraygrad._core.mode import changed_mode
from arraygrad._core.value import TRUE, Slopes, Value, computed, device_of, stop_gradient
from arraygrad._core.watches import FREE_CHOICE
from arraygrad._errors import NotDifferentiableError
from arraygrad._follow.rehearsal import CannotRehearse
from arraygrad._ops.logic import bitwise_invert
from arraygrad._transforms.boundary import FlatFunction, own_copy
from arraygrad._transforms.points.bisection import refuse_lost_slope
from arraygrad._transforms.points.nearby import Compute, Neighbourhood, Sample, largest
from arraygrad._transforms.points.sides import (
    STEADY,
    Sides,
    anywhere,
    are_same,
    chosen,
    steps_for,
)
from arraygrad._transforms.points.verdicts import Verdict, Verdicts, current_survey, ties_of

_verdicts = Verdicts()


@recovering
def settled(flat: FlatFunction, compute: Compute) -> tuple[Sequence[Value], Slopes]:
    """``compute(flat)``, with the true derivatives at a special point."""
    with Watch() as watch:
        outputs, slopes = compute(flat)
    return outputs, _mended(flat, compute, outputs, slopes, watch)


@recovering
def settled_pullback(flat: FlatFunction) -> tuple[Sequence[Value], Callable[[Slopes], Slopes]]:
    """As `settled`, for the results of `flat` and a pullback that may be called many times."""
    with Watch() as watch:
        outputs, pull = linearize(flat, flat.primals)
    if watch.size:  # The caller may write to the arguments before it calls the pullback.
        flat = copy.copy(flat)
        flat.primals = list(map(own_copy, flat.primals))

    @recovering
    def pullback(seeds: Slopes) -> Slopes:
        def compute(run: FlatFunction) -> tuple[Sequence[Value], Slopes]:
            results, pull_nearby = linearize(run, run.primals)
            return results, pull_nearby(seeds, retain=False)

        with watch.resumed() as resumed:
            slopes = pull(seeds)
        return _mended(flat, compute, outputs, slopes, resumed)

    return outputs, pullback


def _mended(
    flat: FlatFunction, compute: Compute, outputs: Sequence[Value], slopes: Slopes, watch: Watch
) -> Slopes:
    """`slopes`, which `compute` gave under `watch`, or the true ones if ties have misled it."""
    if not watch.size:
        return slopes
    if watch.trace is not None:  # A compiled call that meets new ties runs eagerly.
        if (summary := watch.summary()) is not None:
            watch.trace.note_ties(summary, flat.primals)
        return slopes
    counts, has_bisection = watch.counts(), watch.has_bisection()
    if not (counts or has_bisection):
        return slopes
    layout = tuple((value.shape, device_of(value)) for value in flat.primals)
    place = _code_of(flat.reaches[0]), layout, frozenset(counts), has_bisection
    ties = ties_of(place, frozenset(counts.items()), map(stop_gradient, flat.primals))
    survey = current_survey()
    verdicts = _verdicts if survey is None else survey.verdicts
    if verdicts.are_harmless(ties):
        return slopes
    around, verdict = Neighbourhood(flat, outputs, watch), Verdict.STRUCTURAL
    try:
        with np.errstate(all="ignore"), changed_mode(observer=None, nan_detector=None):
            if has_bisection:
                refuse_lost_slope(around)
            if counts:
                verdict, slopes = _examined(around, compute, slopes, watch)
    except CannotRehearse as obstacle:
        raise _refusal(watch, f"the function cannot be run again nearby: {obstacle}") from None
    verdicts.learn(ties, verdict, watch.size)
    if survey is not None:
        survey.add(verdict, watch.size)
    return slopes


def _code_of(function: Any) -> Hashable:
    """What stays the same when a program makes its function anew for each call."""
    while isinstance(function, functools.partial) or hasattr(type(function), "_reaches"):
        function = function.func if isinstance(function, functools.partial) else function._function
    identity: Any = getattr(function, "__code__", type(function))
    return identity


def _refusal(watch: Watch, reason: str) -> NotDifferentiableError:
    file, line, *_ = next(iter(watch.counts()), ("the function", 0))
    return NotDifferentiableError(
        f"a tracked value sits exactly on a threshold at {file}:{line}, where the branch that it "
        f"takes may have the wrong derivative, and {reason}. Move the inputs off the threshold. "
        "If that branch is the one you mean, test ag.stop_gradient(x) in place of x."
    )


def _repeats(around: Neighbourhood, compute: Compute, centre: Sample) -> bool:
    """Whether the state that a run leaves behind has no bearing on the next."""
    tolerance, step = around.epsilon**0.5, steps_for(around.epsilon)[0]
    once, twice = (around.sample(compute, step, runs=runs) for runs in (1, 2))
    if once is not None and twice is not None:
        if not are_same([*once.values, *once.slopes], [*twice.values, *twice.slopes], tolerance):
            return False
    return are_same(around.values, centre.values, tolerance)


def _examined(
    around: Neighbourhood, compute: Compute, slopes: Slopes, watch: Watch
) -> tuple[Verdict, Slopes]:
    first = around.sample(compute, steps_for(around.epsilon)[0])
    if first is not None and first.ties == watch.counts() and FREE_CHOICE not in first.ties:
        return _despite_same_ties(around, compute, slopes, first)
    if (centre := around.sample(compute, 0)) is None:
        raise _refusal(watch, "the function fails when it is run again")
    # Compiled code runs as Python in a rehearsal, which may know better.
    differs = not are_same(slopes, centre.slopes, around.epsilon**0.5)
    if differs and FREE_CHOICE in centre.refusals:
        size = max(computed(all_examples(largest(v)), "a size").max() for v in around.values)
        if not are_same(
            slopes, centre.slopes, around.epsilon**0.5, 100 * around.epsilon * float(size)
        ):
            centre.refusals[FREE_CHOICE]()
    if is_better := differs and _repeats(around, compute, centre):
        slopes = centre.slopes
    if first is not None and first.ties == centre.ties:
        verdict, slopes = _despite_same_ties(around, compute, slopes, first)
    else:
        verdict, slopes = _from_both_sides(Sides(around, compute, centre), slopes, watch)
    return Verdict.HARMFUL if is_better else verdict, slopes


def _despite_same_ties(
    around: Neighbourhood, compute: Compute, slopes: Slopes, nearby: Sample
) -> tuple[Verdict, Slopes]:
    """As many ties nearby are as a rule the same ones, unless the derivative leaps."""
    if not are_same(slopes, nearby.slopes, STEADY) and (centre := around.sample(compute, 0)):
        is_slight, means = Sides(around, compute, centre).mean_of_slight_kink()
        if anywhere(is_slight) and _repeats(around, compute, centre):
            return Verdict.HARMFUL, chosen(is_slight, means, slopes)
    return Verdict.STRUCTURAL, slopes


def _from_both_sides(sides: Sides, slopes: Slopes, watch: Watch) -> tuple[Verdict, Slopes]:
    refusals = [refuse for site, refuse in sides.centre.refusals.items() if site != FREE_CHOICE]
    is_open = TRUE if refusals else bitwise_invert(sides.is_their_mean())
    if not anywhere(is_open):
        return Verdict.UNCHANGED, slopes
    slopes, is_mended, is_rough = _with_limits(sides, slopes, is_open, watch)
    if refusals and anywhere(is_rough):
        refusals[0]()
    # The function may have a kink in some inputs, and be smooth in the others.
    if anywhere(is_rough) and (masks := sides.misled_inputs()) is not None:
        part = Sides(sides.around.along(masks), sides.compute, sides.centre)
        slopes, is_part_mended, _ = _with_limits(part, slopes, is_rough, watch)
        is_mended = is_mended | is_part_mended
    if anywhere(is_left := is_rough & bitwise_invert(is_mended)):
        is_slight, means = sides.mean_of_slight_kink()
        if anywhere(is_slight := is_slight & is_left):
            if not _repeats(sides.around, sides.compute, sides.centre):
                raise _refusal(watch, "the function gives another result each time it is run")
            slopes, is_mended = chosen(is_slight, means, slopes), is_mended | is_slight
    return Verdict.HARMFUL if anywhere(is_mended) else Verdict.UNCHANGED, slopes


def _with_limits(
    sides: Sides, slopes: Slopes, is_open: Value, watch: Watch
) -> tuple[Slopes, Value, Value]:
    """`slopes` for the examples that `is_open`, which were mended, and which are not smooth."""
    is_kink = is_open & sides.is_kink()
    is_open = is_open & ~is_kink
    is_doubtful = is_mended = bitwise_invert(TRUE)
    for step in steps_for(sides.around.epsilon):
        if not anywhere(is_open):
            break
        if anywhere(is_mended) and sides.is_still_tied(step):
            continue  # It is within a tolerance of the function's, which hides the slope.
        found = sides.limits(step)
        is_first = found.is_fair & found.differs & ~is_mended
        if anywhere(is_better := is_open & (is_first | (found.is_sharp & is_mended))):
            slopes, is_mended = chosen(is_better, found.slopes, slopes), is_mended | is_better
        is_open, is_doubtful = is_open & bitwise_invert(found.is_sharp), is_doubtful | found.is_far
    if anywhere(is_mended | is_open) and not _repeats(sides.around, sides.compute, sides.centre):
        raise _refusal(watch, "the function gives another result each time it is run")
    is_open = is_open & ~is_mended
    if anywhere(is_open & is_doubtful):
        raise _refusal(watch, "rounding hides the limit of the derivatives around it")
    return slopes, is_mended, is_open | is_kink
