"""Regular patterns over an array: diagonals, strides, sliding windows and convolutions."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arraygrad._api._arguments import AxisLike, DTypeLike, as_array, as_shape, integers
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import locate, make_view
from arraygrad._array.operands import operands
from arraygrad._array.steps import Step, Strided, row_major_strides
from arraygrad._core.value import Shape, Value
from arraygrad._devices import keys
from arraygrad._numpy._common import constant, filled, flat, layout, ranks, read_only, together
from arraygrad._numpy.joining import pad
from arraygrad._numpy.shapes import atleast_1d
from arraygrad._ops import correlation, indexing, sliding_windows


@dataclass(slots=True)
class Windows(Step):
    """Of the windows of `sizes` along `axes`, what `key` picks. Only for reading."""

    axes: tuple[int, ...]
    sizes: Shape
    key: keys.Key
    shape: Shape

    def sliced(self, key: keys.Key) -> Step | None:
        both = keys.compose(self.key, key)
        return None if both is None else replace(self, key=both, shape=keys.result_shape(both))

    def read(self, x: Value) -> Value:
        """Only the windows that are picked are made, so their derivative is no larger."""
        key = list(self.key)
        places = [k for k, part in enumerate(key) if part is not None]
        for step, (axis, size) in enumerate(zip(self.axes, self.sizes), 1):
            part, hop = key[places[axis]], 1
            assert part is not None
            starts = keys.as_range(part) if isinstance(part, slice) else range(part, part + 1)
            if starts and axis not in self.axes[step:]:
                (first, last), hop = sorted((starts[0], starts[-1])), abs(starts.step)
                x = indexing.take_slice(x, axis, slice(first, last + size))
                order = range(len(starts))[:: starts.step // hop]
                key[places[axis]] = keys.as_slice(order) if isinstance(part, slice) else 0
            x = sliding_windows.windows(x, axis, size, hop)
        return x if tuple(key) == keys.whole(x.shape) else indexing.index(x, key=tuple(key))


def sliding_window_view(
    x: ArrayLike,
    window_shape: int | Sequence[int],
    axis: AxisLike = None,
    *,
    writeable: bool = False,
) -> Array:
    """A view of all windows of a shape. The axes within a window come last.

    >>> xp.sliding_window_view(xp.asarray([1, 2, 3]), 2)
    Array([[1, 2],
           [2, 3]], dtype=int64)
    """
    x, sizes = as_array(x), as_shape(window_shape)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim, None, True)
    if len(sizes) != len(axes):
        raise ValueError(f"the window {sizes} needs one length for each of the axes {axes}")
    shape, steps = list(x.shape), row_major_strides(x.shape)
    for k, size in zip(axes, sizes):
        if size > shape[k]:
            raise ValueError(f"the window {sizes} is larger than the array of shape {x.shape}")
        shape[k] -= size - 1
        shape.append(size)
    if writeable:
        return make_view(x, Strided(0, (*steps, *(steps[k] for k in axes)), tuple(shape)))
    return make_view(read_only(x), Windows(axes, sizes, keys.whole(shape), tuple(shape)))


def _extent(shape: Sequence[int], steps: Sequence[int]) -> tuple[int, int]:
    """The lowest and the highest offset from the first element."""
    reaches = [(size - 1) * step for size, step in zip(shape, steps)]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)


def _address(x: Array) -> int:
    return layout(x).__array_interface__["data"][0]


def as_strided(
    x: ArrayLike,
    shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    *,
    writeable: bool = True,
    check_bounds: bool | None = None,  # They are always checked.
) -> Array:
    """A view with any shape and strides. These count bytes, as ``x.strides`` does.

    Unlike NumPy's, it raises if the view would reach beyond the memory of `x`.

    >>> xp.as_strided(xp.asarray([1.0, 2.0, 3.0]), (2, 2), (8, 8))
    Array([[1., 2.],
           [2., 3.]], dtype=float64)
    """
    x = as_array(x)
    sizes = x.shape if shape is None else as_shape(shape)
    if strides is not None:
        given = integers(strides)
    elif layout(x).flags.c_contiguous:
        given = tuple(step * x.itemsize for step in row_major_strides(sizes))
    else:
        given = x.strides
    if len(given) != len(sizes):
        raise ValueError(f"the strides {given} need one entry for each axis of the shape {sizes}")
    if any(stride % x.itemsize for stride in given):
        raise ValueError(
            f"strides count bytes, so {given} must be multiples of the itemsize {x.itemsize}"
        )
    steps = tuple(stride // x.itemsize for stride in given)
    (low, high), (first, last) = _extent(sizes, steps), _extent(x.shape, layout(x).strides)
    if math.prod(sizes) and not (x.size and first <= low and high <= last):
        raise ValueError(
            f"a view of shape {sizes} with strides {given} is out of bounds for an array of shape "
            f"{x.shape} with strides {x.strides}"
        )
    base = x
    if not layout(x).flags.c_contiguous:  # Go back to the elements in the order of their memory.
        root = as_array(locate(x)[0])
        base = xp.permute_dims(root, np.argsort(layout(root).strides)[::-1].tolist())
        if not layout(base).flags.c_contiguous:
            raise ValueError("as_strided needs an array without gaps in its memory; pass x.copy()")
    result = make_view(base, Strided(_address(x) - _address(base), steps, sizes))
    return result if writeable else read_only(result)


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of a diagonal, which becomes the last axis.

    >>> xp.diagonal(xp.asarray([[1, 2], [3, 4]]))
    Array([1, 4], dtype=int64)
    """
    a = as_array(a)
    if a.ndim < 2:
        raise ValueError(f"a diagonal needs at least two axes, not shape {a.shape}")
    rows, columns = normalize_axis_tuple((axis1, axis2), a.ndim)
    down, right = max(-operator.index(offset), 0), max(offset, 0)
    length = max(min(a.shape[rows] - down, a.shape[columns] - right), 0)
    others = [k for k in range(a.ndim) if k not in (rows, columns)]
    steps = row_major_strides(a.shape)
    step = Strided(
        down * steps[rows] + right * steps[columns] if length else 0,
        (*(steps[k] for k in others), steps[rows] + steps[columns]),
        (*(a.shape[k] for k in others), length),
    )
    return read_only(make_view(a, step))


