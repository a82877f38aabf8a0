"""Manipulation functions. They return views where NumPy does."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arraygrad._api._arguments import (
    AxisLike,
    as_array,
    as_shape,
    axes_of,
    flattened,
    index_operand,
    integers,
    is_scalar,
    one_axis,
    viewable,
)
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import locate, make_view, read, root_layout
from arraygrad._array.operands import array_operand, promoted
from arraygrad._array.steps import Broadcast, Reshape, extend, is_view_in_numpy
from arraygrad._autograd import fast
from arraygrad._core.mode import current_mode
from arraygrad._core.value import Shape, Value, concrete, device_of, to_host
from arraygrad._devices.lengths import broadcast_lengths, has_unknown
from arraygrad._ops import joining, reductions, shapes
from arraygrad._ops.cumulative import cumulative_sum
from arraygrad._ops.fitting import expand
from arraygrad._ops.gathering import gather
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.ordering import searchsorted


def reshape(x: ArrayLike, /, shape: int | Sequence[int], *, copy: bool | None = None) -> Array:
    """The same elements in another shape; one size may be -1.

    >>> xp.reshape(xp.asarray([1, 2, 3, 4]), (2, -1)).shape
    (2, 2)
    """
    x, sizes = as_array(x), integers(shape)
    if x.ndim == 1 and has_unknown(x.shape) and sizes.count(-1) == 1 and set(sizes) <= {1, -1}:
        return make_view(x, Reshape(tuple(x.size if size == -1 else 1 for size in sizes)))
    known = math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and known:
        sizes = tuple(x.size // known if size == -1 else size for size in sizes)
    if math.prod(sizes) != x.size or any(size < 0 for size in sizes):
        raise ValueError(f"cannot reshape an array of shape {x.shape} into shape {shape}")
    if is_scalar(x):
        if not sizes:
            return x[()]
        x = viewable(x)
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


def moveaxis(
    x: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int], /
) -> Array:
    """A view with some axes moved, and the others in their old order.

    >>> xp.moveaxis(xp.ones((2, 3, 4)), 0, -1).shape
    (3, 4, 2)
    """
    x = as_array(x)
    sources = normalize_axis_tuple(source, x.ndim, "source")
    destinations = normalize_axis_tuple(destination, x.ndim, "destination")
    if len(sources) != len(destinations):
        raise ValueError(f"source {source} and destination {destination} differ in length")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources)):
        order.insert(place, axis)
    return x._permuted(tuple(order))


def expand_dims(x: ArrayLike, /, axis: int | Sequence[int] = 0) -> Array:
    """A view with new axes of length 1.

    >>> xp.expand_dims(xp.ones(3), axis=0).shape
    (1, 3)
    """
    x = viewable(x)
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
    if is_scalar(x):
        return x[()]
    return x[(*(0 if k in gone else slice(None) for k in range(x.ndim)), ...)]


def flip(x: ArrayLike, /, *, axis: AxisLike = None) -> Array:
    """A view with the order of the elements reversed along some axes.

    >>> xp.flip(xp.asarray([1, 2, 3]))
    Array([3, 2, 1], dtype=int64)
    """
    x = as_array(x)
    axes = axes_of(axis, x.ndim)
    return x[(*(slice(None, None, -1 if k in axes else 1) for k in range(x.ndim)),)]


def broadcast_to(x: ArrayLike, /, shape: Sequence[int]) -> Array:
    """A read-only view that repeats `x` to fill `shape`.

    >>> xp.broadcast_to(xp.ones(3), (2, 3)).shape
    (2, 3)
    """
    x, sizes = viewable(x), as_shape(shape)
    if np.broadcast_shapes(x.shape, sizes) != sizes:
        raise ValueError(f"cannot broadcast shape {x.shape} to shape {sizes}")
    return make_view(x, Broadcast(sizes))


def broadcast_shapes(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    """The shape that arrays of these shapes broadcast to. A size of None is unknown, and stays so.

    >>> xp.broadcast_shapes((2, 1), (3,))
    (2, 3)
    """
    given = [shape if isinstance(shape, tuple | list) else as_shape(shape) for shape in shapes]
    unknown = {k - len(shape) for shape in given for k, size in enumerate(shape) if size is None}
    known = np.broadcast_shapes(*(as_shape([1 if n is None else n for n in s]) for s in given))
    return tuple(None if k - len(known) in unknown else size for k, size in enumerate(known))


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """Views of the arrays with one shape. Those that had to be repeated are read-only.

    >>> [x.shape for x in xp.broadcast_arrays(xp.ones((2, 1)), xp.ones(3))]
    [(2, 3), (2, 3)]
    """
    handles = list(map(viewable, arrays))
    shape = broadcast_lengths(*(x.shape for x in handles))
    return tuple(x if x.shape == shape else make_view(x, Broadcast(shape)) for x in handles)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The parts of `x` along an axis, as views.

    >>> xp.unstack(xp.asarray([[1, 2], [3, 4]]))
    (Array([1, 2], dtype=int64), Array([3, 4], dtype=int64))
    """
    x = as_array(x)
    before = (slice(None),) * one_axis(axis, x.ndim)
    return tuple(x[(*before, k)] if before else x[k] for k in range(x.shape[len(before)]))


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
        values = list(map(flattened, values))
    k = one_axis(axis or 0, values[0].ndim)
    if len({(value.ndim, value.shape[:k], value.shape[k + 1 :]) for value in values}) > 1:
        found = [value.shape for value in values]
        raise ValueError(f"the shapes {found} must match on every axis but {k} to be concatenated")
    return wrap(joining.concat(*values, axis=k))


