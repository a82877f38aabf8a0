"""Pickling a transformed function that, as a decorator's result, has taken its function's name."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

_CARRIER = "._carrier"


def _named(module: str, name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


class Decorating:
    """It pickles as a function does: by its name, and with cloudpickle by value if in a script."""

    def _arguments(self) -> tuple[Any, ...]:
        """What its class is called with to make it anew."""
        raise NotImplementedError

    def _added(self) -> dict[str, Any]:
        """The attributes that were set after that."""
        return {}

    @functools.cached_property
    def _carrier(self) -> Callable[[], Any]:
        """A function in its place, of which a pickler knows whether to send more than the name."""
        contents: list[Any] = []

        def carrier() -> Any:
            return contents

        carrier.__module__ = self.__module__
        carrier.__qualname__ = self.__qualname__ + _CARRIER  # type: ignore[attr-defined]
        return carrier

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if _named(self.__module__, name) is not self:
            return type(self), self._arguments(), self._added() or None
        if self.__module__ != "__main__":
            return name
        self._carrier()[:] = self._arguments(), self._added()
        return object.__new__, (type(self),), self._carrier, None, None, _fill


def _fill(empty: Decorating, carrier: Any) -> None:
    """Pickles name this function."""
    known = _named(carrier.__module__, carrier.__qualname__.removesuffix(_CARRIER))
    if isinstance(known, Decorating) and vars(known).get("_carrier") is carrier:
        empty.__dict__ = vars(known)  # So it also has what was compiled.
        return
    arguments, added = carrier()
    type(empty).__init__(empty, *arguments)
    vars(empty).update(added)
