"""Solving many systems that share their matrices, with one factorisation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from arraygrad._core.value import Value
from arraygrad._ops.batch_axes import batch_all
from arraygrad._ops.shapes import move_axis, reshaped


def solve_side_by_side(solver: Callable[..., Value], a: Value, b: Value, **params: Any) -> Value:
    """`solver` where `b` has more leading axes than `a`: they become further columns."""
    extra, inner = b.shape[: b.ndim - a.ndim], b.shape[b.ndim - a.ndim :]
    if not extra:
        return solver(a, b, **params)
    count = math.prod(extra)
    moved = move_axis(reshaped(b, (count, *inner)), 0, a.ndim - 1)
    solutions = solver(a, reshaped(moved, (*inner[:-1], count * inner[-1])), **params)
    return reshaped(move_axis(reshaped(solutions, moved.shape), a.ndim - 1, 0), b.shape)


def batch_systems(
    solver: Callable[..., Value], args: Sequence[Value], batched: Sequence[bool], **params: Any
) -> Value:
    operands = batch_all(args, batched) if batched[0] else args
    return solve_side_by_side(solver, *operands, **params)