def roll(x: ArrayLike, /, shift: int | Sequence[int], *, axis: AxisLike = None) -> Array:
    """`x` shifted cyclically along some axes; by default, as if it were flat.

    >>> xp.roll(xp.asarray([1, 2, 3]), 1)
    Array([3, 1, 2], dtype=int64)
    """
    source = array_operand(x)
    value = start = flattened(source) if axis is None else source
    axes = [one_axis(k, value.ndim) for k in integers(0 if axis is None else axis)]
    shifts = integers(shift)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"shift {shift} and axis {axis} differ in length")
    for steps, k in zip(shifts * len(axes), axes * len(shifts) if len(axes) == 1 else axes):
        if cut := -steps % max(value.shape[k], 1):
            head, tail = take_slice(value, k, slice(cut)), take_slice(value, k, slice(cut, None))
            value = joining.concat(tail, head, axis=k)
    return wrap(shapes.reshaped(shapes.copy(value) if value is start else value, source.shape))


def _spread(value: Value, narrow: Shape, wide: Shape, shape: Shape) -> Value:
    """A copy of `value` that is repeated by broadcasting from `narrow` to `wide`."""
    return shapes.reshaped(shapes.copy(expand(shapes.reshaped(value, narrow), wide)), shape)


def tile(x: ArrayLike, repetitions: int | Sequence[int], /) -> Array:
    """Whole copies of `x`, side by side. A short `repetitions` applies to the last axes.

    >>> xp.tile(xp.asarray([1, 2]), (2,))
    Array([1, 2, 1, 2], dtype=int64)
    """
    value, counts = array_operand(x), as_shape(repetitions)
    ndim = max(value.ndim, len(counts))
    sizes = (1,) * (ndim - value.ndim) + value.shape
    pairs = list(zip((1,) * (ndim - len(counts)) + counts, sizes))
    narrow = tuple(n for count, size in pairs for n in ((size,) if count == 1 else (1, size)))
    wide = tuple(n for count, size in pairs for n in ((size,) if count == 1 else (count, size)))
    return wrap(_spread(value, narrow, wide, tuple(count * size for count, size in pairs)))


def repeat(x: ArrayLike, repeats: int | ArrayLike, /, *, axis: int | None = None) -> Array:
    """Each entry along an axis repeated, by one count or by its own; by default `x` is flattened.

    >>> xp.repeat(xp.asarray([1, 2]), xp.asarray([2, 1]))
    Array([1, 1, 2], dtype=int64)
    """
    value = array_operand(x)
    value = flattened(value) if axis is None or not value.ndim else value
    k = one_axis(axis or 0, value.ndim)
    before, length, after = value.shape[:k], value.shape[k], value.shape[k + 1 :]
    purpose = "the length of a repeat"
    if not isinstance(repeats, int | np.integer):
        counts = concrete(index_operand(repeats, value, "repeats"), purpose)
        if counts.shape not in ((), (1,), (length,)):
            raise ValueError(f"repeats has shape {counts.shape}, but the axis has length {length}")
        if counts.size != 1:
            return wrap(gather(value, _repeated_positions(counts, purpose), axis=k, checked=True))
        repeats = to_host(counts, purpose).item()
    (count,) = as_shape(int(repeats))
    narrow, wide = (*before, length, 1, *after), (*before, length, count, *after)
    return wrap(_spread(value, narrow, wide, (*before, length * count, *after)))


def _repeated_positions(counts: Value, purpose: str) -> Value:
    if type(counts) is np.ndarray:
        return np.repeat(np.arange(counts.size), counts)
    if device_of(counts)._backend.lazy:
        return shapes.constant(_repeated_positions(to_host(counts, purpose), purpose), like=counts)
    if not counts.size:
        return counts
    if to_host(reductions.min(counts, axes=(0,), keepdims=False), purpose) < 0:
        raise ValueError("repeats may not contain negative values")
    ends = cumulative_sum(counts, axis=0)
    positions = shapes.iota(int(to_host(take_slice(ends, 0, -1), purpose)), device_of(counts))
    return searchsorted(ends, positions, side="right")


class ManipulationFunctions:
    broadcast_arrays = staticmethod(broadcast_arrays)
    broadcast_shapes = staticmethod(broadcast_shapes)
    broadcast_to = staticmethod(broadcast_to)
    concat = staticmethod(concat)
    expand_dims = staticmethod(expand_dims)
    flip = staticmethod(flip)
    moveaxis = staticmethod(moveaxis)
    permute_dims = staticmethod(permute_dims)
    repeat = staticmethod(repeat)
    reshape = staticmethod(reshape)
    roll = staticmethod(roll)
    squeeze = staticmethod(squeeze)
    stack = staticmethod(stack)
    tile = staticmethod(tile)
    unstack = staticmethod(unstack)
