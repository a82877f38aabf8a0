"""What lies beyond the edge of an image, in each of ndimage's modes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._numpy.joining import pad

#: NumPy's name for each mode of a filter.
PADDINGS = {
    "constant": "constant", "grid-constant": "constant", "nearest": "edge", "mirror": "reflect",
    "reflect": "symmetric", "grid-mirror": "symmetric", "wrap": "wrap", "grid-wrap": "wrap",
}  # fmt: skip


def padding_of(mode: Any) -> str:
    if not isinstance(mode, str) or mode not in PADDINGS:
        raise RuntimeError(f"mode must be one of {', '.join(PADDINGS)}, not {mode!r}")
    return PADDINGS[mode]


def inside(positions: Any, length: int, padding: str) -> Any:
    """The elements that integer positions along an extended axis are copies of."""
    if padding == "wrap":
        return positions % length
    if padding in ("edge", "constant") or length == 1:
        return np.clip(positions, 0, length - 1)
    period = 2 * length - 2 * (padding == "reflect")
    positions = positions % period
    return np.minimum(positions, period - (padding == "symmetric") - positions)


def extended(x: Array, sizes: Sequence[int], before: Sequence[int], mode: str, cval: Any) -> Array:
    """All that windows of `sizes` see, if they reach back by `before`."""
    widths = [(b, size - 1 - b) for size, b in zip(sizes, before)]
    if (padding := padding_of(mode)) == "constant":
        return pad(x, widths, constant_values=cval) if any(map(any, widths)) else x
    return pad(x, widths, padding)
