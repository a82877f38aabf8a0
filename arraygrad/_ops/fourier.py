"""Discrete Fourier transforms over distinct, non-negative axes, without cropping or padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core.primitive import Function, like_first
from arraygrad._core.traits import LINEAR_MAP, Form
from arraygrad._core.value import Shape, Spec, Value, real_dtype
from arraygrad._devices.base import Backend
from arraygrad._ops.elementwise import conj
from arraygrad._ops.kinds import Linear
from arraygrad._ops.reductions import Axes
from arraygrad._ops.shapes import constant

#: The `norm` under which the opposite transform has the same factor.
OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}

#: XLA and cuFFT transform at most this many axes at once.
_AT_ONCE = 3


def _complex_transform(xp: Any, x: Any, axes: Axes, norm: str, inverse: bool) -> Any:
    function = xp.fft.ifftn if inverse else xp.fft.fftn
    for start in range(0, len(axes), _AT_ONCE):
        x = function(x, axes=axes[start : start + _AT_ONCE], norm=norm)
    return x


def _transform(name: str, function: Function, infer: Function, transpose: Function) -> Linear:
    def portable(backend: Backend, x: Any, **params: Any) -> Any:
        if 0 not in x.shape:
            return function(backend.xp, x, **params)
        shape, dtype = infer(Spec(tuple(x.shape), backend.numpy_dtype(x.dtype)), **params)
        return backend.from_host(np.empty(shape, dtype), backend.device_of(x))

    def batch(args: Sequence[Value], batched: Sequence[bool], **params: Any) -> Value:
        if "axis" in params:
            return primitive(*args, **{**params, "axis": params["axis"] + 1})
        return primitive(*args, **{**params, "axes": tuple(k + 1 for k in params["axes"])})

    primitive = Linear(
        name,
        lambda x, **params: function(np, x, **params),
        portable=portable,
        infer=infer,
        transposes=[transpose],
        batch=batch,
        traits=LINEAR_MAP.but(form=Form.LINES),
    )
    return primitive


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _multiplicities(spectrum: Value, axis: int, size: int) -> Any:
    """How often each bin of half a spectrum occurs in the whole, shaped to broadcast."""
    bins = np.arange(size // 2 + 1)
    counts = np.where((bins == 0) | (2 * bins == size), 1, 2).astype(real_dtype(spectrum.dtype))
    return counts.reshape(-1, *(1,) * (spectrum.ndim - axis - 1))


def _rfft_transpose(g: Value, *, axis: int, norm: str, x_shape: Shape) -> Value:
    size = x_shape[axis]
    shares = constant(1 / _multiplicities(g, axis, size), g)
    return irfft(conj(g) * shares, axis=axis, norm=OPPOSITE[norm], size=size)


def _irfft_transpose(g: Value, *, axis: int, norm: str, size: int) -> Value:
    spectrum = conj(rfft(g, axis=axis, norm=OPPOSITE[norm]))
    return spectrum * constant(_multiplicities(spectrum, axis, size), g)


fft: Linear = _transform(
    "fft",
    _complex_transform,
    like_first,
    # The matrix of the transform is symmetric.
    lambda g, *, axes, norm, inverse: fft(g, axes=axes, norm=norm, inverse=inverse),
)
rfft: Linear = _transform(
    "rfft",
    lambda xp, x, *, axis, norm: xp.fft.rfft(x, axis=axis, norm=norm),
    lambda x, *, axis, norm: Spec(
        _with_length(x.shape, axis, x.shape[axis] // 2 + 1),
        np.promote_types(x.dtype, np.complex64),
    ),
    _rfft_transpose,
)
irfft: Linear = _transform(
    "irfft",
    lambda xp, x, *, axis, norm, size: xp.fft.irfft(x, n=size, axis=axis, norm=norm),
    lambda x, *, axis, norm, size: Spec(_with_length(x.shape, axis, size), real_dtype(x.dtype)),
    _irfft_transpose,
)
