"""The test that what a trace read is still so, as a generated function.

Its text holds only names that are made here. Keys, attributes and values are passed as objects.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from arraygrad._follow.kinds import MISSING


def same(now: Any, then: Any) -> bool:
    """Whether two immutable values are alike: 1 is not 1.0, 0.0 is not -0.0, and NaN is NaN."""
    if type(now) is not type(then):
        return False
    return bool(now == then) if type(now) in (int, str, bytes) else repr(now) == repr(then)


def same_items(now: Any, then: Sequence[Any]) -> bool:
    if len(now) != len(then):
        return False
    return all(map(operator.is_, now, then)) or all(
        a is b or (type(b).__hash__ is not object.__hash__ and same(a, b))
        for a, b in zip(now, then)
    )


def attribute(owner: Any, name: str) -> Any:
    """An attribute as compiled code gives it, without any ``__getattr__``."""
    try:
        if isinstance(owner, type):
            return vars(owner).get(name, MISSING)
        return object.__getattribute__(owner, name)
    except (AttributeError, ValueError):  # An empty cell raises the second.
        return MISSING


class Reason(NamedTuple):
    """What a guard is about, and the user's line that read it."""

    subject: str
    line: tuple[str, int]


class Guards:
    """``check(*roots)`` gives the objects that were asked for, or the number of a `Reason`."""

    def __init__(self, check: Callable[..., Any], reasons: Sequence[Reason]) -> None:
        self.check = check
        self.reasons = reasons


class GuardWriter:
    def __init__(self) -> None:
        self._names: dict[Any, str] = {}
        self._constants: dict[str, Any] = {
            "MISSING": MISSING,
            "attribute": attribute,
            "same": same,
            "same_items": same_items,
        }
        self._lines: list[str] = []
        self._reasons: list[Reason] = []
        self._variables = 0

    def constant(self, thing: Any) -> str:
        key = (type(thing), thing) if type(thing) in (str, int) else id(thing)
        if key not in self._names:
            self._names[key] = name = f"c{len(self._names)}"
            self._constants[name] = thing
        return self._names[key]

    def variable(self, expression: str | None = None) -> str:
        self._variables += 1
        name = f"v{self._variables}"
        if expression is not None:
            self._lines.append(f"{name} = {expression}")
        return name

    def fail_if(self, condition: str, reason: Reason) -> None:
        self._lines.append(f"if {condition}: return {len(self._reasons)}")
        self._reasons.append(reason)

    def finish(self, roots: Sequence[str], wanted: Sequence[str], unreadable: Reason) -> Guards:
        lines = [*self._lines, f"return [{', '.join(wanted)}]"]
        text = (
            f"def check({', '.join(roots)}):\n    try:\n"
            + "".join(f"        {line}\n" for line in lines)
            + f"    except Exception:\n        return {len(self._reasons)}\n"
        )
        namespace = dict(self._constants)
        exec(compile(text, "<guards of jit>", "exec"), namespace)
        return Guards(namespace.pop("check"), [*self._reasons, unreadable])
