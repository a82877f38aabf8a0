"""Forward mode: each value carries its tangent, and nothing is recorded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._core.primitive import Primitive
from arraygrad._core.value import Level, Params, Tracer, Value, is_inexact
from arraygrad._core.watches import current_watch


class Dual(Tracer):
    __slots__ = ("primal", "tangent")

    def __init__(self, level: Level, primal: Value, tangent: Value) -> None:
        self.level = level
        self.primal = primal
        self.tangent = tangent
        self.shape = primal.shape
        self.dtype = primal.dtype

    def parts(self) -> tuple[Value, ...]:
        return self.primal, self.tangent

    def with_parts(self, *parts: Value) -> Dual:
        return Dual(self.level, *parts)


class Forward(Level):
    differentiates = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.watch = current_watch()

    def split(self, value: Value) -> tuple[Value, Value | None]:
        """The primal and the tangent, which is None for a constant."""
        if type(value) is Dual and value.level is self:
            return value.primal, value.tangent
        return value, None

    def join(self, primal: Value, tangent: Value | None) -> Value:
        return primal if tangent is None or not is_inexact(primal) else Dual(self, primal, tangent)

    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        if primitive.has_own_rules:
            return primitive.in_forward_mode(self, args, params)
        primals, tangents = zip(*map(self.split, args))
        out = primitive(*primals, **params)
        if primitive.on_threshold is not None and self.watch is not None:
            self.watch.look_at(primitive, args, primals, params)
        if not any(map(is_inexact, out if primitive.multiple else [out])):
            return out
        with np.errstate(all="ignore"):
            tangent = primitive.jvp(tangents, primals, out, params)
        return (
            tuple(map(self.join, out, tangent)) if primitive.multiple else self.join(out, tangent)
        )


def push_forward(
    function: Callable[..., Sequence[Value]],
    primals: Sequence[Value],
    tangents: Sequence[Value | None],
    name: str = "jvp",
) -> tuple[list[Value], list[Value | None]]:
    """The results of `function` and their tangents. None stands for a zero tangent."""
    with Forward(name) as level:
        pairs = list(map(level.split, function(*map(level.join, primals, tangents))))
    return [primal for primal, _ in pairs], [tangent for _, tangent in pairs]
