"""NumPy's creation functions. With ``like=`` the first parameter is the Array given there."""

from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._api._arguments import DeviceLike, DTypeLike, as_array, as_shape
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy import shapes
from arraygrad._numpy._common import is_column_major, layout, memory_order


def array(
    like: Array,
    /,
    object: Any,
    dtype: DTypeLike = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
    subok: bool = False,  # An Array has no subclasses, so both answers mean the same.
    device: DeviceLike = None,
    ndmax: int = 0,
) -> Array:
    target = like.device if device is None else device
    result = like.__array_namespace__().array(
        object, dtype, copy=copy, order=order, ndmin=ndmin, device=target
    )
    if 0 < ndmax < result.ndim:
        raise ValueError(f"the array has {result.ndim} axes, but ndmax is {ndmax}")
    return result


def asarray(
    like: Array, /, a: Any, dtype: DTypeLike = None, order: str | None = None, **options: Any
) -> Array:
    return array(like, a, dtype, order=order, copy=options.pop("copy", None), **options)


def ascontiguousarray(like: Array, /, a: Any, dtype: DTypeLike = None) -> Array:
    return array(like, a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(like: Array, /, a: Any, dtype: DTypeLike = None) -> Array:
    return array(like, a, dtype, copy=None, order="F", ndmin=1)


def full(
    like: Array,
    /,
    shape: Any,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
) -> Array:
    order = memory_order(order, "CF")
    target = like.device if device is None else device
    result = like.__array_namespace__().full(shape, fill_value, dtype=dtype, device=target)
    return shapes.contiguous(result, order) if order == "F" else result


def _filling(fill: int) -> Callable[..., Array]:
    """``zeros`` or ``ones``."""

    def create(
        like: Array, /, shape: Any, dtype: DTypeLike = None, order: str = "C", **options: Any
    ) -> Array:
        return full(like, shape, fill, float if dtype is None else dtype, order, **options)

    return create


def arange(like: Array, /, *args: Any, device: DeviceLike = None, **options: Any) -> Array:
    target = like.device if device is None else device
    return like.__array_namespace__().arange(*args, device=target, **options)


def eye(
    like: Array,
    /,
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
) -> Array:
    target = like.device if device is None else device
    result = like.__array_namespace__().eye(N, M, k=k, dtype=dtype, device=target)
    return shapes.contiguous(result, memory_order(order, "CF"))


def identity(like: Array, /, n: int, dtype: DTypeLike = None) -> Array:
    return eye(like, n, dtype=dtype)


def tri(like: Array, /, N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = None) -> Array:
    return like.__array_namespace__().tri(N, M, k, dtype, device=like.device)


def full_like(
    a: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    *,
    shape: Any = None,
    device: DeviceLike = None,
) -> Array:
    a = as_array(a)
    sizes = a.shape if shape is None else as_shape(shape)
    order, dtype = memory_order(order, default="K"), a.dtype if dtype is None else dtype
    if order == "K" and len(sizes) == a.ndim > 1 and not layout(a).flags.c_contiguous:
        axes = np.argsort(-np.abs(layout(a).strides), kind="stable")
        result = full(a, [sizes[k] for k in axes], 0, dtype, device=device)
        result = result.transpose(np.argsort(axes).tolist())
        result[...] = fill_value
        return result
    order = "F" if order == "F" or (order == "A" and is_column_major(a)) else "C"
    return full(a, sizes, fill_value, dtype, order, device=device)


def _filling_like(fill: int) -> Callable[..., Array]:
    """``zeros_like`` or ``ones_like``."""

    def create(
        a: ArrayLike,
        /,
        dtype: DTypeLike = None,
        order: str = "K",
        *,
        shape: Any = None,
        device: DeviceLike = None,
    ) -> Array:
        return full_like(a, fill, dtype, order, shape=shape, device=device)

    return create


class CreationWithLike:
    arange = staticmethod(arange)
    array = staticmethod(array)
    asarray = asanyarray = staticmethod(asarray)
    ascontiguousarray = staticmethod(ascontiguousarray)
    asfortranarray = staticmethod(asfortranarray)
    eye = staticmethod(eye)
    identity = staticmethod(identity)
    tri = staticmethod(tri)
    full = staticmethod(full)
    ones = staticmethod(_filling(1))
    zeros = empty = staticmethod(_filling(0))


class FillingFunctions:
    full_like = staticmethod(full_like)
    ones_like = staticmethod(_filling_like(1))
    zeros_like = empty_like = staticmethod(_filling_like(0))
