"""What the steps of a loop hand on to each other, and the Python objects that hold it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from arraygrad._array.array import Array, new_array, wrap
from arraygrad._array.numbers import Number, number
from arraygrad._array.operands import array_operand, as_dtype, is_array, operand
from arraygrad._core.value import PYTHON_SCALARS, DType, Shape, Value, device_of
from arraygrad._devices.base import Device
from arraygrad._devices.lengths import has_unknown
from arraygrad._devices.numpy_backend import CPU
from arraygrad._follow.guards import same
from arraygrad._follow.kinds import ATOMS
from arraygrad._ops.shapes import to_device
from arraygrad._transforms import trees


class CannotRoll(Exception):
    """The message says why."""


class Unsettled(CannotRoll):
    """The next step may leave a state that the steps after it keep the form of."""


class Kind(NamedTuple):
    """The form of one number or array."""

    shape: Shape
    dtype: DType
    device: Device
    is_number: bool
    is_scalar: bool

    @staticmethod
    def of(leaf: Any) -> Kind | None:
        """None for what a graph cannot hold."""
        kind = type(leaf)
        if kind in PYTHON_SCALARS:
            is_huge = kind is int and abs(leaf) >= 2**62
            return None if is_huge else Kind((), np.dtype(kind), CPU, True, True)
        if not is_array(leaf) or (isinstance(leaf, np.ndarray) and kind is not np.ndarray):
            return None
        if not isinstance(leaf, Array):
            value = array_operand(leaf)
            is_scalar = isinstance(leaf, np.generic)
            return Kind(value.shape, value.dtype, device_of(value), False, is_scalar)
        if has_unknown(leaf.shape):
            return None
        is_scalar = leaf._link is None and not leaf.shape
        return Kind(leaf.shape, leaf.dtype, leaf.device, kind is Number, is_scalar)

    def joined(self, other: Kind | None) -> Kind | None:
        """The kind that holds both, where a Python number takes the dtype of a scalar."""
        if other is None or other == self:
            return other
        if not (self.is_scalar and other.is_scalar):
            return None
        narrow, wide = sorted((self, other), key=lambda k: (not k.is_number, _order(k.dtype)))
        is_widening = _order(narrow.dtype) <= _order(wide.dtype)
        is_truth = [kind.dtype.kind == "b" for kind in (narrow, wide)]
        return wide if narrow.is_number and is_widening and is_truth[0] == is_truth[1] else None

    def value(self, leaf: Any) -> Value:
        return to_device(as_dtype(operand(leaf), self.dtype, self.device), self.device)

    def leaf(self, value: Value) -> Any:
        if self.is_number:
            return number(value)
        return wrap(value) if self.is_scalar else new_array(value)


def _order(dtype: DType) -> int:
    return "bifc".index(dtype.kind.replace("u", "i"))


def is_unchanged(before: Any, after: Any) -> bool:
    return before is after or (type(before) in ATOMS and same(after, before))


@dataclass
class Held:
    """One place that the loop stores to. Those of its `leaves` that have `kinds` are carried."""

    owner: Any
    place: Any
    label: str
    leaves: list[Any]
    structure: trees.Structure
    kinds: dict[int, Kind]

    @staticmethod
    def at(owner: Any, place: Any, label: str) -> Held:
        return Held(owner, place, label, *trees.flatten(place.get(owner)), {})

    @property
    def key(self) -> Hashable:
        return id(self.owner), self.place

    def with_leaves(self, carried: Sequence[Any]) -> Any:
        given = dict(zip(self.kinds, carried))
        return self.structure.unflatten([given.get(k, x) for k, x in enumerate(self.leaves)])

    def widen(self, leaves: Sequence[Any], structure: trees.Structure) -> bool:
        """Carry what is needed to hold `leaves` as well. Says whether that is more than before."""
        if structure != self.structure:
            raise Unsettled(f"its steps change the form of {self.label!r}")
        before = dict(self.kinds)
        for k, (old, new) in enumerate(zip(self.leaves, leaves)):
            if k in self.kinds or not is_unchanged(old, new):
                kind = self.kinds.get(k) or Kind.of(old)
                if kind is None or (kind := kind.joined(Kind.of(new))) is None:
                    raise Unsettled(f"its steps change the type or shape of {self.label!r}")
                self.kinds[k] = kind
        return self.kinds != before
