"""Splitting a call's arguments into run-time inputs and the key under which its trace is cached."""

import enum
import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._array.operands import is_array
from arraygrad._array.steps import layout_of
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Value, device_of
from arraygrad._devices.addresses import is_cupy_array
from arraygrad._devices.numpy_backend import CPU
from arraygrad._follow.kinds import is_own, is_python_class
from arraygrad._follow.running import call_followed
from arraygrad._transforms import trees
from arraygrad._transforms.jit.drift import Drift
from arraygrad._transforms.jit.error_state import error_state
from arraygrad._transforms.jit.trace import source_value

_FLAT = frozenset({np.ndarray, Array, float, int})
_CONSTANTS = frozenset({int, bool, str, type(None)})
NUMPY_INTEGERS = (np.integer, np.bool_)
_FLOAT64 = np.dtype(float)


class _ByIdentity:
    """A key for an object that cannot be hashed."""

    def __init__(self, thing: Any) -> None:
        self._thing = thing

    def __hash__(self) -> int:
        return id(self._thing)

    def __eq__(self, other: object) -> bool:
        return type(other) is _ByIdentity and other._thing is self._thing


def _static_key(leaf: Any) -> object:
    kind = type(leaf)
    if isinstance(leaf, np.ndarray):
        return kind, leaf.shape, leaf.dtype
    if isinstance(leaf, complex | slice):  # Equality would mislead, or is lacking.
        return kind, repr(leaf)
    if kind is set:
        return set, frozenset(leaf)
    if is_python_class(kind) and not (
        isinstance(leaf, type | enum.Enum | int) or is_own(kind.__module__)
    ):
        return kind  # Any instance will do that passes the guards.
    try:
        hash(leaf)
    except TypeError:
        return _ByIdentity(leaf)
    return kind, leaf


def spec_of(value: Value) -> Hashable:
    """What a trace assumes of an input."""
    if type(value) is np.ndarray:
        return value.shape, value.dtype, value.flags.c_contiguous or value.strides
    device = device_of(value)
    spec = value.shape, value.dtype, layout_of(value) or True
    if device is CPU:
        return spec
    sharding = getattr(value.shape, "sharding", None)
    return spec, device, device._backend.narrow(_FLOAT64, device), sharding


def plain_key(args: Any, key: list[Any], sources: list[Any], depth: int = 0) -> bool:
    """Extend `key` and `sources` for plain containers of NumPy arrays and numbers, or say no."""
    for arg in args:
        kind = type(arg)
        if kind is np.ndarray:
            key += arg.shape, arg.dtype, arg.strides
            sources.append(arg)
        elif kind is float:
            key.append(float)
            sources.append(np.float64(arg))
        elif kind in _CONSTANTS:
            key += kind, arg
        elif is_cupy_array(arg):
            key += arg.shape, arg.dtype, arg.data.device_id
            sources.append(arg)
        elif depth > 8:
            return False
        elif kind is dict:
            key += dict, tuple(arg)
            if not plain_key(arg.values(), key, sources, depth + 1):
                return False
        elif kind is list or kind is tuple:
            key += kind, len(arg)
            if not plain_key(arg, key, sources, depth + 1):
                return False
        else:
            return False
    return True


def source_order(args: tuple[Any, ...], sources: Sequence[Any]) -> list[int] | None:
    """Where `plain_key` puts each of `sources`; None unless they are inputs as they stand."""
    leaves, structure = trees.flatten(args)
    numbers = itertools.count(0.0)
    numbered = [leaf if type(leaf) in _CONSTANTS else next(numbers) for leaf in leaves]
    found: list[Any] = []
    plain_key(structure.unflatten(numbered), [], found)
    if len(found) != len(sources) or not all(map(_is_plain, sources)):
        return None
    return sorted(range(len(found)), key=found.__getitem__)


def _is_plain(arg: Any) -> bool:
    return type(arg) is float or (arg.dtype.kind in "biufc" and arg.dtype.isnative)


