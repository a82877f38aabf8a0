"""Ways to give one of SciPy's ufuncs its slopes. The values are always SciPy's."""

import functools
from collections.abc import Callable
from typing import Any

from arraygrad._array.array import Array
from arraygrad._core.primitive import Function
from arraygrad._core.value import Value, stop_gradient
from arraygrad._ops import elementwise as ew
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import NO_DERIVATIVE, Elementwise
from arraygrad._ops.special.declaration import from_library
from arraygrad._ops.special.differences import by_differences
from arraygrad._special.calling import real_function
from arraygrad._special.models import as_values, operand_count, slope_of, with_slopes_of

#: By the name of the ufunc, a function of what users pass.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
#: In place of a slope that has no closed form.
DIFFERENCES: Any = object()


def offer(name: str, function: Function, calling: Function = real_function) -> None:
    """Let a function of values stand for a ufunc."""
    FUNCTIONS[name] = functools.partial(calling, function)


def offer_several(name: str, *parts: Function) -> None:
    def call(*args: Any) -> tuple[Array, ...]:
        return tuple(real_function(part, *args) for part in parts)

    FUNCTIONS[name] = call


def with_slopes(name: str, *slopes: Any, **options: Any) -> Elementwise:
    """Each slope is a function of the result and the operands, or None if it is zero."""

    def partial(position: int, slope: Any) -> Any:
        if slope is DIFFERENCES:
            return by_differences(name, position)
        if slope is None or slope is NO_DERIVATIVE:
            return slope
        return lambda t, out, *rest: scale(t, slope(out, *as_values(out, rest)))

    primitive = from_library(name, *map(partial, range(len(slopes)), slopes), **options)
    offer(name, primitive)
    return primitive


def like(name: str, model: Function) -> Elementwise:
    """With the slopes of a formula that may have fewer digits, or a smaller range."""
    offer(name, primitive := with_slopes_of(name, model))
    return primitive


def root_of(name: str, residual: Function) -> Elementwise:
    """The function whose result makes ``residual(result, *operands)`` zero."""

    def slope(position: int) -> Function:
        def at_root(*at: Value) -> Value:
            found = -slope_of(residual, position, *at) / slope_of(residual, 0, *at)
            # Without a root in its range, SciPy's search stays at the end of that range.
            is_at_end = (at[0] == 0) & (ew.abs(residual(*map(stop_gradient, at))) > 1e-6)
            return ew.where(is_at_end, 0.0, found)

        return at_root

    return with_slopes(name, *map(slope, range(1, operand_count(residual))))
