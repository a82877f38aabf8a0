"""Data type functions."""

from arraygrad._api._arguments import DeviceLike, DTypeLike, as_array, dtype_on
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import read
from arraygrad._ops import shapes
from arraygrad._ops.kinds import cast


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