class Arguments:
    """`sources` are the distinct arrays and floats in a call, and `values` their values."""

    __slots__ = (
        "_lengths",
        "_positions",
        "_structure",
        "key",
        "leaves",
        "opened",
        "raw",
        "sources",
        "statics",
        "values",
    )

    def __init__(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        integers_are_keys: bool = False,
        drift: Drift | None = None,
    ) -> None:
        leaves: Sequence[Any] = args
        self._structure = None
        if kwargs or not _FLAT.issuperset(map(type, args)):
            leaves, self._structure = trees.flatten((args, kwargs))
        self.leaves = leaves
        #: The sources that stand for an integer, a padded array or its length.
        self.opened: list[int] = []
        #: For each padded source, the source that is its length along each open axis.
        self._lengths: dict[int, dict[int, int]] = {}
        self.raw = True
        self.sources: list[Any] = []
        self.values: list[Value] = []
        self.statics: list[Any] = []
        self._positions: list[int | None] = []
        # Equal structures may order their keys differently, which a function can tell.
        key: list[Any] = [self._structure and (self._structure, _key_order(args, kwargs))]
        seen: dict[Hashable, int] = {}
        opened = () if drift is None else drift.open
        value: Any
        for place, leaf in enumerate(leaves):
            kind = type(leaf)
            position = len(self.sources)
            if opened and drift is not None and (axes := drift.axes_of(place, leaf)):
                position = self._add_padded(leaf, axes, drift, seen)
                self._positions.append(position)
                key += position, tuple(self._lengths[position].items())
                key.append(spec_of(self.values[position]))
                continue
            if kind is int and (place, None) in opened and abs(leaf) < 2**62:
                value = np.int64(leaf)
                self.opened.append(position)
                key.append(int)
            elif kind is float:
                value = np.float64(leaf)
                key.append(float)
            elif (kind is np.ndarray and leaf.dtype.kind in "biufc") or (
                not isinstance(leaf, np.ndarray)
                and is_array(leaf)
                and not (integers_are_keys and isinstance(leaf, NUMPY_INTEGERS))
            ):
                if (first := seen.setdefault(id(leaf), position)) != position:
                    self._positions.append(first)
                    key.append(first)
                    continue
                value = source_value(leaf)
                key.append(spec_of(value))
                if kind is Array:
                    self.raw = False
                elif value is not leaf and isinstance(leaf, np.ndarray):
                    key.append(leaf.dtype)  # Its byte order.
                if not value.shape:  # In place, a scalar and a 0-d array behave differently.
                    key.append(leaf._link is None if kind is Array else kind)
            else:
                self._positions.append(None)
                self.statics += [] if kind in _CONSTANTS else [leaf]
                key.append(_static_key(leaf))
                continue
            self._positions.append(position)
            self.sources.append(leaf)
            self.values.append(value)
        self.key = (*key, error_state())

    def _add(self, name: Hashable, make: Callable[[], Any], seen: dict[Hashable, int]) -> int:
        if name not in seen:
            seen[name] = len(self.sources)
            self.opened.append(seen[name])
            self.sources.append(made := make())
            value: Any = np.int64(made) if type(made) is int else made
            self.values.append(value)
        return seen[name]

    def _add_padded(self, array: Any, axes: list[int], drift: Drift, seen: Any) -> int:
        position = self._add((id(array), *axes), lambda: drift.padded(array, axes), seen)
        sizes = {axis: array.shape[axis] for axis in axes}
        self._lengths[position] = {
            axis: self._add(("length", size), size.__int__, seen) for axis, size in sizes.items()
        }
        return position

    def call(self, function: Callable[..., Any], stand_ins: Sequence[Any]) -> Any:
        """`function` on these arguments, with `stand_ins` in the place of the sources."""
        stand_ins = list(stand_ins)
        for position, lengths in self._lengths.items():
            ends = (
                stand_ins[lengths[k]] if k in lengths else None for k in range(max(lengths) + 1)
            )
            stand_ins[position] = stand_ins[position][tuple(map(slice, ends))]
        leaves = [
            leaf if k is None else stand_ins[k] for leaf, k in zip(self.leaves, self._positions)
        ]
        if self._structure is None:
            return call_followed(function, *leaves)
        args, kwargs = self._structure.unflatten(leaves)
        result = call_followed(function, *args, **kwargs)
        after, structure = trees.flatten((args, kwargs))
        if structure != self._structure or not all(map(operator.is_, after, leaves)):
            current_trace().refuse("it replaces items of a container among its arguments")
        return result


def _key_order(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
    order = [tuple(kwargs)]
    stack = [*args, *kwargs.values()]
    while stack:
        part = stack.pop()
        if isinstance(part, dict):
            order.append(tuple(part))
            stack += part.values()
        elif isinstance(part, tuple | list):
            stack += part
    return tuple(order)
