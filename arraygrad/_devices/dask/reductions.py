"""Reductions of Dask arrays, as trees of tasks."""

import functools
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from arraygrad._devices.dask.blocks import BlockCall, is_known, on_blocks, trailing
from arraygrad._devices.dask.passes import as_total


def _reduce_block(
    primitive: Any, block: Any, axis: tuple[int, ...], keepdims: bool, computing_meta: bool = False
) -> Any:
    if computing_meta:
        return block
    with np.errstate(all="ignore"):
        return primitive.numpy(np.asarray(block), axes=axis, keepdims=keepdims)


def _tree_reduced(primitive: Any, array: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """A reduction that can be applied to its own partial results."""
    step = functools.partial(_reduce_block, primitive)
    meta = np.empty((0,) * (array.ndim - (0 if keepdims else len(axes))), array.dtype)
    result = da.reduction(
        array, step, step, axes, keepdims, array.dtype, name=primitive.name, meta=meta
    )
    return as_total(result, array.npartitions)


def reduce(call: BlockCall, x: Any) -> Any:
    return _tree_reduced(call.primitive, x, **call.params) if call.params["axes"] else x


def _block_extremum(call: BlockCall, block: Any) -> Any:
    """An empty block gives the number that every other beats."""
    axes, is_max = call.params["axes"], call.primitive.name == "max"
    if all(block.shape[axis] for axis in axes):
        return call(block)
    limits: Any = (False, True) if block.dtype.kind == "b" else (-np.inf, np.inf)
    if block.dtype.kind in "iu":
        limits = np.iinfo(block.dtype).min, np.iinfo(block.dtype).max
    shape = [1 if axis in axes else n for axis, n in enumerate(block.shape)]
    return np.full(shape, limits[not is_max], block.dtype)


def _has_entries(axes: Sequence[int], block: Any) -> Any:
    return np.full((1,) * block.ndim, all(block.shape[axis] for axis in axes))


def _unless_empty(name: str, result: Any, has_entries: Any) -> Any:
    if not has_entries:
        raise ValueError(f"cannot take the {name} over an axis of length 0")
    return result


def extremum(call: BlockCall, x: Any) -> Any:
    axes, labels = call.params["axes"], range(x.ndim)
    function = functools.partial(
        _block_extremum, BlockCall(call.primitive, {"axes": axes, "keepdims": True})
    )
    result = reduce(
        call, on_blocks(function, [(x, labels)], labels, x.dtype, dict.fromkeys(axes, 1))
    )
    if all(is_known(x.chunks[axis]) for axis in axes):
        return result
    function = functools.partial(_has_entries, axes)
    flags = on_blocks(function, [(x, labels)], labels, bool, dict.fromkeys(labels, 1))
    function = functools.partial(_unless_empty, call.primitive.name)
    return on_blocks(
        function, [trailing(result), (flags.any(), [])], range(-result.ndim, 0), x.dtype
    )


def norm(call: BlockCall, x: Any) -> Any:
    """The norm of the blocks' norms, which is as free of overflow as they are."""
    axes = call.params["axes"]
    function = BlockCall(call.primitive, {"axes": axes, "keepdims": True})
    labels, dtype = range(x.ndim), np.finfo(x.dtype).dtype
    return reduce(call, on_blocks(function, [(x, labels)], labels, dtype, dict.fromkeys(axes, 1)))
