"""The order that NumPy gives a traced result in memory, which decides what reshapes are views."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._array.steps import Reshape, ghost_at, row_major_strides
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import Params, ValueLike
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.tracing import Traced
from arraygrad._ops.indexing import index
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.shapes import astype, copy, permute, reshape


def _ghost(x: Traced, longest: int | None = None) -> Any:
    """An array with the strides of `x`, whose memory must not be read."""
    shape = x.shape if longest is None else tuple(min(size, longest) for size in x.shape)
    return ghost_at(shape, x.layout or row_major_strides(x.shape), ())


def _dense_like(small: Any, shape: Sequence[int]) -> tuple[int, ...]:
    """The strides of a new array whose axes are in the order of those of `small`."""
    order = sorted(range(small.ndim), key=lambda axis: -small.strides[axis])
    strides = row_major_strides([shape[axis] for axis in order])
    return tuple(strides[order.index(axis)] for axis in range(small.ndim))


def layout_of_result(
    primitive: Primitive, args: Sequence[ValueLike], params: Params, result: Traced
) -> tuple[int, ...] | None:
    """The strides in elements, unless they are row-major."""
    if result.ndim < 2 or result.device is not CPU or not result.size:
        return None
    given = [arg for arg in args if type(arg) is Traced and arg.shape]
    if not given or (primitive is not permute and all(x.layout is None for x in given)):
        return None
    if primitive is reshape:
        view = ghost_at(given[0].shape, _ghost(given[0]).strides, (Reshape(result.shape),))
        strides = row_major_strides(result.shape) if view is None else view.strides
    elif primitive is permute or primitive is index:
        strides = primitive.numpy(_ghost(given[0]), **params).strides
    elif isinstance(primitive, Elementwise) or primitive is astype or primitive is copy:
        ghosts = [_ghost(x, 2) for x in given]
        small = np.nditer([*map(np.zeros_like, ghosts), None]).operands[-1]
        if small.ndim != result.ndim:
            return None
        strides = _dense_like(small, result.shape)
    elif "keepdims" in params and "axes" in params:
        small = np.add.reduce(
            np.zeros_like(_ghost(given[0], 2)), params["axes"], keepdims=params["keepdims"]
        )
        strides = _dense_like(small, result.shape)
    else:
        return None
    return None if ghost_at(result.shape, strides, ()).flags.c_contiguous else strides
