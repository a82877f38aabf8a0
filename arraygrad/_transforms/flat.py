"""Lists of values in which None is zero, as the rules of whole functions pass them around."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from arraygrad._autograd.batching import map_batch
from arraygrad._core.value import (
    DType,
    Shape,
    Slopes,
    Value,
    device_of,
)
from arraygrad._devices.base import Device
from arraygrad._ops.fitting import full, zeros_like

Flat: TypeAlias = Callable[..., Sequence[Value]]


_Old = TypeVar("_Old")
_New = TypeVar("_New")


class Like(NamedTuple):
    shape: Shape
    dtype: DType
    device: Device


def likes(values: Iterable[Value]) -> list[Like]:
    return [Like(value.shape, value.dtype, device_of(value)) for value in values]


def zeros(like: Any) -> Value:
    return full(like.shape, 0, like.dtype, like.device)


def filled(values: Slopes, like: Sequence[Any]) -> list[Value]:
    """`values` with zeros in place of None."""
    return [zeros(spec) if value is None else value for value, spec in zip(values, like)]


def replaced(
    values: Sequence[_Old], positions: Iterable[int], new: Iterable[_New]
) -> list[_Old | _New]:
    result: list[_Old | _New] = list(values)
    for position, value in zip(positions, new):
        result[position] = value
    return result


def present(values: Slopes) -> list[int]:
    return [position for position, value in enumerate(values) if value is not None]


def picked(values: Sequence[Any], positions: Iterable[int]) -> list[Any]:
    return [values[position] for position in positions]


def or_zeros(slopes: Slopes, values: Sequence[Value]) -> list[Value]:
    """As `filled`, with zeros like `values`."""
    return [zeros_like(value) if slope is None else slope for slope, value in zip(slopes, values)]


def map_present(
    function: Callable[..., Slopes], args: Slopes, batched: Sequence[bool] | None = None
) -> list[Any]:
    """`map_batch`, by default over all arguments. Those and the results may be None."""
    given = present(args)
    found: list[Value | None] = []

    def example(*values: Value) -> list[Value]:
        found[:] = function(*replaced(args, given, values))
        return picked(found, present(found))

    flags = [True] * len(given) if batched is None else picked(batched, given)
    results = map_batch(example, picked(args, given), flags)
    return replaced(found, present(found), results)
