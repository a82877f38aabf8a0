"""NumPy's creation functions. With ``like=`` the first parameter is the Array given there."""

from collections.abc import Callable
from typing import Any

from arraygrad._api._arguments import DeviceLike, DTypeLike, as_array, as_shape
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy import shapes
from arraygrad._numpy._common import UnsupportedOptionError, require


def _refuse_others(options: dict[str, Any]) -> None:
    for name in options:
        raise UnsupportedOptionError(f"{name}=")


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
    **options: Any,
) -> Array:
    _refuse_others(options)
    target = like.device if device is None else device
    return like.__array_namespace__().array(
        object, dtype, copy=copy, order=order, ndmin=ndmin, device=target
    )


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
    require("order", order, "C", "F")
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
    if order in ("K", "A"):
        flags = shapes.layout(a).flags
        order = "F" if flags.f_contiguous and not flags.c_contiguous and shape is None else "C"
    return full(a, sizes, fill_value, a.dtype if dtype is None else dtype, order, device=device)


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
    full = staticmethod(full)
    ones = staticmethod(_filling(1))
    zeros = empty = staticmethod(_filling(0))


class FillingFunctions:
    full_like = staticmethod(full_like)
    ones_like = staticmethod(_filling_like(1))
    zeros_like = empty_like = staticmethod(_filling_like(0))
