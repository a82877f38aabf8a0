"""The table of calls: what followed code calls in place of a callable that cannot be followed."""

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]

#: By the identity of a callable: that callable, and what is called in its place.
BY_IDENTITY: dict[int, tuple[Any, Function]] = {}
#: By the type of a callable: what makes its replacement.
BY_TYPE: dict[type, Callable[[Any], Function]] = {}
#: By the name of a function that may not be imported: what makes its replacement, or gives None.
BY_NAME: dict[str, Callable[[Any], Function | None]] = {}


def replace(callee: Any, replacement: Function) -> None:
    BY_IDENTITY[id(callee)] = callee, replacement


def replaces(*callees: Any) -> Callable[[Function], Function]:
    """Enter the decorated function in the table. It gets the callee, and then the arguments."""

    def enter(replacement: Function) -> Function:
        for callee in callees:
            replace(callee, functools.partial(replacement, callee))
        return replacement

    return enter


def replaces_instances(*kinds: type) -> Callable[[Any], Any]:
    return lambda make: BY_TYPE.update(dict.fromkeys(kinds, make)) or make


def replaces_named(*names: str) -> Callable[[Any], Any]:
    return lambda make: BY_NAME.update(dict.fromkeys(names, make)) or make
