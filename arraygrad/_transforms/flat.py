"""Lists of values in which None is zero, as the rules of whole functions pass them around."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from arraygrad._core.value import (
    DType,
    Shape,
    Slopes,
    Value,
    device_of,
)
from arraygrad._devices.base import Device
from arraygrad._ops.fitting import full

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
