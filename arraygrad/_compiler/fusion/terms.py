"""Values whose Python operators make scalar operations, so that algorithms read as formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias


class Term:
    """A `value` that ``make(op, *values)`` computes with. Python numbers mix with it."""

    __slots__ = ("make", "value")

    def __init__(self, make: Callable[..., Any], value: Any) -> None:
        self.make = make
        self.value = value

    def __add__(self, other: Operand) -> Term:
        return apply("add", self, other)

    def __radd__(self, other: float) -> Term:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Term:
        return apply("subtract", self, other)

    def __rsub__(self, other: float) -> Term:
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Term:
        return apply("multiply", self, other)

    def __rmul__(self, other: float) -> Term:
        return apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> Term:
        return apply("divide", self, other)

    def __rtruediv__(self, other: float) -> Term:
        return apply("divide", other, self)

    def __neg__(self) -> Term:
        return apply("negative", self)

    def __abs__(self) -> Term:
        return apply("abs", self)

    def __lt__(self, other: Operand) -> Term:
        return apply("less", self, other)

    def __le__(self, other: Operand) -> Term:
        return apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Term:
        return apply("greater", self, other)

    def __ge__(self, other: Operand) -> Term:
        return apply("greater_equal", self, other)

    def __and__(self, other: Term) -> Term:
        return apply("and", self, other)

    def __or__(self, other: Term) -> Term:
        return apply("or", self, other)

    def __xor__(self, other: Term) -> Term:
        return apply("xor", self, other)

    def __invert__(self) -> Term:
        return apply("not", self)

    def equals(self, other: Operand) -> Term:
        return apply("equal", self, other)

    def differs(self, other: Operand) -> Term:
        return apply("not_equal", self, other)


Operand: TypeAlias = Term | float


def apply(op: str, *args: Operand) -> Term:
    make = next(arg.make for arg in args if isinstance(arg, Term))
    return Term(make, make(op, *(arg.value if isinstance(arg, Term) else arg for arg in args)))


def where(condition: Term, chosen: Operand, otherwise: Operand) -> Term:
    """One of the two must be a `Term`, which decides the dtype."""
    return apply("where", condition, chosen, otherwise)
