"""What a reverse rule may return instead of an array, so that indexing costs its own size."""

from collections.abc import Callable

from arraygrad._core.value import Value


class Patch:
    """A cotangent that is zero nearly everywhere. `add_to` adds it to an accumulator, in place."""

    __slots__ = ("add_to",)

    def __init__(self, add_to: Callable[[Value], Value]) -> None:
        self.add_to = add_to


class Handover:
    """The incoming cotangent itself, buffer and all, after `change` has updated it in place.

    Only the first operand's rule may return this: it runs last, and the other rules of the
    operation must have copied what they need.
    """

    __slots__ = ("change",)

    def __init__(self, change: Callable[[Value], Value] | None = None) -> None:
        self.change = change
