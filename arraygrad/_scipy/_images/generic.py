"""Filters that call the user's function on each window."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._numpy._common import filled
from arraygrad._scipy._calls import Function, arrays, calls_back, fixed, floats, followed
from arraygrad._scipy._images.arguments import (
    chosen_axes,
    for_each,
    reach_back,
    with_output,
)
from arraygrad._scipy._images.borders import extended
from arraygrad._scipy._images.selection import footprint_of, shifted


def _extras(function: Any, extra_arguments: Any, extra_keywords: Any) -> Function:
    return lambda *args: followed(function, *args, *extra_arguments, **(extra_keywords or {}))


def generic_filter(
    input: Array, function: Any, size: Any, footprint: Any, output: Any, mode: str, cval: Any,
    origin: Any, axes: Any = None, **extras: Any,
) -> Array:  # fmt: skip
    if footprint is None:
        if size is None:
            raise RuntimeError("generic_filter needs a size or a footprint")
        footprint = np.ones(for_each(fixed(size), len(chosen_axes(axes, input))))
    layout = footprint_of(input, footprint, origin, axes)
    parts = shifted(floats(input)[0], *layout, mode, cval)
    windows = xp.reshape(xp.stack(list(parts.values()), axis=-1), (input.size, len(parts)))
    (results,) = arrays(list(map(_extras(function, **extras), windows)))
    return xp.astype(xp.reshape(results, input.shape), output or input.dtype)


def generic_filter1d(
    input: Array, function: Any, filter_size: Any, axis: Any, output: Any, mode: str, cval: Any,
    origin: Any, **extras: Any,
) -> Array:  # fmt: skip
    axis = normalize_axis_index(fixed(axis), input.ndim)
    lines = xp.moveaxis(floats(input)[0], axis, -1)
    sizes = [*[1] * (input.ndim - 1), fixed(filter_size)]
    whole = extended(lines, sizes, reach_back(sizes, [*[0] * (input.ndim - 1), origin]), mode, cval)
    results = filled(lines.shape, 0, lines)
    for line in np.ndindex(lines.shape[:-1]):
        _extras(function, **extras)(whole[(*line, ...)], results[(*line, ...)])
    return xp.astype(xp.moveaxis(results, -1, axis), output or input.dtype)


def _calling(model: Function) -> Function:
    return lambda original: calls_back(with_output(model)(original))


RULES = {model.__name__: _calling(model) for model in (generic_filter, generic_filter1d)}
