"""Convolutions in any number of dimensions."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, wrap
from arraygrad._array.handle import read
from arraygrad._numpy.joining import pad
from arraygrad._ops import correlation
from arraygrad._scipy._calls import Function, arrays, fixed, followed, is_varying
from arraygrad._scipy._images.linear import along_axis
from arraygrad._scipy._images.selection import picked_by
from arraygrad._scipy._values import alone, by_model

_BOUNDARIES = {
    "fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap",
    "symm": "symmetric", "symmetric": "symmetric",
}  # fmt: skip


def correlated(x: Array, w: Array, before: Sequence[int], shape: Sequence[int]) -> Array:
    return wrap(correlation.correlate(read(x), read(w), before, shape))


def _convolved(
    x: Array, w: Array, mode: str, boundary: str = "fill", fill: Any = 0, *, is_late: bool = False
) -> Array:
    """With `is_late`, the middle of a kernel of even length is the later of two places."""
    if x.ndim != w.ndim:
        raise ValueError(f"the inputs need the same number of axes, not {x.shape} and {w.shape}")
    if mode not in ("full", "same", "valid") or boundary not in _BOUNDARIES:
        raise ValueError(
            f"mode must be 'full', 'same' or 'valid', and boundary 'fill', 'wrap' or 'symm', "
            f"not {mode!r} and {boundary!r}"
        )
    if mode == "valid" and any(n < k for n, k in zip(x.shape, w.shape)):
        if any(n > k for n, k in zip(x.shape, w.shape)):
            raise ValueError("for mode='valid', one input must be at least as large on every axis")
        x, w = w, x
    middle = [(k - is_late) // 2 for k in w.shape]
    widths = [
        {"full": (k - 1, k - 1), "same": (m, k - 1 - m), "valid": (0, 0)}[mode]
        for k, m in zip(w.shape, middle)
    ]
    shape = [n + sum(width) - k + 1 for n, k, width in zip(x.shape, w.shape, widths)]
    x, padding = xp.astype(x, np.result_type(x.dtype, w.dtype), copy=False), _BOUNDARIES[boundary]
    if padding == "constant" and not is_varying(fill) and not np.any(fixed(fill)):
        return correlated(x, xp.flip(w), [before for before, _ in widths], shape)
    options = {"constant_values": fill} if padding == "constant" else {}
    return correlated(pad(x, widths, padding, **options), xp.flip(w), [0] * x.ndim, shape)


def _mirrored(w: Array) -> Array:
    return xp.flip(xp.conj(w) if w.dtype.kind == "c" else w)


def _of_any_rank(is_correlation: bool, original: Any) -> Function:
    def call(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Array:
        x, w = arrays(in1, in2)
        w = _mirrored(w) if is_correlation else w
        if method not in ("auto", "direct", "fft"):
            raise ValueError(f"method must be 'auto', 'direct' or 'fft', not {method!r}")
        if (
            method != "direct"
            and np.result_type(x.dtype, w.dtype).kind in "fc"
            and x.ndim == w.ndim > 0
        ):
            from scipy import signal

            blanks = (np.broadcast_to(0.0, a.shape) for a in (x, w))
            if method == "fft" or signal.choose_conv_method(*blanks, mode) == "fft":
                return xp.astype(
                    followed(signal.fftconvolve, x, w, mode), np.result_type(x.dtype, w.dtype)
                )
        return _convolved(x, w, mode)

    return call


def _in_the_plane(
    is_correlation: bool, in1: Any, in2: Any, mode: str = "full", boundary: str = "fill",
    fillvalue: Any = 0,
) -> Array:  # fmt: skip
    x, w = arrays(in1, in2)
    if not x.ndim == w.ndim == 2:
        raise ValueError(f"both inputs must be matrices, not of shapes {x.shape} and {w.shape}")
    if not is_correlation:
        return _convolved(x, w, mode, boundary, fillvalue)
    result = _convolved(x, _mirrored(w), mode, boundary, fillvalue, is_late=True)
    # Where SciPy swaps the inputs, it conjugates the other one.
    return result.conj() if mode == "valid" and x.size < w.size else result


def sepfir2d(input: Any, hrow: Any, hcol: Any, /) -> Array:
    x, *kernels = arrays(input, hrow, hcol)
    for axis, w in zip((1, 0), kernels):
        x = along_axis(x, xp.flip(w), axis, output=None, mode="reflect")
    return x


def medfilt2d(input: Any, kernel_size: Any = 3) -> Array:
    from scipy import ndimage

    size = fixed(3 if kernel_size is None else kernel_size)
    if np.any(np.asarray(size) % 2 != 1):
        raise ValueError(f"each length of the kernel must be odd, not {size}")
    return picked_by(
        lambda ranks, zero: ndimage.median_filter(ranks, size, mode="constant", cval=zero),
        arrays(input)[0],
        0,
    )


RULES: dict[str, Any] = {
    "convolve": functools.partial(_of_any_rank, False),
    "convolve2d": alone(functools.partial(_in_the_plane, False)),
    "correlate": functools.partial(_of_any_rank, True),
    "correlate2d": alone(functools.partial(_in_the_plane, True)),
    "medfilt2d": alone(medfilt2d),
    "sepfir2d": by_model(sepfir2d),
}
