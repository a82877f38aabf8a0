"""Batching: each value stands for many examples, stacked along a hidden first axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

from arraygrad._core.primitive import Primitive
from arraygrad._core.value import Level, Params, Tracer, Value, ValueLike, stop_gradient
from arraygrad._ops.fitting import expand


class Batched(Tracer):
    __slots__ = ("stacked",)

    def __init__(self, level: Level, stacked: Value) -> None:
        self.level = level
        self.stacked = stacked
        self.shape = stacked.shape[1:]
        self.dtype = stacked.dtype

    def parts(self) -> tuple[Value, ...]:
        return (self.stacked,)

    def with_parts(self, *parts: Value) -> Batched:
        return Batched(self.level, *parts)

    def stopped(self) -> Value:
        return Batched(self.level, stop_gradient(self.stacked))

    def concrete(self, purpose: str) -> Value:
        return self.level.common_value(self.stacked, purpose)


class Batch(Level):
    #: The batch size, only for the user's vmap, whose examples each get their own random draws.
    examples: int | None = None

    def per_example(self, stacked: Value) -> Value:
        return Batched(self, stacked)

    def common_value(self, stacked: Value, purpose: str) -> Value:
        """The contents that all examples have."""
        self.failure = RuntimeError(
            f"{purpose} needs one value, but under {self.name} this array has one for each "
            "example. Choose between results with xp.where, or loop instead of using vmap."
        )
        raise self.failure

    def owns(self, value: ValueLike) -> TypeGuard[Batched]:
        return type(value) is Batched and value.level is self

    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        batched = tuple(map(self.owns, args))
        stacked = [arg.stacked if self.owns(arg) else arg for arg in args]
        out = primitive.batch(stacked, batched, params)
        return tuple(Batched(self, o) for o in out) if primitive.multiple else Batched(self, out)

    def stacked(self, value: Value, size: int) -> Value:
        return value.stacked if self.owns(value) else expand(value, (size, *value.shape))


def map_batch(
    function: Callable[..., Sequence[Value]],
    args: Sequence[Value],
    batched: Sequence[bool],
    name: str = "vmap",
) -> list[Value]:
    """`function` over the first axis of the arguments marked `batched`. Results may be views."""
    size = next(arg.shape[0] for arg, flag in zip(args, batched) if flag)
    with Batch(name) as level:
        results = function(*(Batched(level, a) if flag else a for a, flag in zip(args, batched)))
        return [level.stacked(result, size) for result in results]
