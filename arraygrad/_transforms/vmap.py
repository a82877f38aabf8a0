"""Mapping a function over a batch axis."""

from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from arraygrad._api._arguments import as_array
from arraygrad._array.array import Array, wrap
from arraygrad._array.operands import array_operand, is_array
from arraygrad._array.writes import write
from arraygrad._autograd.batching import Batch, Batched
from arraygrad._core.value import Value
from arraygrad._ops.shapes import move_axis
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import (
    Function,
    Transformed,
    deliver,
    is_numeric,
    own_copy,
    result_value,
    usable,
)


def _mapped_axis(leaf: Any, axis: int) -> int:
    ndim = len(leaf.shape) if is_array(leaf) else 0
    if not -ndim <= axis < ndim:
        found = f"an array of shape {leaf.shape}" if is_array(leaf) else type(leaf).__name__
        raise ValueError(
            f"vmap cannot map over axis {axis} of {found}. Give it None in in_axes to share it "
            "among the examples."
        )
    return axis % ndim


def _batch_size(leaves: list[Any], axes: dict[int, int]) -> int:
    sizes = [leaves[position].shape[axis] for position, axis in axes.items()]
    if not sizes:
        raise ValueError("vmap has nothing to map over; in_axes must name an axis of some array")
    if len(set(sizes)) > 1:
        raise ValueError(
            f"vmap needs one batch size, but the mapped axes have the sizes {sizes}. Check "
            "in_axes; None shares an argument among the examples."
        )
    return sizes[0]


def _stacked_result(level: Batch, leaf: Any, axis: int | None, size: int) -> Value:
    if not is_numeric(leaf):
        raise TypeError(f"vmap needs a function that returns arrays, not {type(leaf).__name__}")
    value = result_value(leaf)
    if axis is not None:
        return move_axis(level.stacked(value, size), 0, normalize_axis_index(axis, value.ndim + 1))
    if level.owns(value):
        raise ValueError(
            "out_axes is None for a result that differs between examples; give an axis"
        )
    return value


def _vmap(f: Function, args: Any, kwargs: Any, in_axes: Any, out_axes: Any) -> Any:
    leaves, structure = trees.flatten((args, kwargs))
    given = trees.spread(
        (tuple(in_axes) if isinstance(in_axes, list) else in_axes, 0), (args, kwargs), "in_axes"
    )
    axes = {k: _mapped_axis(leaves[k], axis) for k, axis in enumerate(given) if axis is not None}
    size = _batch_size(leaves, axes)
    with Batch("vmap") as level:
        level.examples = size
        tracers = {
            k: Batched(level, move_axis(array_operand(leaves[k]), a, 0)) for k, a in axes.items()
        }
        inputs = [wrap(tracers[k]) if k in axes else usable(x) for k, x in enumerate(leaves)]
        call_args, call_kwargs = structure.unflatten(inputs)
        result = f(*call_args, **call_kwargs)
        results, out_structure = trees.flatten(result)
        wanted = trees.spread(out_axes, result, "out_axes")
        outputs = [own_copy(_stacked_result(level, r, a, size)) for r, a in zip(results, wanted)]
        written = {
            k: level.stacked(result_value(inputs[k]), size)
            for k in axes
            if inputs[k]._value is not tracers[k] and inputs[k].ndim
        }
        del inputs, call_args, call_kwargs, result, results  # They must not seem to outlive vmap.
    for k, value in written.items():  # A loop over the rows would have changed them.
        write(as_array(leaves[k]), move_axis(value, 0, axes[k]))
    raw = Array not in map(type, leaves)
    return out_structure.unflatten([deliver(value, raw) for value in outputs])


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """`f` over a batch axis, without a Python loop.

    Parameters
    ----------
    in_axes : the batch axis of all positional arguments, or a tuple with one for each, nested as
        far as needed. None shares an argument among the examples. Keywords are mapped over axis 0.
    out_axes : where the batch axis goes in the results, likewise.

    >>> ag.vmap(lambda row: xp.sum(row**2))(np.array([[1.0, 2.0], [3.0, 4.0]]))
    array([ 5., 25.])
    """
    return Transformed(_vmap, f, in_axes, out_axes)
