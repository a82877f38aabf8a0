"""The levels behind ``requires_grad``. They are tapes like any other, but nobody calls them."""

from typing import Any, TypeGuard

from arraygrad._autograd.tape import Recorded, Tape, TapeNode
from arraygrad._core.value import Value, ValueLike, innermost_level


class ImperativeTape(Tape):
    def __init__(self, name: str, rank: int) -> None:
        super().__init__(name, rank)
        self.watch = None  # No function stands behind it that could be run again.


class Leaf(TapeNode):
    """The node of an array made with ``requires_grad=True``; `grad` is the user's Array or None."""

    __slots__ = ("grad",)
    grad: Any


OUTERMOST_TAPE = ImperativeTape("the imperative tape", rank=1)


def new_leaf(primal: Value) -> Recorded:
    """A leaf on the tape of the innermost running transform, which can then see through it."""
    scope = innermost_level.get()
    if scope is not None and scope.tape is None:
        scope.tape = ImperativeTape(scope.name, rank=scope.rank + 1)
    node = Leaf((), primal.shape, primal.dtype)
    node.grad = None
    tape = OUTERMOST_TAPE if scope is None or scope.tape is None else scope.tape
    return Recorded(tape, primal, node, private=False)


def is_imperative(value: ValueLike) -> TypeGuard[Recorded]:
    return type(value) is Recorded and type(value.level) is ImperativeTape


def is_leaf(value: Value) -> TypeGuard[Recorded]:
    return type(value) is Recorded and type(value.node) is Leaf


def leave_scope(value: Value) -> Value:
    """`value` without the tape begun inside the innermost transform, which is about to return."""
    scope = innermost_level.get()
    if type(value) is Recorded and scope is not None and value.level is scope.tape:
        return value.primal
    return value
