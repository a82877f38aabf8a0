"""NumPy's further creation functions. They are methods, because the namespace has the device."""

from typing import Any

import numpy as np

from arraygrad._api._arguments import DeviceLike, DTypeLike
from arraygrad._api.grids import GridFunctions, tril
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._numpy import calculus, shapes
from arraygrad._numpy._common import is_column_major, memory_order
from arraygrad._ops.shapes import to_device


class NumpyGrids(GridFunctions):
    def array(
        self,
        object: Any,
        dtype: DTypeLike = None,
        *,
        copy: bool | None = True,
        order: str | None = "K",
        ndmin: int = 0,
        device: DeviceLike = None,
    ) -> Array:
        """As `asarray`, but by default a copy, and with at least `ndmin` axes.

        >>> xp.array([1, 2], ndmin=2)
        Array([[1, 2]], dtype=int64)
        """
        order = memory_order(order, default="K")
        result = self.asarray(object, dtype=dtype, device=device, copy=copy)
        if order == "A" and copy:
            order = "CF"[is_column_major(self.asarray(object))]
        if order in ("C", "F"):
            ordered = shapes.contiguous(result, order)
            if copy is False and ordered is not result:
                raise ValueError(f"copy=False, but order={order!r} needs a copy; pass copy=None")
            result = ordered
        return result[(*(None,) * (ndmin - result.ndim), ...)] if ndmin > result.ndim else result

    def asanyarray(self, a: Any, dtype: DTypeLike = None, order: str | None = None) -> Array:
        """As `asarray`, since an Array has no subclasses.

        >>> xp.asanyarray([1, 2])
        Array([1, 2], dtype=int64)
        """
        return self.array(a, dtype, copy=None, order=order)

    def ascontiguousarray(self, a: Any, dtype: DTypeLike = None) -> Array:
        """`a` in row-major order, with at least one axis. It is copied only if need be.

        >>> xp.ascontiguousarray(xp.ones((2, 3)).T).strides
        (16, 8)
        """
        return self.array(a, dtype, copy=None, order="C", ndmin=1)

    def asfortranarray(self, a: Any, dtype: DTypeLike = None) -> Array:
        """`a` in column-major order, with at least one axis. It is copied only if need be.

        >>> xp.asfortranarray(xp.ones((2, 3))).strides
        (8, 16)
        """
        return self.array(a, dtype, copy=None, order="F", ndmin=1)

    def identity(self, n: int, dtype: DTypeLike = None, *, device: DeviceLike = None) -> Array:
        """The identity matrix.

        >>> xp.identity(1)
        Array([[1.]], dtype=float64)
        """
        return self.eye(n, dtype=dtype, device=device)

    def tri(
        self,
        N: int,
        M: int | None = None,
        k: int = 0,
        dtype: DTypeLike = None,
        *,
        device: DeviceLike = None,
    ) -> Array:
        """A matrix with ones on and below the `k`-th diagonal, and zeros above.

        >>> xp.tri(1, 2)
        Array([[1., 0.]], dtype=float64)
        """
        return tril(self.ones((N, N if M is None else M), dtype=dtype, device=device), k=k)

    def _indices(self, indices: tuple[np.ndarray, ...]) -> tuple[Array, ...]:
        return tuple(wrap(to_device(index.copy(), self._device(None))) for index in indices)

    def diag_indices(self, n: int, ndim: int = 2) -> tuple[Array, ...]:
        """The indices of the main diagonal.

        >>> xp.diag_indices(2)[0]
        Array([0, 1], dtype=int64)
        """
        return self._indices(np.diag_indices(n, ndim))

    def tril_indices(self, n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
        """The rows and the columns of the entries on and below the `k`-th diagonal.

        >>> xp.tril_indices(2)[0]
        Array([0, 1, 1], dtype=int64)
        """
        return self._indices(np.tril_indices(n, k, m))

    def triu_indices(self, n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
        """The rows and the columns of the entries on and above the `k`-th diagonal.

        >>> xp.triu_indices(2)[0]
        Array([0, 0, 1], dtype=int64)
        """
        return self._indices(np.triu_indices(n, k, m))

    def logspace(
        self,
        start: ArrayLike,
        stop: ArrayLike,
        num: int = 50,
        endpoint: bool = True,
        base: ArrayLike = 10.0,
        dtype: DTypeLike = None,
        axis: int = 0,
    ) -> Array:
        """Powers of `base` whose exponents are evenly spaced from `start` to `stop`.

        >>> xp.logspace(0, 2, 3)
        Array([  1.,  10., 100.], dtype=float64)
        """
        first = self.asarray(start, device=self._device_for(None, start, stop))
        return calculus.logspace(first, stop, num, endpoint, base, dtype, axis)

    def geomspace(
        self,
        start: ArrayLike,
        stop: ArrayLike,
        num: int = 50,
        endpoint: bool = True,
        dtype: DTypeLike = None,
        axis: int = 0,
    ) -> Array:
        """Numbers from `start` to `stop` with a constant ratio.

        >>> xp.geomspace(1, 100, 3)
        Array([  1.,  10., 100.], dtype=float64)
        """
        first = self.asarray(start, device=self._device_for(None, start, stop))
        return calculus.geomspace(first, stop, num, endpoint, dtype, axis)
