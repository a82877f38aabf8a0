"""Creation functions. They are methods, because the namespace decides the default device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._api._arguments import DeviceLike, DTypeLike, as_array, as_shape, dtype_on, is_scalar
from arraygrad._array import tracking
from arraygrad._array.array import Array, ArrayLike, borrow, new_array
from arraygrad._array.operands import array_operand, as_dtype, from_nested, is_array, operand
from arraygrad._core.value import Shape, Tracer, is_python_scalar
from arraygrad._devices import registry
from arraygrad._devices.base import Backend, Device
from arraygrad._devices.lengths import broadcast_lengths
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops import kinds
from arraygrad._ops.shapes import copy as copy_value
from arraygrad._ops.shapes import to_device


class CreationFunctions:
    _backend: Backend

    def _device(self, device: DeviceLike) -> Device:
        if device is None:
            return self._backend.default_device()
        return registry.device_in(self._backend, device)

    def asarray(
        self,
        obj: Any,
        /,
        *,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
        copy: bool | None = None,
        requires_grad: bool = False,
    ) -> Array:
        """Convert an array, a number or nested sequences to an Array, sharing memory if it can.

        With `requires_grad` the result is a leaf of the imperative tape.

        >>> xp.asarray([[1.0, 2.0]])
        Array([[1., 2.]], dtype=float64)
        """
        if isinstance(obj, np.matrix):  # As in NumPy, this is the way to a plain array.
            obj = np.asarray(obj)
        shared = is_array(obj) and not isinstance(obj, np.generic)
        if shared:
            source = as_array(obj)
        elif isinstance(obj, list | tuple | range):
            source = new_array(from_nested(obj, None if dtype is None else dtype_on(dtype, CPU)))
        elif is_python_scalar(obj) or isinstance(obj, np.generic):
            source = new_array(np.array(obj, None if dtype is None else dtype_on(dtype, CPU)))
        else:
            source, shared = borrow(np.asarray(obj)), True
        stays = device is None and source.device._backend is self._backend
        target = source.device if stays else self._device(device)
        wanted = dtype_on(source.dtype if dtype is None else dtype, target)
        converts = wanted != source.dtype or target is not source.device
        if copy is False and (converts or not shared):
            raise ValueError("copy=False, but this conversion needs a copy; pass copy=None")
        if converts or (shared and copy) or is_scalar(source) or (requires_grad and source is obj):
            value = array_operand(source)
            if converts:
                value = kinds.cast(to_device(value, target), wanted)
            source = new_array(value if converts else copy_value(value))
        if requires_grad:
            tracking.start_tracking(source)
        return source

    def from_dlpack(
        self, x: Any, /, *, device: DeviceLike = None, copy: bool | None = None
    ) -> Array:
        """An Array on the memory of any object that supports DLPack.

        >>> xp.from_dlpack(np.ones(2))
        Array([1., 1.], dtype=float64)
        """
        if not hasattr(x, "__dlpack__"):
            raise AttributeError(f"{type(x).__name__} does not support DLPack; use xp.asarray")
        is_ours = is_array(x) and as_array(x).device._backend is self._backend
        if is_ours or (isinstance(x, Array) and isinstance(operand(x), Tracer)):
            return self.asarray(x, device=device, copy=copy)
        options: dict[str, Any] = {} if copy is None else {"copy": copy}
        if device is not None and self._device(device) is CPU:
            raw = np.from_dlpack(x, device="cpu", **options)  # The producer copies, if it has to.
        else:
            raw = self._backend.xp.from_dlpack(x, **options)
        return self.asarray(raw, device=device, copy=False if copy is False else None)

    def _filled(self, shape: Shape, fill: ArrayLike, dtype: DTypeLike, device: Device) -> Array:
        value = operand(fill)
        if dtype is None:
            dtype = np.result_type(value) if is_python_scalar(value) else value.dtype
        dtype = dtype_on(dtype, device)
        if is_python_scalar(value):
            np.asarray(value, dtype)  # An integer that does not fit raises now, under jit too.
            return new_array(kinds.full(shape, value, dtype, device))
        if broadcast_lengths(value.shape, shape) != shape:
            raise ValueError(f"cannot fill shape {shape} with an array of shape {value.shape}")
        value = as_dtype(to_device(value, device), dtype, device)
        return new_array(copy_value(kinds.expand(value, shape)))

    def _filled_like(
        self, x: ArrayLike, fill: ArrayLike, dtype: DTypeLike, device: DeviceLike
    ) -> Array:
        like = as_array(x)
        target = like.device if device is None and is_array(x) else self._device(device)
        return self._filled(like.shape, fill, like.dtype if dtype is None else dtype, target)

    def full(
        self,
        shape: int | Sequence[int],
        fill_value: ArrayLike,
        *,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
    ) -> Array:
        """An array filled with one value, in which it is differentiable.

        >>> xp.full(2, 1.5)
        Array([1.5, 1.5], dtype=float64)
        """
        return self._filled(as_shape(shape), fill_value, dtype, self._device(device))

    def zeros(
        self, shape: int | Sequence[int], *, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> Array:
        """An array of zeros.

        >>> xp.zeros(2)
        Array([0., 0.], dtype=float64)
        """
        return self.full(shape, 0, dtype=float if dtype is None else dtype, device=device)

    def ones(
        self, shape: int | Sequence[int], *, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> Array:
        """An array of ones.

        >>> xp.ones(2)
        Array([1., 1.], dtype=float64)
        """
        return self.full(shape, 1, dtype=float if dtype is None else dtype, device=device)

    def empty(
        self, shape: int | Sequence[int], *, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> Array:
        """An array to be written into. Its contents are not specified.

        >>> xp.empty((2, 3)).shape
        (2, 3)
        """
        return self.zeros(shape, dtype=dtype, device=device)

    def full_like(
        self,
        x: ArrayLike,
        /,
        fill_value: ArrayLike,
        *,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
    ) -> Array:
        """An array like `x`, filled with one value.

        >>> xp.full_like(xp.ones(2), 3)
        Array([3., 3.], dtype=float64)
        """
        return self._filled_like(x, fill_value, dtype, device)

    def zeros_like(
        self, x: ArrayLike, /, *, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> Array:
        """An array of zeros like `x`.

        >>> xp.zeros_like(xp.ones(2))
        Array([0., 0.], dtype=float64)
        """
        return self._filled_like(x, 0, dtype, device)

    def ones_like(
        self, x: ArrayLike, /, *, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> Array:
        """An array of ones like `x`.

        >>> xp.ones_like(xp.zeros(2))
        Array([1., 1.], dtype=float64)
        """
        return self._filled_like(x, 1, dtype, device)

    def empty_like(
        self, x: ArrayLike, /, *, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> Array:
        """An array like `x`, to be written into. Its contents are not specified.

        >>> xp.empty_like(xp.ones(2)).shape
        (2,)
        """
        return self._filled_like(x, 0, dtype, device)
