"""Giving each field of a solver's result its derivative, or a refusal of one."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from arraygrad._autograd.forward import Forward
from arraygrad._core.value import running_levels
from arraygrad._follow.kinds import ARRAYS
from arraygrad._scipy._solving import derived
from arraygrad._transforms.solving.attached import Refusal, Values
from arraygrad._transforms.solving.host import Unavailable, map_parts


class _Later:
    def __init__(self, make: Callable[[], Any]) -> None:
        self.make = make


class _Deferring(dict[str, Any]):
    """Forward mode takes each derivative at once, so there a field is made on first use."""

    def __getitem__(self, key: str) -> Any:
        if type(value := dict.__getitem__(self, key)) is _Later:
            self[key] = value = value.make()
        return value

    def __iter__(self) -> Iterator[str]:  # With this, copies read the fields as all others do.
        return iter(self.keys())

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def items(self) -> Any:
        return {key: self[key] for key in self.keys()}.items()

    def values(self) -> Any:
        return [self[key] for key in self.keys()]

    def copy(self) -> Any:
        return dict(self.items())

    def pop(self, key: str, *default: Any) -> Any:
        self.get(key)
        return dict.pop(self, key, *default)


@functools.cache
def _deferring(kind: type) -> type:
    return type(kind.__name__, (_Deferring,) if kind is dict else (_Deferring, kind), {})


def _is_inexact(x: Any) -> bool:
    is_array = type(x) in ARRAYS or isinstance(x, np.ndarray | np.generic)
    return type(x) in (float, complex) or (is_array and x.dtype.kind in "fc")


def refusing(subject: str, field: Any, args: Values) -> Any:
    """`field`, whose numbers depend on `args` in a way that has no rule."""

    def leaf(x: Any) -> Any:
        if _is_inexact(x):
            return derived(Refusal(subject), [x], args)[0]
        if type(x) is Unavailable or not any(map(_is_inexact, getattr(x, "__dict__", {}).values())):
            return x
        twin = copy.copy(x)
        vars(twin).update({k: leaf(part) for k, part in vars(x).items() if _is_inexact(part)})
        return twin

    return map_parts(leaf, field)


def estimates(name: str, parts: Any, args: Values) -> Any:
    """Reports in a tuple, which forward mode would have to refuse before it knows if they are used.

    There they count as constants, as estimates of errors always do.
    """
    return parts if _is_forward() else refusing(f"a report of {name}", parts, args)


def _is_forward() -> bool:
    return any(isinstance(level, Forward) for level in running_levels())


def with_fields(
    name: str,
    result: Any,
    makers: Mapping[str, Callable[[], Any]],
    args: Values,
    constants: Collection[str] = (),
) -> Any:
    """`result`, a dict, with what `makers` give. Other numbers refuse a derivative in `args`."""
    is_forward = _is_forward()
    kind: Any = type(result)
    fields: dict[str, Any] = dict.__new__(_deferring(kind) if is_forward else kind)
    for key, field in result.items():
        make = makers.get(key, functools.partial(refusing, f"{key!r} of {name}", field, args))
        if key not in constants and not key.startswith("_"):
            field = _Later(make) if is_forward else make()
        dict.__setitem__(fields, key, field)
    return fields
