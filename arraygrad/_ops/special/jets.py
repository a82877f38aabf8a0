"""Truncated Taylor series in two variables, which carry derivatives of any order through a loop."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._core.value import Value, is_python_scalar, to_host
from arraygrad._ops import elementwise as ew
from arraygrad._ops import reductions

#: The powers of the two variables.
Orders: TypeAlias = tuple[int, int]
#: A coefficient: a value, or a Python float where it is the same for all elements.
Term: TypeAlias = Value | float
_CONSTANT = (0, 0)
#: Near the mean a fraction takes about ``10 * a ** (1 / 3)`` steps for a shape parameter `a`.
_MAX_STEPS = 50_000


class Jet:
    """The Taylor coefficients up to `orders`, as values. Those that are left out are zero."""

    __slots__ = ("orders", "terms")
    __array_ufunc__ = None

    def __init__(self, terms: dict[Orders, Term], orders: Orders) -> None:
        self.terms = terms
        self.orders = orders

    @classmethod
    def variable(cls, value: Value, position: int, orders: Orders) -> Jet:
        slope = {(1 - position, position): 1.0} if orders[position] else {}
        return cls({_CONSTANT: value, **slope}, orders)

    @property
    def value(self) -> Value:
        return self._varying(_CONSTANT)

    def _varying(self, powers: Orders) -> Value:
        term = self.terms[powers]
        assert not is_python_scalar(term)
        return term

    @property
    def degree(self) -> int:
        return sum(self.orders)

    def derivative(self) -> Value:
        """The derivative of the highest orders."""
        return self._varying(self.orders) * float(math.prod(map(math.factorial, self.orders)))

    def change(self) -> Jet:
        """Without the constant term."""
        return Jet({k: term for k, term in self.terms.items() if k != _CONSTANT}, self.orders)

    def __add__(self, other: Any) -> Jet:
        terms = dict(self.terms)
        for k, term in other.terms.items() if type(other) is Jet else [(_CONSTANT, other)]:
            terms[k] = terms[k] + term if k in terms else term
        return Jet(terms, self.orders)

    def __neg__(self) -> Jet:
        return Jet({k: -term for k, term in self.terms.items()}, self.orders)

    def __sub__(self, other: Any) -> Jet:
        return self + -other

    def __mul__(self, other: Any) -> Jet:
        if type(other) is not Jet:
            return Jet({k: term * other for k, term in self.terms.items()}, self.orders)
        terms: dict[Orders, Term] = {}
        rows, columns = self.orders
        for (i, j), left in self.terms.items():
            for (m, n), right in other.terms.items():
                if i + m <= rows and j + n <= columns:
                    k = (i + m, j + n)
                    terms[k] = terms[k] + left * right if k in terms else left * right
        return Jet(terms, self.orders)

    def series(self, coefficients: Sequence[Term]) -> Jet:
        """The sum of ``coefficients[k] * self.change() ** (k + 1)``."""
        change = self.change()
        result = change * coefficients[-1]
        for coefficient in reversed(coefficients[:-1]):
            result = (result + coefficient) * change
        return result

    def relative(self) -> Jet:
        """Divided by its value."""
        return self.change() * (1 / self.value) + 1.0

    def inverse(self) -> Jet:
        inverse = 1 / self.value
        signs = [(-1.0) ** (k + 1) for k in range(self.degree)]
        return (self.change() * inverse).series(signs) * inverse + inverse

    def log(self, logarithm: Term) -> Jet:
        """The logarithm, given that of the value, which callers know to more digits."""
        return self.relative().series([(-1) ** k / (k + 1) for k in range(self.degree)]) + logarithm

    def relative_exp(self) -> Jet:
        """The exponential, divided by its value."""
        return self.series([1 / math.factorial(k + 1) for k in range(self.degree)]) + 1.0


def choose(condition: Value, a: Jet, b: Jet) -> Jet:
    def pick(x: Term, y: Term) -> Value:
        return (
            ew.where(condition, x, y) if type(x) is not float else ew.where(condition, x + zero, y)
        )

    zero = ew.where(False, a.value, 0.0)  # It gives two Python floats the dtype of the rest.
    powers = a.terms.keys() | b.terms.keys()
    return Jet({k: pick(a.terms.get(k, 0.0), b.terms.get(k, 0.0)) for k in powers}, a.orders)


def continued_fraction(head: Jet, step: Callable[[int], tuple[Jet, Jet]]) -> Jet:
    """``head + a1 / (b1 + a2 / (b2 + ...))`` for ``step(m) == (am, bm)``, by Steed's method.

    It reads values, to stop when every coefficient has settled. Entries that are NaN do not hold
    it up, and entries that never settle become NaN.
    """
    numerator, denominator = step(1)
    ratio = denominator.inverse()
    increment = numerator * ratio
    total = head + increment
    tolerance = float(np.finfo(total.value.dtype).eps)
    for m in range(2, _MAX_STEPS):
        numerator, denominator = step(m)
        carried = numerator * ratio
        ratio = (denominator + carried).inverse()
        increment = -(carried * ratio * increment)
        total = total + increment
        if m % 4 == 0:
            sizes = [(ew.abs(t), ew.abs(total.terms[k])) for k, t in increment.terms.items()]
            moving = functools.reduce(operator.or_, (a > tolerance * b for a, b in sizes))
            anywhere = reductions.whole(reductions.any, moving)
            if not to_host(anywhere, "summing a continued fraction"):
                return total
    return total + ew.where(moving, math.nan, 0.0 * total.value)
