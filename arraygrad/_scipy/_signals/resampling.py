"""Resampling by a rational factor."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._numpy._common import constant
from arraygrad._numpy.joining import pad
from arraygrad._scipy._calls import arrays, fixed
from arraygrad._scipy._signals.convolution import correlated
from arraygrad._scipy._values import by_model


def _continued(x: Array, before: int, after: int, mode: str, cval: Any) -> Array:
    """`x` with its last axis extended in one of the modes of ``upfirdn``."""
    widths, length = [*[(0, 0)] * (x.ndim - 1), (before, after)], x.shape[-1]
    if mode == "constant":
        return pad(x, widths, constant_values=cval)
    if mode == "antireflect":
        return pad(x, widths, "reflect", reflect_type="odd")
    if mode not in ("antisymmetric", "smooth", "line"):
        return pad(x, widths, mode)
    times = np.arange(-before, length + after)
    if mode == "antisymmetric":
        return pad(x, widths, "symmetric") * constant(1 - 2 * (times // length % 2), x, x.dtype)
    reach = min(1, length - 1) if mode == "smooth" else length - 1
    first, last = (x[..., [k + reach]] - x[..., [k]] for k in (0, length - 1 - reach))
    early, late = (
        constant(steps / max(reach, 1), x, x.dtype)
        for steps in (np.minimum(times, 0), np.maximum(times - length + 1, 0))
    )
    return pad(x, widths, "edge") + early * first + late * last


def upfirdn(
    h: Any,
    x: Any,
    up: Any = 1,
    down: Any = 1,
    axis: Any = -1,
    mode: str = "constant",
    cval: Any = 0,
) -> Array:
    """Each `down` samples in give `up` samples out, by a sum of a few small matrix products."""
    (h, x), up, down = arrays(h, x), int(up), int(down)
    dtype = np.result_type(h.dtype, x.dtype, np.float32)
    h, x = xp.astype(h, dtype), xp.moveaxis(xp.astype(x, dtype), fixed(axis), -1)
    count = ((x.shape[-1] - 1) * up + h.size - 1) // down + 1
    rows, earlier = -(-count // up), -(-((h.size - 1) // up) // down)
    total = (rows + earlier) * down
    x = _continued(x, earlier * down, max(rows * down - x.shape[-1], 0), mode.lower(), cval)
    blocks = xp.reshape(x[..., :total], (*x.shape[:-1], rows + earlier, down))
    inputs = np.arange(-earlier * down, down).reshape(earlier + 1, down, 1)
    taps = np.arange(up) * down - inputs * up
    weights = pad(h, (0, 1))[constant(np.where((taps >= 0) & (taps < h.size), taps, h.size), h)]
    if down == 1:
        phases = correlated(xp.matrix_transpose(blocks), weights[:, 0].T, [0], [rows])
        result = xp.matrix_transpose(phases)
    else:
        products = (blocks[..., k : k + rows, :] @ matrix for k, matrix in enumerate(weights))
        result = functools.reduce(xp.add, products)
    result = xp.reshape(result, (*x.shape[:-1], rows * up))[..., :count]
    return xp.moveaxis(result, -1, normalize_axis_index(fixed(axis), x.ndim))


RULES = {"upfirdn": by_model(upfirdn)}
