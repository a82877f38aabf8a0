"""The frequencies of the bins, and their order."""

# mypy: no-implicit-reexport
import operator

import numpy as np

from arraygrad._api._arguments import (
    AxisLike,
    DeviceLike,
    DTypeLike,
    as_array,
    dtype_on,
    integers,
    one_axis,
)
from arraygrad._api.manipulation import roll
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import array_operand, as_dtype, operand
from arraygrad._core.value import Value, is_python_scalar
from arraygrad._devices import registry
from arraygrad._ops.shapes import copy, to_device


def _frequencies(n: int, d: ArrayLike, dtype: DTypeLike, device: DeviceLike, half: bool) -> Value:
    n, target = operator.index(n), registry.device("cpu" if device is None else device)
    if n < 1:
        raise ValueError(f"n must be at least 1, not {n}")
    wanted = dtype_on(float if dtype is None else dtype, target)
    if wanted.kind != "f":
        raise ValueError(f"frequencies need a real floating dtype, not {wanted}")
    bins = np.arange(n // 2 + 1) if half else (np.arange(n) + n // 2) % n - n // 2
    spacing = operand(d)
    if is_python_scalar(spacing):
        return to_device((bins * (1 / (n * spacing))).astype(wanted), target)
    spacing = as_dtype(to_device(spacing, target), wanted, target)
    return to_device(bins.astype(wanted), target) * (1 / (n * spacing))


def fftfreq(
    n: int, /, *, d: ArrayLike = 1.0, dtype: DTypeLike = None, device: DeviceLike = None
) -> Array:
    """The frequency of each bin of `fft`, for `n` samples that are `d` apart.

    It is differentiable in `d`.

    >>> xp.fft.fftfreq(4, d=0.25)
    Array([ 0.,  1., -2., -1.], dtype=float64)
    """
    return wrap(_frequencies(n, d, dtype, device, False))


def rfftfreq(
    n: int, /, *, d: ArrayLike = 1.0, dtype: DTypeLike = None, device: DeviceLike = None
) -> Array:
    """The frequency of each bin of `rfft`, for `n` samples that are `d` apart.

    >>> xp.fft.rfftfreq(4, d=0.25)
    Array([0., 1., 2.], dtype=float64)
    """
    return wrap(_frequencies(n, d, dtype, device, True))


def _shifted(x: Array, axes: AxisLike, direction: int) -> Array:
    chosen = range(x.ndim) if axes is None else [one_axis(k, x.ndim) for k in integers(axes)]
    if not chosen:
        return wrap(copy(array_operand(x)))
    return roll(x, [direction * (x.shape[k] // 2) for k in chosen], axis=tuple(chosen))


def fftshift(x: ArrayLike, /, *, axes: AxisLike = None) -> Array:
    """A spectrum with frequency zero moved to the centre of `axes`; by default of all.

    >>> xp.fft.fftshift(xp.asarray([0, 1, -1]))
    Array([-1,  0,  1], dtype=int64)
    """
    return _shifted(as_array(x), axes, 1)


def ifftshift(x: ArrayLike, /, *, axes: AxisLike = None) -> Array:
    """The inverse of `fftshift`.

    >>> xp.fft.ifftshift(xp.asarray([-1, 0, 1]))
    Array([ 0,  1, -1], dtype=int64)
    """
    return _shifted(as_array(x), axes, -1)


class FrequencyFunctions:
    fftfreq = staticmethod(fftfreq)
    fftshift = staticmethod(fftshift)
    ifftshift = staticmethod(ifftshift)
    rfftfreq = staticmethod(rfftfreq)
