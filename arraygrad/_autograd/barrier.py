"""An identity that the compiler cannot see through, which keeps a recomputation apart and late."""

from collections.abc import Iterator, Sequence
from typing import Any

from arraygrad._core.primitive import Primitive, Rule
from arraygrad._core.traits import ARRAY_FUNCTION, Linearity, Memory
from arraygrad._core.value import Params, Spec, Tracer, Value, device_of
from arraygrad._devices.base import Device
from arraygrad._ops.batch_axes import batch_all
from arraygrad._ops.shapes import copy


class PassThrough(Primitive):
    """A primitive whose results are its first `count` operands."""

    def __init__(self, name: str) -> None:
        super().__init__(
            name,
            lambda *values, devices, count, **params: tuple(map(copy, values[:count])),
            infer=lambda *values, count, **params: tuple(
                Spec(value.shape, value.dtype) for value in values[:count]
            ),
            traits=ARRAY_FUNCTION.but(linear=Linearity.ALL, memory=Memory.PASSES_THROUGH),
            multiple=True,
        )

    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        return self.numpy(*args, **params)

    def result_devices(self, device: Device, count: int, params: Params) -> Sequence[Device]:
        return params["devices"]


class _Barrier(PassThrough):
    def jvp(
        self, tangents: Sequence[Value | None], args: Sequence[Value], out: Any, params: Params
    ) -> Any:
        return tangents[: params["count"]]

    def pullback(self, position: int, args: Sequence[Value], params: Params) -> Rule | None:
        return Rule(lambda g: g[position]) if position < params["count"] else None

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        return self(*batch_all(args, batched), **params)


barrier = _Barrier("barrier")


def _graph_values(value: Value) -> Iterator[Value]:
    if isinstance(value, Tracer):
        if not value.parts():
            yield value
        for part in value.parts():
            yield from _graph_values(part)


def _rebuilt(value: Value, replacements: Iterator[Value]) -> Value:
    if not isinstance(value, Tracer):
        return value
    parts = value.parts()
    if not parts:
        return next(replacements)
    return value.with_parts(*[_rebuilt(part, replacements) for part in parts])


def after(values: Sequence[Value], earlier: Sequence[Value]) -> list[Value]:
    """`values`, which a running trace takes for new ones that exist only after `earlier`."""
    inner = [part for value in values for part in _graph_values(value)]
    if not inner:
        return list(values)
    awaited = [part for value in earlier for part in _graph_values(value)]
    passed = iter(barrier(*inner, *awaited, count=len(inner), devices=tuple(map(device_of, inner))))
    return [_rebuilt(value, passed) for value in values]
