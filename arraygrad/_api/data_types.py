"""Data type functions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from arraygrad._api._arguments import DeviceLike, DTypeLike, as_array, dtype_on
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import peek, read
from arraygrad._array.operands import is_array, promotion_kind
from arraygrad._core.value import PYTHON_SCALARS, DType
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops import shapes
from arraygrad._ops.fitting import cast
from arraygrad._ops.kinds import Kind, promote_kinds

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a floating dtype: the standard's as Python numbers, then NumPy's others."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dtype":
            raise AttributeError(name)
        found = getattr(np.finfo(self.dtype), name)
        return found.item() if isinstance(found, np.generic) else found


@dataclass(frozen=True)
class IntegerInfo:
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(x: DTypeLike | ArrayLike) -> DType:
    return as_array(x).dtype if is_array(x) or type(x) in PYTHON_SCALARS else dtype_on(x, CPU)


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None
) -> Array:
    """`x` as another dtype. Between floating dtypes this is differentiable.

    >>> xp.astype(xp.asarray([1, 2]), xp.float32)
    Array([1., 2.], dtype=float32)
    """
    x = as_array(x) if device is None else as_array(x).to_device(device)
    dtype = dtype_on(dtype, x.device)
    if dtype != x.dtype:
        return wrap(cast(read(x), dtype))
    return wrap(shapes.copy(read(x))) if copy else x


def can_cast(from_: DTypeLike | ArrayLike, to: DTypeLike, /) -> bool:
    """Whether promotion can lead from one dtype to another, on the device of `from_` if it has one.

    >>> xp.can_cast(xp.float32, xp.float64)
    True
    """
    target = _dtype_of(to)
    device = as_array(from_).device if is_array(from_) else CPU
    return device._backend.offers(target, device) and np.can_cast(_dtype_of(from_), target)


def finfo(type: DTypeLike | ArrayLike, /) -> FloatInfo:
    """The limits of a floating dtype, or of that of an array.

    >>> xp.finfo(xp.float64).eps
    2.220446049250313e-16
    """
    info = np.finfo(_dtype_of(type))
    eps, high, low, tiny = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    return FloatInfo(info.bits, eps, high, low, tiny, info.dtype)


def iinfo(type: DTypeLike | ArrayLike, /) -> IntegerInfo:
    """The limits of an integer dtype, or of that of an array.

    >>> xp.iinfo(xp.int8).max
    127
    """
    info = np.iinfo(_dtype_of(type))
    return IntegerInfo(info.bits, info.max, info.min, info.dtype)


def isdtype(dtype: DTypeLike, kind: DTypeLike | str | tuple[DTypeLike | str, ...]) -> bool:
    """Whether `dtype` is of a kind, such as ``"real floating"``, or of any in a tuple.

    >>> xp.isdtype(xp.float32, ("integral", "real floating"))
    True
    """
    if isinstance(kind, tuple):
        return any([isdtype(dtype, one) for one in kind])  # noqa: C419 - all must be valid
    if not isinstance(kind, str):
        return np.dtype(dtype) == np.dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"unknown kind of dtype {kind!r}; use one of {', '.join(_KINDS)}")
    return np.dtype(dtype).kind in _KINDS[kind]


def promoted_dtype(arrays_and_dtypes: tuple[Any, ...], device: Device) -> DType:
    """The result of promotion, narrowed for the device of the arrays or else for `device`."""
    if not arrays_and_dtypes:
        raise ValueError("result_type needs at least one array or dtype")
    kinds: list[Kind] = []
    for item in arrays_and_dtypes:
        if type(item) in PYTHON_SCALARS:
            kinds.append(type(item))
        elif is_array(item) and not isinstance(item, np.generic):
            array = as_array(item)
            kinds.append(promotion_kind(array, peek(array)) if array._is_number else array.dtype)
            device = array.device
        else:
            kinds.append(item.dtype if isinstance(item, np.generic) else dtype_on(item, device))
    return device._backend.narrow(promote_kinds(kinds), device)


class DataTypeFunctions:
    astype = staticmethod(astype)
    can_cast = staticmethod(can_cast)
    finfo = staticmethod(finfo)
    iinfo = staticmethod(iinfo)
    isdtype = staticmethod(isdtype)
