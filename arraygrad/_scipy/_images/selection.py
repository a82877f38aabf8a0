"""Filters that pick an element of each window."""

import functools
from typing import Any

import numpy as np

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._core.value import Spec
from arraygrad._numpy._common import filled, flat
from arraygrad._scipy._calls import Function, fixed, floats
from arraygrad._scipy._images.arguments import (
    chosen_axes,
    for_each,
    on_all_axes,
    reach_back,
    with_output,
)
from arraygrad._scipy._images.borders import extended
from arraygrad._scipy._values import without_derivative


def picked_by(choose: Function, x: Array, cval: Any) -> Array:
    """``choose(x, cval)``, each of whose elements is one of `x` or else `cval`.

    It is run on the ranks of the elements, which tells where each came from.
    """
    if x.dtype.kind == "c":
        raise TypeError("this filter takes real numbers, not complex ones")
    pool = xp.concat([flat(x), filled((1,), cval, x)])

    def sources(pool: Any) -> list[Any]:
        order = np.argsort(pool, kind="stable")
        ranks = np.empty(len(order))
        ranks[order] = np.arange(len(order))
        return [order[choose(ranks[:-1].reshape(shape), ranks[-1]).astype(np.intp)]]

    shape = x.shape
    (positions,) = without_derivative(sources, [pool], [Spec(shape, np.dtype(np.intp))])
    return pool[positions]


def _on_host(original: Any) -> Any:
    """SciPy's function of the same name. That is `original`, unless it is for a GPU."""
    import scipy.ndimage

    return getattr(scipy.ndimage, original.__name__)


def _picking(original: Any) -> Function:
    def model(input: Array, output: Any, cval: Any, **options: Any) -> Array:
        if options.get("structure") is not None:
            return _with_structure(original.__name__, input, output, cval, **options)
        options = {name: fixed(option) for name, option in options.items()}
        run = functools.partial(_on_host(original), **options)
        result = picked_by(lambda ranks, outside: run(ranks, cval=outside), input, cval)
        return xp.astype(result, output or result.dtype, copy=False)

    return with_output(model)(original)


def footprint_of(x: Array, footprint: Any, origin: Any, axes: Any) -> tuple[Any, tuple[int, ...]]:
    """The footprint with all the axes of `x`, and how far it reaches back."""
    axes, footprint = chosen_axes(axes, x), np.asarray(fixed(footprint), bool)
    if footprint.ndim != len(axes):
        raise RuntimeError(f"the footprint needs {len(axes)} axes, not shape {footprint.shape}")
    footprint = np.expand_dims(footprint, [k for k in range(x.ndim) if k not in axes])
    origins = for_each(origin, len(axes))
    origins = origins if len(axes) == x.ndim else on_all_axes(origins, axes, x.ndim, 0)
    return footprint, reach_back(footprint.shape, origins)


def shifted(x: Array, footprint: Any, before: Any, mode: str, cval: Any) -> dict[Any, Array]:
    """For each place in the footprint, what all the windows have there."""
    whole = extended(x, footprint.shape, before, mode, cval)
    return {
        tuple(place): whole[tuple(slice(k, k + n) for k, n in zip(place, x.shape))]
        for place in np.argwhere(footprint).tolist()
    }


def _with_structure(name: str, x: Array, output: Any, cval: Any, **options: Any) -> Array:
    wide, heights = floats(x, options["structure"])
    footprint = np.ones(heights.shape) if options["footprint"] is None else options["footprint"]
    footprint, before = footprint_of(x, footprint, options["origin"], options.get("axes"))
    heights, combine = -xp.reshape(heights, footprint.shape), xp.minimum
    if name == "grey_dilation":
        before = tuple(size - 1 - b for size, b in zip(footprint.shape, before))
        footprint, heights, combine = np.flip(footprint), -xp.flip(heights), xp.maximum
    parts = shifted(wide, footprint, before, options["mode"], cval)
    result = functools.reduce(combine, (part + heights[place] for place, part in parts.items()))
    return xp.astype(result, output or x.dtype)


_PICKING = """grey_dilation grey_erosion maximum_filter maximum_filter1d median_filter
    minimum_filter minimum_filter1d percentile_filter rank_filter"""
RULES = dict.fromkeys(_PICKING.split(), _picking)
