"""The methods and attributes of NumPy's ndarray. They go through NumPy's dispatch to `_numpy`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from arraygrad._array.flat import Flat
from arraygrad._array.gpu import CupyProtocols
from arraygrad._array.handle import dtype_of, shape_of_handle
from arraygrad._array.reading import Readable

if TYPE_CHECKING:
    from arraygrad._array.array import Array


def _method(function: Callable[..., Any]) -> Callable[..., Array]:
    def method(self: Array, /, *args: Any, **kwargs: Any) -> Array:
        return function(self, *args, **kwargs)

    method.__name__ = function.__name__
    method.__qualname__ = f"Array.{function.__name__}"
    method.__doc__ = f"As ``numpy.{function.__name__}`` of this array."
    return method


def _packed(args: tuple[Any, ...]) -> Any:
    """A shape or axes, which methods take as one sequence or as separate arguments."""
    return args[0] if len(args) == 1 else args


class NdarrayMethods(Readable, CupyProtocols):
    __slots__ = ()

    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    argpartition = _method(np.argpartition)
    argsort = _method(np.argsort)
    choose = _method(np.choose)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    nonzero: Callable[..., Any] = _method(np.nonzero)
    prod = _method(np.prod)
    put: Callable[..., Any] = _method(np.put)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat)
    round = _method(np.round)
    searchsorted = _method(np.searchsorted)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var)

    def conjugate(self: Any, *args: Any, **options: Any) -> Array:
        """The complex conjugate. As in NumPy, a real array is its own, and no copy."""
        is_own = self.dtype.kind != "c" and not (args or options)
        return self if is_own else np.conjugate(self, *args, **options)

    conj = conjugate

    def astype(
        self: Any, dtype: Any, *, casting: Any = "unsafe", copy: bool = True, **options: Any
    ) -> Array:
        """This array in another dtype."""
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(
                f"cannot cast {self.dtype} to {np.dtype(dtype)} by the rule {casting!r}"
            )
        result = self.__array_function__(
            np.array, (), (self, dtype), {"copy": copy or None, **options}
        )
        is_scalar = self._link is None and not self.ndim  # It stays one, which ``+=`` replaces.
        return result[()] if is_scalar and result is not self else result

    def clip(self: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Array:
        """As ``numpy.clip`` of this array."""
        return np.clip(self, min, max, out, **options)

    def compress(self: Any, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        """As ``numpy.compress`` of this array."""
        return np.compress(condition, self, axis, out)

    def copy(self: Any, order: Any = "C") -> Array:
        """A copy, which keeps the gradient."""
        return cast("Array", np.copy(self, order))

    def fill(self: Any, value: Any) -> None:
        """Set every element to `value`."""
        self[...] = value

    def flatten(self: Any, order: Any = "C") -> Array:
        """A copy with one axis."""
        return self.ravel(order).copy()

    def partition(self: Any, *args: Any, **kwargs: Any) -> None:
        """As ``numpy.partition``, in place."""
        self[...] = np.partition(self, *args, **kwargs)

    def reshape(self: Any, *shape: Any, **options: Any) -> Array:
        """As ``numpy.reshape``; the sizes may be separate arguments."""
        return cast("Array", np.reshape(self, _packed(shape), **options))

    def sort(self: Any, *args: Any, **kwargs: Any) -> None:
        """As ``numpy.sort``, in place."""
        self[...] = np.sort(self, *args, **kwargs)

    def transpose(self: Any, *axes: Any) -> Array:
        """As ``numpy.transpose``; the axes may be separate arguments."""
        return cast("Array", np.transpose(self, _packed(axes) if axes else None))

    def view(self: Any, dtype: Any = None) -> Array:
        """The same memory, perhaps as another dtype.

        A tracked array can go between a complex dtype and its real one, as a read-only copy.
        """
        return self.__array_function__(np.ndarray.view, (), (self, dtype), {})

    @property
    def real(self: Any) -> Array:
        """The real part."""
        return np.real(self)

    @real.setter
    def real(self: Any, value: Any) -> None:
        self[...].real[...] = value

    @property
    def imag(self: Any) -> Array:
        """The imaginary part."""
        return np.imag(self)

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"an array of dtype {self.dtype} has no imaginary part to set")
        self[...].imag[...] = value

    @property
    def flat(self) -> Flat:
        """The elements in row-major order, to iterate over, read and write."""
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        Flat(self)[:] = value

    @property
    def itemsize(self) -> int:
        return dtype_of(self).itemsize

    @property
    def nbytes(self) -> int:
        return self.itemsize * math.prod(shape_of_handle(self))

    @property
    def strides(self: Any) -> tuple[int, ...]:
        """The strides, in bytes, that this array would have in NumPy."""
        return self.__array_function__(np.ndarray.strides, (), (self,), {})

    def __contains__(self: Any, value: Any) -> bool:
        return bool(np.any(self == value))

    def __divmod__(self, other: Any) -> tuple[Array, Array]:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self, other: Any) -> tuple[Array, Array]:
        return operator.floordiv(other, self), operator.mod(other, self)

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        return int(np.round(self)) if ndigits is None else np.round(self, ndigits)
