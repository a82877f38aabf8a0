"""Lining up the batch axes of operands, for the batching rules of primitives."""

from collections.abc import Sequence

from arraygrad._core.value import (
    PRIMITIVES,
    Value,
    shape_of,
)
from arraygrad._ops.fitting import expand


def batch_size(args: Sequence[Value], batched: Sequence[bool]) -> int:
    return next(arg.shape[0] for arg, flag in zip(args, batched) if flag)


def batch_all(args: Sequence[Value], batched: Sequence[bool]) -> list[Value]:
    """The operands, each with the batch axis."""
    size = batch_size(args, batched)
    return [arg if flag else expand(arg, (size, *arg.shape)) for arg, flag in zip(args, batched)]


def align_batch(value: Value, ndim: int) -> Value:
    """A batched value with room for its examples to broadcast against `ndim` axes."""
    missing = ndim + 1 - value.ndim
    if not missing:
        return value
    return PRIMITIVES["reshape"](value, shape=(value.shape[0], *(1,) * missing, *value.shape[1:]))


def batch_broadcasting(args: Sequence[Value], batched: Sequence[bool]) -> list[Value]:
    """The operands of an operation that broadcasts them, arranged so that batch axes meet."""
    ndim = max(len(shape_of(arg)) - flag for arg, flag in zip(args, batched))
    return [align_batch(arg, ndim) if flag else arg for arg, flag in zip(args, batched)]
