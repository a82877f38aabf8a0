"""Calling the user's code: under the running transforms where it lets them in, else on its own."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from arraygrad._autograd.batching import Batched
from arraygrad._concurrency import PerThread
from arraygrad._core.mode import changed_mode, current_trace
from arraygrad._core.value import (
    Tracer,
    Value,
    running_levels,
)
from arraygrad._errors import (
    GradientLostError,
    JitFallbackError,
)
from arraygrad._graph.graph import INPUT, Node, ancestry
from arraygrad._graph.replay import evaluate
from arraygrad._graph.tracing import Traced
from arraygrad._ops.fitting import full
from arraygrad._transforms.closures import closes_over_tracers
from arraygrad._transforms.custom.opaque import Opaque, foreign, row
from arraygrad._transforms.flat import Flat, Like, likes


def example_of(value: Value) -> Value:
    """Real contents that `value` had when its trace began; of one example under vmap."""
    if type(value) is Node:  # Of this input only the shape is known.
        return full(value.shape, 1, value.dtype, value.device)
    if not isinstance(value, Tracer):
        return value
    if type(value) is not Traced:
        inner = example_of(value.parts()[0])
        return row(inner, 0) if type(value) is Batched else inner
    known: dict[Node, Value] = {}
    for node in ancestry([value.node]):
        if node.name == INPUT:
            known[node] = example_of(value.level.examples[node])
        elif node.is_impure and not node.primitive.multiple:  # A draw would advance its generator.
            known[node] = full(node.shape, 0.5, node.dtype, node.device)
        else:
            known[node] = evaluate(
                node, [known[o] if type(o) is Node else o for o in node.operands]
            )
    return known[value.node]


def call_foreign(
    name: str,
    function: Flat,
    values: Sequence[Value],
    like: Sequence[Like] | None = None,
    roots: Sequence[Any] = (),
) -> Sequence[Value]:
    """``function(*values)``, where it gets real arrays. `roots` are the user's code inside it.

    Under jit, a function whose results are not described by `like` runs once to show them.
    """
    if (trace := current_trace()) is not None:
        if roots and closes_over_tracers(roots):
            trace.refuse(f"{name} needs real arrays, and closes over one that is being compiled")
        if like is None:
            with changed_mode(trace=None, observer=None), np.errstate(all="ignore"):
                like = likes(function(*map(example_of, values)))
    return foreign(*values, call=Opaque(name, function, like))


_Results = TypeVar("_Results")
#: Whether the running code will be called on real arrays if it asks for numbers.
is_attempt: PerThread[bool] = PerThread("is_attempt", False)


def attempt(function: Callable[..., _Results], values: Sequence[Value]) -> _Results | None:
    """``function(*values)``, or None if it tried to take real numbers out of a transform."""
    if not any(isinstance(value, Tracer) for value in values):
        return function(*values)
    failures = {level: level.failure for level in running_levels()}
    results = None
    trace, token = current_trace(), is_attempt.set(True)
    try:
        # Code that branches on values is called as it is, rather than compiled for each path.
        with contextlib.nullcontext() if trace is None else trace.without_branches():
            results = function(*values)
    except Exception as error:
        blocked = isinstance(error, GradientLostError | JitFallbackError)
        if not blocked and all(level.failure is was for level, was in failures.items()):
            raise
    finally:
        is_attempt.reset(token)
    for level, was in failures.items():
        if level.failure is not was:  # Foreign code may also have swallowed the error.
            level.failure, results = was, None
    return results


def see_into_or_call(
    name: str,
    function: Flat,
    values: Sequence[Value],
    like: Sequence[Like] | None = None,
    roots: Sequence[Any] = (),
) -> Sequence[Value]:
    """``function(*values)``, under the running transforms if it lets them in."""
    results = attempt(function, values)
    return call_foreign(name, function, values, like, roots) if results is None else results
