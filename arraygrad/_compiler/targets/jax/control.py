"""Loops and branches as ``lax.scan``, ``lax.while_loop`` and ``lax.cond``.

JAX cannot raise inside them, so they carry a *fault*: the first index that was out of range, with
its axis and the length of that.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from arraygrad._devices.jax_backend import deferred_index_checks
from arraygrad._graph.graph import Graph, Repetition, Subgraph

Run = Callable[..., list[Any]]


def _has_failed(fault: Any) -> Any:
    return (fault[0] < -fault[2]) | (fault[0] >= fault[2])


def _checking(run: Run, graph: Graph, fault: Any, *raws: Any) -> tuple[Any, list[Any]]:
    checks: list[Any] = []
    token = deferred_index_checks.set(checks)
    try:
        outputs = list(map(jnp.asarray, run(graph, *raws)))
    finally:
        deferred_index_checks.reset(token)
    for low, high, axis, size in checks:
        found = jnp.asarray([jnp.where(low < -size, low, high), axis, size], fault.dtype)
        fault = jnp.where(_has_failed(fault), fault, found)
    return fault, outputs


def _scan(step: Run, loop: Repetition, state: Any, xs: Sequence[Any]) -> Any:
    return lax.scan(step, state, xs, length=loop.length, reverse=loop.backwards)


def _while(step: Run, loop: Repetition, state: Any, xs: Sequence[Any], count: Any) -> Any:
    if loop.length == 0:
        return _scan(step, loop, state, xs)
    stacks = []
    if loop.length is not None:
        count = loop.length if count is None else jnp.minimum(count, loop.length)
        like = jax.eval_shape(step, state, [x[0] for x in xs])[1]
        stacks = [jnp.zeros((loop.length, *y.shape), y.dtype) for y in like]

    def goes_on(whole: Any) -> Any:
        done, (fault, carries), _ = whole
        holds = ~_has_failed(fault) & (carries[0] if loop.conditional else True)
        return holds if count is None else holds & (done < count)

    def advance(whole: Any) -> Any:
        done, state, stacks = whole
        row = count - 1 - done if loop.backwards else done
        state, ys = step(state, [x[row] for x in xs])
        return done + 1, state, [stack.at[row].set(y) for stack, y in zip(stacks, ys)]

    return lax.while_loop(goes_on, advance, (0, state, stacks))[1:]


def _loop(run: Run, graph: Graph, loop: Repetition, fault: Any, raws: Sequence[Any]) -> Any:
    constants, first, xs = loop.split(list(map(jnp.asarray, raws)))

    def step(state: Any, slices: Sequence[Any]) -> Any:
        fault, outputs = _checking(run, graph, state[0], *constants, *state[1], *slices)
        carries = [new.astype(old.dtype) for new, old in zip(outputs, first)]
        return (fault, carries), outputs[loop.carries :]

    if loop.is_fixed:
        (fault, last), ys = _scan(step, loop, (fault, first), xs)
    else:
        count = constants[0] if loop.counted else None
        (fault, last), ys = _while(step, loop, (fault, first), xs, count)
    return fault, [*last, *ys]


def run_bodies(bodies: Sequence[Subgraph], run: Run, raws: Sequence[Any]) -> list[Any]:
    """The results of a node with `bodies`, where ``run(graph, *raws)`` gives those of a graph."""
    graph, loop, _ = bodies[0]
    fault = jnp.asarray([0, 0, 1])
    if len(bodies) == 2:
        sides = (functools.partial(_checking, run, body.graph) for body in bodies)
        fault, results = lax.cond(raws[0], *sides, fault, *raws)
    elif loop is None:
        return run(graph, *raws)
    else:
        fault, results = _loop(run, graph, loop, fault, raws)
    if any(node.may_raise for body in bodies for node in body.graph.nodes):
        deferred_index_checks.get().append((fault[0], *fault))
    return results
