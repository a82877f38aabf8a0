"""ndimage's conventions for arguments and for ``output``."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._scipy._calls import Function, arrays, fixed, written
from arraygrad._scipy._values import modelled


def for_each(option: Any, count: int) -> list[Any]:
    """An option that may be given once, or once for each of `count` axes."""
    if not (isinstance(option, list | tuple) or getattr(option, "ndim", 0) > 0):
        return [option] * count
    if len(option) != count:
        raise RuntimeError(f"expected one value or {count}, one for each axis, not {len(option)}")
    return list(option)


def chosen_axes(axes: Any, x: Array) -> tuple[int, ...]:
    return normalize_axis_tuple(range(x.ndim) if axes is None else fixed(axes), x.ndim)


def on_all_axes(values: list[Any], axes: tuple[int, ...], ndim: int, otherwise: Any) -> list[Any]:
    return [values[axes.index(k)] if k in axes else otherwise for k in range(ndim)]


def reach_back(sizes: Any, origins: Any) -> tuple[int, ...]:
    """How far each window begins before the element that it is for."""
    before = tuple(size // 2 + fixed(origin) for size, origin in zip(sizes, origins))
    if not all(0 <= b < size for b, size in zip(before, sizes)):
        raise ValueError(f"the origin {origins} lies outside the filter of shape {tuple(sizes)}")
    return before


def rounded(x: Array, dtype: Any) -> Array:
    """`x` as interpolation stores it, which for integers is the nearest that fits."""
    if np.dtype(dtype).kind in "iu" and x.dtype.kind == "f":
        x = xp.clip(xp.trunc(x + xp.copysign(0.5, x)), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return xp.astype(x, dtype, copy=False)


def with_output(model: Function, *, takes_values: bool = False) -> Callable[[Any], Function]:
    """For `attach`. `model` gets arguments by name, with Arrays as `input` and a dtype as `output`.

    If it `takes_values`, those come from the function that the rule is for.
    """

    def make(original: Any) -> Function:
        signature = inspect.signature(original)

        def call(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            options = bound.arguments | bound.arguments.get("kwargs", {})
            options.pop("kwargs", None)
            (x,), target = arrays(options["input"]), options["output"]
            is_array = isinstance(target, Array | np.ndarray)
            if is_array and options.get("output_shape", ()) is None:
                options["output_shape"] = target.shape
            dtype = target.dtype if is_array else target
            if x.dtype.kind == "c" and dtype is not None and not is_array:
                dtype = np.promote_types(dtype, np.complex64)
            options |= {"input": x, "output": None if dtype is None else np.dtype(dtype).type}
            result = modelled(original, model, **options) if takes_values else model(**options)
            if is_array:
                return written(target, result)
            return result.copy() if result is x else result

        return call

    return make