def trace(
    a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None
) -> Array:
    """The sum along a diagonal.

    >>> xp.trace(xp.ones((2, 2)))
    Array(2., dtype=float64)
    """
    return xp.sum(diagonal(a, offset, axis1, axis2), axis=-1, dtype=dtype)


def diag(v: ArrayLike, k: int = 0) -> Array:
    """The `k`-th diagonal of a matrix, or a matrix with a vector on that diagonal.

    >>> xp.diag(xp.asarray([1, 2]))
    Array([[1, 0],
           [0, 2]], dtype=int64)
    """
    v = as_array(v)
    if v.ndim not in (1, 2):
        raise ValueError(f"diag needs a vector or a matrix, not shape {v.shape}")
    return diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


def diagflat(v: ArrayLike, k: int = 0) -> Array:
    """A matrix with the elements of `v` on its `k`-th diagonal.

    >>> xp.diagflat(xp.ones((2, 2)), 1).shape
    (5, 5)
    """
    k = operator.index(k)
    by_column = pad(flat(v), (max(k, 0), max(-k, 0)))
    columns = ranks(by_column.size, by_column)
    return xp.where(columns[:, None] + k == columns, by_column, filled((), 0, by_column))


def fill_diagonal(a: ArrayLike, val: ArrayLike, wrap: bool = False) -> None:
    """Write `val`, repeated as needed, to the main diagonal of `a`.

    >>> a = xp.zeros((2, 2))
    >>> xp.fill_diagonal(a, 1.0)
    >>> xp.trace(a)
    Array(2., dtype=float64)
    """
    a, values = together(a, val)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal needs a matrix or equally long axes, not shape {a.shape}")
    end = a.size if wrap or a.ndim > 2 else min(a.size, a.shape[1] ** 2)
    index = np.unravel_index(np.arange(0, end, sum(row_major_strides(a.shape))), a.shape)
    if values.size:
        cycle = constant(np.arange(len(index[0])) % values.size, a)
        a[tuple(constant(i, a) for i in index)] = xp.take(values, cycle) if values.ndim else values


def _sliding_products(a: Array, v: Array, mode: str, flipped: bool = False) -> Array:
    """The sums ``a[k : k + len(v)] @ v``, where `v` is no longer than `a`."""
    if a.ndim != 1 or v.ndim != 1 or not v.size:
        raise ValueError(f"expected two vectors that are not empty, not {a.shape} and {v.shape}")
    spare = v.size - 1
    before = spare // 2 if flipped else v.size // 2
    widths = {"valid": (0, 0), "same": (before, spare - before), "full": (spare, spare)}
    if mode not in widths:
        raise ValueError(f"mode must be 'valid', 'same' or 'full', not {mode!r}")
    if a.dtype.kind == v.dtype.kind == "b":
        return _sliding_products(xp.astype(a, int), v, mode, flipped) != 0
    length = a.size - spare + sum(widths[mode])
    signal, weights = operands(a, v)
    return wrap(correlation.correlate(signal, weights, widths[mode][:1], (length,)))


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    """The discrete convolution of two vectors; `mode` is "full", "same" or "valid".

    >>> xp.convolve(xp.asarray([1.0, 2.0]), xp.asarray([1.0, 1.0]))
    Array([1., 3., 2.], dtype=float64)
    """
    longer, shorter = sorted(map(atleast_1d, together(a, v)), key=len, reverse=True)
    return _sliding_products(longer, shorter[::-1], mode)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    """The cross-correlation of two vectors, with `v` conjugated.

    >>> xp.correlate(xp.asarray([1.0, 2.0, 3.0]), xp.asarray([1.0, -1.0]))
    Array([-1., -1.], dtype=float64)
    """
    a, v = together(a, v)
    v = xp.conj(v) if v.dtype.kind == "c" else v
    if a.size >= v.size:
        return _sliding_products(a, v, mode)
    return _sliding_products(v[::-1], a[::-1], mode, flipped=True)


class WindowFunctions:
    as_strided = staticmethod(as_strided)
    convolve = staticmethod(convolve)
    correlate = staticmethod(correlate)
    diag = staticmethod(diag)
    diagflat = staticmethod(diagflat)
    diagonal = staticmethod(diagonal)
    fill_diagonal = staticmethod(fill_diagonal)
    sliding_window_view = staticmethod(sliding_window_view)
    trace = staticmethod(trace)
