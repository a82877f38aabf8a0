"""Counters that a traced function advances, and whether anything depends on them."""

from __future__ import annotations

from typing import Any


class Count:
    """What became of the number that one place held."""

    def __init__(self) -> None:
        self.is_used = False
        #: The texts that were made of it, as for the name of an instance.
        self.texts: set[str] = set()


class Tally:
    """It stands for a counter. Adding a constant, storing it and printing it are no use of it."""

    __slots__ = ("count", "value")

    def __init__(self, value: Any, count: Count) -> None:
        self.value = value
        self.count = count

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def used(self) -> Any:
        self.count.is_used = True
        return self.value

    def shown(self) -> Any:
        self.count.texts.add(str(self.value))
        return self.value

    def __add__(self, other: Any) -> Any:
        if type(other) in (int, float):
            return Tally(self.value + other, self.count)
        return self.used() + other

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -other if type(other) in (int, float) else self.used() - other

    def __format__(self, spec: str) -> str:
        return format(self.shown(), spec)

    def __repr__(self) -> str:
        return repr(self.shown())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.used(), name)


def _using(name: str) -> Any:
    return lambda self, *args: getattr(self.used(), name)(*args)


_ARITHMETIC = "mul truediv floordiv mod pow divmod and or xor lshift rshift"
_OTHERS = "rsub eq ne lt le gt ge hash bool int float index neg pos abs invert round reduce_ex"
for _name in (*_ARITHMETIC.split(), *("r" + n for n in _ARITHMETIC.split()), *_OTHERS.split()):
    setattr(Tally, f"__{_name}__", _using(f"__{_name}__"))
