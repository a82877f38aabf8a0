"""Functions with a library's values and the slopes of a formula."""

import inspect
from collections.abc import Sequence

from arraygrad._autograd.forward import push_forward
from arraygrad._core.primitive import Function
from arraygrad._core.value import Value, ValueLike, device_of, is_python_scalar
from arraygrad._ops.fitting import full, zeros_like
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.special.declaration import from_library


def as_values(like: Value, args: Sequence[ValueLike]) -> list[Value]:
    return [full((), x, like.dtype, device_of(like)) if is_python_scalar(x) else x for x in args]


def slope_of(function: Function, position: int, *args: Value) -> Value:
    """A partial derivative of an elementwise function of values."""
    x = args[position]
    tangents = [
        full(x.shape, 1, x.dtype, device_of(x)) if k == position else None for k in range(len(args))
    ]
    (value,), (slope,) = push_forward(lambda *at: [function(*at)], args, tangents)
    return zeros_like(value) if slope is None else slope


def operand_count(function: Function) -> int:
    return len(inspect.signature(function).parameters)


def with_slopes_of(name: str, model: Function, composite: Function | None = None) -> Elementwise:
    def partial(position: int) -> Function:
        return lambda t, out, *rest: scale(t, slope_of(model, position, *as_values(out, rest)))

    return from_library(name, *map(partial, range(operand_count(model))), composite=composite)


def modelled(name: str, model: Function) -> Elementwise:
    """SciPy's function, also outside its domain. `model` stands in where a GPU has none."""
    return with_slopes_of(name, model, model)
