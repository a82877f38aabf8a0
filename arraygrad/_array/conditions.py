"""Python's decisions on values that jit or vmap stand in for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._autograd.batching import Batched
from arraygrad._core.value import Level, Tracer, Value, computed, stop_gradient
from arraygrad._graph.tracing import Traced
from arraygrad._ops import reductions
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.shapes import reshaped


class Diverged(BaseException):
    """The examples of a vmap take different branches. It is no error, so nothing may catch it."""

    def __init__(self, level: Level, answers: Sequence[Any]) -> None:
        self.level = level
        self.answers = answers


def is_at_hand(value: Value) -> bool:
    """Whether only derivatives stand between `value` and its numbers."""
    while isinstance(value, Tracer) and value.level.differentiates and value.level.alive:
        value = value.parts()[0]
    return not isinstance(value, Tracer) or not value.level.alive


def _everywhere(condition: Value) -> Value:
    return reductions.whole(reductions.all, condition)


def decide(value: Value, purpose: str) -> Any:
    """The one boolean or integer in `value`. jit keeps a compiled version for each answer."""
    value = reshaped(stop_gradient(value), ())
    if type(value) is Traced:
        return value.level.decide(value, purpose)
    if type(value) is not Batched or value.level.examples is None or not value.stacked.size:
        return computed(value, purpose).item()
    stacked = value.stacked
    first = take_slice(stacked, 0, 0)
    if decide(_everywhere(stacked == first), purpose):
        return decide(first, purpose)
    if type(stacked) is Traced:
        stacked.level.refuse("the examples of a vmap take different branches", BRANCHES)
    if isinstance(stacked, Tracer):
        rows = (take_slice(stacked, 0, k) for k in range(stacked.shape[0]))
        raise Diverged(value.level, [decide(row, purpose) for row in rows])
    raise Diverged(value.level, computed(stacked, purpose).tolist())


def require(condition: Value, error: Callable[[], Exception]) -> None:
    """Raise unless `condition` holds everywhere. Where it fails, jit runs the call eagerly."""
    condition = stop_gradient(condition)
    if type(condition) is Traced:
        return condition.level.require(_everywhere(condition))
    if type(condition) is Batched and (
        type(condition.stacked) is Traced or condition.level.examples is None
    ):
        return require(condition.stacked, error)
    if not (
        decide(_everywhere(condition), "a check")
        if isinstance(condition, Tracer)
        else np.all(computed(condition, "a check"))
    ):
        raise error()
    return None


def fallible(result: Value) -> Value:
    """`result`, of a factorisation whose failure a compiled call must not pass over."""
    inner = result
    while isinstance(inner, Tracer) and inner.parts():
        inner = inner.parts()[0]
    if type(inner) is Traced:
        inner.level.fallible.append(inner)
    return result


BRANCHES = "Use xp.where in place of branches, or compile the parts around them."
