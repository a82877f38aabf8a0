"""Manipulation functions. They return views where NumPy does."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arraygrad._api._arguments import AxisLike, as_array, as_shape, axes_of, integers, one_axis
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import locate, make_view, read, root_layout
from arraygrad._array.operands import promoted
from arraygrad._array.steps import Broadcast, Reshape, extend, is_view_in_numpy
from arraygrad._autograd import fast
from arraygrad._core.mode import current_mode
from arraygrad._ops import joining, shapes


def reshape(x: ArrayLike, /, shape: int | Sequence[int], *, copy: bool | None = None) -> Array:
    """The same elements in another shape; one size may be -1.

    >>> xp.reshape(xp.asarray([1, 2, 3, 4]), (2, -1)).shape
    (2, 2)
    """
    x, sizes = as_array(x), integers(shape)
    known = math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and known:
        sizes = tuple(x.size // known if size == -1 else size for size in sizes)
    if math.prod(sizes) != x.size or any(size < 0 for size in sizes):
        raise ValueError(f"cannot reshape an array of shape {x.shape} into shape {shape}")
    root, path = locate(x)
    path = extend(path, Reshape(sizes))
    if not copy and is_view_in_numpy(root._value.shape, root_layout(root), path):
        return make_view(x, Reshape(sizes))
    if copy is False:
        raise ValueError("copy=False, but this reshape needs a copy; pass copy=None")
    value = read(x)
    return wrap(shapes.reshaped(shapes.copy(value) if copy else value, sizes), value)


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    """A view with the axes in another order.

    >>> xp.permute_dims(xp.ones((2, 3, 4)), (2, 0, 1)).shape
    (4, 2, 3)
    """
    x = as_array(x)
    order = normalize_axis_tuple(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"axes {tuple(axes)} do not name each of the {x.ndim} axes once")
    return x._permuted(order)


def expand_dims(x: ArrayLike, /, axis: int | Sequence[int] = 0) -> Array:
    """A view with new axes of length 1.

    >>> xp.expand_dims(xp.ones(3), axis=0).shape
    (1, 3)
    """
    x = as_array(x)
    ndim = x.ndim + len(integers(axis))
    new = axes_of(axis, ndim)
    return x[(*(None if k in new else slice(None) for k in range(ndim)), ...)]


def squeeze(x: ArrayLike, /, axis: AxisLike = None) -> Array:
    """A view without some axes of length 1; by default without all of them.

    >>> xp.squeeze(xp.ones((1, 3)), axis=0).shape
    (3,)
    """
    x = as_array(x)
    ones = [k for k, size in enumerate(x.shape) if size == 1]
    gone = ones if axis is None else axes_of(axis, x.ndim)
    if not set(gone) <= set(ones):
        raise ValueError(f"cannot squeeze axis {axis} of shape {x.shape}: its length is not 1")
    return x[(*(0 if k in gone else slice(None) for k in range(x.ndim)), ...)]


def flip(x: ArrayLike, /, *, axis: AxisLike = None) -> Array:
    """A view with the order of the elements reversed along some axes.

    >>> xp.flip(xp.asarray([1, 2, 3]))
    Array([3, 2, 1], dtype=int64)
    """
    x = as_array(x)
    axes = axes_of(axis, x.ndim)
    return x[(*(slice(None, None, -1 if k in axes else 1) for k in range(x.ndim)), ...)]


def broadcast_to(x: ArrayLike, /, shape: Sequence[int]) -> Array:
    """A read-only view that repeats `x` to fill `shape`.

    >>> xp.broadcast_to(xp.ones(3), (2, 3)).shape
    (2, 3)
    """
    x, sizes = as_array(x), as_shape(shape)
    if np.broadcast_shapes(x.shape, sizes) != sizes:
        raise ValueError(f"cannot broadcast shape {x.shape} to shape {sizes}")
    return make_view(x, Broadcast(sizes))


def stack(arrays: Sequence[ArrayLike], /, *, axis: int = 0) -> Array:
    """Join arrays of one shape along a new axis.

    >>> xp.stack([xp.zeros(3), xp.ones(3)]).shape
    (2, 3)
    """
    if not len(arrays):
        raise ValueError("need at least one array to stack")
    values = promoted(*arrays)
    shape = values[0].shape
    if axis == 0 and current_mode() is None and (vector := fast.record_vector(values)) is not None:
        return Array._of(vector)
    if any(value.shape != shape for value in values):
        raise ValueError(f"cannot stack the different shapes {[value.shape for value in values]}")
    return wrap(joining.stack(*values, axis=one_axis(axis, len(shape) + 1)))


def concat(arrays: Sequence[ArrayLike], /, *, axis: int | None = 0) -> Array:
    """Join arrays along an existing axis, or flattened if `axis` is None.

    >>> xp.concat([xp.zeros(1), xp.ones(2)])
    Array([0., 1., 1.], dtype=float64)
    """
    if not len(arrays):
        raise ValueError("need at least one array to concatenate")
    values = promoted(*arrays)
    if axis is None:
        values = [shapes.reshaped(value, (value.size,)) for value in values]
    k = one_axis(axis or 0, values[0].ndim)
    if len({(value.ndim, value.shape[:k], value.shape[k + 1 :]) for value in values}) > 1:
        found = [value.shape for value in values]
        raise ValueError(f"the shapes {found} must match on every axis but {k} to be concatenated")
    return wrap(joining.concat(*values, axis=k))
