"""Comparisons, tests, logic and bits: the elementwise functions without derivatives."""

import math
from collections.abc import Callable

import numpy as np

from arraygrad._core.traits import (
    Linearity,
    ScalarExpression,
    Traits,
)
from arraygrad._core.value import (
    DType,
)
from arraygrad._ops import thresholds
from arraygrad._ops.kinds import (
    UNFUSED,
    Elementwise,
    Kind,
    exact,
    fused,
)


def _on_bits(operation: str) -> Traits:
    return fused(operation, integers=True).but(takes_booleans=True)


def _guard(scalar: Callable[..., ScalarExpression]) -> Traits:
    return fused(scalar).but(linear=Linearity.GUARD)


def _comparison(name: str, *, takes_booleans: bool = False) -> Elementwise:
    traits = exact(name).but(takes_booleans=takes_booleans)
    return Elementwise(
        name, getattr(np, name), traits=traits, on_threshold=thresholds.of_comparison
    )


equal = _comparison("equal", takes_booleans=True)
not_equal = _comparison("not_equal", takes_booleans=True)
less = _comparison("less")
less_equal = _comparison("less_equal")
greater = _comparison("greater")
greater_equal = _comparison("greater_equal")
isfinite = Elementwise(
    "isfinite", np.isfinite, traits=_guard(lambda e, x: e("less", e("abs", x), math.inf))
)
isinf = Elementwise(
    "isinf", np.isinf, traits=_guard(lambda e, x: e("equal", e("abs", x), math.inf))
)
isnan = Elementwise("isnan", np.isnan, traits=_guard(lambda e, x: e("not_equal", x, x)))
signbit = Elementwise(
    "signbit", np.signbit, traits=fused("signbit"), on_threshold=thresholds.at_zero
)


def _logical(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    return (np.dtype(bool),) * (len(kinds) + 1)


logical_and = Elementwise("logical_and", np.logical_and, signature=_logical, traits=_on_bits("and"))
logical_or = Elementwise("logical_or", np.logical_or, signature=_logical, traits=_on_bits("or"))
logical_xor = Elementwise("logical_xor", np.logical_xor, signature=_logical, traits=_on_bits("xor"))
logical_not = Elementwise("logical_not", np.logical_not, signature=_logical, traits=_on_bits("not"))
bitwise_and = Elementwise("bitwise_and", np.bitwise_and, traits=_on_bits("and"))
bitwise_or = Elementwise("bitwise_or", np.bitwise_or, traits=_on_bits("or"))
bitwise_xor = Elementwise("bitwise_xor", np.bitwise_xor, traits=_on_bits("xor"))
bitwise_invert = Elementwise("bitwise_invert", np.invert, traits=_on_bits("not"))
bitwise_left_shift = Elementwise(
    "bitwise_left_shift", np.left_shift, traits=UNFUSED.but(takes_booleans=True)
)
bitwise_right_shift = Elementwise(
    "bitwise_right_shift", np.right_shift, traits=UNFUSED.but(takes_booleans=True)
)
