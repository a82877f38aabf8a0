"""Creation functions for ranges, grids and triangles."""

import operator
from typing import Any, Literal

import numpy as np

from arraygrad._api._arguments import DeviceLike, DTypeLike, as_shape, dtype_on
from arraygrad._api.creation import CreationFunctions
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import array_operand, is_array, operand, operands, promoted
from arraygrad._core.mode import current_trace
from arraygrad._core.value import (
    Boxed,
    device_of,
    is_python_scalar,
    is_tracked,
    to_host,
)
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops.elementwise import floor, where, with_slope_of
from arraygrad._ops.fitting import cast, expand, full
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.logic import greater_equal, less_equal
from arraygrad._ops.shapes import copy, iota, reshaped, to_device


def _clamped(k: int, rows: int, columns: int) -> int:
    return min(max(operator.index(k), -rows), columns)


class GridFunctions(CreationFunctions):
    def _device_for(self, device: DeviceLike, *sources: ArrayLike) -> Device:
        """The device asked for, else that of an operand of this back end, else the default."""
        if device is None:
            for source in filter(is_array, sources):
                if (found := device_of(operand(source)))._backend is self._backend:
                    return found
        return self._device(device)

    def arange(
        self,
        start: float | ArrayLike,
        /,
        stop: float | ArrayLike | None = None,
        step: float | ArrayLike = 1,
        *,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
    ) -> Array:
        """The numbers from `start` up to but without `stop`, differentiable in `start` and `step`.

        >>> xp.arange(1, 7, 2)
        Array([1, 3, 5], dtype=int64)
        """
        start, stop = (0, start) if stop is None else (start, stop)
        target = self._device_for(device, start, stop, step)
        first, last, stride = map(operand, (start, stop, step))
        numbers: list[Any] = [
            v if is_python_scalar(v) else to_host(v, "the length of arange")[()]
            for v in (first, last, stride)
        ]
        if numbers[2] == 0:
            raise ValueError("arange needs a step that is not 0")
        wanted: Any = None if dtype is None else dtype_on(dtype, target)
        host = np.arange(*numbers, dtype=wanted)
        value = to_device(host, target)
        if value.dtype.kind == "f" and (is_tracked(first) or is_tracked(stride)):
            first, stride = (
                cast(to_device(array_operand(v), target), value.dtype) for v in (first, stride)
            )
            value = with_slope_of(
                value, first + stride * cast(iota(host.size, target), value.dtype)
            )
        return wrap(value)

    def linspace(
        self,
        start: complex | ArrayLike,
        stop: complex | ArrayLike,
        /,
        num: int = 50,
        *,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
        endpoint: bool = True,
    ) -> Array:
        """`num` evenly spaced numbers, differentiable in both ends. Arrays add trailing axes.

        >>> xp.linspace(0, 1, 3)
        Array([0. , 0.5, 1. ], dtype=float64)
        """
        (count,) = as_shape(num)
        target = self._device_for(device, start, stop)
        wanted = None if dtype is None else dtype_on(dtype, target)
        ends = [operand(start), operand(stop)]
        if not any(isinstance(end, Boxed) for end in ends):
            low, high = (end if is_python_scalar(end) else np.asarray(end) for end in ends)
            host = np.linspace(low, high, count, endpoint, dtype=wanted)
            return wrap(to_device(host, target))
        first, last = (to_device(end, target) for end in promoted(start, stop, floating=True))
        ranks = iota(count, target, max(first.ndim, last.ndim))
        intervals = max(count - bool(endpoint), 1)
        value = cast(ranks, first.dtype) * ((last - first) / float(intervals)) + first
        if endpoint and count > 1:
            value = where(ranks == intervals, last, value)
        if wanted is not None:
            value = cast(floor(value) if wanted.kind in "iu" else value, wanted)
        return wrap(value)

    def eye(
        self,
        n_rows: int,
        n_cols: int | None = None,
        /,
        *,
        k: int = 0,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
    ) -> Array:
        """A matrix with ones on diagonal `k` and zeros elsewhere.

        >>> xp.eye(1, 3, k=1)
        Array([[0., 1., 0.]], dtype=float64)
        """
        shape = as_shape((n_rows, n_rows if n_cols is None else n_cols))
        target = self._device(device)
        dtype = dtype_on(float if dtype is None else dtype, target)
        k = _clamped(k, *shape)
        if target is CPU and current_trace() is None:
            return wrap(np.eye(shape[0], shape[1], k, dtype))
        return wrap(cast(iota(shape[0], target, 1) + k == iota(shape[1], target), dtype))


def meshgrid(*arrays: ArrayLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]:
    """Coordinate arrays for the grid that some vectors span. "xy" swaps the first two axes.

    >>> [x.shape for x in xp.meshgrid(xp.ones(2), xp.ones(3))]
    [(3, 2), (3, 2)]
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    values = operands(*arrays)
    axes = list(range(len(values)))
    if indexing == "xy" and len(values) > 1:
        axes[:2] = 1, 0
    shape = tuple(values[axis].size for axis in axes)
    return tuple(
        wrap(copy(expand(reshaped(value, (value.size, *(1,) * (len(shape) - axis - 1))), shape)))
        for value, axis in zip(values, axes)
    )


def _triangle(x: ArrayLike, k: int, keeps: Elementwise) -> Array:
    value = array_operand(x)
    if not value.ndim:
        raise ValueError("a triangle needs a matrix or a stack of them, not a 0-d array")
    rows, columns = (value.shape * 2)[-2:]  # NumPy repeats a vector to a square.
    device = device_of(value)
    kept = keeps(iota(columns, device), iota(rows, device, 1) + _clamped(k, rows, columns))
    return wrap(where(kept, value, full((), 0, value.dtype, device)))


def tril(x: ArrayLike, /, *, k: int = 0) -> Array:
    """Each matrix with zeros above diagonal `k`.

    >>> xp.tril(xp.ones((1, 2)))
    Array([[1., 0.]], dtype=float64)
    """
    return _triangle(x, k, less_equal)


def triu(x: ArrayLike, /, *, k: int = 0) -> Array:
    """Each matrix with zeros below diagonal `k`.

    >>> xp.triu(xp.ones((1, 2)), k=1)
    Array([[0., 1.]], dtype=float64)
    """
    return _triangle(x, k, greater_equal)


class GridPatternFunctions:
    meshgrid = staticmethod(meshgrid)
    tril = staticmethod(tril)
    triu = staticmethod(triu)
