"""The binomial schedule of Griewank and Walther: reversing a loop with few stored states."""

import math
from collections.abc import Callable
from typing import Any


def _reach(states: int, repeats: int) -> int:
    """The most steps that `states` stored states reverse, if none is advanced more often."""
    return math.comb(states + repeats, states) if repeats >= 0 else 0


def stride(steps: int, states: int) -> int:
    """How far to advance from the first of `states` states, to reverse two or more `steps`."""
    if states == 1:
        return steps - 1
    repeats = 1
    while _reach(states, repeats) < steps:
        repeats += 1
    return min(_reach(states, repeats - 1), steps - _reach(states - 1, repeats - 1))


def first_stops(steps: int, states: int) -> list[int]:
    """The steps before which the first pass stores its state, besides step 0."""
    stops = [0]
    while len(stops) < states and steps - stops[-1] > 1:
        stops.append(stops[-1] + stride(steps - stops[-1], states - len(stops) + 1))
    return stops[1:]


def in_reverse(
    steps: int,
    states: int,
    stored: list[tuple[int, Any]],
    advance: Callable[[Any, int, int], Any],
    retreat: Callable[[Any, int], None],
    on_store: Callable[[Any], Any] = lambda state: state,
) -> None:
    """Call ``retreat(state, step)`` with the state before each step, from the last to the first.

    `stored` holds pairs of a step and the state before it, and is used up. It never grows beyond
    `states`. ``advance(state, start, stop)`` computes a later state.
    """
    for last in reversed(range(steps)):
        while (start := stored[-1][0]) < last:
            stop = start + stride(last + 1 - start, states - len(stored) + 1)
            if stop == last:
                retreat(advance(stored[-1][1], start, stop), last)
                break
            stored.append((stop, on_store(advance(stored[-1][1], start, stop))))
        else:
            retreat(stored.pop()[1], last)
