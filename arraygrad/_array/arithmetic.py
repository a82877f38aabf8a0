"""What the operators compute, on values."""

from typing import Any

import numpy as np

from arraygrad._array.handle import Handle, dtype_of, locate, read, shape_of_handle
from arraygrad._array.operands import apply_elementwise, operand, promoted
from arraygrad._array.shadows import shadows
from arraygrad._array.steps import Slice
from arraygrad._array.writes import write
from arraygrad._core import pins
from arraygrad._core.mode import current_mode
from arraygrad._core.value import Boxed, Value
from arraygrad._devices.lengths import has_unknown, needs_lengths
from arraygrad._ops import elementwise
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._ops.shapes import reshaped


def is_square(base: Any, exponent: Any) -> bool:
    """Whether ``base ** exponent`` is the cheaper `square`, as NumPy also decides."""
    return (
        type(exponent) in (int, float)
        and exponent == 2
        and isinstance(base, Handle)
        and dtype_of(base).kind in "fc"
    )


def power(base: Any, exponent: Any) -> Value:
    if is_square(base, exponent):
        return apply_elementwise(elementwise.square, base)
    return apply_elementwise(elementwise.pow, base, exponent)


def matrix_product(x1: Any, x2: Any) -> Value:
    a, b = promoted(x1, x2)
    if not a.ndim or not b.ndim:
        raise ValueError("matmul needs operands with at least one axis; use * for scalars")
    if a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        if has_unknown(a.shape + b.shape):
            raise needs_lengths(f"matmul of the shapes {a.shape} and {b.shape}")
        raise ValueError(f"matmul cannot contract the shapes {a.shape} and {b.shape}")
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    product = matmul(
        a if a.ndim > 1 else reshaped(a, (1, *a.shape)),
        b if b.ndim > 1 else reshaped(b, (*b.shape, 1)),
    )
    return reshaped(product, (*product.shape[:-2], *rows, *columns))


def update_with_numpy(primitive: Elementwise, target: Handle, other: Any) -> bool:
    """Run an in-place operator as NumPy's own, if both sides are constants on the host."""
    root, path = locate(target)
    if (
        current_mode() is not None
        or shadows
        or type(root._value) is not np.ndarray
        or not isinstance(primitive.numpy, np.ufunc)
        or any(type(step) is not Slice for step in path)
    ):
        return False
    x, y = read(target), operand(other)
    if (
        type(x) is not np.ndarray
        or not x.flags.writeable
        or not root._value.dtype.isnative
        or isinstance(y, Boxed)
    ):
        return False
    pins.release(x)
    primitive.numpy(x, y, out=x)
    return True


def store_result(target: Handle, result: Value) -> None:
    """Write the result of an in-place operator or an ``out=``, with NumPy's checks."""
    shape, dtype = shape_of_handle(target), dtype_of(target)
    if result.shape != shape:
        raise ValueError(
            f"a result of shape {result.shape} does not fit in place into shape {shape}; "
            "write x = x + y instead of x += y"
        )
    if not np.can_cast(result.dtype, dtype, "same_kind"):
        raise TypeError(
            f"cannot store a result of dtype {result.dtype} in place in an array of dtype "
            f"{dtype}; create that array with the wider dtype"
        )
    write(target, result)
