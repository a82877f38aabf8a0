"""The borders that ``pad`` adds, in each of NumPy's modes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._api._arguments import one_axis, viewable
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy import statistics
from arraygrad._numpy._common import (
    along,
    constant,
    filled,
    inexact,
    on_host,
    picked,
    resized,
    together,
)
from arraygrad._numpy.shapes import copy

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": xp.max,
    "minimum": xp.min,
    "mean": xp.mean,
    "median": statistics.median,
}
_COPYING_MODES = ("edge", "reflect", "symmetric", "wrap")
#: The one option that each mode takes.
_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(("edge", "wrap", "empty")),
}


def _pad_widths(pad_width: Any, ndim: int) -> np.ndarray[Any, Any]:
    if isinstance(pad_width, dict):
        by_axis = {one_axis(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    widths = np.asarray(on_host(pad_width, "the width of the padding"))
    if widths.dtype.kind not in "iu":
        raise TypeError(f"pad_width must hold integers, not {widths.dtype}")
    if (widths < 0).any():
        raise ValueError(f"pad_width cannot be negative, but it is {pad_width}; slice to crop")
    return np.broadcast_to(widths, (ndim, 2))


def _ramp(end: ArrayLike, edge: Array, width: int, axis: int) -> Array:
    """`width` equal steps along an axis, from `end` towards `edge`."""
    shape = [width if k == axis else 1 for k in range(edge.ndim)]
    edge = inexact(edge)
    start = filled((), end, edge)
    steps = constant(np.arange(width).reshape(shape), edge, edge.dtype)
    return start + steps * ((edge - start) / max(width, 1))


def _odd_border(inwards: Array, width: int, axis: int, skipped: int) -> Array:
    """`width` elements outwards from the edge of `inwards`, each run turned about the last."""
    runs: list[Array] = []
    run = inwards
    while sum(part.shape[axis] for part in runs) < width:
        mirrored = 2 * along(run, axis, slice(1)) - run
        runs.append(along(mirrored, axis, slice(skipped, None)))
        run = xp.flip(mirrored, axis=axis)
    return along(xp.concat(runs, axis=axis) if runs else inwards, axis, slice(width))


def _level(mode: str, x: Array, axis: int, part: slice) -> Array:
    level = _STATISTICS[mode](along(x, axis, part), axis=axis, keepdims=True)
    return xp.round(level) if x.dtype.kind in "iu" else level


def _padded_by(function: Callable[..., Any], x: Array, pad_width: Any, options: Any) -> Array:
    result = padded(x, pad_width, "constant", {})
    for axis, widths in enumerate(_pad_widths(pad_width, x.ndim).tolist()):
        lines = xp.moveaxis(result, axis, -1)
        for index in np.ndindex(lines.shape[:-1]):
            function(lines[(*index, ...)], tuple(widths), axis, options)
    return result


def padded(array: ArrayLike, pad_width: Any, mode: Any, options: dict[str, Any]) -> Array:
    x = source = viewable(array)
    if callable(mode):
        return _padded_by(mode, x, pad_width, options)
    if mode not in _OPTIONS:
        raise ValueError(f"mode must be one of {', '.join(_OPTIONS)}, not {mode!r}")
    for name in options.keys() - {_OPTIONS[mode]}:
        raise ValueError(f"mode={mode!r} takes no {name}")
    fills = options.get("constant_values", options.get("end_values", 0))
    if type(fills) not in (int, float):
        fills = xp.broadcast_to(together(x, fills)[1], (x.ndim, 2))
    lengths = on_host(options.get("stat_length"), "stat_length")
    lengths = _pad_widths(max(x.shape, default=0) if lengths is None else lengths, x.ndim).tolist()
    for axis, widths in enumerate(_pad_widths(pad_width, x.ndim).tolist()):
        if not any(widths):
            continue
        shapes = [resized(x, axis, width) for width in widths]
        pair = fills[axis] if isinstance(fills, Array) else (fills, fills)
        if not x.shape[axis] and mode not in ("constant", "empty"):
            raise ValueError(f"mode={mode!r} cannot extend axis {axis}, which is empty")
        if options.get("reflect_type") == "odd" and x.shape[axis] > 1:
            skipped, flipped = int(mode == "reflect"), xp.flip(x, axis=axis)
            borders = [_odd_border(y, n, axis, skipped) for y, n in zip((x, flipped), widths)]
            borders = [xp.astype(b, x.dtype) for b in (xp.flip(borders[0], axis=axis), borders[1])]
        elif mode in _COPYING_MODES:
            length, copying = x.shape[axis], str(mode)
            positions = np.pad(np.arange(length), widths, copying)  # type: ignore[call-overload]
            borders = [
                picked(x, p, axis)
                for p in np.split(positions, [widths[0], widths[0] + length])[::2]
            ]
        elif mode in _STATISTICS:
            before, after = lengths[axis]
            parts = slice(before), slice(max(x.shape[axis] - after, 0), None)
            borders = [filled(s, _level(mode, x, axis, part), x) for s, part in zip(shapes, parts)]
        elif mode == "linear_ramp":
            ramps = [
                _ramp(end, xp.expand_dims(along(x, axis, side), axis=axis), width, axis)
                for end, side, width in zip(pair, (0, -1), widths)
            ]
            ramps[1] = xp.flip(ramps[1], axis=axis)
            borders = [
                xp.astype(xp.floor(r) if x.dtype.kind in "iu" else r, x.dtype) for r in ramps
            ]
        else:
            borders = [filled(shape, fill, x) for shape, fill in zip(shapes, pair)]
        x = xp.concat(
            [p for p in (borders[0], x, borders[1]) if p is x or p.shape[axis]], axis=axis
        )
    return copy(x) if x is source else x
