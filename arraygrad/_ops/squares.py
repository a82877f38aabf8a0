"""Squares of `abs`, `hypot` and the Euclidean norm, whose second derivatives at zero are not 0.

No rule for one operation can give them: the slope 0 of the root erases what the square would
restore. So while two derivatives are being taken, a root remembers the polynomial that it is the
root of, and where it is zero its square is that polynomial.
"""

import weakref
from collections.abc import Callable, Sequence

from arraygrad._core.value import (
    Tracer,
    Value,
    ValueLike,
    is_complex,
    is_python_scalar,
    layers,
)
from arraygrad._ops import elementwise as ops
from arraygrad._ops import reductions
from arraygrad._ops.fitting import total
from arraygrad._ops.kinds import Elementwise

#: By the identity of a living root. Values cannot be keys, since their ``==`` is elementwise.
_polynomials: dict[int, Callable[[], Value]] = {}


def squared_modulus(x: Value) -> Value:
    return ops.square(ops.real(x)) + ops.square(ops.imag(x)) if is_complex(x) else ops.square(x)


def is_tracked_twice(value: Value) -> bool:
    return sum(layer.level.differentiates for layer in layers(value)) > 1


def as_root(root: Value, polynomial: Callable[[], Value]) -> Value:
    """`root`, whose square is ``polynomial()``."""
    if is_tracked_twice(root):
        _polynomials[id(root)] = polynomial
        weakref.finalize(root, _polynomials.pop, id(root))
    return root


def as_norm(
    norm: Value, x: Value, axes: reductions.Axes, keepdims: bool, count: ValueLike = 1
) -> Value:
    """`norm`, whose square is the sum of the squares of `x` over `count`."""
    return as_root(
        norm, lambda: reductions.sum(squared_modulus(x), axes=axes, keepdims=keepdims) / count
    )


def _is_square(primitive: Elementwise, args: Sequence[ValueLike]) -> bool:
    if primitive is ops.pow:
        return type(args[1]) in (int, float) and args[1] == 2
    return primitive is ops.square or (primitive is ops.multiply and args[0] is args[1])


def apply(primitive: Elementwise, args: Sequence[ValueLike]) -> Value:
    """``primitive(*args)`` for a user's call, which may take a root or square one."""
    result = primitive(*args)
    if (primitive is ops.abs or primitive is ops.hypot) and isinstance(result, Tracer):
        sides = [arg for arg in args if not is_python_scalar(arg)]
        return as_root(result, lambda: total(list(map(squared_modulus, sides))))
    if _polynomials and id(args[0]) in _polynomials and _is_square(primitive, args):
        return ops.where(args[0] == 0, _polynomials[id(args[0])](), result)
    return result
